//! The values of kept keys, with their types. One that is absent or of another type reads as empty.

use serde_json::Value;

#[cfg(any(feature = "kubernetes", feature = "local"))]
use super::TABLE;
use super::{Actor, Place, Row};
use crate::model::job::{Check, Extra, Group, PortRequest, Resources, Service, Task};

/// The value of `key`, or null.
pub(super) fn value<'a>(place: Place, extra: &'a Extra, key: &str) -> &'a Value {
    let Some(value) = extra.get(key) else { return &Value::Null };
    let is_acted_on = |actor| !matches!(actor, Actor::Description | Actor::NoEffect(_));
    debug_assert!(
        place.rows().any(|row| row.key == key && is_acted_on(row.actor)),
        "{key} is read, so it needs a row that says who acts on it"
    );
    value
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The blocks among `extra` that a runner must implement or refuse, each with its path. They count in any
/// place, since a job that is built in code may have them anywhere.
#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) fn runner_blocks(extra: &Extra) -> impl Iterator<Item = (String, &'static Row)> {
    extra.iter().filter_map(|(key, value)| {
        let row = TABLE.iter().find(|row| row.key == key && row.actor == Actor::RunnerOrRefused)?;
        let path = if value.is_array() { format!("{key}[0]") } else { key.clone() };
        asks_for_something(key, value).then_some((path, row))
    })
}

#[cfg(any(feature = "kubernetes", feature = "local"))]
fn asks_for_something(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => false,
        // Nomad gives every task an identity, which it sees only if it asks to.
        identity if key == "Identity" => identity["Env"] == true || identity["File"] == true,
        Value::Array(items) => !items.is_empty(),
        Value::Object(volumes) if key == "Volumes" => !volumes.is_empty(),
        _ => true,
    }
}

impl Place {
    /// The rows of the keys in `extra` that say something. A job from Nomad's API spells out zeros.
    pub(crate) fn rows_in(self, extra: &Extra) -> impl Iterator<Item = &'static Row> {
        let is_zero = |value: &Value| {
            value.is_null()
                || *value == false
                || *value == 0
                || *value == ""
                || value.as_array().is_some_and(Vec::is_empty)
        };
        let said = extra.iter().filter(move |(_, value)| !is_zero(value));
        said.filter_map(move |(key, _)| self.rows().find(|row| row.key == key))
    }
}

impl Resources {
    /// The memory that it takes, with what its directory of secrets may hold.
    pub(crate) fn memory_with_secrets_mib(&self) -> u64 {
        self.amount("SecretsMB").saturating_add(self.memory_mib.into())
    }

    /// The disk that it takes beyond its group's.
    pub(crate) fn disk_mib(&self) -> u64 {
        self.amount("DiskMB")
    }

    fn amount(&self, key: &str) -> u64 {
        value(Place::Resources, &self.extra, key).as_u64().unwrap_or_default()
    }
}

impl PortRequest {
    /// Whether it may have a static port that another allocation holds.
    pub(crate) fn ignores_collision(&self) -> bool {
        *value(Place::Port, &self.extra, "IgnoreCollision") == true
    }
}

impl Group {
    /// The `Min` or `Max` of its `scaling` block.
    pub(crate) fn scaling_bound(&self, key: &str) -> &Value {
        &value(Place::Group, &self.extra, "Scaling")[key]
    }

    /// The path at which it sets `stop_on_client_after`, in either spelling, if it does.
    #[cfg(any(feature = "kubernetes", feature = "local"))]
    pub(crate) fn stop_on_client_path(&self) -> Option<&'static str> {
        const OLDER: &str = "StopAfterClientDisconnect";
        let is_older = value(Place::Group, &self.extra, OLDER).as_u64().is_some_and(|it| it > 0);
        let path = if is_older { OLDER } else { "Disconnect.StopOnClientAfter" };
        (!self.disconnect().stop_on_client_after.is_zero()).then_some(path)
    }
}

impl Task {
    fn kept(&self, key: &str) -> &Value {
        value(Place::Task, &self.extra, key)
    }

    /// A key of its default `identity` block.
    pub(crate) fn identity(&self, key: &str) -> &Value {
        &self.kept("Identity")[key]
    }

    /// A key of its `vault` block.
    pub(crate) fn vault(&self, key: &str) -> &Value {
        &self.kept("Vault")[key]
    }

    /// Whether it has a `vault` block that does not decline both forms of the token.
    pub(crate) fn expects_vault_token(&self) -> bool {
        !self.kept("Vault").is_null() && (*self.vault("Env") != false || *self.vault("DisableFile") != true)
    }

    pub(crate) fn logs_disabled(&self) -> bool {
        let logs = self.kept("LogConfig");
        logs["Disabled"] == true || logs["Enabled"] == false
    }

    /// Where it wants the payload of a dispatch, under its own directory; none if it does not ask for it.
    pub fn payload_file(&self) -> Option<&str> {
        Some(self.kept("DispatchPayload")).filter(|it| !it.is_null()).map(|it| text(&it["File"]))
    }
}

#[cfg(feature = "kubernetes")]
impl Task {
    /// Whether it asks for its identity, in a variable or a file.
    pub(crate) fn uses_identity(&self) -> bool {
        asks_for_something("Identity", self.kept("Identity"))
    }

    /// Where it asks for its identity's file; empty for the usual place.
    pub(crate) fn identity_path(&self) -> &str {
        text(self.identity("Filepath"))
    }
}

impl Service {
    fn kept(&self, key: &str) -> &Value {
        value(Place::Service, &self.extra, key)
    }

    /// The task that it names, if it does.
    pub(crate) fn task_name(&self) -> Option<&str> {
        self.kept("TaskName").as_str().filter(|name| !name.is_empty())
    }

    /// The address that it gives in place of its allocation's; empty if there is none.
    pub(crate) fn address(&self) -> &str {
        text(self.kept("Address"))
    }
}

impl Check {
    fn kept(&self, key: &str) -> &Value {
        value(Place::Check, &self.extra, key)
    }

    /// The task that it names, if it does.
    pub(crate) fn task_name(&self) -> Option<&str> {
        self.kept("TaskName").as_str().filter(|name| !name.is_empty())
    }

    /// Each value of each header of its request.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.kept("Header").as_object().into_iter().flatten().flat_map(|(name, values)| {
            let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
            values.iter().map(move |value| (name.as_str(), value))
        })
    }

    /// The scheme of its request; empty means `http`.
    pub(crate) fn protocol(&self) -> &str {
        text(self.kept("Protocol"))
    }

    /// The body of its request.
    pub(crate) fn body(&self) -> &str {
        text(self.kept("Body"))
    }
}

#[cfg(any(feature = "kubernetes", feature = "local"))]
impl Check {
    pub(crate) fn tls_server_name(&self) -> &str {
        text(self.kept("TLSServerName"))
    }

    #[cfg(feature = "local")]
    pub(crate) fn address_mode(&self) -> &str {
        text(self.kept("AddressMode"))
    }

    pub(crate) fn tls_skip_verify(&self) -> bool {
        self.kept("TLSSkipVerify") == true
    }

    #[cfg(feature = "kubernetes")]
    pub(crate) fn grpc_service(&self) -> &str {
        text(self.kept("GRPCService"))
    }

    #[cfg(feature = "kubernetes")]
    pub(crate) fn grpc_use_tls(&self) -> bool {
        self.kept("GRPCUseTLS") == true
    }
}

#[cfg(any(feature = "kubernetes", feature = "local"))]
impl Check {
    /// How many passes in a row make it passing; zero if it does not say.
    pub(crate) fn success_before_passing(&self) -> u64 {
        self.kept("SuccessBeforePassing").as_u64().unwrap_or_default()
    }

    /// How many failures in a row make it failing; zero if it does not say.
    pub(crate) fn failures_before_critical(&self) -> u64 {
        self.kept("FailuresBeforeCritical").as_u64().unwrap_or_default()
    }
}

#[cfg(any(feature = "kubernetes", feature = "local"))]
impl crate::model::job::Network {
    /// A key of its `dns` block.
    pub(crate) fn dns(&self, key: &str) -> &Value {
        &value(Place::Network, &self.extra, "DNS")[key]
    }
}

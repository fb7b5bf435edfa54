//! The table of the blocks and attributes that a job keeps as data, in its [`Extra`](super::Extra) maps.
//!
//! Every key that the job reader keeps has a row here. Validation, the comparison of versions and the
//! runners' refusals and the warnings follow the rows, and only this folder reads a value by its key.

mod accessors;
mod blocks;
#[cfg(test)]
mod tests;
#[cfg(any(feature = "kubernetes", feature = "local"))]
mod vault;

#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) use accessors::runner_blocks;

use Actor::*;
use Change::*;
use Place::*;

/// The part of a job whose `extra` map holds a key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Job,
    Group,
    Task,
    Resources,
    Network,
    Port,
    Service,
    Check,
}

/// Who acts on a key. Whatever is accepted also reaches a host's own runner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Actor {
    /// It only describes the job, or the tasks of a mesh.
    Description,
    /// It asks for something that has no meaning here, for this reason. A submission warns of it.
    NoEffect(&'static str),
    /// The engine itself.
    Engine,
    /// A built-in runner reads it, and refuses the values that it cannot honour.
    Runner,
    /// A task would run wrongly without it, so a built-in runner refuses it unless it implements it.
    RunnerOrRefused,
    /// A submission is refused, for this reason.
    Refused(&'static str),
}

/// What a change to a key does to the group's allocations.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Replace,
    /// In place, except where allocations are [immutable](crate::model::Profile::is_immutable).
    ReplaceIfImmutable,
    InPlace,
}

/// One key in one place.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) place: Place,
    /// Its name in JSON and in `extra`.
    pub(crate) key: &'static str,
    /// Its name in HCL; empty if it has none.
    pub(crate) hcl: &'static str,
    pub(crate) actor: Actor,
    pub(crate) change: Change,
}

const fn row(place: Place, key: &'static str, hcl: &'static str, actor: Actor, change: Change) -> Row {
    Row { place, key, hcl, actor, change }
}

/// Why `stagger`, which has a field, has no effect.
pub(crate) const STAGGER: &str = "an update goes on as allocations become healthy";

/// The keys of a `vault` block that are about its token.
pub(crate) const TOKEN_KEYS: [&str; 3] = ["Env", "DisableFile", "ChangeMode"];

const CATALOG: Actor = NoEffect("only Consul reads it, and the engine's own catalog has no such setting");
const OBSOLETE: Actor = NoEffect("it is obsolete");
const FIXED_ADDRESS: Actor = NoEffect("a port's host_network chooses its address");
const ONLY_DISPATCH: Actor = Refused("only a dispatch sets it");

pub(crate) static TABLE: &[Row] = &[
    // Only a job that is built in code has these two. The reader copies them to the tasks.
    row(Job, "Vault", "vault", RunnerOrRefused, Replace),
    row(Job, "Secrets", "secret", RunnerOrRefused, Replace),
    row(Job, "VaultNamespace", "", OBSOLETE, Replace),
    row(Job, "ConsulNamespace", "", CATALOG, Replace),
    row(Job, "Periodic", "periodic", Engine, InPlace),
    row(Job, "ParameterizedJob", "parameterized", Engine, InPlace),
    row(Job, "Dispatched", "", ONLY_DISPATCH, InPlace),
    row(Job, "DispatchedWith", "", ONLY_DISPATCH, InPlace),
    row(Job, "AllAtOnce", "all_at_once", NoEffect("plans never conflict, and what fits is placed"), InPlace),
    row(Job, "Multiregion", "multiregion", Refused("an engine has one region"), InPlace),
    row(Job, "Stop", "", Refused("remove it to run the job, or stop the job through the engine"), InPlace),
    row(Job, "UI", "ui", Description, InPlace),
    // The last three are older spellings of parts of the first.
    row(Group, "Disconnect", "disconnect", Engine, InPlace),
    row(Group, "MaxClientDisconnect", "max_client_disconnect", Engine, InPlace),
    row(Group, "StopAfterClientDisconnect", "stop_after_client_disconnect", Engine, Replace),
    row(Group, "PreventRescheduleOnLost", "prevent_reschedule_on_lost", Engine, Replace),
    row(Group, "Consul", "consul", CATALOG, Replace),
    // Its `Min` and `Max` bound the count. The rest is for an autoscaler of the host's.
    row(Group, "Scaling", "scaling", Engine, InPlace),
    // Placement also looks at host volumes.
    row(Group, "Volumes", "volume", RunnerOrRefused, Replace),
    row(Task, "Actions", "action", NoEffect("nothing here runs an action"), InPlace),
    row(Task, "Artifacts", "artifact", RunnerOrRefused, Replace),
    row(Task, "CSIPluginConfig", "csi_plugin", RunnerOrRefused, Replace),
    row(Task, "Consul", "consul", CATALOG, Replace),
    row(Task, "DispatchPayload", "dispatch_payload", RunnerOrRefused, Replace),
    row(Task, "Identities", "identity", RunnerOrRefused, Replace),
    // The Kubernetes runner implements it, with the service account's token.
    row(Task, "Identity", "identity", RunnerOrRefused, Replace),
    row(Task, "Kind", "kind", Description, Replace),
    // A change to whether logs are kept at all replaces.
    row(Task, "LogConfig", "logs", Runner, ReplaceIfImmutable),
    row(Task, "ScalingPolicies", "scaling", NoEffect("it is for an autoscaler of your own"), InPlace),
    row(Task, "Schedule", "schedule", RunnerOrRefused, Replace),
    row(Task, "Secrets", "secret", RunnerOrRefused, Replace),
    row(Task, "Templates", "template", RunnerOrRefused, Replace),
    // The built-in runners take it where it only serves templates.
    row(Task, "Vault", "vault", RunnerOrRefused, Replace),
    row(Task, "VolumeMounts", "volume_mount", RunnerOrRefused, Replace),
    row(Resources, "Devices", "device", Engine, Replace),
    row(Resources, "DiskMB", "disk", Engine, Replace),
    row(Resources, "IOPS", "iops", OBSOLETE, Replace),
    row(Resources, "NUMA", "numa", RunnerOrRefused, Replace),
    row(Resources, "SecretsMB", "secrets", Engine, Replace),
    row(Network, "CIDR", "cidr", FIXED_ADDRESS, Replace),
    row(Network, "CNI", "cni", RunnerOrRefused, Replace),
    row(Network, "DNS", "dns", RunnerOrRefused, Replace),
    row(Network, "Device", "device", FIXED_ADDRESS, Replace),
    row(Network, "IP", "ip", FIXED_ADDRESS, Replace),
    row(Network, "MBits", "mbits", OBSOLETE, Replace),
    row(Port, "IgnoreCollision", "ignore_collision", Engine, Replace),
    row(Service, "Address", "address", Engine, ReplaceIfImmutable),
    row(Service, "CheckRestart", "check_restart", RunnerOrRefused, InPlace),
    row(Service, "Cluster", "cluster", CATALOG, InPlace),
    row(Service, "Connect", "connect", RunnerOrRefused, Replace),
    row(Service, "EnableTagOverride", "enable_tag_override", CATALOG, InPlace),
    row(Service, "Identity", "identity", RunnerOrRefused, InPlace),
    row(Service, "Kind", "kind", CATALOG, InPlace),
    row(Service, "TaggedAddresses", "tagged_addresses", CATALOG, InPlace),
    row(Service, "TaskName", "task", Runner, ReplaceIfImmutable),
    row(Service, "Weights", "weights", CATALOG, InPlace),
    row(Check, "AddressMode", "address_mode", Runner, ReplaceIfImmutable),
    row(Check, "Advertise", "advertise", OBSOLETE, ReplaceIfImmutable),
    row(Check, "Body", "body", Runner, ReplaceIfImmutable),
    row(Check, "CheckRestart", "check_restart", RunnerOrRefused, ReplaceIfImmutable),
    row(Check, "Expose", "expose", NoEffect("it is for a service in a mesh"), ReplaceIfImmutable),
    row(Check, "FailuresBeforeWarning", "failures_before_warning", CATALOG, ReplaceIfImmutable),
    row(Check, "GRPCService", "grpc_service", Runner, ReplaceIfImmutable),
    row(Check, "GRPCUseTLS", "grpc_use_tls", Runner, ReplaceIfImmutable),
    row(Check, "Header", "header", Runner, ReplaceIfImmutable),
    row(Check, "InitialStatus", "initial_status", CATALOG, ReplaceIfImmutable),
    row(Check, "Notes", "notes", Description, ReplaceIfImmutable),
    row(Check, "Protocol", "protocol", Runner, ReplaceIfImmutable),
    row(Check, "TLSServerName", "tls_server_name", Runner, ReplaceIfImmutable),
    row(Check, "TLSSkipVerify", "tls_skip_verify", Runner, ReplaceIfImmutable),
    row(Check, "TaskName", "task", Runner, ReplaceIfImmutable),
    row(Check, "FailuresBeforeCritical", "failures_before_critical", Runner, ReplaceIfImmutable),
    row(Check, "SuccessBeforePassing", "success_before_passing", Runner, ReplaceIfImmutable),
];

impl Place {
    /// Its rows, in the table's order.
    pub(crate) fn rows(self) -> impl Iterator<Item = &'static Row> {
        TABLE.iter().filter(move |row| row.place == self)
    }
}

/// Whether a change to `key` in a group, a task or its resources replaces allocations. A job that is built
/// in code may have a key in any of the three, or one that has no row, which is taken to matter to its tasks.
pub(super) fn replaces_tasks(key: &str) -> bool {
    let row = TABLE.iter().find(|row| row.key == key && matches!(row.place, Group | Task | Resources));
    row.is_none_or(|row| row.change == Replace)
}

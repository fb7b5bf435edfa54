//! A job that waits to be dispatched, and what a dispatch gives it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Job, MAX_NAME_BYTES};
use crate::model::text::{is_unprintable, quoted};
use crate::model::{Error, Result, bytes, is_default, size, word_enum};

const MAX_PAYLOAD_BYTES: usize = 16_384;
const MAX_PREFIX_BYTES: usize = 64;

word_enum! {
    /// Whether a dispatch brings a payload.
    PayloadRule {
        /// It may.
        Optional = "optional",
        /// It must.
        Required = "required",
        /// It may not.
        Forbidden = "forbidden",
    }
}

/// Has a batch or sysbatch job run a copy of itself for each [`Dispatch`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Parameterized {
    /// Whether a dispatch brings a payload.
    pub payload: PayloadRule,
    /// The keys of meta that a dispatch must give.
    #[serde(skip_serializing_if = "is_default")]
    pub meta_required: Vec<String>,
    /// Those that it may give.
    #[serde(skip_serializing_if = "is_default")]
    pub meta_optional: Vec<String>,
}

/// One run of a parameterized job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dispatch {
    /// Values for the job's `meta_required` and `meta_optional`. They reach its tasks as they are written.
    pub meta: BTreeMap<String, String>,
    /// Up to 16,384 bytes for the tasks that have a `dispatch_payload`. In JSON it is base64.
    #[serde(with = "bytes")]
    #[cfg_attr(test, schemars(with = "String", extend("contentEncoding" = "base64")))]
    pub payload: Vec<u8>,
    /// While the child of an earlier dispatch with this token is kept, that child is the answer and nothing runs.
    pub idempotency_token: String,
    /// Goes into the child's id, after `dispatch-`.
    pub id_prefix: String,
    /// The child's priority; zero for the job's own.
    pub priority: u32,
}

/// What a child keeps of its dispatch.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Given {
    #[serde(with = "bytes", skip_serializing_if = "is_default")]
    pub payload: Vec<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub meta_keys: Vec<String>,
}

impl Dispatch {
    /// Adds a key of meta.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    /// Sets the payload.
    pub fn payload(mut self, payload: impl Into<Vec<u8>>) -> Self {
        self.payload = payload.into();
        self
    }

    /// Sets the idempotency token.
    pub fn idempotency_token(mut self, token: impl Into<String>) -> Self {
        self.idempotency_token = token.into();
        self
    }

    /// Refuses what no job could take.
    pub(crate) fn check(&self) -> Result<()> {
        for (what, length, limit) in [
            ("payload", self.payload.len(), MAX_PAYLOAD_BYTES),
            ("idempotency token", self.idempotency_token.len(), MAX_NAME_BYTES),
            ("id prefix", self.id_prefix.len(), MAX_PREFIX_BYTES),
        ] {
            if length > limit {
                return Err(Error::Limit(format!(
                    "a dispatch's {what} may have at most {limit} bytes; got {length}"
                )));
            }
        }
        size::check("a dispatch", self)?;
        let why = if self.id_prefix.contains(|it| matches!(it, '/' | '\\' | ' ') || is_unprintable(it)) {
            "id prefix cannot hold a slash, a space or a control character".into()
        } else if self.priority > 100 {
            format!("priority must be from 1 to 100; got {}", self.priority)
        } else if let Some((key, _)) = self.meta.iter().find(|(_, value)| value.contains('\0')) {
            format!("meta {} contains a NUL character", quoted(key))
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("a dispatch's {why}")))
    }

    /// Says what of it the job's `rules` do not allow.
    pub(crate) fn objection(&self, rules: &Parameterized) -> Option<String> {
        let listed =
            |keys: Vec<&String>| Vec::from_iter(keys.iter().take(10).map(|key| quoted(key))).join(", ");
        let is_allowed =
            |key: &&String| rules.meta_required.contains(key) || rules.meta_optional.contains(key);
        let unknown = Vec::from_iter(self.meta.keys().filter(|key| !is_allowed(key)).take(10));
        let missing = Vec::from_iter(rules.meta_required.iter().filter(|key| !self.meta.contains_key(*key)));
        match (rules.payload, self.payload.is_empty()) {
            (PayloadRule::Required, true) => Some("requires a payload".into()),
            (PayloadRule::Forbidden, false) => Some("forbids a payload".into()),
            _ if !unknown.is_empty() => Some(format!("does not take the meta {}", listed(unknown))),
            _ if !missing.is_empty() => Some(format!("was not given the required meta {}", listed(missing))),
            _ => None,
        }
    }
}

impl Job {
    /// Whether it is parameterized, and not itself the child of a dispatch.
    pub(crate) fn awaits_dispatch(&self) -> bool {
        self.parameterized().is_some() && !self.is_dispatched()
    }

    /// Its copy for one launch or dispatch, with the id `ID/SUFFIX`.
    fn child(&self, suffix: &str) -> Self {
        let id = format!("{}/{suffix}", self.id);
        Self {
            name: id.clone(),
            id,
            positions: Default::default(),
            source: Default::default(),
            ..self.clone()
        }
    }

    pub(crate) fn periodic_child(&self, seconds: u64) -> Self {
        let mut child = self.child(&format!("periodic-{seconds}"));
        child.set_periodic(None);
        child
    }

    pub(crate) fn dispatched_child(&self, dispatch: &Dispatch, seconds: u64, random: u32) -> Self {
        let dash = if dispatch.id_prefix.is_empty() { "" } else { "-" };
        let mut child = self.child(&format!("dispatch-{}{dash}{seconds}-{random:08x}", dispatch.id_prefix));
        child.meta.extend(dispatch.meta.clone());
        if dispatch.priority > 0 {
            child.priority = dispatch.priority;
        }
        let meta_keys = dispatch.meta.keys().cloned().collect();
        child.set_given(&Given { payload: dispatch.payload.clone(), meta_keys });
        child
    }

    /// The payload that it was dispatched with; empty if there is none.
    pub fn dispatched_payload(&self) -> Vec<u8> {
        self.given().payload
    }

    /// The keys of its meta whose values a dispatch gave.
    pub(crate) fn dispatched_meta_keys(&self) -> Vec<String> {
        self.given().meta_keys
    }
}

//! The ports that machines come from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Call, PortError};
use crate::model::{
    Agent, ConstraintRules, Credentials, Image, Instance, InstanceType, Launch, Profile, Zone,
};

/// Starts, stops and lists instances. Only those three methods are required.
///
/// Methods that get a [`Call`] run on the worker pool, several at once. They may send commands and
/// queries to the engine, but may not wait for its progress or shut it down.
pub trait Broker: Send + Sync {
    /// Starts one instance that carries `launch.tags` from its first moment. `status` shows a
    /// message in the machine's record.
    ///
    /// When the outcome is unknown and listings do not show the instance, the same launch is given
    /// again. If the token has made an instance, answer with that one. A broker that cannot tell
    /// makes a second, which the engine stops when it is listed.
    fn start(&self, call: &dyn Call, launch: &Launch, status: &dyn Fn(&str)) -> Result<Started, BrokerError>;

    /// Destroys the instances with these ids. One that is unknown or gone is stopped already.
    fn stop(&self, call: &dyn Call, ids: &[String]) -> Result<(), BrokerError>;

    /// Every instance that is not destroyed and either has `fleet` as its [`Launch::FLEET_TAG`] or
    /// is among `taken_over`, which are ids. Listing others too does no harm, and neither does
    /// listing a new instance late. Fail rather than give part of the answer.
    ///
    /// `taken_over` also names the instances of suspected machines. If the provider says that one was
    /// destroyed, give it as [`Instance::terminated`].
    fn list(&self, call: &dyn Call, fleet: &str, taken_over: &[String])
    -> Result<Vec<Instance>, BrokerError>;

    /// The zones. With none, launches name no zone.
    fn zones(&self, call: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        let _ = call;
        Ok(Vec::new())
    }

    /// The zones of those of `ids` that it knows, by id. It is asked only about instances whose zone
    /// neither the host, a launch nor a listing gave.
    fn instance_zones(
        &self,
        call: &dyn Call,
        ids: &[String],
    ) -> Result<BTreeMap<String, String>, BrokerError> {
        let _ = (call, ids);
        Ok(BTreeMap::new())
    }

    /// The zones that the launch's placement implies; empty for any. The launch has no token or zone
    /// yet. The engine itself understands the placement `zone=NAME`.
    fn derive_zones(&self, call: &dyn Call, launch: &Launch) -> Result<Vec<String>, BrokerError> {
        let _ = (call, launch);
        Ok(Vec::new())
    }

    /// The types to choose from. With none, launches name no type and the broker reads their
    /// constraints itself.
    fn instance_types(&self, call: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        let _ = call;
        Ok(Vec::new())
    }

    /// Which constraints it supports. It is called when the engine opens or takes over.
    fn constraint_rules(&self) -> ConstraintRules {
        ConstraintRules::default()
    }

    /// The region, for images and messages. It is called when the engine opens or takes over.
    fn region(&self) -> String {
        String::new()
    }

    /// What its instances offer where their type and constraints do not say, if it knows. Pools
    /// plan by it until a machine has reported. It is called when the engine opens or takes over.
    fn usual_profile(&self) -> Option<Profile> {
        None
    }

    /// Whether the provider makes at most one instance for a token, however often its launch is
    /// given. A launch in doubt is then repeated even while listings fail; otherwise it waits for one.
    /// It is called when the engine opens or takes over.
    fn is_idempotent(&self) -> bool {
        false
    }

    /// For the EC2 broker: its instances are other computers, which the local runner cannot serve.
    #[doc(hidden)]
    fn is_remote(&self) -> bool {
        false
    }

    /// Receives the way to complete pending launches. It is called whenever the engine begins to
    /// lead, which without an election is once, while it opens.
    fn attach(&self, completer: Arc<dyn Completer>) {
        let _ = completer;
    }

    /// The engine has shut down or no longer leads: end any threads, and leave the instances running.
    /// Every call has returned by then, or is overdue. [`attach`](Self::attach) may follow again.
    fn detach(&self) {}
}

/// How far [`Broker::start`] got.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Started {
    /// The instance exists.
    Done(Box<Instance>),
    /// The launch is under way, and holds no worker. It is completed by its token, through the
    /// [`Completer`] or the engine; past the launch deadline its outcome counts as unknown.
    Pending,
}

impl From<Instance> for Started {
    fn from(instance: Instance) -> Self {
        Self::Done(Box::new(instance))
    }
}

/// Why a call to a [`Broker`] failed, classified by what the engine should do. From `start`, every
/// variant but `Unknown` promises that this call made no instance.
///
/// In JSON it is `{"kind": "shortage", "message": "..."}`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(tag = "kind", content = "message", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum BrokerError {
    /// It may work later or in another zone.
    #[error("{0}")]
    Failed(String),
    /// It may work later, and the zone makes no difference.
    #[error("{0}")]
    ZoneIndependent(String),
    /// The zone has run out of this instance type. Other machines avoid the pair for a while.
    #[error("{0}")]
    Shortage(String),
    /// The provider wants fewer calls. All calls back off together, and no retry is spent.
    #[error("{0}")]
    Throttled(String),
    /// An instance may have been made, as after a time-out. The engine looks for it by its token.
    #[error("{0}")]
    Unknown(String),
    /// Repeating cannot help until the request changes.
    #[error("{0}")]
    Rejected(String),
    /// The provider refuses the credential. No call is made until the host says that it is valid.
    #[error("{0}")]
    InvalidCredential(String),
}

impl From<std::io::Error> for BrokerError {
    /// An I/O error does not say how far the call got.
    fn from(error: std::io::Error) -> Self {
        Self::Unknown(error.to_string())
    }
}

/// Where a [`Broker`] sends the results of pending launches. Any thread may call it, even before
/// `start` has returned.
pub trait Completer: Send + Sync {
    /// Queues the result of the launch with this token, without waiting for it to be stored. It
    /// blocks while the engine's queue is full, and does nothing after shutdown.
    fn complete(&self, token: &str, result: Result<Instance, BrokerError>);

    /// Delivers the result when `delay` has passed on the engine's clock. A simulated broker uses
    /// this to act out time on the manual clock.
    fn complete_after(&self, delay: Duration, token: &str, result: Result<Instance, BrokerError>);
}

/// The host's images, agents and credentials. It is asked on the worker pool, once for each start of a machine
/// and not for its retries. A failure affects only that machine: after [`PortError::Failed`] it waits
/// and asks again, for as long as it takes, and after [`PortError::Rejected`] it is in error.
pub trait Catalog: Send + Sync {
    /// The images to choose from, or `None` to leave the image to the broker. Those that do not
    /// match `wanted` are passed over, so a fixed list will do.
    fn images(&self, call: &dyn Call, wanted: &Wanted) -> Result<Option<Vec<Image>>, PortError> {
        let _ = (call, wanted);
        Ok(None)
    }

    /// The agent for `wanted`, or `None` if machines get none.
    fn agent(&self, call: &dyn Call, wanted: &Wanted) -> Result<Option<Agent>, PortError> {
        let _ = (call, wanted);
        Ok(None)
    }

    /// The credentials of a machine that is about to start, or `None` for random ones. An empty nonce is made
    /// by the engine. It is asked whenever the machine starts afresh, unless its spec has credentials or a token
    /// that has been used. `draft` has no token, zone or type yet.
    fn credentials(&self, call: &dyn Call, draft: &Launch) -> Result<Option<Credentials>, PortError> {
        let _ = (call, draft);
        Ok(None)
    }
}

/// What a [`Catalog`] is asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Wanted {
    /// The operating system and channel, such as `ubuntu@24.04`.
    pub base: String,
    /// The architecture. For images it is empty if any will do.
    pub arch: String,
    /// The broker's region.
    pub region: String,
    /// The image stream; `released` unless the settings name another.
    pub stream: String,
    /// The agent version that the settings name.
    pub agent_version: String,
}

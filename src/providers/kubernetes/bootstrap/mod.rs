//! Puts a controller on a cluster, finds it again, and destroys it.

mod environment;
mod procedure;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::environment::LiveEnvironment;
use super::KubernetesSettings;
use super::client::Client;
use crate::engine::public::Cancel;
use crate::model::Result;
use crate::model::bootstrap::{Bootstrapped, Found, Progress, Request};
use crate::model::workload::Owner;

/// Bootstraps controllers on one cluster. It needs no engine, and each call blocks the caller's
/// thread until it is done or its [`Cancel`] is cancelled.
pub struct KubernetesBootstrap {
    client: Arc<Client>,
}

impl KubernetesBootstrap {
    /// Reads the kubeconfig or service account, without contacting the cluster. The settings'
    /// namespace plays no part, since each controller gets its own.
    pub fn new(settings: KubernetesSettings) -> Result<Self> {
        Ok(Self { client: Client::new(settings)? })
    }

    /// Creates the controller and waits until each of its containers has run for five seconds. One
    /// that keeps exiting is a failure. `progress` is called on this thread.
    ///
    /// A request that is not valid creates nothing. After a later failure, time-out or
    /// cancellation it spends up to 30 seconds deleting what it created, but for the namespace,
    /// which stays until [`destroy`](Self::destroy).
    pub fn deploy(
        &self,
        request: &Request,
        cancel: &Cancel,
        mut progress: impl FnMut(&Progress),
    ) -> Result<Bootstrapped> {
        procedure::deploy(&mut LiveEnvironment::new(&self.client, cancel), request, &mut progress)
    }

    /// The controller that was bootstrapped for `owner`, if there is one.
    pub fn find(&self, owner: &Owner, cancel: &Cancel) -> Result<Option<Found>> {
        procedure::find(&LiveEnvironment::new(&self.client, cancel), owner)
    }

    /// Deletes the controller's namespace with all that is in it, its storage included, and waits
    /// up to `timeout` for it to go. A namespace that is not `owner`'s controller is left alone.
    pub fn destroy(&self, name: &str, owner: &Owner, timeout: Duration, cancel: &Cancel) -> Result<()> {
        procedure::destroy(&LiveEnvironment::new(&self.client, cancel), name, owner, timeout)
    }
}

impl fmt::Debug for KubernetesBootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubernetesBootstrap").field("server", &self.client.address()).finish()
    }
}

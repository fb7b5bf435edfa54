//! Machines as directories, and allocations as child processes of this host.

mod broker;
mod locality;
mod port_blocks;
mod runner;
mod settings;

use std::path::Path;
use std::sync::Arc;

pub use broker::LocalBroker;
pub use runner::LocalRunner;
pub use settings::LocalSettings;

use crate::executor::layout;
use crate::model::{Error, Result};

/// The local provider: a broker and a runner that share one root directory. Machines are
/// directories, and allocations are child processes. It needs Linux, and executes what a job says: with
/// the driver `raw_exec` without isolation, and with `exec` in a sandbox.
///
/// An engine may use either without the other. Dropping them leaves the workloads running.
#[derive(Debug, Clone)]
pub struct Local {
    pub(crate) broker: LocalBroker,
    pub(crate) runner: LocalRunner,
}

impl Local {
    /// A provider whose machines live under `root`, which is created if it is missing. One engine at
    /// a time can run allocations there.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a wrong setting, and [`Error::Provider`] if the root cannot be used or
    /// the system has no `/proc`.
    pub fn new(root: impl AsRef<Path>, settings: LocalSettings) -> Result<Self> {
        settings.validate()?;
        let root = layout::open_root(root.as_ref(), "the local root")?;
        let runner = LocalRunner::new(root.clone(), &settings);
        if let Some(complaint) = runner.runtime().complaint_about_drivers() {
            return Err(Error::Invalid(format!("local provider: {complaint}")));
        }
        Ok(Self { broker: LocalBroker::new(root, Arc::new(settings), runner.clone()), runner })
    }

    /// Its [`Broker`](crate::Broker).
    pub fn broker(&self) -> LocalBroker {
        self.broker.clone()
    }

    /// Its [`Runner`](crate::Runner).
    pub fn runner(&self) -> LocalRunner {
        self.runner.clone()
    }
}

//! The host's callback tables, as ports.

mod analyzer;
mod aws;
mod broker;
mod call;
mod cluster;
mod items;
mod journal;
mod runner;
mod vault;

use std::sync::Arc;

use analyzer::fleetcore_analyzer;
use aws::fleetcore_credential_provider;
pub(super) use broker::launch_result;
use broker::{HostBroker, fleetcore_broker, fleetcore_catalog};
#[cfg(all(test, feature = "default"))]
pub(super) use call::Arguments;
pub(super) use call::fleetcore_outcome;
use cluster::{HostCluster, fleetcore_cluster};
use journal::fleetcore_journal;
use runner::{HostRunner, fleetcore_runner};
use vault::fleetcore_vault;

use super::engine::fleetcore_engine;
use super::enums::fleetcore_log_level;
use super::pointer::{Context, OwnedText, Ptr, Text, Versioned, versioned};
use super::queue::{Callback, Queue, fleetcore_queue, run_on};
use crate::config::{BrokerKind, ClusterKind, Config, JournalKind, RunnerKind};
use crate::model::{Error, Result};
use crate::{Builder, LogLevel, Logger};

const MOST_QUEUED_LINES: usize = 10_000;

/// What the host supplies. Each table is optional, and is copied.
///
/// A table's `context` is the first argument of its callbacks. Its `destroy`, if set, runs exactly
/// once, on any thread, after the last of them has returned: when opening fails, at shutdown, or
/// when a callback that outlasted the shutdown returns. Only a `size` that does not reach `destroy`,
/// or that table, prevents it. What a callback is given lives until it returns, or if it was
/// deferred, until its call is finished.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct fleetcore_ports {
    size: usize,
    broker: Ptr<fleetcore_broker>,
    runner: Ptr<fleetcore_runner>,
    journal: Ptr<fleetcore_journal>,
    catalog: Ptr<fleetcore_catalog>,
    logger: Ptr<fleetcore_logger>,
    credentials: Ptr<fleetcore_credential_provider>,
    cluster: Ptr<fleetcore_cluster>,
    analyzer: Ptr<fleetcore_analyzer>,
    /// With this, callbacks wait until you run them. On the manual clock it stays empty, since they run on the
    /// thread that calls the engine.
    queue: Ptr<fleetcore_queue>,
    vault: Ptr<fleetcore_vault>,
}
versioned!(fleetcore_ports: analyzer);

/// A struct of callbacks.
trait Table: Versioned {
    fn destroy(&self);

    /// Refuses a table that lacks a required callback.
    fn check(&self) -> Result<()>;
}

/// Implements [`Table`], given the last member of its first release and its required callbacks.
macro_rules! table {
    ($name:ident up to $last:ident, requires $($callback:ident)*) => {
        $crate::ffi::pointer::versioned!($name: $last);

        impl $crate::ffi::ports::Table for $name {
            fn destroy(&self) {
                if let Some(destroy) = self.destroy {
                    destroy(self.context);
                }
            }

            fn check(&self) -> $crate::model::Result<()> {
                $($crate::ffi::pointer::required(
                    self.$callback,
                    concat!(stringify!($name), ".", stringify!($callback)),
                )?;)*
                Ok(())
            }
        }
    };
}
use table;

/// A table whose context is ours to destroy.
struct Host<T: Table> {
    table: T,
    engine: Arc<fleetcore_engine>,
}

impl<T: Table> Host<T> {
    fn adopt(table: Ptr<T>, engine: &Arc<fleetcore_engine>) -> Result<Option<Self>> {
        let host = table.copy_leniently().map(|table| Self { table, engine: engine.clone() });
        if let Some(table) = table.copy()? {
            table.check()?;
        }
        Ok(host)
    }

    /// The queue, unless callbacks run on this very thread.
    fn queue(&self) -> Option<&Queue> {
        self.engine.queue().filter(|queue| !queue.serving().is_this_thread())
    }

    /// Runs a callback that has no call. If the queue is freed, it runs here.
    fn notify(&self, callback: impl FnOnce()) {
        let mut callback = Some(callback);
        let mut once = || callback.take().map_or((), |callback| callback());
        if let Some(queue) = self.queue() {
            run_on(queue, &mut once);
        }
        once();
    }
}

impl<T: Table> Drop for Host<T> {
    fn drop(&mut self) {
        self.notify(|| self.table.destroy());
    }
}

/// Every table of a [`fleetcore_ports`].
pub(super) struct HostPorts {
    broker: Option<Host<fleetcore_broker>>,
    runner: Option<Host<fleetcore_runner>>,
    journal: Option<Host<fleetcore_journal>>,
    catalog: Option<Host<fleetcore_catalog>>,
    logger: Option<Host<fleetcore_logger>>,
    credentials: Option<Host<fleetcore_credential_provider>>,
    cluster: Option<Host<fleetcore_cluster>>,
    analyzer: Option<Host<fleetcore_analyzer>>,
    vault: Option<Host<fleetcore_vault>>,
    queue: Option<Queue>,
}

impl HostPorts {
    /// Takes over every table before it refuses any.
    pub(super) fn new(ports: Ptr<fleetcore_ports>, engine: &Arc<fleetcore_engine>) -> Result<Self> {
        let tables = ports.copy_leniently().unwrap_or_default();
        let broker = Host::adopt(tables.broker, engine);
        let runner = Host::adopt(tables.runner, engine);
        let journal = Host::adopt(tables.journal, engine);
        let catalog = Host::adopt(tables.catalog, engine);
        let logger = Host::adopt(tables.logger, engine);
        let credentials = Host::adopt(tables.credentials, engine);
        let cluster = Host::adopt(tables.cluster, engine);
        let analyzer = Host::adopt(tables.analyzer, engine);
        let vault = Host::adopt(tables.vault, engine);
        ports.copy()?;
        Ok(Self {
            broker: broker?,
            runner: runner?,
            journal: journal?,
            catalog: catalog?,
            logger: logger?,
            credentials: credentials?,
            cluster: cluster?,
            analyzer: analyzer?,
            vault: vault?,
            queue: tables.queue.handle().map(|it| it.0.clone()),
        })
    }

    pub(super) fn has_any(&self) -> bool {
        let Self {
            broker,
            runner,
            journal,
            catalog,
            logger,
            credentials,
            cluster,
            analyzer,
            vault,
            queue: _,
        } = self;
        !matches!(
            (broker, runner, journal, catalog, logger, credentials, cluster, analyzer, vault),
            (None, None, None, None, None, None, None, None, None)
        )
    }

    /// The queue, which then knows whether the control loop will wait for it.
    pub(super) fn take_queue(&mut self) -> Option<Queue> {
        let queue = self.queue.take()?;
        if self.journal.is_some() {
            queue.serving().note_that_it_holds_the_loop();
        }
        Some(queue)
    }

    pub(super) fn builder(self, config: Config) -> Result<Builder> {
        let twice = [
            ("broker", self.broker.is_some() && config.broker != BrokerKind::None),
            ("runner", self.runner.is_some() && config.runner != RunnerKind::None),
            ("journal", self.journal.is_some() && config.journal != JournalKind::None),
            ("cluster", self.cluster.is_some() && config.cluster != ClusterKind::None),
        ];
        if let Some((port, _)) = twice.iter().find(|(_, twice)| *twice) {
            return Err(Error::Invalid(format!("both the configuration and the ports give a {port}")));
        }
        let broker = self.broker.map(HostBroker::new).transpose()?;
        let mut builder = match self.credentials {
            Some(credentials) => credentials.builder(config)?,
            None => config.builder()?,
        };
        if let Some(broker) = broker {
            builder = builder.broker(broker);
        }
        if let Some(runner) = self.runner {
            builder = builder.runner(HostRunner::new(runner));
        }
        if let Some(cluster) = self.cluster {
            builder = builder.cluster(HostCluster::new(cluster));
        }
        if let Some(journal) = self.journal {
            builder = builder.journal(journal);
        }
        if let Some(analyzer) = self.analyzer {
            builder = builder.analyzer(analyzer);
        }
        if let Some(vault) = self.vault {
            builder = builder.vault(vault);
        }
        if let Some(catalog) = self.catalog {
            builder = builder.catalog(catalog);
        }
        if let Some(logger) = self.logger {
            builder = builder.logger(logger);
        }
        Ok(builder)
    }
}

/// Takes an engine's log lines.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_logger {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. One line, without control characters. It is called on any thread, perhaps on
    /// several at once, should be quick, and may not call the engine. A queue that has 10,000
    /// callbacks waiting takes no more lines.
    log: Option<extern "C" fn(context: Context, level: fleetcore_log_level, message: Text)>,
}
table!(fleetcore_logger up to log, requires log);

impl Logger for Host<fleetcore_logger> {
    fn log(&self, level: LogLevel, message: &str) {
        let (Some(log), context, message) = (self.table.log, self.table.context, OwnedText::new(message))
        else {
            return;
        };
        let write = move || log(context, level.into(), message.text());
        match self.queue() {
            None => write(),
            // The control loop must not wait for a line.
            Some(queue) if queue.len() < MOST_QUEUED_LINES => queue.tell(Callback::Owned(Box::new(write))),
            Some(_) => {}
        }
    }
}

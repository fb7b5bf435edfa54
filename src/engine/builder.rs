//! Putting an engine together.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crossbeam::channel::{self, Receiver};

use super::call_queue::CallQueue;
use super::calls;
use super::controllers::Controllers;
use super::core::Core;
use super::durability::ClaimedJournal;
use super::leadership::elector::Elector;
use super::lifecycle::Engine;
use super::logging::{LogLevel, Logger};
use super::ports::Ports;
use super::reentry::{Callbacks, Inside, panic_message};
use super::serving::ServingThread;
use super::settings::Settings;
use super::shared::Shared;
use super::stalls::StallMeter;
#[cfg(feature = "local")]
use crate::executor::ExecutorSettings;
use crate::model::{Error, Result};
use crate::ports::{Analyzer, Broker, Catalog, Cluster, Journal, Runner, Vault};
use crate::rules;
use crate::store::{FleetRecord, Loader, Store};

/// Describes an engine: its settings and the ports that the host supplies.
#[derive(Default)]
#[must_use]
pub struct Builder {
    settings: Settings,
    journal: Option<Arc<dyn Journal>>,
    import: Option<Vec<u8>>,
    ports: Ports,
    #[cfg(feature = "local")]
    executors: Option<ExecutorSettings>,
    serving: Option<Arc<ServingThread>>,
}

/// An engine that is being opened. Dropping it shuts that engine down.
#[derive(Debug)]
pub struct Opening(Receiver<Result<Engine>>);

impl Opening {
    /// Takes the engine, or the failure, once opening has ended. It never blocks.
    pub fn take(&self) -> Option<Result<Engine>> {
        self.0.try_recv().ok()
    }
}

impl Engine {
    /// Starts to describe an engine. As it stands, that runs the scheduler and the deployment
    /// watcher in memory.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Changes the settings.
    pub fn configure(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(&mut self.settings);
        self
    }

    /// Runs without threads, on a clock that only [`Engine::advance`] moves.
    pub fn manual_clock(self) -> Self {
        self.configure(|settings| settings.manual_clock = true)
    }

    /// Keeps the store in `journal`. Without one, it lives only in memory.
    pub fn journal(mut self, journal: impl Journal + 'static) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// Starts from what [`export`](crate::Handle::export) gave. The journal, if there is one, must be
    /// empty. No unknown instance or stray is stopped until the host declares the store complete again.
    pub fn import(mut self, export: impl Into<Vec<u8>>) -> Self {
        self.import = Some(export.into());
        self
    }

    /// Has `runner` run the allocations. Without one, the host reads them and reports back.
    pub fn runner(mut self, runner: impl Runner + 'static) -> Self {
        self.ports.runner = Some(Arc::new(runner));
        self
    }

    /// Lets [executors](crate::executor::Executor) on other machines join through
    /// [`exchange`](crate::Machines::exchange) and run allocations. A [`runner`](Self::runner) keeps the other machines.
    ///
    /// `settings` has the executors' `trust` and `profile.drivers`; opening fails if it has anything else. A job that
    /// they would refuse is refused at submission, unless the runner accepts it.
    /// Set `heartbeat_ttl` too, or no silent machine is ever down.
    #[cfg(feature = "local")]
    pub fn executors(mut self, settings: ExecutorSettings) -> Self {
        self.executors = Some(settings);
        self
    }

    /// Has `vault` answer the `secret` function of templates. Without one, a task whose template calls it fails.
    pub fn vault(mut self, vault: impl Vault + 'static) -> Self {
        self.ports.vault = Some(Arc::new(vault));
        self
    }

    /// Has `analyzer` answer the analysis steps of rollouts. Without one, a job that has any is refused.
    pub fn analyzer(mut self, analyzer: impl Analyzer + 'static) -> Self {
        self.ports.analyzer = Some(Arc::new(analyzer));
        self
    }

    /// Turns on the provisioner, which gets its instances from `broker`.
    pub fn broker(mut self, broker: impl Broker + 'static) -> Self {
        self.ports.broker = Some(Arc::new(broker));
        self
    }

    /// Has the provisioner take images and agents from `catalog`.
    pub fn catalog(mut self, catalog: impl Catalog + 'static) -> Self {
        self.ports.catalog = Some(Arc::new(catalog));
        self
    }

    /// Turns on the application worker, which keeps applications in `cluster`.
    pub fn cluster(mut self, cluster: impl Cluster + 'static) -> Self {
        self.ports.cluster = Some(Arc::new(cluster));
        self
    }

    /// Sends the engine's log lines to `logger` in place of the `log` crate.
    pub fn logger(mut self, logger: impl Logger + 'static) -> Self {
        self.ports.logger = Some(Box::new(logger));
        self
    }

    /// Says that the ports hand their calls to `queue`. Its serving thread is then woken when the engine has
    /// opened and when it has ended, and gets [`Error::Reentrant`] from a call that would wait for that very
    /// thread. The manual clock needs no queue, since its calls run on the thread that advances it.
    pub fn queue<T>(mut self, queue: &CallQueue<T>) -> Self {
        self.serving = Some(queue.serving.clone());
        self
    }

    /// Like [`open`](Self::open), on a thread of its own. Serve the [queue](Self::queue) meanwhile, and ask
    /// for the engine each time afterwards.
    pub fn begin_open(self) -> Result<Opening> {
        let ((sender, opened), callbacks) = (channel::bounded(1), Callbacks::new(self.serving.clone()));
        let open = move || {
            let _ = sender.send(self.open());
            callbacks.wake_serving_thread();
        };
        match crate::os::spawn("fleetcore-open".into(), open) {
            Ok(_) => Ok(Opening(opened)),
            Err(error) => Err(Error::Provider(format!("cannot start a thread to open on: {error}"))),
        }
    }

    /// Loads the journal, claims it, and starts the engine, which carries on with whatever was
    /// under way. A journal that is damaged, newer or another fleet's is refused untouched.
    ///
    /// If the journal has an [`Election`](crate::Election) and another engine leads, this one opens
    /// as its follower. So it does if it lacks a [`Part`](crate::Part) of the fleet.
    pub fn open(self) -> Result<Engine> {
        catch_unwind(AssertUnwindSafe(|| self.try_open()))
            .unwrap_or_else(|panic| Err(Error::Failed(panic_message(&*panic))))
    }

    #[cfg_attr(not(feature = "local"), allow(unused_mut))]
    fn try_open(mut self) -> Result<Engine> {
        if self.settings.manual_clock && self.serving.is_some() {
            return Err(Error::Invalid("an engine on the manual clock takes no queue".into()));
        }
        let shared = Shared::new(self.settings, Callbacks::new(self.serving))?;
        let settings = &shared.settings;
        #[cfg(feature = "local")]
        if let Some(executors) = self.executors {
            self.ports.add_executors(executors, settings)?;
        }
        self.ports.check_together()?;
        let mut controllers = Controllers::new(settings, &self.ports)?;
        let imported = self.import.map(|text| Store::import(&text)).transpose()?;
        imported.iter().try_for_each(|store| check_fleet(settings, "export", &store.fleet().name))?;
        let mut elector = self.journal.as_ref().and_then(|journal| Elector::new(&shared, journal));
        let (is_import, may_rename) =
            (imported.is_some(), elector.is_some() && !settings.leadership.follow_only);
        let accept = |loader: &Loader| match loader.fleet_id().map(|id| check_fleet(settings, "journal", id))
        {
            Some(_) if is_import => Err(Error::Conflict("an import needs an empty journal".into())),
            Some(Err(_)) if may_rename && loader.may_be_renamed() => Ok(true),
            Some(Err(error)) => Err(error),
            Some(Ok(())) | None => Ok(false),
        };
        if settings.leadership.follow_only && (elector.is_none() || imported.is_some()) {
            let rule = "needs a journal with an election, and cannot import";
            return Err(Error::Invalid(format!("leadership.follow_only {rule}")));
        }
        shared.lease.set_parts(self.ports.parts(settings));
        let open = |journal| {
            shared
                .callbacks
                .run(Inside::Sealed, || ClaimedJournal::open(&shared, journal, elector.as_mut(), accept))
        };
        let (mut journal, stored) = self.journal.map(open).transpose()?.unzip();
        let epoch = journal.as_ref().map_or(0, ClaimedJournal::epoch);
        let leads = elector.is_none() || epoch > 0;
        let stored = stored.filter(|store| store.len() > 0);
        let is_stored = stored.is_some();
        let mut store = stored.or(imported).unwrap_or_default();
        // Each opening of one fleet draws other numbers, or it would repeat launch tokens.
        let opening = (epoch << 32) ^ store.index();
        let mut random = fastrand::Rng::with_seed(seed(settings)?.wrapping_add(opening));

        let now = shared.clock.now();
        let reopened = store.len() > 0;
        if !reopened {
            let fleet = new_fleet(settings, &mut random)?;
            rules::write(&mut store, now, |tx| tx.insert(|id| FleetRecord { id, ..fleet }));
            store.commit_turn();
        }
        let is_renamed = check_fleet(settings, "journal", &store.fleet().name).is_err();
        if is_renamed && !leads {
            return Err(Error::NotLeader("another engine claimed the journal at the same time".into()));
        } else if is_renamed {
            let FleetRecord { name, inherited, .. } = new_fleet(settings, &mut random)?;
            rules::write(&mut store, now, |tx| {
                tx.update(tx.fleet().id, |it: &mut FleetRecord| (it.name, it.inherited) = (name, inherited));
            });
        }
        if let Some(journal) = journal.as_mut().filter(|_| !is_stored || is_renamed) {
            journal.begin(&shared, &store, is_import)?;
        }
        if is_renamed {
            store.commit_turn();
        }
        shared.metrics.lock().measure(&store);
        if leads {
            shared.lease.lead(epoch);
            controllers.reset(&store, now);
        } else {
            controllers = Controllers::default();
        }
        if reopened {
            controllers.excuse(&store, now, settings.grace);
        }

        let (fleet_id, ports) = (store.fleet().name.clone(), Arc::new(self.ports));
        let _ = shared.ports.set(Arc::downgrade(&ports));
        let opened = format!("opened fleet {fleet_id} at index {}", store.index());
        let stalls = StallMeter::new(settings, now);
        let mut core = Core::new(store, controllers, journal, elector, random, ports.clone(), stalls);
        core.log(&shared, LogLevel::Info, &opened);
        if leads {
            shared.callbacks.run(Inside::Port, || calls::attach(&ports, &shared, &fleet_id))?;
        } else {
            core.start_as_follower();
        }
        drop(ports);
        Engine::start(shared, core, fleet_id)
    }
}

fn seed(settings: &Settings) -> Result<u64> {
    match settings.seed {
        Some(seed) => Ok(seed),
        None if settings.manual_clock => Ok(0),
        None => system_random(),
    }
}

fn system_random() -> Result<u64> {
    getrandom::u64().map_err(|error| Error::Provider(format!("the system's random source: {error}")))
}

/// The id is the host's, follows from its seed, or is one that no store has had, on either clock.
fn new_fleet(settings: &Settings, random: &mut fastrand::Rng) -> Result<FleetRecord> {
    let (name, inherited) = if settings.fleet_id.is_empty() {
        let drawn = random.u128(..);
        match settings.seed {
            Some(_) => (format!("{drawn:032x}"), Some(0)),
            None => (format!("{:016x}{:016x}", system_random()?, system_random()?), None),
        }
    } else {
        (settings.fleet_id.clone(), Some(0))
    };
    Ok(FleetRecord { name, inherited, ..Default::default() })
}

fn check_fleet(settings: &Settings, source: &str, id: &str) -> Result<()> {
    if !settings.fleet_id.is_empty() && id != settings.fleet_id {
        return Err(Error::Invalid(format!(
            "the {source} belongs to fleet {id:?}, not {:?}",
            settings.fleet_id
        )));
    }
    Ok(())
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}

//! The controllers that are switched on, and how the loop drives them as one.

use std::time::Duration;

use super::backup_check::BackupCheck;
use super::outcome::Outcome;
use super::ports::Ports;
use super::scoring::ScoringThreads;
use super::settings::Settings;
use crate::applications::worker::{self, Worker};
use crate::collector::Collector;
use crate::control::{AT_ONCE, Controller, Turn, earliest};
use crate::dispatch::Dispatcher;
use crate::fit::Fitter;
use crate::model::workload::ClusterReport;
use crate::model::{Error, Notice, NoticeKind, Result, Timestamp};
use crate::periodic::Launcher;
use crate::pools::{self, Pools};
use crate::ports::Broker;
use crate::provisioner::{self, Provisioner};
#[cfg(feature = "templates")]
use crate::readings::Readings;
use crate::rollout::{HealthTracker, Restarts, Stages, Watcher, WatcherSettings};
use crate::rules::{self, Admission, apply_runner_reports};
use crate::scheduler::{Brake, BrakeSettings, Evacuator, Heartbeats, Leases, Mover, Scheduler, machines};
use crate::store::{Change, Store};
use crate::strays::{self, StrayStopper};

/// How many records each controller may handle in one turn.
const BUDGET: usize = 2000;

/// A controller without its effects and outcomes, so that all can be driven alike.
trait Driven {
    fn reset(&mut self, store: &Store, now: Timestamp);
    fn observe(&mut self, store: &Store, changes: &[Change], now: Timestamp);
    fn postpone(&mut self, stall: Duration);
    fn step(&mut self, turn: &mut Turn);
    fn steps_last(&self) -> bool;
    fn deadline(&self) -> Option<Timestamp>;
}

impl<C: Controller> Driven for C {
    fn reset(&mut self, store: &Store, now: Timestamp) {
        Controller::reset(self, store, now);
    }

    fn observe(&mut self, store: &Store, changes: &[Change], now: Timestamp) {
        for change in changes.iter() {
            Controller::observe(self, store, change, now);
        }
    }

    fn postpone(&mut self, stall: Duration) {
        Controller::postpone(self, stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        Controller::step(self, turn);
    }

    fn steps_last(&self) -> bool {
        Controller::steps_last(self)
    }

    fn deadline(&self) -> Option<Timestamp> {
        Controller::deadline(self)
    }
}

fn driven<C: Controller>(controller: &mut Option<C>) -> Option<&mut dyn Driven> {
    controller.as_mut().map(|controller| controller as &mut dyn Driven)
}

/// A follower has none.
#[derive(Default)]
pub(super) struct Controllers {
    pub provisioner: Option<Provisioner>,
    pub heartbeats: Option<Heartbeats>,
    brake: Option<Brake>,
    health: Option<HealthTracker>,
    pub watcher: Option<Watcher>,
    /// On and off with the watcher.
    pub stages: Option<Stages>,
    evacuator: Option<Evacuator>,
    launcher: Option<Launcher>,
    pub scheduler: Option<Scheduler>,
    /// In place of the scheduler.
    pub leases: Option<Leases>,
    restarts: Option<Restarts>,
    mover: Option<Mover>,
    #[cfg(feature = "templates")]
    pub readings: Option<Readings>,
    pub dispatcher: Option<Dispatcher>,
    pub strays: Option<StrayStopper>,
    pub applications: Option<Worker>,
    collector: Option<Collector>,
    /// On and off with the provisioner.
    pub pools: Option<Pools>,
    /// How many of the turn's changes they have seen.
    observed: usize,
    before: Before,
    backup_check: Option<BackupCheck>,
    /// Whether the host has declared the store complete to this engine, which nothing withdraws.
    is_declared_complete: bool,
    /// The store was last written at a later time than the clock shows.
    is_clock_set_back: bool,
    /// The size that the worker pool gets if the turn is durable.
    pub resized: Option<usize>,
    /// After the scheduler, which holds their pool.
    _scoring: ScoringThreads,
}

/// What a command can change outside the store, as it was when the turn began.
#[derive(Default)]
struct Before {
    had_watcher: bool,
    was_declared_complete: bool,
    stopped: [bool; 3],
    provisioner: Option<provisioner::Switches>,
}

impl Settings {
    pub(super) fn watcher(&self) -> Watcher {
        Watcher::new(WatcherSettings {
            evaluation_window: self.evaluation_window,
            batch_window: self.batch_window,
        })
    }
}

fn for_broker(settings: &Settings, broker: &dyn Broker) -> Result<(Provisioner, Pools)> {
    let admission = Admission {
        rules: broker.constraint_rules(),
        constraints: settings.provisioner.constraints.clone(),
        launch_deadline: settings.provisioner.launch_deadline,
        blank: Default::default(),
    };
    let (region, profile) = (broker.region(), broker.usual_profile());
    let provisioner = Provisioner::new(provisioner::Setup {
        settings: settings.provisioner.clone(),
        admission: admission.clone(),
        region: region.clone(),
        is_idempotent: broker.is_idempotent(),
        on_error: settings.on_error,
        workers: settings.workers.max(1),
        most_starts: if settings.quotas.launches == 0 { usize::MAX } else { settings.quotas.launches },
    })?;
    Ok((
        provisioner,
        Pools::new(pools::Setup { admission, region, profile, has_scheduler: settings.scheduler }),
    ))
}

impl Controllers {
    pub(super) fn new(settings: &Settings, ports: &Ports) -> Result<Self> {
        let has_runner = ports.runner.is_some();
        let mut scoring = ScoringThreads::default();
        let fitter = Fitter::new(scoring.start(settings)?).preempting(settings.preemption);
        let (provisioner, pools) =
            ports.broker.as_deref().map(|it| for_broker(settings, it)).transpose()?.unzip();
        Ok(Self {
            provisioner,
            pools,
            heartbeats: (!settings.heartbeat_ttl.is_zero()).then(|| Heartbeats::new(settings.heartbeat_ttl)),
            brake: Some(Brake::new(BrakeSettings {
                grace: settings.grace,
                resync_interval: settings.provisioner.resync_interval,
                heartbeat_ttl: settings.heartbeat_ttl,
            })),
            health: Some(HealthTracker::new(has_runner)),
            watcher: settings.watcher.then(|| settings.watcher()),
            stages: settings.watcher.then(Stages::default),
            evacuator: Some(Evacuator::new(has_runner)),
            launcher: Some(Launcher::default()),
            scheduler: settings.scheduler.then(|| Scheduler::new(fitter)),
            leases: (!settings.scheduler).then(|| Leases::new(settings.evaluation_timeout)),
            restarts: Some(Restarts::default()),
            mover: Some(Mover::new(settings.scheduler)),
            #[cfg(feature = "templates")]
            readings: Some(Readings::default()),
            dispatcher: has_runner.then(|| Dispatcher::new(settings.on_error)),
            strays: has_runner.then(|| StrayStopper::new(settings.on_error)),
            applications: ports.application_worker(settings)?,
            collector: Some(Collector::new(
                settings.retention,
                settings.job_retention,
                settings.retained_versions,
                has_runner,
            )),
            observed: 0,
            before: Before::default(),
            backup_check: None,
            is_declared_complete: false,
            is_clock_set_back: false,
            resized: None,
            _scoring: scoring,
        })
    }

    /// In the order in which they step: each before those that act on what it writes.
    fn all(&mut self) -> impl Iterator<Item = &mut dyn Driven> {
        [
            driven(&mut self.provisioner),
            driven(&mut self.heartbeats),
            driven(&mut self.brake),
            driven(&mut self.health),
            driven(&mut self.stages),
            driven(&mut self.watcher),
            driven(&mut self.evacuator),
            driven(&mut self.launcher),
            driven(&mut self.scheduler),
            driven(&mut self.leases),
            driven(&mut self.restarts),
            driven(&mut self.mover),
            #[cfg(feature = "templates")]
            driven(&mut self.readings),
            driven(&mut self.dispatcher),
            driven(&mut self.strays),
            driven(&mut self.applications),
            driven(&mut self.collector),
            driven(&mut self.pools),
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn set_declared_complete(&mut self, is_declared_complete: bool) {
        self.is_declared_complete = is_declared_complete;
        if let Some(worker) = &mut self.applications {
            worker.set_declared_complete(is_declared_complete);
        }
    }

    /// Withdraws an earlier engine's declaration if the store is older than the fleet.
    fn doubt_store(&mut self, turn: &mut Turn) {
        if let Some(backup_check) = self.backup_check.as_ref().filter(|_| !self.is_declared_complete) {
            backup_check.doubt(turn);
            self.observe(turn);
        }
    }

    fn look_for_newer_work(&mut self, turn: &mut Turn, outcome: &Outcome) {
        let Some(backup_check) = &mut self.backup_check else { return };
        match outcome {
            Outcome::Strays(strays::Outcome::Found(found)) => backup_check.see_allocations(turn.store, found),
            Outcome::Cluster(worker::Outcome::Reports(reports)) => {
                for report in reports {
                    if let ClusterReport::Application(seen) = report {
                        backup_check.see_application(turn.store, seen);
                    }
                }
            }
            _ => return,
        }
        self.doubt_store(turn);
    }

    pub(super) fn handle(&mut self, turn: &mut Turn, outcome: Outcome) {
        self.look_for_newer_work(turn, &outcome);
        match outcome {
            Outcome::Nothing | Outcome::Panic(_) | Outcome::After(..) => {}
            Outcome::TrimFailed(error) => {
                turn.notices.push(Notice::new(NoticeKind::CallFailed, "journal", error))
            }
            Outcome::Reports(reports) => turn.write(|tx| apply_runner_reports(tx, reports)),
            Outcome::Machines(reports) => {
                let refused = turn.write(|tx| machines::follow_runner(tx, &reports));
                let notice = |error: &Error| Notice::new(NoticeKind::CallFailed, "runner", error.to_string());
                turn.notices.extend(refused.iter().map(notice));
            }
            Outcome::RunnerTrouble(cause) => {
                turn.notices.push(Notice::new(NoticeKind::CallFailed, "runner", cause))
            }
            Outcome::Broker(outcome) => hand_to(&mut self.provisioner, turn, outcome),
            Outcome::Cluster(outcome) => hand_to(&mut self.applications, turn, outcome),
            Outcome::Strays(outcome) => hand_to(&mut self.strays, turn, outcome),
            Outcome::Analyzer(outcome) => hand_to(&mut self.stages, turn, outcome),
            Outcome::Begun(ids) => {
                if let Some(it) = &mut self.dispatcher {
                    it.note_begun(turn.store, &ids);
                }
            }
            Outcome::Runner(outcome) => hand_to(&mut self.dispatcher, turn, outcome),
        }
        self.observe(turn);
    }

    pub(super) fn reset(&mut self, store: &Store, now: Timestamp) {
        (self.observed, self.is_clock_set_back) = (store.changes().len(), store.written_at() > now);
        self.backup_check.get_or_insert_with(|| BackupCheck::new(store));
        for controller in self.all() {
            controller.reset(store, now);
        }
        self.relay_queue_news(store, now);
        self.relay_offerings(now);
    }

    /// Starts the watcher from what is stored, unless it runs.
    pub(super) fn enable_watcher(&mut self, turn: &Turn, settings: &Settings) {
        if self.watcher.is_none() {
            Controller::reset(self.watcher.insert(settings.watcher()), turn.store, turn.now);
            Controller::reset(self.stages.insert(Stages::default()), turn.store, turn.now);
            if let Some(it) = &mut self.dispatcher {
                Dispatcher::repeat_queue_news(it);
            }
        }
    }

    /// Tells those who judge allocations which starts wait in our own queues. No record shows that.
    fn relay_queue_news(&mut self, store: &Store, now: Timestamp) {
        for (id, is_queued) in self.dispatcher.iter_mut().flat_map(Dispatcher::take_queue_news) {
            if let Some(health) = &mut self.health {
                health.note_queued(store, id, is_queued, now);
            }
            if let Some(watcher) = &mut self.watcher {
                watcher.note_queued(store, id, is_queued);
            }
        }
    }

    /// Has the runner hear of the allocations whose templates may now give another text.
    #[cfg(feature = "templates")]
    fn relay_readings(&mut self, store: &Store) {
        for id in self.readings.iter_mut().flat_map(Readings::take_outdated) {
            if let Some(dispatcher) = &mut self.dispatcher {
                dispatcher.note_outdated(store, id);
            }
        }
    }

    /// Tells the pools what the broker offers. No record shows that either.
    fn relay_offerings(&mut self, now: Timestamp) {
        let pools = self.pools.as_mut().filter(|pools| pools.are_used());
        let Some((pools, provisioner)) = pools.zip(self.provisioner.as_mut()) else { return };
        if pools.take_refresh_request() {
            provisioner.refresh_offerings(now);
        }
        pools.set_offerings(provisioner.offerings());
    }

    pub(super) fn begin_turn(&mut self, turn: &mut Turn) {
        if std::mem::take(&mut self.is_clock_set_back) {
            turn.write(rules::set_waits_back);
            self.observe(turn);
        }
        self.doubt_store(turn);
        let provisioner = self.provisioner.as_ref().map(Provisioner::switches);
        (self.before, self.resized) = (
            Before {
                had_watcher: self.watcher.is_some(),
                was_declared_complete: self.is_declared_complete,
                stopped: self.stop_flags().map(|it| it.is_some_and(|stopped| *stopped)),
                provisioner,
            },
            None,
        );
    }

    /// For each component but the provisioner that an error can stop, whether one has.
    fn stop_flags(&mut self) -> [Option<&mut bool>; 3] {
        [
            self.dispatcher.as_mut().map(|it| &mut it.stopped),
            self.strays.as_mut().map(|it| &mut it.stopped),
            self.applications.as_mut().map(|it| &mut it.stopped),
        ]
    }

    /// Has every component that an error has stopped go on from where it was.
    pub(super) fn resume(&mut self) {
        for stopped in self.stop_flags().into_iter().flatten() {
            *stopped = false;
        }
        if let Some(provisioner) = self.provisioner.as_mut().filter(|it| it.check_running().is_err()) {
            provisioner.resume();
        }
    }

    /// The store has undone the turn, and what its commands did here is undone too.
    pub(super) fn undo_turn(&mut self, store: &Store, now: Timestamp, settings: &Settings) {
        let Before { had_watcher, was_declared_complete, stopped, provisioner } =
            std::mem::take(&mut self.before);
        for (flag, was) in self.stop_flags().into_iter().zip(stopped) {
            if let Some(stopped) = flag {
                *stopped |= was;
            }
        }
        self.set_declared_complete(was_declared_complete);
        self.watcher = had_watcher.then(|| settings.watcher());
        self.stages = had_watcher.then(Stages::default);
        if let Some((provisioner, switches)) = self.provisioner.as_mut().zip(provisioner) {
            provisioner.restore(switches);
        }
        self.reset(store, now);
    }

    /// Time in which the engine was not listening counts against nobody.
    pub(super) fn postpone(&mut self, stall: Duration) {
        for controller in self.all() {
            controller.postpone(stall);
        }
    }

    /// Whether something is timed that a stall must not count against.
    pub(super) fn awaits_news(&mut self) -> bool {
        let timed = [
            driven(&mut self.brake),
            driven(&mut self.heartbeats),
            driven(&mut self.health),
            driven(&mut self.watcher),
            driven(&mut self.restarts),
            driven(&mut self.leases),
            driven(&mut self.pools),
        ];
        timed.into_iter().flatten().any(|controller| controller.deadline().is_some())
    }

    /// An outage of ours is no failure of machines or rollouts: they get time to be heard again.
    pub(super) fn excuse(&mut self, store: &Store, now: Timestamp, grace: Duration) {
        if let Some(heartbeats) = driven(&mut self.heartbeats) {
            heartbeats.reset(store, now);
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.excuse(now + grace);
        }
    }

    /// Shows every controller the writes that it has not seen.
    pub(super) fn observe(&mut self, turn: &Turn) {
        let changes = turn.store.changes();
        let unseen = &changes[std::mem::replace(&mut self.observed, changes.len())..];
        if !unseen.is_empty() {
            for controller in self.all() {
                controller.observe(turn.store, unseen, turn.now);
            }
        }
        #[cfg(feature = "templates")]
        self.relay_readings(turn.store);
        self.relay_queue_news(turn.store, turn.now);
        self.relay_offerings(turn.now);
    }

    /// Steps the controllers until none has work that is due and budget for it.
    pub(super) fn settle(&mut self, turn: &mut Turn) {
        let mut budgets = vec![BUDGET; self.all().count()];
        let now = turn.now;
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
        loop {
            let mut stepped = false;
            for (number, budget) in budgets.iter_mut().enumerate().filter(|(_, budget)| **budget > 0) {
                // The scheduler may have work left for which it has no budget.
                let is_quiet = !stepped && !is_due(self.scheduler.as_ref().and_then(Controller::deadline));
                let Some(controller) = self.all().nth(number) else { continue };
                if is_due(controller.deadline()) && (is_quiet || !controller.steps_last()) {
                    turn.budget = *budget;
                    controller.step(turn);
                    *budget = turn.budget.min(*budget - 1);
                    self.observe(turn);
                    stepped = true;
                }
            }
            if !stepped {
                return;
            }
        }
    }

    /// The store has forgotten the turn's changes.
    pub(super) fn end_turn(&mut self) {
        self.observed = 0;
        if let Some(it) = &mut self.leases {
            Leases::end_turn(it);
        }
    }

    pub(super) fn deadline(&mut self) -> Option<Timestamp> {
        let own = [self.is_clock_set_back.then_some(AT_ONCE)];
        earliest(self.all().map(|controller| controller.deadline()).chain(own))
    }
}

fn hand_to<C: Controller>(controller: &mut Option<C>, turn: &mut Turn, outcome: C::Outcome) {
    if let Some(controller) = controller {
        controller.handle(turn, outcome);
    }
}

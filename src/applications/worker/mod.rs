//! Keeps the cluster in step with the applications, and their units in step with the cluster.
//!
//! Each name has its own state, and one call at a time. The state outlives its record until the
//! objects are gone, so a name that is deployed again waits for the deletion and for nothing else.

mod annotations;
mod observe;
mod state;
mod strays;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::state::{ApplicationState, Deletion};
use self::strays::{ClusterInventory, Hold};
use super::commands::queue_object_deletion;
use crate::control::{AT_ONCE, Controller, OnError, Timers, Turn, announce_failure, backoff, earliest};
use crate::model::application::{ApplicationSettings, DeploymentMode};
use crate::model::workload::{ClusterReport, Config, Workload};
use crate::model::{Error, Life, Notice, NoticeKind, Timestamp};
use crate::ports::PortError;
use crate::store::{ApplicationRecord, Change, Store};

const COMPONENT: &str = "applications";
/// Beyond this many calls, applications wait as records.
const MOST_IN_FLIGHT: usize = 256;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How often the applications are listed while there are strays, which someone may delete.
const STRAY_INTERVAL: Duration = Duration::from_secs(60);
const NAME_TAKEN: &str = "the cluster has objects of this name that the store does not know; \
                          they are replaced once the store is declared complete";

/// A call to the cluster.
pub(crate) enum Action {
    /// Names the applications that have objects.
    List,
    /// Unexposes the application, then deletes it.
    Delete,
    Unexpose,
    Ensure(Box<Workload>),
    Expose(Arc<Config>),
    /// Marks each pod with its unit.
    Annotate(Vec<(String, String)>),
}

pub(crate) struct Effect {
    /// Tells this call's outcome from that of one made before a reset.
    pub call: u64,
    /// Empty for a listing.
    pub application: String,
    pub action: Action,
}

#[derive(Clone)]
pub(crate) enum Outcome {
    /// Only a listing has names.
    Returned {
        call: u64,
        result: Result<Vec<String>, PortError>,
    },
    Reports(Vec<ClusterReport>),
}

#[derive(Default)]
pub(crate) struct Worker {
    settings: Arc<ApplicationSettings>,
    on_error: OnError,
    pub stopped: bool,
    states: BTreeMap<String, ApplicationState>,
    due: Timers<String>,
    calls: u64,
    /// The application of each call that has not returned.
    in_flight: BTreeMap<u64, String>,
    /// When to look for objects that belong to no application, and how often that has failed.
    sweep_at: Option<Timestamp>,
    sweep_failures: u32,
    inventory: ClusterInventory,
    /// Whether the host has declared the store complete to this engine.
    is_vouched_for: bool,
    /// Whether strays wait for that, or for the cluster to be in step.
    is_sweep_deferred: bool,
    /// The names that wait for news of the cluster, or for the store to be declared complete.
    held: BTreeSet<String>,
    /// Why the cluster cannot be watched.
    trouble: Option<String>,
    /// How many watches have closed in quick succession, and when the last did.
    closed_watches: u32,
    closed_at: Timestamp,
    /// Whether the cluster has ever said which incarnation a workload is of.
    keeps_incarnations: bool,
    effects: VecDeque<Effect>,
}

fn retry_at(turn: &mut Turn, failures: u32) -> Timestamp {
    turn.now + backoff(FIRST_RETRY, LONGEST_RETRY, failures, turn.random)
}

/// A dead application is left as it is, unless the host has asked for its pods to go.
fn is_ignored(record: &ApplicationRecord) -> bool {
    record.life == Life::Dead && !(record.wanted.scale == 0 && record.scale_protected && record.has_resources)
}

impl Worker {
    pub(crate) fn new(settings: &ApplicationSettings, on_error: OnError) -> Self {
        Self { settings: Arc::new(settings.clone()), on_error, ..Self::default() }
    }

    fn has_room(&self) -> bool {
        !self.stopped && self.in_flight.len() < MOST_IN_FLIGHT
    }

    fn call(&mut self, application: &str, action: Action) {
        self.calls += 1;
        self.in_flight.insert(self.calls, application.into());
        self.effects.push_back(Effect { call: self.calls, application: application.into(), action });
    }

    fn announce(&mut self, turn: &mut Turn, subject: &str, error: &str) {
        self.stopped =
            self.stopped || announce_failure(turn, self.on_error, COMPONENT, subject, error).is_break();
    }

    /// Makes the name's state that of its present record.
    fn follow(&mut self, store: &Store, name: &str) {
        let record = store.find_application(name);
        if record.is_some_and(is_ignored) && !self.states.contains_key(name) {
            return;
        }
        let key = record.map(|record| record.id);
        let is_new = record.is_some() && !self.states.contains_key(name);
        let state = self.states.entry(name.into()).or_default();
        if is_new {
            state.key = key;
        } else {
            state.reassign(key);
        }
        self.due.set(name.into(), AT_ONCE);
    }

    fn schedule_deletion(&mut self, store: &Store, name: &str) {
        let state = self.states.entry(name.into()).or_default();
        state.reassign(store.find_application(name).map(|record| record.id));
        state.deletion = Deletion::Owed;
        self.due.set(name.into(), AT_ONCE);
    }

    fn handle_listing(&mut self, turn: &mut Turn, result: Result<Vec<String>, PortError>) {
        match result {
            Ok(names) => {
                self.sweep_failures = 0;
                let names: BTreeSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
                self.inventory.announced.retain(|name| names.contains(name));
                (self.inventory.listed, self.inventory.failure) = (Some(names), None);
                for name in self.strays(turn.store) {
                    self.announce_stray(turn, &name);
                    if turn.store.fleet().complete && !self.states.contains_key(&name) {
                        // An incarnation that is yet to be reported may show that the store is too old.
                        if self.is_vouched_for || self.inventory.is_in_step {
                            self.follow(turn.store, &name);
                        } else {
                            self.is_sweep_deferred = true;
                        }
                    }
                }
            }
            Err(error) => {
                self.inventory.failure = Some(error.to_string());
                self.announce(turn, COMPONENT, &error.to_string());
                self.sweep_failures += 1;
                self.sweep_at = Some(retry_at(turn, self.sweep_failures));
            }
        }
        self.wake_held();
    }

    pub(crate) fn set_declared_complete(&mut self, is_vouched_for: bool) {
        self.is_vouched_for = is_vouched_for;
        self.resume_sweep();
    }

    fn resume_sweep(&mut self) {
        if (self.is_vouched_for || self.inventory.is_in_step) && std::mem::take(&mut self.is_sweep_deferred) {
            self.sweep_at = Some(AT_ONCE);
        }
    }

    /// The listed names whose objects are not the store's.
    pub(crate) fn strays(&self, store: &Store) -> Vec<String> {
        let is_stray = |name: &&String| match self.states.get(*name) {
            Some(state) => self.inventory.hold(store, name, state) == Some(Hold::Stray),
            None => store.find_application(name).is_none(),
        };
        self.inventory.listed.iter().flatten().filter(is_stray).cloned().collect()
    }

    /// Whether the objects of this name may be another store's, so that nothing may delete them yet.
    pub(crate) fn spares(&self, store: &Store, name: &str) -> bool {
        let is_held = |state| self.inventory.hold(store, name, state).is_some();
        !store.fleet().complete && self.states.get(name).is_some_and(is_held)
    }

    fn announce_stray(&mut self, turn: &mut Turn, name: &str) {
        let complete = turn.store.fleet().complete;
        if self.inventory.announced.insert(name.into()) {
            let fate = if complete { "" } else { " once the store is declared complete" };
            let message = format!("the cluster has its objects, and no record does; they are deleted{fate}");
            turn.notices.push(Notice::new(NoticeKind::StrayFound, name, message));
        }
        if !complete {
            self.sweep_at = earliest([self.sweep_at, Some(turn.now + STRAY_INTERVAL)]);
        }
    }

    fn wake_held(&mut self) {
        for name in std::mem::take(&mut self.held) {
            self.due.set(name, AT_ONCE);
        }
    }

    /// Whether the name must wait, because its objects are or may be another store's.
    fn holds(&mut self, turn: &mut Turn, name: &str) -> bool {
        let hold = self.states.get(name).and_then(|state| self.inventory.hold(turn.store, name, state));
        let Some(hold) = hold else { return false };
        if hold == Hold::Stray {
            self.announce_stray(turn, name);
        }
        let state = &self.states[name];
        match hold {
            Hold::Stray if turn.store.fleet().complete => {
                if state.key.is_none() {
                    return false;
                }
                // It is woken when this is observed, with a deletion that outlasts a restart.
                turn.write(|tx| queue_object_deletion(tx, name));
                return true;
            }
            Hold::Stray if state.key.is_none() && turn.store.find_leftover(name).is_none() => {
                self.states.remove(name);
                turn.notices.push(Notice::new(NoticeKind::ResourcesCleared, name, "it had no pods"));
                return true;
            }
            Hold::Stray => state.show_fault(turn, Some(NAME_TAKEN)),
            Hold::Unsure => {
                let cause = self.trouble.as_deref().or(self.inventory.failure.as_deref());
                if let Some(cause) = cause {
                    state.show_fault(turn, Some(cause));
                }
            }
        }
        self.held.insert(name.into());
        true
    }

    fn take_report(&mut self, turn: &mut Turn, report: ClusterReport) {
        let trouble = match report {
            ClusterReport::Application(seen) => {
                self.keeps_incarnations |= seen.incarnation.is_some();
                self.inventory.see(&seen);
                if let Some(state) = self.states.get_mut(&seen.application) {
                    self.due.set(seen.application.clone(), AT_ONCE);
                    state.take_observation(seen);
                }
                return;
            }
            ClusterReport::Trouble(cause) => {
                turn.notices.push(Notice::new(NoticeKind::CallFailed, "cluster", &cause));
                Some(cause)
            }
            ClusterReport::WatchClosed => return self.start_over(turn),
            ClusterReport::InStep => None,
        };
        self.inventory.is_in_step = trouble.is_none();
        self.resume_sweep();
        self.wake_held();
        if self.trouble == trouble {
            return;
        }
        self.trouble = trouble;
        for (name, state) in &mut self.states {
            self.due.set(name.clone(), AT_ONCE);
            if self.trouble.is_none() {
                state.retry_now();
            }
        }
        self.sweep_at = self.sweep_at.map(|time| if self.trouble.is_none() { AT_ONCE } else { time });
    }

    /// Asks for all that a closed watch may have missed.
    fn start_over(&mut self, turn: &mut Turn) {
        self.announce(turn, COMPONENT, "watcher closed channel");
        self.closed_watches =
            if turn.now < self.closed_at + 2 * LONGEST_RETRY { self.closed_watches + 1 } else { 1 };
        let time = retry_at(turn, self.closed_watches);
        (self.sweep_at, self.closed_at) = (Some(time), turn.now);
        for (name, state) in &mut self.states {
            state.forget_applied();
            self.due.set(name.clone(), earliest([self.due.get(name), Some(time)]));
        }
    }

    /// Whether the cluster runs what the record asks for. If not, the record is written when that is decided.
    pub(crate) fn await_applied(&mut self, record: &ApplicationRecord) -> Result<bool, Error> {
        let is_stopped = record.life == Life::Dead && record.wanted.scale == 0;
        let state = self.states.get_mut(&record.name).filter(|_| is_stopped || !is_ignored(record));
        if is_stopped && state.is_none() {
            return Ok(true);
        }
        let Some(state) = state.filter(|_| record.mode == DeploymentMode::Workload) else {
            return Err(Error::Conflict(format!("the worker does not deploy application {}", record.name)));
        };
        let outcome = state.applied(record);
        if outcome.is_none() && !std::mem::replace(&mut state.is_awaited, true) {
            self.due.set(record.name.clone(), AT_ONCE);
        }
        outcome.transpose().map(|it| it.is_some()).map_err(Error::Conflict)
    }

    fn reconcile(&mut self, turn: &mut Turn, name: String) {
        let Some(state) = self.states.get(&name) else { return };
        let record = state.key.and_then(|key| turn.store.applications.get(key));
        let is_left_alone =
            |it: &ApplicationRecord| is_ignored(it) && !(state.is_awaited && it.wanted.scale == 0);
        if record.is_some_and(is_left_alone) && !state.is_deleting() || self.holds(turn, &name) {
            return;
        }
        let Some(state) = self.states.get_mut(&name) else { return };
        if state.is_cleared() {
            self.states.remove(&name);
            self.inventory.forget(&name);
            return turn.notices.push(Notice::new(NoticeKind::ResourcesCleared, name, "its pods have gone"));
        }
        let failure = state.store_observation(turn, &self.settings, self.keeps_incarnations).err();
        state.confirm_if_awaited(turn.store);
        let action = state.next_action(turn, &self.settings);
        state.wake_waits(turn);
        state.show_fault(turn, self.trouble.as_deref());
        let next = state.deadline(turn.now);
        if let Some(action) = action {
            self.call(&name, action);
        }
        if let Some(error) = failure {
            self.announce(turn, &name, &format!("the cluster's report is not valid: {error}"));
        }
        self.due.set(name, next);
    }
}

impl Controller for Worker {
    type Effect = Effect;
    type Outcome = Outcome;

    /// Every application is ensured again, which brings a fresh observation of it.
    fn reset(&mut self, store: &Store, _: Timestamp) {
        let old = std::mem::take(&mut self.states);
        (self.due, self.sweep_at) = (Timers::default(), Some(AT_ONCE));
        // A deletion may have had its effect without its outcome being heard.
        self.inventory.listed = None;
        self.inventory.announced.clear();
        self.in_flight.clear();
        self.effects.clear();
        for application in store.applications.iter() {
            self.follow(store, &application.name);
        }
        for (name, before) in old {
            if let Some(state) = self.states.get_mut(&name) {
                state.inherit(before);
            }
        }
        for leftover in store.leftovers.iter() {
            self.schedule_deletion(store, &leftover.name);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Fleet(_, Some(before)) = change
            && !before.complete
            && store.fleet().complete
        {
            // A listing that is owed or under way will do as well.
            if self.inventory.listed.is_some() {
                self.sweep_at = Some(AT_ONCE);
            }
            self.wake_held();
        }
        if let Change::Leftover(key, _) = change
            && let Some(leftover) = store.leftovers.get(*key)
        {
            self.schedule_deletion(store, &leftover.name);
        }
        let Change::Application(key, before) = change else { return };
        let after = store.applications.get(*key);
        let pair = before.as_deref().zip(after);
        // The host has set the scale that the record had already, and the cluster may not have.
        if let Some((_, after)) =
            pair.filter(|(before, after)| !before.scale_protected && after.scale_protected)
            && let Some(state) = self.states.get_mut(&after.name)
        {
            state.rescale();
            self.due.set(after.name.clone(), AT_ONCE);
        }
        let is_same = pair.is_some_and(|(before, after)| {
            (&before.wanted, before.exposed, before.life) == (&after.wanted, after.exposed, after.life)
        });
        if let Some(application) = after.or(before.as_deref()).filter(|_| !is_same) {
            self.follow(store, &application.name);
        }
    }

    fn handle(&mut self, turn: &mut Turn, outcome: Outcome) {
        let (call, result) = match outcome {
            Outcome::Reports(reports) => {
                for report in reports {
                    self.take_report(turn, report);
                }
                return;
            }
            Outcome::Returned { call, result } => (call, result),
        };
        let Some(name) = self.in_flight.remove(&call) else { return };
        let Some(state) = self.states.get_mut(&name) else { return self.handle_listing(turn, result) };
        let was_deleting = state.is_deleting();
        let failure = state.returned(turn, &name, result.map(drop));
        if was_deleting && !state.is_deleting() {
            self.inventory.forget(&name);
        }
        state.show_fault(turn, self.trouble.as_deref());
        if let Some(error) = failure {
            self.announce(turn, &name, &error);
        }
        self.due.set(name, AT_ONCE);
    }

    fn step(&mut self, turn: &mut Turn) {
        if self.has_room() && self.sweep_at.take_if(|time| *time <= turn.now).is_some() {
            self.call("", Action::List);
        }
        while self.has_room()
            && let Some(name) = self.due.take(turn)
        {
            self.reconcile(turn, name);
        }
    }

    fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn deadline(&self) -> Option<Timestamp> {
        earliest([self.due.next(), self.sweep_at]).filter(|_| self.has_room())
    }
}

//! What one application's name is owed by way of calls to the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::annotations::PodAnnotations;
use super::{Action, retry_at};
use crate::applications::provisioning;
use crate::control::{AT_ONCE, Turn};
use crate::model::Timestamp;
use crate::model::application::{ApplicationSettings, DeploymentMode, TimedStatus};
use crate::model::workload::{Config, Observation, Spec, StatusValue, Workload, WorkloadType};
use crate::ports::PortError;
use crate::store::{ApplicationKey, ApplicationRecord, LeftoverRecord, Store, Wanted};

/// The kinds of call, most urgent first. Each fails and is retried by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallKind {
    Delete,
    Unexpose,
    Ensure,
    Expose,
    Annotate,
}

struct Failure {
    message: String,
    count: u32,
    /// None while only another request can help.
    retry_at: Option<Timestamp>,
}

#[derive(Default, PartialEq)]
pub(super) enum Deletion {
    #[default]
    None,
    Owed,
    Done,
}

#[derive(Default)]
pub(super) struct ApplicationState {
    /// None once the record is gone.
    pub key: Option<ApplicationKey>,
    /// The deletion of what an earlier application of this name had.
    pub deletion: Deletion,
    /// The call in flight, and the record that it is for.
    in_flight: Option<(CallKind, Option<ApplicationKey>)>,
    failures: BTreeMap<CallKind, Failure>,
    /// What the last ensure was for, whatever came of it.
    pub attempted: Option<Wanted>,
    is_rescaled: bool,
    /// The settings that the last expose was for.
    exposed_with: Option<Arc<Config>>,
    pub annotations: PodAnnotations,
    /// The observation that is waiting to be stored, and the last one that was.
    pub observation: Option<Box<Observation>>,
    pub seen: Option<Box<Observation>>,
    /// Whether the newest observation came after the last ensure had succeeded, and so cannot be from before it.
    is_seen_since: bool,
    /// Whether the last ensure only repeated the one before, for the sake of its observation.
    is_repeat: bool,
    /// Whether a host waits until the cluster runs what the record asks for.
    pub is_awaited: bool,
}

impl ApplicationState {
    /// The name now belongs to `key`, or to nothing. A new record inherits only the deletion.
    pub(super) fn reassign(&mut self, key: Option<ApplicationKey>) {
        if key != self.key || (key.is_none() && self.deletion == Deletion::None) {
            let is_done = self.key.is_none() && self.deletion == Deletion::Done;
            let deletion = if is_done { Deletion::None } else { Deletion::Owed };
            *self = Self { key, deletion, in_flight: self.in_flight, ..Self::default() };
        }
    }

    /// Keeps, across a reset, what the store cannot tell.
    pub(super) fn inherit(&mut self, before: Self) {
        if before.key == self.key {
            (self.deletion, self.observation) = (before.deletion, before.observation.or(before.seen));
            self.is_awaited = before.is_awaited;
        }
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.deletion == Deletion::Owed
    }

    /// Whether a removed application's objects are deleted, and its pods and operator have gone.
    pub(super) fn is_cleared(&self) -> bool {
        let is_gone =
            |seen: &Observation| seen.pods.is_empty() && seen.terminating == 0 && seen.operator.is_none();
        self.key.is_none()
            && self.deletion == Deletion::Done
            && self.observation.as_deref().is_some_and(is_gone)
    }

    pub(super) fn is_ensuring(&self) -> bool {
        matches!(self.in_flight, Some((CallKind::Ensure, _)))
    }

    fn has_attempted(&self, wanted: &Wanted) -> bool {
        self.attempted.as_ref() == Some(wanted) && !self.is_rescaled
    }

    /// Whether the cluster has taken all that the record asks for.
    pub(super) fn has_applied(&self, wanted: &Wanted) -> bool {
        self.has_attempted(wanted) && !self.is_ensuring() && !self.failures.contains_key(&CallKind::Ensure)
    }

    pub(super) fn take_observation(&mut self, observation: Box<Observation>) {
        self.observation = Some(observation);
        self.is_seen_since = self.attempted.is_some() && (!self.is_ensuring() || self.is_repeat);
    }

    /// Whether the pods are as the record asks, or why they will not be; none while that is open.
    pub(super) fn applied(&self, record: &ApplicationRecord) -> Option<Result<(), String>> {
        let wanted = &record.wanted;
        if wanted.spec.is_none() && wanted.scale > 0 {
            return Some(Err(format!("application {} has no spec", record.name)));
        }
        let failure = self
            .failures
            .get(&CallKind::Ensure)
            .filter(|_| self.has_attempted(wanted) && !self.is_ensuring());
        if let Some(failure) = failure.filter(|it| it.retry_at.is_none()) {
            return Some(Err(failure.message.clone()));
        }
        let is_current = self.has_applied(wanted) && self.is_seen_since && self.observation.is_none();
        let seen = self.seen.as_ref().filter(|it| is_current && it.terminating == 0)?;
        // A daemon has a pod for each node, and raw objects may be one.
        let has_own_scale = wanted.shape.deployment.workload_type == Some(WorkloadType::Daemon)
            || matches!(wanted.spec.as_deref(), Some(Spec::Raw(_)));
        let is_at_scale =
            seen.scale.is_none_or(|scale| scale == wanted.scale) && seen.pods.len() >= wanted.scale as usize;
        let is_settled = match wanted.scale {
            0 => seen.pods.is_empty(),
            _ => seen.status.value == StatusValue::Active && (is_at_scale || has_own_scale),
        };
        let is_late = seen.generation.is_some_and(|generation| generation < record.generation)
            && seen.workload_id == record.workload_id;
        (is_settled && !is_late).then_some(Ok(()))
    }

    /// The observation that an ensure brings may come before it returns, and cannot then be told from an older
    /// one. That of a second ensure can.
    pub(super) fn confirm_if_awaited(&mut self, store: &Store) {
        let Some(record) = self.key.and_then(|key| store.applications.get(key)) else { return };
        if self.is_awaited && self.has_applied(&record.wanted) && !self.is_seen_since && !self.is_repeat {
            self.rescale();
        }
    }

    pub(super) fn wake_waits(&mut self, turn: &mut Turn) {
        let record = self.key.and_then(|key| turn.store.applications.get(key));
        if let Some(key) = record.filter(|it| self.is_awaited && self.applied(it).is_some()).map(|it| it.id) {
            self.is_awaited = false;
            turn.write(|tx| {
                let index = tx.index();
                tx.update(key, |it: &mut ApplicationRecord| it.stamps.modified = index);
            });
        }
    }

    /// The cluster is back, so nothing needs to sit out its delay.
    pub(super) fn retry_now(&mut self) {
        for failure in self.failures.values_mut() {
            failure.retry_at = failure.retry_at.map(|_| AT_ONCE);
        }
        self.annotations.repeat_unseen();
    }

    /// The cluster may no longer have what it was given.
    pub(super) fn forget_applied(&mut self) {
        (self.attempted, self.exposed_with) = (None, None);
    }

    /// Has the scale ensured again, whatever it is.
    pub(super) fn rescale(&mut self) {
        self.is_rescaled = true;
    }

    /// The next retry. A call in flight wakes the application when it returns.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let times =
            self.failures.values().filter_map(|failure| failure.retry_at).chain(self.annotations.deadline());
        times.filter(|time| *time > now && self.in_flight.is_none()).min()
    }

    /// Whether `kind` has failed and its retry is due; none if it has not failed.
    fn retry_is_due(&self, kind: CallKind, now: Timestamp) -> Option<bool> {
        self.failures.get(&kind).map(|failure| failure.retry_at.is_some_and(|time| time <= now))
    }

    pub(super) fn next_action(&mut self, turn: &mut Turn, settings: &ApplicationSettings) -> Option<Action> {
        if self.in_flight.is_some() {
            return None;
        }
        let (kind, action) = self.choose(turn, settings)?;
        self.in_flight = Some((kind, self.key));
        Some(action)
    }

    fn choose(&mut self, turn: &mut Turn, settings: &ApplicationSettings) -> Option<(CallKind, Action)> {
        let now = turn.now;
        if self.is_deleting() {
            self.observation = None;
            return (self.retry_is_due(CallKind::Delete, now) != Some(false))
                .then_some((CallKind::Delete, Action::Delete));
        }
        let record = turn.store.applications.get(self.key?)?.clone();
        if record.exposed {
            self.failures.remove(&CallKind::Unexpose);
        } else {
            self.failures.remove(&CallKind::Expose);
            self.exposed_with = None;
            if record.routed && self.retry_is_due(CallKind::Unexpose, now) != Some(false) {
                return Some((CallKind::Unexpose, Action::Unexpose));
            }
        }
        if let Some(workload) = self.workload(turn, settings, &record) {
            return Some((CallKind::Ensure, Action::Ensure(workload.into())));
        }
        let config = &record.wanted.config;
        let has_service =
            record.service.is_some() || self.has_applied(&record.wanted) && record.has_resources;
        let is_owed = self.exposed_with.as_ref() != Some(config)
            || self.retry_is_due(CallKind::Expose, now) == Some(true);
        if record.exposed && has_service && is_owed {
            self.exposed_with = Some(config.clone());
            return Some((CallKind::Expose, Action::Expose(config.clone())));
        }
        if !self.annotations.are_due(now) {
            self.failures.remove(&CallKind::Annotate);
        } else if self.retry_is_due(CallKind::Annotate, now) != Some(false) {
            return Some((CallKind::Annotate, Action::Annotate(self.annotations.begin())));
        }
        None
    }

    /// What to ensure now, if anything.
    fn workload(
        &mut self,
        turn: &mut Turn,
        settings: &ApplicationSettings,
        record: &ApplicationRecord,
    ) -> Option<Workload> {
        let wanted = &record.wanted;
        let is_owed =
            !self.has_attempted(wanted) || self.retry_is_due(CallKind::Ensure, turn.now) == Some(true);
        if record.mode != DeploymentMode::Workload || !is_owed || (wanted.scale > 0 && wanted.spec.is_none())
        {
            return None;
        }
        self.is_repeat =
            self.attempted.as_ref() == Some(wanted) && !self.failures.contains_key(&CallKind::Ensure);
        (self.attempted, self.is_rescaled, self.is_seen_since) = (Some(wanted.clone()), false, false);
        let mut workload =
            Workload { application: record.name.clone(), incarnation: record.id.0, ..Default::default() };
        if wanted.scale == 0 {
            if !record.has_resources && turn.store.fleet().inherited.is_some() {
                turn.write(|tx| {
                    tx.update(record.id, |it: &mut ApplicationRecord| it.was_ensured_empty = true)
                });
            }
            return Some(workload);
        }
        let info = match unsupported_change(record) {
            Some(part) => Err(format!("k8s does not support updating {part}")),
            None => provisioning::info(turn.store, settings, record).map_err(|error| error.to_string()),
        };
        match info {
            Ok(info) => workload.info = Some(info),
            Err(message) => {
                self.failures.insert(CallKind::Ensure, Failure { message, count: 0, retry_at: None });
                return None;
            }
        }
        turn.write(|tx| tx.update(record.id, |record: &mut ApplicationRecord| record.has_resources = true));
        Some(Workload { scale: wanted.scale, config: Config::clone(&wanted.config), ..workload })
    }

    /// Takes the result of the call in flight, and returns the error if the call will be repeated.
    pub(super) fn returned(
        &mut self,
        turn: &mut Turn,
        name: &str,
        result: Result<(), PortError>,
    ) -> Option<String> {
        let (kind, key) = self.in_flight.take()?;
        // A deletion serves whichever record came after it; other calls, only their own.
        if key != self.key && kind != CallKind::Delete {
            return None;
        }
        let Err(error) = result else {
            self.failures.remove(&kind);
            if let Some(leftover) = turn.store.find_leftover(name).filter(|_| kind == CallKind::Delete) {
                turn.write(|tx| tx.remove::<LeftoverRecord>(leftover));
            }
            self.done(turn, kind);
            return None;
        };
        self.annotations.failed();
        let is_final =
            matches!((&error, kind), (PortError::Rejected(_), CallKind::Ensure | CallKind::Expose));
        let count = self.failures.get(&kind).map_or(0, |failure| failure.count) + 1;
        let retry_at = (!is_final).then(|| retry_at(turn, count));
        self.failures.insert(kind, Failure { message: error.to_string(), count, retry_at });
        retry_at.map(|_| error.to_string())
    }

    fn done(&mut self, turn: &mut Turn, kind: CallKind) {
        let Some(key) = self.key.filter(|key| turn.store.applications.get(*key).is_some()) else {
            self.deletion = Deletion::Done;
            return;
        };
        let now = turn.now;
        let mut edit = |edit: &dyn Fn(&mut ApplicationRecord)| turn.write(|tx| tx.update(key, edit));
        match (kind, &self.attempted) {
            (CallKind::Delete, _) => (self.deletion, self.observation) = (Deletion::Done, None),
            (CallKind::Unexpose, _) => edit(&|record| record.routed = record.exposed),
            (CallKind::Ensure, Some(wanted)) if wanted.scale > 0 => {
                edit(&|record| record.applied_shape = Some(wanted.shape.clone()));
                // The route names the service's port, which may have changed.
                self.exposed_with = None;
            }
            (CallKind::Annotate, _) => self.annotations.succeeded(now),
            _ => {}
        }
    }

    /// Shows in the record why it cannot be applied or watched, or that it can again.
    pub(super) fn show_fault(&self, turn: &mut Turn, trouble: Option<&str>) {
        let Some(record) = self.key.and_then(|key| turn.store.applications.get(key)) else { return };
        let message = trouble.or(self.failures.values().next().map(|failure| &*failure.message));
        let is_undecided = message.is_none() && self.is_ensuring();
        if !is_undecided && message != record.fault.as_ref().map(|fault| &*fault.message) {
            let (key, fault) =
                (record.id, message.map(|it| TimedStatus::new(StatusValue::Error, it, turn.now)));
            turn.write(|tx| tx.update(key, |record: &mut ApplicationRecord| record.fault = fault));
        }
    }
}

/// The first part of the record that differs from what the cluster has, and that it cannot change.
fn unsupported_change(record: &ApplicationRecord) -> Option<&'static str> {
    let (old, new) = (record.applied_shape.as_ref()?, &record.wanted.shape);
    let parts = [
        ("deployment info", old.deployment != new.deployment),
        ("storage", old.storage != new.storage),
        ("devices", old.devices != new.devices),
    ];
    parts.into_iter().find_map(|(part, differs)| differs.then_some(part))
}

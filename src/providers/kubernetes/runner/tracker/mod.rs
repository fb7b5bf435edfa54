//! What the calls have asked for, what the watches have seen, and what follows from the two.
//!
//! A watch may be behind a call. So a pod that it does not show counts as gone only when the server
//! says so, and nothing is concluded while a watch is out of step.

mod templates;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use serde_json::Value;

use super::KubernetesRunnerSettings;
use super::allocation::{Outcome, Stage, TrackedAllocation};
use super::confirmation::NextStep;
use super::events::Events;
use super::nodes::Nodes;
use super::services::Services;
use super::strays::StrayPods;
use super::templates::TemplateMemory;
use crate::control::{AT_ONCE, Timers, earliest};
use crate::manifests::allocation::disconnect::tolerate;
use crate::manifests::allocation::restart::serving_health;
use crate::manifests::allocation::service::membership;
use crate::manifests::allocation::{Scope, allocation_of};
use crate::manifests::object::{EVENT, Kind, NODE, Object, POD, SERVICE};
use crate::model::{AllocationId, Assignment, ClientStatus, Health, Report, Stray, Timestamp};
use crate::ports::MachineReport;
use crate::providers::kubernetes::client::{Change, Fault};
use crate::store::stop_reason;

/// The watches that it cannot do without. Events only add causes.
pub(super) static WATCHED: [&Kind; 3] = [&NODE, &POD, &SERVICE];
/// How long a watch gets to show what a call did, before the server is asked.
const WATCH_LAG: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(5);
pub(super) const ENDED_RETENTION: Duration = Duration::from_secs(600);
/// A round ends at either number, so that reports do not wait long behind requests.
const MAX_ACTIONS: usize = 16;
const MOST_REPORTS: usize = 1000;
const DELETED: &str = "its pod was deleted";

/// A request to the cluster.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Ask whether the pod of this name exists.
    Confirm(String),
    Delete(Value),
    /// Delete this pod if the engine has stored the end of its allocation.
    Retire(Value, AllocationId),
    /// Have this pod stay on a silent node, with this patch.
    Tolerate(Value, Value),
    /// Mend this pod's labels with this patch. A deposed leader may have changed them late.
    Relabel(Value, Value),
    /// Ask this pod's kubelet for its status, with this patch.
    Ask(Value, Value),
    /// Restart one of this pod's containers, with this strategic merge patch.
    Restart(Value, Value),
    /// Make or mend this Service.
    Publish(Value),
    /// Delete this Service.
    Withdraw(Value),
}

/// What to tell the engine, in this order, and then to do.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Round {
    pub(super) troubles: Vec<String>,
    pub(super) strays: Option<Vec<Stray>>,
    pub(super) machines: Option<Vec<MachineReport>>,
    pub(super) reports: Vec<Report>,
    pub(super) actions: Vec<Action>,
}

/// What a call to start may do.
#[derive(Debug, PartialEq)]
pub(super) enum StartMode {
    /// Make the pod, unless it exists.
    Create,
    /// The allocation has had a pod, and gets no other.
    Adopt,
    /// The allocation has ended, which the engine has yet to hear.
    Nothing,
}

pub(super) struct Tracker {
    scope: Scope,
    pub(super) stuck_timeout: Duration,
    /// The kinds whose watches are in step.
    in_step: BTreeSet<&'static Kind>,
    /// The causes of trouble that were told lately, and when.
    troubles: BTreeMap<String, Timestamp>,
    unreported_troubles: Vec<String>,
    nodes: Nodes,
    services: Services,
    stray_pods: StrayPods,
    events: Events,
    /// Whether it has told that it may not watch events.
    has_reported_refusal: bool,
    /// The fleet's pods. This and the next two are by the pod's name.
    pods: BTreeMap<String, Value>,
    allocations: BTreeMap<String, TrackedAllocation>,
    due: Timers<String>,
}

impl Tracker {
    pub(super) fn new(scope: Scope, settings: &KubernetesRunnerSettings, coalesce: Duration) -> Self {
        Self {
            scope,
            stuck_timeout: settings.stuck_timeout,
            in_step: BTreeSet::new(),
            troubles: BTreeMap::new(),
            unreported_troubles: Vec::new(),
            nodes: Nodes::new(settings.node_grace, coalesce),
            services: Services::default(),
            stray_pods: StrayPods::new(),
            events: Events::default(),
            has_reported_refusal: false,
            pods: BTreeMap::new(),
            allocations: BTreeMap::new(),
            due: Timers::default(),
        }
    }

    fn track(
        &mut self,
        assignment: &Assignment,
        services: Vec<String>,
        now: Timestamp,
    ) -> &mut TrackedAllocation {
        let name = self.scope.pod_name(&assignment.allocation);
        self.stray_pods.track(&name);
        self.nodes.hold_devices(&assignment.allocation);
        let tracked = self.allocations.entry(name).and_modify(|tracked| tracked.renew(assignment, now));
        tracked.or_insert_with(|| TrackedAllocation::new(assignment.clone(), services, now))
    }

    /// A call to start has begun.
    pub(super) fn start(
        &mut self,
        assignment: &Assignment,
        services: Vec<String>,
        now: Timestamp,
    ) -> StartMode {
        let allocation = &assignment.allocation;
        self.due.set(self.scope.pod_name(allocation), AT_ONCE);
        self.track(assignment, services, now).start_mode()
    }

    pub(super) fn assignment(&self, name: &str) -> Option<&Assignment> {
        self.allocations.get(name).map(|tracked| &tracked.assignment)
    }

    pub(super) fn is_on_silent_node(&self, pod: &Value) -> bool {
        self.nodes.is_unready(pod["spec"]["nodeName"].text())
    }

    pub(super) fn is_node_ready(&self, node: &str) -> bool {
        self.nodes.is_ready(node)
    }

    /// A call to start has learnt from the server which pod has this name, if any.
    pub(super) fn found(&mut self, name: &str, pod: Option<&Value>, now: Timestamp) {
        let Some(tracked) = self.allocations.get_mut(name) else { return };
        tracked.labelled_by = Some(now + WATCH_LAG);
        match (&tracked.stage, pod) {
            (Stage::Starting, Some(pod)) => {
                tracked.stage = Stage::Running(pod.uid().into());
                self.due
                    .set(name.into(), if self.pods.contains_key(name) { AT_ONCE } else { now + WATCH_LAG });
            }
            (Stage::Starting, None) => self.end(name, ClientStatus::Lost, DELETED, now),
            _ => self.postpone(name, now),
        }
    }

    /// No pod can be made for the allocation, or its templates have failed it.
    pub(super) fn reject(&mut self, name: &str, cause: &str, now: Timestamp) {
        let Some(tracked) = self.allocations.get_mut(name) else { return };
        match tracked.stage {
            Stage::Starting => self.end(name, ClientStatus::Failed, cause, now),
            Stage::Running(_) => {
                tracked.stage = Stage::Ending(tracked.last_report(ClientStatus::Failed, cause));
                self.due.set(name.into(), AT_ONCE);
            }
            _ => {}
        }
    }

    /// A call to stop has begun.
    pub(super) fn stop(&mut self, assignment: &Assignment, services: Vec<String>, now: Timestamp) {
        self.track(assignment, services, now).stage = Stage::Stopping;
        let name = self.scope.pod_name(&assignment.allocation);
        let time = if self.pods.contains_key(&name) { now + WATCH_LAG } else { AT_ONCE };
        self.due.set(name, time);
    }

    fn end(&mut self, name: &str, status: ClientStatus, cause: &str, now: Timestamp) {
        let Some(tracked) = self.allocations.get_mut(name) else { return };
        tracked.stage = Stage::Ended(tracked.last_report(status, cause), now + ENDED_RETENTION);
        self.due.set(name.into(), AT_ONCE);
    }

    /// Takes news from the watch on `kind`.
    pub(super) fn take(&mut self, kind: &'static Kind, change: Change, now: Timestamp) {
        match change {
            _ if *kind == EVENT => self.take_events(change, now),
            Change::Put(object) if *kind == NODE => self.nodes.put(&object, &self.scope, now),
            Change::Put(object) if *kind == SERVICE => self.services.put(object, &self.scope),
            Change::Put(pod) => {
                self.nodes.put_pod(&pod, &self.scope);
                if pod.meta("namespace") == self.scope.namespace {
                    let name = pod.name().to_owned();
                    self.set_pod(name, Some(pod).filter(|pod| self.scope.owns_pod(pod)), now);
                }
            }
            Change::Deleted(pod) if *kind == POD => {
                self.nodes.remove_pod(&pod);
                if pod.meta("namespace") == self.scope.namespace {
                    self.set_pod(pod.name().into(), None, now);
                }
            }
            Change::Deleted(object) => self.retain(kind, |name| name != object.name(), now),
            Change::Listed(objects) => {
                let is_near =
                    |object: &&Value| *kind != POD || object.meta("namespace") == self.scope.namespace;
                let names: BTreeSet<&str> = objects.iter().filter(is_near).map(Object::name).collect();
                self.retain(kind, |name| names.contains(name), now);
                for object in objects {
                    self.take(kind, Change::Put(object), now);
                }
                self.in_step.insert(kind);
            }
            Change::Failed(error) => {
                self.in_step.remove(kind);
                self.note_trouble(format!("cannot watch the cluster: {error}"), now);
            }
        }
    }

    fn take_events(&mut self, change: Change, now: Timestamp) {
        if let Change::Failed(error) = &change
            && error.fault == Fault::Forbidden
            && !std::mem::replace(&mut self.has_reported_refusal, true)
        {
            self.note_trouble(format!("cannot tell why a pod does not start or a check fails: {error}"), now);
        }
        for name in self.events.take(change) {
            if self
                .pods
                .get(&name)
                .zip(self.allocations.get(&name))
                .is_some_and(|(pod, tracked)| tracked.runs_in(pod))
            {
                self.due.set(name, AT_ONCE);
            }
        }
    }

    fn retain(&mut self, kind: &Kind, stays: impl Fn(&str) -> bool, now: Timestamp) {
        if *kind == NODE {
            self.nodes.retain(stays);
        } else if *kind == SERVICE {
            self.services.retain(stays);
        } else {
            self.nodes.forget_pods();
            let gone: Vec<String> = self.pods.keys().filter(|name| !stays(name)).cloned().collect();
            for name in gone {
                self.set_pod(name, None, now);
            }
        }
    }

    fn set_pod(&mut self, name: String, pod: Option<Value>, now: Timestamp) {
        let before = self.pods.remove(&name);
        self.services.move_pod(before.as_ref(), pod.as_ref());
        if self.allocations.contains_key(&name) {
            self.due.set(name.clone(), AT_ONCE);
        } else if pod.is_some() || before.is_some() {
            self.stray_pods.touch(now);
        }
        if let Some(mut pod) = pod {
            pod["metadata"]["managedFields"].take();
            self.pods.insert(name, pod);
        }
    }

    /// A cause that lasts is told again now and then, for those who have subscribed since.
    fn note_trouble(&mut self, cause: String, now: Timestamp) {
        self.troubles.retain(|_, reported| *reported + RETRY > now);
        if !self.troubles.contains_key(&cause) {
            self.troubles.insert(cause.clone(), now);
            self.unreported_troubles.push(cause);
        }
    }

    pub(super) fn is_in_step(&self) -> bool {
        self.in_step.len() == WATCHED.len()
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        earliest([
            self.nodes.deadline(),
            self.due.next(),
            self.services.due.next(),
            self.stray_pods.deadline(),
        ])
        .filter(|_| self.is_in_step())
    }

    pub(super) fn round(&mut self, now: Timestamp) -> Round {
        let mut round = Round { troubles: take(&mut self.unreported_troubles), ..Round::default() };
        if !self.is_in_step() {
            return round;
        }
        round.machines = self.nodes.take_report(now);
        let stray_pods = self
            .pods
            .iter()
            .filter(|(name, pod)| !self.allocations.contains_key(*name) && !pod.is_deleting());
        round.strays = self.stray_pods.take_report(stray_pods.filter_map(|(_, pod)| allocation_of(pod)), now);
        while round.actions.len() < MAX_ACTIONS / 2
            && let Some(name) = self.services.due.pop(now)
        {
            round.actions.extend(self.services.reconcile(&name, &self.scope, now));
        }
        while round.actions.len() < MAX_ACTIONS
            && round.reports.len() < MOST_REPORTS
            && let Some(name) = self.due.pop(now)
        {
            self.reconcile(name, now, &mut round);
        }
        round
    }

    fn reconcile(&mut self, name: String, now: Timestamp, round: &mut Round) {
        let Some(tracked) = self.allocations.get_mut(&name) else { return };
        let (pod, mut news, mut next) = (self.pods.get(&name), None, None);
        let undeleted = pod.filter(|pod| !pod.is_deleting());
        if let Some(pod) = pod.filter(|pod| tracked.runs_in(pod)) {
            match tracked.reconcile(pod, &self.events.of(pod), &self.nodes, self.stuck_timeout, now) {
                Outcome::Running(mut report, time) => {
                    next = time;
                    let is_node_ready = !self.nodes.is_unready(pod["spec"]["nodeName"].text());
                    match tracked.confirmation.reconcile(
                        pod,
                        &report,
                        &tracked.assignment,
                        is_node_ready,
                        now,
                    ) {
                        NextStep::AwaitChange => {}
                        NextStep::Time(time) => next = earliest([next, Some(time)]),
                        NextStep::Question(patch) => round.actions.push(Action::Ask(pod.clone(), patch)),
                        NextStep::Verdict => report.health = Health::Healthy,
                    }
                    let patch = tolerate(pod, tracked.assignment.group());
                    round.actions.extend(patch.map(|patch| Action::Tolerate(pod.clone(), patch)));
                    let restarts = tracked.granted_restarts(pod, &report).into_iter();
                    round.actions.extend(restarts.map(|patch| Action::Restart(pod.clone(), patch)));
                    news = Some(report);
                }
                Outcome::Finished(report) => tracked.stage = Stage::Finished(report, now + ENDED_RETENTION),
                Outcome::Ended(report) => tracked.stage = Stage::Ending(report),
            }
            let health = serving_health(pod, &tracked.assignment.allocation, tracked.assignment.group());
            match tracked.labelled_by.zip(membership(pod, health)) {
                Some((time, _)) if now < time => next = earliest([next, Some(time)]),
                Some((_, patch)) => round.actions.push(Action::Relabel(pod.clone(), patch)),
                None => {}
            }
        }
        if let (Stage::Ending(report), None) = (&tracked.stage, undeleted) {
            tracked.stage = Stage::Ended(report.clone(), now + ENDED_RETENTION);
        }
        if let Stage::Finished(report, until) = &tracked.stage
            && (undeleted.is_none() || *until <= now)
        {
            tracked.stage = Stage::Ended(report.clone(), now + ENDED_RETENTION);
        }
        match (&tracked.stage, undeleted) {
            (Stage::Finished(report, _), Some(pod)) => {
                (news, next) = (Some(report.clone()), Some(now + WATCH_LAG));
                round.actions.push(Action::Retire(pod.clone(), report.allocation));
            }
            (Stage::Starting, _) => news = tracked.waiting_report(),
            (Stage::Running(_), _) if news.is_some() => {}
            (Stage::Running(_), _) => round.actions.push(Action::Confirm(name.clone())),
            (_, Some(pod)) => round.actions.push(Action::Delete(pod.clone())),
            (Stage::Stopping, None) if pod.is_none() => round.actions.push(Action::Confirm(name.clone())),
            _ => {}
        }
        let mut is_forgotten = false;
        if let Stage::Ended(report, until) = &tracked.stage {
            (news, next, is_forgotten) = (Some(report.clone()), Some(*until), *until <= now);
            tracked.templates = TemplateMemory::default();
            self.nodes.release_devices(&tracked.assignment.allocation);
        }
        if news.is_some() && news != tracked.reported {
            round.reports.extend(news.clone());
            tracked.reported = news.map(|report| report.health(Health::Unset));
        }
        if is_forgotten {
            self.allocations.remove(&name);
        } else {
            self.due.set(name, next);
        }
    }

    /// The Services that go with the allocation of this pod, which is gone. One that is only being
    /// replaced or moved takes none with it.
    pub(super) fn services_to_delete_with(&self, name: &str) -> Vec<Value> {
        let is_unneeded = |tracked: &&TrackedAllocation| {
            tracked.assignment.allocation.desired_description == stop_reason::NOT_NEEDED
        };
        let Some(tracked) = self.allocations.get(name).filter(is_unneeded) else { return Vec::new() };
        self.idle_services(|service| tracked.services.iter().any(|name| name == service))
    }

    /// The chosen Services that have no pod, and are not about to get one.
    pub(super) fn idle_services(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<Value> {
        let is_awaited = |service: &str| {
            let mut coming = self
                .allocations
                .values()
                .filter(|it| matches!(it.stage, Stage::Starting | Stage::Running(_)));
            coming.any(|tracked| tracked.services.iter().any(|name| name == service))
        };
        let idle = self.services.idle().filter(|it| self.is_in_step() && is_chosen(it.name()));
        idle.filter(|it| !is_awaited(it.name())).cloned().collect()
    }

    /// The server says which of the fleet's pods has this name, if any.
    pub(super) fn confirmed(&mut self, name: &str, pod: Option<&Value>, now: Timestamp) {
        let Some(tracked) = self.allocations.get(name) else { return };
        match (&tracked.stage, pod) {
            (Stage::Running(_), _) if !pod.is_some_and(|pod| tracked.runs_in(pod)) => {
                self.end(name, ClientStatus::Lost, DELETED, now);
            }
            (Stage::Stopping, None) => self.end(name, ClientStatus::Complete, "", now),
            _ => self.postpone(name, now),
        }
    }

    /// Has the pod looked at again soon, unless that is due sooner.
    fn postpone(&mut self, name: &str, now: Timestamp) {
        self.due.set(name.into(), earliest([self.due.get(&name.into()), Some(now + WATCH_LAG)]));
    }

    /// Has an action looked at again later. What one that works has done, the watches show.
    pub(super) fn failed(&mut self, action: &Action, cause: &str, now: Timestamp) {
        let (due, name, what) = match action {
            Action::Confirm(name) => (&mut self.due, name.as_str(), "look for the pod"),
            Action::Delete(pod) | Action::Retire(pod, _) => (&mut self.due, pod.name(), "delete the pod"),
            Action::Tolerate(pod, _) => (&mut self.due, pod.name(), "add tolerations to the pod"),
            Action::Restart(pod, _) => (&mut self.due, pod.name(), "restart a task of the pod"),
            Action::Relabel(pod, _) => (&mut self.due, pod.name(), "label the pod"),
            Action::Ask(pod, _) => (&mut self.due, pod.name(), "ask for the status of the pod"),
            Action::Publish(service) => (&mut self.services.due, service.name(), "write the Service"),
            Action::Withdraw(service) => (&mut self.services.due, service.name(), "delete the Service"),
        };
        due.set(name.into(), now + RETRY);
        self.note_trouble(format!("cannot {what} {name:?}: {cause}"), now);
    }
}

//! One allocation's hold on its pod, from the first call until well after its end.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::confirmation::HealthConfirmation;
use super::nodes::Nodes;
use super::templates::TemplateMemory;
use super::tracker::StartMode;
use crate::manifests::allocation::files::has_templates;
use crate::manifests::allocation::image::LimitedPull;
use crate::manifests::allocation::reading::{PodProblem, PodReport};
use crate::manifests::allocation::restart::{FOR_TEMPLATES, restart};
use crate::manifests::object::Object;
use crate::model::restart::{AfterExit, Restarts};
use crate::model::{Assignment, ClientStatus, Report, TaskState, TaskStatus, Timestamp};

/// More exits than this between two looks are not counted one by one.
const MOST_EXITS: u32 = 10_000;

pub(super) enum Stage {
    /// Its pod may not exist yet.
    Starting,
    /// Its pod has this UID.
    Running(String),
    /// The engine wants it stopped.
    Stopping,
    /// It is over, which is reported once its pod is being deleted. The engine makes no further
    /// call about a failed allocation, so in the other order a crash would leave the pod for ever.
    Ending(Report),
    /// It has done its work. That is reported first, and its pod is deleted once the engine has stored the
    /// news, or at this time. In the other order a crash would have the work done again.
    Finished(Report, Timestamp),
    /// It is remembered until then, against a call or a pod that comes late.
    Ended(Report, Timestamp),
}

pub(super) struct TrackedAllocation {
    pub(super) assignment: Assignment,
    /// The Services that its pod is meant for.
    pub(super) services: Vec<String>,
    pub(super) stage: Stage,
    /// What the engine has been told since its last call.
    pub(super) reported: Option<Report>,
    /// From when the watch should show the labels that the last call to start gave its pod.
    pub(super) labelled_by: Option<Timestamp>,
    /// Each call to start asks for its proof again.
    pub(super) confirmation: HealthConfirmation,
    pub(super) templates: TemplateMemory,
    /// Whether there has been another call since its templates were last looked at.
    pub(super) is_renewed: bool,
    /// What its templates have done to the task at each position, and that task's state then. A note is the task's
    /// message until its status or restarts change.
    notes: BTreeMap<usize, TaskState>,
    stuck_since: Option<Timestamp>,
    /// The id of the last pull that had a limit, and when the runner first saw it.
    pull: Option<(String, Timestamp)>,
    /// For each task, the exits that have been counted against its restart policy.
    exits: Option<Vec<(u32, Restarts)>>,
}

/// What follows from a look at a pod.
pub(super) enum Outcome {
    /// It carries on, and needs another look at this time even if it does not change.
    Running(Report, Option<Timestamp>),
    Finished(Report),
    Ended(Report),
}

impl TrackedAllocation {
    pub(super) fn new(assignment: Assignment, services: Vec<String>, now: Timestamp) -> Self {
        let confirmation =
            HealthConfirmation::new(now, assignment.allocation.status != ClientStatus::Pending);
        Self {
            assignment,
            services,
            stage: Stage::Starting,
            reported: None,
            labelled_by: None,
            confirmation,
            templates: TemplateMemory::default(),
            is_renewed: false,
            notes: BTreeMap::new(),
            stuck_since: None,
            pull: None,
            exits: None,
        }
    }

    /// Another call has begun.
    pub(super) fn renew(&mut self, assignment: &Assignment, now: Timestamp) {
        // What templates read may change more often than `min_healthy_time`.
        let is_for_templates = has_templates(assignment.group())
            && self.assignment.allocation.job_version == assignment.allocation.job_version
            && !self.confirmation.is_passed();
        if self.assignment.allocation.deployment != assignment.allocation.deployment {
            self.confirmation = HealthConfirmation::new(now, false);
        } else if !is_for_templates {
            self.confirmation.repeat();
        }
        (self.assignment, self.reported, self.labelled_by) = (assignment.clone(), None, None);
        self.is_renewed = true;
    }

    pub(super) fn start_mode(&self) -> StartMode {
        match self.stage {
            Stage::Starting if self.assignment.allocation.status == ClientStatus::Pending => {
                StartMode::Create
            }
            Stage::Starting | Stage::Running(_) => StartMode::Adopt,
            _ => StartMode::Nothing,
        }
    }

    /// The tasks' states, as the engine has last been told.
    fn tasks(&self) -> &[TaskState] {
        self.reported.as_ref().map_or(&self.assignment.allocation.tasks, |reported| &reported.tasks)
    }

    /// The status and restarts of the task at this position.
    fn progress_of(&self, task: usize) -> TaskState {
        let name = &self.assignment.group().tasks[task].name;
        let known = self.tasks().iter().find(|it| it.name == *name);
        let (status, restarts) = known.map_or((TaskStatus::Pending, 0), |it| (it.status, it.restarts));
        TaskState { restarts, ..TaskState::new(name, status) }
    }

    pub(super) fn pending_tasks(&self) -> Vec<usize> {
        let all = 0..self.assignment.group().tasks.len();
        all.filter(|task| self.progress_of(*task).status == TaskStatus::Pending).collect()
    }

    pub(super) fn note(&mut self, task: usize, message: String) {
        self.notes.insert(task, TaskState { message, ..self.progress_of(task) });
    }

    /// What the tasks wait for while there is no pod.
    pub(super) fn waiting_report(&self) -> Option<Report> {
        let tasks = self.notes.values().cloned().collect();
        Some(Report { tasks, ..Report::new(self.assignment.allocation.id) })
            .filter(|_| !self.notes.is_empty())
    }

    /// The patches that restart its outdated tasks, if it has its turn.
    pub(super) fn granted_restarts(&self, pod: &Value, report: &Report) -> Vec<Value> {
        let tasks = self.assignment.group().tasks.iter().zip(&report.tasks);
        let due = tasks.filter(|(_, state)| state.outdated && self.assignment.allocation.may_restart);
        due.filter_map(|(task, _)| restart(pod, task, FOR_TEMPLATES)).collect()
    }

    /// A report that it has ended, with every task that had not.
    pub(super) fn last_report(&self, status: ClientStatus, cause: &str) -> Report {
        let allocation = &self.assignment.allocation;
        let mut report = Report::new(allocation.id).status(status).message(cause);
        report.tasks = self.tasks().to_vec();
        for task in report.tasks.iter_mut().filter(|task| task.status != TaskStatus::Failed) {
            task.outdated = false;
            task.status = if status == ClientStatus::Failed && task.status == TaskStatus::Pending {
                TaskStatus::Failed
            } else {
                TaskStatus::Complete
            };
        }
        report
    }

    pub(super) fn reconcile(
        &mut self,
        pod: &Value,
        events: &[&Value],
        nodes: &Nodes,
        stuck_timeout: Duration,
        now: Timestamp,
    ) -> Outcome {
        let allocation = &self.assignment.allocation;
        let earlier = self.reported.as_ref().map_or(&allocation.checks, |reported| &reported.checks);
        let PodReport { mut report, is_finished, problem, exits } =
            PodReport::of(pod, events, &self.assignment, earlier);
        self.notes.retain(|at, note| {
            let Some(task) = report.tasks.get_mut(*at) else { return false };
            let holds =
                (task.status, task.restarts) == (note.status, note.restarts) && !note.message.is_empty();
            if holds && (task.message.is_empty() || task.status == TaskStatus::Running) {
                task.message.clone_from(&note.message);
            }
            holds
        });
        if is_finished {
            self.reported = Some(report);
            return Outcome::Finished(self.last_report(ClientStatus::Complete, ""));
        }
        let node = allocation.machine.to_string();
        let since = self.stuck_since.take().unwrap_or(now);
        let is_late = since + stuck_timeout <= now;
        let (status, cause) = match problem {
            Some(PodProblem::Removed(cause)) => {
                return Outcome::Ended(self.last_report(ClientStatus::Lost, &cause));
            }
            Some(PodProblem::Failed(cause)) => (ClientStatus::Failed, cause),
            Some(PodProblem::Unplaced(_)) if nodes.is_closed(&node) => {
                (ClientStatus::Lost, "its node stopped taking pods before its pod was scheduled".into())
            }
            Some(PodProblem::Unplaced(_)) if !is_late || nodes.has_terminating_pod(&node) => {
                self.stuck_since = Some(if nodes.has_terminating_pod(&node) { now } else { since });
                return Outcome::Running(report, Some(now + Duration::from_secs(1)));
            }
            // The engine decides what becomes of the pods of a silent node.
            Some(PodProblem::Stuck(_)) if nodes.is_unready(&node) => {
                return Outcome::Running(report, Some(now + stuck_timeout));
            }
            Some(PodProblem::Stuck(_)) if !is_late => {
                self.stuck_since = Some(since);
                return Outcome::Running(report, Some(since + stuck_timeout));
            }
            Some(PodProblem::Unplaced(cause) | PodProblem::Stuck(cause)) => (ClientStatus::Failed, cause),
            None => match self.exhausted(&exits, now).map(|at| &report.tasks[at]) {
                Some(task) => (
                    ClientStatus::Failed,
                    format!("task {:?} has no restarts left: {}", task.name, task.message),
                ),
                None => match self.pull_deadline(pod, events, now).filter(|_| !nodes.is_unready(&node)) {
                    Some((deadline, cause)) if deadline <= now => (ClientStatus::Failed, cause),
                    pull => return Outcome::Running(report, pull.map(|(deadline, _)| deadline)),
                },
            },
        };
        self.reported = Some(report);
        Outcome::Ended(self.last_report(status, &cause))
    }

    /// When the pull that is under way has taken too long, and what to say then.
    fn pull_deadline(
        &mut self,
        pod: &Value,
        events: &[&Value],
        now: Timestamp,
    ) -> Option<(Timestamp, String)> {
        let LimitedPull { id, limit, cause } = LimitedPull::of(pod, events, &self.assignment)?;
        let since = self.pull.take().filter(|(known, _)| *known == id).map_or(now, |(_, since)| since);
        self.pull = Some((id, since));
        Some((since + limit, cause))
    }

    /// Counts the new exits, and gives the position of a task that has had too many.
    fn exhausted(&mut self, exits: &[u32], now: Timestamp) -> Option<usize> {
        // Nobody knows when an adopted pod's exits were, so they are not held against it.
        let is_adopted = self.assignment.allocation.status != ClientStatus::Pending;
        let start = |exits: &u32| (if is_adopted { *exits } else { 0 }, Restarts::new(now));
        let counted = self.exits.get_or_insert_with(|| exits.iter().map(start).collect());
        // The kubelet chooses the delays, so their jitter is of no interest.
        let mut random = fastrand::Rng::with_seed(0);
        let kind = self.assignment.job.job_type();
        let mut tasks = self.assignment.group().tasks.iter().zip(exits).zip(counted);
        tasks.position(|((task, exits), (counted, restarts))| {
            let new = exits.saturating_sub(*counted);
            *counted += new;
            (0..new.min(MOST_EXITS))
                .any(|_| restarts.after_exit(kind, task, None, now, &mut random) == AfterExit::Fail)
        })
    }

    /// Whether `pod` is the very one that it runs in.
    pub(super) fn runs_in(&self, pod: &Value) -> bool {
        matches!(&self.stage, Stage::Running(uid) if uid == pod.uid())
    }
}

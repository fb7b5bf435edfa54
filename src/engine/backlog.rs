//! The outcomes that wait for a durable turn. While the journal takes none, what ports report is
//! merged by record, so that it needs room for the fleet and not for the length of the outage.

use std::collections::{HashMap, HashSet, VecDeque};

use super::outcome::Outcome;
use crate::applications::worker;
use crate::model::workload::ClusterReport;
use crate::model::{AllocationId, CheckStatus, ClientStatus, Health, MachineId, Report, TaskStatus};
use crate::ports::MachineReport;
use crate::{provisioner, strays};

/// Up to this many reports are left as they came.
const NEVER_MERGED: usize = 1024;
/// How many different troubles of a port are kept.
const MOST_TROUBLES: usize = 16;

#[derive(Default)]
pub(super) struct Backlog {
    outcomes: VecDeque<Outcome>,
    /// How many of them this turn has handled. They stay as they are until it is durable or undone.
    handled: usize,
    /// How many reports they hold, and how many the last merge left.
    size: usize,
    merged_size: usize,
}

fn size(outcome: &Outcome) -> usize {
    match outcome {
        Outcome::Reports(reports) => reports.len().max(1),
        Outcome::Machines(reports) => reports.len().max(1),
        Outcome::Cluster(worker::Outcome::Reports(reports)) => reports.len().max(1),
        Outcome::Strays(strays::Outcome::Found(found)) => found.len().max(1),
        _ => 1,
    }
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.outcomes.len()
    }

    pub(super) fn push(&mut self, outcome: Outcome) {
        self.size += size(&outcome);
        self.outcomes.push_back(outcome);
    }

    /// The oldest outcomes, for a turn to handle.
    pub(super) fn hand_over(&mut self, most: usize) -> impl Iterator<Item = Outcome> {
        self.handled = self.outcomes.len().min(most);
        self.outcomes.range(..self.handled).cloned()
    }

    /// The turn is durable.
    pub(super) fn commit(&mut self) {
        let handled = self.outcomes.drain(..std::mem::take(&mut self.handled));
        self.size -= handled.map(|outcome| size(&outcome)).sum::<usize>();
        self.merged_size = self.merged_size.min(self.size);
        if self.outcomes.is_empty() {
            self.outcomes.shrink_to(4 * NEVER_MERGED);
        }
    }

    /// The turn was undone, so its outcomes are handed over again.
    pub(super) fn undo(&mut self) {
        self.handled = 0;
    }

    /// Merges what waits, whenever that has doubled.
    pub(super) fn merge(&mut self) {
        if self.size <= 2 * self.merged_size + NEVER_MERGED {
            return;
        }
        let mut waiting = Vec::from(self.outcomes.split_off(self.handled));
        drop_reports_after_the_end(&mut waiting);
        merge_machines(&mut waiting);
        let mut later = Later::default();
        for outcome in waiting.into_iter().rev() {
            later.take_in(outcome);
        }
        self.outcomes.extend(later.into_outcomes());
        self.size = self.outcomes.iter().map(size).sum();
        self.merged_size = self.size;
    }
}

/// Once an allocation has ended, all that a report can tell is that it runs nevertheless.
fn drop_reports_after_the_end(outcomes: &mut [Outcome]) {
    let mut ended = HashSet::new();
    for outcome in outcomes {
        let Outcome::Reports(reports) = outcome else { continue };
        reports.retain(|report| match report.status {
            status if ended.contains(&report.allocation) => status == Some(ClientStatus::Running),
            Some(status) if status.is_terminal() => ended.insert(report.allocation),
            _ => true,
        });
    }
}

/// Each list of machines replaces the one before. But a machine that any of them leaves out is
/// removed, with its allocations, so the last but one becomes the machines that all of them have.
fn merge_machines(outcomes: &mut Vec<Outcome>) {
    let mut lists: Vec<&mut Vec<MachineReport>> = (outcomes.iter_mut())
        .filter_map(|outcome| if let Outcome::Machines(list) = outcome { Some(list) } else { None })
        .collect();
    let mut outdated = lists.len().saturating_sub(2);
    let [earlier @ .., common, _] = &mut lists[..] else { return };
    for list in earlier {
        let named: HashSet<&MachineId> = list.iter().map(|report| &report.machine).collect();
        common.retain(|report| named.contains(&report.machine));
    }
    outcomes.retain(|outcome| {
        let is_outdated = outdated > 0 && matches!(outcome, Outcome::Machines(_));
        outdated -= usize::from(is_outdated);
        !is_outdated
    });
}

/// Something that a report says, and that counts even if a later one says otherwise.
#[derive(PartialEq, Eq, Hash)]
enum ReportField {
    Status(ClientStatus),
    Health(Health),
    Task(String, TaskStatus),
    Check(String, CheckStatus),
}

fn fields_of(report: &Report) -> impl Iterator<Item = ReportField> {
    (report.status.map(ReportField::Status).into_iter())
        .chain((report.health != Health::Unset).then_some(ReportField::Health(report.health)))
        .chain(report.tasks.iter().map(|it| ReportField::Task(it.name.clone(), it.status)))
        .chain(report.checks.iter().map(|it| ReportField::Check(it.name.clone(), it.status)))
}

/// Has `later` say also what only `earlier` did.
fn merge_into(later: &mut Report, earlier: Report) {
    let is_outdated = later.status.zip(earlier.status).is_some_and(|(later, earlier)| later != earlier);
    if later.message.is_empty() && !is_outdated {
        later.message = earlier.message;
    }
    later.status = later.status.or(earlier.status);
    if later.health == Health::Unset {
        later.health = earlier.health;
    }
    add_missing(&mut later.tasks, earlier.tasks, |it| &it.name);
    add_missing(&mut later.checks, earlier.checks, |it| &it.name);
}

fn add_missing<T>(later: &mut Vec<T>, mut earlier: Vec<T>, name: fn(&T) -> &String) {
    let known: HashSet<&String> = later.iter().map(name).collect();
    earlier.retain(|state| !known.contains(name(state)));
    later.splice(..0, earlier);
}

/// Goes through the outcomes from the newest to the oldest, and keeps what no later one makes needless.
#[derive(Default)]
struct Later {
    /// Newest first, and so are the allocations' reports inside each.
    kept: Vec<Outcome>,
    facts: HashSet<(AllocationId, ReportField)>,
    /// Where in `kept` each allocation's next report is.
    next_report: HashMap<AllocationId, (usize, usize)>,
    /// Each application, and whether its observation had an incarnation.
    observed: HashSet<(String, bool)>,
    runner_troubles: HashSet<String>,
    cluster_troubles: HashSet<String>,
    is_in_step: bool,
    has_strays: bool,
    launch_statuses: HashSet<(u64, u32)>,
}

fn is_new_trouble(known: &mut HashSet<String>, cause: &str) -> bool {
    known.len() < MOST_TROUBLES && known.insert(cause.into())
}

impl Later {
    fn take_in(&mut self, mut outcome: Outcome) {
        let is_kept = match &mut outcome {
            Outcome::Reports(reports) => return self.take_in_reports(std::mem::take(reports)),
            // It may end the allocation, so no report is moved past it.
            Outcome::Runner(returned) => {
                self.next_report.remove(&returned.allocation);
                true
            }
            Outcome::Strays(strays::Outcome::Found(_)) => !std::mem::replace(&mut self.has_strays, true),
            Outcome::RunnerTrouble(cause) => is_new_trouble(&mut self.runner_troubles, cause),
            Outcome::Cluster(worker::Outcome::Reports(reports)) => {
                let newest_first = std::mem::take(reports).into_iter().rev();
                reports.extend(newest_first.filter(|report| self.is_news(report)));
                reports.reverse();
                !reports.is_empty()
            }
            Outcome::Broker(provisioner::Outcome::Status { machine, call, .. }) => {
                self.launch_statuses.insert((machine.0, *call))
            }
            _ => true,
        };
        if is_kept {
            self.kept.push(outcome);
        }
    }

    fn is_news(&mut self, report: &ClusterReport) -> bool {
        match report {
            ClusterReport::Application(seen) => {
                self.observed.insert((seen.application.clone(), seen.incarnation.is_some()))
            }
            ClusterReport::Trouble(cause) => is_new_trouble(&mut self.cluster_troubles, cause),
            ClusterReport::WatchClosed => is_new_trouble(&mut self.cluster_troubles, "a closed watch"),
            ClusterReport::InStep => !std::mem::replace(&mut self.is_in_step, true),
        }
    }

    /// A report stays if it is the last to state some fact. Any other becomes part of the next one, so
    /// the allocation still passes through every status, verdict and state of a task or check.
    fn take_in_reports(&mut self, reports: Vec<Report>) {
        let batch = self.kept.len();
        self.kept.push(Outcome::Reports(Vec::new()));
        for report in reports.into_iter().rev() {
            let (id, known) = (report.allocation, self.facts.len());
            self.facts.extend(fields_of(&report).map(|fact| (id, fact)));
            match self.next_report.get(&id).filter(|_| self.facts.len() == known) {
                Some(&(batch, place)) => merge_into(&mut self.reports(batch)[place], report),
                None => {
                    let place = self.reports(batch).len();
                    self.reports(batch).push(report);
                    self.next_report.insert(id, (batch, place));
                }
            }
        }
        if self.reports(batch).is_empty() {
            self.kept.pop();
        }
    }

    fn reports(&mut self, batch: usize) -> &mut Vec<Report> {
        match &mut self.kept[batch] {
            Outcome::Reports(reports) => reports,
            _ => unreachable!("only reports have places"),
        }
    }

    fn into_outcomes(self) -> impl Iterator<Item = Outcome> {
        self.kept.into_iter().rev().map(|mut outcome| {
            if let Outcome::Reports(reports) = &mut outcome {
                reports.reverse();
            }
            outcome
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::workload::Observation;
    use crate::model::{CheckState, Profile, TaskState};

    fn merged(outcomes: impl IntoIterator<Item = Outcome>) -> Vec<Outcome> {
        let mut backlog = Backlog::default();
        for outcome in outcomes {
            backlog.push(outcome);
            backlog.merge();
            assert!(backlog.size < 2 * NEVER_MERGED);
        }
        backlog.size = usize::MAX;
        backlog.merge();
        backlog.outcomes.into()
    }

    fn merged_reports(reports: impl IntoIterator<Item = Report>) -> Vec<Report> {
        let outcomes = merged(reports.into_iter().map(|report| Outcome::Reports(vec![report])));
        outcomes
            .into_iter()
            .flat_map(|it| if let Outcome::Reports(it) = it { it } else { panic!() })
            .collect()
    }

    fn running() -> Report {
        Report::new(AllocationId(1)).status(ClientStatus::Running)
    }

    #[test]
    fn a_flapping_check_and_restarts_leave_one_report_for_each_state() {
        let check = |status| CheckState::new("http", status);
        let task = |restarts| TaskState { restarts, ..TaskState::new("main", TaskStatus::Running) };
        let flaps = (0..5000).flat_map(|restarts| {
            [
                running().check(check(CheckStatus::Failing)),
                running().check(check(CheckStatus::Passing)).task(task(restarts)),
            ]
        });
        let expected = [
            running().message("first").check(check(CheckStatus::Failing)).task(task(4998)),
            running().check(check(CheckStatus::Passing)).task(task(4999)),
        ];
        assert_eq!(merged_reports([running().message("first")].into_iter().chain(flaps)), expected);
    }

    #[test]
    fn the_first_end_stands_and_running_on_after_it_is_still_told() {
        let ended = |status| Report::new(AllocationId(1)).status(status);
        let failed = ended(ClientStatus::Failed).message("exit 1");
        let after = (0..3000).flat_map(|_| [running(), ended(ClientStatus::Complete)]);
        let reports = [running(), failed.clone()].into_iter().chain(after);
        assert_eq!(merged_reports(reports), [failed, running()]);
    }

    #[test]
    fn a_machine_that_one_list_left_out_is_still_removed() {
        let list = |names: &[&str]| {
            Outcome::Machines(
                names.iter().map(|name| MachineReport::new(*name, Profile::default())).collect(),
            )
        };
        let lists = (0..3000).map(|round| if round == 7 { list(&["a"]) } else { list(&["a", "b"]) });
        let lengths = merged(lists).into_iter().map(|it| size(&it));
        assert_eq!(Vec::from_iter(lengths), [1, 2]);
    }

    #[test]
    fn the_last_observations_and_troubles_are_kept_in_order() {
        let seen = |scale| {
            ClusterReport::Application(Box::new(Observation { scale: Some(scale), ..Observation::new("db") }))
        };
        let outcomes = (0..3000).flat_map(|round| {
            let reports = vec![ClusterReport::Trouble("no route".into()), seen(round), ClusterReport::InStep];
            [
                Outcome::RunnerTrouble(format!("try {round}")),
                Outcome::Cluster(worker::Outcome::Reports(reports)),
            ]
        });
        let outcomes = merged(outcomes);
        let [troubles @ .., Outcome::Cluster(worker::Outcome::Reports(reports))] = &outcomes[..] else {
            panic!()
        };
        assert_eq!(*reports, [ClusterReport::Trouble("no route".into()), seen(2999), ClusterReport::InStep]);
        assert_eq!(troubles.len(), MOST_TROUBLES);
        assert!(matches!(troubles.last(), Some(Outcome::RunnerTrouble(cause)) if cause == "try 2999"));
    }
}

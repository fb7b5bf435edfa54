//! Writes what runners and agents report into the allocations' records.

use std::collections::BTreeSet;

use super::allocations::update_allocation;
use super::evaluations::evaluate;
use crate::model::{ClientStatus, Health, Report, TaskState, Timestamp, Trigger};
use crate::store::{AllocationRecord, Presence, Tx};

/// An allocation keeps the states of this many tasks, and of as many checks.
const MOST_STATES: usize = 4096;

/// A job whose allocations ended by themselves gets one evaluation.
pub(crate) fn apply_reports(tx: &mut Tx, reports: &[Report]) {
    let (mut jobs, now) = (BTreeSet::new(), tx.now);
    for report in reports {
        let Some(allocation) = tx.allocations.get(report.allocation).filter(|it| !it.status.is_terminal())
        else {
            continue;
        };
        if allocation.is_live() && report.status.is_some_and(ClientStatus::is_terminal) {
            jobs.insert(allocation.job);
        }
        update_allocation(tx, report.allocation, |allocation| merge(allocation, report, now));
    }
    for job in jobs {
        evaluate(tx, job, Trigger::AllocationFailure);
    }
}

/// An agent is never asked to stop what was lost, so its own word that a singleton has ended is the only one.
pub(crate) fn apply_agent_reports(tx: &mut Tx, reports: &[Report]) {
    let has_stopped = |it: &&Report| matches!(it.status, Some(ClientStatus::Complete | ClientStatus::Failed));
    let is_awaited =
        |it: &AllocationRecord| it.presence() == Presence::Unconfirmed && it.detail().disconnection.is_some();
    for report in reports.iter().filter(has_stopped) {
        if tx.allocations.get(report.allocation).is_some_and(is_awaited) {
            update_allocation(tx, report.allocation, |it| it.may_still_run = false);
        }
    }
    apply_reports(tx, reports);
}

/// A runner that confirms health does not know of every verdict, and overrules none.
pub(crate) fn apply_runner_reports(tx: &mut Tx, mut reports: Vec<Report>) {
    for report in reports.iter_mut().filter(|report| report.health == Health::Healthy) {
        let allocation = tx.allocations.get(report.allocation);
        if allocation.is_some_and(|it| it.health != Health::Unset && tx.needs_confirmation(it)) {
            report.health = Health::Unset;
        }
    }
    note_survivors(tx, &reports);
    apply_reports(tx, &reports);
}

/// Has the runner stop again what it says is running although it has ended, as after a deposed
/// leader's late start.
fn note_survivors(tx: &mut Tx, reports: &[Report]) {
    for report in reports.iter().filter(|report| report.status == Some(ClientStatus::Running)) {
        if tx.allocations.get(report.allocation).is_some_and(|it| it.presence() == Presence::Gone) {
            update_allocation(tx, report.allocation, |it| it.may_still_run = true);
        }
    }
}

fn merge(allocation: &mut AllocationRecord, report: &Report, now: Timestamp) {
    // A new status outdates the reason for the old one, but not the reason for an unhealthy verdict.
    let is_outdated = allocation.health != Health::Unhealthy
        && report.status.is_some_and(|status| status != allocation.status);
    if report.message != allocation.detail().message && (is_outdated || !report.message.is_empty()) {
        allocation.detail_mut().message.clone_from(&report.message);
    }
    if report.health != Health::Unset && allocation.is_live() {
        allocation.health = report.health;
    }
    match report.status {
        Some(ClientStatus::Lost) => allocation.lose(),
        // It is unknown until its machine is back.
        Some(status) if !status.is_terminal() && allocation.is_disconnected() => {
            allocation.detail_mut().disconnection.iter_mut().for_each(|it| it.status = status);
        }
        Some(status) => allocation.status = status,
        None => {}
    }
    for task in &report.tasks {
        let tasks = &mut allocation.detail_mut().tasks;
        let state = TaskState::after(tasks.iter().find(|it| it.name == task.name), task, now);
        put(tasks, state, |it| &it.name);
    }
    for check in &report.checks {
        put(&mut allocation.detail_mut().checks, check.clone(), |it| &it.name);
    }
}

fn put<T>(states: &mut Vec<T>, state: T, name: fn(&T) -> &String) {
    match states.iter().position(|known| name(known) == name(&state)) {
        Some(known) => states[known] = state,
        None if states.len() < MOST_STATES => states.push(state),
        None => {}
    }
}

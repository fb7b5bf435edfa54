//! A batch job's group runs each of its names to the end, once for each version.

use super::memo::Failures;
use super::pass::Pass;
use crate::fit::Fitter;
use crate::model::job::Group;
use crate::scheduler::plan::{Action, Cause, Request, Target};
use crate::store::AllocationRecord;

/// Returns the group's placements.
pub(super) fn decide(
    pass: &mut Pass,
    group: &Group,
    failures: &mut Failures,
    fitter: &mut Fitter,
) -> Vec<Request> {
    let (store, index, current) = (pass.job.store, pass.index, pass.job.version.id);
    // A task finds its part of the work by its name, so exactly those below the count stay.
    for id in (group.count..index.name_limit()).flat_map(|name| index.holders_of(name)) {
        pass.stop(&store.allocations[*id]);
    }
    let missing = group.count.saturating_sub(index.holders - pass.changes.stop);

    let older = index.cohorts.iter().filter(|(it, _)| it.version != current);
    let older = pass.remaining(older.flat_map(|(_, members)| members).map(|(_, id)| id));
    let mut reruns: Vec<&AllocationRecord> = older.filter(|it| !it.is_live()).collect();
    pass.gone.extend(reruns.iter().map(|it| it.id));
    let (failed, untried) = pass.due_for_reschedule(failures);
    pass.evacuate();
    let displaced = pass.count_displaced();
    pass.changes.create = missing + reruns.len() as u32 + failed.len() as u32 + untried + displaced;

    let mut in_place = Vec::new();
    let outdated = pass.sort_updates(group, Some((fitter, &mut in_place)));
    pass.actions.extend(in_place);
    // What is on suspected machines cannot be stopped.
    if !pass.job.has_suspected_allocations() {
        reruns.extend(pass.first_outdated(&outdated, usize::MAX));
    }
    pass.actions.extend(reruns.iter().map(|it| Action::Rerun(it.id)));

    let request = |index, replaces| Request::new(pass.name, index, Target::Current, replaces);
    let mut requests =
        Vec::from_iter(failed.iter().map(|it| request(it.index, Some((it.id, Cause::Failure)))));
    if let Some(last) = requests.last_mut() {
        last.untried = untried;
    }
    // The reruns are displaced too by the time that this is placed, and one request stands for them all.
    let owed = pass.remaining(&index.displaced).take(1).chain(reruns.iter().copied());
    if let Some(first) = owed.min_by_key(|it| it.id) {
        let more = displaced + reruns.len() as u32 - 1;
        requests.push(Request { more, ..request(first.index, Some((first.id, Cause::Owed))) });
    }
    for names in pass.names.take_runs(missing) {
        let more = names.end - names.start - 1;
        requests.push(Request { more, ..Request::new(pass.name, names.start, Target::Current, None) });
    }
    requests
}

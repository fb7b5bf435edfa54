//! Stored waits end at a time on the engine's clock. When an engine takes a store over with a clock
//! that shows less than at the last write, they are moved back with it. Nobody knows how long the
//! outage was then, so each wait goes on with the time that it had left at that write.

use super::allocations::update_allocation;
use super::children::launch_after;
use super::deployments::update_deployment;
use crate::model::{EvaluationStatus, Timestamp};
use crate::store::Record;
use crate::store::{
    AllocationRecord, DeploymentRecord, EvaluationRecord, JobRecord, MachineRecord, PoolRecord, Stage, Tx,
};

type Visit<'a> = dyn FnMut(&mut Timestamp) + 'a;

fn visit_all<'a>(times: impl IntoIterator<Item = &'a mut Timestamp>, visit: &mut Visit) {
    for time in times {
        visit(time);
    }
}

/// A kind of record that something waits on.
trait Timed: Record {
    fn is_awaited(&self) -> bool {
        true
    }

    /// Shows `visit` when its waits end, and the times that they are counted from.
    fn visit_times(&mut self, visit: &mut Visit);
}

impl Timed for EvaluationRecord {
    fn is_awaited(&self) -> bool {
        self.status == EvaluationStatus::Pending
    }

    fn visit_times(&mut self, visit: &mut Visit) {
        visit_all(&mut self.not_before, visit);
    }
}

impl Timed for AllocationRecord {
    fn is_awaited(&self) -> bool {
        self.detail.is_some() && (self.holds_slot() || !self.status.is_terminal())
    }

    fn visit_times(&mut self, visit: &mut Visit) {
        let detail = self.detail_mut();
        let attempts = detail.attempts.iter_mut().map(|it| &mut it.at);
        let since = detail.disconnection.as_mut().map(|it| &mut it.since);
        visit_all(attempts.chain(&mut detail.ended_at).chain(&mut detail.reschedule_at).chain(since), visit);
    }
}

impl Timed for DeploymentRecord {
    fn is_awaited(&self) -> bool {
        self.status.is_active()
    }

    fn visit_times(&mut self, visit: &mut Visit) {
        visit_all(&mut self.paused_at, visit);
        self.groups.edit_all(|group| {
            visit_all(&mut group.progress_by, visit);
            visit_all(group.due_times().flatten(), visit);
        });
    }
}

impl Timed for MachineRecord {
    fn visit_times(&mut self, visit: &mut Visit) {
        let of_start = self.provision.as_mut().and_then(|it| match &mut it.stage {
            Stage::New | Stage::Calling => None,
            Stage::Due(time) | Stage::Pending(time) | Stage::Unknown(time) => Some(time),
            Stage::Failed(time) => time.as_mut(),
            Stage::Recorded(state) => state.expected_from.as_mut(),
        });
        let of_drain = self.drain.as_mut().and_then(|it| it.deadline.as_mut());
        visit_all(
            [of_start, of_drain, self.stopping_until.as_mut(), self.returned_at.as_mut()]
                .into_iter()
                .flatten(),
            visit,
        );
    }
}

impl Timed for PoolRecord {
    fn visit_times(&mut self, visit: &mut Visit) {
        let avoided = self.failures.avoided.iter_mut().map(|(.., until)| until);
        visit_all(avoided.chain([&mut self.failures.not_before]), visit);
    }
}

/// Moves every wait back by as much as the clock has gone back since the last write.
pub(crate) fn set_waits_back(tx: &mut Tx) {
    let by = tx.written_at().since(tx.now);
    let mut back = |time: &mut Timestamp| *time = time.earlier_by(by);
    for id in ahead::<EvaluationRecord>(tx) {
        tx.update(id, |it: &mut EvaluationRecord| it.visit_times(&mut back));
    }
    for id in ahead::<AllocationRecord>(tx) {
        update_allocation(tx, id, |it| it.visit_times(&mut back));
    }
    for id in ahead::<DeploymentRecord>(tx) {
        update_deployment(tx, id, |it| it.visit_times(&mut back));
    }
    for id in ahead::<MachineRecord>(tx) {
        tx.update(id, |it: &mut MachineRecord| it.visit_times(&mut back));
    }
    for id in ahead::<PoolRecord>(tx) {
        tx.update(id, |it: &mut PoolRecord| it.visit_times(&mut back));
    }
    // A schedule goes by the calendar.
    for job in Vec::from_iter(tx.jobs.iter().filter(|it| it.is_parent).map(|it| it.id)) {
        let next = launch_after(tx, job, tx.now);
        tx.update(job, |it: &mut JobRecord| it.next_launch = next);
    }
}

/// The records with a time to come. One whose times have all passed on the new clock too is left as it is.
fn ahead<R: Timed>(tx: &Tx) -> Vec<R::Id> {
    let is_ahead = |it: &&R| {
        let mut latest = Timestamp::default();
        R::clone(it).visit_times(&mut |time| latest = latest.max(*time));
        latest > tx.now
    };
    R::table(tx).iter().filter(|it| it.is_awaited()).filter(is_ahead).map(R::id).collect()
}

//! Stored waits end at a time on the engine's clock. When an engine takes a store over with a clock
//! that shows less than at the last write, they are moved back with it. Nobody knows how long the
//! outage was then, so each wait goes on with the time that it had left at that write.

use super::schema::Behaviour;
use super::{
    AllocationRecord, DeploymentRecord, EvaluationRecord, MachineRecord, PoolRecord, Stage, Store, Tx,
};
use crate::model::{EvaluationStatus, Timestamp};

/// A kind of record that something waits on.
trait Timed: Behaviour {
    fn is_awaited(&self) -> bool {
        true
    }

    /// When its waits end, and the times that they are counted from.
    fn times(&mut self) -> Vec<&mut Timestamp>;
}

impl Timed for EvaluationRecord {
    fn is_awaited(&self) -> bool {
        self.status == EvaluationStatus::Pending
    }

    fn times(&mut self) -> Vec<&mut Timestamp> {
        self.not_before.iter_mut().collect()
    }
}

impl Timed for AllocationRecord {
    fn is_awaited(&self) -> bool {
        self.detail.is_some() && (self.holds_slot() || !self.status.is_terminal())
    }

    fn times(&mut self) -> Vec<&mut Timestamp> {
        let detail = self.detail_mut();
        let attempts = detail.attempts.iter_mut().map(|it| &mut it.at);
        attempts.chain(&mut detail.ended_at).chain(&mut detail.reschedule_at).collect()
    }
}

impl Timed for DeploymentRecord {
    fn is_awaited(&self) -> bool {
        self.status.is_active()
    }

    fn times(&mut self) -> Vec<&mut Timestamp> {
        let mut times = Vec::from_iter(&mut self.paused_at);
        for group in &mut self.groups {
            times.extend(&mut group.progress_by);
            times.extend(group.step.as_mut().and_then(|it| it.due_at.as_mut()));
            times.extend(group.wave.as_mut().and_then(|it| it.due_at.as_mut()));
        }
        times
    }
}

impl Timed for MachineRecord {
    fn times(&mut self) -> Vec<&mut Timestamp> {
        let of_start = self.provision.as_mut().and_then(|it| match &mut it.stage {
            Stage::New | Stage::Calling => None,
            Stage::Due(time) | Stage::Pending(time) | Stage::Unknown(time) => Some(time),
            Stage::Failed(time) => time.as_mut(),
            Stage::Recorded(sighting) => sighting.expected_from.as_mut(),
        });
        let of_drain = self.drain.as_mut().and_then(|it| it.deadline.as_mut());
        of_start
            .into_iter()
            .chain(of_drain)
            .chain(&mut self.stopping_until)
            .chain(&mut self.returned_at)
            .collect()
    }
}

impl Timed for PoolRecord {
    fn times(&mut self) -> Vec<&mut Timestamp> {
        let avoided = self.setbacks.avoided.iter_mut().map(|(.., until)| until);
        avoided.chain([&mut self.setbacks.not_before]).collect()
    }
}

impl Store {
    /// Whether the clock shows less than it did at the last write.
    pub(crate) fn is_ahead_of(&self, now: Timestamp) -> bool {
        self.written_at > now
    }
}

impl Tx<'_> {
    /// Moves every wait back by as much as the clock has gone back since the last write.
    pub(crate) fn set_waits_back(&mut self) {
        self.set_back::<EvaluationRecord>();
        self.set_back::<AllocationRecord>();
        self.set_back::<DeploymentRecord>();
        self.set_back::<MachineRecord>();
        self.set_back::<PoolRecord>();
    }

    /// A record whose times have all passed on the new clock too is left as it is.
    fn set_back<R: Timed>(&mut self) {
        let (now, by) = (self.now, self.written_at.since(self.now));
        let is_ahead = |it: &&R| it.is_awaited() && R::clone(it).times().into_iter().any(|time| *time > now);
        for id in Vec::from_iter(R::table(self).iter().filter(is_ahead).map(R::id)) {
            self.update(id, |it: &mut R| {
                for time in it.times() {
                    *time = time.earlier_by(by);
                }
            });
        }
    }
}

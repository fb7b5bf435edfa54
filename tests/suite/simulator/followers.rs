//! Subscribers that each follow the allocations of one machine or one job, as agents do.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::{
    AllocationId, EventKind, Handle, Index, Interest, JobId, MachineId, Removed, Subscription, Topic,
};

use super::checker::Checker;

pub struct Follower {
    interest: Interest,
    events: Subscription,
    copy: BTreeSet<AllocationId>,
    /// The copy lacks nothing up to this index.
    complete_to: Index,
}

/// The machine and the job of every allocation that there has been.
pub type Homes = BTreeMap<AllocationId, (MachineId, JobId)>;

impl Follower {
    /// Some of each kind, who begin from nothing.
    pub fn all(engine: &Handle) -> Vec<Self> {
        let any = || Interest::topics([Topic::Allocations]).capacity(1 << 20);
        let follow = |interest: Interest| {
            let events = engine.subscribe(interest.clone().since(0)).unwrap();
            Self { interest, events, copy: BTreeSet::new(), complete_to: 0 }
        };
        [any().machine("m0"), any().machine("p1"), any().job("b"), any().job("a").machine("m2")]
            .map(follow)
            .into()
    }

    /// Drops what it has not read, and has the engine tell it again.
    pub fn resume(&mut self, engine: &Handle) {
        self.events = engine.subscribe(self.interest.clone().since(self.complete_to)).unwrap();
    }

    fn is_concerned(&self, (machine, job): &(MachineId, JobId)) -> bool {
        self.interest.machine.as_ref().is_none_or(|wanted| wanted == machine)
            && self.interest.job.as_ref().is_none_or(|wanted| wanted == job)
    }

    /// Reads its events, which the checker must have seen too, and compares its copy.
    pub fn check(&mut self, checker: &mut Checker) {
        while let Some(event) = self.events.try_next().unwrap() {
            let id = match event.kind {
                EventKind::Allocation(it) => {
                    self.copy.insert(it.id);
                    it.id
                }
                EventKind::Removed(Removed::Allocation(id)) => {
                    checker.count("removals told to agents");
                    self.copy.remove(&id);
                    id
                }
                other => panic!("{:?} gets {other:?}", self.interest),
            };
            // One that came and went in a single turn has no known home.
            let is_its_own = checker.homes.get(&id).is_none_or(|home| self.is_concerned(home));
            assert!(is_its_own, "{:?} hears of allocation {id}", self.interest);
        }
        self.complete_to = checker.index;
        let own = checker.state.allocations.keys().filter(|id| self.is_concerned(&checker.homes[id]));
        assert_eq!(self.copy, own.copied().collect(), "the copy of {:?} differs", self.interest);
    }
}

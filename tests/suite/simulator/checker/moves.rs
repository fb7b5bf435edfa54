//! A rebalance or a consolidation moves only what may move, within the budget, and at no cost to the service.

use std::collections::BTreeMap;

use fleetcore::job::Group;
use fleetcore::{Allocation, AllocationId, Health, JobSummary, JobType, Readiness, RebalanceStatus};

use super::Checker;
use super::disconnects::is_unknown;
use super::rest::{Verdict, none};
use crate::simulator::history::allocation;
use crate::simulator::workload::is_pooled;

pub const REBALANCING: &str = "alloc is being moved to rebalance its job";
pub const CONSOLIDATING: &str = "alloc is being moved to consolidate its pool";
pub const CALLED_OFF: &str = "alloc not needed since its move was called off";

/// Each replacement that a move has placed, with the allocation that it replaces.
pub type Moves = BTreeMap<AllocationId, AllocationId>;

fn is_singleton(group: &Group) -> bool {
    !group.disconnect().replace && !group.disconnect().lost_after.is_zero()
}

fn is_rebalancing(job: &JobSummary) -> bool {
    job.rebalance.as_ref().is_some_and(|it| it.status == RebalanceStatus::Running)
}

impl Checker {
    /// The allocation that `new` moves, if nothing else made that need a replacement.
    fn moved_by(&self, new: &Allocation) -> Option<&Allocation> {
        let old = self.state.allocations.either(&new.previous?).last()?;
        let runs_on = old.is_live() && !old.migrate && !is_unknown(old) && new.is_live();
        let has_stopped = [REBALANCING, CONSOLIDATING].contains(&&*old.desired_description);
        let is_alike = old.job_version == new.job_version && new.deployment.is_none();
        ((runs_on && is_alike) || has_stopped || new.desired_description == CALLED_OFF).then_some(old)
    }

    pub(super) fn check_moves(&mut self) {
        let placed = self.state.allocations.written().filter(|(was, _)| was.is_none());
        let begun = Vec::from_iter(placed.filter_map(|(_, new)| Some((new.id, self.moved_by(new)?.id))));
        self.moves.extend(begun.iter().copied());
        let mut happened = Vec::new();
        for (new, old) in begun {
            let [new, old] = [new, old].map(|id| self.state.allocations.either(&id).last().unwrap());
            if let Some(job) = self.job_of(new) {
                let group = self.spec(job, new.job_version).group(&new.group).unwrap();
                self.check_move(job, group, old, new);
                self.check_budget_of_moves(job, group, new);
                happened.extend(self.check_spread_after_move(job, group, old, new));
                happened.extend(is_singleton(group).then_some("singletons moved"));
                let is_new =
                    self.state.allocations.values().all(|it| it.machine != new.machine || it.id >= new.id);
                happened.extend((is_new && is_pooled(&new.machine)).then_some("moves to a new machine"));
            }
        }
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// Whether this turn has begun a move for the job's rebalance.
    fn has_rebalanced(&self, job: &JobSummary) -> bool {
        let was = self.state.jobs.was(&job.id).and_then(|was| was.rebalance.as_ref());
        job.rebalance.as_ref().is_some_and(|it| {
            it.moves_begun
                > was.filter(|was| was.create_index == it.create_index).map_or(0, |was| was.moves_begun)
        })
    }

    fn check_move(&self, job: &JobSummary, group: &Group, old: &Allocation, new: &Allocation) {
        let state = &self.state;
        let consolidates =
            is_pooled(&old.machine) && state.pools.now_and_before().any(|it| it.spec.consolidate);
        let is_rolling = job
            .deployment
            .is_some_and(|id| state.deployments.either(&id).filter(|it| it.status.is_active()).count() == 2);
        let is_braked = state.machines.keys().any(|id| {
            state.machines.either(id).filter(|it| it.readiness == Readiness::Suspected).count() == 2
        });
        let faults = [
            ("nobody asked for it", !consolidates && !self.has_rebalanced(job)),
            ("it is no service's", job.job_type != JobType::Service),
            ("it is bound to its machine", group.ephemeral_disk.sticky || !group.volumes().is_empty()),
            ("it is no copy elsewhere", old.machine == new.machine || old.name != new.name),
            ("it evicts another", !new.preempted.is_empty()),
            ("a rollout is under way", is_rolling),
            ("machines are suspected", is_braked),
            ("a singleton runs twice", is_singleton(group) && old.is_live()),
        ];
        for (why, is_so) in faults {
            assert!(!is_so, "a move begins although {why}: {}", allocation(new));
        }
    }

    fn check_budget_of_moves(&self, job: &JobSummary, group: &Group, new: &Allocation) {
        let (members, limit) = (|| self.state.members(job, &group.name), group.migrate.max_parallel);
        let is_moving =
            |it: &&Allocation| it.is_live() && it.health == Health::Unset && self.moves.contains_key(&it.id);
        let moving = members().filter(is_moving).filter(|it| !it.migrate).count() as u32;
        assert!(moving <= limit, "{moving} move at once with {}", allocation(new));
        // An eviction may follow in the same turn, and is judged by itself.
        let stays = |it: &&Allocation| (it.is_live() && !it.migrate) || it.preempted_by > Some(new.id);
        let serving = members().filter(stays).filter(|it| it.health != Health::Unset).count() as u32;
        assert!(serving + limit >= group.count, "{serving} are left serving by {}", allocation(new));
    }

    /// A rebalance improves the spread, and a consolidation does not worsen it.
    fn check_spread_after_move(
        &self,
        job: &JobSummary,
        group: &Group,
        old: &Allocation,
        new: &Allocation,
    ) -> Option<&'static str> {
        let members = || self.state.members(job, &group.name);
        let is_outgoing =
            |it: &Allocation| members().any(|new| new.is_live() && self.moves.get(&new.id) == Some(&it.id));
        let staying = Vec::from_iter(members().filter(|it| it.is_live() && !it.migrate && !is_outgoing(it)));
        let is_last = members().all(|it| it.id <= new.id);
        (is_last && new.is_live() && staying.len() as u32 == group.count).then_some(())?;
        let rebalances = self.has_rebalanced(job) && !is_pooled(&old.machine);
        let value = |it: &Allocation| match group.spreads.is_empty() {
            true => rebalances.then(|| it.machine.to_string()),
            false => self.state.machines.get(&it.machine)?.profile.attributes.get("zone").cloned(),
        };
        let (from, to) = (value(old)?, value(new)?);
        let [left, joined] =
            [&from, &to].map(|wanted| staying.iter().filter(|it| value(it).as_ref() == Some(wanted)).count());
        let is_sound = if rebalances { from != to && joined <= left } else { joined <= left + 1 };
        assert!(is_sound, "{from} has {left} and {to} has {joined} after the move to {}", allocation(new));
        Some("spreads kept by a move")
    }

    /// Returns the kind of the stop, for the tally.
    pub(super) fn check_stop_for_move(&self, job: &JobSummary, it: &Allocation) -> &'static str {
        let allocations = &self.state.allocations;
        if it.desired_description == CALLED_OFF {
            let old = self.moves.get(&it.id).and_then(|old| allocations.was(old));
            assert!(old.is_some_and(Allocation::is_live), "nothing runs in its place: {}", allocation(it));
            return "moves called off";
        }
        let new = it.next.filter(|new| self.moves.get(new) == Some(&it.id));
        let Some(new) = new else { panic!("it is moved and has no replacement: {}", allocation(it)) };
        // An update in place may clear the verdict in the same turn.
        let is_updated = |new: &Allocation| new.job_version != it.job_version;
        let is_relieved = allocations.either(&new).any(|it| it.health == Health::Healthy || is_updated(it));
        let group = self.spec(job, it.job_version).group(&it.group).unwrap();
        assert!(is_relieved || is_singleton(group), "its replacement is not healthy yet: {}", allocation(it));
        if it.desired_description == REBALANCING {
            "moves for a rebalance"
        } else {
            "moves for a consolidation"
        }
    }

    /// A singleton's replacement starts only when the old copy has ended.
    pub(super) fn check_start_of_move(&self, id: AllocationId) {
        let old = self.moves.get(&id).and_then(|old| self.state.allocations.get(old));
        let is_single =
            |it: &&Allocation| self.policy(it).is_some_and(|it| !it.replace && !it.lost_after.is_zero());
        if let Some(old) = old.filter(is_single) {
            assert!(old.status.is_terminal(), "{id} starts beside the singleton {}", allocation(old));
        }
    }

    pub(super) fn moves_rest(&self) -> Verdict {
        let running = self.state.jobs.values().filter(|it| is_rebalancing(it));
        none(running.map(|it| format!("job {} is still being rebalanced: {:?}", it.id, it.rebalance)))?;
        let leaving = self.state.pools.values().filter(|it| it.spec.consolidate && it.status.leaving > 0);
        none(leaving.map(|it| format!("the pool is still giving machines up: {:?}", it.status)))
    }
}

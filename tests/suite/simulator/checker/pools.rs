//! A pool keeps within its bounds, and says why work gets no machine.

use fleetcore::{DeploymentStatus, Life, Machine, Pool};

use super::Checker;
use super::rest::{Verdict, none};
use crate::simulator::workload::is_pooled;

impl Checker {
    fn pooled(&self) -> impl Iterator<Item = &Machine> {
        self.state.machines.values().filter(|it| is_pooled(&it.id))
    }

    pub(super) fn check_pool(&self) {
        let added = self.state.machines.written().find(|(was, it)| was.is_none() && is_pooled(&it.id));
        let Some((_, added)) = added else { return };
        let maximum =
            self.state.pools.values().find(|it| it.life == Life::Alive).map_or(0, |it| it.spec.maximum);
        let count = self.pooled().filter(|it| it.life == Life::Alive).count();
        assert!(count as u32 <= maximum, "with {}, the pool has {count} of at most {maximum}", added.id);
    }

    pub(super) fn pool_rests(&self) -> Verdict {
        let Some(pool @ Pool { spec, status, .. }) = self.state.pools.values().next() else {
            return none(self.pooled().map(|it| format!("machine {} has outlived its pool", it.id)));
        };
        let count = self.pooled().count() as u32;
        let is_idle =
            |machine: &Machine| self.state.live().all(|it| it.machine != machine.id || self.is_system(it));
        // Canaries start again only when all fit, and the room for some of them is kept until then.
        let awaits_canaries = self.state.jobs.values().any(|job| {
            let rollout = job.deployment.and_then(|id| self.state.deployments.get(&id));
            let groups = rollout
                .filter(|it| it.status == DeploymentStatus::Failed)
                .into_iter()
                .flat_map(|it| &it.groups);
            groups
                .filter(|it| it.awaits_promotion())
                .any(|group| job.shortfalls.iter().any(|it| it.group == group.name))
        });
        let faults = [
            ("is never removed", pool.life != Life::Alive),
            ("is out of its bounds", !(spec.minimum..=spec.maximum).contains(&count)),
            ("miscounts its machines", status.machines != count),
            ("keeps an idle machine", count > spec.minimum && !awaits_canaries && self.pooled().any(is_idle)),
            ("leaves work blocked for no reason", status.unplaced > 0 && status.problems.is_empty()),
        ];
        none(
            faults.iter().filter(|(_, is_so)| *is_so).map(|(what, _)| format!("the pool {what}: {status:?}")),
        )
    }
}

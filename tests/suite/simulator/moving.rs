//! What a moving run does beyond the others: its pool consolidates, and its services are rebalanced.

use fastrand::Rng;
use fleetcore::{Capacity, InstanceType, JobId, PoolSpec};

use super::command::Command;
use super::outside::{pick, seconds};
use super::run::Simulation;
use super::workload::{self, POOL};

pub fn is_moving(seed: u64) -> bool {
    seed % 7 == 3
}

/// Larger ones are cheaper for their size.
pub fn types() -> Vec<InstanceType> {
    let sized = |(name, cores, cost)| {
        let mut it = InstanceType::new(name, cores, 400 * cores, cost);
        it.cpu_mhz = 400 * cores;
        it
    };
    [("small", 1, 10), ("medium", 2, 17), ("large", 4, 29)].map(sized).into()
}

pub fn capacity(kind: &InstanceType) -> Capacity {
    Capacity::new(kind.cpu_mhz, kind.memory_mib, 1600)
}

fn pool(random: &mut Rng) -> Command {
    let mut it: PoolSpec = workload::pool(random);
    (it.maximum, it.consolidate) = (it.maximum + random.u32(2..8), random.u32(..8) > 0);
    Command::SetPool(Box::new(it))
}

impl Simulation<'_> {
    /// The pool gets the work first, and most of that then goes, so that the run begins amid a consolidation.
    pub fn begin_moving(&mut self, ids: &[&str]) {
        let command = pool(&mut self.random);
        self.operate(Some(command));
        let mut jobs = Vec::new();
        for id in ids {
            let job = workload::new_job(&mut self.random, id);
            jobs.push(self.with_supplies(job, 3));
        }
        for (counts, times) in [(5..7, &[60][..]), (1..4, &[30, 75, 100, 150])] {
            for job in &mut jobs {
                job.groups.iter_mut().for_each(|group| group.count = self.random.u32(counts.clone()));
                self.operate(Some(Command::Submit(job.clone())));
            }
            let duration = seconds(&mut self.random, times);
            self.pass(duration);
        }
    }

    pub fn moving_step(&mut self, jobs: &[&str]) {
        let job = JobId::from(pick(&mut self.random, jobs));
        let command = match self.random.u32(..40) {
            0..7 => Command::Rebalance(job),
            7 => Command::CancelRebalance(job),
            8 => pool(&mut self.random),
            9 | 10 if self.is_responsive() => return self.check_dry_runs(job),
            // Nothing moves unless rollouts end, and machines are left in peace for a while.
            11..20 if self.is_responsive() => {
                self.chores().into_iter().for_each(|command| self.operate(Some(command)));
                let duration = seconds(&mut self.random, &[30, 65, 125]);
                return self.pass(duration);
            }
            _ => return,
        };
        self.operate(Some(command));
    }

    /// A dry run leaves no trace. Like any call, it may find that the engine has to be reopened.
    fn check_dry_runs(&mut self, job: JobId) {
        let engine = self.engine.nonblocking();
        let tickets = (engine.jobs().dry_run_rebalance(job), engine.pools().dry_run_consolidation(POOL));
        if let Some(Ok(plan)) = tickets.1.unwrap().take() {
            let gains = plan.cost_after < plan.cost || (plan.cost_after == plan.cost && plan.add.is_empty());
            assert!(gains, "a consolidation would save nothing: {plan:?}");
        }
        self.check();
        if self.is_responsive() {
            self.compare_copies();
        }
    }
}

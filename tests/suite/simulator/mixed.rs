//! What a mixed run does beyond the others: it has jobs of every type, and services that need supplies.

use fleetcore::{Job, JobId, JobType, Readiness};

use super::command::Command;
use super::job_types::{self, JOBS, PERIOD};
use super::outside::{any, pick};
use super::run::Simulation;
use super::supplies;

/// Such a run costs about twice as much as another.
pub fn is_mixed(seed: u64) -> bool {
    seed.is_multiple_of(5)
}

impl Simulation<'_> {
    /// The run's jobs other than services.
    pub fn choose_other_jobs(&mut self) -> Vec<&'static str> {
        let count = if is_mixed(self.seed) { self.random.usize(1..=3) } else { 0 };
        (0..count).map(|_| pick(&mut self.random, &JOBS)).collect()
    }

    /// In a mixed run, has a service ask for other supplies, each with one chance in `odds`.
    pub fn with_supplies(&mut self, mut job: Job, odds: u32) -> Box<Job> {
        if is_mixed(self.seed) {
            supplies::vary(&mut self.random, &mut job, odds);
        }
        Box::new(job)
    }

    pub fn mixed_step(&mut self, jobs: &[&str]) {
        let (id, kind) = (JobId::from(pick(&mut self.random, jobs)), self.random.u32(..24));
        let command = match kind {
            0..8 => self.other_job_command(id),
            8 => self.outage_command(),
            _ => None,
        };
        self.operate(command);
    }

    /// Takes a busy machine down or brings one back, more often than the usual steps do.
    fn outage_command(&mut self) -> Option<Command> {
        let (state, random) = (&self.checker.state, &mut self.random);
        let registered = || state.machines.values().filter(|it| it.provisioning.is_none());
        if let Some(it) = any(random, registered().filter(|it| it.readiness == Readiness::Disconnected)) {
            self.outside.lock().revive_host(it.id.as_str());
            return Some(Command::Register(it.id.clone(), Box::new((*it.profile).clone())));
        }
        let busy = registered().filter(|machine| state.live().any(|it| it.machine == machine.id));
        Some(Command::SetDown(any(random, busy)?.id.clone()))
    }

    fn other_job_command(&mut self, id: JobId) -> Option<Command> {
        let (current, is_responsive) = (self.current(&id), self.is_responsive());
        let (random, jobs) = (&mut self.random, &self.checker.state.jobs);
        let Some(job) = current else {
            return Some(Command::Submit(Box::new(job_types::new_job(random, &id.id))));
        };
        let family = jobs.values().filter(|it| it.id == id || it.parent.as_ref() == Some(&id));
        let member = any(random, family)?.id.clone();
        let most = if job.job_type() == JobType::System { 1 } else { 3 };
        Some(match random.u32(..24) {
            0 => Command::Stop(member),
            1 if is_responsive => Command::Purge(member),
            2 | 3 => Command::Rerun(member),
            4 => Command::Evaluate(member),
            5 => Command::Scale(id, any(random, job.groups)?.name, random.u32(..=most)),
            6 => Command::Revert(id.clone(), jobs[&id].version.saturating_sub(random.u64(1..4))),
            7 | 8 => Command::Submit(Box::new(job)),
            9..14 if job.periodic().is_some() => Command::Launch(id),
            9..21 if job.parameterized().is_some() => Command::Dispatch(id, job_types::dispatch(random)),
            _ => Command::Submit(Box::new(job_types::revise(random, job))),
        })
    }

    /// Each schedule must still be going. It is then stopped, or the fleet would never rest.
    pub fn stop_schedules(&mut self) {
        for id in Vec::from_iter(self.checker.state.jobs.keys().cloned()) {
            let Some(periodic) = self.current(&id).and_then(|job| job.periodic()) else { continue };
            let (job, now) = (&self.checker.state.jobs[&id], self.engine.now());
            let is_coming = job.next_launch.is_some_and(|time| now < time && time <= now + 2 * PERIOD);
            assert_eq!(is_coming, periodic.enabled && !job.stopped, "at {now:?}, {job:?}");
            self.send(Command::Stop(id));
        }
    }
}

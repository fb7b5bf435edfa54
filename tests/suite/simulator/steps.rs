//! The random steps of a run: what operators do, and what befalls the fleet.

use fleetcore::{Job, JobId, Machine, MachineId, MachineSpec, MachineStatus, Readiness};

use super::command::Command;
use super::disk::Trouble;
use super::mixed::is_mixed;
use super::moving::is_moving;
use super::outside::{any, pick, seconds};
use super::run::{Simulation, host_of};
use super::supplies;
use super::workload::{self, ZONES};

const JOBS: [&str; 3] = ["a", "b", "c"];
/// With more commands held up by the journal, the operator waits. A job's versions then do not
/// pass out of its history before the checker has read them.
const MOST_UNANSWERED: usize = 3;
/// More evaluations than one turn handles.
const FLOOD: usize = 2200;

impl Simulation<'_> {
    /// Takes the run's random steps, with faults.
    pub fn misbehave(&mut self) {
        let mut trims = 0;
        let steps = if self.random.u32(..40) == 0 { 400 } else { self.random.u32(20..80) };
        let mut floods = if self.seed % 100 == 99 { 3 } else { 0 };
        let jobs = &JOBS[..self.random.usize(1..=3)];
        let is_moving = is_moving(self.seed);
        if is_moving {
            self.begin_moving(jobs);
        }
        for _ in 0..self.random.u32(if is_moving { 0..3 } else { 2..6 }) {
            let command = self.new_machine();
            self.operate(Some(command));
        }
        let [has_applications, has_pool] = [3, 3].map(|odds| self.random.u32(..odds) == 0);
        let other_jobs = self.choose_other_jobs();
        for _ in 0..steps {
            if !other_jobs.is_empty() {
                self.mixed_step(&other_jobs);
            }
            if is_moving {
                self.moving_step(jobs);
            }
            if has_applications && self.random.bool() {
                self.application_step();
                self.take_news();
            }
            if has_pool && !is_moving && self.random.u32(..12) == 0 {
                let spec = (self.random.u32(..5) > 0).then(|| Box::new(workload::pool(&mut self.random)));
                self.operate(Some(spec.map_or(Command::RemovePool, Command::SetPool)));
            }
            let job = JobId::from(pick(&mut self.random, jobs));
            match self.random.u32(..100) {
                0 => self.autoscale(&job),
                1..22 => {
                    let command = self.job_command(job);
                    self.operate(command);
                }
                22..34 => {
                    let command = self.rollout_command();
                    self.operate(command);
                }
                34..48 => {
                    let command = self.machine_command();
                    self.operate(command);
                }
                48..59 => self.mishap(),
                59 => self.refuse_a_switch(),
                60..80 if floods > 0 => floods -= u32::from(self.flood(&job)),
                _ => {
                    let duration = seconds(&mut self.random, &[0, 0, 1, 1, 5, 5, 15, 15, 30, 60, 150]);
                    self.pass(duration);
                }
            }
            self.look_on();
            // What a trim has lost shows only until the record is written again.
            let before = std::mem::replace(&mut trims, self.outside.lock().disk.trims);
            if before < trims {
                self.reopen();
                self.check();
            }
        }
        if self.is_responsive() {
            self.check_export();
        }
    }

    pub fn operate(&mut self, command: Option<Command>) {
        if let Some(command) = command.filter(|_| self.unanswered.len() < MOST_UNANSWERED) {
            self.send(command);
        }
    }

    fn look_on(&mut self) {
        if self.is_responsive() {
            self.reader.read(&self.engine, pick(&mut self.random, &[0, 0, 3, 30]));
            if self.random.u32(..10) == 0 {
                self.compare_copies();
            } else if self.random.u32(..20) == 0 {
                self.followers.iter_mut().for_each(|follower| follower.resume(&self.engine));
            }
            self.keep_export();
        }
    }

    pub fn compare_copies(&mut self) {
        self.compare_listings();
        self.mirror.check(&self.engine, &mut self.checker);
        self.followers.iter_mut().for_each(|follower| follower.check(&mut self.checker));
        self.reader.read(&self.engine, usize::MAX);
        self.reader
            .copy
            .assert_equals(&self.checker.state, "a lagging reader's copy differs from the listings");
    }

    pub fn current(&self, job: &JobId) -> Option<Job> {
        self.checker.state.jobs.get(job).map(|it| self.checker.spec(it, it.version).clone())
    }

    fn job_command(&mut self, id: JobId) -> Option<Command> {
        let (current, is_responsive) = (self.current(&id), self.is_responsive());
        let random = &mut self.random;
        let Some(job) = current else {
            let job = workload::new_job(random, &id.id);
            return Some(Command::Submit(self.with_supplies(job, 1)));
        };
        Some(match random.u32(..24) {
            0 => Command::Stop(id),
            // A job that was purged can no longer be asked for its versions.
            1 if is_responsive => Command::Purge(id),
            2..=4 => Command::Scale(id, any(random, job.groups)?.name, random.u32(..7)),
            5 | 6 => {
                let version = self.checker.state.jobs[&id].version.saturating_sub(random.u64(1..4));
                Command::Revert(id, version)
            }
            7 => Command::Submit(Box::new(job)),
            _ => {
                let job = workload::revise(random, job);
                Command::Submit(self.with_supplies(job, 12))
            }
        })
    }

    /// Submits the job with other counts, more often than it has versions retained.
    fn autoscale(&mut self, id: &JobId) {
        for count in [2, 3, 1, 4, 2, 5, 3] {
            let Some(mut job) = self.current(id) else { return };
            job.groups[0].count = count;
            self.operate(Some(Command::Submit(Box::new(job))));
        }
    }

    fn rollout_command(&mut self) -> Option<Command> {
        let (random, state) = (&mut self.random, &self.checker.state);
        let kind = random.u32(..13);
        if kind < 2 {
            return Some(Command::Replace(*any(random, state.allocations.keys().rev().take(15))?));
        }
        let deployment = any(random, state.deployments.values().filter(|it| it.status.is_active()))?;
        let id = deployment.id;
        Some(match kind {
            2 => Command::Fail(id),
            3 | 4 => Command::Pause(id),
            5 | 6 => Command::Resume(id),
            7 | 8 => Command::Promote(id, Some(any(random, &deployment.groups)?.name.clone())),
            9 => Command::PromoteFully(id),
            _ => Command::Promote(id, None),
        })
    }

    fn application_step(&mut self) {
        let (random, name) = (&mut self.random.fork(), pick(&mut self.random, &["x", "y"]).to_string());
        let command = match random.u32(..12) {
            _ if !self.checker.state.applications.contains_key(&name) => {
                Command::Deploy(Box::new(workload::application(random, &name)))
            }
            0 | 1 => Command::Undeploy(name),
            2 | 3 => Command::SetSpec(name, workload::pod_spec(random)),
            4 => Command::Expose(name),
            5 => Command::Unexpose(name),
            6 => {
                self.note(|| "the cluster's watch breaks".into());
                return self.outside.lock().break_the_watch();
            }
            7 | 8 => {
                let pod = self.outside.lock().kill_a_pod();
                return self.note(|| format!("the pod {pod:?} dies"));
            }
            _ => Command::Rescale(name, random.u32(..4)),
        };
        self.operate(Some(command));
    }

    /// Names come from a small set, so that those of removed machines are used again.
    fn new_machine(&mut self) -> Command {
        let (random, number) = (&mut self.random.fork(), self.random.u32(..6));
        if random.bool() {
            // A machine that comes back offers what it did before.
            let mut own = fastrand::Rng::with_seed(self.seed ^ u64::from(number) << 48);
            let mut profile = workload::profile(&mut own, ZONES[number as usize % ZONES.len()]);
            if is_mixed(self.seed) {
                supplies::equip(&mut own, &mut profile);
            }
            let id = format!("m{number}");
            self.outside.lock().revive_host(&id);
            return Command::Register(id.into(), Box::new(profile));
        }
        let is_kept = random.u32(..10) == 0;
        let mut spec = MachineSpec::new(format!("{}{number}", if is_kept { "kept" } else { "p" }));
        (spec.keep_instance, spec.groups) = (is_kept, vec![random.u32(..2).to_string()]);
        Command::Provision(Box::new(spec))
    }

    fn any_machine(&mut self, wanted: impl Fn(&Machine) -> bool) -> Option<MachineId> {
        any(&mut self.random, self.checker.state.machines.values().filter(|it| wanted(it)))
            .map(|it| it.id.clone())
    }

    fn machine_command(&mut self) -> Option<Command> {
        Some(match self.random.u32(..16) {
            0 => Command::Cordon(self.any_machine(|_| true)?),
            1 | 2 => Command::Uncordon(self.any_machine(|it| !it.eligible)?),
            3 => Command::Drain(self.any_machine(|_| true)?, None),
            4 => Command::Drain(self.any_machine(|_| true)?, Some(seconds(&mut self.random, &[0, 20, 120]))),
            5 | 6 => Command::Remove(self.any_machine(|_| true)?),
            7 => Command::SetDown(self.any_machine(|it| it.provisioning.is_none())?),
            8 => Command::Retry(self.any_machine(is_in_error)?),
            9 => Command::DeclareComplete,
            10 if self.any_machine(|it| it.readiness == Readiness::Suspected).is_some() => {
                Command::SetSuspectedDown
            }
            _ => self.new_machine(),
        })
    }

    fn mishap(&mut self) {
        let (link, kind) = (self.outside.clone(), self.random.u32(..22));
        if kind == 0 {
            self.reopen();
            return self.check();
        }
        let mut outside = link.lock();
        let what = match kind {
            1..=3 => format!("a crash is {} calls away", outside.fuse.insert(self.random.u32(..16))),
            4 | 5 => {
                let trouble = if kind == 4 { Trouble::Full } else { Trouble::Unreachable };
                let until = outside.now() + seconds(&mut self.random, &[2, 8, 100]);
                format!("the journal is {:?}", outside.disk.trouble.insert((trouble, until)))
            }
            6 | 7 => {
                let hosts = self.checker.state.machines.values().filter_map(host_of);
                let Some(host) = any(&mut self.random, hosts) else { return };
                outside.power_off(host);
                if kind == 6 {
                    outside.destroy(host)
                } else {
                    outside.agents.kill_host(host)
                }
                format!("{host} dies")
            }
            8 => {
                let zone = pick(&mut self.random, &ZONES);
                outside.cloud.dead_zones.insert(zone.into());
                let doomed = outside.cloud.instances.values().filter(|(it, _)| it.zone == zone);
                Vec::from_iter(doomed.map(|(it, _)| it.id.clone()))
                    .iter()
                    .for_each(|id| outside.power_off(id));
                format!("{zone} dies")
            }
            9 | 10 => {
                outside.restore_cloud();
                "the cloud recovers".into()
            }
            16 | 17 => {
                let until = outside.now() + seconds(&mut self.random, &[40, 200, 900]);
                outside.cloud.blind = (until, pick(&mut self.random, &[100, 100, 70, 30]));
                format!("listings are blind: {:?}", outside.cloud.blind)
            }
            18 | 19 => {
                let percent = pick(&mut self.random, &[100, 100, 70, 30]);
                let hosts = self.checker.state.machines.values().filter_map(host_of).map(String::from);
                let hosts = Vec::from_iter(hosts.filter(|_| self.random.u32(..100) < percent));
                outside.cut_off(hosts.clone());
                format!("{hosts:?} are cut off")
            }
            20 => {
                outside.cloud.unlisted_until = outside.now() + seconds(&mut self.random, &[40, 200, 900]);
                format!("listings fail until {:?}", outside.cloud.unlisted_until)
            }
            21 => {
                outside.cloud.imageless_until =
                    outside.now() + seconds(&mut self.random, &[200, 900, 10_800]);
                format!("the catalog fails until {:?}", outside.cloud.imageless_until)
            }
            _ => format!("the task of {:?} is upset", outside.upset_a_task()),
        };
        drop(outside);
        self.note(|| what);
        if matches!(kind, 9 | 10) {
            self.engine.nonblocking().provisioner().resume().unwrap();
        }
        self.take_news();
    }

    /// Has the engine take in what its ports have said, without calling one.
    fn take_news(&mut self) {
        self.engine.nonblocking().deployments().watched().unwrap();
        self.check();
    }

    /// Submits a job unchanged, thousands of times in one write, which has the journal compacted
    /// once the evaluations are collected. Returns whether it did.
    fn flood(&mut self, job: &JobId) -> bool {
        let is_running = self.checker.state.jobs.get(job).is_some_and(|it| !it.stopped);
        let Some(job) = self.current(job).filter(|_| is_running && self.is_responsive()) else {
            return false;
        };
        self.note(|| format!("a flood of {}", job.id));
        self.checker.sent(&Command::Submit(Box::new(job.clone())));
        self.engine.nonblocking().jobs().submit_all(vec![job; FLOOD]).unwrap();
        self.check();
        true
    }
}

pub fn is_in_error(machine: &Machine) -> bool {
    machine.provisioning.as_ref().is_some_and(|it| it.status == MachineStatus::Error && !it.transient)
}

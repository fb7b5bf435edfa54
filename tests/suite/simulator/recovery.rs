//! The end of a run: the faults stop, and the fleet must come to rest.

use std::time::Duration;

use fleetcore::{DeploymentStatus, InstanceStatus, Readiness};

use super::checker::Expecting;
use super::cluster::Kube;
use super::command::Command;
use super::mixed::is_mixed;
use super::run::{Simulation, host_of};
use super::steps::is_in_error;
use super::supplies;
use super::workload::{self, WELL, ZONES};

const ROUND: Duration = Duration::from_secs(60);
/// Longer than every deadline and retry in a run, one after the other.
const MOST_ROUNDS: u32 = 180;
/// Enough for the largest group and as many canaries, each on a machine of its own, in every group.
const ROOMY_MACHINES: u32 = 72;

impl Simulation<'_> {
    /// First the fleet must settle as it is. Then, given room, every job must roll out a new version.
    pub fn recover(&mut self) {
        self.note(|| "the faults stop".into());
        {
            let mut outside = self.outside.lock();
            (outside.faults, outside.fuse) = (None, None);
            outside.restore_cloud();
            outside.unhang_tasks();
        }
        self.pass(Duration::from_secs(2));
        self.stop_schedules();
        if self.outside.lock().kube.applications.contains_key(Kube::ORPHAN) {
            self.send(Command::DeclareComplete);
        }
        self.await_rest(Expecting::Rest);

        let has_failed = |id| self.checker.state.deployments[&id].status == DeploymentStatus::Failed;
        let mut waiting = self.checker.state.jobs.values().filter(|it| !it.shortfalls.is_empty());
        let room_comes_late = waiting.any(|it| it.deployment.is_some_and(has_failed));
        if room_comes_late {
            self.add_room();
            self.await_rest(Expecting::Rest);
        }
        self.add_room();
        for id in Vec::from_iter(self.checker.state.jobs.keys().cloned()) {
            // A child is not submitted, and a batch job may have been purged for its age.
            let is_own = self.checker.state.jobs.get(&id).is_some_and(|it| it.parent.is_none());
            let Some(mut job) = self.current(&id).filter(|job| is_own && !job.is_parent()) else { continue };
            job.groups.iter_mut().for_each(|group| workload::release(&mut self.random, group, WELL));
            self.send(Command::Submit(Box::new(job)));
        }
        self.await_rest(Expecting::Success);
        self.compare_copies();
    }

    fn add_room(&mut self) {
        // A wave needs its room in its own zone.
        let jobs = self.checker.state.jobs.keys().filter_map(|id| self.current(id));
        let has_waves = jobs.flat_map(|job| job.groups).any(|group| group.update.waves.is_some());
        let zones = ZONES.into_iter().filter(|_| has_waves).map(Some).chain([None]);
        let count = self.checker.most_machines_needed().min(ROOMY_MACHINES);
        let first = self.checker.state.machines.len() as u32 * ROOMY_MACHINES;
        let devices = is_mixed(self.seed).then(|| self.checker.most_devices_needed());
        let profile = move |zone| {
            let mut it = workload::roomy_profile(zone);
            devices.into_iter().for_each(|devices| supplies::equip_fully(&mut it, devices));
            it
        };
        let roomy = |zone: Option<&'static str>| {
            let name = move |number| format!("roomy{}{}", first + number, zone.unwrap_or_default());
            (0..count).map(move |number| fleetcore::Registration::new(name(number), profile(zone)))
        };
        let machines = zones.flat_map(roomy).collect();
        self.engine.machines().register_all(machines).unwrap();
        self.check();
    }

    fn await_rest(&mut self, expecting: Expecting) {
        let (mut complaint, mut quiet_rounds) = (String::new(), 0);
        for _ in 0..MOST_ROUNDS {
            self.engine.provisioner().resume().unwrap();
            self.check();
            self.chores().into_iter().for_each(|command| self.send(command));
            self.pass(ROUND);
            match self.checker.check_rest(&self.outside.lock(), expecting) {
                Ok(()) if quiet_rounds == 1 => return,
                Ok(()) => quiet_rounds += 1,
                Err(why) => (complaint, quiet_rounds) = (why, 0),
            }
        }
        panic!("the fleet never comes to rest ({expecting:?}): {complaint}");
    }

    /// What only an operator can do.
    pub fn chores(&self) -> Vec<Command> {
        let state = &self.checker.state;
        let mut chores = Vec::new();
        for deployment in state.deployments.values().filter(|it| it.status.is_active()) {
            if deployment.status == DeploymentStatus::Paused {
                chores.push(Command::Resume(deployment.id));
            } else if self.engine.deployments().get(deployment.id).unwrap().needs_promotion {
                chores.push(Command::Promote(deployment.id, None));
            }
        }
        for machine in state.machines.values() {
            let is_dead =
                host_of(machine).is_some_and(|it| self.outside.lock().agents.dead_hosts.contains(it));
            let is_unwatched = machine.provisioning.is_none() && machine.readiness == Readiness::Ready;
            // The engine keeps to the operator's word, though the instance has come back.
            let is_back = machine.readiness == Readiness::Down
                && self.checker.waiting.set_down.contains(&machine.id)
                && machine
                    .provisioning
                    .as_ref()
                    .is_some_and(|it| it.instance_status == InstanceStatus::Running)
                && !is_dead;
            if is_in_error(machine) {
                chores.push(Command::Retry(machine.id.clone()));
            } else if is_dead && (is_unwatched || machine.readiness == Readiness::Suspected) {
                chores.push(Command::SetDown(machine.id.clone()));
            } else if is_back {
                chores.push(Command::Register(machine.id.clone(), Box::new((*machine.profile).clone())));
            }
        }
        chores
    }
}

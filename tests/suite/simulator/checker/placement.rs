//! Whether allocations fit where they are, worked out afresh from their jobs.

use std::collections::BTreeSet;

use fleetcore::job::Group;
use fleetcore::{
    Allocation, EventKind, Health, JobSummary, Life, Machine, MachineId, Readiness, WaveProgress,
};

use super::Checker;
use super::batch::has_finished;
use super::rollouts::awaits_rescheduling;
use super::supplies::{address, has_free_devices, has_supplies};
use crate::simulator::history::allocation;
use crate::simulator::workload::{CLASS, DISTINCT_HOSTS, is_pooled};

/// CPU, memory and disk.
type Amounts = [u64; 3];

fn needs(group: &Group) -> Amounts {
    let resources = &group.tasks[0].resources;
    [resources.cpu_mhz, resources.memory_mib, group.ephemeral_disk.size_mib].map(u64::from)
}

fn amounts(it: fleetcore::Capacity) -> Amounts {
    [it.cpu_mhz, it.memory_mib, it.disk_mib]
}

pub fn takes_allocations(machine: &Machine) -> bool {
    machine.life == Life::Alive && machine.readiness == Readiness::Ready && machine.eligible
}

/// Whether it has the class and the supplies that the group asks for.
pub fn suits(machine: &Machine, group: &Group) -> bool {
    group.constraints.iter().filter(|it| it.attribute == CLASS).all(|it| it.value == machine.profile.class)
        && has_supplies(machine, group)
}

/// Every machine has ports enough for one allocation.
pub fn fits_when_empty(machine: &Machine, group: &Group) -> bool {
    let (capacity, reserved) = (amounts(machine.profile.capacity), amounts(machine.profile.reserved));
    suits(machine, group) && (0..3).all(|kind| reserved[kind] + needs(group)[kind] <= capacity[kind])
}

fn wants_distinct_hosts(group: &Group) -> bool {
    group.constraints.iter().any(|it| it.operator == DISTINCT_HOSTS)
}

/// Whether each of the group's allocations needs a machine of its own.
pub fn is_solitary(group: &Group) -> bool {
    wants_distinct_hosts(group) || group.ports().any(|port| port.value != 0)
}

impl Checker {
    pub(super) fn tenants(&self, machine: &MachineId) -> impl Iterator<Item = &Allocation> {
        self.state.live().filter(move |it| it.machine == *machine)
    }

    fn used(&self, machine: &MachineId) -> Amounts {
        let taken = self.tenants(machine).map(|it| needs(self.group_of(it)));
        taken.fold([0; 3], |sum, taken| std::array::from_fn(|kind| sum[kind] + taken[kind]))
    }

    fn holds(&self, machine: &Machine, more: Amounts) -> bool {
        let (capacity, reserved) = (amounts(machine.profile.capacity), amounts(machine.profile.reserved));
        let used = self.used(&machine.id);
        (0..3).all(|kind| used[kind] + reserved[kind] + more[kind] <= capacity[kind])
    }

    pub(super) fn check_placements(&self) {
        let placed = self.state.allocations.written().filter(|(was, it)| was.is_none() && it.is_live());
        for (_, it) in placed {
            let (group, machine) = (self.group_of(it), self.state.machines.get(&it.machine));
            // A pool drains again, in the same turn, a machine that an operator has uncordoned.
            let is_contested = is_pooled(&it.machine) && self.uncordoned.contains(&it.machine);
            // A pool that is being removed cordons a machine in the turn in which it gets ready.
            let was_starting = self.state.machines.was(&it.machine).is_some_and(|was| {
                let is_starting = was.eligible && was.readiness != Readiness::Ready;
                is_pooled(&was.id) && (is_starting || was.readiness == Readiness::Suspected)
            });
            let got_ready = |machine: &Machine| {
                was_starting
                    && machine.readiness == Readiness::Ready
                    && machine.modify_index > it.create_index
            };
            let is_open = is_contested
                || machine.is_some_and(got_ready)
                || self.state.machines.either(&it.machine).any(takes_allocations);
            let Some(machine) = machine.filter(|_| is_open) else {
                panic!("its machine takes no allocations: {}", allocation(it));
            };
            assert!(self.holds(machine, [0; 3]), "its machine is overcommitted: {}", allocation(it));
            // A later one of the same turn may be of a version that does not mind.
            let earlier = self.tenants(&machine.id).filter(|other| other.id <= it.id);
            let siblings = earlier.filter(|other| (&other.job, &other.group) == (&it.job, &it.group));
            let is_met = suits(machine, group) && (!wants_distinct_hosts(group) || siblings.count() == 1);
            assert!(is_met, "its machine does not meet its constraints: {}", allocation(it));
            self.check_ports(it, group, machine);
            self.check_devices(it, group, machine);
            self.check_kept_room(it, machine);
        }
    }

    /// Whether `failed` is of another job than `job`, and of a higher priority than its `version`.
    fn outranks(&self, failed: &Allocation, job: &fleetcore::JobId, version: u64) -> bool {
        let priority = |job, version| {
            let job = self.state.jobs.either(job).next()?;
            Some(self.specs.get(&(job.create_index, version))?.priority)
        };
        failed.job != *job && priority(&failed.job, failed.job_version) > priority(job, version)
    }

    /// A healthy allocation that has crashed keeps its room against lower priorities.
    fn check_kept_room(&self, placed: &Allocation, machine: &Machine) {
        let has_waited = |it: &&Allocation| {
            awaits_rescheduling(it) && self.state.allocations.was(&it.id).is_some_and(awaits_rescheduling)
        };
        // An earlier machine may have had the same id.
        let is_here = |it: &&Allocation| it.machine == machine.id && it.create_index >= machine.create_index;
        let crashed = self.state.allocations.values().filter(is_here).filter(has_waited);
        // Others of this turn may have a priority that entitles them to it.
        let is_last = self.tenants(&machine.id).all(|it| it.id <= placed.id);
        for it in crashed.filter(|it| is_last && it.health == Health::Healthy) {
            let keeps =
                self.outranks(it, &placed.job, placed.job_version) && self.group_of(it).reschedule.unlimited;
            let (wanted, taken) = (needs(self.group_of(it)), needs(self.group_of(placed)));
            let (capacity, reserved) = (amounts(machine.profile.capacity), amounts(machine.profile.reserved));
            let used = self.used(&machine.id);
            // Nothing is kept of the room that it has made itself: by evictions, or as a system job's update.
            let own = placed
                .previous
                .filter(|_| self.job_of(placed).is_some_and(|it| it.job_type.is_per_machine()));
            let makes_room = placed
                .preempted
                .iter()
                .chain(&own)
                .any(|id| self.state.allocations.was(id).is_some_and(Allocation::is_live));
            let could_return = !makes_room
                && suits(machine, self.group_of(it))
                && (0..3)
                    .all(|kind| used[kind] - taken[kind] + reserved[kind] + wanted[kind] <= capacity[kind]);
            assert!(
                !keeps || !could_return || self.holds(machine, wanted),
                "it takes the room of {}: {}",
                it.id,
                allocation(placed)
            );
        }
    }

    /// Whether an allocation of another job has failed there, which may keep its room.
    pub(super) fn may_keep_room(&self, machine: &Machine, job: &fleetcore::JobId) -> bool {
        let mut failed = self.state.allocations.now_and_before().filter(|it| awaits_rescheduling(it));
        let versions = || 0..=self.state.jobs.get(job).map_or(0, |it| it.version);
        failed.any(|it| it.machine == machine.id && versions().any(|version| self.outranks(it, job, version)))
    }

    fn check_ports(&self, placed: &Allocation, group: &Group, machine: &Machine) {
        let profile = &machine.profile;
        for request in group.ports() {
            let is_right = placed.port(&request.label).is_some_and(|port| match request.value {
                0 => (profile.min_dynamic_port..=profile.max_dynamic_port).contains(&port),
                fixed => port == fixed,
            });
            let is_there =
                |it: &&fleetcore::Port| Some(&it.address) == address(machine, &request.host_network);
            let is_right =
                is_right && placed.ports.iter().filter(is_there).any(|it| it.label == request.label);
            assert!(is_right, "it lacks the port that it asked for: {}", allocation(placed));
        }
        let mut taken = BTreeSet::new();
        for port in self.tenants(&machine.id).flat_map(|it| &it.ports) {
            let is_free =
                !profile.reserved_ports.contains(&port.value) && taken.insert((&port.address, port.value));
            assert!(is_free, "port {} is given twice: {}", port.value, allocation(placed));
        }
    }

    /// A machine that one more allocation of the group would fit.
    pub(super) fn room_for(
        &self,
        job: &fleetcore::JobId,
        group: &Group,
        wave: Option<&WaveProgress>,
    ) -> Option<&Machine> {
        let is_within =
            |it: &&Machine| wave.is_none_or(|wave| it.profile.attributes.get("zone") == wave.value.as_ref());
        let open = self.state.machines.values().filter(|it| takes_allocations(it));
        open.filter(is_within).find(|machine| self.fits_beside(job, group, machine, &|_| true))
    }

    /// Whether the group fits the machine once `own` has stopped there, and all that the job can evict at will.
    pub(super) fn has_room(
        &self,
        job: &JobSummary,
        group: &Group,
        machine: &Machine,
        own: Option<&Allocation>,
    ) -> bool {
        let stays = |it: &Allocation| own.is_none_or(|own| own.id != it.id) && !self.is_at_mercy_of(it, job);
        self.fits_beside(&job.id, group, machine, &stays)
    }

    /// Whether one more allocation of the group would fit beside those on the machine that stay.
    pub(super) fn fits_beside(
        &self,
        job: &fleetcore::JobId,
        group: &Group,
        machine: &Machine,
        stays: &dyn Fn(&Allocation) -> bool,
    ) -> bool {
        let (profile, tenants) =
            (&machine.profile, Vec::from_iter(self.tenants(&machine.id).filter(|it| stays(it))));
        let held = || tenants.iter().flat_map(|it| &it.ports);
        let mut taken: BTreeSet<u16> =
            held().map(|it| it.value).chain(profile.reserved_ports.iter().copied()).collect();
        let (dynamic, fixed): (Vec<_>, Vec<_>) = group.ports().partition(|it| it.value == 0);
        let has_ports = fixed.into_iter().all(|port| {
            taken.insert(port.value);
            !held()
                .any(|it| it.value == port.value && Some(&it.address) == address(machine, &port.host_network))
        }) && {
            let range = profile.min_dynamic_port..=profile.max_dynamic_port;
            range.filter(|port| !taken.contains(port)).take(dynamic.len()).count() == dynamic.len()
        };
        let has_sibling = tenants.iter().any(|it| it.job == *job && it.group == group.name);
        let (capacity, reserved) = (amounts(profile.capacity), amounts(profile.reserved));
        let used = |kind: usize| tenants.iter().map(|it| needs(self.group_of(it))[kind]).sum::<u64>();
        has_ports
            && (0..3).all(|kind| used(kind) + reserved[kind] + needs(group)[kind] <= capacity[kind])
            && !(has_sibling && wants_distinct_hosts(group))
            && suits(machine, group)
            && has_free_devices(machine, group, &tenants)
            && !self.may_keep_room(machine, job)
    }

    /// The counts that listings give must be those of the live allocations.
    pub(super) fn check_tallies(&self, records: &[EventKind]) {
        for record in records {
            match record {
                EventKind::Machine(it) => {
                    let expected = (self.used(&it.id), self.tenants(&it.id).count());
                    assert_eq!(
                        (amounts(it.used), it.allocations as usize),
                        expected,
                        "the load of {}",
                        it.id
                    );
                }
                EventKind::Job(job) => {
                    let live = self.state.live().filter(|it| it.job == job.id).count();
                    assert_eq!(job.allocations as usize, live, "the live allocations of job {}", job.id);
                    let own = || {
                        self.state
                            .allocations
                            .values()
                            .filter(|it| self.job_of(it).is_some_and(|of| of.id == job.id))
                    };
                    let completed = own().filter(|it| job.job_type.finishes() && has_finished(it)).count();
                    let failed = own().filter(|it| awaits_rescheduling(it)).count();
                    assert_eq!(
                        (job.completed as usize, job.failed as usize),
                        (completed, failed),
                        "the ends of job {}",
                        job.id
                    );
                    self.check_family(job);
                }
                _ => {}
            }
        }
    }
}

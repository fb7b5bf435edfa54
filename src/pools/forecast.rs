//! What a machine of each type in each zone would offer.
//!
//! A sample of the same type is believed. Without one, the size comes from the instance type, and
//! the rest from a sample of another type or else from the pool's spec and the broker. What nobody
//! knows is taken to suffice, so that one machine is started and tells.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Pools;
use super::demand::Demand;
use crate::fit::{PortNeed, Requirements};
use crate::model::instance_type::arch_or_default;
use crate::model::{
    AssignedDevice, Capacity, ConstraintKey, Device, InstanceType, MachineConstraints, MachineId, PoolSpec,
    Profile, Result,
};
use crate::store::{MachineRecord, PoolRecord, Sample, Store};

/// Stands for an amount that nobody knows.
pub(super) const PLENTY: u64 = 1 << 40;
const PLENTY_OF_CORES: u32 = 1 << 20;
/// What a core counts for if neither its type nor a machine says.
const MHZ_PER_CORE: u64 = 1000;
/// Stands for the id and the unique attributes of a machine that does not exist.
const UNNAMED: &str = "(new machine)";

/// One kind of machine in one zone.
#[derive(Clone)]
pub(super) struct Shape {
    /// Empty if the broker lists no types.
    pub instance_type: String,
    /// Empty if the broker has no zones.
    pub zone: String,
    pub cost: u64,
    /// Whether it failed lately.
    pub is_avoided: bool,
    pub id: MachineId,
    /// Without what the system jobs take.
    pub profile: Arc<Profile>,
    /// How many thousandths of each device they take.
    pub devices_taken: BTreeMap<String, u64>,
    /// How many dynamic ports they take, besides the profile's reserved ones.
    pub ports_taken: usize,
    /// Whether only work that needs devices may ask for it.
    pub is_for_devices: bool,
    /// For each group of a system job that suits it, whether it has room.
    pub holds_systems: Vec<Option<bool>>,
}

impl Shape {
    /// Its cost when choosing. One that failed lately counts double: enough to try its neighbours,
    /// and too little for a fault that all types share to lead up the list of prices.
    pub(super) fn price(&self) -> u128 {
        u128::from(self.cost) << u32::from(self.is_avoided)
    }

    /// How many numbers of its dynamic range these ports take. A static port may lie in that range too.
    pub(super) fn count_in_range(&self, ports: &[PortNeed]) -> usize {
        let range = self.profile.min_dynamic_port..=self.profile.max_dynamic_port;
        let is_on_offer = |port| range.contains(port) && !self.profile.reserved_ports.contains(port);
        ports.iter().filter(|it| it.value == 0 || is_on_offer(&it.value)).count()
    }
}

pub(super) struct Forecast<'a> {
    pool: &'a PoolRecord,
    /// With their fallbacks.
    constraints: MachineConstraints,
    types: &'a [InstanceType],
    /// What to expect before there is a sample.
    expected: Profile,
    /// The groups that every machine gets if it suits them, each with its count.
    systems: Vec<(Requirements, u32)>,
    pub needs_devices: bool,
}

fn systems_in(store: &Store, pool: &str) -> Vec<(Requirements, u32)> {
    let versions = store.per_machine_jobs().iter().map(|job| store.current_version(*job));
    let versions = versions.filter(|it| !it.stopped && it.spec.node_pool == pool);
    let groups = versions.flat_map(|version| version.spec.groups.iter().map(move |group| (version, group)));
    groups
        .filter_map(|(version, group)| Some((Requirements::new(version, &group.name, None)?, group.count)))
        .collect()
}

pub(super) fn take_devices(taken: &mut BTreeMap<String, u64>, devices: Vec<AssignedDevice>) {
    for device in devices {
        *taken.entry(device.id).or_default() += u64::from(device.share);
    }
}

/// The pool's constraints, confined to these zones if there are any.
pub(super) fn in_zones(spec: &PoolSpec, zones: &[String]) -> Result<MachineConstraints> {
    match zones.join(",").as_str() {
        "" => Ok(spec.constraints.clone()),
        zones => spec.constraints.clone().with(ConstraintKey::Zones, zones),
    }
}

impl Pools {
    pub(super) fn forecast<'a>(
        &'a self,
        store: &Store,
        pool: &'a PoolRecord,
        demand: &Demand,
    ) -> Result<Forecast<'a>> {
        let systems = systems_in(store, &pool.spec.name);
        let all = || demand.needs.iter().map(|it| &it.requirements).chain(systems.iter().map(|(it, _)| it));
        let (given, mut expected) = (&pool.spec.profile, self.setup.profile.clone().unwrap_or_default());
        if !given.drivers.is_empty() {
            expected.drivers.clone_from(&given.drivers);
        } else if expected.drivers.is_empty() {
            expected.drivers =
                all().flat_map(|it| &it.group().tasks).map(|task| task.driver.clone()).collect();
        }
        for requirements in all() {
            requirements.suppose_supplies(&mut expected);
        }
        let either = |given, usual| if given > 0 { given } else { usual };
        expected.capacity = Capacity::new(
            either(given.capacity.cpu_mhz, expected.capacity.cpu_mhz),
            either(given.capacity.memory_mib, expected.capacity.memory_mib),
            either(given.capacity.disk_mib, expected.capacity.disk_mib),
        );
        let expected = given.applied_to(expected, &pool.spec.name);
        Ok(Forecast {
            pool,
            constraints: self.setup.admission.with_fallbacks(&pool.spec.constraints)?,
            types: &self.offerings.types,
            expected,
            needs_devices: demand.needs.iter().any(|it| it.requirements.needs_devices()),
            systems,
        })
    }

    /// Every shape that the pool may start, cheapest first; or why there is none.
    pub(super) fn shapes_for_sale(&self, forecast: &Forecast) -> Result<Vec<Shape>, String> {
        let (spec, constraints) = (&forecast.pool.spec, &forecast.constraints);
        let allowed = if spec.zones.is_empty() { constraints.zones() } else { &spec.zones };
        let is_allowed = |zone: &&str| allowed.is_empty() || allowed.iter().any(|it| it == zone);
        let available = self.offerings.zones.iter().filter(|(_, is_available)| **is_available);
        let zones: Vec<&str> = match self.offerings.zones.is_empty() {
            true => vec![""],
            false => available.map(|(name, _)| name.as_str()).filter(is_allowed).collect(),
        };
        if zones.is_empty() {
            return Err("none of the pool's zones is available".into());
        }
        if forecast.types.is_empty() {
            let kind = constraints.instance_type().unwrap_or_default();
            return Ok(zones.iter().map(|zone| forecast.shape(kind, zone)).collect());
        }
        let has = |kind: &InstanceType, zone: &str| zone.is_empty() || kind.is_offered_in(zone);
        let offered = forecast.types.iter().filter(|kind| zones.iter().any(|zone| has(kind, zone)));
        // Work that needs devices asks for the types that have them.
        let offered =
            Vec::from_iter(offered.map(|kind| match forecast.needs_devices && !kind.devices.is_empty() {
                true => Cow::Owned(InstanceType { required_tags: Vec::new(), ..kind.clone() }),
                false => Cow::Borrowed(kind),
            }));
        let types = InstanceType::matching(offered.iter().map(Cow::as_ref), &self.setup.region, constraints);
        let mut shapes = Vec::new();
        for kind in types.map_err(|error| error.to_string())? {
            let is_for_devices = !kind.devices.is_empty()
                && forecast.find(&kind.name).is_some_and(|it| !it.satisfies(constraints));
            let zones = zones.iter().filter(|zone| has(kind, zone));
            shapes.extend(
                zones.map(|zone| Shape { is_for_devices, ..forecast.shape_of(&kind.name, Some(kind), zone) }),
            );
        }
        keep_those_with_room_for_systems(&mut shapes);
        Ok(shapes)
    }
}

/// A system job that no ordinary type has room for rules none out.
fn keep_those_with_room_for_systems(shapes: &mut Vec<Shape>) {
    let ordinary = || shapes.iter().filter(|it| !it.is_for_devices);
    let groups = 0..shapes.first().map_or(0, |it| it.holds_systems.len());
    let served = Vec::from_iter(groups.filter(|at| ordinary().any(|it| it.holds_systems[*at] == Some(true))));
    let misfits = |it: &Shape| served.iter().filter(|at| it.holds_systems[**at] == Some(false)).count();
    let fewest = ordinary().map(misfits).min().unwrap_or(0);
    shapes.retain(|it| it.is_for_devices || misfits(it) == fewest);
}

impl Forecast<'_> {
    pub(super) fn shape(&self, instance_type: &str, zone: &str) -> Shape {
        self.shape_of(instance_type, self.find(instance_type), zone)
    }

    /// The shape with the profile that a machine has reported, and without the dynamic ports that its
    /// system allocations were given.
    pub(super) fn as_reported(&self, store: &Store, shape: Shape, machine: &MachineRecord) -> Shape {
        let profile = machine.profile.clone();
        let dynamic = profile.min_dynamic_port..=profile.max_dynamic_port;
        let mut shape = self.less_systems(Shape { id: machine.name.clone(), profile, ..shape });
        let live = store.load(machine.id).live.keys().map(|id| &store.allocations[*id]);
        for port in live.filter(|it| it.job_type.is_per_machine()).flat_map(|it| &it.ports) {
            if dynamic.contains(port) && !shape.profile.reserved_ports.contains(port) {
                Arc::make_mut(&mut shape.profile).reserved_ports.extend([*port]);
                shape.ports_taken = shape.ports_taken.saturating_sub(1);
            }
        }
        shape
    }

    /// Sets aside what the system jobs take of such a machine.
    fn less_systems(&self, mut shape: Shape) -> Shape {
        shape.devices_taken.clear();
        shape.holds_systems.clear();
        shape.ports_taken = 0;
        for (system, count) in &self.systems {
            let suits = system.objection(&shape.id, &shape.profile).is_none();
            shape.holds_systems.push(suits.then(|| system.takes(&shape.id, &shape.profile).is_some()));
            for _ in 0..*count {
                let devices = system.devices_on(&shape.id, &shape.profile, &shape.devices_taken);
                let Some((takes, devices)) = system.takes(&shape.id, &shape.profile).zip(devices) else {
                    break;
                };
                let profile = Arc::make_mut(&mut shape.profile);
                profile.reserved = profile.reserved.plus(takes);
                let own = system.ports().iter().filter(|it| it.is_exclusive() && it.network.is_empty());
                profile.reserved_ports.extend(own.map(|it| it.value));
                shape.ports_taken += shape.count_in_range(system.ports());
                take_devices(&mut shape.devices_taken, devices);
            }
        }
        shape
    }

    fn find(&self, instance_type: &str) -> Option<&InstanceType> {
        self.types.iter().find(|kind| kind.name == instance_type)
    }

    fn shape_of(&self, name: &str, kind: Option<&InstanceType>, zone: &str) -> Shape {
        // Without a list of types, the broker's choice is the one type that there is.
        let is_same = |it: &Sample| self.types.is_empty() || it.instance_type == name;
        let likeness = |it: &&Sample| {
            (is_same(it), it.zone == zone, !is_same(it) as u64 * it.profile.capacity.memory_mib, it.machine)
        };
        let sample = self.pool.samples.iter().max_by_key(likeness);
        let mut profile = Profile::clone(sample.map_or(&self.expected, |it| &it.profile));
        if !sample.is_some_and(is_same) {
            self.resize(&mut profile, kind, sample);
        }
        let is_from =
            |field: fn(&Sample) -> &String, value: &str| sample.is_some_and(|it| field(it) == value);
        let places = [
            ("zone", zone, is_from(|it| &it.zone, zone)),
            ("instance_type", name, is_from(|it| &it.instance_type, name)),
        ];
        for (key, value, _) in
            places.into_iter().filter(|(_, value, is_known)| !value.is_empty() && !is_known)
        {
            profile.attributes.insert(key.into(), value.into());
        }
        profile.name.clear();
        let labels = profile.attributes.iter_mut().chain(&mut profile.meta);
        for (_, value) in labels.filter(|(key, _)| key.starts_with("unique.")) {
            *value = UNNAMED.into();
        }
        let mut avoided = self.pool.failures.avoided.iter();
        self.less_systems(Shape {
            devices_taken: BTreeMap::new(),
            ports_taken: 0,
            is_for_devices: false,
            holds_systems: Vec::new(),
            instance_type: name.into(),
            zone: zone.into(),
            cost: kind.map_or(0, |kind| kind.cost),
            is_avoided: avoided
                .any(|it| (it.0 == name || kind.is_none()) && (it.1.is_empty() || it.1 == zone)),
            id: UNNAMED.into(),
            profile: Arc::new(profile),
        })
    }

    /// Gives the profile the size of the type, and the attributes that follow from that. If `sample`,
    /// of another type, had less memory than its own type promised, this one falls as far short.
    fn resize(&self, profile: &mut Profile, kind: Option<&InstanceType>, sample: Option<&Sample>) {
        let (usual, wants) = (profile.capacity, &self.constraints);
        let known = |amount: u64| (amount > 0).then_some(amount);
        let per_core = usual.cpu_mhz.checked_div(profile.cores.into()).and_then(known);
        let disk_mib = wants.root_disk_mib().filter(|_| sample.is_none());
        let disk_mib = disk_mib.or(kind.and_then(|kind| kind.root_disk_mib)).or(known(usual.disk_mib));
        let (cores, cpu_mhz, memory_mib) = match kind {
            Some(kind) => {
                let promised = sample.and_then(|it| self.find(&it.instance_type));
                let scaled = |amount: u64, had: u64, of: fn(&InstanceType) -> u64| {
                    let promised = promised.map(of).filter(|promised| *promised > had);
                    promised.map_or(amount, |promised| amount.saturating_mul(had) / promised)
                };
                let cpu_mhz = known(kind.cpu_mhz).map(|mhz| scaled(mhz, usual.cpu_mhz, |it| it.cpu_mhz));
                let by_cores = known(kind.cores.saturating_mul(per_core.unwrap_or(MHZ_PER_CORE)));
                let memory_mib =
                    known(kind.memory_mib).map(|mib| scaled(mib, usual.memory_mib, |it| it.memory_mib));
                (known(kind.cores), cpu_mhz.or(by_cores), memory_mib)
            }
            None => {
                let cores = known(profile.cores.into()).max(wants.cores());
                let by_cores = cores.zip(per_core).map(|(cores, mhz)| cores.saturating_mul(mhz));
                let memory_mib = known(usual.memory_mib).map(|mib| mib.max(wants.memory_mib().unwrap_or(0)));
                (cores, known(usual.cpu_mhz).max(by_cores), memory_mib)
            }
        };
        let [cpu, memory, disk] = [cpu_mhz, memory_mib, disk_mib].map(|amount| amount.unwrap_or(PLENTY));
        profile.capacity = Capacity::new(cpu, memory, disk);
        profile.cores = cores.and_then(|cores| cores.try_into().ok()).unwrap_or(PLENTY_OF_CORES);
        let listed = kind.map(|kind| &kind.devices).filter(|it| !it.is_empty());
        let devices = listed.unwrap_or(&self.pool.spec.profile.devices);
        if sample.is_some() || !devices.is_empty() {
            profile.devices = Device::renumbered(devices);
        }
        let attributes = [
            ("cpu.arch", kind.map(|kind| arch_or_default(&kind.arch)).or(wants.arch()).map(Into::into)),
            ("cpu.numcores", cores.map(|cores| cores.to_string())),
            ("cpu.totalcompute", cpu_mhz.map(|mhz| mhz.to_string())),
            ("memory.totalbytes", memory_mib.map(|mib| mib.saturating_mul(1 << 20).to_string())),
        ];
        for (key, value) in attributes {
            if let Some(value) = value.filter(|_| sample.is_none() || profile.attributes.contains_key(key)) {
                profile.attributes.insert(key.into(), value);
            }
        }
    }
}

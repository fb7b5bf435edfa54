//! Packs blocked allocations into the machines that are coming, and into as few new ones as it takes.

use std::collections::{BTreeMap, BTreeSet};

use super::demand::{Demand, Need};
use super::forecast::{PLENTY, Shape, take_devices};
use crate::fit::{PortNeed, demand};
use crate::model::Capacity;
use crate::model::job::Spread;
use crate::store::{JobKey, MachineKey};

/// How many types a new machine may fall back through, its first choice included.
const TYPES_PER_MACHINE: usize = 5;

/// A machine without allocations, and those that it is meant for.
#[derive(Clone, Default)]
pub(super) struct Bin {
    /// None for one that is to be added.
    pub machine: Option<MachineKey>,
    shape: usize,
    /// How many allocations of each need.
    contents: BTreeMap<usize, u32>,
    used: Capacity,
    /// By host network.
    static_ports: BTreeSet<(String, u16)>,
    /// How many thousandths of each device are taken.
    devices: BTreeMap<String, u64>,
    /// How many numbers of the dynamic range are taken.
    ports: usize,
    /// Whether its zone was chosen for a spread.
    pub is_spread: bool,
}

/// Where one need can go in one zone.
#[derive(Default)]
struct Lane {
    /// The shapes for sale that take it, each with how many allocations it holds.
    offers: Vec<(usize, u32)>,
    /// A shape that shows the zone's attributes.
    example: usize,
    /// The bins that may have room, and the new ones that may still grow. The next is the last.
    open: Vec<usize>,
    growing: Vec<usize>,
}

pub(super) struct Packing {
    demand: Demand,
    /// First those for sale, cheapest first; then one for each machine that exists.
    shapes: Vec<Shape>,
    for_sale: usize,
    pub bins: Vec<Bin>,
    /// How many more machines the pool may have.
    pub headroom: u32,
    /// How many of the pool's machines each zone has, or will.
    population: BTreeMap<String, u32>,
    /// Why each need that is left over is, in words.
    pub problems: Vec<String>,
    /// How many allocations only the maximum keeps from a machine.
    pub crowded_out: u32,
}

fn dynamic_ports(shape: &Shape) -> usize {
    let profile = &shape.profile;
    let range = profile.min_dynamic_port..=profile.max_dynamic_port;
    let reserved = profile.reserved_ports.iter().filter(|port| range.contains(port)).count();
    range.len().saturating_sub(reserved + shape.ports_taken)
}

fn times(takes: Capacity, count: u32) -> Capacity {
    let all = |amount: u64| amount.saturating_mul(count.into());
    Capacity::new(all(takes.cpu_mhz), all(takes.memory_mib), all(takes.disk_mib))
}

impl Need {
    /// How many of its allocations an empty machine of this shape holds; none for zero.
    fn fits_on(&self, shape: &Shape) -> Option<u32> {
        let (takes, usable) = (self.requirements.takes(&shape.id, &shape.profile)?, shape.profile.usable());
        let ports = self.requirements.ports();
        if dynamic_ports(shape) < shape.count_in_range(ports) {
            return None;
        }
        let bounds = [
            usable.cpu_mhz.checked_div(takes.cpu_mhz),
            usable.memory_mib.checked_div(takes.memory_mib),
            usable.disk_mib.checked_div(takes.disk_mib),
            dynamic_ports(shape).checked_div(shape.count_in_range(ports)).map(|count| count as u64),
            ports.iter().any(PortNeed::is_exclusive).then_some(1),
            self.limits.iter().map(|(_, limit)| u64::from(*limit)).min(),
        ];
        let most = bounds.into_iter().flatten().fold(u32::MAX.into(), u64::min).max(1) as u32;
        match self.requirements.needs_devices() {
            true => {
                Some(self.take_devices(shape, &mut shape.devices_taken.clone(), most)).filter(|it| *it > 0)
            }
            false => (!shape.is_for_devices).then_some(most),
        }
    }

    /// Adds the devices of up to `most` allocations to those that are `taken`, and says how many got theirs.
    fn take_devices(&self, shape: &Shape, taken: &mut BTreeMap<String, u64>, most: u32) -> u32 {
        if !self.requirements.needs_devices() {
            return most;
        }
        for served in 0..most {
            let Some(devices) = self.requirements.devices_on(&shape.id, &shape.profile, taken) else {
                return served;
            };
            take_devices(taken, devices);
        }
        most
    }

    fn static_ports(&self) -> impl Iterator<Item = (String, u16)> {
        self.requirements
            .ports()
            .iter()
            .filter(|it| it.is_exclusive())
            .map(|it| (it.network.clone(), it.value))
    }
}

impl Packing {
    pub(super) fn new(
        demand: Demand,
        shapes: Vec<Shape>,
        headroom: u32,
        population: BTreeMap<String, u32>,
    ) -> Self {
        let (for_sale, bins, problems) = (shapes.len(), Vec::new(), Vec::new());
        Self { demand, shapes, for_sale, bins, headroom, population, problems, crowded_out: 0 }
    }

    pub(super) fn shape(&self, bin: &Bin) -> &Shape {
        &self.shapes[bin.shape]
    }

    /// Adds a machine that exists, and gives it what it was meant for, as far as that is still
    /// blocked and fits. Packing the same work again therefore asks for no more machines.
    pub(super) fn count_on(&mut self, machine: MachineKey, shape: Shape, shares: &[(JobKey, String, u32)]) {
        let bin = self.bins.len();
        let devices = shape.devices_taken.clone();
        self.bins.push(Bin { machine: Some(machine), shape: self.shapes.len(), devices, ..Bin::default() });
        self.shapes.push(shape);
        for (job, group, count) in shares {
            let is_meant =
                |it: &Need| it.job == *job && it.requirements.group().name == *group && it.left > 0;
            if let Some(need) = self.demand.needs.iter().position(is_meant) {
                let count = self.demand.needs[need].left.min(*count);
                for _ in 0..count {
                    if !self.put(need, bin) {
                        break;
                    }
                }
            }
        }
    }

    pub(super) fn shares(&self, bin: &Bin) -> Vec<(JobKey, String, u32)> {
        let needs = bin.contents.iter().map(|(need, count)| (&self.demand.needs[*need], *count));
        needs.map(|(need, count)| (need.job, need.requirements.group().name.clone(), count)).collect()
    }

    /// Finds a place for all that can have one. `maximum` is for messages.
    pub(super) fn pack(&mut self, maximum: u32) {
        for need in 0..self.demand.needs.len() {
            if self.demand.needs[need].left == 0 {
                continue;
            }
            let mut lanes = self.lanes(need);
            while self.demand.needs[need].left > 0 && self.place_one(need, &mut lanes) {}
            let Need { left, label, .. } = &self.demand.needs[need];
            if *left > 0 && self.for_sale > 0 {
                let is_possible = self.best_offer(need, lanes.iter(), 1).is_some();
                let why = match is_possible {
                    true => format!("the pool is at its maximum of {maximum}"),
                    false => self.obstacle(need),
                };
                self.problems.push(format!("{label} has {left} unplaced: {why}"));
                self.crowded_out = self.crowded_out.saturating_add(if is_possible { *left } else { 0 });
            }
        }
    }

    /// Adds one of the cheapest machines, for no work. It says whether it could.
    pub(super) fn add_spare(&mut self) -> bool {
        let rank = |at: &usize| {
            let shape = &self.shapes[*at];
            (shape.price(), shape.is_avoided, self.population.get(&shape.zone))
        };
        let shape = (0..self.for_sale)
            .filter(|at| !self.shapes[*at].is_for_devices)
            .min_by_key(rank)
            .filter(|_| self.headroom > 0);
        shape.map(|shape| self.open(shape)).is_some()
    }

    fn open(&mut self, shape: usize) -> usize {
        self.headroom -= 1;
        *self.population.entry(self.shapes[shape].zone.clone()).or_default() += 1;
        self.bins.push(Bin { shape, devices: self.shapes[shape].devices_taken.clone(), ..Bin::default() });
        self.bins.len() - 1
    }

    fn lanes(&self, need: usize) -> Vec<Lane> {
        let mut lanes: BTreeMap<&str, Lane> = BTreeMap::new();
        let new = |example| Lane { example, ..Lane::default() };
        for (at, shape) in self.shapes[..self.for_sale].iter().enumerate() {
            if let Some(holds) = self.demand.needs[need].fits_on(shape) {
                lanes.entry(&shape.zone).or_insert_with(|| new(at)).offers.push((at, holds));
            }
        }
        for (at, bin) in self.bins.iter().enumerate().rev() {
            let lane = lanes.entry(&self.shape(bin).zone).or_insert_with(|| new(bin.shape));
            lane.open.push(at);
            if bin.machine.is_none() {
                lane.growing.push(at);
            }
        }
        lanes.into_values().collect()
    }

    /// How much the need's spreads want another allocation in the lane.
    fn pull(&self, need: &Need, lane: &Lane) -> i64 {
        let score = |(tally, spread): &(usize, Spread)| {
            let tally = &self.demand.tallies[*tally];
            let Some(value) = tally.value(&self.shapes[lane.example], usize::MAX) else {
                return i32::MIN.into();
            };
            let named = spread.targets.iter().find(|it| it.value == value).map(|it| it.percent);
            let others = || 100u32.saturating_sub(spread.targets.iter().map(|it| it.percent).sum());
            // How full the value would be. One that should have nothing is full beyond measure.
            let after = (i64::from(tally.count(&value)) + 1) * 10_000;
            let fullness = after.checked_div(named.unwrap_or_else(others).into()).unwrap_or(1 << 40);
            -fullness * i64::from(spread.weight)
        };
        need.spreads.iter().map(score).fold(0, i64::saturating_add)
    }

    /// Whether the need's spreads tell the lanes apart.
    fn is_spread(&self, need: &Need, lanes: &[Lane]) -> bool {
        need.spreads.iter().any(|(tally, _)| {
            let value = |lane: &Lane| self.demand.tallies[*tally].value(&self.shapes[lane.example], 0);
            lanes.iter().any(|lane| value(lane) != value(&lanes[0]))
        })
    }

    /// Tries the zones that spreads want most, then the others: a machine with room, a new one, or
    /// at the maximum a larger type for a new one.
    fn place_one(&mut self, need: usize, lanes: &mut [Lane]) -> bool {
        let it = &self.demand.needs[need];
        let is_spread = self.is_spread(it, lanes);
        let share = if is_spread { it.left.div_ceil(lanes.len() as u32) } else { it.left };
        let pulls: Vec<i64> = lanes.iter().map(|lane| self.pull(it, lane)).collect();
        for pull in BTreeSet::from_iter(&pulls).into_iter().rev() {
            let tier = lanes.iter_mut().zip(&pulls).filter(|(_, own)| *own == pull);
            let mut tier: Vec<&mut Lane> = tier.map(|(lane, _)| lane).collect();
            let placed = (tier.iter_mut().find_map(|lane| self.fill(need, lane)))
                .or_else(|| self.buy(need, &mut tier, share))
                .or_else(|| tier.iter_mut().find_map(|lane| self.grow(need, lane)));
            if let Some(bin) = placed {
                self.bins[bin].is_spread |= is_spread;
                return true;
            }
        }
        false
    }

    fn fill(&mut self, need: usize, lane: &mut Lane) -> Option<usize> {
        while !self.put(need, *lane.open.last()?) {
            lane.open.pop();
        }
        lane.open.last().copied()
    }

    /// The lane and the shape with the lowest cost for each of `share` allocations.
    fn best_offer<'a>(
        &self,
        need: usize,
        lanes: impl Iterator<Item = &'a Lane>,
        share: u32,
    ) -> Option<(usize, usize)> {
        let offers =
            lanes.enumerate().flat_map(|(lane, it)| it.offers.iter().map(move |offer| (lane, *offer)));
        let allowed =
            offers.filter(|(_, (shape, _))| self.limit_reached(need, *shape, self.bins.len()).is_none());
        let best = allowed.min_by_key(|(_, (at, holds))| {
            let shape = &self.shapes[*at];
            let each = (shape.price() << 32) / u128::from(share.min(*holds));
            (each, shape.price(), shape.is_avoided, self.population.get(&shape.zone), *at)
        });
        best.map(|(lane, (shape, _))| (lane, shape))
    }

    fn buy(&mut self, need: usize, lanes: &mut [&mut Lane], share: u32) -> Option<usize> {
        (self.headroom > 0).then_some(())?;
        let (lane, shape) = self.best_offer(need, lanes.iter().map(|lane| &**lane), share)?;
        let bin = self.open(shape);
        lanes[lane].open.push(bin);
        lanes[lane].growing.push(bin);
        assert!(self.put(need, bin), "a new machine takes what it was chosen for");
        Some(bin)
    }

    fn grow(&mut self, need: usize, lane: &mut Lane) -> Option<usize> {
        loop {
            let bin = *lane.growing.last()?;
            let larger = lane.offers.iter().find_map(|(shape, _)| {
                let moved = self.moved(&self.bins[bin], *shape)?;
                self.room(need, &moved, bin).map(|_| moved)
            });
            if let Some(larger) = larger {
                self.bins[bin] = larger;
                lane.open.push(bin);
                return self.put(need, bin).then_some(bin);
            }
            lane.growing.pop();
        }
    }

    /// The tally that has no room for the need on a machine of this shape and number.
    fn limit_reached(&self, need: usize, shape: usize, number: usize) -> Option<usize> {
        let is_full = |(tally, limit): &&(usize, u32)| {
            let tally = &self.demand.tallies[*tally];
            tally.value(&self.shapes[shape], number).is_none_or(|value| tally.count(&value) >= *limit)
        };
        self.demand.needs[need].limits.iter().find(is_full).map(|(tally, _)| *tally)
    }

    /// What one more allocation of the need would take in the bin, if it has room.
    fn room(&self, need: usize, bin: &Bin, number: usize) -> Option<Capacity> {
        let (it, shape) = (&self.demand.needs[need], self.shape(bin));
        let requirements = &it.requirements;
        let dynamic = bin.ports + shape.count_in_range(requirements.ports());
        let takes = requirements.takes(&shape.id, &shape.profile)?;
        let fits = shape.profile.usable().holds(bin.used.plus(takes))
            && !it.static_ports().any(|port| bin.static_ports.contains(&port))
            && requirements.devices_on(&shape.id, &shape.profile, &bin.devices).is_some()
            && (dynamic == 0 || dynamic <= dynamic_ports(shape))
            && self.limit_reached(need, bin.shape, number).is_none();
        fits.then_some(takes)
    }

    /// Puts one allocation in the bin, if it has room.
    fn put(&mut self, need: usize, number: usize) -> bool {
        let Some(takes) = self.room(need, &self.bins[number], number) else { return false };
        let (it, bin) = (&mut self.demand.needs[need], &mut self.bins[number]);
        it.left -= 1;
        *bin.contents.entry(need).or_default() += 1;
        bin.used = bin.used.plus(takes);
        bin.static_ports.extend(it.static_ports());
        bin.ports += self.shapes[bin.shape].count_in_range(it.requirements.ports());
        it.take_devices(&self.shapes[bin.shape], &mut bin.devices, 1);
        let tallies = it.limits.iter().map(|it| it.0).chain(it.spreads.iter().map(|it| it.0));
        for tally in BTreeSet::from_iter(tallies) {
            let tally = &mut self.demand.tallies[tally];
            if let Some(value) = tally.value(&self.shapes[bin.shape], number) {
                tally.add(value);
            }
        }
        true
    }

    /// The bin in another shape, if that holds its contents and changes nothing that has a limit.
    fn moved(&self, bin: &Bin, shape: usize) -> Option<Bin> {
        let (from, to) = (self.shape(bin), &self.shapes[shape]);
        let (mut used, mut ports, mut devices) = (Capacity::default(), 0, to.devices_taken.clone());
        for (need, count) in bin.contents.iter().map(|(need, count)| (&self.demand.needs[*need], *count)) {
            used = used.plus(times(need.requirements.takes(&to.id, &to.profile)?, count));
            ports += to.count_in_range(need.requirements.ports()) * count as usize;
            (need.take_devices(to, &mut devices, count) == count).then_some(())?;
            let mut limited = need.limits.iter().map(|(tally, _)| &self.demand.tallies[*tally]);
            limited.all(|tally| tally.value(from, 0) == tally.value(to, 0)).then_some(())?;
        }
        let fits = to.profile.usable().holds(used) && ports <= dynamic_ports(to);
        fits.then(|| Bin { shape, used, ports, devices, ..bin.clone() })
    }

    /// The types that would do for a new bin, best first, and the zones in which any of them would.
    pub(super) fn alternatives(&self, bin: &Bin) -> (Vec<String>, Vec<String>) {
        let chosen = self.shape(bin);
        let suits = |at: &usize| self.moved(bin, *at).is_some();
        let others = (0..self.for_sale).filter(|at| {
            let it = &self.shapes[*at];
            it.zone == chosen.zone
                && it.instance_type != chosen.instance_type
                && (chosen.is_for_devices || !it.is_for_devices)
        });
        let others = others.filter(suits).map(|at| &self.shapes[at]);
        let types = std::iter::once(chosen).chain(others).take(TYPES_PER_MACHINE);
        let types: Vec<String> = types.map(|shape| shape.instance_type.clone()).collect();
        let mut zones: BTreeMap<&str, bool> = BTreeMap::new();
        for at in (0..self.for_sale).filter(|at| types.contains(&self.shapes[*at].instance_type)) {
            *zones.entry(&self.shapes[at].zone).or_insert(true) &= suits(&at);
        }
        (types, zones.into_iter().filter(|(_, suits)| *suits).map(|(zone, _)| zone.into()).collect())
    }

    /// Why no new machine could take the need, in words.
    fn obstacle(&self, need: usize) -> String {
        let (it, shapes) = (&self.demand.needs[need], &self.shapes[..self.for_sale]);
        let fitting = shapes.iter().position(|shape| it.fits_on(shape).is_some());
        if let Some(tally) = fitting.and_then(|shape| self.limit_reached(need, shape, self.bins.len())) {
            let attribute = &self.demand.tallies[tally].attribute;
            return format!(
                "distinct_property {attribute:?} would be at its limit on any machine of the pool"
            );
        }
        let objection = |shape: &Shape| it.requirements.objection(&shape.id, &shape.profile);
        let suitable = shapes.iter().filter(|shape| objection(shape).is_none());
        let Some(largest) =
            suitable.max_by_key(|it| (it.profile.usable().memory_mib, it.profile.usable().cpu_mhz))
        else {
            return format!("no machine of the pool would {}", objection(&shapes[0]).unwrap_or_default());
        };
        let (needed, usable) = (demand(it.requirements.group(), &largest.profile), largest.profile.usable());
        let resources = [
            ("MHz of CPU", needed.cpu_mhz, usable.cpu_mhz),
            ("MiB of memory", needed.memory_mib, usable.memory_mib),
            ("MiB of disk", needed.disk_mib, usable.disk_mib),
        ];
        let lacks =
            resources.iter().filter(|(_, needed, has)| needed > has).map(
                |(unit, needed, has)| match needed {
                    PLENTY.. => "it needs whole cores, and machines report no number of cores".into(),
                    _ => format!("it needs {needed} {unit}, and the largest offers {has}"),
                },
            );
        let lacks = lacks.collect::<Vec<_>>().join("; ");
        let lacks = if lacks.is_empty() { "none has enough devices or dynamic ports left" } else { &lacks };
        format!("no instance type can hold it: {lacks}")
    }
}

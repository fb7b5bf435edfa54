//! Placement as docs/reference/placement.md describes it: every machine is scored afresh, with no index.

use std::collections::BTreeMap;

use crate::fit::demand;
use crate::model::job::{Constraint, Group, Operand, Spread};
use crate::model::{AllocationId, Capacity, Job};
use crate::store::{AllocationRecord, JobKey, MachineKey, MachineRecord, Store, VersionKey};

pub(super) struct Scan<'a> {
    store: &'a Store,
    key: JobKey,
    job: &'a Job,
    group: &'a Group,
    live: Vec<&'a AllocationRecord>,
}

fn value(attribute: &str, machine: &MachineRecord) -> Option<String> {
    Operand::new(attribute).on(&machine.name, &machine.profile).map(String::from)
}

fn holds(constraint: &Constraint, machine: &MachineRecord) -> bool {
    constraint.compile().unwrap().holds(&machine.name, &machine.profile)
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        store: &'a Store,
        version: VersionKey,
        group: &str,
        without: Option<AllocationId>,
    ) -> Self {
        let version = &store.versions[version];
        let live = store.allocations.iter().filter(|it| it.is_live() && Some(it.id) != without).collect();
        Self { store, key: version.job, job: &version.spec, group: version.spec.group(group).unwrap(), live }
    }

    pub(super) fn best(&self, avoid: &[MachineKey]) -> Option<MachineKey> {
        let candidates = self.store.machines_by_id().filter(|it| it.is_schedulable());
        let candidates = candidates.filter(|it| self.fits(it) && self.has_ports(it));
        let scored = candidates.map(|it| (self.score(it, avoid), it.id));
        scored.reduce(|best, next| if next.0 > best.0 + 1e-11 { next } else { best }).map(|(_, key)| key)
    }

    pub(super) fn fits(&self, machine: &MachineRecord) -> bool {
        let profile = &machine.profile;
        let in_datacenter = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => profile.datacenter.starts_with(prefix),
            None => *pattern == profile.datacenter,
        };
        let of_tasks = self.group.tasks.iter().flat_map(|task| &task.constraints);
        profile.pool == self.job.node_pool
            && self.job.datacenters.iter().any(in_datacenter)
            && self.group.tasks.iter().all(|task| profile.drivers.contains(&task.driver))
            && self.job.constraints.iter().all(|it| self.passes(it, machine, None))
            && self
                .group
                .constraints
                .iter()
                .chain(of_tasks)
                .all(|it| self.passes(it, machine, Some(self.group)))
            && profile.usable().holds(self.used_after(machine))
    }

    /// The machine of each live allocation of the job, or of one of its groups.
    fn homes(&self, group: Option<&Group>) -> impl Iterator<Item = &'a MachineRecord> {
        let own = self
            .live
            .iter()
            .filter(move |it| it.job == self.key && group.is_none_or(|g| g.name == *it.group));
        own.filter_map(|it| self.store.machines.get(it.machine))
    }

    fn passes(&self, constraint: &Constraint, machine: &MachineRecord, group: Option<&Group>) -> bool {
        match constraint.operator.as_str() {
            "distinct_hosts" => self.homes(group).all(|it| it.id != machine.id),
            "distinct_property" => {
                let here = value(&constraint.attribute, machine);
                let others = self.homes(group).filter(|it| value(&constraint.attribute, it) == here).count();
                here.is_some() && others < constraint.value.parse().unwrap_or(1)
            }
            _ => holds(constraint, machine),
        }
    }

    fn on(&self, machine: MachineKey) -> impl Iterator<Item = &&'a AllocationRecord> {
        self.live.iter().filter(move |it| it.machine == machine)
    }

    fn used_after(&self, machine: &MachineRecord) -> Capacity {
        self.on(machine.id).fold(demand(self.group, &machine.profile), |sum, it| sum.plus(it.takes))
    }

    pub(super) fn is_free(&self, machine: &MachineRecord, port: u16) -> bool {
        !machine.profile.reserved_ports.contains(&port)
            && self.on(machine.id).all(|it| !it.ports.contains(&port))
    }

    fn has_ports(&self, machine: &MachineRecord) -> bool {
        let (dynamic, fixed): (Vec<u16>, Vec<u16>) =
            self.group.ports().map(|it| it.value).partition(|it| *it == 0);
        let range = machine.profile.min_dynamic_port..=machine.profile.max_dynamic_port;
        fixed.iter().all(|port| self.is_free(machine, *port))
            && range.filter(|port| self.is_free(machine, *port) && !fixed.contains(port)).count()
                >= dynamic.len()
    }

    fn score(&self, machine: &MachineRecord, avoid: &[MachineKey]) -> f64 {
        let (used, usable) = (self.used_after(machine), machine.profile.usable());
        let free_cpu = 1.0 - used.cpu_mhz as f64 / usable.cpu_mhz as f64;
        let free_memory = 1.0 - used.memory_mib as f64 / usable.memory_mib as f64;
        let mut scores =
            vec![(20.0 - 10f64.powf(free_cpu) - 10f64.powf(free_memory)).clamp(0.0, 18.0) / 18.0];

        let present = self.homes(Some(self.group)).filter(|it| it.id == machine.id).count();
        if present > 0 {
            scores.push(-(present as f64 + 1.0) / f64::from(self.group.count));
        }
        if avoid.contains(&machine.id) {
            scores.push(-1.0);
        }
        let of_tasks = self.group.tasks.iter().flat_map(|task| &task.affinities);
        let affinities: Vec<_> =
            self.job.affinities.iter().chain(&self.group.affinities).chain(of_tasks).collect();
        if !affinities.is_empty() {
            let matching: i32 =
                affinities.iter().filter(|it| holds(&it.condition, machine)).map(|it| it.weight).sum();
            scores.push(
                f64::from(matching) / f64::from(affinities.iter().map(|it| it.weight.abs()).sum::<i32>()),
            );
        }
        let spreads = self.job.spreads.iter().chain(&self.group.spreads);
        let weights = spreads.clone().map(|it| f64::from(it.weight)).sum();
        let spread: f64 = spreads.map(|it| self.spread(it, weights, machine)).sum();
        if spread.abs() > 1e-11 {
            scores.push(spread);
        }
        scores.iter().sum::<f64>() / scores.len() as f64
    }

    fn spread(&self, spread: &Spread, weights: f64, machine: &MachineRecord) -> f64 {
        let Some(here) = value(&spread.attribute, machine) else { return -1.0 };
        let mut used = BTreeMap::<String, f64>::new();
        for value in self.homes(Some(self.group)).filter_map(|it| value(&spread.attribute, it)) {
            *used.entry(value).or_default() += 1.0;
        }
        let at = |value: &str| used.get(value).copied().unwrap_or(0.0);
        if spread.targets.is_empty() {
            let lo = used.values().copied().fold(f64::MAX, f64::min);
            let hi = used.values().copied().fold(0.0, f64::max);
            return match at(&here) {
                _ if used.is_empty() => 0.0,
                n if n != lo => (lo - n) / lo,
                _ if lo == hi => -1.0,
                _ => (hi - lo) / lo,
            };
        }
        let towards = |percent: u32, value: &str| {
            let want = f64::from(percent * self.group.count) / 100.0;
            (want - at(value) - 1.0) / want * f64::from(spread.weight) / weights
        };
        let remainder = 100 - spread.targets.iter().map(|it| it.percent).sum::<u32>();
        match spread.targets.iter().find(|it| it.value == here).map(|it| it.percent) {
            Some(0) => {
                let others = spread.targets.iter().filter(|it| it.percent > 0);
                others.map(|it| towards(it.percent, &it.value)).fold(-1.0, f64::min)
            }
            None if remainder == 0 => -1.0,
            percent => towards(percent.unwrap_or(remainder), &here),
        }
    }
}

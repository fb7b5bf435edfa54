//! What a group asks of a machine whatever runs there.

use std::collections::BTreeSet;

use super::devices::DeviceFilter;
use crate::model::job::{
    Condition, Constraint, Group, Operand, Patterns, Spread, Task, TaskDevice, VolumeRequest,
};
use crate::model::machine::is_usual_network;
use crate::model::{Job, MachineId, Profile};

/// Whose allocations a distinct rule or a spread counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Job,
    Group,
    /// Those of the group that are not on their way out.
    Staying,
}

/// What a machine must have, beyond its size.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Supplies {
    /// Host volumes, each with whether it is written to.
    pub volumes: Vec<(String, bool)>,
    pub networks: Vec<String>,
    pub devices: Vec<TaskDevice>,
}

/// Each task's requests. One for no device, which version 0.1 may have stored, asks for nothing.
pub(super) fn device_requests(group: &Group) -> impl Iterator<Item = (&Task, TaskDevice)> {
    let all =
        group.tasks.iter().flat_map(|task| task.resources.devices().into_iter().map(move |it| (task, it)));
    all.filter(|(_, it)| it.count > 0)
}

impl Supplies {
    fn of(group: &Group) -> Self {
        let volumes = group.volumes().into_values().filter(VolumeRequest::is_of_host);
        let networks = group.ports().map(|it| &it.host_network).filter(|it| !is_usual_network(it));
        Self {
            volumes: volumes.map(|it| (it.source.clone(), it.is_written())).collect(),
            networks: BTreeSet::from_iter(networks).into_iter().cloned().collect(),
            devices: device_requests(group).map(|(_, it)| it).collect(),
        }
    }

    /// The volume at this position, in words.
    pub(super) fn volume(&self, at: usize) -> String {
        let (source, is_written) = &self.volumes[at];
        format!("{}host volume {source:?}", if *is_written { "writable " } else { "" })
    }
}

/// A `distinct_property` constraint.
#[derive(Clone, PartialEq)]
pub(super) struct Property {
    pub attribute: String,
    pub limit: u32,
    pub scope: Scope,
}

/// The placement settings of a job, a group and its tasks, taken together.
#[derive(Clone, PartialEq)]
pub(super) struct Rules {
    pub pool: String,
    pub datacenters: Vec<String>,
    /// In order, and once each.
    pub drivers: Vec<String>,
    pub constraints: Vec<Constraint>,
    pub properties: Vec<Property>,
    pub affinities: Vec<(Constraint, i32)>,
    pub spreads: Vec<Spread>,
    pub supplies: Supplies,
}

/// The job's constraints, then the group's, then its tasks'.
pub(super) fn constraints<'a>(
    job: &'a Job,
    group: &'a Group,
) -> impl Iterator<Item = (Scope, &'a Constraint)> {
    let of_group = group.constraints.iter().chain(group.tasks.iter().flat_map(|task| &task.constraints));
    job.constraints.iter().map(|it| (Scope::Job, it)).chain(of_group.map(|it| (Scope::Group, it)))
}

impl Rules {
    pub(super) fn of(job: &Job, group: &Group) -> Self {
        let (distinct, plain): (Vec<_>, Vec<_>) =
            constraints(job, group).partition(|(_, it)| it.operator == "distinct_property");
        let properties = distinct.into_iter().map(|(scope, it)| Property {
            attribute: it.attribute.clone(),
            limit: it.value.parse::<u64>().map_or(1, |limit| limit.try_into().unwrap_or(u32::MAX)),
            scope,
        });
        let mut drivers = Vec::from_iter(group.tasks.iter().map(|task| task.driver.clone()));
        drivers.sort_unstable();
        drivers.dedup();
        let of_tasks = group.tasks.iter().flat_map(|task| &task.affinities);
        let affinities = job.affinities.iter().chain(&group.affinities).chain(of_tasks);
        Self {
            pool: job.node_pool.clone(),
            datacenters: job.datacenters.clone(),
            drivers,
            constraints: plain.into_iter().map(|(_, it)| it.clone()).collect(),
            properties: properties.collect(),
            affinities: affinities.map(|it| (it.condition.clone(), it.weight)).collect(),
            spreads: job.spreads.iter().chain(&group.spreads).cloned().collect(),
            supplies: Supplies::of(group),
        }
    }

    /// With one more constraint.
    pub(super) fn within(mut self, constraint: Option<&Constraint>) -> Self {
        self.constraints.extend(constraint.cloned());
        self
    }
}

/// The first rule that a machine fails. Numbers are positions in the lists of [`Rules`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Pool,
    Datacenter,
    Driver(usize),
    Constraint(usize),
    MissingProperty(usize),
    Volume(usize),
    Network(usize),
    Device(usize),
}

/// [`Rules`], compiled. A condition that does not compile holds nowhere.
pub(super) struct Filter {
    pub rules: Rules,
    constraints: Vec<Option<Condition>>,
    affinities: Vec<(Option<Condition>, f64)>,
    properties: Vec<Operand>,
    pub devices: Vec<DeviceFilter>,
    /// The sum of the absolute weights of all affinities, the devices' included.
    weights: f64,
}

impl Filter {
    pub(super) fn new(rules: Rules) -> Self {
        let of_devices = rules.supplies.devices.iter().flat_map(|it| &it.affinities).map(|it| it.weight);
        let weights = rules.affinities.iter().map(|(_, weight)| *weight).chain(of_devices);
        let total: f64 = weights.map(|weight| f64::from(weight).abs()).sum();
        let share = |weight: i32| f64::from(weight) / total.max(1.0);
        let mut patterns = Patterns::default();
        let devices = rules.supplies.devices.iter().map(|it| DeviceFilter::new(it, &mut patterns)).collect();
        let mut compile = |it: &Constraint| it.compile_with(&mut patterns).ok();
        Self {
            devices,
            weights: total,
            constraints: rules.constraints.iter().map(&mut compile).collect(),
            affinities: rules.affinities.iter().map(|(it, weight)| (compile(it), share(*weight))).collect(),
            properties: rules.properties.iter().map(|it| Operand::new(&it.attribute)).collect(),
            rules,
        }
    }

    pub(super) fn obstacle(&self, id: &MachineId, profile: &Profile) -> Option<Obstacle> {
        if profile.pool != self.rules.pool {
            return Some(Obstacle::Pool);
        }
        if !self.rules.datacenters.iter().any(|pattern| glob_matches(pattern, &profile.datacenter)) {
            return Some(Obstacle::Datacenter);
        }
        let driver = self.rules.drivers.iter().position(|driver| !profile.drivers.contains(driver));
        let constraint = || self.constraints.iter().position(|it| !holds(it.as_ref(), id, profile));
        let property = || self.properties.iter().position(|it| it.on(id, profile).is_none());
        (driver.map(Obstacle::Driver))
            .or_else(|| constraint().map(Obstacle::Constraint))
            .or_else(|| property().map(Obstacle::MissingProperty))
            .or_else(|| self.missing_supply(id, profile))
    }

    fn missing_supply(&self, id: &MachineId, profile: &Profile) -> Option<Obstacle> {
        let Supplies { volumes, networks, .. } = &self.rules.supplies;
        let lacks = |(source, is_written): &(String, bool)| {
            profile.volumes.get(source).is_none_or(|volume| volume.read_only && *is_written)
        };
        let network = || networks.iter().position(|it| profile.address_on(id, it).is_none());
        let device = || self.devices.iter().position(|it| !it.is_offered_by(profile));
        (volumes.iter().position(lacks).map(Obstacle::Volume))
            .or_else(|| network().map(Obstacle::Network))
            .or_else(|| device().map(Obstacle::Device))
    }

    pub(super) fn has_affinities(&self) -> bool {
        self.weights > 0.0
    }

    /// From -1 to 1.
    pub(super) fn affinity(&self, id: &MachineId, profile: &Profile) -> f64 {
        let own =
            self.affinities.iter().filter(|(it, _)| holds(it.as_ref(), id, profile)).map(|(_, share)| *share);
        let of_devices = self.devices.iter().filter(|it| !it.request.affinities.is_empty());
        own.chain(of_devices.filter_map(|it| Some(it.best_weight(profile)? as f64 / self.weights.max(1.0))))
            .sum()
    }
}

fn holds(condition: Option<&Condition>, id: &MachineId, profile: &Profile) -> bool {
    condition.is_some_and(|condition| condition.holds(id, profile))
}

/// `*` matches any run of characters.
pub(super) fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.is_some_and(|text| {
        middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
    })
}

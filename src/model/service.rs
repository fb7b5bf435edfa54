//! The service catalog's entries.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::environment::Allowance;
use super::job::{Group, Service, Task};
use super::{AllocationId, Assignment, CheckState, CheckStatus, Health, JobId, MachineId};

/// How much references may put into the services of one allocation.
const MAX_INSERTED_BYTES: usize = 1 << 20;

/// One `service` block of one allocation, interpolated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ServiceInstance {
    /// What tells it from every other instance in the fleet.
    pub id: String,
    /// The service's name within its job's namespace.
    pub name: String,
    /// Its `canary_tags` while the allocation is a canary that has some, and else its `tags`.
    pub tags: Vec<String>,
    /// Likewise its `canary_meta` or `meta`.
    pub meta: BTreeMap<String, String>,
    /// Where it is reached.
    pub address: String,
    /// Its port there; zero if it has none.
    pub port: u16,
    /// `consul` or `nomad`, as the job wrote. Both are in the one catalog.
    pub provider: String,
    /// Its job.
    pub job: JobId,
    /// Its allocation.
    pub allocation: AllocationId,
    /// The task that declares it; empty if the group does.
    pub task: String,
    /// Where it runs.
    pub machine: MachineId,
    /// That machine's datacenter.
    pub datacenter: String,
    /// Whether its allocation is a canary that awaits promotion.
    pub canary: bool,
    /// The worst state of its checks; `passing` if it has none.
    pub status: CheckStatus,
    /// Its checks.
    pub checks: Vec<CheckState>,
}

/// A name in the catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ServiceSummary {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Every tag that one of its instances has, sorted.
    pub tags: Vec<String>,
}

/// An instance that has left the catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RemovedService {
    /// The instance's id.
    pub id: String,
    /// Its namespace.
    pub namespace: String,
    /// Its service's name.
    pub name: String,
    /// Its allocation.
    pub allocation: AllocationId,
}

/// Which instances of a service to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServiceInstanceFilter {
    /// Only those with this tag.
    pub tag: Option<String>,
    /// Where to go on: the `next` of the page before.
    pub after: u64,
    /// About the most in the page, which never ends inside one allocation: 1,000 if zero, and at most 10,000.
    pub limit: usize,
}

impl ServiceInstanceFilter {
    /// Matches every instance.
    pub fn all() -> Self {
        Self::default()
    }

    /// Matches the instances that have `tag`.
    pub fn tag(tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..Self::default() }
    }

    /// Sets `after`.
    pub fn after(self, after: u64) -> Self {
        Self { after, ..self }
    }

    /// Sets `limit`.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

impl Group {
    /// Whether it or one of its tasks has a `service` block.
    pub(crate) fn has_services(&self) -> bool {
        self.all_services().next().is_some()
    }
}

/// A task's environment, which is built only if some text refers to it.
struct Scope<'a> {
    assignment: &'a Assignment,
    task: Option<&'a Task>,
    environment: OnceCell<BTreeMap<String, String>>,
    allowance: &'a Allowance,
}

impl Scope<'_> {
    fn resolve<'a>(&'a self, reference: &str) -> Option<&'a str> {
        let build = || self.task.map(|it| self.assignment.environment(it)).unwrap_or_default();
        self.assignment.resolve(reference, self.environment.get_or_init(build))
    }

    fn expand(&self, text: &str) -> String {
        self.allowance.substitute(text, |reference| self.resolve(reference))
    }

    /// A name may also refer to its `owners`: the job, the group and perhaps the task.
    fn name(&self, name: &str, owners: &[&str]) -> String {
        let base = owners.join("-");
        self.allowance.substitute(if name.is_empty() { "${BASE}" } else { name }, |reference| {
            let owner = ["JOB", "TASKGROUP", "TASK"].iter().zip(owners).find(|(key, _)| **key == reference);
            let own = if reference == "BASE" { Some(&*base) } else { owner.map(|(_, name)| *name) };
            own.or_else(|| self.resolve(reference))
        })
    }
}

impl Assignment {
    /// The group's services and then each task's, whether or not they run. The catalog has those that do.
    ///
    /// Each is interpolated with the variables of the task that declares it or that it names, or else of the
    /// group's first.
    pub fn services(&self) -> Vec<ServiceInstance> {
        let (allocation, group) = (&self.allocation, self.group());
        let mut checks = self.check_states(group).into_iter();
        let allowance = Allowance::new(MAX_INSERTED_BYTES);
        let (mut scopes, mut ids) = (BTreeMap::new(), Ids::default());
        let resolve = |(service, task): (&Service, Option<&Task>)| {
            let declarer = task.map(|task| task.name.as_str());
            let owner = declarer.or(service.task_name()).unwrap_or_default();
            let scope = scopes.entry(owner.to_owned()).or_insert_with(|| Scope {
                assignment: self,
                task: group.task(owner).or(group.tasks.first()),
                environment: OnceCell::new(),
                allowance: &allowance,
            });
            let owners = Vec::from_iter([&*self.job.name, &group.name].into_iter().chain(declarer));
            let (name, label) = (scope.name(&service.name, &owners), scope.expand(&service.port));
            let (address, port) = self.endpoint(service, owner, &label, &scope.expand(service.address()));
            let is_canary = |is_empty: bool| allocation.canary && !is_empty;
            let tags =
                if is_canary(service.canary_tags.is_empty()) { &service.canary_tags } else { &service.tags };
            let meta =
                if is_canary(service.canary_meta.is_empty()) { &service.canary_meta } else { &service.meta };
            let checks = Vec::from_iter(checks.by_ref().take(service.checks.len()));
            let id = format!("{}-{}-{name}-{label}", allocation.id, declarer.unwrap_or(&group.name));
            ServiceInstance {
                id: ids.unique(id.trim_end_matches('-')),
                name,
                tags: tags.iter().map(|tag| scope.expand(tag)).collect(),
                meta: meta.iter().map(|(key, value)| (scope.expand(key), scope.expand(value))).collect(),
                address,
                port,
                provider: if service.provider.is_empty() { "consul" } else { &service.provider }.into(),
                job: allocation.job.clone(),
                allocation: allocation.id,
                task: declarer.unwrap_or_default().into(),
                machine: allocation.machine.clone(),
                datacenter: self.profile.datacenter.clone(),
                canary: allocation.canary,
                status: worst(&checks),
                checks,
            }
        };
        group.all_services().map(resolve).collect()
    }

    /// The state of each of the group's checks, in their order.
    fn check_states(&self, group: &Group) -> Vec<CheckState> {
        let reported: BTreeMap<_, _> = self.allocation.checks.iter().map(|it| (&it.name, it)).collect();
        // An agent may give verdicts and report no check.
        let is_vouched_for = self.allocation.health == Health::Healthy;
        let unreported = if is_vouched_for { CheckStatus::Passing } else { CheckStatus::Pending };
        let state =
            |name| reported.get(&name).map_or_else(|| CheckState::new(&name, unreported), |&it| it.clone());
        group.checks().into_iter().map(|named| state(named.name)).collect()
    }

    /// The address and the port at which `service` of `task` is reached, given its interpolated port label
    /// and own address.
    pub(crate) fn endpoint(&self, service: &Service, task: &str, label: &str, own: &str) -> (String, u16) {
        let number = label.parse().ok();
        // No runner tells of an address inside the allocation's network, so a number that is meant for that
        // network stands for the machine's port that leads to it.
        let is_inside = matches!(&*service.address_mode, "driver" | "alloc" | "alloc_ipv6") && own.is_empty();
        let mapped = || self.allocation.ports.iter().find(|port| is_inside && Some(port.to) == number);
        let port = self.port_of(task, label).or_else(mapped);
        let addresses = [own, port.map_or("", |port| &port.address), &self.allocation.address];
        let address = addresses.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        (address.into(), port.map(|port| port.value).or(number).unwrap_or_default())
    }
}

fn worst(checks: &[CheckState]) -> CheckStatus {
    [CheckStatus::Failing, CheckStatus::Pending, CheckStatus::Warning]
        .into_iter()
        .find(|status| checks.iter().any(|check| check.status == *status))
        .unwrap_or(CheckStatus::Passing)
}

/// The ids of one allocation's instances. A repeated one gets `-2`, `-3` and so on.
#[derive(Default)]
struct Ids {
    taken: BTreeSet<String>,
    repeats: BTreeMap<String, u32>,
}

impl Ids {
    fn unique(&mut self, stem: &str) -> String {
        let mut id = stem.to_owned();
        while !self.taken.insert(id.clone()) {
            let repeat = self.repeats.entry(stem.into()).or_insert(1);
            *repeat += 1;
            id = format!("{stem}-{repeat}");
        }
        id
    }
}

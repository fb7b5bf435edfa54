//! The service catalog. Nothing of it is stored: it follows from allocations, their versions and their
//! machines. It is brought up to date when a turn is committed, so it never has to be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::indexes::toggle;
use super::listing::page_length;
use super::names::Names;
use super::table::touch;
use super::{About, AllocationRecord, Change, Store};
use crate::model::{
    AllocationId, ClientStatus, Index, NameFilter, NamePage, Page, Profile, ServiceInstance,
    ServiceInstanceFilter, ServiceSummary, TaskStatus, Topic,
};

#[derive(Default)]
pub(super) struct Catalog {
    by_allocation: FxHashMap<AllocationId, Box<[Listed]>>,
    by_name: Names<Members>,
    /// By the write at which each last changed.
    by_change: BTreeSet<(Index, Place)>,
}

/// Where an instance is in `by_allocation`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    allocation: AllocationId,
    position: usize,
}

impl Place {
    const fn last_of(allocation: u64) -> Self {
        Self { allocation: AllocationId(allocation), position: usize::MAX }
    }
}

/// The instances of one name.
#[derive(Default)]
struct Members {
    all: BTreeSet<Place>,
    by_tag: BTreeMap<String, BTreeSet<Place>>,
    /// That of the instance added last, for the next one to share.
    description: Arc<Description>,
}

/// What may be large, and is usually the same for a service's instances.
#[derive(Default, PartialEq)]
struct Description {
    tags: Vec<String>,
    meta: BTreeMap<String, String>,
}

pub(super) struct Listed {
    /// Without its tags and meta.
    instance: ServiceInstance,
    description: Arc<Description>,
    changed: Index,
}

impl Listed {
    fn new(mut instance: ServiceInstance, changed: Index) -> Self {
        let (tags, meta) = (std::mem::take(&mut instance.tags), std::mem::take(&mut instance.meta));
        Self { instance, description: Arc::new(Description { tags, meta }), changed }
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.instance, &self.description) == (&other.instance, &other.description)
    }

    pub(super) fn show(&self) -> ServiceInstance {
        let Description { tags, meta } = &*self.description;
        ServiceInstance { tags: tags.clone(), meta: meta.clone(), ..self.instance.clone() }
    }

    pub(super) fn about(&self) -> About<'_> {
        About { topic: Topic::Services, job: Some(&self.instance.job), machine: Some(&self.instance.machine) }
    }
}

fn by_id(instances: &[Listed]) -> BTreeMap<&str, &Listed> {
    instances.iter().map(|it| (it.instance.id.as_str(), it)).collect()
}

impl Members {
    fn summary(&self, namespace: &str, name: &str) -> ServiceSummary {
        ServiceSummary {
            namespace: namespace.into(),
            name: name.into(),
            tags: self.by_tag.keys().cloned().collect(),
        }
    }
}

impl Catalog {
    #[cfg(feature = "templates")]
    fn of(&self, allocation: AllocationId) -> &[Listed] {
        self.by_allocation.get(&allocation).map_or(&[], |instances| instances)
    }

    fn at(&self, place: Place) -> &Listed {
        touch();
        &self.by_allocation[&place.allocation][place.position]
    }

    /// Replaces an allocation's instances, and gives those that have left.
    fn replace(&mut self, allocation: AllocationId, mut new: Vec<Listed>) -> Vec<ServiceInstance> {
        let old = self.by_allocation.remove(&allocation).unwrap_or_default();
        for (position, listed) in old.iter().enumerate() {
            self.take_out(Place { allocation, position }, listed);
        }
        let mut left = by_id(&old);
        for (position, listed) in new.iter_mut().enumerate() {
            if let Some(same) = left.remove(&*listed.instance.id).filter(|it| it.is_like(listed)) {
                listed.changed = same.changed;
            }
            self.put_in(Place { allocation, position }, listed);
        }
        if !new.is_empty() {
            self.by_allocation.insert(allocation, new.into());
        }
        left.into_values().map(|it| it.instance.clone()).collect()
    }

    fn put_in(&mut self, place: Place, listed: &mut Listed) {
        toggle(&mut self.by_change, (listed.changed, place), true);
        let members = self.by_name.get_or_default(&listed.instance.job.namespace, &listed.instance.name);
        toggle(&mut members.all, place, true);
        if members.description != listed.description {
            members.description = listed.description.clone();
        }
        listed.description = members.description.clone();
        for tag in &listed.description.tags {
            members.by_tag.entry(tag.clone()).or_default().insert(place);
        }
    }

    fn take_out(&mut self, place: Place, listed: &Listed) {
        toggle(&mut self.by_change, (listed.changed, place), false);
        let (namespace, name) = (&listed.instance.job.namespace, &listed.instance.name);
        let members = self.by_name.get_or_default(namespace, name);
        toggle(&mut members.all, place, false);
        for tag in &listed.description.tags {
            if members.by_tag.get_mut(tag).is_some_and(|places| places.remove(&place) && places.is_empty()) {
                members.by_tag.remove(tag);
            }
        }
        if members.all.is_empty() {
            self.by_name.remove(namespace, name);
        }
    }

    /// The instances that last changed after `since`, in order, each with the index of that.
    pub(super) fn changed_since(&self, since: Index) -> impl Iterator<Item = (Index, &Listed)> {
        let later = self.by_change.range((Excluded((since, Place::last_of(u64::MAX))), Unbounded));
        later.map(|(index, place)| (*index, self.at(*place)))
    }

    /// The instances of a service that the filter matches, whatever its limit, by allocation.
    pub(super) fn instances(
        &self,
        namespace: &str,
        name: &str,
        filter: &ServiceInstanceFilter,
    ) -> impl Iterator<Item = &Listed> {
        let members = self.by_name.get(namespace, name);
        let places =
            members.and_then(|it| filter.tag.as_ref().map_or(Some(&it.all), |tag| it.by_tag.get(tag)));
        let later = (Excluded(Place::last_of(filter.after)), Unbounded);
        places.into_iter().flat_map(move |places| places.range(later)).map(|place| self.at(*place))
    }

    #[cfg(feature = "templates")]
    pub(super) fn summaries(&self, namespace: &str) -> Vec<ServiceSummary> {
        let filter = NameFilter::namespace(namespace);
        self.by_name.matching(&filter).map(|(namespace, name, it)| it.summary(namespace, name)).collect()
    }
}

/// Whether it should get traffic, as far as the catalog is concerned. One that is disconnected is not running.
fn is_in_service(it: &AllocationRecord) -> bool {
    it.is_live() && it.status == ClientStatus::Running
}

/// None if no task was reported: the allocation's status then speaks for them all.
fn running_tasks(it: &AllocationRecord) -> Option<BTreeSet<&str>> {
    let tasks = &it.detail().tasks;
    let running = tasks.iter().filter(|task| task.status == TaskStatus::Running);
    (!tasks.is_empty()).then(|| running.map(|task| task.name.as_str()).collect())
}

/// Whether the two give the same instances on the same machine. It has every field that can change and
/// that [`Assignment::services`](crate::Assignment::services) reads.
fn give_the_same(a: &AllocationRecord, b: &AllocationRecord) -> bool {
    (a.version, a.index, a.canary, a.health) == (b.version, b.index, b.canary, b.health)
        && a.detail().checks == b.detail().checks
        && running_tasks(a) == running_tasks(b)
}

/// Whether references give the same on both. Of the capacity, they show only the speed of a core.
fn read_alike(a: &Profile, b: &Profile) -> bool {
    let core_speed = |it: &Profile| it.capacity.cpu_mhz.checked_div(it.cores.into());
    core_speed(a) == core_speed(b)
        && *b == Profile { capacity: b.capacity, reserved: b.reserved, ..a.clone() }
}

impl Store {
    /// The instances that the allocation has now, as if they had changed at `index`.
    fn derive(&self, id: AllocationId, index: Index) -> Vec<Listed> {
        let Some(it) = self.allocations.get(id).filter(|it| self.gives_instances(it)) else {
            return Vec::new();
        };
        let tasks = running_tasks(it);
        let instances = self.show_assignment(it).services().into_iter();
        let running = instances
            .filter(|it| it.task.is_empty() || tasks.as_ref().is_none_or(|tasks| tasks.contains(&*it.task)));
        running.map(|instance| Listed::new(instance, index)).collect()
    }

    fn gives_instances(&self, it: &AllocationRecord) -> bool {
        is_in_service(it) && self.group_of(it).has_services()
    }

    /// The allocations whose instances `change` may have altered.
    fn concerned(&self, change: &Change) -> impl Iterator<Item = AllocationId> {
        let (mut one, mut load) = (None, None);
        match change {
            Change::Allocation(id, before) => {
                let after = self.allocations.get(*id).filter(|it| self.gives_instances(it));
                let is_concerned = match (before.as_deref().filter(|it| is_in_service(it)), after) {
                    (Some(before), Some(after)) => !give_the_same(before, after),
                    (None, Some(_)) => true,
                    (Some(_), None) => self.catalog.by_allocation.contains_key(id),
                    (None, None) => false,
                };
                one = is_concerned.then_some(*id);
            }
            Change::Machine(key, before) => {
                let after = self.machines.get(*key).map(|it| &it.profile);
                let is_same = |before| {
                    after.is_some_and(|after| Arc::ptr_eq(before, after) || read_alike(before, after))
                };
                load = (!before.as_ref().is_some_and(|it| is_same(&it.profile))).then(|| self.load(*key));
            }
            _ => {}
        }
        one.into_iter().chain(load.into_iter().flat_map(|load| load.live.keys().copied()))
    }

    /// Follows this turn's changes, and gives the instances that have left.
    pub(super) fn update_catalog(&mut self) -> Vec<ServiceInstance> {
        let concerned = BTreeSet::from_iter(self.changes.iter().flat_map(|change| self.concerned(change)));
        let mut left = Vec::new();
        for id in concerned {
            let instances = self.derive(id, self.index);
            left.extend(self.catalog.replace(id, instances));
        }
        left
    }

    /// For a store that was just loaded. An instance counts as changed when its allocation or machine last was.
    pub(super) fn build_catalog(&mut self) {
        let mut catalog = Catalog::default();
        for it in self.allocations.iter().filter(|it| self.gives_instances(it)) {
            let machine = self.machines.get(it.machine).map_or(self.index, |machine| machine.stamps.modified);
            catalog.replace(it.id, self.derive(it.id, it.stamps.modified.max(machine)));
        }
        self.catalog = catalog;
    }

    /// The namespace and name of each service that `change` concerns, and that will differ once it is committed.
    #[cfg(feature = "templates")]
    pub(super) fn services_changed_by(&self, change: &Change) -> BTreeSet<(String, String)> {
        let mut names = BTreeSet::new();
        for id in self.concerned(change) {
            let (old, new) = (self.catalog.of(id), self.derive(id, self.index));
            for (these, others) in [(old, by_id(&new)), (&new, by_id(old))] {
                let is_new =
                    |it: &&Listed| others.get(&*it.instance.id).is_none_or(|other| !other.is_like(it));
                let differing = these.iter().filter(is_new).map(|it| &it.instance);
                names.extend(differing.map(|it| (it.job.namespace.clone(), it.name.clone())));
            }
        }
        names
    }

    pub(crate) fn list_services(&self, filter: &NameFilter) -> NamePage<ServiceSummary> {
        self.catalog.by_name.page(filter, self.committed, |namespace, name, it| it.summary(namespace, name))
    }

    pub(crate) fn list_instances(
        &self,
        namespace: &str,
        name: &str,
        filter: &ServiceInstanceFilter,
    ) -> Page<ServiceInstance> {
        let mut page = Page::<ServiceInstance> { items: Vec::new(), next: None, index: self.committed };
        for listed in self.catalog.instances(namespace, name, filter) {
            let last = page.items.last().map(|it| it.allocation);
            if page.items.len() >= page_length(filter.limit) && last != Some(listed.instance.allocation) {
                page.next = last.map(|id| id.0);
                break;
            }
            page.items.push(listed.show());
        }
        page
    }
}

#[cfg(test)]
mod tests;

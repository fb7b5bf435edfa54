//! The requests for devices that are expected: those of a sample of the stored job versions.
//!
//! It follows from the store alone. The sample has a fixed size, so it changes ever more seldom as jobs are added.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::find_or_add;
use super::needs::demand;
use super::rules::{Filter, Rules, device_requests};
use crate::model::job::{Group, TaskDevice};
use crate::model::{Job, Profile};
use crate::store::{Store, VersionKey};

/// How many versions are in the sample, and how many requests of each. They bound the cost of scoring a machine.
const VERSIONS: usize = if cfg!(test) { 4 } else { 256 };
const REQUESTS_PER_VERSION: usize = 16;

/// CPU in MHz, whole cores, memory and disk.
pub(super) type Amounts = [f64; 4];

/// The requests that can use the same devices of the same machines.
pub(super) struct Audience {
    /// It has one request, for one device.
    pub filter: Arc<Filter>,
    pub portions: Vec<Portion>,
}

/// Those of them that ask for as much of as many devices.
pub(super) struct Portion {
    pub count: u32,
    pub thousandths: u32,
    pub sizes: Vec<Size>,
}

/// Those that also need the same of the machine.
pub(super) struct Size {
    /// Their part of all that is expected.
    pub weight: f64,
    /// One divided by each amount.
    pub inverses: Amounts,
}

/// One request of one group.
struct Sampled {
    filter: Arc<Filter>,
    count: u32,
    thousandths: u32,
    size: Size,
}

#[derive(Default)]
pub(super) struct Expected {
    generation: u64,
    sample: Vec<(VersionKey, Arc<Job>, Vec<Sampled>)>,
    audiences: Arc<[Audience]>,
}

impl Expected {
    /// It is the same `Arc` for as long as the sample is the same.
    pub(super) fn audiences(&mut self, store: &Store) -> &Arc<[Audience]> {
        self.catch_up(store);
        &self.audiences
    }

    fn catch_up(&mut self, store: &Store) {
        let generation = store.device_generation();
        let versions = || store.versions_with_devices().take(VERSIONS);
        // An undone write frees its key for another version, so the key alone proves nothing.
        let known = self.sample.iter().map(|(key, spec, _)| (*key, Arc::as_ptr(spec)));
        if std::mem::replace(&mut self.generation, generation) == generation
            || versions().map(|it| (it.id, Arc::as_ptr(&it.spec))).eq(known)
        {
            return;
        }
        let mut known = FxHashMap::from_iter(self.sample.drain(..).map(|it| (it.0, it)));
        let mut filters = Vec::from_iter(self.audiences.iter().map(|it| it.filter.clone()));
        for version in versions() {
            let kept = known.remove(&version.id).filter(|(_, spec, _)| Arc::ptr_eq(spec, &version.spec));
            let read = || (version.id, version.spec.clone(), requests(&version.spec, &mut filters));
            self.sample.push(kept.unwrap_or_else(read));
        }
        self.audiences = tally(self.sample.iter().flat_map(|(_, _, requests)| requests)).into();
    }
}

/// Equal rules get the same one of `filters`.
fn requests(job: &Job, filters: &mut Vec<Arc<Filter>>) -> Vec<Sampled> {
    let groups = job.groups.iter().filter(|group| group.count > 0);
    let all = groups.flat_map(|group| device_requests(group).map(move |(_, request)| (group, request)));
    let sample = |(group, request): (&Group, TaskDevice)| {
        let (count, thousandths) = (request.count, request.thousandths());
        let mut rules = Rules {
            properties: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            ..Rules::of(job, group)
        };
        let parts = rules.supplies.devices.len() as f64;
        rules.supplies.devices = vec![TaskDevice { count: 1, share: 0, affinities: Vec::new(), ..request }];
        let new = || Arc::new(Filter::new(rules.clone()));
        let filter = find_or_add(filters, |it| it.rules == rules, new).clone();
        // A group with several requests counts as that many smaller ones.
        let size = Size { weight: group.count.into(), inverses: amounts(group).map(|it| parts / it) };
        Sampled { filter, count, thousandths, size }
    };
    all.take(REQUESTS_PER_VERSION).map(sample).collect()
}

fn amounts(group: &Group) -> Amounts {
    // On this machine whole cores take no MHz.
    let takes = demand(group, &Profile { cores: 1, ..Profile::default() });
    let cores = group.tasks.iter().map(|task| u64::from(task.resources.cores)).sum();
    [takes.cpu_mhz, cores, takes.memory_mib, takes.disk_mib].map(|amount| amount as f64)
}

fn tally<'a>(sample: impl Iterator<Item = &'a Sampled> + Clone) -> Vec<Audience> {
    let total: f64 = sample.clone().map(|it| it.size.weight).sum();
    let mut audiences: Vec<Audience> = Vec::new();
    for &Sampled { ref filter, count, thousandths, size: Size { weight, inverses } } in sample {
        let audience = find_or_add(
            &mut audiences,
            |it| Arc::ptr_eq(&it.filter, filter),
            || Audience { filter: filter.clone(), portions: Vec::new() },
        );
        let portion = find_or_add(
            &mut audience.portions,
            |it| (it.count, it.thousandths) == (count, thousandths),
            || Portion { count, thousandths, sizes: Vec::new() },
        );
        let size =
            find_or_add(&mut portion.sizes, |it| it.inverses == inverses, || Size { weight: 0.0, inverses });
        size.weight += weight / total;
    }
    audiences
}

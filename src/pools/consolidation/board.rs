//! Tries moves out without writing them: whether an allocation could go to a machine, after others have.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::site::Site;
use crate::fit::Requirements;
use crate::model::job::{Operand, Spread};
use crate::model::{AllocationId, Capacity};
use crate::rules::{SpreadTally, SpreadValue};
use crate::store::{AllocationRecord, JobKey, MachineKey, Store};

/// An allocation that is to leave its machine.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub id: AllocationId,
    pub takes: Capacity,
    from: MachineKey,
    group: usize,
}

struct Group {
    requirements: Requirements,
    /// The tally of each spread.
    spreads: Vec<usize>,
    /// The tally of each distinct rule, with the most that it allows at one value.
    limits: Vec<(usize, i64)>,
}

/// A machine of the fleet, or the new machine with this number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Machine(MachineKey),
    New(usize),
}

pub(super) struct PlannedMove {
    pub allocation: AllocationId,
    pub to: Place,
    pub stops_first: bool,
}

/// Moves that are supposed, with what they change.
#[derive(Clone, Default)]
pub(super) struct Draft<'a> {
    pub sites: BTreeMap<Place, Site<'a>>,
    /// How many allocations each value of a tally gets, or for a spread loses. Moves are made in any order, and
    /// may be called off halfway. So no value of a spread both gets and loses, and a limit counts on no departure.
    flows: BTreeMap<(usize, SpreadValue), i64>,
    moves: Vec<(AllocationId, Place, bool)>,
}

impl Draft<'_> {
    pub(super) fn moves(&self) -> impl Iterator<Item = PlannedMove> {
        self.moves.iter().map(|&(allocation, to, stops_first)| PlannedMove { allocation, to, stops_first })
    }
}

pub(super) struct Board<'a> {
    pub store: &'a Store,
    groups: Vec<Group>,
    positions: BTreeMap<(JobKey, Arc<str>), usize>,
    tallies: Vec<SpreadTally>,
    /// The tally of each distinct rule, by its job, group (none for all) and attribute.
    limits: BTreeMap<(JobKey, Option<String>, String), usize>,
    /// What is decided already. Each other draft comes on top of it.
    settled: Draft<'a>,
    /// How many questions it has answered.
    pub cost: Cell<usize>,
}

impl<'a> Board<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        let (groups, positions, tallies, limits, settled, cost) = Default::default();
        Self { store, groups, positions, tallies, limits, settled, cost }
    }

    pub(super) fn charge(&self, cost: usize) {
        self.cost.set(self.cost.get() + cost);
    }

    pub(super) fn work(&mut self, it: &AllocationRecord) -> Work {
        let key = (it.job, it.group.clone());
        let group = self.positions.get(&key).copied().unwrap_or_else(|| self.add_group(it));
        self.positions.insert(key, group);
        Work { id: it.id, takes: it.takes, from: it.machine, group }
    }

    fn add_group(&mut self, it: &AllocationRecord) -> usize {
        let (store, index) = (self.store, self.store.group_index(it.job, &it.group));
        let requirements = Requirements::new(&store.versions[it.version], &it.group, None);
        let requirements = requirements.expect("an allocation's version has its group");
        let first = self.tallies.len();
        for spread in requirements.spreads() {
            self.tallies.push(SpreadTally::new(spread, requirements.group().count).counting(store, index));
            self.charge(index.machines.len());
        }
        let spreads = Vec::from_iter(first..self.tallies.len());
        let limits = requirements.limits();
        let limits =
            limits.map(|(attribute, most, group)| (self.limit(it.job, group, attribute), most.into()));
        let limits = limits.collect();
        self.groups.push(Group { requirements, spreads, limits });
        self.groups.len() - 1
    }

    fn limit(&mut self, job: JobKey, group: Option<&str>, attribute: &str) -> usize {
        *self.limits.entry((job, group.map(Into::into), attribute.into())).or_insert_with(|| {
            let (mut tally, operand) =
                (SpreadTally::new(&Spread::new(attribute), 0), Operand::new(attribute));
            let groups = self.store.job_index(job).groups.iter();
            let counted = groups.filter(|(name, _)| group.is_none_or(|group| group == &***name));
            for (key, count) in counted.flat_map(|(_, index)| &index.machines) {
                let value = self.store.machines.get(*key).and_then(|it| operand.on(&it.name, &it.profile));
                tally.add(value.map(Into::into), count.live.into());
                self.cost.set(self.cost.get() + 1);
            }
            self.tallies.push(tally);
            self.tallies.len() - 1
        })
    }

    /// The place as the drafts leave it, if they have touched it.
    pub(super) fn touched<'b>(&'b self, draft: &'b Draft<'a>, place: Place) -> Option<&'b Site<'a>> {
        draft.sites.get(&place).or_else(|| self.settled.sites.get(&place))
    }

    /// Whether a decided move goes there.
    pub(super) fn is_awaiting(&self, key: MachineKey) -> bool {
        self.settled.sites.contains_key(&Place::Machine(key))
    }

    /// Adds the move to the draft, if the allocation fits there and its spreads and affinities lose nothing.
    /// `untouched` is the place as it was before any draft.
    pub(super) fn put(&self, draft: &mut Draft<'a>, work: Work, place: Place, untouched: &Site<'a>) -> bool {
        self.try_put(draft, work, place, untouched).is_some()
    }

    fn try_put(&self, draft: &mut Draft<'a>, work: Work, place: Place, untouched: &Site<'a>) -> Option<()> {
        self.charge(1);
        let (group, from) = (&self.groups[work.group], &self.store.machines[work.from]);
        let site = self.touched(draft, place).unwrap_or(untouched).with(self.store, &group.requirements)?;
        let affinity = group.requirements.affinity(&site.id, &site.profile);
        (affinity >= group.requirements.affinity(&from.name, &from.profile)).then_some(())?;

        let values = |at: usize| {
            let tally = &self.tallies[at];
            let there = tally.value(&site.id, &site.profile).map(|value| match place {
                Place::New(number) if tally.attribute().contains(".unique.") => format!("#{number}"),
                _ => value,
            });
            ((at, tally.value(&from.name, &from.profile)), (at, there))
        };
        let flow = |key| draft.flows.get(key).or_else(|| self.settled.flows.get(key)).copied().unwrap_or(0);
        let spreads = Vec::from_iter(group.spreads.iter().map(|at| values(*at)).filter(|it| it.0 != it.1));
        let limits = Vec::from_iter(group.limits.iter().map(|(at, most)| (values(*at), *most)));
        let mut flows = Vec::new();
        for (here, there) in &spreads {
            let (tally, lost, got) = (&self.tallies[here.0], -flow(here), flow(there));
            (lost >= 0 && got >= 0 && tally.gain(&here.1, &there.1) >= (lost + got) * tally.unit())
                .then_some(())?;
            flows.extend([(here.clone(), -lost - 1), (there.clone(), got + 1)]);
        }
        let mut stops_first = group.requirements.group().disconnect().is_singleton();
        for ((here, there), most) in &limits {
            let is_full = self.tallies[there.0].count(&there.1) + flow(there) >= *most;
            (!is_full || here == there).then_some(())?;
            stops_first |= is_full;
            flows.extend((here != there).then(|| (there.clone(), flow(there) + 1)));
        }
        draft.flows.extend(flows);
        draft.sites.insert(place, site);
        draft.moves.push((work.id, place, stops_first));
        Some(())
    }

    pub(super) fn settle(&mut self, draft: &Draft<'a>) {
        self.settled.sites.extend(draft.sites.clone());
        self.settled.flows.extend(draft.flows.clone());
    }

    /// Keeps the room for a move that an earlier look has decided.
    pub(super) fn reserve(&mut self, it: &AllocationRecord, to: MachineKey) {
        let Some(machine) = self.store.machines.get(to) else { return };
        let (work, mut draft, site) = (self.work(it), Draft::default(), Site::of(self.store, machine));
        // One that is still starting has no room to keep yet.
        if !self.put(&mut draft, work, Place::Machine(to), &site) {
            self.settled.sites.entry(Place::Machine(to)).or_insert(site);
        }
        self.settle(&draft);
    }
}

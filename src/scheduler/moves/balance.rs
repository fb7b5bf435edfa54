//! Chooses the moves that restore one group's spread.
//!
//! Machines with the same value for each spread block are one *class*. Each move goes from the class that is
//! furthest above its share to the one where it gains most. With one block, no class then both gives and
//! takes, so no shorter list of moves ends as evenly.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use super::start::{Room, room, start};
use crate::fit::{Examiner, Fitter, Requirements};
use crate::model::job::Spread;
use crate::model::{AllocationId, Health};
use crate::rules::{self, SpreadTally, SpreadValue};
use crate::store::{JobKey, MachineKey, MachineRecord, Purpose, Slot, Store, Tx};

pub(super) struct Step {
    pub allocation: AllocationId,
    pub to: MachineKey,
    pub stops_first: bool,
}

/// An allocation that could go. Those go first whose machines suit them least, and then have most of the group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Leaver {
    affinity: i64,
    beside: Reverse<u32>,
    id: AllocationId,
}

/// A machine that may have room. Those come first that suit best, then have least of the group, then are fullest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Host {
    affinity: Reverse<i64>,
    present: u32,
    free_mib: u64,
    key: MachineKey,
}

#[derive(Default)]
struct Class {
    values: Vec<SpreadValue>,
    excess: i64,
    leavers: BTreeSet<Leaver>,
    hosts: BTreeSet<Host>,
}

struct Balance {
    examiner: Examiner,
    tallies: Vec<SpreadTally>,
    classes: Vec<Class>,
    /// The classes that have each value of each tally.
    sharing: BTreeMap<(usize, SpreadValue), Vec<usize>>,
    /// The classes that have leavers, and those that have hosts, by their excess.
    givers: BTreeSet<(i64, usize)>,
    takers: BTreeSet<(i64, usize)>,
}

/// Up to `most` moves for a group of the current version. It makes them, so the transaction must be undone.
pub(super) fn plan(tx: &mut Tx, fitter: &mut Fitter, job: JobKey, group: &str, most: usize) -> Vec<Step> {
    let Some(mut balance) = Balance::new(tx, fitter, job, group) else { return Vec::new() };
    std::iter::from_fn(|| balance.next(tx)).take(most).collect()
}

impl Balance {
    fn new(store: &Store, fitter: &mut Fitter, job: JobKey, group: &str) -> Option<Self> {
        let (version, index) = (store.current_version(job), store.group_index(job, group));
        let (requirements, over_machines) =
            (Requirements::new(version, group, None)?, Spread::new("${node.unique.id}"));
        let spreads = Some(requirements.spreads()).filter(|it| !it.is_empty());
        let tally = |spread| SpreadTally::new(spread, requirements.group().count).counting(store, index);
        let mut balance = Self {
            examiner: fitter.examiner(store, version.id, group)?,
            tallies: spreads.unwrap_or(slice::from_ref(&over_machines)).iter().map(tally).collect(),
            classes: Vec::new(),
            sharing: BTreeMap::new(),
            givers: BTreeSet::new(),
            takers: BTreeSet::new(),
        };
        let affinity =
            |it: &MachineRecord| (requirements.affinity(&it.name, &it.profile) * 1e9).round() as i64;
        let (mut known, mut seen) = (BTreeMap::new(), BTreeMap::new());
        for machine in store.machines.iter().filter(|it| it.is_schedulable()) {
            if balance.examiner.admits(machine) {
                let (key, usable) = (machine.id, machine.profile.usable());
                let host = Host {
                    affinity: Reverse(affinity(machine)),
                    present: index.machines.get(&key).map_or(0, |it| it.staying),
                    free_mib: usable.minus(store.load(key).used).memory_mib,
                    key,
                };
                balance.class_of(machine, &mut known).hosts.insert(host);
            }
        }
        for it in index.cohorts.values().flatten().map(|(_, id)| &store.allocations[*id]) {
            let stays = it.slot() == Slot::Filled && it.detail().moving.is_none();
            if let Some(machine) = store.machines.get(it.machine).filter(|_| stays) {
                let beside = seen.entry(machine.id).and_modify(|count| *count += 1).or_insert(0);
                let leaver = Leaver { affinity: affinity(machine), beside: Reverse(*beside), id: it.id };
                balance.class_of(machine, &mut known).leavers.insert(leaver);
            }
        }
        for class in 0..balance.classes.len() {
            balance.rank(class);
        }
        Some(balance)
    }

    fn class_of(
        &mut self,
        machine: &MachineRecord,
        known: &mut BTreeMap<Vec<SpreadValue>, usize>,
    ) -> &mut Class {
        let values = Vec::from_iter(self.tallies.iter().map(|it| it.value(&machine.name, &machine.profile)));
        let at = *known.entry(values).or_insert_with_key(|values| {
            for shared in values.iter().cloned().enumerate() {
                self.sharing.entry(shared).or_default().push(self.classes.len());
            }
            self.classes.push(Class { values: values.clone(), ..Class::default() });
            self.classes.len() - 1
        });
        &mut self.classes[at]
    }

    /// Files the class under its present excess.
    fn rank(&mut self, at: usize) {
        let class = &mut self.classes[at];
        let excess = self.tallies.iter().zip(&class.values).map(|(it, value)| it.excess(value)).sum();
        let before = std::mem::replace(&mut class.excess, excess);
        for (ranks, is_out) in
            [(&mut self.givers, class.leavers.is_empty()), (&mut self.takers, class.hosts.is_empty())]
        {
            ranks.remove(&(before, at));
            ranks.extend((!is_out).then_some((excess, at)));
        }
    }

    fn next(&mut self, tx: &mut Tx) -> Option<Step> {
        loop {
            let (_, from) = self.givers.pop_last()?;
            let leaver = *self.classes[from].leavers.first()?;
            let Some((to, host, room)) = self.best_target(tx, from, leaver) else { continue };
            let step = Step { allocation: leaver.id, to: host.key, stops_first: room.stops_first };
            let new = start(tx, leaver.id, room, Purpose::Rebalance);
            rules::update_allocation(tx, new, |it| it.health = Health::Healthy);

            self.classes[from].leavers.remove(&leaver);
            self.classes[to].hosts.remove(&host);
            self.classes[to].hosts.insert(Host { present: host.present + 1, ..host });
            let mut changed = BTreeSet::new();
            for (at, tally) in self.tallies.iter_mut().enumerate() {
                let [left, joined] = [from, to].map(|class| &self.classes[class].values[at]);
                for (value, count) in [(left, -1), (joined, 1)].into_iter().filter(|_| left != joined) {
                    tally.add(value.clone(), count);
                    changed.extend(&self.sharing[&(at, value.clone())]);
                }
            }
            for class in changed {
                self.rank(class);
            }
            return Some(step);
        }
    }

    /// The class, and the machine of it, where the leaver would improve the spread most.
    fn best_target(&mut self, tx: &mut Tx, from: usize, leaver: Leaver) -> Option<(usize, Host, Room)> {
        let least_unit = self.tallies.iter().map(SpreadTally::unit).min()?;
        let (mut best, mut best_gain, mut full) = (None, 0, Vec::new());
        for &(excess, to) in &self.takers {
            if self.classes[from].excess - excess - least_unit <= best_gain {
                break;
            }
            let values = self.classes[from].values.iter().zip(&self.classes[to].values);
            let gain = self.tallies.iter().zip(values).map(|(it, (from, to))| it.gain(from, to)).sum();
            let suiting = |it: &&Host| gain > best_gain && it.affinity.0 >= leaver.affinity;
            let found = self.classes[to].hosts.iter().take_while(suiting).find_map(|host| {
                let found = room(tx, &self.examiner, leaver.id, host.key);
                // A `distinct_property` may bar this leaver and not the next.
                if found.is_none()
                    && (host.present > 0 || !self.examiner.is_barred(tx, &tx.machines[host.key]))
                {
                    full.push((to, *host));
                }
                Some((to, *host, found?))
            });
            if found.is_some() {
                (best, best_gain) = (found, gain);
            }
        }
        for (class, host) in full {
            self.classes[class].hosts.remove(&host);
            self.rank(class);
        }
        best
    }
}

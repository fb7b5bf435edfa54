//! Who claims each instance and token, and how machines are spread over zones.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::indexes::{moved, step};
use super::{MachineKey, MachineRecord, Mark, MarkKey, MarkRecord, Provision, Store, Tx};
use crate::model::MachineSpec;

/// How many machines each zone holds.
pub(crate) type ZoneCounts = BTreeMap<String, u32>;

/// The group that all controllers share. A host's groups may not have this name.
const CONTROLLERS: &str = "";

#[derive(Default)]
pub(crate) struct ProvisionIndex {
    instances: FxHashMap<String, MachineKey>,
    tokens: FxHashMap<String, MachineKey>,
    marks: BTreeMap<Mark, FxHashMap<String, MarkKey>>,
    everywhere: ZoneCounts,
    /// The counts of the machines that are in exactly these groups, so that one in several groups
    /// counts once among its peers.
    by_membership: FxHashMap<Vec<String>, ZoneCounts>,
    /// The keys of `by_membership` that have each group.
    memberships: FxHashMap<String, BTreeSet<Vec<String>>>,
}

fn membership(spec: &MachineSpec) -> Vec<String> {
    if spec.controller { vec![CONTROLLERS.into()] } else { spec.groups.clone() }
}

fn name<K>(names: &mut FxHashMap<String, K>, name: &str, key: K, present: bool) {
    let earlier = if present { names.insert(name.into(), key) } else { names.remove(name) };
    assert_eq!(earlier.is_none(), present, "an index disagrees with its table");
}

fn count(counts: &mut ZoneCounts, zone: &str, up: bool) {
    let machines = counts.entry(zone.into()).or_default();
    step(machines, up);
    if *machines == 0 {
        counts.remove(zone);
    }
}

impl ProvisionIndex {
    pub(super) fn move_machine(&mut self, before: Option<&MachineRecord>, after: Option<&MachineRecord>) {
        let Some(key) = after.or(before).map(|machine| machine.id) else { return };
        let [before, after] = [before, after].map(|machine| machine?.provision.as_deref());
        moved(
            before,
            after,
            |it: &Provision| it.instance.as_ref().map(|instance| &instance.id),
            |id, present| name(&mut self.instances, id, key, present),
        );
        moved(
            before,
            after,
            |it| Some(it.token()).filter(|token| !token.is_empty()),
            |token, present| name(&mut self.tokens, token, key, present),
        );
        moved(
            before,
            after,
            |it| Some((it.zone(), &it.spec)).filter(|(zone, _)| !zone.is_empty()),
            |(zone, spec), up| self.count_machine(zone, membership(spec), up),
        );
    }

    fn count_machine(&mut self, zone: &str, membership: Vec<String>, up: bool) {
        count(&mut self.everywhere, zone, up);
        let counts = self.by_membership.entry(membership.clone()).or_default();
        count(counts, zone, up);
        let is_empty = counts.is_empty();
        for group in &membership {
            let known = self.memberships.entry(group.clone()).or_default();
            match is_empty {
                true => known.remove(&membership),
                false => known.insert(membership.clone()),
            };
            if known.is_empty() {
                self.memberships.remove(group);
            }
        }
        if is_empty {
            self.by_membership.remove(&membership);
        }
    }

    pub(super) fn move_mark(&mut self, before: Option<&MarkRecord>, after: Option<&MarkRecord>) {
        moved(before, after, Some, |it, present| {
            name(self.marks.entry(it.mark).or_default(), &it.name, it.id, present);
        });
    }
}

impl Store {
    /// The machine that has recorded the instance.
    pub(crate) fn claimant(&self, instance: &str) -> Option<&MachineRecord> {
        Some(&self.machines[*self.indexes.provisions.instances.get(instance)?])
    }

    /// The machine whose launch has the token, or whose host gave it.
    pub(crate) fn token_holder(&self, token: &str) -> Option<&MachineRecord> {
        Some(&self.machines[*self.indexes.provisions.tokens.get(token)?])
    }

    /// Whether any machine has recorded an instance.
    pub(crate) fn has_instances(&self) -> bool {
        !self.indexes.provisions.instances.is_empty()
    }

    pub(crate) fn find_mark(&self, mark: Mark, name: &str) -> Option<MarkKey> {
        self.indexes.provisions.marks.get(&mark)?.get(name).copied()
    }

    pub(crate) fn has_mark(&self, mark: Mark, name: &str) -> bool {
        self.find_mark(mark, name).is_some()
    }

    /// Whether the instance is marked to be stopped.
    pub(crate) fn is_marked_to_stop(&self, instance: &str) -> bool {
        self.has_mark(Mark::Stray, instance) || self.has_mark(Mark::Swept, instance)
    }

    pub(crate) fn zone_counts(&self) -> &ZoneCounts {
        &self.indexes.provisions.everywhere
    }

    /// The counts that a machine is spread by: those of its peers, or of all if it has none.
    pub(crate) fn peer_counts(&self, spec: &MachineSpec) -> Vec<&ZoneCounts> {
        let index = &self.indexes.provisions;
        let groups = membership(spec);
        let peers: BTreeSet<_> = groups.iter().filter_map(|it| index.memberships.get(it)).flatten().collect();
        if peers.is_empty() {
            return vec![&index.everywhere];
        }
        peers.into_iter().map(|membership| &index.by_membership[membership]).collect()
    }
}

impl Tx<'_> {
    /// Sets the mark, unless it is set.
    pub(crate) fn mark(&mut self, mark: Mark, name: &str) {
        if !self.has_mark(mark, name) {
            self.insert(|id| MarkRecord { id, mark, name: name.into(), stamps: Default::default() });
        }
    }

    pub(crate) fn unmark(&mut self, mark: Mark, name: &str) {
        if let Some(key) = self.find_mark(mark, name) {
            self.remove::<MarkRecord>(key);
        }
    }

    /// Changes the provisioner's part of a machine that exists.
    pub(crate) fn update_provision(&mut self, key: MachineKey, edit: impl FnOnce(&mut Provision)) {
        self.update(key, |machine: &mut MachineRecord| {
            if let Some(provision) = &mut machine.provision {
                edit(provision);
            }
        });
    }
}

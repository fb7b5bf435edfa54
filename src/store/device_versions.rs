//! The job versions that ask for devices, from which placement learns what to expect.

use std::collections::BTreeMap;

use super::indexes::moved;
use super::{Store, VersionKey, VersionRecord};
use crate::model::id::Serial;

#[derive(Default)]
pub(super) struct DeviceVersions {
    /// By a scrambling of their keys.
    shuffled: BTreeMap<u64, VersionKey>,
    generation: u64,
}

impl DeviceVersions {
    /// A version's spec never changes.
    pub(super) fn move_version(&mut self, before: Option<&VersionRecord>, after: Option<&VersionRecord>) {
        if before.is_some() && after.is_some() {
            return;
        }
        let entry = |it: &VersionRecord| {
            let mut tasks = it.spec.groups.iter().flat_map(|group| &group.tasks);
            tasks.any(|task| !task.resources.devices().is_empty()).then_some(it.id)
        };
        moved(before, after, entry, |key, present| {
            // Multiples of the golden ratio spread neighbouring keys evenly.
            let place = key.number().wrapping_mul(0x9e37_79b9_7f4a_7c15);
            _ = if present { self.shuffled.insert(place, key) } else { self.shuffled.remove(&place) };
            self.generation += 1;
        });
    }
}

impl Store {
    /// In a fixed order, of which any beginning is a fair sample.
    pub(crate) fn versions_with_devices(&self) -> impl Iterator<Item = &VersionRecord> {
        self.indexes.device_versions.shuffled.values().map(|key| &self.versions[*key])
    }

    /// Rises whenever one of those comes or goes.
    pub(crate) fn device_generation(&self) -> u64 {
        self.indexes.device_versions.generation
    }
}

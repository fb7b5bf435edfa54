//! Units' storage: made with them, paired with what their pods mount, and kept after them.

use std::collections::BTreeSet;

use super::provisioning::{KUBERNETES, pool};
use crate::model::Timestamp;
use crate::model::application::{ApplicationSettings, Filesystem, TimedStatus, Volume};
use crate::model::workload::{FilesystemState, StatusValue, VolumeState};
use crate::store::{ApplicationKey, ApplicationRecord, StorageKey, StorageRecord, Tx, UnitKey, UnitRecord};

/// Adds a unit that has no pod yet, and its storage instances. It gets `number`, which no unit has, or else the next.
pub(super) fn add_unit(
    tx: &mut Tx,
    settings: &ApplicationSettings,
    key: ApplicationKey,
    number: Option<u32>,
) -> UnitKey {
    let record = &tx.applications[key];
    let number = number.map_or(record.next_unit, u64::from);
    let shape = record.applied_shape.as_ref().unwrap_or(&record.wanted.shape).clone();
    let mut unit = UnitRecord {
        application: record.name.clone(),
        number,
        agent_status: TimedStatus::new(StatusValue::Allocating, "", tx.now),
        container_status: TimedStatus::new(StatusValue::Waiting, "", tx.now),
        ..Default::default()
    };
    let pending = TimedStatus::new(StatusValue::Pending, "", tx.now);
    for (store, request) in &shape.storage {
        let has_volume = pool(settings, store, request).is_ok_and(|pool| pool.provider == KUBERNETES);
        let instance = StorageRecord {
            store: store.clone(),
            application: unit.application.clone(),
            owner: Some(unit.name()),
            filesystem: Filesystem { status: pending.clone(), ..Default::default() },
            volume: has_volume.then(|| Volume { status: pending.clone(), ..Default::default() }),
            ..Default::default()
        };
        unit.storage
            .extend((0..request.count).map(|_| tx.insert(|id| StorageRecord { id, ..instance.clone() })));
    }
    tx.update(key, |it: &mut ApplicationRecord| it.next_unit = it.next_unit.max(number + 1));
    tx.insert(|id| UnitRecord { id, ..unit })
}

/// Marks the unit's filesystems as not in use.
pub(super) fn detach(tx: &mut Tx, unit: UnitKey) {
    let detached = TimedStatus::new(StatusValue::Detached, "", tx.now);
    for key in instances(tx, unit) {
        if tx.storage[key].filesystem.status.value != StatusValue::Detached {
            tx.update(key, |instance: &mut StorageRecord| instance.filesystem.status = detached.clone());
        }
    }
}

/// Removes a unit. An instance stays, without an owner, if it is the only record of a claim.
pub(super) fn remove_unit(tx: &mut Tx, unit: UnitKey) {
    detach(tx, unit);
    for key in instances(tx, unit) {
        let instance = &tx.storage[key];
        if instance.volume.is_some() && tx.storage_on(&instance.filesystem.provider_id).take(2).count() == 1 {
            tx.update(key, |instance: &mut StorageRecord| instance.owner = None);
        } else {
            tx.remove::<StorageRecord>(key);
        }
    }
    tx.remove::<UnitRecord>(unit);
}

fn instances(tx: &Tx, unit: UnitKey) -> Vec<StorageKey> {
    tx.units[unit].storage.iter().copied().filter(|key| tx.storage.get(*key).is_some()).collect()
}

/// Pairs a pod's filesystems, in order, with its unit's instances of the same store.
pub(super) fn pair<'a>(
    tx: &Tx,
    unit: UnitKey,
    filesystems: &'a [FilesystemState],
) -> Vec<(StorageKey, &'a FilesystemState)> {
    let mut free = instances(tx, unit);
    let take = |filesystem: &'a FilesystemState| {
        let position = free.iter().position(|key| tx.storage[*key].store == filesystem.store)?;
        Some((free.remove(position), filesystem))
    };
    filesystems.iter().filter_map(take).collect()
}

/// Stores what was reported of each instance. One that an earlier unit left on the same filesystem
/// is a duplicate now, and goes first.
pub(super) fn record(tx: &mut Tx, pairs: &[(StorageKey, &FilesystemState)]) {
    let ids: BTreeSet<&str> = pairs.iter().map(|(_, reported)| &*reported.provider_id).collect();
    let same = ids.into_iter().flat_map(|id| tx.storage_on(id));
    let orphans: Vec<_> = same.filter(|instance| instance.owner.is_none()).map(|it| it.id).collect();
    for key in orphans {
        tx.remove::<StorageRecord>(key);
    }
    let now = tx.now;
    for (key, reported) in pairs {
        tx.update(*key, |instance: &mut StorageRecord| {
            if let (Some(volume), Some(state)) = (&mut instance.volume, &reported.volume) {
                record_volume(volume, state, reported.read_only, now);
            }
            record_filesystem(&mut instance.filesystem, reported, now);
        });
    }
}

fn record_volume(volume: &mut Volume, reported: &VolumeState, read_only: bool, now: Timestamp) {
    if reported.status.value != StatusValue::Pending {
        if volume.provider_id.is_empty() {
            volume.provider_id = reported.provider_id.clone();
            (volume.size_mib, volume.persistent) = (reported.size_mib, reported.persistent);
        }
        volume.read_only = read_only;
    }
    volume.status = TimedStatus::of(&reported.status, now);
}

fn record_filesystem(filesystem: &mut Filesystem, reported: &FilesystemState, now: Timestamp) {
    if reported.status.value != StatusValue::Pending {
        if filesystem.provider_id.is_empty() {
            (filesystem.provider_id, filesystem.size_mib) = (reported.provider_id.clone(), reported.size_mib);
        }
        (filesystem.mount_point, filesystem.read_only) = (reported.mount_point.clone(), reported.read_only);
    }
    filesystem.status = TimedStatus::of(&reported.status, now);
}

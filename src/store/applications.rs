//! Finding applications, units and storage, and showing them to hosts.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ApplicationKey, ApplicationRecord, LeftoverKey, LeftoverRecord, StorageKey, StorageRecord, Store,
    UnitKey, UnitRecord,
};
use crate::model::application::{Application, Storage, Unit};
use crate::model::{Error, Result};

#[derive(Default)]
pub(super) struct ApplicationIndex {
    names: BTreeMap<String, ApplicationKey>,
    /// By application and number.
    units: BTreeMap<(String, u64), UnitKey>,
    /// By application.
    storage: BTreeSet<(String, StorageKey)>,
    /// Provisioned storage, by the cluster's id for its filesystem.
    filesystems: BTreeSet<(String, StorageKey)>,
    leftovers: BTreeMap<String, LeftoverKey>,
    /// Rises whenever an application comes, goes or changes its life.
    lives: u64,
}

impl ApplicationIndex {
    pub(super) fn move_application(
        &mut self,
        before: Option<&ApplicationRecord>,
        after: Option<&ApplicationRecord>,
    ) {
        self.lives += u64::from(before.map(|it| it.life) != after.map(|it| it.life));
        match (before, after) {
            (None, Some(new)) => drop(self.names.insert(new.name.clone(), new.id)),
            (Some(old), None) => drop(self.names.remove(&old.name)),
            _ => {}
        }
    }

    pub(super) fn move_unit(&mut self, before: Option<&UnitRecord>, after: Option<&UnitRecord>) {
        match (before, after) {
            (None, Some(new)) => drop(self.units.insert((new.application.clone(), new.number), new.id)),
            (Some(old), None) => drop(self.units.remove(&(old.application.clone(), old.number))),
            _ => {}
        }
    }

    pub(super) fn move_leftover(&mut self, before: Option<&LeftoverRecord>, after: Option<&LeftoverRecord>) {
        if let Some(old) = &before {
            self.leftovers.remove(&old.name);
        }
        self.leftovers.extend(after.map(|new| (new.name.clone(), new.id)));
    }

    pub(super) fn move_storage(&mut self, before: Option<&StorageRecord>, after: Option<&StorageRecord>) {
        if let Some(old) = before {
            self.storage.remove(&(old.application.clone(), old.id));
            self.filesystems.remove(&(old.filesystem.provider_id.clone(), old.id));
        }
        if let Some(new) = after {
            self.storage.insert((new.application.clone(), new.id));
            let id = Some(&new.filesystem.provider_id).filter(|id| !id.is_empty());
            self.filesystems.extend(id.map(|id| (id.clone(), new.id)));
        }
    }
}

/// Splits `gitlab/3` or `data/3`. A number has one spelling.
fn split_number(name: &str) -> Option<(&str, u64)> {
    let (stem, digits) = name.split_once('/')?;
    Some((stem, digits.parse().ok().filter(|number: &u64| number.to_string() == digits)?))
}

impl Store {
    pub(crate) fn find_application(&self, name: &str) -> Option<&ApplicationRecord> {
        self.indexes.applications.names.get(name).map(|key| &self.applications[*key])
    }

    pub(crate) fn application(&self, name: &str) -> Result<&ApplicationRecord> {
        self.find_application(name).ok_or_else(|| not_found("application", name))
    }

    pub(crate) fn find_leftover(&self, name: &str) -> Option<LeftoverKey> {
        self.indexes.applications.leftovers.get(name).copied()
    }

    /// Changes whenever an application comes, goes or changes its life.
    pub(crate) fn lives_mark(&self) -> u64 {
        self.indexes.applications.lives
    }

    /// Becomes `reloaded`, with a [`lives_mark`](Self::lives_mark) that it has not had before.
    pub(crate) fn replace_with(&mut self, mut reloaded: Self) {
        reloaded.indexes.applications.lives += self.lives_mark() + 1;
        *self = reloaded;
    }

    pub(crate) fn unit(&self, name: &str) -> Result<&UnitRecord> {
        let find = |(application, number): (&str, u64)| {
            self.indexes.applications.units.get(&(application.into(), number))
        };
        split_number(name).and_then(find).map(|key| &self.units[*key]).ok_or_else(|| not_found("unit", name))
    }

    /// An application's units, by number.
    pub(crate) fn units_of(&self, application: &str) -> impl Iterator<Item = &UnitRecord> + use<'_> {
        let range = (application.to_owned(), 0)..=(application.to_owned(), u64::MAX);
        self.indexes.applications.units.range(range).map(|(_, key)| &self.units[*key])
    }

    pub(crate) fn storage_instance(&self, name: &str) -> Result<&StorageRecord> {
        let found = split_number(name).and_then(|(_, n)| self.storage.get(StorageKey(n.checked_add(1)?)));
        found.filter(|found| found.name() == name).ok_or_else(|| not_found("storage", name))
    }

    /// The storage that was made for applications of this name, oldest first.
    pub(crate) fn storage_of(&self, application: &str) -> impl Iterator<Item = &StorageRecord> + use<'_> {
        self.storage_under(&self.indexes.applications.storage, application)
    }

    /// The storage whose filesystem has this provider id.
    pub(crate) fn storage_on(&self, filesystem: &str) -> impl Iterator<Item = &StorageRecord> + use<'_> {
        self.storage_under(&self.indexes.applications.filesystems, filesystem)
    }

    fn storage_under<'a>(
        &'a self,
        index: &'a BTreeSet<(String, StorageKey)>,
        text: &str,
    ) -> impl Iterator<Item = &'a StorageRecord> + use<'a> {
        let range = (text.to_owned(), StorageKey(0))..=(text.to_owned(), StorageKey(u64::MAX));
        index.range(range).map(|(_, key)| &self.storage[*key])
    }

    pub(crate) fn show_application(&self, record: &ApplicationRecord) -> Application {
        Application {
            name: record.name.clone(),
            incarnation: record.id.0,
            life: record.life,
            mode: record.mode,
            scale: record.wanted.scale,
            scale_protected: record.scale_protected,
            generation: record.generation,
            modified_version: record.wanted.modified_version,
            exposed: record.exposed,
            has_resources: record.has_resources,
            service: record.service.clone(),
            status: record.shown_status().clone(),
            modify_index: record.stamps.modified,
        }
    }

    pub(crate) fn show_unit(&self, record: &UnitRecord) -> Unit {
        Unit {
            name: record.name(),
            application: record.application.clone(),
            life: record.life,
            provider_id: record.provider_id.clone(),
            address: record.address.clone(),
            ports: record.ports.clone(),
            agent_status: record.agent_status.clone(),
            container_status: record.container_status.clone(),
            modify_index: record.stamps.modified,
        }
    }

    pub(crate) fn show_storage(&self, record: &StorageRecord) -> Storage {
        Storage {
            name: record.name(),
            application: record.application.clone(),
            owner: record.owner.clone(),
            filesystem: record.filesystem.clone(),
            volume: record.volume.clone(),
            modify_index: record.stamps.modified,
        }
    }
}

fn not_found(kind: &str, name: &str) -> Error {
    let name: String = name.chars().take(100).flat_map(char::escape_debug).collect();
    Error::NotFound(format!("{kind} {name} not found"))
}

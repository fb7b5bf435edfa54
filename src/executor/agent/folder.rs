//! What an executor keeps for the next one, beside the allocations' directories. It has no template's values.
//!
//! ```text
//! .executor/identity.json               whose the folder is, and the highest epoch
//! .executor/contact.json                when the engine was last heard, while that matters
//! .executor/disk.json                   the most room that was ever measured, in MiB
//! .executor/jobs/DIGEST.json
//! .executor/allocations/ID-STAMP.json   what is wanted of it, and how it ended
//! ```

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::executor::layout;
use crate::executor::wire::{Epoch, Session};
use crate::model::{Error, MachineId, Result, Timestamp};
use crate::os;

pub(super) const JOBS: &str = "jobs";
pub(super) const ALLOCATIONS: &str = "allocations";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Identity {
    pub(super) session: Session,
    /// Both are empty until the first answer, and never change after it.
    pub(super) fleet: String,
    pub(super) machine: MachineId,
    pub(super) epoch: Option<Epoch>,
}

pub(super) struct Folder {
    path: PathBuf,
    lock: File,
}

pub(super) fn warn(message: fmt::Arguments) {
    os::with_host_signals(|| log::warn!("{message}"));
}

/// A full disk must not keep the executor from stopping what fills it.
fn go_on_after(path: &Path, result: io::Result<()>) {
    if let Err(error) = result {
        warn(format_args!("cannot write {path:?}: {error}"));
    }
}

impl Folder {
    pub(super) fn lock(root: &Path) -> Result<Self> {
        let path = root.join(".executor");
        let unusable = |error| Error::Provider(format!("cannot use {path:?}: {error}"));
        let made = [JOBS, ALLOCATIONS].iter().try_for_each(|kind| layout::create_private(&path.join(kind)));
        let lock = made.and_then(|()| File::open(&path)).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Conflict(format!("another executor uses {root:?}")),
            TryLockError::Error(error) => unusable(error),
        })?;
        Ok(Self { path, lock })
    }

    pub(super) fn unlock(&self) {
        let _ = self.lock.unlock();
    }

    /// The identity for one more opening.
    pub(super) fn next_identity(&self) -> io::Result<Identity> {
        let path = self.path.join("identity.json");
        let mut identity = match layout::if_present(fs::read(&path))? {
            // Starting afresh would let any fleet have the tasks.
            Some(bytes) => serde_json::from_slice(&bytes)
                .map_err(|error| io::Error::other(format!("{path:?} is damaged: {error}")))?,
            None => Identity::default(),
        };
        if identity.session.folder.is_empty() {
            identity.session.folder =
                format!("{:016x}", getrandom::u64().map_err(|it| io::Error::other(it.to_string()))?);
        }
        identity.session.opening += 1;
        self.sync_identity(&identity)?;
        Ok(identity)
    }

    /// Unlike the other files, it must outlast a power cut.
    fn sync_identity(&self, identity: &Identity) -> io::Result<()> {
        let draft = self.path.join("identity.draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(identity)?)?;
        file.sync_all()?;
        fs::rename(draft, self.path.join("identity.json"))?;
        self.lock.sync_all()
    }

    pub(super) fn save_identity(&self, identity: &Identity) {
        go_on_after(&self.path.join("identity.json"), self.sync_identity(identity));
    }

    /// The most that any opening has found free. What tasks have written since is part of their allocations' disks.
    pub(super) fn most_free_mib(&self, free_mib: u64) -> io::Result<u64> {
        let path = self.path.join("disk.json");
        let most = free_mib.max(layout::load(&path)?.unwrap_or(0));
        go_on_after(&path, layout::save(&path, &most));
        Ok(most)
    }

    pub(super) fn contact(&self) -> io::Result<Option<Timestamp>> {
        layout::load(&self.path.join("contact.json"))
    }

    pub(super) fn save_contact(&self, time: Timestamp) {
        let path = self.path.join("contact.json");
        go_on_after(&path, layout::save(&path, &time));
    }

    fn file(&self, kind: &str, name: &str) -> PathBuf {
        self.path.join(kind).join(format!("{}.json", layout::encode(name)))
    }

    pub(super) fn load<T: DeserializeOwned>(&self, kind: &str, name: &str) -> io::Result<Option<T>> {
        layout::load(&self.file(kind, name))
    }

    pub(super) fn names(&self, kind: &str) -> io::Result<Vec<String>> {
        let name = |path: PathBuf| layout::decode(path.file_name()?.to_str()?.strip_suffix(".json")?);
        Ok(layout::entries(&self.path.join(kind))?.into_iter().filter_map(name).collect())
    }

    pub(super) fn save(&self, kind: &str, name: &str, record: &impl Serialize) {
        let path = self.file(kind, name);
        go_on_after(&path, layout::save(&path, record));
    }

    pub(super) fn remove(&self, kind: &str, name: &str) {
        let path = self.file(kind, name);
        go_on_after(&path, layout::remove_tree(&path));
    }
}

impl Drop for Folder {
    /// Closing it is not enough while a child that another thread is starting still has the descriptor.
    fn drop(&mut self) {
        self.unlock();
    }
}

//! Where things are under the root. Every name from outside passes through [`encode`].
//!
//! ```text
//! MACHINE/instance.json        what the broker knows
//! MACHINE/ID-STAMP/alloc/      shared by the allocation's tasks: data, logs, tmp
//! MACHINE/ID-STAMP/TASK/       a task's working directory: local, secrets, tmp
//! MACHINE/ID-STAMP/.run/       what a later runner needs to adopt the processes
//! MACHINE/failed/ID-STAMP/     a failed allocation, kept for its logs
//! MACHINE/done/ID-STAMP/       the same for batch work that succeeded
//! MACHINE/finished             the latest batch allocations that have done their work
//! .kept/                       `alloc/data` of ended allocations, for their replacements
//! ```

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::Hasher;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fnv::FnvHasher;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::users;
use crate::model::{AllocationId, Assignment, Error, Result, Timestamp};
use crate::os::beneath::Directory;
use crate::os::process::boot_id;

pub(super) const FAILED: &str = "failed";
pub(super) const DONE: &str = "done";
/// The file that makes a directory an instance.
pub(crate) const INSTANCE: &str = "instance.json";

/// A file name for `name` that is no other name's, never hidden, and leads nowhere else.
pub(crate) fn encode(name: &str) -> String {
    const MAX_BYTES: usize = 120;
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

    let mut encoded = utf8_percent_encode(name, ESCAPED).to_string();
    if encoded.starts_with('.') {
        encoded.replace_range(..1, "%2E");
    }
    if encoded.is_empty() || encoded.len() > MAX_BYTES {
        encoded.truncate(MAX_BYTES);
        encoded.push_str(&format!("+{:016x}", digest(name)));
    }
    encoded
}

/// The name that [`encode`] turns into `encoded`, unless that was cut short.
pub(super) fn decode(encoded: &str) -> Option<String> {
    let name = percent_decode_str(encoded).decode_utf8().ok()?;
    (encode(&name) == encoded).then(|| name.into())
}

/// FNV-1a, which unlike the standard library's hashes stays the same from one release to the next.
pub(crate) fn digest(text: &str) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// An allocation's directory.
#[derive(Debug, Clone)]
pub(super) struct AllocationDir(pub(super) PathBuf);

impl AllocationDir {
    /// The directory's name. The time keeps it apart from what another store left under the same id.
    pub(super) fn name(assignment: &Assignment) -> String {
        Self::name_of(assignment.allocation.id, assignment.allocation.created_at)
    }

    pub(super) fn name_of(id: AllocationId, created_at: Timestamp) -> String {
        format!("{id}-{:x}", created_at.unix_nanos())
    }

    /// The id and the time in its name.
    pub(super) fn identity(&self) -> Option<(AllocationId, Timestamp)> {
        let name = self.0.file_name()?.to_str()?;
        let (id, stamp) = name.split_once('-')?;
        let id = AllocationId(id.parse().ok()?);
        let created_at = Timestamp::from_unix_nanos(u64::from_str_radix(stamp, 16).ok()?);
        (Self::name_of(id, created_at) == name).then_some((id, created_at))
    }

    /// Where a new allocation goes.
    pub(super) fn new(root: &Path, assignment: &Assignment) -> Self {
        let machine = assignment.instance.as_deref().unwrap_or(assignment.allocation.machine.as_str());
        Self(root.join(encode(machine)).join(Self::name(assignment)))
    }

    pub(super) fn machine(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub(super) fn root(&self) -> &Path {
        self.machine().parent().unwrap_or(&self.0)
    }

    /// Where it goes if it fails.
    pub(super) fn failed_dir(&self) -> Self {
        Self(self.machine().join(FAILED).join(self.0.file_name().unwrap_or_default()))
    }

    pub(super) fn shared(&self) -> PathBuf {
        self.0.join("alloc")
    }

    pub(super) fn data(&self) -> PathBuf {
        self.shared().join("data")
    }

    pub(super) fn task(&self, task: &str) -> PathBuf {
        self.0.join(encode(task))
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.shared().join("logs")
    }

    /// The directory of the logs, unless a task has put a link on the way to it.
    pub(super) fn open_logs(&self) -> io::Result<Directory> {
        Directory::open(&self.0)?.child("alloc".as_ref())?.child("logs".as_ref())
    }

    /// The same for a task that starts. It is made anew if a task has removed or replaced it.
    pub(super) fn create_logs(&self) -> io::Result<File> {
        let (shared, name) = (Directory::open(&self.0)?.child("alloc".as_ref())?, "logs".as_ref());
        let logs = shared.child(name).or_else(|error| {
            shared
                .remove(name)
                .or_else(|it| if it.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
            shared.create_child(name, 0o755)
        })?;
        logs.as_file().try_clone()
    }

    /// The first file of one of a task's outputs.
    #[cfg(test)]
    pub(super) fn log(&self, task: &str, stream: &str) -> PathBuf {
        self.logs().join(format!("{}.{stream}.0", encode(task)))
    }

    pub(super) fn records(&self) -> PathBuf {
        self.0.join(".run")
    }

    /// The record of a `task`, a `check` or the `allocation`.
    pub(super) fn record(&self, kind: &str, name: &str) -> PathBuf {
        self.records().join(format!("{kind}-{}.json", encode(name)))
    }

    /// The record of whose it is.
    pub(super) fn owner(&self) -> PathBuf {
        self.record("allocation", "owner")
    }

    /// An entry in the environment of each of its processes.
    pub(super) fn environment_marker(&self) -> String {
        format!("NOMAD_ALLOC_DIR={}", self.shared().display())
    }

    /// Makes it, unless that was done. From then on tasks may have put links in it.
    pub(super) fn create(&self, assignment: &Assignment) -> io::Result<()> {
        if self.records().is_dir() && is_directory(&self.shared()) {
            return Ok(());
        }
        let shared = ["data", "logs", "tmp"].map(|name| self.shared().join(name));
        let tasks = assignment.group().tasks.iter();
        let own =
            tasks.flat_map(|task| ["local", "secrets", "tmp"].map(|name| self.task(&task.name).join(name)));
        for directory in own.chain(shared) {
            create_private(&directory)?;
        }
        users::open_directories(self, assignment.group())?;
        create_private(&self.records())
    }

    /// Removes it, and the machine's directory if nothing else is in that.
    pub(super) fn remove(&self) -> io::Result<()> {
        remove_tree(&self.0)?;
        let _ = fs::remove_dir(self.machine());
        Ok(())
    }

    /// Moves it, without its secrets, among the newest `count` in the machine's `folder`.
    pub(super) fn keep(&self, folder: &str, count: usize) -> io::Result<()> {
        if count == 0 || !self.0.exists() {
            return self.remove();
        }
        // A task may have put a link where its directory was.
        for task in entries(&self.0)?.iter().filter(|task| !task.is_symlink() && task.is_dir()) {
            remove_tree(&task.join("secrets"))?;
        }
        // It has the tasks' variables.
        if !self.records().is_symlink() {
            remove_tree(&self.owner())?;
        }
        let folder = self.machine().join(folder);
        let mut older = entries(&folder)?;
        older.sort_by_cached_key(|path| {
            Self(path.clone()).records().metadata().and_then(|m| m.modified()).ok()
        });
        for path in older.iter().rev().skip(count - 1) {
            remove_tree(path)?;
        }
        // Not the machine's directory too, which the broker may just have removed.
        DirBuilder::new()
            .mode(0o700)
            .create(&folder)
            .or_else(|e| if folder.is_dir() { Ok(()) } else { Err(e) })?;
        fs::rename(&self.0, folder.join(self.0.file_name().unwrap_or_default()))
    }
}

pub(crate) fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Makes the root if it is missing, and gives its whole path. An error calls it `what`.
pub(crate) fn open_root(named: &Path, what: &str) -> Result<PathBuf> {
    boot_id().map_err(|error| Error::Provider(format!("running tasks needs /proc: {error}")))?;
    let unusable = |error| Error::Provider(format!("cannot use {named:?} as {what}: {error}"));
    let root = create_private(named).and_then(|()| named.canonicalize()).map_err(unusable)?;
    root.to_str().ok_or_else(|| unusable(io::Error::other("its path is not UTF-8")))?;
    Ok(root)
}

/// Turns the error for something that is not there into `None`.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// What is in `directory`; nothing if it is not there.
pub(crate) fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if_present(fs::read_dir(directory))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

/// Whether `path` is a directory, and no link to one.
pub(super) fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Removes whatever is at `path`, without following links, even if a task made parts read-only.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if !is_directory(path) {
        return if_present(fs::remove_file(path)).map(drop);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut unvisited = vec![path.to_owned()];
    while let Some(directory) = unvisited.pop() {
        if_present(fs::set_permissions(&directory, Permissions::from_mode(0o700)))?;
        unvisited.extend(entries(&directory)?.into_iter().filter(|entry| is_directory(entry)));
    }
    if_present(fs::remove_dir_all(path)).map(drop)
}

/// Replaces a record atomically. It is not synced: a power cut ends the processes that it is about.
pub(crate) fn save(path: &Path, record: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(record)?)?;
    fs::rename(draft, path)
}

/// Reads a record. One that a power cut left unreadable counts as missing.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    Ok(if_present(fs::read(path))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A later release must find the directories of an earlier one.
    #[test]
    fn file_names_stay_the_same_and_read_back() {
        for (name, encoded) in [("a-b_c.d", "a-b_c.d"), ("../é~ %", "%2E.%2F%C3%A9%7E%20%25")] {
            assert_eq!(encode(name), encoded);
            assert_eq!(decode(encoded).as_deref(), Some(name));
        }
        assert_eq!(encode(""), "+cbf29ce484222325");
        assert_eq!(digest("foobar"), 0x8594_4171_f739_67e8);
        for foreign in [".run", "%2e", "%", "%FF", &encode(&"x".repeat(200))] {
            assert_eq!(decode(foreign), None, "{foreign}");
        }
    }
}

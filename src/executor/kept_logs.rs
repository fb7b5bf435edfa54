//! The logs of allocations that have ended, in `MACHINE/logs/ID-STAMP+FLEET/alloc/logs`.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::cleanup::warn_of;
use super::layout::{self, AllocationDir};
use super::{logs, owner};
use crate::model::{Assignment, LogChunk, LogRequest};

pub(super) const FOLDER: &str = "logs";

/// What one root keeps. Past any of these the oldest logs go.
#[derive(Clone, Copy)]
struct Limits {
    age: Duration,
    allocations: usize,
    bytes: u64,
}

const LIMITS: Limits =
    Limits { age: Duration::from_secs(3 * 24 * 60 * 60), allocations: 10_000, bytes: 1 << 30 };

fn place(machine: &Path, fleet: &str, name: &str) -> AllocationDir {
    AllocationDir(machine.join(FOLDER).join(format!("{name}+{:016x}", layout::digest(fleet))))
}

/// Reads from the allocation's own directory, or from what was kept of it. None if there is neither.
pub(super) fn read(
    root: &Path,
    fleet: &str,
    assignment: &Assignment,
    request: &LogRequest,
) -> io::Result<Option<LogChunk>> {
    let name = AllocationDir::name(assignment);
    let read = |dir: &AllocationDir| logs::read(dir, &request.task, request);
    if let Some(dir) = owner::find(root, fleet, &name)? {
        let (chunk, kept) = (read(&dir), place(dir.machine(), fleet, &name));
        // They are kept before the directory begins to go, so until then it was whole.
        return if kept.0.exists() { read(&kept) } else { chunk }.map(Some);
    }
    let mut places = layout::entries(root)?.into_iter().map(|machine| place(&machine, fleet, &name));
    places.find(|kept| kept.0.exists()).map(|kept| read(&kept)).transpose()
}

struct Kept {
    at: SystemTime,
    dir: PathBuf,
    bytes: u64,
}

impl Kept {
    fn of(dir: PathBuf) -> Self {
        let files = layout::entries(&AllocationDir(dir.clone()).logs()).unwrap_or_default();
        let bytes = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let at = dir.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        Self { at, dir, bytes }
    }
}

/// All that a root keeps. Only one thread may have it.
pub(super) struct KeptLogs {
    limits: Limits,
    /// Oldest first.
    all: VecDeque<Kept>,
    bytes: u64,
}

impl KeptLogs {
    pub(super) fn open(root: &Path) -> Self {
        let entries = |path: &Path| layout::entries(path).unwrap_or_default();
        let machines = entries(root);
        let mut all = Vec::from_iter(machines.iter().flat_map(|it| entries(&it.join(FOLDER))).map(Kept::of));
        all.sort_by_key(|kept| kept.at);
        Self { limits: LIMITS, bytes: all.iter().map(|kept| kept.bytes).sum(), all: all.into() }
    }

    /// Gives the log files of an allocation whose processes have ended a second name, which outlasts `dir`.
    pub(super) fn add(&mut self, fleet: &str, dir: &AllocationDir) -> io::Result<()> {
        let kept = place(dir.machine(), fleet, &dir.0.file_name().unwrap_or_default().to_string_lossy());
        // A task may have put a link where a directory was.
        if kept.0.exists() || !layout::is_directory(&dir.shared()) || !layout::is_directory(&dir.logs()) {
            return Ok(());
        }
        let (folder, draft) = (dir.machine().join(FOLDER), AllocationDir(kept.0.with_extension("draft")));
        layout::remove_tree(&draft.0)?;
        // Not the machine's directory too, which the broker may just have removed.
        for path in [folder, draft.0.clone(), draft.shared(), draft.logs()] {
            DirBuilder::new()
                .mode(0o700)
                .create(&path)
                .or_else(|e| if path.is_dir() { Ok(()) } else { Err(e) })?;
        }
        for entry in fs::read_dir(dir.logs())? {
            let entry = entry?;
            let is_log =
                [".stdout.", ".stderr."].iter().any(|it| entry.file_name().to_string_lossy().contains(it));
            if is_log && entry.file_type()?.is_file() {
                fs::hard_link(entry.path(), draft.logs().join(entry.file_name()))?;
            }
        }
        fs::rename(&draft.0, &kept.0)?;
        let kept = Kept::of(kept.0);
        self.bytes += kept.bytes;
        self.all.push_back(kept);
        Ok(())
    }

    /// Removes what is past the limits, and says when to call it again. The newest may be of any size.
    pub(super) fn expire(&mut self) -> Option<Duration> {
        loop {
            let left = self.limits.age.checked_sub(self.all.front()?.at.elapsed().unwrap_or_default());
            let is_too_large = self.bytes > self.limits.bytes && self.all.len() > 1;
            if left.is_some() && !is_too_large && self.all.len() <= self.limits.allocations {
                return left;
            }
            let oldest = self.all.pop_front()?;
            self.bytes -= oldest.bytes;
            warn_of(&oldest.dir, layout::remove_tree(&oldest.dir));
            // The folder and the machine's directory, if nothing else is in them.
            let _ = oldest.dir.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_when_there_are_too_many_or_they_are_too_large_or_too_old() {
        let root = tempfile::tempdir().unwrap();
        let machine = root.path().join("m1");
        let mut logs = KeptLogs::open(root.path());
        logs.limits = Limits { allocations: 3, bytes: 100, ..LIMITS };
        let mut add = |name: &str, bytes: usize| {
            let dir = AllocationDir(machine.join(name));
            fs::create_dir_all(dir.logs()).unwrap();
            fs::write(dir.logs().join("app.stdout.0"), vec![b'x'; bytes]).unwrap();
            logs.add("ours", &dir).and_then(|()| dir.remove()).unwrap();
            logs.expire();
            let names = ["a", "b", "c", "d", "e", "f"].into_iter();
            String::from_iter(names.filter(|name| place(&machine, "ours", name).0.exists()))
        };
        let kept =
            [("a", 10), ("b", 10), ("c", 10), ("d", 10), ("e", 85), ("f", 500)].map(|(a, b)| add(a, b));
        assert_eq!(kept, ["a", "ab", "abc", "bcd", "de", "f"]);

        let last = fs::File::open(place(&machine, "ours", "f").0).unwrap();
        assert!(KeptLogs::open(root.path()).expire().is_some());
        last.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(KeptLogs::open(root.path()).expire(), None);
        assert!(!machine.exists());
    }
}

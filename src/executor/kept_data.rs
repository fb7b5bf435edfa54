//! `alloc/data` on its way from an allocation with a sticky or migrating disk to its replacement.
//!
//! It waits in `.kept/GROUP-INDEX+ID/MACHINE`, outside every machine, since a drained machine may be gone before
//! the replacement starts. Data that no replacement is to get has `aside` for its index, and waits for a person.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cleanup::warn_of;
use super::layout::{self, AllocationDir};
use crate::model::{AllocationId, Assignment, JobType};

const DAYS_KEPT: u64 = 7;
/// How long data waits for a replacement that may never come.
const LONGEST_WAIT: Duration = Duration::from_secs(DAYS_KEPT * 24 * 60 * 60);

fn all(root: &Path) -> PathBuf {
    root.join(".kept")
}

/// What the names of the places of an allocation, its predecessors and its replacements start with.
fn prefix(fleet: &str, assignment: &Assignment, index: impl std::fmt::Display) -> String {
    let (job, group) = (&assignment.allocation.job, &assignment.allocation.group);
    format!("{:016x}-{index}+", layout::digest(&format!("{fleet}\n{}\n{}\n{group}", job.namespace, job.id)))
}

fn on_machine(place: &Path, dir: &AllocationDir) -> PathBuf {
    place.join(dir.machine().file_name().unwrap_or_default())
}

/// Moves the data of an allocation that has ended out of its directory, if its disk is kept. It gives what a
/// user should know of that.
pub(super) fn put(
    root: &Path,
    fleet: &str,
    assignment: &Assignment,
    dir: &AllocationDir,
    is_awaited: bool,
) -> io::Result<Option<String>> {
    // A task may have put a link where a directory was.
    let is_there = layout::is_directory(&dir.shared()) && layout::is_directory(&dir.data());
    if !assignment.group().ephemeral_disk.is_kept() || !is_there {
        return Ok(None);
    }
    let is_empty = fs::read_dir(dir.data()).is_ok_and(|mut entries| entries.next().is_none());
    let (index, until) = match is_awaited {
        true => (assignment.allocation.index.to_string(), ", unless a replacement takes it"),
        false if is_empty => return Ok(None),
        false => ("aside".into(), ""),
    };
    let place = all(root).join(format!("{}{}", prefix(fleet, assignment, index), assignment.allocation.id));
    layout::remove_tree(&place)?;
    layout::create_private(&place)?;
    let path = on_machine(&place, dir);
    fs::rename(dir.data(), &path)?;
    Ok((!is_empty).then(|| format!("its data is kept in {path:?} for {DAYS_KEPT} days{until}")))
}

/// Moves its predecessor's data, if there is any for it, into a new allocation's directory. It gives what a
/// user should know, if that did not go as the job asks.
pub(super) fn take(
    root: &Path,
    fleet: &str,
    assignment: &Assignment,
    dir: &AllocationDir,
) -> io::Result<Option<String>> {
    let (allocation, disk) = (&assignment.allocation, &assignment.group().ephemeral_disk);
    // A system allocation that follows a lost one has no predecessor, and takes what waits on its machine.
    let previous = allocation.previous;
    if !disk.is_kept() {
        return Ok(None);
    } else if previous.is_none() && assignment.job.job_type() != JobType::System {
        return Ok(allocation.canary.then(|| "as a canary, it started with an empty alloc/data".into()));
    }
    // A predecessor that never started has left its own predecessor's data waiting.
    let (prefix, before) = (prefix(fleet, assignment, allocation.index), previous.unwrap_or(allocation.id));
    let candidates = layout::entries(&all(root))?.into_iter().filter_map(|place| {
        let id = AllocationId(place.file_name()?.to_str()?.strip_prefix(&prefix)?.parse().ok()?);
        (Some(id) == previous || id < before && on_machine(&place, dir).exists()).then_some((id, place))
    });
    if let Some((id, place)) = candidates.max() {
        let mut waiting = layout::entries(&place)?.into_iter();
        if let Some(data) = waiting.find(|data| disk.migrate || *data == on_machine(&place, dir)) {
            layout::create_private(&dir.shared())?;
            fs::rename(data, dir.data())?;
            let _ = fs::remove_dir(place);
            let other = previous.filter(|it| *it != id);
            return Ok(
                other.map(|it| format!("it started with the data of allocation {id}, since {it} left none"))
            );
        }
    }
    Ok(previous.map(|it| format!("it started with an empty alloc/data, without the data of allocation {it}")))
}

/// Removes the data that has waited too long.
pub(super) struct Expiry {
    all: PathBuf,
    /// No data is due before then.
    next: Option<Instant>,
}

impl Expiry {
    pub(super) fn new(root: &Path) -> Self {
        Self { all: all(root), next: Some(Instant::now()) }
    }

    pub(super) fn note_addition(&mut self) {
        self.next.get_or_insert_with(|| Instant::now() + LONGEST_WAIT);
    }

    /// Says when to call it again.
    pub(super) fn expire(&mut self) -> Option<Duration> {
        let now = Instant::now();
        if self.next? <= now {
            let mut waits = Vec::new();
            for place in layout::entries(&self.all).unwrap_or_default() {
                let age = place.symlink_metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
                match LONGEST_WAIT.checked_sub(age.ok().and_then(Result::ok).unwrap_or_default()) {
                    Some(wait) => waits.push(wait),
                    None => warn_of(&place, layout::remove_tree(&place)),
                }
            }
            self.next = waits.into_iter().min().map(|wait| now + wait);
        }
        Some(self.next? - now)
    }
}

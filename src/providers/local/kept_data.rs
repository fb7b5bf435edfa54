//! `alloc/data` on its way from an allocation with a sticky or migrating disk to its replacement.
//!
//! It waits in `.kept/GROUP+ID/MACHINE`, outside every machine, since a drained machine may be gone before
//! the replacement starts.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::layout::{self, AllocationDir};
use crate::model::{AllocationId, Assignment};

/// How long data waits for a replacement that may never come.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

fn all(root: &Path) -> PathBuf {
    root.join(".kept")
}

/// Where the data of the allocation `id` of the assignment's group waits.
pub(super) fn place(root: &Path, fleet: &str, assignment: &Assignment, id: AllocationId) -> PathBuf {
    let (job, group) = (&assignment.allocation.job, &assignment.allocation.group);
    let digest = layout::digest(&format!("{fleet}\n{}\n{}\n{group}", job.namespace, job.id));
    all(root).join(format!("{digest:016x}+{id}"))
}

fn on_machine(place: &Path, dir: &AllocationDir) -> PathBuf {
    place.join(dir.machine().file_name().unwrap_or_default())
}

/// Moves the data of an allocation that has ended to `place`.
pub(super) fn put(dir: &AllocationDir, place: &Path) -> io::Result<()> {
    // A task may have put a link where a directory was.
    if !layout::is_directory(&dir.shared()) || !layout::is_directory(&dir.data()) {
        return Ok(());
    }
    layout::remove_tree(place)?;
    layout::create_private(place)?;
    fs::rename(dir.data(), on_machine(place, dir))
}

/// Moves its predecessor's data, if there is any for it, into a new allocation's directory.
pub(super) fn take(root: &Path, fleet: &str, assignment: &Assignment, dir: &AllocationDir) -> io::Result<()> {
    let disk = &assignment.group().ephemeral_disk;
    let Some(previous) = assignment.allocation.previous.filter(|_| disk.is_kept()) else { return Ok(()) };
    let place = place(root, fleet, assignment, previous);
    let mut waiting = layout::entries(&place)?.into_iter();
    if let Some(data) = waiting.find(|data| disk.migrate || *data == on_machine(&place, dir)) {
        layout::create_private(&dir.shared())?;
        fs::rename(data, dir.data())?;
        let _ = fs::remove_dir(place);
    }
    Ok(())
}

/// Removes what has waited too long.
pub(super) fn expire(root: &Path) -> io::Result<()> {
    let age = |place: &Path| place.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    let places = layout::entries(&all(root))?;
    places
        .iter()
        .filter(|place| age(place) > Some(LONGEST_WAIT))
        .try_for_each(|place| layout::remove_tree(place))
}

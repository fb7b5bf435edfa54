//! The payload of a dispatch, as a file of the task that asks for it.

use std::io;

use super::beneath;
use super::preparation::owner_of;
use super::program::AllocationContext;
use crate::model::job::Task;
use crate::model::task_path;

/// Writes it under the task's `local`. An empty payload makes no file.
pub(super) fn write(context: &AllocationContext, task: &Task) -> io::Result<()> {
    let Some(file) = task.payload_file() else { return Ok(()) };
    let payload = context.assignment.job.dispatched_payload();
    if payload.is_empty() {
        return Ok(());
    }
    let path = task_path::clean(&format!("local/{file}"))
        .filter(|path| path.starts_with("local/") && !file.starts_with('/'))
        .ok_or_else(|| io::Error::other(format!("{file:?} is not inside the task's local directory")))?;
    beneath::write(&context.dir.task(&task.name), &path, &payload, 0o644, owner_of(task)?)
}

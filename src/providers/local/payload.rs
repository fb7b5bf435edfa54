//! The payload of a dispatch, as a file of the task that asks for it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path};

use super::layout;
use super::program::AllocationContext;
use crate::model::job::Task;

/// Writes it under the task's `local`. An empty payload makes no file.
pub(super) fn write(context: &AllocationContext, task: &Task) -> io::Result<()> {
    let Some(file) = task.payload_file() else { return Ok(()) };
    let payload = context.assignment.job.dispatched_payload();
    if payload.is_empty() {
        return Ok(());
    }
    let outside = || io::Error::other(format!("{file:?} is not inside the task's local directory"));
    let mut names = vec!["local".as_ref()];
    for part in Path::new(file).components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::CurDir => {}
            _ => return Err(outside()),
        }
    }
    let mut path = context.dir.task(&task.name);
    for name in names {
        if !path.try_exists()? {
            fs::create_dir(&path)?;
        }
        // An earlier task may have put a link where a directory belongs.
        if !layout::is_directory(&path) {
            return Err(outside());
        }
        path.push(name);
    }
    layout::remove_tree(&path)?;
    File::create_new(path)?.write_all(&payload)
}

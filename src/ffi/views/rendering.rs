//! Asking for a task's rendered templates, and the answer.

use std::ffi::c_char;

use super::{fleetcore_pair, mirror, show};
use crate::ffi::inputs::read;
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{RenderRequest, RenderedFile, Rendering};

/// Which task's templates to render, and what only its runner knows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_render_request {
    size: usize,
    json: Text,
    task: Text,
    /// The runner's own variables for it, such as NOMAD_TASK_DIR. The job's are added.
    environment: Ptr<fleetcore_pair>,
    environment_count: usize,
    /// The text of each template that has a `source`, under that source as the job wrote it.
    sources: Ptr<fleetcore_pair>,
    source_count: usize,
    /// Whether the task runs already. It then gets the secrets that it started with.
    running: Bool,
}
read!(fleetcore_render_request up to running => RenderRequest, or json, |it| RenderRequest {
    task: it.task.get("task")?.into(),
    environment: it.environment.map(it.environment_count, "environment")?,
    sources: it.sources.map(it.source_count, "sources")?,
    running: it.running.get(),
});

/// One rendered template.
#[repr(C)]
pub struct fleetcore_rendered_file {
    size: usize,
    /// Which of the task's templates it is, from zero.
    template_index: usize,
    /// Where it goes, from the task's directory: such as `local/app.conf`, or `../alloc/data/shared.conf` for the
    /// directory that the tasks share. It has no other `..`.
    path: Text,
    /// Its content. A NUL follows these `length` bytes, and may be among them.
    text: Text,
    length: usize,
    /// Its permissions.
    mode: u32,
    /// If the template reads a secret, a digest of all else that it reads. While this stays the same, a running task's
    /// file has not changed, even if its text differs.
    inputs: Text,
}
show!(RenderedFile => fleetcore_rendered_file, |it, arena| {
    template_index: it.template,
    path: arena.text(&it.path),
    text: arena.array(it.text.bytes().chain([0]).map(|byte| c_char::from_ne_bytes([byte]))),
    length: it.text.len(),
    mode: it.mode,
    inputs: arena.text(&it.inputs),
});

/// A task's templates, rendered. It may hold secrets.
#[repr(C)]
pub struct fleetcore_rendering {
    size: usize,
    /// The templates that have all their values, in the job's order.
    files: Ptr<Ptr<fleetcore_rendered_file>>,
    file_count: usize,
    /// The variables that those with `env` give the task, over its own.
    environment: Ptr<fleetcore_pair>,
    environment_count: usize,
    /// What the other templates wait for, in words. A task does not start until there is nothing here. One that
    /// runs keeps the files that it has.
    missing: Ptr<Text>,
    missing_count: usize,
}
mirror!(Rendering => fleetcore_rendering, [files, environment, missing], |it, _arena| {
    file_count: it.files.len(),
    environment_count: it.environment.len(),
    missing_count: it.missing.len(),
});

answers! {
    Rendering => |it, result, arena| result.rendering = arena.one(it);
}

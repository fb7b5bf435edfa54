//! Asking for a task's rendered templates.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Which task's templates to render, and what only its runner knows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RenderRequest {
    /// The task's name.
    pub task: String,
    /// The runner's own variables for it, such as `NOMAD_TASK_DIR`. The job's are added.
    pub environment: BTreeMap<String, String>,
    /// The text of each template that has a `source`, under that source as the job wrote it.
    pub sources: BTreeMap<String, String>,
    /// Whether the task runs already. It then gets the secrets that it started with, and does not wait for
    /// one template because another lacks a value.
    pub running: bool,
}

impl RenderRequest {
    /// For a task that is about to start.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), ..Self::default() }
    }
}

/// A task's templates, rendered. Its `Debug` leaves the values out.
#[derive(Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Rendering {
    /// The templates that have all their values, in the job's order.
    pub files: Vec<RenderedFile>,
    /// The variables that those with `env` give the task, over its own.
    pub environment: BTreeMap<String, String>,
    /// What the other templates wait for, such as `the variable "shop/db"`. A task does not start until this
    /// is empty. One that runs keeps the files that it has.
    pub missing: Vec<String>,
}

/// One rendered template. Its `Debug` leaves the text out.
#[derive(Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RenderedFile {
    /// Which of the task's templates it is, from zero.
    pub template: usize,
    /// Where it goes, from the task's directory: such as `local/app.conf`, or `../alloc/data/shared.conf`
    /// for the directory that the tasks share. It has no other `..`.
    pub path: String,
    /// Its content.
    pub text: String,
    /// Its permissions.
    pub mode: u32,
    /// If the template reads a secret, a digest of all else that it reads; otherwise empty. An engine that has
    /// reopened asks the vault again, so a running task's text may differ while this is the same. That is no change.
    pub inputs: String,
}

impl fmt::Debug for RenderRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenderRequest")
            .field("task", &self.task)
            .field("running", &self.running)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rendering")
            .field("files", &self.files)
            .field("missing", &self.missing)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for RenderedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenderedFile").field("path", &self.path).finish_non_exhaustive()
    }
}

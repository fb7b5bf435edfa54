//! The files that are rendered for a task.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::nanos;
use crate::model::{task_path, word_enum};

word_enum! {
    /// What happens to a running task when one of its templates gives another text.
    ChangeMode {
        /// It is restarted, at the pace of its group's `update` block.
        Restart = "restart",
        /// It gets the template's `change_signal`.
        Signal = "signal",
        /// The template's `change_script` runs.
        Script = "script",
        /// The file is rewritten, and nothing more.
        Noop = "noop",
    }
}

/// A task's `template` block.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Template {
    /// The file that has its text, from the task's directory; empty if `data` has it.
    #[serde(rename = "SourcePath")]
    pub source: String,
    /// The file to write, from the task's directory.
    #[serde(rename = "DestPath")]
    pub destination: String,
    /// Its text.
    #[serde(rename = "EmbeddedTmpl")]
    pub data: String,
    /// What a change does to the task.
    pub change_mode: ChangeMode,
    /// The signal of the mode `signal`; `SIGHUP` by default.
    pub change_signal: String,
    /// The program of the mode `script`.
    pub change_script: Option<ChangeScript>,
    /// Whether it is rendered only before the task first starts.
    pub once: bool,
    /// The longest random wait between a change and its signal or script; 5 seconds by default.
    #[serde(with = "nanos")]
    pub splay: Duration,
    /// The file's mode, in octal; `0644` by default.
    pub perms: String,
    /// The file's owner, if it is zero or more.
    pub uid: Option<i64>,
    /// The file's group, if it is zero or more.
    pub gid: Option<i64>,
    /// What opens an action; `{{` by default.
    #[serde(rename = "LeftDelim")]
    pub left_delimiter: String,
    /// What closes one; `}}` by default.
    #[serde(rename = "RightDelim")]
    pub right_delimiter: String,
    /// Whether the file's `KEY=value` lines become the task's variables.
    #[serde(rename = "Envvars")]
    pub env: bool,
    /// How long a change waits for further ones.
    pub wait: TemplateWait,
    /// Whether a missing key of a map fails the task.
    #[serde(rename = "ErrMissingKey")]
    pub error_on_missing_key: bool,
}

impl Default for Template {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl Template {
    /// Renders `data` to the file `destination`.
    pub fn new(destination: impl Into<String>, data: impl Into<String>) -> Self {
        Self {
            source: String::new(),
            destination: destination.into(),
            data: data.into(),
            change_mode: ChangeMode::default(),
            change_signal: "SIGHUP".into(),
            change_script: None,
            once: false,
            splay: Duration::from_secs(5),
            perms: "0644".into(),
            uid: None,
            gid: None,
            left_delimiter: "{{".into(),
            right_delimiter: "}}".into(),
            env: false,
            wait: TemplateWait::default(),
            error_on_missing_key: false,
        }
    }

    /// Its `perms` as a number, if they are a mode.
    pub(crate) fn mode(&self) -> Option<u32> {
        u32::from_str_radix(&self.perms, 8)
            .ok()
            .filter(|mode| *mode <= 0o7777 && !self.perms.starts_with('+'))
    }
}

/// A path of a task's file, with as much interpolated as is known before the task is placed.
pub(crate) fn with_directories(written: &str) -> String {
    let directories = task_path::directories();
    directories
        .iter()
        .fold(written.into(), |path, (name, value)| path.replace(&format!("${{{name}}}"), value))
}

/// A changed file is rewritten once it has stayed the same for `min`, or after `max`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct TemplateWait {
    /// 5 seconds by default.
    #[serde(with = "nanos")]
    pub min: Duration,
    /// 4 minutes by default.
    #[serde(with = "nanos")]
    pub max: Duration,
}

impl Default for TemplateWait {
    fn default() -> Self {
        Self { min: Duration::from_secs(5), max: Duration::from_secs(240) }
    }
}

/// What runs, like its task, when a template has changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct ChangeScript {
    /// The program.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// How long it may take; 5 seconds by default.
    #[serde(with = "nanos")]
    pub timeout: Duration,
    /// Whether its failure fails the task.
    pub fail_on_error: bool,
}

impl Default for ChangeScript {
    fn default() -> Self {
        Self {
            command: String::new(),
            args: Vec::new(),
            timeout: Duration::from_secs(5),
            fail_on_error: false,
        }
    }
}

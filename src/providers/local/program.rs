//! A task's or a script check's command: starting it, and learning how it ended.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facilities::Facilities;
use super::layout::{self, AllocationDir};
use crate::model::Assignment;
use crate::model::job::Task;
use crate::os::fork::{self, Exec};
use crate::os::process::{Identity, Process};
use crate::os::user::{User, own_uid};

/// How often to look at a process when no descriptor will announce its end.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Runs its arguments, and writes their exit code to the file `$0`. The kernel tells an exit code
/// only to the parent, and only if the host neither ignores `SIGCHLD` nor reaps children itself.
const EXIT_CODE_WRAPPER: &str = r#""$@"; set -- $?; echo $1 >"$0"; exit $1"#;

/// An allocation and its place.
pub(super) struct AllocationContext {
    pub(super) assignment: Assignment,
    pub(super) dir: AllocationDir,
    pub(super) facilities: Arc<Facilities>,
    /// The variables that each task's templates give it, by its name.
    pub(super) rendered: BTreeMap<String, BTreeMap<String, String>>,
}

impl AllocationContext {
    pub(super) fn new(assignment: Assignment, dir: AllocationDir, facilities: Arc<Facilities>) -> Self {
        Self { assignment, dir, facilities, rendered: BTreeMap::new() }
    }

    /// All the variables of `task`.
    pub(super) fn environment(&self, task: &Task) -> BTreeMap<String, String> {
        let mut environment = self.assignment.environment_over(task, self.base_environment(task));
        environment.extend(self.rendered.get(&task.name).cloned().unwrap_or_default());
        environment
    }

    /// The runner's own variables for `task`, with its directories where it sees them.
    pub(super) fn base_environment(&self, task: &Task) -> BTreeMap<String, String> {
        let own = self.dir.task(&task.name);
        let directories = [
            ("NOMAD_ALLOC_DIR", self.dir.shared()),
            ("NOMAD_TASK_DIR", own.join("local")),
            ("NOMAD_SECRETS_DIR", own.join("secrets")),
            ("TMPDIR", own.join("tmp")),
        ];
        let mut base = self.facilities.environment.clone();
        base.extend(directories.map(|(name, path)| (name.into(), path.display().to_string())));
        // With no container runtime to hide the other GPUs, CUDA itself must be told.
        let own = self.assignment.allocation.devices.iter().filter(|it| it.task == task.name);
        let gpus = Vec::from_iter(own.filter(|it| is_nvidia_gpu(&it.name)).map(|it| it.id.as_str()));
        if !gpus.is_empty() {
            base.insert("CUDA_VISIBLE_DEVICES".into(), gpus.join(","));
        }
        base
    }
}

/// The user that `task` runs as, unless that is the host's own.
pub(super) fn user_of(task: &Task) -> io::Result<Option<User>> {
    let name = match task.user.as_str() {
        "" => return Ok(None),
        name => name,
    };
    let unknown = || io::Error::other(format!("this host has no user {name:?}"));
    match (User::find(name)?.ok_or_else(unknown)?, own_uid()) {
        (user, own) if user.uid == own => Ok(None),
        (user, 0) => Ok(Some(user)),
        _ => Err(io::Error::other(format!("only a host that is root can run a task as {name:?}"))),
    }
}

fn is_nvidia_gpu(device: &str) -> bool {
    device.split('/').take(2).eq(["nvidia", "gpu"])
}

/// A command, interpolated.
#[derive(Clone, PartialEq)]
pub(super) struct Program {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) environment: BTreeMap<String, String>,
    pub(super) directory: PathBuf,
    /// The files for standard output and error, which are otherwise discarded.
    pub(super) logs: Option<[PathBuf; 2]>,
    /// Whether something depends on its exit code, which must then be written down.
    pub(super) records_exit_code: bool,
}

/// A string, number or boolean as an argument.
pub(super) fn argument(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Program {
    pub(super) fn of_task(context: &AllocationContext, task: &Task) -> Self {
        let environment = context.environment(task);
        let config = context.assignment.config(task, &environment);
        let text = |key| config.get(key).and_then(Value::as_str).unwrap_or_default();
        let args = config.get("args").and_then(Value::as_array).into_iter().flatten();
        Self {
            command: text("command").into(),
            args: args.filter_map(argument).collect(),
            environment,
            directory: context.dir.task(&task.name).join(text("work_dir")),
            logs: (!task.logs_disabled())
                .then(|| ["stdout", "stderr"].map(|stream| context.dir.log(&task.name, stream))),
            records_exit_code: task.is_meant_to_end(context.assignment.job.job_type()),
        }
    }

    /// Starts it, once `save` has written the record at `record` for its identity.
    pub(super) fn start(
        &self,
        record: &Path,
        save: impl FnOnce(&Identity) -> io::Result<()>,
    ) -> io::Result<Process> {
        if !self.directory.is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its working directory does not exist"));
        }
        let path = self.locate()?;
        let (code, abandoned) = (record.with_extension("code"), record.with_extension("abandoned"));
        layout::remove_tree(&code).and_then(|()| layout::remove_tree(&abandoned))?;

        let mut arguments: Vec<&OsStr> = Vec::new();
        if self.records_exit_code {
            arguments.extend(["/bin/sh", "-c", EXIT_CODE_WRAPPER].map(OsStr::new));
            arguments.push(code.as_ref());
        }
        arguments.push(path.as_ref());
        arguments.extend(self.args.iter().map(OsStr::new));
        let environment: Vec<_> =
            self.environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let output = |stream: usize| match &self.logs {
            Some(logs) => File::options().append(true).create(true).open(&logs[stream]),
            None => File::options().write(true).open("/dev/null"),
        };
        let exec = Exec {
            arguments: &arguments,
            environment: &environment,
            directory: &self.directory,
            files: [File::open("/dev/null")?, output(0)?, output(1)?],
            abandoned: &abandoned,
        };
        fork::start(&exec, save)
    }

    /// The command's file. A bare name is looked for in `local`, the working directory and `PATH`.
    fn locate(&self) -> io::Result<PathBuf> {
        let search = self.environment.get("PATH").map_or("", String::as_str).split(':');
        let places: Vec<&str> = if self.command.contains('/') {
            vec![""]
        } else {
            ["local", ""].into_iter().chain(search).collect()
        };
        let mut reason = io::Error::from_raw_os_error(libc::ENOENT);
        for path in places.iter().map(|place| self.directory.join(place).join(&self.command)) {
            match fork::check_executable(&path) {
                Ok(()) => return Ok(path),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => reason = error,
            }
        }
        Err(reason)
    }
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Code(i32),
    Signal(i32),
    /// Someone else reaped it.
    Unseen,
    /// It never ran, since the host died while starting it.
    Abandoned,
}

impl Exit {
    /// How `process`, which has exited and was started with `record`, ended.
    pub(super) fn of(process: &Process, record: &Path) -> Self {
        let written = fs::read_to_string(record.with_extension("code")).unwrap_or_default();
        let status = process.status();
        if record.with_extension("abandoned").exists() {
            Self::Abandoned
        } else if let Some(code) = written.trim().parse().ok().or_else(|| status?.code()) {
            Self::Code(code)
        } else {
            status.and_then(|status| status.signal()).map_or(Self::Unseen, Self::Signal)
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Self::Unseen => f.write_str("exited with an unknown code"),
            Self::Abandoned => f.write_str("was not started"),
        }
    }
}

/// The part that the records of tasks and script checks have in common.
#[derive(Serialize, Deserialize)]
pub(super) struct ProcessRecord {
    pub(super) process: Identity,
}

/// The processes on record in `dir` under a kind that starts with `kind`.
pub(super) fn recorded(dir: &AllocationDir, kind: &str) -> io::Result<Vec<Process>> {
    let mut processes = Vec::new();
    for path in layout::entries(&dir.records())? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(kind)
            && name.ends_with(".json")
            && let Some(ProcessRecord { process }) = layout::load(&path)?
        {
            processes.push(Process::adopt(process, &dir.environment_marker())?);
        }
    }
    Ok(processes)
}

/// Process groups that have been killed, until they are gone and reaped.
#[derive(Default)]
pub(super) struct Reaper(Vec<Process>);

impl Reaper {
    pub(super) fn kill(&mut self, processes: impl IntoIterator<Item = Process>) {
        for mut process in processes {
            process.signal(libc::SIGKILL);
            self.0.push(process);
        }
    }

    pub(super) fn absorb(&mut self, others: &mut Self) {
        self.0.append(&mut others.0);
    }

    /// Forgets those that are gone, and says whether all are.
    pub(super) fn sweep(&mut self) -> bool {
        self.0.retain_mut(|process| !process.is_gone());
        self.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

//! A task's or a script check's command: starting it, and learning how it ended.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::docker::Container;
use super::driver::{Config, Driver, Values, refusal_of_capabilities};
use super::facilities::Facilities;
use super::layout::{self, AllocationDir};
use super::sandbox::{self, Mount};
use super::users;
use crate::model::Assignment;
use crate::model::job::{LogPolicy, Task};
use crate::os::keeper::Launch;
use crate::os::keeper::protocol::Order;
use crate::os::process::{Identity, Process, log_limits};
use crate::os::user::User;
use crate::template::port_map::with_port_maps;

/// How often to look at a process when no descriptor will announce its end.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long a start holds up its caller at most.
pub(super) const START_PATIENCE: Duration = Duration::from_secs(2);

/// An allocation and its place.
pub(super) struct AllocationContext {
    pub(super) assignment: Assignment,
    pub(super) dir: AllocationDir,
    pub(super) facilities: Arc<Facilities>,
    /// The variables that each task's templates give it, by its name.
    pub(super) rendered: BTreeMap<String, BTreeMap<String, String>>,
    /// Its containers take turns at the network that they share.
    pub(super) network_turn: Arc<Mutex<()>>,
}

impl AllocationContext {
    pub(super) fn new(assignment: Assignment, dir: AllocationDir, facilities: Arc<Facilities>) -> Self {
        Self { assignment, dir, facilities, rendered: BTreeMap::new(), network_turn: Arc::default() }
    }

    /// All the variables of `task`.
    pub(super) fn environment(&self, task: &Task) -> BTreeMap<String, String> {
        let mapped = (Driver::of(task) == Some(Driver::Container)).then(|| with_port_maps(&self.assignment));
        let assignment = mapped.as_ref().unwrap_or(&self.assignment);
        let mut environment = assignment.environment_over(task, self.base_environment(task));
        environment.extend(self.rendered.get(&task.name).cloned().unwrap_or_default());
        environment
    }

    /// The runner's own variables for `task`, with its directories where it sees them.
    pub(super) fn base_environment(&self, task: &Task) -> BTreeMap<String, String> {
        let (own, shared) = match Driver::of(task) {
            Some(Driver::Exec | Driver::Java | Driver::Container) => ("/".into(), "/alloc".into()),
            _ => (self.dir.task(&task.name), self.dir.shared()),
        };
        let directories = [
            ("NOMAD_ALLOC_DIR", shared),
            ("NOMAD_TASK_DIR", own.join("local")),
            ("NOMAD_SECRETS_DIR", own.join("secrets")),
            ("TMPDIR", own.join("tmp")),
        ];
        let mut base = self.facilities.environment.clone();
        base.extend(directories.map(|(name, path)| (name.into(), path.display().to_string())));
        if Driver::of(task) == Some(Driver::Container) {
            // Those are the image's to set.
            base.retain(|name, _| name != "PATH" && name != "TMPDIR");
            return base;
        }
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
    users::find(users::name_of(task))
}

fn is_nvidia_gpu(device: &str) -> bool {
    device.split('/').take(2).eq(["nvidia", "gpu"])
}

/// A command, interpolated, and all that it takes to run it like its task.
#[derive(Clone)]
pub(super) struct Program {
    command: String,
    args: Vec<String>,
    /// None for a script, whose output is discarded and which joins its task's sandbox.
    logs: Option<LogPolicy>,
    /// Whether `/bin/sh` runs a file that names no interpreter, as it did in release 0.1 for what is meant to end.
    may_lack_interpreter: bool,
    setting: Setting,
    dir: AllocationDir,
    facilities: Arc<Facilities>,
}

/// What a task and its scripts have in common.
#[derive(Clone, PartialEq)]
struct Setting {
    task: String,
    driver: Driver,
    config: Config,
    user: String,
    environment: BTreeMap<String, String>,
    /// Its volumes, or why it cannot run.
    mounts: Result<Vec<Mount>, String>,
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        (&self.command, &self.args, &self.setting) == (&other.command, &other.args, &other.setting)
    }
}

impl Program {
    pub(super) fn of_task(context: &AllocationContext, task: &Task) -> Self {
        let AllocationContext { assignment, dir, facilities, .. } = context;
        let (driver, environment) = (Driver::of(task).unwrap_or(Driver::RawExec), context.environment(task));
        let config = assignment.config(task, &environment);
        let (config, problems) = Config::read(driver, &config, Values::Interpolated, &facilities.trust);
        let mounts = problems
            .into_iter()
            .next()
            .map_or_else(|| sandbox::mounts(assignment, task), |it| Err(it.message));
        let user = users::name_of(task).into();
        let command = match driver {
            Driver::Java => facilities.java().map_or("java", |it| &it.path),
            _ => &config.command,
        };
        Self {
            command: command.into(),
            args: config.args.clone(),
            logs: Some(task.log_policy()),
            may_lack_interpreter: task.is_meant_to_end(assignment.job.job_type()),
            setting: Setting { task: task.name.clone(), driver, config, user, environment, mounts },
            dir: dir.clone(),
            facilities: facilities.clone(),
        }
    }

    /// A script that runs like `task`, and in its sandbox if it has one.
    pub(super) fn of_script(
        context: &AllocationContext,
        task: &Task,
        command: String,
        args: Vec<String>,
    ) -> Self {
        Self { command, args, logs: None, may_lack_interpreter: true, ..Self::of_task(context, task) }
    }

    /// Starts it, once `save` has written the record at `record` for its identity.
    pub(super) fn start(
        &self,
        record: &Path,
        save: impl FnOnce(&Identity) -> io::Result<()>,
    ) -> io::Result<Process> {
        let order = self.order()?;
        let logs = self.logs.map(|_| self.dir.create_logs()).transpose()?;
        let state = record.with_extension("state");
        let launch = Launch { state: Some(&state), logs, patience: START_PATIENCE };
        self.facilities.keeper()?.start(&order, launch, save)
    }

    fn order(&self) -> io::Result<Order> {
        let Setting { task, driver, config, user, environment, mounts } = &self.setting;
        if *driver == Driver::Container {
            return Ok(self.container_of_task()?.script(&self.command, &self.args, environment));
        }
        let mounts = mounts.as_ref().map_err(|why| io::Error::other(why.as_str()))?;
        let user = users::find(user)?;
        let (own, all) = match driver {
            Driver::RawExec => (self.dir.task(task), self.dir.0.as_path()),
            _ => ("/".into(), Path::new("/")),
        };
        let directory = own.join(&config.work_dir);
        let of_user = user.iter().flat_map(|user| {
            let home = if driver.is_confined() { "/" } else { &user.home };
            [("HOME", home), ("USER", &user.name), ("LOGNAME", &user.name)]
        });
        let variables = BTreeMap::from_iter(of_user.chain(environment.iter().map(|(k, v)| (&**k, &**v))));
        let allowed = variables.iter().filter(|(name, _)| !config.denies(name));
        let (log_files, log_file_mib) = self.logs.as_ref().map(log_limits).unwrap_or_default();
        let mut order = Order {
            paths: self.paths(&own, &directory, mounts),
            arguments: self.args.clone(),
            environment: allowed.map(|(name, value)| format!("{name}={value}")).collect(),
            directory: directory.display().to_string(),
            own_directory: Some(all.display().to_string()),
            may_lack_interpreter: self.may_lack_interpreter,
            ids: user.iter().flat_map(|it| [it.uid, it.gid].into_iter().chain(it.groups.clone())).collect(),
            oom_score_adj: config.oom_score_adj,
            log_name: self.logs.map(|_| layout::encode(task)),
            log_files,
            log_file_mib,
            capabilities: config.capabilities(),
            ..Order::default()
        };
        if driver.is_confined() {
            if let Some(why) = refusal_of_capabilities(config) {
                return Err(io::Error::other(why));
            } else if self.logs.is_some() {
                order.new_sandbox =
                    sandbox::prepare(self.facilities.bubblewrap()?, &self.dir, task, config, mounts)?;
            } else {
                order.sandbox = Some(self.sandbox_of_task()?);
            }
        }
        Ok(order)
    }

    /// Where the command may be, as the task sees it from `directory`.
    fn paths(&self, own: &Path, directory: &Path, mounts: &[Mount]) -> Vec<String> {
        let mut places = vec![directory.to_owned()];
        if !self.command.contains('/') {
            let search = self.setting.environment.get("PATH").map_or("", String::as_str).split(':');
            places.insert(0, directory.join("local"));
            places.extend(mounts.iter().map(|mount| own.join(&mount.destination)));
            places.extend(search.map(|place| directory.join(place)));
        }
        places.extend([own.to_owned(), own.join("local")]);
        let mut paths = Vec::from_iter(places.iter().map(|it| it.join(&self.command).display().to_string()));
        paths.dedup();
        paths
    }

    fn container_of_task(&self) -> io::Result<Container> {
        #[derive(Deserialize)]
        struct Record {
            container: Container,
        }
        let record = layout::load::<Record>(&self.dir.record("task", &self.setting.task))?;
        record.map(|it| it.container).ok_or_else(|| io::Error::other("its task is not running"))
    }

    fn sandbox_of_task(&self) -> io::Result<i32> {
        let record = layout::load::<ProcessRecord>(&self.dir.record("task", &self.setting.task))?;
        let running = record.map(|record| record.process.running()).transpose()?.flatten();
        running.and_then(|it| it.sandbox).ok_or_else(|| io::Error::other("its task is not running"))
    }
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Code(i32),
    Signal(i32),
    /// A container's code, after the kernel has killed something in it.
    OutOfMemory(i32),
    /// A container's engine no longer knows of it.
    Removed,
    /// Nothing wrote down how, as after a power cut.
    Unseen,
    /// It never ran, since the host died while starting it.
    Abandoned,
}

impl Exit {
    /// How `process`, which has exited and was started with `record`, ended.
    pub(super) fn of(process: &Process, record: &Path) -> Self {
        // Release 0.1 had no keepers, and left these files beside the record.
        let old = |kind| {
            process
                .identity()
                .has_no_keeper()
                .then(|| fs::read_to_string(record.with_extension(kind)).ok())?
        };
        let status = process.status();
        if process.was_abandoned() || old("abandoned").is_some() {
            Self::Abandoned
        } else if let Some(code) =
            old("code").and_then(|it| it.trim().parse().ok()).or_else(|| status?.code())
        {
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
            Self::OutOfMemory(code) => write!(f, "ran out of memory, and exited with code {code}"),
            Self::Removed => f.write_str("has lost its container"),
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

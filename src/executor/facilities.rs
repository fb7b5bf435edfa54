//! What this host has for running tasks, and what it lets them have.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::docker::Engine;
use super::java::Java;
use super::{ExecutorSettings, sandbox};
use crate::model::Trust;
use crate::model::job::Task;
use crate::os::keeper::Keeper;

/// How many stopped machines are remembered. Each matters only until the engine has heard of its end.
const MAX_STOPPED: usize = 1024;

/// One runner's, shared by its allocations.
pub(super) struct Facilities {
    /// The variables that every task starts from.
    pub(super) environment: BTreeMap<String, String>,
    pub(super) trust: Trust,
    /// None if the host names no socket.
    pub(super) engine: Option<Engine>,
    /// Empty if the host offers all that work.
    named_drivers: BTreeSet<String>,
    keeper: OnceLock<Keeper>,
    bubblewrap: OnceLock<Result<String, String>>,
    java: OnceLock<Option<Java>>,
    /// The directories of the latest machines that the broker has begun to stop.
    stopped: Mutex<VecDeque<PathBuf>>,
}

impl Facilities {
    pub(super) fn new(settings: &ExecutorSettings) -> Self {
        Self {
            environment: settings.base_environment(),
            trust: settings.trust.clone(),
            engine: settings.engine(),
            named_drivers: settings.profile.drivers.clone(),
            keeper: OnceLock::new(),
            bubblewrap: OnceLock::new(),
            java: OnceLock::new(),
            stopped: Mutex::default(),
        }
    }

    /// Nothing may start there from now on, since it would outlive the machine.
    pub(super) fn note_stop(&self, machine: &Path) {
        let mut stopped = self.stopped.lock();
        stopped.truncate(MAX_STOPPED - 1);
        stopped.push_front(machine.into());
    }

    pub(super) fn note_launch(&self, machine: &Path) {
        self.stopped.lock().retain(|it| it != machine);
    }

    pub(super) fn is_stopped(&self, machine: &Path) -> bool {
        self.stopped.lock().iter().any(|it| it == machine)
    }

    fn working_drivers(&self) -> Vec<&'static str> {
        let has_exec = self.bubblewrap().is_ok();
        let has_java = has_exec && self.java().is_some();
        let drivers =
            ["raw_exec"].into_iter().chain(has_exec.then_some("exec")).chain(has_java.then_some("java"));
        drivers.chain(self.engine.iter().flat_map(|_| ["docker", "podman"])).collect()
    }

    fn allows_driver(&self, name: &str) -> bool {
        self.named_drivers.is_empty() || self.named_drivers.contains(name)
    }

    /// The drivers that it offers, and the attributes that describe them.
    pub(super) fn drivers(&self) -> (Vec<&'static str>, BTreeMap<String, String>) {
        let mut drivers = self.working_drivers();
        drivers.retain(|name| self.allows_driver(name));
        let java = self.java().filter(|_| drivers.contains(&"java"));
        let java_version = java.and_then(|it| Some(("driver.java.version".into(), it.version.clone()?)));
        let attributes = drivers.iter().map(|name| (format!("driver.{name}"), "1".into()));
        let attributes = attributes.chain(java_version).collect();
        (drivers, attributes)
    }

    /// Says so if the host names a driver that does not work here.
    pub(super) fn complaint_about_drivers(&self) -> Option<String> {
        let name = self.named_drivers.iter().find(|name| !self.working_drivers().contains(&name.as_str()))?;
        Some(format!("the driver {name:?} does not work here; {:?} do", self.working_drivers()))
    }

    /// Says so if the host has turned the task's driver off.
    pub(super) fn refusal_of_driver(&self, task: &Task) -> Option<String> {
        let (name, named) = (&task.driver, &self.named_drivers);
        (!self.allows_driver(name))
            .then(|| format!("the driver {name:?} is turned off: the setting drivers has only {named:?}"))
    }

    pub(super) fn keeper(&self) -> io::Result<&Keeper> {
        match self.keeper.get() {
            Some(keeper) => Ok(keeper),
            None => Keeper::load().map(|keeper| self.keeper.get_or_init(|| keeper)),
        }
    }

    pub(super) fn java(&self) -> Option<&Java> {
        self.java.get_or_init(|| Java::find(self.environment.get("PATH")?)).as_ref()
    }

    /// The path of a `bwrap` that works, or why there is none. The first call tries it out.
    pub(super) fn bubblewrap(&self) -> io::Result<&str> {
        let known = match self.bubblewrap.get() {
            Some(known) => known,
            None => match self.keeper().and_then(sandbox::find_bubblewrap) {
                // Such as a lack of descriptors, which may pass.
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                found => self.bubblewrap.get_or_init(|| found.map_err(|error| error.to_string())),
            },
        };
        known.as_deref().map_err(|why| io::Error::other(why.as_str()))
    }
}

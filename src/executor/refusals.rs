//! What the local runner cannot honour in a job.

use super::driver::{Config, Driver, Values, refusal_of_capabilities};
use super::facilities::Facilities;
use super::probe::request;
use super::program::user_of;
use super::{docker, sandbox};
use crate::model::job::kept::runner_blocks;
use crate::model::job::{ChangeMode, Check, Extra, Group, Job, Network, Service, Task, artifact};
use crate::model::{Problem, task_path};
use crate::os::process::signal_named;
use crate::os::user::own_uid;

/// The problems of a job that is submitted.
pub(super) fn of_job(job: &Job, occasion: Occasion, facilities: &Facilities) -> Vec<Problem> {
    let blocks = runner_blocks(&job.extra).map(|(path, row)| refusal(path, format!("the {} block", row.hcl)));
    let blocks = blocks.chain(job.vault_refusals("the local runner"));
    let groups = job.groups.iter().enumerate();
    blocks.chain(groups.flat_map(|(index, group)| of_group(index, group, occasion, facilities))).collect()
}

/// When a group is looked at. Release 0.1 accepted some settings and ignored them, and its stored jobs keep
/// running, so only a submission refuses those.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// To the local runner.
    Submission,
    /// For an executor on this host.
    Executor,
    /// For executors on other hosts, so that what this one has does not count.
    Elsewhere,
    Start,
}

/// The problems of the job's group at `index`.
pub(super) fn of_group(
    index: usize,
    group: &Group,
    occasion: Occasion,
    facilities: &Facilities,
) -> Vec<Problem> {
    let mut refusals = Refusals { group, occasion, facilities, problems: Vec::new() };
    let path = format!("TaskGroups[{index}]");
    if group.tasks.is_empty() {
        refusals.refuse(format!("{path}.Tasks"), "a group without tasks");
    }
    if let Some(key) = group.stop_on_client_path().filter(|_| occasion == Occasion::Submission) {
        refusals.refuse(format!("{path}.{key}"), "stop_on_client_after; its tasks outlive the engine");
    }
    if group.ephemeral_disk.migrate && matches!(occasion, Occasion::Executor | Occasion::Elsewhere) {
        let message = "executors do not move data between machines; sticky alone keeps it on its machine";
        refusals.problems.push(Problem::new(format!("{path}.EphemeralDisk.Migrate"), message));
    }
    refusals.blocks_but(&path, &group.extra, &["Volumes"]);
    refusals.volumes(&path);
    refusals.networks(&path, &group.networks, &group.tasks);
    refusals.services(&path, &group.services);
    for (index, task) in group.tasks.iter().enumerate() {
        refusals.task(&format!("{path}.Tasks[{index}]"), task);
    }
    if !refusals.lacks_engine() {
        refusals.add(&path, docker::problems(group, &facilities.trust));
    }
    refusals.problems
}

fn refusal(path: String, what: impl std::fmt::Display) -> Problem {
    Problem::new(path, format!("the local runner does not support {what}"))
}

struct Refusals<'a> {
    group: &'a Group,
    occasion: Occasion,
    facilities: &'a Facilities,
    problems: Vec<Problem>,
}

impl Refusals<'_> {
    fn refuse(&mut self, path: String, what: impl std::fmt::Display) {
        self.problems.push(refusal(path, what));
    }

    /// Adds problems whose paths start from `path`.
    fn add(&mut self, path: &str, problems: Vec<Problem>) {
        self.problems
            .extend(problems.into_iter().map(|it| Problem::new(format!("{path}.{}", it.path), it.message)));
    }

    fn blocks(&mut self, path: &str, extra: &Extra) {
        self.blocks_but(path, extra, &[]);
    }

    fn blocks_but(&mut self, path: &str, extra: &Extra, implemented: &[&str]) {
        for (place, row) in runner_blocks(extra).filter(|(_, row)| !implemented.contains(&row.key)) {
            self.refuse(format!("{path}.{place}"), format!("the {} block", row.hcl));
        }
    }

    fn task(&mut self, path: &str, task: &Task) {
        if let Some(why) = self.facilities.refusal_of_driver(task) {
            return self.problems.push(Problem::new(format!("{path}.Driver"), why));
        }
        match Driver::of(task) {
            Some(Driver::Container) => self.container(path, task),
            Some(driver) => self.driver(path, task, driver),
            None => {
                let what = format!(
                    "the driver {:?}; it has \"docker\", \"podman\", \"exec\", \"raw_exec\" and \"java\"",
                    task.driver
                );
                self.refuse(format!("{path}.Driver"), what);
            }
        }
        if !task.kill_signal.is_empty() && signal_named(&task.kill_signal).is_none() {
            self.refuse(format!("{path}.KillSignal"), format!("the kill_signal {:?}", task.kill_signal));
        }
        self.blocks_but(
            path,
            &task.extra,
            &["Artifacts", "DispatchPayload", "Templates", "Vault", "VolumeMounts"],
        );
        if let Some(what) = self.group.vault_refusal(task) {
            self.refuse(format!("{path}.Vault"), what);
        }
        self.add(path, artifact::problems(task));
        self.add(path, crate::template::problems(task));
        self.templates(path, task);
        self.services(path, &task.services);
        let resources = format!("{path}.Resources");
        self.blocks(&resources, &task.resources.extra);
        self.networks(&resources, &task.resources.networks, std::slice::from_ref(task));
    }

    fn templates(&mut self, path: &str, task: &Task) {
        for (index, template) in task.templates().iter().enumerate() {
            let path = format!("{path}.Templates[{index}]");
            let signal = &template.change_signal;
            if template.change_mode == ChangeMode::Signal && signal_named(signal).is_none() {
                self.refuse(format!("{path}.ChangeSignal"), format!("the change_signal {signal:?}"));
            }
            if self.occasion != Occasion::Elsewhere
                && own_uid() != 0
                && template.uid.is_some_and(|uid| uid >= 0 && uid != i64::from(own_uid()))
            {
                let message = "only a host that is root can give a file to another user";
                self.problems.push(Problem::new(format!("{path}.Uid"), message));
            }
        }
    }

    fn lacks_engine(&self) -> bool {
        self.occasion != Occasion::Elsewhere && self.facilities.engine.is_none()
    }

    /// The rest is judged for the whole group.
    fn container(&mut self, path: &str, task: &Task) {
        if self.lacks_engine() {
            let needed = "the setting docker_socket, which names the socket of Docker or Podman";
            let message = format!("the driver {:?} needs {needed}", task.driver);
            self.problems.push(Problem::new(format!("{path}.Driver"), message));
        }
    }

    fn driver(&mut self, path: &str, task: &Task, driver: Driver) {
        let (config, problems) = Config::read(driver, &task.config, Values::Written, &self.facilities.trust);
        self.add(&format!("{path}.Config"), problems);
        self.mounts(path, task, driver);
        if driver.is_confined() && !task.resources.devices().is_empty() {
            self.refuse(format!("{path}.Resources.Devices[0]"), "devices for exec, whose sandbox hides them");
        }
        // A task that starts finds out for itself, and one that runs is not failed for it.
        if matches!(self.occasion, Occasion::Start | Occasion::Elsewhere) {
            return;
        }
        if let Err(error) = user_of(task) {
            self.problems.push(Problem::new(format!("{path}.User"), error.to_string()));
        }
        if let Some(why) = refusal_of_capabilities(&config) {
            self.problems.push(Problem::new(format!("{path}.Config.cap_add"), why));
        }
        if driver.is_confined()
            && let Err(error) = self.facilities.bubblewrap()
        {
            let message = format!("the driver {:?} cannot isolate tasks on this host: {error}", task.driver);
            self.problems.push(Problem::new(format!("{path}.Driver"), message));
        }
        if driver == Driver::Java && self.facilities.java().is_none() {
            let message = "the driver \"java\" needs a java on the tasks' PATH that is installed under /usr";
            self.problems.push(Problem::new(format!("{path}.Driver"), message));
        }
    }

    fn volumes(&mut self, path: &str) {
        for (name, volume) in self.group.volumes().iter().filter(|(_, volume)| !volume.is_of_host()) {
            let path = format!("{path}.Volumes.{}.Type", name.escape_debug());
            self.refuse(path, format!("volumes of the type {:?}; it has host volumes", volume.kind));
        }
    }

    fn mounts(&mut self, path: &str, task: &Task, driver: Driver) {
        let mut destinations: Vec<String> = Vec::new();
        for (index, mount) in task.volume_mounts().iter().enumerate() {
            let path = format!("{path}.VolumeMounts[{index}]");
            if driver == Driver::RawExec {
                self.refuse(path, "volume_mount for raw_exec, which has no file system of its own; use exec");
                continue;
            }
            if !matches!(mount.propagation_mode.as_str(), "" | "private" | "host-to-task") {
                self.refuse(
                    format!("{path}.PropagationMode"),
                    format!("the propagation_mode {:?}", mount.propagation_mode),
                );
            }
            if !mount.selinux_label.is_empty() {
                self.refuse(format!("{path}.SELinuxLabel"), "selinux_label");
            }
            // Other references are known only on a machine, where this is checked again.
            let written =
                task_path::directories().iter().fold(mount.destination.clone(), |text, (name, value)| {
                    text.replace(&format!("${{{name}}}"), value)
                });
            let why =
                task_path::clean(&written).map_or(Some("it leads outside the task's directories"), |it| {
                    let (destination, others) =
                        (sandbox::inside(&it), destinations.iter().map(String::as_str));
                    let why = sandbox::refusal_of_destination(destination, self.group.tasks.len(), others);
                    destinations.push(destination.into());
                    why
                });
            self.problems.extend(why.map(|why| Problem::new(format!("{path}.Destination"), why)));
        }
    }

    /// The networks of these `tasks`. Only containers can have one of their own.
    fn networks(&mut self, path: &str, networks: &[Network], tasks: &[Task]) {
        let containers = tasks.iter().filter(|task| Driver::of(task) == Some(Driver::Container)).count();
        let has_only_containers = containers > 0 && containers == tasks.len();
        for (index, network) in networks.iter().enumerate() {
            let path = format!("{path}.Networks[{index}]");
            self.blocks_but(&path, &network.extra, if has_only_containers { &["DNS"] } else { &[] });
            if !network.hostname.is_empty() && !has_only_containers {
                self.refuse(format!("{path}.Hostname"), "hostname");
            }
            let mode = match network.mode.as_str() {
                "" | "host" => None,
                "bridge" if has_only_containers => None,
                "bridge" => Some("the network mode \"bridge\" for a task that is no container".into()),
                other => Some(format!("the network mode {other:?}")),
            };
            if let Some(what) = mode {
                self.refuse(format!("{path}.Mode"), what);
                continue;
            } else if containers > 0 {
                continue;
            }
            for (key, ports) in
                [("ReservedPorts", &network.static_ports), ("DynamicPorts", &network.dynamic_ports)]
            {
                for (index, port) in ports.iter().enumerate() {
                    if port.to > 0 && port.to != i32::from(port.value) {
                        self.refuse(format!("{path}.{key}[{index}].To"), "mapping a port with to");
                    }
                }
            }
        }
    }

    fn services(&mut self, path: &str, services: &[Service]) {
        for (index, service) in services.iter().enumerate() {
            let path = format!("{path}.Services[{index}]");
            self.blocks_but(&path, &service.extra, &["CheckRestart"]);
            self.task_name(&path, service.task_name());
            for (index, check) in service.checks.iter().enumerate() {
                self.check(&format!("{path}.Checks[{index}]"), check, service);
            }
        }
    }

    fn task_name(&mut self, path: &str, name: Option<&str>) {
        if let Some(name) = name
            && self.group.task(name).is_none()
        {
            self.problems
                .push(Problem::new(format!("{path}.TaskName"), format!("the group has no task {name:?}")));
        }
    }

    fn check(&mut self, path: &str, check: &Check, service: &Service) {
        self.blocks_but(path, &check.extra, &["CheckRestart"]);
        self.task_name(path, check.task_name());
        match check.kind.as_str() {
            "script" => return,
            "http" | "tcp" => {}
            other => return self.refuse(format!("{path}.Type"), format!("checks of type {other:?}")),
        }
        if check.port.is_empty() && service.port.is_empty() {
            self.problems
                .push(Problem::new(format!("{path}.PortLabel"), "the check or its service needs a port"));
        }
        if check.kind != "http" {
            return;
        }
        let protocol = check.protocol();
        if !matches!(protocol, "" | "http" | "https") {
            self.refuse(format!("{path}.Protocol"), format!("checks with the protocol {protocol:?}"));
        }
        // What a reference stands for is known only on a machine.
        if let Err(message) = request(check, "", |text| text.replace(['{', '}'], "")) {
            self.problems.push(Problem::new(path, message));
        }
    }
}

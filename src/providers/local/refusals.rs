//! What the local runner cannot honour in a job.

use serde_json::Value;

use super::facilities::Facilities;
use super::probe::request;
use super::program::argument;
use crate::model::Problem;
use crate::model::job::kept::runner_blocks;
use crate::model::job::{ChangeMode, Check, Extra, Group, Job, Network, Service, Task};
use crate::os::process::signal_named;
use crate::os::user::own_uid;

/// The problems of a job that is submitted.
pub(super) fn of_job(job: &Job, facilities: &Facilities) -> Vec<Problem> {
    let blocks = runner_blocks(&job.extra).map(|(path, row)| refusal(path, format!("the {} block", row.hcl)));
    let groups = job.groups.iter().enumerate();
    blocks
        .chain(groups.flat_map(|(index, group)| of_group(index, group, Occasion::Submission, facilities)))
        .collect()
}

/// When a group is looked at. Release 0.1 accepted some settings and ignored them, and its stored jobs keep
/// running, so only a submission refuses those.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Submission,
    Start,
}

/// The problems of the job's group at `index`.
pub(super) fn of_group(
    index: usize,
    group: &Group,
    occasion: Occasion,
    facilities: &Facilities,
) -> Vec<Problem> {
    let mut refusals = Refusals { group, facilities, problems: Vec::new() };
    let path = format!("TaskGroups[{index}]");
    if group.tasks.is_empty() {
        refusals.refuse(format!("{path}.Tasks"), "a group without tasks");
    }
    if let Some(key) = group.stop_on_client_path().filter(|_| occasion == Occasion::Submission) {
        refusals.refuse(format!("{path}.{key}"), "stop_on_client_after; its tasks outlive the engine");
    }
    refusals.blocks(&path, &group.extra);
    refusals.networks(&path, &group.networks);
    refusals.services(&path, &group.services);
    for (index, task) in group.tasks.iter().enumerate() {
        refusals.task(&format!("{path}.Tasks[{index}]"), task);
    }
    refusals.problems
}

fn refusal(path: String, what: impl std::fmt::Display) -> Problem {
    Problem::new(path, format!("the local runner does not support {what}"))
}

struct Refusals<'a> {
    group: &'a Group,
    facilities: &'a Facilities,
    problems: Vec<Problem>,
}

impl Refusals<'_> {
    fn refuse(&mut self, path: String, what: impl std::fmt::Display) {
        self.problems.push(refusal(path, what));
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
        if task.driver == "raw_exec" {
            self.config(&format!("{path}.Config"), task);
        } else {
            let what =
                format!("the driver {:?}; it has only \"raw_exec\", which isolates nothing", task.driver);
            self.refuse(format!("{path}.Driver"), what);
        }
        if !task.user.is_empty() {
            self.refuse(format!("{path}.User"), "user; tasks run as the host's own");
        }
        if !task.kill_signal.is_empty() && signal_named(&task.kill_signal).is_none() {
            self.refuse(format!("{path}.KillSignal"), format!("the kill_signal {:?}", task.kill_signal));
        }
        for (key, name) in task.log_limits() {
            self.refuse(format!("{path}.LogConfig.{key}"), format!("{name}; it does not rotate logs"));
        }
        self.blocks_but(path, &task.extra, &["Artifacts", "DispatchPayload", "Templates"]);
        self.templates(path, task);
        self.services(path, &task.services);
        let resources = format!("{path}.Resources");
        self.blocks(&resources, &task.resources.extra);
        self.networks(&resources, &task.resources.networks);
    }

    fn templates(&mut self, path: &str, task: &Task) {
        for (index, template) in task.templates().iter().enumerate() {
            let path = format!("{path}.Templates[{index}]");
            let signal = &template.change_signal;
            if template.change_mode == ChangeMode::Signal && signal_named(signal).is_none() {
                self.refuse(format!("{path}.ChangeSignal"), format!("the change_signal {signal:?}"));
            }
            if own_uid() != 0 && template.uid.is_some_and(|uid| uid >= 0 && uid != i64::from(own_uid())) {
                let message = "only a host that is root can give a file to another user";
                self.problems.push(Problem::new(format!("{path}.Uid"), message));
            }
        }
    }

    fn config(&mut self, path: &str, task: &Task) {
        if task.config.get("command").and_then(Value::as_str).is_none_or(str::is_empty) {
            self.problems
                .push(Problem::new(format!("{path}.command"), "raw_exec needs a command, as a string"));
        }
        for (key, value) in &task.config {
            let path = format!("{path}.{}", key.escape_debug());
            match (key.as_str(), value) {
                ("command", _) | ("args" | "work_dir", Value::Null) | ("work_dir", Value::String(_)) => {}
                ("args", Value::Array(args)) if args.iter().all(|arg| argument(arg).is_some()) => {}
                ("args", _) => self.problems.push(Problem::new(path, "args must be a list of strings")),
                ("work_dir", _) => self.problems.push(Problem::new(path, "work_dir must be a string")),
                _ => self.refuse(path, format!("the config key {key:?}; it has command, args and work_dir")),
            }
        }
    }

    fn networks(&mut self, path: &str, networks: &[Network]) {
        for (index, network) in networks.iter().enumerate() {
            let path = format!("{path}.Networks[{index}]");
            self.blocks(&path, &network.extra);
            if !network.hostname.is_empty() {
                self.refuse(format!("{path}.Hostname"), "hostname");
            }
            if !matches!(network.mode.as_str(), "" | "host") {
                self.refuse(format!("{path}.Mode"), format!("the network mode {:?}", network.mode));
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

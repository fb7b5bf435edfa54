//! An allocation's pod. What cannot be put into one is a problem, so this also checks jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::container::DIRECTORIES;
use super::service::{SERVICES_ANNOTATION, port_name};
use super::{ALLOCATION_LABEL, CREATED_ANNOTATION, Scope, disconnect, label_value};
use crate::manifests::names::Rule;
use crate::manifests::object::{POD, push};
use crate::model::job::kept::runner_blocks;
use crate::model::job::{Extra, Group, Hook, JobType, MAX_PROBLEMS, RestartMode, Service, Task};
use crate::model::text::quoted;
use crate::model::{Allocation, Assignment, Job, JobId, Port, Problem};

type Variables = BTreeMap<String, String>;

/// etcd takes half as much again, which leaves room for the pod's status.
const MAX_POD_BYTES: usize = 1 << 20;

impl Scope {
    /// The pod for an allocation, outside any Service as yet.
    pub(crate) fn pod(&self, assignment: &Assignment) -> Result<Value, Vec<Problem>> {
        PodBuilder::new(self, assignment).finish()
    }

    /// What no pod can honour in `job`.
    pub(crate) fn problems(&self, job: &Job) -> Vec<Problem> {
        let job = Arc::new(job.clone());
        let of_group = |group: &Group| {
            let assignment = sample(&job, group);
            PodBuilder { is_sample: true, ..PodBuilder::new(self, &assignment) }.finish().err()
        };
        let blocks = runner_blocks(&job.extra)
            .map(|(path, row)| Problem::new(path, unsupported(format!("the {} block", row.hcl))));
        blocks.chain(job.groups.iter().filter_map(of_group).flatten()).take(MAX_PROBLEMS).collect()
    }
}

fn unsupported(what: impl Display) -> String {
    format!("the Kubernetes runner does not support {what}")
}

/// A kubelet restarts a container before the runner can count its exit. So work that must not be tried twice
/// gets a pod that restarts nothing but its sidecars.
fn restart_policy(kind: JobType, group: &Group) -> &'static str {
    let has_one_try = |task: &Task| task.restart.attempts == 0 && task.restart.mode == RestartMode::Fail;
    match kind.finishes() {
        false => "Always",
        true if group.tasks.iter().filter(|task| task.is_meant_to_end(kind)).all(has_one_try) => "Never",
        true => "OnFailure",
    }
}

/// An allocation of `group` on a machine of which nothing is known.
fn sample(job: &Arc<Job>, group: &Group) -> Assignment {
    let ports = group.ports().zip((1..=u16::MAX).rev().cycle()).map(|(request, spare)| {
        let value = if request.value == 0 { spare } else { request.value };
        Port {
            label: request.label.clone(),
            value,
            to: mapped(request.to).unwrap_or(value),
            ..Port::default()
        }
    });
    let allocation = Allocation {
        job: job.job_id(),
        group: group.name.clone(),
        ports: ports.collect(),
        ..Allocation::default()
    };
    Assignment { allocation, job: job.clone(), profile: Arc::default(), instance: None }
}

fn mapped(to: i32) -> Option<u16> {
    to.try_into().ok().filter(|to| *to > 0)
}

/// Whole seconds, rounded up, within what Kubernetes takes.
pub(super) fn seconds(time: Duration) -> u64 {
    time.as_secs().saturating_add((time.subsec_nanos() > 0).into()).min(i32::MAX as u64)
}

/// Whether the task's container is among the pod's init containers.
pub(super) fn starts_first(task: &Task) -> bool {
    task.lifecycle.as_ref().is_some_and(|it| it.hook == Hook::Prestart)
}

pub(super) fn refers_to_machine(text: &str) -> bool {
    ["${attr.", "${meta."].iter().any(|start| text.contains(start))
}

/// A pod in the making.
pub(super) struct PodBuilder<'a> {
    pub(super) scope: &'a Scope,
    pub(super) assignment: &'a Assignment,
    pub(super) group: &'a Group,
    /// The group's path in the job.
    path: String,
    /// It checks a submission. References to the machine are still in the text, and what an earlier release
    /// accepted and ignored is refused only then.
    pub(super) is_sample: bool,
    /// The labels of the ports that are opened on the node, each with a task that lists it.
    pub(super) published: BTreeMap<String, &'a str>,
    /// By task.
    variables: BTreeMap<&'a str, Rc<Variables>>,
    problems: Vec<Problem>,
}

impl<'a> PodBuilder<'a> {
    fn new(scope: &'a Scope, assignment: &'a Assignment) -> Self {
        let group = assignment.group();
        let index = assignment.job.groups.iter().take_while(|it| it.name != group.name).count();
        let path = format!("TaskGroups[{index}]");
        Self {
            scope,
            assignment,
            group,
            path,
            is_sample: false,
            published: BTreeMap::new(),
            variables: BTreeMap::new(),
            problems: Vec::new(),
        }
    }

    /// `path` starts inside the group.
    pub(super) fn fail(&mut self, path: impl Display, message: impl Into<String>) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem::new(format!("{}.{path}", self.path), message));
        }
    }

    pub(super) fn refuse(&mut self, path: impl Display, what: impl Display) {
        self.fail(path, unsupported(what));
    }

    /// `prefix` is empty or ends with a dot.
    pub(super) fn refuse_blocks(&mut self, prefix: &str, extra: &Extra, but: &[&str]) {
        for (place, row) in runner_blocks(extra).filter(|(_, row)| !but.contains(&row.key)) {
            self.refuse(format!("{prefix}{place}"), format!("the {} block", row.hcl));
        }
    }

    pub(super) fn variables(&self, task: &Task) -> Rc<Variables> {
        self.variables[task.name.as_str()].clone()
    }

    /// Every task repeats the job's meta, so this gives up as soon as they cannot fit a pod.
    fn gather_variables(&mut self) -> bool {
        let (mut bytes, mut assignment) = (0, self.assignment.clone());
        // Their ids are made up, and the device plugin sets the variables that name the real ones.
        assignment.allocation.devices.clear();
        self.group.tasks.iter().all(|task| {
            let base = DIRECTORIES.map(|(variable, name)| (variable.into(), format!("/{name}")));
            let variables = assignment.environment_over(task, base.into());
            bytes += variables.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
            self.variables.insert(&task.name, variables.into());
            bytes <= MAX_POD_BYTES
        })
    }

    /// The number inside the pod of a port that is given by its label or number.
    pub(super) fn port(&mut self, path: &str, label: &str) -> Option<u16> {
        let known = self.assignment.allocation.ports.iter().find(|port| port.label == label);
        let number = known.map(|port| port.to).or(label.parse().ok()).filter(|number| *number > 0);
        if number.is_none() {
            self.fail(format!("{path}.PortLabel"), format!("the group has no port {}", quoted(label)));
        }
        number
    }

    fn finish(mut self) -> Result<Value, Vec<Problem>> {
        let Some(main) = self.group.tasks.iter().position(|task| task.lifecycle.is_none()) else {
            self.refuse("Tasks", "a group without a main task");
            return Err(self.problems);
        };
        let mut pod = self.gather_variables().then(|| self.pod(main));
        if let Some(pod) = &mut pod {
            self.add_files(pod);
        }
        let pod = pod.filter(|pod| pod.to_string().len() <= MAX_POD_BYTES);
        if pod.is_none() {
            self.refuse("Tasks", "a group whose pod, with its variables and meta, is over 1 MiB");
        }
        pod.filter(|_| self.problems.is_empty()).ok_or(self.problems)
    }

    /// `main` is the position of the first main task.
    fn pod(&mut self, main: usize) -> Value {
        let (group, allocation) = (self.group, &self.assignment.allocation);
        self.refuse_blocks("", &group.extra, &[]);
        if group.ephemeral_disk.sticky || group.ephemeral_disk.migrate {
            self.refuse("EphemeralDisk", "an ephemeral_disk that is sticky or migrates");
        }
        if let Some(path) = group.stop_on_client_path().filter(|_| self.is_sample) {
            self.refuse(path, "stop_on_client_after; a kubelet that is cut off keeps its pods running");
        }
        let tasks = group.tasks.iter().enumerate();
        let mut containers: Vec<Value> = tasks.map(|(at, task)| self.container(at, task)).collect();
        let hostname = self.networks(&group.tasks[main]);
        // The containers share one network, so it makes no difference which of them has the ports.
        let mut ports = self.published_ports();
        let services = self.services(&group.tasks[main], &mut ports);
        containers[main]["ports"] = json!(ports);
        self.add_probes(&mut containers);

        let stopping = |task: &Task| seconds(self.stop_delay(task).saturating_add(task.kill_timeout));
        // Unlike `nodeName`, this has the cluster's scheduler wait while the room is still taken.
        let node = json!({"key": "metadata.name", "operator": "In", "values": [allocation.machine]});
        let mut spec = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchFields": [node]}],
            }}},
            "tolerations": Vec::from_iter(self.scope.tolerations.iter().map(|it| it.native()).chain(disconnect::tolerations(group))),
            "hostname": hostname,
            "restartPolicy": restart_policy(self.assignment.job.job_type(), group),
            "terminationGracePeriodSeconds": group.tasks.iter().map(stopping).max().max(Some(1)),
            "automountServiceAccountToken": group.tasks.iter().any(Task::uses_identity),
            "enableServiceLinks": false,
            "volumes": DIRECTORIES.map(|(_, name)| {
                json!({"name": name, "emptyDir": {"medium": (name == "secrets").then_some("Memory")}})
            }),
        });
        let mut labels = self.scope.labels();
        labels[ALLOCATION_LABEL] = json!(allocation.id.to_string());
        labels["fleetcore/job"] = json!(label_value(&allocation.job.id));
        if let Some(parent) = allocation.job.parent() {
            labels["fleetcore/parent"] = json!(label_value(&parent.id));
        }
        labels["fleetcore/group"] = json!(label_value(&group.name));
        let mut annotations = json!({
            "fleetcore/name": allocation.name,
            CREATED_ANNOTATION: allocation.created_at.unix_nanos().to_string(),
            SERVICES_ANNOTATION: json!(services).to_string(),
        });
        self.add_payload(&mut containers, &mut annotations, &mut spec["volumes"]);
        for (task, container) in group.tasks.iter().zip(containers) {
            push(&mut spec[if starts_first(task) { "initContainers" } else { "containers" }], container);
        }
        let body = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
        POD.object(&self.scope.pod_name(allocation), body)
    }

    pub(super) fn stop_delay(&self, task: &Task) -> Duration {
        self.group.shutdown_delay.saturating_add(task.shutdown_delay)
    }

    /// Returns the pod's host name, if the job gives one.
    fn networks(&mut self, main: &Task) -> Option<String> {
        let mut hostname = None;
        for (index, network) in self.group.networks.iter().enumerate() {
            let path = format!("Networks[{index}]");
            self.refuse_blocks(&format!("{path}."), &network.extra, &[]);
            if !matches!(network.mode.as_str(), "" | "host" | "bridge") {
                self.refuse(format!("{path}.Mode"), format!("the network mode {}", quoted(&network.mode)));
            }
            for (key, ports) in
                [("ReservedPorts", &network.static_ports), ("DynamicPorts", &network.dynamic_ports)]
            {
                for (index, port) in ports.iter().enumerate() {
                    if !matches!(port.host_network.as_str(), "" | "default") {
                        self.refuse(format!("{path}.{key}[{index}].HostNetwork"), "host_network");
                    }
                    if network.mode == "bridge" {
                        self.published.insert(port.label.clone(), "");
                    }
                }
            }
            if !network.hostname.is_empty() {
                let name = self.assignment.interpolate(&network.hostname, &self.variables(main));
                self.check(format!("{path}.Hostname"), Rule::Label, &name);
                hostname = Some(name);
            }
        }
        hostname
    }

    /// What a reference to the machine stands for is checked when the allocation starts.
    pub(super) fn check(&mut self, path: impl Display, rule: Rule, text: &str) {
        let is_open = self.is_sample && refers_to_machine(text);
        if let Some(cause) = rule.check(text).err().filter(|_| !is_open) {
            self.fail(path, cause);
        }
    }

    fn published_ports(&mut self) -> Vec<Value> {
        let (mut listeners, mut ports) = (BTreeMap::new(), Vec::new());
        for port in &self.assignment.allocation.ports {
            let Some(&task) = self.published.get(&port.label) else { continue };
            if let Some(other) = listeners.insert(port.to, task).filter(|other| *other != task) {
                let (tasks, number) = (format!("{} and {}", quoted(other), quoted(task)), port.to);
                self.refuse(
                    "Networks[0]",
                    format!("the port {number} in both {tasks}, which share a network"),
                );
            }
            let host_port = self.scope.host_ports.then_some(port.value);
            let entry =
                |protocol| json!({"containerPort": port.to, "hostPort": host_port, "protocol": protocol});
            ports.extend(["TCP", "UDP"].map(entry));
        }
        ports
    }

    /// Every service, with its path and the task that declares it.
    pub(super) fn all_services(&self) -> Vec<(String, &'a Service, Option<&'a Task>)> {
        let of_tasks = self.group.tasks.iter().enumerate().flat_map(|(task, it)| {
            (0..it.services.len()).map(move |index| format!("Tasks[{task}].Services[{index}]"))
        });
        let paths = (0..self.group.services.len()).map(|index| format!("Services[{index}]")).chain(of_tasks);
        paths.zip(self.group.all_services()).map(|(path, (service, task))| (path, service, task)).collect()
    }

    /// Names a port for each Service, and returns the number under which each offers it.
    fn services(&mut self, main: &Task, ports: &mut Vec<Value>) -> BTreeMap<String, u16> {
        let (mut offers, mut targets) = (BTreeMap::new(), BTreeSet::new());
        for (path, service, task) in self.all_services() {
            self.refuse_blocks(&format!("{path}."), &service.extra, &["CheckRestart"]);
            if !service.address().is_empty() {
                self.refuse(format!("{path}.Address"), "a service's own address");
            }
            let variables = self.variables(task.unwrap_or(main));
            let [name, label] =
                [&service.name, &service.port].map(|it| self.assignment.interpolate(it, &variables));
            let Some(target) = (!label.is_empty()).then(|| self.port(&path, &label)).flatten() else {
                continue;
            };
            let job = &self.assignment.job;
            let name = match job.namespace.as_str() {
                JobId::DEFAULT_NAMESPACE => name.to_ascii_lowercase(),
                namespace => format!("{namespace}-{name}").to_ascii_lowercase(),
            };
            if let Err(cause) = Rule::Service.check(&name) {
                self.fail(format!("{path}.Name"), cause);
            }
            if !targets.insert((name.clone(), target)) {
                continue;
            }
            let is_fixed = |label: &str| {
                self.group.ports().find(|it| it.label == label).is_none_or(|it| it.value > 0 || it.to > 0)
            };
            if offers.insert(name.clone(), if is_fixed(&label) { target } else { 80 }).is_some() {
                self.refuse(format!("{path}.Name"), format!("two ports for the service {}", quoted(&name)));
            }
            let is_free = |it: &&mut Value| {
                it["containerPort"] == target && it["protocol"] == "TCP" && it["name"].is_null()
            };
            match ports.iter_mut().find(is_free) {
                Some(port) => port["name"] = json!(port_name(&name)),
                None => {
                    ports.push(json!({"name": port_name(&name), "containerPort": target, "protocol": "TCP"}))
                }
            }
        }
        offers
    }
}

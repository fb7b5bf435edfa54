//! An allocation's pod. What cannot be put into one is a problem, so this also checks jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::disk::Filling;
use super::logs::Tending;
use super::ports::with_port_maps;
use super::service::SERVICES_ANNOTATION;
use super::{ALLOCATION_LABEL, CREATED_ANNOTATION, RUNNER, Scope, disconnect, label_value};
use crate::manifests::names::Rule;
use crate::manifests::object::{POD, push};
use crate::model::docker::DIRECTORIES;
use crate::model::docker::config::{Config, Unknowns};
use crate::model::job::kept::runner_blocks;
use crate::model::job::{Extra, Group, Hook, JobType, MAX_PROBLEMS, RestartMode, Task, VolumeRequest};
use crate::model::{Allocation, Assignment, Job, Port, Problem, Profile};

pub(super) type Variables = BTreeMap<String, String>;

/// The variables that each task's templates give it, by the task's name.
type Rendered = BTreeMap<String, Variables>;

/// etcd takes half as much again, which leaves room for the pod's status.
const MAX_POD_BYTES: usize = 1 << 20;

impl Scope {
    /// The pod for an allocation, outside any Service as yet. Where a task's `config` refers to variables from
    /// its templates, only [`pod_with`](Self::pod_with) gives one that can be created.
    pub(crate) fn pod(&self, assignment: &Assignment) -> Result<Value, Vec<Problem>> {
        PodBuilder::new(self, &with_port_maps(assignment)).finish()
    }

    pub(crate) fn pod_with(
        &self,
        assignment: &Assignment,
        rendered: &Rendered,
    ) -> Result<Value, Vec<Problem>> {
        PodBuilder { rendered: Some(rendered), ..PodBuilder::new(self, &with_port_maps(assignment)) }.finish()
    }

    /// The Secret with the tasks' `auth`, which the pod names, if they have any.
    pub(crate) fn pull_secret(&self, assignment: &Assignment, rendered: &Rendered) -> Option<Value> {
        let mut builder = PodBuilder { rendered: Some(rendered), ..PodBuilder::new(self, assignment) };
        builder.gather_variables().then_some(())?;
        for (index, task) in assignment.group().tasks.iter().enumerate() {
            builder.image(&mut builder.config(index, task));
        }
        builder.pull_secret()
    }

    /// What no pod can honour in `job`.
    pub(crate) fn problems(&self, job: &Job) -> Vec<Problem> {
        let job = Arc::new(job.clone());
        let of_group = |group: &Group| {
            let assignment = with_port_maps(&sample(&job, group));
            PodBuilder { is_sample: true, ..PodBuilder::new(self, &assignment) }.finish().err()
        };
        let blocks = runner_blocks(&job.extra)
            .map(|(path, row)| Problem::new(path, unsupported(format!("the {} block", row.hcl))));
        let blocks = blocks.chain(job.vault_refusals(RUNNER));
        blocks.chain(job.groups.iter().filter_map(of_group).flatten()).take(MAX_PROBLEMS).collect()
    }
}

pub(super) fn unsupported(what: impl Display) -> String {
    format!("{RUNNER} does not support {what}")
}

impl Config {
    pub(super) fn check(&self, key: &str, rule: Rule, text: &str) {
        if let Some(cause) = rule.check(text).err().filter(|_| !self.is_open(text)) {
            self.fail(key, cause);
        }
    }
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

/// An allocation of `group` on a machine of which nothing is known. Its name and address are made up.
fn sample(job: &Arc<Job>, group: &Group) -> Assignment {
    let (name, address) = ("node", "192.0.2.1");
    let ports = group.ports().zip((1..=u16::MAX).rev().cycle()).map(|(request, spare)| {
        let value = if request.value == 0 { spare } else { request.value };
        Port {
            label: request.label.clone(),
            value,
            to: mapped(request.to).unwrap_or(value),
            address: address.into(),
        }
    });
    let allocation = Allocation {
        job: job.job_id(),
        group: group.name.clone(),
        machine: name.into(),
        address: address.into(),
        ports: ports.collect(),
        ..Allocation::default()
    };
    let attributes = [("unique.network.ip-address".into(), address.into())].into();
    let profile = Profile { name: name.into(), attributes, ..Profile::default() };
    Assignment { allocation, job: job.clone(), profile: profile.into(), instance: None }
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

/// A field of the pod's spec that a task has asked for.
pub(super) struct Shared {
    /// Where it was asked for.
    pub(super) path: String,
    pub(super) value: Value,
    /// It has text from a template.
    pub(super) is_confidential: bool,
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
    /// None until the templates have been rendered.
    pub(super) rendered: Option<&'a Rendered>,
    /// The positions of the ports that are opened on the node, each with a task that lists it.
    pub(super) published: BTreeMap<usize, &'a str>,
    /// The tasks that have asked for the machine's network.
    pub(super) on_machines_network: BTreeSet<&'a str>,
    /// By their dotted paths in the spec.
    pub(super) shared: BTreeMap<&'static str, Shared>,
    /// The names that `/etc/hosts` gives to each address.
    pub(super) hosts: BTreeMap<IpAddr, BTreeSet<String>>,
    pub(super) annotations: BTreeMap<String, String>,
    /// The login for each registry.
    pub(super) credentials: BTreeMap<String, Value>,
    /// The group's `volume` blocks.
    pub(super) requested_volumes: BTreeMap<String, VolumeRequest>,
    pub(super) volumes: Vec<Value>,
    pub(super) fillings: Vec<Filling>,
    /// The claims that no other pod may write beside this one.
    pub(super) sole_claims: BTreeSet<String>,
    pub(super) tending: Tending,
    /// The helpers that run, in order, before any task.
    pub(super) preparations: Vec<Value>,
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
            rendered: None,
            published: BTreeMap::new(),
            on_machines_network: BTreeSet::new(),
            shared: BTreeMap::new(),
            hosts: BTreeMap::new(),
            annotations: BTreeMap::new(),
            credentials: BTreeMap::new(),
            requested_volumes: group.volumes(),
            volumes: Vec::from(DIRECTORIES.map(|(_, name)| {
                json!({"name": name, "emptyDir": {"medium": (name == "secrets").then_some("Memory")}})
            })),
            fillings: Vec::new(),
            sole_claims: BTreeSet::new(),
            tending: Tending::default(),
            preparations: Vec::new(),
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

    /// Sets a field that the pod has once for all its tasks, as the `key` of one of them asks.
    pub(super) fn share(&mut self, config: &Config, key: &str, field: &'static str, value: Value) {
        let (path, is_confidential) = (config.path_of(key), config.hides(key));
        if self
            .shared
            .entry(field)
            .or_insert_with(|| Shared { path, value: value.clone(), is_confidential })
            .value
            != value
        {
            config.refuse(key, format!("two values of {key} in a group, whose tasks share a pod"));
        }
    }

    fn finish(mut self) -> Result<Value, Vec<Problem>> {
        let Some(main) = self.group.tasks.iter().position(|task| task.lifecycle.is_none()) else {
            self.refuse("Tasks", "a group without a main task");
            return Err(self.problems);
        };
        let mut pod = self.gather_variables().then(|| self.pod(main));
        if let Some(pod) = &mut pod {
            self.add_files(pod);
            self.keep_disk(pod);
            self.hold_claims(pod);
        }
        let pod = pod.filter(|pod| pod.to_string().len() <= MAX_POD_BYTES);
        if pod.is_none() {
            self.refuse("Tasks", "a group whose pod, with its variables and meta, is over 1 MiB");
        }
        pod.filter(|_| self.problems.is_empty()).ok_or(self.problems)
    }

    /// `main` is the position of the first main task.
    fn pod(&mut self, main: usize) -> Value {
        let group = self.group;
        self.refuse_in_group();
        let tasks = group.tasks.iter().enumerate();
        let mut containers: Vec<Value> = tasks.map(|(at, task)| self.container(at, task)).collect();
        self.lend_to_templates(&mut containers);
        self.networks(&group.tasks[main]);
        self.settle_hostname(&mut containers);
        self.add_tender();
        self.reconcile_namespaces();
        // The containers share one network, so it makes no difference which of them has the ports.
        let mut ports = self.published_ports();
        let services = self.services(&group.tasks[main], &mut ports);
        containers[main]["ports"] = json!(ports);
        let probers = self.add_probes(&mut containers);
        for (at, task) in group.tasks.iter().enumerate() {
            self.add_stop_hook(at, task, &mut containers[at]);
        }
        self.add_fillers(&containers);
        self.add_payload(&mut containers);

        let mut pod = json!({"metadata": self.metadata(&services), "spec": self.spec()});
        let spec = &mut pod["spec"];
        spec["volumes"] = json!(self.volumes);
        for helper in std::mem::take(&mut self.preparations) {
            push(&mut spec["initContainers"], helper);
        }
        // The kubelet starts containers in their order.
        let mut tasks = Vec::from_iter(group.tasks.iter().zip(containers));
        tasks.sort_by_key(|(task, _)| task.runs_once_at() == Some(Hook::Poststart));
        for (task, container) in tasks {
            push(&mut spec[if starts_first(task) { "initContainers" } else { "containers" }], container);
        }
        for prober in probers {
            push(&mut spec["containers"], prober);
        }
        POD.object(&self.scope.pod_name(&self.assignment.allocation), pod)
    }

    fn refuse_in_group(&mut self) {
        let group = self.group;
        self.refuse_blocks("", &group.extra, &["Volumes"]);
        self.check_claims();
        if let Some(path) = group.stop_on_client_path().filter(|_| self.is_sample) {
            self.refuse(path, "stop_on_client_after; a kubelet that is cut off keeps its pods running");
        }
    }

    fn metadata(&self, services: &BTreeMap<String, u16>) -> Value {
        let (allocation, mut labels) = (&self.assignment.allocation, self.scope.labels());
        labels[ALLOCATION_LABEL] = json!(allocation.id.to_string());
        labels["fleetcore/job"] = json!(label_value(&allocation.job.id));
        if let Some(parent) = allocation.job.parent() {
            labels["fleetcore/parent"] = json!(label_value(&parent.id));
        }
        labels["fleetcore/group"] = json!(label_value(&self.group.name));
        let mut annotations = json!(self.annotations);
        annotations["fleetcore/name"] = json!(allocation.name);
        annotations[CREATED_ANNOTATION] = json!(allocation.created_at.unix_nanos().to_string());
        annotations[SERVICES_ANNOTATION] = json!(json!(services).to_string());
        json!({"labels": labels, "annotations": annotations})
    }

    /// All but its containers and volumes.
    fn spec(&self) -> Value {
        let group = self.group;
        let stopping = |task: &Task| seconds(self.stop_delay(task).saturating_add(task.kill_timeout));
        // Unlike `nodeName`, this has the cluster's scheduler wait while the room is still taken.
        let node =
            json!({"key": "metadata.name", "operator": "In", "values": [self.assignment.allocation.machine]});
        let mut spec = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchFields": [node]}],
            }}},
            "tolerations": Vec::from_iter(self.scope.tolerations.iter().map(|it| it.native()).chain(disconnect::tolerations(group))),
            "restartPolicy": restart_policy(self.assignment.job.job_type(), group),
            "terminationGracePeriodSeconds": group.tasks.iter().map(stopping).max().max(Some(1)),
            "automountServiceAccountToken": group.tasks.iter().any(Task::uses_identity),
            "enableServiceLinks": false,
            "imagePullSecrets": self.pull_secret_name().map(|name| json!([{"name": name}])),
        });
        for (field, shared) in &self.shared {
            *field.split('.').fold(&mut spec, |above, key| &mut above[key]) = shared.value.clone();
        }
        self.add_resolution(&mut spec);
        spec
    }

    pub(super) fn stop_delay(&self, task: &Task) -> Duration {
        self.group.shutdown_delay.saturating_add(task.shutdown_delay)
    }

    /// What a reference to the machine stands for is checked when the allocation starts.
    pub(super) fn check(&mut self, path: impl Display, rule: Rule, text: &str) {
        if let Some(cause) = rule.check(text).err().filter(|_| !self.is_open(text)) {
            self.fail(path, cause);
        }
    }

    /// Whether `text` refers to a machine that is not known yet.
    pub(super) fn is_open(&self, text: &str) -> bool {
        Unknowns { machine: self.is_sample, variables: false }.are_in(text)
    }
}

//! A task's environment variables, and `${...}` references to them and to its machine.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::{repeat, repeat_n};

use serde_json::Value;

use super::job::{Network, Task, merged_meta};
use super::{Assignment, Port};

type Variables = BTreeMap<String, String>;

/// How much references may put into one environment.
const MAX_INSERTED_BYTES: usize = 16 << 20;

/// How many more bytes references may put in. A job can refer to a long value very many times, and the
/// control loop interpolates for the catalog.
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    pub(super) fn new(bytes: usize) -> Self {
        Self(Cell::new(bytes))
    }

    /// Replaces each `${reference}` that `resolve` knows, and whose value is within the allowance.
    pub(super) fn substitute<'a>(
        &self,
        text: &'a str,
        resolve: impl Fn(&'a str) -> Option<&'a str>,
    ) -> String {
        let value = |reference| {
            let value = resolve(reference)?;
            self.0.set(self.0.get().checked_sub(value.len())?);
            Some(value)
        };
        let mut result = String::with_capacity(text.len());
        for piece in text.split_inclusive('}') {
            let reference = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once("${"));
            match reference.and_then(|(before, name)| Some([before, value(name)?])) {
                Some(parts) => result.extend(parts),
                None => result.push_str(piece),
            }
        }
        result
    }
}

impl Assignment {
    /// The environment of `task`: the `NOMAD_*` variables for its ids, names, limits, ports, devices and
    /// meta, and then its own `env`, interpolated.
    ///
    /// A port in another task's resources is also named with that task, as in `NOMAD_ADDR_task_label`.
    ///
    /// In a name, whatever is not a letter, digit or dot becomes `_`.
    pub fn environment(&self, task: &Task) -> BTreeMap<String, String> {
        self.environment_over(task, Variables::new())
    }

    /// Like [`environment`](Self::environment), on top of a runner's own variables, such as `PATH`
    /// and `NOMAD_TASK_DIR`. The task's `env` and meta may refer to those.
    pub(crate) fn environment_over(
        &self,
        task: &Task,
        base: BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let mut variables = base;
        variables.extend(self.identity(task).map(|(name, value)| (format!("NOMAD_{name}"), value)));
        variables.extend(self.addresses(task));
        variables.extend(self.devices(task));

        let allowance = Allowance::new(MAX_INSERTED_BYTES);
        let expand =
            |text: &str, variables: &Variables| allowance.substitute(text, |it| self.resolve(it, variables));
        let (mut meta, dispatched) = (Variables::new(), self.job.dispatched_meta_keys());
        for (key, value) in merged_meta((&self.job, self.group()), task) {
            let name = variable_name(&format!("NOMAD_META_{key}"));
            // Whoever dispatches a job may be trusted with less than whoever wrote it.
            let is_given = dispatched.contains(&key) && self.job.meta.get(&key) == Some(&value);
            let value = if is_given { value } else { expand(&value, &variables) };
            meta.entry(name.to_ascii_uppercase()).or_insert_with(|| value.clone());
            meta.insert(name, value);
        }
        variables.extend(meta);

        let expand = |text: &str| expand(text, &variables);
        let own: Variables =
            task.env.iter().map(|(name, value)| (variable_name(&expand(name)), expand(value))).collect();
        variables.extend(own);
        variables
    }

    /// Replaces each `${NAME}` or `${env["NAME"]}` of `environment`, and each `${node.…}`,
    /// `${attr.…}` and `${meta.…}` of the machine. Unknown references stay as they are, for a shell
    /// to read, and what was put in is not read again.
    pub fn interpolate(&self, text: &str, environment: &BTreeMap<String, String>) -> String {
        Allowance::new(usize::MAX).substitute(text, |reference| self.resolve(reference, environment))
    }

    /// The `config` of `task`, with every string in it [interpolated](Self::interpolate).
    pub fn config(&self, task: &Task, environment: &BTreeMap<String, String>) -> BTreeMap<String, Value> {
        let mut config = task.config.clone();
        let mut unvisited: Vec<&mut Value> = config.values_mut().collect();
        while let Some(value) = unvisited.pop() {
            match value {
                Value::String(text) => *text = self.interpolate(text, environment),
                Value::Array(items) => unvisited.extend(items),
                Value::Object(fields) => unvisited.extend(fields.values_mut()),
                _ => {}
            }
        }
        config
    }

    pub(super) fn resolve<'a>(&'a self, reference: &str, environment: &'a Variables) -> Option<&'a str> {
        let quoted = reference.strip_prefix("env[\"").and_then(|rest| rest.strip_suffix("\"]"));
        let name = quoted.unwrap_or(reference);
        // A label may have a dash, but in `${NAME-default}` the dash is the shell's.
        let by_label = || name.starts_with("NOMAD_").then(|| environment.get(&name.replace('-', "_")))?;
        match environment.get(name).or_else(by_label) {
            Some(value) => Some(value),
            None if reference == "node.region" => Some(&self.job.region),
            None => self.profile.lookup(&self.allocation.machine, reference),
        }
    }

    fn identity(&self, task: &Task) -> impl Iterator<Item = (&'static str, String)> {
        let (allocation, resources) = (&self.allocation, &task.resources);
        let cpu_mhz = match self.profile.capacity.cpu_mhz.checked_div(self.profile.cores.into()) {
            Some(per_core) if resources.cores > 0 => per_core.saturating_mul(resources.cores.into()),
            _ => resources.cpu_mhz.into(),
        };
        let memory_max = resources.memory_max_mib;
        [
            ("ALLOC_ID", allocation.id.to_string()),
            ("SHORT_ALLOC_ID", allocation.id.to_string()),
            ("ALLOC_NAME", allocation.name.clone()),
            ("ALLOC_INDEX", allocation.index.to_string()),
            ("TASK_NAME", task.name.clone()),
            ("GROUP_NAME", allocation.group.clone()),
            ("JOB_ID", self.job.id.clone()),
            ("JOB_NAME", self.job.name.clone()),
            ("NAMESPACE", self.job.namespace.clone()),
            ("REGION", self.job.region.clone()),
            ("DC", self.profile.datacenter.clone()),
            ("CPU_LIMIT", cpu_mhz.to_string()),
            ("MEMORY_LIMIT", resources.memory_mib.to_string()),
        ]
        .into_iter()
        .chain((memory_max > 0).then(|| ("MEMORY_MAX_LIMIT", memory_max.to_string())))
        .chain(self.job.job_id().parent().map(|parent| ("JOB_PARENT_ID", parent.id)))
    }

    /// The ids of the task's devices and its share of each, and again those that NVIDIA's runtime looks for.
    fn devices(&self, task: &Task) -> impl Iterator<Item = (String, String)> {
        let own = || self.allocation.devices.iter().filter(|it| it.task == task.name);
        let gpus = own().filter(|it| it.name == "nvidia/gpu" || it.name.starts_with("nvidia/gpu/"));
        let lists: [(_, Vec<String>); 3] = [
            ("NOMAD_DEVICE_IDS", own().map(|it| it.id.clone()).collect()),
            ("NOMAD_DEVICE_SHARES", own().map(|it| it.share.to_string()).collect()),
            ("NVIDIA_VISIBLE_DEVICES", gpus.map(|it| it.id.clone()).collect()),
        ];
        lists
            .into_iter()
            .filter(|(_, items)| !items.is_empty())
            .map(|(name, items)| (name.into(), items.join(",")))
    }

    /// The allocation's ports, each with the task whose resources ask for it; none for the group's.
    fn owned_ports(&self) -> impl Iterator<Item = (&Port, Option<&str>)> {
        let count =
            |all: &[Network]| all.iter().map(|it| it.static_ports.len() + it.dynamic_ports.len()).sum();
        let group = self.group();
        let of_tasks = (group.tasks.iter())
            .flat_map(move |task| repeat_n(Some(task.name.as_str()), count(&task.resources.networks)));
        let owners = repeat_n(None, count(&group.networks)).chain(of_tasks).chain(repeat(None));
        self.allocation.ports.iter().zip(owners)
    }

    /// The port that `task` knows as `label`. Tasks may repeat each other's labels.
    pub(crate) fn port_of(&self, task: &str, label: &str) -> Option<&Port> {
        let labelled = self.owned_ports().filter(|(port, _)| port.label == label);
        labelled.min_by_key(|(_, owner)| owner.is_some_and(|owner| owner != task)).map(|(port, _)| port)
    }

    /// Where a name repeats, the last is the one that `task` means.
    fn addresses(&self, task: &Task) -> Vec<(String, String)> {
        let (siblings, own): (Vec<_>, Vec<_>) =
            self.owned_ports().partition(|(_, owner)| owner.is_some_and(|owner| owner != task.name));
        let by_task = siblings.iter().flat_map(|(port, owner)| {
            self.port_variables(port, format!("{}_{}", owner.unwrap_or_default(), port.label))
        });
        let by_label =
            siblings.iter().chain(&own).flat_map(|(port, _)| self.port_variables(port, port.label.clone()));
        by_task.chain(by_label).collect()
    }

    fn port_variables(&self, port: &Port, suffix: String) -> [(String, String); 7] {
        let ip = if port.address.is_empty() { &self.allocation.address } else { &port.address };
        let host = if ip.contains(':') { format!("[{ip}]") } else { ip.clone() };
        [
            ("IP", ip.clone()),
            ("HOST_IP", ip.clone()),
            ("PORT", port.to.to_string()),
            ("ALLOC_PORT", port.to.to_string()),
            ("HOST_PORT", port.value.to_string()),
            ("ADDR", format!("{host}:{}", port.value)),
            ("HOST_ADDR", format!("{host}:{}", port.value)),
        ]
        .map(|(kind, value)| (variable_name(&format!("NOMAD_{kind}_{suffix}")), value))
    }
}

fn variable_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '.', "_")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::{Allocation, AllocationId, Profile};

    fn web() -> (Assignment, Task) {
        let job = json!({"ID": "shop", "Meta": {"tier": "job", "zone": "${meta.rack}"}, "TaskGroups": [{
            "Name": "web",
            "Tasks": [{
                "Name": "app",
                "Meta": {"tier": "task"},
                "Env": {"my-url": "http://${NOMAD_ADDR_my-http}/${NOMAD_META_tier}", "PATH": "/x:${PATH}"},
                "Config": {"args": ["${NOMAD_ALLOC_INDEX}", {"os": "${attr.kernel.name}"}, 7]},
            }],
        }]});
        let allocation = Allocation {
            id: AllocationId(9),
            group: "web".into(),
            index: 2,
            machine: "m1".into(),
            address: "::1".into(),
            ports: vec![Port { label: "my-http".into(), value: 20001, to: 80, ..Port::default() }],
            ..Allocation::default()
        };
        let mut profile = Profile::default();
        profile.attributes.insert("kernel.name".into(), "linux".into());
        profile.meta.insert("rack".into(), "r1".into());
        let job = Arc::new(serde_json::from_value(job).unwrap());
        let assignment = Assignment { allocation, job, profile: Arc::new(profile), instance: None };
        let task = assignment.group().tasks[0].clone();
        (assignment, task)
    }

    #[test]
    fn a_task_gets_its_identity_ports_meta_and_own_variables() {
        let (assignment, task) = web();
        let environment = assignment.environment_over(&task, [("PATH".into(), "/bin".into())].into());
        for (name, value) in [
            ("NOMAD_ALLOC_ID", "9"),
            ("NOMAD_JOB_ID", "shop"),
            ("NOMAD_MEMORY_LIMIT", "300"),
            ("NOMAD_PORT_my_http", "80"),
            ("NOMAD_HOST_PORT_my_http", "20001"),
            ("NOMAD_META_TIER", "task"),
            ("NOMAD_META_zone", "r1"),
            ("my_url", "http://[::1]:20001/task"),
            ("PATH", "/x:/bin"),
        ] {
            assert_eq!(environment[name], value, "{name}");
        }
        let config = assignment.config(&task, &environment);
        assert_eq!(config["args"], json!(["2", {"os": "linux"}, 7]));
    }

    #[test]
    fn only_known_references_are_replaced_and_only_once() {
        let (assignment, _) = web();
        let environment = [("A".into(), "${B}".into()), ("B".into(), "é".into())].into();
        for (text, expected) in [
            ("${A}${B}}", "${B}é}"),
            ("${env[\"B\"]} ${node.unique.id}", "é m1"),
            ("${C:-${B}} $B ${} ${attr.none} ${B", "${C:-é} $B ${} ${attr.none} ${B"),
        ] {
            assert_eq!(assignment.interpolate(text, &environment), expected);
        }
    }
}

//! A task of the `docker` or `podman` driver as a container.

use serde_json::{Value, json};

use super::pod::{PodBuilder, Variables};
use super::{DRIVERS, RUNNER, container_name};
use crate::manifests::literal::literal;
use crate::manifests::names::Rule;
use crate::model::docker;
use crate::model::docker::config::{Config, Unknowns};
use crate::model::job::{Hook, Task};
use crate::model::text::quoted;

/// The blocks of a task that a pod honours.
const BLOCKS: [&str; 6] = ["Vault", "Identity", "DispatchPayload", "Templates", "Artifacts", "VolumeMounts"];

/// The keys into which the kubelet puts a template's variables, so that the pod does not show them.
const COMMAND_KEYS: [&str; 3] = ["entrypoint", "command", "args"];

/// Docker's keys that a pod has nothing for, with the reason.
const LACKING: [(&[&str], &str); 7] = [
    (&["ulimit"], "a pod has its container runtime's limits"),
    (&["load"], "a node takes images from a registry"),
    (&["network_aliases"], "give the task a service, whose name the cluster resolves"),
    (
        &["ipv4_address", "ipv6_address", "mac_address", "advertise_ipv6_address"],
        "the cluster gives a pod its addresses",
    ),
    (
        &["pids_limit", "cpu_cfs_period", "cpuset_cpus", "oom_score_adj"],
        "the kubelet sets that for every pod",
    ),
    (&["storage_opt", "isolation", "cgroupns"], "the container runtime sets that for every pod"),
    (&["container_exists_attempts"], "the kubelet makes the containers"),
];

/// None for no words, which leaves the image's own.
fn command_line(words: impl IntoIterator<Item = String>) -> Option<Vec<String>> {
    Some(Vec::from_iter(words.into_iter().map(|word| literal(&word)))).filter(|words| !words.is_empty())
}

fn resources(task: &Task, config: &mut Config) -> Value {
    let asked = &task.resources;
    let cpu = format!("{}m", u64::from(asked.cpu_mhz) + 1000 * u64::from(asked.cores));
    let hard_limit = config.number("memory_hard_limit");
    if (1..asked.memory_mib.into()).contains(&hard_limit) {
        config.fail("memory_hard_limit", "memory_hard_limit must be at least the task's memory");
    }
    let memory_limit = match asked.memory_max_mib {
        0 => Some(asked.memory_mib.into()),
        most => u64::try_from(most).ok(),
    };
    json!({
        "requests": {"cpu": cpu, "memory": format!("{}Mi", asked.memory_mib)},
        "limits": {
            "cpu": config.flag("cpu_hard_limit").then_some(&cpu),
            "memory": memory_limit.map(|mib| format!("{}Mi", mib.max(hard_limit))),
        },
    })
}

impl<'a> PodBuilder<'a> {
    /// The task's `config`, interpolated.
    pub(super) fn config(&self, index: usize, task: &Task) -> Config {
        let (assignment, variables) = (self.assignment, self.variables(task));
        let interpolated = |rendered: &Variables| docker::keys(assignment, task, &variables, rendered);
        let mut keys = interpolated(&Variables::new());
        let rendered = self.rendered.and_then(|all| all.get(&task.name)).filter(|it| !it.is_empty());
        let mut changed = rendered.map(interpolated).unwrap_or_default();
        changed.retain(|key, value| keys.get(key) != Some(value) && !COMMAND_KEYS.contains(&key.as_str()));
        let confidential = changed.keys().cloned().collect();
        keys.extend(changed);
        let variables = self.rendered.is_none() && task.templates().iter().any(|it| it.env);
        let unknowns = Unknowns { machine: self.is_sample, variables };
        let mut config = Config::new(RUNNER, format!("Tasks[{index}].Config"), keys, unknowns);
        config.confidential = confidential;
        config
    }

    pub(super) fn container(&mut self, index: usize, task: &'a Task) -> Value {
        let path = format!("Tasks[{index}]");
        self.refuse_in_task(&path, task);
        if !DRIVERS.contains(&task.driver.as_str()) {
            let what = format!("the driver {}; it has \"docker\" and \"podman\"", quoted(&task.driver));
            self.refuse(format!("{path}.Driver"), what);
            return json!({});
        }
        let variables = self.variables(task);
        for name in variables.keys() {
            self.check(format!("{path}.Env"), Rule::Variable, name);
        }
        let (name, mut config) = (container_name(&task.name), self.config(index, task));
        let mut container = json!({
            "name": name,
            "image": self.image(&mut config),
            "imagePullPolicy": config.flag("force_pull").then_some("Always"),
            // Docker's command follows the entry point, as the arguments of Kubernetes do.
            "command": command_line(config.texts("entrypoint")),
            "args": command_line(config.text("command").into_iter().chain(config.texts("args"))),
            "workingDir": config.text("work_dir"),
            "tty": config.flag("tty").then_some(true),
            "stdin": config.flag("interactive").then_some(true),
            "env": Vec::from_iter(variables.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}))),
            "resources": resources(task, &mut config),
            "securityContext": self.security(&path, task, &mut config),
            "restartPolicy": task.lifecycle.as_ref().filter(|it| it.hook == Hook::Prestart && it.sidecar).map(|_| "Always"),
        });
        self.add_mounts(&path, task, &mut config, &mut container);
        self.join_network(task, &mut config);
        self.add_labels(&name, &mut config);
        self.take_logging(&path, task, &mut config);
        for mut checks in config.blocks("healthchecks") {
            // A kubelet never runs the image's own, and nothing would read its result.
            checks.flag("disable");
            checks.refuse_rest();
        }
        for (keys, reason) in LACKING {
            keys.iter().for_each(|key| config.lacks(key, reason));
        }
        for (path, message) in config.finish() {
            self.fail(path, message);
        }
        for (resource, count) in self.devices(&path, task) {
            for key in ["requests", "limits"] {
                container["resources"][key][&resource] = json!(count.to_string());
            }
        }
        container
    }

    /// Labels become annotations. One with a domain in its key could give orders to the cluster, so those,
    /// and whatever else no annotation of its own can hold, go into one that has them as JSON.
    fn add_labels(&mut self, container: &str, config: &mut Config) {
        let mut rest = config.pairs("labels");
        rest.retain(|key, value| {
            let is_plain = !key.contains('/') && Rule::Key.check(key).is_ok();
            !is_plain || self.annotations.entry(key.clone()).or_insert_with(|| value.clone()) != value
        });
        if !rest.is_empty() {
            self.annotations.insert(format!("labels.fleetcore/{container}"), json!(rest).to_string());
        }
    }

    /// An identity gives the pod its service account's token, where Kubernetes puts it. A task that shows that it
    /// wants more is refused, but only at submission: release 0.1 accepted it.
    fn refuse_nomads_identity(&mut self, path: &str, task: &Task) {
        let text = serde_json::to_string(task).unwrap_or_default();
        let is_named = |name: &str| text.contains(name) && !task.env.contains_key(name);
        let (env, file) = (*task.identity("Env") == true, *task.identity("File") == true);
        // Nomad's server spells out its own audience.
        let mut audience = task.identity("Audience").as_array().into_iter().flatten();
        let asked = [
            ("Env", "NOMAD_TOKEN", env && is_named("NOMAD_TOKEN")),
            ("File", "secrets/nomad_token", file && is_named("/nomad_token")),
            (if env { "Env" } else { "File" }, "the task API at api.sock", is_named("/api.sock")),
            ("Audience", "an identity's aud", audience.any(|it| it != "nomadproject.io")),
            ("TTL", "an identity's ttl", task.identity("TTL").as_i64() > Some(0)),
        ];
        for (key, what, _) in asked.into_iter().filter(|(.., is_asked)| *is_asked) {
            let what = format!(
                "{what}; an identity gives only the service account's token, where Kubernetes puts it"
            );
            self.refuse(format!("{path}.Identity.{key}"), what);
        }
    }

    fn refuse_in_task(&mut self, path: &str, task: &Task) {
        self.refuse_blocks(&format!("{path}."), &task.extra, &BLOCKS);
        self.refuse_blocks(&format!("{path}.Resources."), &task.resources.extra, &[]);
        if let Some(what) = self.group.vault_refusal(task) {
            self.refuse(format!("{path}.Vault"), what);
        }
        if !task.identity_path().is_empty() {
            self.refuse(format!("{path}.Identity.Filepath"), "an identity's filepath");
        }
        if self.is_sample && task.uses_identity() {
            self.refuse_nomads_identity(path, task);
        }
        let is_late_sidecar =
            task.lifecycle.as_ref().is_some_and(|it| it.hook == Hook::Poststart && it.sidecar);
        let lifecycle = match (task.runs_once_at(), self.assignment.job.job_type().finishes()) {
            (Some(Hook::Poststop), _) => {
                Some("a task that runs once at poststop; a pod starts nothing as it ends")
            }
            (Some(Hook::Poststart), false) => {
                Some("a task that runs once at poststart in a service; the kubelet would run it again")
            }
            (_, true) if is_late_sidecar => Some("a poststart sidecar in a job that finishes; use prestart"),
            _ => None,
        };
        if let Some(what) = lifecycle {
            self.refuse(format!("{path}.Lifecycle"), what);
        }
    }
}

//! A task of the `docker` driver as a container.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::capability::capability;
use super::container_name;
use super::pod::{PodBuilder, refers_to_machine, seconds};
use crate::manifests::literal::literal;
use crate::manifests::names::Rule;
use crate::model::job::{Hook, Task};
use crate::model::text::quoted;

/// Each variable that names a directory, and that directory's volume and place in the root.
pub(super) const DIRECTORIES: [(&str, &str); 3] =
    [("NOMAD_ALLOC_DIR", "alloc"), ("NOMAD_TASK_DIR", "local"), ("NOMAD_SECRETS_DIR", "secrets")];

/// The directories in `/alloc`.
const SHARED: [&str; 3] = ["data", "logs", "tmp"];

const KEYS: &str = "image, command, args, entrypoint, work_dir, ports, force_pull, auth_soft_fail, \
    cpu_hard_limit, readonly_rootfs and cap_drop";

/// A task's `config`, from which keys are taken one by one.
struct Config<'d, 'a> {
    builder: &'d mut PodBuilder<'a>,
    path: String,
    keys: BTreeMap<String, Value>,
}

fn word(value: &Value) -> Option<String> {
    let is_plain = value.is_number() || value.is_boolean();
    value.as_str().map(Into::into).or(is_plain.then(|| value.to_string()))
}

impl Config<'_, '_> {
    fn take<T: Default>(&mut self, key: &str, form: &str, read: impl FnOnce(&Value) -> Option<T>) -> T {
        let Some(value) = self.keys.remove(key).filter(|value| !value.is_null()) else { return T::default() };
        read(&value).unwrap_or_else(|| {
            self.builder.fail(format!("{}.{key}", self.path), format!("{key} must be {form}"));
            T::default()
        })
    }

    fn text(&mut self, key: &str) -> Option<String> {
        Some(self.take(key, "a string", word)).filter(|text| !text.is_empty())
    }

    fn texts(&mut self, key: &str) -> Vec<String> {
        self.take(key, "a list of strings", |value| value.as_array()?.iter().map(word).collect())
    }

    fn flag(&mut self, key: &str) -> bool {
        self.take(key, "true or false", |value| word(value)?.parse().ok())
    }

    /// Only submission refuses a name: it is no reason to end an allocation that runs.
    fn capabilities(&mut self, key: &str) -> Vec<&'static str> {
        let names = self.texts(key);
        for name in names.iter().filter(|name| capability(name).is_none()) {
            if self.builder.is_sample && !refers_to_machine(name) {
                let cause =
                    format!("{} is no Linux capability, such as \"net_raw\" or \"all\"", quoted(name));
                self.builder.fail(format!("{}.{key}", self.path), cause);
            }
        }
        names.iter().filter_map(|name| capability(name)).collect()
    }
}

fn mounts(container: &str) -> Vec<Value> {
    let own = DIRECTORIES.map(|(_, volume)| {
        json!({"name": volume, "mountPath": format!("/{volume}"), "subPath": (volume != "alloc").then_some(container)})
    });
    // The kubelet makes a sub-path's directory, open to every user. They are mounted out of the way, so
    // that /alloc stays one mount and a file can be renamed from one of them to another.
    let shared =
        SHARED.map(|name| json!({"name": "alloc", "mountPath": format!("/.alloc/{name}"), "subPath": name}));
    own.into_iter().chain(shared).collect()
}

/// None for no words, which leaves the image's own.
fn command_line(words: impl IntoIterator<Item = String>) -> Option<Vec<String>> {
    Some(Vec::from_iter(words.into_iter().map(|word| literal(&word)))).filter(|words| !words.is_empty())
}

impl<'a> PodBuilder<'a> {
    pub(super) fn container(&mut self, index: usize, task: &'a Task) -> Value {
        let path = format!("Tasks[{index}]");
        self.refuse_in_task(&path, task);
        if task.driver != "docker" {
            let what = format!("the driver {}; it has only \"docker\"", quoted(&task.driver));
            self.refuse(format!("{path}.Driver"), what);
            return json!({});
        }
        let variables = self.variables(task);
        for name in variables.keys() {
            self.check(format!("{path}.Env"), Rule::Variable, name);
        }
        let (user, group) = self.user(&path, task).unzip();
        let delay = seconds(self.stop_delay(task));

        let keys = self.assignment.config(task, &variables);
        let mut config = Config { builder: self, path: format!("{path}.Config"), keys };
        // There are no credentials to fail: the pod's service account brings the pull secrets.
        config.flag("auth_soft_fail");
        let (image, ports) = (config.text("image"), config.texts("ports"));
        let dropped = config.capabilities("cap_drop");
        let (name, resources) = (container_name(&task.name), &task.resources);
        let cpu = format!("{}m", u64::from(resources.cpu_mhz) + 1000 * u64::from(resources.cores));
        let memory_limit = match resources.memory_max_mib {
            0 => Some(resources.memory_mib.into()),
            most => u64::try_from(most).ok(),
        };
        let mut container = json!({
            "name": name,
            "image": image,
            "imagePullPolicy": config.flag("force_pull").then_some("Always"),
            // Docker's command follows the entry point, as the arguments of Kubernetes do.
            "command": command_line(config.texts("entrypoint")),
            "args": command_line(config.text("command").into_iter().chain(config.texts("args"))),
            "workingDir": config.text("work_dir"),
            "env": Vec::from_iter(variables.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}))),
            "resources": {
                "requests": {"cpu": cpu, "memory": format!("{}Mi", resources.memory_mib)},
                "limits": {
                    "cpu": config.flag("cpu_hard_limit").then_some(&cpu),
                    "memory": memory_limit.map(|mib| format!("{mib}Mi")),
                },
            },
            "securityContext": {
                "runAsUser": user,
                "runAsGroup": group.flatten(),
                "readOnlyRootFilesystem": config.flag("readonly_rootfs").then_some(true),
                "capabilities": (!dropped.is_empty()).then(|| json!({"drop": dropped})),
            },
            "volumeMounts": mounts(&name),
            "restartPolicy": task.lifecycle.as_ref().filter(|it| it.hook == Hook::Prestart && it.sidecar).map(|_| "Always"),
            "lifecycle": (delay > 0 && task.runs_once_at().is_none()).then(|| json!({"preStop": {"sleep": {"seconds": delay}}})),
        });
        for key in config.keys.into_keys() {
            let what = format!("the config key {}; it has {KEYS}", quoted(&key));
            self.refuse(format!("{path}.Config.{}", key.escape_debug()), what);
        }
        match image {
            Some(image) => self.check(format!("{path}.Config.image"), Rule::Image, &image),
            None => self.fail(format!("{path}.Config.image"), "docker needs an image, as a string"),
        }
        for (resource, count) in self.devices(&path, task) {
            for key in ["requests", "limits"] {
                container["resources"][key][&resource] = json!(count.to_string());
            }
        }
        for label in ports {
            if self.assignment.allocation.port(&label).is_none() {
                self.fail(
                    format!("{path}.Config.ports"),
                    format!("the group has no port {}", quoted(&label)),
                );
            }
            self.published.insert(label, &task.name);
        }
        container
    }

    /// A user's name means something only inside the image.
    fn user(&mut self, path: &str, task: &Task) -> Option<(i32, Option<i32>)> {
        let id = |text: &str| text.parse().ok().filter(|id: &i32| *id >= 0);
        let ids = match task.user.split_once(':') {
            Some((user, group)) => id(user).zip(id(group).map(Some)),
            None => id(&task.user).map(|user| (user, None)),
        };
        if ids.is_none() && !task.user.is_empty() {
            let what = format!("the user {}; give numbers, as UID or UID:GID", quoted(&task.user));
            self.refuse(format!("{path}.User"), what);
        }
        ids
    }

    fn refuse_in_task(&mut self, path: &str, task: &Task) {
        self.refuse_blocks(
            &format!("{path}."),
            &task.extra,
            &["Identity", "DispatchPayload", "Templates", "Artifacts"],
        );
        self.refuse_blocks(&format!("{path}.Resources."), &task.resources.extra, &[]);
        if !task.identity_path().is_empty() {
            self.refuse(format!("{path}.Identity.Filepath"), "an identity's filepath");
        }
        if !task.resources.networks.is_empty() {
            self.refuse(
                format!("{path}.Resources.Networks[0]"),
                "a network block in a task; move it to the group",
            );
        }
        if !task.kill_signal.is_empty() && !task.kill_signal.eq_ignore_ascii_case("SIGTERM") {
            let what = format!("the kill_signal {}; set STOPSIGNAL in the image", quoted(&task.kill_signal));
            self.refuse(format!("{path}.KillSignal"), what);
        }
        if let Some(hook @ (Hook::Poststart | Hook::Poststop)) = task.runs_once_at() {
            self.refuse(
                format!("{path}.Lifecycle"),
                format!("a lifecycle block that runs a task once at {hook}"),
            );
        }
        let is_late_sidecar =
            task.lifecycle.as_ref().is_some_and(|it| it.hook == Hook::Poststart && it.sidecar);
        if is_late_sidecar && self.assignment.job.job_type().finishes() {
            self.refuse(
                format!("{path}.Lifecycle"),
                "a poststart sidecar in a job that finishes; use prestart",
            );
        }
        if task.logs_disabled() && self.is_sample {
            self.refuse(
                format!("{path}.LogConfig.Disabled"),
                "disabled logs; the kubelet keeps every container's",
            );
        }
        for (key, name) in task.log_limits() {
            self.refuse(format!("{path}.LogConfig.{key}"), format!("{name}; the kubelet rotates logs"));
        }
    }
}

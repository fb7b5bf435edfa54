//! Who a task is, and what it may do.

use serde_json::{Value, json};

use super::pod::{PodBuilder, Shared};
use crate::manifests::names::Rule;
use crate::manifests::object::Object;
use crate::model::docker::capability::capability;
use crate::model::docker::config::Config;
use crate::model::docker::is_safe_sysctl;
use crate::model::job::Task;
use crate::model::text::quoted;

const SYSCTLS: &str = "securityContext.sysctls";

/// The number of a user or group. Other names mean something only inside the image.
pub(super) fn id(text: &str) -> Option<i32> {
    match text {
        "root" => Some(0),
        "nobody" | "nogroup" => Some(65534),
        _ => text.parse().ok().filter(|id| *id >= 0),
    }
}

/// The pod's field that shares with the machine the namespace to which the sysctl belongs, if it belongs to one.
fn namespace_of(sysctl: &str) -> Option<&'static str> {
    let is_word = |part: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || "-_".contains(c))
    };
    let starts = [
        ("net.", "hostNetwork"),
        ("kernel.shm", "hostIPC"),
        ("kernel.msg", "hostIPC"),
        ("kernel.sem", "hostIPC"),
        ("fs.mqueue.", "hostIPC"),
    ];
    let (_, field) = starts.into_iter().find(|(start, _)| sysctl.starts_with(start))?;
    sysctl.split('.').all(is_word).then_some(field)
}

impl PodBuilder<'_> {
    /// The container's security context. What only a whole pod can have is [shared](Self::share).
    pub(super) fn security(&mut self, path: &str, task: &Task, config: &mut Config) -> Value {
        let is_privileged = config.flag("privileged");
        if is_privileged {
            self.needs_privilege(config, "privileged", "a privileged task");
        }
        let (user, group) = self.user(path, task).unzip();
        let mut context = json!({
            "runAsUser": user,
            "runAsGroup": group.flatten(),
            "privileged": is_privileged.then_some(true),
            "readOnlyRootFilesystem": config.flag("readonly_rootfs").then_some(true),
        });
        for (key, field) in [("cap_drop", "drop"), ("cap_add", "add")] {
            let names = self.capabilities(config, key);
            if !names.is_empty() {
                context["capabilities"][field] = json!(names);
            }
        }
        for option in config.known_texts("security_opt") {
            self.security_option(config, &option, &mut context);
        }
        self.namespaces(config);
        self.sysctls(config);
        let mut groups = Vec::new();
        for name in config.known_texts("group_add") {
            match id(&name) {
                Some(id) => groups.push(id),
                None => config.refuse("group_add", format!("the group {}; give its number", quoted(&name))),
            }
        }
        if !groups.is_empty() {
            self.share(config, "group_add", "securityContext.supplementalGroups", json!(groups));
        }
        let runtime = config.choice("runtime");
        if !matches!(runtime.as_str(), "" | "runc") {
            // Another may confine less, or hand out devices.
            self.needs_privilege(config, "runtime", "choosing the runtime");
            config.check("runtime", Rule::Subdomain, &runtime);
            self.share(config, "runtime", "runtimeClassName", json!(runtime));
        }
        context
    }

    pub(super) fn needs_privilege(&self, config: &Config, key: &str, what: &str) {
        config.needs_trust(key, what, "privileged", self.scope.trust.privileged);
    }

    fn user(&mut self, path: &str, task: &Task) -> Option<(i32, Option<i32>)> {
        let ids = match task.user.split_once(':') {
            Some((user, group)) => id(user).zip(id(group).map(Some)),
            None => id(&task.user).map(|user| (user, None)),
        };
        if ids.is_none() && !task.user.is_empty() {
            let what =
                format!("the user {}; give root, nobody or numbers, as UID or UID:GID", quoted(&task.user));
            self.refuse(format!("{path}.User"), what);
        }
        ids
    }

    fn capabilities(&self, config: &mut Config, key: &str) -> Vec<&'static str> {
        let (names, is_added) = (config.known_texts(key), key == "cap_add");
        for name in &names {
            match capability(name) {
                Some(_) if is_added => {
                    let is_allowed = self.scope.trust.allows_capability(name);
                    config.needs_trust(
                        key,
                        format!("the capability {}", quoted(name)),
                        "capabilities",
                        is_allowed,
                    );
                }
                // An earlier release let a job drop any name, which is no reason to end an allocation.
                None if is_added || self.is_sample => {
                    let cause = "is no Linux capability, such as \"net_raw\" or \"all\"";
                    config.fail(key, format!("{} {cause}", quoted(name)));
                }
                _ => {}
            }
        }
        names.iter().filter_map(|name| capability(name)).collect()
    }

    fn security_option(&self, config: &Config, option: &str, context: &mut Value) {
        const KEY: &str = "security_opt";
        let (name, value) = option.split_once(['=', ':']).unwrap_or((option, ""));
        let label =
            value.split_once(':').filter(|(part, _)| matches!(*part, "user" | "role" | "type" | "level"));
        match (name, value, label) {
            ("no-new-privileges", "false", _) => return,
            ("no-new-privileges", "" | "true", _) if context["privileged"] == true => {
                return config.refuse(KEY, "no-new-privileges in a privileged task");
            }
            ("no-new-privileges", "" | "true", _) => {
                return context["allowPrivilegeEscalation"] = json!(false);
            }
            ("seccomp", "unconfined", _) => context["seccompProfile"] = json!({"type": "Unconfined"}),
            ("apparmor", "unconfined", _) => context["appArmorProfile"] = json!({"type": "Unconfined"}),
            ("apparmor", profile, _) if !profile.is_empty() => {
                context["appArmorProfile"] = json!({"type": "Localhost", "localhostProfile": profile});
            }
            // The type that SELinux does not confine.
            ("label", "disable", _) => context["seLinuxOptions"]["type"] = json!("spc_t"),
            ("label", _, Some((part, value))) => context["seLinuxOptions"][part] = json!(value),
            _ => return config.refuse(KEY, format!("the security_opt {}", quoted(option))),
        }
        self.needs_privilege(config, KEY, &format!("the security_opt {}", quoted(option)));
    }

    fn namespaces(&mut self, config: &mut Config) {
        let fields = [
            ("pid_mode", "hostPID", &["", "private"][..]),
            ("ipc_mode", "hostIPC", &["", "private", "shareable"]),
            ("userns_mode", "hostUsers", &[""]),
        ];
        for (key, field, usual) in fields {
            match config.choice(key).as_str() {
                "host" => {
                    self.needs_privilege(config, key, &format!("{key} = \"host\""));
                    self.share(config, key, field, json!(true));
                }
                mode if usual.contains(&mode) => {}
                mode => config.refuse(key, format!("the {key} {}", quoted(mode))),
            }
        }
        // The sandbox's own process then reaps orphans, and the task is not process 1, which ignores signals.
        if config.flag("init") {
            self.share(config, "init", "shareProcessNamespace", json!(true));
        }
    }

    fn sysctls(&mut self, config: &mut Config) {
        let mut all = config.pairs("sysctl");
        all.retain(|name, _| {
            if namespace_of(name).is_none() {
                config.refuse("sysctl", format!("the sysctl {}, of which a pod has no own", quoted(name)));
            } else if !is_safe_sysctl(name) {
                self.needs_privilege(config, "sysctl", &format!("the sysctl {}", quoted(name)));
            }
            namespace_of(name).is_some()
        });
        if !all.is_empty() {
            let all = all.iter().map(|(name, value)| json!({"name": name, "value": value}));
            self.share(config, "sysctl", SYSCTLS, all.collect());
        }
    }

    /// Settles what one task's keys mean for another's, once all are known.
    pub(super) fn reconcile_namespaces(&mut self) {
        // The machine's own process 1 reaps orphans.
        if self.shared.contains_key("hostPID") {
            self.shared.remove("shareProcessNamespace");
        }
        let Some(asked) = self.shared.remove(SYSCTLS) else { return };
        let is_shared = |field| self.shared.get(field).is_some_and(|it| it.value == true);
        if asked.value.list().iter().any(|it| namespace_of(it["name"].text()).is_some_and(is_shared)) {
            self.refuse(&asked.path, "a sysctl for a namespace that the task shares with its machine");
        }
        let (safe, others): (Vec<_>, Vec<_>) =
            asked.value.list().iter().partition(|it| is_safe_sysctl(it["name"].text()));
        // A kubelet refuses a pod that names another, but a privileged container may set it for the pod.
        if !others.is_empty() {
            let settings =
                Vec::from_iter(others.iter().map(|it| [it["name"].text(), it["value"].text()].join("=")));
            let command = ["sysctl", "-w"].into_iter().chain(settings.iter().map(String::as_str));
            let mut helper = self.helper("sysctl", &Vec::from_iter(command));
            helper["securityContext"] = json!({"runAsUser": 0, "privileged": true});
            self.preparations.push(helper);
        }
        if !safe.is_empty() {
            self.shared.insert(SYSCTLS, Shared { value: json!(safe), ..asked });
        }
    }
}

//! What a container may do, and which of that needs the host's trust.

use serde_json::{Value, json};

use super::Reader;
use crate::model::docker::capability::capability;
use crate::model::docker::is_safe_sysctl;
use crate::model::text::quoted;

/// The limits that Linux has.
const ULIMITS: &str =
    "core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack";

/// Each key for a namespace, its field, and the modes that share nothing with the machine.
const NAMESPACES: [(&str, &str, &[&str]); 5] = [
    ("pid_mode", "PidMode", &["private"]),
    ("ipc_mode", "IpcMode", &["private", "shareable", "none"]),
    ("uts_mode", "UTSMode", &["private"]),
    ("userns_mode", "UsernsMode", &[]),
    ("cgroupns", "CgroupnsMode", &["private"]),
];

impl Reader<'_> {
    pub(super) fn needs_privilege(&self, key: &str, what: impl std::fmt::Display) {
        self.config.needs_trust(key, what, "privileged", self.trust.privileged);
    }

    pub(super) fn security(&mut self) {
        let is_privileged = self.config.flag("privileged");
        if is_privileged {
            self.needs_privilege("privileged", "a privileged task");
        }
        self.set("HostConfig.Privileged", is_privileged);
        self.capabilities(is_privileged);
        let options = self.config.known_texts("security_opt");
        for option in &options {
            if !matches!(
                option.strip_prefix("no-new-privileges"),
                Some("" | ":true" | "=true" | ":false" | "=false")
            ) {
                self.needs_privilege("security_opt", format!("the security_opt {}", quoted(option)));
            }
        }
        // The engines agree only on the plainest form.
        let options =
            options.into_iter().filter_map(|option| match option.strip_prefix("no-new-privileges") {
                Some(value) => (!value.ends_with("false")).then(|| "no-new-privileges".into()),
                None => Some(option),
            });
        self.set("HostConfig.SecurityOpt", Value::from_iter(options));
        let groups = self.config.known_texts("group_add");
        if groups.iter().any(|it| it == "keep-groups") {
            self.needs_privilege("group_add", "keeping the engine's groups");
        }
        self.set("HostConfig.GroupAdd", groups);
        let runtime = self.config.choice("runtime");
        if !matches!(runtime.as_str(), "" | "runc") {
            // Another may confine less, or hand out devices.
            self.needs_privilege("runtime", "choosing the runtime");
            self.set("HostConfig.Runtime", runtime);
        }
        let sysctls = self.config.pairs("sysctl");
        for name in sysctls.keys().filter(|name| !is_safe_sysctl(name)) {
            self.needs_privilege("sysctl", format!("the sysctl {}", quoted(name)));
        }
        self.set("HostConfig.Sysctls", json!(sysctls));
        self.namespaces();
        self.ulimits();
    }

    fn capabilities(&mut self, is_privileged: bool) {
        let [added, mut dropped] = ["cap_add", "cap_drop"].map(|key| {
            let mut known = Vec::new();
            for name in self.config.known_texts(key) {
                let (what, is_allowed) =
                    (quoted(&name), key == "cap_drop" || self.trust.allows_capability(&name));
                match capability(&name) {
                    Some(name) => {
                        self.config.needs_trust(
                            key,
                            format!("the capability {what}"),
                            "capabilities",
                            is_allowed,
                        );
                        known.push(name);
                    }
                    None => {
                        self.config.fail(key, format!("{what} is no Linux capability, such as \"net_raw\""))
                    }
                }
            }
            known
        });
        // With it a container could forge its neighbours' packets. Nomad takes it away too.
        if !is_privileged && !added.iter().chain(&dropped).any(|it| matches!(*it, "NET_RAW" | "ALL")) {
            dropped.push("NET_RAW");
        }
        self.set("HostConfig.CapAdd", added);
        self.set("HostConfig.CapDrop", dropped);
    }

    fn namespaces(&mut self) {
        for (key, field, own) in NAMESPACES {
            let mode = self.config.choice(key);
            match mode.as_str() {
                "host" if key == "uts_mode" => {
                    self.config.needs_trust(
                        key,
                        "the machine's name",
                        "host_network",
                        self.trust.host_network,
                    );
                }
                "host" => self.needs_privilege(key, format!("{key} = \"host\"")),
                // Docker has no word for these, which are what it does anyway.
                "private" if matches!(key, "pid_mode" | "uts_mode") => continue,
                mode if mode.is_empty() || own.contains(&mode) => {}
                mode => self.config.refuse(key, format!("the {key} {}", quoted(mode))),
            }
            self.set(&format!("HostConfig.{field}"), mode);
        }
    }

    fn ulimits(&mut self) {
        let mut all = Vec::new();
        for (name, value) in self.config.pairs("ulimit") {
            let (soft, hard) = value.split_once(':').unwrap_or((&value, &value));
            let number = |text: &str| text.trim().parse::<i64>().ok().filter(|it| *it >= -1);
            // -1 is no limit.
            let limits = number(soft).zip(number(hard)).filter(|(soft, hard)| *soft as u64 <= *hard as u64);
            if !ULIMITS.split(' ').any(|it| it == name) {
                self.config.fail("ulimit", format!("{} is no limit, such as \"nofile\"", quoted(&name)));
            } else if matches!(name.as_str(), "nice" | "rtprio") {
                self.needs_privilege(
                    "ulimit",
                    format!("the ulimit {name}, which puts a task before all others,"),
                );
            }
            match limits {
                Some((soft, hard)) => all.push(json!({"Name": name, "Soft": soft, "Hard": hard})),
                None if self.config.is_open(&value) => {}
                None => {
                    let form = "a number, or SOFT:HARD with the lower one first";
                    self.config.fail("ulimit", format!("the ulimit {} must be {form}", quoted(&name)));
                }
            }
        }
        self.set("HostConfig.Ulimits", all);
    }
}

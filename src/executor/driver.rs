//! The drivers, and what a task's `config` says to them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::java::Invocation;
use crate::model::job::Task;
use crate::model::{Problem, Trust};
use crate::os::keeper::protocol::ANY_CAPABILITY;
use crate::os::user::own_uid;

/// Linux's capabilities, by their numbers.
const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap \
    linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio \
    sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease \
    audit_write audit_control setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon \
    bpf checkpoint_restore";
const ALL_CAPABILITIES: u64 = ANY_CAPABILITY | (ANY_CAPABILITY - 1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Driver {
    RawExec,
    Exec,
    Java,
    /// Its `config` is read by [`docker`](super::docker).
    Container,
}

impl Driver {
    pub(super) fn of(task: &Task) -> Option<Self> {
        Self::named(&task.driver)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "raw_exec" => Some(Self::RawExec),
            "exec" => Some(Self::Exec),
            "java" => Some(Self::Java),
            "docker" | "podman" => Some(Self::Container),
            _ => None,
        }
    }

    /// Whether its tasks run in a sandbox.
    pub(super) fn is_confined(self) -> bool {
        matches!(self, Self::Exec | Self::Java)
    }

    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::RawExec => &["command", "args", "work_dir", "oom_score_adj", "denied_envvars"],
            Self::Exec => &["command", "args", "work_dir", "pid_mode", "ipc_mode", "cap_add", "cap_drop"],
            Self::Container => &[],
            Self::Java => &[
                "jar_path",
                "class",
                "class_path",
                "jvm_options",
                "args",
                "work_dir",
                "pid_mode",
                "ipc_mode",
                "cap_add",
                "cap_drop",
            ],
        }
    }
}

/// Whether a `config` has been interpolated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    /// What holds a reference cannot be judged yet.
    Written,
    /// They may be secrets.
    Interpolated,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Config {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    java: Invocation,
    pub(super) work_dir: String,
    pub(super) oom_score_adj: Option<u32>,
    denied_envvars: Vec<String>,
    pub(super) shares_pids: bool,
    pub(super) shares_ipc: bool,
    added: u64,
    dropped: u64,
}

impl Config {
    /// What can be read of `config`, and its problems, whose paths are its keys.
    pub(super) fn read(
        driver: Driver,
        config: &BTreeMap<String, Value>,
        values: Values,
        trust: &Trust,
    ) -> (Self, Vec<Problem>) {
        let (mut read, mut problems) = (Self::default(), Vec::new());
        for (key, value) in config {
            let result = if !driver.keys().contains(&key.as_str()) {
                let known = driver.keys().join(", ");
                Err(format!(
                    "the local runner does not support the config key {key:?}; this driver has {known}"
                ))
            } else if value.is_null() {
                Ok(())
            } else {
                read.set(key, value, values, trust)
            };
            problems
                .extend(result.err().map(|message| Problem::new(key.escape_debug().to_string(), message)));
        }
        if driver == Driver::Java {
            match read.java.words() {
                Some(words) => read.args = [words, read.args].concat(),
                None => {
                    problems.insert(0, Problem::new("jar_path", "the driver needs a jar_path or a class"))
                }
            }
        } else if read.command.is_empty() {
            problems.insert(0, Problem::new("command", "the driver needs a command, as a string"));
        }
        (read, problems)
    }

    fn set(&mut self, key: &str, value: &Value, values: Values, trust: &Trust) -> Result<(), String> {
        let text = || value.as_str().ok_or_else(|| format!("{key} must be a string"));
        let list = || {
            let items =
                value.as_array().and_then(|items| items.iter().map(argument).collect::<Option<Vec<_>>>());
            items.ok_or_else(|| format!("{key} must be a list of strings"))
        };
        let is_open = |text: &str| values == Values::Written && text.contains("${");
        let is_shared = || match text()? {
            "host" if trust.privileged => Ok(true),
            "host" => Err(format!("{key} \"host\" needs the local provider's setting trust.privileged")),
            mode if matches!(mode, "" | "private") || is_open(mode) => Ok(false),
            _ => Err(format!("{key} must be \"private\" or \"host\"")),
        };
        let capabilities = || {
            let mut names = list()?.into_iter().filter(|name| !is_open(name));
            names.try_fold(0, |all, name| match capability(&name) {
                Some(_) if key == "cap_add" && !trust.allows_capability(&name) => Err(format!(
                    "adding {name:?} needs it in the local provider's setting trust.capabilities"
                )),
                Some(bits) => Ok(all | bits),
                None if values == Values::Written => Err(format!("{name:?} is no capability")),
                None => Err(format!("{key} holds something that is no capability")),
            })
        };
        match key {
            "command" => self.command = text().unwrap_or_default().into(),
            "args" => self.args = list()?,
            "jar_path" => self.java.jar_path = text()?.into(),
            "class" => self.java.class = text()?.into(),
            "class_path" => self.java.class_path = text()?.into(),
            "jvm_options" => self.java.options = list()?,
            "work_dir" => self.work_dir = text()?.into(),
            "denied_envvars" => self.denied_envvars = list()?,
            "oom_score_adj" if value.as_str().is_some_and(is_open) => {}
            "oom_score_adj" => {
                let score = argument(value).and_then(|it| it.parse().ok()).filter(|&score| score <= 1000);
                self.oom_score_adj = Some(score.ok_or("oom_score_adj must be a number from 0 to 1000")?);
                // Zero is the default, and the host's own may be higher.
                self.oom_score_adj.take_if(|score| *score == 0);
            }
            "pid_mode" => self.shares_pids = is_shared()?,
            "ipc_mode" => self.shares_ipc = is_shared()?,
            "cap_add" => self.added = capabilities()?,
            _ => self.dropped = capabilities()?,
        }
        Ok(())
    }

    /// A task starts from none, so dropping only takes from what it adds.
    pub(super) fn capabilities(&self) -> u64 {
        if self.dropped == ALL_CAPABILITIES { self.added } else { self.added & !self.dropped }
    }

    /// Whether `denied_envvars` keeps this variable from the task.
    pub(super) fn denies(&self, name: &str) -> bool {
        self.denied_envvars.iter().any(|pattern| {
            let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
            let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
            let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
            inner
                .and_then(|inner| middle.split('*').try_fold(inner, |it, part| Some(it.split_once(part)?.1)))
                .is_some()
        })
    }
}

/// Why this host cannot give a task the capabilities that it adds.
pub(super) fn refusal_of_capabilities(config: &Config) -> Option<&'static str> {
    (config.capabilities() != 0 && own_uid() != 0).then_some("only a host that is root can add capabilities")
}

/// A string, number or boolean as an argument.
fn argument(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        // Nomad's JSON has `80.0` for 80.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The bits for a name in either case, with or without `CAP_`.
fn capability(name: &str) -> Option<u64> {
    match name.to_ascii_lowercase().trim_start_matches("cap_") {
        "all" => Some(ALL_CAPABILITIES),
        name => CAPABILITIES.split(' ').position(|known| known == name).map(|number| 1 << number),
    }
}

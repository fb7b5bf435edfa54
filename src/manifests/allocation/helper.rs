//! The containers that a pod has besides its tasks', and the one program that they lend to those.

use serde_json::{Value, json};

use super::container_name;
use super::pod::{PodBuilder, seconds};
use crate::manifests::literal::literal;
use crate::manifests::object::push;
use crate::model::job::Task;
use crate::model::text::quoted;

const TOOLS: &str = "lent";

/// Where a container with the [`tools_mount`] has BusyBox, whatever its image.
pub(super) const BUSYBOX: &str = "/.lent/busybox";

const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM CONT STOP TSTP \
    TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH SYS";

pub(super) fn tools_mount() -> Value {
    json!({"name": TOOLS, "mountPath": "/.lent", "readOnly": true})
}

pub(super) fn helper_name(purpose: &str) -> String {
    format!("fleetcore-{purpose}")
}

impl PodBuilder<'_> {
    /// A container of the helper image. It requests nothing, since the engine has placed only the tasks.
    pub(super) fn helper(&mut self, purpose: &str, command: &[&str]) -> Value {
        let name = helper_name(purpose);
        if let Some(at) = self.group.tasks.iter().position(|task| container_name(&task.name) == name) {
            self.fail(
                format!("Tasks[{at}].Name"),
                format!("the pod needs the name {} itself", quoted(&name)),
            );
        }
        json!({
            "name": name,
            "image": self.scope.helper_image,
            "command": Vec::from_iter(command.iter().map(|word| literal(word))),
            "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "64Mi"}},
        })
    }

    /// Has [`BUSYBOX`] put in its volume before the helpers that are added after this, and before any task.
    pub(super) fn add_tools(&mut self) {
        if self.volumes.iter().all(|it| it["name"] != TOOLS) {
            self.volumes.push(json!({"name": TOOLS, "emptyDir": {}}));
            let mut helper = self.helper("lend", &["cp", "/bin/busybox", BUSYBOX]);
            helper["volumeMounts"] = json!([{"name": TOOLS, "mountPath": "/.lent"}]);
            self.preparations.push(helper);
        }
    }

    /// The kubelet sends the image's stop signal once this hook has ended. So a hook that sends another
    /// waits on, until the task exits or its time is up.
    pub(super) fn add_stop_hook(&mut self, index: usize, task: &Task, container: &mut Value) {
        let delay = if task.runs_once_at().is_none() { seconds(self.stop_delay(task)) } else { 0 };
        let upper = task.kill_signal.to_ascii_uppercase();
        let (signal, path) =
            (upper.strip_prefix("SIG").unwrap_or(&upper), format!("Tasks[{index}].KillSignal"));
        let is_first_process =
            !["hostPID", "shareProcessNamespace"].iter().any(|it| self.shared.contains_key(it));
        let hook = match signal {
            "" | "TERM" if delay == 0 => return,
            "" | "TERM" => json!({"sleep": {"seconds": delay}}),
            _ if !SIGNALS.split(' ').any(|it| it == signal) => {
                return self
                    .fail(path, format!("{} is no signal, such as SIGINT", quoted(&task.kill_signal)));
            }
            "KILL" | "STOP" => {
                return self.refuse(path, format!("the kill_signal SIG{signal}; set kill_timeout = \"1s\""));
            }
            _ if !is_first_process => {
                return self.refuse(path, "a kill_signal in a group with init or the machine's processes");
            }
            _ => {
                self.add_tools();
                push(&mut container["volumeMounts"], tools_mount());
                let script =
                    format!("{BUSYBOX} sleep {delay}; kill -s {signal} 1 && exec {BUSYBOX} sleep 2147483647");
                json!({"exec": {"command": [BUSYBOX, "sh", "-c", script]}})
            }
        };
        container["lifecycle"] = json!({"preStop": hook});
    }
}

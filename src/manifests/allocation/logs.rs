//! A task's `logs` block and Docker's `logging`.
//!
//! A kubelet has one rule for all containers. For a task that asks for less, or for the node's journal, a sidecar
//! tends the kubelet's files of this pod.

use serde_json::json;

use super::container_name;
use super::pod::PodBuilder;
use crate::model::docker::bytes;
use crate::model::docker::config::{Config, untrusted};
use crate::model::job::Task;
use crate::model::text::quoted;

pub(super) const TENDER: &str = "fleetcore-logs";
const SCRIPT: &str = include_str!("logs.sh");
const KUBELETS_FILES: &str = "/var/log/pods";
/// What a kubelet keeps of a container's output, unless it is told otherwise: five files of 10 MiB.
const KEPT_BYTES: u64 = 50 << 20;

/// What the sidecar is to do.
#[derive(Default)]
pub(super) struct Tending {
    arguments: Vec<String>,
    /// The node's socket to which it sends lines.
    socket: Option<&'static str>,
}

impl PodBuilder<'_> {
    pub(super) fn take_logging(&mut self, path: &str, task: &Task, config: &mut Config) {
        let (policy, may_tend) = (task.log_policy(), self.scope.trust.allows_path(KUBELETS_FILES));
        let limiting = format!("keeping less than the kubelet's 50 MiB of logs in {KUBELETS_FILES}");
        // The limits are for each of the two streams, which the kubelet keeps together.
        let mut most =
            (u64::from(policy.max_files) * u64::from(policy.max_file_size_mib)).saturating_mul(2 << 20);
        if self.is_sample && policy.disabled {
            self.refuse(
                format!("{path}.LogConfig.Disabled"),
                "disabled logs; the kubelet keeps every container's",
            );
        } else if self.is_sample && most < KEPT_BYTES && !may_tend {
            self.fail(format!("{path}.LogConfig"), untrusted(&limiting, "host_paths"));
        }
        let (name, mut tag) = (container_name(&task.name), String::new());
        for mut logging in config.blocks("logging") {
            let (kind, driver) = (logging.text("type"), logging.text("driver"));
            let mut options = logging.pairs("config");
            match kind.or(driver).as_deref() {
                None | Some("json-file" | "local") => {
                    let files = options.remove("max-file").map_or(Some(1), |count| count.parse::<u64>().ok());
                    let size = options.remove("max-size").map_or(Some(u64::MAX), |size| bytes(&size));
                    match files.zip(size).map(|(files, size)| size.saturating_mul(files)) {
                        None | Some(0) => logging.fail(
                            "config",
                            "max-file must be a number above 0, and max-size a size such as \"10m\"",
                        ),
                        Some(all) => {
                            logging.needs_trust(
                                "config",
                                &limiting,
                                "host_paths",
                                may_tend || all >= KEPT_BYTES,
                            );
                            most = most.min(all);
                        }
                    }
                }
                Some(kind @ ("journald" | "syslog")) => {
                    tag = options.remove("tag").filter(|it| !it.is_empty()).unwrap_or(name.clone());
                    self.send_logs(&logging, kind, &tag);
                }
                Some(other) => {
                    let known = "it has json-file, local, journald and syslog";
                    logging.refuse("type", format!("the logging driver {}; {known}", quoted(other)));
                    continue;
                }
            }
            for option in options.keys() {
                logging.refuse("config", format!("the logging option {}", quoted(option)));
            }
            logging.refuse_rest();
        }
        let most = if most < KEPT_BYTES { most } else { 0 };
        if may_tend && (most > 0 || !tag.is_empty()) {
            self.tending.arguments.extend([name, most.to_string(), tag]);
        }
    }

    fn send_logs(&mut self, logging: &Config, driver: &str, tag: &str) {
        let socket = if driver == "journald" { "/run/systemd/journal/dev-log" } else { "/dev/log" };
        let is_allowed = [KUBELETS_FILES, socket].iter().all(|it| self.scope.trust.allows_path(it));
        logging.needs_trust(
            "type",
            format!("sending logs from {KUBELETS_FILES} to {socket}"),
            "host_paths",
            is_allowed,
        );
        if tag.contains("{{") {
            logging
                .refuse("config", "a tag in Docker's template language; use ${NOMAD_TASK_NAME} and the like");
        }
        if *self.tending.socket.get_or_insert(socket) != socket {
            logging.refuse("type", "both journald and syslog in a group");
        }
    }

    /// Adds the sidecar, if a task needs it. It starts before the tasks, and so is stopped after them.
    pub(super) fn add_tender(&mut self) {
        let Tending { arguments, socket } = std::mem::take(&mut self.tending);
        if arguments.is_empty() {
            return;
        }
        let command =
            ["sh", "-c", SCRIPT, "fleetcore"].into_iter().chain(arguments.iter().map(String::as_str));
        let mut helper = self.helper("logs", &Vec::from_iter(command));
        let own = json!({"name": "logs", "mountPath": "/logs", "subPathExpr": "$(namespace)_$(name)_$(uid)"});
        let mut mounts = vec![own];
        self.volumes.push(json!({"name": "logs", "hostPath": {"path": KUBELETS_FILES, "type": "Directory"}}));
        if let Some(socket) = socket {
            mounts.push(json!({"name": "logs-socket", "mountPath": "/dev/log"}));
            mounts.push(json!({"name": "logs-sent", "mountPath": "/sent"}));
            self.volumes.push(json!({"name": "logs-socket", "hostPath": {"path": socket, "type": "Socket"}}));
            self.volumes.push(json!({"name": "logs-sent", "emptyDir": {}}));
        }
        let field =
            |key| json!({"name": key, "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.{key}")}}});
        helper["env"] = json!(["namespace", "name", "uid"].map(field));
        helper["volumeMounts"] = json!(mounts);
        helper["restartPolicy"] = json!("Always");
        helper["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        helper["securityContext"] = json!({"runAsUser": 0, "capabilities": {"drop": ["ALL"]}});
        self.preparations.push(helper);
    }
}

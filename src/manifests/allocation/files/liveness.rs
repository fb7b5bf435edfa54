//! `check_restart` as liveness probes, of which a container has one.

use serde_json::{Value, json};

use super::container_of;
use crate::manifests::allocation::pod::{PodBuilder, seconds};
use crate::manifests::object::compact;
use crate::model::text::quoted;

impl PodBuilder<'_> {
    /// A check restarts its own task, or else every task that keeps running. Each of those probes for itself.
    pub(super) fn add_liveness(&mut self, pod: &mut Value) {
        let services = self.all_services();
        let paths = services.iter().flat_map(|(path, service, _)| {
            (0..service.checks.len()).map(move |index| format!("{path}.Checks[{index}]"))
        });
        for (path, named) in paths.zip(self.group.checks()) {
            let Some(policy) = named.check_restart() else { continue };
            let mut probe = compact(self.probe_of(&path, &named));
            probe["initialDelaySeconds"] = json!(seconds(policy.grace));
            probe["failureThreshold"] = json!(policy.limit.min(i32::MAX as u32));
            probe["successThreshold"] = json!(1);
            let lasting = self.group.tasks.iter().filter(|task| task.runs_once_at().is_none());
            let tasks =
                Vec::from_iter(lasting.filter(|it| named.task_name().is_none_or(|name| name == it.name)));
            // Such a task may exit with code 0 when it is stopped, which would pass for its success.
            if tasks.is_empty()
                || tasks.iter().any(|task| task.is_meant_to_end(self.assignment.job.job_type()))
            {
                self.refuse(&path, "check_restart for a task that is meant to end");
            } else if tasks.len() > 1 && named.check.kind == "script" {
                self.refuse(&path, "check_restart on a script check that names no task");
            }
            for task in tasks {
                let Some(container) = container_of(pod, task) else { continue };
                if container.get("livenessProbe").is_some() {
                    let what = format!("check_restart on a second check of the task {}", quoted(&task.name));
                    self.refuse(&path, what);
                }
                container["livenessProbe"] = probe.clone();
            }
        }
    }
}

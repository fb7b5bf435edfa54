//! Restarting one task of a pod, which keeps its directories.
//!
//! A kubelet stops a container gracefully and starts it again when the name of its image changes. So a restart
//! gives the same image another name. Annotations count these, so that they are not taken for exits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::container_name;
use super::pod::starts_first;
use super::reading::{restarts, status_of};
use crate::manifests::object::Object;
use crate::manifests::pod_status::has_ended;
use crate::model::job::{Group, Task};
use crate::model::{Allocation, Health};

pub(crate) const FOR_TEMPLATES: &str = "its templates changed";
pub(crate) const ON_REQUEST: &str = "it was asked to";

/// The last restart that the runner asked of a container.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Asked {
    /// How many it has asked for.
    count: u32,
    /// The container's own count of restarts at that time.
    restarts: u32,
    /// The image as the job names it.
    image: String,
    pub(super) cause: String,
    #[serde(skip)]
    pub(super) is_under_way: bool,
}

fn annotation(what: &str, task: &Task) -> String {
    format!("{what}.fleetcore/{}", container_name(&task.name))
}

impl Asked {
    pub(super) fn of(pod: &Value, task: &Task) -> Self {
        let text = pod.annotation(&annotation("restart", task)).unwrap_or_default();
        let asked: Self = serde_json::from_str(text).unwrap_or_default();
        let is_behind = asked.count > 0 && restarts(status_of(pod, task)) <= asked.restarts;
        Self { is_under_way: is_behind && !has_ended(pod), ..asked }
    }

    /// Whether it is what began the run that follows this many restarts.
    pub(super) fn began_run(&self, restarts: u32) -> bool {
        self.count > 0 && restarts.checked_sub(1) == Some(self.restarts)
    }

    /// How many have happened.
    pub(super) fn done(&self) -> u32 {
        self.count.saturating_sub(self.is_under_way.into())
    }
}

/// The patch that says that the task needs one more restart than it has been asked for.
pub(crate) fn outdate(pod: &Value, task: &Task) -> Value {
    let needed = Asked::of(pod, task).count.saturating_add(1);
    json!({"metadata": {"annotations": {annotation("outdated", task): needed.to_string()}}})
}

pub(super) fn is_outdated(pod: &Value, task: &Task) -> bool {
    let needed = pod.annotation(&annotation("outdated", task)).and_then(|text| text.parse().ok());
    needed.is_some_and(|needed| Asked::of(pod, task).done() < needed)
}

/// A name for the image with this id, other than `present`.
fn other_name(id: &str, present: &str, asked: &Asked) -> Option<String> {
    let id = id.split_once("://").map_or(id, |(_, id)| id);
    let name = match id.split_once('@') {
        // A tag means nothing beside a digest.
        Some((repository, digest)) => format!("{repository}:restart-{}@{digest}", asked.count),
        // An image that came from no registry has only its name and its id.
        None if present == id => asked.image.clone(),
        None => id.into(),
    };
    (!id.is_empty() && name != present).then_some(name)
}

/// The strategic merge patch that restarts the task. None if it has not started, or is being restarted.
pub(crate) fn restart(pod: &Value, task: &Task, cause: &str) -> Option<Value> {
    let (before, status) = (Asked::of(pod, task), status_of(pod, task));
    if before.is_under_way || task.runs_once_at().is_some() || pod.is_deleting() {
        return None;
    }
    let key = if starts_first(task) { "initContainers" } else { "containers" };
    let present = pod["spec"][key].list().iter().find(|it| it["name"] == status["name"])?["image"].text();
    let asked = Asked {
        count: before.count.saturating_add(1),
        restarts: restarts(status),
        image: if before.count == 0 { present.into() } else { before.image },
        cause: cause.into(),
        is_under_way: true,
    };
    let image = other_name(status["imageID"].text(), present, &asked)?;
    Some(json!({
        "metadata": {"annotations": {annotation("restart", task): json!(asked).to_string()}},
        "spec": {key: [{"name": status["name"], "image": image}]},
    }))
}

/// The health by which the pod joins or leaves its Services. It is out of them while a task is being restarted,
/// so that its `shutdown_delay` lets requests end.
pub(crate) fn serving_health(pod: &Value, allocation: &Allocation, group: &Group) -> Health {
    let is_restarting = group.tasks.iter().any(|task| Asked::of(pod, task).is_under_way);
    if is_restarting && allocation.health == Health::Healthy { Health::Unhealthy } else { allocation.health }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_restart_names_the_same_image_differently() {
        let asked = Asked { count: 2, image: "app:1".into(), ..Asked::default() };
        for (id, present, next) in [
            ("docker-pullable://r.test:5/app@sha256:ab", "app:1", Some("r.test:5/app:restart-2@sha256:ab")),
            ("sha256:ab", "app:1", Some("sha256:ab")),
            ("sha256:ab", "sha256:ab", Some("app:1")),
            ("", "app:1", None),
        ] {
            assert_eq!(other_name(id, present, &asked).as_deref(), next);
        }
    }
}

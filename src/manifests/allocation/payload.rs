//! The payload of a dispatch, as an annotation of the pod that its kubelet turns into a file.
//!
//! That needs no other object, and so no more permissions and nothing to clear up. But an annotation is text.

use serde_json::{Value, json};

use super::directories::place;
use super::pod::PodBuilder;
use crate::manifests::object::Object;
use crate::model::task_path;

const ANNOTATION: &str = "fleetcore/payload";
const NAME: &str = "payload";

impl PodBuilder<'_> {
    /// Gives it to the tasks that ask for it. An empty payload makes no file.
    pub(super) fn add_payload(&mut self, containers: &mut [Value]) {
        let tasks = self.group.tasks.iter().enumerate();
        let files = Vec::from_iter(tasks.filter_map(|(at, task)| Some((at, task.payload_file()?))));
        let Some((first, _)) = files.first() else { return };
        let Ok(text) = String::from_utf8(self.assignment.job.dispatched_payload()) else {
            return self
                .refuse(format!("Tasks[{first}].DispatchPayload"), "a payload that is not UTF-8 text");
        };
        if text.is_empty() {
            return;
        }
        for (at, file) in files {
            let path = task_path::clean(&format!("local/{file}")).unwrap_or_default();
            let (volume, inside) = place(containers[at]["name"].text(), &path);
            let Some(mounts) = containers[at]["volumeMounts"].as_array_mut() else { continue };
            // It shows wherever the task sees that place: under /local, and in Docker's volumes.
            let shown_by = |mount: &Value| {
                let below =
                    inside.strip_prefix(mount["subPath"].text()).filter(|_| mount["name"] == volume)?;
                (below.is_empty() || below.starts_with('/'))
                    .then(|| format!("{}{below}", mount["mountPath"].text()))
            };
            for path in Vec::from_iter(mounts.iter().filter_map(shown_by)) {
                mounts.retain(|mount| mount["mountPath"] != path);
                mounts.push(json!({"name": NAME, "mountPath": path, "subPath": NAME, "readOnly": true}));
            }
        }
        let item =
            json!({"path": NAME, "fieldRef": {"fieldPath": format!("metadata.annotations['{ANNOTATION}']")}});
        self.volumes.push(json!({"name": NAME, "downwardAPI": {"items": [item]}}));
        self.annotations.insert(ANNOTATION.into(), text);
    }
}

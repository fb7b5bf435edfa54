//! The payload of a dispatch, as an annotation of the pod that its kubelet turns into a file.
//!
//! That needs no other object, and so no more permissions and nothing to clear up. But an annotation is text.

use serde_json::{Value, json};

use super::pod::PodBuilder;
use crate::manifests::object::push;

const ANNOTATION: &str = "fleetcore/payload";
const NAME: &str = "payload";

impl PodBuilder<'_> {
    /// Gives it to the tasks that ask for it. An empty payload makes no file.
    pub(super) fn add_payload(
        &mut self,
        containers: &mut [Value],
        annotations: &mut Value,
        volumes: &mut Value,
    ) {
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
            let path = format!("/local/{}", file.trim_start_matches("./"));
            let mount = json!({"name": NAME, "mountPath": path, "subPath": NAME, "readOnly": true});
            push(&mut containers[at]["volumeMounts"], mount);
        }
        let item =
            json!({"path": NAME, "fieldRef": {"fieldPath": format!("metadata.annotations['{ANNOTATION}']")}});
        push(volumes, json!({"name": NAME, "downwardAPI": {"items": [item]}}));
        annotations[ANNOTATION] = text.into();
    }
}

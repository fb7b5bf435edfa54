//! The events of the namespace's pods.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifests::object::Object;
use crate::providers::kubernetes::client::Change;

/// By the pod's name, and then by their own.
#[derive(Default)]
pub(super) struct Events(BTreeMap<String, BTreeMap<String, Value>>);

fn subject(event: &Value) -> String {
    event["involvedObject"]["name"].text().into()
}

impl Events {
    /// Takes news from the watch, and gives the names of the pods that it is about.
    pub(super) fn take(&mut self, change: Change) -> Vec<String> {
        match change {
            Change::Listed(events) => {
                self.0.clear();
                events.into_iter().map(|event| self.put(event)).collect()
            }
            Change::Put(event) => vec![self.put(event)],
            Change::Deleted(event) => {
                let pod = subject(&event);
                self.0.get_mut(&pod).map(|all| all.remove(event.name()));
                if self.0.get(&pod).is_some_and(BTreeMap::is_empty) {
                    self.0.remove(&pod);
                }
                vec![pod]
            }
            Change::Failed(_) => Vec::new(),
        }
    }

    fn put(&mut self, mut event: Value) -> String {
        let (pod, name) = (subject(&event), event.name().to_owned());
        event["metadata"].take();
        self.0.entry(pod.clone()).or_default().insert(name, event);
        pod
    }

    pub(super) fn of(&self, pod: &Value) -> Vec<&Value> {
        let all = self.0.get(pod.name()).into_iter().flat_map(BTreeMap::values);
        all.filter(|event| event["involvedObject"]["uid"] == pod.uid()).collect()
    }
}

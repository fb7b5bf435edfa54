//! Keeping a pod on a silent node, for a group with `lost_after`.
//!
//! Kubernetes evicts a pod five minutes after its node falls silent, unless the pod tolerates that. These
//! tolerations have no limit: the engine times `lost_after`, which an update may change, and then has the pod
//! deleted.

use serde_json::{Value, json};

use crate::manifests::object::Object;
use crate::model::job::Group;

const TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

pub(super) fn tolerations(group: &Group) -> impl Iterator<Item = Value> {
    let waits = !group.disconnect().lost_after.is_zero();
    let taints = TAINTS.into_iter().filter(move |_| waits);
    taints.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute"}))
}

/// The patch for a pod that was made before its group had `lost_after`. The server lets a toleration's
/// seconds change, and lets none be removed.
pub(crate) fn tolerate(pod: &Value, group: &Group) -> Option<Value> {
    let present = pod["spec"]["tolerations"].list();
    let mut wanted = present.to_vec();
    for toleration in tolerations(group) {
        let is_same = |it: &&mut Value| it["key"] == toleration["key"] && it["effect"] == "NoExecute";
        match wanted.iter_mut().find(is_same).and_then(Value::as_object_mut) {
            Some(limited) => drop(limited.remove("tolerationSeconds")),
            None => wanted.push(toleration),
        }
    }
    (wanted != present).then(|| json!({"spec": {"tolerations": wanted}}))
}

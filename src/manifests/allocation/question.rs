//! Asking a kubelet for a pod's status.
//!
//! A kubelet says nothing while nothing changes, and tells of a change late. But it answers each new
//! spec with a status that has that spec's generation. So a question is a change that means nothing:
//! the seconds of a toleration for a taint that no node has.

use serde_json::{Value, json};

use crate::manifests::object::Object;
use crate::manifests::status::condition;

const KEY: &str = "fleetcore/question";

/// Whether the pod's kubelet says which spec it has seen, as it does from Kubernetes 1.34. The
/// status's own generation may be the scheduler's.
pub(crate) fn can_answer(pod: &Value) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready["observedGeneration"].is_u64())
}

/// The patch that asks the question with this number, unless the pod has it already.
pub(crate) fn ask(pod: &Value, number: u64) -> Option<Value> {
    let question =
        json!({"key": KEY, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": number});
    let present = pod["spec"]["tolerations"].list();
    let wanted = present.iter().filter(|it| it["key"] != KEY).chain([&question]);
    (!present.contains(&question)).then(|| json!({"spec": {"tolerations": Vec::from_iter(wanted)}}))
}

pub(crate) fn has_answered(pod: &Value, number: u64) -> bool {
    ask(pod, number).is_none() && pod["status"]["observedGeneration"] == pod["metadata"]["generation"]
}

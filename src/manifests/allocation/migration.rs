//! An `ephemeral_disk` that follows its allocation to another node.
//!
//! A Secret, the disk's *record*, says where the disk last was. If that is elsewhere, a *courier* pod serves it from
//! there, and the new pod's first container fetches it. The runner tells that container the URL in an annotation.
//! The second container waits until the record names the new place, so no task writes to a disk that it does not name.

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::disk::{DISK_LABEL, keep_apart};
use super::files::secret::owned_by;
use super::pod::PodBuilder;
use super::{Scope, fingerprint};
use crate::manifests::literal::literal;
use crate::manifests::object::{Object, POD, SECRET, push};
use crate::manifests::pod_status::{containers, has_ended, message};

pub(super) const RECEIVER: &str = "fleetcore-receive";
const RECEIVE: &str = include_str!("receive.sh");
const SERVE: &str = include_str!("serve.sh");

/// The annotation, of the pod and of the record, that has a [`Home`].
const HOME: &str = "fleetcore/disk-home";
/// The pod's annotation with its record's name.
const RECORD: &str = "fleetcore/disk-record";
/// The pod's annotation that is absent, then perhaps a URL, and then [`SETTLED`].
const SOURCE: &str = "fleetcore/disk-source";
const SETTLED: &str = "settled";

/// Where a disk is.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Home {
    pub(crate) node: String,
    directory: String,
}

impl Home {
    fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(HOME)?).ok()
    }
}

/// What is due for a pod whose disk is not settled.
pub(crate) enum Step {
    Wait,
    /// Make this courier.
    Send(Value),
    /// Give the pod this patch, which has the courier's URL.
    Tell(Value),
    /// Store the record, and give the pod the patch [`settled`]. The text is why its data has not come.
    Settle(Option<String>),
}

/// The name of the pod's record, if the pod has yet to get its disk.
pub(crate) fn unsettled(pod: &Value) -> Option<&str> {
    pod.annotation(RECORD).filter(|_| pod.annotation(SOURCE) != Some(SETTLED) && !pod.is_deleting())
}

pub(crate) fn courier_name(pod: &Value) -> String {
    format!("{}-courier", pod.name())
}

pub(crate) fn settled() -> Value {
    telling(SETTLED)
}

fn telling(source: &str) -> Value {
    json!({"metadata": {"annotations": {SOURCE: source}}})
}

impl Scope {
    /// The record that says that the disk is where `pod` is.
    pub(crate) fn disk_record(&self, pod: &Value, name: &str) -> Value {
        SECRET.object(
            name,
            json!({"metadata": {"labels": self.labels(), "annotations": {HOME: pod.annotation(HOME)}}}),
        )
    }

    /// `is_late` says that the courier has had its time to start.
    pub(crate) fn disk_step(
        &self,
        pod: &Value,
        record: Option<&Value>,
        courier: Option<&Value>,
        is_late: bool,
        is_ready: impl Fn(&str) -> bool,
    ) -> Step {
        let Some(home) = record.and_then(Home::of).filter(|it| Some(it) != Home::of(pod).as_ref()) else {
            return Step::Settle(None);
        };
        let left = |cause: &str| {
            Step::Settle(Some(format!("it stays in {} on {}: {cause}", home.directory, home.node)))
        };
        let is_told = pod.annotation(SOURCE).is_some();
        let receiver = containers(pod).find(|it| it["name"] == RECEIVER).unwrap_or(&Value::Null);
        let end = &receiver["state"]["terminated"];
        if is_told && end["exitCode"] == 0 {
            return if message(end).is_empty() { Step::Settle(None) } else { left(&message(end)) };
        }
        let address = courier
            .filter(|it| it["status"]["phase"] == "Running")
            .and_then(|it| it["status"]["podIP"].as_str());
        match (courier, address) {
            _ if !is_ready(&home.node) => left("that node is gone or not ready"),
            _ if !self.trust.allows_path(&home.directory) => {
                left("trust.host_paths does not allow that directory")
            }
            (None, _) if !is_told => Step::Send(self.courier(pod, &home)),
            _ if courier.is_none_or(has_ended) => left("the pod that serves it has ended"),
            _ if is_told => Step::Wait,
            (_, Some(address)) => {
                let host = if address.contains(':') { format!("[{address}]") } else { address.into() };
                Step::Tell(telling(&format!("http://{host}:8080/cgi-bin/{}", pod.uid())))
            }
            _ if is_late => left("the pod that serves it has not started"),
            _ => Step::Wait,
        }
    }

    /// It goes with `pod`, and starts once no allocation's pod has the disk at its `home`.
    fn courier(&self, pod: &Value, home: &Home) -> Value {
        let node = json!({"key": "metadata.name", "operator": "In", "values": [home.node]});
        let spec = json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchFields": [node]}],
            }}},
            // The node is likely to be cordoned.
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": pod["spec"]["imagePullSecrets"],
            "containers": [{
                "name": "courier",
                "image": self.helper_image,
                "command": ["sh", "-c", literal(SERVE), pod.uid()],
                "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "64Mi"}},
                "securityContext": {"runAsUser": 0},
                "volumeMounts": [{"name": "disk", "mountPath": "/disk", "readOnly": true}],
            }],
            "volumes": [{"name": "disk", "hostPath": {"path": home.directory, "type": "DirectoryOrCreate"}}],
        });
        let mut courier =
            POD.object(&courier_name(pod), json!({"metadata": {"labels": self.labels()}, "spec": spec}));
        keep_apart(&mut courier, json!({DISK_LABEL: fingerprint(&home.directory)}), "kubernetes.io/hostname");
        owned_by(pod, courier)
    }
}

impl PodBuilder<'_> {
    /// The pod's first two containers. `opener` is the one that makes the disk in `directory` ready for the tasks.
    pub(super) fn receive_disk(&mut self, pod: &mut Value, directory: &str, mut opener: Value) -> Vec<Value> {
        let allocation = &self.assignment.allocation;
        let disk = json!([
            self.scope.fleet,
            allocation.job.namespace,
            allocation.job.id,
            allocation.group,
            allocation.index
        ]);
        let id = hex::encode(&digest(&SHA256, disk.to_string().as_bytes()).as_ref()[..12]);
        let home = Home { node: allocation.machine.to_string(), directory: directory.into() };
        pod["metadata"]["annotations"][RECORD] = json!(format!("fleetcore-disk-{id}"));
        pod["metadata"]["annotations"][HOME] = json!(json!(home).to_string());
        let item =
            json!({"path": "source", "fieldRef": {"fieldPath": format!("metadata.annotations['{SOURCE}']")}});
        push(&mut pod["spec"]["volumes"], json!({"name": "told", "downwardAPI": {"items": [item]}}));

        push(&mut opener["volumeMounts"], json!({"name": "told", "mountPath": "/told"}));
        let mut receiver = self.helper("receive", &["sh", "-c", RECEIVE]);
        for key in ["securityContext", "volumeMounts"] {
            receiver[key] = opener[key].clone();
        }
        let waiting =
            format!("trap 'exit 143' TERM; until grep -qx {SETTLED} /told/source; do sleep 0.5; done");
        opener["command"][2] = json!(format!("{waiting}; {}", opener["command"][2].text()));
        vec![receiver, opener]
    }
}

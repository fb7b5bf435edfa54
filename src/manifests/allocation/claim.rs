//! A group's CSI volumes, as PersistentVolumeClaims that an operator has made.

use serde_json::{Value, json};

use super::disk::keep_apart;
use super::pod::PodBuilder;
use super::{fingerprint, valid_name};
use crate::manifests::names::Rule;
use crate::manifests::object::Object;
use crate::model::job::VolumeRequest;
use crate::model::text::quoted;

const ONE_WRITER: [&str; 3] = ["single-node-writer", "single-node-single-writer", "multi-node-single-writer"];
const OTHER_MODES: [&str; 5] = [
    "",
    "single-node-reader-only",
    "multi-node-reader-only",
    "single-node-multi-writer",
    "multi-node-multi-writer",
];

fn is_sole_writer(request: &VolumeRequest) -> bool {
    request.is_written() && ONE_WRITER.contains(&request.access_mode.as_str())
}

impl PodBuilder<'_> {
    pub(super) fn check_claims(&mut self) {
        let group = self.group;
        for (name, request) in group.volumes().iter().filter(|(_, request)| !request.is_of_host()) {
            let (mode, options) = (request.access_mode.as_str(), &request.mount_options);
            let is_unknown = !ONE_WRITER.contains(&mode) && !OTHER_MODES.contains(&mode);
            let has_options =
                !options["FSType"].text().is_empty() || !options["MountFlags"].list().is_empty();
            let is_device = !matches!(request.attachment_mode.as_str(), "" | "file-system");
            let overlaps = is_sole_writer(request) && group.canaries() + group.max_surge() > 0;
            for (key, is_refused, what) in [
                ("AccessMode", is_unknown, &*format!("the access_mode {}", quoted(mode))),
                ("AccessMode", overlaps, "a volume for one writer with canaries or a surge"),
                ("AttachmentMode", is_device, "any attachment_mode but \"file-system\""),
                ("MountOptions", has_options, "mount_options; set them in the claim's StorageClass"),
                ("Sticky", request.sticky, "a sticky CSI volume"),
            ] {
                if is_refused {
                    self.refuse(format!("Volumes.{}.{key}", name.escape_debug()), what);
                }
            }
        }
    }

    /// The pod's volume for it. The claim's name begins with the job's namespace and a dot, so a job reaches
    /// only the claims that were made for that.
    pub(super) fn claim_volume(&mut self, request: &VolumeRequest) -> String {
        let parts =
            [&self.assignment.job.namespace, &request.source].map(|it| valid_name(it, Rule::Label, 63));
        let index = request.per_alloc.then(|| format!(".{}", self.assignment.allocation.index));
        let claim = parts.join(".") + &index.unwrap_or_default();
        let name = format!("claim-{}", fingerprint(&claim));
        if self.volumes.iter().all(|it| it["name"] != *name) {
            self.volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
        }
        self.sole_claims.extend(is_sole_writer(request).then(|| name.clone()));
        name
    }

    /// Kubernetes would let several pods of one node write.
    pub(super) fn hold_claims(&self, pod: &mut Value) {
        for name in &self.sole_claims {
            let label = format!("fleetcore/{name}");
            pod["metadata"]["labels"][&label] = json!("written");
            // Every node has the same value.
            keep_apart(pod, json!({label: "written"}), "kubernetes.io/os");
        }
    }
}

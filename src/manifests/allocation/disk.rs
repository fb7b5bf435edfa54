//! What stays on a node when its pod has gone: sticky disks, and Docker's named volumes.

use serde_json::{Value, json};

use super::helper::{BUSYBOX, tools_mount};
use super::pod::PodBuilder;
use super::{container_name, fingerprint, label_value};
use crate::manifests::literal::literal;
use crate::manifests::object::{Object, push};
use crate::model::docker::config::{Config, untrusted};
use crate::model::job::Task;
use crate::model::text::quoted;

/// Pods that have the same disk have the same value.
pub(super) const DISK_LABEL: &str = "fleetcore/disk";

/// Gives an empty volume the files, owner and mode that the image has at `$1`, as Docker does.
const FILL: &str = r#"b=$0 v=/.volume; [ -d "$1" ] && [ -z "$($b ls -A $v)" ] || exit 0
$b cp -a "$1/." $v && $b chown $($b stat -Lc %u:%g "$1") $v && $b chmod $($b stat -Lc %a "$1") $v"#;

/// A volume that starts with what a task's image has at `path`.
pub(super) struct Filling {
    container: String,
    volume: String,
    path: String,
}

/// Has the scheduler wait while a pod with these labels is on a node with the same value of `topology`.
pub(super) fn keep_apart(pod: &mut Value, labels: Value, topology: &str) {
    let terms =
        &mut pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    push(terms, json!({"labelSelector": {"matchLabels": labels}, "topologyKey": topology}));
}

impl PodBuilder<'_> {
    /// The directory of the node for this kind of data of the job's namespace.
    fn kept(&self, kind: &str, what: &str) -> Result<String, String> {
        let root = self.scope.sticky_directory.trim_end_matches('/');
        if root.is_empty() {
            return Err(format!("{what} needs the runner's setting sticky_directory"));
        }
        if !self.scope.trust.allows_path(root) {
            return Err(untrusted(format!("{what}, which is kept in {},", quoted(root)), "host_paths"));
        }
        Ok(format!("{root}/{}/{kind}/{}", self.scope.fleet, label_value(&self.assignment.job.namespace)))
    }

    /// The pod's volume for the one that Docker would call `name`.
    pub(super) fn named_volume(&mut self, config: &Config, name: &str) -> Result<String, String> {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain && !config.is_open(name) {
            return Err(format!("{} is no name for a volume; a path needs the type \"bind\"", quoted(name)));
        }
        let directory = self.kept("volumes", "a named volume")?;
        Ok(self.path_volume(&format!("{directory}/{}", label_value(name))))
    }

    pub(super) fn fill_volume(&mut self, task: &Task, volume: &str, path: Option<String>) {
        let filling = |path| Filling { container: container_name(&task.name), volume: volume.into(), path };
        self.fillings.extend(path.map(filling));
    }

    /// Adds a helper for each volume that is to be filled. It runs in the task's own image.
    pub(super) fn add_fillers(&mut self, containers: &[Value]) {
        for (index, filling) in std::mem::take(&mut self.fillings).into_iter().enumerate() {
            let Some(task) = containers.iter().find(|it| it["name"] == filling.container) else { continue };
            self.add_tools();
            let mut helper = self.helper(&format!("fill-{index}"), &[BUSYBOX, "sh", "-c", FILL, BUSYBOX]);
            helper["args"] = json!([literal(&filling.path)]);
            helper["image"] = task["image"].clone();
            helper["imagePullPolicy"] = task["imagePullPolicy"].clone();
            helper["securityContext"] = json!({"runAsUser": 0});
            helper["volumeMounts"] =
                json!([tools_mount(), {"name": filling.volume, "mountPath": "/.volume"}]);
            self.preparations.push(helper);
        }
    }

    /// Why two allocations could not take turns at a sticky disk.
    fn obstacle(&self) -> Option<&'static str> {
        let (group, job) = (self.group, &self.assignment.job);
        if group.canaries() > 0 || group.max_surge() > 0 {
            Some("a sticky ephemeral_disk with canaries or a surge; two allocations would write to it")
        } else if job.periodic().is_some() || job.parameterized().is_some() {
            Some(
                "a sticky ephemeral_disk in a periodic or parameterized job; each run would leave one behind",
            )
        } else {
            None
        }
    }

    /// If the group's disk is sticky, puts the volumes `alloc` and `local` in a directory of the node, which
    /// the allocations with the same index share.
    pub(super) fn keep_disk(&mut self, pod: &mut Value) {
        if !self.group.ephemeral_disk.is_kept() {
            return;
        }
        if let Some(what) = self.obstacle() {
            return self.refuse("EphemeralDisk", what);
        }
        let allocation = &self.assignment.allocation;
        let [job, group] = [&allocation.job.id, &allocation.group].map(|it| label_value(it));
        let directory = match self.kept("disks", "a sticky ephemeral_disk") {
            Ok(above) => format!("{above}/{job}/{group}/{}", allocation.index),
            Err(cause) => return self.fail("EphemeralDisk", cause),
        };
        let source = |path: String| json!({"path": path, "type": "DirectoryOrCreate"});
        let volumes = pod["spec"]["volumes"].as_array_mut().into_iter().flatten();
        for volume in volumes.filter(|it| matches!(it["name"].text(), "alloc" | "local")) {
            let name = volume["name"].text();
            *volume = json!({"name": name, "hostPath": source(format!("{directory}/{name}"))});
        }
        // A sub-path gets its volume's mode, so this opens them to any task's user, and to no user of the node.
        let script = "chmod 700 /disk && chmod 777 /disk/alloc /disk/local";
        let mut helper = self.helper("disk", &["sh", "-c", script]);
        helper["securityContext"] = json!({"runAsUser": 0});
        helper["volumeMounts"] = json!([{"name": "disk", "mountPath": "/disk"}]);
        // The allocations of a job on every machine all have one index, and none follows another elsewhere.
        let moves = self.group.ephemeral_disk.migrate && !self.assignment.job.job_type().is_per_machine();
        let first = if moves { self.receive_disk(pod, &directory, helper) } else { vec![helper] };
        let later = pod["spec"]["initContainers"].list().iter().cloned();
        pod["spec"]["initContainers"] = first.into_iter().chain(later).collect();
        push(&mut pod["spec"]["volumes"], json!({"name": "disk", "hostPath": source(directory.clone())}));

        // An allocation whose pod was deleted is replaced at once, while that pod may still be writing.
        let disk = json!({DISK_LABEL: fingerprint(&directory)});
        pod["metadata"]["labels"][DISK_LABEL] = disk[DISK_LABEL].clone();
        keep_apart(pod, disk, "kubernetes.io/hostname");
    }
}

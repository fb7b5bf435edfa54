//! A payload, as the `spec` of the controller's pod.

use serde_json::{Value, json};

use crate::manifests::literal::escape_container;
use crate::manifests::placement::constrain;
use crate::model::bootstrap::{Container, File, Mount, Payload, Probe, Request};

/// The name of the claim template, and so of the volume.
pub(super) const STORAGE: &str = "storage";
const OWNER_READS: u32 = 0o400;
/// Volumes belong to root, whoever an image runs as. The kubelet gives them to this group, and makes
/// each container's process a member. It is none of the usual ones, such as `nogroup`.
const FILE_GROUP: u32 = 61000;
/// How long a container must live to count as running. The kubelet reports nothing of a pod while a
/// `postStart` hook runs, and asks the runtime afresh afterwards. So with a hook that sleeps, even
/// a report that comes late is of a container that the runtime saw alive after this long.
const MIN_RUNNING_SECONDS: u32 = 5;

pub(super) fn volume_name(stack: &str, key: &str) -> String {
    format!("{stack}-{}", key.to_ascii_lowercase().replace(['.', '_'], "-"))
}

pub(super) fn files_object_name(stack: &str, is_secret: bool) -> String {
    format!("{stack}-{}", if is_secret { "secret" } else { "configmap" })
}

pub(super) fn mount_path(payload: &Payload, mount: &Mount) -> String {
    if mount.path.starts_with('/') {
        return mount.path.clone();
    }
    format!("{}/{}", payload.data_directory.trim_end_matches('/'), mount.path)
}

fn file_name(file: &File) -> &str {
    if file.name.is_empty() { &file.key } else { &file.name }
}

/// Null, which objects are cleared of, in place of empty text or an empty list.
pub(super) fn non_empty(value: impl Into<Value>) -> Value {
    Some(value.into()).filter(|value| *value != "" && *value != json!([])).into()
}

pub(super) fn spec(request: &Request) -> Result<Value, String> {
    let payload = &request.payload;
    let mut spec = json!({
        "restartPolicy": "Always",
        // Without the policy, each mount would open all of the storage's files to the group again.
        "securityContext": (!payload.owner_only).then(|| json!({"fsGroup": FILE_GROUP, "fsGroupChangePolicy": "OnRootMismatch"})),
        "serviceAccountName": payload.service_account.as_ref().map(|_| &request.stack),
        "containers": payload.containers.iter().map(|it| container(request, it)).collect::<Value>(),
        "volumes": non_empty(payload.files.iter().map(|file| volume(&request.stack, file)).collect::<Value>()),
    });
    constrain(&mut spec, &request.constraints)?;
    Ok(spec)
}

fn volume(stack: &str, file: &File) -> Value {
    let (name, holder) = (volume_name(stack, &file.key), files_object_name(stack, file.secret));
    let items = json!([{"key": file.key, "path": file_name(file)}]);
    if file.secret {
        json!({"name": name, "secret": {"secretName": holder, "defaultMode": OWNER_READS, "items": items}})
    } else {
        json!({"name": name, "configMap": {"name": holder, "items": items}})
    }
}

fn container(request: &Request, container: &Container) -> Value {
    let payload = &request.payload;
    let mount = |mount: &Mount| {
        let (name, sub_path) = match payload.files.iter().find(|file| file.key == mount.file) {
            Some(file) => (volume_name(&request.stack, &file.key), file_name(file)),
            None => (STORAGE.into(), &*mount.directory),
        };
        let read_only = mount.read_only.then_some(true);
        json!({"name": name, "mountPath": mount_path(payload, mount), "subPath": sub_path, "readOnly": read_only})
    };
    let data = json!({"name": STORAGE, "mountPath": payload.data_directory});
    let ports = container.ports.iter();
    let ports =
        ports.map(|it| json!({"name": non_empty(&*it.name), "containerPort": it.port, "protocol": "TCP"}));
    let env = container.env.iter().map(|(name, value)| json!({"name": name, "value": value}));
    let mut spec = json!({
        "name": container.name,
        "image": container.image,
        "imagePullPolicy": "IfNotPresent",
        "command": non_empty(container.command.clone()),
        "args": non_empty(container.args.clone()),
        "workingDir": non_empty(&*container.working_directory),
        "env": non_empty(env.collect::<Value>()),
        "ports": non_empty(ports.collect::<Value>()),
        "volumeMounts": std::iter::once(data).chain(container.mounts.iter().map(mount)).collect::<Value>(),
        "readinessProbe": container.readiness_probe.as_ref().map(|it| probe(it, 5, 1)),
        "livenessProbe": container.liveness_probe.as_ref().map(|it| probe(it, 30, 5)),
        "startupProbe": container.startup_probe.as_ref().map(|it| probe(it, 0, 1)),
        "lifecycle": {"postStart": {"sleep": {"seconds": MIN_RUNNING_SECONDS}}},
    });
    escape_container(&mut spec);
    spec
}

fn probe(probe: &Probe, delay_s: u16, timeout_s: u16) -> Value {
    let (way, handler) = match &*probe.http_path {
        _ if !probe.command.is_empty() => ("exec", json!({"command": probe.command})),
        "" => ("tcpSocket", json!({"port": probe.port})),
        path => ("httpGet", json!({"port": probe.port, "path": path})),
    };
    json!({
        way: handler,
        "initialDelaySeconds": probe.delay_s.unwrap_or(delay_s),
        "timeoutSeconds": probe.timeout_s.unwrap_or(timeout_s),
        "periodSeconds": probe.period_s.unwrap_or(10),
        "successThreshold": 1,
        "failureThreshold": probe.failure_threshold.unwrap_or(3),
    })
}

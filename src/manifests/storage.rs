//! Filesystems, as claims, volumes and storage classes.

use serde_json::{Value, json};

use super::marks::{Marks, incarnation_of};
use super::names::Rule;
use super::object::{CLAIM, Kind, Object, SERVICE, STATEFUL_SET, STORAGE_CLASS, push};
use super::workload::Inputs;
use crate::model::text::quoted;
use crate::model::workload::{FilesystemRequest, Owner};

/// The names under which the storage class `class` is looked for, in order.
pub(crate) fn class_names(namespace: &str, class: &str) -> Result<[String; 2], String> {
    Rule::Subdomain.check(class).map_err(|cause| format!("the storage class {cause}"))?;
    Ok([format!("{namespace}-{class}"), class.into()])
}

/// The class that `filesystem` asks for. With none, its claim gets the cluster's default.
pub(crate) fn requested_class(filesystem: &FilesystemRequest) -> Option<&str> {
    let class = filesystem.attributes.get("storage-class").map(String::as_str);
    class.filter(|class| !class.is_empty() && is_claim(filesystem))
}

/// The class to create for `filesystem` when there is none, if it names a provisioner.
pub(crate) fn new_class(owner: &Owner, name: &str, filesystem: &FilesystemRequest) -> Option<Value> {
    let attributes = &filesystem.attributes;
    let parameters =
        attributes.iter().filter_map(|(key, value)| Some((key.strip_prefix("parameters.")?, &**value)));
    let body = json!({
        "provisioner": attributes.get("storage-provisioner")?,
        "parameters": parameters.collect::<Value>(),
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let mut class = STORAGE_CLASS.object(name, body);
    Marks::of_fleet(owner).put_on(&mut class);
    Some(class)
}

fn is_claim(filesystem: &FilesystemRequest) -> bool {
    matches!(filesystem.provider.as_str(), "" | "kubernetes")
}

/// Whether only one node, or one pod, can use `claim` at a time.
pub(super) fn is_exclusive(claim: &Value) -> bool {
    matches!(claim["spec"]["accessModes"][0].text(), "ReadWriteOnce" | "ReadWriteOncePod")
}

/// Mounts each filesystem in the first container of `workload`, and returns the claims it needs.
pub(super) fn mount(workload: &mut Value, kind: &Kind, inputs: &Inputs<'_>) -> Result<Vec<Value>, String> {
    let (key, filesystems) = (&inputs.owner.naming.suffix_annotation, &inputs.info.filesystems);
    let suffix = inputs.live.and_then(|live| live.annotation(key)).unwrap_or(inputs.suffix);
    let mut claims = Vec::new();
    for (index, filesystem) in filesystems.iter().enumerate() {
        let store = &filesystem.store;
        let refuse = |cause: String| format!("the store {}: {cause}", quoted(store));
        let name = match filesystems[..index].iter().filter(|earlier| earlier.store == *store).count() {
            0 => format!("{store}-{suffix}"),
            instance => format!("{store}-{suffix}-{instance}"),
        };
        Rule::Label.check(store).and(Rule::Label.check(&name)).map_err(refuse)?;
        if filesystem.size_mib == 0 {
            return Err(refuse("its size is 0".into()));
        }
        let size = format!("{}Mi", filesystem.size_mib);
        let source = match filesystem.provider.as_str() {
            "rootfs" => Some(json!({"name": name, "emptyDir": {"sizeLimit": size}})),
            "tmpfs" => Some(json!({"name": name, "emptyDir": {"sizeLimit": size, "medium": "Memory"}})),
            _ if is_claim(filesystem) => {
                claims.push(claim(&name, &size, filesystem, inputs).map_err(refuse)?);
                (*kind != STATEFUL_SET)
                    .then(|| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))
            }
            other => {
                return Err(refuse(format!(
                    "the provider {} is not kubernetes, rootfs or tmpfs",
                    quoted(other)
                )));
            }
        };
        let pod = &mut workload["spec"]["template"]["spec"];
        if let Some(source) = source {
            push(&mut pod["volumes"], source);
        }
        let (mounts, path) = (&mut pod["containers"][0]["volumeMounts"], &filesystem.mount_point);
        if path.is_empty() || mounts.list().iter().any(|mount| mount["mountPath"] == *path) {
            return Err(refuse(format!("its mount point {} is empty or already in use", quoted(path))));
        }
        push(
            mounts,
            json!({"name": name, "mountPath": path, "readOnly": filesystem.read_only.then_some(true)}),
        );
    }
    if !filesystems.is_empty() {
        let marks = Marks::default().annotated(key, suffix);
        marks.put_on(workload);
        marks.put_on(&mut workload["spec"]["template"]);
    }
    Ok(claims)
}

/// Copies the workload's suffix to its services, so that its claims are found again if it is deleted.
pub(super) fn remember_suffix(workload: &Value, objects: &mut [Value], owner: &Owner) {
    let key = &owner.naming.suffix_annotation;
    let Some(suffix) = workload.annotation(key) else { return };
    let marks = Marks::default().annotated(key, suffix);
    for service in objects.iter_mut().filter(|object| object.is_a(&SERVICE)) {
        marks.put_on(service);
    }
}

/// The suffix that an application's `services` hold for this incarnation of it.
pub(crate) fn remembered_suffix(services: &[Value], owner: &Owner, incarnation: u64) -> Option<String> {
    let mut own = services.iter().filter(|service| incarnation_of(service, owner) == Some(incarnation));
    own.find_map(|service| service.annotation(&owner.naming.suffix_annotation)).map(String::from)
}

/// The store of the volume `name`, if [`mount`] named it with this suffix.
pub(super) fn store_of<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    name.rsplit_once(&format!("-{suffix}")).map(|(store, _)| store)
}

fn claim(
    name: &str,
    size: &str,
    filesystem: &FilesystemRequest,
    inputs: &Inputs<'_>,
) -> Result<Value, String> {
    let mode = match filesystem.attributes.get("storage-mode").map_or("RWO", String::as_str) {
        "RWO" | "ReadWriteOnce" => "ReadWriteOnce",
        "RWOP" | "ReadWriteOncePod" => "ReadWriteOncePod",
        "RWX" | "ReadWriteMany" => "ReadWriteMany",
        "ROX" | "ReadOnlyMany" => "ReadOnlyMany",
        other => {
            return Err(format!(
                "the storage-mode {} is not an access mode such as ReadWriteOnce",
                quoted(other)
            ));
        }
    };
    let class =
        requested_class(filesystem).map(|class| inputs.classes.get(class).map_or(class, String::as_str));
    let spec = json!({"accessModes": [mode], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    let mut claim = CLAIM.object(name, json!({"spec": spec}));
    let mut marks = Marks::of_application(inputs.owner, &inputs.workload.application);
    marks.labels.insert(inputs.owner.naming.storage_label.clone(), filesystem.store.clone());
    marks.tagged(inputs.owner, &filesystem.tags)?.put_on(&mut claim);
    Ok(claim)
}

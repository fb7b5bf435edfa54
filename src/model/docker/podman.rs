//! The `config` of a `podman` task, in Docker's words.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::bytes;
use super::config::maps;
use crate::model::job::Group;

/// The transports that read an image from a file.
pub(crate) const FILE_TRANSPORTS: [&str; 2] = ["oci-archive:", "docker-archive:"];

/// Rewrites the keys that Podman spells otherwise. What has no counterpart stays, and is refused by its own name.
pub(crate) fn as_docker(group: &Group, keys: &mut BTreeMap<String, Value>) {
    let mut rewrite = |key: &str, new_key: &str, read: &dyn Fn(&Value) -> Option<Value>| {
        let is_free = key == new_key || !keys.contains_key(new_key);
        if let Some(value) = keys.get(key).filter(|_| is_free).and_then(read) {
            keys.remove(key);
            keys.insert(new_key.into(), value);
        }
    };
    rewrite("image", "image", &|it| Some(json!(it.as_str()?.strip_prefix("docker://")?)));
    rewrite("entrypoint", "entrypoint", &|it| Some(json!([it.as_str()?])));
    rewrite("working_dir", "work_dir", &|it| Some(json!(it.as_str()?)));
    rewrite("shm_size", "shm_size", &|it| Some(json!(bytes(it.as_str()?)?)));
    rewrite("tmpfs", "mounts", &|it| each(it, tmpfs));
    rewrite("devices", "devices", &|it| each(it, device));
    rewrite("network_mode", "network_mode", &|it| match it.as_str()? {
        "slirp4netns" | "pasta" => Some(json!("bridge")),
        // The group's own network.
        mode => group.task(mode.strip_prefix("task:")?).map(|_| json!("")),
    });
    // Each says what happens anyway: the output is the task's log, and the registry's certificate is verified.
    rewrite("logging", "logging", &|it| without(it, "driver", json!("nomad")));
    rewrite("auth", "auth", &|it| without(it, "tls_verify", json!(true)));
}

fn each(list: &Value, read: fn(&str) -> Option<Value>) -> Option<Value> {
    list.as_array()?.iter().map(|it| read(it.as_str()?)).collect()
}

fn tmpfs(target: &str) -> Option<Value> {
    (!target.contains(':')).then(|| json!({"type": "tmpfs", "target": target}))
}

/// `SOURCE`, then perhaps `:TARGET`, then perhaps `:PERMISSIONS`.
fn device(text: &str) -> Option<Value> {
    let (source, target, permissions) = match Vec::from_iter(text.split(':'))[..] {
        [source] => (source, source, ""),
        [source, target] if target.starts_with('/') => (source, target, ""),
        [source, permissions] => (source, source, permissions),
        [source, target, permissions] => (source, target, permissions),
        _ => return None,
    };
    Some(json!({"host_path": source, "container_path": target, "cgroup_permissions": permissions}))
}

fn without(blocks: &Value, key: &str, value: Value) -> Option<Value> {
    let mut blocks = maps(blocks)?;
    blocks.iter_mut().for_each(|block| block.retain(|name, it| name != key || *it != value));
    Some(json!(blocks))
}

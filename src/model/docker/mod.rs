//! The `config` of a container's task, as every runner of containers reads it.

pub(crate) mod capability;
pub(crate) mod config;
pub(crate) mod podman;
pub(crate) mod volume;

use std::collections::BTreeMap;

use serde_json::Value;

use super::Assignment;
use super::job::Task;
use volume::{MOUNT_KEYS, marked_directories};

type Variables = BTreeMap<String, String>;

/// Each variable that names a directory, and that directory's volume and place in the root.
pub(crate) const DIRECTORIES: [(&str, &str); 3] =
    [("NOMAD_ALLOC_DIR", "alloc"), ("NOMAD_TASK_DIR", "local"), ("NOMAD_SECRETS_DIR", "secrets")];

/// The sysctls that touch no other container. Every kubelet lets a pod set them.
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range \
    net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range \
    net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes \
    net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.tcp_syncookies net.ipv4.tcp_wmem";

pub(crate) fn is_safe_sysctl(sysctl: &str) -> bool {
    SAFE_SYSCTLS.split(' ').any(|it| it == sysctl)
}

/// Reads a size such as `10m`.
pub(crate) fn bytes(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    let power = ["", "k", "m", "g"].iter().position(|it| *it == unit.trim_end_matches('b'))?;
    Some(number.parse::<u64>().ok()?.saturating_mul(1 << (10 * power)))
}

/// The host from which the image comes.
pub(crate) fn registry(image: &str) -> &str {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => "docker.io",
    }
}

/// The task's `config` in Docker's words, interpolated with its `variables` and, over those, the ones that its
/// templates have `rendered`. In the keys that mount, the task's own directories are [marked](volume::MARK).
pub(crate) fn keys(
    assignment: &Assignment,
    task: &Task,
    variables: &Variables,
    rendered: &Variables,
) -> BTreeMap<String, Value> {
    let over = |own: &Variables| BTreeMap::from_iter(own.clone().into_iter().chain(rendered.clone()));
    let mut keys = assignment.config(task, &over(variables));
    if MOUNT_KEYS.iter().any(|key| keys.contains_key(*key)) {
        let marked = over(&assignment.environment_over(task, marked_directories()));
        let all = assignment.config(task, &marked).into_iter();
        keys.extend(all.filter(|(key, _)| MOUNT_KEYS.contains(&key.as_str())));
    }
    if task.driver == "podman" {
        podman::as_docker(assignment.group(), &mut keys);
    }
    keys
}

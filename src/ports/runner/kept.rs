//! What runners must know of the parts of a job that are kept as data.

use serde_json::Value;

use crate::model::job::{Extra, Task};

/// Blocks that change how a task runs, by their JSON and HCL names, wherever they appear.
const BLOCKS: [(&str, &str); 17] = [
    ("Artifacts", "artifact"),
    ("CNI", "cni"),
    ("CSIPluginConfig", "csi_plugin"),
    ("CheckRestart", "check_restart"),
    ("Connect", "connect"),
    ("DNS", "dns"),
    ("Devices", "device"),
    ("DispatchPayload", "dispatch_payload"),
    ("Identities", "identity"),
    ("Identity", "identity"),
    ("NUMA", "numa"),
    ("Schedule", "schedule"),
    ("Secrets", "secret"),
    ("Templates", "template"),
    ("Vault", "vault"),
    ("VolumeMounts", "volume_mount"),
    ("Volumes", "volume"),
];

/// Those blocks among `extra` that ask for something: the path of each, and its name in HCL.
pub(crate) fn active_blocks(extra: &Extra) -> impl Iterator<Item = (String, &'static str)> {
    BLOCKS.into_iter().filter_map(|(key, block)| match extra.get(key)? {
        Value::Null => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Object(volumes) if key == "Volumes" && volumes.is_empty() => None,
        // Nomad gives every task an identity, which it sees only if it asks to.
        identity if key == "Identity" && identity["Env"] != true && identity["File"] != true => None,
        Value::Array(_) => Some((format!("{key}[0]"), block)),
        _ => Some((key.into(), block)),
    })
}

impl Task {
    /// The limits on its logs that it sets, by their JSON and HCL names.
    pub(crate) fn log_limits(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let limit = |key: &str| self.extra.get("LogConfig")?[key].as_u64();
        // Ten is the default, which a job from Nomad's API spells out.
        let limits = [("MaxFiles", "max_files"), ("MaxFileSizeMB", "max_file_size")];
        limits.into_iter().filter(move |(key, _)| limit(key).is_some_and(|limit| limit != 10))
    }
}

//! The volumes that a group asks for.

use serde::{Deserialize, Serialize};

use crate::model::is_default;

/// A volume that a group needs. Placement looks only at those of the type `host`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct VolumeRequest {
    /// `host` or `csi`; empty means `host`.
    #[serde(rename = "Type")]
    pub kind: String,
    /// Its name among a machine's [volumes](crate::Profile::volumes).
    pub source: String,
    /// Whether the group only reads it, and so can use one that the machine offers for reading only.
    pub read_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) access_mode: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) attachment_mode: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) mount_options: serde_json::Value,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) per_alloc: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sticky: bool,
}

impl VolumeRequest {
    /// The host volume `source`, for reading and writing.
    pub fn host(source: impl Into<String>) -> Self {
        Self { kind: "host".into(), source: source.into(), ..Self::default() }
    }

    pub(crate) fn is_of_host(&self) -> bool {
        matches!(self.kind.as_str(), "" | "host")
    }

    pub(crate) fn is_written(&self) -> bool {
        !self.read_only && !self.access_mode.ends_with("-reader-only")
    }
}

/// A task's `volume_mount` block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct VolumeMount {
    /// One of its group's [volumes](super::Group::volumes).
    pub volume: String,
    /// Where the task sees it.
    pub destination: String,
    /// Whether the task may only read it.
    pub read_only: bool,
    /// `private`, `host-to-task` or `bidirectional`; empty means `private`.
    pub propagation_mode: String,
    /// `z` or `Z`, if the volume is to be labelled for SELinux.
    #[serde(rename = "SELinuxLabel")]
    pub selinux_label: String,
}

impl VolumeMount {
    /// Shows `volume` at `destination`.
    pub fn new(volume: impl Into<String>, destination: impl Into<String>) -> Self {
        Self { volume: volume.into(), destination: destination.into(), ..Self::default() }
    }
}

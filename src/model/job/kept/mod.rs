//! The table of the blocks and attributes that a job keeps as data, in its [`Extra`](super::Extra) maps.
//!
//! Every key that the job reader keeps has a row here. Validation, the comparison of versions and the
//! runners' refusals follow the rows, and only [`accessors`] reads a value by its key.

mod accessors;
#[cfg(test)]
mod tests;

#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) use accessors::runner_blocks;

use Actor::*;
use Change::*;
use Place::*;

/// The part of a job whose `extra` map holds a key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Job,
    Group,
    Task,
    Resources,
    Network,
    Port,
    Service,
    Check,
}

/// Who acts on a key. Whatever is accepted also reaches a host's own runner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Actor {
    /// It asks for something, and is accepted although nothing here does that.
    NobodyYet,
    /// It only describes the job, or is obsolete.
    NoEffect,
    /// The engine itself.
    Engine,
    /// A built-in runner reads it, and refuses the values that it cannot honour.
    Runner,
    /// A task would run wrongly without it, so a built-in runner refuses it unless it implements it.
    RunnerOrRefused,
    /// Validation refuses the job.
    Refused,
}

/// What a change to a key does to the group's allocations.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Replace,
    /// In place, except where allocations are [immutable](crate::model::Profile::is_immutable).
    ReplaceIfImmutable,
    InPlace,
}

/// One key in one place.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) place: Place,
    /// Its name in JSON and in `extra`.
    pub(crate) key: &'static str,
    /// Its name in HCL; empty if it has none.
    pub(crate) hcl: &'static str,
    pub(crate) actor: Actor,
    pub(crate) change: Change,
}

const fn row(place: Place, key: &'static str, hcl: &'static str, actor: Actor, change: Change) -> Row {
    Row { place, key, hcl, actor, change }
}

pub(crate) static TABLE: &[Row] = &[
    // Only a job that is built in code has these two. The reader copies them to the tasks.
    row(Job, "Vault", "vault", NobodyYet, Replace),
    row(Job, "Secrets", "secret", NobodyYet, Replace),
    row(Job, "VaultNamespace", "", NobodyYet, Replace),
    row(Job, "ConsulNamespace", "", NobodyYet, Replace),
    row(Job, "Periodic", "periodic", Refused, InPlace),
    row(Job, "ParameterizedJob", "parameterized", Refused, InPlace),
    row(Job, "Dispatched", "", NobodyYet, InPlace),
    row(Job, "AllAtOnce", "all_at_once", NobodyYet, InPlace),
    row(Job, "Multiregion", "multiregion", NobodyYet, InPlace),
    row(Job, "Stop", "", NobodyYet, InPlace),
    row(Job, "UI", "ui", NoEffect, InPlace),
    // The allocations of a machine that is down are replaced whatever these four say. The last three are
    // older spellings of parts of the first.
    row(Group, "Disconnect", "disconnect", NobodyYet, InPlace),
    row(Group, "MaxClientDisconnect", "max_client_disconnect", NobodyYet, InPlace),
    row(Group, "StopAfterClientDisconnect", "stop_after_client_disconnect", NobodyYet, Replace),
    row(Group, "PreventRescheduleOnLost", "prevent_reschedule_on_lost", NobodyYet, Replace),
    row(Group, "Consul", "consul", NobodyYet, Replace),
    // Its `Min` and `Max` bound the count. The rest is for an autoscaler of the host's.
    row(Group, "Scaling", "scaling", Engine, InPlace),
    // Placement does not look at volumes.
    row(Group, "Volumes", "volume", RunnerOrRefused, Replace),
    row(Task, "Actions", "action", NobodyYet, InPlace),
    row(Task, "Artifacts", "artifact", RunnerOrRefused, Replace),
    row(Task, "CSIPluginConfig", "csi_plugin", RunnerOrRefused, Replace),
    row(Task, "Consul", "consul", NobodyYet, Replace),
    row(Task, "DispatchPayload", "dispatch_payload", RunnerOrRefused, Replace),
    row(Task, "Identities", "identity", RunnerOrRefused, Replace),
    // The Kubernetes runner implements it, with the service account's token.
    row(Task, "Identity", "identity", RunnerOrRefused, Replace),
    row(Task, "Kind", "kind", NobodyYet, Replace),
    // A change to its `Disabled` alone replaces. Only the local runner acts on that, and none on `Enabled`.
    row(Task, "LogConfig", "logs", Runner, InPlace),
    row(Task, "ScalingPolicies", "scaling", NobodyYet, InPlace),
    row(Task, "Schedule", "schedule", RunnerOrRefused, Replace),
    row(Task, "Secrets", "secret", RunnerOrRefused, Replace),
    row(Task, "Templates", "template", RunnerOrRefused, Replace),
    row(Task, "Vault", "vault", RunnerOrRefused, Replace),
    row(Task, "VolumeMounts", "volume_mount", RunnerOrRefused, Replace),
    // Placement does not look at devices.
    row(Resources, "Devices", "device", RunnerOrRefused, Replace),
    row(Resources, "DiskMB", "disk", NobodyYet, Replace),
    row(Resources, "IOPS", "iops", NoEffect, Replace),
    row(Resources, "NUMA", "numa", RunnerOrRefused, Replace),
    row(Resources, "SecretsMB", "secrets", NobodyYet, Replace),
    row(Network, "CIDR", "cidr", NobodyYet, Replace),
    row(Network, "CNI", "cni", RunnerOrRefused, Replace),
    row(Network, "DNS", "dns", RunnerOrRefused, Replace),
    row(Network, "Device", "device", NobodyYet, Replace),
    row(Network, "IP", "ip", NobodyYet, Replace),
    row(Network, "MBits", "mbits", NoEffect, Replace),
    row(Port, "IgnoreCollision", "ignore_collision", NobodyYet, Replace),
    // The Kubernetes runner refuses it, and the local one ignores it.
    row(Service, "Address", "address", Runner, InPlace),
    row(Service, "CheckRestart", "check_restart", RunnerOrRefused, InPlace),
    row(Service, "Cluster", "cluster", NobodyYet, InPlace),
    row(Service, "Connect", "connect", RunnerOrRefused, Replace),
    row(Service, "EnableTagOverride", "enable_tag_override", NobodyYet, InPlace),
    row(Service, "Identity", "identity", RunnerOrRefused, InPlace),
    row(Service, "Kind", "kind", NobodyYet, InPlace),
    row(Service, "TaggedAddresses", "tagged_addresses", NobodyYet, InPlace),
    row(Service, "TaskName", "task", Runner, ReplaceIfImmutable),
    row(Service, "Weights", "weights", NobodyYet, InPlace),
    row(Check, "AddressMode", "address_mode", NobodyYet, ReplaceIfImmutable),
    row(Check, "Advertise", "advertise", NobodyYet, ReplaceIfImmutable),
    row(Check, "Body", "body", Runner, ReplaceIfImmutable),
    row(Check, "CheckRestart", "check_restart", RunnerOrRefused, ReplaceIfImmutable),
    row(Check, "Expose", "expose", NobodyYet, ReplaceIfImmutable),
    row(Check, "FailuresBeforeWarning", "failures_before_warning", NobodyYet, ReplaceIfImmutable),
    row(Check, "GRPCService", "grpc_service", Runner, ReplaceIfImmutable),
    row(Check, "GRPCUseTLS", "grpc_use_tls", Runner, ReplaceIfImmutable),
    row(Check, "Header", "header", Runner, ReplaceIfImmutable),
    row(Check, "InitialStatus", "initial_status", NobodyYet, ReplaceIfImmutable),
    row(Check, "Notes", "notes", NoEffect, ReplaceIfImmutable),
    row(Check, "Protocol", "protocol", Runner, ReplaceIfImmutable),
    row(Check, "TLSServerName", "tls_server_name", Runner, ReplaceIfImmutable),
    row(Check, "TLSSkipVerify", "tls_skip_verify", Runner, ReplaceIfImmutable),
    row(Check, "TaskName", "task", Runner, ReplaceIfImmutable),
    // The local runner ignores these two.
    row(Check, "FailuresBeforeCritical", "failures_before_critical", Runner, ReplaceIfImmutable),
    row(Check, "SuccessBeforePassing", "success_before_passing", Runner, ReplaceIfImmutable),
];

impl Place {
    /// Its rows, in the table's order.
    pub(crate) fn rows(self) -> impl Iterator<Item = &'static Row> {
        TABLE.iter().filter(move |row| row.place == self)
    }
}

/// Whether a change to `key` in a group, a task or its resources replaces allocations. A job that is built
/// in code may have a key in any of the three, or one that has no row, which is taken to matter to its tasks.
pub(super) fn replaces_tasks(key: &str) -> bool {
    let row = TABLE.iter().find(|row| row.key == key && matches!(row.place, Group | Task | Resources));
    row.is_none_or(|row| row.change == Replace)
}

//! A job and its parts, with every default and inherited setting filled in.
//!
//! These types read and write as Nomad API JSON, with durations in nanoseconds.

pub(crate) mod artifact;
mod condition;
mod delivery;
mod device;
mod diff;
mod disconnect;
pub(crate) mod kept;
mod kind;
mod network;
pub(crate) mod parameterized;
mod periodic;
mod placement;
mod policy;
mod supervision;
pub(crate) mod template;
mod validate;
mod version;
mod volume;
mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use artifact::Artifact;
pub(crate) use condition::{Condition, Operand, Patterns};
pub(crate) use delivery::share;
pub use delivery::{Analysis, Step, Waves};
pub use device::TaskDevice;
pub(crate) use diff::{forcing_fields, immutable_fields, merged_meta};
pub use disconnect::{Disconnect, Reconcile};
pub use kind::JobType;
pub use network::{Check, NamedCheck, Network, OnUpdate, PortRequest, Service};
pub use parameterized::{Parameterized, PayloadRule};
pub use periodic::Periodic;
pub use placement::{Affinity, Constraint, Spread, SpreadTarget};
pub use policy::{DelayFunction, HealthCheck, Migrate, Reschedule, Restart, RestartMode, Update};
pub use supervision::{CheckRestart, LogPolicy};
pub use template::{ChangeMode, ChangeScript, Template, TemplateWait};
pub(crate) use validate::{
    Bounded, MAX_COUNT, MAX_DEPTH, MAX_NAME_BYTES, MAX_PROBLEMS, go_duration, percent_complaint,
};
pub use volume::{VolumeMount, VolumeRequest};

use super::time::nanos;
use super::{JobId, Position, Problem, Problems, is_default, word_enum};

/// Blocks and attributes that have no field, under their JSON names (`Templates`, `Vault`). They reach
/// the runner and count as changes. Methods such as [`Job::periodic`] read those that the engine acts on.
pub type Extra = BTreeMap<String, Value>;

/// What should run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Job {
    /// Its id within the namespace.
    #[serde(rename = "ID")]
    pub id: String,
    /// Its display name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Its region, which is only passed on to tasks.
    pub region: String,
    /// Its type: `service`, `batch`, `system` or `sysbatch`.
    #[serde(rename = "Type")]
    pub kind: String,
    /// From 1 to 100; higher ones are scheduled first.
    pub priority: u32,
    /// The datacenters that it may run in; `*` matches any run of characters.
    pub datacenters: Vec<String>,
    /// The pool of machines that it runs in.
    pub node_pool: String,
    /// What every group's machines must satisfy.
    pub constraints: Vec<Constraint>,
    /// What every group prefers.
    pub affinities: Vec<Affinity>,
    /// What every group spreads over.
    pub spreads: Vec<Spread>,
    /// Passed to every task.
    pub meta: BTreeMap<String, String>,
    /// Its groups.
    #[serde(rename = "TaskGroups")]
    pub groups: Vec<Group>,
    /// What a host with its own scheduler runs, in place of tasks. Reverts compare and restore it.
    #[serde(skip_serializing_if = "is_default")]
    pub payload: String,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
    #[serde(skip)]
    pub(crate) positions: Positions,
    #[serde(skip)]
    pub(crate) source: Source,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            id: String::new(),
            name: String::new(),
            namespace: JobId::DEFAULT_NAMESPACE.into(),
            region: "global".into(),
            kind: "service".into(),
            priority: 50,
            datacenters: vec!["*".into()],
            node_pool: "default".into(),
            constraints: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            meta: BTreeMap::new(),
            groups: Vec::new(),
            payload: String::new(),
            extra: Extra::new(),
            positions: Positions::default(),
            source: Source::default(),
        }
    }
}

impl Job {
    /// A service job with these groups.
    pub fn new(id: impl Into<String>, groups: impl IntoIterator<Item = Group>) -> Self {
        let id = id.into();
        Self { name: id.clone(), id, groups: groups.into_iter().collect(), ..Self::default() }
    }

    /// Its namespace and id.
    pub fn job_id(&self) -> JobId {
        JobId::new(&self.namespace, &self.id)
    }

    /// Has `text`, such as the file that the job was read from, stored with the version that submitting it makes.
    /// The engine only keeps it, and a change to it alone makes no version. It may have 1 MiB.
    pub fn set_source(&mut self, text: impl Into<Arc<str>>) {
        self.source = Source(Some(text.into()));
    }

    /// The group `name`.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// Fails with `problems`, if there are any, each at the place where its field was written.
    pub(crate) fn refuse(&self, problems: Vec<Problem>) -> Result<(), Problems> {
        if problems.is_empty() { Ok(()) } else { Err(Problems(self.locate(problems))) }
    }

    fn locate(&self, mut problems: Vec<Problem>) -> Vec<Problem> {
        for problem in problems.iter_mut().filter(|problem| problem.position.is_none()) {
            problem.position = self.positions.nearest(&problem.path);
        }
        problems
    }
}

/// What a job was made from. It takes no part in comparisons.
#[derive(Debug, Clone, Default)]
pub(crate) struct Source(pub(crate) Option<Arc<str>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Where each field of a job was written, by [`Problem::path`]. It takes no part in comparisons.
#[derive(Debug, Clone, Default)]
pub(crate) struct Positions(pub(crate) Option<Arc<BTreeMap<String, Position>>>);

impl Positions {
    /// The position of `path`, or else of the closest block around it.
    pub(crate) fn nearest(&self, mut path: &str) -> Option<Position> {
        let positions = self.0.as_ref()?;
        while !positions.contains_key(path) && !path.is_empty() {
            path = &path[..path.rfind(['.', '[']).unwrap_or(0)];
        }
        positions.get(path).cloned()
    }
}

impl PartialEq for Positions {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Tasks that are placed together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Group {
    /// Its name.
    pub name: String,
    /// How many allocations it should have.
    pub count: u32,
    /// What its machines must satisfy.
    pub constraints: Vec<Constraint>,
    /// What it prefers.
    pub affinities: Vec<Affinity>,
    /// What it spreads over.
    pub spreads: Vec<Spread>,
    /// Passed to its tasks.
    pub meta: BTreeMap<String, String>,
    /// How a new version is rolled out.
    pub update: Update,
    /// How allocations leave a draining machine.
    pub migrate: Migrate,
    /// When a failed allocation is replaced.
    #[serde(rename = "ReschedulePolicy")]
    pub reschedule: Reschedule,
    /// The policy that its tasks in a job file inherit. Runners read each task's own.
    #[serde(rename = "RestartPolicy")]
    pub restart: Restart,
    /// The disk that each allocation takes.
    pub ephemeral_disk: EphemeralDisk,
    /// Its ports.
    pub networks: Vec<Network>,
    /// Its services and their checks.
    pub services: Vec<Service>,
    /// How long its tasks keep running after the allocation is told to stop.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub shutdown_delay: Duration,
    /// Its tasks.
    pub tasks: Vec<Task>,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Default for Group {
    fn default() -> Self {
        Self::new("", 1, [])
    }
}

impl Group {
    /// A group of `count` allocations of these tasks.
    pub fn new(name: impl Into<String>, count: u32, tasks: impl IntoIterator<Item = Task>) -> Self {
        Self {
            name: name.into(),
            count,
            constraints: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            meta: BTreeMap::new(),
            update: Update::default(),
            migrate: Migrate::default(),
            reschedule: Reschedule::default(),
            restart: Restart::default(),
            ephemeral_disk: EphemeralDisk::default(),
            networks: Vec::new(),
            services: Vec::new(),
            shutdown_delay: Duration::ZERO,
            tasks: tasks.into_iter().collect(),
            extra: Extra::new(),
        }
    }

    /// The task `name`.
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }
}

/// An allocation's scratch space.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct EphemeralDisk {
    /// Its size; 300 by default.
    #[serde(rename = "SizeMB")]
    pub size_mib: u32,
    /// Whether a replacement stays on the same machine, if it fits there. Keeping the data is up to the runner.
    pub sticky: bool,
    /// The same, and the runner is asked to take the data along to another machine.
    pub migrate: bool,
}

impl EphemeralDisk {
    pub(crate) fn is_kept(&self) -> bool {
        self.sticky || self.migrate
    }
}

impl Default for EphemeralDisk {
    fn default() -> Self {
        Self { size_mib: 300, sticky: false, migrate: false }
    }
}

/// One program of a group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Task {
    /// Its name.
    pub name: String,
    /// What runs it. Only machines that offer this driver are candidates.
    pub driver: String,
    /// The driver's settings.
    pub config: BTreeMap<String, Value>,
    /// Its environment, before interpolation.
    pub env: BTreeMap<String, String>,
    /// Passed to it, over the group's and the job's.
    pub meta: BTreeMap<String, String>,
    /// The user that it runs as.
    pub user: String,
    /// Whether its end stops the other tasks.
    pub leader: bool,
    /// When it runs, if it is not a main task.
    pub lifecycle: Option<Lifecycle>,
    /// The signal that asks it to stop; empty for the driver's default.
    pub kill_signal: String,
    /// How long it has to stop before it is killed.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub kill_timeout: Duration,
    /// How long it keeps running after it is told to stop.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub shutdown_delay: Duration,
    /// What it takes from its machine.
    pub resources: Resources,
    /// When it is restarted on the same machine.
    #[serde(rename = "RestartPolicy")]
    pub restart: Restart,
    /// What its group's machines must satisfy.
    pub constraints: Vec<Constraint>,
    /// What its group prefers.
    pub affinities: Vec<Affinity>,
    /// Its services and their checks.
    pub services: Vec<Service>,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Default for Task {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl Task {
    /// A task that `driver` runs.
    pub fn new(name: impl Into<String>, driver: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            driver: driver.into(),
            config: BTreeMap::new(),
            env: BTreeMap::new(),
            meta: BTreeMap::new(),
            user: String::new(),
            leader: false,
            lifecycle: None,
            kill_signal: String::new(),
            kill_timeout: Duration::from_secs(5),
            shutdown_delay: Duration::ZERO,
            resources: Resources::default(),
            restart: Restart::default(),
            constraints: Vec::new(),
            affinities: Vec::new(),
            services: Vec::new(),
            extra: Extra::new(),
        }
    }
}

word_enum! {
    /// When a task runs, relative to the main tasks.
    Hook {
        /// Before they start.
        Prestart = "prestart",
        /// Once they run.
        Poststart = "poststart",
        /// After they have ended.
        Poststop = "poststop",
    }
}

/// Makes a task a helper of the main tasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Lifecycle {
    /// When it starts.
    pub hook: Hook,
    /// Whether it keeps running beside the main tasks, rather than to completion.
    pub sidecar: bool,
}

/// What a task takes from its machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Resources {
    /// CPU; 100 by default. It must be zero when `cores` is set.
    #[serde(rename = "CPU")]
    pub cpu_mhz: u32,
    /// Whole cores, in place of `cpu_mhz`.
    pub cores: u32,
    /// Memory; 300 by default.
    #[serde(rename = "MemoryMB")]
    pub memory_mib: u32,
    /// The most that it may use, which placement does not count. Zero is `memory_mib`, -1 no limit.
    #[serde(rename = "MemoryMaxMB")]
    pub memory_max_mib: i64,
    /// Ports declared in the older way, on the task.
    pub networks: Vec<Network>,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            cpu_mhz: 100,
            cores: 0,
            memory_mib: 300,
            memory_max_mib: 0,
            networks: Vec::new(),
            extra: Extra::new(),
        }
    }
}

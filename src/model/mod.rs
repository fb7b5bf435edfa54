//! Records and value types. Nothing here knows of the store, threads or I/O.

pub(crate) mod allocation;
mod analysis;
pub mod application;
#[cfg(feature = "kubernetes")]
pub(crate) mod bootstrap;
pub(crate) mod bytes;
mod check;
#[cfg(feature = "local")]
pub(crate) mod check_failures;
pub(crate) mod commit;
pub(crate) mod constraints;
pub(crate) mod deployment;
pub(crate) mod device;
#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) mod docker;
mod environment;
pub(crate) mod error;
pub(crate) mod evaluation;
pub(crate) mod event;
pub(crate) mod id;
pub(crate) mod instance_type;
pub mod job;
#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) mod kept_secrets;
pub(crate) mod labels;
pub(crate) mod listing;
mod logs;
#[cfg(feature = "templates")]
pub(crate) mod lookup;
pub(crate) mod machine;
mod moves;
pub(crate) mod plan;
mod pool;
mod preemption;
pub(crate) mod provisioning;
mod rendering;
pub(crate) mod report;
pub(crate) mod restart;
mod secret;
pub(crate) mod service;
pub(crate) mod size;
mod stages;
mod stray;
pub(crate) mod summary;
pub(crate) mod task_path;
#[cfg(feature = "templates")]
#[cfg_attr(not(any(feature = "kubernetes", feature = "local")), allow(dead_code))]
pub(crate) mod template_changes;
pub(crate) mod text;
pub(crate) mod time;
mod trust;
pub(crate) mod variable;
pub mod workload;

pub(crate) use public::*;

/// What the crate's root exports from here.
pub(crate) mod public {
    pub use super::allocation::{Allocation, Assignment, ClientStatus, DesiredStatus, Health, Port};
    pub use super::analysis::{Inquiry, Verdict};
    pub use super::application;
    pub use super::check::ResolvedCheck;
    pub use super::commit::Commit;
    pub use super::constraints::{ConstraintKey, ConstraintRules, MachineConstraints};
    pub use super::deployment::{Deployment, DeploymentStatus, GroupProgress};
    pub use super::device::{AssignedDevice, Device};
    pub use super::error::{Error, Position, Problem, Problems, Result};
    pub use super::evaluation::{Evaluation, EvaluationStatus, Shortfall, Trigger};
    pub use super::event::{Changes, Event, EventKind, Notice, NoticeKind, Removed, Topic};
    pub use super::id::{AllocationId, DeploymentId, EvaluationId, Index, JobId, MachineId};
    pub use super::instance_type::{Image, InstanceType};
    pub use super::job::parameterized::Dispatch;
    pub use super::job::{self, Job, JobType};
    pub use super::listing::{Assignments, Filter, NameFilter, NamePage, Page};
    pub use super::logs::*;
    pub use super::machine::{Capacity, HostVolume, Life, Machine, Profile, Readiness, Registration};
    pub use super::moves::*;
    pub use super::plan::{
        DryRun, GroupChanges, Lease, Placement, Plan, Planned, PlannedGroup, PlannedWave, Replacement,
    };
    pub use super::pool::{Pool, PoolProfile, PoolSpec, PoolStatus};
    pub use super::preemption::Preemption;
    pub use super::provisioning::*;
    pub use super::rendering::*;
    pub use super::report::{CheckState, CheckStatus, Report, TaskEvent, TaskState, TaskStatus};
    pub use super::secret::{Secret, SecretRequest};
    pub use super::service::*;
    pub use super::stages::{StepKind, StepProgress, WaveProgress, WaveStatus};
    pub use super::stray::{Stray, Strays};
    pub use super::summary::{Children, JobOutcome, JobStatus, JobSummary, JobVersion};
    pub use super::time::Timestamp;
    pub use super::trust::Trust;
    pub use super::variable::*;
    pub use super::workload;
}

/// For `skip_serializing_if`: stored records leave out what is at its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Defines a public enum whose variants each have one word, used in JSON, messages and parsing.
/// The first variant is the default.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident {
        $(#[$first_meta:meta])* $first:ident = $first_word:literal,
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)*
    }) => {
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $(#[$first_meta])* #[default] #[serde(rename = $first_word)] $first,
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word for this value in JSON and in messages.
            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)*
                }
            }

            /// The same, with a NUL after it.
            #[cfg(feature = "ffi")]
            #[allow(dead_code, reason = "C has only some of the enums")]
            pub(crate) fn with_nul(self) -> &'static str {
                match self {
                    Self::$first => concat!($first_word, "\0"),
                    $(Self::$variant => concat!($word, "\0"),)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::model::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $first_word => Ok(Self::$first),
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::model::Error::Invalid(format!(
                        "{word:?} is not one of {}", [$first_word, $($word),*].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(crate) use word_enum;

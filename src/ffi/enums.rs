//! The model's enums with the numbers that C knows them by. They come in as integers.

use crate::LogLevel;
use crate::model::application::DeploymentMode;
use crate::model::workload::StatusValue;
use crate::model::{
    CheckStatus, ClientStatus, DeploymentStatus, DesiredStatus, Error, EvaluationStatus, Harvest, Health,
    InstanceStatus, JobOutcome, JobStatus, JobType, Life, LogStream, MachineStatus, ModificationStatus,
    NoticeKind, Readiness, RebalanceStatus, Result, StepKind, TaskStatus, Verdict, WaveStatus,
};

/// Turns an enum of the model into its namesake in C.
macro_rules! to_c {
    ($rust:ident => $c:ident: $($variant:ident)* $(, else $other:ident)?) => {
        impl From<$rust> for $c {
            fn from(value: $rust) -> Self {
                match value {
                    $($rust::$variant => Self::$variant,)*
                    $(#[allow(unreachable_patterns)] _ => Self::$other,)?
                }
            }
        }

        impl $c {
            pub(super) fn word(number: u32) -> &'static str {
                $(if number == Self::$variant as u32 {
                    return $rust::$variant.with_nul();
                })*
                $(if number == Self::$other as u32 {
                    return "other\0";
                })?
                "\0"
            }
        }

        impl $crate::ffi::views::ToMember<$c> for $rust {
            fn to_member(&self, _: &$crate::ffi::pointer::Arena) -> $c {
                (*self).into()
            }
        }
    };
}
pub(super) use to_c;

/// Like [`to_c`], and gives the enum of C the function `read`, which checks an integer.
macro_rules! both_ways {
    ($rust:ident => $c:ident: $($variant:ident)*) => {
        $crate::ffi::enums::to_c!($rust => $c: $($variant)*);

        impl $c {
            pub(super) fn read(number: u32) -> $crate::model::Result<$rust> {
                $(if number == Self::$variant as u32 {
                    return Ok($rust::$variant);
                })*
                Err($crate::model::Error::Invalid(format!("{number} is not a {}", stringify!($c))))
            }
        }
    };
}
pub(super) use both_ways;

/// Where a deployment is. Only the first two ever change.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_deployment_status {
    Running = 0,
    Paused = 1,
    Successful = 2,
    Cancelled = 3,
    Failed = 4,
}
to_c!(DeploymentStatus => fleetcore_deployment_status: Running Paused Successful Cancelled Failed);

/// What a group's present step does.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_step_kind {
    /// None has begun, since the group waits for others.
    Pending = 0,
    Percent = 1,
    Bake = 2,
    Analysis = 3,
    Approval = 4,
    /// All have ended or were skipped, and the rest of the group rolls.
    Done = 5,
}
to_c!(StepKind => fleetcore_step_kind: Pending Percent Bake Analysis Approval Done);

/// What a group's present wave does.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_wave_status {
    Pending = 0,
    Rolling = 1,
    Baking = 2,
    /// All have ended or were skipped.
    Done = 3,
}
to_c!(WaveStatus => fleetcore_wave_status: Pending Rolling Baking Done);

/// How a job's rebalance stands.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_rebalance_status {
    /// It moves allocations, or waits for its turn.
    Running = 0,
    /// No further move would improve the job's spread.
    Successful = 1,
    /// A replacement did not become healthy, or it waited for too long.
    Failed = 2,
    /// The host cancelled it, or stopped the job.
    Cancelled = 3,
}
to_c!(RebalanceStatus => fleetcore_rebalance_status: Running Successful Failed Cancelled);

/// An analyzer's answer.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_verdict {
    /// It is too early to say.
    Wait = 0,
    Pass = 1,
    Fail = 2,
}

impl fleetcore_verdict {
    /// Checks an integer, and gives the variant that takes the reason.
    pub(super) fn read(number: u32) -> Result<fn(String) -> Verdict> {
        match number {
            _ if number == Self::Wait as u32 => Ok(Verdict::Wait),
            _ if number == Self::Pass as u32 => Ok(Verdict::Pass),
            _ if number == Self::Fail as u32 => Ok(Verdict::Fail),
            _ => Err(Error::Invalid(format!("{number} is not a fleetcore_verdict"))),
        }
    }
}

/// What the scheduler wants of an allocation.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_desired_status {
    Run = 0,
    Stop = 1,
    Evict = 2,
}
to_c!(DesiredStatus => fleetcore_desired_status: Run Stop Evict);

/// What an allocation is doing. Complete, failed and lost never change. In a report, 0 is no news.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_client_status {
    Pending = 1,
    Running = 2,
    Complete = 3,
    Failed = 4,
    Lost = 5,
    Unknown = 6,
}
both_ways!(ClientStatus => fleetcore_client_status: Pending Running Complete Failed Lost Unknown);

/// The verdict on an allocation.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_health {
    Unset = 0,
    Healthy = 1,
    Unhealthy = 2,
}
both_ways!(Health => fleetcore_health: Unset Healthy Unhealthy);

/// Where a task is.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_task_status {
    Pending = 0,
    Running = 1,
    Complete = 2,
    Failed = 3,
}
both_ways!(TaskStatus => fleetcore_task_status: Pending Running Complete Failed);

/// The last result of a check.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_check_status {
    Pending = 0,
    Passing = 1,
    Warning = 2,
    Failing = 3,
}
both_ways!(CheckStatus => fleetcore_check_status: Pending Passing Warning Failing);

/// Whether a job has a live allocation (running), only an open evaluation (pending), or neither. A system
/// job or a parent runs until it is stopped.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_job_status {
    Pending = 0,
    Running = 1,
    Dead = 2,
}
to_c!(JobStatus => fleetcore_job_status: Pending Running Dead);

/// The type of a job. BATCH and SYSBATCH run to their end; SYSTEM and SYSBATCH on every machine that suits them.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_job_type {
    Service = 0,
    Batch = 1,
    System = 2,
    Sysbatch = 3,
}
to_c!(JobType => fleetcore_job_type: Service Batch System Sysbatch);

/// How a batch or sysbatch job has ended.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_job_outcome {
    /// It has work left, or is a job that never finishes.
    Unfinished = 0,
    Succeeded = 1,
    /// Some allocations have failed for good, or it is a sysbatch job that ran nowhere or was cut short somewhere.
    Failed = 2,
    Stopped = 3,
}
to_c!(JobOutcome => fleetcore_job_outcome: Unfinished Succeeded Failed Stopped);

/// Where an evaluation is. A blocked one waits for room on some machine.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_evaluation_status {
    Pending = 0,
    Blocked = 1,
    Complete = 2,
    Failed = 3,
    Cancelled = 4,
}
to_c!(EvaluationStatus => fleetcore_evaluation_status: Pending Blocked Complete Failed Cancelled);

/// How far a record is on its way out.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_life {
    Alive = 0,
    Dying = 1,
    Dead = 2,
}
both_ways!(Life => fleetcore_life: Alive Dying Dead);

/// Whether a machine can run allocations.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_readiness {
    Pending = 0,
    Ready = 1,
    Down = 2,
    /// Silent together with most others. It takes no new allocations, and keeps those that it has.
    Suspected = 3,
    /// Down, with allocations that their `lost_after` still waits for.
    Disconnected = 4,
}
to_c!(Readiness => fleetcore_readiness: Pending Ready Down Suspected Disconnected);

/// Where a provisioned machine is.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_machine_status {
    Pending = 0,
    Started = 1,
    Stopped = 2,
    Error = 3,
}
to_c!(MachineStatus => fleetcore_machine_status: Pending Started Stopped Error);

/// Where a machine's instance is.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_instance_status {
    Pending = 0,
    Allocating = 1,
    Running = 2,
    ProvisioningError = 3,
    PoweredOff = 4,
    Missing = 5,
}
to_c!(InstanceStatus => fleetcore_instance_status: Pending Allocating Running ProvisioningError PoweredOff
    Missing);

/// How your own changes to a machine stand.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_modification_status {
    Idle = 0,
    Applied = 1,
    Error = 2,
}
both_ways!(ModificationStatus => fleetcore_modification_status: Idle Applied Error);

/// Which instances the provisioner stops: those of removed machines, those that no machine claims, or both.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_harvest {
    None = 0,
    Destroyed = 1,
    Unknown = 2,
    All = 3,
}
both_ways!(Harvest => fleetcore_harvest: None Destroyed Unknown All);

/// How much a log line matters.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_log_level {
    Error = 1,
    Warn = 2,
    Info = 3,
    Debug = 4,
    Trace = 5,
}
both_ways!(LogLevel => fleetcore_log_level: Error Warn Info Debug Trace);

/// What a notice is about. OTHER is a kind that only the event's JSON names.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_notice_kind {
    Other = 0,
    CallFailed = 1,
    JournalRefused = 2,
    Fenced = 3,
    ResizedWorkerPool = 4,
    ComponentStopped = 5,
    ProcessedMachines = 6,
    RetriedMachinesWithErrors = 7,
    HarvestModeChanged = 8,
    InvalidCredential = 9,
    SweepNeedsConfirmation = 10,
    ResourcesCleared = 11,
    Elected = 12,
    Following = 13,
    StrayFound = 14,
    BrakeEngaged = 15,
    BrakeReleased = 16,
}
to_c!(NoticeKind => fleetcore_notice_kind: CallFailed JournalRefused Fenced ResizedWorkerPool
    ComponentStopped ProcessedMachines RetriedMachinesWithErrors HarvestModeChanged InvalidCredential
    SweepNeedsConfirmation ResourcesCleared Elected Following StrayFound BrakeEngaged BrakeReleased, else Other);

/// Who deploys an application's pods: the worker, or someone else.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_deployment_mode {
    Workload = 0,
    Operator = 1,
}
to_c!(DeploymentMode => fleetcore_deployment_mode: Workload Operator);

/// A fleetcore_timed_status in a word.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_status_value {
    Unknown = 0,
    Allocating = 1,
    Blocked = 2,
    Maintenance = 3,
    Running = 4,
    Idle = 5,
    Waiting = 6,
    Active = 7,
    Terminated = 8,
    Error = 9,
    Pending = 10,
    Attached = 11,
    Detached = 12,
}
both_ways!(StatusValue => fleetcore_status_value: Unknown Allocating Blocked Maintenance Running Idle Waiting
    Active Terminated Error Pending Attached Detached);

/// One of a task's two outputs.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_log_stream {
    Stdout = 0,
    Stderr = 1,
}
both_ways!(LogStream => fleetcore_log_stream: Stdout Stderr);

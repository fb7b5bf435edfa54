//! The types of job, and the policies that each has by default.

use std::time::Duration;

use super::{DelayFunction, Group, Job, Reschedule, Restart};
use crate::model::word_enum;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

word_enum! {
    /// What a job's [`kind`](Job::kind) names.
    #[cfg_attr(test, schemars(description = "The type of a job."))]
    JobType {
        /// Each group keeps `count` allocations running.
        Service = "service",
        /// Each group runs `count` allocations to their end.
        Batch = "batch",
        /// Each group keeps one allocation running on every machine that suits it.
        System = "system",
        /// Each group runs to its end on every machine that suits it.
        Sysbatch = "sysbatch",
    }
}

impl JobType {
    /// Whether its tasks are meant to end, so that an exit with code 0 is a success and no crash.
    pub fn finishes(self) -> bool {
        match self {
            Self::Batch | Self::Sysbatch => true,
            Self::Service | Self::System => false,
        }
    }

    /// Whether it runs on every machine that suits it, and its allocations never move.
    pub fn is_per_machine(self) -> bool {
        match self {
            Self::System | Self::Sysbatch => true,
            Self::Service | Self::Batch => false,
        }
    }

    pub(crate) fn usual_restart(self) -> Restart {
        match self.finishes() {
            true => Restart { attempts: 3, interval: DAY, ..Restart::default() },
            false => Restart::default(),
        }
    }

    pub(crate) fn usual_reschedule(self) -> Reschedule {
        let never = Reschedule {
            attempts: 0,
            interval: Duration::ZERO,
            delay: Duration::ZERO,
            delay_function: DelayFunction::Constant,
            max_delay: Duration::ZERO,
            unlimited: false,
        };
        match self {
            Self::Service => Reschedule::default(),
            Self::Batch => Reschedule { attempts: 1, interval: DAY, delay: Duration::from_secs(5), ..never },
            Self::System | Self::Sysbatch => never,
        }
    }

    /// The policies that mean nothing to it, by their keys in a group.
    pub(crate) fn refused_policies(self) -> &'static [&'static str] {
        match self {
            Self::Service => &[],
            Self::Batch => &["Update", "Migrate"],
            Self::System => &["Migrate", "ReschedulePolicy"],
            Self::Sysbatch => &["Update", "Migrate", "ReschedulePolicy"],
        }
    }

    /// Why it takes no such policy.
    pub(crate) fn policy_complaint(self, key: &str) -> String {
        let block = key.trim_end_matches("Policy").to_lowercase();
        format!("Job type \"{self}\" does not allow the {block} block")
    }
}

impl Job {
    /// A job of this type with these groups. Their restart and reschedule policies become the type's
    /// own, where they are still those that [`Group::new`] and [`Task::new`](super::Task::new) gave.
    pub fn of_type(kind: JobType, id: impl Into<String>, groups: impl IntoIterator<Item = Group>) -> Self {
        let mut job = Self { kind: kind.to_string(), ..Self::new(id, groups) };
        for group in &mut job.groups {
            if group.reschedule == Reschedule::default() {
                group.reschedule = kind.usual_reschedule();
            }
            let restarts = group.tasks.iter_mut().map(|task| &mut task.restart).chain([&mut group.restart]);
            for restart in restarts.filter(|it| **it == Restart::default()) {
                *restart = kind.usual_restart();
            }
        }
        job
    }

    /// Its type. An unknown one, which validation refuses, reads as a service.
    pub fn job_type(&self) -> JobType {
        self.kind.parse().unwrap_or_default()
    }

    /// Whether it runs nothing itself, and only has children that are launched or dispatched.
    pub fn is_parent(&self) -> bool {
        self.periodic().is_some() || self.awaits_dispatch()
    }
}

//! Checks what a job's type allows.

use super::{Checker, quoted};
use crate::model::job::{Affinity, Group, Job, JobType, Migrate, Reschedule, Spread, Update};

impl Checker {
    pub(super) fn kind(&mut self, job: &Job) {
        let Ok(kind) = job.kind.parse::<JobType>() else {
            let message =
                format!("Invalid job type: {}; use service, batch, system or sysbatch", quoted(&job.kind));
            return self.fail("Type", message);
        };
        for (key, name) in [("Periodic", "periodic"), ("ParameterizedJob", "parameterized")] {
            if !kind.finishes() && job.extra.get(key).is_some_and(|block| !block.is_null()) {
                self.fail(
                    key,
                    format!("Only batch and sysbatch jobs can be {name}, and this is a {kind} job"),
                );
            }
        }
        if kind == JobType::System {
            self.no_preferences(&job.spreads, &job.affinities);
        }
        self.each("TaskGroups", &job.groups, |checker, group| {
            checker.policies(kind, group);
            if kind == JobType::System {
                checker.system_group(group);
            }
        });
    }

    /// Every group has all policies, so only one that was changed counts as given.
    fn policies(&mut self, kind: JobType, group: &Group) {
        for key in kind.refused_policies() {
            let reschedules = group.reschedule.unlimited || group.reschedule.attempts > 0;
            let is_given = match *key {
                "Update" => group.update != Update::default(),
                "Migrate" => group.migrate != Migrate::default(),
                _ => reschedules && group.reschedule != Reschedule::default(),
            };
            if is_given {
                self.fail(key, kind.policy_complaint(key));
            }
        }
    }

    fn no_preferences(&mut self, spreads: &[Spread], affinities: &[Affinity]) {
        if !spreads.is_empty() {
            self.fail("Spreads", "System jobs may not have a spread block");
        }
        if !affinities.is_empty() {
            self.fail("Affinities", "System jobs may not have an affinity block");
        }
    }

    fn system_group(&mut self, group: &Group) {
        if group.count > 1 {
            self.fail("Count", format!("Count cannot exceed 1 in a system job; got {}", group.count));
        }
        self.no_preferences(&group.spreads, &group.affinities);
        self.each("Tasks", &group.tasks, |checker, task| checker.no_preferences(&[], &task.affinities));
        let update = &group.update;
        if update.canary > 100 {
            let message =
                format!("A system job's canary is a percentage, of at most 100; got {}", update.canary);
            self.fail("Update.Canary", message);
        }
        for (key, name, is_given) in [
            ("MaxSurge", "max_surge", update.max_surge > 0 || update.max_surge_percent > 0),
            ("Steps", "step", !update.steps.is_empty()),
            ("Wave", "wave", update.waves.is_some()),
            ("After", "after", !update.after.is_empty()),
        ] {
            if is_given {
                self.fail(&format!("Update.{key}"), format!("A system job's update cannot have {name}"));
            }
        }
    }
}

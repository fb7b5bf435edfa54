//! Which stages of a rollout an engine can honour.

use crate::model::job::Step;
use crate::model::{Job, Problem};

pub(crate) const NO_ANALYZER: &str = "the engine has no analyzer";

/// What an engine has, of the things that stages need.
pub(crate) struct Capabilities {
    pub analyzer: bool,
    pub scheduler: bool,
}

impl Capabilities {
    /// What of the job's `update` blocks they do not suffice for.
    pub(crate) fn check(&self, job: &Job) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (position, group) in job.groups.iter().enumerate() {
            let mut refuse = |field: &str, message: &str| {
                problems.push(Problem::new(format!("TaskGroups[{position}].Update.{field}"), message));
            };
            let analysis = group.update.steps.iter().position(|it| matches!(it, Step::Analysis(_)));
            if let Some(step) = analysis.filter(|_| !self.analyzer) {
                refuse(
                    &format!("Steps[{step}].Analysis"),
                    &format!("nothing can answer this analysis: {NO_ANALYZER}"),
                );
            }
            if group.update.waves.is_some() && !self.scheduler {
                refuse("Wave", "waves need the built-in scheduler, which is not enabled");
            }
        }
        problems
    }
}

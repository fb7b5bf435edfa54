//! What the threads that tend templates take from the tracker, and tell it.

use std::mem::take;

use super::{Stage, StartMode, TemplateMemory, TrackedAllocation, Tracker};
use crate::control::AT_ONCE;
use crate::model::{Assignment, Timestamp};

impl Tracker {
    /// What is needed to tend the templates of an allocation that has not ended, and whether there has been a
    /// call to start since they were last borrowed.
    pub(in super::super) fn borrow_templates(
        &mut self,
        name: &str,
    ) -> Option<(Assignment, StartMode, TemplateMemory, bool)> {
        let tracked = self.allocations.get_mut(name)?;
        let (memory, is_stale) = (take(&mut tracked.templates), take(&mut tracked.is_renewed));
        Some((tracked.assignment.clone(), tracked.start_mode(), memory, is_stale))
            .filter(|it| it.1 != StartMode::Nothing)
    }

    pub(in super::super) fn return_templates(&mut self, name: &str, memory: TemplateMemory) {
        if let Some(tracked) =
            self.allocations.get_mut(name).filter(|it| it.start_mode() != StartMode::Nothing)
        {
            tracked.templates = memory;
        }
    }

    /// Gives the task at this position a message, or takes it away.
    pub(in super::super) fn note(&mut self, name: &str, task: usize, message: String) {
        let Some(tracked) = self.allocations.get_mut(name) else { return };
        tracked.note(task, message);
        // A look at a pod that the watch has yet to show would cost a request.
        if matches!(tracked.stage, Stage::Starting) || self.pods.contains_key(name) {
            self.due.set(name.into(), AT_ONCE);
        }
    }

    /// Says why the allocation's templates have to wait, in a notice and to its pending tasks. An empty cause
    /// takes that back.
    pub(in super::super) fn hold_up(&mut self, name: &str, cause: &str, now: Timestamp) {
        for task in self.allocations.get(name).map(TrackedAllocation::pending_tasks).unwrap_or_default() {
            self.note(name, task, cause.into());
        }
        if !cause.is_empty() {
            self.note_trouble(format!("the templates of the pod {name:?} have to wait: {cause}"), now);
        }
    }
}

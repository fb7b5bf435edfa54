//! Which slots a job wants. This is where the types of job differ.

use super::pass::Pass;
use super::surplus;
use crate::model::job::{Group, JobType};

impl<'a> Pass<'a> {
    /// Stops the holders whose slots the job does not want, and returns how many slots it wants that
    /// nothing holds. `group` is none if the job is stopped or no longer has it.
    pub(super) fn match_slots(&mut self, group: Option<&Group>) -> u32 {
        match self.job.version.job_type() {
            JobType::Service => self.match_count(group.map_or(0, |group| group.count)),
        }
    }

    /// A service wants `count` slots, on any machines. Canaries that await promotion come on top.
    fn match_count(&mut self, count: u32) -> u32 {
        let regular = self.index.holders - self.changes.stop - self.count_canaries();
        let promoted = self.job.deployment.filter(|_| self.progress.is_some_and(|it| it.promoted));
        let mut candidates = surplus::candidates(self.job.store, self.index, promoted.map(|it| it.id));
        let mut surplus = regular.saturating_sub(count);
        while surplus > 0
            && let Some(allocation) = candidates.next()
        {
            if !self.is_unpromoted_canary(allocation) && !self.gone.contains(&allocation.id) {
                self.stop(allocation);
                surplus -= 1;
            }
        }
        count.saturating_sub(regular)
    }
}

//! No launch and no token gives two children, and a parent counts those that it has.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::{Children, Index, JobId, JobStatus, JobSummary};

use super::Checker;
use crate::simulator::job_types::{PERIOD, TOKEN};

#[derive(Default)]
pub struct Launches {
    /// The periods of the calendar in which each parent has launched.
    periods: BTreeSet<(Index, u64)>,
    /// How many launches an operator has asked of each, that no child is put down to yet.
    pub forced: BTreeMap<JobId, u32>,
}

impl Launches {
    /// The calendar comes round again. A child that is still kept has its id, so that is not launched twice.
    pub fn note_clock_set_back(&mut self) {
        self.periods.clear();
    }
}

impl Checker {
    fn children_of<'a>(&'a self, parent: &'a JobId) -> impl Iterator<Item = &'a JobSummary> {
        self.state.jobs.values().filter(move |it| it.parent.as_ref() == Some(parent))
    }

    pub(super) fn token(&self, child: &JobSummary) -> Option<&String> {
        self.spec(child, child.version).meta.get(TOKEN).filter(|it| !it.is_empty())
    }

    pub(super) fn check_children(&mut self) {
        let (mut launches, mut happened) = (std::mem::take(&mut self.launches), Vec::new());
        for (was, child) in self.state.jobs.written() {
            let is_new = was.is_none_or(|was| was.create_index != child.create_index);
            let Some(parent) = child.parent.as_ref().filter(|_| is_new) else { continue };
            if let Some((_, time)) = child.id.id.rsplit_once("/periodic-") {
                self.check_launch(&mut launches, parent, child, time.parse().unwrap());
                happened.push("periodic launches");
            } else if let Some(token) = self.token(child) {
                let sharers = self.children_of(parent).filter(|it| self.token(it) == Some(token));
                assert!(sharers.count() == 1, "the token {token} gives a second child, {}", child.id);
                happened.push("dispatches with a token");
            }
        }
        self.launches = launches;
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// A child that the schedule does not explain must have been asked for.
    fn check_launch(&self, launches: &mut Launches, parent: &JobId, child: &JobSummary, second: u64) {
        let Some(job) = self.state.jobs.get(parent) else { return };
        let prohibits =
            |job: &JobSummary| self.spec(job, job.version).periodic().is_some_and(|it| it.prohibit_overlap);
        let stays_live = |it: &JobSummary| {
            self.state.jobs.either(&it.id).filter(|it| it.status == JobStatus::Running).count() == 2
        };
        let overlaps =
            self.state.jobs.either(parent).all(prohibits) && self.children_of(parent).any(stays_live);
        if overlaps || !launches.periods.insert((job.create_index, second / PERIOD.as_secs())) {
            let forced = launches.forced.entry(parent.clone()).or_default();
            *forced =
                forced.checked_sub(1).unwrap_or_else(|| panic!("nothing was due to launch {}", child.id));
        }
    }

    pub(super) fn check_family(&self, job: &JobSummary) {
        let count = |status| self.children_of(&job.id).filter(|it| it.status == status).count() as u32;
        let Children { pending, running, dead, .. } = job.children;
        let expected = [JobStatus::Pending, JobStatus::Running, JobStatus::Dead].map(count);
        assert_eq!([pending, running, dead], expected, "the children of job {}", job.id);
    }
}

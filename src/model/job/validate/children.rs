//! Checks the blocks with which a job has children: `periodic`, `parameterized` and `dispatch_payload`.

use std::collections::BTreeSet;

use super::{Checker, is_unprintable, quoted};
use crate::model::job::kept::Place;
use crate::model::job::periodic::{expression, time_zone};
use crate::model::job::{Job, Parameterized, Periodic, Task};

const MAX_CRONS: usize = 64;
const MAX_META_KEYS: usize = 1024;

impl Checker {
    pub(super) fn children(&mut self, job: &Job) {
        if let Some(periodic) = self.block(Place::Job, &job.extra, "Periodic") {
            self.within("Periodic", |checker| checker.periodic(&periodic));
        }
        if let Some(parameterized) = self.block(Place::Job, &job.extra, "ParameterizedJob") {
            self.within("ParameterizedJob", |checker| checker.parameterized(&parameterized));
        }
    }

    fn periodic(&mut self, periodic: &Periodic) {
        match (periodic.cron.is_empty(), periodic.crons.len()) {
            (true, 0) if !periodic.enabled => {}
            (true, 0) => self.fail("", "A periodic job needs crons"),
            (false, 0) => self.cron("Spec", &periodic.cron),
            (false, _) => self.fail("Spec", "Give either cron or crons, not both"),
            (true, 1..=MAX_CRONS) => {
                self.each("Specs", &periodic.crons, |checker, text| checker.cron("", text))
            }
            (true, _) => self.fail("Specs", format!("Job has more than the limit of {MAX_CRONS} crons")),
        }
        if !matches!(periodic.spec_type.as_str(), "" | "cron") {
            self.fail("SpecType", format!("Unknown periodic type {}; use cron", quoted(&periodic.spec_type)));
        }
        if let Err(cause) = time_zone(&periodic.time_zone) {
            self.fail("TimeZone", cause);
        }
    }

    fn cron(&mut self, field: &str, text: &str) {
        if let Err(cause) = expression(text) {
            self.fail(field, cause);
        }
    }

    fn parameterized(&mut self, block: &Parameterized) {
        if block.meta_required.len() + block.meta_optional.len() > MAX_META_KEYS {
            return self.fail("", format!("Job takes more than the limit of {MAX_META_KEYS} keys of meta"));
        }
        let required = BTreeSet::from_iter(&block.meta_required);
        for key in block.meta_optional.iter().filter(|key| required.contains(key)) {
            self.fail("MetaOptional", format!("The meta key {} is both required and optional", quoted(key)));
        }
    }

    pub(super) fn payload_file(&mut self, task: &Task) {
        let Some(file) = task.payload_file() else { return };
        let is_name = |part: &str| !matches!(part, "" | "." | "..");
        if !file.trim_start_matches("./").split('/').all(is_name) || file.contains(is_unprintable) {
            let rule = "must name a file inside the task's local directory";
            self.fail("DispatchPayload.File", format!("The dispatch payload's file {} {rule}", quoted(file)));
        }
    }
}

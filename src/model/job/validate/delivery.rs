//! Checks surge, percentages, steps, waves and the order of groups.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, MAX_COUNT, go_duration, quoted};
use crate::model::job::{Analysis, Group, Job, Operand, Step, Update, Waves};

/// The most steps in an `update` block.
const MAX_STEPS: usize = 100;
/// The most names in `after`, and values in a wave's `order`.
const MAX_LISTED: usize = 100;

pub(crate) fn percent_complaint(got: impl std::fmt::Display) -> String {
    format!("A percentage must be a whole number from 1 to 100; got {got}")
}

impl Checker {
    pub(super) fn delivery(&mut self, update: &Update) {
        for (field, percent, has_number) in [
            ("MaxParallel", update.max_parallel_percent, update.max_parallel > 1),
            ("MaxSurge", update.max_surge_percent, update.max_surge > 0),
            ("Canary", update.canary_percent, update.canary > 0),
        ] {
            if percent > 100 {
                self.fail(&format!("{field}Percent"), percent_complaint(percent));
            } else if percent > 0 && has_number {
                self.fail(field, format!("{field} is set both as a number and as a percentage"));
            }
        }
        if update.max_surge > MAX_COUNT {
            self.fail(
                "MaxSurge",
                format!("Max surge {} is above the limit of {MAX_COUNT}", update.max_surge),
            );
        }
        let stages = [("Steps", "step", !update.steps.is_empty()), ("Wave", "wave", update.waves.is_some())];
        let others = [
            ("MaxSurge", "max_surge", update.max_surge > 0),
            ("MaxSurgePercent", "max_surge", update.max_surge_percent > 0),
            ("After", "after", !update.after.is_empty()),
        ];
        for (field, word, _) in stages.into_iter().chain(others).filter(|it| it.2 && update.is_unpaced()) {
            self.fail(
                field,
                format!("{word} contradicts max_parallel = 0, which replaces everything at once"),
            );
        }
        for (field, word, _) in stages.into_iter().filter(|it| it.2 && update.has_canaries()) {
            let advice = "begin with a step for a small percent and one for an approval";
            self.fail(field, format!("{word} cannot be combined with canary: {advice}"));
        }
        self.steps(update);
        if let Some(waves) = &update.waves {
            self.within("Wave", |checker| checker.waves(waves));
        }
    }

    fn steps(&mut self, update: &Update) {
        if update.steps.len() > MAX_STEPS {
            return self.fail("Steps", format!("Update has more than the limit of {MAX_STEPS} steps"));
        }
        let mut reached = 0;
        self.each("Steps", &update.steps, |checker, step| match step {
            Step::Percent(percent) if !(1..=100).contains(percent) => {
                checker.fail("Percent", percent_complaint(percent));
            }
            Step::Percent(percent) if *percent <= reached => {
                checker.fail("Percent", format!("Steps must rise: {percent}% comes after {reached}%"));
            }
            Step::Percent(percent) => reached = *percent,
            Step::Bake(time) if time.is_zero() => checker.fail("Bake", "Bake must be greater than zero: 0s"),
            Step::Bake(_) | Step::Approval => {}
            Step::Analysis(analysis) => checker.within("Analysis", |checker| {
                if reached == 0 {
                    checker.fail("", "An analysis needs a percent step before it, or nothing new runs yet");
                }
                checker.analysis(analysis, update);
            }),
        });
    }

    fn analysis(&mut self, analysis: &Analysis, update: &Update) {
        if analysis.name.is_empty() {
            self.fail("Name", "Missing analysis name");
        }
        self.label("Name", "Analysis name", &analysis.name);
        if analysis.args.iter().any(|(key, value)| key.contains('\0') || value.contains('\0')) {
            self.fail("Args", "Analysis args contain a NUL character");
        }
        for (field, time) in [("Interval", analysis.interval), ("Timeout", analysis.timeout)] {
            if time.is_zero() {
                self.fail(field, format!("{field} must be greater than zero: 0s"));
            }
        }
        if analysis.passes == 0 {
            self.fail("Passes", "An analysis needs at least one pass");
        }
        let (round, deadline) =
            (analysis.interval.saturating_add(analysis.timeout), update.progress_deadline);
        if !deadline.is_zero() && round >= deadline {
            let rule = "An analysis's interval and timeout together must be less than the progress deadline";
            self.fail("Interval", format!("{rule}: {} >= {}", go_duration(round), go_duration(deadline)));
        }
    }

    fn waves(&mut self, waves: &Waves) {
        self.label("Attribute", "Wave attribute", &waves.attribute);
        if matches!(Operand::new(&waves.attribute), Operand::Literal(_)) {
            let got = quoted(&waves.attribute);
            self.fail(
                "Attribute",
                format!("Wave attribute must be a reference such as ${{attr.zone}}; got {got}"),
            );
        }
        self.list("Order", &waves.order);
    }

    /// Checks that names are few and distinct, and says whether they are few.
    fn list(&mut self, field: &str, names: &[String]) -> bool {
        if names.len() > MAX_LISTED {
            self.fail(field, format!("{field} has more than the limit of {MAX_LISTED} names"));
            return false;
        }
        let mut seen = BTreeSet::new();
        for name in names.iter().filter(|name| !seen.insert(*name)) {
            self.fail(field, format!("{field} has {} twice", quoted(name)));
        }
        true
    }

    pub(super) fn order_of_groups(&mut self, job: &Job) {
        if job.groups.iter().all(|it| it.update.after.is_empty()) {
            return;
        }
        let groups: BTreeMap<&str, &Group> = job.groups.iter().map(|it| (it.name.as_str(), it)).collect();
        let before = self.problems.len();
        self.each("TaskGroups", &job.groups, |checker, group| {
            checker.within("Update", |checker| checker.after(&group.update.after, &groups));
        });
        if self.problems.len() > before || groups.len() < job.groups.len() {
            return;
        }
        let free: BTreeSet<&String> = job.groups_in_order().into_iter().map(|it| &it.name).collect();
        // Each group that is held up follows another such, so this walk runs into a cycle.
        let mut next = job.groups.iter().map(|it| &it.name).find(|name| !free.contains(name));
        let mut walk: Vec<&String> = Vec::new();
        while let Some(name) = next.filter(|name| !walk.contains(name)) {
            walk.push(name);
            next =
                groups.get(name.as_str()).and_then(|it| it.update.after.iter().find(|it| !free.contains(it)));
        }
        let Some(position) = job.groups.iter().position(|it| Some(&it.name) == next) else { return };
        let cycle = walk.into_iter().skip_while(|name| Some(*name) != next).chain(next);
        let cycle = Vec::from_iter(cycle.take(20).map(|name| quoted(name))).join(" after ");
        self.fail(
            &format!("TaskGroups[{position}].Update.After"),
            format!("Groups wait in a cycle: {cycle}"),
        );
    }

    fn after(&mut self, names: &[String], groups: &BTreeMap<&str, &Group>) {
        if !self.list("After", names) {
            return;
        }
        for name in names {
            let complaint = match groups.get(name.as_str()) {
                None => "which the job does not have",
                Some(group) if group.update.is_unpaced() => {
                    "whose max_parallel = 0 keeps it out of deployments"
                }
                Some(_) => continue,
            };
            self.fail("After", format!("After names group {}, {complaint}", quoted(name)));
        }
    }
}

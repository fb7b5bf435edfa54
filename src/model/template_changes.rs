//! When a running task's changed templates are rewritten, and what follows.

use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use super::Timestamp;
use super::job::{ChangeMode, Template};

/// Tells one text from another without holding it.
pub(crate) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// What is done to a task that goes on running.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reaction {
    /// It gets the signal of this name.
    Signal(String),
    /// The `change_script` of this template runs.
    Script(usize),
}

/// The changes that one running task has yet to get. Templates go by their place in the task's list.
///
/// After each rendering, call `observe` for every file. Then, and at the `deadline`, write the files that
/// `settled` names, tell `rewritten`, and do what `take_due` gives. A task that starts again gets a new one.
#[derive(Clone, Default)]
pub(crate) struct TemplateChanges {
    unsettled: BTreeMap<usize, Change>,
    planned: BTreeMap<Reaction, Timestamp>,
}

#[derive(Clone)]
struct Change {
    digest: String,
    /// When `wait.min` ends for this text.
    quiet_at: Timestamp,
    /// When `wait.max` ends for the first text that differed.
    latest: Timestamp,
}

impl Change {
    fn due(&self) -> Timestamp {
        self.quiet_at.min(self.latest)
    }
}

impl TemplateChanges {
    /// Notes that the template `at` now gives the text with the [`digest`] `rendered`, while the task has `present`.
    pub(crate) fn observe(
        &mut self,
        (at, template): (usize, &Template),
        present: &str,
        rendered: &str,
        now: Timestamp,
    ) {
        if template.once || rendered == present {
            return self.forget(at);
        }
        let known = self.unsettled.get(&at);
        if known.is_some_and(|change| change.digest == rendered) {
            return;
        }
        let latest = known.map_or(now + template.wait.max.max(template.wait.min), |change| change.latest);
        let change = Change { digest: rendered.into(), quiet_at: now + template.wait.min, latest };
        self.unsettled.insert(at, change);
    }

    /// Drops the change of a template that gives no text any more. The task keeps its file.
    pub(crate) fn forget(&mut self, at: usize) {
        self.unsettled.remove(&at);
    }

    /// The templates whose files are to be rewritten now.
    pub(crate) fn settled(&self, now: Timestamp) -> Vec<usize> {
        self.unsettled.iter().filter(|(_, change)| change.due() <= now).map(|(at, _)| *at).collect()
    }

    /// Plans what follows the rewriting of the `written` ones, and says whether the task must restart.
    #[must_use]
    pub(crate) fn rewritten(
        &mut self,
        templates: &[Template],
        written: &[usize],
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> bool {
        let mut must_restart = false;
        // One share for all, so that templates with the same splay act together.
        let share = random.f64();
        for (at, template) in written.iter().filter_map(|&at| Some((at, templates.get(at)?))) {
            self.forget(at);
            let reaction = match template.change_mode {
                ChangeMode::Signal => Reaction::Signal(template.change_signal.to_ascii_uppercase()),
                ChangeMode::Script => Reaction::Script(at),
                mode => {
                    must_restart |= mode == ChangeMode::Restart;
                    continue;
                }
            };
            let due = now + template.splay.mul_f64(share);
            self.planned.entry(reaction).and_modify(|planned| *planned = due.min(*planned)).or_insert(due);
        }
        if must_restart {
            self.planned.clear();
        }
        must_restart
    }

    /// The signals and scripts whose time has come. Each is given once.
    pub(crate) fn take_due(&mut self, now: Timestamp) -> Vec<Reaction> {
        self.planned.extract_if(.., |_, due| *due <= now).map(|(reaction, _)| reaction).collect()
    }

    /// Whether a signal or a script has yet to follow a rewriting.
    pub(crate) fn has_planned(&self) -> bool {
        !self.planned.is_empty()
    }

    /// When a file is next to be rewritten.
    pub(crate) fn next_rewrite(&self) -> Option<Timestamp> {
        self.unsettled.values().map(Change::due).min()
    }

    /// When a signal or a script is next due.
    pub(crate) fn next_reaction(&self) -> Option<Timestamp> {
        self.planned.values().copied().min()
    }

    /// The earlier of the two.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.next_rewrite().into_iter().chain(self.next_reaction()).min()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(second: u64) -> Timestamp {
        Timestamp::default() + Duration::from_secs(second)
    }

    #[test]
    fn a_change_waits_for_quiet_but_not_for_ever() {
        let (mut changes, template) = (TemplateChanges::default(), Template::default());
        let mut observe = |rendered: &str, second| {
            changes.observe((0, &template), "old", rendered, at(second));
            changes.deadline()
        };
        assert_eq!(observe("old", 0), None);
        assert_eq!([observe("a", 1), observe("a", 3), observe("b", 4)], [6, 6, 9].map(|it| Some(at(it))));
        assert_eq!(observe("old", 5), None);
        let last = (10..250).map(|second| observe(&second.to_string(), second)).last();
        assert_eq!(last, Some(Some(at(250))));
        assert_eq!([changes.settled(at(249)), changes.settled(at(250))], [vec![], vec![0]]);

        changes.observe((0, &Template { once: true, ..template }), "old", "new", at(0));
        assert_eq!(changes.deadline(), None);
    }

    #[test]
    fn one_restart_supersedes_signals_and_scripts() {
        use ChangeMode::*;
        let templates = [Signal, Signal, Script, Noop, Restart]
            .map(|change_mode| Template { change_mode, ..Template::default() });
        let (mut changes, random) = (TemplateChanges::default(), &mut fastrand::Rng::with_seed(1));
        assert!(!changes.rewritten(&templates, &[0, 1, 2, 3], at(10), random));
        assert_eq!(changes.take_due(at(10)), []);
        assert_eq!(changes.take_due(at(15)), [Reaction::Signal("SIGHUP".into()), Reaction::Script(2)]);
        assert_eq!(changes.deadline(), None);

        assert!(!changes.rewritten(&templates, &[0], at(20), random));
        assert!(changes.rewritten(&templates, &[2, 4], at(20), random));
        assert_eq!(changes.deadline(), None);
    }
}

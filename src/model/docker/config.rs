//! Reading the `config` of a `docker` task.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::rc::Rc;

use serde_json::Value;

use crate::model::job::MAX_PROBLEMS;
use crate::model::text::quoted;

/// Which references may still be in a text. What they stand for is checked when the task starts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Unknowns {
    /// Those to the machine.
    pub(crate) machine: bool,
    /// Those to any variable, which a template may yet set.
    pub(crate) variables: bool,
}

impl Unknowns {
    pub(crate) fn are_in(self, text: &str) -> bool {
        let refers_to_machine = || ["${attr.", "${meta."].iter().any(|start| text.contains(start));
        (self.variables && text.contains("${")) || (self.machine && refers_to_machine())
    }
}

/// A task's `config` or a block in it, from which keys are taken one by one.
#[derive(Default)]
pub(crate) struct Config {
    /// Who reads it, as in "the Kubernetes runner".
    runner: &'static str,
    /// It starts inside the group.
    path: String,
    keys: BTreeMap<String, Value>,
    pub(crate) unknowns: Unknowns,
    /// The keys whose values have text from a template, which no message may show.
    pub(crate) confidential: BTreeSet<String>,
    /// It is a block under such a key.
    is_confidential: bool,
    /// Each with its path. A block shares them with the config that it is in.
    problems: Rc<RefCell<Vec<(String, String)>>>,
}

pub(crate) fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        // Nomad's JSON has `80.0` for 80.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The maps of a value that may be written as one, as a list of them, or as blocks.
pub(crate) fn maps(value: &Value) -> Option<Vec<BTreeMap<String, Value>>> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().map(|map| Some(map.as_object()?.clone().into_iter().collect())).collect()
}

impl Config {
    pub(crate) fn new(
        runner: &'static str,
        path: String,
        keys: BTreeMap<String, Value>,
        unknowns: Unknowns,
    ) -> Self {
        Self { runner, path, keys, unknowns, ..Self::default() }
    }

    pub(crate) fn path_of(&self, key: &str) -> String {
        format!("{}.{}", self.path, key.escape_debug())
    }

    pub(crate) fn hides(&self, key: &str) -> bool {
        self.is_confidential || self.confidential.contains(key)
    }

    pub(crate) fn fail(&self, key: &str, message: impl Into<String>) {
        let vague =
            || format!("{key} is not valid, or not allowed, with the values from the task's templates");
        self.report(key, if self.hides(key) { vague() } else { message.into() });
    }

    fn report(&self, key: &str, message: String) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            problems.push((self.path_of(key), message));
        }
    }

    pub(crate) fn unsupported(&self, what: impl Display) -> String {
        format!("{} does not support {what}", self.runner)
    }

    pub(crate) fn refuse(&self, key: &str, what: impl Display) {
        self.fail(key, self.unsupported(what));
    }

    /// Refuses `what` unless it `is_allowed` by the runner's `trust.SETTING`.
    pub(crate) fn needs_trust(&self, key: &str, what: impl Display, setting: &str, is_allowed: bool) {
        if !is_allowed {
            self.fail(key, untrusted(what, setting));
        }
    }

    pub(crate) fn is_open(&self, text: &str) -> bool {
        self.unknowns.are_in(text)
    }

    fn take<T: Default>(&mut self, key: &str, form: &str, read: impl FnOnce(&Value) -> Option<T>) -> T {
        let Some(value) = self.keys.remove(key).filter(|value| !value.is_null()) else { return T::default() };
        read(&value).unwrap_or_else(|| {
            self.fail(key, format!("{key} must be {form}"));
            T::default()
        })
    }

    pub(crate) fn text(&mut self, key: &str) -> Option<String> {
        Some(self.take(key, "a string", word)).filter(|text| !text.is_empty())
    }

    /// A word that chooses between behaviours; empty if there is none, or if it is not known yet.
    pub(crate) fn choice(&mut self, key: &str) -> String {
        self.text(key).filter(|text| !self.is_open(text)).unwrap_or_default()
    }

    pub(crate) fn texts(&mut self, key: &str) -> Vec<String> {
        self.take(key, "a list of strings", |value| value.as_array()?.iter().map(word).collect())
    }

    /// Those of the list that are known.
    pub(crate) fn known_texts(&mut self, key: &str) -> Vec<String> {
        self.texts(key).into_iter().filter(|text| !self.is_open(text)).collect()
    }

    pub(crate) fn flag(&mut self, key: &str) -> bool {
        self.take(key, "true or false", |value| word(value)?.parse().ok())
    }

    /// Zero if there is none.
    pub(crate) fn number(&mut self, key: &str) -> u64 {
        let read = |value: &Value| word(value)?.parse::<i64>().ok()?.try_into().ok();
        self.take(key, "a whole number that is not negative", read)
    }

    pub(crate) fn pairs(&mut self, key: &str) -> BTreeMap<String, String> {
        self.take(key, "a map of strings", |value| {
            maps(value)?.into_iter().flatten().map(|(name, value)| Some((name, word(&value)?))).collect()
        })
    }

    pub(crate) fn blocks(&mut self, key: &str) -> Vec<Self> {
        let all = self.take(key, "a block", maps);
        let block = |(index, keys): (usize, BTreeMap<String, Value>)| Self {
            runner: self.runner,
            path: format!("{}[{index}]", self.path_of(key)),
            confidential: BTreeSet::new(),
            is_confidential: self.hides(key),
            keys,
            unknowns: self.unknowns,
            problems: self.problems.clone(),
        };
        all.into_iter().enumerate().map(block).collect()
    }

    /// Refuses `key` for `reason`, unless its value is one that asks for nothing.
    pub(crate) fn lacks(&mut self, key: &str, reason: &str) {
        let is_empty = |value: &Value| {
            matches!(word(value).as_deref(), Some("" | "0" | "false"))
                || value.is_null()
                || maps(value).is_some_and(|all| all.iter().all(BTreeMap::is_empty))
        };
        if self.keys.remove(key).is_some_and(|value| !is_empty(&value)) {
            self.report(key, self.unsupported(format!("the config key {}; {reason}", quoted(key))));
        }
    }

    /// Refuses the keys that nothing has taken.
    pub(crate) fn refuse_rest(&mut self) {
        for key in std::mem::take(&mut self.keys).into_keys() {
            self.report(&key, self.unsupported(format!("the config key {}", quoted(&key))));
        }
    }

    /// Every problem in it and its blocks, with its path.
    pub(crate) fn finish(mut self) -> Vec<(String, String)> {
        self.refuse_rest();
        self.problems.take()
    }
}

pub(crate) fn untrusted(what: impl Display, setting: &str) -> String {
    format!("{what} reaches into the machine, which the runner's setting trust.{setting} does not allow")
}

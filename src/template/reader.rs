//! Gives templates the engine's answers, and notes what they lack and wait for.

use std::collections::{BTreeMap, BTreeSet};

use super::inputs::Inputs;
use super::limits::{Fallible, MAX_LOOKUPS};
use super::value::Value;
use crate::model::Assignment;
use crate::model::lookup::{Answers, Found, Lookup};

/// One for all of a task's templates.
pub(super) struct Reader<'a> {
    pub assignment: &'a Assignment,
    answers: &'a Answers,
    environment: BTreeMap<String, String>,
    /// What the templates with `env` have given so far.
    pub loaded: BTreeMap<String, String>,
    /// Whether one of those could not be rendered yet.
    pub lacks_loaded: bool,
    pub unanswered: BTreeSet<Lookup>,
    pub missing: Vec<String>,
    pub inputs: Inputs,

    /// The running template's text and destination.
    source: &'a str,
    destination: &'a str,
    /// Whether it met an unknown value, so that neither its text nor its failure counts.
    pub is_incomplete: bool,
    /// Whether it left out a block that may have changed what it does since.
    pub is_guessing: bool,
    /// Whether it has seen the value of a variable or secret.
    has_seen_value: bool,
}

impl<'a> Reader<'a> {
    pub fn new(
        assignment: &'a Assignment,
        answers: &'a Answers,
        environment: BTreeMap<String, String>,
    ) -> Self {
        Self {
            assignment,
            answers,
            environment,
            loaded: BTreeMap::new(),
            lacks_loaded: false,
            unanswered: BTreeSet::new(),
            missing: Vec::new(),
            inputs: Inputs::default(),
            source: "",
            destination: "",
            is_incomplete: false,
            is_guessing: false,
            has_seen_value: false,
        }
    }

    pub fn begin(&mut self, source: &'a str, destination: &'a str) {
        (self.source, self.destination) = (source, destination);
        (self.is_incomplete, self.is_guessing, self.has_seen_value) = (false, false, false);
        self.inputs.begin();
    }

    /// None if there is no answer yet.
    pub fn ask(&mut self, lookup: Lookup) -> Fallible<Option<&'a Found>> {
        // A vault may refuse a wrong guess, or issue something for it.
        if self.is_guessing && matches!(lookup, Lookup::Secret(..)) {
            return Ok(None);
        }
        let found = self.answers.get(&lookup);
        self.has_seen_value |= matches!(found, Some(Found::Variable(Some(_)) | Found::Secret(Some(_))));
        if found.is_some() && !self.inputs.lookups.contains(&lookup) {
            self.inputs.lookups.insert(lookup);
        } else if found.is_none() && !self.unanswered.contains(&lookup) {
            if self.answers.len() + self.unanswered.len() >= MAX_LOOKUPS {
                return Err(format!("the task's templates read more than the limit of {MAX_LOOKUPS} things"));
            }
            self.unanswered.insert(lookup);
        }
        self.is_incomplete |= found.is_none();
        Ok(found)
    }

    /// Has the template wait for `what`, such as "the variable", at `path`.
    pub fn wait_for(&mut self, what: &str, path: &str) -> Value {
        self.is_incomplete = true;
        if !self.is_guessing && self.missing.len() < 100 {
            // A path that was computed from a value would show that value.
            let name = if self.has_seen_value && !self.source.contains(path) {
                format!("{what} whose path the template {:?} computes", self.destination)
            } else {
                format!("{what} {path:?}")
            };
            if !self.missing.contains(&name) {
                self.missing.push(name);
            }
        }
        Value::Unknown
    }

    pub fn source_bytes(&self) -> usize {
        self.source.len()
    }

    /// One of the task's variables, or an attribute of its machine; nil if there is none.
    pub fn env(&mut self, name: &str) -> Value {
        let Assignment { profile, allocation, job, .. } = self.assignment;
        let of_machine = || match name {
            "node.region" => Some(job.region.as_str()),
            _ => profile.lookup(&allocation.machine, name),
        };
        // A port's label may have a dash.
        let by_label =
            || name.starts_with("NOMAD_").then(|| self.environment.get(&name.replace('-', "_")))?;
        if let Some(text) =
            self.environment.get(name).or_else(by_label).map(String::as_str).or_else(of_machine)
        {
            if !self.inputs.variables.contains_key(name) {
                self.inputs.variables.insert(name.into(), text.into());
            }
            return text.into();
        }
        if self.lacks_loaded && !["NOMAD_", "node.", "attr.", "meta."].iter().any(|it| name.starts_with(it)) {
            self.is_incomplete = true;
            return Value::Unknown;
        }
        self.has_seen_value |= self.loaded.contains_key(name);
        self.inputs.reads_loaded = true;
        self.loaded.get(name).map_or(Value::Nil, Value::from)
    }
}

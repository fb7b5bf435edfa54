//! A digest of what a template has read, apart from secrets: see [`RenderedFile::inputs`](crate::RenderedFile::inputs).

use std::collections::{BTreeMap, BTreeSet};

use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::template_changes::digest;

/// One for all of a task's templates.
#[derive(Default)]
pub(super) struct Inputs {
    /// What the running template has read: of the fleet, of the task's own variables, and of those that templates load.
    pub lookups: BTreeSet<Lookup>,
    pub variables: BTreeMap<String, String>,
    pub reads_loaded: bool,
    /// For each template with `env` so far, its inputs, or the digest of its text if that has no secret.
    loaded: Vec<String>,
    has_loaded_secret: bool,
}

impl Inputs {
    pub fn begin(&mut self) {
        (self.lookups, self.variables, self.reads_loaded) = Default::default();
    }

    /// Those of the running template, or nothing if no secret can be in its text.
    pub fn digest(&self, source: &str, answers: &Answers) -> String {
        if !(self.lookups.iter().any(Lookup::is_secret) || (self.reads_loaded && self.has_loaded_secret)) {
            return String::new();
        }
        let values = self.lookups.iter().filter(|it| !it.is_secret()).map(|lookup| {
            let mut found = answers.get(lookup).cloned();
            // No template sees these, and no change of theirs has it rendered again.
            if let Some(Found::Service(instances)) = &mut found {
                instances.iter_mut().for_each(|it| it.checks.clear());
            }
            (lookup, found)
        });
        let loaded = self.reads_loaded.then_some(&self.loaded);
        digest(
            &serde_json::to_string(&(source, Vec::from_iter(values), &self.variables, loaded))
                .unwrap_or_default(),
        )
    }

    pub fn note_loaded(&mut self, inputs: &str, text: &str) {
        self.has_loaded_secret |= !inputs.is_empty();
        self.loaded.push(if inputs.is_empty() { digest(text) } else { inputs.into() });
    }
}

//! What a provider makes of constraints: validation, and merging with a fallback.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ConstraintKey, MachineConstraints, Value, parse};
use crate::model::{Error, Result};

/// What a provider supports. The default accepts everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConstraintRules {
    /// Keys that it ignores. They are reported, not refused.
    pub unsupported: BTreeSet<ConstraintKey>,
    /// The only values that a key, or each item of a list, may have.
    pub vocabularies: BTreeMap<ConstraintKey, Vec<String>>,
    /// Pairs of keys that may not both have a value, in either order.
    pub conflicts: Vec<(ConstraintKey, ConstraintKey)>,
    /// The last fallback for every machine that is not a controller.
    pub defaults: MachineConstraints,
}

impl ConstraintRules {
    /// Checks `constraints`, and returns those of its keys that are unsupported.
    pub fn validate(&self, constraints: &MachineConstraints) -> Result<Vec<ConstraintKey>> {
        let has_value = |key| constraints.0.get(key).is_some_and(|value| *value != Value::Blank);
        let overlaps = self.conflicts.iter().filter(|(a, b)| has_value(a) && has_value(b));
        let first = overlaps.map(|(a, b)| (a.as_str().min(b.as_str()), a.as_str().max(b.as_str()))).min();
        if let Some((a, b)) = first {
            return Err(Error::Invalid(format!("ambiguous constraints: {a:?} overlaps with {b:?}")));
        }
        for (&key, value) in &constraints.0 {
            self.check_vocabulary(key, value)?;
        }
        Ok(constraints.0.keys().copied().filter(|key| self.unsupported.contains(key)).collect())
    }

    /// Validates both sides, then adds to `constraints` each key of `fallback` that is neither set
    /// nor in conflict with one that has a value. Lists are never combined.
    pub fn merge(
        &self,
        constraints: &MachineConstraints,
        fallback: &MachineConstraints,
    ) -> Result<MachineConstraints> {
        self.validate(fallback)?;
        self.validate(constraints)?;
        let mut merged = constraints.clone();
        for (&key, value) in &fallback.0 {
            let mut given = constraints.0.iter().filter(|(_, value)| **value != Value::Blank);
            if !given.any(|(&other, _)| self.conflict(key, other)) {
                merged.0.entry(key).or_insert_with(|| value.clone());
            }
        }
        Ok(merged)
    }

    fn conflict(&self, a: ConstraintKey, b: ConstraintKey) -> bool {
        self.conflicts.contains(&(a, b)) || self.conflicts.contains(&(b, a))
    }

    fn check_vocabulary(&self, key: ConstraintKey, value: &Value) -> Result<()> {
        let Some(valid) = self.vocabularies.get(&key) else { return Ok(()) };
        // Sizes and flags have several spellings, so the words are compared as values.
        let same = |word: &String| parse::value(key, word).is_ok_and(|word| word.as_ref() == Some(value));
        let wrong = match value {
            Value::Blank => None,
            Value::List(items) => items.iter().find(|item| !valid.contains(item)).cloned(),
            _ => (!valid.iter().any(same)).then(|| value.to_string()),
        };
        wrong.map_or(Ok(()), |wrong| {
            let valid = valid.join(" ");
            Err(Error::Invalid(format!(
                "invalid constraint value: {key}={wrong}\nvalid values are: [{valid}]"
            )))
        })
    }
}

//! What the `update` block has beyond Nomad's: steps, analysis, waves and the order of groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::{Constraint, Group, Job};
use crate::model::is_default;
use crate::model::time::nanos;

/// One step of a rollout. After the last one, the rest of the group rolls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "PascalCase", try_from = "WrittenStep")]
#[non_exhaustive]
pub enum Step {
    /// Brings this share of the count, rounded up, to the new version, and asks for as much of the traffic.
    Percent(u32),
    /// Waits this long.
    Bake(
        #[serde(serialize_with = "nanos::serialize")]
        #[cfg_attr(test, schemars(with = "u64"))]
        Duration,
    ),
    /// Asks the host's [`Analyzer`](crate::Analyzer).
    Analysis(Analysis),
    /// Waits for a promotion.
    #[serde(serialize_with = "flag")]
    #[cfg_attr(test, schemars(with = "bool"))]
    Approval,
}

impl Step {
    pub(crate) const ONE_SETTING: &str =
        "A step takes exactly one of percent, bake, analysis and approval = true";
}

/// An approval is `{"Approval": true}`, so that every step is an object.
fn flag<S: Serializer>(to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(true)
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
struct WrittenStep {
    percent: Option<u32>,
    bake: Option<u64>,
    analysis: Option<Analysis>,
    approval: bool,
}

impl TryFrom<WrittenStep> for Step {
    type Error = &'static str;

    fn try_from(it: WrittenStep) -> Result<Self, Self::Error> {
        match (it.percent, it.bake, it.analysis, it.approval) {
            (Some(percent), None, None, false) => Ok(Self::Percent(percent)),
            (None, Some(nanos), None, false) => Ok(Self::Bake(Duration::from_nanos(nanos))),
            (None, None, Some(analysis), false) => Ok(Self::Analysis(analysis)),
            (None, None, None, true) => Ok(Self::Approval),
            _ => Err(Self::ONE_SETTING),
        }
    }
}

/// What a step asks the host's [`Analyzer`](crate::Analyzer), and how it counts the answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Analysis {
    /// Tells the analyzer what to measure.
    pub name: String,
    /// Passed to the analyzer.
    #[serde(skip_serializing_if = "is_default")]
    pub args: BTreeMap<String, String>,
    /// The wait before each question; 1 minute by default.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub interval: Duration,
    /// How long an answer may take before it counts as an error; 30 seconds by default.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub timeout: Duration,
    /// How many passes end the step; 1 by default.
    pub passes: u32,
    /// How many failures it bears; none by default.
    pub max_failures: u32,
    /// How many errors it bears; 2 by default.
    pub max_errors: u32,
}

impl Default for Analysis {
    fn default() -> Self {
        Self::new("")
    }
}

impl Analysis {
    /// The analysis `name`, with the default settings.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            args: BTreeMap::new(),
            interval: Duration::from_secs(60),
            timeout: Duration::from_secs(30),
            passes: 1,
            max_failures: 0,
            max_errors: 2,
        }
    }
}

/// Rolls a group out on the machines with one value of an attribute at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Waves {
    /// A reference to the attribute; `${attr.zone}` by default.
    pub attribute: String,
    /// The values that go first. The others follow alphabetically, and machines without one last.
    #[serde(skip_serializing_if = "is_default")]
    pub order: Vec<String>,
    /// The wait between two waves.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub bake: Duration,
}

impl Default for Waves {
    fn default() -> Self {
        Self::new("${attr.zone}")
    }
}

impl Waves {
    /// Waves by `attribute`, in alphabetical order and without a bake.
    pub fn new(attribute: impl Into<String>) -> Self {
        Self { attribute: attribute.into(), order: Vec::new(), bake: Duration::ZERO }
    }

    /// Waves go in the order of this, and then of their values.
    pub(crate) fn rank(&self, value: Option<&str>) -> u32 {
        let listed = |value| self.order.iter().position(|it| it == value).unwrap_or(self.order.len());
        value.map_or(u32::MAX, |value| listed(value) as u32)
    }

    /// What the machines of the wave `value` meet.
    pub(crate) fn constraint(&self, value: Option<&str>) -> Constraint {
        let (operator, value) = match value {
            None => ("is_not_set", String::new()),
            // As it is, it would be read as a reference.
            Some(value) if value.starts_with("${") => ("regexp", format!("^{}$", regex::escape(value))),
            Some(value) => ("=", value.into()),
        };
        Constraint::new(&self.attribute, operator, value)
    }
}

/// `percent` of `count`, rounded up.
pub(crate) fn share(count: u32, percent: u32) -> u32 {
    (u64::from(count) * u64::from(percent.min(100))).div_ceil(100) as u32
}

impl Group {
    /// How many allocations are replaced at once, or zero for all and no deployment. A percentage is
    /// rounded down, to at least one.
    pub fn max_parallel(&self) -> u32 {
        match self.update.max_parallel_percent {
            0 => self.update.max_parallel,
            percent => (u64::from(self.count) * u64::from(percent.min(100)) / 100).max(1) as u32,
        }
    }

    /// How many replacements may run beside the allocations that they replace. A percentage is rounded up.
    pub fn max_surge(&self) -> u32 {
        self.update.max_surge.max(share(self.count, self.update.max_surge_percent))
    }

    /// How many canaries a destructive update starts with. A percentage is rounded up.
    pub fn canaries(&self) -> u32 {
        self.update.canary.max(share(self.count, self.update.canary_percent))
    }
}

impl Job {
    /// The groups, each after those that it follows and otherwise by name. Those that a cycle holds
    /// up are left out.
    pub(crate) fn groups_in_order(&self) -> Vec<&Group> {
        let mut order: Vec<&Group> = self.groups.iter().filter(|it| it.update.after.is_empty()).collect();
        order.sort_by_key(|it| &it.name);
        let mut followers: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        let mut awaited: Vec<usize> = self.groups.iter().map(|it| it.update.after.len()).collect();
        for (position, group) in self.groups.iter().enumerate() {
            for name in &group.update.after {
                followers.entry(name).or_default().push(position);
            }
        }
        let mut done = 0;
        while let Some(group) = order.get(done) {
            for position in followers.remove(group.name.as_str()).unwrap_or_default() {
                awaited[position] -= 1;
                if awaited[position] == 0 {
                    order.push(&self.groups[position]);
                }
            }
            done += 1;
        }
        order
    }

    /// The groups that `group` must wait for, by name. One that takes no part in the rollout passes
    /// on those that it follows.
    pub(crate) fn predecessors(&self, group: &Group, takes_part: impl Fn(&str) -> bool) -> Vec<String> {
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(&group.update.after));
        while let Some(name) = open.pop() {
            if seen.insert(name) && !takes_part(name) {
                open.extend(self.group(name).into_iter().flat_map(|it| &it.update.after));
            }
        }
        seen.into_iter().filter(|name| takes_part(name)).cloned().collect()
    }
}

//! Where a job may run, and where it would rather.

use serde::{Deserialize, Serialize};

/// A condition that a machine must meet.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Constraint {
    /// The left operand: a literal, or a reference such as `${attr.kernel.name}`.
    #[serde(rename = "LTarget")]
    pub attribute: String,
    /// How the operands are compared; `=` by default.
    #[serde(rename = "Operand")]
    pub operator: String,
    /// The right operand.
    #[serde(rename = "RTarget")]
    pub value: String,
}

impl Default for Constraint {
    fn default() -> Self {
        Self::new("", "=", "")
    }
}

impl Constraint {
    /// The condition `attribute operator value`.
    pub fn new(attribute: impl Into<String>, operator: impl Into<String>, value: impl Into<String>) -> Self {
        Self { attribute: attribute.into(), operator: operator.into(), value: value.into() }
    }
}

/// A condition that makes a machine more, or less, attractive.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "WrittenAffinity")]
#[non_exhaustive]
pub struct Affinity {
    /// The condition.
    #[serde(flatten)]
    pub condition: Constraint,
    /// From -100 to 100, and not zero; 50 by default.
    #[serde(rename = "Weight")]
    pub weight: i32,
}

/// Reading through `flatten` would hide unknown keys from an import, which refuses them.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct WrittenAffinity {
    #[serde(rename = "LTarget")]
    attribute: Option<String>,
    #[serde(rename = "Operand")]
    operator: Option<String>,
    #[serde(rename = "RTarget")]
    value: Option<String>,
    #[serde(rename = "Weight")]
    weight: Option<i32>,
}

impl From<WrittenAffinity> for Affinity {
    fn from(written: WrittenAffinity) -> Self {
        let Self { condition, weight } = Self::default();
        let condition = Constraint {
            attribute: written.attribute.unwrap_or(condition.attribute),
            operator: written.operator.unwrap_or(condition.operator),
            value: written.value.unwrap_or(condition.value),
        };
        Self::new(condition, written.weight.unwrap_or(weight))
    }
}

impl Default for Affinity {
    fn default() -> Self {
        Self::new(Constraint::default(), 50)
    }
}

impl Affinity {
    /// Gives machines that meet `condition` this weight.
    pub fn new(condition: Constraint, weight: i32) -> Self {
        Self { condition, weight }
    }
}

/// Spreads a group's allocations over the values of an attribute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Spread {
    /// A reference such as `${node.datacenter}`.
    pub attribute: String,
    /// From 1 to 100; 50 by default.
    pub weight: u32,
    /// The share of each value. Without targets the spread is even.
    #[serde(rename = "SpreadTarget")]
    pub targets: Vec<SpreadTarget>,
}

impl Default for Spread {
    fn default() -> Self {
        Self::new("")
    }
}

impl Spread {
    /// An even spread over `attribute`.
    pub fn new(attribute: impl Into<String>) -> Self {
        Self { attribute: attribute.into(), weight: 50, targets: Vec::new() }
    }
}

/// The share of a group that should run where the attribute has one value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct SpreadTarget {
    /// The attribute's value.
    pub value: String,
    /// Its share.
    pub percent: u32,
}

impl SpreadTarget {
    /// `percent` of the group should run at `value`.
    pub fn new(value: impl Into<String>, percent: u32) -> Self {
        Self { value: value.into(), percent }
    }
}

//! Devices such as GPUs: those that a machine has, and those that an allocation is given.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::is_default;
use super::text::{is_unprintable, quoted};

/// The most devices of one machine.
pub(crate) const MAX_DEVICES: u32 = 1024;

/// A machine's devices of one model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Device {
    /// `vendor/type/model`, such as `nvidia/gpu/A100`. The model may be left out.
    pub name: String,
    /// One for each device, by which its tasks find it. No other device of the machine has the same.
    pub ids: Vec<String>,
    /// `${device.attr.KEY}`. An amount may have a unit, as in `16 GiB`.
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}

impl Device {
    /// A whole device, in thousandths.
    pub(crate) const WHOLE: u32 = 1000;

    /// The devices of this name with these ids.
    pub fn new<S: Into<String>>(name: impl Into<String>, ids: impl IntoIterator<Item = S>) -> Self {
        Self { name: name.into(), ids: ids.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// `count` devices of this name, with the ids `0`, `1` and so on.
    pub fn numbered(name: impl Into<String>, count: u32) -> Self {
        Self::new(name, (0..count).map(|number| number.to_string()))
    }

    /// Adds an attribute.
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    /// Its vendor, type and model.
    pub(crate) fn name_parts(&self) -> [&str; 3] {
        let mut parts = self.name.splitn(3, '/');
        [(); 3].map(|()| parts.next().unwrap_or_default())
    }

    /// The same devices with ids that differ, for a machine that does not exist yet.
    pub(crate) fn renumbered(all: &[Self]) -> Vec<Self> {
        let mut numbers = 0_u32..;
        let mut ids =
            |it: &Self| numbers.by_ref().take(it.ids.len()).map(|number| number.to_string()).collect();
        all.iter().map(|it| Self { ids: ids(it), ..it.clone() }).collect()
    }

    /// Why no machine can have these.
    pub(crate) fn objection(all: &[Self]) -> Option<String> {
        if all.iter().map(|it| it.ids.len().max(1)).sum::<usize>() > MAX_DEVICES as usize {
            return Some(format!("it has more than the limit of {MAX_DEVICES} devices"));
        }
        if let Some(it) = all.iter().find(|it| !it.name.contains('/') || !is_device_name(&it.name)) {
            return Some(format!(
                "the device name {} is not vendor/type or vendor/type/model",
                quoted(&it.name)
            ));
        }
        let mut seen = BTreeSet::new();
        all.iter().flat_map(|it| &it.ids).find_map(|id| match seen.insert(id) {
            false => Some(format!("two devices have the id {}", quoted(id))),
            // Tasks get their ids as one list with commas.
            true if id.is_empty() || id.contains(|it| it == ',' || is_unprintable(it)) => {
                Some(format!("the device id {} is empty, or has a comma or a control character", quoted(id)))
            }
            true => None,
        })
    }
}

/// Whether it has one to three parts, of which only the model may hold spaces or more slashes.
pub(crate) fn is_device_name(name: &str) -> bool {
    let is_part = |(at, part): (usize, &str)| {
        !part.is_empty() && part.trim() == part && (at == 2 || !part.contains(char::is_whitespace))
    };
    name.splitn(3, '/').enumerate().all(is_part) && !name.contains(is_unprintable) && !name.ends_with('/')
}

/// A device, or a share of one, that a task of an allocation has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AssignedDevice {
    /// The task's name.
    pub task: String,
    /// The device's name on its machine.
    pub name: String,
    /// Its id there.
    pub id: String,
    /// How many thousandths of it the task has; 1000 for all.
    pub share: u32,
}

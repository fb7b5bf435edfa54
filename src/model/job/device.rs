//! The devices that a task asks for, and the conditions on them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Affinity, Condition, Constraint, Operand};
use crate::model::{Device, is_default};

/// Devices that a task needs, all of one model.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct TaskDevice {
    /// `type`, `vendor/type` or `vendor/type/model`, such as `nvidia/gpu`.
    pub name: String,
    /// How many whole devices; 1 by default.
    pub count: u32,
    /// Above zero, this many thousandths of one device, which other tasks may share.
    #[serde(skip_serializing_if = "is_default")]
    pub share: u32,
    /// What each must satisfy, by `${device.model}`, `${device.attr.KEY}` and the like.
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Vec<Constraint>,
    /// Which are preferred.
    #[serde(skip_serializing_if = "is_default")]
    pub affinities: Vec<Affinity>,
}

impl Default for TaskDevice {
    fn default() -> Self {
        Self::new("", 1)
    }
}

impl TaskDevice {
    /// `count` whole devices of this name.
    pub fn new(name: impl Into<String>, count: u32) -> Self {
        Self { name: name.into(), count, share: 0, constraints: Vec::new(), affinities: Vec::new() }
    }

    /// `share` thousandths of one device of this name.
    pub fn shared(name: impl Into<String>, share: u32) -> Self {
        Self { share, ..Self::new(name, 1) }
    }

    /// How many thousandths it takes of each of its devices.
    pub(crate) fn thousandths(&self) -> u32 {
        if self.share == 0 { Device::WHOLE } else { self.share.min(Device::WHOLE) }
    }

    /// Whether the device has its name.
    pub(crate) fn names(&self, device: &Device) -> bool {
        let [vendor, kind, _] = device.name_parts();
        match self.name.split_once('/') {
            None => self.name == kind,
            Some(wanted) => wanted == (vendor, kind) || self.name == device.name,
        }
    }
}

/// Whether a device's condition may hold this reference.
pub(super) fn is_device_reference(reference: &str) -> bool {
    matches!(reference, "device.ids" | "device.vendor" | "device.type" | "device.model")
        || reference.starts_with("device.attr.")
}

fn value_on<'a>(operand: &'a Operand, device: &'a Device, id: &'a str) -> Option<&'a str> {
    let [vendor, kind, model] = device.name_parts();
    match operand {
        Operand::Literal(text) => Some(text),
        Operand::Reference(reference) => match reference.strip_prefix("device.")? {
            "ids" => Some(id),
            "vendor" => Some(vendor),
            "type" => Some(kind),
            "model" => Some(model),
            other => device.attributes.get(other.strip_prefix("attr.")?).map(String::as_str),
        },
    }
}

/// A number with a unit, as a number of the smallest unit and that unit's name.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = text.split_at(text.find(|it: char| it.is_ascii_alphabetic())?);
    let base = ["B/s", "B", "Hz", "W"].into_iter().find(|base| unit.ends_with(base))?;
    let (prefix, step) = match unit[..unit.len() - base.len()].strip_suffix('i') {
        Some(prefix) => (prefix, 1024_f64),
        None => (&unit[..unit.len() - base.len()], 1000_f64),
    };
    let power = match prefix {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        _ => 2 + ["M", "G", "T", "P", "E"].iter().position(|it| *it == prefix)? as i32,
    };
    Some((number.trim().parse::<f64>().ok()? * step.powi(power), base))
}

impl Condition {
    /// Whether it can tell two devices of one model apart.
    pub(crate) fn names_device_ids(&self) -> bool {
        self.operands().iter().any(|it| matches!(it, Operand::Reference(name) if name == "device.ids"))
    }

    /// Whether the device with this id meets it. Amounts are compared whatever their units, so `2 GiB`
    /// is above `1024 MiB`.
    pub(crate) fn holds_for(&self, device: &Device, id: &str) -> bool {
        let [left, right] = self.operands().map(|operand| value_on(operand, device, id));
        // The job lists the ids to choose from, and each device has one.
        if self.is_about_sets() && self.names_device_ids() && left == Some(id) {
            return self.compare(right, left);
        }
        let [left, right] =
            match [left, right].map(|it| it.and_then(quantity).filter(|_| self.is_about_amounts())) {
                [Some((_, one)), Some((_, other))] if one != other => return self.compare(None, None),
                [Some(left), Some(right)] => {
                    [left, right].map(|(amount, _)| Some(Cow::Owned(amount.to_string())))
                }
                _ => [left, right].map(|it| it.map(Cow::Borrowed)),
            };
        self.compare(left.as_deref(), right.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_see_a_devices_name_id_and_amounts() {
        let device = Device::numbered("nvidia/gpu/Tesla T4", 1).attribute("memory", "16384 MiB");
        for (left, operator, right, holds) in [
            ("${device.attr.memory}", ">=", "2 GiB", true),
            ("${device.attr.memory}", "=", "16GiB", true),
            ("${device.attr.memory}", "<", "17 GB", false),
            ("${device.attr.memory}", ">", "1 W", false),
            ("${device.attr.power}", ">", "1 W", false),
            ("${device.model}", "regexp", "T4$", true),
            ("${device.vendor}", "!=", "nvidia", false),
            ("${device.ids}", "set_contains", "3, 0", true),
            ("${device.ids}", "set_contains", "3", false),
        ] {
            let condition = Constraint::new(left, operator, right).compile().unwrap();
            assert_eq!(condition.holds_for(&device, "0"), holds, "{left} {operator} {right}");
        }
        let names = ["gpu", "nvidia/gpu", "nvidia/gpu/Tesla T4", "nvidia", "amd/gpu", "nvidia/gpu/A100"];
        let named = names.map(|name| TaskDevice::new(name, 1).names(&device));
        assert_eq!(named, [true, true, true, false, false, false]);
    }
}

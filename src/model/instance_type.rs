//! Instance types and images, and how they are chosen for a machine's constraints.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Device, Error, MachineConstraints, Result, is_default};

/// What a machine gets at least, if it names neither memory nor a type and some type has that much.
const DEFAULT_MEMORY_MIB: u64 = 1024;

/// A kind of instance that a provider sells.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InstanceType {
    /// The provider's name for it.
    pub name: String,
    /// Its architecture; `amd64` when empty.
    pub arch: String,
    /// Its cores.
    pub cores: u64,
    /// Its CPU in MHz over all cores, as placement counts it; zero if unknown.
    pub cpu_mhz: u64,
    /// Its processing power, where 100 is one reference core, if known.
    pub cpu_power: Option<u64>,
    /// Its memory.
    pub memory_mib: u64,
    /// Its root disk, if the type fixes that.
    pub root_disk_mib: Option<u64>,
    /// Its kind of virtualisation; empty if it takes any image.
    pub virt_type: String,
    /// What the `tags` constraint is matched against.
    pub tags: Vec<String>,
    /// Its price, in any unit that the provider uses for all its types.
    pub cost: u64,
    /// Whether it is chosen only when it is named.
    pub deprecated: bool,
    /// The zones that offer it; empty for all.
    pub zones: Vec<String>,
    /// Unless it is named, it is chosen only when the `tags` constraint has all of these. They must be
    /// among its `tags`.
    pub required_tags: Vec<String>,
    /// Its devices, with any ids. A pool takes such a type for work that needs them, whatever its `required_tags`.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
}

impl InstanceType {
    /// An `amd64` type that every zone offers.
    pub fn new(name: impl Into<String>, cores: u64, memory_mib: u64, cost: u64) -> Self {
        Self { name: name.into(), cores, memory_mib, cost, ..Self::default() }
    }

    /// Those of `types` that suit `constraints`, cheapest first. `region` is for the error that says
    /// that there is none.
    pub fn matching<'a>(
        types: impl IntoIterator<Item = &'a Self>,
        region: &str,
        constraints: &MachineConstraints,
    ) -> Result<Vec<&'a Self>> {
        let mut found: Vec<_> = types.into_iter().filter(|kind| kind.satisfies(constraints)).collect();
        // An image boots one architecture, and its id does not say which.
        let is_usual = |kind: &&Self| arch_or_default(&kind.arch) == arch_or_default("");
        if constraints.image_id().is_some() && found.iter().any(is_usual) {
            found.retain(is_usual);
        }
        found
            .sort_by_key(|kind| (kind.cost, kind.memory_mib, kind.cpu_power, kind.cores, kind.root_disk_mib));
        let Some(largest) = found.iter().copied().min_by_key(|kind| Reverse(kind.memory_mib)) else {
            let place = if region.is_empty() { String::new() } else { format!(" in {region}") };
            return Err(Error::Invalid(format!(
                "no instance types{place} matching constraints \"{constraints}\""
            )));
        };
        if constraints.memory_mib().is_none() && constraints.instance_type().is_none() {
            found.retain(|kind| kind.memory_mib >= DEFAULT_MEMORY_MIB);
        }
        Ok(if found.is_empty() { vec![largest] } else { found })
    }

    pub(crate) fn is_offered_in(&self, zone: &str) -> bool {
        self.zones.is_empty() || self.zones.iter().any(|offered| offered == zone)
    }

    pub(crate) fn satisfies(&self, constraints: &MachineConstraints) -> bool {
        let at_least = |has: Option<u64>, wants: Option<u64>| has.is_none_or(|has| Some(has) >= wants);
        let is_asked_for = self.required_tags.iter().all(|tag| constraints.tags().contains(tag));
        constraints.instance_type().map_or(!self.deprecated && is_asked_for, |name| name == self.name)
            && constraints.arch().is_none_or(|arch| arch == arch_or_default(&self.arch))
            && constraints.virt_type().is_none_or(|virt_type| virt_type == self.virt_type)
            && constraints.tags().iter().all(|tag| self.tags.contains(tag))
            && at_least(Some(self.cores), constraints.cores())
            && at_least(Some(self.memory_mib), constraints.memory_mib())
            && at_least(self.cpu_power, constraints.cpu_power())
            && at_least(self.root_disk_mib, constraints.root_disk_mib())
    }
}

pub(crate) fn arch_or_default(arch: &str) -> &str {
    if arch.is_empty() { "amd64" } else { arch }
}

/// Something to boot an instance from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Image {
    /// The provider's id for it.
    pub id: String,
    /// Its architecture; `amd64` when empty.
    pub arch: String,
    /// The virtualisation that it needs; empty for any.
    pub virt_type: String,
    /// Its operating system and channel, such as `ubuntu@24.04`; empty for any.
    pub base: String,
    /// The region that holds it; empty for all.
    pub region: String,
    /// The stream that published it; empty for all.
    pub stream: String,
}

impl Image {
    /// An `amd64` image for any base, region and stream.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// The best of `images` for `kind`: one of its virtualisation, or else one that names none.
    pub(crate) fn best_for<'a>(images: &'a [Self], kind: &InstanceType) -> Option<&'a Self> {
        let suits = |image: &&Self| {
            arch_or_default(&image.arch) == arch_or_default(&kind.arch)
                && (image.virt_type.is_empty()
                    || kind.virt_type.is_empty()
                    || image.virt_type == kind.virt_type)
        };
        images.iter().filter(suits).min_by_key(|image| image.virt_type != kind.virt_type)
    }
}

/// The types that have an image, each with its best: wider words first, then by the name of the
/// architecture, then in the order given.
pub(crate) fn pair_with_images<'a>(
    types: &[&'a InstanceType],
    images: &'a [Image],
) -> Vec<(&'a InstanceType, &'a Image)> {
    let mut pairs: Vec<_> =
        types.iter().filter_map(|&kind| Some((kind, Image::best_for(images, kind)?))).collect();
    pairs.sort_by_key(|(kind, _)| {
        let arch = arch_or_default(&kind.arch);
        (matches!(arch, "i386" | "armhf"), arch)
    });
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn types() -> Vec<InstanceType> {
        vec![
            InstanceType { cpu_power: Some(800), ..InstanceType::new("large", 8, 16384, 80) },
            InstanceType::new("nano", 1, 512, 1),
            InstanceType {
                cpu_power: Some(50),
                root_disk_mib: Some(1024),
                ..InstanceType::new("small", 1, 2048, 10)
            },
            InstanceType { deprecated: true, ..InstanceType::new("old", 4, 4096, 2) },
            InstanceType {
                arch: "arm64".into(),
                tags: vec!["gpu".into()],
                ..InstanceType::new("arm", 2, 4096, 8)
            },
        ]
    }

    fn names(types: &[InstanceType], text: &str) -> Result<String> {
        let found = InstanceType::matching(types, "north", &text.parse()?)?;
        Ok(found.iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn matches_are_sorted_by_cost() {
        for (text, expected) in [
            ("", "arm small large"),
            ("mem=256", "nano arm small large"),
            ("cores=2 arch=amd64", "large"),
            ("cpu-power=100", "arm large"),
            ("root-disk=8G", "arm large"),
            ("tags=gpu", "arm"),
            ("instance-type=old", "old"),
            ("instance-type=nano", "nano"),
        ] {
            assert_eq!(names(&types(), text).unwrap(), expected, "{text}");
        }
        let error = names(&types(), "cores=64").unwrap_err().to_string();
        assert_eq!(error, r#"no instance types in north matching constraints "cores=64""#);
    }

    #[test]
    fn a_type_with_required_tags_must_be_asked_for() {
        let mut types = types();
        types[4].required_tags = vec!["gpu".into()];
        for (text, expected) in [("", "small large"), ("tags=gpu", "arm"), ("instance-type=arm", "arm")] {
            assert_eq!(names(&types, text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_blank_architecture_constrains_nothing() {
        assert_eq!(names(&types(), "arch="), names(&types(), ""));
    }

    #[test]
    fn among_small_types_the_cheapest_with_most_memory_wins() {
        let types = [("a", 256, 1), ("b", 512, 9), ("c", 512, 5)];
        let types = types.map(|(name, memory, cost)| InstanceType::new(name, 1, memory, cost));
        assert_eq!(names(&types, "").unwrap(), "c");
    }

    #[test]
    fn images_pair_by_architecture_and_virtualisation() {
        let kind = |name: &str, arch: &str, virt_type: &str| InstanceType {
            arch: arch.into(),
            virt_type: virt_type.into(),
            ..InstanceType::new(name, 1, 1024, 1)
        };
        let image = |id: &str, arch: &str, virt_type: &str| Image {
            arch: arch.into(),
            virt_type: virt_type.into(),
            ..Image::new(id)
        };
        let types = [
            kind("narrow", "armhf", ""),
            kind("z", "s390x", "hvm"),
            kind("bare", "arm64", "hvm"),
            kind("pv", "amd64", "pv"),
            kind("hvm", "amd64", "hvm"),
        ];
        let images = [
            image("any", "", ""),
            image("x", "amd64", "hvm"),
            image("s", "s390x", ""),
            image("n", "armhf", ""),
        ];
        let pairs = pair_with_images(&types.each_ref(), &images);
        let pairs: Vec<_> = pairs.iter().map(|(kind, image)| format!("{}:{}", kind.name, image.id)).collect();
        assert_eq!(pairs, ["pv:any", "hvm:x", "z:s", "narrow:n"]);
    }
}

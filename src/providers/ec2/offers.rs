//! Instance types, with their zones and prices.

use std::collections::BTreeMap;

use super::Ec2Settings;
use super::client::{Request, Session};
use super::failure::Failure;
use super::signature::iso_8601;
use super::xml::Element;
use crate::model::{Device, InstanceType};
use crate::ports::BrokerError;

/// A cost is millionths of the price for an hour.
const COST_PER_PRICE: f64 = 1e6;
/// A type without a price comes last.
const UNKNOWN_COST: u64 = u32::MAX as u64;

/// The name that constraints use for one of EC2's architectures.
pub(super) fn architecture(name: &str) -> Option<&'static str> {
    match name {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

pub(super) fn instance_types(
    session: &Session,
    settings: &Ec2Settings,
) -> Result<Vec<InstanceType>, BrokerError> {
    let request = |action, page: u32| {
        Request::new(action).with("MaxResults", page).matching("instance-type", &settings.instance_types)
    };
    let mut types = BTreeMap::new();
    session.for_each(&request("DescribeInstanceTypes", 100), "instanceTypeSet", |item| {
        let bootable =
            |kind: &InstanceType| settings.images.is_empty() || settings.images.contains_key(&kind.arch);
        if let Some(kind) = read(item).filter(bootable) {
            types.insert(kind.name.clone(), kind);
        }
    })?;

    let offerings = request("DescribeInstanceTypeOfferings", 1000).with("LocationType", "availability-zone");
    session.for_each(&offerings, "instanceTypeOfferingSet", |item| {
        if let Some(kind) = types.get_mut(item.get("instanceType")) {
            kind.zones.push(item.get("location").into());
        }
    })?;
    types.retain(|_, kind| !kind.zones.is_empty());
    if types.is_empty() {
        // An empty answer would mean that launches need no type.
        let why =
            format!("no instance type in {} matches the settings instance_types and images", settings.region);
        return Err(BrokerError::ZoneIndependent(why));
    }

    let prices = if settings.prices.is_empty() { &spot_prices(session)? } else { &settings.prices };
    for kind in types.values_mut() {
        kind.zones.sort();
        // EC2 counts types as popular as m6i among earlier generations, and a host that lists one wants it.
        kind.deprecated &= settings.instance_types.is_empty();
        kind.required_tags = required_tags(kind, &settings.instance_types);
        kind.cost =
            prices.get(&kind.name).map_or(UNKNOWN_COST, |price| (price * COST_PER_PRICE).round() as u64);
    }
    Ok(types.into_values().collect())
}

/// The tags of special hardware that the host's list of types does not ask for. Such a type can have a
/// low spot price while it is dear on demand, and has a quota of its own or boots slowly.
fn required_tags(kind: &InstanceType, listed: &[String]) -> Vec<String> {
    fn family(name: &str) -> &str {
        name.split(['.', '*']).next().unwrap_or_default()
    }
    let own = family(&kind.name);
    // `m5*.metal` covers the family m5d, and `m5.metal` does not.
    let covers = |it: &str| match it[family(it).len()..].starts_with('*') {
        true => own.starts_with(family(it)),
        false => own == family(it),
    };
    let is_required = |tag: &&String| match tag.as_str() {
        "accelerator" | "gpu" => !listed.iter().any(|it| family(it) == own),
        "metal" => !listed.iter().any(|it| it.contains("metal") && covers(it)),
        _ => false,
    };
    kind.tags.iter().filter(is_required).cloned().collect()
}

/// Each type's present price in its cheapest zone.
fn spot_prices(session: &Session) -> Result<BTreeMap<String, f64>, Failure> {
    let request = Request::new("DescribeSpotPriceHistory")
        .with("MaxResults", 1000)
        .with("StartTime", iso_8601(session.now()))
        .with_list("ProductDescription", ["Linux/UNIX"]);
    let mut prices = BTreeMap::new();
    session.for_each(&request, "spotPriceHistorySet", |item| {
        if let Some(price) = item.number("spotPrice").filter(|price: &f64| price.is_finite() && *price > 0.0)
        {
            let lowest = prices.entry(item.get("instanceType").into()).or_insert(price);
            *lowest = price.min(*lowest);
        }
    })?;
    Ok(prices)
}

/// `None` for a type that cannot be launched on demand, or is of another architecture.
fn read(item: &Element) -> Option<InstanceType> {
    if !item.lists("supportedUsageClasses", "on-demand") {
        return None;
    }
    let arch =
        item.items("processorInfo/supportedArchitectures").find_map(|it| architecture(it.text.trim()))?;
    let cores: u64 = item.number("vCpuInfo/defaultVCpus")?;
    let ghz: f64 = item.number("processorInfo/sustainedClockSpeedInGhz").unwrap_or(0.0);
    let burstable = item.get("burstablePerformanceSupported") == "true";
    let has = |list: &str| item.items(list).next().is_some();
    let accelerators = [
        "fpgaInfo/fpgas",
        "inferenceAcceleratorInfo/accelerators",
        "mediaAcceleratorInfo/accelerators",
        "neuronInfo/neuronDevices",
    ];
    let tags = [
        ("accelerator", accelerators.into_iter().any(has)),
        ("burstable", burstable),
        ("gpu", has("gpuInfo/gpus")),
        ("local-disk", item.get("instanceStorageSupported") == "true"),
        ("metal", item.get("bareMetal") == "true"),
    ];
    Some(InstanceType {
        arch: arch.into(),
        cpu_mhz: cores.saturating_mul((ghz * 1000.0).round() as u64),
        // A burstable core is promised only a fraction of its time, which the API does not state.
        cpu_power: Some(cores.saturating_mul(if burstable { 10 } else { 100 })),
        virt_type: if item.lists("supportedVirtualizationTypes", "hvm") { "hvm" } else { "pv" }.into(),
        tags: tags.into_iter().filter(|(_, applies)| *applies).map(|(tag, _)| tag.into()).collect(),
        deprecated: item.get("currentGeneration") == "false",
        devices: gpus(item),
        ..InstanceType::new(item.get("instanceType"), cores, item.number("memoryInfo/sizeInMiB")?, 0)
    })
}

/// A type's GPUs; none if they are described in a way that no machine could offer.
fn gpus(item: &Element) -> Vec<Device> {
    let read = |gpu: &Element| {
        // A type with a fraction of a GPU has a count of zero, and its system sees one with less memory.
        let mut counts = ["count", "logicalGpuCount"].into_iter().filter_map(|key| gpu.number::<u16>(key));
        let count = counts.find(|count| *count > 0)?;
        let vendor = gpu.get("manufacturer").to_lowercase().replace([' ', '/'], "-");
        let name = format!("{vendor}/gpu/{}", gpu.get("name"));
        let mut device = Device::numbered(name.trim_end_matches('/'), count.into());
        let memory = gpu.number::<u64>("memoryInfo/sizeInMiB");
        device.attributes.extend(memory.map(|mib| ("memory".into(), format!("{mib} MiB"))));
        Some(device)
    };
    let devices = Device::renumbered(&Vec::from_iter(item.items("gpuInfo/gpus").filter_map(read)));
    if Device::objection(&devices).is_none() { devices } else { Vec::new() }
}

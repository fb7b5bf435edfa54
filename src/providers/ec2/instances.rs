//! Listing instances.

use std::collections::BTreeMap;

use super::client::{Request, Session};
use super::failure::Failure;
use super::offers::architecture;
use super::settings::MAX_FILTER_VALUES;
use super::xml::Element;
use crate::model::{Hardware, Instance, Interface, Launch};

/// Every state but `shutting-down` and `terminated`.
const EXISTING: [&str; 4] = ["pending", "running", "stopping", "stopped"];
const ENDED: [&str; 2] = ["shutting-down", "terminated"];
pub(super) const IDS_PER_REQUEST: usize = MAX_FILTER_VALUES - EXISTING.len();

pub(super) fn exists(item: &Element) -> bool {
    !ENDED.contains(&item.get("instanceState/name"))
}

pub(super) fn read(item: &Element) -> Instance {
    let exact = |tag: &Element, part| tag.find(part).map(|it| it.text.clone()).unwrap_or_default();
    let tags: BTreeMap<_, _> =
        item.items("tagSet").map(|tag| (exact(tag, "key"), exact(tag, "value"))).collect();
    let interface = |it: &Element| Interface {
        name: it.get("networkInterfaceId").into(),
        subnet: it.get("subnetId").into(),
        addresses: present(
            [it.get("privateIpAddress"), it.get("association/publicIp")]
                .into_iter()
                .chain(it.items("ipv6AddressesSet").map(|it| it.get("ipv6Address"))),
        ),
    };
    let threads: u64 = item.number("cpuOptions/threadsPerCore").unwrap_or(1);
    Instance {
        id: item.get("instanceId").into(),
        zone: item.get("placement/availabilityZone").into(),
        instance_type: item.get("instanceType").into(),
        powered_off: matches!(item.get("instanceState/name"), "stopping" | "stopped"),
        terminated: !exists(item),
        display_name: tags.get("Name").cloned().unwrap_or_default(),
        hardware: Hardware {
            arch: architecture(item.get("architecture")).unwrap_or_default().into(),
            cores: item.number("cpuOptions/coreCount").map(|cores| threads.saturating_mul(cores)),
            ..Hardware::default()
        },
        interfaces: item.items("networkInterfaceSet").map(interface).collect(),
        volumes: present(item.items("blockDeviceMapping").map(|it| it.get("ebs/volumeId"))),
        tags,
        profile: None,
    }
}

fn present<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    texts.filter(|text| !text.is_empty()).map(String::from).collect()
}

/// The instances that exist and whose `filter` is one of `values`, by id. Unlike a list of ids, a
/// filter does not fail for one that is unknown.
pub(super) fn describe(
    session: &Session,
    filter: &str,
    values: &[impl AsRef<str>],
) -> Result<BTreeMap<String, Instance>, Failure> {
    describe_in(&EXISTING, session, filter, values)
}

/// The same for those in one of `states`, or with none in any.
pub(super) fn describe_in(
    states: &[&str],
    session: &Session,
    filter: &str,
    values: &[impl AsRef<str>],
) -> Result<BTreeMap<String, Instance>, Failure> {
    let mut found = BTreeMap::new();
    for values in values.chunks(IDS_PER_REQUEST) {
        let request = Request::new("DescribeInstances").with("MaxResults", 1000);
        let request = request.among(filter, values).among("instance-state-name", states);
        session.for_each(&request, "reservationSet", |reservation| {
            found.extend(reservation.items("instancesSet").map(read).map(|it| (it.id.clone(), it)));
        })?;
    }
    Ok(found)
}

/// Of the fleet's own instances that are asked for by id, it also gives those that were terminated.
pub(super) fn list(session: &Session, fleet: &str, taken_over: &[String]) -> Result<Vec<Instance>, Failure> {
    let mut found = describe(session, &format!("tag:{}", Launch::FLEET_TAG), &[fleet])?;
    let untagged: Vec<_> = taken_over.iter().filter(|id| !found.contains_key(*id)).collect();
    found.extend(describe(session, "instance-id", &untagged)?);
    let absent: Vec<_> = taken_over.iter().filter(|id| !found.contains_key(*id)).collect();
    let ended = describe_in(&ENDED, session, "instance-id", &absent)?;
    found.extend(ended.into_iter().filter(|(_, it)| it.tag(Launch::FLEET_TAG) == Some(fleet)));
    Ok(found.into_values().collect())
}

pub(super) fn locate(session: &Session, ids: &[String]) -> Result<BTreeMap<String, String>, Failure> {
    let mut zones = BTreeMap::new();
    let look_for_the_rest = || {
        let missing: Vec<_> = ids.iter().filter(|id| !zones.contains_key(*id)).collect();
        zones.extend(describe(session, "instance-id", &missing)?.into_iter().map(|(id, it)| (id, it.zone)));
        Ok(ids.iter().all(|id| zones.contains_key(id)))
    };
    session.settled(look_for_the_rest, |complete| matches!(complete, Ok(false)))?;
    Ok(zones)
}

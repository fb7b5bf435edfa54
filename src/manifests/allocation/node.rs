//! A node as a machine, and what pods take of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;

use super::Scope;
use super::device::{self, Counts};
use crate::manifests::names::quantity;
use crate::manifests::object::Object;
use crate::manifests::status::condition;
use crate::model::machine::is_usual_network;
use crate::model::{Capacity, HostVolume, Profile};

/// Kubernetes gives out node ports from the next one up.
const MAX_DYNAMIC_PORT: u16 = 29999;
/// The disk of a node that does not say how much it has.
const AMPLE_DISK_MIB: u64 = u32::MAX as u64;

/// Each attribute that is a well-known label's value.
const LABELLED: [(&str, &str); 6] = [
    ("zone", "topology.kubernetes.io/zone"),
    ("region", "topology.kubernetes.io/region"),
    ("instance_type", "node.kubernetes.io/instance-type"),
    ("kernel.name", "kubernetes.io/os"),
    ("cpu.arch", "kubernetes.io/arch"),
    ("unique.hostname", "kubernetes.io/hostname"),
];

/// What matters of a node.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Node {
    /// As it would be without pods.
    pub(crate) profile: Profile,
    pub(crate) is_ready: bool,
    /// It is cordoned, is being deleted, or has a taint that is not tolerated.
    pub(crate) is_barred: bool,
    pub(crate) most_pods: usize,
}

/// What one pod takes of its node.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PodUsage {
    pub(crate) takes: Capacity,
    pub(crate) ports: BTreeSet<u16>,
    pub(crate) devices: Counts,
}

/// A thousandth of a core counts as one MHz.
fn amounts(list: &Value, round: fn(f64) -> f64) -> Capacity {
    // The first rounding keeps an error in the last digit from counting as one more.
    let amount = |key: &str, unit: f64| {
        round((quantity(list[key].text()).unwrap_or_default() / unit * 1e6).round() / 1e6) as u64
    };
    let mebibyte = f64::from(1 << 20);
    Capacity::new(amount("cpu", 0.001), amount("memory", mebibyte), amount("ephemeral-storage", mebibyte))
}

fn larger(a: Capacity, b: Capacity) -> Capacity {
    a.plus(b.minus(a))
}

/// The node's annotations under `domain`, by the rest of their keys.
fn offers<'a>(node: &'a Value, domain: &'a str) -> impl Iterator<Item = (String, &'a str)> {
    let all = node["metadata"]["annotations"].as_object().into_iter().flatten();
    all.filter_map(move |(key, value)| Some((key.strip_prefix(domain)?.into(), value.text().trim())))
}

/// Each is `PATH` or `PATH:ro`. One that is not an absolute path is not offered.
fn volumes(node: &Value) -> impl Iterator<Item = (String, HostVolume)> {
    offers(node, "volume.fleetcore/").filter_map(|(name, text)| {
        let (path, read_only) = text.strip_suffix(":ro").map_or((text, false), |path| (path, true));
        let is_plain = path.starts_with('/') && path.split('/').all(|part| part != "..");
        is_plain.then(|| (name, HostVolume { path: path.into(), read_only }))
    })
}

fn host_networks(node: &Value) -> impl Iterator<Item = (String, String)> {
    let named = offers(node, "network.fleetcore/").filter(|(name, _)| !is_usual_network(name));
    named.filter_map(|(name, address)| Some((name, address.parse::<IpAddr>().ok()?.to_string())))
}

impl Node {
    pub(crate) fn read(node: &Value, scope: &Scope) -> Self {
        let (status, taints) = (&node["status"], node["spec"]["taints"].list());
        let [mut capacity, mut allocatable] =
            ["capacity", "allocatable"].map(|key| amounts(&status[key], f64::floor));
        if capacity.disk_mib == 0 {
            (capacity.disk_mib, allocatable.disk_mib) = (AMPLE_DISK_MIB, AMPLE_DISK_MIB);
        }
        let address = |kind: &str| status["addresses"].list().iter().find(|it| it["type"] == kind);
        let address = address("InternalIP").or(address("ExternalIP")).map_or("", |it| it["address"].text());
        let cores = u32::try_from(capacity.cpu_mhz / 1000).unwrap_or(u32::MAX);

        let labelled = LABELLED.into_iter().filter_map(|(key, label)| Some((key, node.label(label)?.into())));
        let measured = [
            ("cpu.numcores", cores.to_string()),
            ("cpu.totalcompute", capacity.cpu_mhz.to_string()),
            ("memory.totalbytes", capacity.memory_mib.saturating_mul(1 << 20).to_string()),
            ("unique.network.ip-address", address.into()),
            ("driver.docker", "1".into()),
            ("driver.podman", "1".into()),
            (Profile::IMMUTABLE, "true".into()),
            (Profile::CONFIRMED, "true".into()),
        ];
        let mut attributes: BTreeMap<_, _> =
            labelled.chain(measured).map(|(key, value)| (key.into(), value)).collect();
        attributes.extend(
            taints.iter().map(|it| (format!("taint.{}", it["key"].text()), it["value"].text().into())),
        );
        let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
        let usual = Profile::new(capacity, super::DRIVERS);
        let profile = Profile {
            name: node.name().into(),
            address: address.into(),
            datacenter: node.label("fleetcore/datacenter").unwrap_or(&usual.datacenter).into(),
            pool: node.label("fleetcore/pool").unwrap_or(&usual.pool).into(),
            class: node.label("fleetcore/class").unwrap_or_default().into(),
            attributes,
            meta: labels.map(|(key, value)| (key.clone(), value.text().into())).collect(),
            reserved: capacity.minus(allocatable),
            cores,
            max_dynamic_port: MAX_DYNAMIC_PORT,
            devices: device::of_node(node),
            volumes: scope.volumes.clone().into_iter().chain(volumes(node)).collect(),
            host_networks: host_networks(node).collect(),
            ..usual
        };
        let bars = |taint: &Value| {
            taint["effect"] != "PreferNoSchedule" && !scope.tolerations.iter().any(|it| it.covers(taint))
        };
        Self {
            profile,
            is_ready: condition(node, "Ready").is_some_and(|it| it["status"] == "True"),
            is_barred: node["spec"]["unschedulable"] == true || node.is_deleting() || taints.iter().any(bars),
            most_pods: quantity(status["allocatable"]["pods"].text()).unwrap_or_default() as usize,
        }
    }
}

/// The extended resources that a pod takes, counted as its other requests are.
fn devices(spec: &Value) -> Counts {
    let (mut running, mut peak) = (Counts::new(), Counts::new());
    let first = spec["initContainers"].list().iter().map(|it| (it, it["restartPolicy"] == "Always"));
    for (container, stays) in first.chain(spec["containers"].list().iter().map(|it| (it, true))) {
        for (resource, count) in device::counts(&container["resources"]["requests"]) {
            let together = count.saturating_add(running.get(&resource).copied().unwrap_or(0));
            if stays {
                running.insert(resource.clone(), together);
            }
            let most = peak.entry(resource).or_default();
            *most = together.max(*most);
        }
    }
    peak
}

impl PodUsage {
    /// The pod's node and what it takes there, as the cluster's scheduler counts. None if it has
    /// no node yet, or has ended.
    pub(crate) fn of(pod: &Value) -> Option<(&str, Self)> {
        let spec = &pod["spec"];
        let node = spec["nodeName"].as_str().filter(|name| !name.is_empty())?;
        if matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed") {
            return None;
        }
        let requests = |holder: &Value| amounts(&holder["resources"]["requests"], f64::ceil);
        let (mut running, mut peak) = (Capacity::default(), requests(spec));
        for container in spec["initContainers"].list() {
            peak = larger(peak, running.plus(requests(container)));
            if container["restartPolicy"] == "Always" {
                running = running.plus(requests(container));
            }
        }
        let running = spec["containers"].list().iter().map(requests).fold(running, Capacity::plus);
        let containers = spec["containers"].list().iter().chain(spec["initContainers"].list());
        let ports = containers
            .flat_map(|it| it["ports"].list())
            .filter_map(|it| it["hostPort"].as_u64()?.try_into().ok());
        let takes = larger(peak, running).plus(amounts(&spec["overhead"], f64::ceil));
        Some((node, Self { takes, ports: ports.collect(), devices: devices(spec) }))
    }
}

//! Constraints and devices, as a pod's limits, node selectors and affinities.

use serde_json::{Value, json};

use super::names::Rule;
use super::object::push;
use crate::model::MachineConstraints;
use crate::model::text::quoted;
use crate::model::workload::DeviceRequest;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Applies `constraints` to the `spec` of a pod.
pub(crate) fn constrain(pod: &mut Value, constraints: &MachineConstraints) -> Result<(), String> {
    for container in containers(pod) {
        if let Some(size) = constraints.memory_mib().filter(|size| *size > 0) {
            container["resources"]["limits"]["memory"] = json!(format!("{size}Mi"));
        }
        if let Some(power) = constraints.cpu_power().filter(|power| *power > 0) {
            container["resources"]["limits"]["cpu"] = json!(format!("{power}m"));
        }
    }
    if let Some(arch) = constraints.arch() {
        pod["nodeSelector"]["kubernetes.io/arch"] = json!(match arch {
            "armhf" => "arm",
            "i386" => "386",
            "ppc64el" => "ppc64le",
            same => same,
        });
    }

    let [mut node, mut near, mut apart] = [(); 3].map(|()| Term::default());
    let mut tags: Vec<_> = constraints.tags().iter().collect();
    tags.sort();
    for tag in tags {
        let refuse = |cause: String| format!("the constraint's tag {}: {cause}", quoted(tag));
        let (key, values) = tag.split_once('=').ok_or_else(|| refuse("expected key=value".into()))?;
        let (is_negated, key) = (key.starts_with('^'), key.strip_prefix('^').unwrap_or(key));
        let (term, key) = match key.split_once('.') {
            Some(("pod", key)) => (&mut near, key),
            Some(("anti-pod", key)) => (&mut apart, key),
            _ => (&mut node, key),
        };
        match key.strip_prefix('^').unwrap_or(key) {
            "topology-key" if !tag.starts_with("topology-key") => {
                Rule::Key.check(values).map_err(refuse)?;
                term.topology = Some(values);
            }
            bare => {
                term.require(bare, is_negated || bare != key, values.split('|').collect()).map_err(refuse)?
            }
        }
    }
    if !constraints.zones().is_empty() {
        let zones = constraints.zones().iter().map(String::as_str).collect();
        node.require("topology.kubernetes.io/zone", false, zones)
            .map_err(|cause| format!("the zone {cause}"))?;
    }
    if !node.expressions.is_null() {
        pod["affinity"]["nodeAffinity"][REQUIRED] =
            json!({"nodeSelectorTerms": [{"matchExpressions": node.expressions}]});
    }
    for (key, term) in [("podAffinity", near), ("podAntiAffinity", apart)] {
        if !term.expressions.is_null() {
            pod["affinity"][key][REQUIRED] = json!([{
                "labelSelector": {"matchExpressions": term.expressions},
                "topologyKey": term.topology.unwrap_or("kubernetes.io/hostname"),
            }]);
        }
    }
    Ok(())
}

/// What the labels of a node, or of other pods, must all satisfy.
#[derive(Default)]
struct Term<'a> {
    expressions: Value,
    topology: Option<&'a str>,
}

impl Term<'_> {
    fn require(&mut self, key: &str, is_negated: bool, values: Vec<&str>) -> Result<(), String> {
        Rule::Key.check(key)?;
        for value in values.iter() {
            Rule::LabelValue.check(value)?;
        }
        let operator = if is_negated { "NotIn" } else { "In" };
        push(&mut self.expressions, json!({"key": key, "operator": operator, "values": values}));
        Ok(())
    }
}

/// Gives every container in the `spec` of a pod its devices.
pub(super) fn add_devices(pod: &mut Value, devices: &[DeviceRequest]) -> Result<(), String> {
    for (index, device) in devices.iter().enumerate() {
        Rule::Key.check(&device.kind).map_err(|cause| format!("the device {cause}"))?;
        if devices[..index].iter().any(|earlier| earlier.kind == device.kind) {
            return Err(format!("the device {} is requested twice", quoted(&device.kind)));
        }
        for container in containers(pod) {
            for bound in ["requests", "limits"] {
                container["resources"][bound][&device.kind] = json!(device.count.to_string());
            }
        }
        let Some(gpu) = device.attributes.get("gpu") else { continue };
        Rule::LabelValue.check(gpu).map_err(|cause| format!("the gpu {cause}"))?;
        let slot = &mut pod["nodeSelector"]["accelerator"];
        if slot.as_str().is_some_and(|earlier| earlier != gpu) {
            return Err(format!(
                "the devices ask for two kinds of gpu, {slot} and {gpu:?}, but a pod has one node"
            ));
        }
        *slot = json!(gpu);
    }
    Ok(())
}

fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

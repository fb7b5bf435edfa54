//! Extended resources as devices, and a task's devices as extended resources.
//!
//! A node says only how many it has, and its device plugin chooses which a container gets. So the ids are
//! made up for the engine's accounts, and no pod hears of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pod::PodBuilder;
use crate::manifests::names::quantity;
use crate::manifests::object::Object;
use crate::model::device::{Device, MAX_DEVICES};
use crate::model::job::Task;

/// The attribute that names a device's extended resource.
const RESOURCE: &str = "resource";
const VISIBLE_GPUS: &str = "NVIDIA_VISIBLE_DEVICES";

/// Amounts of extended resources, by their names.
pub(crate) type Counts = BTreeMap<String, u64>;

/// The extended resources in a list of resources.
pub(super) fn counts(list: &Value) -> Counts {
    let is_extended = |name: &str| name.contains('/') && !name.contains("kubernetes.io/");
    let all = list.as_object().into_iter().flatten().filter(|(name, _)| is_extended(name));
    all.map(|(name, amount)| (name.clone(), quantity(amount.text()).unwrap_or_default() as u64)).collect()
}

/// The node's allocatable extended resources. Some are offered by the thousand, so the largest are cut to
/// what a machine may have.
pub(super) fn of_node(node: &Value) -> Vec<Device> {
    let mut offers = Vec::from_iter(counts(&node["status"]["allocatable"]).into_iter().filter(|it| it.1 > 0));
    offers.sort_by_key(|(_, count)| *count);
    offers.truncate(MAX_DEVICES as usize);
    let (mut room, mut devices) = (u64::from(MAX_DEVICES), Vec::new());
    for (at, (resource, count)) in offers.iter().enumerate() {
        let count = (room / (offers.len() - at) as u64).min(*count);
        room -= count;
        let label = |key| node.label(&format!("{resource}.{key}")).filter(|value| !value.is_empty());
        let model = label("product").map(|model| format!("/{model}")).unwrap_or_default();
        let ids = (0..count).map(|number| format!("{resource}#{number}"));
        let name = resource.replacen(".com/", "/", 1) + &model;
        let mut device = Device::new(name, ids).attribute(RESOURCE, resource);
        let memory = label("memory").and_then(|mib| mib.parse::<u64>().ok());
        device.attributes.extend(memory.map(|mib| ("memory".into(), format!("{mib} MiB"))));
        devices.push(device);
    }
    devices.retain(|device| Device::objection(std::slice::from_ref(device)).is_none());
    devices
}

/// Takes away as many ids as others' pods have `taken`. Those that `is_held` by an allocation go last, since
/// the engine would otherwise count one too many as free.
pub(crate) fn withhold(devices: &mut [Device], taken: &Counts, is_held: impl Fn(&String) -> bool) {
    for device in devices {
        let Some(&count) = device.attributes.get(RESOURCE).and_then(|name| taken.get(name)) else { continue };
        let mut ids = device.ids.clone();
        ids.sort_by_key(|id| !is_held(id));
        let withheld = ids.split_off(ids.len().saturating_sub(count as usize));
        device.ids.retain(|id| !withheld.contains(id));
    }
}

impl PodBuilder<'_> {
    /// The extended resources of the task's container.
    pub(super) fn devices(&mut self, path: &str, task: &Task) -> Counts {
        let requests = task.resources.devices();
        for (index, request) in requests.iter().enumerate() {
            let path = format!("{path}.Resources.Devices[{index}]");
            if request.thousandths() < Device::WHOLE {
                self.refuse(format!("{path}.Share"), "a share of a device; a container gets whole ones");
            }
            let constraints = request.constraints.iter().filter_map(|it| it.compile().ok());
            let affinities = request.affinities.iter().filter_map(|it| it.condition.compile().ok());
            if constraints.chain(affinities).any(|it| it.names_device_ids()) {
                self.refuse(path, "choosing devices by id; the device plugin chooses");
            }
        }
        if !requests.is_empty() && task.env.contains_key(VISIBLE_GPUS) {
            self.refuse(
                format!("{path}.Env"),
                format!("{VISIBLE_GPUS} with a device; the device plugin sets it"),
            );
        }
        let mut counts = Counts::new();
        for device in self.assignment.allocation.devices.iter().filter(|it| it.task == task.name) {
            let resource = device.id.split('#').next().unwrap_or_default();
            *counts.entry(resource.into()).or_default() += 1;
        }
        counts
    }
}

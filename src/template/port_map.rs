//! Docker's `port_map`, which changes the ports that a task and its templates see.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::Assignment;
use crate::model::job::{Network, Task};

/// The valid entries of the task's `port_map`, which may be written as a map or as blocks.
pub(crate) fn port_map(task: &Task) -> BTreeMap<String, u16> {
    let Some(written) = task.config.get("port_map") else { return BTreeMap::new() };
    let maps = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
    let number = |to: &Value| {
        let text = to.as_str().map(String::from).or(to.as_f64().map(|it| it.to_string()))?;
        text.parse().ok().filter(|number| *number > 0)
    };
    let entries = maps.iter().filter_map(Value::as_object).flatten();
    entries.filter_map(|(label, to)| Some((label.clone(), number(to)?))).collect()
}

/// The position among the allocation's ports of the one that `task` knows as `label`.
pub(crate) fn position(assignment: &Assignment, task: &str, label: &str) -> Option<usize> {
    let port = assignment.port_of(task, label)?;
    assignment.allocation.ports.iter().position(|it| std::ptr::eq(it, port))
}

/// The assignment as it would be if each `port_map` were written as its ports' `to`.
pub(crate) fn with_port_maps(assignment: &Assignment) -> Assignment {
    let (mut mapped, group) = (assignment.clone(), assignment.group());
    for task in &group.tasks {
        for (label, to) in port_map(task) {
            let has_label = |it: &Network| {
                it.static_ports.iter().chain(&it.dynamic_ports).any(|port| port.label == label)
            };
            // It cannot map another task's.
            let is_own = group.networks.iter().chain(&task.resources.networks).any(has_label);
            if let Some(at) = position(assignment, &task.name, &label).filter(|_| is_own) {
                mapped.allocation.ports[at].to = to;
            }
        }
    }
    mapped
}

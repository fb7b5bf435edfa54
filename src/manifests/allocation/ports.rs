//! A pod's ports: those that are opened on its node, and those that Services lead to.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::pod::PodBuilder;
use super::service::port_name;
use super::valid_name;
use crate::manifests::names::Rule;
use crate::model::docker::config::Config;
use crate::model::job::{Group, Network, PortRequest, Service, Task};
use crate::model::machine::is_usual_network;
use crate::model::text::quoted;
use crate::model::{JobId, Port};
pub(super) use crate::template::port_map::with_port_maps;
use crate::template::port_map::{port_map, position};

/// A port that a group asks for, with its network and the task whose resources have that.
struct Asked<'a> {
    request: &'a PortRequest,
    network: &'a Network,
    task: Option<&'a Task>,
}

/// In the order of an allocation's ports.
fn asked(group: &Group) -> impl Iterator<Item = Asked<'_>> {
    let of_tasks =
        group.tasks.iter().flat_map(|task| task.resources.networks.iter().map(move |it| (it, Some(task))));
    group.networks.iter().map(|it| (it, None)).chain(of_tasks).flat_map(|(network, task)| {
        let all = network.static_ports.iter().chain(&network.dynamic_ports);
        all.map(move |request| Asked { request, network, task })
    })
}

fn number(text: &str) -> Option<u16> {
    text.parse().ok().filter(|number| *number > 0)
}

impl<'a> PodBuilder<'a> {
    /// Takes the keys by which a task has ports opened.
    pub(super) fn take_ports(&mut self, task: &'a Task, config: &mut Config) {
        let (assignment, mapped) = (self.assignment, port_map(task));
        for label in config.texts("ports") {
            match position(assignment, &task.name, &label) {
                Some(at) => drop(self.published.insert(at, &task.name)),
                None => config.fail("ports", format!("the group has no port {}", quoted(&label))),
            }
        }
        let of_group = Vec::from_iter(asked(self.group).take_while(|it| it.task.is_none()));
        for label in config.pairs("port_map").into_keys() {
            let Some(&to) = mapped.get(&label) else {
                config.fail("port_map", format!("the port of {} must be from 1 to 65535", quoted(&label)));
                continue;
            };
            // A task's own ports are opened anyway, and a label without a port is for its services.
            let Some(at) = position(assignment, &task.name, &label).filter(|at| *at < of_group.len()) else {
                continue;
            };
            let written = of_group[at].request.to;
            if assignment.allocation.ports[at].to != to || (written > 0 && written != i32::from(to)) {
                config.fail("port_map", format!("the port {} is mapped to two numbers", quoted(&label)));
            }
            self.published.insert(at, &task.name);
        }
    }

    /// Where the pod listens for a port. On its machine's network nothing is mapped.
    fn inside(&self, port: &Port) -> u16 {
        if self.has_machines_network() { port.value } else { port.to }
    }

    /// The number inside the pod of a port that `task`, or else the group, gives by its label or number.
    pub(super) fn port(&mut self, path: &str, task: Option<&str>, label: &str) -> Option<u16> {
        let known = self.assignment.port_of(task.unwrap_or_default(), label).map(|port| self.inside(port));
        let mapped = || port_map(self.group.task(task?)?).remove(label);
        let number = known.or_else(|| number(label)).or_else(mapped);
        if number.is_none() {
            self.fail(format!("{path}.PortLabel"), format!("the group has no port {}", quoted(label)));
        }
        number
    }

    pub(super) fn published_ports(&mut self) -> Vec<Value> {
        let (mut listeners, mut ports) = (BTreeMap::new(), Vec::new());
        let (all, is_on_machine) = (&self.assignment.allocation.ports, self.has_machines_network());
        let requests = Vec::from_iter(asked(self.group));
        for (at, (port, beside)) in all.iter().zip(&requests).enumerate() {
            // An update in place may have put the job's ports in another order.
            let is_same =
                |it: &&Asked| it.request.label == port.label && it.task.is_none() == beside.task.is_none();
            let asked =
                Some(beside).filter(is_same).or_else(|| requests.iter().find(is_same)).unwrap_or(beside);
            let task = match (asked.task, asked.network.mode.as_str(), self.published.get(&at)) {
                (Some(task), ..) => task.name.as_str(),
                (None, "bridge", _) => "",
                (None, _, Some(task)) => task,
                // The cluster's scheduler should know that the port is taken.
                _ if is_on_machine => "",
                _ => continue,
            };
            let is_apart = !task.is_empty() && !self.on_machines_network.contains(task);
            if is_on_machine && is_apart && port.to != port.value {
                let what =
                    format!("the mapped port {} beside a task on the machine's network", quoted(&port.label));
                self.refuse("Networks[0]", what);
            }
            let number = self.inside(port);
            let other = listeners.insert(number, task).filter(|other| *other != task && !is_on_machine);
            if let Some(other) = other.filter(|other| !other.is_empty() && !task.is_empty()) {
                let tasks = format!("{} and {}", quoted(other), quoted(task));
                self.refuse(
                    "Networks[0]",
                    format!("the port {number} in both {tasks}, which share a network"),
                );
            }
            let has_own_address = !is_usual_network(&asked.request.host_network);
            if has_own_address && !self.scope.host_ports && !is_on_machine {
                self.refuse("Networks[0]", "a port's host_network while its setting host_ports is false");
            }
            if is_on_machine && asked.request.ignores_collision() {
                continue;
            }
            let host_port = (self.scope.host_ports || is_on_machine).then_some(port.value);
            let address = has_own_address.then_some(&port.address);
            let entry = |protocol| json!({"containerPort": number, "hostPort": host_port, "hostIP": address, "protocol": protocol});
            ports.extend(["TCP", "UDP"].map(entry));
        }
        ports
    }

    /// Every service, with its path and the task that declares it.
    pub(super) fn all_services(&self) -> Vec<(String, &'a Service, Option<&'a Task>)> {
        let of_tasks = self.group.tasks.iter().enumerate().flat_map(|(task, it)| {
            (0..it.services.len()).map(move |index| format!("Tasks[{task}].Services[{index}]"))
        });
        let paths = (0..self.group.services.len()).map(|index| format!("Services[{index}]")).chain(of_tasks);
        paths.zip(self.group.all_services()).map(|(path, (service, task))| (path, service, task)).collect()
    }

    /// Whether a service's own address, interpolated, is none of its machine's.
    pub(super) fn is_elsewhere(&self, address: &str) -> bool {
        let allocation = &self.assignment.allocation;
        let own = allocation.ports.iter().map(|it| &it.address).chain([&allocation.address]);
        !address.is_empty() && !own.into_iter().any(|it| it == address)
    }

    /// Names a port for each Service, and returns the number under which each offers it.
    pub(super) fn services(&mut self, main: &Task, ports: &mut Vec<Value>) -> BTreeMap<String, u16> {
        let (mut offers, assignment) = (BTreeMap::new(), self.assignment);
        let fixed = BTreeSet::from_iter(asked(self.group).enumerate().filter_map(|(at, it)| {
            let is_mapped = assignment.allocation.ports.get(at).is_some_and(|port| port.to != port.value);
            (it.request.value > 0 || (!self.has_machines_network() && (it.request.to > 0 || is_mapped)))
                .then_some(&it.request.label)
        }));
        for ((path, service, task), instance) in self.all_services().into_iter().zip(assignment.services()) {
            self.refuse_blocks(&format!("{path}."), &service.extra, &["CheckRestart"]);
            let (owner, variables) = (
                task.map(|it| it.name.as_str()).or(service.task_name()),
                self.variables(task.unwrap_or(main)),
            );
            let [label, address] =
                [&service.port, service.address()].map(|it| assignment.interpolate(it, &variables));
            let Some(target) = (!label.is_empty()).then(|| self.port(&path, owner, &label)).flatten() else {
                continue;
            };
            if self.is_sample && address.is_empty() && !self.is_listed_truly(service, owner, &label, ports) {
                let what = format!(
                    "the address_mode {} for a port that is not opened on the node, whose address the catalog \
                     gives; name a port of the network block, and list it in ports",
                    quoted(&service.address_mode)
                );
                self.refuse(format!("{path}.AddressMode"), what);
            }
            let name = match assignment.job.namespace.as_str() {
                JobId::DEFAULT_NAMESPACE => instance.name,
                namespace => format!("{namespace}-{}", instance.name),
            };
            let name = valid_name(&name.to_ascii_lowercase(), Rule::Service, 63);
            // A Service has one port, and leads to pods. The catalog has the other instances.
            if offers.contains_key(&name) || self.is_elsewhere(&address) {
                continue;
            }
            let is_fixed = fixed.contains(&label) || assignment.allocation.port(&label).is_none();
            offers.insert(name.clone(), if is_fixed { target } else { 80 });
            self.name_port(ports, target, &port_name(&name));
        }
        offers
    }

    /// Whether the catalog's entry leads to the listener, if the service asks to be listed at its pod's address.
    /// Without host ports none does, and the Services take their place.
    fn is_listed_truly(&self, service: &Service, task: Option<&str>, label: &str, ports: &[Value]) -> bool {
        let is_inside = matches!(&*service.address_mode, "driver" | "alloc" | "alloc_ipv6");
        if !is_inside || !self.scope.host_ports || self.has_machines_network() {
            return true;
        }
        // The catalog follows a number by `to`, and knows no `port_map`.
        let leads_there = |(it, _): &(Asked, &Port)| {
            let inside = if it.request.to > 0 { it.request.to } else { it.request.value.into() };
            number(label).is_some_and(|number| inside == i32::from(number))
        };
        let mapped = || asked(self.group).zip(&self.assignment.allocation.ports).find(leads_there);
        let port = self.assignment.port_of(task.unwrap_or_default(), label).or_else(|| Some(mapped()?.1));
        port.is_some_and(|port| ports.iter().any(|it| it["hostPort"] == port.value))
    }

    /// An entry has one name, so a port that two Services lead to is listed twice.
    fn name_port(&self, ports: &mut Vec<Value>, number: u16, name: &str) {
        let is_same = |it: &Value| it["containerPort"] == number && it["protocol"] == "TCP";
        // On the machine's network each is a host port, which the API takes once for each address.
        let is_repeated = self.has_machines_network() && ports.iter().any(is_same);
        let address =
            is_repeated.then(|| format!("127.1.{}.{}", (ports.len() >> 8) & 255, ports.len() & 255));
        match ports.iter_mut().find(|it| is_same(it) && it["name"].is_null()) {
            Some(port) => port["name"] = json!(name),
            None => ports
                .push(json!({"name": name, "containerPort": number, "hostIP": address, "protocol": "TCP"})),
        }
    }
}

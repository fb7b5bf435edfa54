//! A container's network: its own on the engine's bridge, its group's, the machine's, or another of the engine's.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::{RUNNER, Reader, Spec, is_container, set};
use crate::model::job::{Group, Network, PortRequest, Service, Task};
use crate::model::text::quoted;
use crate::model::{Assignment, Port};
use crate::template::port_map::port_map;

const MODE: &str = "network_mode";
/// The keys that only a network of the engine's own has a use for.
const ENDPOINT_KEYS: [(&str, &str); 2] = [("ipv4_address", "IPv4Address"), ("ipv6_address", "IPv6Address")];

/// Whether the group's tasks share one network, which a further container holds.
fn has_shared_network(group: &Group) -> bool {
    group.networks.iter().any(|network| network.mode == "bridge")
}

/// What a network is called, and how it resolves names.
#[derive(Default, PartialEq)]
pub(super) struct Names {
    hostname: String,
    /// The servers, the search domains and the options.
    dns: [Vec<String>; 3],
    extra_hosts: Vec<String>,
}

impl Names {
    fn of(network: &Network, expand: impl Fn(&str) -> String) -> Self {
        let dns = ["Servers", "Searches", "Options"].map(|key| {
            network.dns(key).as_array().into_iter().flatten().filter_map(Value::as_str).map(&expand).collect()
        });
        Self { hostname: expand(&network.hostname), dns, extra_hosts: Vec::new() }
    }

    /// Takes from `other` what it has nothing for, and says whether the two agree on the rest.
    fn merge(&mut self, other: &Self) -> bool {
        fn fill<T: Default + PartialEq + Clone>(own: &mut T, other: &T) -> bool {
            if *own == T::default() {
                own.clone_from(other);
            }
            *other == T::default() || own == other
        }
        let known = BTreeSet::from_iter(self.extra_hosts.clone());
        self.extra_hosts.extend(other.extra_hosts.iter().filter(|it| !known.contains(*it)).cloned());
        let agreed =
            self.dns.iter_mut().zip(&other.dns).map(|(own, other)| fill(own, other)).filter(|it| *it).count();
        fill(&mut self.hostname, &other.hostname) && agreed == self.dns.len()
    }

    fn add_to(&self, body: &mut Value) {
        set(body, "Hostname", json!(self.hostname));
        set(body, "HostConfig.ExtraHosts", json!(self.extra_hosts));
        for (field, values) in ["Dns", "DnsSearch", "DnsOptions"].into_iter().zip(&self.dns) {
            set(body, &format!("HostConfig.{field}"), json!(values));
        }
    }
}

fn requests(networks: &[Network]) -> impl Iterator<Item = &PortRequest> {
    networks.iter().flat_map(|network| network.static_ports.iter().chain(&network.dynamic_ports))
}

fn mode(spec: &Spec) -> &str {
    spec.body["HostConfig"]["NetworkMode"].as_str().unwrap_or_default()
}

impl Reader<'_> {
    pub(super) fn network(&mut self) {
        let (mode, is_shared) = (self.config.text(MODE).unwrap_or_default(), has_shared_network(self.group));
        let is_name = mode.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let is_named = !matches!(mode.as_str(), "" | "default" | "bridge" | "none" | "host");
        let joins_task =
            self.task.config.get(MODE).and_then(Value::as_str).is_some_and(|it| it.starts_with("task:"));
        let (config, is_trusted) = (&self.config, self.trust.host_network);
        match mode.as_str() {
            "" if joins_task && !is_shared => {
                config.refuse(MODE, "joining a task's network; give the group's network the mode \"bridge\"");
            }
            open if config.is_open(open) => {}
            "" | "default" | "bridge" => {}
            _ if is_shared => {
                config.refuse(MODE, "a network_mode in a group whose network has the mode \"bridge\"")
            }
            "none" => {}
            "host" => config.needs_trust(MODE, "the machine's network", "host_network", is_trusted),
            // Other programs' containers are on it, and it may be the machine's under another name.
            name if is_name => {
                config.needs_trust(MODE, format!("the network {}", quoted(name)), "host_network", is_trusted);
            }
            other => config.refuse(MODE, format!("the network_mode {}", quoted(other))),
        }
        // An engine may be set up with another default, even the machine's network.
        self.set(
            "HostConfig.NetworkMode",
            if matches!(mode.as_str(), "" | "default") { "bridge" } else { &mode },
        );
        self.endpoint(Some(mode.as_str()).filter(|_| is_named));
        self.ports();
        self.names();
    }

    fn endpoint(&mut self, network: Option<&str>) {
        let mut endpoint = Value::Null;
        let addresses = ENDPOINT_KEYS
            .map(|(key, field)| (key, format!("IPAMConfig.{field}"), json!(self.config.text(key))));
        let aliases = ("network_aliases", "Aliases".into(), json!(self.config.texts("network_aliases")));
        for (key, field, value) in addresses.into_iter().chain([aliases]) {
            if network.is_none() && !value.is_null() && value != json!([]) {
                self.config
                    .fail(key, format!("{key} needs a network_mode that names one of the engine's networks"));
            }
            set(&mut endpoint, &field, value);
        }
        if let Some(network) = network.filter(|_| !endpoint.is_null()) {
            self.spec.body["NetworkingConfig"]["EndpointsConfig"][network] = endpoint;
        }
    }

    fn ports(&mut self) {
        let own = BTreeSet::from_iter(requests(&self.task.resources.networks).map(|it| it.label.clone()));
        let of_group = |label: &str| requests(&self.group.networks).find(|it| it.label == label);
        let mut labels = BTreeSet::from_iter(self.config.known_texts("ports"));
        for label in labels.iter().filter(|label| !own.contains(*label) && of_group(label).is_none()) {
            self.config.fail("ports", format!("the group has no port {}", quoted(label)));
        }
        let mapped = port_map(self.task);
        for label in self.config.pairs("port_map").into_keys() {
            match (mapped.get(&label), of_group(&label).filter(|_| !own.contains(&label))) {
                (None, _) => {
                    self.config
                        .fail("port_map", format!("the port of {} must be from 1 to 65535", quoted(&label)));
                }
                (Some(&to), Some(request)) if request.to > 0 && request.to != i32::from(to) => {
                    self.config
                        .fail("port_map", format!("the port {} is mapped to two numbers", quoted(&label)));
                }
                (_, Some(_)) => drop(labels.insert(label)),
                (_, None) => {}
            }
        }
        self.spec.published = labels.union(&own).cloned().collect();
    }

    fn names(&mut self) {
        let config = &mut self.config;
        let dns = ["dns_servers", "dns_search_domains", "dns_options"].map(|key| config.texts(key));
        if dns[0].iter().any(|server| server.parse::<IpAddr>().is_err() && !config.is_open(server)) {
            config.fail("dns_servers", "dns_servers must be IP addresses");
        }
        let mut extra_hosts = Vec::new();
        for entry in config.known_texts("extra_hosts") {
            let parts = entry.split_once('=').or(entry.split_once(':'));
            match parts.map(|(names, address)| (names, address.trim().trim_matches(['[', ']']))) {
                Some((names, address)) if address == "host-gateway" || address.parse::<IpAddr>().is_ok() => {
                    extra_hosts.extend(names.split_whitespace().map(|name| format!("{name}:{address}")));
                }
                _ => {
                    let message =
                        format!("the extra host {} must have the form NAME:ADDRESS", quoted(&entry));
                    config.fail("extra_hosts", message);
                }
            }
        }
        self.spec.names = Names { hostname: config.text("hostname").unwrap_or_default(), dns, extra_hosts };
    }
}

/// The problems between a group's containers, its networks and its services. Each spec has its task's index.
pub(super) fn of_group(group: &Group, specs: &[(usize, Spec)]) -> Vec<(String, String)> {
    let mut problems = Vec::new();
    let is_shared = has_shared_network(group);
    let mut names = Names::default();
    for network in &group.networks {
        names.merge(&Names::of(network, str::to_owned));
    }
    for (index, spec) in specs.iter().filter(|_| is_shared) {
        if !names.merge(&spec.names) {
            let message = "the group's tasks share a network, which cannot have two host names or resolvers";
            problems.push((format!("Tasks[{index}].Config"), message.into()));
        }
    }
    // A process, or a container on the machine's network, listens on the machine itself.
    let is_outside = |name: Option<&str>| {
        let mut meant =
            group.tasks.iter().enumerate().filter(|(_, task)| name.is_none_or(|it| it == task.name));
        meant.any(|(at, _)| specs.iter().all(|(index, spec)| *index != at || mode(spec) == "host"))
    };
    let published = BTreeSet::from_iter(specs.iter().flat_map(|(_, spec)| &spec.published));
    let all =
        requests(&group.networks).chain(group.tasks.iter().flat_map(|it| requests(&it.resources.networks)));
    let open = Vec::from_iter(all.filter(|request| is_shared || published.contains(&request.label)));
    let is_open = |label: &str| {
        let inside = |it: &PortRequest| if it.to > 0 { it.to } else { it.value.into() };
        label.is_empty()
            || label.contains("${")
            || open.iter().any(|it| it.label == label || label.parse() == Ok(inside(it)))
    };
    let mut look = |path: String, service: &Service, task: Option<&Task>| {
        if !service.address().is_empty()
            || is_outside(task.map(|it| it.name.as_str()).or(service.task_name()))
        {
            return;
        }
        let of_checks = service.checks.iter().enumerate().filter(|(_, check)| check.kind != "script");
        let of_checks = of_checks.map(|(index, check)| {
            let port = if check.port.is_empty() { &service.port } else { &check.port };
            (format!("{path}.Checks[{index}]"), check.address_mode(), port)
        });
        for (path, mode, port) in
            [(path.clone(), &*service.address_mode, &service.port)].into_iter().chain(of_checks)
        {
            if matches!(mode, "driver" | "alloc" | "alloc_ipv6") && !is_open(port) {
                let what =
                    format!("the address_mode {} for a port that is not opened on the machine", quoted(mode));
                let remedy = "name a port of the network block, and list it in ports";
                problems.push((
                    format!("{path}.AddressMode"),
                    format!("{RUNNER} does not support {what}; {remedy}"),
                ));
            }
        }
    };
    group.services.iter().enumerate().for_each(|(index, it)| look(format!("Services[{index}]"), it, None));
    for (at, task) in group.tasks.iter().enumerate() {
        for (index, service) in task.services.iter().enumerate() {
            look(format!("Tasks[{at}].Services[{index}]"), service, Some(task));
        }
    }
    problems
}

/// Completes the network of a task that starts. `names_of` gives a task's as they are without its templates.
pub(super) fn settle(
    spec: &mut Spec,
    (assignment, task): (&Assignment, &Task),
    names_of: impl Fn(&Task) -> Names,
    expand: impl Fn(&str) -> String,
) -> Result<(), String> {
    let (group, allocation) = (assignment.group(), &assignment.allocation);
    let mut names = std::mem::take(&mut spec.names);
    let is_shared = has_shared_network(group);
    if is_shared && names != names_of(task) {
        return Err(
            "the name and the resolver of a group's network cannot come from a task's templates".into()
        );
    }
    for other in group.tasks.iter().filter(|other| is_shared && is_container(other)) {
        names.merge(&names_of(other));
    }
    for network in task.resources.networks.iter().chain(&group.networks) {
        names.merge(&Names::of(network, &expand));
    }
    if is_shared {
        let limits =
            json!({"NetworkMode": "bridge", "CapDrop": ["ALL"], "SecurityOpt": ["no-new-privileges"]});
        names.add_to(spec.holder.insert(json!({"HostConfig": limits})));
        spec.ports.clone_from(&allocation.ports);
    } else {
        names.add_to(&mut spec.body);
        let labels = spec.published.iter().filter(|_| !matches!(mode(spec), "host" | "none"));
        spec.ports = labels.filter_map(|label| assignment.port_of(&task.name, label).cloned()).collect();
    }
    for Port { address, .. } in spec.ports.iter_mut().filter(|port| port.address.is_empty()) {
        address.clone_from(&allocation.address);
    }
    Ok(())
}

//! Checks ports, services and checks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Bounded, Checker, go_duration, quoted};
use crate::model::job::kept::Place;
use crate::model::job::{Check, CheckRestart, Group, Network, PortRequest, Service};

const MIN_CHECK_TIME: Duration = Duration::from_secs(1);
const MAX_CHECKS: usize = 1024;

/// The ports of one group that have been seen so far.
#[derive(Default)]
struct Ports<'a> {
    /// Each label with its task; none for the group's. Tasks may repeat each other's labels.
    labels: BTreeSet<(Option<&'a str>, &'a str)>,
    /// The label that holds each static port of each host network.
    reserved: BTreeMap<(&'a str, u16), &'a str>,
}

impl Ports<'_> {
    fn declares(&self, task: Option<&str>, label: &str) -> bool {
        self.labels.contains(&(None, label)) || self.labels.contains(&(task, label))
    }
}

impl Checker {
    pub(super) fn ports_and_services(&mut self, group: &Group) {
        let services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
        if services.map(|service| service.checks.len()).sum::<usize>() > MAX_CHECKS {
            return self.fail("", format!("Task group has more than the limit of {MAX_CHECKS} checks"));
        }
        let mut ports = Ports::default();
        self.networks("Networks", &group.networks, None, &mut ports);
        self.each("Services", &group.services, |checker, service| checker.service(service, None, &ports));
        self.each("Tasks", &group.tasks, |checker, task| {
            let owner = Some(task.name.as_str());
            checker.networks("Resources.Networks", &task.resources.networks, owner, &mut ports);
            checker
                .each("Services", &task.services, |checker, service| checker.service(service, owner, &ports));
        });
    }

    fn networks<'a>(
        &mut self,
        field: &'static str,
        networks: &'a [Network],
        task: Option<&'a str>,
        ports: &mut Ports<'a>,
    ) {
        self.each(field, networks, |checker, network| {
            checker.extra::<Network>(&network.extra);
            checker.each("ReservedPorts", &network.static_ports, |checker, port| {
                checker.port(port, task, ports)
            });
            checker.each("DynamicPorts", &network.dynamic_ports, |checker, port| {
                checker.port(port, task, ports)
            });
        });
    }

    fn port<'a>(&mut self, port: &'a PortRequest, task: Option<&'a str>, ports: &mut Ports<'a>) {
        if port.label.is_empty() {
            self.fail("Label", "Missing port label");
        }
        self.label("Label", "Port label", &port.label);
        if ports.declares(task, &port.label) {
            self.fail("", format!("Port label {} already in use", quoted(&port.label)));
        }
        ports.labels.insert((task, &port.label));
        let network = if port.host_network.is_empty() { "default" } else { &port.host_network };
        if port.value != 0
            && let Some(holder) = ports.reserved.insert((network, port.value), &port.label)
        {
            self.fail("Value", format!("Static port {} already reserved by {}", port.value, quoted(holder)));
        }
        self.extra::<PortRequest>(&port.extra);
        self.bounded("To", Bounded::MappedPort, port.to);
    }

    fn service(&mut self, service: &Service, task: Option<&str>, ports: &Ports) {
        self.extra::<Service>(&service.extra);
        self.label("Name", "Service name", &service.name);
        if !matches!(service.provider.as_str(), "" | "consul" | "nomad") {
            let provider = quoted(&service.provider);
            self.fail(
                "Provider",
                format!("Service provider must be \"consul\" or \"nomad\"; not {provider}"),
            );
        }
        let mode = service.address_mode.as_str();
        if !matches!(mode, "" | "auto" | "host" | "driver" | "alloc" | "alloc_ipv6") {
            let modes = "auto, host, driver, alloc or alloc_ipv6";
            self.fail("AddressMode", format!("Service address_mode must be {modes}; not {}", quoted(mode)));
        }
        // Nomad itself declares the ports of Connect proxies, and a driver may have its own labels.
        let refer = |checker: &mut Self, label: &str| {
            let elsewhere = mode == "driver" || label.starts_with("connect-") || label.contains("${");
            if !(label.is_empty() || elsewhere || label.parse::<u16>().is_ok() || ports.declares(task, label))
            {
                let (label, name) = (quoted(label), quoted(&service.name));
                checker.fail(
                    "PortLabel",
                    format!("port label {label} referenced by service {name} does not exist"),
                );
            }
        };
        refer(self, &service.port);
        self.each("Checks", &service.checks, |checker, check| {
            refer(checker, &check.port);
            checker.check(service, check);
        });
    }

    pub(super) fn check_restarts(&mut self, service: &Service) {
        let check_restart = |checker: &mut Self, place, extra| {
            let block: Option<CheckRestart> = checker.block(place, extra, "CheckRestart");
            if service.provider == "nomad" && block.is_some_and(|it| it.ignore_warnings) {
                let message = "ignore_warnings on check_restart only supported for Consul service checks";
                checker.fail("CheckRestart.IgnoreWarnings", message);
            }
        };
        check_restart(self, Place::Service, &service.extra);
        self.each("Checks", &service.checks, |checker, check| {
            check_restart(checker, Place::Check, &check.extra)
        });
    }

    fn check(&mut self, service: &Service, check: &Check) {
        self.extra::<Check>(&check.extra);
        self.label("Name", "Check name", &check.name);
        let (kinds, listed): (&[&str], _) = match service.provider.as_str() {
            "nomad" => (&["tcp", "http"], "tcp, http"),
            _ => (&["grpc", "tcp", "http", "script"], "grpc, tcp, http, script"),
        };
        match check.kind.as_str() {
            kind if !kinds.contains(&kind) => {
                self.fail("Type", format!("invalid check type ({}), must be one of {listed}", quoted(kind)));
            }
            "http" if check.path.is_empty() => self.fail("Path", "http type must have http path"),
            "script" if check.command.is_empty() => {
                self.fail("Command", "script type must have a valid script path")
            }
            "script" => {}
            _ if check.port.is_empty() && service.port.is_empty() => {
                self.fail("", "check requires a port but neither the check nor its service has one");
            }
            _ => {}
        }
        for (field, name, time) in
            [("Interval", "interval", check.interval), ("Timeout", "timeout", check.timeout)]
        {
            if time.is_zero() {
                self.fail(field, format!("missing required value {name}; it cannot be less than 1s"));
            } else if time < MIN_CHECK_TIME {
                self.fail(field, format!("{name} ({}) cannot be lower than 1s", go_duration(time)));
            }
        }
    }
}

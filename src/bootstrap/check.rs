//! Finds what Kubernetes would refuse in a request, before anything is created.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::pod::{mount_path, volume_name};
use crate::manifests::names::Rule;
use crate::model::bootstrap::{Container, Payload, Probe, Request};
use crate::model::text::quoted;
use crate::model::{Problem, Problems};

/// What Kubernetes allows in one secret or config map.
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Checker(Vec<Problem>);

pub(super) fn check(request: &Request) -> Result<(), Problems> {
    let mut checker = Checker::default();
    checker.rule("stack", Rule::Application, &request.stack);
    checker.require("storage_class", !request.storage_class.is_empty(), "a controller needs a storage class");
    checker.require("timeout_ms", !request.timeout.is_zero(), "must be above zero");
    if !request.external_name.is_empty() {
        checker.rule("external_name", Rule::Subdomain, &request.external_name);
    }
    for (index, address) in request.external_ips.iter().enumerate() {
        let message = format!("{} is not an IP address", quoted(address));
        checker.require(&format!("external_ips[{index}]"), address.parse::<IpAddr>().is_ok(), &message);
    }
    checker.payload(&request.payload);
    checker.files(request);
    if checker.0.is_empty() { Ok(()) } else { Err(Problems(checker.0)) }
}

impl Checker {
    fn require(&mut self, path: &str, holds: bool, message: &str) {
        if !holds {
            self.0.push(Problem::new(path, message));
        }
    }

    fn rule(&mut self, path: &str, rule: Rule, text: &str) {
        if let Err(cause) = rule.check(text) {
            self.0.push(Problem::new(path, cause));
        }
    }

    fn payload(&mut self, payload: &Payload) {
        self.require("payload.api_port", payload.api_port > 0, "must be from 1 to 65535");
        let is_absolute = payload.data_directory.starts_with('/');
        self.require("payload.data_directory", is_absolute, "must be a path that starts with \"/\"");
        self.require("payload.containers", !payload.containers.is_empty(), "at least one is required");
        let mut names = BTreeSet::new();
        for (index, container) in payload.containers.iter().enumerate() {
            let path = format!("payload.containers[{index}]");
            self.require(&format!("{path}.name"), names.insert(&container.name), "is used twice");
            self.container(&path, container);
            self.mounts(&path, container, payload);
        }
        for (index, rule) in payload.service_account.iter().flat_map(|it| &it.rules).enumerate() {
            let is_whole = [&rule.api_groups, &rule.resources, &rule.verbs].iter().all(|it| !it.is_empty());
            let path = format!("payload.service_account.rules[{index}]");
            self.require(&path, is_whole, "needs api_groups, resources and verbs");
        }
    }

    fn container(&mut self, path: &str, container: &Container) {
        self.rule(&format!("{path}.name"), Rule::Label, &container.name);
        self.rule(&format!("{path}.image"), Rule::Image, &container.image);
        for name in container.env.keys() {
            self.rule(&format!("{path}.env"), Rule::Variable, name);
        }
        for (index, port) in container.ports.iter().enumerate() {
            self.require(&format!("{path}.ports[{index}].port"), port.port > 0, "must be from 1 to 65535");
            if !port.name.is_empty() {
                self.rule(&format!("{path}.ports[{index}].name"), Rule::Port, &port.name);
            }
        }
        let probes = [
            ("readiness", &container.readiness_probe),
            ("liveness", &container.liveness_probe),
            ("startup", &container.startup_probe),
        ];
        for (kind, probe) in probes {
            if let Some(probe) = probe {
                self.probe(&format!("{path}.{kind}_probe"), probe);
            }
        }
    }

    fn probe(&mut self, path: &str, probe: &Probe) {
        let has_one_way = if probe.command.is_empty() {
            probe.port > 0
        } else {
            probe.port == 0 && probe.http_path.is_empty()
        };
        self.require(path, has_one_way, "needs either a command or a port");
        let has_zero = [probe.timeout_s, probe.period_s, probe.failure_threshold].contains(&Some(0));
        self.require(path, !has_zero, "its timeout_s, period_s and failure_threshold must be above zero");
    }

    fn mounts(&mut self, path: &str, container: &Container, payload: &Payload) {
        let mut taken = BTreeSet::from([payload.data_directory.clone()]);
        for (index, mount) in container.mounts.iter().enumerate() {
            let path = format!("{path}.mounts[{index}]");
            let is_free = !mount.path.is_empty() && taken.insert(mount_path(payload, mount));
            self.require(&format!("{path}.path"), is_free, "is empty or already in use");
            match (&*mount.file, &*mount.directory) {
                ("", directory) if !directory.is_empty() => {
                    self.rule(&format!("{path}.directory"), Rule::RelativePath, directory);
                }
                (key, "") if !key.is_empty() => {
                    let message = format!("the payload has no file {}", quoted(key));
                    self.require(
                        &format!("{path}.file"),
                        payload.files.iter().any(|it| it.key == key),
                        &message,
                    );
                }
                _ => self.require(&path, false, "needs either a file or a directory"),
            }
        }
    }

    fn files(&mut self, request: &Request) {
        let (mut volumes, mut bytes) = (BTreeSet::new(), [0, 0]);
        for (index, file) in request.payload.files.iter().enumerate() {
            let (path, volume) = (format!("payload.files[{index}]"), volume_name(&request.stack, &file.key));
            let form = Rule::DataKey.check(&file.key);
            let form =
                form.and(Rule::Label.check(&volume).map_err(|cause| format!("for its volume, {cause}")));
            if let Err(cause) = form {
                self.0.push(Problem::new(format!("{path}.key"), cause));
            }
            self.require(
                &format!("{path}.key"),
                volumes.insert(volume),
                "gives the volume name of an earlier file",
            );
            if !file.name.is_empty() {
                self.rule(&format!("{path}.name"), Rule::RelativePath, &file.name);
            }
            let has_content = file.content.is_some() || (file.secret && file.random_length > 0);
            self.require(&path, has_content, "needs content, or else secret and a random_length");
            bytes[usize::from(file.secret)] +=
                file.content.as_ref().map_or(file.random_length.into(), String::len);
        }
        let message = format!("the secret and the config map may each hold at most {MOST_BYTES} bytes");
        self.require("payload.files", bytes.iter().all(|bytes| *bytes <= MOST_BYTES), &message);
    }
}

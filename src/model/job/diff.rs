//! Which changes to a group need its allocations replaced.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::kept::{Change, Place, replaces_tasks};
use super::{Extra, Group, Job, Network, Service, Task};

/// Collects the names of fields that differ.
struct Changes(Vec<String>);

impl Changes {
    fn compare<T: PartialEq>(&mut self, scope: &str, field: &str, old: T, new: T) {
        if old != new {
            self.0.push(format!("{scope}{field}"));
        }
    }

    fn compare_keys<V: PartialEq>(
        &mut self,
        scope: &str,
        old: &BTreeMap<String, V>,
        new: &BTreeMap<String, V>,
    ) {
        if old != new {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                self.compare(scope, key, old.get(key), new.get(key));
            }
        }
    }

    fn compare_extra(&mut self, scope: &str, old: &Extra, new: &Extra) {
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            if replaces_tasks(key) {
                self.compare(scope, key, old.get(key), new.get(key));
            }
        }
    }

    fn compare_tasks(&mut self, scope: &str, old: &Task, new: &Task) {
        self.compare(scope, "driver", &old.driver, &new.driver);
        self.compare(scope, "user", &old.user, &new.user);
        self.compare(scope, "lifecycle", &old.lifecycle, &new.lifecycle);
        self.compare_keys(&format!("{scope}config."), &old.config, &new.config);
        self.compare_keys(&format!("{scope}env."), &old.env, &new.env);
        let (was, is) = (&old.resources, &new.resources);
        self.compare(scope, "resources.cpu", was.cpu_mhz, is.cpu_mhz);
        self.compare(scope, "resources.cores", was.cores, is.cores);
        self.compare(scope, "resources.memory", was.memory_mib, is.memory_mib);
        self.compare(scope, "resources.memory_max", was.memory_max_mib, is.memory_max_mib);
        self.compare(scope, "resources.network", canonical(&was.networks), canonical(&is.networks));
        self.compare_extra(&format!("{scope}resources."), &was.extra, &is.extra);
        self.compare(scope, "render_templates", old.restart.render_templates, new.restart.render_templates);
        self.compare(scope, "logs.disabled", old.logs_disabled(), new.logs_disabled());
        self.compare(scope, "service.connect", meshes(&old.services), meshes(&new.services));
        self.compare_extra(scope, &old.extra, &new.extra);
    }
}

/// The fields whose change from `old` to `new` forces a group's allocations to be replaced.
/// Empty if they can be updated in place.
pub(crate) fn forcing_fields(old: (&Job, &Group), new: (&Job, &Group)) -> Vec<String> {
    let mut changes = Changes(Vec::new());
    let (was, is) = (old.1, new.1);
    changes.compare("", "payload", &old.0.payload, &new.0.payload);
    for row in Place::Job.rows().filter(|row| row.change == Change::Replace) {
        changes.compare("", row.key, old.0.extra.get(row.key), new.0.extra.get(row.key));
    }
    changes.compare("", "ephemeral_disk", &was.ephemeral_disk, &is.ephemeral_disk);
    changes.compare("", "network", canonical(&was.networks), canonical(&is.networks));
    changes.compare("", "render_templates", was.restart.render_templates, is.restart.render_templates);
    changes.compare("", "service.connect", meshes(&was.services), meshes(&is.services));
    changes.compare_extra("", &was.extra, &is.extra);
    for task in was.tasks.iter().filter(|task| is.task(&task.name).is_none()) {
        changes.0.push(format!("task {:?} (removed)", task.name));
    }
    for task in &is.tasks {
        let Some(before) = was.task(&task.name) else {
            changes.0.push(format!("task {:?} (added)", task.name));
            continue;
        };
        let scope = format!("task {:?}: ", task.name);
        changes.compare_tasks(&scope, before, task);
        changes.compare_keys(&format!("{scope}meta."), &merged_meta(old, before), &merged_meta(new, task));
    }
    changes.0
}

/// The further fields that force a replacement where allocations are
/// [immutable](crate::model::Profile::is_immutable). Both groups have the same tasks.
pub(crate) fn immutable_fields(was: &Group, is: &Group) -> Vec<String> {
    fn fixed_parts(services: &[Service]) -> Vec<impl PartialEq> {
        let fixed = |service| kept_values(service, Change::ReplaceIfImmutable);
        services.iter().map(|it| (&it.name, &it.port, &it.checks, fixed(it))).collect()
    }
    let mut changes = Changes(Vec::new());
    changes.compare("", "service", fixed_parts(&was.services), fixed_parts(&is.services));
    changes.compare("", "shutdown_delay", was.shutdown_delay, is.shutdown_delay);
    for (old, new) in is.tasks.iter().filter_map(|new| Some((was.task(&new.name)?, new))) {
        let scope = format!("task {:?}: ", new.name);
        changes.compare(&scope, "service", fixed_parts(&old.services), fixed_parts(&new.services));
        changes.compare(&scope, "shutdown_delay", old.shutdown_delay, new.shutdown_delay);
        changes.compare(&scope, "kill_signal", &old.kill_signal, &new.kill_signal);
        changes.compare(&scope, "kill_timeout", old.kill_timeout, new.kill_timeout);
        changes.compare(&scope, "logs", old.log_policy(), new.log_policy());
    }
    changes.0
}

/// The job's, group's and task's meta; the innermost wins.
pub(crate) fn merged_meta((job, group): (&Job, &Group), task: &Task) -> BTreeMap<String, String> {
    job.meta.iter().chain(&group.meta).chain(&task.meta).map(|(k, v)| (k.clone(), v.clone())).collect()
}

/// The networks without the differences that change nothing: port order and spelt-out defaults.
fn canonical(networks: &[Network]) -> Vec<Network> {
    let mut networks = networks.to_vec();
    for network in &mut networks {
        if network.mode == "host" {
            network.mode.clear();
        }
        for ports in [&mut network.static_ports, &mut network.dynamic_ports] {
            ports.sort_by(|a, b| a.label.cmp(&b.label));
            for port in ports.iter_mut().filter(|port| port.host_network == "default") {
                port.host_network.clear();
            }
        }
    }
    networks
}

/// The service's kept keys whose change means `change`, with their values.
fn kept_values(service: &Service, change: Change) -> BTreeMap<&str, &Value> {
    let rows = Place::Service.rows().filter(|row| row.change == change);
    rows.filter_map(|row| Some((row.key, service.extra.get(row.key)?))).collect()
}

/// The services that are in a mesh, which is set up when their allocation starts.
fn meshes(services: &[Service]) -> BTreeMap<&str, impl PartialEq> {
    let all = services.iter().map(|it| (it.name.as_str(), (&it.port, kept_values(it, Change::Replace))));
    all.filter(|(_, (_, values))| !values.is_empty()).collect()
}

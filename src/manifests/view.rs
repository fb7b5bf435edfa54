//! The fleet's objects as last seen, and what they add up to for each application.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::marks::{application_of, incarnation_of, is_of_fleet};
use super::names::mebibytes;
use super::object::{CLAIM, EVENT, Kind, Object, POD, SERVICE, VOLUME, WORKLOADS};
use super::pod_status::{has_ended, of_pod};
use super::workload::main_workload;
use super::{events, status, storage};
use crate::model::workload::{
    FilesystemState, Observation, Owner, PodState, ServiceState, Status, StatusValue,
};

/// Fed by one watch for each kind. A change costs only as much as the application that it touches.
pub(crate) struct View {
    owner: Owner,
    namespace: String,
    objects: BTreeMap<&'static Kind, BTreeMap<String, Value>>,
    /// Each application's workloads, services and pods. No set is empty.
    members: BTreeMap<String, BTreeSet<(&'static Kind, String)>>,
    /// The names of the events about each UID, which may come before their object. No set is empty.
    events: BTreeMap<String, BTreeSet<String>>,
    changed: BTreeSet<String>,
}

impl View {
    pub(crate) fn new(owner: Owner, namespace: String) -> Self {
        Self {
            owner,
            namespace,
            objects: BTreeMap::new(),
            members: BTreeMap::new(),
            events: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    /// Takes `objects` as all there are of their kind.
    pub(crate) fn replace(&mut self, kind: &'static Kind, objects: Vec<Value>) {
        let names: Vec<_> = self.all(kind).map(|object| object.name().to_owned()).collect();
        for name in names.iter() {
            self.remove(kind, name);
        }
        for object in objects {
            self.put(kind, object);
        }
    }

    pub(crate) fn put(&mut self, kind: &'static Kind, mut object: Value) {
        let name = object.name().to_owned();
        self.remove(kind, &name);
        if *kind == VOLUME && object["spec"]["claimRef"]["namespace"] != self.namespace {
            return;
        }
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        if *kind == EVENT {
            self.events.entry(subject_uid(&object).into()).or_default().insert(name.clone());
        }
        if let Some(application) = self.concerned(kind, &object) {
            if ![&CLAIM, &VOLUME, &EVENT].contains(&kind) {
                self.members.entry(application.clone()).or_default().insert((kind, name.clone()));
            }
            self.touch(application);
        }
        self.objects.entry(kind).or_default().insert(name, object);
    }

    pub(crate) fn remove(&mut self, kind: &'static Kind, name: &str) {
        let Some(object) = self.objects.get_mut(kind).and_then(|objects| objects.remove(name)) else {
            return;
        };
        if *kind == EVENT {
            remove_from(&mut self.events, subject_uid(&object), &name.into());
        }
        let Some(application) = self.concerned(kind, &object) else { return };
        self.touch(application.clone());
        remove_from(&mut self.members, &application, &(kind, name.into()));
    }

    /// Claims outlive their application, and do not bring it back.
    fn touch(&mut self, application: String) {
        if self.members.contains_key(&application) {
            self.changed.insert(application);
        }
    }

    /// The applications whose observation may have changed since the last call.
    pub(crate) fn take_changed(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.changed)
    }

    fn concerned(&self, kind: &Kind, object: &Value) -> Option<String> {
        let marked = if *kind == VOLUME {
            self.get(&CLAIM, object["spec"]["claimRef"]["name"].text())?
        } else if *kind == EVENT {
            let subject = &object["involvedObject"];
            let mut kinds = WORKLOADS.into_iter().chain([&POD]);
            self.get(kinds.find(|kind| subject["kind"] == *kind.name)?, subject["name"].text())?
        } else {
            object
        };
        let operated = marked.label(&self.owner.naming.operator_label);
        let operated = operated.filter(|_| marked.is_a(&POD) && is_of_fleet(marked, &self.owner));
        operated.or(application_of(marked, &self.owner)).map(String::from)
    }

    fn get(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(name)
    }

    fn all(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    fn members(&self, application: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.members.get(application).into_iter().flatten().filter_map(|(kind, name)| self.get(kind, name))
    }

    fn events_of(&self, object: &Value) -> Vec<&Value> {
        self.events
            .get(object.uid())
            .into_iter()
            .flatten()
            .filter_map(|name| self.get(&EVENT, name))
            .collect()
    }

    /// The application's pod that has this provider id.
    pub(crate) fn pod(&self, application: &str, id: &str) -> Option<&Value> {
        self.members(application).find(|object| object.is_a(&POD) && provider_id(object) == id)
    }

    pub(crate) fn workload(&self, application: &str) -> Option<&Value> {
        main_workload(self.members(application), &self.owner)
    }

    pub(crate) fn observe(&self, application: &str) -> Observation {
        let of_kind = |kind: &'static Kind| self.members(application).filter(move |object| object.is_a(kind));
        let workload = self.workload(application);
        let incarnation = workload.and_then(|workload| incarnation_of(workload, &self.owner));
        let (operators, pods): (Vec<_>, Vec<_>) =
            of_kind(&POD).partition(|pod| pod.label(&self.owner.naming.operator_label).is_some());
        // An earlier incarnation's pods are about to be collected, and are no units of this one.
        let is_earlier =
            |pod| incarnation.zip(incarnation_of(pod, &self.owner)).is_some_and(|(now, its)| now != its);
        let (leaving, mut pods): (Vec<_>, Vec<_>) = pods
            .into_iter()
            .partition(|pod| pod.is_deleting() || is_earlier(pod) || (has_ended(pod) && workload.is_none()));
        // A Deployment replaces an evicted pod, and keeps its object.
        pods.retain(|pod| !has_ended(pod));
        let operator = operators.into_iter().min_by_key(|pod| (pod.is_deleting(), has_ended(pod)));

        let services =
            of_kind(&SERVICE).filter(|it| it.name() == application || !it.name().ends_with("-endpoints"));
        let service = services.min_by_key(|service| service.name() != application);
        let mut states: Vec<_> = pods.iter().map(|pod| self.pod_state(pod)).collect();
        states.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
        Observation {
            application: application.into(),
            incarnation,
            workload_id: workload.map(Object::uid).unwrap_or_default().into(),
            scale: workload.and_then(status::scale),
            generation: workload.and_then(|workload| workload["metadata"]["generation"].as_u64()),
            status: workload.map(|it| status::of_workload(it, self.failure(it, &pods))).unwrap_or_default(),
            service: service
                .map(|it| ServiceState { provider_id: it.uid().into(), addresses: status::addresses(it) }),
            pods: states,
            terminating: leaving.len() as u32,
            operator: operator.map(|pod| of_pod(pod, &self.events_of(pod))),
        }
    }

    /// Why `workload` lacks pods, if its last attempt to create one failed.
    fn failure(&self, workload: &Value, pods: &[&Value]) -> Option<&str> {
        if pods.len() >= status::scale(workload)? as usize {
            return None;
        }
        let warnings = self.events_of(workload).into_iter();
        let latest = events::latest(warnings.filter(|event| event["reason"] == "FailedCreate"))?;
        // These times are RFC 3339 in UTC, so they sort as text.
        let is_current =
            pods.iter().all(|pod| pod.meta("creationTimestamp") <= latest["lastTimestamp"].text());
        is_current.then(|| latest["message"].text())
    }

    fn pod_state(&self, pod: &Value) -> PodState {
        let ports = pod["spec"]["containers"].list().iter().flat_map(|container| container["ports"].list());
        let port = |port: &Value| {
            format!("{}/{}", port["containerPort"], port["protocol"].as_str().unwrap_or("TCP"))
        };
        PodState {
            provider_id: provider_id(pod).into(),
            address: pod["status"]["podIP"].text().into(),
            ports: ports.map(port).collect(),
            stateful: is_stateful(pod),
            status: of_pod(pod, &self.events_of(pod)),
            unit: pod.annotation(&self.owner.naming.unit_annotation).unwrap_or_default().into(),
            filesystems: self.filesystems(pod),
        }
    }

    fn filesystems(&self, pod: &Value) -> Vec<FilesystemState> {
        let Some(suffix) = pod.annotation(&self.owner.naming.suffix_annotation) else { return Vec::new() };
        let (mut found, mut incomplete) = (Vec::new(), Vec::new());
        for mount in pod["spec"]["containers"][0]["volumeMounts"].list() {
            let Some(store) = storage::store_of(mount["name"].text(), suffix) else { continue };
            let volume = pod["spec"]["volumes"].list().iter().find(|volume| volume["name"] == mount["name"]);
            // A store's filesystems are told apart by their order, so none may follow a gap.
            match volume
                .and_then(|volume| self.filesystem(pod, volume))
                .filter(|_| !incomplete.contains(&store))
            {
                Some(state) => found.push(FilesystemState {
                    store: store.into(),
                    mount_point: mount["mountPath"].text().into(),
                    read_only: mount["readOnly"] == true,
                    ..state
                }),
                None => incomplete.push(store),
            }
        }
        found
    }

    /// What is behind one of a pod's volumes; nothing while its claim is pending.
    fn filesystem(&self, pod: &Value, volume: &Value) -> Option<FilesystemState> {
        let size = |quantity: &Value| mebibytes(quantity.text()).unwrap_or_default();
        if let Some(directory) = volume.get("emptyDir") {
            return Some(FilesystemState {
                provider_id: format!("{}/{}", provider_id(pod), volume["name"].text()),
                size_mib: size(&directory["sizeLimit"]),
                status: Status::new(StatusValue::Attached, ""),
                ..FilesystemState::default()
            });
        }
        let claim = self.get(&CLAIM, volume["persistentVolumeClaim"]["claimName"].text())?;
        let status = Some(status::of_storage(claim)).filter(|status| status.value != StatusValue::Pending)?;
        Some(FilesystemState {
            provider_id: claim.uid().into(),
            size_mib: size(&claim["spec"]["resources"]["requests"]["storage"]),
            status,
            volume: self.get(&VOLUME, claim["spec"]["volumeName"].text()).map(status::volume_state),
            ..FilesystemState::default()
        })
    }
}

fn subject_uid(event: &Value) -> &str {
    event["involvedObject"]["uid"].text()
}

/// Removes `item` from the set at `key`, and that set if it is then empty.
fn remove_from<T: Ord>(sets: &mut BTreeMap<String, BTreeSet<T>>, key: &str, item: &T) {
    if sets.get_mut(key).is_some_and(|set| set.remove(item) && set.is_empty()) {
        sets.remove(key);
    }
}

fn is_stateful(pod: &Value) -> bool {
    pod.controller().is_some_and(|owner| owner["kind"] == "StatefulSet")
}

/// A stateful pod's replacement takes its name but not its UID.
pub(crate) fn provider_id(pod: &Value) -> &str {
    if is_stateful(pod) { pod.name() } else { pod.uid() }
}

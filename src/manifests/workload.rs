//! Turns what should run for an application into all of its objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::marks::{Marks, application_of};
use super::names::Rule;
use super::object::{self, DAEMON_SET, DEPLOYMENT, Kind, Object, SERVICE, STATEFUL_SET, WORKLOADS};
use super::podspec::PodSpec;
use super::{placement, raw, service, storage};
use crate::model::workload::{Owner, ProvisioningInfo, ServiceType, Spec, Workload, WorkloadType};
use crate::model::{Problem, Problems};

/// A spec that has been read and found valid.
pub(crate) enum Manifest {
    Pod(Box<PodSpec>),
    Raw(Vec<Value>),
}

/// What has been asked for, and what the cluster has to say in it.
pub(crate) struct Inputs<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) workload: &'a Workload,
    pub(crate) info: &'a ProvisioningInfo,
    /// The application's workload object as it is now.
    pub(crate) live: Option<&'a Value>,
    /// Ends the names of the application's claims, unless `live` remembers another.
    pub(crate) suffix: &'a str,
    /// The class in the cluster for each `storage-class` attribute.
    pub(crate) classes: &'a BTreeMap<String, String>,
}

impl Manifest {
    pub(crate) fn read(spec: &Spec, application: &str, namespace: &str) -> Result<Self, Problems> {
        Rule::Application.check(application).map_err(|cause| Problems(vec![Problem::new("", cause)]))?;
        match spec {
            Spec::Pod(text) => PodSpec::read(text, application, namespace).map(|spec| Self::Pod(spec.into())),
            Spec::Raw(text) => raw::read(text).map(Self::Raw),
        }
    }

    /// The application's objects, marked as its own, each after those that it needs.
    pub(crate) fn render(self, inputs: &Inputs<'_>) -> Result<Vec<Value>, String> {
        let (owner, workload) = (inputs.owner, inputs.workload);
        let marks = Marks::of_application(owner, &workload.application)
            .annotated(&owner.naming.incarnation_annotation, workload.incarnation);
        let pod_marks =
            marks.clone().annotated(&owner.naming.version_annotation, inputs.info.modified_version);
        let (mut main, mut objects) = match self {
            Self::Pod(spec) => generate(*spec, inputs)?,
            Self::Raw(objects) => select(objects, inputs)?,
        };
        pod_marks.put_on(&mut main["spec"]["template"]);
        pod_marks.put_on(&mut main);
        objects.push(main);
        let marks = marks.tagged(owner, &inputs.info.tags)?;
        for object in objects.iter_mut() {
            marks.put_on(object);
        }
        objects.sort_by_key(rank);
        Ok(objects)
    }
}

/// Of an application's workload objects, the one whose pods are its units.
pub(crate) fn main_workload<'a>(
    objects: impl Iterator<Item = &'a Value>,
    owner: &Owner,
) -> Option<&'a Value> {
    let key = |object: &Value| {
        let has_units = application_of(&object["spec"]["template"], owner).is_some();
        Some((!has_units, object.is_deleting(), WORKLOADS.iter().position(|kind| object.is_a(kind))?))
    };
    objects.filter(|object| key(object).is_some()).min_by_key(|object| key(object))
}

/// The field of a workload's `spec` that says how its pods are replaced.
pub(crate) fn strategy_key(kind: &Kind) -> &'static str {
    if *kind == DEPLOYMENT { "strategy" } else { "updateStrategy" }
}

/// Webhooks come last, since until their server runs they refuse what they intercept.
fn rank(object: &Value) -> u8 {
    match Kind::known(object["apiVersion"].text(), object["kind"].text()) {
        Some(kind) if [&object::MUTATING_WEBHOOKS, &object::VALIDATING_WEBHOOKS].contains(&kind) => 4,
        Some(kind) if WORKLOADS.contains(&kind) => 3,
        None => 2,
        Some(kind) if [&object::ROLE_BINDING, &object::CLUSTER_ROLE_BINDING].contains(&kind) => 1,
        Some(_) => 0,
    }
}

fn requested_kind(info: &ProvisioningInfo) -> &'static Kind {
    match info.deployment.workload_type {
        Some(WorkloadType::Daemon) => &DAEMON_SET,
        Some(WorkloadType::Stateful) => &STATEFUL_SET,
        None if !info.filesystems.is_empty() => &STATEFUL_SET,
        Some(WorkloadType::Stateless) | None => &DEPLOYMENT,
    }
}

/// Separates a raw spec's workload from its other objects.
fn select(mut objects: Vec<Value>, inputs: &Inputs<'_>) -> Result<(Value, Vec<Value>), String> {
    let kind = requested_kind(inputs.info);
    let candidates = objects.iter().enumerate().filter(|(_, object)| object.is_a(kind));
    let (index, _) = (candidates.min_by_key(|(_, object)| object.name() != inputs.workload.application))
        .ok_or_else(|| format!("empty {:?} resource definition not valid", kind.plural))?;
    let mut main = objects.remove(index);
    // Applying a spec without replicas would leave in place the zero that scaling down wrote.
    let is_stopped = inputs.live.is_some_and(|live| live["spec"]["replicas"] == 0);
    if is_stopped && *kind != DAEMON_SET && main["spec"]["replicas"].is_null() {
        main["spec"]["replicas"] = json!(1);
    }
    Ok((main, objects))
}

/// A pod spec's workload, and its other objects.
fn generate(mut spec: PodSpec, inputs: &Inputs<'_>) -> Result<(Value, Vec<Value>), String> {
    let (naming, info, name) = (&inputs.owner.naming, inputs.info, &*inputs.workload.application);
    let live_set = inputs.live.filter(|live| live.is_a(&STATEFUL_SET));
    let kind = if live_set.is_some() { &STATEFUL_SET } else { requested_kind(info) };
    check_policies(&spec, kind)?;
    placement::constrain(&mut spec.template["spec"], &info.constraints)?;
    placement::add_devices(&mut spec.template["spec"], &info.devices)?;

    let selector = json!({&naming.application_label: name});
    let mut objects = spec.objects;
    if !spec.omit_service && info.deployment.service_type != ServiceType::Omit {
        if objects.iter().any(|object| object.is_a(&SERVICE) && object.name() == name) {
            return Err(format!("a service called {name:?} needs omitServiceFrontend: true"));
        }
        objects.push(service::frontend(inputs, &spec.template["spec"], spec.service_annotations, &selector)?);
    }
    let mut main = json!({"spec": {
        "replicas": (*kind != DAEMON_SET).then_some(inputs.workload.scale),
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": selector},
        "template": spec.template,
    }});
    let claims = storage::mount(&mut main, kind, inputs)?;
    main["spec"][strategy_key(kind)] = match spec.strategy {
        // A rolling update keeps the old pod until the new one runs, which waits for the old one's disk.
        Value::Null if *kind == DEPLOYMENT && claims.iter().any(storage::is_exclusive) => {
            json!({"type": "Recreate"})
        }
        Value::Null => json!({"type": "RollingUpdate"}),
        given => given,
    };
    if *kind == STATEFUL_SET {
        objects.push(service::headless(name, &selector));
        main["spec"]["serviceName"] = json!(service::headless_name(name));
        main["spec"]["podManagementPolicy"] =
            json!(if spec.is_serial == Some(true) { "OrderedReady" } else { "Parallel" });
        main["spec"]["volumeClaimTemplates"] = json!((!claims.is_empty()).then_some(claims));
    } else {
        objects.extend(claims);
    }
    storage::remember_suffix(&main, &mut objects, inputs.owner);
    if let Some(live) = live_set {
        for fixed in ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"] {
            main["spec"][fixed] = live["spec"][fixed].clone();
        }
    }
    Ok((kind.object(name, main), objects))
}

/// Each kind of workload has its own ways to scale and to update.
fn check_policies(spec: &PodSpec, kind: &Kind) -> Result<(), String> {
    let (other_type, limits): (_, &[_]) = match &*kind.name {
        "Deployment" => ("Recreate", &["maxUnavailable", "maxSurge"]),
        "DaemonSet" => ("OnDelete", &["maxUnavailable"]),
        _ => ("OnDelete", &["partition"]),
    };
    let (name, strategy) = (&kind.name, spec.strategy["type"].text());
    if !spec.strategy.is_null() && strategy != "RollingUpdate" && strategy != other_type {
        return Err(format!("a {name}'s updateStrategy is RollingUpdate or {other_type}, not {strategy}"));
    }
    let mut given = spec.strategy["rollingUpdate"].as_object().into_iter().flat_map(|limits| limits.keys());
    if let Some(limit) = given.find(|limit| !limits.contains(&limit.as_str())) {
        return Err(format!("a {name}'s rollingUpdate takes {}, not {limit}", limits.join(" and ")));
    }
    if spec.is_serial.is_some() && *kind != STATEFUL_SET {
        return Err("scalePolicy is only for stateful applications".into());
    }
    Ok(())
}

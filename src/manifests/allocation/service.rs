//! Services, and the marks by which a pod joins one.
//!
//! A pod says in an annotation which Services it is meant for, and gets a label for each once its
//! allocation is healthy. So the Services follow from the pods alone.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{FLEET_LABEL, Scope, valid_name};
use crate::manifests::names::Rule;
use crate::manifests::object::{Object, SERVICE};
use crate::model::Health;

pub(super) const SERVICES_ANNOTATION: &str = "fleetcore/services";
const SERVICE_LABEL: &str = "fleetcore/service";

fn member_label(service: &str) -> String {
    format!("service.fleetcore/{service}")
}

/// What pods call the port that `service` leads to. Its number may differ from pod to pod.
pub(super) fn port_name(service: &str) -> String {
    valid_name(service, Rule::Port, 15)
}

/// The Services that the pod is meant for, each with the port that it should offer.
pub(crate) fn offers(pod: &Value) -> BTreeMap<String, u16> {
    let text = pod.annotation(SERVICES_ANNOTATION).unwrap_or_default();
    let mut offers: BTreeMap<String, u16> = serde_json::from_str(text).unwrap_or_default();
    offers.retain(|name, port| *port > 0 && Rule::Service.check(name).is_ok());
    offers
}

pub(crate) fn is_member(pod: &Value, service: &str) -> bool {
    pod.label(&member_label(service)) == Some("healthy")
}

/// The patch that has the pod join or leave its Services, unless it has already.
pub(crate) fn membership(pod: &Value, health: Health) -> Option<Value> {
    // An update in place takes the verdict away for a while, and the traffic should stay.
    if health == Health::Unset || pod.is_deleting() {
        return None;
    }
    let is_healthy = health == Health::Healthy;
    let wrong = offers(pod).into_keys().filter(|service| is_member(pod, service) != is_healthy);
    let labels: Map<_, _> =
        wrong.map(|service| (member_label(&service), json!(is_healthy.then_some("healthy")))).collect();
    (!labels.is_empty()).then(|| json!({"metadata": {"labels": labels}}))
}

/// Whether `live` selects and offers what `wanted` does. Others may have added to it.
pub(crate) fn is_in_step(live: &Value, wanted: &Value) -> bool {
    let (live, wanted) = (&live["spec"], &wanted["spec"]);
    let is_same = |a: &Value, b: &Value| a["port"] == b["port"] && a["targetPort"] == b["targetPort"];
    let ours = live["ports"].list().iter().filter(|port| port["name"].text().starts_with("tcp-"));
    wanted["selector"].as_object().into_iter().flatten().all(|(key, value)| live["selector"][key] == *value)
        && ours.count() == wanted["ports"].list().len()
        && wanted["ports"].list().iter().all(|port| live["ports"].list().iter().any(|it| is_same(it, port)))
}

impl Scope {
    pub(crate) fn service(&self, name: &str, ports: &BTreeSet<u16>) -> Value {
        let mut labels = self.labels();
        labels[SERVICE_LABEL] = json!(name);
        let entry = |port| json!({"name": format!("tcp-{port}"), "port": port, "protocol": "TCP", "targetPort": port_name(name)});
        let spec = json!({
            "selector": {FLEET_LABEL: self.fleet, member_label(name): "healthy"},
            "ports": Vec::from_iter(ports.iter().map(entry)),
        });
        SERVICE.object(name, json!({"metadata": {"labels": labels}, "spec": spec}))
    }

    /// Whether the runner made this Service, for this fleet.
    pub(crate) fn owns_service(&self, service: &Value) -> bool {
        service.label(FLEET_LABEL) == Some(&self.fleet)
            && service.label(SERVICE_LABEL) == Some(service.name())
    }
}

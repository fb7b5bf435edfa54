//! Reads a pod spec, version 3.

mod container;
mod resources;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PodReadinessGate, PodSecurityContext};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

pub(super) use self::resources::secret_data;
use super::field::{Field, Reader};
use super::names::Rule;
use super::object::{Object, compact};
use crate::model::Problems;
use crate::model::text::quoted;

/// A pod spec, in Kubernetes' own terms.
#[derive(Default)]
pub(crate) struct PodSpec {
    pub(super) omit_service: bool,
    pub(super) service_annotations: Value,
    /// Whether a StatefulSet starts its pods one after another, if the spec says.
    pub(super) is_serial: Option<bool>,
    /// Null unless the spec says.
    pub(super) strategy: Value,
    /// The pod template, without our marks, storage and constraints.
    pub(super) template: Value,
    /// The other objects that the spec asks for.
    pub(super) objects: Vec<Value>,
}

impl PodSpec {
    /// Reads `text`. Objects are named after `application`, and after `namespace` if they live
    /// outside it.
    pub(crate) fn read(text: &str, application: &str, namespace: &str) -> Result<Self, Problems> {
        let reader = Reader::new(text)?;
        let top = reader.document("pod spec")?;
        let version = top.required("version");
        if version.text().is_some_and(|number| number != "3") {
            // Another version's fields would each be a problem too.
            version.complain("only version 3 of the pod spec is supported");
            return reader.finish(Self::default());
        }
        top.only(&[
            "version",
            "omitServiceFrontend",
            "configmaps",
            "containers",
            "service",
            "serviceAccount",
            "kubernetesResources",
        ]);
        let mut builder = SpecBuilder { application, namespace, ..SpecBuilder::default() };
        builder.spec.omit_service = top.get("omitServiceFrontend").boolean().unwrap_or_default();
        builder.spec.template = template(top.get("kubernetesResources").get("pod"));
        builder.service(top.get("service"));
        builder.containers(top.get("containers"));
        builder.resources(top);
        reader.finish(builder.spec)
    }
}

/// A spec as far as it has been read.
#[derive(Default)]
struct SpecBuilder<'a> {
    application: &'a str,
    namespace: &'a str,
    spec: PodSpec,
    /// What kind of thing each name has been given to.
    names: BTreeSet<(String, String)>,
    /// Each volume as it was written, since containers may share one.
    volumes: BTreeMap<&'a str, Value>,
}

impl SpecBuilder<'_> {
    /// Takes `name` for one `what`, which `field` asks for.
    fn reserve(&mut self, field: Field<'_>, what: &str, name: &str) {
        if !name.is_empty() && !self.names.insert((what.into(), name.into())) {
            field.complain(format!("there is already a {what} called {}", quoted(name)));
        }
    }

    fn add(&mut self, field: Field<'_>, object: Value) {
        self.reserve(field, object["kind"].text(), object.name());
        self.spec.objects.push(object);
    }

    fn pod(&mut self) -> &mut Value {
        &mut self.spec.template["spec"]
    }

    fn service(&mut self, service: Field<'_>) {
        service.only(&["annotations", "scalePolicy", "updateStrategy"]);
        self.spec.service_annotations = json!(service.get("annotations").text_map(Rule::Key, Rule::Any));
        self.spec.is_serial =
            service.get("scalePolicy").one_of(&["parallel", "serial"]).map(|word| word == "serial");

        let strategy = service.get("updateStrategy").only(&["type", "rollingUpdate"]);
        let kind = strategy.required("type").one_of(&["RollingUpdate", "Recreate", "OnDelete"]);
        let rolling = strategy.get("rollingUpdate").only(&["maxUnavailable", "maxSurge", "partition"]);
        if let (Some(kind @ ("Recreate" | "OnDelete")), true) = (kind, rolling.is_present()) {
            rolling.complain(format!("the type {kind} takes no rollingUpdate"));
        }
        let limits = rolling.present().map(|rolling| {
            json!({
                "maxUnavailable": count_or_percentage(rolling.get("maxUnavailable")),
                "maxSurge": count_or_percentage(rolling.get("maxSurge")),
                "partition": rolling.get("partition").integer(0..=i32::MAX.into()),
            })
        });
        self.spec.strategy = kind.map(|kind| compact(json!({"type": kind, "rollingUpdate": limits}))).into();
    }
}

fn count_or_percentage(field: Field<'_>) -> Value {
    let is_percentage =
        |text: &str| text.strip_suffix('%').is_some_and(|number| number.parse::<u16>().is_ok());
    match field.native::<IntOrString>() {
        Value::String(text) if is_percentage(&text) => text.into(),
        Value::Number(count) if count.is_u64() => count.into(),
        _ => field.expected("a count, or a percentage such as 25%").unwrap_or_default(),
    }
}

/// The `labels` and `annotations` of `field`, as an object's metadata.
fn metadata(field: Field<'_>) -> Value {
    json!({
        "labels": field.get("labels").text_map(Rule::Key, Rule::LabelValue),
        "annotations": field.get("annotations").text_map(Rule::Key, Rule::Any),
    })
}

fn template(pod: Field<'_>) -> Value {
    pod.only(&[
        "labels",
        "annotations",
        "restartPolicy",
        "activeDeadlineSeconds",
        "terminationGracePeriodSeconds",
        "securityContext",
        "readinessGates",
        "dnsPolicy",
        "hostNetwork",
        "hostPID",
        "priorityClassName",
        "priority",
    ]);
    compact(json!({
        "metadata": metadata(pod),
        "spec": {
            "restartPolicy": pod.get("restartPolicy").one_of(&["Always", "OnFailure", "Never"]),
            "activeDeadlineSeconds": pod.get("activeDeadlineSeconds").integer(1..=i32::MAX.into()),
            "terminationGracePeriodSeconds": pod.get("terminationGracePeriodSeconds").integer(0..=i32::MAX.into()),
            "securityContext": pod.get("securityContext").native::<PodSecurityContext>(),
            "readinessGates": pod.get("readinessGates").native::<Vec<PodReadinessGate>>(),
            "dnsPolicy": pod.get("dnsPolicy").one_of(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]),
            "hostNetwork": pod.get("hostNetwork").boolean(),
            "hostPID": pod.get("hostPID").boolean(),
            "priorityClassName": pod.get("priorityClassName").checked(Rule::Subdomain),
            "priority": pod.get("priority").native::<i32>(),
        },
    }))
}

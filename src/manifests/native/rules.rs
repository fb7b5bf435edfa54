//! What Kubernetes demands of its types beyond their schema: names, ranges and required fields.

use std::ops::RangeInclusive;

use crate::manifests::field::Field;
use crate::manifests::names::Rule;
use crate::model::text::quoted;

const PORTS: RangeInclusive<i64> = 1..=65535;

/// Checks `field`, which holds the Kubernetes type called `name`.
pub(super) fn check_struct(name: &str, field: Field<'_>) {
    match name {
        "ObjectMeta" => {
            labels(field.get("labels"));
            field.get("annotations").text_map(Rule::Key, Rule::Any);
        }
        "Container" => {
            field.required("name").checked(Rule::Label);
            field.required("image").checked(Rule::Image);
        }
        "ContainerPort" => {
            field.required("containerPort").integer(PORTS);
            field.get("protocol").one_of(&["TCP", "UDP", "SCTP"]);
        }
        "ServiceSpec" => {
            labels(field.get("selector"));
            host(field.get("externalName"), |name| name.strip_suffix('.'));
        }
        "ServicePort" => {
            field.required("port").integer(PORTS);
            // 0 stands for the service's own port.
            port(field.get("targetPort"), 0..=*PORTS.end());
        }
        "Secret" => {
            field.get("data").text_map(Rule::DataKey, Rule::Base64);
            field.get("stringData").text_map(Rule::DataKey, Rule::Any);
        }
        "ConfigMap" => {
            field.get("data").text_map(Rule::DataKey, Rule::Any);
            field.get("binaryData").text_map(Rule::DataKey, Rule::Base64);
        }
        "PodSpec" => {
            field.required("containers");
            labels(field.get("nodeSelector"));
        }
        "ResourceRequirements" => {
            field.get("limits").text_map(Rule::Key, Rule::Quantity);
            field.get("requests").text_map(Rule::Key, Rule::Quantity);
        }
        "LabelSelector" => labels(field.get("matchLabels")),
        "Volume" | "VolumeMount" | "EnvVar" => _ = field.required("name"),
        "PolicyRule" => _ = field.required("verbs"),
        "HTTPGetAction" | "TCPSocketAction" => port(field.required("port"), PORTS),
        "GRPCAction" => _ = field.required("port").integer(PORTS),
        "IngressRule" => host(field.get("host"), |name| name.strip_prefix("*.")),
        "IngressTLS" => {
            for item in field.get("hosts").items() {
                host(item, |name| name.strip_prefix("*."));
            }
        }
        "MutatingWebhook" | "ValidatingWebhook" => domain(field.required("name"), "check.example.com"),
        "CustomResourceDefinitionSpec" => domain(field.required("group"), "example.com"),
        "CustomResourceDefinitionNames" => {
            let aliases = field.get("shortNames").items().chain(field.get("categories").items());
            for alias in aliases {
                alias.checked(Rule::Service);
            }
        }
        _ => {}
    }
    for (key, rule) in names(name) {
        // Kubernetes takes empty text for an absent field.
        if field.get(key).text().is_some_and(|text| !text.is_empty()) {
            field.get(key).checked(*rule);
        }
    }
}

/// The fields of a type that hold a name, and the form of each.
fn names(name: &str) -> &'static [(&'static str, Rule)] {
    use Rule::{DataKey, Key, Label, Port, Service, Subdomain, Variable};
    match name {
        "Volume" | "VolumeMount" | "ServicePort" => &[("name", Label)],
        "ContainerPort" | "ServiceBackendPort" => &[("name", Port)],
        "EnvVar" => &[("name", Variable)],
        "ConfigMapEnvSource" | "SecretEnvSource" => &[("name", Subdomain)],
        "ConfigMapKeySelector" | "SecretKeySelector" => &[("name", Subdomain), ("key", DataKey)],
        "LabelSelectorRequirement" | "NodeSelectorRequirement" | "Toleration" => &[("key", Key)],
        "PodAffinityTerm" => &[("topologyKey", Key)],
        "PodReadinessGate" => &[("conditionType", Key)],
        "PodSpec" => &[
            ("hostname", Label),
            ("subdomain", Label),
            ("nodeName", Subdomain),
            ("priorityClassName", Subdomain),
            ("runtimeClassName", Subdomain),
            ("serviceAccountName", Subdomain),
        ],
        "StatefulSetSpec" => &[("serviceName", Label)],
        "PersistentVolumeClaimSpec" => &[("storageClassName", Subdomain)],
        "IngressSpec" => &[("ingressClassName", Subdomain)],
        "IngressTLS" => &[("secretName", Subdomain)],
        "IngressServiceBackend" | "CustomResourceDefinitionVersion" => &[("name", Service)],
        "CustomResourceDefinitionNames" => &[("plural", Service), ("singular", Service)],
        _ => &[],
    }
}

fn labels(map: Field<'_>) {
    map.text_map(Rule::Key, Rule::LabelValue);
}

/// A port's name, or its number.
fn port(field: Field<'_>, numbers: RangeInclusive<i64>) {
    let value = field.json();
    if value.as_str().is_some_and(|name| !name.is_empty()) {
        field.checked(Rule::Port);
    } else if value.is_number() {
        field.integer(numbers);
    }
}

/// A host name, which may also have what `strip` takes off.
fn host(field: Field<'_>, strip: fn(&str) -> Option<&str>) {
    let name = field.text().unwrap_or_default();
    if !name.is_empty() && Rule::Subdomain.check(strip(name).unwrap_or(name)).is_err() {
        field.complain(format!("{} is not a lower-case host name such as www.example.com", quoted(name)));
    }
}

/// A name with at least as many parts as `example`.
fn domain(field: Field<'_>, example: &str) {
    let Some(name) = field.checked(Rule::Subdomain) else { return };
    if name.split('.').count() < example.split('.').count() {
        field.complain(format!("{} has too few parts: use a name such as {example}", quoted(name)));
    }
}

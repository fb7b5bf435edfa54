//! The objects that a pod spec asks for besides its pods.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, ValidatingWebhook};
use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::api::networking::v1::IngressSpec;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use serde_json::{Value, json};

use super::{SpecBuilder, metadata};
use crate::manifests::field::Field;
use crate::manifests::names::Rule;
use crate::manifests::object::{self, Kind, RBAC_GROUP};
use crate::manifests::raw;
use crate::manifests::service::headless_name;
use crate::model::text::quoted;

/// A list of objects that each have a name, labels, annotations and one native field.
struct Section {
    key: &'static str,
    kind: &'static Kind,
    body: &'static str,
    read: fn(Field<'_>) -> Value,
}

static SECTIONS: [Section; 5] = [
    Section {
        key: "services",
        kind: &object::SERVICE,
        body: "spec",
        read: |spec| spec.native::<ServiceSpec>(),
    },
    Section {
        key: "ingressResources",
        kind: &object::INGRESS,
        body: "spec",
        read: |spec| spec.native::<IngressSpec>(),
    },
    Section {
        key: "customResourceDefinitions",
        kind: &object::DEFINITION,
        body: "spec",
        read: |spec| spec.native::<CustomResourceDefinitionSpec>(),
    },
    Section {
        key: "mutatingWebhookConfigurations",
        kind: &object::MUTATING_WEBHOOKS,
        body: "webhooks",
        read: |list| list.native::<Vec<MutatingWebhook>>(),
    },
    Section {
        key: "validatingWebhookConfigurations",
        kind: &object::VALIDATING_WEBHOOKS,
        body: "webhooks",
        read: |list| list.native::<Vec<ValidatingWebhook>>(),
    },
];

impl SpecBuilder<'_> {
    pub(super) fn resources(&mut self, top: Field<'_>) {
        for (name, data) in top.get("configmaps").entries() {
            let data = data.text_map(Rule::DataKey, Rule::Any);
            self.add(
                name,
                object::CONFIG_MAP.object(name.checked_key(Rule::Subdomain), json!({"data": data})),
            );
        }
        if let Some(account) = top.get("serviceAccount").present() {
            account.only(&["automountServiceAccountToken", "roles"]);
            self.account(account, self.application);
            self.pod()["serviceAccountName"] = json!(self.application);
            if let Some(automount) = account.get("automountServiceAccountToken").boolean() {
                self.pod()["automountServiceAccountToken"] = json!(automount);
            }
        }

        let resources = top.get("kubernetesResources");
        let sections = SECTIONS.iter().map(|section| section.key);
        resources.only(
            &sections.chain(["pod", "secrets", "serviceAccounts", "customResources"]).collect::<Vec<_>>(),
        );
        for account in resources.get("serviceAccounts").items() {
            account.only(&["name", "automountServiceAccountToken", "roles"]);
            self.account(account, account.required("name").checked(Rule::Subdomain).unwrap_or_default());
        }
        for secret in resources.get("secrets").items() {
            self.secret(secret);
        }
        for section in &SECTIONS {
            for item in resources.get(section.key).items() {
                self.native_object(section, item);
            }
        }
        for field in resources.get("customResources").entries().flat_map(|(_, list)| list.items()) {
            if let Some(resource) = raw::object(field) {
                field.get("metadata").get("name").checked(Rule::Subdomain);
                self.add(field, resource);
            }
        }
    }

    fn native_object(&mut self, section: &Section, field: Field<'_>) {
        field.only(&["name", "labels", "annotations", section.body]);
        let mut name =
            field.required("name").checked(section.kind.name_rule()).unwrap_or_default().to_owned();
        let is_reserved = match section.key {
            "services" => name == headless_name(self.application),
            "ingressResources" => name == self.application,
            _ => false,
        };
        if is_reserved {
            field
                .get("name")
                .complain(format!("the name {} is reserved for the application's own", quoted(&name)));
        }
        if section.body == "webhooks" {
            name = format!("{}-{name}", self.namespace);
            Rule::Subdomain.check(&name).unwrap_or_else(|cause| field.get("name").complain(cause));
        }
        let body =
            json!({"metadata": metadata(field), section.body: (section.read)(field.required(section.body))});
        if *section.kind == object::DEFINITION {
            check_definition_name(field.get("name"), &body["spec"]);
        }
        self.add(field.get("name"), section.kind.object(&name, body));
    }

    fn secret(&mut self, field: Field<'_>) {
        field.only(&["name", "type", "annotations", "data", "stringData"]);
        let name = field.required("name").checked(Rule::Subdomain).unwrap_or_default();
        let body = json!({
            "metadata": metadata(field),
            "type": field.get("type").text().unwrap_or("Opaque"),
            "data": secret_data(field),
        });
        self.add(field.get("name"), object::SECRET.object(name, body));
    }

    fn account(&mut self, field: Field<'_>, account: &str) {
        let automount = field.get("automountServiceAccountToken").boolean();
        self.add(
            field,
            object::SERVICE_ACCOUNT.object(account, json!({"automountServiceAccountToken": automount})),
        );
        for (index, role) in field.required("roles").items().enumerate() {
            role.only(&["name", "global", "rules"]);
            let (kind, binding, prefix) = match role.get("global").boolean() {
                Some(true) => {
                    (&object::CLUSTER_ROLE, &object::CLUSTER_ROLE_BINDING, format!("{}-", self.namespace))
                }
                _ => (&object::ROLE, &object::ROLE_BINDING, String::new()),
            };
            let name = match role.get("name").checked(Rule::Segment) {
                Some(name) => format!("{prefix}{name}"),
                None if index == 0 => format!("{prefix}{account}"),
                None => format!("{prefix}{account}-{index}"),
            };
            let rules = role.required("rules").native::<Vec<PolicyRule>>();
            self.add(role, kind.object(&name, json!({"rules": rules})));
            // A binding's role cannot be changed, so the two share a name.
            let body = json!({
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind.name, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
            });
            self.add(role, binding.object(&name, body));
        }
    }
}

/// A custom resource definition's name is fixed by its plural and group.
fn check_definition_name(name: Field<'_>, spec: &Value) {
    if let (Some(plural), Some(group)) = (spec["names"]["plural"].as_str(), spec["group"].as_str()) {
        let wanted = format!("{plural}.{group}");
        if name.text() != Some(&wanted) {
            name.complain(format!("the name must be the plural and the group: {}", quoted(&wanted)));
        }
    }
}

/// A secret's `data` and `stringData` together in base64. Server-side apply does not track
/// `stringData`, so a key that was dropped from it would stay in the secret.
pub(in crate::manifests) fn secret_data(secret: Field<'_>) -> Value {
    let encoded = secret.get("data").text_map(Rule::DataKey, Rule::Base64).into_iter().flatten();
    let plain = secret.get("stringData").text_map(Rule::DataKey, Rule::Any).into_iter().flatten();
    let encoded = encoded.map(|(key, value)| (key, value.replace(['\n', '\r'], "")));
    encoded.chain(plain.map(|(key, value)| (key, STANDARD.encode(value)))).collect()
}

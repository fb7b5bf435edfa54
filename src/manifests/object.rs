//! Kubernetes objects as JSON, and the kinds that we know.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::names::Rule;

/// A kind of object, and where the API keeps it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) api_version: Cow<'static, str>,
    pub(crate) name: Cow<'static, str>,
    pub(crate) plural: Cow<'static, str>,
    pub(crate) is_namespaced: bool,
}

macro_rules! kinds {
    ($($constant:ident = $api_version:expr, $name:literal, $plural:literal, $is_namespaced:literal;)*) => {
        $(pub(crate) static $constant: Kind = Kind {
            api_version: Cow::Borrowed($api_version),
            name: Cow::Borrowed($name),
            plural: Cow::Borrowed($plural),
            is_namespaced: $is_namespaced,
        };)*
        static KNOWN: &[&Kind] = &[$(&$constant),*];
    };
}

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

kinds! {
    CLAIM = "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    CLUSTER_ROLE = RBAC, "ClusterRole", "clusterroles", false;
    CLUSTER_ROLE_BINDING = RBAC, "ClusterRoleBinding", "clusterrolebindings", false;
    CONFIG_MAP = "v1", "ConfigMap", "configmaps", true;
    DAEMON_SET = "apps/v1", "DaemonSet", "daemonsets", true;
    DEFINITION = "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false;
    DEPLOYMENT = "apps/v1", "Deployment", "deployments", true;
    EVENT = "v1", "Event", "events", true;
    INGRESS = "networking.k8s.io/v1", "Ingress", "ingresses", true;
    INGRESS_CLASS = "networking.k8s.io/v1", "IngressClass", "ingressclasses", false;
    MUTATING_WEBHOOKS = ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false;
    NAMESPACE = "v1", "Namespace", "namespaces", false;
    NODE = "v1", "Node", "nodes", false;
    POD = "v1", "Pod", "pods", true;
    ROLE = RBAC, "Role", "roles", true;
    ROLE_BINDING = RBAC, "RoleBinding", "rolebindings", true;
    SECRET = "v1", "Secret", "secrets", true;
    SERVICE = "v1", "Service", "services", true;
    SERVICE_ACCOUNT = "v1", "ServiceAccount", "serviceaccounts", true;
    STATEFUL_SET = "apps/v1", "StatefulSet", "statefulsets", true;
    STORAGE_CLASS = "storage.k8s.io/v1", "StorageClass", "storageclasses", false;
    VALIDATING_WEBHOOKS = ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false;
    VOLUME = "v1", "PersistentVolume", "persistentvolumes", false;
}

/// The kinds that manage an application's pods. If it has several, the earlier one counts.
pub(crate) static WORKLOADS: [&Kind; 3] = [&STATEFUL_SET, &DEPLOYMENT, &DAEMON_SET];

impl Kind {
    pub(crate) fn known(api_version: &str, name: &str) -> Option<&'static Self> {
        KNOWN.iter().copied().find(|kind| kind.api_version == api_version && kind.name == name)
    }

    /// An object of this kind with this name and the fields of `body`.
    pub(crate) fn object(&self, name: &str, mut body: Value) -> Value {
        body["apiVersion"] = json!(self.api_version);
        body["kind"] = json!(self.name);
        body["metadata"]["name"] = json!(name);
        compact(body)
    }

    /// The form that its objects' names must have.
    pub(super) fn name_rule(&self) -> Rule {
        match &*self.api_version {
            RBAC => Rule::Segment,
            _ if *self == SERVICE => Rule::Service,
            _ => Rule::Subdomain,
        }
    }
}

/// Drops every null from `value`'s mappings, so that `json!` can be given `Option`s.
pub(crate) fn compact(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(map) => map.retain(|_, child| {
                strip(child);
                !child.is_null()
            }),
            Value::Array(items) => {
                for item in items {
                    strip(item);
                }
            }
            _ => {}
        }
    }
    strip(&mut value);
    value
}

/// Reads JSON whose shape is not ours to trust: what is absent or of another type is empty.
pub(crate) trait Object {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    /// A field of `metadata`.
    fn meta(&self, key: &str) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_a(&self, kind: &Kind) -> bool;
    /// The owner reference of whatever manages the object.
    fn controller(&self) -> Option<&Value>;

    fn name(&self) -> &str {
        self.meta("name")
    }

    fn uid(&self) -> &str {
        self.meta("uid")
    }

    fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn meta(&self, key: &str) -> &str {
        self["metadata"][key].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_a(&self, kind: &Kind) -> bool {
        self["kind"] == *kind.name && self["apiVersion"] == *kind.api_version
    }

    fn controller(&self) -> Option<&Value> {
        self["metadata"]["ownerReferences"].list().iter().find(|owner| owner["controller"] == true)
    }
}

/// Appends to the list at `slot`, which may not exist yet.
pub(crate) fn push(slot: &mut Value, item: Value) {
    match slot {
        Value::Array(items) => items.push(item),
        _ => *slot = json!([item]),
    }
}

//! The objects of a controller.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::check::check;
use super::identity;
use super::pod::{self, STORAGE, files_object_name, non_empty};
use crate::manifests::marks::Marks;
use crate::manifests::object::{self, Kind, Object};
use crate::manifests::storage::class_names;
use crate::model::bootstrap::Request;
use crate::model::text::quoted;
use crate::model::{Error, Result};

const EC2_PROTOCOL: &str = "service.beta.kubernetes.io/aws-load-balancer-backend-protocol";

/// A request that has been found valid.
pub(crate) struct Stack<'a> {
    pub request: &'a Request,
    pub namespace: String,
    /// The names under which its storage class is looked for, in order.
    pub classes: [String; 2],
    annotations: BTreeMap<String, String>,
    /// These lack the fleet's label, or an engine in the pod would sweep away its own controller.
    marks: Marks,
    service_type: &'static str,
    pod: Value,
}

fn service_type(request: &Request) -> Result<&'static str, String> {
    let kind = match (&*request.service_type, &*request.cloud) {
        ("loadbalancer", _) | ("", "azure" | "ec2" | "gce" | "maas" | "openstack") => "LoadBalancer",
        ("cluster" | "", _) => "ClusterIP",
        ("external", _) => "ExternalName",
        ("omit", _) => return Err("service type \"omit\" not valid for a controller".into()),
        (other, _) => return Err(format!("service type {} not supported", quoted(other))),
    };
    match (kind, &*request.external_name) {
        ("ExternalName", "") => Err("service type \"external\" needs an external name".into()),
        ("LoadBalancer", host) if !host.is_empty() => {
            Err(format!("external name {host:?} provided but service type was set to {kind:?}"))
        }
        _ => Ok(kind),
    }
}

impl<'a> Stack<'a> {
    pub(crate) fn new(request: &'a Request) -> Result<Self> {
        let (namespace, naming) = (identity::namespace(&request.name)?, &request.owner.naming);
        let annotations = identity::annotations(&request.owner)?;
        check(request)?;
        let mut marks = Marks::default().annotated(&naming.controller_annotation, &request.owner.controller);
        marks.labels.insert(naming.application_label.clone(), request.stack.clone());
        Ok(Self {
            request,
            classes: class_names(&namespace, &request.storage_class).map_err(Error::Invalid)?,
            namespace,
            annotations,
            marks,
            service_type: service_type(request).map_err(Error::Invalid)?,
            pod: pod::spec(request).map_err(Error::Invalid)?,
        })
    }

    pub(crate) fn service_name(&self) -> String {
        format!("{}-service", self.request.stack)
    }

    pub(crate) fn pod_name(&self) -> String {
        format!("{}-0", self.request.stack)
    }

    pub(crate) fn claim_name(&self) -> String {
        format!("{STORAGE}-{}", self.pod_name())
    }

    fn marked(&self, mut object: Value) -> Value {
        self.marks.put_on(&mut object);
        object
    }

    pub(crate) fn namespace_object(&self) -> Value {
        object::NAMESPACE.object(&self.namespace, json!({"metadata": {"annotations": self.annotations}}))
    }

    pub(crate) fn service(&self) -> Value {
        let (request, kind, port) = (self.request, self.service_type, self.request.payload.api_port);
        let spec = json!({
            "type": kind,
            "selector": self.marks.labels,
            "ports": [{"name": "api-server", "port": port, "targetPort": port}],
            "externalIPs": non_empty(request.external_ips.clone()),
            "loadBalancerIP": request.external_ips.first().filter(|_| kind == "LoadBalancer"),
            "externalName": (kind == "ExternalName").then_some(&request.external_name),
        });
        let mut service = self.marked(object::SERVICE.object(&self.service_name(), json!({"spec": spec})));
        if request.cloud == "ec2" && kind == "LoadBalancer" {
            service["metadata"]["annotations"] = json!({EC2_PROTOCOL: "tcp"});
        }
        service
    }

    /// The service account, its role and their binding. Those outside `namespace`, which is the
    /// object in the cluster, are owned by it and so go with it.
    pub(crate) fn account(&self, namespace: &Value) -> Vec<(&'static Kind, Value)> {
        let Some(account) = &self.request.payload.service_account else { return Vec::new() };
        let stack = &self.request.stack;
        let (role, binding, name, owners) = if account.cluster_wide {
            let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.namespace, "uid": namespace.uid()});
            let name = format!("{}:{stack}", self.namespace);
            (&object::CLUSTER_ROLE, &object::CLUSTER_ROLE_BINDING, name, json!([owner]))
        } else {
            (&object::ROLE, &object::ROLE_BINDING, stack.clone(), Value::Null)
        };
        let rules = account.rules.iter();
        let rules =
            rules.map(|it| json!({"apiGroups": it.api_groups, "resources": it.resources, "verbs": it.verbs}));
        let metadata = json!({"ownerReferences": owners});
        let grant = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": object::RBAC_GROUP, "kind": role.name, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": stack, "namespace": self.namespace}],
        });
        let objects = [
            (&object::SERVICE_ACCOUNT, stack, json!({})),
            (role, &name, json!({"metadata": metadata, "rules": rules.collect::<Value>()})),
            (binding, &name, grant),
        ];
        objects.map(|(kind, name, body)| (kind, self.marked(kind.object(name, body)))).into()
    }

    /// Makes the content of the files that have none, from the bytes that `fill` draws.
    pub(crate) fn generate(
        &self,
        mut fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<BTreeMap<String, String>> {
        let mut secrets = BTreeMap::new();
        for file in self.request.payload.files.iter().filter(|file| file.content.is_none()) {
            let length = usize::from(file.random_length);
            let mut bytes = vec![0; length.div_ceil(4) * 3];
            fill(&mut bytes)?;
            secrets.insert(file.key.clone(), STANDARD.encode(bytes)[..length].to_owned());
        }
        Ok(secrets)
    }

    pub(crate) fn secret(&self, generated: &BTreeMap<String, String>) -> Value {
        let files = self.request.payload.files.iter().filter(|file| file.secret);
        let texts =
            files.filter_map(|file| Some((&*file.key, file.content.as_ref().or(generated.get(&file.key))?)));
        let data: Value = texts.map(|(key, text)| (key, STANDARD.encode(text))).collect();
        let name = files_object_name(&self.request.stack, true);
        self.marked(object::SECRET.object(&name, json!({"type": "Opaque", "data": data})))
    }

    pub(crate) fn config_map(&self) -> Value {
        let files = self.request.payload.files.iter().filter(|file| !file.secret);
        let data: Value = files.map(|file| (&*file.key, file.content.as_deref())).collect();
        self.marked(
            object::CONFIG_MAP.object(&files_object_name(&self.request.stack, false), json!({"data": data})),
        )
    }

    pub(crate) fn stateful_set(&self, class: &str) -> Value {
        let size = self.request.constraints.root_disk_mib().filter(|size| *size > 0);
        let claim = json!({"metadata": {"name": STORAGE}, "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "resources": {"requests": {"storage": size.map_or("20Gi".into(), |size| format!("{size}Mi"))}},
        }});
        let spec = json!({
            "replicas": 1,
            "serviceName": self.service_name(),
            "selector": {"matchLabels": self.marks.labels},
            "template": self.marked(json!({"metadata": {"name": self.pod_name()}, "spec": self.pod})),
            "volumeClaimTemplates": [self.marked(claim)],
        });
        self.marked(object::STATEFUL_SET.object(&self.request.stack, json!({"spec": spec})))
    }
}

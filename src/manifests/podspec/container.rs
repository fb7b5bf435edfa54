//! A pod spec's containers: images, ports, probes and environment.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ContainerPort, Probe, SecurityContext};
use serde_json::{Value, json};

use super::SpecBuilder;
use crate::manifests::field::Field;
use crate::manifests::literal::escape_container;
use crate::manifests::names::Rule;
use crate::manifests::object::{Object, SECRET, compact, push};

impl<'a> SpecBuilder<'a> {
    pub(super) fn containers(&mut self, list: Field<'a>) {
        for field in list.or_complain("require at least one container spec").items() {
            if !field.is_mapping() {
                field.expected::<()>("a mapping");
                continue;
            }
            let container = self.container(field);
            let is_init = field.get("init").boolean().unwrap_or_default();
            push(&mut self.pod()[if is_init { "initContainers" } else { "containers" }], container);
        }
        if self.pod()["containers"].list().is_empty() && !self.pod()["initContainers"].list().is_empty() {
            list.complain("require at least one container spec that is not an init container");
        }
    }

    fn container(&mut self, field: Field<'a>) -> Value {
        field.only(&[
            "name",
            "image",
            "imageDetails",
            "init",
            "imagePullPolicy",
            "command",
            "args",
            "workingDir",
            "ports",
            "kubernetes",
            "envConfig",
            "volumeConfig",
        ]);
        let name =
            field.get("name").or_complain("spec name is missing").checked(Rule::Label).unwrap_or_default();
        self.reserve(field.get("name"), "container", name);
        let native = field.get("kubernetes");
        native.only(&["livenessProbe", "readinessProbe", "startupProbe", "securityContext"]);
        let mut container = json!({
            "name": name,
            "image": self.image(field, name),
            "imagePullPolicy": field.get("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]),
            "command": field.get("command").texts(),
            "args": field.get("args").texts(),
            "workingDir": field.get("workingDir").text(),
            "livenessProbe": native.get("livenessProbe").native::<Probe>(),
            "readinessProbe": native.get("readinessProbe").native::<Probe>(),
            "startupProbe": native.get("startupProbe").native::<Probe>(),
            "securityContext": native.get("securityContext").native::<SecurityContext>(),
            "volumeMounts": self.mounts(field.get("volumeConfig"), name),
        });
        for port in field.get("ports").items() {
            push(&mut container["ports"], self.port(port, name));
        }
        environment(field.get("envConfig"), &mut container);
        escape_container(&mut container);
        compact(container)
    }

    fn port(&mut self, field: Field<'a>, container: &str) -> Value {
        let mut port = field.only(&["name", "containerPort", "protocol"]).native::<ContainerPort>();
        if let Some(fields) = port.as_object_mut() {
            fields.entry("protocol").or_insert(json!("TCP"));
        }
        self.reserve(field.get("name"), "port", port["name"].text());
        let number = format!("{}/{}", port["containerPort"], port["protocol"].text());
        self.reserve(field, &format!("port of {container}"), &number);
        port
    }

    /// The container's image. A password becomes a pull secret.
    fn image(&mut self, container: Field<'a>, name: &str) -> Option<&'a str> {
        let details = container.get("imageDetails").only(&["imagePath", "username", "password"]);
        let field = match (container.get("image"), details.get("imagePath").present()) {
            (image, Some(path)) if image.is_present() && image.text() != path.text() => {
                image.complain("image and imageDetails.imagePath name different images");
                path
            }
            (image, path) => path.unwrap_or(image),
        };
        let image = field.or_complain("spec image details is missing").checked(Rule::Image)?;
        let username = details.get("username").text().unwrap_or_default();
        if let Some(password) = details.get("password").text().filter(|password| !password.is_empty()) {
            let auth = STANDARD.encode(format!("{username}:{password}"));
            let config = json!({"auths": {registry(image): {"username": username, "password": password, "auth": auth}}});
            let secret = format!("{}-{name}-secret", self.application);
            let data = json!({".dockerconfigjson": STANDARD.encode(config.to_string())});
            self.add(
                details,
                SECRET.object(&secret, json!({"type": "kubernetes.io/dockerconfigjson", "data": data})),
            );
            push(&mut self.pod()["imagePullSecrets"], json!({"name": secret}));
        }
        Some(image)
    }
}

/// The registry that `image` is pulled from, as a Docker configuration names it.
fn registry(image: &str) -> &str {
    match image.split_once('/') {
        Some((host, _)) if host != "docker.io" && (host.contains(['.', ':']) || host == "localhost") => host,
        _ => "https://index.docker.io/v1/",
    }
}

fn environment(config: Field<'_>, container: &mut Value) {
    let mut entries: Vec<_> = config.entries().collect();
    entries.sort_by_key(|(key, _)| key.key());
    for (key, value) in entries {
        let name = key.checked_key(Rule::Variable);
        if !value.is_mapping() {
            push(&mut container["env"], json!({"name": name, "value": value.text().unwrap_or_default()}));
            continue;
        }
        match reference(value) {
            Some(Reference::One(source)) => {
                push(&mut container["env"], json!({"name": name, "valueFrom": source}))
            }
            Some(Reference::All(source)) => push(&mut container["envFrom"], source),
            None => {}
        }
    }
}

enum Reference {
    /// To the value of one variable.
    One(Value),
    /// To a secret or config map whose every key becomes a variable.
    All(Value),
}

fn reference(field: Field<'_>) -> Option<Reference> {
    let sources: Vec<_> = field.only(&["field", "resource", "secret", "config-map"]).entries().collect();
    let [(kind, source)] = sources[..] else {
        return field.expected("exactly one of field, resource, secret and config-map");
    };
    let (one, all) = match kind.key() {
        _ if !source.is_present() => return field.expected(&format!("a mapping under {}", kind.key())),
        "field" => {
            source.only(&["path", "api-version"]);
            let selector = json!({
                "fieldPath": source.required("path").text(),
                "apiVersion": source.get("api-version").text(),
            });
            return Some(Reference::One(json!({"fieldRef": selector})));
        }
        "resource" => {
            source.only(&["resource", "container-name", "divisor"]);
            let selector = json!({
                "resource": source.required("resource").text(),
                "containerName": source.get("container-name").checked(Rule::Label),
                "divisor": source.get("divisor").checked(Rule::Quantity),
            });
            return Some(Reference::One(json!({"resourceFieldRef": selector})));
        }
        "secret" => ("secretKeyRef", "secretRef"),
        "config-map" => ("configMapKeyRef", "configMapRef"),
        _ => return None,
    };
    source.only(&["name", "key", "optional"]);
    let key = source.get("key").checked(Rule::DataKey);
    let selector = json!({
        "name": source.required("name").checked(Rule::Subdomain),
        "key": key,
        "optional": source.get("optional").boolean(),
    });
    Some(if key.is_some() {
        Reference::One(json!({one: selector}))
    } else {
        Reference::All(json!({all: selector}))
    })
}

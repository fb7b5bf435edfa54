//! The services and the ingress in front of an application's pods.

use core::net::IpAddr;

use serde_json::{Value, json};

use super::marks::Marks;
use super::names::Rule;
use super::object::{INGRESS, Object, SERVICE};
use super::workload::Inputs;
use crate::model::text::quoted;
use crate::model::workload::{Config, Naming, Owner, ServiceType};

/// Tells the ingress that exposing made from those that a spec asks for.
const EXPOSURE: &str = "fleetcore/exposure";

pub(super) fn headless_name(application: &str) -> String {
    format!("{application}-endpoints")
}

/// Gives each pod of a StatefulSet a DNS name, even before it is ready.
pub(super) fn headless(application: &str, selector: &Value) -> Value {
    let spec = json!({"type": "ClusterIP", "clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector});
    SERVICE.object(&headless_name(application), json!({"spec": spec}))
}

/// The service for every port in `pod`.
pub(super) fn frontend(
    inputs: &Inputs<'_>,
    pod: &Value,
    mut annotations: Value,
    selector: &Value,
) -> Result<Value, String> {
    let name = &inputs.workload.application;
    let settings = Settings { config: &inputs.workload.config, prefix: &inputs.owner.naming.service_prefix };
    let mut ports = ports(pod);
    let first =
        ports.first_mut().ok_or_else(|| format!("ports are required for kubernetes service {name:?}"))?;
    if let Some(target) = settings.target_port()? {
        first["targetPort"] = target;
    }
    let kind = settings.service_type()?.unwrap_or(match inputs.info.deployment.service_type {
        ServiceType::LoadBalancer => "LoadBalancer",
        ServiceType::External => "ExternalName",
        _ => "ClusterIP",
    });
    let mut spec = json!({"type": kind, "selector": selector, "ports": ports, "externalIPs": settings.list("external-ips")?});
    if kind == "LoadBalancer" {
        spec["loadBalancerIP"] = json!(settings.text("loadbalancer-ip")?);
        spec["loadBalancerSourceRanges"] = json!(settings.list("loadbalancer-sourceranges")?);
    } else if kind == "ExternalName" {
        let host = settings.text("externalname")?;
        spec["externalName"] =
            json!(host.ok_or_else(|| settings.refuse("externalname", "set for an external service"))?);
    }
    for (key, value) in settings.pairs("annotations")? {
        annotations[key] = json!(value);
    }
    Ok(SERVICE.object(name, json!({"metadata": {"annotations": annotations}, "spec": spec})))
}

fn ports(pod: &Value) -> Vec<Value> {
    let mut ports: Vec<Value> = Vec::new();
    for port in pod["containers"].list().iter().flat_map(|container| container["ports"].list()) {
        let (number, protocol) = (&port["containerPort"], port["protocol"].text());
        if !ports.iter().any(|known| known["port"] == *number && known["protocol"] == protocol) {
            // A service with several ports must name each.
            let name =
                port["name"].as_str().map_or(format!("{}-{number}", protocol.to_lowercase()), String::from);
            ports.push(json!({"name": name, "port": number, "targetPort": number, "protocol": protocol}));
        }
    }
    ports
}

/// What an application's settings say about exposing it.
pub(crate) struct Exposure {
    host: String,
    path: String,
    /// The ingress class, if the settings choose one.
    pub(crate) class: Option<String>,
    marks: Marks,
}

impl Exposure {
    pub(crate) fn read(owner: &Owner, application: &str, config: &Config) -> Result<Self, String> {
        let naming = &owner.naming;
        let (general, settings) =
            (Settings { config, prefix: "" }, Settings { config, prefix: &naming.ingress_prefix });
        let host = general.host_name(&naming.hostname_key)?.ok_or("external hostname required")?;
        let path = general.text(&naming.path_key)?.unwrap_or_default();
        let mut marks = Marks::of_application(owner, application)
            .annotated(EXPOSURE, true)
            .annotated("kubernetes.io/ingress.allow-http", settings.flag("allow-http")?);
        for key in ["ssl-redirect", "ssl-passthrough"] {
            for prefix in ["ingress.kubernetes.io", "nginx.ingress.kubernetes.io"] {
                marks = marks.annotated(&format!("{prefix}/{key}"), settings.flag(key)?);
            }
        }
        Ok(Self {
            host,
            path: format!("/{}", path.trim_start_matches('/')),
            class: settings.text("class")?,
            marks,
        })
    }

    /// The ingress to the first port of `service`. `classes` are the cluster's ingress classes.
    pub(crate) fn ingress(&self, service: &Value, classes: &[Value]) -> Result<Value, String> {
        let name = service.name();
        let port = service["spec"]["ports"][0]["port"].as_u64();
        let port = port.ok_or_else(|| format!("the service {name:?} has no port to expose"))?;
        let is_default =
            |class: &&Value| class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
        let class =
            self.class.as_deref().or(classes.iter().find(is_default).map(Object::name)).unwrap_or("nginx");
        let route = json!({
            "path": self.path,
            "pathType": "Prefix",
            "backend": {"service": {"name": name, "port": {"number": port}}},
        });
        let spec =
            json!({"ingressClassName": class, "rules": [{"host": self.host, "http": {"paths": [route]}}]});
        let mut ingress = INGRESS.object(name, json!({"spec": spec}));
        self.marks.put_on(&mut ingress);
        Ok(ingress)
    }
}

/// Why no service or ingress could be made with these settings, whatever the others are.
pub(crate) fn unusable_settings(naming: &Naming, config: &Config) -> Vec<String> {
    let [general, service, ingress] =
        ["", &naming.service_prefix, &naming.ingress_prefix].map(|prefix| Settings { config, prefix });
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    let is_range = |text: &str| {
        let parts = text
            .split_once('/')
            .and_then(|(ip, bits)| Some((ip.parse::<IpAddr>().ok()?, bits.parse::<u8>().ok()?)));
        parts.is_some_and(|(ip, bits)| bits <= if ip.is_ipv4() { 32 } else { 128 })
    };
    let refusals = [
        general.host_name(&naming.hostname_key).err(),
        general.text(&naming.path_key).err(),
        service.target_port().err(),
        service.service_type().err(),
        service.each("external-ips", "a list of IP addresses", is_address).err(),
        service
            .text("loadbalancer-ip")
            .and_then(|_| service.each("loadbalancer-ip", "an IP address", is_address))
            .err(),
        service.each("loadbalancer-sourceranges", "a list of ranges such as 10.0.0.0/8", is_range).err(),
        service.text("externalname").err(),
        service.pairs("annotations").err(),
        ingress.text("class").err(),
    ];
    let flags = ["allow-http", "ssl-redirect", "ssl-passthrough"].map(|key| ingress.flag(key).err());
    refusals.into_iter().chain(flags).flatten().collect()
}

/// Whether exposing an application made `object`.
pub(crate) fn is_exposure(object: &Value) -> bool {
    object.annotation(EXPOSURE).is_some()
}

/// The settings whose keys start with `prefix`. An empty one counts as absent.
struct Settings<'a> {
    config: &'a Config,
    prefix: &'a str,
}

impl Settings<'_> {
    fn get(&self, key: &str) -> &Value {
        self.config.get(&format!("{}{key}", self.prefix)).unwrap_or(&Value::Null)
    }

    fn refuse(&self, key: &str, wanted: &str) -> String {
        format!("the setting {}{key} must be {wanted}", self.prefix)
    }

    fn scalar(&self, key: &str, value: &Value) -> Result<String, String> {
        match value {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.trim().into()),
            Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
            _ => Err(self.refuse(key, "text")),
        }
    }

    fn text(&self, key: &str) -> Result<Option<String>, String> {
        Ok(Some(self.scalar(key, self.get(key))?).filter(|text| !text.is_empty()))
    }

    fn target_port(&self) -> Result<Option<Value>, String> {
        let port = |target: String| match target.parse::<u16>() {
            Ok(number) if number > 0 => Ok(json!(number)),
            _ if Rule::Port.check(&target).is_ok() => Ok(json!(target)),
            _ => Err(self.refuse("target-port", "a port's number or name")),
        };
        self.text("target-port")?.map(port).transpose()
    }

    fn service_type(&self) -> Result<Option<&'static str>, String> {
        let kind = |word: String| match word.to_lowercase().as_str() {
            "loadbalancer" => Ok("LoadBalancer"),
            "external" | "externalname" => Ok("ExternalName"),
            "nodeport" => Ok("NodePort"),
            "cluster" | "clusterip" => Ok("ClusterIP"),
            _ => Err(self.refuse("type", "ClusterIP, NodePort, LoadBalancer or ExternalName")),
        };
        self.text("type")?.map(kind).transpose()
    }

    fn host_name(&self, key: &str) -> Result<Option<String>, String> {
        match self.text(key)?.map(|host| host.to_lowercase()) {
            Some(host) if Rule::Subdomain.check(host.strip_prefix("*.").unwrap_or(&host)).is_err() => {
                Err(self.refuse(key, &format!("a host name, not {}", quoted(&host))))
            }
            host => Ok(host),
        }
    }

    /// Refuses a [`list`](Self::list) with an item that is not `wanted`.
    fn each(&self, key: &str, wanted: &str, is_right: fn(&str) -> bool) -> Result<(), String> {
        let are_right = self.list(key)?.iter().flatten().all(|item| is_right(item));
        are_right.then_some(()).ok_or_else(|| self.refuse(key, wanted))
    }

    fn flag(&self, key: &str) -> Result<bool, String> {
        self.text(key)?.map_or(Ok(false), |word| {
            word.to_lowercase().parse().map_err(|_| self.refuse(key, "true or false"))
        })
    }

    /// A list, or text with commas or spaces between the items.
    fn list(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        let items: Vec<_> = match self.get(key) {
            Value::Array(items) => {
                items.iter().map(|item| self.scalar(key, item)).collect::<Result<_, _>>()?
            }
            text => self.scalar(key, text)?.replace(',', " ").split_whitespace().map(String::from).collect(),
        };
        Ok((!items.is_empty()).then_some(items))
    }

    /// A map, or text such as `a=1 b=2`.
    fn pairs(&self, key: &str) -> Result<Vec<(String, String)>, String> {
        let refusal = || self.refuse(key, "a map of annotations, or text such as \"a=1 b=2\"");
        let pair = |name: &str, value: String| {
            Rule::Key.check(name).map(|()| (name.into(), value)).map_err(|_| refusal())
        };
        match self.get(key) {
            Value::Object(map) => {
                map.iter().map(|(name, value)| pair(name, self.scalar(key, value)?)).collect()
            }
            text => (self.scalar(key, text)?.split_whitespace())
                .map(|item| {
                    item.split_once('=')
                        .ok_or_else(refusal)
                        .and_then(|(name, value)| pair(name, value.into()))
                })
                .collect(),
        }
    }
}

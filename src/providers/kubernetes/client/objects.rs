//! Reading and writing objects of any kind.
//!
//! A write names the object as it was read, and cannot land on another that has taken its name.

use serde_json::{Value, json};
use ureq::http::Method;

use super::session::Request;
use super::{ApiError, Fault, Session};
use crate::manifests::names::Rule;
use crate::manifests::object::{Kind, Object, POD};
use crate::providers::http::escape;

const PAGE: u32 = 250;
const MANAGER: &str = "fieldManager=fleetcore";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which objects to list or watch.
#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub(super) kind: Kind,
    namespace: Option<String>,
    labels: Vec<(String, String)>,
    fields: Vec<String>,
    is_metadata_only: bool,
}

impl Query {
    /// The objects of `kind` in `namespace`, which is ignored if the kind has none.
    pub(crate) fn new(kind: &Kind, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::everywhere(kind) }
    }

    pub(crate) fn everywhere(kind: &Kind) -> Self {
        Self {
            kind: kind.clone(),
            namespace: None,
            labels: Vec::new(),
            fields: Vec::new(),
            is_metadata_only: false,
        }
    }

    pub(crate) fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    pub(crate) fn field(mut self, path: &'static str, value: &str) -> Self {
        self.fields
            .push(format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")));
        self
    }

    /// Lists only each object's `metadata`.
    pub(crate) fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    /// The path and the selectors, ready for more parameters.
    pub(super) fn path(&self) -> Result<String, ApiError> {
        let mut labels = Vec::new();
        // A label selector has no way to escape, so only what a label can hold goes into one.
        for (key, value) in &self.labels {
            Rule::Key.check(key).and(Rule::LabelValue.check(value)).map_err(ApiError::invalid)?;
            labels.push(format!("{key}={value}"));
        }
        let mut path = collection(&self.kind, self.namespace.as_deref())? + "?";
        for (name, terms) in [("labelSelector", &labels), ("fieldSelector", &self.fields)] {
            if !terms.is_empty() {
                path += &format!("{name}={}&", escape(&terms.join(",")));
            }
        }
        Ok(path)
    }
}

fn segment(name: &str) -> Result<String, ApiError> {
    Rule::Segment.check(name).map(|()| escape(name)).map_err(ApiError::invalid)
}

fn group(api_version: &str) -> Result<String, ApiError> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

fn collection(kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
    let scope = match namespace.filter(|_| kind.is_namespaced) {
        Some(namespace) => format!("/namespaces/{}", segment(namespace)?),
        None => String::new(),
    };
    Ok(format!("{}{scope}/{}", group(&kind.api_version)?, segment(&kind.plural)?))
}

pub(super) fn path(kind: &Kind, namespace: &str, name: &str) -> Result<String, ApiError> {
    Ok(format!("{}/{}", collection(kind, Some(namespace))?, segment(name)?))
}

fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    result.map(Some).or_else(|error| if error.fault == Fault::NotFound { Ok(None) } else { Err(error) })
}

impl Session {
    pub(crate) fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        found(self.exchange(&Request::new(Method::GET, path(kind, namespace, name)?)))
    }

    pub(crate) fn list(&self, query: &Query) -> Result<Vec<Value>, ApiError> {
        self.snapshot(query).map(|(objects, _)| objects)
    }

    /// The objects as of one resource version, and that version.
    pub(super) fn snapshot(&self, query: &Query) -> Result<(Vec<Value>, String), ApiError> {
        let (mut objects, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let rest = if token.is_empty() { String::new() } else { format!("&continue={}", escape(&token)) };
            let mut request = Request::new(Method::GET, format!("{}limit={PAGE}{rest}", query.path()?));
            if query.is_metadata_only {
                request.accept = METADATA_ONLY;
            }
            let mut page = match self.exchange(&request) {
                Err(error) if error.fault == Fault::Expired && restarts < 3 => {
                    (objects, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                    continue;
                }
                result => result?,
            };
            let is_repeated = !token.is_empty() && page.meta("continue") == token;
            // To take some other answer for an empty list would be to report everything gone.
            let Some(items) = page.get_mut("items").filter(|_| !is_repeated).map(Value::take) else {
                return Err(self.broken("its answer is not the next page of a list"));
            };
            let items = if let Value::Array(items) = items { items } else { Vec::new() };
            for mut object in items.into_iter().filter(Value::is_object) {
                object["apiVersion"] = json!(query.kind.api_version);
                object["kind"] = json!(query.kind.name);
                objects.push(object);
            }
            token = page.meta("continue").into();
            if token.is_empty() {
                return Ok((objects, page.meta("resourceVersion").into()));
            }
        }
    }

    /// If the name is taken, the fault is `Conflict`.
    pub(crate) fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<Value, ApiError> {
        let path = format!("{}?{MANAGER}&fieldValidation=Strict", collection(kind, Some(namespace))?);
        self.exchange(&Request::new(Method::POST, path).with_body("application/json", object))
    }

    /// Server-side apply, taking over any field that another manager holds. `live` is the object
    /// as it was read, or `None` if there was none; if that has changed, the fault is `Conflict`.
    pub(crate) fn apply(
        &self,
        kind: &Kind,
        namespace: &str,
        object: &Value,
        live: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let path =
            format!("{}?{MANAGER}&force=true&fieldValidation=Strict", path(kind, namespace, object.name())?);
        let mut object = object.clone();
        match live {
            Some(live) => object["metadata"]["uid"] = json!(live.uid()),
            // Creating ignores a version, and no object that exists has this one.
            None => object["metadata"]["resourceVersion"] = json!("1"),
        }
        let result = self
            .exchange(&Request::new(Method::PATCH, path).with_body("application/apply-patch+yaml", &object));
        match live {
            Some(live) => self.unless_replaced(kind, live, result),
            None => result,
        }
    }

    /// A JSON merge patch to `live`. If it has been deleted or replaced, the fault is `Conflict`.
    pub(crate) fn patch(&self, kind: &Kind, live: &Value, mut patch: Value) -> Result<Value, ApiError> {
        let path = format!("{}?{MANAGER}", path(kind, live.meta("namespace"), live.name())?);
        patch["metadata"]["uid"] = json!(live.uid());
        let result = self
            .exchange(&Request::new(Method::PATCH, path).with_body("application/merge-patch+json", &patch));
        self.unless_replaced(kind, live, result)
    }

    /// A strategic merge patch, which merges containers by name, to `pod` or to a `part` such as `/status`.
    pub(crate) fn merge(&self, pod: &Value, part: &str, mut patch: Value) -> Result<Value, ApiError> {
        let path = format!("{}{part}?{MANAGER}", path(&POD, pod.meta("namespace"), pod.name())?);
        patch["metadata"]["uid"] = json!(pod.uid());
        let request =
            Request::new(Method::PATCH, path).with_body("application/strategic-merge-patch+json", &patch);
        self.unless_replaced(&POD, pod, self.exchange(&request))
    }

    /// The server calls a write to another UID invalid, as if repeating could not help.
    fn unless_replaced(
        &self,
        kind: &Kind,
        live: &Value,
        result: Result<Value, ApiError>,
    ) -> Result<Value, ApiError> {
        if result.as_ref().is_err_and(|error| matches!(error.fault, Fault::Invalid | Fault::NotFound))
            && self.get(kind, live.meta("namespace"), live.name())?.is_none_or(|now| now.uid() != live.uid())
        {
            return Err(ApiError::new(
                Fault::Conflict,
                format!("the {} {:?} was deleted meanwhile", kind.name, live.name()),
            ));
        }
        result
    }

    /// Deletes `live`, and in the background what it owns. One that has gone is no error.
    pub(crate) fn delete(&self, kind: &Kind, live: &Value) -> Result<(), ApiError> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": live.uid()}});
        let request = Request::new(Method::DELETE, path(kind, live.meta("namespace"), live.name())?);
        match self.exchange(&request.with_body("application/json", &options)) {
            Err(error) if !matches!(error.fault, Fault::NotFound | Fault::Conflict) => Err(error),
            _ => Ok(()),
        }
    }

    /// Where the cluster keeps this kind, if it has it.
    pub(crate) fn kind(&self, api_version: &str, name: &str) -> Result<Option<Kind>, ApiError> {
        if let Some(kind) = Kind::known(api_version, name) {
            return Ok(Some(kind.clone()));
        }
        let served =
            found(self.exchange(&Request::new(Method::GET, group(api_version)?)))?.unwrap_or_default();
        let is_it = |resource: &&Value| resource["kind"] == name && !resource["name"].text().contains('/');
        Ok(served["resources"].list().iter().find(is_it).map(|resource| Kind {
            api_version: api_version.to_owned().into(),
            name: name.to_owned().into(),
            plural: resource["name"].text().to_owned().into(),
            is_namespaced: resource["namespaced"] == true,
        }))
    }
}

//! Which namespace is whose controller.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifests::marks::check_owner;
use crate::manifests::names::Rule;
use crate::manifests::object::Object;
use crate::model::bootstrap::Found;
use crate::model::text::quoted;
use crate::model::workload::Owner;
use crate::model::{Error, Result};

const PREFIX: &str = "controller-";

pub(crate) fn namespace(name: &str) -> Result<String> {
    let namespace = format!("{PREFIX}{name}");
    match Rule::Label.check(&namespace) {
        Ok(()) => Ok(namespace),
        Err(cause) => {
            Err(Error::Invalid(format!("the namespace of the controller {}: {cause}", quoted(name))))
        }
    }
}

/// The annotations of the owner's controller's namespace.
pub(crate) fn annotations(owner: &Owner) -> Result<BTreeMap<String, String>> {
    check_owner(owner).map_err(Error::Invalid)?;
    if owner.controller.is_empty() {
        return Err(Error::Invalid("the controller's id is empty".into()));
    }
    Ok(BTreeMap::from([
        (owner.naming.fleet_annotation.clone(), owner.fleet.clone()),
        (owner.naming.controller_annotation.clone(), owner.controller.clone()),
        (owner.naming.is_controller_annotation.clone(), "true".into()),
    ]))
}

pub(crate) fn has_annotations(namespace: &Value, annotations: &BTreeMap<String, String>) -> bool {
    annotations.iter().all(|(key, value)| namespace.annotation(key) == Some(value))
}

/// The first namespace that bears all the annotations, and is not on its way out.
pub(crate) fn find(namespaces: &[Value], annotations: BTreeMap<String, String>) -> Option<Found> {
    let namespace =
        namespaces.iter().find(|it| has_annotations(it, &annotations) && !it.is_deleting())?.name();
    let name = namespace.strip_prefix(PREFIX).unwrap_or(namespace).into();
    Some(Found { name, namespace: namespace.into(), annotations })
}

pub(crate) fn taken(name: &str) -> Error {
    Error::Conflict(format!(
        "a controller called {name:?} already exists on this k8s cluster.\n\
         Please bootstrap again and choose a different controller name."
    ))
}

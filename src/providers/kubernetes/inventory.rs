//! Finds what an application has in the cluster, and removes it.
//!
//! The cluster is the only record: objects are found by their labels. Kinds beyond the usual ones
//! are listed in an annotation on each of the application's objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::client::{ApiError, Fault, Query, Session};
use super::writer::ApplicationWriter;
use crate::manifests::marks::{Marks, application_of};
use crate::manifests::object::{self, Kind, Object, WORKLOADS};
use crate::model::workload::Owner;

const KINDS_ANNOTATION: &str = "fleetcore/kinds";

/// In the order of deletion: webhooks would intercept the rest, and pods need their secrets.
static USUAL: [&Kind; 16] = [
    &object::MUTATING_WEBHOOKS,
    &object::VALIDATING_WEBHOOKS,
    &object::INGRESS,
    &object::SERVICE,
    &object::STATEFUL_SET,
    &object::DEPLOYMENT,
    &object::DAEMON_SET,
    &object::POD,
    &object::CONFIG_MAP,
    &object::SECRET,
    &object::ROLE_BINDING,
    &object::ROLE,
    &object::CLUSTER_ROLE_BINDING,
    &object::CLUSTER_ROLE,
    &object::SERVICE_ACCOUNT,
    &object::DEFINITION,
];

/// Kinds whose objects outlive their application.
static STORAGE: [&Kind; 3] = [&object::CLAIM, &object::VOLUME, &object::STORAGE_CLASS];

/// The metadata of an application's objects, in the order to delete them.
pub(super) struct Inventory {
    pub(super) objects: Vec<(Kind, Value)>,
    /// The unusual kinds that it has or once had, as `apiVersion:kind`.
    unusual: BTreeSet<String>,
}

impl Inventory {
    /// Notes on each of `objects` where to look for them all, and for those that came before.
    pub(super) fn record(&self, objects: &mut [Value]) {
        let is_unusual = |object: &&Value| !USUAL.iter().chain(&STORAGE).any(|kind| object.is_a(kind));
        let mut kinds = self.unusual.clone();
        let name = |object: &Value| format!("{}:{}", object["apiVersion"].text(), object["kind"].text());
        kinds.extend(objects.iter().filter(is_unusual).map(name));
        if !kinds.is_empty() {
            let marks = Marks::default().annotated(KINDS_ANNOTATION, Vec::from_iter(kinds).join(" "));
            for object in objects.iter_mut() {
                marks.put_on(object);
            }
        }
    }
}

/// The objects of `query` that are ours to delete: not those that another object manages, nor operators.
fn managed(session: &Session, owner: &Owner, query: Query, kind: &Kind) -> Result<Vec<Value>, ApiError> {
    let is_essential = WORKLOADS.contains(&kind) || *kind == object::SERVICE;
    let mut objects =
        match session.list(&query.label(&owner.naming.fleet_label, &owner.fleet).metadata_only()) {
            // A credential need not cover kinds that its applications do not use.
            Err(error) if matches!(error.fault, Fault::Forbidden | Fault::NotFound) && !is_essential => {
                Vec::new()
            }
            result => result?,
        };
    objects.retain(|object| {
        object.controller().is_none() && object.label(&owner.naming.operator_label).is_none()
    });
    Ok(objects)
}

/// The applications that have objects of this fleet.
pub(super) fn applications(
    session: &Session,
    owner: &Owner,
    namespace: &str,
) -> Result<Vec<String>, ApiError> {
    let mut names = BTreeSet::new();
    for kind in USUAL {
        let objects = managed(session, owner, Query::new(kind, namespace), kind)?;
        let present = objects.iter().filter(|object| !object.is_deleting());
        names.extend(present.filter_map(|object| application_of(object, owner)).map(String::from));
    }
    Ok(names.into_iter().collect())
}

impl ApplicationWriter<'_> {
    pub(super) fn inventory(&self) -> Result<Inventory, ApiError> {
        let of_kind = |kind: &Kind| -> Result<Vec<_>, ApiError> {
            let objects = managed(&self.session, self.owner, self.query(kind), kind)?;
            Ok(objects
                .into_iter()
                .filter(|object| self.owns(object))
                .map(|object| (kind.clone(), object))
                .collect())
        };
        let mut usual = Vec::new();
        for kind in USUAL {
            usual.extend(of_kind(kind)?);
        }
        let noted = usual.iter().filter_map(|(_, object)| object.annotation(KINDS_ANNOTATION));
        let unusual: BTreeSet<String> = noted.flat_map(str::split_whitespace).map(String::from).collect();
        // These go first, while the objects that say where they are remain.
        let mut objects = Vec::new();
        for (api_version, name) in unusual.iter().filter_map(|kind| kind.split_once(':')) {
            if let Some(kind) = self.session.kind(api_version, name)? {
                objects.extend(of_kind(&kind)?);
            }
        }
        objects.extend(usual);
        Ok(Inventory { objects, unusual })
    }

    /// Deletes one of the application's objects, unless that would take others' with it.
    pub(super) fn remove(&self, kind: &Kind, object: &Value) -> Result<(), ApiError> {
        if *kind == object::DEFINITION && self.has_foreign_objects(object.name())? {
            log::warn!(
                "keeping the custom resource definition {:?}: others have objects of it",
                object.name()
            );
            return Ok(());
        }
        self.session.delete(kind, object)
    }

    /// Whether a custom resource definition has objects that are not this application's.
    fn has_foreign_objects(&self, definition: &str) -> Result<bool, ApiError> {
        let definition = self.session.get(&object::DEFINITION, "", definition)?.unwrap_or_default();
        let spec = &definition["spec"];
        let Some(version) = spec["versions"].list().iter().find(|version| version["served"] == true) else {
            // With no version to ask by, there is no telling.
            return Ok(!definition.is_null());
        };
        let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
        let Some(kind) = self.session.kind(&api_version, spec["names"]["kind"].text())? else {
            return Ok(false);
        };
        match self.session.list(&Query::everywhere(&kind).metadata_only()) {
            Ok(objects) => Ok(!objects.iter().all(|object| self.owns(object))),
            Err(error) if matches!(error.fault, Fault::Forbidden | Fault::NotFound) => {
                Ok(error.fault == Fault::Forbidden)
            }
            Err(error) => Err(error),
        }
    }
}

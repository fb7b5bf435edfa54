//! Writes one application's objects, and no one else's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::client::{ApiError, Fault, Query, Session};
use crate::manifests::marks::{Marks, application_of, incarnation_of};
use crate::manifests::object::{self, Kind, Object, WORKLOADS};
use crate::manifests::service::{Exposure, is_exposure};
use crate::manifests::storage;
use crate::manifests::view::provider_id;
use crate::manifests::workload::{Inputs, Manifest, main_workload, strategy_key};
use crate::model::workload::{Config, Owner, ProvisioningInfo, Spec, Workload};

const RAW_TIME_LIMIT: Duration = Duration::from_secs(20);
/// How often to read and write again when an object changes in between.
const ATTEMPTS: u32 = 4;
/// A new custom resource definition is served after a moment, which is waited for in these steps.
const DEFINITION_WAIT: [Duration; 100] = [Duration::from_millis(100); 100];

/// One call's access to one application.
pub(super) struct ApplicationWriter<'a> {
    pub(super) session: Session,
    pub(super) owner: &'a Owner,
    pub(super) namespace: &'a str,
    pub(super) application: &'a str,
}

/// An object as the server returned it.
struct Written {
    kind: Kind,
    object: Value,
    is_new: bool,
}

impl ApplicationWriter<'_> {
    pub(super) fn owns(&self, object: &Value) -> bool {
        application_of(object, self.owner) == Some(self.application)
    }

    pub(super) fn query(&self, kind: &Kind) -> Query {
        Query::new(kind, self.namespace).label(&self.owner.naming.application_label, self.application)
    }

    /// The application's object of this kind that bears its name.
    fn own_object(&self, kind: &Kind) -> Result<Option<Value>, ApiError> {
        Ok(self.session.get(kind, self.namespace, self.application)?.filter(|object| self.owns(object)))
    }

    fn live_workload(&self) -> Result<Option<Value>, ApiError> {
        let mut workloads = Vec::new();
        for kind in WORKLOADS {
            workloads.extend(self.session.list(&self.query(kind))?);
        }
        Ok(main_workload(workloads.iter().filter(|object| self.owns(object)), self.owner).cloned())
    }

    /// Returns the workload object as written, if there is one.
    pub(super) fn ensure(&self, workload: &Workload) -> Result<Option<Value>, ApiError> {
        self.ensure_within(workload, RAW_TIME_LIMIT)
    }

    /// `raw_limit` is how long writing a raw spec's objects may take.
    pub(super) fn ensure_within(
        &self,
        workload: &Workload,
        raw_limit: Duration,
    ) -> Result<Option<Value>, ApiError> {
        let plan = match (&workload.info, workload.scale) {
            (_, 0) => None,
            (None, _) => return Err(ApiError::invalid("a workload with pods needs provisioning info")),
            (Some(info), _) => {
                let manifest = Manifest::read(&info.spec, self.application, self.namespace);
                Some((
                    info,
                    manifest.map_err(|problems| {
                        ApiError::invalid(format!("cannot parse pod spec: {problems}"))
                    })?,
                ))
            }
        };
        let mut live = self.live_workload()?;
        let is_earlier =
            |live: &mut Value| incarnation_of(live, self.owner).is_some_and(|it| it != workload.incarnation);
        if live.take_if(is_earlier).is_some() {
            self.delete()?;
        }
        let Some((info, manifest)) = plan else { return live.map(|live| self.stop(live)).transpose() };

        let suffix = &self.suffix(workload, live.is_none() && !info.filesystems.is_empty())?;
        let has_claims = matches!(info.spec, Spec::Pod(_))
            && !live.as_ref().is_some_and(|it| it.is_a(&object::STATEFUL_SET));
        let classes = if has_claims { self.classes(info)? } else { BTreeMap::new() };
        let inputs =
            Inputs { owner: self.owner, workload, info, live: live.as_ref(), suffix, classes: &classes };
        let objects = manifest.render(&inputs).map_err(ApiError::invalid)?;
        if live.is_none() {
            self.make_namespace()?;
        }
        self.replace_objects(
            objects,
            if matches!(info.spec, Spec::Raw(_)) { raw_limit } else { Duration::MAX },
        )
    }

    /// What ends the names of new claims: random, unless the workload was deleted and left some.
    fn suffix(&self, workload: &Workload, may_have_claims: bool) -> Result<String, ApiError> {
        if may_have_claims {
            let mut services = self.session.list(&self.query(&object::SERVICE).metadata_only())?;
            services.retain(|service| self.owns(service));
            if let Some(suffix) = storage::remembered_suffix(&services, self.owner, workload.incarnation) {
                return Ok(suffix);
            }
        }
        let number =
            getrandom::u32().map_err(|error| ApiError::new(Fault::Unavailable, error.to_string()))?;
        Ok(format!("{number:08x}"))
    }

    /// Takes a workload down to no pods. A DaemonSet has no such setting.
    fn stop(&self, live: Value) -> Result<Value, ApiError> {
        match [&object::DEPLOYMENT, &object::STATEFUL_SET].into_iter().find(|kind| live.is_a(kind)) {
            Some(kind) => self.session.patch(kind, &live, json!({"spec": {"replicas": 0}})),
            None => Ok(live),
        }
    }

    /// Makes `objects` the application's only ones. If that fails, or takes longer than `limit`,
    /// those that are new are deleted.
    fn replace_objects(&self, mut objects: Vec<Value>, limit: Duration) -> Result<Option<Value>, ApiError> {
        let inventory = self.inventory()?;
        inventory.record(&mut objects);
        let writer = ApplicationWriter { session: self.session.within(limit), ..*self };
        let mut written: Vec<Written> = Vec::new();
        for object in &objects {
            let has_definitions = written.iter().any(|done| done.kind == object::DEFINITION);
            match writer.kind_of(object, has_definitions).and_then(|kind| writer.write(kind, object)) {
                Ok(done) => written.push(done),
                Err(error) => {
                    for done in written.iter().rev().filter(|done| done.is_new) {
                        // The first failure is the one to report, and the next attempt finds what is left.
                        let _ = self.remove(&done.kind, &done.object);
                    }
                    return Err(error);
                }
            }
        }
        let current: BTreeSet<_> = written.iter().map(|done| done.object.uid()).collect();
        for (kind, object) in &inventory.objects {
            // Only what came from a spec has an incarnation, so the exposure stays.
            if !current.contains(object.uid()) && incarnation_of(object, self.owner).is_some() {
                self.remove(kind, object)?;
            }
        }
        Ok(main_workload(written.iter().map(|done| &done.object), self.owner).cloned())
    }

    fn kind_of(&self, object: &Value, may_be_new: bool) -> Result<Kind, ApiError> {
        let (api_version, name) = (object["apiVersion"].text(), object["kind"].text());
        let mut pauses = DEFINITION_WAIT.into_iter().filter(|_| may_be_new);
        loop {
            match (self.session.kind(api_version, name)?, pauses.next()) {
                (Some(kind), _) => return Ok(kind),
                (None, Some(pause)) => self.session.pause(pause)?,
                (None, None) => {
                    return Err(ApiError::new(
                        Fault::NotFound,
                        format!("the cluster has no kind {name} in {api_version}"),
                    ));
                }
            }
        }
    }

    /// Creates or updates `object`, unless its name is taken by something that is not the application's.
    fn write(&self, kind: Kind, object: &Value) -> Result<Written, ApiError> {
        let mut attempt = 1;
        loop {
            let live = self.session.get(&kind, self.namespace, object.name())?;
            if let Some(live) = &live {
                let obstacle = match (self.owns(live), live.is_deleting()) {
                    (false, _) => Some("already exists and does not belong to this application"),
                    (_, true) => Some("is still being deleted"),
                    _ if is_exposure(object) && !is_exposure(live) => {
                        Some("is part of the application's spec")
                    }
                    _ => None,
                };
                if let Some(obstacle) = obstacle {
                    return Err(ApiError::new(
                        Fault::Conflict,
                        format!("the {} {:?} {obstacle}", kind.name, live.name()),
                    ));
                }
                // A store's claim is fixed once it is made.
                if kind == object::CLAIM && object.label(&self.owner.naming.storage_label).is_some() {
                    return Ok(Written { kind, object: live.clone(), is_new: false });
                }
            }
            let cleared = live.as_ref().map_or(Ok(()), |live| self.clear_rolling_update(&kind, object, live));
            match cleared.and_then(|()| self.session.apply(&kind, self.namespace, object, live.as_ref())) {
                Err(error) if error.fault == Fault::Conflict && attempt < ATTEMPTS => attempt += 1,
                result => return Ok(Written { object: result?, kind, is_new: live.is_none() }),
            }
        }
    }

    /// The server's defaults for a rolling update belong to no manager, so applying another
    /// strategy would leave them in place, and be refused for it.
    fn clear_rolling_update(&self, kind: &Kind, object: &Value, live: &Value) -> Result<(), ApiError> {
        let key = strategy_key(kind);
        let wanted = object["spec"][key]["type"].as_str().unwrap_or("RollingUpdate");
        if WORKLOADS.contains(&kind)
            && wanted != "RollingUpdate"
            && live["spec"][key]["rollingUpdate"].is_object()
        {
            self.session.patch(
                kind,
                live,
                json!({"spec": {key: {"type": wanted, "rollingUpdate": null}}}),
            )?;
        }
        Ok(())
    }

    /// The cluster's class for each one that the filesystems ask for, created if need be.
    fn classes(&self, info: &ProvisioningInfo) -> Result<BTreeMap<String, String>, ApiError> {
        let mut classes = BTreeMap::new();
        for filesystem in &info.filesystems {
            let Some(class) = storage::requested_class(filesystem).filter(|it| !classes.contains_key(*it))
            else {
                continue;
            };
            let [own, shared] = storage::class_names(self.namespace, class).map_err(ApiError::invalid)?;
            let find = |name: &str| self.session.get(&object::STORAGE_CLASS, "", name);
            let found = find(&own).and_then(|found| if found.is_some() { Ok(found) } else { find(&shared) });
            let name = match (found, storage::new_class(self.owner, &own, filesystem)) {
                (Ok(Some(found)), _) => found.name().into(),
                (Ok(None), Some(new)) => self.create_shared(&object::STORAGE_CLASS, &new).map(|()| own)?,
                (Ok(None), None) => {
                    let message = format!(
                        "there is no storage class {own:?} or {shared:?}, and no storage-provisioner"
                    );
                    return Err(ApiError::new(Fault::NotFound, message));
                }
                // A credential for one namespace can use a class without being able to read it.
                (Err(error), _) if error.fault == Fault::Forbidden => shared,
                (Err(error), _) => return Err(error),
            };
            classes.insert(class.into(), name);
        }
        Ok(classes)
    }

    fn make_namespace(&self) -> Result<(), ApiError> {
        match self.session.get(&object::NAMESPACE, "", self.namespace) {
            Ok(None) => {
                let mut namespace = object::NAMESPACE.object(self.namespace, json!({}));
                Marks::of_fleet(self.owner).put_on(&mut namespace);
                self.create_shared(&object::NAMESPACE, &namespace)
            }
            Err(error) if error.fault != Fault::Forbidden => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates what applications share, unless another has just done so.
    fn create_shared(&self, kind: &Kind, object: &Value) -> Result<(), ApiError> {
        unless_conflict(self.session.apply(kind, "", object, None))
    }

    pub(super) fn delete(&self) -> Result<(), ApiError> {
        for (kind, object) in &self.inventory()?.objects {
            self.remove(kind, object)?;
        }
        Ok(())
    }

    pub(super) fn expose(&self, config: &Config) -> Result<(), ApiError> {
        let exposure = Exposure::read(self.owner, self.application, config).map_err(ApiError::invalid)?;
        let service = self.own_object(&object::SERVICE)?.ok_or_else(|| {
            ApiError::new(Fault::NotFound, format!("there is no service {:?} to expose", self.application))
        })?;
        let list = || self.session.list(&Query::everywhere(&object::INGRESS_CLASS).metadata_only());
        let classes = match exposure.class.is_none().then(list) {
            Some(Err(error)) if error.fault != Fault::Forbidden => return Err(error),
            classes => classes.and_then(Result::ok).unwrap_or_default(),
        };
        let ingress = exposure.ingress(&service, &classes).map_err(ApiError::invalid)?;
        self.write(object::INGRESS.clone(), &ingress).map(drop)
    }

    pub(super) fn unexpose(&self) -> Result<(), ApiError> {
        let ingress = self.own_object(&object::INGRESS)?.filter(is_exposure);
        ingress.map_or(Ok(()), |ingress| self.session.delete(&object::INGRESS, &ingress))
    }

    /// Marks the pod with the provider id `id`. `seen` is that pod as a watch last showed it.
    pub(super) fn annotate(&self, id: &str, seen: Option<Value>, unit: &str) -> Result<(), ApiError> {
        let is_it = |pod: &Value| self.owns(pod) && provider_id(pod) == id;
        let pod = match seen.filter(is_it) {
            Some(pod) => Some(pod),
            None => self.session.list(&self.query(&object::POD).metadata_only())?.into_iter().find(is_it),
        };
        let patch = json!({"metadata": {"annotations": {&self.owner.naming.unit_annotation: unit}}});
        pod.map_or(Ok(()), |pod| unless_conflict(self.session.patch(&object::POD, &pod, patch)))
    }
}

fn unless_conflict(result: Result<Value, ApiError>) -> Result<(), ApiError> {
    result.map(drop).or_else(|error| if error.fault == Fault::Conflict { Ok(()) } else { Err(error) })
}

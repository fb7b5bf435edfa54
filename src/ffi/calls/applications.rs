//! The requests about applications.

use super::*;
use crate::ffi::enums::fleetcore_life;
use crate::model::Error;
use crate::model::workload::Spec;

/// What kind of YAML an application's spec is.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_spec_kind {
    /// A pod spec, version 3.
    Pod = 0,
    /// Kubernetes objects, one a document.
    Raw = 1,
}

fn read_spec(kind: u32, text: Text) -> Result<Spec, Error> {
    let text = text.get("spec")?.into();
    match kind {
        _ if kind == fleetcore_spec_kind::Pod as u32 => Ok(Spec::Pod(text)),
        _ if kind == fleetcore_spec_kind::Raw as u32 => Ok(Spec::Raw(text)),
        _ => Err(Error::Invalid(format!("{kind} is not a fleetcore_spec_kind"))),
    }
}

/// Adds an application. `definition` is JSON, such as `{"name": "web", "scale": 2}`. Nothing runs
/// until it has a spec.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_deploy(
    engine: Option<&fleetcore_engine>,
    definition: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().deploy(required_document(definition, "definition")?)
    })
}

/// Sets what its pods run. `kind` is a fleetcore_spec_kind. A spec that the cluster finds fault with
/// is FLEETCORE_STATUS_DOCUMENT, and what is running stays as it is.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_set_spec(
    engine: Option<&fleetcore_engine>,
    name: Text,
    kind: u32,
    spec: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().set_spec(name.get("name")?, read_spec(kind, spec)?)
    })
}

/// Makes several changes at once, so that the pods are replaced only once. `update` is JSON with any
/// of `spec`, `modified_version`, `constraints`, `deployment`, `storage` and `devices`.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_update(
    engine: Option<&fleetcore_engine>,
    name: Text,
    update: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().update(name.get("name")?, required_document(update, "update")?)
    })
}

/// Sets how many pods should run.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_scale(
    engine: Option<&fleetcore_engine>,
    name: Text,
    scale: i64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().scale(name.get("name")?, scale))
}

/// Sets the settings in the JSON object `settings`, and removes those whose value is null.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_configure(
    engine: Option<&fleetcore_engine>,
    name: Text,
    settings: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().configure(name.get("name")?, required_document(settings, "settings")?)
    })
}

/// Routes the host name in the application's settings to its service.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_expose(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().expose(name.get("name")?))
}

/// Removes that route.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_unexpose(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().unexpose(name.get("name")?))
}

/// Sets its fleetcore_life, for a host that has work of its own to do before the removal. A dying
/// application's units stay as they are, and the worker ignores a dead one.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_set_life(
    engine: Option<&fleetcore_engine>,
    name: Text,
    life: u32,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().set_life(name.get("name")?, fleetcore_life::read(life)?)
    })
}

/// Removes the application and its units at once; its claims stay. The worker then deletes its
/// objects, and gives notice with FLEETCORE_NOTICE_KIND_RESOURCES_CLEARED.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_remove(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().remove(name.get("name")?))
}

/// Drops the record of a storage instance, such as `data/0`, that has outlived its unit. Its claim
/// stays in the cluster.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_forget_storage(
    engine: Option<&fleetcore_engine>,
    storage: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().forget_storage(storage.get("storage")?))
}

/// Where the application stands.
/// [Request. Any thread. Free `*result`: `application`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_get(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().get(name.get("name")?))
}

/// A page of applications. The filter takes `prefix`, `status`, and `active` for those alive.
/// [Request. Any thread. Free `*result`: `applications`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.applications().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// Its settings, as the result's JSON.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_config(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().config(name.get("name")?))
}

/// Its units, by number.
/// [Request. Any thread. Free `*result`: `units`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_units(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().units(name.get("name")?))
}

/// Its units' storage, and what units under this name have left behind, oldest first. It still
/// answers after the application is removed.
/// [Request. Any thread. Free `*result`: `storage`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_storage(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().storage(name.get("name")?))
}

/// Waits until the cluster runs all that the application asks for now: its spec is on every pod, they are
/// ready, and no other is left. It is FLEETCORE_STATUS_CONFLICT if only another change can bring that about.
/// It needs the built-in worker. A callback may not wait here.
/// [Request. Any thread. Free `*result`: `application`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_application_wait_applied(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.applications().wait_applied(name.get("name")?))
}

//! The requests with which a host runs its own application worker.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::applications::facade::read_application_tag;
use crate::config::json;
use crate::ffi::bulk::{Outputs, ShowItem, send_bulk};
use crate::ffi::error::{guard_free, guard_output};
use crate::ffi::pointer::required;
use crate::ffi::request::answers;
use crate::model::Result;
use crate::model::application::{self, Caller, Watch};
use crate::{Facade, Handle, NonBlocking, Ticket};

/// What an application worker reads, watches and reports through. Its watchers end with it.
///
/// Records are named by tags: `application-NAME` and `unit-NAME-N`. A bulk call's result has one
/// fleetcore_item for each item, in order. An item that is wrong or fails does not affect the rest.
pub struct fleetcore_facade(Facade);

answers! {
    Watch => |it, result, arena| {
        (result.text, result.number) = (arena.text(&it.id), it.number);
        (result.texts, result.count) = (arena.texts(&it.changes), it.changes.len());
    };
}

type Answers<T> = Result<Ticket<Vec<application::Answer<T>>>>;

fn ticketed_facade(
    facade: Option<&fleetcore_facade>,
    calls: &Handle<NonBlocking>,
) -> Result<Facade<NonBlocking>> {
    required(facade, "facade")?.0.through(calls.clone())
}

fn by_tag<T: ShowItem>(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    (tags, count): (Ptr<Text>, usize),
    wait: Ptr<fleetcore_wait>,
    outputs: Outputs,
    call: impl FnOnce(&Facade<NonBlocking>, &[String]) -> Answers<T>,
) -> fleetcore_status {
    let read = || tags.each_string(count, "tags");
    send_bulk(engine, wait, outputs, read, |calls, tags| call(&ticketed_facade(facade, calls)?, &tags))
}

/// The body of a bulk call that takes a JSON array.
fn by_document<I: DeserializeOwned, T: ShowItem>(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    (items, name): (Text, &str),
    wait: Ptr<fleetcore_wait>,
    outputs: Outputs,
    call: impl FnOnce(&Facade<NonBlocking>, Vec<I>) -> Answers<T>,
) -> fleetcore_status {
    let read_item = |(position, item): (usize, Value)| {
        // A wrong tag is the first thing that is said of an item.
        item["tag"].as_str().map(read_application_tag).transpose()?;
        json::from_value(name, &format!("[{position}]"), item)
    };
    let read =
        || Ok(required_document::<Vec<Value>>(items, name)?.into_iter().enumerate().map(read_item).collect());
    send_bulk(engine, wait, outputs, read, |calls, items| call(&ticketed_facade(facade, calls)?, items))
}

/// Opens the facade for a caller, which is refused unless the host has established that it is one of
/// the `controller`'s own agents. Use it only with this engine.
/// [Never blocks. Any thread. Free `*facade`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_open(
    engine: Option<&fleetcore_engine>,
    controller: Bool,
    facade: Out<Box<fleetcore_facade>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((facade, "facade"), error, || {
        let caller = Caller { controller: controller.get() };
        let opened = required(engine, "engine")?.with_handle(|handle| handle.facade(&caller))?;
        Ok(Box::new(fleetcore_facade(opened)))
    })
}

/// Frees a facade, before or after its engine.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_free(facade: Option<Box<fleetcore_facade>>) {
    guard_free(|| drop(facade));
}

/// Watches applications come, go and change their life. The answer is the first event: the watcher's
/// id, the event's number, and the names of them all.
/// [Request. Any thread. Free `*result`: `text`, `number`, `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_watch_applications(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| ticketed_facade(facade, calls)?.watch_applications())
}

/// Watches each application's spec, and the rest of its provisioning info. Each item is a first
/// event, with the watcher's id.
/// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_watch_spec(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.watch_spec(tags))
}

/// Likewise watches each application's scale.
/// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_watch_scale(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.watch_scale(tags))
}

/// Likewise watches each application's settings. Events after the first carry a hash of them all.
/// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_watch_trust_hash(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.watch_trust_hash(tags))
}

/// Waits for the watcher's event after the one with this `number`. Changes coalesce meanwhile, and a
/// wait that gives up loses none. It fails once the watcher is stopped or its application removed.
/// A callback may not wait here.
/// [Request. Any thread. Free `*result`: `text`, `number`, `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_next(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    watcher: Text,
    number: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        ticketed_facade(facade, calls)?.next(&Watch {
            id: watcher.get("watcher")?.into(),
            number,
            changes: Vec::new(),
        })
    })
}

/// Ends a watcher, and wakes whoever waits on it.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_stop_watcher(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    watcher: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        ticketed_facade(facade, calls)?.stop_watcher(watcher.get("watcher")?)
    })
}

/// The life of each application or unit.
/// [Request. Any thread. Free `*result`: `count`, `items` with `life`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_life(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.life(tags))
}

/// How many pods each application should have.
/// [Request. Any thread. Free `*result`: `count`, `items` with `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_scale(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.scale(tags))
}

/// Each application's settings.
/// [Request. Any thread. Free `*result`: `count`, `items` with `config`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_config(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.config(tags))
}

/// Who deploys each application's pods.
/// [Request. Any thread. Free `*result`: `count`, `items` with `mode`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_deployment_mode(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.deployment_mode(tags))
}

/// Everything that shapes each application's pods. One without a spec is `not found`.
/// [Request. Any thread. Free `*result`: `count`, `items` with `info`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_provisioning_info(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.provisioning_info(tags))
}

/// Stores operator statuses. `reports` is a JSON array of `status-report`s, with `tag` and `status`.
/// [Request. Any thread. Free `*result`: `count`, `items`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_set_operator_status(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    reports: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_document(engine, facade, (reports, "reports"), wait, (result, error), |it, items| {
        it.set_operator_status(items)
    })
}

/// Notes that each application has no objects left in the cluster. One that is alive is refused.
/// [Request. Any thread. Free `*result`: `count`, `items`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_clear_resources(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.clear_resources(tags))
}

/// Stores services, and then their scales. `reports` is a JSON array of `service-report`s, with `tag`,
/// `provider_id`, `addresses`, `scale` and `generation`.
/// [Request. Any thread. Free `*result`: `count`, `items`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_update_service(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    reports: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_document(engine, facade, (reports, "reports"), wait, (result, error), |it, items| {
        it.update_service(items)
    })
}

/// Reconciles units, storage and scale with pods. `reports` is a JSON array of `units-report`s, with `tag`,
/// `pods`, `scale`, `generation` and `status`. A unit whose pod has gone for good is left dying.
/// [Request. Any thread. Free `*result`: `count`, `items` with `units`, `scale_error`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_update_units(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    reports: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_document(engine, facade, (reports, "reports"), wait, (result, error), |it, items| {
        it.update_units(items)
    })
}

/// Adds units ahead of their pods, and answers with their tags. `units` is a JSON array of `new-unit`s,
/// with the application's `tag`, the pod's `provider_id`, and if you choose it, the unit's `number`.
/// [Request. Any thread. Free `*result`: `count`, `items` with `text`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_add_units(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    units: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_document(engine, facade, (units, "units"), wait, (result, error), |it, items| it.add_units(items))
}

/// Removes units. The record of a claim stays, without an owner.
/// [Request. Any thread. Free `*result`: `count`, `items`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_facade_remove_units(
    engine: Option<&fleetcore_engine>,
    facade: Option<&fleetcore_facade>,
    tags: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    by_tag(engine, facade, (tags, count), wait, (result, error), |it, tags| it.remove_units(tags))
}

//! Functions that read the service catalog, in Consul's form and in Nomad's.

use sha2::{Digest, Sha256};

use super::{Call, Function};
use crate::model::lookup::{Found, Lookup};
use crate::model::{CheckStatus, ServiceInstance};
use crate::template::limits::{Fallible, ITEM_BYTES};
use crate::template::value::{Kind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("service", 1..=2, |call| remembered(call, "service", service)),
    Function("nomadService", 1..=3, |call| remembered(call, "nomadService", nomad_service)),
    Function("services nomadServices", 0..=1, services),
    Function("node", 0..=0, node),
];

/// Makes a list once, however often a loop asks for it.
fn remembered(
    call: &mut Call,
    name: &'static str,
    make: fn(&mut Call) -> Fallible<Value>,
) -> Fallible<Value> {
    let [Value::Text(_)] = call.arguments else { return make(call) };
    let key = (name, call.name(0)?.to_owned());
    if let Some(list) = call.context.instances.get(&key) {
        return Ok(list.clone());
    }
    let list = make(call)?;
    if list != Value::Unknown {
        call.spend(list.bytes())?;
        call.context.instances.insert(key, list.clone());
    }
    Ok(list)
}

/// The instances of `tag.name@datacenter`, or none while there is no answer.
fn instances<'c>(call: &mut Call<'_, 'c>, query: &str) -> Fallible<Option<Vec<&'c ServiceInstance>>> {
    if query.contains(['?', '~']) {
        return Err("a query cannot have ? or ~: there are no peers, partitions or distances".into());
    }
    let (query, datacenter) = query.split_once('@').unwrap_or((query, ""));
    let (tag, name) = query.rsplit_once('.').unwrap_or(("", query));
    if name.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let Some(Found::Service(all)) = call.context.reader.ask(Lookup::Service(name.into()))? else {
        return Ok(None);
    };
    call.spend(all.iter().map(|it| ITEM_BYTES * (1 + it.tags.len())).sum())?;
    let has_tag = |it: &&ServiceInstance| tag.is_empty() || it.tags.iter().any(|own| own == tag);
    Ok(Some(
        all.iter()
            .filter(has_tag)
            .filter(|it| datacenter.is_empty() || it.datacenter == datacenter)
            .collect(),
    ))
}

/// In Consul's words, where a check that has not passed yet is critical.
fn status(status: CheckStatus) -> &'static str {
    match status.as_str() {
        word @ ("passing" | "warning") => word,
        _ => "critical",
    }
}

fn shared_fields(instance: &ServiceInstance) -> Fallible<[(&'static str, Value); 6]> {
    Ok([
        ("ID", (&instance.id).into()),
        ("Name", (&instance.name).into()),
        ("Address", (&instance.address).into()),
        ("Port", i64::from(instance.port).into()),
        ("Node", instance.machine.as_str().into()),
        ("Tags", Value::list(&instance.tags)?),
    ])
}

fn service(call: &mut Call) -> Fallible<Value> {
    let written = call.name(0)?;
    let (query, filter) = written.split_once('|').unwrap_or((written, call.name(1)?));
    let wanted: Vec<&str> =
        if filter.is_empty() { "passing" } else { filter }.split(',').map(str::trim).collect();
    if !wanted.iter().all(|it| ["any", "passing", "warning", "critical", "maintenance"].contains(it)) {
        return Err("a filter is any, or some of passing, warning, critical and maintenance".into());
    }
    let Some(all) = instances(call, query.trim())? else { return Ok(Value::Unknown) };
    let chosen = all.into_iter().filter(|it| wanted.contains(&"any") || wanted.contains(&status(it.status)));
    Value::try_list(chosen.map(|instance| {
        let own = [
            ("NodeID", instance.machine.as_str().into()),
            ("NodeAddress", (&instance.address).into()),
            ("ServiceMeta", Value::texts(&instance.meta)?),
            ("Status", status(instance.status).into()),
        ];
        Value::record(shared_fields(instance)?.into_iter().chain(own))
    }))
}

fn nomad_service(call: &mut Call) -> Fallible<Value> {
    if call.arguments.len() == 2 {
        return Err("give a name, or a count, a key and a name".into());
    }
    let Some(mut all) = instances(call, call.name(call.arguments.len() - 1)?)? else {
        return Ok(Value::Unknown);
    };
    if call.arguments.len() == 3 {
        // Rendezvous hashing: an instance that comes or goes changes the choice only of those that rank it high.
        let seeded = Sha256::new().chain_update(call.text(1)?).chain_update([0]);
        call.spend(all.len() * 256)?;
        all.sort_by_cached_key(|it| <[u8; 32]>::from(seeded.clone().chain_update(&it.id).finalize()));
        all.truncate(call.count(0)?);
    }
    Value::try_list(all.into_iter().map(|instance| {
        let own = [
            ("Datacenter", (&instance.datacenter).into()),
            ("Namespace", (&instance.job.namespace).into()),
            ("JobID", (&instance.job.id).into()),
            ("AllocID", instance.allocation.to_string().into()),
        ];
        Value::record(shared_fields(instance)?.into_iter().chain(own))
    }))
}

fn services(call: &mut Call) -> Fallible<Value> {
    if !call.name(0)?.is_empty() {
        return Err("the names of services are not kept by datacenter".into());
    }
    let Some(Found::Services(all)) = call.context.reader.ask(Lookup::Services)? else {
        return Ok(Value::Unknown);
    };
    Value::try_list(
        all.iter().map(|it| Value::record([("Name", (&it.name).into()), ("Tags", Value::list(&it.tags)?)])),
    )
}

/// The allocation's own machine.
fn node(call: &mut Call) -> Fallible<Value> {
    let assignment = call.context.reader.assignment;
    let (allocation, profile) = (&assignment.allocation, &assignment.profile);
    let addresses = ["lan", "wan"].map(|name| (name, (&allocation.address).into()));
    let node = Value::record([
        ("ID", allocation.machine.as_str().into()),
        ("Node", allocation.machine.as_str().into()),
        ("Address", (&allocation.address).into()),
        ("Datacenter", (&profile.datacenter).into()),
        ("TaggedAddresses", Value::map(Kind::Texts, addresses)?),
        ("Meta", Value::texts(&profile.meta)?),
    ])?;
    Value::record([("Node", node)])
}

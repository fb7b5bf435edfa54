//! Functions that read the environment, variables and secrets. Consul's keys are items of variables.

use std::collections::BTreeMap;

use super::{Call, Function, MANY, encoding, ok};
use crate::model::lookup::{Found, Lookup};
use crate::model::{Variable, VariableSummary};
use crate::template::limits::{Fallible, ITEM_BYTES};
use crate::template::value::{Kind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("env", 1..=1, |call| or(env(call)?, || ok(""))),
    Function("envOrDefault", 2..=2, |call| or(env(call)?, || ok(call.text(1)?))),
    Function("mustEnv", 1..=1, |call| match env(call)? {
        value if value.is_true() || value == Value::Unknown => Ok(value),
        _ => Err("the environment variable is empty or not set".into()),
    }),
    Function("key", 1..=1, |call| {
        let path = key_path(call)?;
        or(key(call)?, || call.wait_for("the key", path))
    }),
    Function("keyExists", 1..=1, |call| key(call).map(exists)),
    Function("keyOrDefault", 2..=2, |call| match key(call)? {
        value if value.is_true() || value == Value::Unknown => Ok(value),
        _ => ok(call.text(1)?),
    }),
    Function("ls", 1..=1, |call| pairs(call, 0)),
    Function("tree", 1..=1, |call| pairs(call, usize::MAX)),
    Function("safeLs", 1..=1, |call| pairs(call, 0).and_then(|it| some(call, it, "a key under"))),
    Function("safeTree", 1..=1, |call| pairs(call, usize::MAX).and_then(|it| some(call, it, "a key under"))),
    Function("nomadVar", 1..=1, |call| {
        let path = variable_path(call)?;
        or(variable(call)?, || call.wait_for("the variable", path))
    }),
    Function("nomadVarExists", 1..=1, |call| variable(call).map(exists)),
    Function("nomadVarList", 0..=1, variables),
    Function("nomadVarListSafe", 0..=1, |call| {
        variables(call).and_then(|it| some(call, it, "a variable under"))
    }),
    Function("secret", 1..=MANY, |call| secret(call, &[])),
    Function("pkiCert", 1..=MANY, |call| {
        secret(
            call,
            &[("Cert", "certificate"), ("Key", "private_key"), ("CA", "issuing_ca"), ("CAChain", "ca_chain")],
        )
    }),
];

fn or(value: Value, otherwise: impl FnOnce() -> Fallible<Value>) -> Fallible<Value> {
    if value == Value::Nil { otherwise() } else { Ok(value) }
}

fn exists(value: Value) -> Value {
    if value == Value::Unknown { value } else { Value::Bool(value != Value::Nil) }
}

/// Waits while `list` is empty.
fn some(call: &mut Call, list: Value, what: &str) -> Fallible<Value> {
    if list.is_true() || list == Value::Unknown { Ok(list) } else { call.wait_for(what, call.name(0)?) }
}

fn env(call: &mut Call) -> Fallible<Value> {
    let name = call.text(0)?;
    Ok(call.context.reader.env(name))
}

/// The outer option is none while there is no answer.
fn read<'c>(call: &mut Call<'_, 'c>, path: &str) -> Fallible<Option<Option<&'c Variable>>> {
    if path.is_empty() {
        return Ok(Some(None));
    }
    Ok(match call.context.reader.ask(Lookup::Variable(path.into()))? {
        Some(Found::Variable(variable)) => Some(variable.as_ref()),
        _ => None,
    })
}

fn list<'c>(call: &mut Call<'_, 'c>, prefix: &str) -> Fallible<Option<&'c [VariableSummary]>> {
    Ok(match call.context.reader.ask(Lookup::Variables(prefix.into()))? {
        Some(Found::Variables(all)) => call.spend(all.len() * ITEM_BYTES).map(|()| Some(&all[..]))?,
        _ => None,
    })
}

fn key_path<'a>(call: &Call<'a, '_>) -> Fallible<&'a str> {
    let (written, own) = (call.name(0)?, &call.context.reader.assignment.profile.datacenter);
    match written.split_once('@').unwrap_or((written, own)) {
        (path, datacenter) if datacenter == own => Ok(path.trim_matches('/')),
        _ => Err("keys are not kept by datacenter, so @ can name only the machine's own".into()),
    }
}

/// Nil if it does not exist.
fn key(call: &mut Call) -> Fallible<Value> {
    let path = key_path(call)?;
    let (parent, item) = path.rsplit_once('/').unwrap_or(("", path));
    for (path, item) in [(parent, item), (path, "value")] {
        let Some(variable) = read(call, path)? else { return Ok(Value::Unknown) };
        if let Some(text) = variable.and_then(|it| it.items.get(item)) {
            return ok(text);
        }
    }
    Ok(Value::Nil)
}

/// The keys under a prefix that have at most `slashes` more.
fn pairs(call: &mut Call, slashes: usize) -> Fallible<Value> {
    let root = key_path(call)?;
    let prefix = if root.is_empty() { String::new() } else { format!("{root}/") };
    let is_wanted =
        |path: &str| path.strip_prefix(&prefix).is_some_and(|it| it.matches('/').count() <= slashes);
    let mut variables = vec![read(call, root)?];
    let Some(below) = list(call, &prefix)? else { return Ok(Value::Unknown) };
    for summary in below.iter().filter(|it| is_wanted(&it.path)) {
        variables.push(read(call, &summary.path)?);
    }
    let Some(variables) = variables.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(Value::Unknown);
    };

    // A variable comes before those below it, so its item wins as it does for `key`.
    let mut keys = BTreeMap::new();
    for Variable { path, items, .. } in variables.into_iter().flatten() {
        for (item, text) in items {
            call.spend(ITEM_BYTES + path.len() + item.len())?;
            keys.entry(if item == "value" { path.clone() } else { format!("{path}/{item}") }).or_insert(text);
        }
    }
    Value::try_list(keys.iter().filter(|(path, _)| is_wanted(path)).map(|(path, text)| {
        Value::record([
            ("Path", path.into()),
            ("Key", path[prefix.len()..].into()),
            ("Value", (*text).into()),
        ])
    }))
}

fn variable_path<'a>(call: &Call<'a, '_>) -> Fallible<&'a str> {
    let (written, job) = (call.name(0)?, &call.context.reader.assignment.job);
    let (path, place) = written.split_once('@').unwrap_or((written, &job.namespace));
    if place == job.namespace || place == format!("{}.{}", job.namespace, job.region) {
        Ok(path.trim_start_matches('/'))
    } else {
        Err("a job reads only the variables of its own namespace".into())
    }
}

fn metadata(summary: &VariableSummary) -> Fallible<Value> {
    let number = |it: u64| Value::Int(it as i64);
    let fields = [
        ("Namespace", (&summary.namespace).into()),
        ("Path", (&summary.path).into()),
        ("CreateTime", number(summary.created_at.unix_nanos())),
        ("ModifyTime", number(summary.modified_at.unix_nanos())),
        ("CreateIndex", number(summary.create_index)),
        ("ModifyIndex", number(summary.modify_index)),
    ];
    Value::map(Kind::Record(Some(summary.path.as_str().into())), fields)
}

/// Nil if it does not exist.
fn variable(call: &mut Call) -> Fallible<Value> {
    let Some(found) = read(call, variable_path(call)?.trim_end_matches('/'))? else {
        return Ok(Value::Unknown);
    };
    let Some(variable) = found else { return Ok(Value::Nil) };
    let Variable { namespace, path, items, created_at, modified_at, create_index, modify_index } =
        variable.clone();
    call.spend(items.iter().map(|(key, text)| ITEM_BYTES + key.len() + text.len()).sum())?;
    let summary = VariableSummary { namespace, path, created_at, modified_at, create_index, modify_index };
    let items = items.into_iter().map(|(key, text)| (key.clone(), Value::Item(key.into(), text.into())));
    Value::map(Kind::Items(metadata(&summary)?), items)
}

fn variables(call: &mut Call) -> Fallible<Value> {
    list(call, variable_path(call)?)?
        .map_or(Ok(Value::Unknown), |all| Value::try_list(all.iter().map(metadata)))
}

/// `aliases` are further fields, each with the key of the data that it has.
fn secret(call: &mut Call, aliases: &[(&str, &str)]) -> Fallible<Value> {
    let path = call.name(0)?;
    let arguments = call.texts(1)?.into_iter().map(String::from).collect();
    let data = match call.context.reader.ask(Lookup::Secret(path.into(), arguments))? {
        Some(Found::Secret(Some(data))) => data,
        Some(_) => return call.wait_for("the secret", path),
        None => return Ok(Value::Unknown),
    };
    let mut entries = BTreeMap::new();
    for (key, json) in data {
        entries.insert(key.as_str(), encoding::from_json(json, encoding::Numbers::AsWritten, 1)?);
    }
    let aliases = aliases.iter().map(|(name, key)| (*name, entries.get(key).cloned().unwrap_or("".into())));
    let mut fields: Vec<_> = aliases.collect();
    entries.extend(fields.clone());
    fields.extend([("LeaseID", "".into()), ("LeaseDuration", Value::Int(0)), ("Renewable", false.into())]);
    fields.push(("Data", Value::map(Kind::Any, entries)?));
    Value::record(fields)
}

//! The differences between two versions of a job, as the tree that the `nomad` command prints.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::http::merged;

/// The members whose own keys are a user's, and are written as `Env[KEY]`.
const MAPS: [&str; 6] = ["Env", "Meta", "CanaryMeta", "Header", "GetterOptions", "GetterHeaders"];

fn kind(old: &Value, new: &Value) -> &'static str {
    match (old.is_null(), new.is_null()) {
        _ if old == new => "None",
        (true, _) => "Added",
        (_, true) => "Deleted",
        _ => "Edited",
    }
}

/// The members of both, side by side. Items of lists are matched by their names where they have some.
fn paired<'a>(old: &'a Value, new: &'a Value) -> BTreeMap<(String, usize), [&'a Value; 2]> {
    let mut pairs = BTreeMap::new();
    for (side, value) in [old, new].into_iter().enumerate() {
        let name = |it: &'a Value| ["Name", "Label", "DestPath"].iter().find_map(|key| it[key].as_str());
        let members = value.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
        let items = value.as_array().into_iter().flatten().map(|it| (name(it).unwrap_or_default(), it));
        let mut repeats = BTreeMap::<&str, usize>::new();
        for (name, it) in members.chain(items) {
            let place = *repeats.entry(name).and_modify(|count| *count += 1).or_default();
            pairs.entry((name.into(), place)).or_insert([&Value::Null; 2])[side] = it;
        }
    }
    pairs
}

/// Adds each plain value under `name` that differs.
fn add_fields(fields: &mut Vec<Value>, name: &str, old: &Value, new: &Value) {
    let text = |it: &Value| match it {
        Value::Null | Value::Array(_) | Value::Object(_) => Value::Null,
        Value::String(text) if text.is_empty() => Value::Null,
        Value::String(_) => it.clone(),
        other => other.to_string().into(),
    };
    let (before, after) = (text(old), text(new));
    if before != after {
        let [was, is] = [&before, &after].map(|it| it.as_str().unwrap_or_default());
        fields.push(json!({"Type": kind(&before, &after), "Name": name, "Old": was, "New": is}));
    }
    for ((key, place), [old_item, new_item]) in paired(old, new) {
        let key = if old.is_array() || new.is_array() {
            if key.is_empty() { place.to_string() } else { key }
        } else {
            key
        };
        add_fields(fields, &format!("{name}[{key}]"), old_item, new_item);
    }
}

/// One block, without its member `apart`.
fn of_block(name: &str, old: &Value, new: &Value, apart: &str) -> Value {
    let (mut fields, mut objects) = (Vec::new(), Vec::new());
    for ((key, _), [old, new]) in
        paired(old, new).into_iter().filter(|(key, [old, new])| key.0 != apart && old != new)
    {
        let is_plain = name == "Config" || MAPS.contains(&&*key);
        if !is_plain && (old.is_object() || new.is_object()) {
            objects.push(of_block(&key, old, new, ""));
        } else if !is_plain && (old[0].is_object() || new[0].is_object()) {
            let changed = paired(old, new).into_values().filter(|[old, new]| old != new);
            objects.extend(changed.map(|[old, new]| of_block(key.trim_end_matches('s'), old, new, "")));
        } else {
            add_fields(&mut fields, &key, old, new);
        }
    }
    json!({"Type": kind(old, new), "Name": name, "Fields": fields, "Objects": objects})
}

/// Either may be null.
pub(super) fn of_job(old: &Value, new: &Value) -> Value {
    let groups = paired(&old["TaskGroups"], &new["TaskGroups"]).into_iter().map(|((name, _), [old, new])| {
        let tasks = paired(&old["Tasks"], &new["Tasks"]).into_iter();
        let tasks = tasks.map(|((name, _), [old, new])| of_block(&name, old, new, "Name"));
        merged(of_block(&name, old, new, "Tasks"), json!({"Tasks": Value::from_iter(tasks)}))
    });
    let id = if new.is_null() { &old["ID"] } else { &new["ID"] };
    merged(of_block("", old, new, "TaskGroups"), json!({"ID": id, "TaskGroups": Value::from_iter(groups)}))
}

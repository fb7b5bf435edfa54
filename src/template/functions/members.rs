//! What `.Name` means on each kind of value: a field, a key or a method.

use std::rc::Rc;

use super::{Call, Context, ok};
use crate::template::limits::Fallible;
use crate::template::value::{Kind, Map, Value};

/// Those of the scratch pad that change it.
pub(in crate::template) const WRITING_METHODS: [&str; 4] = ["Set", "SetX", "MapSet", "MapSetX"];

/// `receiver.path.last`, where only `last` gets arguments.
pub(in crate::template) fn follow(
    context: &mut Context,
    mut receiver: Value,
    path: &[&str],
    last: &str,
    arguments: &[Value],
) -> Fallible<Value> {
    if matches!(receiver, Value::Nil) && !context.fails_on_missing_key {
        return Ok(Value::Nil);
    }
    for (name, arguments) in path.iter().map(|name| (*name, &[][..])).chain([(last, arguments)]) {
        context.budget.step().and(context.budget.spend(name.len()))?;
        receiver = member(&mut Call { context, arguments }, &receiver, name)
            .map_err(|cause| format!(".{}: {cause}", name.chars().take(40).collect::<String>()))?;
        context.budget.spend(receiver.new_bytes()?)?;
    }
    Ok(receiver)
}

fn member(call: &mut Call, receiver: &Value, name: &str) -> Fallible<Value> {
    match (receiver, name, call.arguments) {
        (Value::Scratch, ..) => scratch(call, name),
        (Value::Unknown, ..) | (_, _, [Value::Unknown]) => Ok(Value::Unknown),
        (Value::List(list), "Contains", [wanted]) => {
            call.spend(receiver.bytes()).and(ok(list.items.contains(wanted)))
        }
        (_, _, [_, ..]) => Err(format!("{} has no such method", receiver.described())),
        (Value::Item(key, _), "Key", _) => ok(key),
        (Value::Item(_, text), "Value" | "String", _) => ok(text),
        (Value::Map(map), ..) => of_map(call, receiver, map, name),
        _ => Err(format!("{} has no such field", receiver.described())),
    }
}

fn of_map(call: &Call, receiver: &Value, map: &Map, name: &str) -> Fallible<Value> {
    let tuple =
        |(key, item): (&Rc<str>, &Value)| Value::record([("K", key.into()), ("V", item.clone().plain())]);
    match (&map.kind, name) {
        (Kind::Items(_), "Keys") => Value::list(map.entries.keys()),
        (Kind::Items(_), "Values") => Value::list(map.entries.values().map(|it| it.clone().plain())),
        (Kind::Items(_), "Tuples") => Value::try_list(map.entries.iter().map(tuple)),
        (Kind::Items(_), "ItemsMap") => {
            Value::map(Kind::Any, map.entries.iter().map(|(key, it)| (key.clone(), it.clone().plain())))
        }
        (Kind::Items(metadata), "Metadata") => ok(metadata),
        (Kind::Items(Value::Map(metadata)), "Parent") => {
            let fields = metadata.entries.iter().map(|(name, value)| (&**name, value.clone()));
            Value::record(fields.chain([("Items", receiver.clone())]))
        }
        _ if map.entries.contains_key(name) => Ok(map.get_or_zero(name)),
        (Kind::Record(_), _) => {
            let fields: Vec<&str> = map.entries.keys().map(|it| &**it).collect();
            Err(format!("no such field; there are {}", fields.join(", ")))
        }
        _ if call.context.fails_on_missing_key => Err("the map has no entry for this key".into()),
        _ => Ok(map.get_or_zero(name)),
    }
}

fn scratch(call: &mut Call, method: &str) -> Fallible<Value> {
    if call.arguments.iter().any(|it| matches!(it, Value::Unknown)) {
        call.context.reader.is_guessing |= WRITING_METHODS.contains(&method);
        return Ok(Value::Unknown);
    }
    let key = call.text_or_empty(0)?;
    let inner = if method.starts_with("MapSet") { call.text_or_empty(1)? } else { "" };
    let pad = &mut call.context.scratch;
    match (method, call.arguments) {
        ("Key", [_]) => return ok(pad.contains_key(key)),
        ("Get", [_]) => return Ok(pad.get(key).cloned().unwrap_or(Value::Nil)),
        ("MapValues", [_]) => {
            return match pad.get(key) {
                Some(Value::Map(map)) => Value::list(map.entries.values()),
                Some(_) => Err("what is stored there is not a map".into()),
                None => Value::list::<Value>([]),
            };
        }
        ("SetX", [_, _]) if pad.contains_key(key) => {}
        ("Set" | "SetX", [_, value]) => _ = pad.insert(key.into(), value.clone()),
        ("MapSet" | "MapSetX", [_, _, value]) => {
            let stored = pad.entry(key.into()).or_insert_with(|| Value::Map(Rc::new(Map::new(Kind::Any))));
            let bytes = stored.bytes();
            let map = match stored {
                Value::Map(map) if map.kind == Kind::Any => map,
                _ => return Err("what is stored there is not a map".into()),
            };
            if method == "MapSet" || !map.entries.contains_key(inner) {
                // It is copied if a variable holds it too.
                call.context.budget.spend(if Rc::strong_count(map) > 1 { bytes } else { 0 })?;
                Rc::make_mut(map).insert(inner.into(), value.clone())?;
            }
        }
        _ => return Err("the scratch pad has no such method, or it takes other arguments".into()),
    }
    ok("")
}

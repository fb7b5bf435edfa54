//! Functions on lists and maps, and for choosing between values.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Call, Function, MANY, ok};
use crate::template::format;
use crate::template::limits::{Fallible, ITEM_BYTES, check_depth};
use crate::template::value::{Kind, Map, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("scratch", 0..=0, |_| Ok(Value::Scratch)),
    Function("contains sprig_has", 2..=2, |call| ok(has(call, 1, call.any(0)?)?)),
    Function("in", 2..=2, |call| ok(has(call, 0, call.any(1)?)?)),
    Function("containsAll", 2..=2, |call| ok(!found(call)?.contains(&false))),
    Function("containsAny", 2..=2, |call| ok(found(call)?.contains(&true))),
    Function("containsNone", 2..=2, |call| ok(!found(call)?.contains(&true))),
    Function("containsNotAll", 2..=2, |call| ok(found(call)?.contains(&false))),
    Function("byTag", 1..=1, by_tag),
    Function("byMeta", 2..=2, by_meta),
    Function("byKey", 1..=1, by_key),
    Function("explode", 1..=1, |call| {
        exploded(call, call.list(0)?.iter().map(pair).collect::<Fallible<_>>()?, 1)
    }),
    Function("explodeMap", 1..=1, |call| {
        exploded(call, call.map(0)?.entries.iter().map(|(key, value)| (&**key, value)).collect(), 1)
    }),
    Function("mergeMap", 2..=2, |call| merged(call.map(0)?, call.map(1)?, |own| !own.is_true())),
    Function("mergeMapWithOverride", 2..=2, |call| merged(call.map(0)?, call.map(1)?, |_| true)),
    Function("sprig_default", 1..=2, |call| {
        ok(call.arguments.get(1).filter(|it| it.is_true()).unwrap_or(&call.arguments[0]))
    }),
    Function("sprig_empty", 1..=1, |call| ok(!call.arguments[0].is_true())),
    Function("sprig_coalesce", 0..=MANY, |call| Ok(or_nil(call.arguments.iter().find(|it| it.is_true())))),
    Function("sprig_ternary", 3..=3, |call| match call.arguments[2] {
        Value::Bool(holds) => ok(&call.arguments[usize::from(!holds)]),
        _ => call.wrong(2, "a boolean"),
    }),
    Function("sprig_list sprig_tuple", 0..=MANY, |call| Value::list(call.arguments)),
    Function("sprig_first", 1..=1, |call| Ok(or_nil(call.list(0)?.first()))),
    Function("sprig_last", 1..=1, |call| Ok(or_nil(call.list(0)?.last()))),
    Function("sprig_rest", 1..=1, |call| Value::list(call.list(0)?.iter().skip(1))),
    Function("sprig_initial", 1..=1, |call| Value::list(call.list(0)?.iter().rev().skip(1).rev())),
    Function("sprig_reverse", 1..=1, |call| Value::list(call.list(0)?.iter().rev())),
    Function("sprig_append sprig_push", 2..=2, |call| Value::list(call.list(0)?.iter().chain(call.rest(1)?))),
    Function("sprig_prepend", 2..=2, |call| Value::list(call.rest(1)?.iter().chain(call.list(0)?))),
    Function("sprig_concat", 0..=MANY, |call| {
        let lists: Fallible<Vec<_>> = (0..call.arguments.len()).map(|at| call.list(at)).collect();
        Value::list(lists?.into_iter().flatten())
    }),
    Function("sprig_compact", 1..=1, |call| Value::list(call.list(0)?.iter().filter(|it| it.is_true()))),
    Function("sprig_without", 1..=MANY, |call| {
        let (items, unwanted) = (call.list(0)?, call.rest(1)?);
        call.spend(call.arguments[0].bytes().saturating_mul(unwanted.len()))?;
        Value::list(items.iter().filter(|it| !unwanted.contains(it)))
    }),
    Function("sprig_uniq", 1..=1, |call| {
        let mut seen = std::collections::BTreeSet::new();
        let mut kept = Vec::new();
        for item in call.list(0)? {
            kept.extend(
                seen.insert((item.described(), format::printf("%#q", std::slice::from_ref(item))?))
                    .then_some(item),
            );
        }
        Value::list(kept)
    }),
    Function("sprig_toStrings", 1..=1, |call| Value::list(shown(call)?)),
    Function("sprig_sortAlpha", 1..=1, |call| {
        let mut texts = shown(call)?;
        texts.sort();
        Value::list(texts)
    }),
    Function("sprig_dict", 0..=MANY, |call| {
        let entry = |pair: &[Value]| Ok((format::show(&pair[0])?, pair.get(1).cloned().unwrap_or("".into())));
        Value::map(Kind::Any, call.rest(0)?.chunks(2).map(entry).collect::<Fallible<Vec<_>>>()?)
    }),
    Function("sprig_get", 2..=2, |call| {
        ok(call.map_unread(0)?.entries.get(call.text(1)?).unwrap_or(&"".into()))
    }),
    Function("sprig_hasKey", 2..=2, |call| ok(call.map_unread(0)?.entries.contains_key(call.text(1)?))),
    Function("sprig_keys", 1..=1, |call| Value::list(call.map(0)?.entries.keys())),
    Function("sprig_values", 1..=1, |call| Value::list(call.map(0)?.entries.values())),
];

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or(Value::Nil)
}

fn shown(call: &Call) -> Fallible<Vec<String>> {
    call.list(0)?.iter().map(format::show).collect()
}

/// Whether the list or text that is the argument `at` has `wanted` in it.
fn has(call: &Call, at: usize, wanted: &Value) -> Fallible<bool> {
    Ok(match (call.any(at)?, wanted.as_text()) {
        (Value::List(list), Some(text)) => list.items.iter().any(|it| it.as_text() == Some(text)),
        (Value::List(list), None) => list.items.contains(wanted),
        (Value::Text(text), Some(part)) => text.contains(part),
        _ => false,
    })
}

fn found(call: &Call) -> Fallible<Vec<bool>> {
    call.list(0)?.iter().map(|wanted| has(call, 1, wanted)).collect()
}

fn field<'a>(record: &'a Value, name: &str) -> Fallible<&'a Value> {
    let found = if let Value::Map(map) = record { map.entries.get(name) } else { None };
    found.ok_or_else(|| format!("an item of the list has no .{name}"))
}

fn pair(record: &Value) -> Fallible<(&str, &Value)> {
    Ok((field(record, "Key")?.as_text().unwrap_or_default(), field(record, "Value")?))
}

fn grouped(groups: BTreeMap<String, Vec<&Value>>) -> Fallible<Value> {
    let mut map = Map::new(Kind::Any);
    groups.into_iter().try_for_each(|(key, items)| map.insert(key.into(), Value::list(items)?))?;
    Ok(Value::Map(Rc::new(map)))
}

fn by_tag(call: &mut Call) -> Fallible<Value> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for service in call.list(0)? {
        if let Value::List(tags) = field(service, "Tags")? {
            for tag in &tags.items {
                groups.entry(format::show(tag)?).or_default().push(service);
            }
        }
    }
    grouped(groups)
}

fn by_meta(call: &mut Call) -> Fallible<Value> {
    let (keys, mut groups) = (call.name(0)?, BTreeMap::<_, Vec<_>>::new());
    for service in call.list(1)? {
        let meta = field(service, "ServiceMeta")?;
        let part = |key: &str| {
            let name = key.trim_end_matches("|int");
            let text = field(meta, name).ok().and_then(Value::as_text).filter(|it| !it.is_empty());
            call.spend(ITEM_BYTES + text.map_or(0, str::len))?;
            Ok(match text {
                _ if name != key => format!("{:05}", text.and_then(|it| it.parse().ok()).unwrap_or(0i64)),
                Some(text) => text.into(),
                None => format!("_no_{name}_"),
            })
        };
        let parts: Fallible<Vec<String>> = keys.split(',').map(part).collect();
        groups.entry(parts?.join("_")).or_default().push(service);
    }
    grouped(groups)
}

/// Groups pairs by their first folder, which their keys lose.
fn by_key(call: &mut Call) -> Fallible<Value> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in call.list(0)? {
        let (key, value) = pair(record)?;
        if let Some((folder, key)) = key.split_once('/') {
            let fields =
                [("Path", field(record, "Path")?.clone()), ("Key", key.into()), ("Value", value.clone())];
            groups.entry(folder).or_default().push((key, Value::record(fields)?));
        }
    }
    let groups = groups.into_iter().map(|(folder, pairs)| Ok((folder, Value::map(Kind::Any, pairs)?)));
    Value::map(Kind::Any, groups.collect::<Fallible<Vec<_>>>()?)
}

/// Nests maps at the slashes of the keys.
fn exploded(call: &Call, pairs: Vec<(&str, &Value)>, depth: usize) -> Fallible<Value> {
    check_depth(depth).and(call.spend(16 * ITEM_BYTES))?;
    let (mut map, mut folders) = (Map::new(Kind::Any), BTreeMap::<_, Vec<_>>::new());
    for (key, value) in pairs {
        call.spend(ITEM_BYTES)?;
        match key.split_once('/') {
            Some((folder, rest)) => folders.entry(folder).or_default().push((rest, value)),
            None => map.insert(key.into(), value.clone())?,
        }
    }
    for (folder, pairs) in folders {
        if map.entries.contains_key(folder) {
            return Err("a key is both a value and a folder".into());
        }
        map.insert(folder.into(), exploded(call, pairs, depth + 1)?)?;
    }
    Ok(Value::Map(Rc::new(map)))
}

/// Where both have a key and not both a map there, `yields` says whether `own`'s value gives way.
fn merged(own: &Map, other: &Map, yields: fn(&Value) -> bool) -> Fallible<Value> {
    let mut map = Map::new(Kind::Any);
    for (key, value) in own.entries.iter().chain(&other.entries) {
        let value = match (map.entries.get(key), value) {
            (Some(Value::Map(own)), Value::Map(other)) => merged(own, other, yields)?,
            (Some(own), _) if !yields(own) => continue,
            _ => value.clone(),
        };
        map.insert(key.clone(), value)?;
    }
    Ok(Value::Map(Rc::new(map)))
}

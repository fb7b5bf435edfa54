//! The functions of Go's own `text/template`, but for `and` and `or`.

use std::cmp::Ordering;
use std::fmt::Write;

use super::{Call, Function, MANY, ok, text};
use crate::template::format;
use crate::template::limits::Fallible;
use crate::template::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("not", 1..=1, |call| ok(!call.arguments[0].is_true())),
    Function("len", 1..=1, len),
    Function("index", 1..=MANY, index),
    Function("slice", 1..=3, slice),
    Function("eq", 2..=MANY, |call| is_among(call).map(Value::Bool)),
    Function("ne", 2..=2, |call| ok(!is_among(call)?)),
    Function("lt", 2..=2, |call| ok(order(call)?.is_some_and(Ordering::is_lt))),
    Function("le", 2..=2, |call| ok(order(call)?.is_some_and(Ordering::is_le))),
    Function("gt", 2..=2, |call| ok(order(call)?.is_none_or(Ordering::is_gt))),
    Function("ge", 2..=2, |call| ok(order(call)?.is_none_or(Ordering::is_ge))),
    Function("print", 0..=MANY, |call| ok(format::print(call.rest(0)?)?)),
    Function("println", 0..=MANY, |call| ok(text::joined(call.rest(0)?, " ")? + "\n")),
    Function("printf", 1..=MANY, |call| ok(format::printf(call.text(0)?, call.rest(1)?)?)),
    Function("html", 0..=MANY, |call| escaped(call, html)),
    Function("js", 0..=MANY, |call| escaped(call, js)),
    Function("urlquery", 0..=MANY, |call| escaped(call, query)),
];

fn len(call: &mut Call) -> Fallible<Value> {
    match &call.arguments[0] {
        Value::Text(text) => ok(text.len()),
        Value::List(list) => ok(list.items.len()),
        Value::Map(map) if !map.is_record() => ok(map.entries.len()),
        _ => call.wrong(0, "text, a list or a map"),
    }
}

const OUT_OF_RANGE: &str = "index out of range";

fn index(call: &mut Call) -> Fallible<Value> {
    if matches!(call.arguments[0], Value::Nil) {
        return call.wrong(0, "text, a list or a map");
    }
    (1..call.arguments.len()).try_fold(call.arguments[0].clone(), |within, at| match within.plain() {
        Value::Text(text) => ok(i64::from(*text.as_bytes().get(call.count(at)?).ok_or(OUT_OF_RANGE)?)),
        Value::List(list) => ok(list.items.get(call.count(at)?).ok_or(OUT_OF_RANGE)?),
        Value::Map(map) if !map.is_record() => Ok(map.get_or_zero(call.text(at)?)),
        other => Err(format!("cannot index {}", other.described())),
    })
}

fn slice(call: &mut Call) -> Fallible<Value> {
    let bound = |at, default| if at < call.arguments.len() { call.count(at) } else { Ok(default) };
    let range = |length| Ok::<_, String>(bound(1, 0)?..bound(2, length)?);
    match &call.arguments[0] {
        Value::Text(text) => {
            ok(text.get(range(text.len())?).ok_or("index out of range, or within a character")?)
        }
        Value::List(list) => Value::list(list.items.get(range(list.items.len())?).ok_or(OUT_OF_RANGE)?),
        _ => call.wrong(0, "text or a list"),
    }
}

fn incomparable<T>(left: &Value, right: &Value) -> Fallible<T> {
    Err(format!("cannot compare {} with {}", left.described(), right.described()))
}

/// Whether the first argument equals one of the others.
fn is_among(call: &Call) -> Fallible<bool> {
    let left = &call.arguments[0];
    for right in &call.arguments[1..] {
        let is_equal = match (left, right) {
            (Value::Nil, _) | (_, Value::Nil) | (Value::Bool(_), Value::Bool(_)) => left == right,
            _ => compare(call, left, right)? == Some(Ordering::Equal),
        };
        if is_equal {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(call: &Call) -> Fallible<Option<Ordering>> {
    compare(call, &call.arguments[0], &call.arguments[1])
}

fn compare(call: &Call, left: &Value, right: &Value) -> Fallible<Option<Ordering>> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Ok(left.partial_cmp(right)),
        (Value::Float(left), Value::Float(right)) => Ok(left.partial_cmp(right)),
        (Value::Text(left), Value::Text(right)) => {
            call.spend(left.len().min(right.len())).map(|()| left.partial_cmp(right))
        }
        _ => incomparable(left, right),
    }
}

fn escaped(call: &Call, escape: fn(&mut String, char) -> std::fmt::Result) -> Fallible<Value> {
    let printable = |it: &Value| if matches!(it, Value::Nil) { "<no value>".into() } else { it.clone() };
    let text = format::print(&call.rest(0)?.iter().map(printable).collect::<Vec<_>>())?;
    let mut output = String::with_capacity(text.len());
    _ = text.chars().try_for_each(|character| escape(&mut output, character));
    ok(output)
}

fn html(output: &mut String, character: char) -> std::fmt::Result {
    output.write_str(match character {
        '"' => "&#34;",
        '\'' => "&#39;",
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        '\0' => "\u{fffd}",
        _ => return output.write_char(character),
    })
}

fn js(output: &mut String, character: char) -> std::fmt::Result {
    match character {
        '\\' | '\'' | '"' => write!(output, "\\{character}"),
        '\x7f' => output.write_char(character),
        _ if format::is_printable(character) && !"<>&=".contains(character) => output.write_char(character),
        _ => write!(output, "\\u{:04X}", u32::from(character)),
    }
}

fn query(output: &mut String, character: char) -> std::fmt::Result {
    match character {
        ' ' => output.write_char('+'),
        _ if character.is_ascii_alphanumeric() || "-_.~".contains(character) => output.write_char(character),
        _ => character.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| write!(output, "%{byte:02X}")),
    }
}

//! JSON, YAML, TOML, base64 and hashes.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, STANDARD, URL_SAFE};
use serde_json::Value as Json;
use sha2::{Digest, Sha256, Sha512};

use super::{Call, Function, ok};
use crate::template::format;
use crate::template::limits::{Fallible, ITEM_BYTES, check_depth, check_text};
use crate::template::value::{Kind, Map, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("toJSON sprig_toJson sprig_mustToJson", 1..=1, |call| ok(for_html(&json(call.any(0)?, None)?))),
    Function("toJSONPretty sprig_toPrettyJson", 1..=1, |call| ok(for_html(&json(call.any(0)?, Some(0))?))),
    Function("toUnescapedJSON sprig_toRawJson", 1..=1, |call| ok(json(call.any(0)?, None)?)),
    Function("toUnescapedJSONPretty", 1..=1, |call| ok(json(call.any(0)?, Some(0))?)),
    Function("parseJSON sprig_fromJson sprig_mustFromJson", 1..=1, parse_json),
    Function("toYAML", 1..=1, |call| {
        let mut output = String::new();
        write_yaml(&mut output, call.any(0)?, 0).and_then(|()| ok(output))
    }),
    Function("toTOML", 1..=1, |call| {
        let mut output = String::new();
        write_toml(&mut output, call.map(0)?, "").and_then(|()| ok(output.trim()))
    }),
    Function("base64Encode sprig_b64enc", 1..=1, |call| ok(STANDARD.encode(call.text(0)?))),
    Function("base64URLEncode", 1..=1, |call| ok(URL_SAFE.encode(call.text(0)?))),
    Function("base64Decode sprig_b64dec", 1..=1, |call| decoded(call, &STANDARD)),
    Function("base64URLDecode", 1..=1, |call| decoded(call, &URL_SAFE)),
    Function("md5sum", 1..=1, digest::<md5::Md5>),
    Function("sprig_sha1sum", 1..=1, digest::<sha1::Sha1>),
    Function("sha256Hex sprig_sha256sum", 1..=1, digest::<Sha256>),
    Function("hmacSHA256Hex", 2..=2, hmac),
    Function("sprig_sha512sum", 1..=1, digest::<Sha512>),
];

fn digest<D: Digest>(call: &mut Call) -> Fallible<Value> {
    ok(hex::encode(D::digest(call.text(0)?)))
}

fn hmac(call: &mut Call) -> Fallible<Value> {
    let (message, key) = (call.text(0)?, call.text(1)?);
    let mut block = if key.len() > 64 { Sha256::digest(key).to_vec() } else { key.into() };
    block.resize(64, 0);
    let keyed = |pad: u8| Sha256::new().chain_update(Vec::from_iter(block.iter().map(|byte| byte ^ pad)));
    ok(hex::encode(keyed(0x5c).chain_update(keyed(0x36).chain_update(message).finalize()).finalize()))
}

fn decoded(call: &Call, alphabet: &GeneralPurpose) -> Fallible<Value> {
    let bytes =
        alphabet.decode(call.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "the text is not base64")?;
    ok(String::from_utf8(bytes).map_err(|_| "what it encodes is not UTF-8 text")?)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    /// As Go reads JSON by default.
    Floats,
    AsWritten,
}

pub(super) fn from_json(json: &Json, numbers: Numbers, depth: usize) -> Fallible<Value> {
    check_depth(depth)?;
    match json {
        Json::Null => Ok(Value::Nil),
        Json::Bool(it) => ok(*it),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if numbers == Numbers::AsWritten => ok(whole),
            _ => ok(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => ok(text),
        Json::Array(items) => Value::try_list(items.iter().map(|it| from_json(it, numbers, depth + 1))),
        Json::Object(fields) => {
            let mut map = Map::new(Kind::Any);
            for (key, json) in fields {
                map.insert(key.as_str().into(), from_json(json, numbers, depth + 1)?)?;
            }
            Ok(Value::Map(map.into()))
        }
    }
}

fn parse_json(call: &mut Call) -> Fallible<Value> {
    let text = call.text(0)?.trim_start_matches('\u{feff}');
    // A map takes much more room than its text.
    call.spend(ITEM_BYTES * (text.matches([',', '[']).count() + 16 * text.matches('{').count()))?;
    let json = serde_json::from_str(if text.is_empty() { "{}" } else { text });
    let json = json.map_err(|error| format!("the text is not JSON, from its line {}", error.line()))?;
    from_json(&json, Numbers::Floats, 0)
}

fn for_html(json: &str) -> String {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

fn quoted(text: &str) -> String {
    Json::from(text).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

/// With a `level`, it is indented.
fn json(value: &Value, level: Option<usize>) -> Fallible<String> {
    let mut output = String::new();
    write_json(&mut output, value, level).map(|()| output)
}

fn write_json(output: &mut String, value: &Value, level: Option<usize>) -> Fallible<()> {
    let (brackets, entries): (_, Vec<(Option<&str>, &Value)>) = match value {
        Value::List(list) => (['[', ']'], list.items.iter().map(|it| (None, it)).collect()),
        Value::Map(map) => (['{', '}'], map.entries.iter().map(|(key, it)| (Some(&**key), it)).collect()),
        scalar => return json_scalar(scalar).map(|text| output.push_str(&text)),
    };
    let line = |level: Option<usize>| level.map_or(String::new(), |it| format!("\n{}", "  ".repeat(it)));
    let inner = level.map(|it| it + 1);
    output.push(brackets[0]);
    for (at, (key, item)) in entries.iter().enumerate() {
        output.extend([if at > 0 { "," } else { "" }, &line(inner)]);
        if let Some(key) = key {
            output.extend([quoted(key).as_str(), if level.is_some() { ": " } else { ":" }]);
        }
        write_json(output, item, inner).and_then(|()| check_text(output.len()))?;
    }
    output.push_str(&line(level.filter(|_| !entries.is_empty())));
    output.push(brackets[1]);
    Ok(())
}

fn json_scalar(value: &Value) -> Fallible<String> {
    match value {
        Value::Text(text) | Value::Item(_, text) => Ok(quoted(text)),
        Value::Float(it) if !it.is_finite() => Err("JSON has no infinity and no NaN".into()),
        Value::Float(it) if it.abs() >= 1e21 => Ok(format!("{it:e}").replace('e', "e+")),
        Value::Float(it) if it.abs() < 1e-6 && *it != 0.0 => Ok(format!("{it:e}")),
        Value::Float(it) => Ok(it.to_string()),
        Value::Bool(_) | Value::Int(_) => format::show(value),
        _ => Ok("null".into()),
    }
}

/// A JSON string that YAML and TOML read alike: they allow fewer control characters.
fn strictly_quoted(text: &str) -> String {
    quoted(text).chars().fold(String::new(), |mut output, it| {
        let is_escaped = it.is_control() || matches!(it, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        _ = if is_escaped { write!(output, "\\u{:04x}", u32::from(it)) } else { output.write_char(it) };
        output
    })
}

/// It is bare only if no version of YAML can read it as anything but this text.
fn yaml_text(text: &str) -> String {
    let words = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_bare = text.starts_with(|it: char| it.is_alphabetic() || it == '/' || it == '_')
        && text.chars().all(|it| it.is_alphanumeric() || " _-./:@=+".contains(it))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_bare { text.into() } else { strictly_quoted(text) }
}

/// Its first line goes on where `output` ends, and the others start at `margin`.
fn write_yaml(output: &mut String, value: &Value, margin: usize) -> Fallible<()> {
    let line = |margin| format!("\n{}", " ".repeat(margin));
    match value {
        Value::List(list) if value.is_true() => {
            for (at, item) in list.items.iter().enumerate() {
                output.extend([if at > 0 { line(margin) } else { String::new() }, "- ".into()]);
                write_yaml(output, item, margin + 2)?;
            }
        }
        Value::Map(map) if value.is_true() => {
            for (at, (key, item)) in map.entries.iter().enumerate() {
                let inner = margin + if matches!(item, Value::Map(_)) { 2 } else { 0 };
                let is_nested = matches!(item, Value::List(_) | Value::Map(_)) && item.is_true();
                output.extend([
                    if at > 0 { line(margin) } else { String::new() },
                    yaml_text(key),
                    ":".into(),
                ]);
                output.push_str(&if is_nested { line(inner) } else { " ".into() });
                write_yaml(output, item, inner)?;
            }
        }
        Value::Text(text) | Value::Item(_, text) => output.push_str(&yaml_text(text)),
        other => write_json(output, other, None)?,
    }
    check_text(output.len())
}

fn toml_key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    if is_bare { key.into() } else { strictly_quoted(key) }
}

fn write_toml(output: &mut String, table: &Map, prefix: &str) -> Fallible<()> {
    for (key, value) in table.entries.iter().filter(|(_, it)| !matches!(it, Value::Map(_) | Value::Nil)) {
        output.extend([&toml_key(key), " = "]);
        write_toml_inline(output, value)?;
        output.push('\n');
    }
    for (key, value) in &table.entries {
        if let Value::Map(inner) = value {
            let name = [prefix, &toml_key(key)].concat();
            output.extend(["\n[", &name, "]\n"]);
            check_text(output.len()).and_then(|()| write_toml(output, inner, &(name + ".")))?;
        }
    }
    Ok(())
}

fn write_toml_inline(output: &mut String, value: &Value) -> Fallible<()> {
    match value {
        Value::List(list) => {
            output.push('[');
            for (at, item) in list.items.iter().enumerate() {
                output.push_str(if at > 0 { ", " } else { "" });
                write_toml_inline(output, item)?;
            }
            output.push(']');
        }
        Value::Map(map) => {
            output.push('{');
            for (at, (key, item)) in map.entries.iter().enumerate() {
                output.extend([if at > 0 { ", " } else { "" }, &toml_key(key), " = "]);
                write_toml_inline(output, item)?;
            }
            output.push('}');
        }
        Value::Text(text) | Value::Item(_, text) => output.push_str(&strictly_quoted(text)),
        Value::Float(it) if it.is_finite() => output.push_str(&format!("{it:?}")),
        Value::Bool(_) | Value::Int(_) => output.push_str(&format::show(value)?),
        _ => return Err("TOML has no nil, and a number must be finite".into()),
    }
    check_text(output.len())
}

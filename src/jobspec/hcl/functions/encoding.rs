//! Functions that encode, decode and read files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Answer, Call, Function};
use crate::jobspec::hcl::value::Value;
use crate::jobspec::{MAX_FILE_BYTES, json};
use crate::model::text::quoted;

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1, 1, |call| {
        let encoded = call[0].text()?.replace(['\r', '\n'], "");
        utf8(BASE64_STANDARD.decode(encoded).map_err(|_| "this is not base64")?)
    }),
    ("base64encode", 1, 1, |call| Ok(BASE64_STANDARD.encode(call[0].text()?.as_bytes()).into())),
    ("basename", 1, 1, |call| Ok(split_path(call[0].text()?.trim_end_matches('/')).1.into())),
    ("dirname", 1, 1, |call| Ok(split_path(&call[0].text()?).0.into())),
    ("file", 1, 1, |call| utf8(read(call)?)),
    ("filebase64", 1, 1, |call| Ok(BASE64_STANDARD.encode(read(call)?).into())),
    ("fileexists", 1, 1, |call| {
        call.reserve(1, FILE_COST)?;
        let contents = source(call)?(&call[0].text()?);
        call.reserve(1, contents.as_ref().map_or(0, Vec::len))?;
        Ok(contents.is_ok().into())
    }),
    ("jsondecode", 1, 1, |call| {
        let text = call[0].text()?;
        call.reserve(text.len(), 16)?;
        json::parse::<serde_json::Value>(&text).map(Value::from).map_err(|fault| fault.message)
    }),
    ("jsonencode", 1, 1, |call| Ok(json(&call[0]).into())),
    ("urlencode", 1, 1, |call| Ok(url_encode(&call[0].text()?).into())),
];

/// What asking the host for a file counts for, so that a loop cannot do it without end.
const FILE_COST: usize = 8 << 10;

/// JSON as Go writes it, which escapes what HTML would notice.
pub(super) fn json(value: &Value) -> String {
    escape(&value.to_json().to_string(), |c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'))
}

/// Writes the chosen characters as `\uXXXX`.
pub(super) fn escape(text: &str, is_chosen: fn(char) -> bool) -> String {
    let mut output = String::new();
    for character in text.chars() {
        if is_chosen(character) {
            output += &format!("\\u{:04x}", u32::from(character));
        } else {
            output.push(character);
        }
    }
    output
}

/// As Go escapes a query's value.
fn url_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string().replace("%20", "+")
}

fn split_path(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => (".", path),
    }
}

fn utf8(bytes: Vec<u8>) -> Answer {
    String::from_utf8(bytes).map(Value::from).map_err(|_| "the contents are not UTF-8 text".into())
}

fn source<'a>(call: &Call<'a>) -> Answer<&'a crate::jobspec::FileSource> {
    call.host.files.ok_or_else(|| "the host has named no folder that this job may read files from".into())
}

fn read(call: &Call) -> Answer<Vec<u8>> {
    call.reserve(1, FILE_COST)?;
    let path = call[0].text()?;
    let contents = source(call)?(&path).map_err(|cause| format!("{}: {cause}", quoted(&path)))?;
    call.reserve(1, contents.len())?;
    if contents.len() > MAX_FILE_BYTES {
        return Err(format!("{} is larger than the limit of {} MiB", quoted(&path), MAX_FILE_BYTES >> 20));
    }
    Ok(contents)
}

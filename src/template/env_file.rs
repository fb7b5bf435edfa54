//! Reads the `KEY=value` lines of a template with `env`.

use std::collections::BTreeMap;

use super::limits::Fallible;
use super::literal;

/// The variables of a rendered file. An error quotes nothing of it.
pub(crate) fn parse_env(text: &str) -> Result<BTreeMap<String, String>, String> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).split(end).map(str::trim).zip(1..);
    let said = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let failed = |number, cause| format!("line {number} of the rendered file is not KEY=value: {cause}");
    said.map(|(line, number)| pair(line).map_err(|cause| failed(number, cause))).collect()
}

fn pair(line: &str) -> Fallible<(String, String)> {
    let (key, rest) =
        line.split_once('=').ok_or("it has no =; give a value of several lines through toJSON")?;
    let key = key.trim_end();
    let key =
        key.strip_prefix("export").filter(|it| it.starts_with([' ', '\t'])).map_or(key, str::trim_start);
    let is_of_key = |it: char| it.is_ascii_alphanumeric() || "_./-".contains(it);
    if !key.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') || !key.chars().all(is_of_key) {
        return Err("a name starts with a letter or _, and has only letters, digits and _ . / -".into());
    }
    let value = value(rest.trim_start())?;
    if value.contains('\0') { Err("a value cannot have a NUL".into()) } else { Ok((key.into(), value)) }
}

/// Bare and quoted parts in any order, up to a comment.
fn value(mut rest: &str) -> Fallible<String> {
    let mut value = String::new();
    loop {
        let (bare, marked) = rest.split_at(rest.find(['#', '"', '\'']).unwrap_or(rest.len()));
        let (part, after) = match marked.chars().next() {
            Some('\'') => {
                let (part, after) = marked[1..].split_once('\'').ok_or("a single quote is not closed")?;
                (part.into(), after)
            }
            Some('"') => double_quoted(&marked[1..])?,
            _ => return Ok(value + bare.trim_end()),
        };
        value.extend([bare, &part]);
        rest = after;
    }
}

/// The text up to the closing quote, with JSON's escapes, and what follows.
fn double_quoted(text: &str) -> Fallible<(String, &str)> {
    let length = literal::quoted_length(text, '"').ok_or("a double quote is not closed")?;
    // JSON wants these escaped, and people type them as they are.
    let json = format!("\"{}\"", text[..length].replace('\t', "\\t"));
    let part = serde_json::from_str(&json)
        .map_err(|_| "within double quotes, only JSON's escapes are understood")?;
    Ok((part, &text[length + 1..]))
}

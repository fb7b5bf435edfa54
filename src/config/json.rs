//! Reading JSON, with errors that name the key and never quote a misplaced value.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Error, Result, size};

const LONGEST_BYTES: usize = 32 << 20;
/// The longest word that is taken for a misspelt choice.
const LONGEST_CHOICE: usize = 20;

/// Reads `text`. An error starts with `document`.
pub(crate) fn from_text<T: DeserializeOwned>(document: &str, text: &str) -> Result<T> {
    if text.len() > LONGEST_BYTES {
        return Err(size::too_large(document, LONGEST_BYTES));
    }
    let mut reader = serde_json::Deserializer::from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    let value =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| explain(document, "", &error))?;
    reader.end().map_err(|error| Error::Invalid(format!("{document}: {error}")))?;
    Ok(value)
}

/// Reads the part of `document` at `path`.
pub(crate) fn from_value<T: DeserializeOwned>(document: &str, path: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| explain(document, path, &error))
}

fn explain(document: &str, outer: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
    let mut cause = error.inner().to_string();
    if cause.starts_with("recursion limit") {
        return Error::Limit(format!("{document}: nesting is deeper than the limit of 127 levels"));
    }
    let inner = error.path().to_string();
    let path = [outer, inner.trim_matches(['.', '?'])].join(".");
    // The value may be a secret.
    if let Some((_, expected)) =
        cause.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "))
    {
        let (kind, place) = expected.split_at(expected.find(" at line ").unwrap_or(expected.len()));
        let kind = match kind {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0",
            "i32" | "i64" => "a whole number",
            kind => kind,
        };
        cause = format!("expected {kind}{place}");
    }
    if let Some((given, expected)) =
        cause.strip_prefix("unknown variant `").and_then(|rest| rest.rsplit_once("`, expected "))
        && (given.len() > LONGEST_CHOICE || given.contains(|c: char| !c.is_alphabetic() && !"_-".contains(c)))
    {
        cause = format!("unknown variant, expected {expected}");
    }
    Error::Invalid(match path.trim_matches('.') {
        "" => format!("{document}: {cause}"),
        path => format!("{document}: {path}: {cause}"),
    })
}

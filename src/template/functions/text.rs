//! Functions on text. What is piped into a function is its last argument.

use super::{Call, Function, MANY, ok};
use crate::template::format;
use crate::template::limits::{Fallible, check_text};
use crate::template::value::{Kind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("toLower sprig_lower", 1..=1, |call| ok(call.text(0)?.chars().map(lower).collect::<String>())),
    Function("toUpper sprig_upper", 1..=1, |call| ok(call.text(0)?.chars().map(upper).collect::<String>())),
    Function("toTitle", 1..=1, |call| ok(title_by_unicode(call.text(0)?))),
    Function("sprig_title", 1..=1, |call| ok(title(call.text(0)?))),
    Function("trimSpace sprig_trim", 1..=1, |call| ok(call.text(0)?.trim())),
    Function("trim sprig_trimAll", 2..=2, |call| {
        let (set, text) = (call.text(0)?, call.text(1)?);
        call.spend(set.len().saturating_mul(text.len()) / 16)?;
        ok(text.trim_matches(|it| set.contains(it)))
    }),
    Function("trimPrefix sprig_trimPrefix", 2..=2, |call| {
        let text = call.text(1)?;
        ok(text.strip_prefix(call.text(0)?).unwrap_or(text))
    }),
    Function("trimSuffix sprig_trimSuffix", 2..=2, |call| {
        let text = call.text(1)?;
        ok(text.strip_suffix(call.text(0)?).unwrap_or(text))
    }),
    Function("replaceAll sprig_replace", 3..=3, |call| {
        ok(replaced(call.text(2)?, call.text(0)?, call.text(1)?)?)
    }),
    Function("split", 2..=2, |call| match call.text(1)?.trim() {
        "" => Value::list::<Value>([]),
        text => Value::list(split(text, call.text(0)?)),
    }),
    Function("splitToMap", 3..=3, |call| {
        let (between, within) = (call.text(0)?, call.text(1)?);
        let pairs = split(call.text(2)?.trim(), between).filter_map(|it| it.split_once(within));
        Value::map(Kind::Texts, pairs.map(|(key, text)| (key, text.into())))
    }),
    Function("join sprig_join", 2..=2, |call| match call.any(1)? {
        Value::List(_) | Value::Nil => ok(joined(call.list(1)?, call.text(0)?)?),
        _ => ok(call.shown(1)?),
    }),
    Function("indent", 2..=2, indent),
    Function("sprig_indent", 2..=2, |call| ok(indent_all(call)?)),
    Function("sprig_nindent", 2..=2, |call| ok(format!("\n{}", indent_all(call)?))),
    Function("sprig_splitList", 2..=2, |call| Value::list(split(call.text(1)?, call.text(0)?))),
    Function("sprig_split", 2..=2, |call| {
        let parts = split(call.text(1)?, call.text(0)?).enumerate();
        Value::map(Kind::Texts, parts.map(|(at, part)| (format!("_{at}"), part.into())))
    }),
    Function("sprig_contains", 2..=2, |call| ok(call.text(1)?.contains(call.text(0)?))),
    Function("sprig_hasPrefix", 2..=2, |call| ok(call.text(1)?.starts_with(call.text(0)?))),
    Function("sprig_hasSuffix", 2..=2, |call| ok(call.text(1)?.ends_with(call.text(0)?))),
    Function("sprig_repeat", 2..=2, |call| ok(repeated(call.text(1)?, call.count(0)?)?)),
    Function("sprig_nospace", 1..=1, |call| ok(call.text(0)?.split_whitespace().collect::<String>())),
    Function("sprig_trunc", 2..=2, |call| {
        let (count, text) = (call.int(0)?, call.text(1)?);
        let kept = count.unsigned_abs().min(text.len() as u64) as usize;
        ok(text.get(if count < 0 { text.len() - kept..text.len() } else { 0..kept }).ok_or(BAD_CUT)?)
    }),
    Function("sprig_substr", 3..=3, |call| {
        let text = call.text(2)?;
        let end = call.int(1)?.try_into().unwrap_or(usize::MAX).min(text.len());
        ok(text.get(call.int(0)?.try_into().unwrap_or(0)..end).ok_or(BAD_CUT)?)
    }),
    Function("sprig_toString", 1..=1, |call| ok(call.shown(0)?)),
    Function("sprig_cat", 0..=MANY, |call| each(call, Ok)),
    Function("sprig_quote", 0..=MANY, |call| each(call, |text| format::printf("%q", &[text.into()]))),
    Function("sprig_squote", 0..=MANY, |call| each(call, |text| Ok(format!("'{text}'")))),
    Function("sprig_base", 1..=1, |call| match call.text(0)? {
        "" => ok("."),
        path => ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or("/")),
    }),
    Function("sprig_fail", 1..=1, |_| Err("the template gave up".into())),
];

const BAD_CUT: &str = "the cut is out of range, or within a character";

/// Go changes the case of one character to one character.
fn upper(character: char) -> char {
    let mut all = character.to_uppercase();
    if all.len() == 1 { all.next() } else { None }.unwrap_or(character)
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn title(text: &str) -> String {
    let parts_words =
        |it: char| if it.is_ascii() { !it.is_alphanumeric() && it != '_' } else { it.is_whitespace() };
    let pairs = [' '].into_iter().chain(text.chars()).zip(text.chars());
    pairs.map(|(before, it)| if parts_words(before) { upper(it) } else { it }).collect()
}

/// A word starts at its first letter, and goes on over one apostrophe, dot or colon.
fn title_by_unicode(text: &str) -> String {
    let (mut is_in_word, mut is_after_mark) = (false, false);
    let change = |character: char| {
        let (is_mark, starts_word) = ("'’.:".contains(character), !is_in_word);
        let goes_on = character.is_numeric() || character == '_' || is_mark && !is_after_mark;
        (is_in_word, is_after_mark) = (character.is_alphabetic() || is_in_word && goes_on, is_mark);
        if starts_word { upper(character) } else { character }
    };
    text.chars().map(change).collect()
}

/// An empty separator gives the characters.
fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(separator).filter(move |part| !part.is_empty() || !separator.is_empty())
}

pub(super) fn joined(values: &[Value], separator: &str) -> Fallible<String> {
    let mut output = String::new();
    for (at, value) in values.iter().enumerate() {
        output.extend([if at > 0 { separator } else { "" }, &format::show(value)?]);
        check_text(output.len())?;
    }
    Ok(output)
}

/// The arguments that are not nil, each printed and changed, with spaces between.
fn each(call: &Call, change: fn(String) -> Fallible<String>) -> Fallible<Value> {
    let present = call.rest(0)?.iter().filter(|it| **it != Value::Nil);
    let changed: Fallible<Vec<Value>> = present.map(|it| ok(change(format::show(it)?)?)).collect();
    ok(joined(&changed?, " ")?)
}

fn replaced(text: &str, old: &str, new: &str) -> Fallible<String> {
    check_text(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

fn repeated(text: &str, count: usize) -> Fallible<String> {
    check_text(text.len().saturating_mul(count)).map(|()| text.repeat(count))
}

/// It leaves empty lines empty.
fn indent(call: &mut Call) -> Fallible<Value> {
    let (margin, mut output) = (margin(call)?, String::new());
    for line in call.text(1)?.split_inclusive('\n') {
        output.extend([if line == "\n" { "" } else { &margin }, line]);
        check_text(output.len())?;
    }
    ok(output)
}

fn indent_all(call: &Call) -> Fallible<String> {
    let margin = margin(call)?;
    replaced(call.text(1)?, "\n", &format!("\n{margin}")).map(|text| margin + &text)
}

fn margin(call: &Call) -> Fallible<String> {
    let width = call.count(0)?;
    call.spend(width).and_then(|()| repeated(" ", width))
}

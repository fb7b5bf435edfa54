//! Regular expressions, in Go's dialect.

use std::rc::Rc;

use regex::{Captures, Regex, RegexBuilder};

use super::{Call, Function, ok};
use crate::template::limits::{Fallible, check_text};
use crate::template::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("regexMatch sprig_regexMatch", 2..=2, |call| ok(first(call)?.is_some())),
    Function("regexReplaceAll", 3..=3, |call| replaced(call, call.text(2)?, call.text(1)?)),
    Function("sprig_regexReplaceAll", 3..=3, |call| replaced(call, call.text(1)?, call.text(2)?)),
    Function("sprig_regexReplaceAllLiteral", 3..=3, |call| {
        replaced(call, call.text(1)?, &call.text(2)?.replace('$', "$$"))
    }),
    Function("sprig_regexFind", 2..=2, |call| ok(first(call)?.unwrap_or_default())),
    Function("sprig_regexFindAll", 3..=3, |call| {
        let (most, mut found) = (call.int(2)?.try_into().unwrap_or(usize::MAX), Vec::new());
        each_match(call, call.text(1)?, |groups| {
            found.extend((found.len() < most).then(|| Value::from(&groups[0])));
            Ok(())
        })?;
        Value::list(found)
    }),
];

pub(super) struct Pattern {
    regex: Regex,
    /// What a search may cost for each byte of the text, which grows with the compiled size.
    cost: usize,
}

/// In Go `\d`, `\w`, `\s` and `\b` know only ASCII, `\Q` quotes, and a class has no classes or operators in it.
fn translated(mut rest: &str) -> String {
    let (mut output, mut class_start) = (String::new(), None);
    while let Some(first) = rest.chars().next() {
        let second = rest[first.len_utf8()..].chars().next().filter(|_| first == '\\');
        let (mut token, mut after) = rest.split_at(first.len_utf8() + second.map_or(0, char::len_utf8));
        let is_in_class = class_start.is_some();
        let named_class =
            || rest.bytes().take(12).position(|it| it == b']').filter(|_| rest.starts_with("[:"));
        let is_count =
            || after.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',').starts_with('}');
        match token {
            r"\d" => token = "[0-9]",
            r"\D" => token = "[^0-9]",
            r"\w" => token = "[0-9A-Za-z_]",
            r"\W" => token = "[^0-9A-Za-z_]",
            r"\s" => token = r"[\t\n\f\r ]",
            r"\S" => token = r"[^\t\n\f\r ]",
            r"\b" => token = r"(?-u:\b)",
            r"\B" => token = r"(?-u:\B)",
            r"\<" | r"\>" => token = &token[1..],
            r"\Q" => {
                let (literal, rest) = after.split_once(r"\E").unwrap_or((after, ""));
                output.push_str(&regex::escape(literal));
                (token, after) = ("", rest);
            }
            r"\p" | r"\P" | r"\x" if after.starts_with('{') => (token, after) = rest.split_at(3),
            "[" if is_in_class => {
                (token, after) = named_class().map_or((r"\[", after), |at| rest.split_at(at + 1))
            }
            "[" => class_start = Some(output.len() + 1 + usize::from(after.starts_with('^'))),
            "]" if class_start != Some(output.len()) => class_start = None,
            "&" | "~" if is_in_class => output.push('\\'),
            "{" if !after.starts_with(|it: char| it.is_ascii_digit()) || !is_count() => output.push('\\'),
            _ => {}
        }
        output.push_str(token);
        rest = after;
    }
    output
}

fn pattern(call: &mut Call) -> Fallible<Rc<Pattern>> {
    let written = call.text(0)?;
    if let Some(pattern) = call.context.patterns.get(written) {
        return Ok(pattern.clone());
    }
    if written.len() > 4096 {
        return Err("the pattern is over the limit of 4096 bytes".into());
    }
    let source = translated(written);
    for bytes in [8 << 10, 64 << 10, 512 << 10] {
        call.spend(8 * bytes + 1024 * source.len())?;
        match RegexBuilder::new(&source).size_limit(bytes).dfa_size_limit(4 * bytes).nest_limit(20).build() {
            Ok(regex) if regex.captures_len() > 33 => break,
            Ok(regex) => {
                let pattern = Rc::new(Pattern { regex, cost: bytes >> 8 });
                call.context.patterns.insert(written.into(), pattern.clone());
                return Ok(pattern);
            }
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(_) => return Err("the pattern is not a regular expression, or is nested too deeply".into()),
        }
    }
    Err("the pattern is too complex".into())
}

fn first<'a>(call: &mut Call<'a, '_>) -> Fallible<Option<&'a str>> {
    let (pattern, text) = (pattern(call)?, call.text(1)?);
    call.spend(text.len().saturating_mul(pattern.cost))?;
    Ok(pattern.regex.find(text).map(|it| it.as_str()))
}

fn each_match(call: &mut Call, text: &str, mut visit: impl FnMut(&Captures) -> Fallible<()>) -> Fallible<()> {
    let pattern = pattern(call)?;
    call.spend(text.len().saturating_mul(pattern.cost))?;
    pattern.regex.captures_iter(text).try_for_each(|groups| {
        // Each search may read on to the end of the text.
        let rest = text.len() - groups.get(0).map_or(0, |it| it.end());
        call.context.budget.step().and(call.spend(rest.saturating_mul(pattern.cost) / 8))?;
        visit(&groups)
    })
}

fn replaced(call: &mut Call, text: &str, replacement: &str) -> Fallible<Value> {
    let (mut output, mut done, mut work) = (String::new(), 0, 0);
    let references = replacement.matches('$').count();
    each_match(call, text, |groups| {
        let range = groups.get(0).map_or(done..done, |it| it.range());
        work += replacement.len();
        check_text(work.max(output.len().saturating_add(references.saturating_mul(range.len()))))?;
        output.push_str(&text[done..range.start]);
        groups.expand(replacement, &mut output);
        done = range.end;
        Ok(())
    })?;
    call.spend(work).and(ok(output + &text[done..]))
}

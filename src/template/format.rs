//! Prints values as Go's `fmt` does.

use std::fmt::Write;

use super::limits::{Fallible, check_text};
use super::value::{Kind, Value};

/// As `%v`.
pub(super) fn show(value: &Value) -> Fallible<String> {
    let mut output = String::new();
    Spec::default().value(&mut output, 'v', value).map(|()| output)
}

/// With a space between two values of which neither is text.
pub(super) fn print(values: &[Value]) -> Fallible<String> {
    let mut output = String::new();
    for (at, value) in values.iter().enumerate() {
        if at > 0 && value.as_text().or(values[at - 1].as_text()).is_none() {
            output.push(' ');
        }
        Spec::default().value(&mut output, 'v', value)?;
    }
    Ok(output)
}

pub(super) fn printf(format: &str, values: &[Value]) -> Fallible<String> {
    let mut printer = Printer { rest: format, values, next: 0, is_reordered: false, is_index_good: true };
    let mut output = String::new();
    while let Some((text, rest)) = printer.rest.split_once('%') {
        output.push_str(text);
        printer.rest = rest;
        printer.directive(&mut output)?;
    }
    output.push_str(printer.rest);
    if !printer.is_reordered && printer.next < values.len() {
        for (at, value) in values[printer.next..].iter().enumerate() {
            output.push_str(if at == 0 { "%!(EXTRA " } else { ", " });
            Spec::default().typed(&mut output, value)?;
        }
        output.push(')');
    }
    Ok(output)
}

struct Printer<'a> {
    rest: &'a str,
    values: &'a [Value],
    next: usize,
    is_reordered: bool,
    is_index_good: bool,
}

impl Printer<'_> {
    fn take(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<usize> {
        let rest = self.rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    /// Reads `[n]`, and says whether it was there.
    fn index(&mut self) -> bool {
        if !self.take('[') {
            return false;
        }
        self.is_reordered = true;
        let closed = self.rest.bytes().take(32).position(|byte| byte == b']');
        let index = closed.and_then(|at| {
            let digits = &self.rest[..at];
            self.rest = &self.rest[at + 1..];
            digits.parse::<usize>().ok()
        });
        match index.filter(|it| (1..=self.values.len()).contains(it)) {
            Some(index) => self.next = index - 1,
            None => self.is_index_good = false,
        }
        index.is_some()
    }

    /// The argument of a `*`.
    fn star(&mut self) -> Option<i64> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        if let Value::Int(number @ -1_000_000..=1_000_000) = value { Some(*number) } else { None }
    }

    fn spec(&mut self, output: &mut String) -> Spec {
        let rest = self.rest.trim_start_matches(['#', '0', '+', '-', ' ']);
        let has = |flag| self.rest[..self.rest.len() - rest.len()].contains(flag);
        let (sharp, zero, plus, left, space) = (has('#'), has('0'), has('+'), has('-'), has(' '));
        let mut spec = Spec { sharp, zero, plus, left, space, ..Spec::default() };
        self.rest = rest;
        let mut is_after_index = self.index();
        if self.take('*') {
            let width = self.star();
            output.push_str(if width.is_none() { "%!(BADWIDTH)" } else { "" });
            spec.width = width.unwrap_or(0).unsigned_abs() as usize;
            spec.left |= width.is_some_and(i64::is_negative);
            is_after_index = false;
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.is_index_good &= !is_after_index;
        }
        if self.rest.len() > 1 && self.take('.') {
            self.is_index_good &= !is_after_index;
            is_after_index = self.index();
            if self.take('*') {
                spec.precision = self.star().and_then(|it| it.try_into().ok());
                output.push_str(if spec.precision.is_none() { "%!(BADPREC)" } else { "" });
                is_after_index = false;
            } else {
                spec.precision = self.number().or(Some(0));
            }
        }
        if !is_after_index {
            self.index();
        }
        spec
    }

    /// What follows a `%`.
    fn directive(&mut self, output: &mut String) -> Fallible<()> {
        self.is_index_good = true;
        let mut spec = self.spec(output);
        check_text(spec.width.max(spec.precision.unwrap_or(0)).max(output.len()))?;
        let Some(verb) = self.rest.chars().next() else {
            output.push_str("%!(NOVERB)");
            return Ok(());
        };
        self.take(verb);
        match self.values.get(self.next) {
            _ if verb == '%' => output.push('%'),
            _ if !self.is_index_good => output.push_str(&format!("%!{verb}(BADINDEX)")),
            None => output.push_str(&format!("%!{verb}(MISSING)")),
            Some(_) if spec.sharp && "vUeEfFgG".contains(verb) => {
                return Err(format!("%#{verb} is not supported"));
            }
            Some(value) => {
                self.next += 1;
                spec.plus &= verb != 'v';
                match value {
                    _ if verb == 'T' => spec.text(output, 's', type_name(value)),
                    Value::Nil if verb == 'v' => spec.pad(output, "<nil>"),
                    Value::Nil => output.push_str(&format!("%!{verb}(<nil>)")),
                    _ => spec.value(output, verb, value)?,
                }
            }
        }
        Ok(())
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Unknown | Value::Nil => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float64",
        Value::Text(_) | Value::Item(..) => "string",
        Value::List(_) => "[]interface {}",
        Value::Map(_) | Value::Scratch => "map[string]interface {}",
    }
}

/// The flags, width and precision of one `%`.
#[derive(Clone, Copy, Default)]
struct Spec {
    sharp: bool,
    zero: bool,
    plus: bool,
    left: bool,
    space: bool,
    width: usize,
    precision: Option<usize>,
}

impl Spec {
    fn value(self, output: &mut String, verb: char, value: &Value) -> Fallible<()> {
        match value {
            Value::Unknown | Value::Scratch => {}
            Value::Nil => output.push_str("<nil>"),
            Value::Bool(it) if "tv".contains(verb) => self.pad(output, &it.to_string()),
            Value::Int(it) if "vdboOxXcqU".contains(verb) => self.integer(output, verb, *it),
            Value::Float(it) if "veEfFgG".contains(verb) => self.float(output, verb, *it)?,
            Value::Float(_) if "bxX".contains(verb) => {
                return Err(format!("%{verb} of a float is not supported"));
            }
            Value::Text(it) | Value::Item(_, it) if "vsqxX".contains(verb) => self.text(output, verb, it),
            Value::List(list) => {
                output.push('[');
                for (at, item) in list.items.iter().enumerate() {
                    output.push_str(if at > 0 { " " } else { "" });
                    self.value(output, verb, item)?;
                }
                output.push(']');
            }
            Value::Map(map) => {
                if let Kind::Record(Some(text)) = &map.kind {
                    return self.value(output, verb, &text.into());
                }
                output.push_str("map[");
                for (at, (key, item)) in map.entries.iter().enumerate() {
                    output.push_str(if at > 0 { " " } else { "" });
                    self.value(output, verb, &key.into())?;
                    output.push(':');
                    self.value(output, verb, item)?;
                }
                output.push(']');
            }
            _ => {
                output.extend(['%', '!', verb, '(']);
                self.typed(output, value)?;
                output.push(')');
            }
        }
        check_text(output.len())
    }

    fn typed(self, output: &mut String, value: &Value) -> Fallible<()> {
        if !matches!(value, Value::Nil) {
            output.extend([type_name(value), "="]);
        }
        self.value(output, 'v', value)
    }

    fn pad(self, output: &mut String, text: &str) {
        let lacking = if self.width == 0 { 0 } else { self.width.saturating_sub(text.chars().count()) };
        let padding = if self.zero && !self.left { "0" } else { " " }.repeat(lacking);
        output.extend(if self.left { [text, &padding] } else { [&padding, text] });
    }

    fn pad_with_spaces(self, output: &mut String, text: &str) {
        Self { zero: false, ..self }.pad(output, text);
    }

    fn sign(self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.plus, "+"), (self.space, " ")];
        signs.into_iter().find(|(applies, _)| *applies).map_or("", |(_, sign)| sign)
    }

    fn text(self, output: &mut String, verb: char, text: &str) {
        let most = self.precision.unwrap_or(usize::MAX);
        if verb == 'x' || verb == 'X' {
            let mut digits = String::new();
            for (at, byte) in text.bytes().take(most).enumerate() {
                digits.push_str(if self.space && at > 0 { " " } else { "" });
                digits.push_str(if self.sharp && (self.space || at == 0) { "0x" } else { "" });
                _ = write!(digits, "{byte:02x}");
            }
            return self.pad(output, &if verb == 'X' { digits.to_uppercase() } else { digits });
        }
        let cut = self.precision.and_then(|most| text.char_indices().nth(most));
        let text = cut.map_or(text, |(at, _)| &text[..at]);
        let is_raw = |it: char| it == '\t' || !it.is_ascii_control() && it != '`' && it != '\u{feff}';
        match verb {
            'q' if self.sharp && text.chars().all(is_raw) => self.pad(output, &format!("`{text}`")),
            'q' => self.pad(output, &self.quoted(text, '"')),
            _ => self.pad(output, text),
        }
    }

    fn quoted(self, text: &str, quote: char) -> String {
        let mut quoted = String::from(quote);
        for character in text.chars() {
            _ = match u32::from(character) {
                _ if character == quote || character == '\\' => write!(quoted, "\\{character}"),
                _ if is_printable(character) && (character.is_ascii() || !self.plus) => {
                    quoted.write_char(character)
                }
                code @ 7..=13 => write!(quoted, "\\{}", char::from(b"abtnvfr"[code as usize - 7])),
                code @ ..0x80 => write!(quoted, "\\x{code:02x}"),
                code @ ..0x10000 => write!(quoted, "\\u{code:04x}"),
                code => write!(quoted, "\\U{code:08x}"),
            };
        }
        quoted.push(quote);
        quoted
    }

    fn integer(self, output: &mut String, verb: char, number: i64) {
        let character = u32::try_from(number).ok().and_then(char::from_u32).unwrap_or('\u{fffd}');
        let size = number.unsigned_abs();
        let (prefix, digits) = match verb {
            'c' => return self.pad(output, &character.to_string()),
            'q' => return self.pad(output, &self.quoted(&character.to_string(), '\'')),
            'U' => {
                let digits = zeros_before(&format!("{number:X}"), self.precision.unwrap_or(0).max(4));
                return self.pad_with_spaces(output, &format!("U+{digits}"));
            }
            'b' => ("0b", format!("{size:b}")),
            'o' | 'O' => ("0", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let sign = self.sign(number < 0);
        let least = match self.precision {
            Some(0) if number == 0 => return self.pad_with_spaces(output, ""),
            Some(precision) => precision,
            None if self.zero && !self.left => self.width.saturating_sub(sign.len()),
            None => 0,
        };
        let digits = zeros_before(&digits, least);
        let prefix = if self.sharp && !(prefix == "0" && digits.starts_with('0')) { prefix } else { "" };
        self.pad_with_spaces(output, &[sign, if verb == 'O' { "0o" } else { "" }, prefix, &digits].concat());
    }

    fn float(self, output: &mut String, verb: char, number: f64) -> Fallible<()> {
        if self.precision > Some(1000) {
            return Err("a float's precision is over the limit of 1000".into());
        }
        let (sign, size) = (self.sign(number.is_sign_negative() && !number.is_nan()), number.abs());
        if !number.is_finite() {
            let sign = if sign.is_empty() && !number.is_nan() { "+" } else { sign };
            self.pad_with_spaces(output, &[sign, if number.is_nan() { "NaN" } else { "Inf" }].concat());
            return Ok(());
        }
        let digits = match verb {
            'f' | 'F' => format!("{size:.*}", self.precision.unwrap_or(6)),
            'e' | 'E' => {
                let (mantissa, exponent) = scientific(size, self.precision.or(Some(6)));
                format!("{mantissa}e{exponent:+03}")
            }
            _ => general(size, self.precision),
        };
        let least = if self.zero && !self.left { self.width.saturating_sub(sign.len()) } else { 0 };
        let digits = if verb.is_uppercase() { digits.to_uppercase() } else { digits };
        self.pad(output, &[sign, &zeros_before(&digits, least)].concat());
        Ok(())
    }
}

fn zeros_before(digits: &str, least: usize) -> String {
    "0".repeat(least.saturating_sub(digits.len())) + digits
}

fn scientific(size: f64, decimals: Option<usize>) -> (String, i32) {
    let text = decimals.map_or_else(|| format!("{size:e}"), |decimals| format!("{size:.decimals$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

/// `%g`, which is also `%v`.
fn general(size: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|it| it.max(1) as i32);
    let (mantissa, exponent) = scientific(size, precision.map(|it| it as usize - 1));
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match precision {
        _ if exponent < -4 || exponent >= precision.unwrap_or(6) => {
            format!("{}e{exponent:+03}", trimmed(&mantissa))
        }
        Some(precision) => trimmed(&format!("{size:.*}", (precision - 1 - exponent) as usize)),
        None => size.to_string(),
    }
}

/// Go's `strconv.IsPrint`.
pub(super) fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    // Rust escapes the same characters, and a combining mark too if it comes first.
    String::from_iter(['a', character]).escape_debug().nth(1) == Some(character)
}

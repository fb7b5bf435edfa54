//! Reads numbers, characters and strings as Go writes them.

use super::value::Value;

pub(super) fn number(text: &str) -> Option<Value> {
    let lower = text.to_ascii_lowercase();
    let (sign, unsigned) = lower.split_at(usize::from(lower.starts_with(['+', '-'])));
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x") => (16, &unsigned[2..]),
        Some("0o") => (8, &unsigned[2..]),
        Some("0b") => (2, &unsigned[2..]),
        _ => (10, unsigned),
    };
    // An underscore stands between two digits, or after the prefix.
    let is_digit = |character: char| character.is_digit(radix.max(10));
    let is_between = |at: usize| {
        (digits[..at].ends_with(is_digit) || at == 0 && radix != 10) && digits[at + 1..].starts_with(is_digit)
    };
    if !digits.match_indices('_').all(|(at, _)| is_between(at)) {
        return None;
    }
    let digits = format!("{sign}{}", digits.replace('_', ""));
    let float = match radix {
        10 if digits.contains(['.', 'e']) => digits.parse().ok()?,
        16 if digits.contains('p') => hexadecimal_float(&digits)?,
        10 if unsigned.starts_with('0') => return i64::from_str_radix(&digits, 8).ok().map(Value::Int),
        _ => return i64::from_str_radix(&digits, radix).ok().map(Value::Int),
    };
    f64::is_finite(float).then_some(Value::Float(float))
}

fn hexadecimal_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mantissa = i128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(4 * fraction.len() as i32)?;
    Some(mantissa as f64 * 2f64.powi(exponent))
}

/// How far it is to the closing quote, if the line has one.
pub(super) fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    let length = text.find(|character| {
        let ends = character == '\n' || character == quote && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        ends
    });
    length.filter(|length| text[*length..].starts_with(quote))
}

/// What stands between double quotes. None if an escape is wrong, or the result is not UTF-8.
pub(super) fn string(mut inside: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(inside.len());
    while !inside.is_empty() {
        match next(&mut inside, '"')? {
            Unit::Byte(byte) => bytes.push(byte),
            Unit::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    String::from_utf8(bytes).ok()
}

/// What stands between single quotes.
pub(super) fn character(mut inside: &str) -> Option<Value> {
    let code = match next(&mut inside, '\'')? {
        Unit::Byte(byte) => byte.into(),
        Unit::Character(character) => u32::from(character),
    };
    inside.is_empty().then_some(Value::Int(code.into()))
}

enum Unit {
    Byte(u8),
    Character(char),
}

fn next(rest: &mut &str, quote: char) -> Option<Unit> {
    let mut characters = rest.chars();
    let first = characters.next()?;
    let escaped = if first == '\\' { Some(characters.next()?) } else { None };
    let mut code = |start: u32, count: usize, radix: u32| {
        (0..count).try_fold(start, |code, _| Some(code * radix + characters.next()?.to_digit(radix)?))
    };
    let unit = match escaped {
        None => Unit::Character(first),
        Some('x') => Unit::Byte(code(0, 2, 16)? as u8),
        Some(digit @ '0'..='7') => Unit::Byte(code(digit.to_digit(8)?, 2, 8)?.try_into().ok()?),
        Some('u') => Unit::Character(char::from_u32(code(0, 4, 16)?)?),
        Some('U') => Unit::Character(char::from_u32(code(0, 8, 16)?)?),
        Some(letter) if letter == quote || letter == '\\' => Unit::Character(letter),
        Some(letter) => Unit::Byte(7 + "abtnvfr".find(letter)? as u8),
    };
    *rest = characters.as_str();
    Some(unit)
}

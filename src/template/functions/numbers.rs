//! Arithmetic, and reading numbers from text.

use super::{Call, Function, MANY, ok};
use crate::template::limits::Fallible;
use crate::template::literal;
use crate::template::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("add", 2..=2, |call| piped(call, |a, b| Some(a.wrapping_add(b)), |a, b| a + b)),
    Function("subtract", 2..=2, |call| piped(call, |a, b| Some(a.wrapping_sub(b)), |a, b| a - b)),
    Function("multiply", 2..=2, |call| piped(call, |a, b| Some(a.wrapping_mul(b)), |a, b| a * b)),
    Function("divide", 2..=2, |call| piped(call, i64::checked_div, |a, b| a / b)),
    Function("modulo", 2..=2, |call| ok(call.int(1)?.checked_rem(call.int(0)?).ok_or(BY_ZERO)?)),
    Function("minimum", 2..=2, |call| piped(call, |a, b| Some(a.min(b)), f64::min)),
    Function("maximum", 2..=2, |call| piped(call, |a, b| Some(a.max(b)), f64::max)),
    Function("parseInt", 1..=1, |call| parsed(call, "an integer", |it| it.parse().ok().map(Value::Int))),
    Function("parseUint", 1..=1, |call| {
        parsed(call, "an unsigned integer", |it| {
            it.parse().ok().filter(|_| !it.starts_with(['+', '-'])).map(Value::Int)
        })
    }),
    Function("parseFloat", 1..=1, |call| parsed(call, "a number", |it| it.parse().ok().map(Value::Float))),
    Function("parseBool", 1..=1, |call| {
        parsed(call, "a boolean", |text| match text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true.into()),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false.into()),
            _ => None,
        })
    }),
    Function("loop", 1..=2, |call| {
        let bound = |at: usize| match call.any(at)?.as_text() {
            Some(text) => text.parse().or_else(|_| call.wrong(at, "an integer")),
            None => call.int(at),
        };
        Value::list(if call.arguments.len() == 1 { 0..bound(0)? } else { bound(0)?..bound(1)? })
    }),
    Function("sprig_until", 1..=1, |call| {
        let count = call.int(0)?;
        Value::list((0..count.saturating_abs()).map(|it| it * count.signum()))
    }),
    Function("sprig_atoi", 1..=1, |call| ok(call.text(0)?.parse().unwrap_or(0i64))),
    Function("sprig_int sprig_int64", 1..=1, |call| ok(as_int(call.any(0)?))),
    Function("sprig_float64", 1..=1, |call| ok(as_float(call.any(0)?))),
    Function("sprig_floor", 1..=1, |call| ok(as_float(call.any(0)?).floor())),
    Function("sprig_ceil", 1..=1, |call| ok(as_float(call.any(0)?).ceil())),
    Function("sprig_round", 2..=2, |call| {
        let scale = 10f64.powf(call.int(1)? as f64);
        ok((as_float(call.any(0)?) * scale).round() / scale)
    }),
    Function("sprig_addf", 1..=MANY, |call| in_decimals(call, |a, b| a + b)),
    Function("sprig_subf", 1..=MANY, |call| in_decimals(call, |a, b| a - b)),
    Function("sprig_mulf", 1..=MANY, |call| in_decimals(call, |a, b| a * b)),
    Function("sprig_divf", 1..=MANY, |call| in_decimals(call, |a, b| a / b)),
    Function("sprig_add1", 1..=1, |call| ok(as_int(call.any(0)?).wrapping_add(1))),
    Function("sprig_add", 1..=MANY, |call| folded(call, |a, b| Some(a.wrapping_add(b)))),
    Function("sprig_sub", 2..=2, |call| folded(call, |a, b| Some(a.wrapping_sub(b)))),
    Function("sprig_mul", 1..=MANY, |call| folded(call, |a, b| Some(a.wrapping_mul(b)))),
    Function("sprig_div", 2..=2, |call| folded(call, i64::checked_div)),
    Function("sprig_mod", 2..=2, |call| folded(call, i64::checked_rem)),
    Function("sprig_min", 1..=MANY, |call| folded(call, |a, b| Some(a.min(b)))),
    Function("sprig_max", 1..=MANY, |call| folded(call, |a, b| Some(a.max(b)))),
];

const BY_ZERO: &str = "division by zero";

type OnIntegers = fn(i64, i64) -> Option<i64>;

/// The second argument is the left operand, so that `10 | subtract 2` is 8.
fn piped(call: &Call, on_integers: OnIntegers, on_floats: fn(f64, f64) -> f64) -> Fallible<Value> {
    let float = |at: usize| match call.arguments[at] {
        Value::Int(_) | Value::Float(_) => Ok(as_float(&call.arguments[at])),
        _ => call.wrong(at, "a number"),
    };
    match call.arguments {
        [Value::Int(right), Value::Int(left)] => ok(on_integers(*left, *right).ok_or(BY_ZERO)?),
        _ => ok(on_floats(float(1)?, float(0)?)),
    }
}

fn folded(call: &Call, operation: OnIntegers) -> Fallible<Value> {
    ok(call.rest(1)?.iter().map(as_int).try_fold(as_int(call.any(0)?), operation).ok_or(BY_ZERO)?)
}

/// Sprig computes in decimals, where 0.1 and 0.2 make 0.3. Rounding to 15 digits does the same.
fn in_decimals(call: &Call, operation: fn(f64, f64) -> f64) -> Fallible<Value> {
    let result = call.rest(1)?.iter().map(as_float).fold(as_float(call.any(0)?), operation);
    ok(format!("{result:.14e}")
        .parse::<f64>()
        .ok()
        .filter(|it| it.is_finite())
        .ok_or("the result is not finite")?)
}

/// Empty text reads as zero.
fn parsed(call: &Call, what: &str, parse: fn(&str) -> Option<Value>) -> Fallible<Value> {
    let text = call.text(0)?;
    parse(if text.is_empty() { "0" } else { text }).ok_or_else(|| format!("the text is not {what}"))
}

/// Sprig takes what is not a number for zero.
fn as_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Text(text) => match literal::number(text) {
            Some(Value::Int(number)) => number,
            Some(Value::Float(number)) if number.fract() == 0.0 => number as i64,
            _ => 0,
        },
        other => as_float(other) as i64,
    }
}

fn as_float(value: &Value) -> f64 {
    match value {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Bool(it) => f64::from(*it),
        other => other.as_text().and_then(|text| text.parse().ok()).unwrap_or(0.0),
    }
}

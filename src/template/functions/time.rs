//! The time of the rendering, in UTC and in Go's layouts.

use jiff::tz::Offset;

use super::{Call, Function, ok};
use crate::template::limits::Fallible;
use crate::template::value::{Kind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("timestamp", 0..=1, |call| match call.text_or_empty(0)? {
        "unix" => ok((now(call) / BILLION).to_string()),
        _ if call.arguments.is_empty() => ok(formatted(call, now(call), "2006-01-02T15:04:05Z07:00")?),
        layout => ok(formatted(call, now(call), layout)?),
    }),
    Function("sprig_now", 0..=0, |call| {
        let text = formatted(call, now(call), "2006-01-02 15:04:05.999999999 -0700 MST")?;
        let fields = [("Unix", (now(call) / BILLION).into()), ("UnixNano", now(call).into())];
        Value::map(Kind::Record(Some(text.into())), fields)
    }),
    Function("sprig_date", 2..=2, |call| ok(formatted(call, nanos(call, 1)?, call.text(0)?)?)),
    Function("sprig_unixEpoch", 1..=1, |call| ok((nanos(call, 0)? / BILLION).to_string())),
];

const BILLION: i64 = 1_000_000_000;

/// The parts of Go's reference time, each before those that it starts with, and their `strftime` forms.
#[rustfmt::skip]
const PARTS: [(&str, &str); 28] = [
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "UTC"), ("2006", "%Y"),
    ("002", "%j"), ("01", "%m"), ("02", "%d"), ("03", "%I"), ("04", "%M"), ("05", "%S"), ("06", "%y"),
    ("15", "%H"), ("_2006", "_%Y"), ("_2", "%e"), ("1", "%-m"), ("2", "%-d"), ("3", "%-I"), ("4", "%-M"),
    ("5", "%-S"), ("PM", "%p"), ("pm", "%P"), ("Z07:00", "Z"), ("Z0700", "Z"), ("Z07", "Z"),
    ("-07", "+00"), ("%", "%%"),
];

fn now(call: &Call) -> i64 {
    call.context.now.unix_nanos() as i64
}

/// Of what `sprig_now` gave, or of seconds since 1970.
fn nanos(call: &Call, at: usize) -> Fallible<i64> {
    match &call.arguments[at] {
        Value::Int(seconds) => Ok(seconds.saturating_mul(BILLION)),
        Value::Map(map) if let Value::Int(nanos) = map.get_or_zero("UnixNano") => Ok(nanos),
        _ => call.wrong(at, "a time"),
    }
}

fn formatted(call: &Call, nanos: i64, mut layout: &str) -> Fallible<String> {
    if layout.len() > 1024 {
        return Err("the layout is over the limit of 1024 bytes".into());
    }
    call.spend(128 * layout.len())?;
    let mut form = String::new();
    while let Some(first) = layout.chars().next() {
        let taken = if let Some((taken, digits)) = fraction(layout, nanos) {
            form.push_str(&digits);
            taken
        } else if let Some((part, directive)) = PARTS.iter().find(|(part, _)| layout.starts_with(part)) {
            form.push_str(directive);
            part.len()
        } else {
            form.push(first);
            first.len_utf8()
        };
        layout = &layout[taken..];
    }
    let time = jiff::Timestamp::from_nanosecond(nanos.into()).map(|it| Offset::UTC.to_datetime(it));
    time.and_then(|time| jiff::fmt::strtime::format(&form, time))
        .map_err(|_| "the time is out of range".into())
}

/// If `layout` starts with `.000` or `.999`: the length of that, and the fraction of a second that it gives.
fn fraction(layout: &str, nanos: i64) -> Option<(usize, String)> {
    let digits = layout.strip_prefix(['.', ','])?;
    let digit = digits.chars().next().filter(|it| matches!(it, '0' | '9'))?;
    let after = digits.trim_start_matches(digit);
    let count = digits.len() - after.len();
    let all = format!("{}{:09}", &layout[..1], nanos.rem_euclid(BILLION));
    let text = &all[..=count.min(9)];
    let text = if digit == '9' { text.trim_end_matches('0').trim_end_matches(['.', ',']) } else { text };
    (!after.starts_with(|it: char| it.is_ascii_digit())).then(|| (1 + count, text.into()))
}

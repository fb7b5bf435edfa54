//! The time of the rendering, in UTC and in Go's layouts.

use jiff::tz::Offset;

use super::{Call, Function, ok};
use crate::template::limits::Fallible;

pub(super) const FUNCTIONS: &[Function] = &[Function("timestamp", 0..=1, |call| {
    let nanos = call.context.now.unix_nanos() as i64;
    match call.text_or_empty(0)? {
        "unix" => ok((nanos / BILLION).to_string()),
        _ if call.arguments.is_empty() => ok(formatted(call, nanos, "2006-01-02T15:04:05Z07:00")?),
        layout => ok(formatted(call, nanos, layout)?),
    }
})];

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

//! `yamlencode`, in the layout that Nomad's has: block style, with every string quoted.

use super::{Answer, Call, Function};
use crate::jobspec::coerce::digits;
use crate::jobspec::hcl::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[("yamlencode", 1, 1, encode)];

fn encode(call: &Call) -> Answer {
    call.reserve(call[0].bytes(), 2 * call[0].depth())?;
    let mut output = String::new();
    write(&mut output, &call[0], 0);
    Ok(output.into())
}

/// Writes whole lines. The first continues the present one, and the others are indented.
fn write(output: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::List(list) | Value::Set(list) if !list.items.is_empty() => {
            for (index, item) in list.items.iter().enumerate() {
                output.extend([if index == 0 { "" } else { &margin }, "- "]);
                write(output, item, indent + 2);
            }
        }
        Value::Map(map) if !map.items.is_empty() => {
            for (index, (key, item)) in map.items.iter().enumerate() {
                output.extend([if index == 0 { "" } else { &margin }, &quote(key), ":"]);
                let is_list = item.items().is_ok_and(|items| !items.is_empty());
                match item.entries() {
                    Ok(entries) if !entries.is_empty() => output.extend(["\n", &margin, "  "]),
                    _ if is_list => output.extend(["\n", &margin]),
                    _ => output.push(' '),
                }
                write(output, item, if is_list { indent } else { indent + 2 });
            }
        }
        Value::Text(text) if suits_a_block(text) => {
            output.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            let margin = " ".repeat(indent.max(2));
            for line in text.lines() {
                output.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::Text(text) => output.extend([&quote(text), "\n"]),
        Value::Number(number) => output.extend([&digits(number), "\n"]),
        other => output.extend([&other.to_json().to_string(), "\n"]),
    }
}

/// Characters that YAML does not take as they are.
fn is_special(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_a_block(text: &str) -> bool {
    let has_loose_space = text.starts_with([' ', '\n']) || text.ends_with("\n\n") || text.contains(" \n");
    text.contains('\n') && !has_loose_space && !text.contains(|c| c != '\n' && is_special(c))
}

fn quote(text: &str) -> String {
    super::encoding::escape(&serde_json::Value::from(text).to_string(), is_special)
}

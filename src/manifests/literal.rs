//! Keeps text from being expanded by the kubelet.

use serde_json::Value;

/// The kubelet replaces `$(NAME)`, reads `$$` as `$`, and garbles a character beyond ASCII that
/// follows a `$`. No other `$` is doubled, since a changed template replaces running pods.
pub(crate) fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if escaped.ends_with('$') && (matches!(character, '$' | '(') || !character.is_ascii()) {
            escaped.push('$');
        }
        escaped.push(character);
    }
    escaped
}

/// Escapes every field of `container` that the kubelet expands.
pub(crate) fn escape_container(container: &mut Value) {
    let escape = |value: &mut Value| {
        if let Value::String(text) = value {
            *text = literal(text);
        }
    };
    let probes =
        ["/livenessProbe/exec/command", "/readinessProbe/exec/command", "/startupProbe/exec/command"];
    for path in ["/command", "/args"].into_iter().chain(probes) {
        for word in items(container, path) {
            escape(word);
        }
    }
    for value in items(container, "/env").filter_map(|variable| variable.get_mut("value")) {
        escape(value);
    }
}

fn items<'a>(object: &'a mut Value, path: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten()
}

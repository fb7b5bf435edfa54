//! An artifact's `source` and `options`, taken apart.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The options that say what to do with a download. The server gets all others.
const OWN_OPTIONS: [&str; 3] = ["archive", "checksum", "filename"];

/// The parts of a source. All but `own` are still percent-encoded.
pub(super) struct Source<'a> {
    /// What precedes `::`.
    pub(super) getter: &'a str,
    pub(super) scheme: &'a str,
    /// `user:password`.
    pub(super) credentials: Option<&'a str>,
    /// With its port.
    pub(super) host: &'a str,
    pub(super) path: &'a str,
    /// The `name=value` pairs for the server. Those of the URL stay as they are, since they may be signed.
    pub(super) query: Vec<String>,
    pub(super) own: BTreeMap<String, String>,
}

impl<'a> Source<'a> {
    /// An option takes the place of a parameter of the same name.
    pub(super) fn new(text: &'a str, options: &BTreeMap<String, String>) -> Self {
        let text = text.trim().split('#').next().unwrap_or_default();
        let (text, written_query) = text.split_once('?').unwrap_or((text, ""));
        let forced =
            text.split_once("::").filter(|(getter, _)| getter.chars().all(|it| it.is_ascii_alphanumeric()));
        let (getter, text) = forced.unwrap_or(("", text));
        let (scheme, text) = text.split_once("://").unwrap_or(("", text));
        let (authority, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let (credentials, host) =
            authority.rsplit_once('@').map_or((None, authority), |(before, host)| (Some(before), host));

        let (mut query, mut own) = (Vec::new(), BTreeMap::new());
        for pair in written_query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if OWN_OPTIONS.contains(&name) {
                own.insert(name.into(), decode(&value.replace('+', " ")));
            } else if !options.contains_key(&decode(name)) {
                query.push(escape_url(pair));
            }
        }
        for (name, value) in options {
            if OWN_OPTIONS.contains(&name.as_str()) {
                own.insert(name.clone(), value.clone());
            } else {
                query.push(format!("{}={}", escape_value(name), escape_value(value)));
            }
        }
        own.retain(|_, value| !value.is_empty());
        Self { getter, scheme, credentials, host, path, query, own }
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.own.get(name).map(String::as_str)
    }
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Percent-encodes what may not stand in a URL, and leaves what is encoded already.
pub(crate) fn escape_url(text: &str) -> String {
    const MARKS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^');
    const ESCAPED: &AsciiSet = &MARKS.add(b'`').add(b'{').add(b'|').add(b'}');
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn escape_value(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

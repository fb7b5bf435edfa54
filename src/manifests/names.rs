//! The forms that Kubernetes demands of names, labels and quantities.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::text::quoted;

/// A StatefulSet's name and an 11-character hash must fit a label's 63.
const MAX_APPLICATION: usize = 52;

/// A form that text must have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Any,
    Application,
    /// RFC 1123's label: containers, volumes, namespaces.
    Label,
    /// RFC 1035's label, which starts with a letter.
    Service,
    /// RFC 1123's subdomain: most objects.
    Subdomain,
    /// A segment of a URL's path: roles, and kinds that we do not know.
    Segment,
    Port,
    /// The key of a label or annotation, or the name of a resource.
    Key,
    LabelValue,
    /// A key of a config map or secret.
    DataKey,
    Variable,
    Image,
    RelativePath,
    Quantity,
    Base64,
}

impl Rule {
    /// Says what is wrong with `text`, if anything.
    pub(crate) fn check(self, text: &str) -> Result<(), String> {
        const LOWER: &str = "lower-case letters, digits and \"-\"";
        const ENDS: &str = "with a letter or digit at each end";
        let is_service = || is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase());
        let (what, form) = match self {
            Self::Application if !is_service() || text.len() > MAX_APPLICATION => (
                "application name",
                format!("at most {MAX_APPLICATION} {LOWER}, from a letter to a letter or digit"),
            ),
            Self::Label if !is_label(text) => ("name", format!("at most 63 {LOWER}, {ENDS}")),
            Self::Service if !is_service() => {
                ("service name", format!("at most 63 {LOWER}, from a letter to a letter or digit"))
            }
            Self::Subdomain if !is_subdomain(text) => {
                ("name", format!("at most 253 {LOWER} or \".\", {ENDS}"))
            }
            Self::Segment
                if matches!(text, "" | "." | "..") || text.contains(['/', '%']) || text.len() > 253 =>
            {
                ("name", "at most 253 characters, without \"/\" or \"%\"".into())
            }
            Self::Port if !is_port(text) => {
                ("port name", format!("at most 15 {LOWER}, with at least one letter"))
            }
            Self::Key if !is_key(text) => (
                "key",
                format!("an optional \"domain/\", then at most 63 letters, digits and \"-_.\", {ENDS}"),
            ),
            Self::LabelValue if !text.is_empty() && !is_word(text) => {
                ("label value", format!("at most 63 letters, digits and \"-_.\", {ENDS}"))
            }
            Self::DataKey if !is_data_key(text) => ("key", "at most 253 letters, digits and \"-_.\"".into()),
            Self::Variable
                if text.is_empty() || !text.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'=') =>
            {
                ("variable name", "printable ASCII without \"=\"".into())
            }
            Self::Image if !text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./:@+[]".contains(&b)) => {
                ("image", "the form registry/name:tag".into())
            }
            Self::RelativePath
                if text.starts_with("..") || text.split('/').any(|part| matches!(part, "" | "..")) =>
            {
                ("path", "a relative path without \"..\"".into())
            }
            Self::Quantity if quantity(text).is_none() => {
                ("quantity", "a form such as 2, 500m, 1.5G or 64Mi".into())
            }
            Self::Base64 if STANDARD.decode(text.replace(['\n', '\r'], "")).is_err() => {
                return Err("expected base64".into());
            }
            _ => return Ok(()),
        };
        Err(format!("{} is not a valid {what}: use {form}", quoted(text)))
    }
}

fn is_framed(text: &str, inside: impl Fn(char) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(inside)
}

fn is_lower(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
}

fn is_wordy(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_framed(text, is_lower)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_framed(part, is_lower))
}

fn is_port(text: &str) -> bool {
    text.len() <= 15
        && is_label(text)
        && !text.contains("--")
        && text.contains(|c: char| c.is_ascii_lowercase())
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_framed(text, is_wordy)
}

fn is_key(text: &str) -> bool {
    text.split_once('/').map_or(is_word(text), |(domain, name)| is_subdomain(domain) && is_word(name))
}

fn is_data_key(text: &str) -> bool {
    text.len() <= 253 && !matches!(text, "" | ".") && !text.starts_with("..") && text.chars().all(is_wordy)
}

/// The value of a quantity that is not negative, such as `1.5Gi`.
pub(super) fn quantity(text: &str) -> Option<f64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power =
        |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|index| index as i32);
    let unit = if let Some(index) = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        1000f64.powi(index - 3)
    } else if let Some(index) = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        1024f64.powi(index + 1)
    } else {
        10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into())
    };
    Some(number.parse::<f64>().ok()? * unit)
}

/// A quantity of bytes in whole MiB.
pub(crate) fn mebibytes(text: &str) -> Option<u64> {
    quantity(text).map(|bytes| (bytes / f64::from(1 << 20)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_takes_what_kubernetes_takes() {
        let long = "a".repeat(64);
        let cases: [(Rule, &[&str], &[&str]); 10] = [
            (
                Rule::Application,
                &["a", "my-app2", &long[..52]],
                &["", "2a", "a-", "A", "a.b", "a/b", &long[..53]],
            ),
            (Rule::Label, &["2a", &long[..63]], &["", "-a", "a_b", "é", &long]),
            (Rule::Subdomain, &["a.b-c", &long], &["a..b", ".a", "a.-b"]),
            (Rule::Segment, &["system:reader"], &["", "..", "a/b", "a%2F"]),
            (Rule::Port, &["http", "8a"], &["80", "a--b", "a-very-long-port-name"]),
            (Rule::Key, &["A_b", "x.io/Y"], &["", "/a", "a/", "a/b/c", "X.io/y", "a,b", "a=b"]),
            (Rule::LabelValue, &["", "V1.2"], &["a b", "a,b=c", "_a"]),
            (Rule::DataKey, &[".env", "A_b"], &["", "..a", "a/b"]),
            (Rule::RelativePath, &["a/b.c", ".a"], &["", "/a", "a/../b", "..a"]),
            (
                Rule::Quantity,
                &["0", "+1", "500m", ".5", "1.5Gi", "1e3", "2E", "1E-2"],
                &["", "Mi", "1GB", "1 Gi", "1K", "1gi", "-1", "1.2.3", "1e", "1,5Gi"],
            ),
        ];
        for (rule, good, bad) in cases {
            for text in good.iter() {
                assert_eq!(rule.check(text), Ok(()), "{rule:?}");
            }
            for text in bad.iter() {
                assert!(rule.check(text).is_err(), "{rule:?} took {text:?}");
            }
        }
    }

    #[test]
    fn sizes_are_read_in_mebibytes() {
        assert_eq!(["200Mi", "1.5Gi", "1G", "1048576"].map(mebibytes), [200, 1536, 953, 1].map(Some));
    }
}

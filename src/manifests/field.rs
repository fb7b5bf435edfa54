//! Reads a YAML document field by field, collecting each problem with its path and line.
//!
//! A message repeats names but never other values, which may be secret.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::names::Rule;
use super::yaml::{self, Content, Node};
use crate::model::job::MAX_PROBLEMS;
use crate::model::text::quoted;
use crate::model::{Problem, Problems};

/// The documents of one text, and what has been found wrong with them.
pub(crate) struct Reader {
    documents: Vec<Node>,
    problems: RefCell<Vec<Problem>>,
}

impl Reader {
    pub(crate) fn new(text: &str) -> Result<Self, Problems> {
        let documents = yaml::parse(text).map_err(|problem| Problems(vec![problem]))?;
        Ok(Self { documents, problems: RefCell::default() })
    }

    pub(crate) fn documents(&self) -> impl Iterator<Item = Field<'_>> {
        self.documents.iter().map(|node| Field { reader: self, node, missing: None })
    }

    /// The only document, which must be a mapping. `what` names it in the problem.
    pub(crate) fn document(&self, what: &str) -> Result<Field<'_>, Problems> {
        let problem = match &self.documents[..] {
            [node @ Node { content: Content::Map(_), .. }] => {
                return Ok(Field { reader: self, node, missing: None });
            }
            [] => Problem::new("", format!("the {what} is empty")),
            [other] => other.problem(String::new(), format!("a {what} must be a YAML mapping")),
            [_, second, ..] => second.problem(String::new(), format!("a {what} must be one YAML document")),
        };
        Err(Problems(vec![problem]))
    }

    /// `value`, unless there were problems.
    pub(crate) fn finish<T>(&self, value: T) -> Result<T, Problems> {
        let mut problems = self.problems.take();
        problems.sort_by_key(|problem| problem.position.as_ref().map(|at| (at.line, at.column)));
        if problems.is_empty() { Ok(value) } else { Err(Problems(problems)) }
    }

    /// Searching for a node is slow, but happens only once for each problem.
    fn path_to(&self, target: &Node) -> String {
        let mut paths = self.documents.iter().map(|document| path_within(document, target)).enumerate();
        match paths.find_map(|(index, path)| Some((index, path?))) {
            Some((index, path)) if self.documents.len() > 1 => format!("[{index}]{path}"),
            found => found.unwrap_or_default().1,
        }
    }
}

fn path_within(node: &Node, target: &Node) -> Option<String> {
    match &node.content {
        _ if std::ptr::eq(node, target) => Some(String::new()),
        Content::Scalar { .. } => None,
        Content::List(items) => (items.iter().enumerate())
            .find_map(|(index, item)| path_within(item, target).map(|rest| format!("[{index}]{rest}"))),
        Content::Map(entries) => entries.iter().find_map(|(key, value)| {
            let rest = path_within(key, target).or_else(|| path_within(value, target))?;
            Some(format!(".{:.100}{rest}", key.scalar()?.escape_debug().to_string()))
        }),
    }
}

/// A place in a document, which may be empty. Reading an empty one gives `None` and no problem.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    reader: &'a Reader,
    /// The field's node or, if it is missing, the mapping that lacks it.
    node: &'a Node,
    missing: Option<&'static str>,
}

impl<'a> Field<'a> {
    pub(crate) fn complain(self, message: impl Into<String>) {
        let mut problems = self.reader.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            let missing = self.missing.map(|key| format!(".{key}")).unwrap_or_default();
            let path = self.reader.path_to(self.node) + &missing;
            let problem = self.node.problem(path.trim_start_matches('.').into(), message.into());
            // What follows from a first mistake in the same place is noise.
            if !problems.iter().any(|known| known.path == problem.path) {
                problems.push(problem);
            }
        }
    }

    pub(super) fn content(self) -> Option<&'a Content> {
        (self.missing.is_none() && !self.node.is_null()).then_some(&self.node.content)
    }

    pub(crate) fn is_present(self) -> bool {
        self.content().is_some()
    }

    pub(crate) fn present(self) -> Option<Self> {
        self.is_present().then_some(self)
    }

    pub(crate) fn is_mapping(self) -> bool {
        matches!(self.content(), Some(Content::Map(_)))
    }

    /// Complains with `message` if the field is missing, or is empty text or an empty list.
    pub(crate) fn or_complain(self, message: &str) -> Self {
        let is_empty = match self.content() {
            Some(Content::Scalar { text, .. }) => text.is_empty(),
            Some(Content::List(items)) => items.is_empty(),
            content => content.is_none(),
        };
        if is_empty {
            self.complain(message);
        }
        self
    }

    /// The keys and values of a mapping.
    pub(crate) fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let entries = match self.content() {
            Some(Content::Map(entries)) => &entries[..],
            _ => self.expected("a mapping").unwrap_or_default(),
        };
        entries.iter().map(move |(key, value)| (Self { node: key, ..self }, Self { node: value, ..self }))
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let items = match self.content() {
            Some(Content::List(items)) => &items[..],
            _ => self.expected("a list").unwrap_or_default(),
        };
        items.iter().map(move |node| Self { node, ..self }).filter(|item| {
            if !item.is_present() {
                item.complain("an item of a list may not be empty");
            }
            item.is_present()
        })
    }

    pub(crate) fn get(self, key: &'static str) -> Self {
        let found = self.entries().find(|(name, _)| name.key() == key);
        found.map_or(Self { missing: self.missing.or(Some(key)), ..self }, |(_, value)| value)
    }

    /// Like [`Self::get`], but a mapping without the key is a problem.
    pub(crate) fn required(self, key: &'static str) -> Self {
        if self.is_mapping() {
            self.get(key).or_complain(&format!("{key} is required"))
        } else {
            self.get(key)
        }
    }

    /// Complains of every key but these.
    pub(crate) fn only(self, known: &[&str]) -> Self {
        for (key, _) in self.entries().filter(|(key, _)| !known.contains(&key.key())) {
            let typed: String = key.key().chars().take(64).flat_map(char::to_lowercase).collect();
            let nearest =
                known.iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name)).min();
            let hint = nearest
                .filter(|(distance, _)| *distance <= 2)
                .map(|(_, name)| format!("; did you mean {name:?}?"));
            key.complain(format!("unknown field {}{}", quoted(key.key()), hint.unwrap_or_default()));
        }
        self
    }

    /// The text of a key that [`Self::entries`] gave.
    pub(crate) fn key(self) -> &'a str {
        self.node.scalar().unwrap_or_default()
    }

    /// A scalar exactly as it was written, so that `1.10` stays `1.10`.
    pub(crate) fn text(self) -> Option<&'a str> {
        let Some(Content::Scalar { text, is_text }) = self.content() else { return self.expected("text") };
        is_text.set(true);
        Some(text)
    }

    pub(crate) fn texts(self) -> Option<Vec<&'a str>> {
        self.present().map(|list| list.items().filter_map(Self::text).collect())
    }

    /// Text that must follow `rule`. It is returned even if it does not.
    pub(crate) fn checked(self, rule: Rule) -> Option<&'a str> {
        let text = self.text()?;
        if let Err(message) = rule.check(text) {
            self.complain(message);
        }
        Some(text)
    }

    /// The text of a key, which must follow `rule`.
    pub(crate) fn checked_key(self, rule: Rule) -> &'a str {
        rule.check(self.key()).unwrap_or_else(|message| self.complain(message));
        self.key()
    }

    pub(crate) fn one_of(self, words: &[&str]) -> Option<&'a str> {
        let word = self.text()?;
        if !words.contains(&word) {
            self.complain(format!("{} is not one of {}", quoted(word), words.join(", ")));
            return None;
        }
        Some(word)
    }

    pub(crate) fn boolean(self) -> Option<bool> {
        self.json().as_bool().or_else(|| self.expected("true or false"))
    }

    pub(crate) fn integer(self, range: RangeInclusive<i64>) -> Option<i64> {
        let number = self.json().as_i64().filter(|number| range.contains(number));
        number.or_else(|| self.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    /// A mapping of text to text. A key with no value has the empty one.
    pub(crate) fn text_map(self, keys: Rule, values: Rule) -> Option<BTreeMap<&'a str, &'a str>> {
        let entry =
            |(key, value): (Self, Self)| (key.checked_key(keys), value.checked(values).unwrap_or_default());
        self.present().map(|map| map.entries().map(entry).collect())
    }

    /// Whatever is there, unchecked.
    pub(crate) fn json(self) -> Value {
        self.present().map_or(Value::Null, |field| field.node.json())
    }

    pub(super) fn expected<T>(self, what: &str) -> Option<T> {
        if self.is_present() {
            self.complain(format!("expected {what}"));
        }
        None
    }
}

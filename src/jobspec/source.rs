//! The text of a file, and how offsets into it become positions.

use std::collections::{BTreeMap, BTreeSet};

use encoding_rs::{DecoderResult, UTF_8};

use super::{MAX_DEPTH, MAX_FILE_BYTES};
use crate::model::job::MAX_PROBLEMS;
use crate::model::text::quoted;
use crate::model::{Position, Problem, Problems};

/// A problem at a byte offset.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fault {
    pub(super) at: usize,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }

    pub(super) fn too_deep(at: usize) -> Self {
        Self::new(at, format!("nesting is deeper than the limit of {MAX_DEPTH} levels"))
    }
}

/// The faults of one file, without repeats, and only as many as anyone would read.
#[derive(Default)]
pub(super) struct Faults(BTreeSet<Fault>);

impl Faults {
    pub(super) fn add(&mut self, fault: Fault) {
        if !self.is_full() {
            self.0.insert(fault);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MAX_PROBLEMS
    }

    /// `value`, unless there are faults.
    pub(super) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(BTreeSet::from([fault]))
    }
}

/// Says that `name` is no known `what`, and which of `known` is nearest if any is close.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let plain = |name: &str| name.chars().take(64).filter(|c| *c != '_').collect::<String>().to_lowercase();
    let written = plain(name);
    let distance = |candidate: &str| {
        let candidate = plain(candidate);
        let edits = strsim::osa_distance(&written, &candidate);
        let related = candidate.contains(&written) || written.contains(&candidate);
        (related || edits <= written.len().div_ceil(2)).then_some(edits)
    };
    match known.into_iter().take(1000).filter_map(|known| Some((distance(known)?, known))).min() {
        Some((_, nearest)) => format!("unknown {what} {}; did you mean {}?", quoted(name), quoted(nearest)),
        None => format!("unknown {what} {}", quoted(name)),
    }
}

/// A named text.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) text: String,
}

impl Source {
    /// Decodes UTF-8, or the UTF-16 that a byte-order mark announces. Lines may end in a lone CR.
    pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Self, Problems> {
        let (text, refusal) = if bytes.len() > MAX_FILE_BYTES {
            (
                String::new(),
                Some(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)),
            )
        } else {
            valid_text(bytes)
        };
        // A file that was converted with its mark has two.
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\n') { text.into() } else { text.replace('\r', "\n") };
        let source = Self { name: name.into(), text };
        if let Some(at) = source.text.find('\0') {
            return Err(source.problem(Fault::new(at, "found a NUL byte: save the file as UTF-8 text")));
        }
        match refusal {
            Some(message) => Err(source.problem(Fault::new(source.text.len(), message))),
            None => Ok(source),
        }
    }

    /// No HCL file can start with a bracket.
    pub(super) fn is_json(&self) -> bool {
        self.text.trim_start().starts_with(['{', '['])
    }

    /// The position of each offset, found in one pass over the text.
    pub(super) fn positions(&self, offsets: impl IntoIterator<Item = usize>) -> BTreeMap<usize, Position> {
        let (mut line, mut column) = (1, 1);
        let mut characters = self.text.char_indices().peekable();
        let locate = |offset| {
            while let Some((_, character)) = characters.next_if(|(at, _)| *at < offset) {
                (line, column) = if character == '\n' { (line + 1, 1) } else { (line, column + 1) };
            }
            (offset, Position { file: self.name.clone(), line, column })
        };
        offsets.into_iter().collect::<BTreeSet<_>>().into_iter().map(locate).collect()
    }

    pub(super) fn problem(&self, fault: Fault) -> Problems {
        self.problems(fault.into())
    }

    pub(super) fn problems(&self, faults: Faults) -> Problems {
        let positions = self.positions(faults.0.iter().map(|fault| fault.at));
        let place = |fault: Fault| Problem {
            position: positions.get(&fault.at).cloned(),
            ..Problem::new("", fault.message)
        };
        Problems(faults.0.into_iter().map(place).collect())
    }
}

/// The text up to the first bad byte, and the complaint if there is one.
fn valid_text(bytes: &[u8]) -> (String, Option<String>) {
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.expect("a file's size is limited"));
    let (result, read) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let DecoderResult::Malformed(bad, after) = result else { return (text, None) };
    let cause = if decoder.encoding() == UTF_8 {
        format!("byte {:#04x} is not UTF-8", bytes[read - usize::from(bad + after)])
    } else {
        "this is not valid UTF-16".into()
    };
    (text, Some(format!("{cause}: save the file as UTF-8 text")))
}

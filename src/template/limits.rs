//! What bounds a rendering. Work is counted, not timed, so a template fails alike on every machine.

use std::cell::Cell;

/// Why a template failed. It never has a value in it, since any value may be a secret.
pub(super) type Fallible<T> = Result<T, String>;

/// Of a template's own text.
pub(super) const MAX_SOURCE_BYTES: usize = 1 << 20;
/// Of what a template gives, and of any text on the way.
pub(super) const MAX_TEXT_BYTES: usize = 4 << 20;
/// Of a list or map, with all that it holds.
pub(super) const MAX_VALUE_BYTES: usize = 16 << 20;
/// What an item of a list or map counts for, beside its text.
pub(super) const ITEM_BYTES: usize = 32;
/// Of blocks, parentheses and calls of templates together, and of lists and maps.
pub(super) const MAX_DEPTH: usize = 50;
/// In scope at once.
pub(super) const MAX_VARIABLES: usize = 1000;
/// Of one task's templates together.
pub(super) const MAX_LOOKUPS: usize = 2000;

const MAX_WORK_BYTES: usize = 128 << 20;
const STEP_BYTES: usize = 128;

/// What is left to one task's templates, in bytes read or made.
pub(super) struct Budget(Cell<usize>);

impl Budget {
    pub fn new() -> Self {
        Self(Cell::new(MAX_WORK_BYTES))
    }

    pub fn spend(&self, bytes: usize) -> Fallible<()> {
        let left = self.0.get().checked_sub(bytes);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| {
            "the task's templates do too much: the limit is a million steps, or 128 MiB read and made".into()
        })
    }

    pub fn step(&self) -> Fallible<()> {
        self.spend(STEP_BYTES)
    }
}

/// Call it before making a text that may be much longer than what it is made from.
pub(super) fn check_text(bytes: usize) -> Fallible<()> {
    if bytes > MAX_TEXT_BYTES { Err("a text is longer than the limit of 4 MiB".into()) } else { Ok(()) }
}

/// Likewise for a list or map.
pub(super) fn check_value(bytes: usize) -> Fallible<()> {
    if bytes > MAX_VALUE_BYTES { Err("a list or map is over the limit of 16 MiB".into()) } else { Ok(()) }
}

pub(super) fn check_depth(depth: usize) -> Fallible<()> {
    if depth > MAX_DEPTH { Err(format!("nested deeper than the limit of {MAX_DEPTH}")) } else { Ok(()) }
}

/// An error, and the line of the template that has it.
pub(super) struct Failure {
    pub line: usize,
    pub cause: String,
}

impl Failure {
    pub fn new(line: usize, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

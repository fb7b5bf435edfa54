//! The limit on what a file's expressions may expand to, which bounds both time and memory.

use std::cell::Cell;

/// The allowance for one file, in bytes of values made or examined.
const LIMIT: usize = 64 << 20;

/// What one step of evaluation, or one item of a collection, counts for.
pub(super) const STEP: usize = 32;

/// What is left of the allowance. Once it is overdrawn, everything fails.
pub(super) struct Budget(Cell<Option<usize>>);

impl Budget {
    pub(super) fn new() -> Self {
        Self(Cell::new(Some(LIMIT)))
    }

    /// Takes `bytes`. Call it before making anything that may be much larger than its inputs.
    pub(super) fn spend(&self, bytes: usize) -> Result<(), String> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(bytes)));
        match self.0.get() {
            Some(_) => Ok(()),
            None => Err(format!("the file's expressions expand past the limit of {} MiB", LIMIT >> 20)),
        }
    }

    /// Fails if a value of this size, whose parts may be shared for now, could never be written out.
    pub(super) fn admit(&self, bytes: usize) -> Result<(), String> {
        self.spend(if bytes > LIMIT { bytes } else { STEP })
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.0.get().is_none()
    }
}

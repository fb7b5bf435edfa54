//! Go's template language: a template and its values to text, and what it depends on.

use std::collections::BTreeSet;

use crate::model::Rendering;
use crate::model::lookup::Lookup;

/// How far rendering got with the answers that it had.
pub(crate) enum Step {
    /// It needs the answers to these too, and must then be run again.
    Ask(BTreeSet<Lookup>),
    /// It is done, and depends on what it `read`.
    Done { rendering: Rendering, read: BTreeSet<Lookup> },
}

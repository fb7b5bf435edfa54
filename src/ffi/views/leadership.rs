//! Who leads.

use super::show;
use crate::Leadership;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;

/// Who leads the fleet, as far as one engine knows.
#[repr(C)]
pub struct fleetcore_leadership {
    size: usize,
    /// Whether this engine leads. If not, it refuses commands and its reads may be stale.
    leading: bool,
    /// This engine's name.
    name: Text,
    /// The leader's name. It is empty between leaders, and while the journal cannot be reached.
    leader: Text,
    /// The newest epoch that this engine has heard of. Each leader has a higher one than the last.
    epoch: u64,
    /// The fleet's ports and components that this engine lacks, such as `runner`. With any, it does not lead.
    lacks: Ptr<Text>,
    lack_count: usize,
}
show!(Leadership => fleetcore_leadership, |it, arena| {
    leading: it.leading,
    name: arena.text(&it.name),
    leader: arena.text(it.leader.as_deref().unwrap_or_default()),
    epoch: it.epoch,
    lacks: arena.texts(it.lacks.iter().map(|part| part.as_str())),
    lack_count: it.lacks.len(),
});

answers! {
    Leadership => |it, result, arena| result.leadership = arena.one(it);
}

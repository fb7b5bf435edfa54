//! Recovering a damaged file journal, which needs no engine.

use super::error::{fleetcore_error, fleetcore_status, guard_output};
use super::pointer::{Out, Text};
use super::request::{answers, fleetcore_result};
use crate::providers::{FileJournal, Recovery};

answers! {
    Recovery => |it, result, arena| {
        result.text = arena.text(&it.export);
        (result.texts, result.count) = (arena.texts(&it.lost), it.lost.len());
    };
}

/// Reads what is left in the file journal at `path`, which fleetcore_engine_open refuses as damaged,
/// and changes nothing. The answer is a state for fleetcore_engine_import into a new journal, and a
/// sentence for each thing that it lacks.
/// [Blocks while the file is read. Any thread. Free `*result`: `text`, `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_file_journal_recover(
    path: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(FileJournal::recover(path.get("path")?)?))
    })
}

//! Limits on the size of values that hosts build in memory, where no reader has bounded them.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::{Error, Result};

/// The limit for a profile, a spec or a report.
pub(crate) const MAX_VALUE_BYTES: usize = 1 << 20;

/// Takes this many more bytes.
struct LimitedWriter(usize);

impl io::Write for LimitedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether `value` takes more than `bytes` as JSON. It stops there, and allocates nothing.
pub(crate) fn is_larger(value: &impl Serialize, bytes: usize) -> bool {
    serde_json::to_writer(&mut LimitedWriter(bytes), value).is_err()
}

/// How many bytes `value` takes as JSON. It allocates nothing.
pub(crate) fn json_bytes(value: &impl Serialize) -> usize {
    let mut room = LimitedWriter(usize::MAX);
    let _ = serde_json::to_writer(&mut room, value);
    usize::MAX - room.0
}

pub(crate) fn too_large(what: &str, bytes: usize) -> Error {
    Error::Limit(format!("{what} is larger than the limit of {} MiB", bytes >> 20))
}

/// Refuses a value that takes more than [`MAX_VALUE_BYTES`] as JSON.
pub(crate) fn check(what: &str, value: &impl Serialize) -> Result<()> {
    if is_larger(value, MAX_VALUE_BYTES) { Err(too_large(what, MAX_VALUE_BYTES)) } else { Ok(()) }
}

/// Whether `value` has more than `levels` of lists and maps. It looks no deeper than that.
pub(crate) fn nests_beyond(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_beyond(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| nests_beyond(item, levels - 1)),
        _ => false,
    }
}

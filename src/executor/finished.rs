//! Which batch allocations have done their work.
//!
//! The host may end between the removal of an allocation's directory and the storing of its last report.
//! The next engine then asks for it again, and without this list the work would be done twice.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use super::layout::{self, AllocationDir};

/// How many a machine remembers at least. More cannot end unheard, unless they all ran there at once.
const REMEMBERED: usize = 4096;
const LINE_BYTES: usize = 17;

fn list(dir: &AllocationDir) -> PathBuf {
    dir.machine().join("finished")
}

/// The newline comes first, so that a line that was cut short spoils no other.
fn line(fleet: &str, dir: &AllocationDir) -> String {
    let name = dir.0.file_name().unwrap_or_default().to_string_lossy();
    format!("\n{:016x}", layout::digest(&format!("{fleet}\n{name}")))
}

pub(super) fn contains(fleet: &str, dir: &AllocationDir) -> io::Result<bool> {
    let bytes = layout::if_present(fs::read(list(dir)))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).contains(&line(fleet, dir)))
}

/// Only one thread may call it.
pub(super) fn add(fleet: &str, dir: &AllocationDir) -> io::Result<()> {
    let (path, kept_bytes) = (list(dir), REMEMBERED * LINE_BYTES);
    let mut file = File::options().append(true).create(true).open(&path)?;
    file.write_all(line(fleet, dir).as_bytes())?;
    if file.metadata()?.len() > 2 * kept_bytes as u64 {
        let (bytes, draft) = (fs::read(&path)?, path.with_extension("draft"));
        fs::write(&draft, &bytes[bytes.len().saturating_sub(kept_bytes)..])?;
        fs::rename(draft, path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_are_remembered_for_their_own_fleet() {
        let machine = tempfile::tempdir().unwrap();
        let dir = |number: usize| AllocationDir(machine.path().join(format!("{number}-0")));
        for number in 0..=2 * REMEMBERED {
            add("ours", &dir(number)).unwrap();
        }
        let asked = [("ours", REMEMBERED), ("ours", REMEMBERED + 1), ("theirs", REMEMBERED + 1)];
        assert_eq!(asked.map(|(fleet, number)| contains(fleet, &dir(number)).unwrap()), [false, true, false]);
    }
}

//! A store from a journal that has lost some of its batches.

use std::collections::BTreeMap;

use super::batch::{CHECKSUM_BYTES, checksum, is_sealed, unseal};
use super::schema::{Key, LoadedRow};
use super::{FleetKey, FleetRecord, JobRecord, Stamps, Store, flipped_bit};

/// The id of a fleet whose own is lost.
const STAND_IN: &str = "recovered";

/// Among what may be copies of one batch, the only one whose checksum holds, or does after one bit is mended.
pub(crate) fn intact_copy(copies: Vec<Vec<u8>>) -> Option<Vec<u8>> {
    let (mut sound, unsound): (Vec<_>, Vec<_>) = copies.into_iter().partition(|bytes| is_sealed(bytes));
    if sound.is_empty() {
        sound.extend(unsound.into_iter().filter_map(reseal));
    }
    sound.dedup();
    sound.pop().filter(|_| sound.is_empty())
}

/// An export of what `batches` hold, by number, and a sentence for each loss. The journal ended at
/// batch `last`. Records are whole, so the batches after a gap still count.
pub(crate) fn salvage(batches: BTreeMap<u64, Vec<u8>>, last: u64) -> Result<(String, Vec<String>), String> {
    let mut documents = Vec::new();
    for (number, bytes) in batches {
        documents.push((number, unseal(&bytes).map_err(|cause| format!("batch {number} {cause}"))?));
    }
    let needs = documents.iter().map(|(_, document)| document.needs.max(1)).max();
    let needs = needs.ok_or("no batch in it can be read")?;
    documents.retain(|(number, _)| *number >= needs);

    let (mut lost, mut due, mut index) = (Vec::new(), needs, 0);
    for (number, document) in &documents {
        lost.extend(gap(due, number - 1, format!("after index {index} and before index {}", document.index)));
        (due, index) = (number.saturating_add(1), document.index);
    }
    lost.extend(gap(due, last, format!("after index {index}")));

    // The checksum covers a batch's index, and not its number.
    documents.sort_by_key(|(_, document)| document.index);
    let mut store = Store::default();
    for (_, document) in documents {
        store.load_batch(document);
    }
    store.leave_out_misfits(&mut lost);
    Ok((store.export(), lost))
}

/// The batch as it was written, if one flipped bit is all that is wrong with it.
fn reseal(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (sum, text) = bytes.split_at_mut_checked(CHECKSUM_BYTES)?;
    let actual = checksum(text);
    if sum.iter().zip(actual.bytes()).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() == 1 {
        sum.copy_from_slice(actual.as_bytes());
    } else {
        let written = u32::from_str_radix(str::from_utf8(sum).ok()?.trim_end(), 16).ok()?;
        let (at, mask) = flipped_bit(text, written)?;
        text[at] ^= mask;
    }
    unseal(&bytes).is_ok().then_some(bytes)
}

fn gap(first: u64, last: u64, writes: String) -> Option<String> {
    match last.checked_sub(first)? {
        0 => Some(format!("batch {first} is lost, with writes {writes}")),
        _ => Some(format!("batches {first} to {last} are lost, with writes {writes}")),
    }
}

impl Store {
    /// Makes the records fit together, as an import demands.
    fn leave_out_misfits(&mut self, lost: &mut Vec<String>) {
        if self.fleets.len() == 0 {
            let (name, stamps) = (STAND_IN.into(), Stamps { created: 1, modified: 1 });
            let fleet = FleetRecord { id: FleetKey(1), name, stamps, ..Default::default() };
            self.load_row(LoadedRow::Fleet(Box::new(fleet)));
            lost.push(format!("the fleet's id is lost: put it in the export in place of {STAND_IN:?}"));
        }
        for mut job in self.jobs.iter().cloned().collect::<Vec<JobRecord>>() {
            let count = job.versions.len();
            job.versions.retain(|version| self.versions.get(*version).is_some());
            if (1..count).contains(&job.versions.len()) {
                let missing = count - job.versions.len();
                lost.push(format!("{} lacks {missing} of its versions", self.describe(Key::Job(job.id))));
                self.load_row(LoadedRow::Job(Box::new(job)));
            }
        }
        loop {
            let misfits: Vec<_> = self.misfits().collect();
            if misfits.is_empty() {
                return;
            }
            for (key, cause) in misfits {
                lost.push(format!("{} is left out: {cause}", self.describe(key)));
                self.unload_row(key);
            }
        }
    }

    /// The record's kind, and its name or else its number.
    fn describe(&self, key: Key) -> String {
        if let Key::Job(job) = key {
            return format!("job {:?}", self.jobs[job].name.to_string());
        }
        let row = serde_json::to_value(self.row(key)).unwrap_or_default();
        let named = row.as_object().and_then(|row| row.iter().next()).map(|(kind, record)| {
            format!("{kind} {}", record.get("name").map_or(key.number().to_string(), ToString::to_string))
        });
        named.unwrap_or_default()
    }
}

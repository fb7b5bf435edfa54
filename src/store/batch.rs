//! The stored format: a turn's writes as bytes, and a store from such batches.
//!
//! A batch is the CRC-32 of its text as eight hex digits, a space, and a JSON document with whole
//! records. Because records are whole, replaying a suffix of the journal gives the same store as
//! long as it has every live record once. Compaction rests on that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::schema::{Key, LoadedRow, Row};
use super::snapshot::Writes;
use super::{Change, MachineRecord, Store};
use crate::model::size::json_bytes;
use crate::model::{Index, Timestamp};

/// Raise this, and migrate in [`Loader`], for a change that an older release would misread. Format 1
/// reads as it is. Its reader would take a password that is kept as a hash for an empty one.
pub(super) const FORMAT: u32 = 2;
pub(super) const CHECKSUM_BYTES: usize = 9;
/// How many bytes of live records one batch writes again.
const SLICE_BYTES: usize = 512 << 10;
/// A journal may hold three times the live records, and this much more.
const SLACK_BYTES: usize = 1 << 20;
/// How long older batches may hold a password that its record has let go of. Each pass writes all
/// that is live, so the launches of this long share one.
const SPENT_PASSWORD_LIFE: Duration = Duration::from_secs(60 * 60);

#[derive(Deserialize)]
pub(super) struct Document {
    format: u32,
    pub put: Vec<LoadedRow>,
    pub index: Index,
    #[serde(default)]
    pub time: Timestamp,
    pub needs: u64,
    pub serials: Vec<Key>,
    pub delete: Vec<Key>,
    sizes: Option<Sizes>,
    password_spent: Option<Timestamp>,
    writer: Option<Writer>,
}

/// The keys of a [`Document`] that follow its records.
#[derive(Serialize)]
struct Ending {
    index: Index,
    /// What the clock showed at that write.
    time: Timestamp,
    /// The oldest batch that is needed to rebuild the store.
    needs: u64,
    serials: Vec<Key>,
    delete: Vec<Key>,
    /// Without this batch's own bytes in `journal`.
    sizes: Sizes,
    #[serde(skip_serializing_if = "Option::is_none")]
    password_spent: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer: Option<Writer>,
}

/// What the leader of a shared journal says in each batch.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Writer {
    pub epoch: u64,
    /// A bit for each of the fleet's ports and components.
    pub parts: u32,
    /// The leader itself, until the fleet has had a command and something to run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<Candidate>,
}

/// What tells a controller from an onlooker in a fleet where nothing has run.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Candidate {
    /// A bit for each of its ports and components.
    pub parts: u32,
    /// Whether it has refused a command of its host's for not leading.
    pub is_wanted: bool,
    /// Whether it or an earlier leader has stored a command.
    #[serde(default)]
    pub follows_a_command: bool,
}

/// In bytes.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Sizes {
    /// The batches that are needed.
    journal: usize,
    /// The live records. Each pass measures them afresh.
    live: usize,
}

/// Bounds the journal by the live state: when most of it is outdated, or it has held a spent password
/// for long enough, batches also carry the live records, a slice each, after which everything older
/// can be trimmed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Compaction {
    /// The oldest batch that is needed.
    pub needs: u64,
    /// That of the last batch, or of those to come. The store only hands it on.
    pub writer: Option<Writer>,
    sizes: Sizes,
    /// Batches without sizes hold passwords even of machines that run, so the next write begins a pass.
    has_passwords: bool,
    /// When a record first let go of a password that a needed batch holds.
    password_spent: Option<Timestamp>,
    pass: Option<Pass>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Pass {
    first_batch: u64,
    /// Of the batches from that one on, and of the records up to the cursor.
    sizes: Sizes,
    /// The same as the compaction's, for those batches.
    password_spent: Option<Timestamp>,
    /// The last record written again.
    cursor: Option<Key>,
}

impl Sizes {
    fn replace(&mut self, old: usize, new: usize) {
        self.live = (self.live + new).saturating_sub(old);
    }
}

impl Compaction {
    /// When there is a batch to write even if nothing changes.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        match self.pass {
            Some(_) => Some(Timestamp::default()),
            None => self.password_spent.map(|time| time + SPENT_PASSWORD_LIFE),
        }
    }

    /// Takes note of a batch of `length` bytes that was read. Where batches give no sizes, all counts
    /// as outdated until a pass has measured it.
    pub(super) fn note(&mut self, document: &Document, length: usize) {
        let sizes = document.sizes.unwrap_or(Sizes { live: 0, ..self.sizes });
        let sizes = Sizes { journal: sizes.journal + length, ..sizes };
        let holds = |row: &LoadedRow| matches!(row, LoadedRow::Machine(it) if it.has_credentials());
        let has_passwords = (self.has_passwords && self.needs == document.needs)
            || (document.sizes.is_none() && document.put.iter().any(holds));
        let Document { needs, writer, password_spent, .. } = *document;
        *self = Self { needs, writer, sizes, has_passwords, password_spent, pass: None };
    }

    /// A store that was not built from the journal, as that journal's first batch.
    pub(crate) fn encode_whole(mut self, store: &Store) -> (Vec<u8>, Self) {
        let mut draft = Draft::new();
        self.sizes.live =
            store.keys_after(None).filter_map(|key| store.row(key)).map(|it| draft.put(&it)).sum();
        self.seal(draft, store)
    }

    /// The turn's further writes as batch `number`, and the compaction as it stands if that is committed.
    pub(crate) fn encode(mut self, store: &Store, number: u64, now: Timestamp) -> (Vec<u8>, Self) {
        let mut draft = self.draft(store, now);
        self.compact(&mut draft, store, number, now);
        self.seal(draft, store)
    }

    /// The same without the store. Such a batch does nothing to compact the journal.
    pub(crate) fn encode_alone(mut self, writes: &Writes, now: Timestamp) -> (Vec<u8>, Self) {
        let draft = self.draft(&writes.0, now);
        self.seal(draft, &writes.0)
    }

    fn draft(&mut self, store: &Store, now: Timestamp) -> Draft {
        let mut draft = Draft::new();
        let stored = store.stored();
        let is_first = |change: &&Change| change.previous_index() <= stored.index;
        for change in store.changes[stored.changes..].iter().filter(is_first) {
            let (key, old) = (change.key(), change.before().map_or(0, |row| json_bytes(&row)));
            let new = store.row(key).map(|row| draft.put(&row));
            if new.is_none() {
                draft.delete.push(key);
            }
            self.sizes.replace(old, new.unwrap_or(0));
            if let Some(pass) = self.pass.as_mut().filter(|pass| Some(key) <= pass.cursor) {
                pass.sizes.replace(old, new.unwrap_or(0));
            }
            if spends_password(store, change) {
                self.password_spent.get_or_insert(now);
                if let Some(pass) = &mut self.pass {
                    pass.password_spent.get_or_insert(now);
                }
            }
        }
        draft
    }

    /// Begins a pass if one is due, and adds its next slice.
    fn compact(&mut self, draft: &mut Draft, store: &Store, number: u64, now: Timestamp) {
        let is_outdated = self.sizes.journal + draft.bytes.len() > 3 * self.sizes.live + SLACK_BYTES;
        // A time to come means that the clock was set back.
        let is_due = self.password_spent.is_some_and(|time| now < time || time + SPENT_PASSWORD_LIFE <= now);
        if self.pass.is_none() && (std::mem::take(&mut self.has_passwords) || is_outdated || is_due) {
            self.pass = Some(Pass { first_batch: number, ..Pass::default() });
        }
        if let Some(mut pass) = self.pass.take() {
            // Twice the turn's own writes, so that a pass outruns any writer.
            let enough = draft.bytes.len() + SLICE_BYTES.max(2 * draft.bytes.len());
            let mut keys = store.keys_after(pass.cursor).peekable();
            while let Some(key) = keys.next_if(|_| draft.bytes.len() < enough) {
                pass.sizes.live += store.row(key).map_or(0, |row| draft.put(&row));
                pass.cursor = Some(key);
            }
            match keys.peek() {
                Some(_) => self.pass = Some(pass),
                None => {
                    (self.needs, self.sizes, self.password_spent) =
                        (pass.first_batch, pass.sizes, pass.password_spent)
                }
            }
        }
    }

    fn seal(mut self, Draft { mut bytes, delete }: Draft, store: &Store) -> (Vec<u8>, Self) {
        let Self { needs, writer, sizes, password_spent, .. } = self;
        let ending = Ending {
            index: store.index,
            time: store.written_at,
            needs,
            serials: store.serials(),
            delete,
            sizes,
            password_spent,
            writer,
        };
        bytes.pop_if(|last| *last == b',');
        bytes.push(b']');
        // The ending's opening brace becomes the comma that joins it on.
        let brace = bytes.len();
        serde_json::to_writer(&mut bytes, &ending).expect("keys are valid JSON");
        bytes[brace] = b',';
        let checksum = checksum(&bytes[CHECKSUM_BYTES..]);
        bytes[..CHECKSUM_BYTES].copy_from_slice(checksum.as_bytes());
        self.sizes.journal += bytes.len();
        if let Some(pass) = &mut self.pass {
            pass.sizes.journal += bytes.len();
        }
        (bytes, self)
    }
}

/// Whether the record had a password in the clear that it no longer has. A variable's values count as such.
fn spends_password(store: &Store, change: &Change) -> bool {
    if let Change::Variable(_, Some(_)) = change {
        return true;
    }
    let Change::Machine(key, Some(before)) = change else { return false };
    let had = before.password();
    had.is_some() && had != store.machines.get(*key).and_then(MachineRecord::password)
}

/// A batch that is written a record at a time, which tells the size of each.
struct Draft {
    bytes: Vec<u8>,
    delete: Vec<Key>,
}

impl Draft {
    fn new() -> Self {
        let bytes = format!("{:CHECKSUM_BYTES$}{{\"format\":{FORMAT},\"put\":[", "").into_bytes();
        Self { bytes, delete: Vec::new() }
    }

    /// Adds a record, and gives its size.
    fn put(&mut self, row: &Row) -> usize {
        let start = self.bytes.len();
        serde_json::to_writer(&mut self.bytes, row).expect("records are valid JSON");
        self.bytes.push(b',');
        self.bytes.len() - start - 1
    }
}

pub(super) fn checksum(text: &[u8]) -> String {
    format!("{:08x} ", crc32fast::hash(text))
}

/// Whether the batch's checksum holds.
pub(super) fn is_sealed(bytes: &[u8]) -> bool {
    bytes.split_at_checked(CHECKSUM_BYTES).is_some_and(|(sum, text)| sum == checksum(text).as_bytes())
}

pub(super) fn unseal(bytes: &[u8]) -> Result<Document, String> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    if !is_sealed(bytes) {
        return Err("is damaged, or was not written by fleetcore: its checksum is wrong".into());
    }
    let text = &bytes[CHECKSUM_BYTES..];
    let newer =
        |format| format!("has format {format}, from a newer fleetcore; this one reads up to {FORMAT}");
    match serde_json::from_slice::<Document>(text) {
        Ok(document) if document.format > FORMAT => Err(newer(document.format)),
        Ok(document) => Ok(document),
        Err(error) => match serde_json::from_slice::<Format>(text) {
            Ok(Format { format }) if format > FORMAT => Err(newer(format)),
            _ => Err(format!("cannot be read: {error}")),
        },
    }
}

impl Store {
    /// Applies a batch to the tables, and not to the indexes.
    pub(super) fn load_batch(&mut self, document: Document) {
        (self.index, self.written_at) = (document.index, document.time);
        for key in document.serials {
            self.load_serial(key);
        }
        for row in document.put {
            self.load_row(row);
        }
        for key in document.delete {
            self.unload_row(key);
        }
    }
}

/// Rebuilds a store from its journal's batches.
#[derive(Default)]
pub(crate) struct Loader {
    store: Store,
    compaction: Compaction,
    /// The numbers of the first and last batch so far.
    span: Option<(u64, u64)>,
}

impl Loader {
    /// The number of the last batch added; zero before the first.
    pub(crate) fn last(&self) -> u64 {
        self.span.map_or(0, |(_, last)| last)
    }

    pub(crate) fn add(&mut self, number: u64, bytes: &[u8]) -> Result<(), String> {
        let document = unseal(bytes).map_err(|cause| format!("batch {number} {cause}"))?;
        if self.span.is_some_and(|(_, last)| number != last + 1) {
            // Another engine trimmed the journal meanwhile, or it is damaged; `finish` tells which.
            *self = Self::default();
        }
        self.span = Some((self.span.map_or(number, |(first, _)| first), number));
        self.compaction.note(&document, bytes.len());
        self.store.load_batch(document);
        Ok(())
    }

    /// Who wrote the last batch, if it says.
    pub(crate) fn writer(&self) -> Option<Writer> {
        self.compaction.writer
    }

    /// Whether the fleet's id is random, and its journal says that no command was ever stored.
    pub(crate) fn may_be_renamed(&self) -> bool {
        self.writer().is_some_and(|writer| writer.candidate.is_some_and(|it| !it.follows_a_command))
            && self.store.fleets.iter().all(|fleet| fleet.inherited.is_none())
    }

    /// The fleet's id, if a batch had it.
    pub(crate) fn fleet_id(&self) -> Option<&str> {
        self.store.fleets.iter().next().map(|fleet| fleet.name.as_str())
    }

    /// Fails unless the batches so far reach back far enough.
    pub(crate) fn check_whole(&self) -> Result<(), String> {
        match self.span {
            Some((first, _)) if first > self.compaction.needs.max(1) => {
                Err(format!("batch {} is missing", first - 1))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn finish(mut self) -> Result<(Store, Compaction), String> {
        self.check_whole()?;
        (self.store.committed, self.store.committed_at) = (self.store.index, self.store.written_at);
        self.store.index_all();
        self.store.start_feed();
        Ok((self.store, self.compaction))
    }
}

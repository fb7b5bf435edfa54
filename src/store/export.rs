//! The whole state as one JSON document, and a store from one.
//!
//! Unlike a journal, such a document may have been edited, so nothing in it is trusted.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Deserialize;
use serde_ignored::Path;

use super::batch::FORMAT;
use super::schema::{Key, LoadedRow, Row};
use super::{FleetKey, FleetRecord, Store};
use crate::model::{Error, Index, Position, Problem, Problems, Result, Timestamp};

/// The longest document that is imported.
const LONGEST_BYTES: usize = 2 << 30;
/// Ids and indexes stay below this, so that counting on cannot overflow.
const NUMBER_LIMIT: u64 = 1 << 53;
/// How many characters of a key an error shows.
const LONGEST_KEY_SHOWN: usize = 64;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Document {
    /// The stored format.
    fleetcore: u32,
    index: Index,
    /// What the clock showed at the last write.
    #[serde(default)]
    time: Timestamp,
    serials: Vec<Key>,
    records: Vec<LoadedRow>,
}

#[cfg(all(test, feature = "ffi"))]
pub(crate) fn export_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    generator.subschema_for::<Document>()
}

/// What records check themselves with.
pub(crate) struct Audit<'a> {
    pub store: &'a Store,
    names: HashSet<(&'static str, String)>,
    /// The number of each application's next unit.
    pub next_units: HashMap<String, u64>,
}

pub(crate) type Finding = std::result::Result<(), String>;

/// Fails with `otherwise` unless `holds`.
pub(crate) fn require(holds: bool, otherwise: &str) -> Finding {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl Audit<'_> {
    /// Whether a record with a lower id has this name of this kind.
    pub(crate) fn has(&self, kind: &'static str, name: impl std::fmt::Debug) -> bool {
        self.names.contains(&(kind, format!("{name:?}")))
    }

    /// Fails if another record has this name of this kind.
    pub(crate) fn unique(&mut self, kind: &'static str, name: impl std::fmt::Debug) -> Finding {
        let name = format!("{name:?}");
        require(self.names.insert((kind, name.clone())), &format!("another record has the {kind} {name}"))
    }
}

/// Refuses a key that would be dropped. A journal's batches may have those, for the sake of an older
/// release that follows a newer one, but here it may be a slip of the hand.
fn read(text: &[u8]) -> Result<Document> {
    let (mut reader, mut unknown) = (serde_json::Deserializer::from_slice(text), None);
    let document: Document =
        serde_ignored::deserialize(&mut reader, |path| _ = unknown.get_or_insert_with(|| written(&path)))
            .and_then(|document| reader.end().map(|()| document))
            .map_err(|error| unreadable(text, &error))?;
    match unknown {
        _ if document.fleetcore > FORMAT => Err(newer(document.fleetcore)),
        Some(path) => Err(Error::Invalid(format!(
            "the export has the unknown key {}, which is misspelt or from a newer fleetcore",
            path.trim_start_matches('.')
        ))),
        None => Ok(document),
    }
}

/// Such as `.records[3].spec.Update`.
fn written(path: &Path) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", written(parent)),
        Path::Map { parent, key } => {
            let key = key.chars().take(LONGEST_KEY_SHOWN).flat_map(char::escape_debug);
            format!("{}.{}", written(parent), String::from_iter(key))
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            written(parent)
        }
    }
}

fn unreadable(text: &[u8], error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Format {
        fleetcore: u32,
    }
    if let Ok(Format { fleetcore }) = serde_json::from_slice(text)
        && fleetcore > FORMAT
    {
        return newer(fleetcore);
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let position =
        Position { line: error.line() as u32, column: error.column().max(1) as u32, ..Position::default() };
    let problem =
        Problem { position: Some(position), ..Problem::new("", format!("not a fleetcore export: {cause}")) };
    Problems(vec![problem]).into()
}

fn newer(format: u32) -> Error {
    Error::Invalid(format!(
        "the export has format {format}, from a newer fleetcore; this one reads up to {FORMAT}"
    ))
}

impl Store {
    /// One record a line, in a fixed order.
    pub(crate) fn export(&self) -> String {
        let json = |value: serde_json::Result<String>| value.expect("records are valid JSON");
        let serials = json(serde_json::to_string(&self.serials()));
        let (index, time) = (self.index, self.written_at.unix_nanos());
        let mut text = format!(
            "{{\"fleetcore\":{FORMAT},\"index\":{index},\"time\":{time},\"serials\":{serials},\"records\":["
        );
        // Every import sets this anew, so a store and its import have the same export.
        let fleet = FleetRecord { inherited: None, ..self.fleet().clone() };
        let row = |key| if let Key::Fleet(_) = key { Some(Row::Fleet(&fleet)) } else { self.row(key) };
        for (number, row) in self.keys_after(None).filter_map(row).enumerate() {
            text.push_str(if number == 0 { "\n" } else { ",\n" });
            text.push_str(&json(serde_json::to_string(&row)));
        }
        text + "\n]}\n"
    }

    /// An imported store is not complete until the host says so: it may be older than the fleet.
    pub(crate) fn import(text: &[u8]) -> Result<Self> {
        if text.len() > LONGEST_BYTES {
            return Err(Error::Limit(format!("an export may have at most {LONGEST_BYTES} bytes")));
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let document = read(text)?;
        let (index, time) = (document.index, Timestamp::from_unix_nanos(document.time.unix_nanos()));
        let mut store =
            Self { index, committed: index, written_at: time, committed_at: time, ..Self::default() };
        store
            .fill(document)
            .map_err(|cause| Error::Invalid(format!("the export is inconsistent: {cause}")))?;
        let fleet = FleetRecord { complete: false, inherited: Some(store.index), ..store.fleet().clone() };
        store.load_row(LoadedRow::Fleet(Box::new(fleet)));
        store.index_all();
        store.start_feed();
        Ok(store)
    }

    fn fill(&mut self, document: Document) -> Finding {
        let in_range =
            document.index < NUMBER_LIMIT && document.serials.iter().all(|key| key.number() < NUMBER_LIMIT);
        require(in_range, "its index or a serial is out of range")?;
        for key in document.serials {
            self.load_serial(key);
        }
        let mut keys = BTreeSet::new();
        for row in document.records {
            require(keys.insert(row.key()), &format!("it has {:?} twice", row.key()))?;
            require(row.key().number() > 0, "a record has no id")?;
            self.load_row(row);
        }
        require(
            self.fleets.len() == 1 && self.fleets.get(FleetKey(1)).is_some(),
            "it must have one fleet record",
        )?;
        self.misfits().next().map_or(Ok(()), |(key, cause)| Err(format!("{key:?}: {cause}")))
    }

    /// The records that break what the code takes for granted, and how.
    pub(super) fn misfits(&self) -> impl Iterator<Item = (Key, String)> {
        let mut audit = Audit { store: self, names: HashSet::new(), next_units: HashMap::new() };
        self.keys_after(None).filter_map(move |key| Some((key, self.audit(key, &mut audit).err()?)))
    }
}

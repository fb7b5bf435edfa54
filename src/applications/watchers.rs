//! The facade's watchers. Each compares the store with what it last saw, so changes coalesce and
//! nothing queues behind a slow reader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::application::Watch;
use crate::model::workload::Config;
use crate::model::{Error, Life, Result};
use crate::store::{ApplicationKey, ApplicationRecord, Awaited, Store, Wanted};

const MOST_WATCHERS: usize = 100_000;

/// Which part of one application a watcher is about.
#[derive(Clone, Copy)]
pub(crate) enum Aspect {
    /// All that goes into its provisioning info.
    Spec,
    Scale,
    Config,
}

enum Seen {
    Lives { mark: u64, lives: BTreeMap<String, (ApplicationKey, Life)> },
    Application { key: ApplicationKey, name: String, aspect: Aspect, wanted: Wanted },
}

/// The watchers of one facade, each with its last event.
#[derive(Default)]
pub(crate) struct Watchers {
    given: u64,
    open: BTreeMap<String, (Seen, Watch)>,
}

fn closed() -> Error {
    Error::NotFound("watcher closed channel".into())
}

fn lives(store: &Store) -> BTreeMap<String, (ApplicationKey, Life)> {
    store.applications.iter().map(|it| (it.name.clone(), (it.id, it.life))).collect()
}

/// 128-bit FNV-1a of the settings' JSON, whose keys are sorted. It is the same in every build.
fn hash(config: &Config) -> String {
    let step = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b);
    let bytes = serde_json::to_vec(config).unwrap_or_default();
    format!("{:032x}", bytes.into_iter().fold(0x6c62272e07bb014262b821756295c58d, step))
}

impl Watchers {
    fn register(&mut self, seen: Seen, changes: Vec<String>) -> Result<Watch> {
        if self.open.len() == MOST_WATCHERS {
            return Err(Error::Limit(format!("a facade may have at most {MOST_WATCHERS} watchers")));
        }
        self.given += 1;
        let first = Watch { id: self.given.to_string(), number: 0, changes };
        self.open.insert(first.id.clone(), (seen, first.clone()));
        Ok(first)
    }

    pub(crate) fn watch_lives(&mut self, store: &Store) -> Result<Watch> {
        let lives = lives(store);
        let names = lives.keys().cloned().collect();
        self.register(Seen::Lives { mark: store.lives_mark(), lives }, names)
    }

    pub(crate) fn watch(&mut self, application: &ApplicationRecord, aspect: Aspect) -> Result<Watch> {
        let seen = Seen::Application {
            key: application.id,
            name: application.name.clone(),
            aspect,
            wanted: application.wanted.clone(),
        };
        self.register(seen, Vec::new())
    }

    /// What must change for the watcher to have an event.
    pub(crate) fn awaited(&self, id: &str) -> Result<Awaited> {
        Ok(match &self.open.get(id).ok_or_else(closed)?.0 {
            Seen::Lives { .. } => Awaited::AnyApplication,
            Seen::Application { name, .. } => Awaited::Application(name.clone()),
        })
    }

    pub(crate) fn stop(&mut self, id: &str) -> Result<()> {
        self.open.remove(id).map(drop).ok_or_else(closed)
    }

    /// The event after `last`, if there is one. It is given again until it is handed back, so a
    /// wait that gives up at the wrong moment loses nothing.
    pub(crate) fn poll(&mut self, store: &Store, last: &Watch) -> Result<Option<Watch>> {
        let (seen, event) = self.open.get_mut(&last.id).ok_or_else(closed)?;
        if last.number >= event.number {
            match seen.advance(store) {
                Ok(Some(changes)) => (event.number, event.changes) = (event.number + 1, changes),
                Ok(None) => return Ok(None),
                Err(error) => return self.stop(&last.id).and(Err(error)),
            }
        }
        Ok(Some(event.clone()))
    }
}

impl Seen {
    /// Catches up with the store, and says what has changed. An application's watcher ends with it.
    fn advance(&mut self, store: &Store) -> Result<Option<Vec<String>>> {
        match self {
            Self::Lives { mark, .. } if *mark == store.lives_mark() => Ok(None),
            Self::Lives { mark, lives: seen } => {
                let old = std::mem::replace(seen, lives(store));
                *mark = store.lives_mark();
                let names = old.keys().chain(seen.keys()).filter(|name| old.get(*name) != seen.get(*name));
                let names: BTreeSet<_> = names.cloned().collect();
                Ok((!names.is_empty()).then(|| names.into_iter().collect()))
            }
            Self::Application { key, aspect, wanted, .. } => {
                let new = &store.applications.get(*key).ok_or_else(closed)?.wanted;
                let old = std::mem::replace(wanted, new.clone());
                Ok(match aspect {
                    Aspect::Scale => (old.scale != new.scale).then(Vec::new),
                    Aspect::Config => (old.config != new.config).then(|| vec![hash(&new.config)]),
                    Aspect::Spec => {
                        let old = Wanted { scale: new.scale, config: Arc::clone(&new.config), ..old };
                        (old != *new).then(Vec::new)
                    }
                })
            }
        }
    }
}

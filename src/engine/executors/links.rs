//! What the leader knows of each executor. None of it is stored, and executors say it again to the next leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use parking_lot::Mutex;

use crate::executor::wire::{GRACE, Key, LONGEST_HOLD, Request, Response, Session};
use crate::model::{AllocationId, Error, MachineId, Profile, Result, Stray};
use crate::ports::Reporter;

pub(in crate::engine) struct Links {
    /// The longest that a message is held.
    pub(super) hold: Duration,
    /// Whether machines without an executor have a runner.
    pub(super) has_other_runner: bool,
    /// None unless the engine leads. The lock is never held for long, or while a port is called.
    pub(super) leading: Mutex<Option<Leading>>,
    /// Held while the strays are reported, so that no list overtakes a later one.
    reporting: Mutex<()>,
}

pub(super) struct Leading {
    /// What executors know this time as leader by.
    pub engine: String,
    pub reporter: Arc<dyn Reporter>,
    pub links: BTreeMap<MachineId, Link>,
    /// Revisions, epochs' numbers and requests' ids are all drawn from this, so none repeats.
    last_number: u64,
    /// What the other runner has reported.
    pub other_strays: Vec<Stray>,
    /// Whether the strays have changed since they were last reported.
    pub has_new_strays: bool,
    /// With this many links, those of machines that are gone are dropped.
    pub sweep_at: usize,
}

#[derive(Default)]
pub(super) struct Link {
    /// None until its executor has been heard.
    pub peer: Option<Peer>,
    pub term: Option<u64>,
    /// Changes whenever its work may have.
    pub revision: u64,
    /// The revision at which the dispatcher last started each allocation.
    pub started: BTreeMap<AllocationId, u64>,
    /// What it runs without the store's wish, with whether each is to be stopped.
    pub strays: BTreeMap<Key, bool>,
    /// Dropping it ends the hold of a message.
    pub holder: Option<Sender<()>>,
}

/// One session of an executor.
pub(super) struct Peer {
    pub session: Session,
    /// The number of its latest status.
    pub latest: u64,
    pub heard_at: Instant,
    pub profile: Option<Arc<Profile>>,
    /// Its reports up to this number are in the journal.
    pub stored: u64,
    /// Each has a caller that waits, which bounds them.
    pub requests: BTreeMap<u64, (Request, Sender<Response>)>,
}

impl Links {
    pub(in crate::engine) fn new(heartbeat_ttl: Duration, has_other_runner: bool) -> Self {
        let hold = if heartbeat_ttl.is_zero() { LONGEST_HOLD } else { LONGEST_HOLD.min(heartbeat_ttl / 3) };
        Self { hold, has_other_runner, leading: Mutex::default(), reporting: Mutex::default() }
    }

    pub(super) fn with<T>(&self, edit: impl FnOnce(&mut Leading) -> T) -> Result<T> {
        self.leading
            .lock()
            .as_mut()
            .map(edit)
            .ok_or_else(|| Error::NotLeader("this engine does not lead".into()))
    }

    /// From when an executor counts as out of contact.
    pub(super) fn silent_at(&self, peer: &Peer) -> Instant {
        peer.heard_at + self.hold + GRACE
    }

    pub(super) fn report_new_strays(&self) {
        if self.with(|it| std::mem::take(&mut it.has_new_strays)) != Ok(true) {
            return;
        }
        let _reporting = self.reporting.lock();
        if let Ok((reporter, strays)) = self.with(|it| (it.reporter.clone(), it.strays())) {
            reporter.report_strays(strays);
        }
    }
}

/// What a stray's name has before that of its machine.
pub(super) const STRAY_PREFIX: &str = "executor:";

impl Leading {
    pub(super) fn new(engine: String, reporter: Arc<dyn Reporter>) -> Self {
        Self {
            engine,
            reporter,
            links: BTreeMap::new(),
            last_number: 0,
            other_strays: Vec::new(),
            has_new_strays: false,
            sweep_at: 0,
        }
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// The machine's work may have changed.
    pub(super) fn revise(&mut self, machine: &MachineId) -> &mut Link {
        let revision = self.next_number();
        let link = self.links.entry(machine.clone()).or_default();
        (link.revision, link.holder) = (revision, None);
        link
    }

    fn strays(&self) -> Vec<Stray> {
        let remote = self.links.iter().flat_map(|(machine, link)| {
            let name = move |key: &Key| format!("{STRAY_PREFIX}{}/{}", machine.as_str(), key.id);
            link.strays.keys().map(move |key| Stray::new(key.id, key.created_at, name(key)))
        });
        remote.chain(self.other_strays.clone()).collect()
    }
}

impl Link {
    /// Says whether they differ from those before.
    pub(super) fn set_strays(&mut self, keys: BTreeSet<Key>) -> bool {
        let differs = !self.strays.keys().eq(&keys);
        self.strays = keys.into_iter().map(|key| (key, self.strays.get(&key) == Some(&true))).collect();
        differs
    }
}

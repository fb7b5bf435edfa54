//! Whether the store that an engine took over is older than the fleet, as a restored backup is.

use crate::control::Turn;
use crate::model::workload::Observation;
use crate::model::{Notice, NoticeKind, Stray};
use crate::store::{Extent, FleetRecord, Store};
use crate::strays;

const WITHDRAWN: &str = "this is newer than the store, which may be a backup; \
    no stray is stopped until the store is declared complete again";

pub(super) struct BackupCheck {
    /// How far the store went at the time.
    extent: Extent,
    /// The name of something that the store cannot have known. It outlasts a turn that is undone.
    evidence: Option<String>,
}

impl BackupCheck {
    pub(super) fn new(store: &Store) -> Self {
        Self { extent: store.extent(), evidence: None }
    }

    pub(super) fn see_allocations(&mut self, store: &Store, found: &[Stray]) {
        let Extent { last_allocation, written_at, .. } = self.extent;
        let is_newer = |it: &&Stray| it.allocation > last_allocation || it.created_at > Some(written_at);
        if let Some(stray) = found.iter().filter(is_newer).find(|it| strays::is_unknown(store, it)) {
            self.evidence = Some(stray.name.clone());
        }
    }

    pub(super) fn see_application(&mut self, store: &Store, seen: &Observation) {
        if store.fleet().complete && seen.incarnation > Some(store.last_incarnation()) {
            self.evidence = Some(seen.application.clone());
        }
    }

    /// Treats a store that is older than the fleet as an imported one.
    pub(super) fn doubt(&self, turn: &mut Turn) {
        let Some(subject) = &self.evidence else { return };
        let FleetRecord { id, complete, inherited, .. } = *turn.store.fleet();
        if complete {
            turn.notices.push(Notice::new(NoticeKind::StrayFound, subject, WITHDRAWN));
        }
        if complete || inherited.is_none() {
            let inherited = inherited.or(Some(self.extent.index));
            turn.write(|tx| {
                tx.update(id, |fleet: &mut FleetRecord| {
                    (fleet.complete, fleet.inherited) = (false, inherited)
                });
            });
        }
    }
}

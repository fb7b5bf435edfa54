//! Stopping instances of the fleet that no machine claims.

use rustc_hash::FxHashSet;

use super::listing::is_in_doubt;
use super::settle::launching;
use super::{NAME, Provisioner};
use crate::control::Turn;
use crate::model::{Error, Instance, Launch, Notice, NoticeKind, Result, Sweep, Timestamp};
use crate::rules;
use crate::store::{Mark, Store};

/// Whether an unclaimed instance is kept, or may be what a launch under way has made.
pub(super) fn is_spared(store: &Store, instance: &Instance) -> bool {
    let machine = instance.tag(Launch::MACHINE_TAG).and_then(|id| store.find_machine(&id.into()));
    store.has_mark(Mark::Kept, &instance.id)
        || instance.tag(Launch::TOKEN_TAG).is_some_and(|token| launching(store, token).is_some())
        || machine.and_then(|machine| machine.provision.as_ref()).is_some_and(|it| it.open_launch.is_some())
}

fn unknown(sweep: &Sweep) -> impl Iterator<Item = &str> {
    sweep.instances.iter().chain(&sweep.too_young).map(|instance| instance.id.as_str())
}

impl Provisioner {
    /// What the last listing leaves to sweep, whatever the harvest mode.
    fn preview_sweep(&self, store: &Store, now: Timestamp) -> Option<Sweep> {
        let settings = &self.setup.settings;
        let mut sweep = Sweep { listed_at: self.listings.lookup.answered?, ..Sweep::default() };
        for (since, instance) in self.listings.unknown.values() {
            if rules::check_free(store, instance).is_ok() && !is_spared(store, instance) {
                let is_old = *since + settings.min_unknown_age <= now;
                if is_old { &mut sweep.instances } else { &mut sweep.too_young }.push(instance.clone());
            }
        }
        // The young count too, or a great many could go a few at a time as they come of age.
        sweep.needs_confirmation = unknown(&sweep).count() > settings.max_sweep as usize
            || unknown(&sweep).any(|id| store.has_mark(Mark::Withheld, id));
        Some(sweep)
    }

    /// The preview, if its listing was recent at `asked_at`. Otherwise a listing is asked for.
    pub(crate) fn recent_sweep(&mut self, turn: &Turn, asked_at: Timestamp) -> Result<Option<Sweep>> {
        self.check_running()?;
        let (lookup, interval) = (&self.listings.lookup, self.setup.settings.resync_interval);
        if lookup.answered.is_some_and(|time| time + interval >= asked_at) {
            return Ok(self.preview_sweep(turn.store, turn.now));
        }
        if let Some(why) = self.gate.suspended.as_ref().or(lookup.error.as_ref()) {
            return Err(Error::Provider(why.clone()));
        }
        if !lookup.is_coming(turn.now) {
            self.resync(turn.now);
        }
        Ok(None)
    }

    fn check_sweeping(&self, store: &Store) -> Result<()> {
        let harvest = self.setup.settings.harvest;
        if !harvest.stops_unknown() {
            return Err(Error::Conflict(format!("the harvest mode \"{harvest}\" stops no unknown instance")));
        }
        if !store.fleet().complete {
            return Err(Error::Conflict("the store has not been declared complete".into()));
        }
        Ok(())
    }

    /// Follows each listing.
    pub(super) fn sweep(&mut self, turn: &mut Turn) {
        let announced = std::mem::take(&mut self.listings.announced);
        let Some(sweep) =
            self.check_sweeping(turn.store).ok().and_then(|()| self.preview_sweep(turn.store, turn.now))
        else {
            return;
        };
        if !sweep.needs_confirmation {
            let due = if is_in_doubt(turn.store) { &[][..] } else { &sweep.instances };
            return turn.write(|tx| {
                for instance in due {
                    tx.mark(Mark::Swept, &instance.id);
                }
            });
        }
        let count = sweep.instances.len();
        self.listings.announced = count;
        if count != announced && count > 0 {
            let message = format!("a sweep of {count} unknown instances awaits confirmation");
            turn.notices.push(Notice::new(NoticeKind::SweepNeedsConfirmation, NAME, message));
        }
    }

    /// Stops exactly these instances, if a sweep would stop every one of them.
    pub(crate) fn confirm_sweep(&self, turn: &mut Turn, ids: &[String]) -> Result<()> {
        self.check_sweeping(turn.store)?;
        let sweep = self.preview_sweep(turn.store, turn.now).unwrap_or_default();
        let due = &sweep.instances;
        if let Some(id) = ids.iter().find(|id| due.binary_search_by(|it| it.id.cmp(id)).is_err()) {
            return Err(Error::Stale(format!("a sweep would not stop instance {id:?}")));
        }
        let confirmed: FxHashSet<&str> = ids.iter().map(String::as_str).collect();
        turn.write(|tx| {
            for id in unknown(&sweep) {
                if confirmed.contains(id) {
                    tx.unmark(Mark::Withheld, id);
                    tx.mark(Mark::Swept, id);
                } else if sweep.needs_confirmation {
                    tx.mark(Mark::Withheld, id);
                }
            }
        });
        Ok(())
    }
}

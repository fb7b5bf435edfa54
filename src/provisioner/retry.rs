//! What follows a start that failed, or whose outcome is unknown.

use std::time::Duration;

use super::pacing::pause;
use super::{NAME, Provisioner, provision};
use crate::control::{Turn, backoff};
use crate::model::{Life, Notice, NoticeKind, Timestamp};
use crate::ports::BrokerError;
use crate::store::{MachineKey, Mark, Provision, Stage, Tx};

/// Messages are stored with every write of their machine.
const MAX_MESSAGE_BYTES: usize = 2048;

/// A port's words, cut to size and without the password that they may quote.
pub(super) fn printable(provision: &Provision, message: &str) -> String {
    let mut message = match provision.password() {
        Some(password) => message.replace(password, "[password]"),
        None => message.into(),
    };
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message.replace('\0', " ")
}

/// Lets go of the machine's launch. If that may yet make an instance, its token gets `mark`.
pub(super) fn end_launch(tx: &mut Tx, key: MachineKey, mark: Mark) {
    let mut ended = None;
    tx.update_provision(key, |it| ended = it.open_launch.take());
    if let Some(open_launch) = ended.filter(|open_launch| open_launch.doubted) {
        tx.mark(mark, &open_launch.token);
    }
}

fn repeat_in_doubt(provision: &mut Provision) {
    provision.stage = Stage::Due(Timestamp::default());
    if let Some(open_launch) = &mut provision.open_launch {
        open_launch.doubted = true;
    }
}

/// Puts the machine in error.
pub(super) fn give_up(turn: &mut Turn, key: MachineKey, why: &str) {
    turn.write(|tx| {
        end_launch(tx, key, Mark::StrayToken);
        tx.update_provision(key, |it| {
            (it.stage, it.message) = (Stage::Failed(None), printable(it, why));
            it.failed.clear();
            it.failed_lookups = 0;
        });
    });
}

/// Has the machine wait, says why in its record and in a notice, and applies `edit`.
fn wait(turn: &mut Turn, key: MachineKey, stage: Stage, message: &str, edit: impl FnOnce(&mut Provision)) {
    let Some(it) = provision(turn.store, key) else { return };
    let message = printable(it, message);
    turn.notices.push(Notice::new(NoticeKind::CallFailed, it.spec.id.as_str(), &message));
    turn.write(|tx| {
        tx.update_provision(key, |it| {
            (it.stage, it.message) = (stage, message);
            edit(it);
        });
    });
}

/// `delay` from now, and a little more at random.
fn after(delay: Duration, turn: &mut Turn) -> Timestamp {
    turn.now + backoff(delay, delay, 1, turn.random)
}

fn in_words(delay: Duration) -> String {
    if delay.as_secs() > 0 || delay.is_zero() {
        format!("{}s", delay.as_secs())
    } else {
        format!("{delay:?}")
    }
}

impl Provisioner {
    fn retry_delay(&self, retries_spent: u32) -> Duration {
        let (first, longest) = (self.setup.settings.retry_delay, self.setup.settings.max_retry_delay);
        first.saturating_mul(1 << retries_spent.min(30)).min(longest.max(first))
    }

    /// Acts on the error of the machine's launch.
    pub(super) fn launch_failed(&mut self, turn: &mut Turn, key: MachineKey, error: &BrokerError) {
        let Some(it @ Provision { open_launch: Some(open_launch), .. }) = provision(turn.store, key) else {
            return;
        };
        let why = printable(it, &error.to_string());
        let (zone, offer) = (open_launch.zone.clone(), open_launch.offer);
        let is_removed_in_doubt = open_launch.doubted && turn.store.machines[key].life != Life::Alive;
        let failed = match error {
            BrokerError::Unknown(_) => return self.doubt(turn, key, &why),
            BrokerError::Rejected(_) => return give_up(turn, key, &why),
            BrokerError::Failed(_) => Some((zone, None)),
            BrokerError::Shortage(_) => {
                self.zones.note_shortage(it, turn.now + self.setup.settings.shortage_expiry, &why);
                Some((zone, Some(offer)))
            }
            _ => None,
        };
        // A launch in doubt is let go of only to try another place, which a host's token never does.
        if !open_launch.doubted || (failed.is_some() && it.spec.token.is_empty()) {
            turn.write(|tx| end_launch(tx, key, Mark::StrayToken));
        }
        match (failed, error) {
            (Some(failed), _) => self.move_on(turn, key, failed, &why),
            (None, BrokerError::ZoneIndependent(_)) => self.spend_retry(turn, key, &why),
            (None, _) if is_removed_in_doubt => self.doubt(turn, key, &why),
            // The gate holds it back with all the others.
            (None, _) => {
                let due = (Stage::Due(Timestamp::default()), format!("waiting for the provider: {why}"));
                turn.write(|tx| tx.update_provision(key, |it| (it.stage, it.message) = due));
            }
        }
    }

    /// Tries another place for free, if one is left.
    fn move_on(&mut self, turn: &mut Turn, key: MachineKey, failed: (String, Option<usize>), why: &str) {
        let Some(mut it) = provision(turn.store, key).cloned() else { return };
        let zone = failed.0.clone();
        it.failed.push(failed);
        if it.open_launch.is_some() || !self.zones.has_untried(&it) {
            return self.spend_retry(turn, key, why);
        }
        let (id, delay) = (&it.spec.id, self.setup.settings.retry_delay);
        let words = in_words(delay);
        let message = match zone.as_str() {
            "" => {
                format!("failed to start machine {id}, retrying in {words} with another instance type: {why}")
            }
            _ => format!(
                "failed to start machine {id} in zone {zone:?}, retrying in {words} with new availability zone: {why}"
            ),
        };
        let stage = Stage::Due(after(delay, turn));
        wait(turn, key, stage, &message, |stored| stored.failed = it.failed);
    }

    /// Begins another round of all the zones, or gives up if no retry is left.
    pub(super) fn spend_retry(&mut self, turn: &mut Turn, key: MachineKey, why: &str) {
        let Some(it) = provision(turn.store, key) else { return };
        let left = self.setup.settings.retries.saturating_sub(it.retries_spent);
        if left == 0 {
            return give_up(turn, key, why);
        }
        let delay = self.retry_delay(it.retries_spent).max(self.zones.shortage_ends(it).since(turn.now));
        let (id, words) = (&it.spec.id, in_words(delay));
        let message =
            format!("failed to start machine {id} ({why}), retrying in {words} ({left} more attempts)");
        let stage = Stage::Due(after(delay, turn));
        wait(turn, key, stage, &message, |it| {
            it.retries_spent += 1;
            it.failed.clear();
        });
    }

    /// Has the machine prepared again later, however often that takes. No launch has failed, so no retry
    /// is spent.
    pub(super) fn await_lookup(&mut self, turn: &mut Turn, key: MachineKey, awaited: &str) {
        let Some(earlier) = provision(turn.store, key).map(|it| it.failed_lookups) else { return };
        let failures = earlier.saturating_add(1);
        // Nothing ends these attempts, so they slow down even if the settings give launches no delay.
        let time = after(self.retry_delay(earlier), turn).max(pause(failures, turn));
        let message = format!("waiting for {awaited}");
        wait(turn, key, Stage::Due(time), &message, |it| it.failed_lookups = failures);
    }

    /// Has listings look for what the machine's launch may have made. It costs a retry.
    pub(super) fn doubt(&mut self, turn: &mut Turn, key: MachineKey, why: &str) {
        let Some(it) = provision(turn.store, key).filter(|it| !matches!(it.stage, Stage::Unknown(_))) else {
            return;
        };
        let delay = self.retry_delay(it.retries_spent).max(self.setup.settings.listing_lag);
        let message = format!("the outcome of starting machine {} is unknown: {why}", it.spec.id);
        wait(turn, key, Stage::Unknown(turn.now + delay), &message, |it| {
            it.retries_spent = it.retries_spent.saturating_add(1);
        });
    }

    /// A listing that should have shown the launch's instance did not. That is no proof, so the
    /// launch is repeated with its token, and stays in doubt.
    pub(super) fn not_found(&mut self, turn: &mut Turn, key: MachineKey) {
        let in_doubt = |it: &&Provision| matches!(it.stage, Stage::Calling | Stage::Unknown(_));
        let Some(it) = provision(turn.store, key).filter(in_doubt) else { return };
        let last_words = (it.retries_spent > self.setup.settings.retries).then(|| it.message.clone());
        turn.write(|tx| tx.update_provision(key, repeat_in_doubt));
        if let Some(why) = last_words {
            give_up(turn, key, &why);
        }
    }

    /// No listing can be had, so an idempotent broker is asked by repeating the launch. That spends no
    /// retry, because giving up on an instance that may be running takes a listing.
    pub(super) fn repeat_unlisted(&mut self, turn: &mut Turn, key: MachineKey) {
        let refund = match provision(turn.store, key).map(|it| it.stage) {
            Some(Stage::Unknown(_)) => 1,
            Some(Stage::Calling) => 0,
            _ => return,
        };
        if turn.store.machines[key].life != Life::Alive {
            return self.repeat_to_stop(turn, key);
        }
        turn.write(|tx| {
            tx.update_provision(key, |it| {
                it.retries_spent = it.retries_spent.saturating_sub(refund);
                repeat_in_doubt(it);
            });
        });
    }

    /// Starts a machine whose error was transient as if it were new.
    pub(super) fn start_afresh(&mut self, turn: &mut Turn, key: MachineKey) {
        turn.write(|tx| {
            tx.update_provision(key, |it| {
                (it.stage, it.retries_spent) = (Stage::Due(Timestamp::default()), 0);
                (it.message, it.modification, it.modification_message) = Default::default();
                if it.spec.token.is_empty() {
                    it.prepared = None;
                }
                if it.renews_credentials() {
                    (it.credentials, it.password_hash) = (None, String::new());
                }
            });
        });
        let message = "machines whose errors were transient start afresh";
        let notice = Notice::new(NoticeKind::RetriedMachinesWithErrors, NAME, message);
        if turn.notices.last() != Some(&notice) {
            turn.notices.push(notice);
        }
    }
}

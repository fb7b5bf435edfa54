//! When so many machines are silent that the fault is more likely the observer's.

use crate::model::Profile;
use crate::store::{MachineRecord, Observer, Share, Store};

/// Fewer silent machines than this are no majority.
const FEWEST: u32 = 3;

/// Whether the observer's silence is no evidence.
pub(crate) fn is_doubted(store: &Store, observer: Observer) -> bool {
    misses_most(store, observer) || store.fleet().doubted.contains(&observer)
}

/// Whether most machines are silent at present, or all that the observer still watches.
pub(crate) fn misses_most(store: &Store, observer: Observer) -> bool {
    let (share, held) = (store.silent(observer).share, &store.silent(observer).held);
    is_most(share)
        || is_most(store.silent_in_fleet())
        || (!held.is_empty() && share.silent == share.watched)
        || misses_small_fleet(store, observer)
}

/// Whether no heartbeat comes from a fleet that is too small for a majority, as when the engine is cut off. The other
/// observers then get errors, and no silence.
pub(crate) fn misses_small_fleet(store: &Store, observer: Observer) -> bool {
    observer == Observer::Heartbeats && is_all_of_small_fleet(store, store.silent(observer).share.silent)
}

/// Whether heartbeats would be doubted if `more` machines were late.
pub(crate) fn would_doubt_heartbeats(store: &Store, more: usize) -> bool {
    let share = store.silent(Observer::Heartbeats).share;
    let silent = share.silent + more as u32;
    is_most(Share { silent, ..share }) || is_all_of_small_fleet(store, silent)
}

/// Whether `silent` machines are all of a fleet of one or two, in which an executor has work to lose. Hosts with their
/// own agents are promised that so few machines go down when their time is up.
fn is_all_of_small_fleet(store: &Store, silent: u32) -> bool {
    let size = store.silent_in_fleet().watched;
    let has_work_to_lose = |it: &MachineRecord| {
        it.is_watched_by(Observer::Heartbeats)
            && it.profile.attributes.contains_key(Profile::EXECUTOR)
            && !store.load(it.id).live.is_empty()
    };
    (1..FEWEST).contains(&size) && silent >= size && store.machines.iter().any(has_work_to_lose)
}

/// Whether more than half are silent, and enough of them to tell.
fn is_most(share: Share) -> bool {
    share.silent >= FEWEST && share.silent > share.watched / 2
}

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
/// observers then get errors, and no silence. Hosts are promised that a lone machine of their own agent goes down.
pub(crate) fn misses_small_fleet(store: &Store, observer: Observer) -> bool {
    observer == Observer::Heartbeats
        && match small_fleet(store, store.silent(observer).share.silent)[..] {
            [] => false,
            [lone] => has_executor(lone),
            _ => true,
        }
}

/// Whether heartbeats would be doubted if `more` machines were late. That delays a verdict, so in a small fleet it
/// holds only for executors, which beat too often to be late while they are in contact.
pub(crate) fn would_doubt_heartbeats(store: &Store, more: usize) -> bool {
    let share = store.silent(Observer::Heartbeats).share;
    let silent = share.silent + more as u32;
    is_most(Share { silent, ..share }) || small_fleet(store, silent).into_iter().any(has_executor)
}

/// The machines of a fleet that is too small for a majority, if they are no more than `silent` and have work to lose.
fn small_fleet(store: &Store, silent: u32) -> Vec<&MachineRecord> {
    let size = store.silent_in_fleet().watched;
    if !(1..FEWEST).contains(&size) || silent < size {
        return Vec::new();
    }
    let counts = |it: &&MachineRecord| {
        it.is_watched_by(Observer::Heartbeats) || it.silence(Observer::Heartbeats).is_some()
    };
    let machines = Vec::from_iter(store.machines.iter().filter(counts));
    if machines.iter().all(|it| store.load(it.id).live.is_empty()) { Vec::new() } else { machines }
}

fn has_executor(machine: &MachineRecord) -> bool {
    machine.profile.attributes.contains_key(Profile::EXECUTOR)
}

/// Whether more than half are silent, and enough of them to tell.
fn is_most(share: Share) -> bool {
    share.silent >= FEWEST && share.silent > share.watched / 2
}

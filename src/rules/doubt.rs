//! When so many machines are silent that the fault is more likely the observer's.

use crate::store::{Observer, Share, Store};

/// Fewer silent machines than this cast no doubt on an observer.
const FEWEST: u32 = 3;

/// Whether the observer's silence is no evidence.
pub(crate) fn is_doubted(store: &Store, observer: Observer) -> bool {
    misses_most(store, observer) || store.fleet().doubted.contains(&observer)
}

/// Whether most machines are silent at present, or all that the observer still watches.
pub(crate) fn misses_most(store: &Store, observer: Observer) -> bool {
    let (share, held) = (store.silent(observer).share, &store.silent(observer).held);
    is_most(share) || is_most(store.silent_in_fleet()) || (!held.is_empty() && share.silent == share.watched)
}

/// Whether more than half are silent, and enough of them to tell.
pub(crate) fn is_most(share: Share) -> bool {
    share.silent >= FEWEST && share.silent > share.watched / 2
}

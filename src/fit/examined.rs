//! One set of rules' candidates in one tier, with their [`RoomTree`] once that pays.

use std::sync::Arc;

use super::candidates::Candidates;
use super::fleet::Row;
use super::room_tree::{Node, RoomTree};
use super::score::Envelope;
use crate::store::Store;

/// Looking at one machine by itself, or moving it in the tree, costs as much as this many in a pass over all.
/// Tests want both ways for small fleets.
pub(super) const ROWS_PER_LOOK: usize = if cfg!(test) { 2 } else { 32 };
/// The tree is used from this many rankings in a row between which few machines changed.
const QUIET_RANKINGS: u32 = if cfg!(test) { 2 } else { 8 };

pub(super) struct Examined {
    pub candidates: Arc<Candidates>,
    tree: Option<MarkedTree>,
    /// Where the store's log of machines was at the last ranking.
    ranked_at: u64,
    quiet_rankings: u32,
}

/// A tree, with how far it has followed the store's logs.
struct MarkedTree {
    tree: Arc<RoomTree>,
    mark: u64,
    generation: u64,
}

impl Examined {
    pub(super) fn new(store: &Store, candidates: Candidates) -> Self {
        let ranked_at = store.machine_log_position();
        Self { candidates: Arc::new(candidates), tree: None, ranked_at, quiet_rankings: 0 }
    }

    /// The tree as the store is now, for one more ranking. None if a pass over all machines is likely to be quicker.
    pub(super) fn tree(&mut self, store: &Store) -> Option<Arc<RoomTree>> {
        let (mark, generation) = (store.machine_log_position(), store.offer_generation());
        let (candidates, fleet) = (&*self.candidates, &*self.candidates.fleet);
        let changes = (mark - std::mem::replace(&mut self.ranked_at, mark)) as usize;
        let is_quiet = changes < fleet.keys.len() / ROWS_PER_LOOK;
        self.quiet_rankings = if is_quiet { QUIET_RANKINGS.min(self.quiet_rankings + 1) } else { 0 };
        if self.quiet_rankings < QUIET_RANKINGS {
            return None;
        }
        let known = self.tree.take().and_then(|it| {
            let changed =
                store.machines_changed_since(it.mark)?.chain(store.offers_changed_since(it.generation)?);
            Some((it.tree, Vec::from_iter(changed.filter_map(|machine| fleet.row(machine)))))
        });
        let (mut tree, mut rows) = known.unwrap_or_else(|| {
            let empty = RoomTree::new(fleet.keys.len(), candidates.buckets);
            (Arc::new(empty), Vec::from_iter(0..fleet.keys.len() as Row))
        });
        rows.sort_unstable();
        rows.dedup();
        for row in rows {
            let Some(candidate) = candidates.by_row[row as usize] else { continue };
            let machine = fleet.still_offers(store, row).then(|| {
                let envelope = Envelope::of(fleet.size(row).usable(), &fleet.usage(store, row));
                Node::machine(row, envelope, candidate.affinity)
            });
            Arc::make_mut(&mut tree).set(candidate.bucket as usize, row, machine);
        }
        Some(self.tree.insert(MarkedTree { tree, mark, generation }).tree.clone())
    }
}

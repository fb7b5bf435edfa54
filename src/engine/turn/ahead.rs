//! Placing on a second core while the journal stores what was placed before.
//!
//! When the scheduler has more work than one turn's budget, and nobody waits for the loop, the turn goes on
//! for several batches. Nothing of it is released before the last is stored. If one is not stored, the turn
//! ends with the batch before.

use std::sync::Arc;

use crate::control::{Controller, Turn};
use crate::engine::core::Core;
use crate::engine::shared::Shared;
use crate::model::Timestamp;
use crate::ports::Appended;

/// The last batch of a turn is stored with nothing beside it, and the first one's events wait for it.
const MOST_BATCHES: usize = 8;

impl Core {
    /// Appends the turn's writes, and those that it makes meanwhile. The answer is about the last batch.
    ///
    /// The controllers see only the turn's own time, `now`: a stall meanwhile is not excused until the turn has
    /// ended, so no timer may come due in it.
    pub(super) fn append(&mut self, shared: &Shared, now: Timestamp, has_command: bool) -> Appended {
        for _ in 1..MOST_BATCHES {
            let (Some(pool), Some(journal)) = (self.pool_to_work_ahead(shared, now), &mut self.journal)
            else {
                break;
            };
            self.stalls.listen(shared.clock.now(), 1);
            shared.lease.note_turn(Some(shared.clock.now()));
            let (append, sent) =
                (journal.append_later(shared, &self.store, has_command), self.store.savepoint());
            let Self { store, random, notices, controllers, .. } = self;
            let answer = pool.in_place_scope(|scope| {
                scope.spawn(|_| controllers.settle(&mut Turn { store, now, random, notices, budget: 0 }));
                append()
            });
            if answer != Appended::Committed {
                self.store.roll_back(sent);
                self.notices.clear();
                self.controllers.reset(&self.store, now);
                self.controllers.excuse(&self.store, shared.clock.now(), shared.settings.grace);
                return answer;
            }
            self.store.note_stored(sent);
            self.outcomes.commit();
            if self.store.savepoint() == sent {
                return answer;
            }
        }
        let Some(journal) = &mut self.journal else { return Appended::Committed };
        journal.append(shared, &self.store, has_command)
    }

    fn pool_to_work_ahead(&self, shared: &Shared, now: Timestamp) -> Option<Arc<rayon::ThreadPool>> {
        let scheduler = self.controllers.scheduler.as_ref()?;
        let pool =
            scheduler.fitter().pool().filter(|_| scheduler.deadline().is_some_and(|due| due <= now))?;
        let requests =
            self.commands.len() + self.queries.len() + self.set_aside.len() + shared.waiting_inputs();
        let news = self.outcomes.len() + shared.outcomes.1.len() + self.notices.len();
        // A reader that keeps up with single batches must not lag because their events come together.
        let has_room = |most| shared.subscribers().iter().all(|it| it.interest.capacity >= most);
        let is_compacting = self.journal.as_ref()?.deadline().is_some_and(|due| due <= now);
        let may_go_on = requests + news == 0
            && !is_compacting
            && !shared.is_closed()
            && shared.lease.leading(shared.clock.now()).is_some();
        (may_go_on && has_room(4 * self.store.changes().len())).then(|| pool.clone())
    }
}

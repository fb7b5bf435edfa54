//! The requests that have run and have no answer yet. Each runs again only when what it awaits has changed.

use std::collections::{BTreeMap, BTreeSet};

use super::request::{Context, Request};
use crate::model::{Error, Index};
use crate::store::{Awaited, Store};

/// Abandoned waits are looked for when the open ones have doubled, and grown by this many more.
const SWEEP_SLACK: usize = 64;

#[derive(Default)]
pub(super) struct OpenWaits {
    /// By arrival.
    open: BTreeMap<u64, Box<dyn Request>>,
    arrivals: u64,
    /// None has those that run after every turn.
    by_awaited: BTreeMap<Option<Awaited>, BTreeSet<u64>>,
    due: BTreeSet<u64>,
    /// The last write for which waits were woken.
    seen: Index,
    sweep_at: usize,
}

impl OpenWaits {
    /// Takes a request that has just run.
    pub(super) fn add(&mut self, request: Box<dyn Request>) {
        if self.open.len() >= self.sweep_at {
            let abandoned = self.open.iter().filter(|(_, it)| it.is_abandoned());
            for number in Vec::from_iter(abandoned.map(|(number, _)| *number)) {
                self.finish(number);
            }
            self.sweep_at = 2 * self.open.len() + SWEEP_SLACK;
        }
        self.arrivals += 1;
        self.by_awaited.entry(request.awaited().cloned()).or_default().insert(self.arrivals);
        self.open.insert(self.arrivals, request);
    }

    pub(super) fn wake(&mut self, awaited: Option<Awaited>) {
        self.due.extend(self.by_awaited.get(&awaited).into_iter().flatten());
    }

    /// Runs those that may have their answer now, oldest first. Call it between turns.
    pub(super) fn run_due(&mut self, context: &mut Context) {
        self.wake_for_changes(context.store());
        self.wake(None);
        while let Some(number) = self.due.pop_first() {
            self.run(number, context);
        }
        while let Some(&number) =
            self.by_awaited.get(&Some(Awaited::FreeEvaluation)).and_then(BTreeSet::first)
            && self.run(number, context)
        {}
    }

    /// Says whether it has ended. A request stays open while it runs, so that a panic still gets it an answer.
    fn run(&mut self, number: u64, context: &mut Context) -> bool {
        let has_ended = self.open.get_mut(&number).is_some_and(|request| request.run(context));
        if has_ended {
            self.finish(number);
        }
        has_ended
    }

    fn wake_for_changes(&mut self, store: &Store) {
        let since = std::mem::replace(&mut self.seen, store.index());
        if self.by_awaited.keys().all(Option::is_none) {
            return;
        }
        if !store.remembers(since) {
            return self.due.extend(self.open.keys());
        }
        let changed: BTreeSet<Awaited> = store.feed_since(since).flat_map(|it| it.awaited()).collect();
        for awaited in changed {
            self.wake(Some(awaited));
        }
    }

    fn finish(&mut self, number: u64) {
        let Some(request) = self.open.remove(&number) else { return };
        let awaited = request.awaited().cloned();
        if self.by_awaited.get_mut(&awaited).is_some_and(|alike| alike.remove(&number) && alike.is_empty()) {
            self.by_awaited.remove(&awaited);
        }
        request.finish(None);
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        for request in std::mem::take(self).open.into_values() {
            request.finish(Some(error));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::Engine;
    use crate::store::Awaited;

    #[test]
    fn waits_that_were_given_up_do_not_pile_up() {
        let (engine, held) = (Engine::builder().manual_clock().open().unwrap(), Arc::new(()));
        for _ in 0..1000 {
            let held = held.clone();
            let never = move |_: &mut super::Context| Ok(Some(held.clone()).filter(|_| false));
            drop(engine.nonblocking().until(Some(Awaited::AnyApplication), never).unwrap());
        }
        assert!(Arc::strong_count(&held) <= 2 * super::SWEEP_SLACK, "{}", Arc::strong_count(&held));
    }
}

//! The control thread.

use std::sync::Arc;

use crossbeam::channel::Select;

use super::core::Core;
use super::shared::Shared;
use crate::control::earliest;

/// Runs turns until the engine is closed and its last call has returned.
pub(super) fn run(shared: &Arc<Shared>, mut core: Core) {
    loop {
        let last = shared.is_closed() && shared.pool.running().is_empty();
        core.turn(shared);
        if last {
            return core.finish(shared);
        }
        sleep(shared, &mut core);
    }
}

/// Waits for an input, an outcome or the next deadline.
fn sleep(shared: &Shared, core: &mut Core) {
    let mut select = Select::new();
    select.recv(&shared.outcomes.1);
    if shared.is_closed() {
        if !shared.pool.running().is_empty() {
            select.ready();
        }
        return;
    }
    if core.takes_inputs(shared) {
        select.recv(&shared.inputs.1);
    }
    let mut now = shared.clock.now();
    let calls = shared.pool.deadline(now);
    let deadline = earliest([core.deadline(), calls, shared.lease.expiry(now)]);
    // A process that is frozen in its sleep finds that out only by waking often.
    let ticks = !core.is_unsure() && (calls.is_some() || core.controllers.awaits_news());
    while deadline.is_none_or(|deadline| deadline > now) {
        if ticks {
            core.stalls.listen(now, 1);
        } else if !core.is_unsure() {
            core.stalls.rest(now);
        }
        match earliest([deadline, ticks.then(|| now + core.stalls.tick())]) {
            _ if core.stalls.has_stalled() => return,
            Some(wake) if select.ready_timeout(wake.since(now)).is_ok() => return,
            Some(_) => now = shared.clock.now(),
            None => {
                select.ready();
                return;
            }
        }
    }
}

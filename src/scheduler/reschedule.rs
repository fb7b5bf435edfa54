//! When a failed allocation is replaced, and what its replacement inherits.

use std::time::Duration;

use crate::model::job::{DelayFunction, Reschedule};
use crate::model::{AllocationId, Timestamp};
use crate::rules;
use crate::store::{AllocationRecord, Attempt};

/// Whatever is due this soon goes now.
pub(super) const SOON: Duration = Duration::from_secs(1);
/// Reschedules this close together share one timed evaluation.
const SHARED_WINDOW: Duration = Duration::from_secs(5);
/// How much history a line keeps beyond what its policy counts.
const KEPT_ATTEMPTS: usize = 5;

fn delay(policy: &Reschedule, attempts: &[Attempt], failed_at: Timestamp) -> Duration {
    let grown = match (policy.delay_function, attempts) {
        (DelayFunction::Exponential, [.., last]) => last.delay.saturating_mul(2),
        // After a reset to the first delay, the series starts again.
        (DelayFunction::Fibonacci, [.., before, last]) if before.delay <= last.delay => {
            before.delay.saturating_add(last.delay)
        }
        _ => return policy.delay,
    };
    let survived = attempts.last().is_some_and(|last| failed_at.since(last.at) > policy.max_delay);
    match grown {
        grown if policy.max_delay.is_zero() || grown <= policy.max_delay => grown,
        _ if survived => policy.delay,
        _ => policy.max_delay,
    }
}

/// When the failed allocation may be replaced; none if its policy forbids it.
pub(super) fn due(allocation: &AllocationRecord, policy: &Reschedule) -> Option<Timestamp> {
    let (detail, failed_at) = (allocation.detail(), allocation.failed_at());
    let due = || detail.reschedule_at.unwrap_or(failed_at + delay(policy, &detail.attempts, failed_at));
    rules::may_reschedule(allocation, policy, failed_at).then(due)
}

/// Groups later reschedules so that each batch runs at the time of its first.
pub(super) fn batches(mut later: Vec<(Timestamp, AllocationId)>) -> Vec<(Vec<AllocationId>, Timestamp)> {
    later.sort_unstable();
    let mut batches: Vec<(Vec<AllocationId>, Timestamp)> = Vec::new();
    for (time, id) in later {
        match batches.last_mut().filter(|(_, first)| time.since(*first) < SHARED_WINDOW) {
            Some((ids, _)) => ids.push(id),
            None => batches.push((vec![id], time)),
        }
    }
    batches
}

/// The history of the allocation that replaces `failed` now.
pub(super) fn history_after(failed: &AllocationRecord, policy: &Reschedule, now: Timestamp) -> Vec<Attempt> {
    let mut attempts = failed.detail().attempts.clone();
    let delay = delay(policy, &attempts, failed.failed_at());
    attempts.push(Attempt { at: now, delay, machine: failed.machine });
    attempts.split_off(attempts.len().saturating_sub(KEPT_ATTEMPTS.max(policy.attempts as usize)))
}

//! How a port's news and failures reach the control loop.

use std::sync::{Arc, Weak};

use crate::engine::outcome::Outcome;
use crate::engine::shared::Shared;
use crate::ports::{Call, PortError};

/// Where ports send their news. It does not keep the engine alive.
pub(super) struct Sink(pub Weak<Shared>);

impl Sink {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self(Arc::downgrade(shared))
    }

    pub(super) fn tell(&self, news: Outcome) {
        if let Some(shared) = self.0.upgrade() {
            shared.tell(news);
        }
    }

    /// Fails the engine at its next turn, however full the queue of news is.
    pub(super) fn fail(&self, cause: String) {
        if let Some(shared) = self.0.upgrade() {
            shared.deliver(Outcome::Panic(cause));
        }
    }
}

/// The failure of a call that the engine cancelled is of its own making. The next engine calls again.
pub(super) fn unless_interrupted<T>(
    call: &dyn Call,
    result: Result<T, PortError>,
    outcome: impl FnOnce(Result<T, PortError>) -> Outcome,
) -> Outcome {
    if result.is_err() && call.is_cancelled() { Outcome::Nothing } else { outcome(result) }
}

//! A command or query as the control loop sees it.

use super::controllers::Controllers;
use super::settings::Settings;
use crate::control::Turn;
use crate::model::{Commit, Error, Result};
use crate::rules;
use crate::store::{Awaited, Store, Tx};

/// When the loop runs a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// In a turn. Its answer is held until the turn is durable.
    Command,
    /// After a turn, so that it sees only what is durable. A long one goes on after later turns.
    Query,
    /// Like a query, and again whenever what it awaits has changed, until it has an answer.
    Wait,
}

pub(super) trait Request: Send {
    fn kind(&self) -> Kind;
    /// What must change for it to be worth running again. None if any turn may do.
    fn awaited(&self) -> Option<&Awaited>;
    /// Whether nobody wants its answer any more.
    fn is_abandoned(&self) -> bool;
    /// Returns whether it has its answer, or is abandoned.
    fn run(&mut self, context: &mut Context) -> bool;
    /// Delivers its answer, or `error` in place of it.
    fn finish(self: Box<Self>, error: Option<&Error>);
}

/// A change outside the store and the controllers, which could not be undone.
pub(super) type OnSuccess = Box<dyn FnOnce() + Send>;

/// What a command or query works with on the control loop. Only a command may write.
pub(super) struct Context<'a> {
    pub turn: Turn<'a>,
    pub controllers: &'a mut Controllers,
    pub settings: &'a Settings,
    /// If the engine does not lead, what it answers to a call that only a leader can.
    pub not_leader: Option<Error>,
    /// What the command leaves to be done if, and just before, it is answered with success.
    pub on_success: Option<OnSuccess>,
    /// The waits that it may have ended, although no record shows that.
    pub woken: Vec<Awaited>,
}

impl<'a> Context<'a> {
    pub(super) fn new(turn: Turn<'a>, controllers: &'a mut Controllers, settings: &'a Settings) -> Self {
        Self { turn, controllers, settings, not_leader: None, on_success: None, woken: Vec::new() }
    }

    pub(super) fn store(&self) -> &Store {
        self.turn.store
    }

    /// Runs a command as one transaction.
    pub(super) fn commit(&mut self, body: impl FnOnce(&mut Tx) -> Result<Commit>) -> Result<Commit> {
        rules::command(self.turn.store, self.turn.now, body)
    }
}

/// The controller, or the error for a call that needs it.
pub(super) fn enabled<'a, C>(controller: &'a mut Option<C>, name: &str) -> Result<&'a mut C> {
    controller.as_mut().ok_or_else(|| Error::Disabled(format!("{name} not enabled")))
}

//! What the control loop owns, and how it tells subscribers of a turn.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::backlog::Backlog;
use super::controllers::Controllers;
use super::durability::ClaimedJournal;
use super::leadership::elector::Elector;
use super::leadership::following::Following;
use super::logging::{self, LogLevel};
use super::open_waits::OpenWaits;
use super::outcome::Outcome;
use super::ports::Ports;
use super::reentry::Inside;
use super::request::Request;
use super::shared::Shared;
use super::stalls::StallMeter;
use crate::model::{Error, Event, EventKind, Index, Notice, NoticeKind, Timestamp};
use crate::store::Store;

pub(super) enum Role {
    Leading,
    /// The journal refused a turn. Until the time given, only a command starts another.
    Refused(Timestamp),
    /// The last turn may or may not be stored. Nothing moves until the journal says.
    Unsure {
        reason: String,
        retry_at: Timestamp,
    },
    Following(Box<Following>),
    Failed,
}

pub(super) struct Core {
    pub store: Store,
    pub controllers: Controllers,
    /// None without a journal, and while following.
    pub journal: Option<ClaimedJournal>,
    pub elector: Option<Elector>,
    pub role: Role,
    pub random: fastrand::Rng,
    /// The last index of which subscribers were told.
    pub published: Index,
    pub commands: Vec<Box<dyn Request>>,
    /// Requests that were taken out of the ports' way while the last turn was in doubt.
    pub set_aside: VecDeque<Box<dyn Request>>,
    /// Queries that have not run yet.
    pub queries: VecDeque<Box<dyn Request>>,
    pub waits: OpenWaits,
    pub outcomes: Backlog,
    pub stalls: StallMeter,
    /// Outcomes for later, by time and then arrival.
    pub delayed: BTreeMap<(Timestamp, u64), Outcome>,
    pub arrivals: u64,
    pub notices: Vec<Notice>,
    /// Last, so that the ports' destructors run after everything that could use them.
    pub ports: Arc<Ports>,
}

impl Core {
    pub(super) fn new(
        store: Store,
        controllers: Controllers,
        journal: Option<ClaimedJournal>,
        elector: Option<Elector>,
        random: fastrand::Rng,
        ports: Arc<Ports>,
        stalls: StallMeter,
    ) -> Self {
        Self {
            published: store.index(),
            store,
            controllers,
            journal,
            elector,
            role: Role::Leading,
            random,
            commands: Vec::new(),
            set_aside: VecDeque::new(),
            queries: VecDeque::new(),
            waits: OpenWaits::default(),
            outcomes: Backlog::default(),
            stalls,
            delayed: BTreeMap::new(),
            arrivals: 0,
            notices: Vec::new(),
            ports,
        }
    }

    /// Whether the last turn is in doubt, so that no request can be served.
    pub(super) fn is_unsure(&self) -> bool {
        matches!(self.role, Role::Unsure { .. })
    }

    pub(super) fn undo(&mut self, shared: &Shared, notice: Notice, error: &Error) {
        self.store.undo_turn();
        self.outcomes.undo();
        self.notices = vec![notice];
        self.publish(shared);
        for command in self.commands.drain(..) {
            command.finish(Some(error));
        }
    }

    pub(super) fn forget_outcomes(&mut self) {
        self.outcomes = Backlog::default();
        self.delayed.clear();
    }

    pub(super) fn publish(&mut self, shared: &Shared) {
        let index = self.store.index();
        let since = std::mem::replace(&mut self.published, index);
        let notices = std::mem::take(&mut self.notices);
        for notice in &notices {
            self.log(shared, notice.kind.level(), &format!("{}: {}", notice.subject, notice.message));
        }
        let count = |kind| notices.iter().filter(|notice| notice.kind == kind).count() as u64;
        let mut metrics = shared.metrics.lock();
        metrics.measure(&self.store);
        metrics.commands += self.commands.len() as u64;
        metrics.provider_errors += count(NoticeKind::CallFailed) + count(NoticeKind::ComponentStopped);
        metrics.journal_refusals += count(NoticeKind::JournalRefused);
        drop(metrics);
        if since < index || !notices.is_empty() {
            let notices = notices.into_iter().map(|notice| Event { index, kind: EventKind::Notice(notice) });
            shared.subscribers.lock().distribute(&self.store, since, notices);
        }
    }

    pub(super) fn log(&self, shared: &Shared, level: LogLevel, message: &str) {
        let logger = self.ports.logger.as_deref();
        if logging::is_wanted(logger, level) && !shared.is_abandoned() {
            shared.host_code("the log callback", Inside::Sealed, || logging::write(logger, level, message));
        }
    }
}

impl NoticeKind {
    fn level(self) -> LogLevel {
        match self {
            Self::ComponentStopped => LogLevel::Error,
            Self::CallFailed | Self::JournalRefused | Self::Fenced => LogLevel::Warn,
            Self::InvalidCredential | Self::SweepNeedsConfirmation | Self::StrayFound => LogLevel::Warn,
            Self::Elected | Self::Following => LogLevel::Info,
            _ => LogLevel::Debug,
        }
    }
}

//! What an executor says to the engine, and what it makes of the answers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::{Receiver, Sender};

use super::folder::{Folder, Identity};
use super::holdings::Holdings;
use super::pace::Pace;
use super::questions::Questions;
use crate::executor::Runtime;
use crate::executor::wire::{Answer, Epoch, Message, Orders, Request, Response, Status};
use crate::model::{Error, Profile, Result};

/// A message has at most this much of tasks' output, or else one response.
const RESPONSE_BYTES: usize = 1 << 20;

pub(super) struct State {
    pub(super) identity: Identity,
    pub(super) holdings: Holdings,
    pub(super) questions: Questions,
    pub(super) pace: Pace,
    pub(super) leader: Leader,
    /// Why it takes no more calls.
    pub(super) end: Option<Error>,
    /// Dropping it wakes all who wait for a change.
    pub(super) bell: Option<(Sender<()>, Receiver<()>)>,
}

/// What holds only for the engine of the present epoch, and only in this session.
#[derive(Default)]
pub(super) struct Leader {
    /// That of its last work which was taken whole; zero for none.
    revision: u64,
    has_profile: bool,
    last_request: u64,
    /// Those that have yet to be carried out.
    pub(super) requests: VecDeque<Request>,
    responses: Vec<Response>,
}

impl State {
    pub(super) fn open(
        folder: Folder,
        profile: Arc<Profile>,
        runtime: &Runtime,
        now: Instant,
    ) -> io::Result<Self> {
        let identity = folder.next_identity()?;
        Ok(Self {
            holdings: Holdings::open(folder, (&identity.machine, profile), runtime, now)?,
            identity,
            questions: Questions::default(),
            pace: Pace::new(now),
            leader: Leader::default(),
            end: None,
            bell: None,
        })
    }

    pub(super) fn check_open(&self) -> Result<()> {
        self.end.clone().map_or(Ok(()), Err)
    }

    pub(super) fn engine(&self) -> &str {
        self.identity.epoch.as_ref().map_or("", |it| &it.engine)
    }

    fn has_news(&self) -> bool {
        !self.holdings.outbox.is_empty() || !self.leader.responses.is_empty()
    }

    fn status_due(&self, now: Instant) -> Instant {
        self.pace.due(self.has_news(), now)
    }

    pub(super) fn message_due(&self, now: Instant) -> Instant {
        self.questions.due().into_iter().fold(self.status_due(now), Instant::min)
    }

    pub(super) fn take_message(&mut self, now: Instant) -> Option<Message> {
        let (number, status, question) = if self.status_due(now) <= now {
            let (number, status) = self.take_status(now);
            (number, Some(status), None)
        } else {
            let (number, question) = self.questions.take(now)?;
            (number, None, Some(question))
        };
        let Identity { session, fleet, machine, .. } = self.identity.clone();
        Some(Message { fleet, machine, session, number, status, question })
    }

    fn take_status(&mut self, now: Instant) -> (u64, Status) {
        let (number, hold) = self.pace.send(self.has_news(), self.holdings.longest_hold(), now);
        let mut bytes = 0;
        let fits = |it: &&Response| {
            let is_first = bytes == 0;
            bytes += it.data.len();
            is_first || bytes <= RESPONSE_BYTES
        };
        let status = Status {
            epoch: self.identity.epoch.clone(),
            revision: self.leader.revision,
            hold,
            profile: (!self.leader.has_profile).then(|| self.holdings.profile.clone()),
            jobs: self.holdings.job_digests(),
            unlisted: self.holdings.unlisted(),
            reports: self.holdings.outbox.oldest(),
            last_request: self.leader.last_request,
            responses: self.leader.responses.iter().take_while(fits).cloned().collect(),
        };
        (number, status)
    }

    /// Has the response sent, unless another engine has taken over from the one that asked.
    pub(super) fn respond(&mut self, engine: &str, response: Response, now: Instant) {
        if engine == self.engine() {
            self.leader.responses.push(response);
            self.pace.hurry(now);
        }
    }

    pub(super) fn receive(&mut self, answer: Answer, now: Instant) -> Result<()> {
        self.check_open()?;
        self.check_answer(&answer)?;
        if let Some(values) = answer.values {
            self.questions.answer(answer.number, values);
            return Ok(());
        }
        let Some(orders) = answer.orders else {
            self.pace.note_dismissal(answer.number, now);
            return Ok(());
        };
        if orders.epoch.engine != self.engine() {
            self.leader = Leader::default();
        }
        let held = self.identity.epoch.as_ref().filter(|it| it.engine == orders.epoch.engine);
        let (is_overtaken, hold) = (held.is_some_and(|it| it.number >= orders.epoch.number), orders.hold);
        let mut has_news = false;
        if !is_overtaken {
            let is_new_term = held.is_none_or(|it| it.term != orders.epoch.term);
            (self.identity.fleet, self.identity.machine) = (answer.fleet, answer.machine);
            self.identity.epoch = Some(orders.epoch.clone());
            if is_new_term {
                self.holdings.folder.save_identity(&self.identity);
            }
            has_news = self.obey(orders, now);
        }
        if let Some(contact) = self.pace.note_answer(answer.number, hold, has_news, now) {
            self.holdings.note_contact(contact, now);
        }
        Ok(())
    }

    fn check_answer(&self, answer: &Answer) -> Result<()> {
        let Identity { session, fleet, machine, epoch } = &self.identity;
        let is_older = |(new, held): &(&Epoch, &Epoch)| {
            new.term < held.term || (new.term == held.term && new.engine != held.engine)
        };
        let epochs = answer.orders.as_ref().map(|it| &it.epoch).zip(epoch.as_ref());
        let why = if answer.fleet.is_empty() {
            return Err(Error::Invalid("the answer names no fleet".into()));
        } else if !fleet.is_empty() && answer.fleet != *fleet {
            format!("is of fleet {:?}, and this executor's folder is of fleet {fleet:?}", answer.fleet)
        } else if !fleet.is_empty() && answer.machine != *machine {
            format!("is for machine {:?}, and this is {:?}", answer.machine.as_str(), machine.as_str())
        } else if let Some((new, held)) = epochs.filter(is_older) {
            format!(
                "has epoch {}, and this executor has followed another engine under epoch {}",
                new.term, held.term
            )
        } else if answer.session != *session {
            "is to a message that this executor has not sent".into()
        } else {
            return Ok(());
        };
        Err(Error::Conflict(format!("the answer {why}")))
    }

    /// Says whether they have brought it further, so that the next status need not wait.
    fn obey(&mut self, orders: Orders, now: Instant) -> bool {
        let leader = &mut self.leader;
        let mut has_news =
            std::mem::replace(&mut leader.has_profile, !orders.wants_profile) == orders.wants_profile;
        if let Some(work) = orders.work {
            let revision = work.revision;
            if self.holdings.take_work(work, leader.revision == 0, now) {
                (leader.revision, has_news) = (revision, true);
            }
        }
        has_news |= self.holdings.note_stored(orders.stored);

        let is_awaited = |id: u64| orders.requests.iter().any(|it| it.id == id);
        has_news |= leader.responses.extract_if(.., |it| !is_awaited(it.id)).count() > 0;
        leader.requests.retain(|it| is_awaited(it.id));
        for request in orders.requests {
            if request.id > leader.last_request {
                (leader.last_request, has_news) = (request.id, true);
                leader.requests.push_back(request);
            }
        }
        has_news
    }
}

//! From an executor's message to its answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use crossbeam::channel::{self, Receiver};

use super::admission::{self, Admitted, Speaker};
use super::links::{Leading, Links};
use super::work::Wanted;
use crate::engine::errand::Errand;
use crate::engine::operating::task_of;
use crate::executor::MAX_MESSAGE_BYTES;
use crate::executor::wire::{self, Answer, Epoch, Fault, Message, Orders, Question, Status, Values};
use crate::model::lookup::{Answers, Found};
use crate::model::{Error, MachineId, RenderRequest, Result, size};
use crate::store::{Presence, Store};
use crate::template;

/// How far an executor has followed one engine.
#[derive(Clone, Copy, Default)]
struct Followed {
    revision: u64,
    last_request: u64,
}

impl Errand<'_> {
    pub(in crate::engine) fn exchange(&self, machine: MachineId, bytes: &[u8]) -> Result<Vec<u8>> {
        let links = self.shared.with_ports(|ports| ports.links.clone())?;
        let links = links.ok_or_else(|| Error::Disabled("executors not enabled".into()))?;
        machine.check()?;
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(size::too_large("the message", MAX_MESSAGE_BYTES));
        }
        let message: Message = wire::read("the message", bytes)?;
        let speaker = |it: &mut Leading, journal_epoch| {
            let (machine, session, engine) = (machine.clone(), message.session.clone(), it.engine.clone());
            (
                it.reporter.fleet_id().to_owned(),
                Speaker { machine, session, number: message.number, engine, journal_epoch },
            )
        };
        let led = || {
            links
                .with(|it| self.shared.lease.leading(self.shared.clock.now()).map(|epoch| speaker(it, epoch)))
        };
        // The loop says who leads, and has attached the ports by the time that it answers.
        let (fleet, speaker) = match led() {
            Ok(Some(led)) => led,
            _ => self
                .ask(|_| Ok(()))
                .and_then(|()| led()?.ok_or_else(|| Error::NotLeader("this engine does not lead".into())))?,
        };
        if !message.fleet.is_empty() && (&message.fleet, &message.machine) != (&fleet, &machine) {
            return Err(Error::Conflict(format!(
                "the executor's folder is that of machine {:?} in fleet {:?}, not of {:?} in {fleet:?}",
                message.machine.as_str(),
                message.fleet,
                machine.as_str()
            )));
        }
        let values = message.question.map(|question| self.values(&machine, question)).transpose()?;
        let orders = message.status.map(|status| self.orders(&links, speaker, status)).transpose()?.flatten();
        Ok(wire::write(&Answer {
            fleet,
            machine,
            session: message.session,
            number: message.number,
            orders,
            values,
        }))
    }

    /// None if a later status has overtaken this one, or the lead has ended while it was held.
    fn orders(&self, links: &Arc<Links>, speaker: Speaker, mut status: Status) -> Result<Option<Orders>> {
        status.profile = status.profile.map(|it| admission::marked(&it, &speaker.machine)).transpose()?;
        let is_ours = status.epoch.as_ref().is_some_and(|it| it.engine == speaker.engine);
        let followed = Some(Followed { revision: status.revision, last_request: status.last_request });
        let followed = followed.filter(|_| is_ours).unwrap_or_default();
        let (hold, known_jobs) = (status.hold.min(links.hold), std::mem::take(&mut status.jobs));
        if links.with(|it| speaker.link(it).is_some())? {
            self.shared.note_beats(std::slice::from_ref(&speaker.machine));
        }

        let (for_loop, from) = (links.clone(), speaker.clone());
        let admitted = self.command(move |context| admission::admit(context, &for_loop, &from, status))?;
        let Some(admitted) = admitted else { return Ok(None) };
        let news = links.with(|it| begin_hold(it, &speaker, &admitted, followed))?;
        links.report_new_strays();
        if let Some(news) = news.filter(|_| !hold.is_zero()) {
            self.hold(&news, hold)?;
            if links.with(|it| is_latest(it, &speaker)) != Ok(true) {
                return Ok(None);
            }
        }

        let links = links.clone();
        let read =
            self.ask(move |it| links.with(|leading| read(it.store(), &links, leading, &speaker, followed)))?;
        Ok(read.map(|(orders, wanted)| Orders { work: wanted.map(|it| it.pack(&known_jobs)), ..orders }))
    }

    /// What the executor can do nothing about goes to its task, and the rest to the host.
    fn values(&self, machine: &MachineId, question: Question) -> Result<Values> {
        let (cause, is_lasting) = match self.answer_question(machine.clone(), question) {
            Ok(found) => return Ok(Values { found: found.into_iter().collect(), fault: None }),
            Err(Error::Invalid(cause) | Error::NotFound(cause)) => (cause, true),
            Err(Error::Provider(cause) | Error::TimedOut(cause)) => (cause, false),
            Err(error) => return Err(error),
        };
        Ok(Values { found: Vec::new(), fault: Some(Fault { cause, is_lasting }) })
    }

    fn answer_question(&self, machine: MachineId, question: Question) -> Result<Answers> {
        let Question { allocation: key, task, running, lookups } = question;
        let assignment = self.ask(move |context| {
            let own =
                admission::own(context.store(), &machine, key).filter(|it| it.presence() != Presence::Gone);
            let unknown =
                || Error::NotFound(format!("the store has no allocation {} on this machine", key.id));
            own.map(|it| context.store().show_assignment(it)).ok_or_else(unknown)
        })?;
        let task = task_of(&assignment, &task)?;
        template::check_lookups(&task.name, lookups.iter())?;
        let reach = template::Reach::of(&assignment, task);
        if task.templates().is_empty() || !lookups.iter().all(|it| reach.has(it)) {
            return Err(Error::Invalid(format!(
                "no template of task {:?} reads what was asked for",
                task.name
            )));
        }
        let request = RenderRequest { running, ..RenderRequest::new(&task.name) };
        let answers = self.look_up(&assignment, &request, BTreeSet::from_iter(lookups))?;
        // The executor keeps the secrets, and the engine only has those that are missing asked for again.
        let missing = answers.iter().filter(|(_, found)| **found == Found::Secret(None));
        self.keep_secrets(
            key.id,
            request.task,
            missing.map(|(lookup, found)| (lookup.clone(), found.clone())).collect(),
        )?;
        Ok(answers)
    }
}

fn is_latest(leading: &mut Leading, speaker: &Speaker) -> bool {
    speaker.link(leading).and_then(|it| it.peer.as_ref()).is_some_and(|it| it.latest == speaker.number)
}

/// Notes what the journal now has. If the executor lacks nothing, it gives what ends when there is news.
fn begin_hold(
    leading: &mut Leading,
    speaker: &Speaker,
    admitted: &Admitted,
    followed: Followed,
) -> Option<Receiver<()>> {
    let link = speaker.link(leading)?;
    let peer = link.peer.as_mut()?;
    link.term = link.term.max(Some(admitted.term));
    peer.stored = peer.stored.max(admitted.stored);
    let has_all = followed.revision == link.revision
        && peer.profile.is_some()
        && peer.requests.keys().all(|id| *id <= followed.last_request);
    (has_all && peer.latest == speaker.number).then(|| {
        let (holder, news) = channel::bounded(0);
        link.holder = Some(holder);
        news
    })
}

/// It runs in the control loop, so a higher number goes with a later state of the store.
fn read(
    store: &Store,
    links: &Links,
    leading: &mut Leading,
    speaker: &Speaker,
    followed: Followed,
) -> Option<(Orders, Option<Wanted>)> {
    let (number, link) = (leading.next_number(), speaker.link(leading)?);
    let peer = link.peer.as_ref()?;
    let orders = Orders {
        epoch: Epoch { term: link.term?, engine: speaker.engine.clone(), number },
        hold: links.hold,
        stored: peer.stored,
        wants_profile: peer.profile.is_none(),
        work: None,
        requests: peer.requests.values().map(|(request, _)| request.clone()).collect(),
    };
    // Until it is registered again, its disconnected allocations would be left out.
    let lacks_work = followed.revision != link.revision && !orders.wants_profile;
    Some((orders, lacks_work.then(|| Wanted::read(store, &speaker.machine, link))))
}

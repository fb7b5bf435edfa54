//! What an executor's status does to the store and to its link, as one command.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::links::{Leading, Link, Links, Peer};
use crate::engine::request::Context;
use crate::executor::wire::{ATTRIBUTE, Epoch, FORMAT, Key, NumberedReport, Session, Status};
use crate::model::{
    ClientStatus, Commit, Error, Life, MachineId, Profile, Readiness, Report, Result, TaskState, size,
};
use crate::rules;
use crate::scheduler::machines;
use crate::store::{AllocationRecord, FleetRecord, Presence, Store, Tx};

/// Who speaks, and under which lead of the engine.
#[derive(Clone)]
pub(super) struct Speaker {
    pub machine: MachineId,
    pub session: Session,
    pub number: u64,
    pub engine: String,
    pub journal_epoch: u64,
}

/// What holds once the command is in the journal.
pub(super) struct Admitted {
    pub term: u64,
    pub stored: u64,
}

impl Speaker {
    /// Its link, unless another session has taken that.
    pub(super) fn link<'a>(&self, leading: &'a mut Leading) -> Option<&'a mut Link> {
        let link = leading.links.get_mut(&self.machine).filter(|_| leading.engine == self.engine)?;
        link.peer.as_ref().is_some_and(|it| it.session == self.session).then_some(link)
    }
}

/// The allocation, if it is on this machine.
pub(super) fn own<'a>(store: &'a Store, machine: &MachineId, key: Key) -> Option<&'a AllocationRecord> {
    let machine = store.find_machine(machine)?.id;
    store.allocations.get(key.id).filter(|it| it.machine == machine && it.created_at == key.created_at)
}

/// The profile as it is registered.
pub(super) fn marked(profile: &Profile, machine: &MachineId) -> Result<Arc<Profile>> {
    size::check("a machine's profile", profile)?;
    profile.check(machine)?;
    let mut profile = profile.clone();
    profile.attributes.insert(ATTRIBUTE.into(), FORMAT.to_string());
    Ok(Arc::new(profile))
}

/// None if a later status has overtaken it.
pub(super) fn admit(
    context: &mut Context,
    links: &Links,
    speaker: &Speaker,
    status: Status,
) -> Result<Option<Admitted>> {
    let mut leading = links.leading.lock();
    let Some(leading) = leading.as_mut().filter(|it| it.engine == speaker.engine) else { return Ok(None) };
    let (machine, store) = (&speaker.machine, context.store());
    let profile = store.find_machine(machine).map(|it| &it.profile);
    if links.has_other_runner
        && profile.is_some_and(|it| !it.drivers.is_empty() && !it.attributes.contains_key(ATTRIBUTE))
    {
        return Err(Error::Conflict(format!(
            "machine {:?} belongs to the engine's own runner",
            machine.as_str()
        )));
    }
    sweep(leading, links, store);
    if !leading.links.contains_key(machine) {
        leading.revise(machine);
    }
    let link = leading.links.entry(machine.clone()).or_default();
    let (term, needs_proof) = term(link.term, status.epoch.as_ref(), speaker);
    let Some(peer) = hear(link, links, speaker)? else { return Ok(None) };
    peer.profile = status.profile.or(peer.profile.take());
    let is_for_us = status.epoch.is_some_and(|it| it.engine == speaker.engine);
    for response in status.responses.into_iter().filter(|_| is_for_us) {
        if let Some((_, caller)) = peer.requests.remove(&response.id) {
            let _ = caller.try_send(response);
        }
    }

    let stored = status.reports.iter().map(|it| it.number).fold(peer.stored, u64::max);
    let mut has_registered = false;
    context.commit(|tx| {
        // First, so that a machine that returns is not taken to run what has ended there.
        store_reports(tx, machine, status.reports.into_iter().filter(|it| it.number > peer.stored));
        if let Some(profile) = peer.profile.as_ref().filter(|it| must_register(tx, machine, it)) {
            machines::register(tx, machine.clone(), profile.clone())?;
            has_registered = true;
        }
        if needs_proof {
            let index = tx.index();
            tx.update(tx.fleet().id, |it: &mut FleetRecord| it.stamps.modified = index);
        }
        Ok(Commit::default())
    })?;
    if let Some(heartbeats) = &mut context.controllers.heartbeats {
        heartbeats.beat(context.turn.store, vec![machine.clone()], context.turn.now);
    }

    // The others are held back, or about to be told to stop.
    let is_stray = |key: &Key| {
        let known = context.store().allocations.get(key.id).filter(|it| it.created_at == key.created_at);
        known.is_none_or(|it| it.presence() == Presence::Gone)
    };
    leading.has_new_strays |=
        link.set_strays(BTreeSet::from_iter(status.unlisted.into_iter().filter(is_stray)));
    if has_registered {
        leading.revise(machine);
    }
    Ok(Some(Admitted { term, stored }))
}

/// Takes the speaker for the machine's executor, and ends the hold of its earlier status.
fn hear<'a>(link: &'a mut Link, links: &Links, speaker: &Speaker) -> Result<Option<&'a mut Peer>> {
    let (session, now) = (&speaker.session, Instant::now());
    match &link.peer {
        Some(peer) if peer.session == *session && speaker.number < peer.latest => return Ok(None),
        Some(peer) if peer.session == *session => {}
        Some(peer) if peer.session.folder == session.folder && peer.session.opening < session.opening => {
            link.peer = None
        }
        Some(peer) if links.silent_at(peer) > now => {
            let machine = speaker.machine.as_str();
            return Err(Error::Conflict(format!("another executor has just spoken for machine {machine:?}")));
        }
        _ => link.peer = None,
    }
    link.holder = None;
    let (profile, stored, requests) = Default::default();
    let peer = link.peer.get_or_insert(Peer {
        session: session.clone(),
        latest: 0,
        heard_at: now,
        profile,
        stored,
        requests,
    });
    (peer.latest, peer.heard_at) = (speaker.number, now);
    Ok(Some(peer))
}

/// A term that the executor accepts, and whether the engine must first prove by a write that it leads.
///
/// It is the journal's epoch as a rule. If the executor has seen that or more from another engine, then either this one
/// has been deposed and cannot write, or its journal is a restored or a new one and its epochs began again.
fn term(own: Option<u64>, held: Option<&Epoch>, speaker: &Speaker) -> (u64, bool) {
    let own = own.unwrap_or(speaker.journal_epoch);
    match held {
        Some(held) if held.engine == speaker.engine => (own.max(held.term), false),
        Some(held) if held.term >= own => (held.term.saturating_add(1), true),
        _ => (own, false),
    }
}

/// One that is being removed stays so, and its executor still hears what to stop.
fn must_register(store: &Store, machine: &MachineId, profile: &Arc<Profile>) -> bool {
    let record = store.find_machine(machine);
    record.is_none_or(|it| {
        it.life == Life::Alive && (it.readiness != Readiness::Ready || it.profile != *profile)
    })
}

fn store_reports(tx: &mut Tx, machine: &MachineId, reports: impl Iterator<Item = NumberedReport>) {
    let is_own = |it: &NumberedReport| {
        let key = Key { id: it.report.allocation, created_at: it.created_at };
        own(tx, machine, key).is_some() && it.report.check_size().is_ok()
    };
    let reports: Vec<Report> = reports.filter(is_own).map(|it| it.report).collect();
    let ends = reports.iter().filter(|it| it.status.is_some_and(ClientStatus::is_terminal));
    let ended = Vec::from_iter(ends.map(|it| it.allocation));
    for report in &reports {
        if tx.allocations[report.allocation].presence() == Presence::Unconfirmed {
            note_tasks_of_lost(tx, report);
        }
    }
    rules::apply_runner_reports(tx, reports);
    // An executor reports an end only when nothing runs, which settles one that was lost.
    for id in ended {
        rules::update_allocation(tx, id, |it| it.may_still_run = false);
    }
}

/// Its status stays, and its tasks show what became of them.
fn note_tasks_of_lost(tx: &mut Tx, report: &Report) {
    let now = tx.now;
    rules::update_allocation(tx, report.allocation, |it| {
        let detail = it.detail_mut();
        for known in &mut detail.tasks {
            if let Some(reported) = report.tasks.iter().find(|it| it.name == known.name) {
                *known = TaskState::after(Some(known), reported, now);
            }
        }
        if report.status == Some(ClientStatus::Lost) {
            detail.message.clone_from(&report.message);
        }
    });
}

/// Drops the links of machines that are gone, whenever there are twice as many.
fn sweep(leading: &mut Leading, links: &Links, store: &Store) {
    if leading.links.len() < leading.sweep_at {
        return;
    }
    let is_heard = |link: &Link| link.peer.as_ref().is_some_and(|it| links.silent_at(it) > Instant::now());
    let gone = leading
        .links
        .extract_if(.., |machine, link| store.find_machine(machine).is_none() && !is_heard(link));
    leading.has_new_strays |= gone.filter(|(_, link)| !link.strays.is_empty()).count() > 0;
    leading.sweep_at = 2 * leading.links.len();
}

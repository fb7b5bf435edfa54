//! Losing the lead, following, and taking over.
//!
//! Ports are attached only while the engine leads. They are attached and detached on the pool,
//! because either may wait for the control loop.

use std::sync::Arc;

use super::controllers::Controllers;
use super::core::{Core, Standing};
use super::follower::Follower;
use super::pool::{Errand, Lane};
use super::reentry::Inside;
use super::shared::Shared;
use crate::control::earliest;
use crate::model::{Error, Notice, NoticeKind, Result, Timestamp};

/// The state of an engine that does not lead.
pub(super) struct Following {
    pub follower: Follower,
    ports: Attachment,
    /// The epoch of the last leader of whom subscribers were told.
    announced: u64,
    /// Whether they were told that nobody leads, and that this engine cannot.
    is_vacancy_told: bool,
}

enum Attachment {
    /// Cancelled calls have until this time to return.
    Draining(Timestamp),
    Detaching(Errand<()>),
    Detached,
    /// For the lease of this epoch.
    Attaching(u64, Errand<Result<()>>),
}

impl Following {
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        let drained = if let Attachment::Draining(time) = self.ports { Some(time) } else { None };
        earliest([self.follower.deadline(), drained])
    }
}

impl Core {
    /// For an engine that opens while another leads.
    pub(super) fn start_as_follower(&mut self) {
        let Some(follower) = self.journal.take().map(|it| Follower::new(it, Vec::new())) else { return };
        self.standing = Standing::Following(Box::new(Following {
            follower,
            ports: Attachment::Detached,
            announced: 0,
            is_vacancy_told: false,
        }));
    }

    /// Undoes the turn, cancels the calls and begins to follow. Workloads are left alone. The turn's
    /// commands fail with `error`, unless its append is in doubt.
    pub(super) fn step_down(&mut self, shared: &Shared, why: &str, error: Option<Error>) {
        let Some(claimed) = self.journal.take() else { return };
        let (now, epoch) = (shared.clock.now(), claimed.epoch());
        let drained_by = now + shared.settings.call_timeout;
        shared.tenure.give_up(epoch, drained_by);
        shared.pool.abandon();
        let in_doubt =
            if self.is_unsure() && error.is_none() { std::mem::take(&mut self.commands) } else { Vec::new() };
        let (follower, ports) = (Follower::new(claimed, in_doubt), Attachment::Draining(drained_by));
        self.standing = Standing::Following(Box::new(Following {
            follower,
            ports,
            announced: epoch,
            is_vacancy_told: false,
        }));
        self.controllers = Controllers::default();
        self.forget_outcomes();
        let notice =
            Notice::new(NoticeKind::Fenced, "journal", format!("this engine no longer leads: {why}"));
        self.undo(shared, notice, &error.unwrap_or_else(|| shared.tenure.refusal(now)));
    }

    /// A follower's turn.
    pub(super) fn follow(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let Standing::Following(following) = &mut self.standing else { return Ok(()) };
        if following.follower.apply(shared, &mut self.store, &mut self.notices)? {
            shared.subscribers().iter().for_each(|queue| queue.lag(self.published));
            self.published = self.store.index();
        }
        let now = shared.clock.now();
        let (last, writer) = following.follower.last();
        shared.tenure.compare(last, writer);
        if !self.commands.is_empty() {
            shared.tenure.note_refused_command();
        }
        let known = shared.tenure.show(now);
        let shortfall = known.shortfall().filter(|_| !shared.settings.leadership.follow_only);
        if !std::mem::replace(&mut following.is_vacancy_told, shortfall.is_some()) {
            let notice =
                |why| Notice::new(NoticeKind::CallFailed, "leadership", format!("no leader is known: {why}"));
            self.notices.extend(shortfall.map(notice));
        }
        if let Some(leader) = known.leader.filter(|_| following.announced < known.epoch) {
            following.announced = known.epoch;
            let message = format!("it leads in epoch {}, and this engine follows", known.epoch);
            self.notices.push(Notice::new(NoticeKind::Following, leader, message));
        }
        let won = shared.tenure.won(now);
        following.follower.read(shared, now, won);
        self.publish(shared);
        let refusal = shared.tenure.refusal(now);
        self.commands.drain(..).for_each(|command| command.finish(Some(&refusal)));
        if let Standing::Following(following) = &mut self.standing {
            following.follower.settle_doubt();
            // What ports say as they are attached is for the controllers that are about to start.
            if !matches!(following.ports, Attachment::Attaching(..)) {
                self.forget_outcomes();
            }
        }
        self.move_ports(shared, now, won);
        Ok(())
    }

    fn move_ports(&mut self, shared: &Arc<Shared>, now: Timestamp, won: Option<u64>) {
        let Standing::Following(following) = &mut self.standing else { return };
        if matches!(&following.ports, Attachment::Detaching(errand) if errand.result().is_some()) {
            following.ports = Attachment::Detached;
            shared.tenure.rest_until(now);
        }
        match &following.ports {
            Attachment::Draining(until) if now >= *until || !shared.pool.has_abandoned_calls() => {
                let ports = self.ports.clone();
                let errand = shared.pool.errand(Lane::Handover, "a port's detach", move || ports.detach());
                following.ports = Attachment::Detaching(errand);
            }
            Attachment::Draining(_) | Attachment::Detaching(_) => {}
            Attachment::Detached => {
                let Some(epoch) = won.filter(|epoch| following.follower.is_complete_for(*epoch)) else {
                    return;
                };
                let (ports, engine, fleet) =
                    (self.ports.clone(), shared.clone(), self.store.fleet().name.clone());
                let attach =
                    move || ports.attach_cluster(&engine, &fleet).map(|()| ports.attach(&engine, &fleet));
                following.ports = Attachment::Attaching(
                    epoch,
                    shared.pool.errand(Lane::Handover, "a port's attach", attach),
                );
            }
            Attachment::Attaching(epoch, errand) => {
                let (epoch, Some(attached)) = (*epoch, errand.result()) else { return };
                following.ports =
                    if attached.is_ok() { Attachment::Draining(now) } else { Attachment::Detached };
                if won == Some(epoch)
                    && !shared.is_closed()
                    && let Err(error) = attached.and_then(|()| self.take_over(shared, epoch))
                {
                    shared.tenure.give_up(epoch, now + shared.settings.leadership.lease);
                    let message = format!("this engine cannot take over: {error}");
                    self.notices.push(Notice::new(NoticeKind::CallFailed, "leadership", message));
                }
                self.publish(shared);
            }
        }
    }

    /// Starts as a reopened engine does: with new controllers, and a grace for the time without a leader.
    fn take_over(&mut self, shared: &Shared, epoch: u64) -> Result<()> {
        let Standing::Following(following) = &self.standing else { return Ok(()) };
        let settings = &shared.settings;
        self.controllers = shared.host_code("the broker's description", Inside::Sealed, || {
            Controllers::new(settings, &self.ports)
        })?;
        if let Some(provisioner) = &mut self.controllers.provisioner {
            provisioner.set_workers(shared.pool.size());
        }
        self.journal = Some(following.follower.claim(shared.tenure.as_writer(epoch)));
        self.standing = Standing::Leading;
        // Engines with one seed must not draw the same numbers.
        self.random = fastrand::Rng::with_seed(self.random.u64(..).wrapping_add(epoch));
        let now = shared.clock.now();
        self.controllers.reset(&self.store, now);
        self.controllers.excuse(&self.store, now, settings.grace);
        shared.tenure.lead(epoch);
        let message = format!("this engine leads in epoch {epoch}");
        self.notices.push(Notice::new(NoticeKind::Elected, shared.tenure.show(now).name, message));
        Ok(())
    }
}

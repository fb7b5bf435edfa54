//! Losing the lead, following, and taking over.
//!
//! Ports are attached only while the engine leads. They are attached and detached on the pool,
//! because either may wait for the control loop.

use std::sync::Arc;

use super::follower::Follower;
use super::following::{Attachment, Following};
use crate::engine::calls;
use crate::engine::controllers::Controllers;
use crate::engine::core::{Core, Role};
use crate::engine::pool::Lane;
use crate::engine::reentry::Inside;
use crate::engine::shared::Shared;
use crate::model::{Error, Notice, NoticeKind, Result, Timestamp};

impl Core {
    /// For an engine that opens while another leads.
    pub(in crate::engine) fn start_as_follower(&mut self) {
        let Some(follower) = self.journal.take().map(|it| Follower::new(it, Vec::new())) else { return };
        self.role = Role::Following(Box::new(Following {
            follower,
            ports: Attachment::Detached,
            announced: 0,
            is_vacancy_told: false,
        }));
    }

    /// Undoes the turn, cancels the calls and begins to follow. Workloads are left alone. The turn's
    /// commands fail with `error`, unless its append is in doubt.
    pub(in crate::engine) fn step_down(&mut self, shared: &Shared, why: &str, error: Option<Error>) {
        let Some(claimed) = self.journal.take() else { return };
        let (now, epoch) = (shared.clock.now(), claimed.epoch());
        let drained_by = now + shared.settings.call_timeout;
        shared.lease.give_up(epoch, drained_by);
        shared.pool.abandon();
        let in_doubt =
            if self.is_unsure() && error.is_none() { std::mem::take(&mut self.commands) } else { Vec::new() };
        let (follower, ports) = (Follower::new(claimed, in_doubt), Attachment::Draining(drained_by));
        self.role = Role::Following(Box::new(Following {
            follower,
            ports,
            announced: epoch,
            is_vacancy_told: false,
        }));
        self.controllers = Controllers::default();
        self.forget_outcomes();
        let notice =
            Notice::new(NoticeKind::Fenced, "journal", format!("this engine no longer leads: {why}"));
        self.undo(shared, notice, &error.unwrap_or_else(|| shared.lease.refusal(now)));
    }

    /// A follower's turn.
    pub(in crate::engine) fn follow(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let Role::Following(following) = &mut self.role else { return Ok(()) };
        if following.follower.apply(shared, &mut self.store, &mut self.notices)? {
            for queue in shared.subscribers().iter() {
                queue.lag(self.published);
            }
            self.published = self.store.index();
        }
        let now = shared.clock.now();
        let (last, writer) = following.follower.last();
        shared.lease.compare(last, writer);
        if !self.commands.is_empty() {
            shared.lease.note_refused_command();
        }
        let known = shared.lease.show(now);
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
        let won = shared.lease.won(now);
        following.follower.read(shared, now, won);
        self.publish(shared);
        let refusal = shared.lease.refusal(now);
        for command in self.commands.drain(..) {
            command.finish(Some(&refusal));
        }
        if let Role::Following(following) = &mut self.role {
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
        let Role::Following(following) = &mut self.role else { return };
        if matches!(&following.ports, Attachment::Detaching(call) if call.result().is_some()) {
            following.ports = Attachment::Detached;
            shared.lease.rest_until(now);
        }
        match &following.ports {
            Attachment::Draining(until) if now >= *until || !shared.pool.has_abandoned_calls() => {
                let ports = self.ports.clone();
                let call = shared.pool.call(Lane::Handover, "a port's detach", move || ports.detach());
                following.ports = Attachment::Detaching(call);
            }
            Attachment::Draining(_) | Attachment::Detaching(_) => {}
            Attachment::Detached => {
                let Some(epoch) = won.filter(|epoch| following.follower.is_complete_for(*epoch)) else {
                    return;
                };
                let (ports, engine, fleet) =
                    (self.ports.clone(), shared.clone(), self.store.fleet().name.clone());
                let attach = move || calls::attach(&ports, &engine, &fleet);
                following.ports =
                    Attachment::Attaching(epoch, shared.pool.call(Lane::Handover, "a port's attach", attach));
            }
            Attachment::Attaching(epoch, call) => {
                let (epoch, Some(attached)) = (*epoch, call.result()) else { return };
                following.ports =
                    if attached.is_ok() { Attachment::Draining(now) } else { Attachment::Detached };
                if won == Some(epoch)
                    && !shared.is_closed()
                    && let Err(error) = attached.and_then(|()| self.take_over(shared, epoch))
                {
                    shared.lease.give_up(epoch, now + shared.settings.leadership.lease);
                    let message = format!("this engine cannot take over: {error}");
                    self.notices.push(Notice::new(NoticeKind::CallFailed, "leadership", message));
                }
                self.publish(shared);
            }
        }
    }

    /// Starts as a reopened engine does: with new controllers, and a grace for the time without a leader.
    fn take_over(&mut self, shared: &Shared, epoch: u64) -> Result<()> {
        let Role::Following(following) = &self.role else { return Ok(()) };
        let settings = &shared.settings;
        self.controllers = shared.host_code("the broker's description", Inside::Sealed, || {
            Controllers::new(settings, &self.ports)
        })?;
        if let Some(provisioner) = &mut self.controllers.provisioner {
            provisioner.set_workers(shared.pool.size());
        }
        self.journal = Some(following.follower.claim(shared.lease.as_writer(epoch)));
        self.role = Role::Leading;
        // Engines with one seed must not draw the same numbers.
        self.random = fastrand::Rng::with_seed(self.random.u64(..).wrapping_add(epoch));
        let now = shared.clock.now();
        self.controllers.reset(&self.store, now);
        self.controllers.excuse(&self.store, now, settings.grace);
        shared.lease.lead(epoch);
        let message = format!("this engine leads in epoch {epoch}");
        self.notices.push(Notice::new(NoticeKind::Elected, shared.lease.show(now).name, message));
        Ok(())
    }
}

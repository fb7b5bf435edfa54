//! Asking the broker to start machines.

use std::sync::Arc;

use super::prepare::draft;
use super::retry::{give_up, printable};
use super::starts::ZoneChange;
use super::zones::Choice;
use super::{Effect, NAME, Provisioner, provision};
use crate::control::Turn;
use crate::model::{Launch, Life, Notice, NoticeKind};
use crate::store::{MachineKey, OpenLaunch, Provision, Stage};

/// The machine's provision, if it is alive and waits for nothing but its turn. The queues are only
/// as fresh as the last classification.
pub(super) fn if_due<'a>(turn: &'a Turn, key: MachineKey) -> Option<&'a Provision> {
    let machine = turn.store.machines.get(key).filter(|machine| machine.life == Life::Alive)?;
    machine.provision.as_deref().filter(|provision| match provision.stage {
        Stage::New => true,
        Stage::Due(time) => time <= turn.now,
        _ => false,
    })
}

/// Shows what a start says while it is under way.
pub(super) fn show_status(turn: &mut Turn, key: MachineKey, call: u32, message: &str) {
    let is_current =
        |it: &&Provision| it.calls == call && matches!(it.stage, Stage::Calling | Stage::Pending(_));
    if let Some(it) = provision(turn.store, key).filter(is_current) {
        let message = printable(it, message);
        turn.write(|tx| tx.update_provision(key, |it| it.message = message));
    }
}

impl Provisioner {
    pub(super) fn note_hanging_zones(&mut self, turn: &mut Turn) {
        while let Some(change) = self.work.calling.next_change(&self.setup.settings, turn.now) {
            match change {
                ZoneChange::Hangs(zone) if zone.is_empty() => {}
                ZoneChange::Hangs(zone) => {
                    let message = format!("starts in zone {zone:?} do not return, so other zones go first");
                    turn.notices.push(Notice::new(NoticeKind::CallFailed, NAME, message));
                }
                ZoneChange::Recovered => self.work.to_launch.append(&mut self.work.held),
            }
        }
    }

    /// Starts that hang leave their places to launches in other zones, and to no more in their own.
    pub(super) fn launch_due(&mut self, turn: &mut Turn) {
        while self.gate.is_open(turn.now)
            && self.zones.is_ready()
            && self.work.calling.outside_hanging_zones() < self.work.calling.places(self.setup.workers)
            && self.work.calling.len() < self.setup.most_starts
            && self.work.in_flight.len() < self.setup.settings.max_in_flight as usize
        {
            let has_spare = self.work.calling.len() < self.setup.workers;
            let takes_held = has_spare && !self.work.held.is_empty();
            let queue = if takes_held { &mut self.work.held } else { &mut self.work.to_launch };
            let Some(&key) = queue.first().filter(|_| turn.spend()) else { return };
            queue.remove(&key);
            if if_due(turn, key).is_some_and(|it| it.prepared.is_some())
                && let Some(open_launch) = self.next_launch(turn, key)
            {
                if has_spare || !self.work.calling.hangs(&open_launch.zone) {
                    self.launch(turn, key, open_launch);
                } else {
                    self.work.held.insert(key);
                }
            }
        }
    }

    /// Repeats a removed machine's launch in doubt, to learn which instance to stop. That makes one if the
    /// first launch did not, so it is done only where the instance will be stopped.
    pub(super) fn repeat_to_stop(&mut self, turn: &mut Turn, key: MachineKey) {
        let is_stopped =
            |it: &&Provision| self.setup.settings.harvest.stops_destroyed() && !it.spec.keep_instance;
        if self.work.calling.len() < self.setup.workers
            && let Some(open_launch) =
                provision(turn.store, key).filter(is_stopped).and_then(|it| it.open_launch.clone())
        {
            self.launch(turn, key, OpenLaunch { doubted: true, ..open_launch });
        }
    }

    /// A launch that may have made an instance is repeated as it was. Any other gets a new place.
    fn next_launch(&mut self, turn: &mut Turn, key: MachineKey) -> Option<OpenLaunch> {
        let it = provision(turn.store, key)?;
        if it.open_launch.is_some() {
            return it.open_launch.clone();
        }
        match self.zones.choose(turn.store, it, &self.work.calling, turn.now, turn.random) {
            Choice::Go { zone, offer } => {
                let token = match it.spec.token.as_str() {
                    "" => format!("{}-{}", it.prepared.as_ref()?.token_prefix, it.calls + 1),
                    given => given.into(),
                };
                return Some(OpenLaunch { token, zone, offer, doubted: false });
            }
            Choice::Exhausted(why) => {
                self.spend_retry(turn, key, why.as_deref().unwrap_or("every suitable zone has failed"));
            }
            Choice::Nowhere => {
                let why = format!("suitable availability zone for machine {} not found", it.spec.id);
                give_up(turn, key, &why);
            }
        }
        None
    }

    fn launch(&mut self, turn: &mut Turn, key: MachineKey, open_launch: OpenLaunch) {
        let Some(it @ Provision { prepared: Some(prepared), .. }) = provision(turn.store, key) else {
            return;
        };
        let offer = prepared.offers[open_launch.offer].clone();
        let launch = Launch {
            zone: open_launch.zone.clone(),
            instance_type: offer.instance_type,
            subnets: prepared.subnets.clone(),
            image: offer.image,
            agent: offer.agent,
            credentials: it.credentials.clone().unwrap_or_default(),
            ..draft(&turn.store.fleet().name, it, &open_launch.token)
        };
        let call = it.calls + 1;
        turn.write(|tx| {
            tx.update_provision(key, |it| {
                // The host's token is used again, and one token must always mean one launch.
                if let Some(prepared) = &mut it.prepared
                    && !it.spec.token.is_empty()
                    && !open_launch.zone.is_empty()
                {
                    Arc::make_mut(prepared).zones = Some(vec![open_launch.zone.clone()]);
                }
                (it.stage, it.calls, it.open_launch) = (Stage::Calling, call, Some(open_launch));
            });
        });
        self.work.calling.begin(key, &launch.zone, turn.now);
        self.work.in_flight.insert(key);
        self.effects.push_back(Effect::Start { machine: key, call, launch: Box::new(launch) });
    }
}

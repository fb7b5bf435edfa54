//! The end of a launch: recording its instance, or getting rid of one that came in vain.

use super::effect::Answer;
use super::retry::{end_launch, give_up, printable};
use super::{Provisioner, provision};
use crate::control::Turn;
use crate::model::{Error, Instance, Launch, MachineId, Result};
use crate::ports::{BrokerError, Started};
use crate::rules;
use crate::store::{MachineKey, Mark, Stage, Store};

/// Whether the instance carries another fleet's tag.
fn is_foreign(store: &Store, instance: &Instance) -> bool {
    instance.tag(Launch::FLEET_TAG).is_some_and(|fleet| fleet != store.fleet().name)
}

fn check_recordable(store: &Store, machine: &MachineId, instance: &Instance) -> Result<()> {
    rules::check_free(store, instance)?;
    if is_foreign(store, instance) {
        return Err(Error::Conflict(format!("instance {:?} belongs to another fleet", instance.id)));
    }
    instance.profile.as_ref().map_or(Ok(()), |profile| profile.check(machine))
}

/// Deals with an instance that a launch of ours made and that no machine waits for.
pub(super) fn dispose(turn: &mut Turn, token: &str, instance: &Instance) {
    let (store, id) = (&*turn.store, &instance.id);
    if rules::check_free(store, instance).is_ok()
        && !is_foreign(store, instance)
        && !store.has_mark(Mark::Kept, id)
    {
        let mark = if store.has_mark(Mark::KeptToken, token) { Mark::Kept } else { Mark::Stray };
        turn.write(|tx| {
            tx.mark(mark, id);
            // The stop may come before the provider knows the instance.
            if mark == Mark::Stray {
                tx.mark(Mark::StrayToken, token);
            }
        });
    }
}

/// The machine that waits for the launch with this token.
pub(super) fn launching(store: &Store, token: &str) -> Option<MachineKey> {
    let machine = store.token_holder(token)?;
    machine.provision.as_ref()?.open_launch.as_ref().map(|_| machine.id)
}

impl Provisioner {
    pub(super) fn handle_started(
        &mut self,
        turn: &mut Turn,
        key: MachineKey,
        call: u32,
        token: &str,
        result: Answer<Started>,
    ) {
        let latest = provision(turn.store, key).is_none_or(|it| it.calls == call);
        let is_current = latest && provision(turn.store, key).is_some_and(|it| it.stage == Stage::Calling);
        if latest {
            self.work.calling.end(key, &result, turn.now);
        }
        self.work.changed.insert(key);
        self.tell_gate(turn, key, result.as_ref().err());
        match result {
            Ok(Started::Done(instance)) => match launching(turn.store, token) {
                Some(key) => self.record(turn, key, *instance),
                None => dispose(turn, token, &instance),
            },
            Ok(Started::Pending) if is_current => {
                let stage = Stage::Pending(turn.now + self.setup.settings.launch_deadline);
                turn.write(|tx| tx.update_provision(key, |it| it.stage = stage));
                self.work.awaited.insert(key);
            }
            Err(error) if is_current => self.launch_failed(turn, key, &error),
            // The launch was completed or adopted while the call ran.
            _ => {}
        }
    }

    /// The gate publishes the broker's words, which may quote the machine's password.
    fn tell_gate(&mut self, turn: &mut Turn, key: MachineKey, error: Option<&BrokerError>) {
        let mut error = error.cloned();
        if let Some(BrokerError::Throttled(why) | BrokerError::InvalidCredential(why)) = &mut error
            && let Some(it) = provision(turn.store, key)
        {
            *why = match it.password_hash.is_empty() {
                true => printable(it, why),
                false => format!("the late answer to a launch of machine {}", it.spec.id),
            };
        }
        self.gate.absorbs(turn, error.as_ref());
    }

    /// Takes the result of a launch by its token. Giving it again changes nothing.
    pub(crate) fn complete(
        &mut self,
        turn: &mut Turn,
        token: &str,
        result: Answer<Box<Instance>>,
    ) -> Result<()> {
        self.stepped.1 = true;
        let store = &*turn.store;
        let is_marked = store.has_mark(Mark::StrayToken, token) || store.has_mark(Mark::KeptToken, token);
        let is_known = is_marked || store.token_holder(token).is_some();
        match (launching(store, token), result) {
            (Some(key), Ok(instance)) => self.record(turn, key, *instance),
            (Some(key), Err(error)) => self.completed_in_error(turn, key, &error),
            (None, Ok(instance)) if store.claimant(&instance.id).is_some() => {}
            (None, Ok(instance)) if is_known => dispose(turn, token, &instance),
            (None, Err(_)) if is_known => {}
            (None, _) => return Err(Error::NotFound(format!("no launch has the token {token:?}"))),
        }
        Ok(())
    }

    fn completed_in_error(&mut self, turn: &mut Turn, key: MachineKey, error: &BrokerError) {
        self.tell_gate(turn, key, Some(error));
        if provision(turn.store, key).is_some_and(|it| !matches!(it.stage, Stage::Due(_))) {
            self.launch_failed(turn, key, error);
        }
    }

    /// Records the instance of the machine's launch, even if the machine is on its way out: that is
    /// how the instance gets stopped.
    pub(super) fn record(&mut self, turn: &mut Turn, key: MachineKey, mut instance: Instance) {
        let Some(it) = provision(turn.store, key) else { return };
        let Some(open_launch) = it.open_launch.clone() else { return };
        if let Err(error) = check_recordable(turn.store, &it.spec.id, &instance) {
            let (id, why) = (it.spec.id.clone(), format!("setting instance info: {error}"));
            give_up(turn, key, &why);
            dispose(turn, &open_launch.token, &instance);
            return self.call_failed(turn, id.as_str(), "", why);
        }
        if instance.zone.is_empty() {
            instance.zone = open_launch.zone;
        }
        let offer = it.prepared.as_ref().and_then(|prepared| prepared.offers.get(open_launch.offer));
        if instance.instance_type.is_empty() {
            let chosen = offer.and_then(|offer| offer.instance_type.as_ref()).map(|kind| kind.name.as_str());
            instance.instance_type = chosen.or(it.constraints.instance_type()).unwrap_or_default().into();
        }
        let expected_from = turn.now + self.setup.settings.listing_lag;
        turn.write(|tx| {
            end_launch(tx, key, Mark::StrayToken);
            tx.update_provision(key, |it| it.recorded_token = open_launch.token);
            tx.unmark(Mark::Kept, &instance.id);
            tx.update(key, |machine| rules::attach(machine, instance, Some(expected_from)));
        });
    }
}

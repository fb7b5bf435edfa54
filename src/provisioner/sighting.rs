//! What a listing says of the instances that machines have recorded.

use rustc_hash::FxHashMap;

use super::Provisioner;
use super::zones::locate;
use crate::control::Turn;
use crate::model::{Instance, InstanceStatus, Life, Timestamp};
use crate::rules;
use crate::store::{ListingState, MachineRecord, Observer, Silence, Stage, Store, Tx};

fn recorded(machine: &MachineRecord) -> Option<(&str, ListingState)> {
    Some((&machine.provision.as_ref()?.instance.as_ref()?.id, machine.listing_state()?))
}

/// The instances that a listing names: those that may lack the fleet's tag, and those that are
/// suspected, of which the broker may know that they were terminated.
pub(super) fn ask_by_id(store: &Store) -> Vec<String> {
    let named = store.machines.iter().filter_map(|machine| {
        let (id, sighting) = recorded(machine)?;
        (sighting.taken_over || machine.is_suspected()).then(|| id.into())
    });
    named.collect()
}

/// After a failed listing, the last few suspected machines are not given up on the word of older ones.
pub(super) fn give_more_time(tx: &mut Tx) {
    if !rules::is_doubted(tx, Observer::Listings) {
        for key in tx.silent(Observer::Listings).held.clone() {
            tx.update(key, |it: &mut MachineRecord| it.set_silence(Observer::Listings, Silence::Late));
        }
    }
}

fn status_of(instance: &Instance) -> InstanceStatus {
    match (instance.terminated, instance.powered_off) {
        (true, _) => InstanceStatus::Missing,
        (_, true) => InstanceStatus::PoweredOff,
        _ => InstanceStatus::Running,
    }
}

impl Provisioner {
    /// Brings the recorded instances up to date. One is overdue when two listings in a row lack it.
    pub(super) fn check_recorded(&mut self, turn: &mut Turn, asked_at: Timestamp, listed: &[Instance]) {
        let by_id: FxHashMap<&str, &Instance> = listed.iter().map(|it| (it.id.as_str(), it)).collect();
        let missed_before = std::mem::take(&mut self.listings.missed);
        let (store, missed) = (&*turn.store, &mut self.listings.missed);
        let alive = store.machines.iter().filter(|machine| machine.life == Life::Alive);
        let machines = Vec::from_iter(alive.filter_map(|machine| Some((machine, recorded(machine)?))));
        let is_expected = |seen: ListingState| seen.expected_from.is_some_and(|time| time <= asked_at);
        let lacks_any = machines
            .iter()
            .copied()
            .any(|(it, (id, seen))| !it.is_down() && is_expected(seen) && !by_id.contains_key(id));

        let (mut news, mut is_unsettled) = (Vec::new(), false);
        for (machine, (id, before)) in machines {
            let (mut after, was) = (before, machine.silence(Observer::Listings));
            let silence = match by_id.get(id) {
                Some(instance) => {
                    after.expected_from.get_or_insert(asked_at);
                    after.status = status_of(instance);
                    None
                }
                None if before.status == InstanceStatus::Missing || was == Some(Silence::Answered) => was,
                // One that is too new to be listed must not pass for proof that listings work.
                None if !is_expected(before) => {
                    (lacks_any && machine.is_watched_by(Observer::Listings)).then_some(Silence::Late)
                }
                None => {
                    let is_repeated = missed_before.contains(&machine.id) || was == Some(Silence::Overdue);
                    missed.insert(machine.id);
                    is_unsettled |= !is_repeated;
                    if !machine.is_down() {
                        Some(if is_repeated { Silence::Overdue } else { Silence::Late })
                    } else {
                        if is_repeated && !rules::is_doubted(store, Observer::Listings) {
                            after.status = InstanceStatus::Missing;
                        }
                        None
                    }
                }
            };
            if (after, silence) != (before, was) {
                news.push((machine.id, after, silence));
            }
        }
        turn.write(|tx| {
            for (key, after, silence) in news {
                tx.update(key, |machine: &mut MachineRecord| {
                    machine.set_instance_status(after.status);
                    machine.set_silence(Observer::Listings, silence);
                    if let Some(Stage::Recorded(seen)) = machine.provision.as_mut().map(|it| &mut it.stage) {
                        seen.expected_from = after.expected_from;
                    }
                });
            }
        });
        for instance in listed.iter() {
            locate(turn, &instance.id, &instance.zone);
        }
        if is_unsettled {
            self.listings.lookup.want(turn.now + self.setup.settings.listing_lag);
        }
    }
}

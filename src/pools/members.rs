//! A pool's machines: what each is doing, since when, and which of them are to go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::control::{backoff, earliest};
use crate::model::{Index, Life, PoolSpec, PoolStatus, Readiness, Timestamp};
use crate::rules;
use crate::store::{
    Drain, MachineKey, MachineRecord, Member, PoolRecord, Provision, Sample, Setbacks, Stage, Store, Tx,
};

/// How long a ready machine is held for the others of its spread.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// The first and the longest pause after machines were in error.
const PAUSES: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(600));
/// How long a type and zone that failed are avoided, and how many such are remembered.
const AVOIDANCE: (Duration, usize) = (Duration::from_secs(3600), 64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    // In the order in which a pool above its maximum gives them up.
    Failed,
    Down,
    /// It awaits its lookups or the provider. Another in its place would too, so no time runs out.
    Waiting,
    Starting,
    Held,
    Empty,
    /// Nothing on it is live, but something may still be stopping.
    Stopping,
    Busy,
    Draining,
    Drained,
    Removed,
}

impl Phase {
    pub(super) fn of(store: &Store, machine: &MachineRecord, now: Timestamp) -> Self {
        let is_empty = store.load(machine.id).live.is_empty();
        let is_leaving = machine.member().is_some_and(|member| member.leaving);
        match machine.readiness {
            _ if machine.life != Life::Alive => Self::Removed,
            _ if is_leaving && is_empty && machine.drain.is_none() => Self::Drained,
            _ if is_leaving => Self::Draining,
            Readiness::Down => Self::Down,
            Readiness::Pending if provision(machine).stage == Stage::Failed(None) => Self::Failed,
            Readiness::Pending if is_waiting(provision(machine)) => Self::Waiting,
            Readiness::Pending => Self::Starting,
            _ if machine.is_held() => Self::Held,
            _ if is_empty && rules::stopping_until(store, machine, now).is_some() => Self::Stopping,
            _ if is_empty => Self::Empty,
            _ => Self::Busy,
        }
    }

    pub(super) fn stays(self) -> bool {
        self < Self::Draining
    }

    pub(super) fn is_starting(self) -> bool {
        matches!(self, Self::Waiting | Self::Starting)
    }

    fn is_ready(self) -> bool {
        matches!(self, Self::Held | Self::Empty | Self::Stopping | Self::Busy)
    }
}

pub(super) fn provision(machine: &MachineRecord) -> &Provision {
    machine.provision.as_deref().expect("a pool's machine is provisioned")
}

fn is_waiting(provision: &Provision) -> bool {
    provision.instance.is_none() && (provision.prepared.is_none() || is_held_back(provision))
}

/// Whether its last launch met throttling or an invalid credential. No other end of a launch leaves
/// a machine due at once with nothing in doubt.
fn is_held_back(it: &Provision) -> bool {
    it.calls > 0
        && it.prepared.is_some()
        && it.flight.is_none()
        && it.stage == Stage::Due(Timestamp::default())
}

/// The type and the zone that a machine has, is being launched with, or is meant to have.
pub(super) fn place(machine: &MachineRecord) -> (&str, &str) {
    let it = provision(machine);
    let launched = || {
        let offer = it.prepared.as_ref()?.offers.get(it.flight.as_ref()?.offer)?;
        Some(&offer.instance_type.as_ref()?.name)
    };
    let kind = it.instance.as_ref().map(|it| &it.instance_type).or_else(launched);
    let kind = kind.or(it.spec.instance_types.first()).map(String::as_str).or(it.constraints.instance_type());
    let zone = Some(it.zone()).filter(|zone| !zone.is_empty());
    (kind.unwrap_or_default(), zone.or(it.member.as_ref().map(|it| it.zone.as_str())).unwrap_or_default())
}

pub(super) fn edit_member(tx: &mut Tx, key: MachineKey, edit: impl FnOnce(&mut Member)) {
    tx.update_provision(key, |it| it.member.as_mut().map_or((), edit));
}

#[derive(Default)]
pub(super) struct Roll {
    /// Each machine's phase, and since when a look has known of it.
    machines: BTreeMap<MachineKey, (Phase, Option<Timestamp>)>,
    /// Until when the machines that are stopping or draining may still have something running.
    stops: BTreeMap<MachineKey, Timestamp>,
    /// Whether the brake held at the last look.
    is_braked: bool,
}

impl Roll {
    pub(super) fn enter(&mut self, key: MachineKey) {
        self.machines.entry(key).or_insert((Phase::Starting, None));
    }

    pub(super) fn strike(&mut self, key: MachineKey) {
        self.machines.remove(&key);
    }

    /// Records a machine's phase, and says whether it is new.
    pub(super) fn note(&mut self, key: MachineKey, phase: Phase) -> bool {
        self.machines
            .get_mut(&key)
            .filter(|entry| entry.0 != phase)
            .map(|entry| *entry = (phase, None))
            .is_some()
    }

    pub(super) fn len(&self) -> usize {
        self.machines.len()
    }

    /// Oldest first.
    pub(super) fn phases(&self) -> impl Iterator<Item = (MachineKey, Phase)> {
        self.machines.iter().map(|(key, (phase, _))| (*key, *phase))
    }

    pub(super) fn count(&self, counts: impl Fn(Phase) -> bool) -> u32 {
        self.phases().filter(|(_, phase)| counts(*phase)).count() as u32
    }

    /// Reads every machine's phase again.
    pub(super) fn call(&mut self, store: &Store, now: Timestamp) {
        self.stops.clear();
        for (key, entry) in &mut self.machines {
            let phase = Phase::of(store, &store.machines[*key], now);
            if matches!(phase, Phase::Stopping | Phase::Draining) {
                self.stops.extend(
                    rules::stopping_until(store, &store.machines[*key], now).map(|time| (*key, time)),
                );
            }
            // Where nobody has said when the stops ended, the idle time runs from when they began.
            let goes_on = entry.0 == phase || (entry.0, phase) == (Phase::Stopping, Phase::Empty);
            *entry = (phase, entry.1.filter(|_| goes_on).or(Some(now)));
        }
    }

    /// A machine could not have registered during a stall.
    pub(super) fn postpone(&mut self, stall: Duration) {
        let awaited =
            self.machines.values_mut().filter(|(phase, _)| matches!(phase, Phase::Starting | Phase::Down));
        awaited.for_each(|(_, since)| *since = since.map(|since| since + stall));
    }

    /// While the brake holds, no wait leads to the end of an instance. Afterwards each begins again.
    /// So does the deadline of a drain, which would otherwise move at once all that the brake held up.
    pub(super) fn mind_brake(&mut self, tx: &mut Tx, spec: &PoolSpec) {
        let (is_braked, now) = (tx.fleet().braked, tx.now);
        let deadline = (!is_braked).then(|| now + spec.ready_timeout);
        for (key, _) in self.phases().filter(|(_, phase)| *phase == Phase::Draining) {
            if tx.machines[key].drain.is_some_and(|drain| drain.deadline.is_some() == is_braked) {
                tx.update(key, |it: &mut MachineRecord| it.drain = Some(Drain { deadline }));
            }
        }
        if std::mem::replace(&mut self.is_braked, is_braked) && !is_braked {
            self.machines.values_mut().for_each(|(_, since)| *since = Some(now));
        }
    }

    /// Each machine that is waiting for something, and when the wait ends.
    fn waits(&self, spec: &PoolSpec) -> impl Iterator<Item = (MachineKey, Phase, Timestamp)> {
        self.machines.iter().filter_map(|(key, (phase, since))| {
            let wait = match phase {
                Phase::Failed => Duration::ZERO,
                Phase::Held => LONGEST_HOLD,
                _ if self.is_braked => return None,
                Phase::Drained | Phase::Stopping => Duration::ZERO,
                Phase::Starting | Phase::Down => spec.ready_timeout,
                Phase::Empty => spec.idle_time,
                // Its drain has ended by then, unless what is on it stops slowly or not at all.
                Phase::Draining => spec.ready_timeout.saturating_mul(2),
                Phase::Waiting | Phase::Busy | Phase::Removed => return None,
            };
            let end = (*since)? + wait;
            Some((*key, *phase, self.stops.get(key).map_or(end, |stopped| end.max(*stopped))))
        })
    }

    pub(super) fn deadline(&self, spec: &PoolSpec, now: Timestamp) -> Option<Timestamp> {
        earliest(self.waits(spec).map(|(.., end)| (end > now).then_some(end)))
    }

    pub(super) fn status(&self) -> PoolStatus {
        PoolStatus {
            machines: self.len() as u32,
            starting: self.count(|it| it.is_starting() || matches!(it, Phase::Failed | Phase::Held)),
            ready: self.count(|it| matches!(it, Phase::Empty | Phase::Stopping | Phase::Busy)),
            down: self.count(|it| it == Phase::Down),
            leaving: self.count(|it| !it.stays()),
            ..PoolStatus::default()
        }
    }

    /// Takes the profiles of ready machines as samples. Only a newer machine replaces one, so that
    /// removing a machine that disappointed does not bring the hope back.
    pub(super) fn learn(&self, store: &Store, pool: &mut PoolRecord) {
        for (key, _) in self.phases().filter(|(_, phase)| phase.is_ready()) {
            let machine = &store.machines[key];
            if machine.member().is_none_or(|member| member.generation != pool.generation) {
                continue;
            }
            let (kind, zone) = place(machine);
            let at = pool.samples.iter().position(|it| it.instance_type == kind && it.zone == zone);
            let known = at.map(|at| pool.samples[at].machine);
            if known < Some(key) {
                let avoided = std::mem::take(&mut pool.setbacks.avoided);
                pool.setbacks = Setbacks { avoided, ..Setbacks::default() };
            }
            if known <= Some(key) {
                let profile = machine.profile.clone();
                let sample = Sample { machine: key, instance_type: kind.into(), zone: zone.into(), profile };
                match at {
                    Some(at) => pool.samples[at] = sample,
                    None => pool.samples.push(sample),
                }
            }
        }
    }

    /// Removes the machines that are drained, in error, or not ready in time.
    pub(super) fn weed(&self, tx: &mut Tx, pool: &mut PoolRecord, random: &mut fastrand::Rng) {
        let (now, setbacks) = (tx.now, &mut pool.setbacks);
        setbacks.avoided.retain(|(.., until)| *until > now);
        for (key, phase, _) in self.waits(&pool.spec).filter(|(.., end)| *end <= now) {
            if matches!(phase, Phase::Failed | Phase::Starting) {
                note_setback(setbacks, &tx.machines[key], phase, now);
            }
            if phase == Phase::Failed && setbacks.not_before <= now {
                setbacks.errors = setbacks.errors.saturating_add(1);
                setbacks.not_before = now + backoff(PAUSES.0, PAUSES.1, setbacks.errors, random);
            }
            if !phase.is_ready() {
                rules::remove_machine(tx, key);
            }
        }
    }

    /// Drains the machines beyond `maximum`, those that are least use first.
    pub(super) fn trim(&self, tx: &mut Tx, spec: &PoolSpec, maximum: u32) {
        let excess = self.count(Phase::stays).saturating_sub(maximum) as usize;
        if excess > 0 {
            let mut staying: Vec<_> = self.phases().filter(|(_, phase)| phase.stays()).collect();
            staying.sort_by_key(|(key, phase)| (*phase, tx.load(*key).live.len()));
            staying.into_iter().take(excess).for_each(|(key, _)| dismiss(tx, spec, key));
        }
    }

    /// Drains the machines that have been empty for long enough and are not `wanted`: down to the
    /// minimum, and beyond it to make way for `crowded_out` machines that work needs.
    pub(super) fn shrink(
        &self,
        tx: &mut Tx,
        spec: &PoolSpec,
        wanted: &BTreeSet<MachineKey>,
        crowded_out: u32,
    ) {
        let spare = self.count(Phase::is_ready).saturating_sub(spec.minimum);
        let in_the_way = crowded_out.saturating_sub(self.count(|phase| !phase.stays()));
        let now = tx.now;
        let idle = self.waits(spec).filter(|(_, phase, end)| *phase == Phase::Empty && *end <= now);
        let unwanted = idle.map(|(key, ..)| key).filter(|key| !wanted.contains(key));
        unwanted.take(spare.max(in_the_way) as usize).for_each(|key| dismiss(tx, spec, key));
    }

    /// The machines that wait because a call has failed, oldest first.
    pub(super) fn stalled<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a MachineRecord> {
        let waiting = self.phases().filter(|(_, phase)| *phase == Phase::Waiting);
        waiting
            .map(|(key, _)| &store.machines[key])
            .filter(|it| provision(it).failed_lookups > 0 || is_held_back(provision(it)))
    }

    /// Removes the stalled machines that an earlier spec made, since the new one may ask for what can be
    /// found, and those that are neither `wanted` nor needed for the minimum.
    pub(super) fn cancel_stalled(&self, tx: &mut Tx, pool: &PoolRecord, wanted: &BTreeSet<MachineKey>) {
        let is_outdated =
            |it: &&MachineRecord| it.member().is_some_and(|it| it.generation != pool.generation);
        let (outdated, current): (Vec<_>, Vec<_>) = self.stalled(tx).partition(is_outdated);
        let spare = self.count(Phase::stays).saturating_sub(pool.spec.minimum + outdated.len() as u32);
        let unwanted = current.into_iter().rev().filter(|it| !wanted.contains(&it.id)).take(spare as usize);
        let keys = Vec::from_iter(outdated.into_iter().chain(unwanted).map(|it| it.id));
        keys.into_iter().for_each(|key| rules::remove_machine(tx, key));
    }

    /// Lets held machines take allocations, once none that was added with them is still starting.
    pub(super) fn release(&self, tx: &mut Tx, spec: &PoolSpec) {
        let starting = self.phases().filter(|(key, it)| it.is_starting() && tx.machines[*key].is_held());
        let mut awaited: BTreeSet<Index> = starting.map(|(key, _)| tx.machines[key].stamps.created).collect();
        let held: Vec<_> = self.waits(spec).filter(|(_, phase, _)| *phase == Phase::Held).collect();
        for (key, ..) in held.iter().filter(|(.., end)| *end <= tx.now) {
            awaited.remove(&tx.machines[*key].stamps.created);
        }
        for (key, ..) in held {
            if !awaited.contains(&tx.machines[key].stamps.created) {
                edit_member(tx, key, |member| member.held = false);
            }
        }
    }
}

fn dismiss(tx: &mut Tx, spec: &PoolSpec, key: MachineKey) {
    let drain = Drain { deadline: Some(tx.now + spec.ready_timeout) };
    tx.update(key, |it: &mut MachineRecord| (it.ineligible, it.drain) = (true, Some(drain)));
    edit_member(tx, key, |member| member.leaving = true);
}

fn note_setback(setbacks: &mut Setbacks, machine: &MachineRecord, phase: Phase, now: Timestamp) {
    let (it, name) = (provision(machine), &machine.name);
    let is_in_doubt = it.flight.as_ref().is_some_and(|flight| flight.doubted);
    setbacks.cause = match (phase, it.message.as_str()) {
        (Phase::Failed, why) => format!("machine {name} could not be started: {why}"),
        (_, "") => format!("machine {name} was not ready in time"),
        (_, why) => format!("machine {name} was not ready in time: {why}"),
    };
    // One that got no instance has failed wherever it could go, unless a launch in doubt held it in one place.
    let failed: Vec<(&str, &str)> = match it.instance {
        Some(_) => vec![place(machine)],
        None if is_in_doubt => vec![place(machine)],
        None if it.calls == 0 && phase == Phase::Starting => Vec::new(),
        None => it.spec.instance_types.iter().map(|kind| (kind.as_str(), "")).collect(),
    };
    for (kind, zone) in failed {
        setbacks.avoided.retain(|it| (it.0.as_str(), it.1.as_str()) != (kind, zone));
        setbacks.avoided.push((kind.into(), zone.into(), now + AVOIDANCE.0));
    }
    setbacks.avoided.drain(..setbacks.avoided.len().saturating_sub(AVOIDANCE.1));
}

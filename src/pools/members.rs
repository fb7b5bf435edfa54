//! A pool's machines: what each is doing, and since when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::control::earliest;
use crate::model::{Index, Life, PoolSpec, PoolStatus, Readiness, Timestamp};
use crate::rules;
use crate::store::{Drain, MachineKey, MachineRecord, Member, Provision, Stage, Store, Tx};

/// How long a ready machine is held for the others of its spread.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    // In the order in which a pool above its maximum gives them up.
    Failed,
    Down,
    /// It awaits its lookups or the provider. Another in its place would too, so no time runs out.
    Waiting,
    Starting,
    Held,
    /// It has nothing live but system allocations.
    Empty,
    /// The same, but something may still be stopping.
    Stopping,
    Busy,
    /// It is down, with allocations that are waited for.
    Disconnected,
    /// Its work is being moved to a cheaper place.
    Vacating,
    Vacated,
    Draining,
    Drained,
    Removed,
}

impl Phase {
    pub(super) fn of(store: &Store, machine: &MachineRecord, now: Timestamp) -> Self {
        let load = store.load(machine.id);
        let is_empty = load.has_only_systems();
        let is_leaving = machine.member().is_some_and(|member| member.leaving);
        match machine.readiness {
            _ if machine.life != Life::Alive => Self::Removed,
            _ if is_leaving && load.live.is_empty() && machine.drain.is_none() => Self::Drained,
            _ if is_leaving => Self::Draining,
            _ if machine.vacating().is_some() && is_empty => Self::Vacated,
            _ if machine.vacating().is_some() => Self::Vacating,
            Readiness::Down if machine.disconnected => Self::Disconnected,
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
        self < Self::Vacating
    }

    pub(super) fn is_vacating(self) -> bool {
        matches!(self, Self::Vacating | Self::Vacated)
    }

    pub(super) fn is_starting(self) -> bool {
        matches!(self, Self::Waiting | Self::Starting)
    }

    pub(super) fn is_ready(self) -> bool {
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
        && it.open_launch.is_none()
        && it.stage == Stage::Due(Timestamp::default())
}

/// The type and the zone that a machine has, is being launched with, or is meant to have.
pub(super) fn place(machine: &MachineRecord) -> (&str, &str) {
    let it = provision(machine);
    let launched = || {
        let offer = it.prepared.as_ref()?.offers.get(it.open_launch.as_ref()?.offer)?;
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
pub(super) struct Members {
    /// Each machine's phase, and since when a look has known of it.
    machines: BTreeMap<MachineKey, (Phase, Option<Timestamp>)>,
    /// Until when the machines that are stopping or draining may still have something running.
    stops: BTreeMap<MachineKey, Timestamp>,
    /// Whether the brake held at the last look.
    is_braked: bool,
}

impl Members {
    pub(super) fn add(&mut self, key: MachineKey) {
        self.machines.entry(key).or_insert((Phase::Starting, None));
    }

    pub(super) fn remove(&mut self, key: MachineKey) {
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

    pub(super) fn count_suspected(&self, store: &Store) -> usize {
        self.phases()
            .take_while(|_| store.count_suspected() > 0)
            .filter(|(key, _)| store.is_suspected(*key))
            .count()
    }

    /// Reads every machine's phase again.
    pub(super) fn refresh(&mut self, store: &Store, now: Timestamp) {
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
        for (_, since) in awaited {
            *since = since.map(|since| since + stall);
        }
    }

    /// While the brake holds, no wait leads to the end of an instance. Afterwards each begins again.
    /// So does the deadline of a drain, which would otherwise move at once all that the brake held up.
    pub(super) fn follow_brake(&mut self, tx: &mut Tx, spec: &PoolSpec) {
        let (is_braked, now) = (tx.fleet().braked, tx.now);
        let deadline = (!is_braked).then(|| now + spec.ready_timeout);
        for (key, _) in self.phases().filter(|(_, phase)| *phase == Phase::Draining) {
            if tx.machines[key].drain.is_some_and(|drain| drain.deadline.is_some() == is_braked) {
                tx.update(key, |it: &mut MachineRecord| it.drain = Some(Drain { deadline }));
            }
        }
        if std::mem::replace(&mut self.is_braked, is_braked) && !is_braked {
            for (_, since) in self.machines.values_mut() {
                *since = Some(now);
            }
        }
    }

    /// Each machine that is waiting for something, and when the wait ends.
    fn waits(&self, spec: &PoolSpec) -> impl Iterator<Item = (MachineKey, Phase, Timestamp)> {
        self.machines.iter().filter_map(|(key, (phase, since))| {
            let wait = match phase {
                Phase::Failed => Duration::ZERO,
                Phase::Held => LONGEST_HOLD,
                _ if self.is_braked => return None,
                Phase::Drained | Phase::Stopping | Phase::Vacated => Duration::ZERO,
                Phase::Starting | Phase::Down => spec.ready_timeout,
                Phase::Empty => spec.idle_time,
                // Its drain has ended by then, unless what is on it stops slowly or not at all.
                Phase::Draining => spec.ready_timeout.saturating_mul(2),
                Phase::Waiting | Phase::Busy | Phase::Disconnected | Phase::Vacating | Phase::Removed => {
                    return None;
                }
            };
            let end = (*since)? + wait;
            Some((*key, *phase, self.stops.get(key).map_or(end, |stopped| end.max(*stopped))))
        })
    }

    /// The machines whose wait has ended, oldest first.
    pub(super) fn overdue(
        &self,
        spec: &PoolSpec,
        now: Timestamp,
    ) -> impl Iterator<Item = (MachineKey, Phase)> {
        self.waits(spec).filter(move |(.., end)| *end <= now).map(|(key, phase, _)| (key, phase))
    }

    pub(super) fn deadline(&self, spec: &PoolSpec, now: Timestamp) -> Option<Timestamp> {
        earliest(self.waits(spec).map(|(.., end)| (end > now).then_some(end)))
    }

    pub(super) fn status(&self) -> PoolStatus {
        PoolStatus {
            machines: self.len() as u32,
            starting: self.count(|it| it.is_starting() || matches!(it, Phase::Failed | Phase::Held)),
            ready: self.count(|it| matches!(it, Phase::Empty | Phase::Stopping | Phase::Busy)),
            down: self.count(|it| matches!(it, Phase::Down | Phase::Disconnected)),
            leaving: self.count(|it| !it.stays()),
            ..PoolStatus::default()
        }
    }

    /// The machines that wait because a call has failed, oldest first.
    pub(super) fn stalled<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a MachineRecord> {
        let waiting = self.phases().filter(|(_, phase)| *phase == Phase::Waiting);
        waiting
            .map(|(key, _)| &store.machines[key])
            .filter(|it| provision(it).failed_lookups > 0 || is_held_back(provision(it)))
    }

    /// Lets held machines take allocations, once none that was added with them is still starting.
    pub(super) fn release_held(&self, tx: &mut Tx, spec: &PoolSpec) {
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

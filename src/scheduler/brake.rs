//! Decides what follows from silence about machines. While few are silent, each is down when its time
//! is up. When most are, the observer is doubted instead, and they are held as suspected.
//!
//! The holds are in the machines' records. Only the waits live here, and a reset begins them again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use crate::control::{AT_ONCE, Controller, Turn, earliest};
use crate::model::{Notice, NoticeKind, Timestamp, Trigger};
use crate::rules;
use crate::store::{Change, FleetRecord, JobKey, MachineKey, MachineRecord, Observer, Silence, Store, Tx};

/// The subject of its notices.
const NAME: &str = "machines";

#[derive(Clone, Copy)]
pub(crate) struct BrakeSettings {
    pub grace: Duration,
    pub resync_interval: Duration,
    /// Zero if no heartbeats are asked for.
    pub heartbeat_ttl: Duration,
}

pub(crate) struct Brake {
    settings: BrakeSettings,
    waits: [Waits; 3],
    is_due: bool,
    /// The time of the last step.
    stepped: Timestamp,
    /// Whether subscribers have been told that it holds, since the last reset.
    has_announced: bool,
    /// Whether a silent machine has been heard since the last step.
    has_heard: bool,
    /// The machines that have ceased to be suspected since the last step.
    cleared: BTreeSet<MachineKey>,
    /// Those that an earlier engine judged by heartbeats, of which this one gets none.
    unjudged: Vec<MachineKey>,
}

/// What is timed for one observer.
#[derive(Default)]
struct Waits {
    /// Most machines were silent. That ends only when one is heard again and the rest are no majority:
    /// machines that are added, or confirmed down, say nothing about the others.
    is_doubted: bool,
    /// The doubt began in a fleet of one or two. A machine that is added ends that, since a lone one may well be dead.
    began_small: bool,
    /// Once it is trusted again: how many machines are still held, and until when they may follow.
    stragglers: Option<(usize, Timestamp)>,
    /// Most machines were silent, and some have been late ever since.
    was_doubted: bool,
    /// When those that have fallen cease to count.
    forget_at: Option<Timestamp>,
}

impl Brake {
    pub(crate) fn new(settings: BrakeSettings) -> Self {
        Self {
            settings,
            waits: Default::default(),
            is_due: true,
            stepped: AT_ONCE,
            has_announced: false,
            has_heard: false,
            cleared: BTreeSet::new(),
            unjudged: Vec::new(),
        }
    }

    /// How long it takes to be sure that the observer has had the chance to hear a machine.
    fn patience(&self, observer: Observer) -> Duration {
        self.settings.grace.saturating_add(match observer {
            Observer::Listings => self.settings.resync_interval,
            Observer::Heartbeats => self.settings.heartbeat_ttl,
            Observer::Runner => Duration::ZERO,
        })
    }

    fn judge(&mut self, tx: &mut Tx, observer: Observer) {
        let later = tx.now + self.patience(observer);
        let (waits, silent) = (&mut self.waits[observer as usize], tx.silent(observer));
        let misses_any = !(silent.late.is_empty() && silent.due.is_empty() && silent.held.is_empty());
        if !waits.is_doubted {
            waits.began_small = rules::misses_small_fleet(tx, observer);
        }
        let lasts = waits.is_doubted && misses_any && !self.has_heard && !waits.began_small;
        waits.is_doubted = lasts || rules::misses_most(tx, observer);
        if waits.is_doubted {
            (waits.stragglers, waits.was_doubted) = (None, true);
            if !(silent.due.is_empty() && silent.held.is_empty()) {
                hold(tx, observer);
            }
            return;
        }
        // The outage ended before any time was up, and these are its stragglers.
        if waits.was_doubted && !silent.due.is_empty() {
            hold(tx, observer);
        }
        let silent = tx.silent(observer);
        waits.was_doubted &= !silent.late.is_empty();
        // Each machine that comes back shows that the recovery is not over.
        let until = waits.stragglers.filter(|(held, _)| silent.held.len() >= *held).map_or(later, |it| it.1);
        let mut falling = Vec::from_iter(silent.due.iter().copied());
        if until <= tx.now {
            let is_due = |key: &MachineKey| tx.machines[*key].silence(observer).is_some_and(Silence::is_due);
            falling.extend(silent.held.iter().copied().filter(is_due));
        }
        waits.forget_at.take_if(|_| !falling.is_empty());
        for key in falling {
            rules::take_down(tx, key, observer);
        }
        let held = tx.silent(observer).held.len();
        waits.stragglers = (held > 0).then_some((held, until));
    }

    /// Stops counting the machines that fell, once none has followed them for a while.
    fn forget(&mut self, tx: &mut Tx, observer: Observer) {
        let later = tx.now + self.patience(observer);
        let (waits, fallen) = (&mut self.waits[observer as usize], &tx.silent(observer).fallen);
        if fallen.is_empty() || tx.count_suspected() > 0 {
            waits.forget_at = None;
        } else if *waits.forget_at.get_or_insert(later) <= tx.now {
            waits.forget_at = None;
            for key in fallen.clone() {
                tx.update(key, |it: &mut MachineRecord| it.set_silence(observer, None));
            }
        }
    }

    /// Has the fleet's record say whether any machine is held, and moves on what waited for that.
    fn conclude(&mut self, tx: &mut Tx) -> Option<Notice> {
        let (holds, held) = (tx.count_suspected() > 0, tx.fleet().braked);
        let cleared = std::mem::take(&mut self.cleared);
        let is_doubted =
            |it: &Observer| self.waits[*it as usize].is_doubted && !tx.silent(*it).held.is_empty();
        let doubted = Observer::ALL.into_iter().filter(is_doubted).collect();
        if holds != held || doubted != tx.fleet().doubted {
            tx.update(tx.fleet().id, |fleet: &mut FleetRecord| {
                (fleet.braked, fleet.doubted) = (holds, doubted)
            });
        }
        let has_announced = std::mem::replace(&mut self.has_announced, holds);
        if holds {
            let allocations = cleared.iter().flat_map(|key| tx.load(*key).live.keys());
            let mut jobs: BTreeSet<JobKey> = allocations.map(|id| tx.allocations[*id].job).collect();
            jobs.retain(|job| !tx.has_suspected_allocations(*job));
            for job in jobs {
                resume(tx, job);
            }
            return (!has_announced).then(|| engaged(tx));
        }
        held.then(|| {
            let jobs: Vec<JobKey> = tx.jobs.iter().filter(|job| !job.purged).map(|job| job.id).collect();
            for job in jobs {
                resume(tx, job);
            }
            Notice::new(NoticeKind::BrakeReleased, NAME, "no machine is suspected any more")
        })
    }
}

/// Holds every machine that the observer has missed.
fn hold(tx: &mut Tx, observer: Observer) {
    let silent = tx.silent(observer);
    for key in Vec::from_iter(silent.due.iter().chain(&silent.late).copied()) {
        tx.update(key, |it: &mut MachineRecord| {
            it.doubts.entry(observer).and_modify(|doubt| doubt.held = true);
        });
    }
}

fn engaged(store: &Store) -> Notice {
    let holding = Observer::ALL.into_iter().filter(|observer| !store.silent(*observer).held.is_empty());
    let causes = holding.map(|observer| {
        let what = match observer {
            Observer::Listings => "are missing from the broker's listings",
            Observer::Heartbeats => "send no heartbeats",
            Observer::Runner => "are down or left out in the runner's reports",
        };
        let share = store.silent(observer).share;
        format!("{} of {} machines {what}", share.silent, share.watched)
    });
    let message = format!(
        "{}; those that are suspected take no new work, and keep theirs until they are heard again or confirmed down",
        Vec::from_iter(causes).join(", and ")
    );
    Notice::new(NoticeKind::BrakeEngaged, NAME, message)
}

/// Gives the job's rollout its full time again, and has it looked at.
fn resume(tx: &mut Tx, job: JobKey) {
    let (now, index, current) = (tx.now, tx.index(), tx.jobs[job].current());
    let active = tx.active_deployment(job).map(|deployment| deployment.id);
    if let Some(id) = active {
        rules::update_deployment(tx, id, |it| {
            it.groups.edit_all(|group| group.restart_deadline(now));
            it.stamps.modified = index;
        });
    }
    let mut cohorts = tx.job_index(job).groups.values().flat_map(|group| group.cohorts.keys());
    if active.is_some() || cohorts.any(|cohort| cohort.version != current) {
        rules::evaluate(tx, job, Trigger::MachineUpdate);
    }
}

fn rests_on_heartbeats(machine: &MachineRecord) -> bool {
    machine.silence(Observer::Heartbeats).is_some()
        || machine.silence(Observer::Listings) == Some(Silence::Answered)
}

impl Controller for Brake {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self::new(self.settings);
        for observer in &store.fleet().doubted {
            let waits = &mut self.waits[*observer as usize];
            (waits.is_doubted, waits.began_small) = (true, rules::misses_small_fleet(store, *observer));
        }
        if self.settings.heartbeat_ttl.is_zero() {
            self.unjudged =
                store.machines.iter().filter(|it| rests_on_heartbeats(it)).map(|it| it.id).collect();
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Machine(key, before) = change {
            self.is_due = true;
            let both = store.machines.get(*key).zip(before.as_deref());
            self.has_heard |= both.is_some_and(|(after, before)| after.is_heard_since(before));
            if before.as_ref().is_some_and(|it| it.is_suspected()) && !store.is_suspected(*key) {
                self.cleared.insert(*key);
            }
        }
    }

    fn postpone(&mut self, stall: Duration) {
        for Waits { stragglers, forget_at, .. } in &mut self.waits {
            let times = stragglers.iter_mut().map(|(_, until)| until).chain(forget_at);
            for time in times.filter(|time| **time > self.stepped) {
                *time = *time + stall;
            }
        }
    }

    /// It takes no budget: a verdict on some of the silent machines would change the share for the rest.
    fn step(&mut self, turn: &mut Turn) {
        self.is_due = false;
        let notice = turn.write(|tx| {
            for key in std::mem::take(&mut self.unjudged) {
                if tx.machines.get(key).is_some() {
                    tx.update(key, |it: &mut MachineRecord| {
                        it.doubts
                            .retain(|by, it| *by != Observer::Heartbeats && it.silence != Silence::Answered);
                    });
                }
            }
            for observer in Observer::ALL {
                self.judge(tx, observer);
            }
            for observer in Observer::ALL {
                self.forget(tx, observer);
            }
            self.conclude(tx)
        });
        turn.notices.extend(notice);
        (self.stepped, self.has_heard) = (turn.now, false);
    }

    fn deadline(&self) -> Option<Timestamp> {
        let times = self.waits.iter().flat_map(|it| [it.stragglers.map(|(_, until)| until), it.forget_at]);
        if self.is_due { Some(AT_ONCE) } else { earliest(times.filter(|time| *time > Some(self.stepped))) }
    }
}

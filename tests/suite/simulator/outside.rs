//! Everything that outlives an engine: the time, the dice, the providers, and the record of what
//! was seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use fleetcore::{
    AllocationId, Event, Handle, Inquiry, MachineId, PortError, Subscription, Timestamp, Verdict,
};
use parking_lot::{Mutex, MutexGuard};

use super::agents::{self, Agents};
use super::checker::waiting::Moment;
use super::cloud::{self, Cloud};
use super::cluster::{self, Kube};
use super::disk::Disk;

/// No step needs this many calls and events unless the engine goes round in circles.
const MOST_DOINGS_IN_A_STEP: usize = 30_000;

/// What the checker is shown, in the order in which it happened.
pub enum Seen {
    /// The events of one turn of the control loop.
    Turn(Vec<Event>),
    /// The time, which the turns that follow have not passed.
    Clock(Duration, Moment),
    Analysis(Box<Inquiry>, Result<Verdict, PortError>),
    Start(AllocationId),
    Stop(AllocationId),
    /// The first allocation was started on a port that the second still listens on.
    PortInUse(AllocationId, AllocationId),
    /// It was started on a device of which these have left too little.
    DeviceInUse(AllocationId, Vec<AllocationId>),
    Launch(MachineId),
    Destroy(String),
    /// An application is ensured at this scale.
    Ensure(String, u32),
    /// An application is deleted, with the incarnation of its workload if it had one.
    Delete(String, Option<u64>),
}

/// Something that a provider does later.
pub enum Due {
    Agents(agents::Due),
    Cloud(cloud::Due),
    Cluster(cluster::Due),
}

/// How many calls in a hundred go wrong.
#[derive(Debug, Default, Clone, Copy)]
pub struct Faults {
    pub journal: u32,
    pub runner: u32,
    pub broker: u32,
    pub cluster: u32,
}

/// The engine that is running, and how its clock relates to the simulation's.
struct Process {
    handle: Handle,
    opened_at: Timestamp,
    events: Subscription,
}

#[derive(Default)]
pub struct Outside {
    pub disk: Disk,
    pub cloud: Cloud,
    pub agents: Agents,
    pub kube: Kube,
    /// None once the faults have stopped.
    pub faults: Option<Faults>,
    /// The engine's process dies after this many more chances to.
    pub fuse: Option<u32>,
    pub crashed: bool,
    pub seen: Vec<Seen>,
    /// The engine's calls and events in this step.
    pub doings: usize,
    random: Option<Rng>,
    process: Option<Process>,
    /// The time that passed before the running engine was opened.
    earlier: Duration,
    /// The clocks when events were last collected.
    pub moment: Moment,
    agenda: BTreeMap<(Duration, u64), Due>,
    scheduled: u64,
}

impl Outside {
    pub fn random(&mut self) -> &mut Rng {
        self.random.as_mut().expect("it is made with a seed")
    }

    /// Whether a call with this rate of faults goes wrong.
    pub fn fails(&mut self, rate: fn(Faults) -> u32) -> bool {
        self.faults.is_some_and(|faults| self.random().u32(..100) < rate(faults))
    }

    /// The time since the simulation began. Unlike an engine's clock, it never goes back.
    pub fn now(&self) -> Duration {
        self.earlier + self.process.as_ref().map_or(Duration::ZERO, |it| it.handle.now().since(it.opened_at))
    }

    pub fn watch(&mut self, handle: Handle, events: Subscription) {
        self.process = Some(Process { opened_at: handle.now(), handle, events });
    }

    /// Lets go of the engine, and has `outage` pass without one.
    pub fn unwatch(&mut self, outage: Duration) {
        self.collect();
        self.earlier = self.now() + outage;
        self.process = None;
    }

    /// Takes the events that were published since the last call. Every turn that writes begins with
    /// an append, so collecting there keeps the turns apart. It only reads the subscription's queue.
    pub fn collect(&mut self) {
        let Some(process) = &self.process else { return };
        let events: Vec<Event> = std::iter::from_fn(|| process.events.try_next().ok().flatten()).collect();
        self.doings += events.len();
        // An engine does not listen while an append is in doubt.
        let Moment { listened, stalled, .. } = self.moment;
        let stalled = if self.disk.in_doubt { self.now() - listened } else { stalled };
        self.moment =
            Moment { on_engines_clock: process.handle.now(), listened: self.now() - stalled, stalled };
        self.seen.push(Seen::Clock(self.now(), self.moment));
        self.seen.extend((!events.is_empty()).then_some(Seen::Turn(events)));
    }

    /// A moment at which the process may die. Says whether it is dead.
    pub fn may_crash(&mut self) -> bool {
        self.crashed |= self.fuse == Some(0);
        self.fuse = self.fuse.and_then(|fuse| fuse.checked_sub(1));
        self.crashed
    }

    /// Schedules `due` for up to `longest` seconds from now.
    pub fn within(&mut self, longest: u64, due: Due) {
        let time = self.now() + Duration::from_millis(self.random().u64(..=longest * 1000));
        self.scheduled += 1;
        self.agenda.insert((time, self.scheduled), due);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.agenda.keys().next().map(|(time, _)| *time)
    }

    pub fn run_what_is_due(&mut self) {
        let now = self.now();
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            match entry.remove() {
                Due::Agents(due) => self.agents_act(due),
                Due::Cloud(due) => self.cloud_acts(due),
                Due::Cluster(due) => self.cluster_acts(due),
            }
        }
    }
}

/// The way to the outside, which is also each of the engine's ports.
#[derive(Clone)]
pub struct Link(Arc<Mutex<Outside>>);

impl Link {
    pub fn new(random: Rng) -> Self {
        Self(Arc::new(Mutex::new(Outside { random: Some(random), ..Outside::default() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Outside> {
        self.0.lock()
    }

    /// One call of the engine's. The process may die before it, or between its effect and its
    /// answer; a dead one does nothing and hears nothing.
    pub fn call<T>(&self, effect: impl FnOnce(&mut Outside) -> T) -> Option<T> {
        let mut outside = self.lock();
        outside.collect();
        if outside.may_crash() {
            return None;
        }
        outside.doings += 1;
        assert!(outside.doings < MOST_DOINGS_IN_A_STEP, "the engine never comes to rest");
        let answer = effect(&mut outside);
        (!outside.may_crash()).then_some(answer)
    }
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

pub fn seconds(random: &mut Rng, choices: &[u64]) -> Duration {
    Duration::from_secs(pick(random, choices))
}

pub fn any<T>(random: &mut Rng, choices: impl IntoIterator<Item = T>) -> Option<T> {
    let mut choices = Vec::from_iter(choices);
    (!choices.is_empty()).then(|| choices.swap_remove(random.usize(..choices.len())))
}

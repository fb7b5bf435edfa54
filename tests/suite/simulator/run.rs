//! One run: an engine, what is done to it, and the checker looking on.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use fleetcore::{
    Builder, Commit, Engine, Error, Instance, Interest, Launch, Life, Machine, MachineId, Settings, Ticket,
    Timestamp,
};

use super::catalog::Mirror;
use super::checker::Checker;
use super::checker::waiting::Moment;
use super::command::Command;
use super::disk::Frozen;
use super::followers::Follower;
use super::history::{self, History};
use super::mixed::is_mixed;
use super::moving::{self, is_moving};
use super::outside::{Faults, Link, pick, seconds};
use super::reader::Reader;
use super::state::State;
use super::{job_types, workload};

/// With more heartbeats held up by the journal, agents wait.
const MOST_UNANSWERED_HEARTBEATS: usize = 8;
/// The longest stretch of time in which the providers do nothing by themselves.
const TICK: Duration = Duration::from_secs(15);

/// How often each thing of interest happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Simulation<'a> {
    pub seed: u64,
    pub random: Rng,
    pub outside: Link,
    pub engine: Engine,
    pub checker: Checker,
    pub reader: Reader,
    pub mirror: Mirror,
    pub followers: Vec<Follower>,
    heartbeats: Vec<Heartbeat>,
    pub history: &'a mut History,
    pub settings: Settings,
    /// The state at some earlier step, for a successor.
    pub export: Option<String>,
    /// The commands that have no answer yet, each with its number.
    pub unanswered: Vec<(u64, Command, Ticket<Commit>)>,
}

/// One that has no answer yet.
struct Heartbeat {
    machines: Vec<MachineId>,
    sent: Moment,
    ticket: Ticket<Vec<MachineId>>,
}

pub fn builder(settings: &Settings) -> Builder {
    Engine::builder().configure(|it| it.clone_from(settings))
}

/// Opens an engine on the outside, trying again while its journal fails.
pub fn open(settings: &Settings, outside: &Link) -> Engine {
    loop {
        match builder(settings)
            .journal(outside.clone())
            .runner(outside.clone())
            .broker(outside.clone())
            .catalog(outside.clone())
            .cluster(outside.clone())
            .analyzer(outside.clone())
            .open()
        {
            Err(Error::Journal(cause)) if cause.starts_with("claiming") => {}
            opened => return opened.unwrap(),
        }
    }
}

/// What runs a machine's workloads, if anything does yet.
pub fn host_of(machine: &Machine) -> Option<&str> {
    match &machine.provisioning {
        Some(provisioning) => provisioning.instance.as_ref().map(|instance| instance.id.as_str()),
        None => Some(machine.id.as_str()),
    }
}

impl<'a> Simulation<'a> {
    pub fn new(seed: u64, history: &'a mut History) -> Self {
        let mut random = Rng::with_seed(seed);
        let (mut settings, outside) = (workload::settings(&mut random), Link::new(random.fork()));
        if is_mixed(seed) {
            job_types::configure(&mut random, &mut settings);
        }
        let [journal, runner, broker, cluster] =
            [[0, 2, 10], [0, 4, 16], [0, 10, 30], [0, 5, 25]].map(|it| pick(&mut random, &it));
        let faults = Faults { journal, runner, broker, cluster };
        history.step(Duration::ZERO, || format!("{faults:?} {settings:?}"));
        let engine = open(&settings, &outside);
        {
            let mut outside = outside.lock();
            (outside.faults, outside.cloud.ignores_tokens) = (Some(faults), random.bool());
            outside.cloud.pool_size = random.u64(..);
            outside.cloud.has_supplies = is_mixed(seed);
            if is_moving(seed) && !seed.is_multiple_of(3) {
                outside.cloud.types = moving::types();
            }
            let foreign = Instance::new(Checker::FOREIGN).tags(Launch::new("another", "p0", "token").tags);
            outside.cloud.instances.insert(foreign.id.clone(), (foreign, Duration::ZERO));
        }
        let (checker, reader, mirror, unanswered) = Default::default();
        let mut simulation = Self {
            seed,
            random,
            outside,
            engine,
            checker,
            reader,
            mirror,
            followers: Vec::new(),
            heartbeats: Vec::new(),
            history,
            settings,
            export: None,
            unanswered,
        };
        simulation.checker.waiting.heartbeat_ttl = simulation.settings.heartbeat_ttl;
        simulation.checker.preemption = simulation.settings.preemption;
        simulation.subscribe();
        simulation
    }

    pub fn note(&mut self, what: impl FnOnce() -> String) {
        self.history.step(self.outside.lock().now(), what);
    }

    /// The engine's first turn has no faults, or the checker would have no events.
    fn subscribe(&mut self) {
        let faults = self.outside.lock().faults.take();
        let events = self.engine.subscribe(Interest::all().since(self.checker.index).capacity(1 << 20));
        self.reader.follow(&self.engine, self.random.usize(1..40));
        self.mirror.follow(&self.engine, if self.seed.is_multiple_of(2) { 3 } else { 1 << 20 });
        self.followers = Follower::all(&self.engine);
        let mut outside = self.outside.lock();
        outside.faults = faults;
        outside.watch(self.engine.handle(), events.unwrap());
    }

    /// Whether the engine answers queries.
    pub fn is_responsive(&self) -> bool {
        let outside = self.outside.lock();
        !outside.crashed && !outside.disk.in_doubt
    }

    pub fn send(&mut self, command: Command) {
        self.note(|| history::command(&command));
        self.checker.may_be_complete |= matches!(command, Command::DeclareComplete);
        if let Command::SetDown(id) = &command {
            self.checker.waiting.set_down.insert(id.clone());
        }
        let number = self.checker.sent(&command);
        let ticket = command.clone().send(&self.engine.nonblocking()).unwrap();
        self.unanswered.push((number, command, ticket));
        self.check();
    }

    /// Lets time pass, for the engine and the providers. It ends early if the engine crashes.
    pub fn pass(&mut self, duration: Duration) {
        self.note(|| format!("{duration:?} pass"));
        let end = self.outside.lock().now() + duration;
        loop {
            let (now, due) = {
                let mut outside = self.outside.lock();
                outside.run_what_is_due();
                (outside.now(), outside.next_due())
            };
            let next = end.min(now + TICK).min(due.unwrap_or(end));
            self.engine.advance(next.saturating_sub(now)).unwrap();
            if self.outside.lock().crashed {
                return self.check();
            }
            self.check();
            self.beat();
            if next >= end {
                return;
            }
        }
    }

    /// The agents of the machines that are up send heartbeats, also to an engine that has stalled, and
    /// register again if told to.
    fn beat(&mut self) {
        if self.settings.heartbeat_ttl.is_zero() {
            return;
        }
        if self.heartbeats.len() < MOST_UNANSWERED_HEARTBEATS {
            if !self.is_responsive() {
                self.checker.count("heartbeats during a stall");
            }
            let machines: Vec<MachineId> = self.machines_that_are_up().map(|it| it.id.clone()).collect();
            self.checker.silence.beat(&machines, self.outside.lock().now());
            let sent = self.outside.lock().moment;
            let ticket = self.engine.nonblocking().machines().heartbeat(machines.clone()).unwrap();
            self.heartbeats.push(Heartbeat { machines, sent, ticket });
            self.check();
        }
        let mut refused = Vec::new();
        // The checker must first have seen what was decided before them.
        for beat in if self.is_responsive() { std::mem::take(&mut self.heartbeats) } else { Vec::new() } {
            let Some(Ok(unknown)) = beat.ticket.take() else { continue };
            let renewed = beat.machines.into_iter().filter(|id| !unknown.contains(id));
            renewed.for_each(|id| self.checker.waiting.note_heartbeat(id, beat.sent));
            refused = unknown;
        }
        for id in refused {
            let machine = self.machines_that_are_up().find(|it| it.id == id);
            if let Some(profile) = machine.filter(|_| self.is_responsive()).map(|it| (*it.profile).clone()) {
                self.send(Command::Register(id, Box::new(profile)));
            }
        }
    }

    pub fn machines_that_are_up(&self) -> impl Iterator<Item = &Machine> + use<'_> {
        let dead = self.outside.lock().agents.silent_hosts();
        let machines = self.checker.state.machines.values().filter(|it| it.life == Life::Alive);
        machines.filter(move |it| host_of(it).is_some_and(|host| !dead.contains(host)))
    }

    /// Has the checker judge all that has happened, reopening the engine if it has crashed.
    pub fn check(&mut self) {
        if self.outside.lock().crashed {
            self.reopen();
        }
        self.outside.lock().doings = 0;
        if self.is_responsive() {
            self.judge(&self.engine.handle());
            self.take_answers();
            self.checker.check_promises();
            if self.unanswered.is_empty() {
                self.checker.silence.catch_up(self.outside.lock().now());
                self.checker.note_all_answered();
            }
        }
    }

    fn judge(&mut self, engine: &fleetcore::Handle) {
        let seen = {
            let mut outside = self.outside.lock();
            outside.collect();
            std::mem::take(&mut outside.seen)
        };
        self.checker.learn_versions(engine, &seen);
        for seen in seen {
            self.history.saw(&seen);
            self.checker.judge(seen);
        }
    }

    fn take_answers(&mut self) {
        for (number, command, ticket) in std::mem::take(&mut self.unanswered) {
            match ticket.take() {
                None => self.unanswered.push((number, command, ticket)),
                Some(answer) => {
                    self.note(|| format!("answer: {:?}", answer.as_ref().map(|commit| commit.index)));
                    self.checker.answered(number, command, answer);
                }
            }
        }
    }

    /// Compares the checker's copy, which came from events, with the listings.
    pub fn compare_listings(&mut self) {
        self.checker.check_listings(State::list(&self.engine));
    }

    /// Whatever state the engine is in, an import accepts its export.
    pub fn check_export(&self) {
        builder(&self.settings).import(self.engine.export().unwrap()).open().unwrap();
    }

    /// Ends the engine, unless it has crashed, and opens another after an outage in which the
    /// clock may jump either way.
    pub fn reopen(&mut self) {
        let outage = seconds(&mut self.random, &[0, 0, 1, 20, 400, 7200]);
        let back = seconds(&mut self.random, &[0, 0, 0, 0, 0, 5, 600, 86_400]);
        self.engine.shutdown(Duration::from_secs(60)).unwrap();
        let time = (self.engine.now() + outage).unix_nanos() - back.as_nanos() as u64;
        self.settings.manual_clock_start = Timestamp::from_unix_nanos(time);
        let (crashed, stored_unheard) = {
            let mut outside = self.outside.lock();
            outside.unwatch(outage);
            outside.fuse = None;
            (std::mem::take(&mut outside.crashed), outside.disk.stored_unheard)
        };

        let stored = builder(&self.settings).journal(Frozen(self.outside.clone())).open().unwrap();
        self.judge(&stored);
        self.take_answers();
        assert!(self.unanswered.is_empty(), "a command was left without an answer");
        let end = if crashed { "crashes" } else { "shutdowns" };
        self.note(|| format!("{end}: reopening after {outage:?}, the clock back by {back:?}"));
        self.checker.count(end);
        self.checker.check_stored(&stored, stored_unheard);

        if self.seed.is_multiple_of(4) {
            self.outside.lock().kube.add_orphan();
        }
        self.checker.excused_until = self.outside.lock().now() + self.settings.grace;
        self.checker.stages.has_just_opened = true;
        self.checker.note_opening();
        if back > outage {
            self.checker.launches.note_clock_set_back();
        }
        self.engine = open(&self.settings, &self.outside);
        self.subscribe();
    }

    pub fn tally(mut self) -> Tally {
        let outside = self.outside.lock();
        self.checker.tally.extend([
            ("trims", outside.disk.trims),
            ("duplicate instances", outside.cloud.duplicates),
            ("lags", self.reader.lags),
        ]);
        std::mem::take(&mut self.checker.tally)
    }
}

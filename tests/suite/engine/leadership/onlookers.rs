//! Engines that may not lead: by their own choice, or for lack of the fleet's ports and components.

use std::time::Duration;

use fleetcore::providers::{MemoryJournal, SimulatedBroker, SimulatedRunner};
use fleetcore::*;

use super::{Link, changes, drain, named, notices, pass};
use crate::world::{JOB, World, job, profile, refusal, seconds};

type Equip = fn(Builder) -> Builder;

const BARE: Equip = |it| it;
const RUNNER: Equip = |it| it.runner(SimulatedRunner::new());
const BROKER: Equip = |it| it.broker(SimulatedBroker::default());
const BOTH: Equip = |it| RUNNER(BROKER(it));
const HEARTBEATS: Equip = |it| it.configure(|it| it.heartbeat_ttl = seconds(3600));
const PASSIVE: Equip = |it| it.configure(|it| (it.scheduler, it.watcher) = (false, false));
const FOLLOW_ONLY: Equip = |it| it.configure(|it| it.leadership.follow_only = true);

fn open(name: &str, journal: &MemoryJournal, equip: Equip) -> World {
    World::with(equip(named(name, journal.clone())), &[])
}

#[test]
fn an_engine_that_only_follows_reads_knows_the_leader_and_never_leads() {
    let journal = MemoryJournal::shared();
    let a = open("a", &journal, BARE);
    let onlooker = open("onlooker", &journal, |it| FOLLOW_ONLY(RUNNER(it)));
    a.submit(job("a", 1, |_| {}));
    pass(&[&a, &onlooker], 5);
    assert!(onlooker.marked().jobs().get(JOB).unwrap().stale);
    assert_eq!(refusal(onlooker.jobs().stop(JOB)), "not the leader: a leads");
    drop(a);
    onlooker.pass(60);
    assert_eq!((onlooker.leadership().leader, journal.head().unwrap().epoch), (None, 1));
}

#[test]
fn following_needs_an_election_and_a_fleet() {
    let journal = MemoryJournal::shared();
    let refused = |builder| refusal(FOLLOW_ONLY(builder).manual_clock().open());
    assert_eq!(refused(named("a", journal.clone())), "the journal has no fleet to follow");
    assert_eq!(journal.head(), Ok(Head::default()));
    for builder in [Engine::builder(), named("a", MemoryJournal::new())] {
        assert!(refused(builder).starts_with("leadership.follow_only needs a journal with an election"));
    }
    let export = World::new().export().unwrap();
    assert!(refused(named("a", journal).import(export)).contains("cannot import"));
}

#[test]
fn an_engine_that_lacks_a_part_leaves_the_lease_to_a_controller_that_restarts() {
    let cases: [(Equip, Equip, &[Part]); 6] = [
        (BOTH, BARE, &[Part::Runner, Part::Broker]),
        (RUNNER, BROKER, &[Part::Runner]),
        (HEARTBEATS, BARE, &[Part::Heartbeats]),
        (|it| HEARTBEATS(RUNNER(it)), BOTH, &[Part::Heartbeats]),
        (BARE, PASSIVE, &[Part::Scheduler, Part::Watcher]),
        (PASSIVE, BARE, &[Part::OwnScheduler, Part::OwnWatcher]),
    ];
    for (controller, other, lacks) in cases {
        let journal = MemoryJournal::shared();
        let first = open("controller", &journal, controller);
        first.machines().register("m", profile(1)).unwrap();
        let early = open("early", &journal, other);
        let told = notices(&early);
        drop(first);
        let late = open("late", &journal, other);
        pass(&[&early, &late], 15);
        assert_eq!((&*late.leadership().lacks, journal.head().unwrap().epoch), (lacks, 1));
        assert!(refusal(early.jobs().stop(JOB)).contains(&format!("lacks the fleet's {}", lacks[0])));
        assert!(
            matches!(&drain(&told)[..], [EventKind::Notice(it)] if it.message.contains("leadership.drop"))
        );
        assert!(open("controller", &journal, controller).leadership().leading);
    }
}

#[test]
fn a_controller_takes_the_lead_at_once_from_an_onlooker_that_came_first() {
    let cases: [(Equip, Equip); 4] =
        [(BARE, RUNNER), (BARE, HEARTBEATS), (BARE, |it| PASSIVE(RUNNER(it))), (PASSIVE, BARE)];
    for (onlooker, controller) in cases {
        // This election has only the methods that it must.
        let link = Link::to(&MemoryJournal::shared());
        let open = |name, equip: Equip| World::with(equip(named(name, link.clone())), &[]);
        let (first, second) = (open("first", onlooker), open("second", onlooker));
        drop(first);
        second.pass(1);
        let told = notices(&second);

        let leader = open("controller", controller);
        assert!(leader.leadership().leading);
        leader.machines().register("m", profile(1)).unwrap();
        pass(&[&second, &leader], 30);
        assert_eq!((&*changes(&told)[0], link.head().unwrap().epoch), ("fenced journal", 3));
        assert!(second.machines().get("m").is_ok() && !second.leadership().lacks.is_empty());
    }
}

#[test]
fn a_leader_that_has_ports_has_stopped_before_one_with_more_begins() {
    let journal = MemoryJournal::shared();
    let (lesser, greater) = (open("lesser", &journal, RUNNER), open("greater", &journal, BOTH));
    for _ in 0..11 {
        assert!(!(lesser.leadership().leading && greater.leadership().leading));
        pass(&[&lesser, &greater], 1);
    }
    assert_eq!((greater.leadership().leading, greater.leadership().epoch), (true, 2));
}

#[test]
fn engines_that_each_lack_something_do_not_take_turns() {
    let journal = MemoryJournal::shared();
    let [bare, a, b] =
        [("bare", BARE), ("a", RUNNER), ("b", BROKER)].map(|(name, it)| open(name, &journal, it));
    pass(&[&b, &a, &bare], 60);
    assert_eq!((a.leadership().leading, a.leadership().epoch), (true, 2));
}

#[test]
fn a_lease_that_was_won_on_old_news_is_handed_back_unused() {
    let journal = MemoryJournal::shared();
    let (first, onlooker) = (open("first", &journal, BARE), open("onlooker", &journal, BARE));
    let told = notices(&onlooker);
    drop(first);
    open("controller", &journal, RUNNER).pass(0);
    let last = journal.head().unwrap().number;
    onlooker.advance(Duration::from_millis(400)).unwrap();
    assert!(!changes(&told).contains(&"elected onlooker".into()));
    assert_eq!(journal.head().unwrap().number, last);
    assert!(open("controller", &journal, RUNNER).leadership().leading);
}

#[test]
fn a_fleet_drops_a_port_when_it_is_told_to() {
    let journal = MemoryJournal::shared();
    let old = open("old", &journal, BOTH);
    let new = open("new", &journal, |it| RUNNER(it).configure(|it| it.leadership.drop = vec![Part::Broker]));
    pass(&[&old, &new], 15);
    assert!(old.leadership().leading);
    drop(old);
    new.pass(1);
    assert!(new.leadership().leading);
    drop(new);
    assert_eq!(open("bare", &journal, BARE).leadership().lacks, [Part::Runner]);
    assert!(open("next", &journal, RUNNER).leadership().leading);
}

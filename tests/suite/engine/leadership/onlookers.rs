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
const OWN_SCHEDULER: Equip = |it| it.configure(|it| it.scheduler = false);
const SHOP: Equip = |it| it.configure(|it| it.fleet_id = "shop".into());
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
    let cases: [(Equip, Equip); 7] = [
        (BARE, RUNNER),
        (BARE, HEARTBEATS),
        (BARE, |it| PASSIVE(RUNNER(it))),
        (PASSIVE, BARE),
        (HEARTBEATS, BOTH),
        (BARE, OWN_SCHEDULER),
        (RUNNER, BOTH),
    ];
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
fn an_onlooker_that_comes_before_the_first_command_leaves_the_controller_alone() {
    for (controller, onlooker) in [(BOTH, HEARTBEATS), (OWN_SCHEDULER, BARE), (BARE, PASSIVE)] {
        let journal = MemoryJournal::shared();
        let (controller, onlooker) =
            (open("controller", &journal, controller), open("onlooker", &journal, onlooker));
        pass(&[&onlooker, &controller], 15);
        assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 1));
    }
}

#[test]
fn a_command_does_not_take_an_unused_fleet_from_an_engine_with_more_ports_or_with_heartbeats() {
    for (controller, front_end) in [(RUNNER, BARE), (BOTH, RUNNER), (HEARTBEATS, PASSIVE)] {
        let journal = MemoryJournal::shared();
        let (controller, front_end) =
            (open("controller", &journal, controller), open("front end", &journal, front_end));
        for _ in 0..2 {
            assert_eq!(
                refusal(front_end.jobs().submit(job("a", 1, |_| {}))),
                "not the leader: controller leads"
            );
            pass(&[&front_end, &controller], 15);
        }
        assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 1));
    }
}

#[test]
fn a_front_end_that_came_first_and_stored_a_job_leaves_the_fleet_to_its_controller() {
    let pairs = [(BARE, RUNNER), (BARE, BOTH), (BARE, HEARTBEATS), (PASSIVE, RUNNER), (HEARTBEATS, BOTH)];
    for (front, equip) in pairs {
        let journal = MemoryJournal::shared();
        let front_end = open("front end", &journal, front);
        front_end.submit(job("a", 1, |_| {}));
        let (controller, standby) = (open("controller", &journal, equip), open("standby", &journal, equip));
        assert!(refusal(standby.jobs().stop(JOB)).starts_with("not the leader"));
        pass(&[&front_end, &standby, &controller], 30);
        assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 2));

        controller.machines().register("m", profile(1)).unwrap();
        assert_eq!(controller.live().len(), 1);
        drop((controller, standby));
        front_end.pass(30);
        assert!(!front_end.leadership().leading);
    }
}

#[test]
fn among_engines_with_as_many_ports_an_unused_fleet_goes_to_the_one_that_gets_a_command() {
    let journal = MemoryJournal::shared();
    let (visitor, controller) = (open("visitor", &journal, BARE), open("controller", &journal, PASSIVE));
    assert_eq!(refusal(controller.machines().register("m", profile(1))), "not the leader: visitor leads");
    pass(&[&controller, &visitor], 30);
    assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 2));
    controller.machines().register("m", profile(1)).unwrap();
}

#[test]
fn an_unused_fleet_takes_the_id_that_its_controller_gives() {
    let unseeded = |name, journal: &MemoryJournal| {
        named(name, journal.clone()).configure(|it| it.seed = None).manual_clock()
    };
    for stays in [true, false] {
        let journal = MemoryJournal::shared();
        let onlooker = stays.then_some(HEARTBEATS(unseeded("onlooker", &journal)).open().unwrap());
        let controller = open("controller", &journal, SHOP);
        assert_eq!((controller.fleet_id(), controller.leadership().leading), ("shop", true));
        let other = unseeded("other", &journal).configure(|it| it.fleet_id = "other".into());
        assert!(refusal(other.open()).contains("belongs to fleet \"shop\""));
        controller.machines().register("m", profile(1)).unwrap();
        if let Some(onlooker) = onlooker {
            onlooker.advance(seconds(5)).unwrap();
            assert_eq!(onlooker.export(), controller.export());
        }
        assert_eq!(open("later", &journal, BARE).fleet_id(), "shop");
    }
    let journal = MemoryJournal::shared();
    unseeded("used", &journal).open().unwrap().machines().register("m", profile(1)).unwrap();
    assert!(refusal(SHOP(unseeded("late", &journal)).open()).contains("belongs to fleet"));
}

#[test]
fn a_visitor_with_more_parts_follows_and_adds_them_only_by_a_command() {
    let journal = MemoryJournal::shared();
    let more: Equip = |it| RUNNER(HEARTBEATS(it));
    let controller = open("controller", &journal, HEARTBEATS);
    controller.submit(job("a", 1, |_| {}));
    controller.machines().register("m", profile(1)).unwrap();
    let visitor = open("visitor", &journal, more);
    assert_eq!(refusal(visitor.jobs().stop(JOB)), "not the leader: controller leads");
    pass(&[&visitor, &controller], 30);
    assert_eq!((controller.leadership().leading, controller.leadership().epoch), (true, 1));

    drop(controller);
    visitor.pass(5);
    assert!(visitor.leadership().leading);
    assert!(matches!(visitor.machines().cordon("none"), Err(Error::NotFound(_))));
    assert_eq!(open("bare", &journal, BARE).leadership().lacks, [Part::Heartbeats]);
    let controller = open("controller", &journal, HEARTBEATS);
    drop(visitor);
    controller.pass(1);
    assert!(controller.leadership().leading);

    drop(controller);
    open("successor", &journal, more).jobs().stop(JOB).unwrap();
    assert_eq!(open("controller", &journal, HEARTBEATS).leadership().lacks, [Part::Runner]);
}

#[test]
fn an_import_gives_the_fleet_its_parts() {
    let journal = MemoryJournal::shared();
    drop(
        RUNNER(named("a", journal.clone()))
            .import(World::new().export().unwrap())
            .manual_clock()
            .open()
            .unwrap(),
    );
    assert_eq!(open("bare", &journal, BARE).leadership().lacks, [Part::Runner]);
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
    open("controller", &journal, RUNNER).machines().register("m", profile(1)).unwrap();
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
    old.machines().register("m", profile(1)).unwrap();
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

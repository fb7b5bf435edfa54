//! Many machines that fall silent together, by heartbeats or by a runner's reports.

use fleetcore::job::Constraint;
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    AllocationId, Builder, Engine, EventKind, Filter, Interest, Job, MachineReport, NoticeKind, Readiness,
    Subscription, Topic,
};

use super::runners::{Agents, node};
use crate::world::{JOB, World, job, profile, seconds};

pub fn beating() -> Builder {
    Engine::builder().configure(|it| it.heartbeat_ttl = seconds(30))
}

pub fn one_on_each(revision: &str, count: u32) -> Job {
    job(revision, count, |it| it.constraints.push(Constraint::new("", "distinct_hosts", "true")))
}

/// A fleet whose machines each run one allocation, and whose agents beat at even distances in time.
pub struct Fleet {
    pub world: World,
    size: u64,
    period: u64,
    elapsed: u64,
    first: Vec<AllocationId>,
}

impl std::ops::Deref for Fleet {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Fleet {
    pub fn new(builder: Builder, size: u64, period: u64) -> Self {
        let world = World::with(builder, &vec![10; size as usize]);
        world.roll_out(one_on_each("a", size as u32));
        let first = world.live().iter().map(|it| it.id).collect();
        let mut fleet = Self { world, size, period, elapsed: 0, first };
        fleet.run(2 * period, |_| true);
        fleet
    }

    /// Lets this many seconds pass, in which only the agents of some machines get through.
    pub fn run(&mut self, seconds: u64, is_heard: impl Fn(u64) -> bool) {
        for _ in 0..seconds {
            self.pass(1);
            self.elapsed += 1;
            let due = (0..self.size).filter(|it| it * self.period / self.size == self.elapsed % self.period);
            let ids = due.filter(|it| is_heard(*it)).map(|it| format!("m{it}").into());
            self.machines().heartbeat(ids.collect()).unwrap();
        }
    }

    /// The same, with machines that the engine takes for executors'.
    fn of_executors(builder: Builder, size: u64) -> Self {
        let mut fleet = Self::new(builder, size, 10);
        let mut profile = profile(10);
        profile.attributes.insert("executor.format".into(), "1".into());
        (0..size).for_each(|it| _ = fleet.machines().register(format!("m{it}"), profile.clone()).unwrap());
        fleet.run(20, |_| true);
        fleet
    }

    fn lost(&self) -> u64 {
        let live = self.live();
        self.first.iter().filter(|id| live.iter().all(|it| it.id != **id)).count() as u64
    }
}

/// How many machines are ready, suspected and down.
fn census(world: &World) -> [u64; 3] {
    let all = world.machines().list(Filter::all()).unwrap().items;
    let counts = [Readiness::Ready, Readiness::Suspected, Readiness::Down]
        .map(|readiness| all.iter().filter(|it| it.readiness == readiness).count() as u64);
    assert_eq!(world.metrics().suspected_machines, counts[1]);
    counts
}

fn notices(events: &Subscription) -> Vec<(NoticeKind, String)> {
    let events = std::iter::from_fn(|| events.try_next().unwrap());
    let notices = events.filter_map(|it| if let EventKind::Notice(it) = it.kind { Some(it) } else { None });
    notices.map(|it| (it.kind, it.message)).collect()
}

#[test]
fn a_partition_loses_nothing_at_any_pace_of_heartbeats() {
    for (size, cut, period) in [(3, 3, 10), (30, 30, 10), (30, 16, 15), (5, 3, 1), (3, 3, 27), (30, 20, 25)] {
        let mut fleet = Fleet::new(beating(), size, period);
        fleet.run(200, |it| it >= cut);
        assert_eq!((census(&fleet), fleet.lost()), ([size - cut, cut, 0], 0), "{size} {cut} {period}");
        fleet.run(100, |_| true);
        assert_eq!((census(&fleet), fleet.lost()), ([size, 0, 0], 0), "{size} {cut} {period}");
    }
}

#[test]
fn half_of_the_machines_or_fewer_than_three_are_down_when_their_time_is_up() {
    for (size, every, period) in [(3, 3, 10), (4, 2, 10), (2, 1, 10), (1, 1, 10), (30, 3, 15), (30, 2, 7)] {
        let mut fleet = Fleet::new(beating(), size, period);
        let events = fleet.subscribe(Interest::topics([Topic::Notices])).unwrap();
        fleet.run(30, |it| it % every != 0);
        let dead = size / every;
        assert_eq!((census(&fleet), fleet.lost(), notices(&events)), ([size - dead, 0, dead], dead, vec![]));
    }
}

#[test]
fn among_agents_that_beat_slowly_a_dead_one_waits_only_for_their_next_beat() {
    let mut fleet = Fleet::new(beating(), 30, 25);
    let events = fleet.subscribe(Interest::topics([Topic::Notices])).unwrap();
    fleet.run(30 + 25, |it| it % 3 != 0);
    assert_eq!((census(&fleet), notices(&events)), ([20, 0, 10], vec![]));
}

#[test]
fn the_brake_shows_itself_and_keeps_new_work_off() {
    let mut fleet = Fleet::new(beating(), 4, 10);
    let events = fleet.subscribe(Interest::topics([Topic::Notices])).unwrap();
    fleet.run(40, |_| false);
    let [(NoticeKind::BrakeEngaged, message)] = &notices(&events)[..] else { panic!("not one notice") };
    assert!(message.starts_with("4 of 4 machines send no heartbeats; "), "{message}");
    assert!(fleet.metrics().to_prometheus().contains("\nfleetcore_suspected_machines 4\n"));
    let mut filter = Filter::all();
    filter.status = Some("suspected".into());
    let suspected = fleet.machines().list(filter).unwrap().items;
    assert_eq!(Vec::from_iter(suspected.iter().map(|it| it.eligible)), [false; 4]);

    fleet.submit(Job::new("new", job("a", 1, |_| {}).groups));
    assert_eq!(fleet.jobs().get("new").unwrap().shortfalls[0].reasons, ["4 machines are suspected"]);
    fleet.run(10, |_| true);
    assert_eq!(fleet.jobs().get("new").unwrap().allocations, 1);
    assert_eq!(notices(&events), [(NoticeKind::BrakeReleased, "no machine is suspected any more".into())]);
}

#[test]
fn stragglers_have_time_while_others_come_back_and_are_then_down() {
    let mut fleet = Fleet::new(beating(), 10, 10);
    fleet.run(100, |_| false);
    for back in [6, 7, 8] {
        fleet.run(50, |it| it < back);
        assert_eq!((census(&fleet), fleet.lost()), ([back, 10 - back, 0], 0));
    }
    fleet.run(20, |it| it < 8);
    assert_eq!((census(&fleet), fleet.lost()), ([8, 0, 2], 2));
}

#[test]
fn machines_that_have_just_fallen_count_and_those_long_down_do_not() {
    for (pause, expected) in [(35, [3, 3, 3]), (120, [3, 0, 6])] {
        let mut fleet = Fleet::new(beating(), 9, 10);
        fleet.run(pause, |it| it >= 3);
        fleet.run(300, |it| it >= 6);
        assert_eq!(census(&fleet), expected);
    }
    let mut fleet = Fleet::new(beating(), 9, 10);
    (0..6).for_each(|it| _ = fleet.machines().set_down(format!("m{it}")).unwrap());
    fleet.run(100, |_| false);
    assert_eq!(census(&fleet), [0, 3, 6]);
}

#[test]
fn the_host_is_believed_about_one_machine_and_about_all() {
    let mut fleet = Fleet::new(beating(), 3, 10);
    fleet.run(40, |_| false);
    fleet.machines().set_down("m0").unwrap();
    fleet.run(300, |_| false);
    assert_eq!((census(&fleet), fleet.lost()), ([0, 2, 1], 1));
    fleet.machines().set_suspected_down().unwrap();
    assert_eq!((census(&fleet), fleet.lost()), ([0, 0, 3], 3));

    let fleet = Fleet::new(beating(), 5, 10);
    (0..5).for_each(|it| _ = fleet.machines().set_down(format!("m{it}")).unwrap());
    assert_eq!((census(&fleet), fleet.lost()), ([0, 0, 5], 5));
}

#[test]
fn the_brake_holds_across_a_reopening_and_an_import_while_heartbeats_are_asked_for() {
    let journal = MemoryJournal::new();
    let mut fleet = Fleet::new(beating().journal(journal.clone()), 6, 10);
    fleet.run(25, |it| it == 0);
    let export = fleet.export().unwrap();
    fleet.shutdown(seconds(5)).unwrap();
    for builder in [beating().journal(journal), beating().import(export.clone())] {
        fleet.world = World::with(builder, &[]);
        assert_eq!(census(&fleet)[2], 0);
        assert!(census(&fleet)[1] >= 3);
        fleet.run(200, |it| it == 0);
        assert_eq!((census(&fleet), fleet.lost()), ([1, 5, 0], 0));
    }
    let without_heartbeats = World::with(Engine::builder().import(export), &[]);
    without_heartbeats.pass(0);
    assert_eq!(census(&without_heartbeats), [6, 0, 0]);
}

/// Reports the first `count` of six nodes, each as `edit` has it.
fn report(agents: &Agents, world: &World, count: usize, edit: impl Fn(usize, &mut MachineReport)) {
    let nodes = (0..count).map(|number| node(&format!("n{number}"), |it| edit(number, it)));
    agents.reporter().report_machines(nodes.collect());
    world.pass(0);
}

fn on_six_nodes(builder: Builder) -> (World, Agents) {
    let (world, agents) = Agents::open(builder);
    report(&agents, &world, 6, |_, _| {});
    world.roll_out(one_on_each("a", 6));
    world.pass(0);
    (world, agents)
}

#[test]
fn nodes_that_go_down_one_after_another_are_held_if_most_are_late() {
    let (world, agents) = on_six_nodes(Engine::builder());
    let before = world.live();
    for down in 0..=6 {
        report(&agents, &world, 6, |number, it| (it.late, it.down) = (true, number < down));
        world.pass(5);
    }
    world.pass(3600);
    assert_eq!((census(&world), world.live()), ([0, 6, 0], before));

    report(&agents, &world, 6, |number, it| it.down = number < 2);
    world.pass(29);
    assert_eq!(census(&world), [4, 2, 0]);
    world.pass(1);
    assert_eq!(census(&world), [4, 0, 2]);
    report(&agents, &world, 6, |number, it| it.late = number < 2);
    assert_eq!(census(&world), [4, 0, 2]);
}

#[test]
fn an_empty_list_of_nodes_is_silence_whatever_else_the_fleet_has() {
    let (world, agents) = on_six_nodes(Engine::builder());
    (0..20).for_each(|it| _ = world.machines().register(format!("own{it}"), profile(1)).unwrap());
    let before = world.live();
    report(&agents, &world, 0, |_, _| {});
    world.pass(3600);
    assert_eq!((census(&world), world.live()), ([20, 6, 0], before));
    report(&agents, &world, 4, |_, _| {});
    world.pass(30);
    assert_eq!((census(&world), world.jobs().get(JOB).unwrap().allocations), ([24, 0, 0], 6));
}

#[test]
fn a_few_machines_of_each_observer_count_together() {
    let (world, agents) = Agents::open(beating());
    report(&agents, &world, 2, |_, _| {});
    (0..2).for_each(|it| _ = world.machines().register(format!("own{it}"), profile(1)).unwrap());
    report(&agents, &world, 2, |_, it| it.late = true);
    world.pass(30);
    report(&agents, &world, 2, |_, it| it.down = true);
    world.pass(300);
    assert_eq!(census(&world), [0, 4, 0]);
}

#[test]
fn a_short_cut_that_ends_before_any_time_is_up_loses_none_of_those_that_come_back_last() {
    let mut fleet = Fleet::new(beating(), 30, 10);
    fleet.run(16, |_| false);
    (0..15).for_each(|second| fleet.run(1, |machine| machine < 2 * second));
    fleet.run(60, |machine| machine < 29);
    assert_eq!((fleet.lost(), census(&fleet)), (1, [29, 0, 1]));
}

#[test]
fn one_or_two_executors_keep_their_work_through_a_cut_of_any_length() {
    for (size, cut) in [1, 2].into_iter().flat_map(|size| [18, 25, 200].map(|cut| (size, cut))) {
        let mut fleet = Fleet::of_executors(beating(), size);
        fleet.run(cut, |_| false);
        fleet.run(20, |it| it == 0);
        fleet.run(100, |_| true);
        assert_eq!((census(&fleet), fleet.lost()), ([size, 0, 0], 0), "{size} {cut}");
    }
}

#[test]
fn one_dead_executor_of_two_is_down_in_time_and_so_is_a_lone_one_without_work() {
    let mut fleet = Fleet::of_executors(beating(), 2);
    fleet.run(30, |it| it == 0);
    assert_eq!((census(&fleet), fleet.lost()), ([1, 0, 1], 1));

    let mut fleet = Fleet::of_executors(beating(), 1);
    fleet.submit(one_on_each("a", 0));
    fleet.run(30, |_| false);
    assert_eq!(census(&fleet), [0, 0, 1]);
}

#[test]
fn a_lone_executor_is_given_up_once_a_new_machine_shows_that_heartbeats_arrive() {
    for reopens in [false, true] {
        let journal = MemoryJournal::new();
        let mut fleet = Fleet::of_executors(beating().journal(journal.clone()), 1);
        fleet.run(300, |_| false);
        if reopens {
            fleet.shutdown(seconds(5)).unwrap();
            fleet.world = World::with(beating().journal(journal), &[]);
        }
        assert_eq!((census(&fleet), fleet.lost()), ([0, 1, 0], 0));
        fleet.machines().register("m1", profile(10)).unwrap();
        fleet.size = 2;
        fleet.run(61, |it| it == 1);
        assert_eq!((census(&fleet), fleet.lost(), fleet.live().len()), ([1, 0, 1], 1, 1));
    }
}

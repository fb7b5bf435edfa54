//! A pool that consolidates gives up machines whose work has a cheaper place.

use fleetcore::job::{Affinity, Constraint, Disconnect, Group};
use fleetcore::providers::SimulatedBroker;
use fleetcore::{Allocation, BrokerError, Engine, Error, Filter, Health, Job, JobType, PoolSpec};

use super::{Site, distinct_hosts, offering, pool, sized, static_port, zone_spread};
use crate::world::{JOB, World, seconds, typed};

const IDLE: u64 = 300;
const REST: u64 = 4 * 3600;
const MOVED: &str = "alloc is being moved to consolidate its pool";

fn named(id: &str, count: u32, memory_mib: u32, edit: impl FnOnce(&mut Group)) -> Job {
    Job::new(id, sized(count, memory_mib, edit).groups)
}

impl Site {
    fn everything(&self) -> Vec<Allocation> {
        self.allocations().list(Filter::all().limit(10_000)).unwrap().items
    }

    fn unproven(&self) -> Vec<Allocation> {
        self.everything().into_iter().filter(|it| it.is_live() && it.health == Health::Unset).collect()
    }

    fn moves(&self) -> usize {
        self.everything().iter().filter(|it| it.desired_description == MOVED).count()
    }

    /// Lets time pass, in which all that starts is healthy and all that is stopped ends.
    fn serve(&self, seconds: u64) {
        for step in std::iter::repeat_n(30, seconds as usize / 30).chain([0]) {
            self.pass(step);
            while let Some(it) = self.unproven().first() {
                self.judge(it.id, Health::Healthy);
            }
            self.report_stops();
        }
    }

    fn run(&self, job: Job) {
        self.submit(job);
        self.serve(0);
    }

    fn consolidate(&self) {
        self.pools()
            .set(PoolSpec::clone(&self.pools().get("default").unwrap().spec).consolidating())
            .unwrap();
    }

    fn is_vacating(&self, id: &str) -> bool {
        self.machines().get(id).is_ok_and(|it| !it.eligible && !it.draining)
    }
}

/// Two small machines: `default-1` has 600 MiB of the job `big`, and `default-2` twice 200 MiB of the job `app`.
fn scattered_in(spec: PoolSpec, edit: impl FnOnce(&mut Group)) -> Site {
    let site = Site::new(spec);
    site.run(named("big", 1, 600, |it| it.ephemeral_disk.sticky = true));
    site.run(named("filler", 1, 400, |_| {}));
    site.run(sized(2, 200, edit));
    site.jobs().stop("filler").unwrap();
    site.serve(0);
    assert_eq!((site.kinds().len(), site.machines_of(JOB)), (2, vec!["default-2".to_string(); 2]));
    site
}

fn scattered(edit: impl FnOnce(&mut Group)) -> Site {
    scattered_in(pool(0, 10).consolidating(), edit)
}

/// The first of the two has begun to move.
fn vacating() -> Site {
    let site = scattered(|_| {});
    site.pass(IDLE);
    assert!(site.is_vacating("default-2"));
    site
}

/// One huge machine, on which two of sixteen allocations are left.
fn oversized(spec: PoolSpec) -> Site {
    let site = Site::new(spec);
    site.run(sized(16, 1000, |_| {}));
    site.run(sized(2, 1000, |_| {}));
    assert_eq!(site.kinds(), ["huge"]);
    site
}

#[test]
fn it_is_off_by_default_and_the_dry_run_says_what_it_would_do() {
    let site = scattered_in(pool(0, 10), |_| {});
    site.serve(2 * IDLE);
    let before = site.export().unwrap();
    let plan = site.pools().dry_run_consolidation("default").unwrap();
    assert_eq!((site.export().unwrap(), site.moves()), (before, 0));
    assert_eq!(
        (plan.cost, plan.cost_after, plan.remove, plan.add),
        (20, 10, vec!["default-2".into()], vec![])
    );
    assert_eq!(plan.notes, ["machine default-1 stays: it is to take other work"]);

    site.consolidate();
    site.serve(IDLE + 30);
    assert_eq!((site.ids(), plan.moves.len()), (vec!["default-1".to_string()], 2));
    for it in plan.moves {
        assert_eq!(site.allocation(site.allocation(it.allocation).next.unwrap()).machine, it.to);
    }
    let notes = site.pools().dry_run_consolidation("default").unwrap().notes;
    assert_eq!(notes, ["machine default-1 stays: group \"web\" of job \"big\" has a sticky disk"]);
}

#[test]
fn work_moves_within_its_budget_and_the_machine_goes_when_that_has_stopped() {
    let site = scattered(|_| {});
    site.pass(IDLE - 1);
    assert_eq!(site.live().len(), 2);
    site.pass(1);
    for picture in ["0@v0+ 0@v0 1@v0+", "0@v0+ 1@v0+ 1@v0"] {
        assert_eq!((&*site.picture(), site.status().leaving), (picture, 1));
        site.import_own_export();
        site.report_undecided(Health::Healthy);
    }
    site.pass(30);
    assert_eq!((site.machines_of(JOB), site.kinds().len()), (vec!["default-1".to_string(); 2], 2));
    site.serve(30);
    assert_eq!((site.kinds().len(), site.moves(), site.status().problems), (1, 2, vec![]));
}

#[test]
fn a_machine_is_replaced_by_cheaper_ones_and_then_nothing_moves_again() {
    let site = oversized(pool(1, 10).consolidating());
    let plan = site.pools().dry_run_consolidation("default").unwrap();
    assert_eq!((plan.cost, plan.cost_after, &*plan.add[1].instance_type), (70, 20, "small"));
    assert_eq!(plan.moves[1].to, plan.add[1].id);
    site.serve(IDLE + 30);
    assert_eq!((site.kinds(), site.moves()), (vec!["small".to_string(); 2], 2));
    let settled = (site.ids(), site.live());
    site.pass(24 * 3600);
    assert_eq!((site.ids(), site.live()), settled);
}

#[test]
fn several_machines_are_replaced_by_one_that_is_cheaper_than_all() {
    let site = Site::new(pool(0, 10));
    for number in 0..8 {
        site.run(named(&format!("job{number}"), 1, 1000, |_| {}));
    }
    assert_eq!(site.kinds(), ["small"; 8]);
    site.consolidate();
    site.serve(IDLE + 30);
    assert_eq!((site.kinds(), site.moves()), (vec!["huge".to_string()], 8));
}

#[test]
fn the_minimum_and_the_maximum_hold() {
    for site in [scattered_in(pool(0, 10), |_| {}), oversized(pool(0, 1))] {
        let (before, count) = (site.ids(), site.ids().len() as u32);
        site.pools().set(pool(count, count).consolidating()).unwrap();
        site.serve(2 * IDLE);
        assert_eq!((site.ids(), site.moves()), (before, 0));
        let notes = site.pools().dry_run_consolidation("default").unwrap().notes;
        assert!(notes.last().unwrap().ends_with("within the pool's minimum and maximum"), "{notes:?}");
    }
}

#[test]
fn room_that_comes_and_goes_is_not_counted_on() {
    let site = scattered(|_| {});
    for _ in 0..4 {
        site.serve(IDLE - 60);
        site.run(named("filler", 1, 400, |_| {}));
        site.jobs().stop("filler").unwrap();
    }
    assert_eq!((site.moves(), site.ids().len()), (0, 2));
}

#[test]
fn a_machine_stays_for_work_that_may_not_move() {
    let sticky = scattered(|it| it.ephemeral_disk.sticky = true);
    let unbudgeted = scattered(|it| it.migrate.max_parallel = 0);
    let with_batch = scattered(|_| {});
    with_batch.run(typed(JobType::Batch, "work", "1", 1, |it| it.tasks[0].resources.memory_mib = 500));
    for site in [&sticky, &unbudgeted, &with_batch] {
        site.serve(2 * IDLE);
        assert_eq!((site.moves(), site.ids().len()), (0, 2));
    }
    with_batch.complete(with_batch.everything().pop().unwrap().id);
    unbudgeted.run(sized(2, 200, |_| {}));
    for site in [unbudgeted, with_batch] {
        site.serve(IDLE + 30);
        assert_eq!(site.ids(), ["default-1"]);
    }
}

#[test]
fn spreads_distinct_hosts_ports_and_affinities_are_kept() {
    let edits: [fn(&mut Group); 3] = [zone_spread, distinct_hosts, static_port];
    for edit in edits {
        let site = Site::new(pool(0, 10).consolidating());
        site.run(sized(3, 100, edit));
        site.serve(2 * IDLE);
        assert_eq!((site.ids().len(), site.moves()), (3, 0));
    }
    let liking = Affinity::new(Constraint::new("${node.unique.id}", "=", "default-2"), 50);
    let site = scattered(|it| it.affinities.push(liking));
    site.serve(2 * IDLE);
    assert_eq!(site.moves(), 0);
}

#[test]
fn a_spread_group_gets_smaller_machines_in_the_same_zones() {
    let site = Site::new(pool(0, 10).consolidating());
    site.run(sized(48, 1000, zone_spread));
    site.run(sized(3, 1000, zone_spread));
    assert_eq!(site.kinds(), ["huge"; 3]);
    site.serve(2 * IDLE);
    assert_eq!((site.kinds(), site.zones().join(" ")), (vec!["small".to_string(); 3], "az1 az2 az3".into()));
}

#[test]
fn a_machine_that_the_host_registered_takes_work_and_is_never_given_up() {
    let site = oversized(pool(0, 10).consolidating());
    site.machines().register("own", offering(4096)).unwrap();
    site.serve(3 * IDLE);
    assert_eq!((site.ids(), site.moves()), (vec!["own".to_string()], 2));
}

#[test]
fn a_singleton_is_never_run_twice() {
    let site = scattered(|it| it.set_disconnect(Disconnect::new(seconds(3600), false)));
    site.pass(IDLE);
    let assigned = || site.machines().assignments("default-1").unwrap().items.len();
    assert_eq!((&*site.picture(), assigned()), ("0@v0 1@v0+", 1));
    site.report_stops();
    assert_eq!(assigned(), 2);
    site.serve(30);
    assert_eq!(site.ids(), ["default-1"]);
}

#[test]
fn no_work_is_stranded_when_its_room_is_taken() {
    let site = vacating();
    site.submit(named("thief", 1, 200, |_| {}));
    site.serve(0);
    assert_eq!(site.machines_of(JOB), ["default-1", "default-2"]);
    let why = "machine default-1 has no room left for group \"web\" of job \"app\"";
    assert_eq!(site.status().problems, [format!("machine default-2 could not be vacated: {why}")]);
    assert!(site.machines().get("default-2").unwrap().eligible);
    site.serve(3 * IDLE);
    assert_eq!((site.ids().len(), site.moves(), site.status().problems), (2, 1, vec![]));
}

#[test]
fn new_work_gets_the_machine_back_and_starts_no_other() {
    let site = vacating();
    site.run(named("new", 1, 500, |_| {}));
    assert_eq!((site.machines_of("new"), site.ids().len()), (vec!["default-2".to_string()], 2));
}

#[test]
fn it_gives_way_to_a_rollout_to_the_host_and_to_a_new_spec() {
    let causes: [fn(&Site); 4] = [
        |site| site.submit(sized(2, 200, |it| it.migrate.max_parallel = 2)),
        |site| drop(site.machines().uncordon("default-2").unwrap()),
        |site| drop(site.pools().set(pool(0, 10)).unwrap()),
        |site| drop(site.machines().cordon("default-2").unwrap()),
    ];
    for (number, cause) in causes.into_iter().enumerate() {
        let site = vacating();
        cause(&site);
        site.serve(30);
        assert_eq!(
            (site.status().leaving, site.status().problems, site.live().len()),
            (0, vec![], 2),
            "{number}"
        );
        assert_eq!(site.machines().get("default-2").unwrap().eligible, number < 3);
    }
}

#[test]
fn replacements_that_fail_are_tried_ever_more_seldom() {
    let site = scattered(|_| {});
    let mut tries = Vec::new();
    for minute in 1..=360 {
        site.pass(60);
        for it in site.unproven() {
            site.judge(it.id, Health::Unhealthy);
            site.report_stops();
            tries.push(minute);
        }
        assert_eq!(site.machines_of(JOB), ["default-2"; 2]);
    }
    assert_eq!(tries, [5, 10, 15, 31, 95, 351]);
}

#[test]
fn nothing_moves_if_the_new_machine_does_not_come() {
    let site = oversized(pool(0, 10).consolidating());
    site.cloud.fail_start(BrokerError::Rejected("no".into()));
    site.serve(IDLE + 30);
    assert_eq!((site.moves(), site.is_vacating("default-1")), (0, false));
    site.serve(2 * IDLE);
    assert!(!site.kinds().contains(&"huge".into()) && site.moves() == 2, "{:?}", site.kinds());
}

#[test]
fn it_goes_on_after_a_reopening_with_the_same_machines() {
    let mut site = oversized(pool(0, 10).consolidating().idle_time(seconds(0)));
    site.pass(60);
    for _ in 0..2 {
        site.reopen();
        assert_eq!((site.ids().len(), site.report_undecided(Health::Healthy)), (3, 1));
    }
    site.serve(30);
    assert_eq!(site.ids(), ["default-2", "default-3"]);
}

#[test]
fn it_needs_the_built_in_scheduler() {
    let builder = Engine::builder().broker(SimulatedBroker::default()).configure(|it| it.scheduler = false);
    let world = World::with(builder, &[]);
    assert!(matches!(world.pools().set(pool(0, 1).consolidating()), Err(Error::Disabled(_))));
}

#[test]
fn work_that_was_moved_rests_also_through_a_reopening_and_a_new_spec() {
    let interruptions: [fn(&mut Site); 3] =
        [|_| {}, |site| site.reopen(), |site| drop(site.pools().set(pool(0, 9).consolidating()).unwrap())];
    for (number, interrupt) in interruptions.into_iter().enumerate() {
        let mut site = oversized(pool(0, 10).consolidating());
        site.serve(IDLE + 30);
        let rested = site.live();
        site.machines().register("own", offering(4096)).unwrap();
        site.pass(REST / 2);
        interrupt(&mut site);
        site.pass(REST / 2 - 2 * IDLE);
        assert_eq!(site.live(), rested, "{number}");
        site.serve(3 * IDLE);
        assert_eq!(site.ids(), ["own"], "{number}");
    }
}

#[test]
fn a_replacement_without_a_verdict_is_given_up_with_its_new_machine() {
    let site = oversized(pool(0, 10).consolidating());
    let before = Vec::from_iter(site.live().iter().map(|it| it.id));
    site.pass(IDLE + 30);
    assert_eq!((site.live().len(), site.ids().len()), (3, 3));
    site.pass(35 * 60);
    assert_eq!(Vec::from_iter(site.live().iter().map(|it| it.id)), before);
    assert!(site.status().problems[0].contains("did not become healthy"), "{:?}", site.status());
    site.pools().set(pool(0, 10)).unwrap();
    site.serve(2 * IDLE);
    assert_eq!((site.kinds(), site.moves()), (vec!["huge".to_string()], 0));
}

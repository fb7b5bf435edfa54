//! A rebalance restores a job's spread with the fewest moves, gives way to all else, and ends.

use fleetcore::job::{Affinity, Constraint, Disconnect, Group, Spread, SpreadTarget, VolumeRequest};
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    Allocation, Builder, Engine, Error, Health, JobType, Profile, Rebalance, RebalanceStatus, Result,
};

use crate::world::{JOB, World, job, profile, refusal, seconds, typed, with_group};

const MOVED: &str = "alloc is being moved to rebalance its job";
const CALLED_OFF: &str = "alloc not needed since its move was called off";

fn by_zone(group: &mut Group) {
    group.spreads.push(Spread::new("${attr.zone}"));
}

/// The machine `a1` is in zone `a` and rack `1`.
fn placed(id: &str, room: u64) -> Profile {
    let mut it = profile(room);
    it.attributes.extend([("zone".into(), id[..1].into()), ("rack".into(), id[1..].into())]);
    it.volumes.insert("data".into(), fleetcore::HostVolume::new("/data"));
    it
}

fn join(world: &World, ids: &[&str], room: u64) {
    for id in ids {
        world.machines().register(*id, placed(id, room)).unwrap();
    }
}

/// The job runs on `a1` alone, and then `b1` and `c1` join.
fn lopsided_with(builder: Builder, count: u32, edit: impl FnOnce(&mut Group)) -> World {
    let world = World::with(builder, &[]);
    join(&world, &["a1"], 1000);
    world.roll_out(job("1", count, edit));
    join(&world, &["b1", "c1"], 1000);
    world
}

fn lopsided(count: u32, edit: impl FnOnce(&mut Group)) -> World {
    lopsided_with(Engine::builder(), count, edit)
}

fn state(world: &World) -> Rebalance {
    world.summary().rebalance.unwrap()
}

fn newcomers(world: &World) -> Vec<Allocation> {
    world.live().into_iter().filter(|it| it.health == Health::Unset).collect()
}

fn finish(world: &World) -> Rebalance {
    while world.report_undecided(Health::Healthy) > 0 {}
    world.import_own_export();
    state(world)
}

/// Rebalances the job, checks that the dry run had foreseen each move, and says how many there were.
#[track_caller]
fn rebalance(world: &World) -> usize {
    let before = world.export().unwrap();
    let plan = world.jobs().dry_run_rebalance(JOB).unwrap();
    assert_eq!(world.export().unwrap(), before);
    world.jobs().rebalance(JOB).unwrap();
    let ended = finish(world);
    assert_eq!((ended.status, ended.moves_begun as usize), (RebalanceStatus::Successful, plan.moves.len()));
    for it in &plan.moves {
        let old = world.allocation(it.allocation);
        let new = world.allocation(old.next.unwrap());
        assert_eq!((&*old.desired_description, &old.machine), (MOVED, &it.from));
        assert_eq!((&new.name, &new.machine, new.is_live()), (&it.name, &it.to, true));
    }
    plan.moves.len()
}

fn counts(world: &World, ids: &[&str]) -> Vec<usize> {
    let machines = world.machines_of(JOB);
    ids.iter().map(|id| machines.iter().filter(|it| it.starts_with(id)).count()).collect()
}

#[test]
fn a_zone_that_returns_gets_its_share_back() -> Result<()> {
    let engine = World::with(Engine::builder(), &[]);
    join(&engine, &["a1", "b1", "c1"], 10);
    engine.roll_out(job("1", 7, by_zone));
    engine.machines().set_down("c1")?;
    engine.report_undecided(Health::Healthy);
    join(&engine, &["c1"], 10);
    assert_eq!(counts(&engine, &["c"]), [0]);

    assert_eq!(rebalance(&engine), 2);
    let mut shares = counts(&engine, &["a", "b", "c"]);
    shares.sort();
    assert_eq!(shares, [2, 2, 3]);
    assert_eq!(engine.jobs().wait_rebalanced(JOB)?.description, "");
    assert_eq!((rebalance(&engine), engine.version()), (0, 0));
    Ok(())
}

#[test]
fn each_replacement_is_healthy_before_its_predecessor_stops() {
    let world = lopsided(9, |it| it.migrate.max_parallel = 2);
    world.jobs().rebalance(JOB).unwrap();
    for _ in 0..3 {
        assert_eq!((world.live().len(), newcomers(&world).len()), (11, 2));
        assert_eq!(state(&world).status, RebalanceStatus::Running);
        world.import_own_export();
        world.report_undecided(Health::Healthy);
    }
    assert_eq!(
        (state(&world).status, counts(&world, &["a", "b", "c"])),
        (RebalanceStatus::Successful, vec![3; 3])
    );
}

#[test]
fn targets_are_met_as_far_as_there_is_room() {
    let world = lopsided(10, |it| {
        by_zone(it);
        it.spreads[0].targets = vec![SpreadTarget::new("b", 70), SpreadTarget::new("c", 30)];
    });
    join(&world, &["b1"], 4);
    assert_eq!((rebalance(&world), counts(&world, &["a", "b", "c"])), (8, vec![2, 4, 4]));
    join(&world, &["b2"], 4);
    assert_eq!((rebalance(&world), counts(&world, &["a", "b", "c"])), (3, vec![0, 7, 3]));
}

#[test]
fn two_spreads_are_restored_together() {
    let world = lopsided(8, |it| it.spreads = ["${attr.zone}", "${attr.rack}"].map(Spread::new).into());
    world.machines().remove("c1").unwrap();
    join(&world, &["a2", "b2"], 10);
    assert_eq!((rebalance(&world), counts(&world, &["a1", "b2"])), (4, vec![4, 4]));
}

#[test]
fn a_long_plan_is_made_in_parts() {
    let world = lopsided(450, |it| it.migrate.max_parallel = 100);
    assert_eq!((rebalance(&world), counts(&world, &["a", "b", "c"])), (300, vec![150; 3]));
}

#[test]
fn constraints_and_affinities_are_kept() {
    let world = lopsided(6, |it| {
        it.constraints.push(Constraint::new("${attr.zone}", "!=", "b"));
        it.affinities.push(Affinity::new(Constraint::new("${attr.rack}", "=", "1"), 50));
    });
    join(&world, &["c2"], 10);
    assert_eq!((rebalance(&world), counts(&world, &["a1", "b1", "c1", "c2"])), (3, vec![3, 0, 3, 0]));
}

#[test]
fn a_singleton_stops_before_its_replacement_is_assigned() {
    let world = lopsided(2, |it| it.set_disconnect(Disconnect::new(seconds(3600), false)));
    let planned = world.jobs().dry_run_rebalance(JOB).unwrap().moves.remove(0);
    world.jobs().rebalance(JOB).unwrap();
    let assigned = || world.machines().assignments(&planned.to).unwrap().items.len();
    assert_eq!((planned.stops_first, world.live().len(), assigned()), (true, 2, 0));
    world.report_stops();
    assert_eq!((assigned(), finish(&world).status), (1, RebalanceStatus::Successful));
}

#[test]
fn a_distinct_property_at_its_limit_makes_the_old_one_stop_first() {
    let world =
        lopsided(2, |it| it.constraints.push(Constraint::new("${attr.rack}", "distinct_property", "2")));
    assert!(world.jobs().dry_run_rebalance(JOB).unwrap().moves[0].stops_first);
    assert_eq!(rebalance(&world), 1);
}

#[test]
fn work_that_is_bound_to_its_machine_stays() {
    type Edit = fn(&mut Group);
    let edits: [(Edit, &str); 4] = [
        (|it| it.ephemeral_disk.sticky = true, "has a sticky disk"),
        (|it| it.ephemeral_disk.migrate = true, "has a sticky disk"),
        (|it| it.add_volume("data", VolumeRequest::host("data")), "has a volume"),
        (|it| it.migrate.max_parallel = 0, "has migrate.max_parallel = 0"),
    ];
    for (edit, why) in edits {
        let (world, note) = (lopsided(3, edit), format!("group \"web\" {why}"));
        assert_eq!((rebalance(&world), state(&world).description), (0, note.clone()));
        assert_eq!(world.jobs().dry_run_rebalance(JOB).unwrap().notes, [note]);
    }
}

#[test]
fn only_a_running_service_of_the_built_in_scheduler_is_rebalanced() {
    let world = lopsided(3, |_| {});
    world.submit(typed(JobType::Batch, "work", "1", 3, |_| {}));
    let why = "can't rebalance job \"work\": it is a batch job, and only services are moved";
    assert_eq!(refusal(world.jobs().rebalance("work")), why);
    assert_eq!(refusal(world.jobs().dry_run_rebalance("work")), why);
    assert!(matches!(world.jobs().wait_rebalanced(JOB), Err(Error::NotFound(_))));
    world.jobs().rebalance(JOB).unwrap();
    world.jobs().stop(JOB).unwrap();
    assert_eq!((state(&world).status, world.live().len()), (RebalanceStatus::Cancelled, 0));
    assert!(refusal(world.jobs().rebalance(JOB)).ends_with("it is stopped"));
    let hosts = World::with(Engine::builder().configure(|it| it.scheduler = false), &[]);
    assert!(matches!(hosts.jobs().rebalance(JOB), Err(Error::Disabled(_))));
}

#[test]
fn a_replacement_that_fails_ends_it_and_costs_nothing() {
    let fates: [fn(&World, &Allocation); 3] = [
        |world, it| world.judge(it.id, Health::Unhealthy),
        |world, it| world.crash(it.id),
        |world, _| world.pass(35 * 60),
    ];
    for fate in fates {
        let world = lopsided(3, |_| {});
        let before = world.live();
        world.jobs().rebalance(JOB).unwrap();
        let new = newcomers(&world).remove(0);
        fate(&world, &new);
        let why = format!("{} did not become healthy on machine {}", new.name, new.machine);
        assert_eq!((state(&world).status, state(&world).description), (RebalanceStatus::Failed, why));
        assert_eq!(world.allocation(new.id).desired_description, CALLED_OFF);
        world.pass(600);
        assert!(world.live().iter().map(|it| it.id).eq(before.iter().map(|it| it.id)));
        assert_eq!(rebalance(&world), 2);
    }
}

#[test]
fn either_of_a_pair_may_be_lost() {
    let world = lopsided(4, |_| {});
    world.jobs().rebalance(JOB).unwrap();
    world.machines().set_down(newcomers(&world).remove(0).machine).unwrap();
    let new = newcomers(&world).remove(0);
    world.crash(new.previous.unwrap());
    assert_eq!((world.live().len(), newcomers(&world).len()), (4, 1));
    assert_eq!(finish(&world).status, RebalanceStatus::Successful);
    assert_eq!(counts(&world, &["a1", new.machine.as_str()]), [2, 2]);
}

#[test]
fn it_gives_way_to_a_rollout_and_goes_on_afterwards() {
    let world = lopsided(3, |_| {});
    world.jobs().rebalance(JOB).unwrap();
    let new = newcomers(&world).remove(0);
    world.submit(job("1", 3, |it| it.migrate.max_parallel = 2));
    assert_eq!(world.allocation(new.id).desired_description, CALLED_OFF);
    assert_eq!(
        (world.picture(), &*state(&world).description),
        ("0@v1 1@v1 2@v1".into(), "group \"web\" is being rolled out")
    );
    assert_eq!(
        (finish(&world).status, counts(&world, &["a", "b", "c"])),
        (RebalanceStatus::Successful, vec![1; 3])
    );
}

#[test]
fn a_drain_has_the_budget_first() {
    let world = lopsided(6, by_zone);
    world.jobs().rebalance(JOB).unwrap();
    world.machines().drain("a1", None).unwrap();
    while !newcomers(&world).is_empty() {
        assert!(world.live().iter().filter(|it| it.health == Health::Healthy).count() >= 5);
        world.judge(newcomers(&world).pop().unwrap().id, Health::Healthy);
    }
    assert_eq!(
        (state(&world).status, counts(&world, &["a", "b", "c"])),
        (RebalanceStatus::Successful, vec![0, 3, 3])
    );
}

#[test]
fn it_gives_up_a_wait_that_does_not_end() {
    let world = lopsided(3, |_| {});
    world.submit(job("2", 3, |it| it.update.canary = 1));
    world.report_undecided(Health::Healthy);
    world.jobs().rebalance(JOB).unwrap();
    world.pass(30 * 60 - 1);
    assert_eq!(state(&world).status, RebalanceStatus::Running);
    world.pass(1);
    assert_eq!(state(&world).description, "it has waited for too long: group \"web\" is being rolled out");
}

#[test]
fn nothing_moves_while_the_brake_holds() {
    let world = lopsided_with(Engine::builder().configure(|it| it.heartbeat_ttl = seconds(30)), 3, |_| {});
    world.pass(60);
    world.jobs().rebalance(JOB).unwrap();
    world.pass(3600);
    assert_eq!((state(&world).status, state(&world).moves_begun), (RebalanceStatus::Running, 0));
    join(&world, &["a1", "b1", "c1"], 1000);
    assert_eq!(
        (finish(&world).status, counts(&world, &["a", "b", "c"])),
        (RebalanceStatus::Successful, vec![1; 3])
    );
}

#[test]
fn cancelling_lets_the_move_under_way_finish() {
    let world = lopsided(6, |_| {});
    world.jobs().rebalance(JOB).unwrap();
    world.jobs().cancel_rebalance(JOB).unwrap();
    assert_eq!((finish(&world).status, counts(&world, &["a", ""])), (RebalanceStatus::Cancelled, vec![5, 6]));
}

#[test]
fn it_goes_on_after_each_reopening() {
    let journal = MemoryJournal::new();
    let mut world = lopsided_with(Engine::builder().journal(journal.clone()), 6, by_zone);
    world.jobs().rebalance(JOB).unwrap();
    while state(&world).status == RebalanceStatus::Running {
        world.shutdown(seconds(5)).unwrap();
        world = World::with(Engine::builder().journal(journal.clone()), &[]);
        assert_eq!(world.report_undecided(Health::Healthy), 1);
    }
    assert_eq!((state(&world).moves_begun, counts(&world, &["a", "b", "c"])), (4, vec![2; 3]));
}

#[test]
fn a_group_gets_the_room_that_another_leaves() {
    // One group runs on `a1` and may go to `c1`. The other runs on `b1` and may go to `a1`. Either comes first.
    for (roaming, barred) in [(0, ["b", "c"]), (1, ["c", "b"])] {
        let world = World::with(Engine::builder(), &[]);
        join(&world, &["a1", "b1"], 2);
        let mut both = with_group(job("1", 2, |_| {}), "other", |_| {});
        for (group, zone) in both.groups.iter_mut().zip(barred) {
            group.constraints.push(Constraint::new("${attr.zone}", "!=", zone));
        }
        let mut first = both.clone();
        first.groups[1 - roaming].count = 0;
        world.roll_out(first);
        world.roll_out(both);
        join(&world, &["c1"], 1);
        assert_eq!((rebalance(&world), rebalance(&world)), (2, 0), "{roaming}");
    }
}

#[test]
fn the_dry_run_foresees_the_moves_of_groups_that_want_the_same_room() {
    let world = World::with(Engine::builder(), &[]);
    join(&world, &["a1"], 12);
    world.roll_out(with_group(job("1", 6, |_| {}), "other", |it| it.count = 6));
    join(&world, &["b1", "c1"], 2);
    assert_eq!(rebalance(&world), 4);
}

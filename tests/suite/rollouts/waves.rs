//! One zone at a time.

use fleetcore::job::{Constraint, Group, Spread, Step, Waves};
use fleetcore::{DeploymentStatus, Health, Job, WaveStatus};

use super::site::Site;
use crate::world::{job, seconds};

fn in_waves(revision: &str, edit: impl Fn(&mut Group, &mut Waves)) -> Job {
    job(revision, 6, |group| {
        // Only the first version is spread, so nothing but the wave keeps a replacement in its zone.
        group.spreads.extend((revision == "a").then(|| Spread::new("${node.unique.id}")));
        let mut waves = Waves::default();
        (group.update.max_parallel, waves.bake) = (9, seconds(3600));
        edit(group, &mut waves);
        group.update.waves = Some(waves);
    })
}

/// Two allocations in each zone, and the next version just submitted.
fn rolling(edit: impl Fn(&mut Group, &mut Waves)) -> Site {
    let site = Site::new();
    site.roll_out(in_waves("a", |_, _| {}));
    assert_eq!(map(&site), "a0 a0 b0 b0 c0 c0");
    site.submit(in_waves("b", edit));
    site
}

/// Each live allocation's machine and version.
fn map(site: &Site) -> String {
    let mut places = Vec::from_iter(site.live().iter().map(|it| format!("{}{}", it.machine, it.job_version)));
    places.sort();
    places.join(" ")
}

#[test]
fn zones_roll_one_at_a_time_with_a_bake_between() {
    let mut site = rolling(|_, waves| waves.order = vec!["c".into()]);
    assert_eq!((&*map(&site), &*site.says()), ("a0 a0 b0 b0 c1 c1", "wave 1 of 3: ${attr.zone} = \"c\""));
    site.pass(500);
    site.settle();
    assert_eq!(site.says(), "wave 1 of 3: ${attr.zone} = \"c\", baking for 1h0m0s");
    site.pass(1000);
    site.reopen();
    site.pause_for(9000);
    site.pass(2599);
    assert_eq!(map(&site), "a0 a0 b0 b0 c1 c1");
    site.pass(1);
    site.settle();
    assert_eq!(map(&site), "a1 a1 b0 b0 c1 c1");
    site.promote();
    site.settle();
    assert_eq!((&*map(&site), site.status()), ("a1 a1 b1 b1 c1 c1", DeploymentStatus::Successful));
}

#[test]
fn a_failure_leaves_later_waves_untouched() {
    let site = rolling(|_, _| {});
    site.settle();
    let untouched = || Vec::from_iter(site.live().into_iter().filter(|it| it.machine.as_str() == "c"));
    let before = untouched();
    site.pass(3600);
    let ailing = site.live().into_iter().find(|it| it.health == Health::Unset).unwrap();
    site.judge(ailing.id, Health::Unhealthy);
    site.crash(ailing.id);
    site.pass(30);
    assert_eq!(map(&site), "a1 a1 b1 b1 c0 c0", "even a reschedule stays in the wave");
    site.fails_after(seconds(570));
    site.pass(9000);
    assert_eq!(untouched(), before);
}

#[test]
fn a_wave_whose_allocation_dies_after_its_verdict_must_mend_and_bake_again() {
    let site = rolling(|_, _| {});
    site.settle();
    site.pass(3590);
    site.crash(site.live().iter().find(|it| it.job_version == 1).unwrap().id);
    site.pass(10);
    assert_eq!((&*map(&site), &*site.says()), ("a1 b0 b0 c0 c0", "wave 1 of 3: ${attr.zone} = \"a\""));
    site.pass(20);
    site.settle();
    site.pass(3599);
    assert_eq!(map(&site), "a1 a1 b0 b0 c0 c0");
    site.pass(1);
    assert_eq!(map(&site), "a1 a1 b1 b1 c0 c0");
}

#[test]
fn a_wave_that_dies_and_cannot_mend_fails_before_the_next_begins() {
    let site = rolling(|_, waves| waves.bake = seconds(0));
    let new = Vec::from_iter(site.live().iter().filter(|it| it.job_version == 1).map(|it| it.id));
    site.judge(new[0], Health::Healthy);
    site.crash(new[0]);
    site.machines().cordon("a").unwrap();
    site.judge(new[1], Health::Healthy);
    site.fails_after(seconds(600));
    assert_eq!(map(&site), "a1 b0 b0 b0 c0 c0");
}

#[test]
fn any_attribute_makes_waves_and_machines_without_it_go_last() {
    let site = Site::new();
    for (id, rack) in [("a", None), ("b", Some("r2")), ("c", Some("${odd}"))] {
        let mut profile = crate::world::profile(9);
        profile.meta.extend(rack.map(|rack| ("rack".into(), rack.into())));
        site.machines().register(id, profile).unwrap();
    }
    let version = |revision| in_waves(revision, |_, waves| *waves = Waves::new("${meta.rack}"));
    site.roll_out(version("a"));
    let planned = site.jobs().dry_run(version("b")).unwrap().groups.remove(0).waves;
    let planned = Vec::from_iter(planned.iter().map(|it| (it.value.as_deref(), it.count)));
    assert_eq!(planned, [(Some("${odd}"), 2), (Some("r2"), 2), (None, 2)]);
    site.submit(version("b"));
    for expected in ["a0 a0 b0 b0 c1 c1", "a0 a0 b1 b1 c1 c1", "a1 a1 b1 b1 c1 c1"] {
        assert_eq!(map(&site), expected);
        site.report_undecided(Health::Healthy);
    }
    assert_eq!(site.status(), DeploymentStatus::Successful);
}

#[test]
fn steps_and_surge_work_within_waves_and_a_higher_count_comes_last() {
    let site = rolling(|group, waves| {
        (group.count, group.update.max_surge, waves.bake) = (8, 1, seconds(0));
        group.update.steps = vec![Step::Percent(30), Step::Approval];
    });
    assert_eq!(map(&site), "a0 a0 a1 b0 b0 c0 c0");
    site.settle();
    assert_eq!(map(&site), "a1 a1 b0 b1 c0 c0");
    assert_eq!(site.says(), "step 2 of 2: awaiting approval; wave 2 of 3: ${attr.zone} = \"b\"");
    site.promote();
    site.settle();
    assert_eq!((site.count_of(1), site.status()), (8, DeploymentStatus::Successful));
}

#[test]
fn a_lost_zone_is_replaced_elsewhere_on_the_versions_that_it_had() {
    let site = rolling(|_, _| {});
    site.settle();
    site.machines().set_down("c").unwrap();
    assert_eq!((site.count_of(0), site.count_of(1)), (4, 2));
    site.machines().drain("a", Some(seconds(0))).unwrap();
    site.settle();
    assert_eq!(map(&site), "b0 b0 b0 b0 b1 b1");
    site.pass(3600);
    site.settle();
    assert_eq!((site.count_of(1), site.status()), (6, DeploymentStatus::Successful));
}

#[test]
fn an_old_allocation_that_moves_into_the_present_wave_is_replaced_in_it() {
    let site = rolling(|_, _| {});
    site.machines().cordon("b").unwrap();
    site.machines().set_down("c").unwrap();
    assert_eq!(map(&site), "a1 a1 a1 a1 b0 b0");
}

#[test]
fn a_wave_without_room_says_so_and_one_that_the_job_leaves_moves_out() {
    let site = Site::new();
    site.roll_out(in_waves("a", |_, _| {}));
    site.machines().cordon("a").unwrap();
    assert_eq!(site.jobs().dry_run(in_waves("b", |_, _| {})).unwrap().shortfalls[0].unplaced, 2);
    site.submit(in_waves("b", |_, _| {}));
    assert!(site.says().starts_with("wave 1 of 3: ${attr.zone} = \"a\"; no room: "), "{}", site.says());
    site.add_machine("d", Some("a"), 9);
    assert_eq!(map(&site), "b0 b0 c0 c0 d1 d1");

    let site = rolling(|group, _| group.constraints.push(Constraint::new("${attr.zone}", "=", "c")));
    assert_eq!(map(&site), "b0 b0 c0 c0 c1 c1");
}

#[test]
fn a_full_promote_and_a_revert_skip_the_waves() {
    let site = rolling(|_, _| {});
    site.deployments().promote_fully(site.deployment().id).unwrap();
    assert_eq!((site.count_of(1), site.progress("web").wave.unwrap().status), (6, WaveStatus::Done));

    let site = rolling(|group, waves| (group.update.auto_revert, waves.bake) = (true, seconds(0)));
    site.report_undecided(Health::Healthy);
    site.deployments().fail(site.deployment().id).unwrap();
    assert_eq!((site.count_of(2), site.progress("web").wave), (6, None));
}

#[test]
fn a_newer_submission_starts_at_the_first_wave() {
    let site = rolling(|_, _| {});
    site.settle();
    site.promote();
    site.roll_out(in_waves("c", |_, _| {}));
    assert_eq!(map(&site), "a2 a2 b1 b1 c0 c0");
}

#[test]
fn an_old_allocation_that_moves_joins_the_wave_of_its_new_machine() {
    for (refuge, after_the_bake) in [("b", "a1 a1 b1 b1 b1 b1"), ("a", "a1 a1 a1 a1 b0 b0")] {
        let site = rolling(|_, _| {});
        site.settle();
        site.machines().cordon(if refuge == "a" { "b" } else { "a" }).unwrap();
        site.machines().set_down("c").unwrap();
        site.settle();
        site.pass(3600);
        assert_eq!(map(&site), after_the_bake);
    }
}

//! What a health report costs, counted in records read or written by the whole engine.

use crate::model::job::{Group, HealthCheck, Step, Task, Waves};
use crate::store::records_touched;
use crate::{Allocation, AllocationId, Capacity, Engine, Filter, Health, Job, Profile, Report};

/// The cost of each of the first reports of a rolling update, with the replacement that it allows.
fn costs_in_a_group_of(count: u32) -> Vec<u64> {
    let engine = Engine::builder().manual_clock().open().unwrap();
    let room = 300 * u64::from(count);
    engine.machines().register("m", Profile::new(Capacity::new(room, room, room), ["test"])).unwrap();
    for revision in ["a", "b"] {
        let mut task = Task::new("main", "test");
        task.env.insert("REV".into(), revision.into());
        let mut group = Group::new("web", count, [task]);
        group.update.health_check = HealthCheck::Manual;
        engine.jobs().submit(Job::new("app", [group])).unwrap();
    }
    let placed_after = |id: u64| -> Allocation {
        let [only] = engine.allocations().list(Filter::all().after(id)).unwrap().items.try_into().unwrap();
        only
    };
    let mut newest = placed_after(count.into());
    let report = |index| {
        assert_eq!((newest.index, newest.job_version), (index, 1));
        let before = records_touched();
        engine.allocations().report(vec![Report::new(newest.id).health(Health::Healthy)]).unwrap();
        let cost = records_touched() - before;
        newest = placed_after(newest.id.0);
        cost
    };
    (0..10).map(report).collect()
}

#[test]
fn a_health_report_touches_as_many_records_in_a_huge_group_as_in_a_small_one() {
    let small = costs_in_a_group_of(100);
    assert!(small.iter().all(|cost| (1..400).contains(cost)), "{small:?}");
    assert_eq!(costs_in_a_group_of(100_000), small);
}

/// The same with a surge of a tenth, steps, a wave for each machine of 50, and a group that waits.
fn staged_costs_in_a_group_of(count: u32) -> Vec<u64> {
    let engine = Engine::builder().manual_clock().open().unwrap();
    let register = |number: u32, zone: u32, room: u64| {
        let mut profile = Profile::new(Capacity::new(100 * room, 300 * room, 300 * room), ["test"]);
        profile.attributes.insert("zone".into(), format!("{zone:05}"));
        engine.machines().register(format!("m{number}"), profile).unwrap();
    };
    register(0, 0, u64::from(count) / 2);
    for number in 1..=count / 100 {
        register(number, number, 50);
    }
    let version = |revision: &str| {
        let mut task = Task::new("main", "test");
        task.env.insert("REV".into(), revision.into());
        let mut web = Group::new("web", count, [task]);
        (web.update.health_check, web.update.max_surge_percent) = (HealthCheck::Manual, 10);
        (web.update.steps, web.update.waves) = (vec![Step::Percent(90)], Some(Waves::default()));
        let mut waiting = Group::new("waiting", count, [Task::new("main", "other")]);
        if revision == "b" {
            waiting.update.after.push("web".into());
        }
        Job::new("app", [web, waiting])
    };
    let room = 300 * u64::from(count);
    engine.machines().register("other", Profile::new(Capacity::new(room, room, room), ["other"])).unwrap();
    engine.jobs().submit(version("a")).unwrap();
    register(count, 0, count.into());
    engine.jobs().submit(version("b")).unwrap();
    let report = |number| {
        let (id, before) = (AllocationId(u64::from(2 * count) + number), records_touched());
        engine.allocations().report(vec![Report::new(id).health(Health::Healthy)]).unwrap();
        let cost = records_touched() - before;
        let old = engine.allocations().get(id).unwrap().previous.unwrap();
        assert!(!engine.allocations().get(old).unwrap().is_live());
        assert!(engine.allocations().get(AllocationId(id.0 + u64::from(count) / 10)).is_ok());
        cost
    };
    (1..10).map(report).collect()
}

#[test]
fn nor_does_it_cost_more_with_surge_steps_waves_and_a_waiting_group() {
    let small = staged_costs_in_a_group_of(200);
    assert!(small.iter().all(|cost| (1..600).contains(cost)), "{small:?}");
    assert_eq!(staged_costs_in_a_group_of(10_000), small);
}

//! Ten times the work touches about ten times the records, when it comes one change at a time.

use std::time::Duration;

use crate::model::job::{Constraint, Group, HealthCheck, Spread, Step, Task};
use crate::store::records_touched;
use crate::{
    Allocation, Capacity, ClientStatus, DeploymentStatus, Engine, Filter, Health, Job, Profile, Report,
};

pub(super) fn profile(room: u32) -> Profile {
    let room = u64::from(room);
    Profile::new(Capacity::new(100 * room, 300 * room, 300 * room), ["test"])
}

/// An engine with one machine, `m`.
pub(super) fn with_room(room: u32) -> Engine {
    let engine = Engine::builder().manual_clock().open().unwrap();
    engine.machines().register("m", profile(room)).unwrap();
    engine
}

pub(super) fn group(number: u32, count: u32, revision: &str) -> Group {
    let mut task = Task::new("main", "test");
    task.env.insert("REV".into(), revision.into());
    let mut group = Group::new(format!("g{number:04}"), count, [task]);
    group.update.health_check = HealthCheck::Manual;
    group
}

fn submit(engine: &Engine, groups: impl IntoIterator<Item = Group>) {
    engine.jobs().submit(Job::new("app", groups)).unwrap();
}

pub(super) fn live(engine: &Engine) -> Vec<Allocation> {
    engine.allocations().list(Filter::all().active().limit(10_000)).unwrap().items
}

/// Reports each new allocation healthy, by itself, until there is none.
pub(super) fn report_one_by_one(engine: &Engine) {
    let mut last = 0;
    while let [next] = &engine.allocations().list(Filter::all().after(last).limit(1)).unwrap().items[..] {
        if next.health == Health::Unset {
            engine.allocations().report(vec![Report::new(next.id).health(Health::Healthy)]).unwrap();
        }
        last = next.id.0;
    }
}

#[track_caller]
pub(super) fn assert_rolled_out(engine: &Engine, version: u64) {
    assert_eq!(engine.jobs().wait("app", version).unwrap().unwrap().status, DeploymentStatus::Successful);
}

pub(super) fn cost_of(work: impl FnOnce()) -> u64 {
    let before = records_touched();
    work();
    records_touched() - before
}

#[track_caller]
pub(super) fn assert_linear(cost_at: impl Fn(u32) -> u64) {
    let (small, large) = (cost_at(40), cost_at(400));
    assert!(small > 0 && large < 13 * small, "{small}, and {large} at ten times the size");
}

#[test]
fn the_groups_of_a_job_are_rolled_out() {
    let kinds: [fn(&mut Group, u32); 5] = [
        |_, _| {},
        |it, _| (it.update.canary, it.update.auto_promote) = (1, true),
        |it, _| it.update.max_surge = 1,
        |it, _| it.update.steps = vec![Step::Percent(50)],
        |it, number| it.update.after.extend(number.checked_sub(1).map(|before| format!("g{before:04}"))),
    ];
    for edit in kinds {
        assert_linear(|size| {
            let engine = with_room(4 * size);
            cost_of(|| {
                for (version, revision) in [(0, "a"), (1, "b")] {
                    let mut groups = Vec::from_iter((0..size).map(|number| group(number, 2, revision)));
                    for (group, number) in groups.iter_mut().zip(0..) {
                        edit(group, number);
                    }
                    submit(&engine, groups);
                    report_one_by_one(&engine);
                    assert_rolled_out(&engine, version);
                }
            })
        });
    }
}

#[test]
fn allocations_fail() {
    for (has_many_groups, is_rescheduled) in [(false, true), (false, false), (true, true)] {
        assert_linear(|size| {
            let engine = with_room(size);
            let (groups, count) = if has_many_groups { (size, 1) } else { (1, size) };
            let mut groups = Vec::from_iter((0..groups).map(|number| group(number, count, "a")));
            for group in groups.iter_mut().filter(|_| !is_rescheduled) {
                (group.reschedule.unlimited, group.reschedule.attempts) = (false, 0);
            }
            submit(&engine, groups);
            report_one_by_one(&engine);
            let cost = cost_of(|| {
                for it in live(&engine) {
                    engine
                        .allocations()
                        .report(vec![Report::new(it.id).status(ClientStatus::Failed)])
                        .unwrap();
                    engine.advance(Duration::from_secs(25) / size).unwrap();
                }
                engine.advance(Duration::from_secs(60)).unwrap();
            });
            assert_eq!(live(&engine).len() as u32, if is_rescheduled { size } else { 0 });
            cost
        });
    }
}

#[test]
fn allocations_lose_their_room_and_get_it_back() {
    assert_linear(|size| {
        let engine = with_room(size);
        submit(&engine, [group(0, size, "a")]);
        report_one_by_one(&engine);
        engine.machines().cordon("m").unwrap();
        cost_of(|| {
            for it in live(&engine) {
                engine.allocations().replace(it.id).unwrap();
            }
            assert_eq!(engine.jobs().get("app").unwrap().shortfalls[0].unplaced, size);
            for room in 1..=size {
                engine.machines().register("new", profile(room)).unwrap();
            }
            assert_eq!(live(&engine).len() as u32, size);
        })
    });
}

#[test]
fn allocations_fail_and_wait_for_room() {
    assert_linear(|size| {
        let (size, engine) = (5 * size, with_room(5 * size));
        submit(&engine, [group(0, size, "a")]);
        report_one_by_one(&engine);
        engine.machines().cordon("m").unwrap();
        cost_of(|| {
            for it in live(&engine) {
                engine.allocations().report(vec![Report::new(it.id).status(ClientStatus::Failed)]).unwrap();
                engine.advance(Duration::from_secs(1)).unwrap();
            }
            engine.advance(Duration::from_secs(60)).unwrap();
            assert_eq!(engine.jobs().get("app").unwrap().shortfalls[0].unplaced, size);
            engine.machines().register("new", profile(size / 2)).unwrap();
            assert_eq!(engine.jobs().get("app").unwrap().shortfalls[0].unplaced, size / 2);
            engine.machines().uncordon("m").unwrap();
            assert_eq!(live(&engine).len() as u32, size);
        })
    });
}

#[test]
fn machines_come_and_go_under_a_large_group() {
    let cost_at = |size: u32| {
        let engine = with_room(0);
        submit(&engine, [group(0, size + 1, "a")]);
        let reasons = || engine.jobs().get("app").unwrap().shortfalls.remove(0).reasons.join("; ");
        let cost = cost_of(|| {
            for number in 0..size {
                engine.machines().register(format!("m{number}"), profile(1)).unwrap();
            }
            assert_eq!(live(&engine).len() as u32, size);
            for number in 0..size {
                engine.machines().set_down(format!("m{number}")).unwrap();
            }
        });
        engine.advance(Duration::from_secs(1)).unwrap();
        assert!(reasons().starts_with(&format!("{size} machines are down")), "{}", reasons());
        cost
    };
    let (small, large) = (cost_at(200), cost_at(2000));
    assert!(large < 13 * small, "{small}, and {large} at ten times the size");
}

#[test]
fn room_comes_for_many_jobs_of_which_no_two_are_alike() {
    assert_linear(|size| {
        let engine = with_room(0);
        let jobs = (0..10 * size).map(|number| {
            let mut group = group(0, 1, "a");
            (group.tasks[0].resources.cpu_mhz, group.ephemeral_disk.size_mib) =
                (1 + number % 100, 10 + number / 100);
            Job::new(format!("j{number}"), [group])
        });
        engine.jobs().submit_all(jobs.collect()).unwrap();
        cost_of(|| {
            for room in 1..=size {
                engine.machines().register("m", profile(room)).unwrap();
            }
            assert_eq!(live(&engine).len() as u32, size);
        })
    });
}

#[test]
fn room_comes_for_many_groups_of_one_job() {
    let cost_at = |size: u32| {
        let engine = with_room(0);
        submit(&engine, (0..size).map(|number| group(number, 1, "a")));
        cost_of(|| {
            for room in 1..=size {
                engine.machines().register("m", profile(room)).unwrap();
            }
            assert_eq!(live(&engine).len() as u32, size);
        })
    };
    let (small, large) = (cost_at(60), cost_at(600));
    assert!(large < 13 * small, "{small}, and {large} at ten times the size");
}

#[test]
fn machines_come_for_a_group_that_counts_by_zone() {
    let edits: [fn(&mut Group); 2] = [
        |it| it.spreads.push(Spread::new("${attr.zone}")),
        |it| it.constraints.push(Constraint::new("${attr.zone}", "distinct_property", "9999")),
    ];
    for edit in edits {
        let cost_at = |size: u32| {
            let (engine, mut group) = (with_room(0), group(0, size, "a"));
            edit(&mut group);
            submit(&engine, [group]);
            cost_of(|| {
                for number in 0..size {
                    let mut profile = profile(1);
                    profile.attributes.insert("zone".into(), (number % 3).to_string());
                    engine.machines().register(format!("m{number}"), profile).unwrap();
                }
                assert_eq!(live(&engine).len() as u32, size);
            })
        };
        let (small, large) = (cost_at(150), cost_at(1500));
        assert!(large < 13 * small, "{small}, and {large} at ten times the size");
    }
}

#[test]
fn allocations_lose_their_room_while_a_canary_awaits_promotion() {
    assert_linear(|size| {
        let (size, engine) = (5 * size, with_room(5 * size + 1));
        for revision in ["a", "b"] {
            let mut group = group(0, size, revision);
            group.update.canary = 1;
            submit(&engine, [group]);
            report_one_by_one(&engine);
        }
        engine.machines().cordon("m").unwrap();
        let waiting = || engine.jobs().get("app").unwrap().shortfalls.remove(0);
        cost_of(|| {
            for it in live(&engine).iter().filter(|it| !it.canary) {
                engine.allocations().replace(it.id).unwrap();
            }
            assert_eq!((waiting().job_version, waiting().unplaced), (0, size));
            engine.machines().register("new", profile(size / 2)).unwrap();
            assert_eq!(waiting().unplaced, size / 2);
            engine.machines().uncordon("m").unwrap();
            assert_eq!(live(&engine).iter().filter(|it| it.job_version == 0).count() as u32, size);
        })
    });
}

#[test]
fn an_agent_reports_the_stops_on_a_drained_machine() {
    assert_linear(|size| {
        let engine = with_room(size);
        submit(&engine, [group(0, size, "a")]);
        let all = live(&engine);
        engine.machines().drain("m", Some(Duration::from_secs(1))).unwrap();
        engine.advance(Duration::from_secs(2)).unwrap();
        cost_of(|| {
            for it in all {
                assert!(engine.machines().get("m").unwrap().draining);
                engine.allocations().report(vec![Report::new(it.id).status(ClientStatus::Complete)]).unwrap();
            }
            assert!(!engine.machines().get("m").unwrap().draining);
        })
    });
}

#[test]
fn a_drain_moves_allocations() {
    assert_linear(|size| {
        let engine = with_room(size);
        submit(&engine, [group(0, size, "a")]);
        report_one_by_one(&engine);
        engine.machines().register("new", profile(size)).unwrap();
        cost_of(|| {
            engine.machines().drain("m", None).unwrap();
            report_one_by_one(&engine);
            assert_eq!(engine.machines().get("new").unwrap().allocations, size);
        })
    });
}

#[test]
fn open_waits_cost_other_commands_nothing() {
    let cost_beside = |waits: u32| {
        let engine = with_room(waits);
        let tickets = Vec::from_iter((0..waits).map(|number| {
            let id = format!("j{number}");
            engine.jobs().submit(Job::new(&id, [group(0, 1, "a")])).unwrap();
            let deployment = engine.jobs().get(id.as_str()).unwrap().deployment.unwrap();
            let calls = engine.nonblocking();
            (calls.jobs().wait(id.as_str(), 0).unwrap(), calls.deployments().wait(deployment).unwrap())
        }));
        let first = live(&engine)[0].id;
        let cost = cost_of(|| {
            engine.machines().cordon("m").unwrap();
            engine.allocations().report(vec![Report::new(first).health(Health::Healthy)]).unwrap();
        });
        let answered =
            tickets.iter().map(|(job, deployment)| (job.take().is_some(), deployment.take().is_some()));
        assert!(answered.enumerate().all(|(number, both)| both == (number == 0, number == 0)));
        cost
    };
    assert_eq!(cost_beside(200), cost_beside(2));
}

#[test]
fn schedulers_that_wait_for_an_evaluation_cost_other_commands_nothing() {
    let cost_beside = |takers: usize| {
        let engine = Engine::builder().manual_clock().configure(|it| it.scheduler = false).open().unwrap();
        submit(&engine, [group(0, 1, "a")]);
        let tickets = Vec::from_iter((0..takers).map(|_| engine.nonblocking().evaluations().take().unwrap()));
        let cost = cost_of(|| _ = engine.jobs().submit(Job::new("other", [group(0, 1, "a")])).unwrap());
        assert!(tickets.iter().enumerate().all(|(number, it)| it.take().is_some() == (number < 2)));
        cost
    };
    assert_eq!(cost_beside(200), cost_beside(3));
}

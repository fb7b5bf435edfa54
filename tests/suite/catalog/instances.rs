//! When an instance is in the catalog, and how it is found.

use fleetcore::job::{Disconnect, Task};
use fleetcore::providers::MemoryJournal;
use fleetcore::*;
use serde_json::json;

use super::{allocations, api, instances, run_all, running, service};
use crate::world::{JOB, World, job, profile, seconds};

#[test]
fn an_instance_is_listed_from_when_it_runs_until_it_is_told_to_stop() {
    let world = World::new();
    world.submit(api("a", 3, |_| {}));
    assert_eq!(world.services().list(NameFilter::all()).unwrap().items, []);
    run_all(&world);
    assert_eq!(allocations(&world, "api"), [1, 2, 3]);
    assert_eq!(Some(instances(&world, "api")[0].port), world.allocation(AllocationId(1)).port("http"));

    world.crash(AllocationId(1));
    let commit = world.allocations().replace(AllocationId(2)).unwrap();
    assert_eq!(world.allocation(AllocationId(2)).status, ClientStatus::Running);
    assert_eq!(allocations(&world, "api"), [3]);
    assert!(
        world.services().instances("default", "api", ServiceInstanceFilter::all()).unwrap().index
            >= commit.index
    );

    world.jobs().stop(JOB).unwrap();
    assert_eq!(world.services().list(NameFilter::all()).unwrap().items, []);
}

#[test]
fn a_tasks_service_follows_that_task_once_tasks_are_reported() {
    let world = running(api("a", 1, |group| {
        group.tasks.push(Task::new("side", "test"));
        group.tasks[1].services.push(service(json!({"Name": "metrics"})));
    }));
    assert_eq!(instances(&world, "metrics")[0].task, "side");
    for (task, status, listed) in [
        ("main", TaskStatus::Running, 0),
        ("side", TaskStatus::Running, 1),
        ("main", TaskStatus::Pending, 1),
        ("side", TaskStatus::Pending, 0),
    ] {
        world.report(Report::new(AllocationId(1)).task(TaskState::new(task, status)));
        assert_eq!(
            (instances(&world, "metrics").len(), instances(&world, "api").len()),
            (listed, 1),
            "{task} {status}"
        );
    }
}

#[test]
fn its_status_is_the_worst_of_its_own_checks() {
    let world = World::new();
    world.submit(api("a", 1, |group| {
        let repeated = group.services[0].checks[0].clone();
        group.services[0].checks.push(repeated);
        group.services.insert(0, service(json!({"Name": "unchecked"})));
    }));
    world.report(Report::new(AllocationId(1)).status(ClientStatus::Running));
    for (check, status, worst) in [
        ("alive", CheckStatus::Passing, CheckStatus::Pending),
        ("alive#2", CheckStatus::Warning, CheckStatus::Warning),
        ("alive", CheckStatus::Failing, CheckStatus::Failing),
    ] {
        world.report(Report::new(AllocationId(1)).check(CheckState::new(check, status)));
        let it = instances(&world, "api").remove(0);
        assert_eq!((it.status, it.checks.len()), (worst, 2));
        assert!(it.checks.contains(&CheckState::new(check, status)));
        assert_eq!(instances(&world, "unchecked")[0].status, CheckStatus::Passing);
    }
}

#[test]
fn a_canary_has_its_own_tags_and_meta_until_it_is_promoted() {
    let version = |revision| {
        api(revision, 2, |group| {
            group.update.canary = 1;
            group.services[0].meta.insert("track".into(), "stable".into());
            group.services[0].canary_meta.insert("track".into(), "canary".into());
            group.services.push(service(json!({"Name": "plain", "Tags": ["same"]})));
        })
    };
    let world = running(version("a"));
    world.submit(version("b"));
    run_all(&world);
    let tagged =
        |tag| world.services().instances("default", "api", ServiceInstanceFilter::tag(tag)).unwrap().items;
    let tags = || {
        Vec::from_iter(world.services().list(NameFilter::all()).unwrap().items.into_iter().map(|it| it.tags))
    };
    let [canary] = tagged("new").try_into().unwrap();
    assert_eq!((canary.canary, &*canary.meta["track"], tagged("live").len()), (true, "canary", 2));
    assert_eq!(tags(), [vec!["live", "new"], vec!["same"]]);

    world.deployments().promote(world.deployment().id).unwrap();
    let promoted = tagged("live").into_iter().find(|it| it.id == canary.id).unwrap();
    assert_eq!((promoted.canary, &*promoted.meta["track"]), (false, "stable"));
    assert_eq!(tags(), [["live"], ["same"]]);
}

#[test]
fn a_disconnected_allocation_is_left_out_until_its_machine_is_back() {
    let world = World::with(Engine::builder(), &[10]);
    let mut policy = Disconnect::default();
    (policy.lost_after, policy.replace) = (seconds(3600), false);
    world.submit(api("a", 1, |group| group.set_disconnect(policy)));
    run_all(&world);
    world.machines().set_down("m0").unwrap();
    assert_eq!(
        (world.allocation(AllocationId(1)).status, instances(&world, "api")),
        (ClientStatus::Unknown, vec![])
    );
    world.machines().register("m0", profile(10)).unwrap();
    assert_eq!(allocations(&world, "api"), [1]);
}

#[test]
fn names_and_instances_come_in_pages_and_namespaces_are_apart() {
    let world = World::new();
    for namespace in ["default", "default-2", "a"] {
        let names = ["db", "web/1", "web-2", "web-2"].map(|name| service(json!({"Name": name})));
        let mut job = job("a", 3, |group| group.services = names.into());
        job.namespace = namespace.into();
        world.submit(job);
    }
    world
        .allocations()
        .report((1..=9).map(|id| Report::new(AllocationId(id)).status(ClientStatus::Running)).collect())
        .unwrap();
    let names = |mut filter: NameFilter| {
        let mut found = Vec::new();
        loop {
            let page = world.services().list(filter.clone()).unwrap();
            assert!((1..=filter.limit).contains(&page.items.len()));
            found.extend(page.items.iter().map(|it| format!("{} {}", it.namespace, it.name)));
            let Some(next) = page.next else { return found.join(", ") };
            filter = filter.after(next);
        }
    };
    for limit in [1, 2, 100] {
        let web = "a web-2, a web/1, default web-2, default web/1, default-2 web-2, default-2 web/1";
        assert_eq!(names(NameFilter::all().prefix("web").limit(limit)), web);
        assert_eq!(
            names(NameFilter::namespace("default").limit(limit)),
            "default db, default web-2, default web/1"
        );
    }
    assert_eq!(world.services().list(NameFilter::namespace("b")).unwrap().items, []);

    let page = |after| {
        world
            .services()
            .instances("default-2", "web-2", ServiceInstanceFilter::all().after(after).limit(3))
            .unwrap()
    };
    let ids = |page: &Page<ServiceInstance>| Vec::from_iter(page.items.iter().map(|it| it.allocation.0));
    assert_eq!((ids(&page(0)), page(0).next), (vec![4, 4, 5, 5], Some(5)));
    assert_eq!((ids(&page(5)), page(5).next), (vec![6, 6], None));
}

#[test]
fn a_follower_a_reopened_engine_and_an_import_have_the_same_catalog() {
    let journal = MemoryJournal::shared();
    let named = |name: &str| {
        Engine::builder().journal(journal.clone()).configure(|it| it.leadership.name = name.into())
    };
    let (leader, follower) = (World::with(named("a"), &[10]), World::with(named("b"), &[]));
    let events = follower.subscribe(Interest::topics([Topic::Services])).unwrap();
    let follow = || [&leader, &follower].map(|it| it.pass(1));
    leader.submit(api("a", 2, |_| {}));
    run_all(&leader);
    follow();
    leader.crash(AllocationId(1));
    follow();
    assert_eq!(super::told(&events), ["api 1 live passing", "api 2 live passing", "api 1 left"]);

    let (expected, export) = (instances(&leader, "api"), leader.export().unwrap());
    assert_eq!((expected.len(), &instances(&follower, "api")), (1, &expected));
    drop((leader, follower));
    for builder in [named("c"), Engine::builder().import(export)] {
        assert_eq!(instances(&World::with(builder, &[]), "api"), expected);
    }
}

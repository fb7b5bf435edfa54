//! Executors, keepers and engines that go away.

use super::*;

fn app(id: u64) -> Assignment {
    alone(id, container("app", json!({})))
}

#[test]
fn a_later_executor_adopts_it_and_no_output_is_lost_or_doubled_even_if_its_keeper_was_killed() {
    let (root, fake, app) = (Root::new(), Fake::new(), batch(app(1)));
    let mut host = fake.host(&root);
    host.run(&app);
    let progress = AllocationDir::new(&root.path(), &app).record("task", "app").with_extension("progress");
    for (round, has_killed) in [(1, false), (2, true)] {
        fake.print(0, 1, "tick\n");
        eventually(|| fs::read_to_string(&progress).unwrap().contains(&format!(" {} ", 2 * round - 1)));
        host.local.runner.detach();
        if has_killed {
            kill_keeper(&root.path(), &app);
        }
        fake.print(0, 1, "tick\n");
        host = fake.host(&root);
        assert_eq!(host.start(&app), Progress::Done);
        eventually(|| host.stdout(&app).len() >= 10 * round);
    }
    // It ends while nothing at all follows it.
    host.local.runner.detach();
    kill_keeper(&root.path(), &app);
    fake.print(0, 1, "done\n");
    fake.exit(0, 0);
    let mut host = fake.host(&root);
    host.start(&app);
    let seen = host.end(&app);
    assert_eq!((seen.status, seen.tasks["app"].restarts), (ClientStatus::Complete, 0));
    assert!(host.stdout(&app).ends_with("tick\ndone\n"));
    assert_eq!(host.stdout(&app).matches("tick").count(), 4);
    assert_eq!(fake.with(|state| state.containers.len()), 1);
}

#[test]
fn the_output_of_its_last_moment_is_whole() {
    let (root, fake, app) = (Root::new(), Fake::new(), batch(app(1)));
    let mut host = fake.host(&root);
    host.run(&app);
    fake.print(0, 1, "first\n");
    eventually(|| host.stdout(&app) == "first\n");
    let lines = Vec::from_iter((0..100).map(|number| format!("{number}\n")));
    fake.with(|state| {
        state.containers[0].log.extend(lines.iter().map(|line| (1, line.clone())));
        state.containers[0].exit(0);
    });
    host.end(&app);
    assert_eq!(host.stdout(&app), format!("first\n{}", lines.concat()));
}

#[test]
fn a_start_that_was_cut_short_is_found_by_its_labels_and_runs_once() {
    for (step, containers) in [("/start", 1), ("/containers/create", 2)] {
        let (root, fake) = (Root::new(), Fake::new());
        let first = fake.host(&root);
        fake.with(|state| state.hangs_on = Some(step));
        first.start(&app(1));
        fake.until(|state| state.requests.iter().any(|it| it.contains(step)));
        first.local.runner.detach();
        fake.with(|state| state.hangs_on = None);
        let mut second = fake.host(&root);
        second.run(&app(1));
        assert_eq!(fake.present(), [containers - 1]);
        assert_eq!(fake.with(|state| state.requests.iter().filter(|it| it.ends_with("/start")).count()), 1);
        second.stop(&app(1));
    }
}

#[test]
fn an_engine_that_is_away_ends_nothing_and_uses_no_attempt() {
    let (root, fake) = (Root::new(), Fake::new());
    let mut host = fake.host(&root);
    host.run(&app(1));
    fake.print(0, 1, "before\n");
    eventually(|| host.stdout(&app(1)) == "before\n");
    fake.with(|state| state.is_away = true);
    fake.print(0, 1, "meanwhile\n");
    host.start(&app(2));
    host.until(&app(2), |seen| seen.says("app", "waits for the container engine"));
    host.local.runner.stop(&NeverCancelled, &app(1)).unwrap();
    fake.until_asked("/0/kill");
    fake.until_asked("/0/json");
    host.start(&app(3));
    host.until(&app(3), |seen| seen.says("app", "waits for"));
    assert_eq!(host.seen[&1].tasks["app"].status, TaskStatus::Running);
    assert!(host.stop(&app(3)).says("app", "was not started"));

    fake.with(|state| state.is_away = false);
    assert!(host.end(&app(1)).says("app", "was stopped"));
    assert_eq!(host.stdout(&app(1)), "before\nmeanwhile\n");
    host.until(&app(2), |seen| seen.has_restarted("app", 0));
    // Only the engine's own word says that a container is gone.
    fake.with(|state| state.containers[1].status = "");
    assert_has(&host.end(&app(2)).message, "has lost its container");
}

#[test]
fn a_hung_engine_holds_up_no_other_task_and_no_stop_of_a_pull() {
    let (root, fake) = (Root::new(), Fake::new());
    let mut host = fake.host(&root);
    fake.with(|state| state.hangs_on = Some("/images/create"));
    let pulling = Vec::from_iter((1..=12).map(|id| alone(id, container("app", json!({"image": "slow"})))));
    for app in &pulling {
        host.start(app);
        host.until(app, |seen| seen.says("app", "is pulling its image"));
    }
    host.run(&app(20));
    fake.with(|state| state.hangs_on = Some("/"));
    host.start(&app(21));
    let process = batch(alone(22, shell("app", "true")));
    host.start(&process);
    assert_eq!(host.end(&process).status, ClientStatus::Complete);
    for app in &pulling {
        assert!(host.stop(app).says("app", "was not started"));
    }
    host.local.runner.detach();
    assert_eq!(fake.container(0).status, "running");
}

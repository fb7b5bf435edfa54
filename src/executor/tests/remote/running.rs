//! What an engine can do with a machine that has an executor.

use super::*;
use crate::executor::tests::renderer::showing;
use crate::model::{LogRequest, PoolSpec};

#[test]
fn a_remote_task_is_read_signalled_restarted_updated_in_place_and_stopped() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    let profile = engine.machines().get("m1").unwrap().profile;
    assert!(profile.drivers.contains("raw_exec") && profile.cores == agent.executor.profile().cores);

    let script =
        "trap 'echo hup >>$OUT/story' HUP; echo $NOMAD_ALLOC_NAME on ${node.unique.id} at $NOMAD_ADDR_http
        echo up >>$OUT/story; while :; do sleep 0.02; done";
    let networks = json!([{"ReservedPorts": [{"Label": "http", "Value": 8080}]}]);
    let version = |checks: Value| {
        let task = with(shell("app", script), json!({"Services": [{"Name": "web", "Checks": checks}]}));
        job(json!({"Tasks": [task], "Networks": networks}))
    };
    deploy(&engine, version(json!([])), 0);
    let (id, calls) = (allocations(&engine)[0].id, engine.allocations());
    site.lines("story", 1);
    calls.signal(id, "app", "SIGHUP").unwrap();
    site.lines("story", 2);
    assert!(matches!(calls.signal(id, "app", "SIGNONE"), Err(Error::Invalid(_))));
    calls.restart(id, "").unwrap();
    assert_eq!(site.lines("story", 3), ["up", "hup", "up"]);

    let check = json!({"Name": "new", "Type": "script", "Command": "true", "Interval": SECOND, "Timeout": 60 * SECOND});
    deploy(&engine, version(json!([check])), 1);
    let [updated] = &allocations(&engine)[..] else { panic!() };
    assert_eq!((updated.checks[0].status, updated.tasks[0].restarts), (CheckStatus::Passing, 1));

    engine.jobs().stop("shop").unwrap();
    eventually(|| statuses(&engine) == [ClientStatus::Complete]);
    let logs = calls.logs(id, LogRequest::new("app")).unwrap().data;
    assert_eq!(String::from_utf8(logs).unwrap(), "shop.web[0] on m1 at 127.0.0.1:8080\n".repeat(2));
    eventually(|| layout::entries(&site.file("m1/.executor/jobs")).unwrap().is_empty());
    assert!(layout::entries(&site.file("m1/.executor/allocations")).unwrap().is_empty());
}

#[test]
fn a_port_is_given_up_before_its_next_holder_starts_and_a_canary_waits_for_its_promotion() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let _agent = Agent::join(&site, "m1", &engine);
    let slow = |name: &str| {
        let script = format!(
            "trap 'sleep 0.2; echo down {name} >>$OUT/story; exit' TERM; echo up {name} >>$OUT/story; while :; do sleep 0.02; done"
        );
        shell("app", &script)
    };
    let networks = json!([{"ReservedPorts": [{"Label": "http", "Value": 8080}]}]);
    for (version, name) in (0..).zip(["a", "b"]) {
        deploy(&engine, job(json!({"Tasks": [slow(name)], "Networks": networks})), version);
        site.lines("story", 1 + 2 * version as usize);
    }
    engine.jobs().submit(job(json!({"Tasks": [slow("c")], "Update": {"Canary": 1}}))).unwrap();
    eventually(|| allocations(&engine).get(2).is_some_and(|it| it.health == crate::Health::Healthy));
    assert_eq!(site.lines("story", 4), ["up a", "down a", "up b", "up c"]);
    engine.deployments().promote(allocations(&engine)[2].deployment.unwrap()).unwrap();
    assert_eq!(site.lines("story", 5)[4], "down b");
    eventually(|| {
        statuses(&engine) == [ClientStatus::Complete, ClientStatus::Complete, ClientStatus::Running]
    });
}

#[test]
fn a_changed_variable_restarts_one_allocation_at_a_time_across_machines() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let _agents = ["m1", "m2"].map(|name| Agent::join(&site, name, &engine));
    let script = "trap 'echo down >>$OUT/story; exit' TERM; echo up $A >>$OUT/story; touch well$A; while :; do sleep 0.02; done";
    let check = json!({"Type": "script", "Command": "test", "Args": ["-e", "well${A}"], "Interval": SECOND, "Timeout": 60 * SECOND});
    let more = json!({"Templates": [showing("A", json!({"Envvars": true}))], "Services": [{"Name": "db", "Checks": [check]}]});
    let fields = json!({"Count": 2, "Tasks": [with(shell("app", script), more)], "Constraints": [{"Operand": "distinct_hosts"}]});
    engine.jobs().submit(job(fields)).unwrap();
    let waits = |it: &&Allocation| it.message == "task \"app\": waits for the variable \"A\"";
    eventually(|| allocations(&engine).iter().filter(waits).count() == 2);
    set_variable(&engine, "A", "1");
    engine.within(PATIENCE).jobs().wait("shop", 0).unwrap();
    set_variable(&engine, "A", "2");
    assert_eq!(site.lines("story", 6), ["up 1", "up 1", "down", "up 2", "down", "up 2"]);
}

#[test]
fn a_singleton_s_replacement_starts_once_its_machine_is_back_and_has_stopped_it() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let on = |name: &str| {
        job(json!({
            "Tasks": [teller(name)],
            "Constraints": [{"LTarget": "${meta.name}", "Operand": "=", "RTarget": name}],
            "Disconnect": {"LostAfter": 3600 * SECOND, "Replace": false},
        }))
    };
    let (first, second) = (open_executor(&site, "m1"), open_executor(&site, "m2"));
    step(&second, &engine, "m2");
    engine.jobs().submit(on("m1")).unwrap();
    step_until(&first, &engine, "m1", || statuses(&engine) == [ClientStatus::Running]);
    site.lines("story", 1);
    engine.jobs().submit(on("m2")).unwrap();
    engine.machines().set_down("m1").unwrap();
    eventually(|| statuses(&engine) == [ClientStatus::Lost, ClientStatus::Pending]);
    for _ in 0..2 {
        assert!(as_json(&step(&second, &engine, "m2")[1])["orders"]["work"]["run"].get(0).is_none());
    }
    eventually(|| {
        step(&first, &engine, "m1");
        step(&second, &engine, "m2");
        statuses(&engine)[1] == ClientStatus::Running
    });
    assert_eq!(site.lines("story", 3), ["up m1", "down m1", "up m2"]);
}

#[test]
fn what_was_stopped_before_the_executor_saw_it_is_complete() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    step(&executor, &engine, "m1");
    engine.jobs().submit(job(json!({"Tasks": [teller("")]}))).unwrap();
    eventually(|| statuses(&engine) == [ClientStatus::Pending]);
    engine.jobs().stop("shop").unwrap();
    step_until(&executor, &engine, "m1", || statuses(&engine) == [ClientStatus::Complete]);
    assert!(!site.file("story").exists());
}

#[test]
fn a_machine_that_was_removed_or_is_given_up_stops_its_tasks() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    deploy(&engine, job(json!({"Tasks": [teller("$NOMAD_ALLOC_ID")]})), 0);
    site.lines("story", 1);
    // Its executor registers it again, and gets the replacement.
    engine.machines().remove("m1").unwrap();
    let mut story = site.lines("story", 3);
    story.sort();
    assert_eq!(story, ["down 1", "up 1", "up 2"]);

    agent.executor.stop_all(PATIENCE).unwrap();
    assert_eq!(site.lines("story", 4)[3], "down 2");
    eventually(|| statuses(&engine) == [ClientStatus::Lost, ClientStatus::Lost, ClientStatus::Pending]);
    assert_eq!(allocations(&engine)[1].message, "its machine was given up");
}

#[test]
fn local_machines_stay_with_the_local_runner() {
    let site = Site(Root::new());
    let local = Local::new(site.path(), LocalSettings::default()).unwrap();
    let engine = builder().broker(local.broker()).runner(local.runner()).open().unwrap();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    let _agent = Agent::join(&site, "m1", &engine);
    let task = shell("app", "echo $NOMAD_ALLOC_DIR; exec sleep 600");
    deploy(
        &engine,
        job(json!({"Count": 2, "Tasks": [task], "Constraints": [{"Operand": "distinct_hosts"}]})),
        0,
    );
    for it in allocations(&engine) {
        let chunk =
            engine.allocations().logs(it.id, LogRequest { follow: true, ..LogRequest::new("app") }).unwrap();
        let folder = if it.machine.as_str() == "m1" { "/m1/m1/" } else { "/root/local-" };
        assert!(String::from_utf8(chunk.data).unwrap().contains(folder));
    }

    let local_machine =
        allocations(&engine).into_iter().find(|it| it.machine.as_str() != "m1").unwrap().machine;
    let message = open_executor(&site, "m2").next_message(PATIENCE).unwrap();
    assert!(matches!(answer(&engine, local_machine.as_str(), &message), Err(Error::Conflict(_))));
}

#[test]
fn a_group_that_only_executors_can_run_fails_on_a_local_machine() {
    let site = Site(Root::new());
    let local = Local::new(site.path(), LocalSettings::default()).unwrap();
    let engine = builder().broker(local.broker()).runner(local.runner()).open().unwrap();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    let fields = json!({"Tasks": [teller("")], "Disconnect": {"StopOnClientAfter": SECOND}});
    engine.jobs().submit(job(fields)).unwrap();
    eventually(|| statuses(&engine).first() == Some(&ClientStatus::Failed));
    assert!(allocations(&engine)[0].message.contains("stop_on_client_after"), "{:?}", allocations(&engine));
}

#[test]
fn a_submission_is_checked_for_the_executors_and_not_for_this_host() {
    let engine = builder().open().unwrap();
    let refused = |fields| match engine.jobs().submit(job(fields)) {
        Err(Error::Document(problems)) => Vec::from_iter(problems.iter().map(|it| it.path.clone())),
        other => other.map(|_| Vec::new()).unwrap(),
    };
    let stranger = with(teller(""), json!({"User": "only-on-other-hosts"}));
    let fields = json!({"Tasks": [stranger], "Disconnect": {"StopOnClientAfter": SECOND}});
    assert_eq!(
        ExecutorSettings::default().check(&job(fields.clone()))[0].path,
        "TaskGroups[0].Tasks[0].User"
    );
    assert_eq!(refused(fields), [""; 0]);
    let fields =
        json!({"Tasks": [with(teller(""), json!({"Driver": "qemu"}))], "EphemeralDisk": {"Migrate": true}});
    assert_eq!(refused(fields), ["TaskGroups[0].EphemeralDisk.Migrate", "TaskGroups[0].Tasks[0].Driver"]);
}

#[test]
fn a_folder_has_one_executor_and_closing_ends_the_waits() {
    let site = Site(Root::new());
    let executor = open_executor(&site, "m1");
    assert!(matches!(Executor::open(site.file("m1"), ExecutorSettings::default()), Err(Error::Conflict(_))));
    executor.next_message(Duration::ZERO).unwrap();
    let cancel = crate::Cancel::new();
    cancel.cancel();
    // The first status may be due again.
    eventually(|| executor.next_message(&cancel) == Err(Error::Cancelled));
    std::thread::scope(|scope| {
        scope.spawn(|| carry(&executor, |_| Err(Error::Cancelled)));
        executor.close();
    });
    assert_eq!(executor.next_message(PATIENCE), Err(Error::ShutDown));

    let mut settings = ExecutorSettings::default();
    settings.profile.drivers.insert("qemu".into());
    assert!(matches!(Executor::open(site.file("m1"), settings), Err(Error::Invalid(_))));
    let profile = Executor::open(site.file("m1"), ExecutorSettings::default()).unwrap().profile();
    assert!(profile.capacity.holds(crate::Capacity::new(1, 1, 1)) && !profile.address.is_empty());
}

#[test]
fn an_executor_refuses_a_driver_that_it_does_not_offer_though_the_engine_sends_it() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let docker_socket = site.file("no-socket").display().to_string();
    let mut settings = ExecutorSettings { docker_socket, ..ExecutorSettings::default() };
    settings.profile.drivers.insert("docker".into());
    let error = Engine::builder().executors(settings.clone()).open().unwrap_err().to_string();
    assert!(error.contains("executors.docker_socket is unused"), "{error}");

    let executor = Executor::open(site.file("m1"), settings).unwrap();
    step_until(&executor, &engine, "m1", || engine.machines().get("m1").is_ok());
    let mut profile = crate::Profile::clone(&engine.machines().get("m1").unwrap().profile);
    profile.drivers.insert("raw_exec".into());
    engine.machines().register("m1", profile).unwrap();
    engine.jobs().submit(batch(shell("app", "true"))).unwrap();
    eventually(|| !statuses(&engine).is_empty());
    step_until(&executor, &engine, "m1", || statuses(&engine)[0].is_terminal());
    let ended = &allocations(&engine)[0];
    assert!(
        ended.status == ClientStatus::Failed && format!("{ended:?}").contains("is turned off"),
        "{ended:?}"
    );
}

//! A container's life, and whose it is.

use super::*;
use crate::Engine;
use crate::model::{DeploymentStatus, Job, PoolSpec};

#[test]
fn a_container_gives_its_output_takes_signals_restarts_and_is_removed() {
    let (root, fake) = (Root::new(), Fake::new());
    let (mut host, app) = (fake.host(&root), alone(1, restarting(container("app", json!({})))));
    host.run(&app);
    [(1, "same\n"), (2, "err\n"), (1, "same\n")]
        .into_iter()
        .for_each(|(output, text)| fake.print(0, output, text));
    eventually(|| host.stdout(&app) == "same\nsame\n");
    host.local.runner.signal(&NeverCancelled, &app, "app", "SIGHUP").unwrap();
    fake.until(|state| state.containers[0].signals == [libc::SIGHUP]);

    fake.with(|state| state.containers[0].is_out_of_memory = true);
    fake.exit(0, 137);
    host.until(&app, |seen| seen.says("app", "ran out of memory, and exited with code 137"));
    host.until(&app, |seen| seen.has_restarted("app", 1));
    host.local.runner.restart(&NeverCancelled, &app, "app").unwrap();
    host.until(&app, |seen| seen.has_restarted("app", 2));
    assert_eq!(fake.present(), [2]);

    fake.print(2, 1, "last");
    assert_eq!(host.stop(&app).tasks["app"].exit_code, Some(128 + libc::SIGTERM));
    assert_eq!(
        [host.stdout(&app), host.output(&app, "app", LogStream::Stderr)],
        ["same\nsame\nlast", "err\n"]
    );
    assert!(fake.present().is_empty() && root.is_empty());
}

#[test]
fn it_gets_its_kill_signal_and_is_killed_after_its_kill_timeout() {
    let (root, fake) = (Root::new(), Fake::new());
    let task = with(container("app", json!({})), json!({"KillSignal": "SIGQUIT", "KillTimeout": SECOND / 2}));
    let (mut host, app) = (fake.host(&root), alone(1, task));
    host.run(&app);
    assert!(host.stop(&app).says("app", "was killed after its kill_timeout"));
    assert_eq!(fake.container(0).signals, [libc::SIGQUIT, libc::SIGKILL]);
}

#[test]
fn output_rotates_by_the_logs_block() {
    let (root, fake) = (Root::new(), Fake::new());
    let task = with(container("app", json!({})), json!({"LogConfig": {"MaxFiles": 2, "MaxFileSizeMB": 1}}));
    let (mut host, app) = (fake.host(&root), alone(1, task));
    host.run(&app);
    (0..350).for_each(|number| fake.print(0, 1, &format!("{number:9999}\n")));
    eventually(|| host.stdout(&app).ends_with(" 349\n"));
    let logs = AllocationDir::new(&root.path(), &app).logs();
    assert_eq!(
        [1, 2, 3].map(|number| logs.join(format!("app.stdout.{number}")).exists()),
        [false, true, true]
    );
    host.stop(&app);
}

#[test]
fn an_image_is_pulled_when_it_is_missing_forced_or_the_latest() {
    let (root, fake) = (Root::new(), Fake::new());
    let mut host = fake.host(&root);
    let private =
        json!({"image": "example.com:5000/a:2", "auth": [{"username": "me", "password": "open?>sesame"}]});
    let latest = json!({"image": "b:latest"});
    for (id, config) in
        (1..).zip([json!({}), private.clone(), private, json!({"force_pull": true}), latest.clone(), latest])
    {
        let app = alone(id, container("app", config));
        host.run(&app);
        host.stop(&app);
    }
    let login = json!({"username": "me", "password": "open?>sesame", "serveraddress": "example.com:5000"});
    let expected = [
        ("example.com:5000/a:2", login),
        (IMAGE, json!(null)),
        ("b:latest", json!(null)),
        ("b:latest", json!(null)),
    ];
    assert_eq!(fake.with(|state| state.pulls.clone()), expected.map(|(image, login)| (image.into(), login)));
}

#[test]
fn a_failed_pull_or_start_says_why_without_secrets_and_follows_the_restart_policy() {
    let (site, fake) = (Site::new(&[("A", "hunter2")]), Fake::new());
    let mut host = site.host_with(settings(&fake.socket, Trust::default()));
    fake.with(|state| state.pull_error = Some("denied for\nsesame".into()));
    let config = json!({"image": "a:1", "auth": {"username": "me", "password": "sesame"}});
    assert_has(
        &host.failure(&alone(1, restarting(container("app", config)))),
        "cannot pull \"a:1\": denied for …",
    );
    assert_eq!(fake.with(|state| state.pulls.len()), 2);
    assert_has(&host.failure(&alone(4, container("app", json!({"image": "busy"})))), "the registry is busy");

    fake.with(|state| (state.pull_error, state.hangs_on) = (None, Some("/images/create")));
    let slow = container("app", json!({"image": "a:1", "image_pull_timeout": "50ms"}));
    assert_has(&host.failure(&alone(2, slow)), "longer than its image_pull_timeout, 50ms");

    fake.with(|state| state.start_error = Some("exec: \"hunter2\": not found".into()));
    let templates = json!({"Templates": [showing("A", json!({"Envvars": true}))]});
    let app = site.place(alone(3, with(container("app", json!({"command": "${A}"})), templates)));
    assert_has(&host.failure(&app), "cannot start the container: exec: \"…\": not found");
    assert_eq!(fake.container(0).body["Cmd"], json!(["hunter2"]));
    assert!(fake.present().is_empty());
}

#[test]
fn checks_and_change_scripts_run_in_the_container() {
    let (site, fake) = (Site::new(&[("A", "1")]), Fake::new());
    let mut host = site.host_with(settings(&fake.socket, Trust::default()));
    let check = json!({"Name": "well", "Type": "script", "Command": "test", "Args": ["${NOMAD_TASK_DIR}"],
        "Interval": SECOND / 10, "Timeout": 60 * SECOND});
    let template = showing(
        "A",
        json!({"ChangeMode": "script", "ChangeScript": {"Command": "reload", "Timeout": 60 * SECOND}}),
    );
    let more = json!({"Services": [{"Name": "db", "Checks": [check]}], "Templates": [template]});
    let app = site.place(alone(1, with(container("app", json!({})), more)));
    host.run(&app);
    for (code, status) in [(0, CheckStatus::Passing), (1, CheckStatus::Warning), (2, CheckStatus::Failing)] {
        fake.with(|state| state.script_code = code);
        host.until(&app, |seen| seen.check_is("well", status));
    }
    assert_eq!(fake.with(|state| state.scripts[0]["Cmd"].clone()), json!(["test", "/local"]));
    site.put(&[("A", "2")]);
    host.start(&app);
    host.until(&app, |seen| seen.says("app", "its change script \"reload\" exited with code 2"));
    host.stop(&app);
}

#[test]
fn a_check_of_a_number_inside_the_container_probes_the_port_that_leads_there() {
    let (root, fake, server) =
        (Root::new(), Fake::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let check = json!({"Name": "up", "Type": "tcp", "PortLabel": "6379", "AddressMode": "driver", "Timeout": 60 * SECOND});
    let group = json!({
        "Tasks": [container("app", json!({"ports": ["db"]}))],
        "Networks": [{"DynamicPorts": [{"Label": "db", "To": 6379}]}],
        "Services": [{"PortLabel": "db", "Checks": [check]}],
    });
    let (mut host, mut app) = (fake.host(&root), assignment(1, group));
    app.allocation.ports = vec![port("db", server.local_addr().unwrap().port(), 6379)];
    host.run(&app);
    host.until(&app, |seen| seen.check_is("up", CheckStatus::Passing));
    host.stop(&app);
}

#[test]
fn tasks_keep_their_order_and_a_bridge_outlasts_them() {
    let (root, fake) = (Root::new(), Fake::new());
    let hook = |name, hook| with(container(name, json!({})), json!({"Lifecycle": {"Hook": hook}}));
    let tasks = [hook("last", "poststop"), container("app", json!({})), hook("first", "prestart")];
    let app = batch(assignment(1, json!({"Tasks": tasks, "Networks": [{"Mode": "bridge"}]})));
    let mut host = fake.host(&root);
    host.start(&app);
    for (id, name) in [(1, "first"), (2, "app"), (3, "last")] {
        host.until(&app, |seen| seen.has_restarted(name, 0));
        assert_eq!(fake.present(), Vec::from_iter(0..=id));
        assert_eq!(fake.container(id).body["HostConfig"]["NetworkMode"], "container:0");
        fake.exit(id, 0);
    }
    assert_eq!(host.end(&app).status, ClientStatus::Complete);
    assert!(fake.present().is_empty());
}

#[test]
fn it_removes_its_own_leftovers_and_touches_no_other_container() {
    let (root, neighbour, fake) = (Root::new(), Root::new(), Fake::new());
    let [left, app] = [1, 2].map(|id| alone(id, container("app", json!({}))));
    let (mut first, mut other) = (fake.host(&root), fake.host(&neighbour));
    first.run(&left);
    other.run(&left);
    other.run(&app);
    first.local.runner.detach();
    kill_keeper(&root.path(), &left);
    layout::remove_tree(&root.path().join("m1")).unwrap();
    fake.with(|state| {
        // One from an image that was made of the leftover, one of another fleet, and one with no labels.
        let mut strangers = [0; 3].map(|id| state.containers[id].clone());
        strangers[0].name = "by-hand".into();
        strangers[1].body["Labels"]["fleetcore.fleet"] = json!("other");
        strangers[2].body["Labels"] = json!(null);
        state.containers.extend(strangers);
    });
    let mut second = fake.host(&root);
    second.run(&app);
    fake.until(|state| state.containers[0].status.is_empty());
    second.stop(&app);
    assert_eq!(fake.present(), [1, 2, 3, 4, 5]);
    assert!((1..=5).all(|id| fake.container(id).signals.is_empty()));
}

#[test]
fn an_engine_places_it_and_a_machine_that_is_removed_takes_it_along() {
    let (root, fake) = (Root::new(), Fake::new());
    let local = Local::new(root.path(), settings(&fake.socket, Trust::default())).unwrap();
    let engine = Engine::builder().broker(local.broker()).runner(local.runner()).open().unwrap();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    let group =
        json!({"Name": "web", "Tasks": [container("app", json!({}))], "Networks": [{"Mode": "bridge"}]});
    let mut group: crate::job::Group = serde_json::from_value(group).unwrap();
    group.update.min_healthy_time = Duration::ZERO;
    engine.jobs().submit(Job::new("shop", [group])).unwrap();
    let deployment = engine.within(PATIENCE).jobs().wait("shop", 0).unwrap().unwrap();
    assert_eq!((deployment.status, fake.present()), (DeploymentStatus::Successful, vec![0, 1]));
    engine.shutdown(PATIENCE).unwrap();

    let machine =
        layout::entries(&root.path()).unwrap().into_iter().find(|it| it.join(layout::INSTANCE).exists());
    let settings = ExecutorSettings { docker_socket: fake.socket.clone(), ..ExecutorSettings::default() };
    Runtime::new(root.path(), &settings).destroy(&NeverCancelled, &machine.unwrap()).unwrap();
    assert!(fake.present().is_empty());
}

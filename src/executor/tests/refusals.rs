//! Jobs that the runner cannot honour.

use super::*;
use crate::ports::PortError;

#[test]
fn what_cannot_be_honoured_is_named_with_its_path() {
    let root = Root::new();
    let host = root.host();
    let task = |more| json!({"Tasks": [with(shell("app", "true"), more)]});
    let group = |more| with(task(json!({})), more);
    let check = |check| group(json!({"Services": [{"PortLabel": "80", "Checks": [check]}]}));
    let exec = |more| task(json!({"Driver": "exec", "Config": with(json!({"command": "a"}), more)}));
    let mounting = |driver, places: &[&str]| {
        let mounts = Vec::from_iter(places.iter().map(|it| json!({"Volume": "v", "Destination": it})));
        with(
            task(json!({"Driver": driver, "VolumeMounts": mounts})),
            json!({"Volumes": {"v": {"Source": "v"}}}),
        )
    };
    let secret = json!({"DestPath": "a", "EmbeddedTmpl": "{{ secret `a` }}"});
    let mapped = json!({"Networks": [{"DynamicPorts": [{"To": 80}]}]});
    for (group, path, word) in [
        (task(json!({"Driver": "docker"})), "Tasks[0].Driver", "\"docker\""),
        (
            task(json!({"Templates": [{"DestPath": "a", "EmbeddedTmpl": "{{"}]})),
            "Tasks[0].Templates[0].EmbeddedTmpl",
            "",
        ),
        (
            task(json!({"Artifacts": [{"GetterSource": "git::x"}]})),
            "Tasks[0].Artifacts[0].GetterSource",
            "git",
        ),
        (exec(json!({"pid_mode": "host"})), "Tasks[0].Config.pid_mode", "trust.privileged"),
        (exec(json!({"ipc_mode": "other"})), "Tasks[0].Config.ipc_mode", "\"private\" or"),
        (exec(json!({"cap_add": ["net_raw"]})), "Tasks[0].Config.cap_add", "trust.capabilities"),
        (exec(json!({"cap_drop": ["nope"]})), "Tasks[0].Config.cap_drop", "no capability"),
        (mounting("raw_exec", &["/a"]), "Tasks[0].VolumeMounts[0]", "use exec"),
        (mounting("exec", &["../../a"]), "Tasks[0].VolumeMounts[0].Destination", "outside"),
        (mounting("exec", &["/proc/a"]), "Tasks[0].VolumeMounts[0].Destination", "/proc"),
        (mounting("exec", &["/a/b", "a"]), "Tasks[0].VolumeMounts[1].Destination", "in another"),
        (task(json!({"Vault": {}})), "Tasks[0].Vault", "Vault token"),
        (
            task(json!({"Vault": {"Env": true}, "Templates": [secret], "Env": {"A": "${VAULT_TOKEN}"}})),
            "Tasks[0].Vault",
            "Vault token",
        ),
        (task(json!({"Identity": {"Env": true}})), "Tasks[0].Identity", "identity"),
        (task(json!({"KillSignal": "SIGNOPE"})), "Tasks[0].KillSignal", "SIGNOPE"),
        (task(json!({"Config": {}})), "Tasks[0].Config.command", "needs a command"),
        (task(json!({"Config": {"command": "a", "arg": 1}})), "Tasks[0].Config.arg", "\"arg\""),
        (task(json!({"Config": {"command": "a", "args": "b"}})), "Tasks[0].Config.args", "list"),
        (group(json!({"Volumes": {"data": {"Type": "csi"}}})), "Volumes.data.Type", "csi"),
        (group(json!({"Networks": [{"Mode": "bridge"}]})), "Networks[0].Mode", "bridge"),
        (group(mapped), "Networks[0].DynamicPorts[0].To", "mapping"),
        (group(json!({"Services": [{"Connect": {}}]})), "Services[0].Connect", "connect"),
        (check(json!({"Type": "grpc"})), "Services[0].Checks[0].Type", "grpc"),
        (check(json!({"Type": "http", "Protocol": "ftp"})), "Services[0].Checks[0].Protocol", "ftp"),
        (check(json!({"Type": "http", "Header": {"A": ["b\r\nC: d"]}})), "Services[0].Checks[0]", "header"),
        (check(json!({"Type": "script", "TaskName": "x"})), "Services[0].Checks[0].TaskName", "no task"),
    ] {
        let app = assignment(1, group);
        let [problem] = &host.local.runner.check(&app.job)[..] else { panic!("{path}") };
        assert_eq!(problem.path, format!("TaskGroups[0].{path}"));
        assert_eq!(LocalSettings::default().check(&app.job), std::slice::from_ref(problem));
        assert!(problem.message.contains(word), "{problem}");
        assert_eq!(
            host.local.runner.start(&NeverCancelled, &app),
            Err(PortError::Rejected(problem.to_string()))
        );
    }
    assert!(root.is_empty());

    let spelt_out = task(json!({"Templates": [], "Vault": null, "LogConfig": {"MaxFiles": 10}}));
    assert_eq!(host.local.runner.check(&assignment(1, with(spelt_out, json!({"Volumes": {}}))).job), []);
}

#[test]
fn what_an_earlier_release_accepted_is_refused_only_at_submission() {
    let root = Root::new();
    let host = root.host();
    let group = |more| with(json!({"Tasks": [shell("app", "exec sleep 600")]}), more);
    let mut with_vault = assignment(4, group(json!({})));
    std::sync::Arc::make_mut(&mut with_vault.job).extra.insert("Vault".into(), json!({}));
    for (app, path) in [
        (
            assignment(2, group(json!({"Disconnect": {"StopOnClientAfter": SECOND}}))),
            "TaskGroups[0].Disconnect.StopOnClientAfter",
        ),
        (
            assignment(3, group(json!({"StopAfterClientDisconnect": SECOND}))),
            "TaskGroups[0].StopAfterClientDisconnect",
        ),
        (with_vault, "Vault"),
    ] {
        assert_eq!(Vec::from_iter(host.local.runner.check(&app.job).into_iter().map(|it| it.path)), [path]);
        assert_eq!(host.start(&app), Progress::Done);
    }
}

#[test]
fn a_driver_that_is_turned_off_is_not_offered_not_started_and_not_left_running() {
    let root = Root::new();
    let sleeper = |id| alone(id, shell("app", "echo $$ >>$OUT/pids; exec sleep 600"));
    let first = root.host();
    first.start(&sleeper(1));
    let pids = root.lines("pids", 1);
    first.local.runner.detach();

    let mut settings = LocalSettings { drivers: ["docker".into()].into(), ..LocalSettings::default() };
    let error = Local::new(root.path(), settings.clone()).unwrap_err().to_string();
    assert!(error.contains("\"docker\" does not work here"), "{error}");
    settings.docker_socket = root.file("no-socket").display().to_string();
    let mut host = Host::on(&root.path(), settings);
    let profile = crate::ports::Broker::usual_profile(&host.local.broker).unwrap();
    assert_eq!(Vec::from_iter(&profile.drivers), ["docker"]);
    assert!(!profile.attributes.contains_key("driver.raw_exec"));
    assert_eq!(host.local.runner.check(&sleeper(2).job)[0].path, "TaskGroups[0].Tasks[0].Driver");
    let refused = host.local.runner.start(&NeverCancelled, &sleeper(2));
    assert!(matches!(refused, Err(PortError::Rejected(why)) if why.contains("\"raw_exec\" is turned off")));

    host.start(&sleeper(1));
    assert_eq!(host.end(&sleeper(1)).status, ClientStatus::Failed);
    assert!(!is_alive(&pids[0]) && root.lines("pids", 1) == pids);
}

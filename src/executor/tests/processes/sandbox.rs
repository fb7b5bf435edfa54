//! The driver `exec`. These tests need bubblewrap.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;

use super::*;
use crate::model::{HostVolume, Trust};
use crate::os::user::User;

fn confined(name: &str, script: &str) -> Value {
    with(shell(name, script), json!({"Driver": "exec"}))
}

/// Runs a task with a script check that looks for it, and stops it from a later runner.
fn a_confined_task_s_life(uid: u32) {
    let root = Root::new();
    let mut host = root.host();
    let script = format!(
        "echo $(id -u) $PWD $NOMAD_ALLOC_DIR $NOMAD_TASK_DIR $NOMAD_SECRETS_DIR $TMPDIR
        echo $(grep -E 'CapEff|CapBnd|NoNewPrivs|SigBlk' /proc/self/status | cut -f2)
        for it in /local /secrets /tmp /alloc/data /dev/shm /usr /etc /bin; do
            touch $it/fleetcore-test && printf 'yes ' || printf 'no '
        done; grep -c ' /proc/sys ro,' /proc/self/mountinfo
        ls -d {0} /.run /alloc/../.run /home /proc/{1}/cmdline
        readlink /proc/self/ns/ipc
        trap 'echo bye; exit' TERM; echo $$ >/tmp/pid; setsid sleep 600 & wait",
        root.path().display(),
        std::process::id(),
    );
    let args = ["-c", &format!("grep -q trap /proc/$(cat /tmp/pid)/cmdline && test $(id -u) = {uid}")];
    let check =
        json!({"Name": "sees", "Type": "script", "Command": "sh", "Args": args, "Timeout": 60 * SECOND});
    let app = alone(1, with(confined("app", &script), json!({"Services": [{"Checks": [check]}]})));
    assert_eq!(host.local.runner.check(&app.job), []);
    host.start(&app);
    let dir = dir_of(&root, &app);
    let (lines, none) = (printed(&dir, "app", 4), "0000000000000000");
    assert_eq!(lines[0], format!("{uid} / /alloc /local /secrets /tmp"));
    assert_eq!(lines[1..3], [&format!("{none} {none} {none} 1"), "yes yes yes yes yes no no no 1"]);
    assert!(
        lines[3].starts_with("ipc:") && fs::read_link("/proc/self/ns/ipc").unwrap() != Path::new(&lines[3])
    );
    assert!(dir.data().join("fleetcore-test").exists());
    host.until(&app, |seen| seen.check_is("sees", CheckStatus::Passing));
    let running = process_of(&root, &app).identity().running().unwrap().unwrap();

    host.local.runner.detach();
    let mut host = root.host();
    host.start(&app);
    host.until(&app, |seen| seen.check_is("sees", CheckStatus::Passing));
    let log = fs::File::open(dir.log("app", "stdout")).unwrap();
    assert_eq!(host.stop(&app).tasks["app"].message, "was stopped");
    assert!(std::io::read_to_string(log).unwrap().ends_with("bye\n"));
    assert!(![running.pid, running.sandbox.unwrap()].iter().any(|pid| is_alive(&pid.to_string())));
}

#[test]
fn a_script_s_daemons_end_with_it_and_the_task_s_own_stay() {
    let root = Root::new();
    let mut host = root.host();
    // Each daemon holds a lock, and only a script that finds it free gets as far as its own end.
    let check = |name: &str, end: &str, timeout: u64| {
        let script = format!(
            "exec 9>/tmp/{name}; flock -n 9 || exit 9; echo >>/tmp/{name}-runs; (setsid sleep 600 &); {end}"
        );
        json!({"Name": name, "Type": "script", "Command": "sh", "Args": ["-c", script], "Interval": SECOND, "Timeout": timeout * SECOND})
    };
    let checks =
        [check("exits", "exit 3", 60), check("killed", "kill -USR1 $$", 60), check("hangs", "sleep 600", 1)];
    let task = confined("app", "(setsid flock /tmp/own sleep 600 &); exec sleep 600");
    let app = alone(1, with(task, json!({"Services": [{"Checks": checks}]})));
    host.start(&app);
    let tmp = dir_of(&root, &app).task("app").join("tmp");
    for name in ["exits", "killed", "hangs"] {
        eventually(|| fs::read(tmp.join(format!("{name}-runs"))).is_ok_and(|runs| runs.len() >= 2));
    }
    let says =
        |seen: &Seen, name: &str, end: &str| seen.checks.get(name).is_some_and(|it| it.message.contains(end));
    host.until(&app, |seen| says(seen, "exits", "code 3") && says(seen, "killed", "signal 10"));
    assert!(fs::File::open(tmp.join("own")).unwrap().try_lock().is_err());
    host.stop(&app);
}

fn nobody() -> User {
    User::find("nobody").unwrap().unwrap()
}

#[test]
fn a_confined_task_sees_only_its_own_and_is_checked_adopted_and_stopped() {
    a_confined_task_s_life(if own_uid() == 0 { nobody().uid } else { own_uid() });
}

#[test]
fn a_host_that_is_not_root_confines_tasks_too() {
    if !is_alone(&[]) {
        return;
    }
    // SAFETY: the calls take no pointers, and this process runs no other test.
    assert!(own_uid() != 0 || unsafe { libc::setgid(nobody().gid) | libc::setuid(nobody().uid) } == 0);
    a_confined_task_s_life(own_uid());
    let problems =
        LocalSettings::default().check(&alone(1, with(confined("app", ""), json!({"User": "0"}))).job);
    assert_eq!(problems[0].message, "only a host that is root can run a task as \"0\"");
}

#[test]
fn the_end_of_a_confined_task_is_told_exactly() {
    let root = Root::new();
    let mut host = root.host();
    let missing = with(confined("app", ""), json!({"Config": {"command": std::env::current_exe().unwrap()}}));
    for (id, (task, end)) in (1..).zip([
        (confined("app", "setsid sleep 600 & exit 130"), "exited with code 130"),
        (confined("app", "kill -USR1 $$"), "was ended by signal 10"),
        (missing, "No such file or directory"),
    ]) {
        let app = alone(id, task);
        host.start(&app);
        let message = &host.end(&app).message;
        assert!(message.contains(end), "{message}");
    }
}

#[test]
fn exec_is_refused_and_not_offered_where_bubblewrap_fails() {
    let programs = tempfile::tempdir().unwrap();
    let fake = programs.path().join("bwrap");
    // Another process writes it, so that no child of this one can hold it open for writing.
    let write = "printf '#!/bin/sh\necho no namespaces >&2' >$0; chmod +x $0";
    assert!(Command::new("sh").args(["-c", write]).arg(fake).status().unwrap().success());
    if !is_alone(&[&format!("PATH={}:/usr/bin:/bin", programs.path().display())]) {
        return;
    }
    let local = Root::new().host().local;
    let [problem] = &local.runner.check(&alone(1, confined("app", "")).job)[..] else { panic!() };
    assert!(problem.path.ends_with("Driver") && problem.message.ends_with("no namespaces"), "{problem}");
    let profile = crate::ports::Broker::usual_profile(&local.broker).unwrap();
    assert!(
        profile.attributes.contains_key("driver.raw_exec") && !profile.attributes.contains_key("driver.exec")
    );
}

#[test]
fn trust_allows_capabilities_and_the_host_s_processes() {
    let root = Root::new();
    let script = format!("grep CapEff /proc/self/status; ls -d /proc/{}; exec sleep 600", std::process::id());
    let added = if own_uid() == 0 { vec!["NET_BIND_SERVICE", "cap_chown", "kill"] } else { vec![] };
    let config = json!({
        "command": "sh", "args": ["-c", script], "pid_mode": "${MODE}", "cap_add": added, "cap_drop": ["kill"],
    });
    let task = with(confined("app", ""), json!({"Config": config, "Env": {"MODE": "host"}}));
    let mut trust = Trust { capabilities: vec!["all".into()], ..Trust::default() };
    let mut host = Host::on(&root.path(), LocalSettings { trust: trust.clone(), ..LocalSettings::default() });
    host.start(&alone(1, task.clone()));
    assert!(host.end(&alone(1, task.clone())).message.contains("trust.privileged"));
    host.local.runner.detach();

    trust.privileged = true;
    let (mut host, app) =
        (Host::on(&root.path(), LocalSettings { trust, ..LocalSettings::default() }), alone(2, task));
    host.start(&app);
    let bits = if added.is_empty() { 0 } else { 1 << 10 | 1 };
    let expected = [format!("CapEff:\t{bits:016x}"), format!("/proc/{}", std::process::id())];
    assert_eq!(printed(&dir_of(&root, &app), "app", 2), expected);
    assert_eq!(host.stop(&app).tasks["app"].message, "was stopped");
}

#[test]
fn volumes_and_a_task_s_own_files_appear_where_it_asks_and_no_link_leads_out() {
    let root = Root::new();
    let mut host = root.host();
    let (volume, outside) = (root.file("volume"), root.file("outside"));
    [&volume, &outside].into_iter().for_each(|it| fs::create_dir(it).unwrap());
    fs::set_permissions(&volume, fs::Permissions::from_mode(0o777)).unwrap();
    let script = "echo kept >/srv/db/a; cat /etc/app/a local/seen/a /alloc/data/v/a /usr/local/own
        for it in /etc/app /local/seen /etc /usr/local; do touch $it/fleetcore-test || printf 'no '; done
        id -un; exec sleep 600";
    let mounts = json!([
        {"Volume": "data", "Destination": "/srv/db"},
        {"Volume": "data", "Destination": "/etc/app", "ReadOnly": true},
        {"Volume": "view", "Destination": "${NOMAD_TASK_DIR}/seen"},
        {"Volume": "view", "Destination": "${NOMAD_ALLOC_DIR}/data/v"},
    ]);
    let volumes =
        json!({"data": {"Type": "host", "Source": "disk"}, "view": {"Source": "disk", "ReadOnly": true}});
    let task = with(confined("app", script), json!({"VolumeMounts": mounts}));
    let mut app = assignment(1, json!({"Volumes": volumes, "Tasks": [task]}));
    Arc::make_mut(&mut app.profile).volumes.insert("disk".into(), HostVolume::new(volume.to_str().unwrap()));
    assert_eq!(host.local.runner.check(&app.job), []);

    let dir = dir_of(&root, &app);
    dir.create(&app).unwrap();
    fs::create_dir_all(dir.task("app").join("usr/local")).unwrap();
    fs::write(dir.task("app").join("usr/local/own"), "own\n").unwrap();
    // Bubblewrap has the host's files under this name while it mounts.
    symlink(format!("/oldroot{}", outside.display()), dir.task("app").join("srv")).unwrap();
    symlink(&outside, dir.task("app").join("local/seen")).unwrap();
    host.start(&app);
    let name =
        if own_uid() == 0 { nobody() } else { User::find(&own_uid().to_string()).unwrap().unwrap() }.name;
    assert_eq!(printed(&dir, "app", 5), ["kept", "kept", "kept", "own", &format!("no no no no {name}")]);
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);
    assert_eq!(layout::entries(&volume).unwrap(), [volume.join("a")]);
    assert!(layout::entries(&outside).unwrap().is_empty());
}

#[test]
fn the_provider_s_root_is_hidden_even_in_a_volume() {
    let root = Root::new();
    let mut host = root.host();
    let more = json!({"User": own_uid().to_string(), "VolumeMounts": [{"Volume": "v", "Destination": "/v"}]});
    let task = with(confined("app", "echo $(find /v); exec sleep 600"), more);
    let mut app = assignment(1, json!({"Volumes": {"v": {"Source": "around"}}, "Tasks": [task]}));
    let around = HostVolume::new(root.0.path().to_str().unwrap());
    Arc::make_mut(&mut app.profile).volumes.insert("around".into(), around);
    host.start(&app);
    assert_eq!(printed(&dir_of(&root, &app), "app", 1), ["/v /v/root"]);
    host.stop(&app);
}

#[test]
fn java_runs_in_the_sandbox_where_the_host_has_it_and_is_refused_elsewhere() {
    let config = json!({
        "jvm_options": ["-Dtask=${NOMAD_TASK_DIR}", "-XshowSettings:properties"],
        "class_path": "local/classes", "class": "shop.Main", "args": [80.0],
    });
    let app = alone(1, with(confined("app", ""), json!({"Driver": "java", "Config": config})));
    let environment = [("PATH".into(), "/nowhere".into())].into();
    let [problem] = &LocalSettings { environment, ..LocalSettings::default() }.check(&app.job)[..] else {
        panic!()
    };
    assert!(problem.message.contains("needs a java"), "{problem}");

    let root = Root::new();
    let mut host = root.host();
    let offered = crate::ports::Broker::usual_profile(&host.local.broker).unwrap().drivers.contains("java");
    assert_eq!(host.local.runner.check(&app.job).is_empty(), offered);
    if offered {
        host.start(&app);
        let said = || fs::read_to_string(dir_of(&root, &app).log("app", "stderr")).unwrap_or_default();
        eventually(|| said().contains("main class shop.Main"));
        for line in
            ["task = /local", "java.class.path = local/classes", "command = shop.Main 80\n", "dir = /\n"]
        {
            assert!(said().contains(line), "{line}: {}", said());
        }
        host.stop(&app);
    }
}

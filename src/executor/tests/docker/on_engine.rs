//! Real containers. `make test-node` runs these in the guest of `tests/peers/with-engines`, with Docker and then Podman.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use super::*;
use crate::model::HostVolume;
use crate::os::keeper::engine;

fn variable(name: &str) -> String {
    std::env::var(format!("FLEETCORE_TEST_ENGINE{name}"))
        .expect("it runs only under tests/peers/with-engines")
}

fn host(root: &Root, trust: Trust) -> Host {
    Host::on(&root.path(), settings(&variable("_SOCKET"), trust))
}

fn control(action: &str) {
    assert!(std::process::Command::new(variable("_CONTROL")).arg(action).status().unwrap().success());
}

/// A call of the test's own.
fn call(request: &str, body: &str) -> Value {
    let answer = engine::call(UnixStream::connect(variable("_SOCKET")).unwrap(), request, "", body).unwrap();
    let (status, text) = (answer.status, answer.text().unwrap());
    assert!(status < 300, "{request}: {text}");
    serde_json::from_str(&text).unwrap_or_default()
}

fn containers_of(root: &Root) -> Vec<String> {
    let all = call("GET /containers/json?all=1", "");
    let own = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["Labels"]["fleetcore.root"] == root.path().to_str().unwrap());
    own.map(|it| it["Id"].as_str().unwrap().into()).collect()
}

fn script(name: &str, text: &str, config: Value) -> Value {
    container(name, with(json!({"command": "sh", "args": ["-c", text]}), config))
}

/// Process 1 ignores `SIGTERM` unless it asks for it.
const SERVE: &str =
    "trap exit TERM; mkdir /tmp/www; hostname >/tmp/www/index.html; httpd -f -p 8080 -h /tmp/www & wait";

/// The lines that batch work prints.
fn lines_of(host: &mut Host, app: Assignment) -> Vec<String> {
    let app = batch(app);
    host.start(&app);
    let (status, message) = (host.end(&app).status, host.end(&app).message.clone());
    assert_eq!(status, ClientStatus::Complete, "{message}: {}", host.output(&app, "app", LogStream::Stderr));
    host.stdout(&app).lines().map(|line| line.trim().into()).collect()
}

fn get(port: u16) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.trim().into())
}

#[test]
#[ignore = "it needs a real engine"]
fn limits_and_keys_take_effect() {
    let root = Root::new();
    let text = "cd /sys/fs/cgroup; cat memory.max memory.low memory.swap.max cpu.max pids.max; cd - >/dev/null; \
        ulimit -Sn; ulimit -Hn; hostname; pwd; id -u; cat /proc/sys/net/ipv4/tcp_fin_timeout; \
        grep -c 'nameserver 192.0.2.53' /etc/resolv.conf; grep -c '192.0.2.7.db' /etc/hosts; \
        touch /x 2>/dev/null || echo read-only; grep -c 'NoNewPrivs:.1' /proc/self/status; \
        grep -c '/dev/shm.*size=2048k' /proc/mounts; [ $$ != 1 ] && echo init; printf unfinished";
    let config = json!({
        "entrypoint": ["sh", "-c"], "args": [text], "work_dir": "/tmp", "init": true, "readonly_rootfs": true,
        "cpu_hard_limit": true, "pids_limit": 50, "shm_size": 2 << 20, "ulimit": {"nofile": "100:200"},
        "hostname": "box", "sysctl": {"net.ipv4.tcp_fin_timeout": "17"}, "dns_servers": ["192.0.2.53"],
        "extra_hosts": ["db:192.0.2.7"], "security_opt": ["no-new-privileges:true"],
    });
    let more = json!({"User": "1234", "Resources": {"CPU": 900, "MemoryMB": 32, "MemoryMaxMB": 64}});
    let mut host = host(&root, Trust::default());
    let expected =
        "67108864,33554432,0,90000 100000,50,100,200,box,/tmp,1234,17,1,1,read-only,1,1,init,unfinished";
    assert_eq!(lines_of(&mut host, alone(1, with(container("app", config), more))).join(","), expected);
    assert_eq!(
        lines_of(&mut host, alone(2, script("app", "tty; echo two", json!({"tty": true})))),
        ["/dev/pts/0", "two"]
    );

    let greedy =
        with(script("app", "exec tail /dev/zero", json!({})), json!({"Resources": {"MemoryMB": 16}}));
    assert_has(&host.failure(&alone(3, greedy)), "exited with code 137");
    assert_has(&host.failure(&alone(4, container("app", json!({"command": "/absent"})))), "/absent");
    assert_eq!(containers_of(&root), [""; 0]);
}

#[test]
#[ignore = "it needs a real engine"]
fn a_private_image_is_pulled_only_with_its_password() {
    let root = Root::new();
    let mut host = host(&root, Trust::default());
    let app = |id, tag: &str, password: &str| {
        let image = format!("localhost:5000/private/box:{tag}");
        let config =
            json!({"image": image, "force_pull": true, "auth": {"username": "reader", "password": password}});
        alone(id, script("app", "echo pulled", config))
    };
    let refused = host.failure(&app(1, "1", "guess"));
    assert!(
        refused.contains("cannot pull") && refused.contains("auth") && !refused.contains("guess"),
        "{refused}"
    );
    assert_eq!(lines_of(&mut host, app(2, "1", "open sesame")), ["pulled"]);
    assert_has(&host.failure(&app(3, "2", "open sesame")), "manifest unknown");
    assert_has(&host.failure(&app(4, "1", "guess")), "cannot pull");
}

#[test]
#[ignore = "it needs a real engine"]
fn any_user_has_the_task_s_files_and_its_mounts() {
    let site = Site::new(&[("A", "1")]);
    let (media, disk) = (site.root.file("media"), site.root.file("disk"));
    for directory in [&media, &disk] {
        fs::create_dir(directory).and_then(|()| fs::write(directory.join("file"), "there\n")).unwrap();
    }
    let host_paths = vec![media.display().to_string(), "/var/lib/docker/volumes/kept".into()];
    let mut host = site.host_with(settings(&variable("_SOCKET"), Trust { host_paths, ..Trust::default() }));
    let text = "id -u; cat /etc/a.conf; echo; echo $A; touch /local/x /secrets/x /alloc/data/x /new/x /run/own/x && echo written; \
        cat /media/file /disk/file; grep -cE ' /(media|disk) [^ ]* ro,' /proc/mounts; grep -c '/run/own tmpfs.*size=1024k' /proc/mounts";
    let config = json!({
        "image": "localhost/box:user",
        "volumes": ["local/A:/etc/a.conf:ro", "new:/new", format!("{}:/media:ro", media.display())],
        "mount": [{"type": "tmpfs", "target": "/run/own", "tmpfs_options": {"size": 1 << 20, "mode": 0o777}}],
    });
    let more = json!({
        "Templates": [showing("A", json!({"Envvars": true}))],
        "VolumeMounts": [{"Volume": "v", "Destination": "/disk", "ReadOnly": true}],
    });
    let mut app = assignment(
        1,
        json!({"Tasks": [with(script("app", text, config), more)], "Volumes": {"v": {"Source": "v"}}}),
    );
    Arc::make_mut(&mut app.profile).volumes.insert("v".into(), HostVolume::new(disk.display().to_string()));
    assert_eq!(
        lines_of(&mut host, site.place(app)),
        ["1000", "A=1", "1", "written", "there", "there", "2", "1"]
    );

    let mounts = json!({"mounts": [{"source": "kept", "target": "/kept"}, {"target": "/scratch"}]});
    let counting = |id| {
        alone(
            id,
            script(
                "app",
                "echo run | tee -a /scratch/all >>/kept/all; cat /kept/all /scratch/all",
                mounts.clone(),
            ),
        )
    };
    assert_eq!([2, 3].map(|id| lines_of(&mut host, counting(id)).len()), [2, 3]);

    let first = with(
        script("first", "ln -s /etc /alloc/link", json!({})),
        json!({"Lifecycle": {"Hook": "prestart"}}),
    );
    let mounting = container("app", json!({"volumes": ["../alloc/link:/x"]}));
    assert_has(&host.failure(&assignment(4, json!({"Tasks": [first, mounting]}))), "symbolic link");
}

#[test]
#[ignore = "it needs a real engine"]
fn ports_checks_and_signals_reach_it() {
    let root = Root::new();
    let mut host = host(&root, Trust::default());
    let check =
        |name, more| with(json!({"Name": name, "Interval": 2 * SECOND, "Timeout": 60 * SECOND}), more);
    let checks = [
        check("web", json!({"Type": "http", "Path": "/"})),
        check(
            "flag",
            json!({"Type": "script", "Command": "sh", "Args": ["-c", "test -e /tmp/flag || exit 2"]}),
        ),
    ];
    let text =
        format!("trap 'touch /tmp/flag' HUP; trap 'echo quit; exit 3' QUIT; {SERVE}; while :; do wait; done");
    let more = json!({
        "Services": [{"Name": "web", "PortLabel": "http", "Checks": checks}],
        "Resources": {"Networks": [{"DynamicPorts": [{"Label": "http"}]}]},
        "KillSignal": "SIGQUIT",
    });
    let mut app =
        alone(1, with(script("app", &text, json!({"port_map": {"http": 8080}, "hostname": "one"})), more));
    app.allocation.ports = vec![port("http", 21001, 21001)];
    host.run(&app);
    host.until(&app, |seen| {
        seen.check_is("web", CheckStatus::Passing) && seen.check_is("flag", CheckStatus::Failing)
    });
    assert_has(&host.seen[&1].checks["flag"].message, "exited with code 2");
    assert_eq!(get(21001).unwrap(), "one");
    assert!(TcpStream::connect(("192.0.2.2", 21001)).is_err(), "it is open on its own address alone");
    host.local.runner.signal(&NeverCancelled, &app, "app", "SIGHUP").unwrap();
    host.until(&app, |seen| seen.check_is("flag", CheckStatus::Passing));
    host.local.runner.restart(&NeverCancelled, &app, "app").unwrap();
    host.until(&app, |seen| seen.has_restarted("app", 1));
    eventually(|| get(21001).is_some());
    assert_eq!(host.stop(&app).tasks["app"].exit_code, Some(3));
    assert_eq!(host.stdout(&app), "quit\nquit\n");

    let deaf = alone(2, with(script("app", "exec sleep 600", json!({})), json!({"KillTimeout": SECOND})));
    host.run(&deaf);
    assert!(host.stop(&deaf).says("app", "was killed after its kill_timeout"));
    assert_eq!(containers_of(&root), [""; 0]);
}

#[test]
#[ignore = "it needs a real engine"]
fn tasks_share_a_bridge_the_machine_s_network_or_one_of_the_engine_s() {
    let root = Root::new();
    let mut host = host(&root, Trust::all());
    let fetch = |from: &str| format!("until wget -qO- {from}:8080 2>/dev/null; do sleep 1; done");
    let client =
        format!("trap exit TERM; {}; grep -c 192.0.2.7 /etc/hosts; sleep 600 & wait", fetch("127.0.0.1"));
    let tasks =
        [script("web", SERVE, json!({"extra_hosts": ["db:192.0.2.7"]})), script("app", &client, json!({}))];
    let network =
        json!({"Mode": "bridge", "Hostname": "pair", "DynamicPorts": [{"Label": "http", "To": 8080}]});
    let mut pair = assignment(1, json!({"Tasks": tasks, "Networks": [network]}));
    pair.allocation.ports = vec![port("http", 21002, 8080)];
    host.run(&pair);
    eventually(|| host.stdout(&pair).lines().count() == 2);
    assert_eq!([host.stdout(&pair), get(21002).unwrap()], ["pair\n1\n", "pair"]);
    host.local.runner.restart(&NeverCancelled, &pair, "web").unwrap();
    host.until(&pair, |seen| seen.has_restarted("web", 1));
    eventually(|| get(21002).is_some());
    host.stop(&pair);

    let text =
        "ls /sys/class/net | grep -c machine0; grep -c 'CapEff:.*1000$' /proc/self/status; ls /dev/other";
    let config = json!({
        "network_mode": "host", "cap_drop": ["all"], "cap_add": ["net_admin"],
        "devices": [{"host_path": "/dev/zero", "container_path": "/dev/other"}],
    });
    assert_eq!(lines_of(&mut host, alone(2, script("app", text, config))), ["1", "1", "/dev/other"]);

    call("POST /networks/create", r#"{"Name": "shop"}"#);
    let server = alone(
        3,
        script("app", SERVE, json!({"network_mode": "shop", "network_aliases": ["db"], "hostname": "three"})),
    );
    host.run(&server);
    assert_eq!(
        lines_of(&mut host, alone(4, script("app", &fetch("db"), json!({"network_mode": "shop"})))),
        ["three"]
    );
    host.stop(&server);
    assert_eq!(containers_of(&root), [""; 0]);
}

#[test]
#[ignore = "it needs a real engine"]
fn it_runs_on_with_all_its_output_while_the_executor_its_keeper_and_the_engine_restart() {
    let (root, neighbour) = (Root::new(), Root::new());
    let text = "n=0; until [ -e /local/end ]; do echo $n; echo $n >&2; n=$((n + 1)); usleep 100000; done; \
        seq $n $((n + 20000))";
    let app = batch(alone(1, script("app", text, json!({}))));
    let (mut other, beside) = (host(&neighbour, Trust::default()), alone(1, script("app", SERVE, json!({}))));
    other.run(&beside);
    let mut current = host(&root, Trust::default());
    current.run(&app);
    let before = containers_of(&root);
    let goes_on = |host: &Host| {
        let count = host.stdout(&app).len();
        eventually(|| host.stdout(&app).len() > count + 20);
    };
    for has_killed in [false, true] {
        goes_on(&current);
        current.local.runner.detach();
        if has_killed {
            kill_keeper(&root.path(), &app);
        }
        current = host(&root, Trust::default());
        assert_eq!(current.start(&app), Progress::Done);
    }
    goes_on(&current);
    control("stop");
    control("start");
    goes_on(&current);
    assert_eq!(containers_of(&root), before);
    fs::write(AllocationDir::new(&root.path(), &app).task("app").join("local/end"), "").unwrap();
    let seen = current.end(&app);
    assert_eq!((seen.status, seen.tasks["app"].restarts), (ClientStatus::Complete, 0));
    let [out, err] = [LogStream::Stdout, LogStream::Stderr].map(|stream| current.output(&app, "app", stream));
    for text in [&out, &err] {
        assert_eq!(text.lines().enumerate().find(|(number, line)| number.to_string() != *line), None);
    }
    assert_eq!(out.lines().count(), err.lines().count() + 20001);

    // The neighbour's directory is lost, so its next executor finds a leftover.
    assert_eq!([containers_of(&root).len(), containers_of(&neighbour).len()], [0, 1]);
    other.local.runner.detach();
    layout::remove_tree(&neighbour.path().join("m1")).unwrap();
    let other = host(&neighbour, Trust::default());
    other.local.runner.stop(&NeverCancelled, &beside).unwrap();
    eventually(|| containers_of(&neighbour).is_empty());
}

//! What the engine is asked for.

use std::os::unix::fs::symlink;

use super::*;
use crate::model::{AssignedDevice, HostVolume};

/// The requests that have created the allocation's containers, with `DIR` for its directory.
fn created(app: &Assignment) -> (Vec<Value>, Fake) {
    let (root, fake) = (Root::new(), Fake::new());
    let mut host = Host::on(&root.path(), settings(&fake.socket, Trust::all()));
    host.run(app);
    host.stop(app);
    let bodies = fake.with(|state| Value::from_iter(state.containers.iter().map(|it| it.body.clone())));
    let dir = AllocationDir::new(&root.path(), app).0.display().to_string();
    (serde_json::from_str(&bodies.to_string().replace(&dir, "DIR")).unwrap(), fake)
}

#[track_caller]
fn assert_fields(object: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(object[field], *value, "{field}");
    }
}

#[test]
fn a_plain_task_is_limited_and_has_nothing_of_the_machine() {
    let (bodies, _) = created(&alone(1, container("app", json!({}))));
    let expected = json!({
        "Binds": ["DIR/alloc:/alloc:rw,z", "DIR/app/local:/local:rw,z", "DIR/app/secrets:/secrets:rw,z"],
        "CapDrop": ["NET_RAW"],
        "CpuShares": 100,
        "LogConfig": {"Type": "json-file", "Config": {"max-size": "20m", "max-file": "2"}},
        "Memory": 300 << 20,
        "MemorySwap": 300 << 20,
        "NetworkMode": "bridge",
    });
    assert_eq!(bodies[0]["HostConfig"], expected);
    let variables = bodies[0]["Env"].to_string();
    assert!(variables.contains("\"NOMAD_TASK_DIR=/local\"") && !variables.contains("\"PATH="), "{variables}");
}

#[test]
fn each_key_reaches_its_field() {
    let process = json!({
        "entrypoint": ["/init"], "command": "serve", "args": ["${NOMAD_PORT_db}", 7], "work_dir": "/srv", "init": true,
        "interactive": true, "readonly_rootfs": true, "labels": [{"a/b": "${NOMAD_TASK_NAME}"}],
        "healthchecks": [{"disable": true}], "logging": [{"type": "fluentd", "config": [{"tag": "x"}]}],
        "cpu_hard_limit": true, "cpu_cfs_period": 50000, "cpuset_cpus": "0-1", "pids_limit": 64, "shm_size": 1024,
        "oom_score_adj": 5, "ulimit": [{"nofile": "1024:4096", "memlock": -1}],
    });
    let rest = json!({
        "cap_add": ["cap_net_raw"], "cap_drop": ["all"], "security_opt": ["no-new-privileges:true", "label=disable"],
        "group_add": ["video"], "sysctl": {"net.core.somaxconn": 512}, "pid_mode": "host", "ipc_mode": "shareable",
        "devices": [{"host_path": "/dev/fuse"}], "network_mode": "shop", "network_aliases": ["db"],
        "ipv4_address": "192.0.2.9", "hostname": "db", "dns_servers": ["192.0.2.53"], "extra_hosts": ["a b:::1"],
        "ports": ["http"], "port_map": [{"db": 5432}],
    });
    let more = json!({"User": "www", "Resources": {"CPU": 500, "MemoryMB": 64, "MemoryMaxMB": 128}});
    let ports = ["http", "db", "closed"].map(|label| json!({"Label": label}));
    let network = json!({"DynamicPorts": ports, "DNS": {"Searches": ["example.com"]}});
    let mut app = assignment(
        1,
        json!({"Tasks": [with(container("app", with(process, rest)), more)], "Networks": [network]}),
    );
    let translated = Port { address: "localhost".into(), ..port("db", 20002, 20002) };
    app.allocation.ports = vec![port("http", 20001, 80), translated, port("closed", 20003, 20003)];
    let gpu =
        AssignedDevice { task: "app".into(), name: "nvidia/gpu/T4".into(), id: "3".into(), share: 1000 };
    app.allocation.devices.push(gpu);
    let body = &created(&app).0[0];
    let endpoint = json!({"Aliases": ["db"], "IPAMConfig": {"IPv4Address": "192.0.2.9"}});
    let expected = json!({
        "Entrypoint": ["/init"], "Cmd": ["serve", "5432", "7"], "WorkingDir": "/srv", "OpenStdin": true, "User": "www",
        "Hostname": "db", "Healthcheck": {"Test": ["NONE"]}, "NetworkingConfig": {"EndpointsConfig": {"shop": endpoint}},
    });
    assert_fields(body, expected);
    assert_eq!(body["Labels"]["a/b"], "app");
    assert_has(&body["Env"].to_string(), "NVIDIA_VISIBLE_DEVICES=3");
    let [http, db] =
        [("127.0.0.1", "20001"), ("", "20002")].map(|(ip, port)| json!([{"HostIp": ip, "HostPort": port}]));
    let limits = json!({
        "Init": true, "ReadonlyRootfs": true, "LogConfig": {"Type": "fluentd", "Config": {"tag": "x"}},
        "CpuShares": 500, "CpuPeriod": 50000, "CpuQuota": 25000, "CpusetCpus": "0-1", "PidsLimit": 64, "ShmSize": 1024,
        "Memory": 128 << 20, "MemoryReservation": 64 << 20, "OomScoreAdj": 5, "Runtime": "nvidia",
        "Ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}, {"Name": "nofile", "Soft": 1024, "Hard": 4096}],
    });
    let rest = json!({
        "CapAdd": ["NET_RAW"], "CapDrop": ["ALL"], "SecurityOpt": ["no-new-privileges", "label=disable"],
        "GroupAdd": ["video"], "Sysctls": {"net.core.somaxconn": "512"}, "PidMode": "host", "IpcMode": "shareable",
        "Devices": [{"PathOnHost": "/dev/fuse", "PathInContainer": "/dev/fuse", "CgroupPermissions": "rwm"}],
        "NetworkMode": "shop", "Dns": ["192.0.2.53"], "DnsSearch": ["example.com"], "ExtraHosts": ["a:::1", "b:::1"],
        "PortBindings": {"80/tcp": http, "80/udp": http, "5432/tcp": db, "5432/udp": db},
    });
    assert_fields(&body["HostConfig"], with(limits, rest));
}

#[test]
fn mounts_lead_to_the_task_s_directories_the_machine_and_volumes() {
    let driver = json!({"driver_config": {"name": "local", "options": {"type": "nfs"}}, "no_copy": true});
    let config = json!({
        "volumes": ["local/a.conf:/etc/a.conf:ro", "${NOMAD_ALLOC_DIR}/data:/data", "/srv/../media:/media:rslave,Z", "x:/local"],
        "mount": [
            {"type": "tmpfs", "target": "/run", "tmpfs_options": {"size": 4096, "mode": 0o700}},
            {"type": "volume", "source": "db", "target": "/db", "volume_options": driver},
            {"target": "/scratch"},
        ],
    });
    let task =
        with(container("app", config), json!({"VolumeMounts": [{"Volume": "v", "Destination": "/v"}]}));
    let mut app =
        assignment(1, json!({"Tasks": [task], "Volumes": {"v": {"Source": "disk", "ReadOnly": true}}}));
    Arc::make_mut(&mut app.profile).volumes.insert("disk".into(), HostVolume::new("/mnt/disk"));
    let (bodies, fake) = created(&app);
    let binds = [
        "DIR/app/local/a.conf:/etc/a.conf:ro,z",
        "DIR/alloc/data:/data:rw,z",
        "/media:/media:rw,rslave,Z",
        "DIR/app/x:/local:rw,z",
        "db:/db:rw,nocopy",
        "/mnt/disk:/v:ro",
        "DIR/alloc:/alloc:rw,z",
        "DIR/app/secrets:/secrets:rw,z",
    ];
    assert_fields(
        &bodies[0]["HostConfig"],
        json!({"Binds": binds, "Tmpfs": {"/run": "rw,size=4096,mode=700"}}),
    );
    assert_eq!(bodies[0]["Volumes"], json!({"/scratch": {}}));
    let volume = json!({"Name": "db", "Driver": "local", "DriverOpts": {"type": "nfs"}});
    assert_eq!(fake.with(|state| state.volumes.clone()), [volume]);
}

#[test]
fn the_holder_of_a_bridge_has_the_ports_and_names_of_all_tasks() {
    let tasks = [
        container("a", json!({"extra_hosts": ["db:192.0.2.7"]})),
        container("b", json!({"dns_servers": ["192.0.2.53"]})),
    ];
    let network = json!({"Mode": "bridge", "Hostname": "web-${NOMAD_ALLOC_INDEX}", "DynamicPorts": [{"Label": "http", "To": 80}]});
    let mut app = assignment(1, json!({"Tasks": tasks, "Networks": [network]}));
    app.allocation.ports = vec![port("http", 20001, 80)];
    let (bodies, _) = created(&app);
    let [holder, tasks @ ..] = &bodies[..] else { panic!() };
    assert_fields(
        holder,
        json!({"Image": "localhost/box:pause", "Hostname": "web-0", "ExposedPorts": {"80/tcp": {}, "80/udp": {}}}),
    );
    assert_fields(&holder["HostConfig"], json!({"ExtraHosts": ["db:192.0.2.7"], "Dns": ["192.0.2.53"]}));
    assert_eq!(tasks.len(), 2);
    for task in tasks {
        let expected =
            json!({"NetworkMode": "container:0", "PortBindings": null, "Dns": null, "ExtraHosts": null});
        assert_fields(&task["HostConfig"], expected);
    }
}

#[test]
fn a_link_turns_no_mount_into_a_path_of_the_machine() {
    let (root, fake) = (Root::new(), Fake::new());
    let (allowed, secret) = (root.file("allowed"), root.file("secret"));
    [&allowed, &secret].into_iter().for_each(|it| fs::create_dir(it).unwrap());
    let trust = Trust { host_paths: vec![allowed.display().to_string()], ..Trust::default() };
    let mut host = Host::on(&root.path(), settings(&fake.socket, trust));
    let cases = [
        ("local/a/b", "app/local/a"),
        ("local/a", "app/local/a"),
        (".", "app/local"),
        ("../alloc/data", "alloc/data"),
    ];
    for (id, (source, replaced)) in cases.into_iter().enumerate() {
        let app =
            alone(id as u64, restarting(container("app", json!({"volumes": [format!("{source}:/x")]}))));
        host.run(&app);
        // The task does this, and then exits.
        let place = AllocationDir::new(&root.path(), &app).0.join(replaced);
        fs::remove_dir_all(&place).and_then(|()| symlink(&secret, &place)).unwrap();
        fake.exit(id, 1);
        assert_has(&host.end(&app).message, "its source is a symbolic link");
    }
    symlink(&secret, allowed.join("link")).unwrap();
    let app = alone(9, container("app", json!({"volumes": [format!("{}/link/new:/x", allowed.display())]})));
    assert_has(&host.failure(&app), "a link leads its source outside");
    assert_eq!(
        (fake.with(|state| state.containers.len()), layout::entries(&secret).unwrap().len()),
        (cases.len(), 0)
    );
}

#[test]
fn trust_is_checked_again_after_interpolation() {
    let (site, fake) = (Site::new(&[("A", "host"), ("B", "../../etc")]), Fake::new());
    let trust = Trust { host_paths: vec!["/srv/shop".into()], ..Trust::default() };
    let mut host = site.host_with(settings(&fake.socket, trust));
    let templates = ["A", "B"].map(|name| showing(name, json!({"Envvars": true})));
    for (id, (config, words)) in (1..).zip([
        (json!({"network_mode": "${C}"}), "trust.host_network"),
        (json!({"cap_add": ["${D}"]}), "trust.capabilities"),
        (json!({"pid_mode": "${A}"}), "pid_mode is not valid, or not allowed, with the values from"),
        (json!({"volumes": ["/srv/shop/${B}:/x"]}), "volumes is not valid, or not allowed"),
        (json!({"volumes": ["local/${B}:/x"]}), "volumes is not valid, or not allowed"),
    ]) {
        let more = json!({"Templates": templates, "Env": {"C": "host", "D": "sys_admin"}});
        let app = site.place(alone(id, with(container("app", config), more)));
        assert_eq!(host.local.runner.check(&app.job), []);
        assert_has(&host.failure(&app), words);
    }
    assert!(fake.with(|state| state.containers.is_empty()));
}

//! What is refused when a job is submitted. Nothing listens on these tests' socket.

use super::*;

fn problems(group: Value, trust: Trust) -> Vec<String> {
    let all = settings("/nowhere/engine.sock", trust).check(&assignment(1, group).job);
    all.iter().map(|it| it.to_string().replace("TaskGroups[0].", "")).collect()
}

fn only(config: Value) -> Value {
    json!({"Tasks": [container("app", config)]})
}

#[track_caller]
fn assert_refused(group: Value, trust: Trust, path: &str, words: &str) {
    let all = problems(group, trust);
    assert!(matches!(&all[..], [one] if one.contains(path) && one.contains(words)), "{all:?} for {path}");
}

#[test]
fn there_is_no_default_socket() {
    let problems = LocalSettings::default().check(&assignment(1, only(json!({}))).job);
    assert!(
        matches!(&problems[..], [one] if one.message.contains("the setting docker_socket")),
        "{problems:?}"
    );
    let root = Root::new();
    for wrong in ["unix:///run/engine.sock", "engine.sock", &"/long".repeat(30)] {
        let error = Local::new(root.path(), settings(wrong, Trust::default())).unwrap_err();
        assert_has(&error.to_string(), "docker_socket must be the absolute path");
    }
}

#[test]
fn what_reaches_into_the_machine_needs_the_host_s_trust() {
    let volume = |options| json!({"mount": [{"source": "db", "target": "/db", "volume_options": options}]});
    let some =
        Trust { host_paths: vec!["/dev".into(), "/var/lib/docker/volumes/db".into()], ..Trust::default() };
    for (config, setting) in [
        (json!({"privileged": true}), "privileged"),
        (json!({"pid_mode": "host"}), "privileged"),
        (json!({"ipc_mode": "host"}), "privileged"),
        (json!({"userns_mode": "host"}), "privileged"),
        (json!({"cgroupns": "host"}), "privileged"),
        (json!({"runtime": "nvidia"}), "privileged"),
        (json!({"security_opt": ["seccomp=unconfined"]}), "privileged"),
        (json!({"sysctl": {"net.core.somaxconn": "1"}}), "privileged"),
        (json!({"ulimit": {"rtprio": "99"}}), "privileged"),
        (json!({"devices": [{"host_path": "/dev/fuse"}]}), "privileged"),
        (json!({"logging": {"type": "fluentd"}}), "privileged"),
        (json!({"logging": {"config": {"path": "/etc/passwd"}}}), "privileged"),
        (volume(json!({"driver_config": {"options": {"o": "bind", "device": "/"}}})), "privileged"),
        (json!({"volumes": ["local:/x:rshared"]}), "privileged"),
        (json!({"cap_add": ["net_admin"]}), "capabilities"),
        (json!({"network_mode": "host"}), "host_network"),
        (json!({"network_mode": "shop"}), "host_network"),
        (json!({"uts_mode": "host"}), "host_network"),
        (json!({"volumes": ["/dev/../etc:/x"]}), "host_paths"),
        (json!({"volumes": ["/local/a:/x"]}), "host_paths"),
        (json!({"volumes": ["/srv/${NOMAD_JOB_NAME}:/x"]}), "host_paths"),
        (json!({"volumes": ["other:/x"], "volume_driver": "local"}), "host_paths"),
        (json!({"mounts": [{"type": "bind", "source": "/etc", "target": "/x"}]}), "host_paths"),
    ] {
        assert_refused(only(config.clone()), some.clone(), "Tasks[0].Config.", &format!("trust.{setting}"));
        assert_eq!(problems(only(config), Trust::all()), [""; 0]);
    }
    assert_eq!(problems(only(volume(json!({}))), some), [""; 0]);
}

#[test]
fn what_cannot_be_honoured_is_named_with_its_path() {
    for (config, key, words) in [
        (json!({"image": ""}), "image", "needs an image"),
        (json!({"image": "a b"}), "image", "not the name of an image"),
        (json!({"imag": "a"}), "imag", "the config key"),
        (json!({"load": "a.tar"}), "load", "from a registry"),
        (json!({"image_pull_timeout": "soon"}), "image_pull_timeout", "a time"),
        (json!({"auth": {"helper": "x"}}), "auth[0].helper", "the config key"),
        (json!({"labels": {"fleetcore.root": "/"}}), "labels", "the executor's own"),
        (json!({"network_mode": "container:other"}), "network_mode", "does not support"),
        (json!({"pid_mode": "container:other"}), "pid_mode", "does not support"),
        (json!({"network_aliases": ["a"]}), "network_aliases", "needs a network_mode"),
        (json!({"ports": ["http"]}), "ports", "no port"),
        (json!({"ulimit": {"nofile": "2:1"}}), "ulimit", "SOFT:HARD"),
        (json!({"volumes": ["../other/local:/x"]}), "volumes", "leads outside"),
        (json!({"volumes": ["a:/x", "b:/x/"]}), "volumes", "two things"),
        (json!({"mount": {"type": "tmpfs", "target": "/x,source=/"}}), "mount[0].source", "comma"),
    ] {
        assert_refused(only(config), Trust::all(), &format!("Tasks[0].Config.{key}"), words);
    }
    let bridge = |tasks: Value| json!({"Tasks": tasks, "Networks": [{"Mode": "bridge"}]});
    let named = |name| container(name, json!({"hostname": name}));
    let inside = json!({"Services": [{"PortLabel": "6379", "AddressMode": "driver"}]});
    let check = json!({"Type": "tcp", "PortLabel": "6379", "AddressMode": "driver"});
    for (group, path, words) in [
        (
            with(only(json!({})), json!({"Services": [{"Checks": [check]}]})),
            "Checks[0].AddressMode",
            "not opened",
        ),
        (bridge(json!([named("a"), shell("b", "true")])), "Networks[0].Mode", "no container"),
        (bridge(json!([named("a"), named("b")])), "Tasks[1].Config", "two host names"),
        (
            bridge(json!([container("a", json!({"network_mode": "host"}))])),
            "Config.network_mode",
            "in a group whose",
        ),
        (with(only(json!({})), inside), "Services[0].AddressMode", "not opened on the machine"),
    ] {
        assert_refused(group, Trust::all(), path, words);
    }
}

#[test]
fn a_shared_path_is_mounted_only_while_no_other_task_can_replace_it() {
    let group = |lifecycle: Value| {
        let other = with(container("other", json!({})), json!({"Lifecycle": lifecycle}));
        json!({"Tasks": [container("app", json!({"volumes": ["../alloc/data:/data", "../alloc:/all"]})), other]})
    };
    for beside in [json!(null), json!({"Hook": "poststart"}), json!({"Hook": "prestart", "Sidecar": true})] {
        assert_refused(
            group(beside.clone()),
            Trust::default(),
            "Tasks[0].Config.volumes",
            "\"other\" could replace",
        );
        assert_eq!(problems(group(beside), Trust::all()), [""; 0]);
    }
    for apart in ["prestart", "poststop"] {
        assert_eq!(problems(group(json!({"Hook": apart})), Trust::default()), [""; 0]);
    }
}

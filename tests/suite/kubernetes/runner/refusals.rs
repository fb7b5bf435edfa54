//! What is refused before any cluster is asked.

use std::net::TcpListener;

use fleetcore::config::Config;
use fleetcore::{Engine, EventKind, Interest, Topic};
use serde_json::{Value, json};

use super::rig::{read, site, task, typed};
use crate::kubernetes::plane::PATIENCE;
use crate::world::refusal;

/// An engine whose cluster is a socket that never answers.
fn open(runner: Value) -> fleetcore::Result<(Engine, TcpListener)> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "it", "user": {}}],
    });
    let cluster = json!({"access": {"kubeconfig_text": kubeconfig.to_string()}, "runner": runner});
    let config = json!({"runner": "kubernetes", "kubernetes": cluster});
    Ok((config.to_string().parse::<Config>()?.builder()?.open()?, listener))
}

#[test]
fn what_no_pod_can_honour_is_refused_by_name_and_place() {
    let (engine, _cluster) = open(json!({})).unwrap();
    let check = |body: &str| {
        format!(
            "service {{\n name = \"s\"\n port = \"80\"\n check {{\n interval = \"1s\"\n timeout = \"1s\"\n {body}\n }}\n }}"
        )
    };
    let http = |more: &str| check(&format!("type = \"http\"\n path = \"/\"\n {more}"));
    let second = "task \"u\" {\n driver = \"docker\"\n config {\n image = \"i\"\n ports = [\"b\"]\n }\n }";
    let clash = format!("network {{\n port \"a\" {{ to = 80 }}\n port \"b\" {{ to = 80 }}\n }}\n {second}");
    let by_id = "resources {\n device \"gpu\" {\n constraint {\n attribute = \"${device.ids}\"\n value = \"0\"\n }\n }\n }";
    // In the group, in its task, in the task's config; and the words.
    let cases: &[[&str; 4]] = &[
        ["task \"u\" { driver = \"raw_exec\" }", "", "", "the driver \"raw_exec\""],
        ["task \"u\" { driver = \"docker\" }", "", "", "docker needs an image"],
        ["volume \"v\" { source = \"v\" }", "", "", "the volume block"],
        ["ephemeral_disk { sticky = true }", "", "", "ephemeral_disk"],
        ["network { mode = \"cni/x\" }", "", "", "the network mode \"cni/x\""],
        ["network { hostname = \"A B\" }", "", "", "\"A B\" is not a valid name"],
        ["network {\n dns { servers = [\"192.0.2.1\"] }\n }", "", "", "the dns block"],
        [&clash, "", "ports = [\"a\"]", "the port 80 in both"],
        ["", "vault {}", "", "the vault block"],
        ["", "identity { name = \"aws\" }", "", "the identity block"],
        ["", "user = \"root\"", "", "the user \"root\""],
        ["", "kill_signal = \"SIGINT\"", "", "the kill_signal \"SIGINT\""],
        ["", "logs { max_files = 3 }", "", "max_files"],
        ["", "logs { disabled = true }", "", "disabled logs"],
        ["disconnect { stop_on_client_after = \"1m\" }", "", "", "stop_on_client_after"],
        ["", "resources {\n device \"gpu\" { share = 500 }\n }", "", "a share of a device"],
        ["", by_id, "", "choosing devices by id"],
        [
            "",
            "env { NVIDIA_VISIBLE_DEVICES = \"all\" }\n resources {\n device \"gpu\" {}\n }",
            "",
            "plugin sets it",
        ],
        [second, "lifecycle { hook = \"poststop\" }", "", "once at poststop"],
        ["", "", "privileged = true", "the config key \"privileged\""],
        ["", "", "cap_drop = [\"chown\", \"nonsense\"]", "\"nonsense\" is no Linux capability"],
        ["", "", "args = \"-v\"", "args must be a list of strings"],
        ["", "", "ports = [\"none\"]", "the group has no port \"none\""],
        ["", "service {\n name = \"a,b=c\"\n port = \"80\"\n }", "", "\"a,b=c\" is not a valid service name"],
        ["", "service {\n name = \"s-${attr.zone}\"\n port = \"80\"\n }", "", "is not a valid service name"],
        [&http(""), "service {\n name = \"s\"\n port = \"81\"\n }", "", "two ports for the service \"s\""],
        [
            &http(""),
            &check("type = \"tcp\""),
            "",
            "the check \"s#2\": each task that keeps running can take one",
        ],
        ["", &http("method = \"POST\""), "", "the method \"POST\""],
        ["", &http("protocol = \"https\""), "", "set tls_skip_verify"],
        ["", &http("header { X = [\"a\\r\\nb\"] }"), "", "one line of text"],
    ];
    for [group, task, config, words] in cases {
        let task = format!(
            "task \"t\" {{\n driver = \"docker\"\n {task}\n config {{\n image = \"i\"\n {config}\n }}\n }}"
        );
        let job = read(&format!("job \"j\" {{\n group \"g\" {{\n {task}\n {group}\n }}\n }}"));
        let Err(fleetcore::Error::Document(problems)) = engine.jobs().submit(job) else {
            panic!("no refusal for {words}")
        };
        let problem = problems.iter().find(|it| it.message.contains(words));
        assert!(problem.is_some_and(|it| it.position.as_ref().unwrap().line > 2), "{words}: {problems}");
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (runner, words) in [
        (json!({"node_selector": {"a": "b,c=d"}}), "in node_selector, \"b,c=d\" is not a valid label value"),
        (json!({"tolerations": ["gpu:NoSchedule"]}), "in tolerations, \"gpu:NoSchedule\" is not a valid key"),
        (json!({"stuck_timeout_ms": 0}), "stuck_timeout_ms must be at least 1000"),
        (json!({"nodes": {}}), "kubernetes.runner.nodes: unknown field"),
    ] {
        let message = refusal(open(runner));
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(r#"{"runner": "kubernetes"}"#.parse::<Config>()).contains("needs kubernetes.access"));
    let section = json!({"access": {"in_cluster": {}}, "runner": {"host_ports": false}});
    let forgetful = json!({"cluster": "kubernetes", "kubernetes": section}).to_string();
    assert!(refusal(forgetful.parse::<Config>()).contains("kubernetes.runner is unused"));
}

#[test]
fn a_cluster_that_cannot_be_reached_is_a_notice() {
    let (engine, cluster) = open(json!({})).unwrap();
    let notices = engine.subscribe(Interest::topics([Topic::Notices])).unwrap();
    drop(cluster.accept());
    let kind = notices.next(PATIENCE).unwrap().kind;
    assert!(
        matches!(&kind, EventKind::Notice(it) if it.message.starts_with("cannot watch the cluster")),
        "{kind:?}"
    );
}

#[test]
fn meta_that_fits_a_pod_once_but_not_for_each_task_is_refused() {
    let (engine, _cluster) = open(json!({})).unwrap();
    let mut job = site("web:1");
    job.meta.extend((0..20).map(|number| (format!("K{number}"), "x".repeat(30_000))));
    engine.jobs().dry_run(job.clone()).unwrap();
    let mut second = job.groups[0].tasks[0].clone();
    (second.name, second.config) = ("second".into(), [("image".into(), json!("web:1"))].into());
    job.groups[0].tasks.push(second);
    assert!(refusal(engine.jobs().dry_run(job)).contains("is over 1 MiB"));
}

#[test]
fn a_job_that_finishes_has_no_poststart_sidecar() {
    let (engine, _cluster) = open(json!({})).unwrap();
    let late = "lifecycle {\n hook = \"poststart\"\n sidecar = true\n }";
    let tasks = task("work", "exit 0", "") + &task("beside", "serve", late);
    assert!(refusal(engine.jobs().submit(typed("batch", "", &tasks))).contains("a poststart sidecar"));
}

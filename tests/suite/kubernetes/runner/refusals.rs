//! What is refused before any cluster is asked.

use std::net::TcpListener;

use fleetcore::config::Config;
use fleetcore::providers::KubernetesRunnerSettings;
use fleetcore::{Engine, EventKind, Interest, Job, Topic, Trust};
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

/// A job with these in its group, in its task and in the task's config.
fn job(group: &str, task: &str, config: &str) -> Job {
    let task = format!(
        "task \"t\" {{\n driver = \"docker\"\n {task}\n config {{\n image = \"i\"\n {config}\n }}\n }}"
    );
    read(&format!("job \"j\" {{\n group \"g\" {{\n {task}\n {group}\n }}\n }}"))
}

#[test]
fn what_no_pod_can_honour_is_refused_by_name_and_place() {
    let (engine, _cluster) = open(json!({"trust": Trust::all()})).unwrap();
    let check = |body: &str| {
        format!(
            "service {{\n name = \"s\"\n port = \"80\"\n check {{\n interval = \"1s\"\n timeout = \"1s\"\n {body}\n }}\n }}"
        )
    };
    let http = |more: &str| check(&format!("type = \"http\"\n path = \"/\"\n {more}"));
    let script = check("type = \"script\"\n command = \"true\"");
    let second = "task \"u\" {\n driver = \"docker\"\n config {\n image = \"i\"\n ports = [\"b\"]\n }\n }";
    let clash = format!("network {{\n port \"a\" {{ to = 80 }}\n port \"b\" {{ to = 80 }}\n }}\n {second}");
    let by_id = "resources {\n device \"gpu\" {\n constraint {\n attribute = \"${device.ids}\"\n value = \"0\"\n }\n }\n }";
    let csi = |more: &str| format!("volume \"v\" {{\n source = \"v\"\n type = \"csi\"\n {more}\n }}\n");
    // In the group, in its task, in the task's config; and the words.
    let cases: &[[&str; 4]] = &[
        ["task \"u\" { driver = \"raw_exec\" }", "", "", "the driver \"raw_exec\""],
        ["task \"u\" { driver = \"docker\" }", "", "", "docker needs an image"],
        [&csi("attachment_mode = \"block-device\""), "", "", "any attachment_mode but"],
        [&csi("mount_options { mount_flags = [\"noatime\"] }"), "", "", "the claim's StorageClass"],
        [&csi("access_mode = \"any\""), "", "", "the access_mode \"any\""],
        [&(csi("access_mode = \"single-node-writer\"") + "update { canary = 1 }"), "", "", "for one writer"],
        ["ephemeral_disk { sticky = true }\n update { canary = 1 }", "", "", "two allocations would write"],
        ["network { mode = \"cni/x\" }", "", "", "the network mode \"cni/x\""],
        ["network { hostname = \"A B\" }", "", "", "\"a b\" is not a valid name"],
        ["network {\n dns { servers = [\"dns.test\"] }\n }", "", "", "\"dns.test\" is no IP address"],
        ["network { hostname = \"a\" }", "", "hostname = \"b\"", "two values of Hostname in a group"],
        [&clash, "", "ports = [\"a\"]", "the port 80 in both"],
        ["", "vault {}", "", "a Vault token"],
        [
            "restart { render_templates = true }",
            "template {\n data = \"a\"\n destination = \"local/a\"\n once = true\n }",
            "",
            "render_templates with",
        ],
        ["", "identity { name = \"aws\" }", "", "the identity block"],
        ["", "user = \"postgres\"", "", "the user \"postgres\""],
        ["", "kill_signal = \"SIGNONE\"", "", "\"SIGNONE\" is no signal"],
        ["", "kill_signal = \"SIGINT\"", "init = true", "a kill_signal in a group with init"],
        ["", "", "logging { type = \"fluentd\" }", "the logging driver \"fluentd\""],
        ["", "", "logging {\n config { max-size = \"0\" }\n }", "max-size a size"],
        [
            "",
            "",
            "logging {\n type = \"syslog\"\n config { syslog-address = \"udp://a\" }\n }",
            "\"syslog-address\"",
        ],
        ["", "", "logging {\n type = \"journald\"\n config { tag = \"{{.Name}}\" }\n }", "template language"],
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
        [second, "lifecycle { hook = \"poststart\" }", "", "once at poststart in a service"],
        ["", "", "nonsense = true", "the config key \"nonsense\""],
        ["", "", "ulimit { nofile = \"9\" }", "its container runtime's limits"],
        ["", "", "image_pull_timeout = \"soon\"", "must be a time"],
        ["", "", "network_mode = \"weave\"", "the network_mode \"weave\""],
        ["", "", "network_mode = \"host\"\n hostname = \"a\"", "a hostname on the machine's network"],
        [
            "",
            "",
            "network_mode = \"host\"\n sysctl = { \"net.core.somaxconn\" = 1 }",
            "shares with its machine",
        ],
        ["", "", "sysctl = { \"vm.swappiness\" = 1 }", "of which a pod has no own"],
        ["", "", "extra_hosts = [\"db\"]", "the form NAME:ADDRESS"],
        ["", "", "port_map { a = 70000 }", "from 1 to 65535"],
        ["", "", "volumes = [\"/data\"]", "the form SOURCE:TARGET"],
        ["", "", "volumes = [\"../other/local:/a\"]", "leads outside the task's directories"],
        ["", "", "volumes = [\"${NOMAD_ALLOC_DIR}/../x:/a\"]", "leads outside the task's directories"],
        ["", "", "volumes = [\"${NONE}/a:/a\"]", "a reference to nothing"],
        ["", "", "volumes = [\"a:/a\", \"b:/a/\"]", "two things are mounted at \"/a\""],
        ["", "", "mount {\n target = \"/a\"\n source = \"../b\"\n }", "no name for a volume"],
        ["", "", "mount {\n target = \"/a\"\n read_only = true\n }", "the config key \"read_only\""],
        ["", "", "cap_drop = [\"chown\", \"nonsense\"]", "\"nonsense\" is no Linux capability"],
        ["", "", "args = \"-v\"", "args must be a list of strings"],
        ["", "", "ports = [\"none\"]", "the group has no port \"none\""],
        [
            "",
            &(script.clone() + "\n" + &script),
            "",
            "the script check \"s#2\": each task that keeps running can take one",
        ],
        ["", &http("method = \"POST\""), "", "the method \"POST\""],
        ["", &http("protocol = \"https\""), "", "set tls_skip_verify"],
        ["", &http("header { X = [\"a\\r\\nb\"] }"), "", "one line of text"],
    ];
    for [group, task, config, words] in cases {
        let job = job(group, task, config);
        let Err(fleetcore::Error::Document(problems)) = engine.jobs().submit(job) else {
            panic!("no refusal for {words}")
        };
        let problem = problems.iter().find(|it| it.message.contains(words));
        assert!(problem.is_some_and(|it| it.position.as_ref().unwrap().line > 2), "{words}: {problems}");
    }
}

#[test]
fn what_reaches_into_the_machine_needs_the_one_setting_that_its_refusal_names() {
    let elsewhere = "service {\n address = \"db.test\"\n port = \"80\"\n \
        check {\n type = \"tcp\"\n interval = \"1s\"\n timeout = \"1s\"\n }\n }";
    let paths = |path: &str| json!({"host_paths": [path]});
    let (network, privileged) = (json!({"host_network": true}), json!({"privileged": true}));
    for (group, config, trust) in [
        ("", r#"volumes = ["/srv/a:/a:ro"]"#, &paths("/srv")),
        ("", r#"volumes = ["/local/a:/a"]"#, &paths("/local")),
        ("", r#"volumes = ["${meta.disks}/a:/a"]"#, &paths("/srv")),
        ("", r#"mounts = [{ type = "bind", source = "/srv/${meta.a}", target = "/a" }]"#, &paths("/srv/a")),
        ("", r#"mounts = [{ source = "named", target = "/a" }]"#, &paths("/var/lib/fleetcore")),
        ("", "volumes = [\"named:/a\"]\n volume_driver = \"local\"", &paths("/var/lib/fleetcore")),
        ("ephemeral_disk { sticky = true }", "", &paths("/var/lib/fleetcore")),
        ("", "logging {\n config { max-size = \"1m\" }\n }", &paths("/var/log/pods")),
        (
            "",
            r#"logging { type = "journald" }"#,
            &json!({"host_paths": ["/var/log/pods", "/run/systemd/journal"]}),
        ),
        ("", r#"hostname = "a.test""#, &privileged),
        ("", r#"network_mode = "host""#, &network),
        (elsewhere, "", &network),
        ("", r#"cap_add = ["NET_ADMIN"]"#, &json!({"capabilities": ["cap_net_admin"]})),
        ("", "privileged = true", &privileged),
        ("", r#"pid_mode = "host""#, &privileged),
        ("", r#"ipc_mode = "host""#, &privileged),
        ("", r#"runtime = "nvidia""#, &privileged),
        ("", r#"security_opt = ["seccomp=unconfined"]"#, &privileged),
        ("", r#"security_opt = ["label=disable"]"#, &privileged),
        ("", r#"sysctl = { "net.core.somaxconn" = 1 }"#, &privileged),
    ] {
        let setting = trust.as_object().unwrap().keys().next().unwrap();
        let mut all_but = json!(Trust::all());
        all_but.as_object_mut().unwrap().remove(setting);
        let check = |trust: &Value| {
            let settings: KubernetesRunnerSettings = serde_json::from_value(json!({"trust": trust})).unwrap();
            Vec::from_iter(settings.check(&job(group, "", config)).into_iter().map(|it| it.message))
        };
        assert_eq!(check(trust), [""; 0]);
        let refusals = check(&all_but);
        assert!(
            matches!(&refusals[..], [it] if it.contains(&format!("trust.{setting}"))),
            "{config}: {refusals:?}"
        );
    }
    let few = KubernetesRunnerSettings::default().check(&job("", "logs { max_files = 2 }", ""));
    assert!(
        matches!(&few[..], [it] if it.path.ends_with("LogConfig") && it.message.contains("trust.host_paths"))
    );
    let settings: KubernetesRunnerSettings = serde_json::from_value(json!({"trust": paths("/a")})).unwrap();
    assert!(settings.check(&job("", "", r#"volumes = ["/a:/a:Z"]"#))[0].message.contains("trust.privileged"));
    let harmless = r#"volumes = ["local/a:/a", "${NOMAD_TASK_DIR}/b:/b", "c/${meta.c}:/c"]
        mounts = [{ type = "tmpfs", target = "/d" }, { target = "/e" }]
        privileged = false
        security_opt = ["no-new-privileges:true"]
        sysctl = { "net.ipv4.ip_unprivileged_port_start" = 0 }"#;
    let mount = "volume_mount {\n volume = \"v\"\n destination = \"/v\"\n }";
    let job = job("volume \"v\" { source = \"v\" }", mount, harmless);
    assert_eq!(KubernetesRunnerSettings::default().check(&job), []);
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

#[test]
fn a_vault_block_as_files_have_it_may_serve_templates() {
    let template = "template {\n destination = \"secrets/a\"\n data = \"{{ secret `a` }}\"\n }";
    let check = |more: &str| KubernetesRunnerSettings::default().check(&job("vault {}", template, more));
    assert_eq!(check(""), []);
    assert!(check("args = [\"${VAULT_TOKEN}\"]")[0].message.contains("a Vault token"));
}

#[test]
fn a_vault_block_that_asks_for_its_token_is_refused_though_nomads_json_spells_that_out() {
    let template = "template {\n destination = \"secrets/a\"\n data = \"{{ secret `a` }}\"\n }";
    let check = |job: &Job| KubernetesRunnerSettings::default().check(job);
    for (keys, refused) in [
        ("env = true", Some("Vault.Env")),
        ("disable_file = false", Some("Vault.DisableFile")),
        ("change_mode = \"restart\"", Some("Vault.ChangeMode")),
        ("change_mode = \"signal\"\n change_signal = \"SIGHUP\"", Some("Vault")),
        ("env = false\n change_mode = \"noop\"\n role = \"a\"", None),
    ] {
        let problems = check(&job(&format!("vault {{\n {keys}\n }}"), template, ""));
        let paths =
            Vec::from_iter(problems.iter().filter_map(|it| it.path.strip_prefix("TaskGroups[0].Tasks[0].")));
        assert_eq!(paths, refused.as_slice(), "{keys}");
    }
    let in_json = |vault: Value| {
        let template = json!({"DestPath": "secrets/a", "EmbeddedTmpl": "{{ secret `a` }}"});
        let task = json!({"Name": "t", "Driver": "docker", "Config": {"image": "i"}, "Vault": vault, "Templates": [template]});
        check(&read(&json!({"Job": {"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]}}).to_string()))
            .len()
    };
    assert_eq!(in_json(json!({"Env": true, "DisableFile": false, "ChangeMode": "restart"})), 0);
    assert_eq!(in_json(json!({"Env": true})), 1);
}

#[test]
fn a_service_that_asks_for_its_pods_address_needs_a_port_that_leads_there() {
    for (port, to, config, is_accepted) in [
        ("http", "to = 80", "ports = [\"http\"]", true),
        ("80", "to = 80", "ports = [\"http\"]", true),
        ("http", "", "port_map { http = 80 }", true),
        ("81", "", "network_mode = \"host\"", true),
        ("http", "to = 80", "", false),
        ("81", "to = 80", "ports = [\"http\"]", false),
        ("80", "", "port_map { http = 80 }", false),
    ] {
        let network = format!("network {{\n port \"http\" {{ {to} }}\n }}");
        let service = format!("service {{\n port = \"{port}\"\n address_mode = \"driver\"\n }}");
        let mut settings = KubernetesRunnerSettings::default();
        settings.trust = Trust::all();
        let paths =
            Vec::from_iter(settings.check(&job(&network, &service, config)).into_iter().map(|it| it.path));
        let refused = (!is_accepted).then_some("TaskGroups[0].Tasks[0].Services[0].AddressMode");
        assert_eq!(paths, refused.as_slice(), "{port} {to} {config}");
    }
}

#[test]
fn an_identity_is_refused_if_its_task_wants_more_than_the_service_accounts_token() {
    for (keys, argument, refused) in [
        ("env = true\n file = true", "serve", None),
        ("env = true", "${NOMAD_TOKEN}", Some("Env")),
        ("env = true", "${NOMAD_SECRETS_DIR}/api.sock", Some("Env")),
        ("file = true", "${NOMAD_SECRETS_DIR}/nomad_token", Some("File")),
        ("file = true\n aud = [\"vault.io\"]", "serve", Some("Audience")),
        ("file = true\n ttl = \"1h\"", "serve", Some("TTL")),
    ] {
        let job = job("", &format!("identity {{\n {keys}\n }}"), &format!("args = [\"{argument}\"]"));
        let problems = KubernetesRunnerSettings::default().check(&job);
        let paths = problems.iter().map(|it| it.path.trim_start_matches("TaskGroups[0].Tasks[0].Identity."));
        assert_eq!(Vec::from_iter(paths), refused.as_slice(), "{keys} {argument}");
        assert_eq!(job.warnings().iter().any(|it| it.message.contains("NOMAD_TOKEN")), keys.contains("env"));
    }
}

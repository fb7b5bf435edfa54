use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::node::{Node, PodUsage};
use super::*;
use crate::model::{AllocationId, Assignment, Capacity, JobId, Timestamp};

#[test]
fn any_text_gives_a_valid_name_that_no_other_text_gives() {
    let long = "x".repeat(300);
    let texts = ["web", "Web", "web_", "-", "é", "9", "a,b=c", "$(X)", "../..", &long, &long[1..]];
    let scope = Scope::default().for_fleet("a fleet/with spaces");
    let pod = |text: &&str| {
        let job = JobId::new("default", *text);
        scope.pod_name(&Allocation {
            id: AllocationId(u64::MAX),
            job,
            group: (*text).into(),
            ..Allocation::default()
        })
    };
    assert_eq!(Rule::LabelValue.check(&scope.fleet), Ok(()));
    for name in texts.iter().map(pod) {
        assert_eq!(Rule::Label.check(&name), Ok(()));
    }
    let makers = [
        (Rule::Label, container_name as fn(&str) -> String),
        (Rule::LabelValue, label_value),
        (Rule::Port, service::port_name),
    ];
    for (rule, make) in makers {
        let names = std::collections::BTreeSet::from(texts.map(make));
        assert_eq!(names.len(), texts.len(), "{names:?}");
        for name in names.iter() {
            assert_eq!(rule.check(name), Ok(()));
        }
    }
}

#[test]
fn a_pods_name_is_stable_and_tells_apart_fleets_and_the_lives_of_a_store() {
    let name = |fleet, placed| {
        let (job, created_at) = (JobId::new("default", "shop"), Timestamp::from_unix_nanos(placed));
        let allocation =
            Allocation { id: AllocationId(7), job, group: "web".into(), created_at, ..Allocation::default() };
        Scope::default().for_fleet(fleet).pod_name(&allocation)
    };
    // Pods are adopted by name, so a change here would lose them all at an upgrade.
    assert_eq!(name("ours", 1), "shop-web-7-b99d4acc");
    assert!(name("ours", 1) != name("ours", 2) && name("ours", 1) != name("theirs", 1));
}

#[test]
fn a_pod_takes_what_the_clusters_scheduler_counts() {
    let asks = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": "1M"}}});
    let mut sidecar = asks("0.1");
    sidecar["restartPolicy"] = json!("Always");
    let takes = |init: &str, phase: &str| {
        let spec = json!({
            "nodeName": "a",
            "overhead": {"cpu": "7m"},
            "initContainers": [sidecar, asks(init)],
            "containers": [asks("300m"), asks("1.1")],
        });
        PodUsage::of(&json!({"spec": spec, "status": {"phase": phase}})).map(|(_, it)| it.takes)
    };
    assert_eq!(takes("1", "Running"), Some(Capacity::new(1507, 3, 0)));
    assert_eq!(takes("2", "Pending"), Some(Capacity::new(2107, 3, 0)));
    assert_eq!(takes("2", "Succeeded"), None);
}

#[test]
fn only_a_taint_that_binds_and_is_not_tolerated_bars_a_node() {
    let scope = Scope {
        tolerations: ["any", "team=a"].map(|it| Toleration::read(it).unwrap()).into(),
        ..Scope::default()
    };
    for (key, value, effect, is_barred) in [
        ("any", "x", "NoExecute", false),
        ("team", "a", "NoSchedule", false),
        ("team", "b", "NoSchedule", true),
        ("other", "", "PreferNoSchedule", false),
        ("other", "", "NoExecute", true),
    ] {
        let node = json!({"spec": {"taints": [{"key": key, "value": value, "effect": effect}]}});
        assert_eq!(Node::read(&node, &scope).is_barred, is_barred, "{node}");
    }
}

#[test]
fn extended_resources_are_devices_within_a_machines_limit() {
    let labels = json!({"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.memory": "15360"});
    let allocatable = json!({
        "cpu": "4", "hugepages-2Mi": "2Mi", "kubernetes.io/own": "1", "amd.com/gpu": "0",
        "nvidia.com/gpu": "3", "kubevirt.io/kvm": "1k", "rdma/hca": "1k",
    });
    let node = json!({"metadata": {"labels": labels}, "status": {"allocatable": allocatable}});
    let mut profile = Node::read(&node, &Scope::default()).profile;
    assert!(profile.check(&"m1".into()).is_ok());
    let offers = Vec::from_iter(profile.devices.iter().map(|it| (it.name.as_str(), it.ids.len())));
    assert_eq!(offers, [("nvidia/gpu/Tesla-T4", 3), ("kubevirt.io/kvm", 510), ("rdma/hca", 511)]);
    assert_eq!(profile.devices[0].attributes["memory"], "15360 MiB");

    let asks = |count: &str| json!({"resources": {"requests": {"nvidia.com/gpu": count}}});
    let spec = json!({"nodeName": "a", "initContainers": [asks("1")], "containers": [asks("1"), asks("1")]});
    let taken = PodUsage::of(&json!({"spec": spec})).unwrap().1.devices;
    device::withhold(&mut profile.devices, &taken, |id| id.ends_with("#2"));
    assert_eq!(profile.devices[0].ids, ["nvidia.com/gpu#2"]);
}

#[test]
fn what_an_earlier_release_accepted_is_refused_only_at_submission() {
    let task =
        json!({"Name": "app", "Driver": "docker", "Config": {"image": "i"}, "LogConfig": {"Disabled": true}});
    let group = json!({"Tasks": [task], "Disconnect": {"StopOnClientAfter": 1}});
    let mut job = crate::model::Job::new("shop", [serde_json::from_value(group).unwrap()]);
    job.extra.insert("Vault".into(), json!({}));
    assert_eq!(
        Vec::from_iter(Scope::default().problems(&job).into_iter().map(|it| it.path)),
        ["Vault", "TaskGroups[0].Disconnect.StopOnClientAfter", "TaskGroups[0].Tasks[0].LogConfig.Disabled"]
    );
    let allocation = Allocation { group: job.groups[0].name.clone(), ..Allocation::default() };
    let stored = Assignment { allocation, job: job.into(), profile: Default::default(), instance: None };
    assert!(Scope::default().pod(&stored).is_ok());
}

/// An allocation whose one task has this config, on a machine with the meta `dir`.
fn running(config: Value, dir: &str) -> Assignment {
    let template = json!({"DestPath": "secrets/env", "EmbeddedTmpl": "A=1", "Envvars": true});
    let task = json!({"Name": "app", "Driver": "docker", "Config": config, "Templates": [template]});
    let job = crate::model::Job::new("shop", [serde_json::from_value(json!({"Tasks": [task]})).unwrap()]);
    let allocation = Allocation { group: job.groups[0].name.clone(), ..Allocation::default() };
    let profile = crate::model::Profile { meta: [("dir".into(), dir.into())].into(), ..Default::default() };
    Assignment { allocation, job: job.into(), profile: profile.into(), instance: None }
}

fn trusting_srv() -> Scope {
    Scope { trust: Trust { host_paths: vec!["/srv".into()], ..Trust::default() }, ..Scope::default() }
}

#[test]
fn what_the_machine_puts_into_a_path_or_a_mode_needs_trust_too() {
    let (scope, nothing) = (trusting_srv(), BTreeMap::new());
    for (key, value, allowed, refused) in [
        ("volumes", json!(["${meta.dir}/a:/a"]), "/srv", "/etc"),
        ("volumes", json!(["/srv/${meta.dir}:/a"]), "a/../b", "../etc"),
        ("network_mode", json!("${meta.dir}"), "bridge", "host"),
        ("security_opt", json!(["${meta.dir}"]), "no-new-privileges", "seccomp=unconfined"),
    ] {
        let on = |dir| running(json!({"image": "i", key: value}), dir);
        assert_eq!(scope.problems(&on("").job), []);
        assert!(scope.pod_with(&on(allowed), &nothing).is_ok(), "{allowed}");
        let problems = scope.pod_with(&on(refused), &nothing).unwrap_err();
        assert!(problems[0].message.contains("setting trust."), "{problems:?}");
    }
}

#[test]
fn a_templates_variables_fill_the_config_and_stay_out_of_messages() {
    let config = json!({
        "image": "${IMAGE}:1",
        "args": ["${KEY}"],
        "volumes": ["${DIR}:/a"],
        "auth": [{"username": "me", "password": "${KEY}"}],
    });
    let (scope, assignment) = (trusting_srv(), running(config, ""));
    let rendered = |image: &str, dir: &str| {
        let variables = [("IMAGE", image), ("DIR", dir), ("KEY", "sesame")];
        BTreeMap::from([("app".into(), variables.map(|(name, value)| (name.into(), value.into())).into())])
    };
    assert!(scope.problems(&assignment.job).is_empty() && scope.pod(&assignment).is_ok());

    let good = rendered("r.test:5000/app", "/srv/a");
    let pod = scope.pod_with(&assignment, &good).unwrap();
    assert_eq!(pod["spec"]["containers"][0]["image"], "r.test:5000/app:1");
    assert!(pod["spec"]["volumes"].list().iter().any(|it| it["hostPath"]["path"] == "/srv/a"));
    assert!(!pod.to_string().contains("sesame"));
    let secret = scope.pull_secret(&assignment, &good).unwrap();
    assert_eq!(secret.name(), pod["spec"]["imagePullSecrets"][0]["name"]);
    let logins = STANDARD.decode(secret["data"][".dockerconfigjson"].text()).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&logins).unwrap()["auths"]["r.test:5000"]["password"],
        "sesame"
    );

    let problems = scope.pod_with(&assignment, &rendered("open sesame", "/sesame")).unwrap_err();
    assert!(problems.len() == 2 && !format!("{problems:?}").contains("sesame"), "{problems:?}");
}

#[test]
fn a_node_offers_the_volumes_and_networks_that_its_annotations_name() {
    let volumes = ["every", "own"].map(|name| (name.into(), HostVolume::new("/usual"))).into();
    let annotations = json!({
        "volume.fleetcore/own": "/own:ro",
        "volume.fleetcore/relative": "own",
        "network.fleetcore/private": "198.51.100.2",
        "network.fleetcore/default": "198.51.100.3",
        "network.fleetcore/named": "eth1",
    });
    let node = json!({"metadata": {"annotations": annotations}});
    let profile = Node::read(&node, &Scope { volumes, ..Scope::default() }).profile;
    assert_eq!(
        json!(profile.volumes),
        json!({"every": {"path": "/usual", "read_only": false}, "own": {"path": "/own", "read_only": true}})
    );
    assert_eq!(json!(profile.host_networks), json!({"private": "198.51.100.2"}));
}

#[test]
fn in_batch_work_a_poststart_task_comes_after_the_main_ones_and_is_not_run_again() {
    let task = |name, lifecycle| json!({"Name": name, "Driver": "docker", "Config": {"image": "i"}, "Lifecycle": lifecycle});
    let tasks = [task("late", json!({"Hook": "poststart"})), task("main", Value::Null)];
    let job = json!({"ID": "work", "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": tasks}]});
    let job: crate::model::Job = serde_json::from_value(job).unwrap();
    let allocation = Allocation { group: "g".into(), ..Allocation::default() };
    let assignment = Assignment { allocation, job: job.into(), profile: Default::default(), instance: None };
    let spec = Scope::default().pod(&assignment).unwrap()["spec"].take();
    assert_eq!(
        Vec::from_iter(spec["containers"].list().iter().map(|it| it["name"].text())),
        ["main", "late"]
    );
    assert_ne!(spec["restartPolicy"], "Always");
}

fn by_podman(config: Value) -> Assignment {
    let mut assignment = running(config, "");
    std::sync::Arc::make_mut(&mut assignment.job).groups[0].tasks[0].driver = "podman".into();
    assignment
}

#[test]
fn podmans_keys_give_the_pod_that_dockers_do() {
    let podman = by_podman(json!({
        "image": "docker://r.test/app", "entrypoint": "/start", "working_dir": "/w", "shm_size": "2m",
        "tmpfs": ["/t"], "devices": ["/dev/a", "/dev/b:/dev/c:rw"], "network_mode": "task:app",
        "logging": {"driver": "nomad"}, "auth": [{"username": "me", "tls_verify": true}],
    }));
    let devices = json!([{"host_path": "/dev/a"}, {"host_path": "/dev/b", "container_path": "/dev/c"}]);
    let docker = json!({
        "image": "r.test/app", "entrypoint": ["/start"], "work_dir": "/w", "shm_size": 2 << 20,
        "mounts": [{"type": "tmpfs", "target": "/t"}], "devices": devices, "auth": [{"username": "me"}],
    });
    let scope = Scope { trust: Trust::all(), ..Scope::default() };
    assert_eq!(scope.pod(&podman).unwrap()["spec"], scope.pod(&running(docker, "")).unwrap()["spec"]);
    assert!(Scope::default().problems(&podman.job).iter().any(|it| it.message.contains("trust.privileged")));

    for (key, value, words) in [
        ("image", json!("oci-archive:local/a.tar"), "an image in a file"),
        ("tmpfs", json!(["/t:noexec"]), "\"tmpfs\""),
        ("network_mode", json!("task:other"), "\"task:other\""),
        ("memory_swap", json!("1g"), "\"memory_swap\""),
        ("logging", json!({"driver": "fluentd"}), "\"fluentd\""),
        ("auth", json!({"tls_verify": false}), "\"tls_verify\""),
    ] {
        let problems = scope.problems(&by_podman(json!({"image": "i", key: value})).job);
        assert!(matches!(&problems[..], [it] if it.message.contains(words)), "{problems:?}");
    }
}

#[test]
fn a_pull_has_its_tasks_limit_until_an_event_or_the_container_shows_its_end() {
    let event = |reason, container: &str, second: u8| {
        let subject = json!({"fieldPath": format!("spec.containers{{{container}}}")});
        json!({"reason": reason, "involvedObject": subject, "lastTimestamp": format!("1970-01-01T00:00:{second}Z")})
    };
    let seconds = |limit: Value, state: &str, events: &[&Value]| {
        let pod = json!({"status": {"containerStatuses": [{"name": "app", "state": {state: {}}}]}});
        let assignment = running(json!({"image": "i", "image_pull_timeout": limit}), "");
        image::LimitedPull::of(&pod, events, &assignment).map(|it| it.limit.as_secs())
    };
    let (pulling, limit) = (event("Pulling", "app", 20), || json!("1m"));
    assert_eq!(seconds(limit(), "waiting", &[&pulling]), Some(60));
    assert_eq!(seconds(limit(), "waiting", &[&pulling, &event("Failed", "app", 10)]), Some(60));
    assert_eq!(seconds(limit(), "waiting", &[&pulling, &event("Pulled", "app", 20)]), None);
    assert_eq!(seconds(limit(), "waiting", &[&event("Pulling", "other", 20)]), None);
    assert_eq!(seconds(limit(), "running", &[&pulling]), None);
    assert_eq!(seconds(Value::Null, "waiting", &[&pulling]), None);
}

#[test]
fn a_whole_number_may_be_written_as_nomads_json_has_it() {
    let spec = |number: Value| {
        let config = json!({"image": "i", "args": [number], "shm_size": number, "port_map": [{"a": number}]});
        Scope::default().pod(&running(config, "")).unwrap()["spec"].take()
    };
    assert_eq!(spec(json!(8080.0)), spec(json!(8080)));
}

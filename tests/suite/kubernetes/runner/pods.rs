//! Nodes as machines, and allocations as pods.

use std::time::Duration;

use fleetcore::config::Config;
use fleetcore::job::Constraint;
use fleetcore::{Capacity, CheckStatus, ClientStatus, DeploymentStatus, Filter, TaskStatus};
use serde_json::{Value, json};

use super::rig::{Cluster, read, site};
use crate::kubernetes::plane::{PATIENCE, eventually};

#[test]
fn nodes_are_machines_with_the_room_that_other_pods_leave() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, [a, b, c]) = (cluster.open("store"), ["a", "b", "c"].map(|letter| cluster.node(letter)));
    let machine = |node: &str| fleet.machines().get(node).unwrap();
    let zones = Vec::from_iter(fleet.all_machines().iter().map(|it| it.profile.attributes["zone"].clone()));
    assert_eq!(zones, ["zone-a", "zone-b", "zone-c"]);
    let profile = machine(&a).profile;
    assert_eq!((profile.capacity.cpu_mhz, profile.cores, profile.address.as_str()), (4000, 4, "192.0.2.1"));
    assert_eq!(profile.reserved, Capacity::new(100, 1024, 0));

    cluster.squat("theirs", &a, json!({}));
    cluster.plane.kubectl(&["taint", "node", &b, "gpu=big:NoSchedule"]);
    cluster.plane.kubectl(&["label", "node", &c, "example.com/rack=7"]);
    eventually("all three show", || {
        machine(&a).profile.reserved == Capacity::new(1600, 2048, 0)
            && !machine(&b).eligible
            && machine(&c).profile.meta.contains_key("example.com/rack")
    });
    assert!(machine(&a).profile.reserved_ports.contains(&8080));
    assert_eq!(machine(&b).profile.attributes["taint.gpu"], "big");

    // Only the third node both takes pods and has this much room.
    let mut job = site("web:1");
    job.groups[0].count = 1;
    job.groups[0].tasks[0].resources.cpu_mhz = 2401;
    assert_eq!(fleet.roll_out(&job)[0].machine.as_str(), c);
    job.constraints.push(Constraint::new("${meta.example.com/rack}", "=", "7"));
    assert_eq!(fleet.roll_out(&job)[0].machine.as_str(), c);
    assert_eq!(machine(&c).profile.reserved, profile.reserved, "its own pod is counted twice");

    cluster.plane.kubectl(&["delete", "pod", "theirs"]);
    cluster.plane.kubectl(&["delete", "node", &b]);
    eventually("both have gone", || machine(&a).profile == profile && fleet.all_machines().len() == 2);
}

#[test]
fn a_starter_job_runs_from_a_configuration_in_a_namespace_that_is_made_for_it() {
    let Some(cluster) = Cluster::new() else { return };
    let namespace = format!("{}-new", cluster.plane.namespace);
    let config = json!({
        "runner": "kubernetes",
        "kubernetes": {
            "access": {"kubeconfig": cluster.plane.kubeconfig},
            "namespace": namespace,
            "runner": {"node_selector": cluster.settings.node_selector, "tolerations": cluster.settings.tolerations},
        },
    });
    let engine = config.to_string().parse::<Config>().unwrap().builder().unwrap().open().unwrap();
    let mut job = read(include_str!("../../../../examples/jobs/cache.nomad.hcl"));
    job.groups[0].update.min_healthy_time = Duration::ZERO;
    engine.jobs().submit(job).unwrap();
    assert_eq!(
        engine.within(PATIENCE).jobs().wait("cache", 0).unwrap().unwrap().status,
        DeploymentStatus::Successful
    );

    let allocation = &engine.allocations().list(Filter::all()).unwrap().items[0];
    let pods = || {
        let text = cluster.plane.kubectl(&["get", "pods", "--namespace", &namespace, "--output=json"]);
        serde_json::from_str::<Value>(&text).unwrap()["items"].take()
    };
    let spec = &pods()[0]["spec"];
    let container = &spec["containers"][0];
    assert_eq!(
        (&spec["nodeName"], &container["image"]),
        (&json!(allocation.machine), &json!("memcached:1.6"))
    );
    assert_eq!(
        container["ports"][0],
        json!({"containerPort": 11211, "hostPort": allocation.port("client"), "protocol": "TCP"})
    );
    assert_eq!(
        container["resources"],
        json!({"requests": {"cpu": "250m", "memory": "128Mi"}, "limits": {"memory": "128Mi"}})
    );
    assert_eq!(spec["automountServiceAccountToken"], true);

    engine.jobs().stop("cache").unwrap();
    eventually("it has stopped", || {
        engine.allocations().get(allocation.id).unwrap().status == ClientStatus::Complete
    });
    assert_eq!(pods(), json!([]));
}

#[test]
fn the_cluster_takes_all_that_a_job_may_ask_and_its_text_stays_text() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let live = fleet.roll_out(&read(include_str!("../../../jobs/containers.nomad.hcl")));
    let tasks = Vec::from_iter(live[0].tasks.iter().map(|it| it.status));
    assert_eq!(tasks, [TaskStatus::Complete, TaskStatus::Running, TaskStatus::Running, TaskStatus::Running]);
    assert_eq!(Vec::from_iter(live[0].checks.iter().map(|it| it.status)), [CheckStatus::Passing; 3]);

    let (pod, port) = (cluster.pod(live[0].id), live[0].port("http").unwrap());
    let zone = &fleet.machines().get(live[0].machine.clone()).unwrap().profile.attributes["zone"];
    let variables = pod["spec"]["containers"][0]["env"].as_array().unwrap();
    assert!(variables.contains(&json!({"name": "PASSWORD", "value": "a$$(HOME)"})), "{variables:?}");
    for (path, expected) in [
        ("/hostname", json!("front-0")),
        ("/automountServiceAccountToken", json!(false)),
        ("/terminationGracePeriodSeconds", json!(22)),
        ("/initContainers/0/name", json!("migrate")),
        ("/initContainers/1/restartPolicy", json!("Always")),
        ("/initContainers/1/resources/limits/cpu", json!("100m")),
        ("/initContainers/1/readinessProbe/grpc/port", json!(9000)),
        ("/containers/0/image", json!("shop/web:arm64")),
        ("/containers/0/imagePullPolicy", json!("Always")),
        ("/containers/0/command", json!(["/bin/sh", "-c"])),
        ("/containers/0/args", json!(["echo $$(PASSWORD) $$$", "8", "/local"])),
        ("/containers/0/workingDir", json!("/srv")),
        ("/containers/0/lifecycle/preStop/sleep/seconds", json!(2)),
        (
            "/containers/0/resources",
            json!({"requests": {"cpu": "1", "memory": "100Mi"}, "limits": {"memory": "200Mi"}}),
        ),
        (
            "/containers/0/securityContext",
            json!({"runAsUser": 1000, "runAsGroup": 2000, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}}),
        ),
        ("/containers/0/ports/0", json!({"containerPort": 9000, "hostPort": 9100, "protocol": "TCP"})),
        (
            "/containers/0/readinessProbe",
            json!({
                "httpGet": {
                    "path": format!("/health?zone={zone}"),
                    "port": port,
                    "scheme": "HTTPS",
                    "httpHeaders": [{"name": "Accept", "value": "text/plain"}],
                },
                "periodSeconds": 3,
                "timeoutSeconds": 1,
                "successThreshold": 1,
                "failureThreshold": 3,
            }),
        ),
        ("/containers/1/readinessProbe/exec/command", json!(["test", "-e", "$$(PASSWORD)"])),
    ] {
        assert_eq!(pod["spec"].pointer(path), Some(&expected), "{path}");
    }
    for service in ["retail-front", "retail-front-for-those-inside"] {
        cluster.await_endpoints(service, &live);
        assert_eq!(cluster.plane.get(&format!("service/{service}"))["spec"]["ports"][0]["port"], 80);
    }
    let targets =
        cluster.plane.kubectl(&["get", "endpointslices", "--output=jsonpath={.items[*].ports[*].port}"]);
    assert_eq!(targets, format!("{port} {port}"));
}

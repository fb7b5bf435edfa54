//! Applications whose containers work, and what is reported of those whose containers do not.

use fleetcore::workload::{FilesystemRequest, Observation, StatusValue, Workload};
use serde_json::{Value, json};

use super::{TEXT, expect_page};
use crate::kubernetes::fleet::{Fleet, ids, info, runs, shop, spec};
use crate::kubernetes::plane::Plane;

/// One pod with one container. `resources` are the spec's `kubernetesResources`.
fn shop_of(mut container: Value, resources: Value) -> Workload {
    let fields = container.as_object_mut().unwrap();
    fields.entry("image").or_insert(json!("localhost/web:1"));
    fields.entry("ports").or_insert(json!([{"containerPort": 80}]));
    container["name"] = json!("web");
    shop(1, json!({"version": 3, "containers": [container], "kubernetesResources": resources}).to_string())
}

/// On a real node, waits until the application's service answers with `text`.
#[track_caller]
fn serves(plane: &Plane, seen: &Observation, port: u16, text: &str) {
    expect_page(plane, &format!("{}:{port}", seen.service.as_ref().unwrap().addresses[0]), text);
}

/// Waits until the only pod of `workload` has this status, and a message with each of `parts`.
#[track_caller]
fn expect(workload: &Workload, value: StatusValue, parts: &[&str]) {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    fleet.ensure(workload).unwrap();
    fleet.until(|seen| {
        let says_all = |message: &str| parts.iter().all(|part| message.contains(part));
        seen.pods.iter().any(|pod| pod.status.value == value && says_all(&pod.status.message))
    });
    fleet.remove("shop");
}

#[test]
fn the_service_answers_from_the_old_pod_until_a_new_one_works() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let first = fleet.deploy(&shop(1, spec("localhost/web:1")));
    serves(&plane, &first, 80, "1");

    let probe = json!({"readinessProbe": {"tcpSocket": {"port": 80}}});
    fleet
        .ensure(&shop_of(json!({"command": ["sh", "-c", "exit 3"], "kubernetes": probe}), json!({})))
        .unwrap();
    let stuck = fleet.until(|seen| seen.pods.iter().any(|pod| pod.status.value == StatusValue::Error));
    assert_eq!((stuck.status.value, stuck.pods.len()), (StatusValue::Waiting, 2));
    serves(&plane, &stuck, 80, "1");

    fleet.ensure(&shop(1, spec("localhost/web:2"))).unwrap();
    serves(&plane, &fleet.until(|seen| runs(seen, 1) && ids(seen) != ids(&first)), 80, "2");
    fleet.remove("shop");
}

#[test]
fn a_container_that_is_not_root_reads_its_files_writes_its_store_and_gets_text_as_written() {
    let Some(plane) = Plane::shared() else { return };
    let script = r#"{ id -u; cat /site/motd /login/password; echo "$B"; echo "$0"; } >/data/index.html
        trap exit TERM; httpd -f -p 8080 -h /data & wait"#;
    let probe = json!({"exec": {"command": ["sh", "-c", r#"test "$B" = "$0""#, TEXT]}, "timeoutSeconds": 30});
    let container = json!({
        "image": "localhost/user:1", "ports": [{"containerPort": 8080}], "command": ["sh", "-c", script], "args": [TEXT],
        "envConfig": {"A": "a", "B": TEXT}, "kubernetes": {"readinessProbe": probe},
        "volumeConfig": [
            {"name": "site", "mountPath": "/site", "files": [{"path": "motd", "content": "hello\n"}]},
            {"name": "login", "mountPath": "/login", "secret": {"name": "login", "defaultMode": 0o400}},
        ],
    });
    let resources = json!({
        "secrets": [{"name": "login", "stringData": {"password": "hunter2\n"}}],
        "pod": {"securityContext": {"fsGroup": 1000}},
    });
    let (fleet, mut workload) = (Fleet::on(&plane), shop_of(container, resources));
    info(&mut workload).filesystems = vec![FilesystemRequest::new("data", 10, "/data")];
    let seen = fleet.deploy(&workload);
    let web = plane.get("pod/shop-0")["spec"]["containers"][0].take();
    for text in [&web["args"][0], &web["env"][1]["value"], &web["readinessProbe"]["exec"]["command"][3]] {
        assert_eq!(text, "pa$$$word $$(A) $$é $A");
    }
    serves(&plane, &seen, 8080, &format!("1000\nhello\nhunter2\n{TEXT}\n{TEXT}"));
    fleet.remove("shop");
}

#[test]
fn a_crash_loop_gives_the_exit_code() {
    let workload = shop_of(json!({"command": ["sh", "-c", "exit 3"]}), json!({}));
    expect(&workload, StatusValue::Error, &["crash loop backoff: exited with code 3 (Error)"]);
}

#[test]
fn a_command_that_does_not_exist_is_named() {
    let workload = shop_of(json!({"command": ["/no/such"]}), json!({}));
    expect(&workload, StatusValue::Error, &["exited with code 128 (StartError: ", "/no/such"]);
}

#[test]
fn a_container_that_runs_out_of_memory_says_so() {
    let mut workload = shop_of(json!({"command": ["sh", "-c", "tail /dev/zero; exit $?"]}), json!({}));
    info(&mut workload).constraints = "mem=32M".parse().unwrap();
    expect(&workload, StatusValue::Error, &["exited with code 137 (OOMKilled)"]);
}

#[test]
fn a_mount_that_fails_is_the_cause() {
    let volume = json!({"name": "login", "mountPath": "/login", "secret": {"name": "absent"}});
    let workload = shop_of(json!({"volumeConfig": [volume]}), json!({}));
    expect(&workload, StatusValue::Error, &["FailedMount: ", "secret \"absent\" not found"]);
}

#[test]
fn a_sandbox_that_fails_is_the_cause() {
    let sysctls = json!([{"name": "net.ipv4.ip_local_port_range", "value": "nonsense"}]);
    let workload = shop_of(json!({}), json!({"pod": {"securityContext": {"sysctls": sysctls}}}));
    expect(&workload, StatusValue::Error, &["FailedCreatePodSandBox: "]);
}

#[test]
fn a_probe_that_fails_gives_its_http_status() {
    let probe = json!({"readinessProbe": {"httpGet": {"port": 80, "path": "/absent"}, "periodSeconds": 2}});
    let workload = shop_of(json!({"kubernetes": probe}), json!({}));
    expect(&workload, StatusValue::Maintenance, &["Readiness probe failed: ", "statuscode: 404"]);
}

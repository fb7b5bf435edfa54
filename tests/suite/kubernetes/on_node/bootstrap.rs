//! Controllers whose containers work, and those whose containers do not.

use fleetcore::bootstrap::{Request, Step};
use fleetcore::providers::KubernetesBootstrap;
use fleetcore::{Cancel, Error};
use serde_json::{Value, json};

use super::{TEXT, expect_page};
use crate::kubernetes::bootstrap::{only_the_namespace_is_left, prepare};
use crate::kubernetes::plane::{Plane, patience};

/// A controller of one container, which has the secret file `/data/token`.
fn controller(plane: &mut Plane, mut container: Value) -> (KubernetesBootstrap, Request) {
    let (bootstrap, mut request) = prepare(plane);
    container["name"] = json!("api");
    container["mounts"] = json!([{"file": "token", "path": "token", "read_only": true}]);
    let payload = json!({
        "api_port": 8080, "data_directory": "/data", "containers": [container],
        "files": [{"key": "token", "secret": true, "random_length": 32}],
    });
    request.timeout = patience();
    request.payload = serde_json::from_value(payload).unwrap();
    (bootstrap, request)
}

#[track_caller]
fn failure_of(command: &[&str], wait_for_ready: bool) -> Option<String> {
    let mut plane = Plane::shared()?;
    let (bootstrap, mut request) =
        controller(&mut plane, json!({"image": "localhost/web:1", "command": command}));
    request.wait_for_ready = wait_for_ready;
    let result = bootstrap.deploy(&request, &Cancel::new(), |_| {});
    let Err(Error::Provider(error)) = result else { panic!("{result:?}") };
    only_the_namespace_is_left(&plane);
    let prefix =
        "creating statefulset for controller: controller pod failed: container api keeps exiting: it last ";
    Some(error.replace(prefix, ""))
}

#[test]
fn a_command_that_does_not_exist_fails_the_bootstrap() {
    let Some(error) = failure_of(&["/no/such"], false) else { return };
    assert!(error.starts_with("exited with code 128 (StartError: ") && error.contains("/no/such"), "{error}");
}

#[test]
fn a_command_that_exits_fails_the_bootstrap_whether_or_not_it_must_be_ready() {
    for wait_for_ready in [false, true] {
        let Some(error) = failure_of(&["sh", "-c", "exit 3"], wait_for_ready) else { return };
        assert_eq!(error, "exited with code 3 (Error)");
    }
}

#[test]
fn a_controller_that_is_not_root_reads_its_secret_writes_its_storage_and_gets_text_as_written() {
    let Some(mut plane) = Plane::shared() else { return };
    let script = r#"{ id -u; stat -c %a token; cat /data/token; echo; echo "$B"; echo "$0"; } >index.html
        trap exit TERM; httpd -f -p 8080 & wait"#;
    let container = json!({
        "image": "localhost/user:1", "working_directory": "/data", "command": ["sh", "-c", script], "args": [TEXT],
        "env": {"A": "a", "B": TEXT},
        "readiness_probe": {"command": ["sh", "-c", r#"test "$B" = "$0""#, TEXT], "timeout_s": 30, "period_s": 2},
    });
    let ((bootstrap, mut request), cancel) = (controller(&mut plane, container), Cancel::new());
    request.wait_for_ready = true;
    let controller = bootstrap.deploy(&request, &cancel, |_| {}).unwrap();
    let pod = plane.get("pod/controller-0")["spec"].take();
    assert_eq!(pod["securityContext"], json!({"fsGroup": 61000, "fsGroupChangePolicy": "OnRootMismatch"}));
    let api = &pod["containers"][0];
    for text in [&api["args"][0], &api["env"][1]["value"], &api["readinessProbe"]["exec"]["command"][3]] {
        assert_eq!(text, "pa$$$word $$(A) $$é $A");
    }
    let page = format!("1000\n440\n{}\n{TEXT}\n{TEXT}", controller.secrets["token"]);
    expect_page(&plane, &format!("{}:8080", controller.addresses[0]), &page);
    bootstrap.destroy(&request.name, &request.owner, patience(), &cancel).unwrap();
}

#[test]
fn a_mount_that_fails_is_told_as_it_happens() {
    let Some(mut plane) = Plane::shared() else { return };
    let (bootstrap, request) = controller(&mut plane, json!({"image": "localhost/web:1"}));
    let cancel = Cancel::new();
    let result = bootstrap.deploy(&request, &cancel, |progress| match progress.step {
        Step::ConfigMap => drop(plane.kubectl(&["delete", "secret/controller-secret"])),
        Step::Event if progress.message.ends_with("secret \"controller-secret\" not found") => {
            cancel.cancel()
        }
        _ => {}
    });
    assert_eq!(result, Err(Error::Cancelled));
}

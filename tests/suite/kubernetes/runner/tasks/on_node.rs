//! What depends on a kubelet. On the stand-in no container runs, so only the runner's side is seen there.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use fleetcore::{AllocationId, ClientStatus, Health, TaskStatus};
use sha2::{Digest, Sha256};

use super::{STAY, job, running, template, value_of};
use crate::kubernetes::plane::eventually;
use crate::kubernetes::runner::rig::{Cluster, Fleet, typed};

/// Where the real node reaches the tests, in the network namespace that they share with it.
const HOST: &str = "192.0.2.1";

/// Waits, on the real node, until the task's output ends with `last`, and compares all of it.
#[track_caller]
fn expect_output(cluster: &Cluster, fleet: &Fleet, id: AllocationId, before: &str, last: &str) {
    if cluster.plane.has_real_node() {
        let (mut said, wanted) = (String::new(), format!("{before}{last}"));
        eventually(&format!("it has said {last:?}"), || {
            said = fleet.output(id);
            said.ends_with(last) || said.len() > wanted.len()
        });
        assert_eq!(said, wanted);
    }
}

#[test]
fn a_task_waits_for_its_variable_gets_its_files_and_values_and_restarts_when_they_change() {
    let Some(cluster) = Cluster::new() else { return };
    let script = "stat -c '%n %a %u' /local/d/a /secrets/env /alloc/data/s; cat /local/d/a /etc/mounted; \
        echo >>/local/runs; : >/local/d/own; : >/secrets/own; : >/alloc/data/own; \
        echo $0 $PASS $URL $(wc -l </local/runs)";
    let pass = value_of("shop/db");
    let task = [
        running(
            &format!("{script}; {STAY}"),
            "args = [\"$(A)=${PASS}\"]\n volumes = [\"conf/m:/etc/mounted\"]",
        ),
        "env {\n PASS = \"default\"\n URL = \"db://${PASS}\"\n }\n".into(),
        template("secrets/env", &format!("PASS={pass}"), "env = true\n perms = \"0600\"\n uid = 1000"),
        template("local/d/a", "{{ env \"NOMAD_TASK_DIR\" }}\n", "perms = \"755\""),
        template("conf/m", &format!("{pass}\n"), "once = true"),
        template("../alloc/data/s", "shared", ""),
    ];
    let fleet = cluster.open("store");
    fleet.jobs().submit(job("", &task.concat())).unwrap();
    let waiting = fleet.first("it says why", |it| it.tasks.iter().any(|it| it.message.contains("shop/db")));
    assert_eq!((waiting.status, cluster.pods().len()), (ClientStatus::Pending, 0));

    fleet.set("shop/db", "hunter2");
    let live = fleet.first("it is healthy", |it| it.health == Health::Healthy);
    let files = "/local/d/a 755 0\n/secrets/env 600 1000\n/alloc/data/s 644 0\n/local\nhunter2\n";
    let first = format!("{files}$(A)=hunter2 hunter2 db://hunter2 1\n");
    expect_output(&cluster, &fleet, live.id, "", &first);

    fleet.set("shop/db", "hunter3");
    let again = fleet.first("it has restarted", |it| it.tasks[0].restarts == 1 && !it.may_restart);
    assert_eq!((again.tasks[0].status, again.tasks[0].outdated), (TaskStatus::Running, false));
    expect_output(&cluster, &fleet, live.id, &(first + files), "$(A)=hunter3 hunter3 db://hunter3 2\n");
    let shown = format!("{again:?}{}{}", cluster.plane.get("pods"), cluster.plane.get("events"));
    assert!(!shown.contains("hunter"), "{shown}");

    assert_eq!(cluster.plane.names("secrets", "fleetcore/fleet").len(), 2);
    fleet.jobs().stop(live.job).unwrap();
    eventually("its Secrets have gone", || cluster.plane.names("secrets", "fleetcore/fleet").is_empty());
}

#[test]
fn a_task_without_a_shell_on_its_path_gets_its_changes_its_signals_and_its_script() {
    let Some(cluster) = Cluster::new() else { return };
    let script = format!(
        "trap 'read m </etc/mounted; read q </local/quiet; echo $m $q' HUP; \
        trap 'read r </local/ran; echo $r' USR1; echo up; {STAY}"
    );
    let by_script = r#"change_mode = "script"
        change_script {
          command       = "/opt/sh"
          args          = ["-c", "read v </local/s && echo $v >$0/ran && [ $v != bad ]", "${NOMAD_TASK_DIR}"]
          timeout       = "1m"
          fail_on_error = true
        }"#;
    let config = running(&script, "volumes = [\"local/m:/etc/mounted\"]");
    let task = [
        config.replace("user:1", "bare:1").replace("\"sh\"", "\"/opt/sh\""),
        template(
            "local/m",
            &(value_of("shop/a") + "\n"),
            "change_mode = \"signal\"\n change_signal = \"SIGHUP\"",
        ),
        template("local/quiet", &(value_of("shop/a") + "\n"), "change_mode = \"noop\""),
        template("local/s", &(value_of("shop/b") + "\n"), by_script),
    ];
    let fleet = cluster.open("store");
    fleet.set("shop/a", "old");
    fleet.set("shop/b", "old");
    let id = fleet.roll_out(&job("", &task.concat()))[0].id;
    expect_output(&cluster, &fleet, id, "", "up\n");

    fleet.set("shop/a", "new");
    fleet.first("it has its signal", |it| it.tasks[0].message.ends_with("it got SIGHUP"));
    expect_output(&cluster, &fleet, id, "up\n", "new new\n");
    fleet.set("shop/b", "scripted");
    let live = fleet.first("its script has run", |it| it.tasks[0].message.ends_with("its change_script ran"));
    assert_eq!(live.tasks[0].restarts, 0);
    fleet.allocations().signal(id, "app", "SIGUSR1").unwrap();
    expect_output(&cluster, &fleet, id, "up\nnew new\n", "scripted\n");

    if cluster.plane.has_real_node() {
        fleet.set("shop/b", "bad");
        let failed = fleet.first("it fails", |it| it.status == ClientStatus::Failed);
        assert_eq!(failed.message, "task \"app\": its change_script exited with code 1");
    } else {
        let commands = cluster.plane.kubectl(&[
            "get",
            "events",
            "--field-selector=reason=Exec",
            "--output=jsonpath={..message}",
        ]);
        assert_eq!(commands.matches("busybox kill -s SIGHUP 1").count(), 1, "{commands}");
    }
}

#[test]
fn tasks_restart_on_request_without_using_an_attempt_and_keep_their_logs_when_stopped() {
    let Some(cluster) = Cluster::new() else { return };
    let config = running(&format!("echo up; {STAY}"), "").replace("user:1", "web:1");
    let sidecar =
        format!("driver = \"docker\"\n lifecycle {{\n hook = \"prestart\"\n sidecar = true\n }}\n {config}");
    let group = format!("restart {{\n attempts = 0\n mode = \"fail\"\n }}\n task \"side\" {{\n {sidecar} }}");
    let fleet = cluster.open("store");
    let id = fleet.roll_out(&job(&group, &config))[0].id;
    for (task, counts) in [("", [1, 1]), ("app", [1, 2])] {
        fleet.allocations().restart(id, task).unwrap();
        let live = fleet.first("they run again", |it| {
            it.tasks
                .iter()
                .map(|it| (it.restarts, it.status))
                .eq(counts.map(|count| (count, TaskStatus::Running)))
        });
        assert_eq!(live.tasks[1].message, "restarted, since it was asked to");
    }
    // A kubelet keeps the run before the present one, and no earlier.
    expect_output(&cluster, &fleet, id, "", "up\nup\n");

    fleet.jobs().stop(fleet.allocation(id).job).unwrap();
    fleet.first("it has stopped", |it| it.status == ClientStatus::Complete);
    assert!(cluster.pods().is_empty() && fleet.output(id).ends_with("up\n"));
}

#[test]
fn a_check_that_keeps_failing_restarts_its_task_and_the_failed_allocation_keeps_its_logs() {
    let Some(cluster) = Cluster::new() else { return };
    let group = r#"restart {
          attempts = 1
          mode     = "fail"
        }
        service {
          name = "site"
          port = "8080"
          check {
            type     = "http"
            path     = "/absent"
            interval = "2s"
            timeout  = "10s"
            check_restart {
              limit = 2
              grace = "5s"
            }
          }
        }"#;
    let fleet = cluster.open("store");
    fleet
        .jobs()
        .submit(job(group, &running("echo up; trap 'exit 7' TERM; httpd -f -p 8080 & wait", "")))
        .unwrap();
    let failed = fleet.first("it fails", |it| it.status == ClientStatus::Failed);
    for words in ["has no restarts left", "Liveness probe failed: HTTP probe failed with statuscode: 404"] {
        assert!(failed.message.contains(words), "{}", failed.message);
    }
    eventually("its pod is gone", || cluster.pods().is_empty());
    assert!(fleet.output(failed.id).ends_with("up\n"));
}

#[test]
fn a_finished_batch_keeps_its_logs_and_its_exit_code() {
    let Some(cluster) = Cluster::new() else { return };
    let task = running("echo one; echo two; exit 0", "") + &template("local/a", "a", "");
    let fleet = cluster.open("store");
    fleet
        .jobs()
        .submit(typed("batch", "", &format!("task \"app\" {{\n driver = \"docker\"\n {task} }}")))
        .unwrap();
    let done = fleet.first("it is complete", |it| it.status == ClientStatus::Complete);
    eventually("its pod is gone", || cluster.pods().is_empty());
    assert_eq!((&*fleet.output(done.id), done.tasks[0].exit_code), ("one\ntwo\n", Some(0)));
    assert!(done.tasks[0].started_at.is_some() && done.tasks[0].started_at <= done.tasks[0].finished_at);
}

/// Serves these files to those who send the header `X-Key: a b`, and gives its URL and the checksum of `text`.
fn serve_artifacts() -> (String, String) {
    let directory = tempfile::TempDir::new().unwrap();
    let script = "mkdir -p app-1/etc && echo packed >app-1/etc/a && echo '{{ env \"NOMAD_TASK_NAME\" }}' >app-1/t && \
        echo FROM=source >app-1/e && tar -czf app.tgz app-1 && echo plain >text && gzip -k text && python3 -m zipfile -c app.zip app-1";
    assert!(Command::new("sh").args(["-c", script]).current_dir(&directory).status().unwrap().success());
    let listener = TcpListener::bind((HOST, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()),
            );
            let name = head[0].split([' ', '?']).nth(1).unwrap().trim_start_matches('/');
            let body = std::fs::read(directory.path().join(name))
                .ok()
                .filter(|_| head.contains(&"X-Key: a b".into()));
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            let _ = stream.write_all(
                &[format!("HTTP/1.0 {status}\r\n\r\n").into_bytes(), body.unwrap_or_default()].concat(),
            );
        }
    });
    (url, hex::encode(Sha256::digest("plain\n")))
}

fn artifact(source: &str, more: &str) -> String {
    format!("artifact {{\n source = {source:?}\n headers {{ X-Key = \"a b\" }}\n {more}\n }}\n")
}

/// A URL whose certificate is for another name, and an artifact block that may read it.
fn api_server_artifact(cluster: &Cluster, more: &str) -> String {
    let server =
        cluster.plane.kubectl(&["config", "view", "--output=jsonpath={..server}"]).replace("127.0.0.1", HOST);
    let token = cluster.plane.kubectl(&["create", "token", "default"]);
    artifact(&format!("{server}/livez"), more)
        .replace("X-Key = \"a b\"", &format!("Authorization = \"Bearer {}\"", token.trim()))
}

#[test]
fn artifacts_are_checked_unpacked_and_can_be_a_template_s_source() {
    let Some(cluster) = Cluster::new().filter(|it| it.plane.has_real_node()) else { return };
    let (url, sum) = serve_artifacts();
    let script = "echo $FROM; cd /local; cat etc/a 'z/$(id); x'/app-1/etc/a /alloc/data/text /secrets/k /etc/mounted out livez; \
        : >own; stat -c ' %u' /secrets/k";
    let task = [
        running(&format!("{script}; {STAY}"), "volumes = [\"other/text:/etc/mounted\"]"),
        "user = \"1000\"\n".into(),
        artifact(&format!("{url}/app.tgz//app-*"), ""),
        artifact(&format!("{url}/app.zip"), "destination = \"local/z/$(id); x\""),
        artifact(&format!("{url}/text.gz"), "destination = \"${NOMAD_ALLOC_DIR}/data\""),
        artifact(
            &format!("{url}/text?checksum=sha256:{sum}"),
            "destination = \"secrets/k\"\n mode = \"file\"\n chown = true",
        ),
        artifact(&format!("{url}/text"), "destination = \"other\""),
        api_server_artifact(&cluster, "insecure = true"),
        "template {\n source = \"local/e\"\n destination = \"local/env\"\n env = true\n }\n".into(),
        "template {\n source = \"/local/t\"\n destination = \"local/out\"\n }".into(),
    ];
    let fleet = cluster.open("store");
    fleet.jobs().submit(job("restart {\n attempts = 0\n mode = \"fail\"\n }", &task.concat())).unwrap();
    let id = fleet.first("it runs", |it| it.status == ClientStatus::Running).id;
    expect_output(&cluster, &fleet, id, "source\npacked\npacked\nplain\nplain\nplain\napp\nok", " 1000\n");
}

#[test]
fn an_artifact_with_the_wrong_checksum_or_certificate_fails_its_task() {
    for words in ["/text: its md5 checksum is ", "/livez: curl: (60) "] {
        let Some(cluster) = Cluster::new().filter(|it| it.plane.has_real_node()) else { return };
        let block = match words.contains("md5") {
            true => artifact(&format!("{}/text?checksum=md5:{}", serve_artifacts().0, "0".repeat(32)), ""),
            false => api_server_artifact(&cluster, ""),
        };
        let fleet = cluster.open("store");
        fleet
            .jobs()
            .submit(job("restart {\n attempts = 0\n mode = \"fail\"\n }", &(running(STAY, "") + &block)))
            .unwrap();
        let failed = fleet.first("it fails", |it| it.status == ClientStatus::Failed);
        assert!(
            failed.message.contains("cannot fetch an artifact: ") && failed.message.contains(words),
            "{}",
            failed.message
        );
    }
}

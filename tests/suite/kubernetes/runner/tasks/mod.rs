//! Templates, artifacts, `check_restart`, logs, signals and restarts.

mod on_node;

use fleetcore::providers::KubernetesRunnerSettings;
use fleetcore::{Allocation, AllocationId, ClientStatus, Filter, Health, Job, LogRequest, TaskStatus};
use fleetcore::{Call, PortError, Secret, SecretRequest, Vault};

use super::rig::{Cluster, Fleet, read};
use crate::kubernetes::plane::eventually;

const STAY: &str = "trap exit TERM; while :; do sleep 9999 & wait; done";

/// A job with this in its group, and this in its task `app`.
fn job(group: &str, task: &str) -> Job {
    read(&format!(
        r#"job "shop" {{
          update {{
            min_healthy_time  = "0s"
            progress_deadline = "0s"
          }}
          group "it" {{
            reschedule {{
              attempts  = 0
              unlimited = false
            }}
            {group}
            task "app" {{
              driver = "docker"
              resources {{ memory = 64 }}
              {task}
            }}
          }}
        }}"#
    ))
}

/// A `config` block that runs `script`, with `more` in it.
fn running(script: &str, more: &str) -> String {
    format!(
        "config {{\n image = \"localhost/user:1\"\n entrypoint = [\"sh\", \"-c\", {script:?}]\n {more}\n }}\n"
    )
}

/// A template that acts on a change at once.
fn template(destination: &str, data: &str, more: &str) -> String {
    let at_once = "splay = \"0s\"\n wait {\n min = \"1ms\"\n max = \"1ms\"\n }";
    format!("template {{\n destination = {destination:?}\n data = {data:?}\n {at_once}\n {more}\n }}\n")
}

/// The text of a template that gives the variable at `path`.
fn value_of(path: &str) -> String {
    format!("{{{{ with nomadVar {path:?} }}}}{{{{ .value }}}}{{{{ end }}}}")
}

impl Fleet {
    fn set(&self, path: &str, value: &str) {
        self.variables().set("default", path, [("value".into(), value.into())].into()).unwrap();
    }

    /// The first allocation, as soon as `holds`.
    fn first(&self, what: &str, holds: impl Fn(&Allocation) -> bool) -> Allocation {
        let mut found = None;
        eventually(what, || {
            let first = self.allocations().list(Filter::all()).unwrap().items.into_iter().next();
            found = first.filter(|it| {
                assert!(holds(it) || !it.status.is_terminal(), "it ended before {what}: {it:#?}");
                holds(it)
            });
            found.is_some()
        });
        found.unwrap()
    }

    fn output(&self, id: AllocationId) -> String {
        let (mut request, mut data) = (LogRequest::new("app"), Vec::new());
        loop {
            let chunk = self.allocations().logs(id, request.clone()).unwrap();
            if chunk.data.is_empty() {
                return String::from_utf8(data).unwrap();
            }
            data.extend(chunk.data);
            request.cursor = chunk.cursor;
        }
    }
}

#[test]
fn what_no_helper_can_do_is_refused_without_a_cluster() {
    let artifact = "artifact { source = \"http://files.test/a\" }\n";
    let sourced =
        |more: &str| format!("template {{\n destination = \"local/b\"\n source = \"local/a\"\n {more}\n }}");
    let check = "check {\n type = \"tcp\"\n interval = \"5s\"\n timeout = \"1s\"\n }\n";
    for (task, path, words) in [
        (template("local/a", "{{ if }}", ""), "Templates[0].EmbeddedTmpl", "line 1"),
        (sourced(""), "Templates[0].SourcePath", "not among the group's artifacts"),
        (artifact.to_owned() + &sourced("env = true"), "Templates[0].SourcePath", "both source and env"),
        (
            template("local/a", "a", "change_mode = \"signal\"\n change_signal = \"SIGKILL\""),
            "Templates[0].ChangeSignal",
            "only from its node",
        ),
        (artifact.replace("http", "git::http"), "Artifacts[0].GetterSource", "HTTP and HTTPS only"),
        (
            format!(
                "service {{\n name = \"a\"\n port = \"80\"\n check_restart {{ limit = 1 }}\n {check}{check} }}"
            ),
            "Services[0].Checks[1]",
            "a second check",
        ),
    ] {
        let problems =
            KubernetesRunnerSettings::default().check(&job("", &(running("echo ${A}", "") + &task)));
        let [problem] = &problems[..] else { panic!("{task}: {problems:?}") };
        assert_eq!(problem.path, format!("TaskGroups[0].Tasks[0].{path}"));
        assert!(problem.message.contains(words), "{problem:?}");
    }
}

#[test]
fn a_change_restarts_one_allocation_at_a_time_and_a_new_engine_goes_on_from_there() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    fleet.set("shop/a", "1");
    fleet.roll_out(&job("count = 2", &(running(STAY, "") + &template("local/a", &value_of("shop/a"), ""))));
    let await_restarts = |fleet: &Fleet, count: u32| {
        eventually(&format!("each has restarted {count} times"), || {
            let live = fleet.live();
            assert!(live.iter().filter(|it| it.may_restart).count() <= 1, "{live:#?}");
            live.iter().all(|it| it.tasks[0].restarts == count && !it.tasks[0].outdated && !it.may_restart)
        });
    };
    // Three are more than the group's restart policy allows.
    for count in 1..=3 {
        fleet.set("shop/a", &format!("change {count}"));
        await_restarts(&fleet, count);
    }
    let task = &fleet.live()[0].tasks[0];
    assert_eq!(
        (task.status, &*task.message),
        (TaskStatus::Running, "restarted, since its templates changed")
    );

    fleet.variables().remove("default", "shop/a").unwrap();
    fleet.first("it says what it lacks", |it| it.tasks[0].message.starts_with("it keeps its files"));
    fleet.set("shop/a", "change 3");
    drop(fleet);
    let fleet = cluster.open("store");
    fleet.set("shop/a", "last");
    await_restarts(&fleet, 4);
    assert!(fleet.live().iter().all(|it| it.health == Health::Healthy && it.previous.is_none()));
    for secret in cluster.plane.get("secrets")["items"].as_array().unwrap() {
        // That is "5" and "last".
        assert_eq!(secret["data"], serde_json::json!({"version": "NQ==", "0-0": "bGFzdA=="}));
    }
}

/// A vault that has this value at every path.
struct Issuer(&'static str);

impl Vault for Issuer {
    fn secret(&self, _: &dyn Call, _: &SecretRequest) -> Result<Option<Secret>, PortError> {
        Ok(Some([("value".into(), self.0.into())].into()))
    }
}

#[test]
fn another_answer_of_the_vault_to_a_new_engine_is_no_change_until_its_text_changes_anyway() {
    let Some(cluster) = Cluster::new() else { return };
    let secret = "{{ with secret \"db\" }}{{ .Data.value }}{{ end }}".to_owned() + &value_of("shop/a");
    let quiet = template("local/b", &value_of("shop/b"), "change_mode = \"noop\"");
    let fleet = cluster.open_with(cluster.on_store("store").vault(Issuer("old")));
    fleet.set("shop/a", "1");
    fleet.set("shop/b", "1");
    fleet.roll_out(&job("", &(running(STAY, "") + &template("secrets/a", &secret, "") + &quiet)));
    drop(fleet);

    let fleet = cluster.open_with(cluster.on_store("store").vault(Issuer("new")));
    let texts = r#"--output=go-template={{range .items}}{{index .data "0-0" | base64decode}} {{index .data "0-1" | base64decode}}{{end}}"#;
    let texts = || cluster.plane.kubectl(&["get", "secrets", texts]);
    for value in ["2", "3"] {
        fleet.set("shop/b", value);
        eventually("the other file has changed", || texts().ends_with(value));
    }
    assert_eq!((&*texts(), fleet.live()[0].tasks[0].restarts), ("old1 3", 0));
    fleet.set("shop/a", "2");
    fleet.first("it has restarted", |it| it.tasks[0].restarts == 1);
    assert_eq!(texts(), "new2 3");
}

#[test]
fn a_template_that_cannot_be_rendered_fails_its_allocation_without_a_pod() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    fleet.set("shop/a", "hunter2");
    let task = running(STAY, "") + &template("secrets/env", &value_of("shop/a"), "env = true");
    fleet.jobs().submit(job("", &task)).unwrap();
    let failed = fleet.first("it fails", |it| it.status == ClientStatus::Failed);
    assert!(failed.message.contains("is not KEY=value") && !format!("{failed:?}").contains("hunter2"));
    assert!(cluster.pods().is_empty());
}

//! What depends on a kubelet. These run on the stand-in, and under `make test-node` on a real one.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetcore::{Allocation, CheckStatus, ClientStatus, DeploymentStatus, Filter, Health, Job};
use serde_json::json;

use super::rig::{Cluster, Fleet, read};
use crate::kubernetes::plane::{eventually, fetch};

/// A job with this in its group, and this in its one task.
fn job(name: &str, group: &str, task: &str) -> Job {
    read(&format!(
        r#"job "{name}" {{
          update {{
            min_healthy_time  = "1s"
            progress_deadline = "0s"
          }}
          group "it" {{
            restart {{ attempts = 1 }}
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

fn running(command: &[&str]) -> String {
    format!("config {{\n image = \"localhost/web:1\"\n entrypoint = {command:?}\n }}")
}

/// A service on port 80, with a check of this path.
fn served(path: &str) -> String {
    let check = format!("type = \"http\"\n path = \"{path}\"\n interval = \"5s\"\n timeout = \"20s\"");
    format!(
        "service {{\n name = \"site\"\n port = \"80\"\n check {{\n {check}\n failures_before_critical = 3\n }}\n }}"
    )
}

/// Submits the job, and gives its first allocation as soon as `holds`.
fn submit_until(fleet: &Fleet, job: Job, mut holds: impl FnMut(&Allocation) -> bool) -> Allocation {
    fleet.jobs().submit(job).unwrap();
    let mut found = None;
    eventually("the allocation gets there", || {
        found = fleet.allocations().list(Filter::all()).unwrap().items.into_iter().next().filter(&mut holds);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_task_that_exits_at_once_is_never_healthy_however_late_its_node_says_so() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, job) = (cluster.open("store"), job("brief", "", &running(&["sh", "-c", "exit 3"])));
    let judged = submit_until(&fleet, job.clone(), |it| it.health != Health::Unset);
    assert_eq!(judged.health, Health::Unhealthy);
    assert_eq!(judged.message, "task \"app\" has no restarts left: exited with code 3 (Error)");
    assert_eq!(fleet.outcome(&job, 0).status, DeploymentStatus::Failed);
}

#[test]
fn a_command_that_does_not_exist_never_runs() {
    let Some(cluster) = Cluster::new() else { return };
    let job = job("absent", "", &running(&["/no/such"]));
    let first = submit_until(&cluster.open("store"), job, |it| it.status != ClientStatus::Pending);
    assert_eq!(first.status, ClientStatus::Failed);
    for words in ["has no restarts left: exited with code 128 (StartError: ", "/no/such: no such file"] {
        assert!(first.message.contains(words), "{}", first.message);
    }
}

#[test]
fn a_pod_that_gets_no_sandbox_says_why_and_fails() {
    let Some(mut cluster) = Cluster::new() else { return };
    cluster.settings.stuck_timeout = Duration::from_secs(5);
    let job = job("offline", "", &running(&[]));
    let failed = submit_until(&cluster.open("store"), job, |it| it.status == ClientStatus::Failed);
    for cause in [&failed.message, &failed.tasks[0].message] {
        assert!(cause.starts_with("its pod cannot start (FailedCreatePodSandBox: "), "{cause}");
        assert!(cause.contains("no address is left"), "{cause}");
    }
}

#[test]
fn a_check_follows_a_redirect_and_gives_the_status_that_fails_it() {
    let Some(cluster) = Cluster::new() else { return };
    // The server answers /empty with a redirect to /empty/, where it has no page.
    let server = running(&["sh", "-c", "mkdir /www/empty; trap exit TERM; httpd -f -h /www & wait"]);
    let job = job("moved", &served("/empty"), &server);
    let cause = "Readiness probe failed: HTTP probe failed with statuscode: 404";
    let it = submit_until(&cluster.open("store"), job, |it| it.checks.iter().any(|it| it.message == cause));
    assert_eq!((it.checks[0].status, it.health), (CheckStatus::Failing, Health::Unset));
}

#[test]
fn a_pod_that_its_node_evicts_fails_with_the_cause() {
    let Some(cluster) = Cluster::new() else { return };
    let [most, asked] = ["1Mi", "0"].map(|size| json!({"ephemeral-storage": size}));
    let limits = json!({"limits": [{"type": "Container", "default": most, "defaultRequest": asked}]});
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "it"}, "spec": limits});
    cluster.plane.create(&range.to_string());
    let script = "dd if=/dev/zero of=/alloc/big bs=1M count=4; trap exit TERM; sleep 9999 & wait";
    let (fleet, job) = (cluster.open("store"), job("greedy", "", &running(&["sh", "-c", script])));
    let ended = submit_until(&fleet, job, |it| it.status.is_terminal());
    assert_eq!(ended.status, ClientStatus::Failed);
    let cause = "its node ended its pod (Evicted: Pod ephemeral local storage usage exceeds";
    assert!(ended.message.starts_with(cause), "{}", ended.message);
    eventually("its pod is deleted", || cluster.pod(ended.id).is_null());
}

#[test]
fn a_task_that_is_not_root_has_its_directories_its_text_and_fewer_capabilities() {
    let Some(cluster) = Cluster::new() else { return };
    let script = "for d in /alloc/data /alloc/logs /alloc/tmp /local /secrets; do : >$d/it && echo $d; done; \
        ln /alloc/tmp/it /alloc/data/link && echo linked; grep CapBnd /proc/self/status; \
        echo $0 $1 $TEXT; trap exit TERM; sleep 9999 & wait";
    let task = format!(
        r#"env {{
          A    = "expanded"
          TEXT = "pa$$word $(A) $é"
        }}
        config {{
          image           = "localhost/user:1"
          entrypoint      = ["sh", "-c", "{script}", "$$$$"]
          args            = ["$(A)"]
          readonly_rootfs = true
          cap_drop        = ["CAP_NET_RAW", "cap_chown", "Kill"]
        }}"#
    );
    let fleet = cluster.open("store");
    let live = submit_until(&fleet, job("inside", "", &task), |it| it.status == ClientStatus::Running);
    if cluster.plane.has_real_node() {
        let mut said = String::new();
        eventually("it has said all", || {
            said = cluster.plane.try_kubectl(&["logs", &cluster.pod_name(live.id)], "").unwrap_or_default();
            said.contains("word")
        });
        let directories = "/alloc/data\n/alloc/logs\n/alloc/tmp\n/local\n/secrets\nlinked";
        // The runtime's own set is a80425fb, and these three are the bits 13, 0 and 5.
        assert_eq!(said, format!("{directories}\nCapBnd:\t00000000a80405da\n$$$$ $(A) pa$$word $(A) $é\n"));
    }
    let container = &cluster.pod(live.id)["spec"]["containers"][0];
    assert_eq!(container["securityContext"]["capabilities"]["drop"], json!(["NET_RAW", "CHOWN", "KILL"]));
    let mounts = container["volumeMounts"].as_array().unwrap().iter().filter(|it| it["name"] == "alloc");
    assert_eq!(Vec::from_iter(mounts.filter_map(|it| it["subPath"].as_str())), ["data", "logs", "tmp"]);
}

#[test]
fn no_request_fails_during_a_rollout_and_an_update_in_place_is_confirmed_again() {
    let Some(cluster) = Cluster::new() else { return };
    let site = |tag: u32| {
        // The delay is for the emulated node's proxy, which is slow to hear that a pod is leaving.
        let group = format!("shutdown_delay = \"15s\"\n update {{ max_surge = 1 }}\n {}", served("/"));
        job("site", &group, &format!("config {{ image = \"localhost/web:{tag}\" }}"))
    };
    let fleet = cluster.open("store");
    cluster.await_endpoints("site", &fleet.roll_out(&site(1)));
    let service = cluster.plane.get("service/site");
    let address = format!("{}:80", service["spec"]["clusterIP"].as_str().unwrap());
    let (is_real, mut pages) = (cluster.plane.has_real_node(), BTreeSet::new());
    eventually("the Service answers", || !is_real || fetch(&address).is_ok());

    fleet.jobs().submit(site(2)).unwrap();
    eventually("the old allocation has stopped", || {
        pages.extend(is_real.then(|| fetch(&address).unwrap()));
        fleet.allocations().list(Filter::all()).unwrap().items[0].status == ClientStatus::Complete
    });
    if is_real {
        assert_eq!(Vec::from_iter(pages), ["1", "2"]);
        assert_eq!(fetch(&address).unwrap(), "2");
    }
    assert_eq!(fleet.outcome(&site(2), 1).status, DeploymentStatus::Successful);
    cluster.await_endpoints("site", &fleet.live());

    let (before, mut tagged) = (fleet.live()[0].id, site(2));
    tagged.groups[0].services[0].tags.push("new".into());
    assert_eq!(fleet.roll_out(&tagged)[0].id, before);
}

//! Batch, system and parameterized jobs.

use fleetcore::{Allocation, ClientStatus, Dispatch, Filter, JobId, JobOutcome};
use serde_json::json;

use super::rig::{Cluster, Fleet, task, typed};
use crate::kubernetes::plane::{eventually, patience};

const NO_RESCHEDULE: &str = "reschedule {\n attempts = 0\n unlimited = false\n }\n";

fn outcome(fleet: &Fleet, job: &JobId) -> JobOutcome {
    fleet.within(patience()).jobs().wait_finished(job).unwrap().outcome
}

fn all(fleet: &Fleet) -> Vec<Allocation> {
    fleet.allocations().list(Filter::all()).unwrap().items
}

#[test]
fn work_completes_with_its_main_tasks_or_its_leader_and_its_pods_go() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let sidecar = task("beside", "serve", "lifecycle {\n hook = \"prestart\"\n sidecar = true\n }");
    let batch = typed("batch", "", &(task("work", "exit 0", "") + &sidecar));
    let mut sysbatch =
        typed("sysbatch", "", &(task("work", "exit 0", "leader = true") + &task("other", "serve", "")));
    sysbatch.id = "everywhere".into();
    for job in [&batch, &sysbatch] {
        fleet.jobs().submit(job.clone()).unwrap();
    }
    assert_eq!([batch, sysbatch].map(|job| outcome(&fleet, &job.job_id())), [JobOutcome::Succeeded; 2]);
    assert_eq!(Vec::from_iter(all(&fleet).iter().map(|it| it.status)), [ClientStatus::Complete; 4]);
    cluster.await_images(&[]);
}

#[test]
fn work_that_keeps_failing_uses_its_restarts_and_fails() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    for attempts in [0, 1] {
        let work = task("work", "exit 3", &format!("restart {{ attempts = {attempts} }}"));
        let mut job = typed("batch", "", &format!("{NO_RESCHEDULE}{work}"));
        job.id = format!("tries-{attempts}");
        fleet.jobs().submit(job.clone()).unwrap();
        assert_eq!(outcome(&fleet, &job.job_id()), JobOutcome::Failed);
    }
    for it in all(&fleet) {
        assert!(it.message.starts_with("task \"work\" has no restarts left: exited with code 3"), "{it:?}");
    }
    cluster.await_images(&[]);
}

#[test]
fn a_child_has_its_payload_and_is_not_run_again_if_it_ends_while_no_engine_looks() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let work = task("work", "serve", "dispatch_payload { file = \"in/put\" }");
    fleet.jobs().submit(typed("batch", "parameterized {}", &format!("{NO_RESCHEDULE}{work}"))).unwrap();
    let dispatch = |payload: &[u8]| {
        fleet.jobs().dispatch("work", Dispatch::default().payload(payload)).unwrap().child.unwrap()
    };
    assert_eq!(outcome(&fleet, &dispatch(&[255])), JobOutcome::Failed);
    assert!(all(&fleet)[0].message.ends_with("a payload that is not UTF-8 text"));

    let child = dispatch("é\0\n".as_bytes());
    eventually("it runs", || fleet.live().iter().any(|it| it.status == ClientStatus::Running));
    let id = fleet.live()[0].id;
    let pod = cluster.pod(id);
    assert_eq!(pod["metadata"]["labels"]["fleetcore/parent"], "work");
    assert_eq!(pod["metadata"]["annotations"]["fleetcore/payload"], "é\0\n");
    let mounts = pod["spec"]["containers"][0]["volumeMounts"].as_array().unwrap();
    assert_eq!(mounts.last().unwrap()["mountPath"], "/local/in/put");

    drop(fleet);
    let mut container = pod["status"]["containerStatuses"][0].clone();
    container["state"] = json!({"terminated": {"exitCode": 0}});
    let status = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}}).to_string();
    cluster.plane.kubectl(&[
        "patch",
        "pod",
        &cluster.pod_name(id),
        "--subresource=status",
        "--patch",
        &status,
    ]);
    let fleet = cluster.open("store");
    assert_eq!((outcome(&fleet, &child), all(&fleet).len()), (JobOutcome::Succeeded, 2));
    cluster.await_images(&[]);
}

#[test]
fn a_system_job_has_a_pod_on_each_node() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let group = format!("update {{ min_healthy_time = \"0s\" }}\n{}", task("agent", "serve", ""));
    assert_eq!(fleet.roll_out(&typed("system", "", &group)).len(), 3);
    let mut nodes = Vec::from_iter(cluster.pods().iter().map(|pod| pod["spec"]["nodeName"].clone()));
    nodes.sort_by_key(ToString::to_string);
    assert_eq!(nodes, ["a", "b", "c"].map(|letter| cluster.node(letter)));
}

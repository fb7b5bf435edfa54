//! Disks that follow their allocations, and CSI volumes.

use fleetcore::{EventKind, Interest, Job, Topic};
use serde_json::{Value, json};

use super::containers::{AT_ONCE, app, expect_output, mounted, trusting};
use super::rig::{Cluster, typed};
use crate::kubernetes::plane::{PATIENCE, eventually};

/// A job with a disk that migrates, to which each version adds its number.
fn migrating(version: u32) -> Job {
    let script = "cd /alloc/data; [ -e runs ] || { mkdir -m 750 own; ln -s /alloc/data/runs link; }; \
        echo -n $VERSION | tee -a runs >>/local/runs; echo $(cat link) $(cat /local/runs) $(stat -c %u:%a own)";
    let task = app(script, "", &format!("user = \"1000\"\n env {{ VERSION = {version} }}"));
    let policies = "migrate { min_healthy_time = \"0s\" }\n ephemeral_disk { migrate = true }\n";
    typed("service", "", &format!("{AT_ONCE}{policies}{task}"))
}

/// Waits until the one disk's record has `place` in its node or directory, and no courier is left.
fn await_record(cluster: &Cluster, place: &str) {
    eventually(&format!("the disk is at {place}"), || {
        let records = cluster.plane.get("secrets");
        let home = &records["items"][0]["metadata"]["annotations"]["fleetcore/disk-home"];
        home.as_str().is_some_and(|it| it.contains(place)) && cluster.pods().len() == 1
    });
}

#[test]
fn a_disk_is_served_from_a_drained_node_and_left_on_one_that_is_down() {
    let Some(cluster) = trusting() else { return };
    let fleet = cluster.open("store");
    let notices = fleet.subscribe(Interest::topics([Topic::Notices])).unwrap();
    let first = fleet.roll_out(&migrating(1)).remove(0);
    await_record(&cluster, first.machine.as_str());

    cluster.plane.kubectl(&["cordon", first.machine.as_str()]);
    fleet.machines().drain(first.machine.clone(), None).unwrap();
    let (_, second) = fleet.replacement(first.id);
    await_record(&cluster, second.machine.as_str());
    let scheduled = format!("{}-courier to {}", cluster.pod_name(second.id), first.machine);
    eventually("it had a courier", || cluster.plane.get("events").to_string().contains(&scheduled));

    cluster.set_ready(second.machine.as_str(), "False");
    let message = loop {
        match notices.next(PATIENCE).unwrap().kind {
            EventKind::Notice(it) if it.message.contains("starts without its ephemeral_disk") => {
                break it.message;
            }
            _ => {}
        }
    };
    assert!(
        message.ends_with(&format!("on {}: that node is gone or not ready", second.machine)),
        "{message}"
    );
}

fn claim(cluster: &Cluster, name: &str) {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    cluster.plane.create(&claim.to_string());
}

/// These run on the stand-in, and under `make test-node` on a real node, where they read what the tasks see.
mod on_node {
    use super::*;

    /// There is one real node, so this disk moves to another directory, in the same way as to another node.
    #[test]
    fn a_disk_that_migrates_arrives_with_its_owners_modes_and_links() {
        let Some(mut cluster) = trusting() else { return };
        for (version, place, runs) in
            [(1, "/tmp/first", "1"), (2, "/tmp/second", "12"), (3, "/tmp/first", "123")]
        {
            cluster.settings.sticky_directory = place.into();
            let fleet = cluster.open("store");
            let live = fleet.roll_out(&migrating(version)).remove(0);
            expect_output(&cluster, &live, &[&format!("{runs} {runs} 1000:750")]);
            await_record(&cluster, place);
        }
    }

    #[test]
    fn a_csi_volume_is_the_claim_of_its_namespace_and_index_and_has_one_writer() {
        let Some(cluster) = Cluster::new() else { return };
        claim(&cluster, "default.db.0");
        let job = |version: u32| {
            let volume = r#"volume "it" {
                type            = "csi"
                source          = "db"
                per_alloc       = true
                access_mode     = "single-node-writer"
                attachment_mode = "file-system"
            }"#;
            let mount = "volume_mount {\n volume = \"it\"\n destination = \"/db\"\n }";
            let task = app(&format!("echo {version} >>/db/runs; cat /db/runs"), "", mount);
            typed("service", "", &format!("{AT_ONCE}{volume}\n{task}"))
        };
        let fleet = cluster.open("store");
        let first = fleet.roll_out(&job(1)).remove(0);
        let pod = cluster.pod(first.id);
        assert_eq!(mounted(&pod, "/db"), json!({"persistentVolumeClaim": {"claimName": "default.db.0"}}));
        let apart =
            &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let labels = apart[0]["labelSelector"]["matchLabels"].as_object().unwrap();
        assert!(labels.iter().all(|(key, value): (_, &Value)| pod["metadata"]["labels"][key] == *value));
        expect_output(&cluster, &first, &["1"]);
        if cluster.plane.has_real_node() {
            expect_output(&cluster, &fleet.roll_out(&job(2))[0], &["1", "2"]);
        }
    }
}

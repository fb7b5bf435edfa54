//! Devices, host networks and disks that are kept.

use std::net::TcpListener;
use std::time::SystemTime;

use super::*;
use crate::model::{AllocationId, AssignedDevice, Port};
use crate::ports::PortError;
use crate::store::stop_reason;

#[test]
fn a_task_is_told_of_its_own_gpus() {
    let root = Root::new();
    let host = root.host();
    let mut app =
        alone(1, shell("app", "echo $CUDA_VISIBLE_DEVICES $NOMAD_DEVICE_IDS >$OUT/seen; sleep 600"));
    let devices = [("app", "nvidia/gpu/T4", "3"), ("app", "acme/fpga", "f"), ("other", "nvidia/gpu/T4", "4")];
    for (task, name, id) in devices {
        let device = AssignedDevice { task: task.into(), name: name.into(), id: id.into(), share: 1000 };
        app.allocation.devices.push(device);
    }
    host.start(&app);
    assert_eq!(root.lines("seen", 1), ["3 3,f"]);
}

#[test]
fn a_check_reaches_a_port_on_its_host_network_if_that_is_this_hosts() {
    let root = Root::new();
    let mut host = root.host();
    let server = TcpListener::bind("127.0.0.2:0").unwrap();
    let value = server.local_addr().unwrap().port();
    let on = |id, address: &str, checks: Value| {
        let group = json!({
            "Tasks": [shell("app", "exec sleep 600")],
            "Networks": [{"DynamicPorts": [{"Label": "dns", "HostNetwork": "private"}]}],
            "Services": [{"PortLabel": "dns", "Checks": checks}],
        });
        let mut app = assignment(id, group);
        app.allocation.ports = vec![Port { label: "dns".into(), value, to: value, address: address.into() }];
        app
    };
    let app = on(1, "127.0.0.2", json!([{"Name": "up", "Type": "tcp", "Timeout": 60 * SECOND}]));
    host.start(&app);
    host.until(&app, |seen| seen.check_is("up", CheckStatus::Passing));

    // It has no check, so nothing would connect there even if it were started.
    let refused = host.local.runner.start(&NeverCancelled, &on(2, "198.51.100.7", json!([])));
    assert!(matches!(refused, Err(PortError::Rejected(why)) if why.contains("only on this host")));
}

/// An allocation that adds its id to its data, and shows what that holds then.
fn keeper(id: u64, machine: &str, disk: &str) -> Assignment {
    let script = "cd $NOMAD_ALLOC_DIR/data; touch $NOMAD_ALLOC_ID; echo * >>$OUT/seen; exec sleep 600";
    let mut app = assignment(id, json!({"Tasks": [shell("app", script)], "EphemeralDisk": {disk: true}}));
    (app.allocation.machine, app.allocation.previous) = (machine.into(), Some(AllocationId(id - 1)));
    app
}

#[test]
fn data_stays_on_a_machine_if_it_is_sticky_and_leaves_it_if_it_migrates() {
    let root = Root::new();
    let line = [(1, "m1", "Sticky"), (2, "m1", "Sticky"), (3, "m2", "Migrate"), (4, "m1", "Sticky")];
    for (id, machine, disk) in line {
        let (mut host, app) = (root.host(), keeper(id, machine, disk));
        host.start(&app);
        root.lines("seen", id as usize);
        host.stop(&app);
        host.local.runner.detach();
    }
    assert_eq!(root.lines("seen", 4), ["1", "1 2", "1 2 3", "4"]);

    // The third's has waited too long, and the fifth has no replacement to come.
    let kept = || layout::entries(&root.path().join(".kept")).unwrap();
    let third = kept().into_iter().find(|place| place.to_str().unwrap().ends_with("+3")).unwrap();
    fs::File::open(third).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let (mut host, mut last) = (root.host(), keeper(5, "m1", "Sticky"));
    host.start(&last);
    assert_eq!(root.lines("seen", 5)[4], "4 5");
    last.allocation.desired_description = stop_reason::NOT_NEEDED.into();
    host.stop(&last);
    let [place] = &kept()[..] else { panic!("{:?}", kept()) };
    assert_eq!(host.seen[&5].message, format!("its data is kept in {:?} for 7 days", place.join("m1")));
    assert!(place.join("m1/4").exists());

    // Nobody gets that.
    let later = keeper(7, "m1", "Sticky");
    host.start(&later);
    let seen = host.until(&later, |seen| seen.status == ClientStatus::Running);
    assert_eq!(seen.message, "it started with an empty alloc/data, without the data of allocation 6");
}

#[test]
fn data_passes_over_a_replacement_that_never_started() {
    let root = Root::new();
    let mut host = root.host();
    let (first, mut other, third) =
        (keeper(1, "m1", "Sticky"), keeper(2, "m1", "Sticky"), keeper(4, "m1", "Sticky"));
    (other.allocation.index, other.allocation.previous) = (1, None);
    for (count, app) in [(1, &first), (2, &other), (3, &third)] {
        host.start(app);
        root.lines("seen", count);
        host.stop(app);
    }
    assert_eq!(root.lines("seen", 3), ["1", "2", "1 4"]);
}

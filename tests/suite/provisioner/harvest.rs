//! Which instances are stopped.

use std::time::Duration;

use fleetcore::*;

use super::rig::*;

#[test]
fn a_removed_machines_instance_is_stopped_and_a_kept_one_never() {
    let rig = Rig::with(|it| it.cloud.zones.clear());
    rig.add([rig.existing("0", "zero", ""), rig.existing("1", "one", ""), spec("2", "")]);
    let launched = rig.instance("2");
    for id in ["1", "2"] {
        rig.engine.provisioner().set_keep_instance(id, true).unwrap();
    }
    rig.engine.provisioner().remove(["0", "1", "2"]).unwrap();
    rig.advance(0);
    assert!(["0", "1", "2"].iter().all(|id| rig.machine(id).is_none()));

    let rig = rig.reopen();
    rig.advance(3 * 24 * 3600);
    assert_eq!(rig.log().stops, [["zero"]]);
    assert_eq!(rig.running(), ["one", &launched]);
}

#[test]
fn taking_machines_over_and_removing_them_costs_one_listing_and_then_one_stop() {
    let rig = Rig::with(|it| it.cloud.zones.clear());
    rig.add([rig.existing("0", "zero", ""), rig.existing("1", "one", "")]);
    rig.engine.provisioner().set_keep_instance("1", true).unwrap();
    rig.engine.provisioner().remove(["0", "1"]).unwrap();
    rig.advance(0);
    // The engine asks every broker about zones, of which a plain one has none.
    rig.log().calls.retain(|call| !call.ends_with("zones"));
    assert_eq!(rig.log().calls, ["list", "stop"]);
    assert_eq!(rig.log().stops, [["zero"]]);
    assert!(rig.machine("0").is_none() && rig.machine("1").is_none());
}

#[test]
fn each_mode_stops_its_own_kind_of_instance_and_never_a_strangers() {
    for (harvest, at_once, later) in [
        (Harvest::None, "foreign removed unknown untagged", "foreign removed unknown untagged"),
        (Harvest::Destroyed, "foreign unknown untagged", "foreign unknown untagged"),
        (Harvest::Unknown, "foreign removed unknown untagged", "foreign removed untagged"),
        (Harvest::All, "foreign unknown untagged", "foreign untagged"),
    ] {
        let rig = Rig::with(|it| it.settings.harvest = harvest);
        rig.plant("unknown", FLEET);
        rig.plant("foreign", "another");
        rig.cloud.insert(Instance::new("untagged"));
        rig.add([rig.existing("0", "removed", "az1")]);
        rig.remove("0");
        assert!(rig.machine("0").is_none());
        rig.advance(590);
        assert_eq!(rig.running().join(" "), at_once, "{harvest}");
        rig.advance(3600);
        assert_eq!(rig.running().join(" "), later, "{harvest}");
    }
}

#[test]
fn entering_a_mode_that_sweeps_looks_at_once() {
    let rig =
        Rig::with(|it| (it.settings.harvest, it.settings.min_unknown_age) = (Harvest::None, Duration::ZERO));
    rig.plant("unknown", FLEET);
    rig.advance(3600);
    assert_eq!(rig.log().calls, [""; 0]);
    for _ in 0..2 {
        rig.engine.provisioner().set_harvest(Harvest::Unknown).unwrap();
        rig.advance(0);
    }
    assert_eq!(rig.log().calls, ["list", "stop"]);
    assert_eq!(rig.notices(NoticeKind::HarvestModeChanged), ["unknown"]);
}

#[test]
fn a_sweep_spares_a_launch_that_is_not_recorded_yet() {
    let rig = Rig::with(|it| {
        (it.cloud.launch_time, it.settings.min_unknown_age) = (Duration::from_secs(300), Duration::ZERO);
    });
    rig.add(numbered(1));
    rig.advance(3600);
    assert_eq!((rig.running(), rig.count("stop")), (vec![rig.instance("0")], 0));
}

#[test]
fn a_large_sweep_is_previewed_and_awaits_confirmation() {
    let rig = Rig::with(|it| (it.complete, it.settings.max_sweep) = (false, 2));
    let provisioner = rig.engine.provisioner();
    ["a", "b", "c", "d"].into_iter().for_each(|id| rig.plant(id, FLEET));
    assert!(matches!(provisioner.preview_sweep(), Err(Error::TimedOut(_))), "nothing is listed yet");
    rig.advance(0);
    let preview = provisioner.preview_sweep().unwrap();
    assert_eq!((preview.instances.len(), preview.too_young.len(), preview.needs_confirmation), (0, 4, true));
    rig.advance(3600);
    assert!(matches!(provisioner.confirm_sweep(["a"]), Err(Error::Conflict(_))));

    provisioner.declare_complete().unwrap();
    rig.plant("young", FLEET);
    rig.advance(300);
    assert_eq!(rig.count("stop"), 0);
    assert_eq!(
        rig.notices(NoticeKind::SweepNeedsConfirmation),
        ["a sweep of 4 unknown instances awaits confirmation"]
    );
    assert_eq!(provisioner.preview_sweep().unwrap().instances.len(), 4);

    rig.add([spec("0", "").instance(Instance::new("d"))]);
    for spared in ["d", "young"] {
        assert!(matches!(provisioner.confirm_sweep(["a", spared]), Err(Error::Stale(_))));
    }
    provisioner.confirm_sweep(["a", "b"]).unwrap();
    rig.advance(0);
    assert_eq!(rig.log().stops, [["a", "b"]]);
}

#[test]
fn what_a_confirmation_leaves_out_is_not_swept_unasked() {
    let mut rig = Rig::with(|it| it.settings.max_sweep = 2);
    ["a", "b", "c"].into_iter().for_each(|id| rig.plant(id, FLEET));
    rig.advance(3600);
    rig.engine.provisioner().confirm_sweep(["a", "b"]).unwrap();
    rig.advance(3600);
    assert_eq!(rig.running(), ["c"]);
    rig = rig.reopen();
    rig.advance(3 * 24 * 3600);
    assert_eq!(rig.running(), ["c"]);
    assert!(rig.engine.provisioner().preview_sweep().unwrap().needs_confirmation);

    rig.engine.provisioner().confirm_sweep(["c"]).unwrap();
    rig.plant("d", FLEET);
    rig.advance(3600);
    assert_eq!(rig.running(), [""; 0], "small sweeps need no confirmation again");
}

#[test]
fn a_stop_goes_by_the_recorded_id_whatever_listings_say() {
    let rig = Rig::with(|it| it.cloud.late_listings = 100);
    rig.add(numbered(1));
    rig.remove("0");
    assert_eq!(rig.running(), [""; 0]);
    assert_eq!(rig.table(), "az1=0 az2=0 az3=0");
}

#[test]
fn removing_a_machine_that_never_got_an_instance_makes_no_stop() {
    let rig = Rig::new();
    rig.add([spec("failed", "zones=az9")]);
    rig.remove("failed");
    assert_eq!((rig.machine("failed"), rig.count("stop")), (None, 0));
}

#[test]
fn stopping_an_instance_that_is_gone_is_success() {
    let rig = Rig::new();
    rig.add(numbered(1));
    rig.cloud.destroy(&rig.instance("0"));
    rig.remove("0");
    assert_eq!((rig.machine("0"), rig.count("stop")), (None, 1));
    assert_eq!(rig.notices(NoticeKind::CallFailed), [""; 0]);
}

#[test]
fn an_instance_that_cannot_be_stopped_holds_back_no_other_and_can_be_left_behind() {
    let rig = Rig::new();
    rig.add(numbered(20));
    let protected = rig.instance("7");
    let refusal = BrokerError::Rejected("protected".into());
    rig.on_stop(move |_, ids| ids.contains(&protected).then(|| Err(refusal.clone())));
    rig.engine.provisioner().remove((0..20).map(|number| number.to_string())).unwrap();
    rig.advance(0);
    assert_eq!(rig.log().stops.iter().map(Vec::len).collect::<Vec<_>>(), [20]);
    rig.advance(60);
    assert_eq!(rig.running(), [rig.instance("7")]);
    rig.engine.provisioner().set_keep_instance("7", true).unwrap();
    rig.advance(0);
    assert_eq!((rig.machine("7"), rig.running().len()), (None, 1));
}

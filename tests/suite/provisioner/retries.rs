//! What follows a call that failed.

use std::time::Duration;

use fleetcore::*;

use super::rig::*;

#[test]
fn a_transient_error_starts_afresh_with_all_its_retries_and_one_set_of_credentials() {
    let rig = Rig::with(|it| (it.cloud.zones, it.settings.retries) = (Vec::new(), 1));
    rig.on_start(|_, _| Some(Err(boom())));
    rig.add(numbered(1));
    rig.advance(3600);
    assert_eq!((rig.get("0").status, rig.get("0").message.as_str()), (MachineStatus::Error, "boom"));
    let first = std::mem::take(&mut rig.log().starts);

    rig.engine.provisioner().retry("0").unwrap();
    assert!(rig.get("0").transient);
    rig.advance(3600);
    let starts = rig.log().starts.clone();
    assert_eq!(rig.start_zones(), ["", ""]);
    assert_eq!(starts[0].credentials, starts[1].credentials);
    assert_ne!(starts[0].credentials, first[0].credentials);
    let notices = rig.notices(NoticeKind::RetriedMachinesWithErrors);
    assert_eq!(notices, ["machines whose errors were transient start afresh"]);
    assert_eq!(
        rig.notices(NoticeKind::ProcessedMachines)[0],
        "looked at every machine that was added or removed"
    );
    assert!(!rig.get("0").transient);
}

/// Marks machine 0 transient after each failure, of which there are as many as it has zones.
fn retry_until_started(rig: &Rig, constraints: &str, zones: usize) {
    (0..zones).for_each(|_| rig.cloud.fail_start(boom()));
    rig.add([spec("0", constraints).group("db")]);
    rig.advance(30);
    assert_eq!(rig.get("0").status, MachineStatus::Error);
    rig.engine.provisioner().retry("0").unwrap();
    rig.advance(60);
    assert_eq!(rig.get("0").status, MachineStatus::Started);
    assert!(rig.log().starts.iter().all(|launch| launch.constraints.to_string() == constraints));
    assert!(matches!(rig.engine.provisioner().retry("0"), Err(Error::Conflict(_))));
}

#[test]
fn a_transient_retry_keeps_to_the_constraint() {
    let rig = Rig::new();
    retry_until_started(&rig, "zones=az1", 1);
    assert_eq!(rig.start_zones(), ["az1", "az1"]);
}

#[test]
fn a_transient_retry_avoids_peers() {
    let rig = Rig::new();
    rig.add([rig.existing("peer", "p", "az1").group("db")]);
    retry_until_started(&rig, "zones=az1,az2", 2);
    assert_eq!(rig.start_zones(), ["az2", "az1", "az2"]);
}

#[test]
fn a_transient_retry_joins_a_peer_if_it_must() {
    let rig = Rig::new();
    rig.add([rig.existing("peer", "p", "az2").group("db"), rig.existing("other", "o", "az3").group("web")]);
    retry_until_started(&rig, "zones=az2", 1);
    assert_eq!(rig.start_zones(), ["az2", "az2"]);
}

#[test]
fn every_round_tries_every_zone_and_the_delay_doubles() {
    let rig = Rig::with(|it| it.settings.retries = 2);
    rig.on_start(|_, _| Some(Err(boom())));
    rig.add(numbered(1));
    let zone = rig.start_zones().remove(0);
    assert_eq!(
        rig.get("0").message,
        format!(
            "failed to start machine 0 in zone {zone:?}, retrying in 10s with new availability zone: boom"
        )
    );
    assert_eq!(rig.get("0").instance_status, InstanceStatus::Allocating);
    rig.advance(9);
    assert_eq!(rig.count("start"), 1);

    rig.advance(3600);
    let mut zones = rig.start_zones();
    zones.chunks_mut(3).for_each(<[String]>::sort);
    assert_eq!(zones, ["az1", "az2", "az3"].repeat(3));
    let notices = rig.notices(NoticeKind::CallFailed);
    assert_eq!(notices[2], "failed to start machine 0 (boom), retrying in 10s (2 more attempts)");
    assert_eq!(notices[5], "failed to start machine 0 (boom), retrying in 20s (1 more attempts)");
    assert_eq!((rig.get("0").message.as_str(), rig.count("derive_zones")), ("boom", 1));
}

#[test]
fn a_zone_independent_failure_spends_a_retry_and_leaves_no_count() {
    let rig = Rig::with(|it| it.settings.retries = 2);
    rig.on_start(|_, _| Some(Err(BrokerError::ZoneIndependent("boom".into()))));
    rig.add(numbered(1));
    assert_eq!(rig.table(), "az1=0 az2=0 az3=0");
    let rig = rig.reopen();
    rig.advance(3600);
    assert_eq!((rig.count("start"), rig.get("0").status), (3, MachineStatus::Error));
}

#[test]
fn retries_end_with_a_rejection_or_with_the_machine() {
    let rig = Rig::with(|it| it.settings.retries = 10);
    rig.cloud.fail_start(BrokerError::Rejected("no such image".into()));
    rig.cloud.fail_start(boom());
    rig.add(numbered(2));
    rig.remove("1");
    assert!(rig.machine("1").is_none());
    rig.advance(3600);
    assert_eq!((rig.count("start"), rig.count("stop")), (2, 0));
    assert_eq!(rig.get("0").message, "no such image");
}

#[test]
fn machines_that_wait_for_a_retry_hold_up_nothing_and_come_back_apart() {
    let rig = Rig::with(|it| (it.workers, it.settings.retries) = (1, 1));
    rig.on_start(|_, _| Some(Err(BrokerError::ZoneIndependent("boom".into()))));
    rig.add(numbered(40).chain([rig.existing("old", "old", "az1")]));
    rig.remove("old");
    assert_eq!((rig.count("start"), rig.count("stop")), (40, 1));
    rig.advance(11);
    assert!((41..80).contains(&rig.count("start")), "{}", rig.count("start"));
}

#[test]
fn throttling_pauses_every_call_and_costs_no_retry_or_zone() {
    let rig = Rig::new();
    rig.add([rig.existing("old", "old", "az2")]);
    rig.on_start(|_, _| Some(Err(BrokerError::Throttled("slow down".into()))));
    rig.add((0..50).map(|number| spec(&number.to_string(), "zones=az1")));
    rig.remove("old");
    assert_eq!((rig.count("start"), rig.count("stop")), (4, 0));
    rig.advance(20);
    assert_eq!(rig.count("start"), 20, "four more rounds, after pauses of 1, 2, 4 and 8 s");

    rig.on_start(|_, _| None);
    rig.advance(60);
    assert_eq!(rig.table(), "az1=50 az2=0 az3=0");
}

#[test]
fn an_invalid_credential_suspends_all_calls_until_it_is_valid_again() {
    let rig = Rig::new();
    rig.cloud.fail_start(BrokerError::InvalidCredential("key revoked".into()));
    rig.add(numbered(1));
    let calls = rig.log().calls.len();
    rig.add([spec("1", "")]);
    rig.advance(3600);
    assert_eq!(rig.log().calls.len(), calls);
    assert_eq!(rig.notices(NoticeKind::InvalidCredential), ["key revoked"]);
    assert_eq!(rig.engine.provisioner().status().unwrap().suspended.as_deref(), Some("key revoked"));

    rig.engine.provisioner().resume().unwrap();
    rig.advance(0);
    assert_eq!(rig.running().len(), 2);
}

#[test]
fn failed_listings_derivations_and_stops_are_repeated_and_stop_nothing_else() {
    let rig = Rig::with(|it| it.settings.retries = 1);
    rig.list_as(Some(Err(boom())));
    rig.on_stop(|_, _| Some(Err(boom())));
    rig.log().derived = Some(Err(boom()));
    rig.add([rig.existing("old", "old", "az1"), spec("0", "")]);
    rig.remove("old");
    rig.log().derived = None;
    rig.advance(15);
    assert_eq!(rig.get("0").status, MachineStatus::Started);
    assert_eq!(rig.machine("old").unwrap().life, Life::Dead);
    assert_eq!(rig.get("old").message, "stopping instances: boom");
    assert!(rig.notices(NoticeKind::CallFailed).contains(&"getting all instances from broker: boom".into()));
    let failing = rig.engine.provisioner().status().unwrap().failing;
    assert_eq!(failing.as_deref(), Some("getting all instances from broker: boom"));
    assert!((3..=5).contains(&rig.count("list")));

    rig.on_stop(|_, _| None);
    rig.advance(60);
    assert!(rig.machine("old").is_none());
    assert_eq!(rig.running(), [rig.instance("0")]);
}

#[test]
fn a_failed_listing_ends_the_provisioner_if_errors_stop_components() {
    let rig = Rig::with(|it| it.stop_on_error = true);
    rig.list_as(Some(Err(boom())));
    rig.add(numbered(1));
    rig.advance(3600);
    let error = "processing updated machines: getting all instances from broker: boom";
    assert_eq!(rig.notices(NoticeKind::ComponentStopped), [error]);
    assert_eq!(rig.engine.provisioner().status().unwrap().error.as_deref(), Some(error));
    assert_eq!((rig.count("list"), rig.count("start")), (1, 0));
    assert!(matches!(rig.engine.provisioner().add([spec("1", "")]), Err(Error::Disabled(_))));
    assert!(matches!(rig.engine.provisioner().resync(), Err(Error::Disabled(_))));
}

#[test]
fn a_provisioner_that_an_error_has_ended_can_be_started_again() {
    let ways: [fn(&Engine) -> Result<()>; 2] = [|it| it.resume(), |it| it.provisioner().resume()];
    for resume in ways {
        let rig = Rig::with(|it| it.stop_on_error = true);
        rig.list_as(Some(Err(boom())));
        rig.add(numbered(1));
        rig.list_as(None);
        rig.advance(3600);
        assert_eq!(rig.running(), [""; 0]);
        resume(&rig.engine).unwrap();
        rig.advance(0);
        assert_eq!(rig.running(), [rig.instance("0")]);
        assert_eq!(rig.engine.provisioner().status().unwrap().error, None);
    }
}

#[test]
fn a_failed_stop_or_derivation_ends_it_too() {
    let rig = Rig::with(|it| (it.stop_on_error, it.settings.retry_delay) = (true, Duration::ZERO));
    rig.on_stop(|_, _| Some(Err(boom())));
    rig.add(numbered(1));
    rig.remove("0");
    assert_eq!(rig.notices(NoticeKind::ComponentStopped), ["stopping instances: boom"]);

    rig.on_stop(|_, _| None);
    rig.log().derived = Some(Err(boom()));
    let rig = rig.reopen();
    rig.add([spec("1", "")]);
    assert_eq!(rig.notices(NoticeKind::ComponentStopped), ["deriving the zones of machine 1: boom"]);
    assert_eq!(rig.running(), [""; 0]);
}

//! What only real threads can show: calls that block while other things happen.

use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};
use fleetcore::*;

use super::rig::*;

/// Holds calls until it is dropped.
struct Barrier {
    entered: Receiver<()>,
    _release: Sender<()>,
}

impl Barrier {
    /// The barrier, and what a call does to wait at it.
    fn new() -> (Self, impl Fn() + Send + Sync) {
        let ((enter, entered), (release, released)) = (unbounded(), unbounded::<()>());
        let wait = move || {
            if enter.send(()).is_ok() {
                released.recv_timeout(PATIENCE).unwrap_err();
            }
        };
        (Self { entered, _release: release }, wait)
    }

    fn before_starts(rig: &Rig) -> Self {
        let (barrier, wait) = Self::new();
        rig.on_start(move |_, _| {
            wait();
            None
        });
        barrier
    }

    fn await_calls(&self, count: usize) {
        (0..count).for_each(|_| self.entered.recv_timeout(PATIENCE).unwrap());
    }
}

fn threaded() -> Rig {
    Rig::with(|it| it.threads = true)
}

fn await_batches(rig: &Rig, count: usize) {
    rig.wait_until("a processed batch", || rig.notices(NoticeKind::ProcessedMachines).len() >= count);
}

#[test]
fn an_idle_provisioner_calls_nothing_even_when_resized() {
    let rig = threaded();
    for _ in 0..2 {
        rig.engine.set_workers(5).unwrap();
    }
    rig.wait_until("the resizing", || !rig.notices(NoticeKind::ResizedWorkerPool).is_empty());
    rig.engine.provisioner().status().unwrap();
    assert_eq!(rig.notices(NoticeKind::ResizedWorkerPool).len(), 1);
    rig.engine.shutdown(PATIENCE).unwrap();
    assert_eq!(rig.log().calls, [""; 0]);
    assert_eq!(rig.engine.provisioner().add(numbered(1)), Err(Error::ShutDown));
}

#[test]
fn a_machine_that_is_being_stopped_is_stopped_once() {
    let rig = threaded();
    let (barrier, wait) = Barrier::new();
    rig.on_stop(move |_, _| {
        wait();
        None
    });
    rig.add([rig.existing("0", "0", "az1")]);
    await_batches(&rig, 1);
    rig.remove("0");
    await_batches(&rig, 2);
    barrier.await_calls(1);
    rig.remove("0");
    assert!(matches!(rig.engine.provisioner().set_keep_instance("0", true), Err(Error::Conflict(_))));
    drop(barrier);
    rig.wait_until("the removal", || rig.machine("0").is_none());
    assert_eq!(rig.log().stops, [["0"]]);
}

#[test]
fn a_machine_removed_during_its_start_is_stopped_afterwards() {
    let rig = threaded();
    let barrier = Barrier::before_starts(&rig);
    rig.add([spec("0", "zones=az1")]);
    barrier.await_calls(1);
    rig.remove("0");
    await_batches(&rig, 2);
    assert_eq!((rig.machine("0").unwrap().life, rig.count("stop")), (Life::Dying, 0));
    drop(barrier);
    rig.wait_until("the removal", || rig.machine("0").is_none());
    assert_eq!(rig.count("start"), 1);
    assert_eq!(rig.log().stops, [["sim-1"]]);
}

#[test]
fn a_start_that_fails_after_its_machine_was_removed_is_not_repeated() {
    let rig = Rig::with(|it| {
        (it.threads, it.settings.retries, it.settings.retry_delay) = (true, 9, Duration::ZERO)
    });
    let barrier = Barrier::before_starts(&rig);
    rig.cloud.fail_start(boom());
    rig.add(numbered(1));
    barrier.await_calls(1);
    rig.remove("0");
    drop(barrier);
    rig.wait_until("the removal", || rig.machine("0").is_none());
    assert_eq!((rig.count("start"), rig.count("stop")), (1, 0));
}

#[test]
fn resizing_under_load_drops_no_start_and_no_deferred_stop() {
    let rig = threaded();
    let barrier = Barrier::before_starts(&rig);
    rig.add(numbered(60));
    barrier.await_calls(2);
    rig.engine.set_workers(24).unwrap();
    barrier.await_calls(10);
    (0..30).for_each(|number| rig.remove(&number.to_string()));
    rig.engine.set_workers(1).unwrap();
    drop(barrier);
    rig.wait_until("the removals", || (0..30).all(|number| rig.machine(&number.to_string()).is_none()));
    rig.wait_until("the starts", || (30..60).all(|number| rig.get(&number.to_string()).instance.is_some()));
    assert_eq!(rig.running().len(), 30);
}

#[test]
fn launches_that_block_leave_a_worker_for_stops() {
    let rig = threaded();
    let barrier = Barrier::before_starts(&rig);
    rig.add(numbered(20).chain([rig.existing("old", "old", "az1")]));
    barrier.await_calls(2);
    rig.remove("old");
    rig.wait_until("the removal", || rig.machine("old").is_none());
    assert_eq!(rig.running(), [""; 0]);
}

#[test]
fn starts_that_hang_in_one_zone_hold_up_none_in_the_others() {
    let rig = Rig::with(|it| (it.threads, it.settings.launch_deadline) = (true, Duration::from_secs(60)));
    rig.add([spec("first", "zones=az2")]);
    rig.wait_until("a start that shows the usual time", || rig.get("first").instance.is_some());
    let (barrier, wait) = Barrier::new();
    rig.on_start(move |_, launch| {
        if launch.zone == "az1" {
            wait();
        }
        None
    });
    let bound = ["a", "b", "c", "d", "e", "f"];
    rig.add(bound.map(|id| spec(id, "zones=az1")));
    barrier.await_calls(4);

    rig.add(numbered(30));
    rig.wait_until("the other starts", || (0..30).all(|it| rig.get(&it.to_string()).instance.is_some()));
    assert_eq!(rig.start_zones().iter().filter(|zone| *zone == "az1").count(), 4);
    let notice = "starts in zone \"az1\" do not return, so other zones go first";
    assert!(rig.notices(NoticeKind::CallFailed).contains(&notice.into()));
    assert!(bound.iter().all(|id| !rig.get(id).message.contains("timed out")));

    drop(barrier);
    rig.wait_until("the starts that waited", || bound.iter().all(|id| rig.get(id).instance.is_some()));
    rig.add([spec("last", "")]);
    rig.wait_until("the last start", || rig.get("last").instance.is_some());
    assert_eq!((rig.get("last").zone.as_str(), rig.count("start")), ("az1", 38));
}

#[test]
fn starts_that_hang_in_every_zone_are_no_more_than_the_workers() {
    let rig = Rig::with(|it| (it.threads, it.settings.launch_deadline) = (true, Duration::from_secs(20)));
    let barrier = Barrier::before_starts(&rig);
    rig.add(numbered(30));
    rig.wait_until("every zone to hang", || rig.notices(NoticeKind::CallFailed).len() == 3);
    assert_eq!(rig.engine.provisioner().status().unwrap().in_flight, 4);
    drop(barrier);
    rig.wait_until("the starts", || (0..30).all(|it| rig.get(&it.to_string()).instance.is_some()));
}

#[test]
fn a_start_that_shutdown_interrupts_is_adopted_by_the_next_engine() {
    let rig = Rig::with(|it| (it.threads, it.cloud.ignore_tokens) = (true, true));
    let ((enter, entered), cloud) = (unbounded(), rig.cloud.clone());
    rig.on_start(move |call, launch| {
        cloud.start(call, launch, &|_| {}).unwrap();
        enter.send(()).unwrap();
        assert!(call.wait_cancelled(PATIENCE));
        Some(Err(BrokerError::Failed("cancelled".into())))
    });
    rig.add(numbered(1));
    entered.recv_timeout(PATIENCE).unwrap();
    let rig = rig.reopen();
    rig.wait_until("the adoption", || rig.get("0").status == MachineStatus::Started);
    assert_eq!((rig.running(), rig.count("start")), (vec![rig.instance("0")], 1));
}

#[test]
fn five_hundred_slow_launches_are_in_flight_on_sixteen_workers() {
    let rig = Rig::with(|it| (it.threads, it.workers) = (true, 16));
    let (asked, launches) = unbounded();
    rig.on_start(move |_, launch| asked.send(launch.token.clone()).ok().map(|()| Ok(Started::Pending)));
    rig.add(numbered(500));
    let tokens: Vec<String> = (0..500).map(|_| launches.recv_timeout(PATIENCE).unwrap()).collect();
    assert_eq!(rig.engine.provisioner().status().unwrap().in_flight, 500);
    for token in tokens {
        rig.engine.provisioner().complete(&token, Ok(Instance::new(&token))).unwrap();
    }
    assert!((0..500).all(|number| rig.get(&number.to_string()).instance.is_some()));
    assert_eq!(rig.count("start"), 500);
}

#[test]
fn a_preview_waits_for_a_listing_or_says_why_there_is_none() {
    let rig = threaded();
    rig.plant("unknown", FLEET);
    assert_eq!(rig.engine.provisioner().preview_sweep().unwrap().too_young, rig.cloud.instances());
    rig.list_as(Some(Err(boom())));
    let error = rig.reopen().engine.provisioner().preview_sweep().unwrap_err();
    assert_eq!(error, Error::Provider("getting all instances from broker: boom".into()));
}

#[test]
fn an_instance_that_an_overdue_start_returns_is_still_recorded() {
    let rig = Rig::with(|it| (it.threads, it.settings.launch_deadline) = (true, Duration::from_millis(1)));
    rig.list_as(Some(Ok(Vec::new())));
    let barrier = Barrier::before_starts(&rig);
    rig.add(numbered(1));
    rig.wait_until("the time-out", || rig.get("0").message.contains("timed out"));
    drop(barrier);
    rig.wait_until("the instance", || rig.get("0").status == MachineStatus::Started);
    assert_eq!(rig.count("start"), 1);
}

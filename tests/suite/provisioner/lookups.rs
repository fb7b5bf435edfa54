//! Outages of what a machine's start must look up first.

use std::sync::Arc;
use std::time::Duration;

use fleetcore::*;
use parking_lot::Mutex;

use super::rig::*;
use crate::world::{JOB, job};

const HOURS: u64 = 3600;

/// A catalog that fails for the base `down` while `is_out`, and counts its calls.
#[derive(Default)]
struct Mirror {
    is_out: bool,
    calls: u32,
}

struct Shared(Arc<Mutex<Mirror>>);

impl Catalog for Shared {
    fn images(&self, _: &dyn Call, wanted: &Wanted) -> Result<Option<Vec<Image>>, PortError> {
        let mut mirror = self.0.lock();
        mirror.calls += 1;
        if mirror.is_out && wanted.base == "down" { Err(PortError::Failed("503".into())) } else { Ok(None) }
    }
}

fn during_outage(edit: impl FnOnce(&mut Setup)) -> (Rig, Arc<Mutex<Mirror>>) {
    let mirror = Arc::new(Mutex::new(Mirror { is_out: true, calls: 0 }));
    let lent = mirror.clone();
    let rig = Rig::with(|it| {
        it.catalog = Some(Arc::new(move |builder| builder.catalog(Shared(lent.clone()))));
        edit(it);
    });
    (rig, mirror)
}

fn affected() -> MachineSpec {
    edited(spec("0", ""), |it| it.base = "down".into())
}

fn set_pool(rig: &Rig, minimum: u32, base: &str) {
    let mut pool = PoolSpec::new("default", minimum, 2);
    pool.base = base.into();
    rig.engine.pools().set(pool).unwrap();
    rig.advance(0);
}

fn pool(rig: &Rig) -> PoolStatus {
    rig.engine.pools().get("default").unwrap().status
}

#[test]
fn a_machine_waits_out_the_catalog_and_keeps_its_retries() {
    let (rig, mirror) = during_outage(|it| (it.settings.retries, it.cloud.zones) = (1, Vec::new()));
    rig.add([affected(), spec("other", "")]);
    rig.advance(HOURS);
    let rig = rig.reopen();
    rig.advance(2 * HOURS);
    let waiting = rig.get("0");
    assert_eq!(waiting.instance_status, InstanceStatus::Allocating);
    assert_eq!(waiting.message, "waiting for the catalog's images: 503");
    assert_eq!(rig.get("other").status, MachineStatus::Started);
    assert!((30..=45).contains(&mirror.lock().calls));

    mirror.lock().is_out = false;
    rig.cloud.fail_start(boom());
    rig.advance(400);
    assert_eq!((rig.get("0").status, rig.count("start")), (MachineStatus::Started, 3));
}

#[test]
fn lookups_slow_down_even_if_launches_have_no_delay() {
    let (rig, mirror) = during_outage(|it| it.settings.retry_delay = Duration::ZERO);
    rig.add([affected()]);
    rig.advance(HOURS);
    assert!((45..=70).contains(&mirror.lock().calls));
}

#[test]
fn a_machine_waits_for_the_zones_of_its_placement_and_can_be_removed_meanwhile() {
    let rig = Rig::new();
    rig.log().derived = Some(Err(boom()));
    rig.add(numbered(2));
    rig.advance(3 * HOURS);
    assert_eq!(rig.get("0").message, "waiting for the zones of its placement: boom");
    rig.remove("1");
    assert!(rig.machine("1").is_none());
    rig.log().derived = None;
    rig.advance(400);
    assert_eq!(rig.running(), [rig.instance("0")]);
}

#[test]
fn a_pool_keeps_its_waiting_machines_and_then_gives_them_their_whole_time() {
    let (rig, mirror) = during_outage(|it| it.cloud.profile = None);
    set_pool(&rig, 2, "down");
    rig.advance(HOURS);
    let rig = rig.reopen();
    rig.advance(2 * HOURS);
    assert_eq!(pool(&rig).problems, ["machine default-1 is waiting for the catalog's images: 503"]);
    assert_eq!(pool(&rig).starting, 2);

    mirror.lock().is_out = false;
    rig.advance(590);
    assert_eq!((rig.running().len(), rig.count("stop")), (2, 0));
    assert!(rig.get("default-2").instance.is_some() && pool(&rig).problems.is_empty());
}

#[test]
fn a_pool_drops_a_waiting_machine_when_its_work_or_its_spec_is_gone() {
    let (rig, _) = during_outage(|_| {});
    set_pool(&rig, 0, "down");
    rig.engine.jobs().submit(job("1", 1, |group| group.tasks[0].driver = "exec".into())).unwrap();
    rig.advance(3 * HOURS);
    assert!(rig.machine("default-1").is_some(), "{:?}", pool(&rig));
    rig.engine.jobs().stop(JOB).unwrap();
    rig.advance(0);
    assert_eq!(pool(&rig).machines, 0);

    set_pool(&rig, 2, "down");
    set_pool(&rig, 2, "mended");
    assert_eq!(pool(&rig).ready, 2);
}

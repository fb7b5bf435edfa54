//! A pool on the local provider, with threads and real processes.

use fleetcore::job::HealthCheck;
use fleetcore::providers::{Local, LocalSettings};
use fleetcore::{DeploymentStatus, Interest};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_rollout_goes_from_no_machines_through_three_zones_and_a_canary_to_none() {
    let root = tempfile::tempdir().unwrap();
    let local = Local::new(root.path(), LocalSettings::default()).unwrap();
    let world = World(Engine::builder().broker(local.broker()).runner(local.runner()).open().unwrap());
    let events = world.subscribe(Interest::all()).unwrap();
    let wait_for_machines = |count| {
        while world.pools().get("default").unwrap().status.machines != count {
            assert!(events.next(PATIENCE).is_ok(), "{:?}", world.pools().list());
        }
    };
    let roll_out = |version: u64| {
        let job = sized(3, 3000, |group| {
            zone_spread(group);
            let (task, update) = (&mut group.tasks[0], &mut group.update);
            task.driver = "raw_exec".into();
            task.config.insert("command".into(), "sleep".into());
            task.config.insert("args".into(), serde_json::json!([(100 + version).to_string()]));
            (update.canary, update.auto_promote) = (1, true);
            (update.health_check, update.min_healthy_time) =
                (HealthCheck::TaskStates, Duration::from_millis(50));
        });
        world.jobs().submit(job).unwrap();
        let deployment = world.within(PATIENCE).jobs().wait(JOB, version).unwrap().unwrap();
        assert_eq!(deployment.status, DeploymentStatus::Successful);
    };
    world.pools().set(pool(0, 8).idle_time(Duration::from_millis(300))).unwrap();

    roll_out(0);
    let machines = world.machines().list(Filter::all()).unwrap().items;
    let zones = machines.iter().map(|it| it.profile.attributes["zone"].clone());
    assert_eq!(sorted(zones), ["zone-a", "zone-b", "zone-c"]);

    roll_out(1);
    assert_eq!(world.live().iter().filter(|it| it.machine.as_str() == "default-4").count(), 1);
    wait_for_machines(3);

    world.jobs().stop(JOB).unwrap();
    wait_for_machines(0);
    let left = std::fs::read_dir(root.path()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(left.filter(|path| path.is_dir()).count(), 0);
}

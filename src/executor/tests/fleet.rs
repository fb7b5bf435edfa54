//! The runner under a real engine: data through every kind of replacement, and changes at a rollout's pace.

use super::renderer::showing;
use super::*;
use crate::Engine;
use crate::model::{Allocation, DeploymentStatus, Filter, Job, LogRequest, PoolSpec};

fn open(root: &Root) -> Engine {
    let mut settings = LocalSettings::default();
    settings.environment.insert("OUT".into(), root.0.path().display().to_string());
    let local = Local::new(root.path(), settings).unwrap();
    let engine = Engine::builder().broker(local.broker()).runner(local.runner()).open().unwrap();
    engine.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    engine
}

fn job(group: Value) -> Job {
    let mut group: crate::job::Group = serde_json::from_value(with(json!({"Name": "db"}), group)).unwrap();
    group.update.min_healthy_time = Duration::ZERO;
    Job::new("shop", [group])
}

fn allocations(engine: &Engine) -> Vec<Allocation> {
    let mut all = engine.allocations().list(Filter::default()).unwrap().items;
    all.sort_by_key(|it| it.id);
    all
}

/// A database that notes `release` in its data, shows what that holds, and then runs `then`. It is healthy while
/// its directory has the file `well`.
fn database(release: &str, then: &str, update: Value) -> Job {
    let script = format!(
        "D=$NOMAD_ALLOC_DIR/data; echo {release} >>$D/all; echo $(cat $D/all) | tee -a $OUT/seen; {then}"
    );
    let check = json!({"Type": "script", "Command": "test", "Args": ["-e", "well"], "Interval": SECOND, "Timeout": 60 * SECOND});
    job(json!({
        "Tasks": [with(shell("app", &script), json!({"Services": [{"Name": "db", "Checks": [check]}]}))],
        "EphemeralDisk": {"Sticky": true},
        "Update": update,
    }))
}

const SERVE: &str = "touch well; exec sleep 600";

fn deploy(engine: &Engine, job: Job, version: u64) -> DeploymentStatus {
    engine.jobs().submit(job).unwrap();
    engine.within(PATIENCE).jobs().wait("shop", version).unwrap().unwrap().status
}

#[test]
fn data_survives_an_update_a_revert_and_a_replacement_and_the_reverted_release_keeps_its_logs() {
    let root = Root::new();
    let engine = open(&root);
    let release = |name, then| database(name, then, json!({"AutoRevert": true, "ProgressDeadline": 0}));
    assert_eq!(deploy(&engine, release("a", SERVE), 0), DeploymentStatus::Successful);
    assert_eq!(deploy(&engine, release("b", SERVE), 1), DeploymentStatus::Successful);
    assert_eq!(deploy(&engine, release("bad", "exit 1"), 2), DeploymentStatus::Failed);
    engine.within(PATIENCE).jobs().wait("shop", 3).unwrap();
    let all = allocations(&engine);
    engine.allocations().replace(all[3].id).unwrap();
    assert_eq!(root.lines("seen", 5), ["a", "a b", "a b bad", "a b bad b", "a b bad b b"]);
    let logs = |it: &Allocation| engine.allocations().logs(it.id, LogRequest::new("app")).unwrap().data;
    assert_eq!([logs(&all[1]), logs(&all[2])], [&b"a b\n"[..], b"a b bad\n"]);
}

#[test]
fn a_canary_or_a_surge_starts_without_the_data_which_is_set_aside() {
    for update in [json!({"Canary": 1, "AutoPromote": true}), json!({"MaxSurge": 1})] {
        let root = Root::new();
        let engine = open(&root);
        for (version, release) in (0..).zip(["a", "b"]) {
            assert_eq!(
                deploy(&engine, database(release, SERVE, update.clone()), version),
                DeploymentStatus::Successful
            );
        }
        eventually(|| allocations(&engine)[0].status == ClientStatus::Complete);
        let [old, new] = &allocations(&engine)[..] else { panic!() };
        assert!(new.message.contains("started with an empty alloc/data"), "{new:?}");
        let kept = Path::new(old.message.split('"').nth(1).unwrap());
        assert_eq!(fs::read_to_string(kept.join("all")).unwrap(), "a\n");
    }
}

#[test]
fn a_changed_variable_restarts_one_allocation_at_a_time() {
    let root = Root::new();
    let engine = open(&root);
    let set = |value: &str| {
        engine.variables().set("default", "A", [("value".into(), value.into())].into()).unwrap()
    };
    let script = "trap 'echo down >>$OUT/story; exit' TERM; echo up $A >>$OUT/story; touch well$A; while :; do sleep 0.02; done";
    let check = json!({"Type": "script", "Command": "test", "Args": ["-e", "well${A}"], "Interval": SECOND, "Timeout": 60 * SECOND});
    let more = json!({"Templates": [showing("A", json!({"Envvars": true}))], "Services": [{"Name": "db", "Checks": [check]}]});
    engine.jobs().submit(job(json!({"Count": 3, "Tasks": [with(shell("app", script), more)]}))).unwrap();
    let waits = |it: &&Allocation| it.message == "task \"app\": waits for the variable \"A\"";
    eventually(|| allocations(&engine).iter().filter(waits).count() == 3);
    set("1");
    engine.within(PATIENCE).jobs().wait("shop", 0).unwrap();
    set("2");
    assert_eq!(root.lines("story", 9), [&["up 1"; 3][..], &["down", "up 2"].repeat(3)].concat());
}

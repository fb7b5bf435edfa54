//! What an executor does while its controller is away, and across its own restart.

use super::*;
use crate::executor::tests::renderer::showing;
use crate::model::JobType;
use crate::model::LogRequest;

#[test]
fn an_end_that_no_engine_has_stored_outlasts_lost_messages_and_restarts() {
    let (site, journal) = (Site(Root::new()), MemoryJournal::new());
    let engine = builder().journal(journal.clone()).open().unwrap();
    let executor = open_executor(&site, "m1");
    let task = shell("app", "echo ran >>$OUT/story; until test -e $OUT/go; do sleep 0.02; done");
    engine.jobs().submit(batch(task)).unwrap();
    step_until(&executor, &engine, "m1", || statuses(&engine) == [ClientStatus::Running]);
    drop(engine);
    fs::write(site.file("go"), "").unwrap();
    let tells_end = |it: &Value| it["report"]["status"] == "complete";
    eventually(|| {
        let message = as_json(&executor.next_message(PATIENCE).unwrap());
        message["status"]["reports"].as_array().is_some_and(|all| all.iter().any(tells_end))
    });
    drop(executor);

    let (executor, engine) = (open_executor(&site, "m1"), builder().journal(journal).open().unwrap());
    step(&executor, &engine, "m1");
    let [ended] = &allocations(&engine)[..] else { panic!() };
    assert_eq!((ended.status, ended.tasks[0].exit_code), (ClientStatus::Complete, Some(0)));
    assert!(as_json(&step(&executor, &engine, "m1")[0])["status"].get("reports").is_none());
    assert_eq!(site.lines("story", 1), ["ran"]);
}

#[test]
fn without_its_controller_it_adopts_checks_and_restarts_with_the_last_files() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    set_variable(&engine, "A", "1");
    let script = "echo up $A >>$OUT/story; touch $OUT/well; exec sleep 600";
    let check = json!({
        "Type": "script", "Command": "test", "Args": ["-e", "${OUT}/well"], "Interval": SECOND, "Timeout": 60 * SECOND,
        "CheckRestart": {"Limit": 2, "Grace": 0},
    });
    let more = json!({
        "Templates": [showing("A", json!({"Envvars": true}))],
        "Services": [{"Name": "web", "Checks": [check]}],
        "RestartPolicy": {"Attempts": 5, "Delay": 1, "Interval": 3600 * SECOND},
    });
    deploy(&engine, job(json!({"Tasks": [with(shell("app", script), more)]})), 0);
    drop(agent);

    set_variable(&engine, "A", "2");
    let agent = Agent::open(&site, "m1");
    fs::remove_file(site.file("well")).unwrap();
    assert_eq!(site.lines("story", 2), ["up 1", "up 1"]);
    let id = allocations(&engine)[0].id;
    let silent = engine.allocations().logs(id, LogRequest::new("app")).unwrap_err();
    assert_eq!(silent, Error::Provider("the executor of machine \"m1\" is out of contact".into()));

    agent.connect(&engine);
    assert_eq!(site.lines("story", 3)[2], "up 2");
    eventually(|| allocations(&engine)[0].tasks[0].restarts == 2);
    assert_eq!(statuses(&engine), [ClientStatus::Running]);
}

#[test]
fn only_groups_that_ask_for_it_stop_when_cut_off() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    let brief =
        group("brief", json!({"Tasks": [teller("brief")], "Disconnect": {"StopOnClientAfter": 4 * SECOND}}));
    deploy(&engine, Job::new("shop", [brief, group("lasting", json!({"Tasks": [teller("lasting")]}))]), 0);
    site.lines("story", 2);
    agent.cut_off();
    assert_eq!(site.lines("story", 3)[2], "down brief");

    agent.connect(&engine);
    assert_eq!(site.lines("story", 4)[3], "up brief");
    let lost = Vec::from_iter(allocations(&engine).into_iter().filter(|it| it.status == ClientStatus::Lost));
    assert_eq!(
        Vec::from_iter(lost.iter().map(|it| &it.message)),
        ["it was stopped after 4s without its controller"]
    );
}

#[test]
fn the_time_without_a_controller_goes_on_counting_across_a_restart() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    deploy(
        &engine,
        job(json!({"Tasks": [teller("")], "Disconnect": {"StopOnClientAfter": 3600 * SECOND}})),
        0,
    );
    site.lines("story", 1);
    drop(agent);
    drop(open_executor(&site, "m1"));
    assert!(is_alive(&site.lines("pids", 1)[0]));

    let path = site.file("m1/.executor/contact.json");
    let contact: crate::Timestamp = layout::load(&path).unwrap().unwrap();
    layout::save(&path, &contact.earlier_by(Duration::from_secs(3600))).unwrap();
    let _executor = open_executor(&site, "m1");
    assert_eq!(site.lines("story", 2), ["up", "down"]);
}

#[test]
fn what_died_with_its_machine_and_was_replaced_is_not_started_again() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let agent = Agent::join(&site, "m1", &engine);
    let restarts = json!({"RestartPolicy": {"Attempts": 5, "Delay": 1, "Interval": 3600 * SECOND}});
    deploy(&engine, job(json!({"Tasks": [with(teller("$NOMAD_ALLOC_ID"), restarts)]})), 0);
    site.lines("story", 1);
    drop(agent);
    let mut reaper = Reaper::default();
    for dir in layout::entries(&site.file("m1/m1")).unwrap() {
        reaper.kill(program::recorded(&AllocationDir(dir), "").unwrap());
    }
    eventually(|| reaper.sweep());
    engine.machines().set_down("m1").unwrap();

    let executor = open_executor(&site, "m1");
    step_until(&executor, &engine, "m1", || statuses(&engine) == [ClientStatus::Lost, ClientStatus::Running]);
    assert_eq!(site.lines("story", 2), ["up 1", "up 2"]);
}

#[test]
fn a_lost_allocation_hands_its_data_and_its_port_to_a_replacement_on_the_same_machine() {
    let sticky = (json!({"EphemeralDisk": {"Sticky": true}}), "up 1 2");
    let port = (json!({"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 8080}]}]}), "up 2");
    for (kind, (fields, last)) in
        [(JobType::Service, sticky.clone()), (JobType::System, sticky), (JobType::Service, port)]
    {
        let (site, engine) = (Site(Root::new()), builder().open().unwrap());
        let agent = Agent::join(&site, "m1", &engine);
        let script = "trap 'sleep 0.3; echo down >>$OUT/story; exit' TERM; echo $NOMAD_ALLOC_ID >>$NOMAD_ALLOC_DIR/data/all
            echo up $(cat $NOMAD_ALLOC_DIR/data/all) >>$OUT/story; while :; do sleep 0.02; done";
        let group = group("web", with(json!({"Tasks": [shell("app", script)]}), fields));
        deploy(&engine, Job::of_type(kind, "shop", [group]), 0);
        site.lines("story", 1);
        // A message in the same turn would make the machine ready again before anything is lost.
        agent.cut_off();
        eventually(|| engine.machines().set_down("m1").is_ok() && statuses(&engine)[0] == ClientStatus::Lost);
        agent.connect(&engine);
        assert_eq!(site.lines("story", 3), ["up 1", "down", last]);
        eventually(|| allocations(&engine)[0].tasks[0].status == TaskStatus::Complete);
        assert_eq!(statuses(&engine)[0], ClientStatus::Lost);
    }
}

#[test]
fn what_tasks_have_written_does_not_shrink_the_machine_s_disk() {
    let site = Site(Root::new());
    let disk_mib =
        || Executor::open(site.file("m1"), ExecutorSettings::default()).unwrap().profile().capacity.disk_mib;
    let (free, path) = (disk_mib(), site.file("m1/.executor/disk.json"));
    assert_eq!(layout::load(&path).unwrap(), Some(free));
    layout::save(&path, &(free + (1 << 30))).unwrap();
    assert_eq!(disk_mib(), free + (1 << 30));
}

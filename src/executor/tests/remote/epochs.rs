//! Whom an executor follows, and for whom an engine lets it speak.

use super::*;
use crate::executor::tests::renderer::showing;

fn conflict<T>(result: Result<T>) -> String {
    match result.err() {
        Some(Error::Conflict(why)) => why,
        other => panic!("{other:?}"),
    }
}

/// Gives the pid of the job's one task.
fn run_one(site: &Site, executor: &Executor, engine: &Engine) -> String {
    engine.jobs().submit(job(json!({"Tasks": [teller("")]}))).unwrap();
    step_until(executor, engine, "m1", || statuses(engine) == [ClientStatus::Running]);
    site.lines("story", 1);
    site.lines("pids", 1).remove(0)
}

#[test]
fn an_answer_or_a_message_that_comes_late_undoes_nothing() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    engine.jobs().submit(job(json!({"Tasks": [teller("")]}))).unwrap();
    let mut earlier = Vec::new();
    let mut step_to = |status| {
        eventually(|| {
            earlier.push(step(&executor, &engine, "m1"));
            statuses(&engine) == [status]
        })
    };
    step_to(ClientStatus::Running);
    site.lines("story", 1);
    engine.jobs().stop("shop").unwrap();
    step_to(ClientStatus::Complete);

    let ended = allocations(&engine);
    for [message, old_answer] in earlier.iter().rev() {
        executor.receive(old_answer).unwrap();
        executor.receive(&answer(&engine, "m1", message).unwrap()).unwrap();
    }
    assert!(layout::entries(&site.file("m1/.executor/allocations")).unwrap().is_empty());
    assert_eq!(allocations(&engine), ended);
    assert_eq!(site.lines("story", 2), ["up", "down"]);
}

#[test]
fn a_deposed_engine_is_refused_also_after_the_executor_s_restart() {
    let (site, journal) = (Site(Root::new()), MemoryJournal::new());
    let (old, executor) = (builder().journal(journal.clone()).open().unwrap(), open_executor(&site, "m1"));
    let pid = run_one(&site, &executor, &old);
    let stale = answer(&old, "m1", &executor.next_message(PATIENCE).unwrap()).unwrap();
    executor.receive(&stale).unwrap();

    let new = builder().journal(journal).open().unwrap();
    let term = |answer: &[u8]| as_json(answer)["orders"]["epoch"]["term"].clone();
    assert_eq!([term(&stale), term(&step(&executor, &new, "m1")[1])], [1, 2]);
    assert!(conflict(executor.receive(&stale)).contains("has epoch 1"));
    drop(executor);
    let executor = open_executor(&site, "m1");
    assert!(conflict(executor.receive(&stale)).contains("has epoch 1"));

    // Once the earlier session is silent, it would have to prove that it leads.
    let message = executor.next_message(PATIENCE).unwrap();
    assert!(matches!(answer(&old, "m1", &message), Err(Error::NotLeader(_))));
    executor.receive(&answer(&new, "m1", &message).unwrap()).unwrap();
    assert!(is_alive(&pid) && site.lines("story", 1) == ["up"]);
}

#[test]
fn a_store_that_begins_again_takes_over_and_stops_the_strays_only_once_it_is_complete() {
    let site = Site(Root::new());
    let open = || {
        builder().journal(MemoryJournal::new()).configure(|it| it.fleet_id = "ours".into()).open().unwrap()
    };
    let executor = open_executor(&site, "m1");
    let pid = run_one(&site, &executor, &open());

    // Its first allocation has the stray's id.
    let engine = open();
    engine.jobs().submit(job(json!({"Tasks": [teller("new")]}))).unwrap();
    let has_both =
        || statuses(&engine) == [ClientStatus::Running] && engine.strays().unwrap().allocations.len() == 1;
    step_until(&executor, &engine, "m1", has_both);
    assert_eq!(engine.strays().unwrap().allocations[0].name, "executor:m1/1");
    assert!(is_alive(&pid) && site.lines("story", 2) == ["up", "up new"]);

    engine.provisioner().declare_complete().unwrap();
    let is_forgotten = || layout::entries(&site.file("m1/.executor/allocations")).unwrap().len() == 1;
    step_until(&executor, &engine, "m1", is_forgotten);
    assert_eq!(site.lines("story", 3), ["up", "up new", "down"]);
    assert_eq!(
        (statuses(&engine), engine.strays().unwrap().allocations),
        (vec![ClientStatus::Running], vec![])
    );
}

#[test]
fn another_fleet_another_name_and_a_second_executor_are_refused() {
    let (site, ours, theirs) = (Site(Root::new()), builder().open().unwrap(), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    let first = executor.next_message(PATIENCE).unwrap();
    let [of_theirs, for_another] =
        [(&theirs, "m1"), (&ours, "m2")].map(|(it, name)| answer(it, name, &first).unwrap());
    ours.machines().remove("m2").unwrap();
    let pid = run_one(&site, &executor, &ours);
    assert!(conflict(executor.receive(&of_theirs)).contains("is of fleet"));
    assert!(conflict(executor.receive(&for_another)).contains("is for machine \"m2\""));

    let second = open_executor(&site, "other").next_message(PATIENCE).unwrap();
    let [message, _] = step(&executor, &ours, "m1");
    assert!(conflict(answer(&ours, "m1", &second)).contains("another executor"));
    assert!(conflict(answer(&theirs, "m1", &message)).contains("the executor's folder"));
    assert!(conflict(answer(&ours, "m3", &message)).contains("the executor's folder"));
    assert!(ours.machines().get("m3").is_err() && is_alive(&pid));
    assert!(matches!(answer(&Engine::builder().open().unwrap(), "m1", &message), Err(Error::Disabled(_))));
}

#[test]
fn a_machine_gets_and_reports_only_its_own_work() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    let [mut message, _] = step(&executor, &engine, "m1").map(|it| as_json(&it));
    step(&open_executor(&site, "m2"), &engine, "m2");
    set_variable(&engine, "A", "a value");
    let on = |name: &str, count: u32| {
        let task =
            with(shell("app", &format!("script of {name}")), json!({"Templates": [showing("A", json!({}))]}));
        let there = json!({"LTarget": "${meta.name}", "Operand": "=", "RTarget": name});
        group(name, json!({"Count": count, "Tasks": [task], "Constraints": [there]}))
    };
    engine.jobs().submit(Job::new("shop", [on("m1", 10), on("m2", 1)])).unwrap();
    eventually(|| allocations(&engine).len() == 11);
    let post = |message: &Value| {
        String::from_utf8(answer(&engine, "m1", message.to_string().as_bytes()).unwrap()).unwrap()
    };
    let work = post(&message);
    assert_eq!(["script of m1", "script of m2", "a value"].map(|it| work.matches(it).count()), [1, 0, 0]);
    message["status"]["jobs"] = json!([as_json(work.as_bytes())["orders"]["work"]["run"][0]["job"]]);
    assert!(!post(&message).contains("script of") && post(&message).len() < 2000);

    for (number, name) in (1..).zip(["m1", "m2"]) {
        let it = allocations(&engine).into_iter().find(|it| it.group == name).unwrap();
        let key = json!({"id": it.id, "created_at": it.created_at});
        message["question"] =
            json!({"allocation": key, "task": "app", "running": false, "lookups": [{"variable": "A"}]});
        let report = json!({"allocation": it.id, "status": "running"});
        message["status"]["reports"] =
            json!([{"number": number, "created_at": it.created_at, "report": report}]);
        assert_eq!(post(&message).contains("a value"), name == "m1");
        assert_eq!(engine.allocations().get(it.id).unwrap().status == ClientStatus::Running, name == "m1");
        message["question"]["lookups"] = json!([{"variable": "B"}]);
        assert_eq!(as_json(post(&message).as_bytes())["values"]["fault"]["is_lasting"], true);
    }
}

#[test]
fn a_restored_backup_hears_again_what_only_a_later_store_knew() {
    let (site, engine) = (Site(Root::new()), builder().open().unwrap());
    let executor = open_executor(&site, "m1");
    step(&executor, &engine, "m1");
    engine.jobs().submit(job(json!({"Tasks": [teller("")]}))).unwrap();
    eventually(|| statuses(&engine) == [ClientStatus::Pending]);
    let backup = engine.export().unwrap();
    step_until(&executor, &engine, "m1", || statuses(&engine) == [ClientStatus::Running]);

    let restored = builder().import(backup).open().unwrap();
    step_until(&executor, &restored, "m1", || statuses(&restored) == [ClientStatus::Running]);
    assert_eq!(allocations(&restored)[0].tasks[0].status, TaskStatus::Running);
    assert_eq!(site.lines("story", 1), ["up"]);
}

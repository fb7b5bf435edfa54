//! Submitting and planning.

use fleetcore::job::{Parameterized, Periodic, Template};
use fleetcore::{Engine, JobType};
use serde_json::json;

use super::{Client, each, named, text};
use crate::world::{World, job, typed};

#[test]
fn a_job_of_any_type_that_is_read_and_sent_back_is_unchanged() {
    let world = World::new();
    let client = Client::new(&world);
    let mut jobs = Vec::from_iter(
        ["service", "batch", "system", "sysbatch"].map(|it| typed(it.parse().unwrap(), it, "a", 1, |_| {})),
    );
    jobs.extend(["periodic", "parameterized"].map(|id| typed(JobType::Batch, id, "a", 1, |_| {})));
    jobs[0].groups[0].tasks[0].add_template(Template::new("local/a", "text"));
    jobs[1].groups[0].tasks[0]
        .extra
        .insert("Templates".into(), json!([{"DestPath": "a", "EmbeddedTmpl": "b"}]));
    jobs[4].set_periodic(Periodic::new("@yearly"));
    jobs[5].set_parameterized(Parameterized::default());
    #[cfg(feature = "hcl")]
    jobs.extend(
        [include_str!("../../jobs/shop.nomad.hcl"), include_str!("../../jobs/containers.nomad.hcl")]
            .map(|it| fleetcore::Job::parse(it).unwrap()),
    );
    for job in jobs {
        let path = format!("job/{}?namespace={}", job.id, job.namespace);
        let id = job.job_id();
        world.submit(job);
        client.run(client.get(&path));
        let versions = world.jobs().versions(id).unwrap();
        assert_eq!(versions.len(), 1, "{versions:#?}");
    }
}

#[test]
fn a_version_keeps_its_source_through_a_reopening_a_stop_and_a_revert_but_not_a_scale() {
    let world = World::new();
    for revision in ["a", "b"] {
        let body =
            json!({"Job": job(revision, 1, |_| {}), "Submission": {"Source": revision, "Format": "hcl2"}});
        Client::new(&world).ask("PUT", "jobs", body);
    }
    let world = World(Engine::builder().manual_clock().import(world.export().unwrap()).open().unwrap());
    let client = Client::new(&world);
    client.ask("PUT", "job/app/revert", json!({"JobVersion": 0, "EnforcePriorVersion": 1}));
    client.ask("DELETE", "job/app", json!(null));
    client.ask("PUT", "job/app/scale", json!({"Count": 2, "Target": {"Group": "web"}}));
    let source = |version| client.get(&format!("job/app/submission?version={version}"))["Source"].clone();
    assert_eq!([0, 1, 2, 3].map(source), ["a", "b", "a", "a"]);
    assert_eq!(client.read("job/app/submission?version=4").status, 404);
}

#[test]
fn a_plan_has_its_diff_and_its_index_guards_the_submission() {
    let world = World::new();
    let client = Client::new(&world);
    world.roll_out(job("a", 2, |_| {}));
    let new = job("b", 3, |it| it.tasks[0].resources.memory_mib = 1 << 20);
    let plan = client.ask("PUT", "job/app/plan", json!({"Job": new, "Diff": true}));
    let group = &plan["Diff"]["TaskGroups"][0];
    assert_eq!(group["Fields"], json!([{"Type": "Edited", "Name": "Count", "Old": "2", "New": "3"}]));
    assert_eq!(group["Updates"], json!({"create": 1, "create/destroy update": 2}));
    let task = &group["Tasks"][0];
    assert_eq!(task["Fields"], json!([{"Type": "Edited", "Name": "Env[REV]", "Old": "a", "New": "b"}]));
    assert_eq!(
        (&task["Annotations"][0], each(&task["Objects"][0]["Fields"], "Name")),
        (&json!("forces create/destroy update"), json!(["MemoryMB"]))
    );
    assert_eq!(plan["FailedTGAllocs"]["web"]["DimensionExhausted"], json!({"memory": 3}));

    let guarded = json!({"Job": job("c", 5, |_| {}), "EnforceIndex": true, "JobModifyIndex": plan["JobModifyIndex"], "PreserveCounts": true});
    client.ask("PUT", "job/app", guarded.clone());
    assert_eq!(client.get("job/app")["TaskGroups"][0]["Count"], 2);
    assert!(text(&client.send("PUT", "job/app", guarded)).starts_with("Enforcing job modify index"));
    assert_eq!(client.send("PUT", "job/other", json!({"Job": named("default", "app")})).status, 400);
}

#[test]
fn calling_a_drain_off_may_leave_the_machine_closed() {
    let world = World::with(Engine::builder(), &[10]);
    let client = Client::new(&world);
    world.roll_out(job("a", 2, |_| {}));
    let path = format!("node/{}", client.first("nodes"));
    client.ask("PUT", &format!("{path}/drain"), json!({"DrainSpec": {"Deadline": 60_000_000_000_u64}}));
    assert_eq!(client.get(&path)["DrainStrategy"]["Deadline"], 60_000_000_000_u64);
    client.ask("PUT", &format!("{path}/drain"), json!({"DrainSpec": null}));
    let node = client.get(&path);
    assert_eq!(
        (&node["DrainStrategy"], &node["SchedulingEligibility"]),
        (&json!(null), &json!("ineligible"))
    );
}

#[test]
fn a_client_that_knows_only_nomad_s_fields_loses_no_setting() {
    let world = World::new();
    let client = Client::new(&world);
    let update = json!({"MaxSurge": 1, "Steps": [{"Percent": 50}, {"Approval": true}], "Wave": {"Bake": 1}});
    client.run(json!({"ID": "app", "TaskGroups": [{"Name": "web", "Update": update, "Tasks": [{"Name": "t", "Driver": "test"}]}]}));
    world.jobs().stop("app").unwrap();
    let mut read = client.get("job/app");
    read["Stop"] = false.into();
    read["TaskGroups"][0]["Update"].as_object_mut().unwrap().retain(|key, _| update.get(key).is_none());
    client.run(read);
    let versions = world.jobs().versions("app").unwrap();
    assert_eq!((versions.len(), &versions[0].job), (3, &versions[2].job));
}

#[cfg(all(feature = "hcl", feature = "local"))]
#[test]
fn a_vault_token_that_the_clients_file_asks_for_is_refused_with_its_line() {
    const FILE: &str = r#"variable "env" {
          type    = bool
          default = false
        }
        job "j" {
          task "t" {
            vault { KEYS }
            driver = "raw_exec"
            config { command = "true" }
            template {
              destination = "secrets/a"
              data        = DATA
            }
          }
        }"#;
    let (engine, own) = (Engine::builder().executors(Default::default()).open().unwrap(), World::new());
    // What the client makes of each of these files.
    let job =
        fleetcore::Job::parse(FILE.replace("KEYS", "").replace("DATA", "\"{{ secret `a` }}\"")).unwrap();
    let run = |engine: &Engine, keys: &str| {
        let source = FILE.replace("KEYS", keys).replace("DATA", "file(\"a.tpl\")");
        let submission =
            json!({"Format": "hcl2", "Source": source, "VariableFlags": {"env": "true", "other": "1"}});
        Client::new(engine).send("PUT", "jobs", json!({"Job": job, "Submission": submission}))
    };
    for keys in ["env = true", "env = var.env", "disable_file = false"] {
        let answer = run(&engine, keys);
        assert!(
            answer.status == 400 && text(&answer).starts_with("job file:7:"),
            "{keys}: {}",
            text(&answer)
        );
        assert_eq!(run(&own, keys).status, 200);
    }
    let answer = run(&engine, "");
    assert!(answer.status == 200 && text(&answer).contains("no Vault token"), "{}", text(&answer));
}

//! Prefixes, pages and filters.

use fleetcore::job::{Check, Service};
use fleetcore::{CheckState, CheckStatus, ClientStatus, Report};
use serde_json::{Value, json};

use super::{Client, each, named};
use crate::world::{World, job, seconds};

#[test]
fn pages_give_every_item_once_in_either_order() {
    let world = World::new();
    let client = Client::new(&world);
    for id in ["b", "a-é%", "c", "a", "d"] {
        world.submit(named("default", id));
        client.ask("PUT", &format!("var/{}", &id[..1]), json!({"Items": {"a": "b"}}));
    }
    assert_eq!(each(&client.get("jobs?prefix=a"), "ID"), json!(["a", "a-é%"]));
    for list in ["jobs", "allocations", "evaluations", "deployments", "nodes", "vars"] {
        let mut whole = client.get(list).as_array().unwrap().clone();
        for reverse in ["False", "true"] {
            let (mut paged, mut token) = (Vec::<Value>::new(), Some(String::new()));
            while let Some(from) = token {
                let response = client.read(&format!(
                    "{list}?per_page=2&reverse={reverse}&next_token={}",
                    from.replace('%', "%25")
                ));
                paged.extend(serde_json::from_slice::<Vec<_>>(&response.body).unwrap());
                token = response.header("X-Nomad-NextToken").map(String::from);
            }
            assert!(whole.len() > 2 && paged == whole, "{list}");
            whole.reverse();
        }
    }
    assert_eq!(
        each(&client.get("allocations?filter=JobID+%3D%3D+%22c%22&per_page=1"), "JobID"),
        json!(["c"])
    );
}

#[test]
fn a_prefix_finds_its_own_record_and_only_a_whole_id_acts() {
    let world = World::new();
    let client = Client::new(&world);
    world.submit(job("a", 200, |_| {}));
    let ids = each(&client.get("allocations"), "ID");
    for id in ids.as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
        assert_eq!(each(&client.get(&format!("allocations?prefix={}", &id[..8])), "ID"), json!([id]));
        assert_eq!(client.get(&format!("evaluations?prefix={}", &id[..8])), json!([]));
        assert_eq!(client.send("PUT", &format!("allocation/{}/stop", &id[..8]), json!(null)).status, 404);
    }
    let short = &ids[0].as_str().unwrap()[..2];
    let alike = ids.as_array().unwrap().iter().filter(|it| it.as_str().unwrap().starts_with(short));
    assert_eq!(
        each(&client.get(&format!("allocations?prefix={short}")), "ID"),
        Value::from_iter(alike.cloned())
    );
}

#[test]
fn a_service_lists_an_instance_only_while_its_checks_pass() {
    let world = World::new();
    let client = Client::new(&world);
    let (mut service, mut check) = (Service::default(), Check::default());
    (check.kind, check.port, check.interval, check.timeout) =
        ("tcp".into(), "80".into(), seconds(1), seconds(1));
    (service.name, service.checks) = ("web".into(), vec![check]);
    world.submit(job("a", 1, |it| it.services.push(service)));
    for (status, count) in [(CheckStatus::Pending, 0), (CheckStatus::Passing, 1), (CheckStatus::Failing, 0)] {
        world.report(
            Report::new(world.id(0, 0)).status(ClientStatus::Running).check(CheckState::new("web", status)),
        );
        assert_eq!(client.get("service/web").as_array().unwrap().len(), count);
        assert_eq!(each(&client.get("job/app/services"), "ServiceName"), json!(["web"]));
    }
}

#[test]
fn a_job_s_own_lists_are_filtered_and_name_the_evaluation_that_placed_or_failed() {
    let world = World::with(fleetcore::Engine::builder(), &[2]);
    let client = Client::new(&world);
    let mut job = job("a", 3, |_| {});
    job.region = "eu".into();
    assert_eq!(client.read("jobs?region=eu").status, 400);
    let evaluation = client.ask("PUT", "jobs?region=eu", json!({"Job": job}))["EvalID"].clone();
    assert_eq!(each(&client.get("job/app/allocations?region=eu"), "EvalID"), json!([evaluation, evaluation]));
    assert_eq!(client.get("job/app/allocations?filter=Name+contains+`[1]`").as_array().unwrap().len(), 1);
    let first = &client.get("job/app/evaluations?per_page=1")[0];
    assert_eq!([&first["ID"], &first["Type"]], [&evaluation, &json!("service")]);
    assert_eq!(first["FailedTGAllocs"]["web"]["NodesExhausted"], 1);
    assert!(super::index_of(&client.read("job/absent/summary")) > 1);
    // Without this, `nomad alloc status -verbose` panics.
    assert!(client.get(&format!("allocation/{}", client.first("allocations")))["Metrics"].is_object());
}

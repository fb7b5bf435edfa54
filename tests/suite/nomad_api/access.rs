//! Nothing is open by default, and a caller sees only its own.

use fleetcore::nomad_api::{Access, Action, MAX_BODY_BYTES, Request, Tokens};
use fleetcore::providers::MemoryJournal;
use fleetcore::{Cancel, Engine};
use serde_json::{Value, json};

use super::{Client, each, named, text};
use crate::properties::requests::{REQUESTS, fleet};
use crate::world::World;

#[test]
fn without_a_token_everything_is_refused_and_the_read_token_changes_nothing() {
    let (engine, ids) = fleet();
    let (before, api) = (engine.export().unwrap(), Client::new(&engine).0);
    let closed = Client::with(&engine, Tokens::default()).0;
    for line in REQUESTS.lines() {
        let request = ids.request(line.as_bytes());
        let send = |api: &fleetcore::nomad_api::NomadApi, token: &str| {
            api.handle(&request.clone().header("Authorization", format!("Bearer {token}")), &Cancel::new())
        };
        assert_eq!(
            [send(&api, "").status, send(&api, "writ").status, send(&closed, "").status],
            [403; 3],
            "{line}"
        );
        let read = send(&api, "read");
        let only_reads =
            line.starts_with("GET") || ["/parse", "/validate", "/search"].iter().any(|it| line.contains(it));
        let is_private = line.contains("/var/") || line.contains("/logs/");
        assert_eq!(read.status == 403, is_private || !only_reads, "{line}: {read:?}");
        assert!(!text(&read).contains("hunter2"), "{line}");
    }
    assert_eq!(engine.export().unwrap(), before);
}

#[test]
fn lists_streams_and_ids_show_only_what_the_caller_may_see() {
    let world = World::new();
    let all = Client::new(&world);
    let own = Client::with(&world, |it: &Access| {
        it.action == Action::Connect
            || (it.namespace == "team" && it.action != Action::ReadVariable)
            || it.subject == "m1"
    });
    let mut events = own.read("event/stream?namespace=*&topic=Job").stream.unwrap();
    for namespace in ["other", "team"] {
        world.submit(named(namespace, "web"));
        all.ask("PUT", &format!("var/db?namespace={namespace}"), json!({"Items": {"password": "hunter2"}}));
    }
    for list in ["jobs", "allocations", "evaluations", "deployments", "vars"] {
        assert_eq!(each(&own.get(&format!("{list}?namespace=*")), "Namespace"), json!(["team"]), "{list}");
    }
    assert_eq!(each(&own.get("nodes"), "Name"), json!(["m1"]));
    let event: Value = serde_json::from_slice(&events.next().unwrap().unwrap()).unwrap();
    assert_eq!(each(&event["Events"], "Namespace"), json!(["team"]));

    // The record's namespace counts, not the parameter.
    let theirs = all.first("allocations?namespace=other");
    assert_eq!(own.read(&format!("allocation/{theirs}?namespace=team")).status, 403);
    assert_eq!(own.send("PUT", "jobs", json!({"Job": named("other", "new")})).status, 403);
    own.ask("PUT", "jobs?namespace=team", json!({"Job": named("other", "new")}));
    assert_eq!(each(&all.get("jobs?namespace=*&prefix=new"), "Namespace"), json!(["team"]));
    assert_eq!(
        own.ask("PUT", "search?namespace=*", json!({"Prefix": theirs[..8]}))["Matches"]["allocs"],
        json!([])
    );
    let conflict = own.send("PUT", "var/db?namespace=team&cas=0", json!({"Items": {"a": "b"}}));
    assert!(conflict.status == 409 && !text(&conflict).contains("hunter2"));
}

#[test]
fn what_is_not_served_or_too_large_is_an_error_that_says_so() {
    let world = World::new();
    let client = Client::new(&world);
    world.submit(named("default", "web"));
    let node = client.first("nodes");
    for (method, path, body, status, words) in [
        ("GET", "acl/tokens", json!(null), 404, "does not serve"),
        ("GET", "job/web/actions", json!(null), 404, "does not serve"),
        ("DELETE", "nodes", json!(null), 405, "Invalid method"),
        ("GET", "jobs?index=1&wait=5", json!(null), 400, "with its unit"),
        ("GET", "event/stream?topic=ACLToken", json!(null), 400, "does not serve"),
        ("PUT", "var/a?lock-acquire", json!({}), 400, "locks"),
        (
            "PUT",
            &format!("node/{node}/drain"),
            json!({"DrainSpec": {"IgnoreSystemJobs": true}}),
            400,
            "IgnoreSystemJobs",
        ),
        ("PUT", "jobs/parse", json!({"JobHCL": "job \"a\" { region = file(\"Cargo.toml\") }"}), 400, "file"),
        ("PUT", "jobs", json!("x".repeat(MAX_BODY_BYTES)), 413, "8 MiB"),
    ] {
        let response = client.send(method, path, body);
        assert!(
            response.status == status && text(&response).contains(words),
            "{path}: {response:?} {}",
            text(&response)
        );
    }
    let streams = Vec::from_iter((0..1024).map(|_| client.read("event/stream").stream.unwrap()));
    assert_eq!(client.read("event/stream").status, 429);
    drop(streams);
    assert_eq!(client.read("event/stream").status, 200);
    let secret = Request::new("PUT", "/v1/var/a").header("X-Nomad-Token", "hunter2").body("hunter2");
    assert!(!format!("{secret:?}").contains("hunter2"));
}

#[test]
fn a_follower_answers_reads_and_names_its_leader() {
    let journal = MemoryJournal::shared();
    let open = |name: &str| {
        let builder = Engine::builder().manual_clock().journal(journal.clone());
        builder.configure(|it| it.leadership.name = name.into()).open().unwrap()
    };
    let (leader, follower) = (open("first one"), open("second"));
    leader.advance(std::time::Duration::ZERO).unwrap();
    follower.advance(crate::world::seconds(1)).unwrap();
    let client = Client::new(&follower);
    let refused = client.send("PUT", "jobs", json!({"Job": named("default", "web")}));
    assert!(refused.status == 503 && text(&refused).contains("first one"), "{}", text(&refused));
    assert_eq!(client.read("jobs").header("X-Fleetcore-Leader"), Some("first%20one"));
    assert_eq!(client.get("status/leader"), "first one");
}

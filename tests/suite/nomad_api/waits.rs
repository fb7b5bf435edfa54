//! Blocking queries and the stream of events, with threads.

use fleetcore::{Cancel, Engine};
use serde_json::{Value, json};

use super::{Client, index_of, named, text};
use crate::world::{eventually, profile, seconds};

fn fleet() -> (Engine, Client) {
    let engine = Engine::builder().open().unwrap();
    engine.machines().register("m0", profile(100)).unwrap();
    let client = Client::new(&engine);
    (engine, client)
}

#[test]
fn each_query_is_woken_by_its_own_change_in_whatever_order_they_leave() {
    let (_engine, client) = fleet();
    let set = |number: usize, value: &str| {
        client.ask("PUT", &format!("var/v{number}"), json!({"Items": {"a": value}}))
    };
    std::thread::scope(|scope| {
        let wait = |number| {
            // The odd ones wait for a variable that does not exist yet.
            if number % 2 == 0 {
                set(number, "old");
            }
            let (client, seen) = (&client, index_of(&client.read(&format!("var/v{number}"))));
            Some(scope.spawn(move || client.get(&format!("var/v{number}?index={seen}"))))
        };
        let mut waiting = Vec::from_iter((0..40).map(wait));
        for number in (0..40).map(|turn| turn * 7 % 40) {
            set(number, "new");
            assert_eq!(waiting[number].take().unwrap().join().unwrap()["Items"]["a"], "new");
        }
    });
}

#[test]
fn a_list_answers_at_once_for_a_past_change_and_else_after_its_wait() {
    let (engine, client) = fleet();
    let seen = index_of(&client.read("jobs"));
    client.run(named("default", "web"));
    let listed = client.read(&format!("jobs?index={seen}"));
    assert!(index_of(&listed) > seen && text(&listed).contains("web"));
    assert_eq!(client.read(&format!("jobs?index={}&wait=10ms", index_of(&listed))).body, listed.body);
    engine.jobs().purge("web").unwrap();
    assert_eq!(client.get(&format!("jobs?index={}", index_of(&listed))), json!([]));
}

#[test]
fn a_wait_ends_when_its_client_or_the_engine_is_gone() {
    let (engine, client) = fleet();
    let (request, gone) = (client.request("GET", "nodes?index=99", &Value::Null), Cancel::new());
    std::thread::scope(|scope| {
        let turns = engine.metrics().turns;
        let cancelled = scope.spawn(|| client.0.handle(&request, &gone).status);
        let ended = [(); 3].map(|()| scope.spawn(|| client.0.handle(&request, &Cancel::new()).status));
        eventually("they have asked", || engine.metrics().turns > turns);
        gone.cancel();
        assert_eq!(cancelled.join().unwrap(), 503);
        engine.shutdown(seconds(120)).unwrap();
        assert_eq!(ended.map(|it| it.join().unwrap()), [503; 3]);
    });
}

#[test]
fn the_stream_gives_the_topics_and_keys_asked_for_and_resumes_from_an_index() {
    let (_engine, client) = fleet();
    let next = |stream: &mut fleetcore::nomad_api::Stream| -> Value {
        serde_json::from_slice(&stream.next().unwrap().unwrap()).unwrap()
    };
    let mut live = client.read("event/stream?topic=Allocation:web").stream.unwrap();
    client.run(named("default", "db"));
    let from = client.run(named("default", "web"))["Index"].clone();
    let line = next(&mut live);
    let event = &line["Events"][0];
    assert_eq!(
        [&event["Topic"], &event["FilterKeys"][0], &event["Payload"]["Allocation"]["JobID"]],
        ["Allocation", "web", "web"]
    );
    let mut resumed = client.read(&format!("event/stream?topic=Allocation&index={from}")).stream.unwrap();
    assert_eq!(next(&mut resumed), line);
}

//! What the real Nomad did, replayed with the `replay` example's code.

#[path = "../../examples/replay/cluster.rs"]
mod cluster;
#[path = "../../examples/replay/observe.rs"]
mod observe;
#[path = "../../examples/replay/trace.rs"]
mod trace;

use serde_json::{Value, json};

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

/// Replays only the document's actions, compares every step, and returns how many scenarios it has.
fn assert_reproduced(text: &str) -> usize {
    let recorded: Value = serde_json::from_str(text).unwrap();
    let mut blind = recorded.clone();
    for scenario in blind["scenarios"].as_array_mut().unwrap() {
        scenario["steps"] =
            items(scenario, "steps").iter().map(|it| json!({"action": it["action"]})).collect();
    }
    let replayed = trace::replay(blind).unwrap();
    for (nomad, ours) in items(&recorded, "scenarios").iter().zip(items(&replayed, "scenarios")) {
        for (number, want) in items(nomad, "steps").iter().enumerate() {
            let (got, place) = (&ours["steps"][number], format!("{} step {number}", nomad["name"]));
            let message = want["error"]["message"].as_str().unwrap_or_default();
            let message = message.trim_start_matches("1 error occurred:\n\t* ");
            assert_eq!(
                got["error"]["http_status"], want["error"]["http_status"],
                "{place}: {}",
                got["error"]
            );
            assert!(got["error"]["message"].as_str().unwrap_or_default().contains(message), "{place}: {got}");
            assert!(
                got["state"] == want["state"],
                "{place}:\n ours {}\nNomad {}",
                got["state"],
                want["state"]
            );
        }
    }
    items(&replayed, "scenarios").len()
}

#[test]
fn the_written_scenarios_go_as_in_nomad() {
    assert_eq!(assert_reproduced(include_str!("../nomad/traces.json")), 27);
}

#[test]
fn the_random_scenarios_that_found_faults_go_as_in_nomad() {
    assert_eq!(assert_reproduced(include_str!("../nomad/regressions.json")), 5);
}

#[test]
fn a_malformed_trace_is_refused_with_its_cause() {
    let refusal = |document| trace::replay(document).unwrap_err().to_string();
    assert_eq!(refusal(json!([])), "the document has no list of scenarios");
    let unknown = json!({"scenarios": [{"name": "a", "jobs": {}, "steps": [{"action": {"op": "dance"}}]}]});
    assert!(refusal(unknown).starts_with("scenario 0: unknown variant `dance`"));
}

#[test]
fn an_action_that_cannot_apply_is_that_steps_error() {
    let steps = json!([{"action": {"op": "submit", "job": "a"}}, {"action": {"op": "pause"}}]);
    let replayed =
        trace::replay(json!({"scenarios": [{"name": "app", "jobs": {}, "steps": steps}]})).unwrap();
    let steps = &replayed["scenarios"][0]["steps"];
    assert_eq!(steps[0]["error"]["message"], "the scenario has no job \"a\"");
    assert_eq!(steps[1]["error"]["message"], "unknown job \"app\"");
    assert_eq!(steps[1]["state"], Value::Null);
}

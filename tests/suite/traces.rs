//! What the real Nomad did, replayed with the `replay` example's code.

#[path = "../../examples/replay/cluster.rs"]
mod cluster;
#[path = "../../examples/replay/observe.rs"]
mod observe;
#[path = "../../examples/replay/trace.rs"]
mod trace;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

/// An entry of `differences.txt`, which describes its form.
struct Difference<'a> {
    scenario: &'a str,
    steps: RangeInclusive<usize>,
    name: &'a str,
    lines: Vec<&'a str>,
}

fn differences() -> Vec<Difference<'static>> {
    let entries = include_str!("../nomad/differences.txt").split("\n\n").filter(|it| !it.starts_with('#'));
    let parse = |entry: &'static str| {
        let mut lines = entry.lines();
        let (place, name) = lines.next()?.split_once(": ")?;
        let (scenario, steps) = place.split_once(' ')?;
        let (first, last) = steps.split_once('-').unwrap_or((steps, steps));
        Some(Difference {
            scenario,
            steps: first.parse().ok()?..=last.parse().ok()?,
            name,
            lines: lines.collect(),
        })
    };
    entries.map(|entry| parse(entry).unwrap_or_else(|| panic!("malformed: {entry}"))).collect()
}

/// Adds `weight` to the count of a line for each object: its path and its plain fields.
fn count_facts(path: &str, value: &Value, weight: i32, counts: &mut BTreeMap<String, i32>) {
    for (position, item) in value.as_array().into_iter().flatten().enumerate() {
        let path = match (item.get("alloc"), item.get("version")) {
            (Some(_), _) => path.into(),
            (_, Some(number)) => format!("{path}.{number}"),
            _ => format!("{path}.{position}"),
        };
        count_facts(&path, item, weight, counts);
    }
    let mut fields = String::new();
    for (key, field) in BTreeMap::from_iter(value.as_object().into_iter().flatten()) {
        match field {
            Value::Array(_) | Value::Object(_) => {
                count_facts(&format!("{path}.{key}"), field, weight, counts)
            }
            _ => fields += &format!(" {key}={field}"),
        }
    }
    if !fields.is_empty() {
        *counts.entry(format!("{path}{fields}")).or_default() += weight;
    }
}

/// The facts that only Nomad's step has, after `-`, and those that only ours has, after `+`.
fn unshared_facts(nomad: &Value, ours: &Value) -> Vec<String> {
    let message = nomad["error"]["message"].as_str().unwrap_or_default();
    let message = message.trim_start_matches("1 error occurred:\n\t* ");
    let is_same_error = ours["error"]["http_status"] == nomad["error"]["http_status"]
        && ours["error"]["message"].as_str().unwrap_or_default().contains(message);
    let mut counts = BTreeMap::new();
    for part in ["error", "result", "state"].into_iter().filter(|it| !(is_same_error && *it == "error")) {
        count_facts(part, &nomad[part], -1, &mut counts);
        count_facts(part, &ours[part], 1, &mut counts);
    }
    let lines = counts.into_iter().flat_map(|(fact, count)| {
        vec![format!("{} {fact}", if count < 0 { '-' } else { '+' }); count.unsigned_abs() as usize]
    });
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

/// Replays only the document's actions, requires every step to differ in exactly what is listed, and returns
/// how many scenarios it has.
fn assert_reproduced(text: &str, listed: &[Difference]) -> usize {
    let recorded: Value = serde_json::from_str(text).unwrap();
    let mut blind = recorded.clone();
    for scenario in blind["scenarios"].as_array_mut().unwrap() {
        scenario["steps"] =
            items(scenario, "steps").iter().map(|it| json!({"action": it["action"]})).collect();
    }
    let replayed = trace::replay(blind).unwrap();
    let (mut surprises, mut uses) = (Vec::new(), 0);
    for (nomad, ours) in items(&recorded, "scenarios").iter().zip(items(&replayed, "scenarios")) {
        for (number, want) in items(nomad, "steps").iter().enumerate() {
            let (got, place) = (&ours["steps"][number], format!("{} step {number}", nomad["name"]));
            let due = listed.iter().filter(|it| nomad["name"] == it.scenario && it.steps.contains(&number));
            uses += due.clone().count();
            let mut expected = Vec::from_iter(due.flat_map(|it| it.lines.iter().copied()));
            expected.sort_unstable();
            let found = unshared_facts(want, got);
            if found != expected {
                surprises.push(format!(
                    "{place} differs in\n{}\nand not in\n{}",
                    found.join("\n"),
                    expected.join("\n")
                ));
            } else if found.iter().all(|it| it[2..].starts_with("error")) {
                assert_eq!(got["state"], want["state"], "{place}");
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n\n"));
    assert_eq!(uses, listed.iter().flat_map(|it| it.steps.clone()).count(), "a listed step does not exist");
    items(&replayed, "scenarios").len()
}

#[test]
fn the_written_scenarios_go_as_in_nomad() {
    assert_eq!(assert_reproduced(include_str!("../nomad/traces.json"), &[]), 27);
}

#[test]
fn the_random_scenarios_that_found_faults_go_as_in_nomad() {
    assert_eq!(assert_reproduced(include_str!("../nomad/regressions.json"), &[]), 5);
}

#[test]
fn the_other_job_types_go_as_in_nomad_but_for_the_listed_differences() {
    assert_eq!(assert_reproduced(include_str!("../nomad/job-types.json"), &differences()), 25);
}

#[test]
fn the_manual_explains_each_listed_difference() {
    let manual = include_str!("../../docs/reference/nomad-comparison.md");
    for Difference { name, .. } in differences() {
        assert!(manual.contains(&format!("\n| {name} |")), "{name}");
    }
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

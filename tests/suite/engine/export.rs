//! Export and import.

use fleetcore::job::{Affinity, Constraint};
use fleetcore::providers::MemoryJournal;
use fleetcore::{Engine, Error, Health};
use serde_json::Value;

use crate::every_record;
use crate::world::{World, job};

fn mid_rollout() -> String {
    let world = World::new();
    world.roll_out(job("a", 3, |_| {}));
    world.jobs().submit(job("b", 3, |_| {})).unwrap();
    world.export().unwrap()
}

#[test]
fn an_export_moves_to_another_journal_and_carries_on() {
    let (export, journal) = (mid_rollout(), MemoryJournal::new());
    let import = || Engine::builder().manual_clock().journal(journal.clone()).import(export.clone()).open();
    assert_eq!(import().unwrap().export().unwrap(), export);
    assert_eq!(import().unwrap_err(), Error::Conflict("an import needs an empty journal".into()));

    let world = World::with(Engine::builder().journal(journal.clone()), &[]);
    while world.report_undecided(Health::Healthy) > 0 {}
    assert_eq!(world.picture(), "0@v1+ 1@v1+ 2@v1+");
}

#[test]
fn a_bad_export_is_refused_with_the_cause() {
    let export = mid_rollout();
    let refusal =
        |text: String| Engine::builder().manual_clock().import(text).open().unwrap_err().to_string();
    let without_versions = export.lines().filter(|line| !line.starts_with("{\"version\"")).collect();
    assert_eq!(
        refusal(without_versions),
        "the export is inconsistent: Job(JobKey(1)): a version of it is missing"
    );
    assert!(
        refusal(export.replace("\"m1\"", "\"m0\""))
            .ends_with("another record has the machine id MachineId(\"m0\")")
    );
    assert!(refusal(export.replacen(":2,", ":3,", 1)).contains("format 3, from a newer fleetcore"));
    assert_eq!(refusal("[\n}".into()), "2:1: not a fleetcore export: expected value");
}

/// The pointers of all objects in `value`.
fn objects(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Object(entries) => {
            for (key, value) in entries {
                objects(value, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), found);
            }
            found.push(pointer);
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| objects(item, format!("{pointer}/{at}"), found))
        }
        _ => {}
    }
}

#[test]
fn an_unknown_key_anywhere_in_an_export_is_refused_or_kept() {
    let world = World::new();
    let affinity = Affinity::new(Constraint::new("${node.class}", "=", "fast"), 20);
    world.jobs().submit(job("a", 1, |group| group.affinities.push(affinity))).unwrap();
    let mut refusals = Vec::new();
    for export in [world.export().unwrap(), every_record::export()] {
        let (document, mut pointers): (Value, _) = (serde_json::from_str(&export).unwrap(), Vec::new());
        objects(&document, String::new(), &mut pointers);
        for pointer in pointers {
            let mut edited = document.clone();
            edited.pointer_mut(&pointer).unwrap()["mis\nspelt"] = "value".into();
            match Engine::builder().manual_clock().import(edited.to_string()).open() {
                Ok(engine) => assert!(engine.export().unwrap().contains("mis\\nspelt"), "lost in {pointer}"),
                Err(error) => refusals.push(error.to_string()),
            }
        }
    }
    for path in ["records[0].mis\\nspelt,", ".spec.TaskGroups[0].Affinities[0].mis\\nspelt,"] {
        assert!(refusals.iter().any(|it| it.contains(path)), "{path} is not in {refusals:#?}");
    }
}

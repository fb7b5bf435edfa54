mod effects;

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{CHECK, Field, GROUP, JOB, Kind, NETWORK, PORT, RESOURCES, SERVICE, Shape, TASK};
use crate::jobspec::resolve::INHERITED_POLICIES;
use crate::model::job::kept::Place;
use crate::model::job::{Check, Extra, Group, Job, Network, PortRequest, Resources, Service, Task};

/// Compares the table's rows for `place` with the fields of `shape` that end up in `extra`.
fn compare<Block: DeserializeOwned>(place: Place, shape: &Shape, extra: fn(Block) -> Extra) {
    let is_kept = |field: &&Field| {
        let is_moved = place == Place::Job && INHERITED_POLICIES.iter().any(|(key, _)| *key == field.json);
        let is_dropped = !field.in_json() || matches!(field.kind, Kind::Server | Kind::Ignored);
        let block = Block::deserialize(json!({field.json: null}));
        !is_moved && !is_dropped && block.is_ok_and(|block| extra(block).contains_key(field.json))
    };
    let kept: BTreeSet<_> = shape.fields.iter().filter(is_kept).map(|field| field.json).collect();
    for key in &kept {
        assert!(place.rows().any(|row| row.key == *key), "{key} of {place:?} has no row in model::job::kept");
    }
    for row in place.rows() {
        let has_name = |field: &Field| field.hcl == row.hcl;
        let is_copied_to_tasks = shape.fields.iter().any(|field| has_name(field) && !field.in_json());
        assert!(kept.contains(row.key) || is_copied_to_tasks, "the reader never keeps {row:?}");
        assert!(shape.fields.iter().any(has_name), "HCL has another name for {row:?}");
    }
}

#[test]
fn the_table_of_kept_keys_has_just_those_that_the_reader_keeps() {
    compare(Place::Job, &JOB, |it: Job| it.extra);
    compare(Place::Group, &GROUP, |it: Group| it.extra);
    compare(Place::Task, &TASK, |it: Task| it.extra);
    compare(Place::Resources, &RESOURCES, |it: Resources| it.extra);
    compare(Place::Network, &NETWORK, |it: Network| it.extra);
    compare(Place::Port, &PORT, |it: PortRequest| it.extra);
    compare(Place::Service, &SERVICE, |it: Service| it.extra);
    compare(Place::Check, &CHECK, |it: Check| it.extra);
}

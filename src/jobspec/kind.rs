//! What a job's type changes about its policies: which it may have, and their defaults.

use serde::Serialize;
use serde_json::Value;

use super::resolve::INHERITED_POLICIES;
use super::schema::{RESCHEDULE, RESTART, Shape};
use super::source::Source;
use super::tree::Block;
use crate::model::job::{Migrate, Update};
use crate::model::{JobType, Problem};

/// Takes out the policies that the type does not allow, and says where they were written.
pub(super) fn refuse_policies(source: &Source, job: &mut Block, kind: JobType) -> Vec<(usize, Problem)> {
    let mut refused = Vec::new();
    for (of_job, key) in
        INHERITED_POLICIES.into_iter().filter(|(_, key)| kind.refused_policies().contains(key))
    {
        let usual = match key {
            "Update" => printed(Update::default()),
            "Migrate" => printed(Migrate::default()),
            _ => printed(kind.usual_reschedule()),
        };
        // Programs print these blocks for every job: Nomad with zeros, and fleetcore with all their defaults.
        let is_printed = |block: &Block| {
            let is =
                |name: &str, value: &Value| block.attributes.get(name).is_some_and(|it| it.value == *value);
            let is_zero = block.attributes.values().all(|it| it.value == 0 || it.value == false);
            let is_usual = |usual: &[(String, Value)]| {
                usual.len() == block.attributes.len() && usual.iter().all(|(name, value)| is(name, value))
            };
            let of_service = printed(JobType::Service.usual_reschedule());
            source.is_json()
                && block.children.is_empty()
                && (is_zero || is_usual(&usual) || is_usual(&of_service))
        };
        let mut blocks = job.take(of_job);
        blocks.extend(job.each("TaskGroups").flat_map(|group| group.take(key)));
        let written = blocks.iter().filter(|block| !is_printed(block));
        refused.extend(written.map(|block| (block.at, Problem::new(of_job, kind.policy_complaint(key)))));
    }
    refused
}

/// Fills in the group's restart and reschedule policies, where the type's defaults are not a service's.
pub(super) fn complete_policies(group: &mut Block, kind: JobType) {
    if kind != JobType::Service {
        complete(group, "RestartPolicy", &RESTART, printed(kind.usual_restart()));
        complete(group, "ReschedulePolicy", &RESCHEDULE, printed(kind.usual_reschedule()));
    }
}

fn complete(group: &mut Block, key: &'static str, shape: &'static Shape, usual: Vec<(String, Value)>) {
    let mut block = group.take(key).pop().unwrap_or_else(|| Block::new(shape, group.at));
    for (name, value) in usual {
        if let Some(field) = shape.fields.iter().find(|field| field.json == name) {
            block.preset(field.json, value);
        }
    }
    group.add(key, block);
}

fn printed(policy: impl Serialize) -> Vec<(String, Value)> {
    match serde_json::to_value(policy) {
        Ok(Value::Object(fields)) => fields.into_iter().collect(),
        _ => unreachable!("a policy is an object"),
    }
}

//! Turns what was written into a [`Job`]: inheritance, defaults, positions and validation.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::sanitize::refusal;
use super::schema::{Field, Kind};
use super::source::{Fault, Source};
use super::tree::{Block, unwritten};
use super::{delivery, kind};
use crate::model::job::kept::TOKEN_KEYS;
use crate::model::job::{MAX_COUNT, MAX_NAME_BYTES, MAX_PROBLEMS, Positions};
use crate::model::{Job, JobType, Problem, Problems};

/// The job's blocks that move into its groups, each with its name there.
pub(super) const INHERITED_POLICIES: [(&str, &str); 3] =
    [("Update", "Update"), ("Migrate", "Migrate"), ("Reschedule", "ReschedulePolicy")];

pub(super) fn job(source: &Source, mut root: Block) -> Result<Job, Problems> {
    let mut refused = Vec::new();
    sanitize(&mut root, "", &mut refused);
    let job_type = root.text("Type").parse().unwrap_or_default();
    refused.extend(kind::refuse_policies(source, &mut root, job_type));
    delivery::check_inheritance(&root).map_err(|fault| source.problem(fault))?;
    inherit(&mut root, job_type);
    let mut offsets = Vec::new();
    let document = flatten(root, String::new(), &mut offsets);
    let mut job: Job = serde_json::from_value(document)
        .map_err(|error| source.problem(Fault::new(offsets[0].1, error.to_string())))?;

    // Nomad's clients spell these out, so in JSON they do not show that anyone asked for a token.
    let is_of_token = |path: &str| path.rsplit_once(".Vault.").is_some_and(|it| TOKEN_KEYS.contains(&it.1));
    if source.is_json() {
        offsets.retain(|(path, _)| !is_of_token(path));
    }
    let all_offsets = offsets.iter().map(|(_, at)| *at).chain(refused.iter().map(|(at, _)| *at));
    let positions = source.positions(all_offsets);
    let by_path = offsets.into_iter().map(|(path, at)| (path, positions[&at].clone()));
    job.positions = Positions(Some(Arc::new(by_path.collect())));

    // A refused value has been dropped, so what validation says of that field is about its default.
    let dropped: BTreeSet<_> = refused.iter().map(|(_, problem)| problem.path.clone()).collect();
    let place = |(at, problem)| Problem { position: positions.get(&at).cloned(), ..problem };
    let mut problems: Vec<_> = refused.into_iter().map(place).collect();
    problems.extend(
        job.validate().err().into_iter().flat_map(|all| all.0).filter(|p| !dropped.contains(&p.path)),
    );

    // One bad setting that several groups inherit is one problem.
    let place_of = |problem: &Problem| problem.position.as_ref().map(|at| (at.line, at.column));
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert((place_of(problem), problem.message.clone())));
    problems.sort_by_key(place_of);
    problems.truncate(MAX_PROBLEMS);
    if problems.is_empty() { Ok(job) } else { Err(Problems(problems)) }
}

fn join(path: &str, field: &str) -> String {
    if path.is_empty() { field.into() } else { format!("{path}.{field}") }
}

fn child_path(path: &str, field: &Field, index: usize, child: &Block) -> String {
    let path = join(path, field.json);
    match field.kind {
        Kind::One(_) => path,
        Kind::Keyed(shape) => join(&path, &child.text(shape.label).escape_debug().to_string()),
        _ => format!("{path}[{index}]"),
    }
}

/// Drops the values that say nothing, and moves those that a job cannot hold to `refused`.
fn sanitize(block: &mut Block, path: &str, refused: &mut Vec<(usize, Problem)>) {
    let known = refused.len();
    for field in block.shape.fields {
        for (index, child) in block.each(field.json).enumerate() {
            let path = child_path(path, field, index, child);
            sanitize(child, &path, refused);
        }
        let Some(attribute) = block.attributes.get(field.json) else { continue };
        let cause = refusal(block.shape.name, field, &attribute.value);
        let says_nothing = match (field.kind, &attribute.value) {
            (Kind::Server, _) => true,
            (_, Value::String(text)) => text.is_empty(),
            (_, Value::Array(items)) => items.is_empty(),
            (_, Value::Object(entries)) => entries.is_empty(),
            (kind, value) => *value == unwritten(kind) || is_always_printed(field.json, value),
        };
        let at = attribute.at;
        if says_nothing || cause.is_some() {
            block.attributes.remove(field.json);
        }
        if let Some(cause) = cause.filter(|_| refused.len() < MAX_PROBLEMS) {
            refused.push((at, Problem::new(join(path, field.json), cause)));
        }
    }
    block.children.retain(|_, blocks| !blocks.is_empty());
    let complaint = delivery::normalize(block).filter(|_| refused.len() == known && known < MAX_PROBLEMS);
    if let Some((at, message)) = complaint {
        refused.push((at, Problem::new(path, message)));
    }
}

/// Whether this is a zero that a Nomad server writes into every job it returns.
fn is_always_printed(field: &str, value: &Value) -> bool {
    match field {
        "Stop" | "AllAtOnce" | "PreventRescheduleOnLost" => *value == false,
        "DiskMB" | "IOPS" | "SecretsMB" | "MBits" => *value == 0,
        _ => false,
    }
}

/// Fills in what depends on other fields. Fixed defaults come from the job's own types.
fn inherit(job: &mut Block, job_type: JobType) {
    if let Some(id) = job.attributes.get("ID").cloned() {
        job.attributes.entry("Name").or_insert(id);
    }
    let policies = INHERITED_POLICIES.map(|(of_job, of_group)| (of_group, job.take(of_job).pop()));
    let job_name = clipped(job.text("Name"));
    for group in job.each("TaskGroups") {
        for (field, policy) in &policies {
            merge(group, field, policy.as_ref());
        }
        kind::complete_policies(group, job_type);
        let min = group.each("Scaling").next().and_then(|it| it.attributes.get("Min").cloned());
        if let Some(min) = min.filter(|it| it.value.as_u64().is_some_and(|min| min <= MAX_COUNT.into())) {
            group.attributes.entry("Count").or_insert(min);
        }
        let group_name = clipped(group.text("Name"));
        for service in group.each("Services") {
            complete_service(service, &[&job_name, &group_name]);
        }
        let restart = group.each("RestartPolicy").next().cloned();
        for task in group.each("Tasks") {
            merge(task, "RestartPolicy", restart.as_ref());
            let task_name = clipped(task.text("Name"));
            let owners = [job_name.as_str(), &group_name, &task_name];
            for service in task.each("Services") {
                complete_service(service, &owners);
            }
            for resources in task.each("Resources") {
                if resources.attributes.get("Cores").is_some_and(|cores| cores.value != 0) {
                    resources.preset("CPU", 0);
                }
            }
        }
    }
}

/// A name that may be copied many times. One that is too long is cut short, and stays too long.
fn clipped(name: &str) -> String {
    name.chars().take(MAX_NAME_BYTES + 1).collect()
}

/// Gives `block`'s child `field` every part of `outer` that it does not set itself.
fn merge(block: &mut Block, field: &'static str, outer: Option<&Block>) {
    let Some(outer) = outer else { return };
    let mut merged = block.take(field).pop().unwrap_or_else(|| Block::new(outer.shape, outer.at));
    let overridden = delivery::overridden_by(&merged);
    for (name, attribute) in outer.attributes.iter().filter(|(name, _)| !overridden.contains(name)) {
        merged.attributes.entry(name).or_insert_with(|| attribute.clone());
    }
    for (name, blocks) in &outer.children {
        merged.children.entry(name).or_insert_with(|| blocks.clone());
    }
    block.add(field, merged);
}

/// `owners` are the names of the job, the group and perhaps the task.
fn complete_service(service: &mut Block, owners: &[&str]) {
    let base = owners.join("-");
    let mut name = service.text("Name").to_owned();
    let references = ["${JOB}", "${TASKGROUP}", "${TASK}"].into_iter().zip(owners.iter().copied());
    for (reference, value) in references.chain([("${BASE}", base.as_str())]) {
        name = clipped(&clipped(&name).replace(reference, value));
    }
    service.set("Name", if name.is_empty() { base } else { name });
    if let Some(on_update) = service.attributes.get("OnUpdate").cloned() {
        for check in service.each("Checks") {
            check.attributes.entry("OnUpdate").or_insert_with(|| on_update.clone());
        }
    }
}

/// The block as JSON. The offset of each of its parts goes to `offsets`, its own first.
fn flatten(mut block: Block, path: String, offsets: &mut Vec<(String, usize)>) -> Value {
    offsets.push((path.clone(), block.at));
    let mut object = Map::new();
    for field in block.shape.fields {
        if let Some(attribute) = block.attributes.remove(field.json) {
            let path = join(&path, field.json);
            offsets.extend(attribute.keys.iter().map(|(key, at)| (join(&path, key), *at)));
            offsets.push((path, attribute.at));
            object.insert(field.json.into(), attribute.value);
        }
        let Some(children) = block.children.remove(field.json) else { continue };
        if let Some(first) = children.first() {
            offsets.push((join(&path, field.json), first.at));
        }
        let mut children = children.into_iter().enumerate().map(|(index, child)| {
            let label = child.text(child.shape.label).to_owned();
            let path = child_path(&path, field, index, &child);
            (label, flatten(child, path, offsets))
        });
        let value = match field.kind {
            Kind::One(_) => children.next().map(|(_, child)| child).unwrap_or_default(),
            Kind::Keyed(_) => children.collect(),
            _ => children.map(|(_, child)| child).collect(),
        };
        object.insert(field.json.into(), value);
    }
    object.into()
}

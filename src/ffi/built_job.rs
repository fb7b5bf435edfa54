//! Reading a job that a program has built, and has left the defaults out of.

use serde_json::{Map, Value, json};

use crate::config::json::from_text;
use crate::model::{Error, Job, JobType, Result};

/// More levels than a job's own blocks and an ordinary driver's settings have.
const SHALLOW_LEVELS: usize = 16;

/// Whether the JSON nests so little that any thread's stack can read it.
pub(super) fn is_shallow(text: &str) -> bool {
    let (mut bytes, mut levels, mut in_string) = (text.bytes(), 0usize, false);
    while let Some(byte) = bytes.next().filter(|_| levels <= SHALLOW_LEVELS) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => levels += 1,
            (b'}' | b']', false) => levels = levels.saturating_sub(1),
            _ => {}
        }
    }
    levels <= SHALLOW_LEVELS
}

/// The job of this JSON. What its restart and reschedule policies leave out is as its type has it.
pub(super) fn read(text: &str) -> Result<Job> {
    let job: Job = from_text("job", text)?;
    let kind = job.job_type();
    if kind == JobType::Service {
        return Ok(job);
    }
    let (restart, reschedule) = (json!(kind.usual_restart()), json!(kind.usual_reschedule()));
    let mut document: Map<String, Value> = from_text("job", text)?;
    for group in each(&mut document, "TaskGroups") {
        complete(group, "RestartPolicy", &restart);
        complete(group, "ReschedulePolicy", &reschedule);
        for task in each(group, "Tasks") {
            complete(task, "RestartPolicy", &restart);
        }
    }
    // Its faults have been found above, with their paths.
    serde_json::from_value(document.into()).map_err(|error| Error::Invalid(format!("job: {error}")))
}

fn each<'a>(
    block: &'a mut Map<String, Value>,
    key: &str,
) -> impl Iterator<Item = &'a mut Map<String, Value>> {
    block.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn complete(block: &mut Map<String, Value>, key: &str, usual: &Value) {
    let Value::Object(policy) = block.entry(key).or_insert_with(|| json!({})) else { return };
    for (name, value) in usual.as_object().into_iter().flatten() {
        policy.entry(name).or_insert_with(|| value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::is_shallow;

    #[test]
    fn brackets_in_strings_do_not_count() {
        assert!(is_shallow(&format!(r#"[{}"{}"]"#, "{},".repeat(100), "[".repeat(100))));
        assert!(is_shallow(&"[".repeat(16)));
        assert!(!is_shallow(&r#"["\"]","#.repeat(17)));
    }
}

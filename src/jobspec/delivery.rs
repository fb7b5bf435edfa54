//! Reads what the `update` block has beyond Nomad's: percentages and steps.

use serde_json::Value;

use super::source::Fault;
use super::tree::Block;
use super::{MAX_BLOCKS, MAX_FILE_BYTES};
use crate::model::job::Step;

/// The fields that take a number or a percentage, each with the one where a job keeps the percentage.
const AMOUNTS: [[&str; 2]; 3] =
    [["MaxParallel", "MaxParallelPercent"], ["MaxSurge", "MaxSurgePercent"], ["Canary", "CanaryPercent"]];

/// The number in `25%`.
pub(super) fn percentage(text: &str) -> Option<u32> {
    text.strip_suffix('%')?.parse().ok().filter(|percent| (1..=100).contains(percent))
}

/// Gives a sanitized block the form that a job has. Returns what is wrong with it, and where.
pub(super) fn normalize(block: &mut Block) -> Option<(usize, String)> {
    match block.shape.name {
        "UPDATE" => AMOUNTS.into_iter().filter_map(|fields| move_percentage(block, fields)).last(),
        "STEP" => normalize_step(block),
        _ => None,
    }
}

fn move_percentage(update: &mut Block, [field, percent_field]: [&'static str; 2]) -> Option<(usize, String)> {
    let percent = percentage(update.text(field))?;
    let mut attribute = update.attributes.remove(field)?;
    attribute.value = percent.into();
    let other = update.attributes.insert(percent_field, attribute)?;
    Some((other.at, format!("{field} is a percentage already, so {percent_field} cannot be set")))
}

fn normalize_step(step: &mut Block) -> Option<(usize, String)> {
    if let Some(percent) = percentage(step.text("Percent")) {
        step.set("Percent", percent);
    }
    if step.attributes.len() + step.children.len() == 1 {
        return None;
    }
    // Something stands in for it, so that the later steps keep their paths.
    *step = Block::new(step.shape, step.at);
    step.set("Approval", true);
    Some((step.at, Step::ONE_SETTING.into()))
}

/// The fields that `block` does not inherit: a number replaces a percentage, and the other way round.
pub(super) fn overridden_by(block: &Block) -> Vec<&'static str> {
    let is_set = |fields: &[&str; 2]| fields.iter().any(|field| block.attributes.contains_key(field));
    AMOUNTS.into_iter().filter(is_set).flatten().collect()
}

/// Refuses a job whose `update` block is too large to be copied into each of its groups.
pub(super) fn check_inheritance(job: &Block) -> Result<(), Fault> {
    let Some(update) = job.children.get("Update").and_then(|blocks| blocks.first()) else { return Ok(()) };
    let groups = job.children.get("TaskGroups").map_or(0, Vec::len);
    let (blocks, bytes) = size(update);
    if (blocks - 1).saturating_mul(groups) > MAX_BLOCKS || bytes.saturating_mul(groups) > MAX_FILE_BYTES {
        let limit = format!("{MAX_BLOCKS} blocks or {MAX_FILE_BYTES} bytes");
        return Err(Fault::new(
            update.at,
            format!("in all groups together, update is above the limit of {limit}"),
        ));
    }
    Ok(())
}

/// How many blocks it is, and how many bytes its text, lists and maps take.
fn size(block: &Block) -> (usize, usize) {
    let values = block.attributes.values().map(|it| &it.value).filter(|it| !matches!(it, Value::Number(_)));
    let own = (1, values.map(|value| value.to_string().len()).sum());
    block.children.values().flatten().map(size).fold(own, |sum, it| (sum.0 + it.0, sum.1 + it.1))
}

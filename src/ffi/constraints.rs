//! What the provisioner does with machine constraints, for hosts that want to ask beforehand.

use super::error::{fleetcore_error, fleetcore_status, guard_output};
use super::pointer::{Out, Text};
use super::request::{answers, fleetcore_result};
use crate::config::json::from_text;
use crate::model::{ConstraintKey, ConstraintRules, InstanceType, Result};

answers! {
    Vec<ConstraintKey> => |keys, result, arena| {
        (result.texts, result.count) = (arena.texts(keys.iter().map(|key| key.as_str())), keys.len());
    };
    Vec<InstanceType> => |types, result, arena| {
        (result.texts, result.count) = (arena.texts(types.iter().map(|kind| &kind.name)), types.len());
    };
}

fn read_rules(rules: Text) -> Result<ConstraintRules> {
    from_text("rules", rules.optional("rules")?.unwrap_or("{}"))
}

/// Checks constraints against `rules`, which are like a broker's `constraint_rules` or NULL, and
/// gives those of their keys that are unsupported.
/// [Never blocks. Any thread. Free `*result`: `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_constraints_validate(
    rules: Text,
    text: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(read_rules(rules)?.validate(&text.get("text")?.parse()?)?))
    })
}

/// Adds to constraints each key of `fallback` that is neither set nor, by `rules`, in conflict with
/// one that has a value.
/// [Never blocks. Any thread. Free `*result`: `constraints`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_constraints_merge(
    rules: Text,
    text: Text,
    fallback: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        let (constraints, fallback) = (text.get("text")?.parse()?, fallback.get("fallback")?.parse()?);
        Ok(fleetcore_result::of(read_rules(rules)?.merge(&constraints, &fallback)?))
    })
}

/// Names those of `types`, a JSON array of instance types, that suit the constraints, cheapest
/// first. `region` is for the error that says that there is none.
/// [Never blocks. Any thread. Free `*result`: `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_constraints_match(
    types: Text,
    region: Text,
    text: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        let types: Vec<InstanceType> = from_text("types", types.get("types")?)?;
        let found = InstanceType::matching(&types, region.get("region")?, &text.get("text")?.parse()?)?;
        Ok(fleetcore_result::of(found.into_iter().cloned().collect::<Vec<_>>()))
    })
}

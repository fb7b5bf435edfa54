//! Finding records of any kind by the start of their ids.

use serde_json::json;

use super::exchange::Exchange;
use super::http::{Failure, Outcome, Response};
use super::lists::{Items, OfJob};
use crate::{Allocation, Deployment, Evaluation};

const MOST_MATCHES: usize = 20;
const CONTEXTS: [&str; 6] = ["jobs", "allocs", "deployment", "evals", "nodes", "vars"];

fn numbered<'a, R: OfJob>(exchange: &'a Exchange, prefix: &'a str) -> Items<'a, String> {
    Box::new(
        exchange
            .by_prefix::<R>(prefix, exchange.in_namespace())
            .map(|it| Ok(exchange.api.ids.show(it?.id()))),
    )
}

pub(super) fn by_prefix(exchange: &Exchange, _: &str) -> Outcome {
    let (body, index) = (exchange.body()?, exchange.index());
    let (prefix, context): (String, String) = (body.get("Prefix")?, body.get("Context")?);
    let is_all = matches!(&*context, "" | "all");
    if !is_all && !CONTEXTS.contains(&&*context) {
        return Err(Failure::unserved(&format!("searching for {context:?}")));
    }
    let may_be_uuid = prefix.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    let (mut matches, mut truncations) = (json!({}), json!({}));
    for kind in CONTEXTS.into_iter().filter(|it| is_all || *it == context) {
        let found: Items<String> = match kind {
            "jobs" => Box::new(exchange.jobs(exchange.listed_namespace(), &prefix).map(|it| Ok(it?.id.id))),
            "vars" => {
                Box::new(exchange.variables(exchange.listed_namespace(), &prefix).map(|it| Ok(it?.path)))
            }
            _ if !may_be_uuid => Box::new(std::iter::empty()),
            "nodes" => {
                Box::new(exchange.machines_by_prefix(&prefix).map(|it| Ok(exchange.api.ids.machine(&it?.id))))
            }
            "allocs" => numbered::<Allocation>(exchange, &prefix),
            "deployment" => numbered::<Deployment>(exchange, &prefix),
            _ => numbered::<Evaluation>(exchange, &prefix),
        };
        // Jobs come by age, and the exact match must be first.
        let mut found = found
            .take(if kind == "jobs" { usize::MAX } else { MOST_MATCHES + 1 })
            .collect::<Outcome<Vec<_>>>()?;
        found.sort();
        truncations[kind] = (found.len() > MOST_MATCHES).into();
        matches[kind] = found.into_iter().take(MOST_MATCHES).collect();
    }
    Ok(Response::json(json!({"Matches": matches, "Truncations": truncations, "Index": index}), index))
}

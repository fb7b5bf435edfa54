//! Which function answers which request.

use Method::{Delete, Get, Put};
use serde_json::json;

use super::exchange::Exchange;
use super::http::{Failure, Outcome, Response, if_found};
use super::lists::records;
use super::{
    allocations, deployments, evaluations, events, jobs, logs, nodes, search, services, submissions,
    variables,
};
use crate::Filter;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Get,
    /// Or POST.
    Put,
    Delete,
}

/// It gets what the star of its pattern stood for.
type Answer = fn(&Exchange, &str) -> Outcome;

/// The first pattern that matches counts. A star may have slashes in it, as children's ids and variables' paths do.
const ROUTES: &[(&str, Method, Answer)] = &[
    ("jobs", Get, jobs::list),
    ("jobs", Put, submissions::register),
    ("jobs/parse", Put, submissions::parse),
    ("validate/job", Put, submissions::validate),
    ("job/*/allocations", Get, allocations::of_job),
    ("job/*/deployment", Get, deployments::latest),
    ("job/*/deployments", Get, deployments::of_job),
    ("job/*/dispatch", Put, submissions::dispatch),
    ("job/*/evaluate", Put, submissions::evaluate),
    ("job/*/evaluations", Get, evaluations::of_job),
    ("job/*/periodic/force", Put, submissions::launch),
    ("job/*/plan", Put, submissions::plan),
    ("job/*/revert", Put, submissions::revert),
    ("job/*/scale", Get, jobs::scale_status),
    ("job/*/scale", Put, submissions::scale),
    ("job/*/services", Get, services::of_job),
    ("job/*/stable", Put, submissions::set_stable),
    ("job/*/submission", Get, jobs::submission),
    ("job/*/summary", Get, jobs::summary),
    ("job/*/versions", Get, jobs::versions),
    ("job/*", Get, jobs::get),
    ("job/*", Put, submissions::register),
    ("job/*", Delete, submissions::stop),
    ("deployments", Get, deployments::list),
    ("deployment/allocation-health/*", Put, deployments::set_health),
    ("deployment/allocations/*", Get, allocations::of_deployment),
    ("deployment/fail/*", Put, deployments::fail),
    ("deployment/pause/*", Put, deployments::pause),
    ("deployment/promote/*", Put, deployments::promote),
    ("deployment/*", Get, deployments::get),
    ("allocations", Get, allocations::list),
    ("allocation/*/checks", Get, allocations::checks),
    ("allocation/*/services", Get, services::of_allocation),
    ("allocation/*/stop", Put, allocations::stop),
    ("allocation/*", Get, allocations::get),
    ("client/allocation/*/checks", Get, allocations::checks),
    ("client/allocation/*/restart", Put, allocations::restart),
    ("client/allocation/*/signal", Put, allocations::signal),
    ("client/fs/logs/*", Get, logs::read),
    ("nodes", Get, nodes::list),
    ("node/*/allocations", Get, allocations::of_node),
    ("node/*/drain", Put, nodes::drain),
    ("node/*/eligibility", Put, nodes::set_eligibility),
    ("node/*", Get, nodes::get),
    ("evaluations", Get, evaluations::list),
    ("evaluation/*/allocations", Get, allocations::of_evaluation),
    ("evaluation/*", Get, evaluations::get),
    ("services", Get, services::list),
    ("service/*", Get, services::instances),
    ("vars", Get, variables::list),
    ("var/*", Get, variables::get),
    ("var/*", Put, variables::set),
    ("var/*", Delete, variables::remove),
    ("search", Put, search::by_prefix),
    ("event/stream", Get, events::stream),
    ("status/leader", Get, leader),
];

fn star<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    let Some((before, after)) = pattern.split_once('*') else { return (pattern == path).then_some("") };
    let name = path.strip_prefix(before)?.strip_suffix(after).filter(|it| !it.is_empty())?;
    // Anything else after a slash is a route that is not served, and no record that does not exist.
    let is_child =
        |part: &str| before == "job/" && (part.starts_with("dispatch-") || part.starts_with("periodic-"));
    let is_other_route = before == "node/" && name == "pools";
    Some(name).filter(|_| !is_other_route && (before == "var/" || name.split('/').skip(1).all(is_child)))
}

pub(super) fn answer(exchange: &Exchange) -> Outcome {
    let path = exchange.path.strip_prefix("/v1/").unwrap_or_default();
    let found = ROUTES.iter().find_map(|(pattern, ..)| Some((*pattern, star(pattern, path)?)));
    let Some((pattern, name)) = found else {
        return Err(Failure::new(404, format!("fleetcore does not serve {:?}", exchange.path)));
    };
    let method = match &*exchange.request.method {
        "GET" => Some(Get),
        "PUT" | "POST" => Some(Put),
        "DELETE" => Some(Delete),
        _ => None,
    };
    let route = ROUTES.iter().find(|route| route.0 == pattern && Some(route.1) == method);
    let answer = route.ok_or_else(|| Failure::new(405, "Invalid method"))?.2;
    // A job brings its own region.
    if method != Some(Put) || !["jobs", "job/*", "job/*/plan", "validate/job"].contains(&pattern) {
        check_region(exchange)?;
    }
    answer(exchange, name)
}

/// A fleet has no region of its own, and answers for `global` and for those that its jobs name.
fn check_region(exchange: &Exchange) -> Outcome<()> {
    let (region, known) = (exchange.text("region"), &exchange.api.regions);
    if matches!(region, "" | "global") || known.lock().contains(region) {
        return Ok(());
    }
    for job in records(Filter::all(), |filter| exchange.engine.jobs().list(filter)) {
        if if_found(exchange.engine.jobs().versions(job?.id))?
            .iter()
            .flatten()
            .any(|it| it.job.region == region)
        {
            known.lock().insert(region.into());
            return Ok(());
        }
    }
    Err(Failure::bad(format!("No path to region {region:?}: no job of this fleet has it")))
}

fn leader(exchange: &Exchange, _: &str) -> Outcome {
    let leadership = exchange.engine.leadership();
    let name = if leadership.leading { Some(leadership.name) } else { leadership.leader };
    let name = name.ok_or_else(|| Failure::new(503, "No cluster leader"))?;
    Ok(Response::json(json!(name), exchange.index()))
}

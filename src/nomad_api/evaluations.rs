//! Evaluations, and why allocations were not placed.

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Caller, Exchange};
use super::http::{Outcome, Response, merged, rfc3339};
use super::waits::Subject;
use crate::{Evaluation, EvaluationStatus, Filter, Shortfall, Topic};

/// The number of machines in one of a shortfall's reasons.
fn machines_in(reason: &str) -> u64 {
    let words = Vec::from_iter(reason.split(' '));
    words
        .windows(2)
        .rev()
        .find_map(|it| it[0].parse().ok().filter(|_| it[1].starts_with("machine")))
        .unwrap_or(0)
}

/// Nomad's `FailedTGAllocs`.
pub(super) fn failures(shortfalls: &[Shortfall]) -> Value {
    let show = |shortfall: &Shortfall| {
        let (mut exhausted, mut filtered) = (json!({}), json!({}));
        let (mut full, mut unfit) = (0, 0);
        for reason in &shortfall.reasons {
            match (reason.split_once(" ran out on "), machines_in(reason)) {
                (_, 0) => {}
                // A machine may lack several resources, and counts under each.
                (Some((resource, _)), count) => {
                    (exhausted[resource.to_lowercase()], full) = (count.into(), count.max(full))
                }
                (None, count) => {
                    let quoted =
                        reason.strip_prefix("constraint ").and_then(|it| it.rsplit_once(" removed "));
                    let name = quoted.map_or(reason.as_str(), |(constraint, _)| constraint.trim_matches('"'));
                    (filtered[name], unfit) = (count.into(), unfit + count);
                }
            }
        }
        json!({
            "NodesEvaluated": full + unfit,
            "NodesExhausted": full,
            "NodesFiltered": unfit,
            "DimensionExhausted": exhausted,
            "ConstraintFiltered": filtered,
            "CoalescedFailures": shortfall.unplaced.saturating_sub(1),
        })
    };
    if shortfalls.is_empty() {
        Value::Null
    } else {
        shortfalls.iter().map(|it| (&it.group, show(it))).collect()
    }
}

fn status(evaluation: &Evaluation) -> &'static str {
    if evaluation.status == EvaluationStatus::Cancelled { "canceled" } else { evaluation.status.as_str() }
}

impl Caller {
    pub(super) fn show_evaluation(&self, it: &Evaluation) -> Value {
        json!({
            "ID": self.api.ids.show(it.id),
            "Namespace": it.job.namespace,
            "JobID": it.job.id,
            "DeploymentID": self.api.ids.optional(it.deployment),
            "Priority": it.priority,
            "TriggeredBy": it.trigger,
            "Status": status(it),
            "StatusDescription": it.description,
            "WaitUntil": rfc3339(it.not_before),
            "FailedTGAllocs": failures(&it.shortfalls),
            "SnapshotIndex": it.seen_index,
            "CreateTime": it.created_at.unix_nanos(),
            "ModifyTime": it.created_at.unix_nanos(),
            "CreateIndex": it.create_index,
            "ModifyIndex": it.modify_index,
        })
    }
}

impl Exchange<'_> {
    fn whole_evaluation(&self, it: &Evaluation) -> Outcome<Value> {
        let schedule = self.schedule(&it.job)?;
        let blocked = schedule.blocked_after(it);
        let more = json!({
            "Type": schedule.version.as_ref().map(|it| &it.job.kind),
            "FailedTGAllocs": failures(&blocked.unwrap_or(it).shortfalls),
            "BlockedEval": self.api.ids.optional(blocked.map(|it| it.id)),
        });
        Ok(merged(self.show_evaluation(it), more))
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    let index = exchange.block_on(&[Subject::All(Topic::Evaluations)])?;
    let (job, wanted) = (exchange.text("job"), exchange.text("status"));
    let is_wanted = |it: &Evaluation| ["", &it.job.id].contains(&job) && ["", status(it)].contains(&wanted);
    exchange.list(exchange.in_namespace(), index, is_wanted, |it| exchange.whole_evaluation(it))
}

pub(super) fn get(exchange: &Exchange, id: &str) -> Outcome {
    let id = exchange.api.ids.read(id)?;
    exchange.block_on_record(Subject::Evaluation(id), || {
        let it: Evaluation = exchange.record(Action::ReadJob, id)?;
        Ok(Response::json(exchange.whole_evaluation(&it)?, it.modify_index))
    })
}

pub(super) fn of_job(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Evaluations, job.clone())])?;
    exchange.list(Filter::job(job), index, |_| true, |it| exchange.whole_evaluation(it))
}

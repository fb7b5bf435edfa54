//! Checking, planning and changing jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Body, Exchange};
use super::http::{Failure, Outcome, Response, if_found, merged, rfc3339};
use super::{diff, evaluations, jobs};
use crate::job::Task;
use crate::jobspec::Reader;
use crate::{Commit, Dispatch, DryRun, Error, GroupChanges, Index, Job, JobId, Problem};

/// A longer source is not kept.
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// The index of a job that exists, and what it is now.
type Present = (Index, Arc<Job>);

/// The client sent JSON that it made itself, so the field says more than a position would.
fn describe(problem: &Problem) -> String {
    Problem::new(&problem.path, &problem.message).to_string()
}

fn refusal(error: Error) -> Failure {
    match error {
        Error::Document(problems) => Failure::bad(Vec::from_iter(problems.iter().map(describe)).join("\n")),
        other => other.into(),
    }
}

fn warnings(job: &Job) -> Vec<String> {
    job.warnings().iter().map(describe).collect()
}

/// Puts back the settings that only fleetcore has, which a client drops if it reads a job into Nomad's types.
fn restore_additions(sent: &mut Value, stored: &Value) {
    const ADDITIONS: [&str; 8] = [
        "MaxParallelPercent",
        "CanaryPercent",
        "MaxSurge",
        "MaxSurgePercent",
        "After",
        "Steps",
        "Wave",
        "Share",
    ];
    match sent {
        Value::Array(items) => {
            for item in items {
                let same = stored.as_array().into_iter().flatten().find(|it| it["Name"] == item["Name"]);
                restore_additions(item, same.unwrap_or(&Value::Null));
            }
        }
        Value::Object(members) => {
            for key in ADDITIONS.into_iter().filter(|key| !stored[key].is_null()) {
                members.entry(key).or_insert_with(|| stored[key].clone());
            }
            for key in ["TaskGroups", "Update", "Tasks", "Resources", "Devices"] {
                if let Some(inner) = members.get_mut(key) {
                    restore_additions(inner, &stored[key]);
                }
            }
        }
        _ => {}
    }
}

impl Exchange<'_> {
    /// The body's job, if the caller may do that to it. The path may name it too.
    fn sent_job(&self, body: &Body, action: Action, id: &str) -> Outcome<crate::Result<Job>> {
        let sent: Body = body.required("Job")?;
        // As in Nomad, the first of these counts.
        let named = [self.text("namespace").into(), body.get("Namespace")?, sent.get::<String>("Namespace")?];
        let namespace = named.into_iter().find(|it| !it.is_empty()).unwrap_or("default".into());
        let mut members: serde_json::Map<_, _> = body.required("Job")?;
        members.retain(|key, _| !key.eq_ignore_ascii_case("Namespace"));
        members.insert("Namespace".into(), namespace.clone().into());
        let named = Some(sent.get::<String>("ID")?).filter(|it| !it.is_empty()).unwrap_or(sent.get("Name")?);
        self.require(action, &namespace, &named)?;
        if !id.is_empty() && id != named {
            return Err(Failure::bad("Job ID does not match the URL"));
        }
        let mut members = Value::Object(members);
        // Only a job that was read from here has this, as when `nomad job start` sends it back.
        if sent.get::<u64>("CreateIndex")? > 0 {
            let versions = if_found(self.engine.jobs().versions(JobId::new(&namespace, &named)))?;
            if let Some(current) = versions.iter().flatten().next() {
                restore_additions(&mut members, &json!(current.job));
            }
        }
        let job = Job::parse(json!({"Job": members}).to_string());
        if let Ok(job) = &job {
            self.require_on(action, &job.job_id())?;
        }
        Ok(job.map_err(Error::from))
    }

    /// The job to run or plan, and the one that it follows.
    fn next_version(&self, body: &Body, id: &str) -> Outcome<(Job, Option<Present>)> {
        let mut job = self.sent_job(body, Action::WriteJob, id)?.map_err(refusal)?;
        let (summary, versions) = match self.history(&job.job_id()) {
            Err(failure) if failure.status == 404 => return Ok((job, None)),
            other => other?,
        };
        jobs::keep_spelling(&mut job, &versions[0].job);
        Ok((job, Some((summary.modify_index, versions[0].job.clone()))))
    }

    /// A client writes out the defaults of a `vault` block, so only the file that it sends along shows whether the
    /// author asked for a token. A file that cannot be read here shows nothing.
    fn check_vault_as_written(&self, job: &Job, submission: &Value) -> Outcome<()> {
        if !job.groups.iter().flat_map(|it| &it.tasks).any(Task::expects_vault_token) {
            return Ok(());
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // The files that it includes stayed with the client.
        let reader = Reader::new().name("job file").seed(0).files(|_| Ok(b"{}".into()));
        let reader = reader.variable_file("variables.hcl", text(&submission["Variables"]));
        // Among the flags are the client's `NOMAD_VAR_` variables, which the file need not declare.
        let flags = submission["VariableFlags"].as_object().into_iter().flatten();
        let reader =
            reader.environment(flags.map(|(name, value)| (format!("NOMAD_VAR_{name}"), text(value))));
        let Ok(written) = reader.read(text(&submission["Source"])).and_then(|it| it.job()) else {
            return Ok(());
        };
        let Err(Error::Document(problems)) = self.engine.jobs().check(&written) else { return Ok(()) };
        let asked =
            Vec::from_iter(problems.iter().filter(|it| it.path.contains(".Vault.")).map(Problem::to_string));
        if asked.is_empty() { Ok(()) } else { Err(Failure::bad(asked.join("\n"))) }
    }

    pub(super) fn committed(&self, commit: &Commit, more: Value) -> Outcome {
        let answer = json!({
            "EvalID": self.api.ids.optional(commit.evaluation),
            "EvalCreateIndex": commit.evaluation.map_or(0, |_| commit.index),
            "JobModifyIndex": commit.index,
            "Index": commit.index,
        });
        Ok(Response::json(merged(answer, more), commit.index))
    }
}

pub(super) fn parse(exchange: &Exchange, _: &str) -> Outcome {
    exchange.require(Action::ReadJob, exchange.namespace(), "")?;
    let body = exchange.body()?;
    let (text, variables): (String, String) = (body.required("JobHCL")?, body.get("Variables")?);
    let mut seed = [0; 16];
    getrandom::fill(&mut seed).map_err(|error| Failure::new(500, error.to_string()))?;
    // Without a source of files, `file()` is an error.
    let reader = Reader::new()
        .name("input.hcl")
        .variable_file("variables.hcl", variables)
        .seed(u128::from_ne_bytes(seed));
    let file = reader.read(text).map_err(Error::from)?;
    let job = match body.get("Canonicalize")? {
        true => jobs::spec(&file.job().map_err(Error::from)?),
        false => file.to_json().parse::<Value>().unwrap_or_default()["Job"].take(),
    };
    Ok(Response::json(job, exchange.index()))
}

pub(super) fn validate(exchange: &Exchange, _: &str) -> Outcome {
    let job = exchange.sent_job(&exchange.body()?, Action::ReadJob, "")?;
    let checked = job.and_then(|job| exchange.engine.jobs().check(&job).map(|()| warnings(&job)));
    let (errors, warnings) = match checked {
        Ok(warnings) => (Vec::new(), warnings),
        Err(Error::Document(problems)) => (problems.iter().map(describe).collect(), Vec::new()),
        Err(error) => return Err(error.into()),
    };
    let answer = json!({
        "DriverConfigValidated": true,
        "Error": errors.join("\n"),
        "ValidationErrors": errors,
        "Warnings": warnings.join("\n"),
    });
    Ok(Response::json(answer, exchange.index()))
}

pub(super) fn register(exchange: &Exchange, id: &str) -> Outcome {
    let body = exchange.body()?;
    let (mut job, current) = exchange.next_version(&body, id)?;
    body.refuse_flag("PreserveResources")?;
    if body.get::<u32>("EvalPriority")? > 0 {
        return Err(Failure::unserved("EvalPriority"));
    }
    let mut warnings = warnings(&job);
    let mut expected = body.get::<bool>("EnforceIndex")?.then(|| body.get("JobModifyIndex")).transpose()?;
    if let (true, Some((index, current))) = (body.get("PreserveCounts")?, current) {
        for group in &mut job.groups {
            group.count = current.group(&group.name).map_or(group.count, |it| it.count);
        }
        // A scale in between must not be undone.
        expected.get_or_insert(index);
    }
    match body.value("Submission").as_object().map(|it| json!(it).to_string()) {
        Some(source) if source.len() > MAX_SOURCE_BYTES => {
            warnings.push("the job's source is too long to be kept".into())
        }
        Some(source) => {
            exchange.check_vault_as_written(&job, body.value("Submission"))?;
            job.set_source(source);
        }
        None => {}
    }
    let commit = match expected {
        Some(index) => exchange.engine.jobs().submit_if(job, index),
        None => exchange.engine.jobs().submit(job),
    };
    let commit = commit.map_err(|error| match (error, expected) {
        (Error::Stale(_), Some(0)) => Failure::new(500, "Enforcing job modify index 0: job already exists"),
        (Error::Stale(why), Some(index)) => {
            Failure::new(500, format!("Enforcing job modify index {index}: {why}"))
        }
        (other, _) => refusal(other),
    })?;
    exchange.committed(&commit, json!({"Warnings": warnings.join("\n")}))
}

/// What the plan does to a group, by the keys of its annotation and by the labels of its diff.
fn updates(group: &GroupChanges, job: &Job) -> [(&'static str, &'static str, u32); 6] {
    let count = job.group(&group.name).filter(|_| !job.job_type().is_per_machine()).map_or(0, |it| it.count);
    let untouched = count.saturating_sub(group.create + group.update_in_place + group.replace);
    [
        ("Place", "create", group.create),
        ("Stop", "destroy", group.stop),
        ("Canary", "canary", group.canaries),
        ("InPlaceUpdate", "in-place update", group.update_in_place),
        ("DestructiveUpdate", "create/destroy update", group.replace),
        ("Ignore", "ignore", untouched),
    ]
}

fn annotate(diff: &mut Value, plan: &DryRun, job: &Job) {
    for shown in diff["TaskGroups"].as_array_mut().into_iter().flatten() {
        let Some(group) = plan.groups.iter().find(|it| shown["Name"] == *it.name) else { continue };
        shown["Updates"] =
            updates(group, job).into_iter().filter(|it| it.2 > 0).map(|it| (it.1, it.2)).collect();
        let causes = Vec::from_iter(group.replacements.iter().flat_map(|it| &it.forced_by));
        let is_new = shown["Type"] == "Added";
        for task in shown["Tasks"].as_array_mut().into_iter().flatten().filter(|it| it["Type"] != "None") {
            let own = format!("task {}", task["Name"]);
            task["Annotations"] = match causes.iter().any(|it| it.starts_with(&own)) {
                _ if is_new => json!(["forces create"]),
                true => json!(["forces create/destroy update"]),
                false if group.update_in_place > 0 => json!(["forces in-place update"]),
                false => json!([]),
            };
        }
    }
}

pub(super) fn plan(exchange: &Exchange, id: &str) -> Outcome {
    let body = exchange.body()?;
    let (job, current) = exchange.next_version(&body, id)?;
    let plan = exchange.engine.jobs().dry_run(job.clone()).map_err(refusal)?;
    let old = current.as_ref().map(|(_, job)| jobs::spec(job)).unwrap_or_default();
    let mut diff = diff::of_job(&old, &jobs::spec(&job));
    annotate(&mut diff, &plan, &job);
    let counts = |group| Value::from_iter(updates(group, &job).map(|(key, _, count)| (key, count)));
    let victims =
        plan.preempted.iter().filter(|it| exchange.may_read(&it.job)).map(|it| exchange.allocation_stub(it));
    let launch = job.periodic().filter(|it| it.enabled).and_then(|it| it.next_after(exchange.engine.now()));
    let answer = json!({
        "JobModifyIndex": current.map_or(0, |(index, _)| index),
        "Diff": body.get::<bool>("Diff")?.then_some(diff),
        "Annotations": {
            "DesiredTGUpdates": Value::from_iter(plan.groups.iter().map(|it| (&it.name, counts(it)))),
            "PreemptedAllocs": Value::from_iter(victims),
        },
        "FailedTGAllocs": evaluations::failures(&plan.shortfalls),
        "NextPeriodicLaunch": rfc3339(launch),
        "Warnings": warnings(&job).join("\n"),
    });
    Ok(Response::json(answer, exchange.index()))
}

/// The job that the path names, and the body.
fn addressed(exchange: &Exchange, action: Action, id: &str) -> Outcome<(JobId, Body)> {
    let (job, body) = (exchange.job(action, id)?, exchange.body()?);
    body.check_names("JobID", id).map(|()| (job, body))
}

pub(super) fn stop(exchange: &Exchange, id: &str) -> Outcome {
    let (job, jobs) = (exchange.job(Action::WriteJob, id)?, exchange.engine.jobs());
    exchange.refuse_flag("no_shutdown_delay")?;
    if exchange.number("eval_priority")?.is_some_and(|it| it > 0) {
        return Err(Failure::unserved("eval_priority"));
    }
    let commit = if exchange.flag("purge")? { jobs.purge(job) } else { jobs.stop(job) };
    exchange.committed(&if_found(commit)?.unwrap_or_default(), json!({}))
}

pub(super) fn revert(exchange: &Exchange, id: &str) -> Outcome {
    let (job, body) = addressed(exchange, Action::WriteJob, id)?;
    let number: u64 = body.required("JobVersion")?;
    let Some(prior) = body.optional::<u64>("EnforcePriorVersion")? else {
        return exchange.committed(&exchange.engine.jobs().revert(job, number)?, json!({}));
    };
    let (summary, versions) = exchange.history(&job)?;
    if summary.version != prior {
        return Err(Failure::bad(format!(
            "Current job has version {}; enforcing version {prior}",
            summary.version
        )));
    }
    let target =
        versions[1..].iter().find(|it| it.version == number).ok_or(Failure::not_found("earlier version"))?;
    exchange.committed(
        &exchange.engine.jobs().submit_if(Job::clone(&target.job), summary.modify_index)?,
        json!({}),
    )
}

pub(super) fn scale(exchange: &Exchange, id: &str) -> Outcome {
    let (job, body) = addressed(exchange, Action::WriteJob, id)?;
    let group: String = body.required::<Body>("Target")?.required("Group")?;
    let count = body.optional("Count")?.ok_or_else(|| Failure::unserved("scaling events without a Count"))?;
    let commit = match body.get("JobModifyIndex")? {
        0 => exchange.engine.jobs().scale(job, &group, count),
        index => exchange.engine.jobs().scale_if(job, &group, count, index),
    };
    exchange.committed(&commit.map_err(refusal)?, json!({}))
}

pub(super) fn set_stable(exchange: &Exchange, id: &str) -> Outcome {
    let (job, body) = addressed(exchange, Action::WriteJob, id)?;
    exchange.committed(
        &exchange.engine.jobs().set_stable(job, body.get("JobVersion")?, body.get("Stable")?)?,
        json!({}),
    )
}

pub(super) fn evaluate(exchange: &Exchange, id: &str) -> Outcome {
    let ((job, body), jobs) = (addressed(exchange, Action::WriteJob, id)?, exchange.engine.jobs());
    let is_forced = body.get::<Body>("EvalOptions")?.get("ForceReschedule")?;
    exchange.committed(&if is_forced { jobs.retry(job) } else { jobs.evaluate(job) }?, json!({}))
}

pub(super) fn launch(exchange: &Exchange, id: &str) -> Outcome {
    let commit = exchange.engine.jobs().launch(exchange.job(Action::DispatchJob, id)?)?;
    if commit.evaluation.is_none() {
        return Err(Failure::new(409, "the job has been launched in this second already"));
    }
    exchange.committed(&commit, json!({}))
}

pub(super) fn dispatch(exchange: &Exchange, id: &str) -> Outcome {
    let (job, body) = addressed(exchange, Action::DispatchJob, id)?;
    let payload =
        STANDARD.decode(body.get::<String>("Payload")?).map_err(|_| Failure::bad("Payload is not base64"))?;
    let mut request =
        Dispatch::default().payload(payload).idempotency_token(exchange.text("idempotency_token"));
    request.meta = body.get::<BTreeMap<_, _>>("Meta")?;
    (request.id_prefix, request.priority) = (body.get("IdPrefixTemplate")?, body.get("Priority")?);
    let commit = exchange.engine.jobs().dispatch(job, request)?;
    let child = commit.child.as_ref().map(|it| &it.id);
    exchange.committed(&commit, json!({"DispatchedJobID": child, "JobCreateIndex": commit.index}))
}

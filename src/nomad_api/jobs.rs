//! Reading jobs.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::access::Action;
use super::diff;
use super::exchange::{Caller, Exchange};
use super::http::{Failure, Outcome, Response, if_found, merged};
use super::lists::{Items, keep, records};
use super::waits::Subject;
use crate::job::{Extra, Group};
use crate::{Allocation, ClientStatus, Filter, Health, Job, JobId, JobSummary, JobVersion, Topic};

fn periodic(job: &Job) -> Option<Value> {
    let block = job.periodic()?;
    let zone = if block.time_zone.is_empty() { "UTC" } else { &block.time_zone };
    Some(merged(json!(block), json!({"SpecType": "cron", "TimeZone": zone})))
}

/// The job as Nomad writes it, with the defaults that its clients count on. It can be submitted again.
pub(super) fn spec(job: &Job) -> Value {
    let mut shown = json!(job);
    if let Some(members) = shown.as_object_mut() {
        members.retain(|key, _| !matches!(&**key, "Payload" | "DispatchedWith"));
    }
    for (place, group) in job.groups.iter().enumerate() {
        let shown = &mut shown["TaskGroups"][place];
        let is_service = !job.job_type().finishes() && !job.job_type().is_per_machine();
        let policies = [
            ("Update", !job.job_type().finishes()),
            ("Migrate", is_service),
            ("ReschedulePolicy", !job.job_type().is_per_machine()),
        ];
        for (policy, _) in policies.into_iter().filter(|(_, applies)| !applies) {
            shown[policy] = Value::Null;
        }
        for (place, task) in group.tasks.iter().enumerate() {
            let shown = &mut shown["Tasks"][place];
            (shown["LogConfig"], shown["Templates"]) = (json!(task.log_policy()), json!(task.templates()));
        }
    }
    merged(
        shown,
        json!({"Periodic": periodic(job), "ParameterizedJob": job.parameterized(), "Dispatched": job.is_dispatched()}),
    )
}

/// Undoes what [`spec`] has filled in or left out, where it changes nothing. Otherwise a job that is read, edited and sent
/// back would differ in its templates too, and have all its allocations replaced.
pub(super) fn keep_spelling(job: &mut Job, current: &Job) {
    fn keep(new: &mut Extra, old: &Extra, key: &str, is_same: bool) {
        match old.get(key) {
            Some(value) if is_same => _ = new.insert(key.into(), value.clone()),
            None if is_same => _ = new.remove(key),
            _ => {}
        }
    }
    let is_same = [periodic(job) == periodic(current), job.parameterized() == current.parameterized()];
    keep(&mut job.extra, &current.extra, "Periodic", is_same[0]);
    keep(&mut job.extra, &current.extra, "ParameterizedJob", is_same[1]);
    if job.payload.is_empty() {
        job.payload.clone_from(&current.payload);
    }
    for group in &mut job.groups {
        for task in &mut group.tasks {
            let Some(old) = current.group(&group.name).and_then(|it| it.task(&task.name)) else { continue };
            let is_same = [task.templates() == old.templates(), task.log_policy() == old.log_policy()];
            keep(&mut task.extra, &old.extra, "Templates", is_same[0]);
            keep(&mut task.extra, &old.extra, "LogConfig", is_same[1]);
        }
    }
}

pub(super) fn show(summary: &JobSummary, version: &JobVersion) -> Value {
    let payload = version.job.dispatched_payload();
    let state = json!({
        "ParentID": summary.parent.as_ref().map_or("", |it| &it.id),
        "Payload": (!payload.is_empty()).then(|| STANDARD.encode(payload)),
        "Status": summary.status,
        "StatusDescription": "",
        "Stop": version.stopped,
        "Stable": version.stable,
        "Version": version.version,
        "SubmitTime": version.submitted_at.unix_nanos(),
        "CreateIndex": summary.create_index,
        "ModifyIndex": summary.modify_index,
        "JobModifyIndex": summary.modify_index,
    });
    merged(spec(&version.job), state)
}

impl Caller {
    /// Its versions come newest first, and are never none.
    pub(super) fn history(&self, job: &JobId) -> Outcome<(JobSummary, Vec<JobVersion>)> {
        // In this order, an index never claims more than the versions show.
        let summary = self.summary(job)?;
        let versions = if_found(self.engine.jobs().versions(job))?.filter(|it| !it.is_empty());
        Ok((summary, versions.ok_or_else(|| Failure::not_found("job"))?))
    }

    pub(super) fn jobs(&self, namespace: Option<String>, prefix: &str) -> Items<'_, JobSummary> {
        let mut filter = Filter::all();
        (filter.namespace, filter.prefix) = (namespace, Some(prefix.into()));
        keep(records(filter, |filter| self.engine.jobs().list(filter)), |it| self.may_read(&it.id))
    }

    /// For each group, how many allocations `words` gives each word.
    fn count(
        &self,
        job: &Job,
        zeros: &[&'static str],
        words: impl Fn(&Allocation) -> Vec<&'static str>,
    ) -> Outcome<BTreeMap<String, BTreeMap<&'static str, u32>>> {
        let zeros = BTreeMap::from_iter(zeros.iter().map(|word| (*word, 0)));
        let mut groups = BTreeMap::from_iter(job.groups.iter().map(|it| (it.name.clone(), zeros.clone())));
        for allocation in self.records::<Allocation>(Filter::job(job.job_id())) {
            let allocation = allocation?;
            for word in words(&allocation) {
                groups.entry(allocation.group.clone()).and_modify(|it| *it.entry(word).or_default() += 1);
            }
        }
        Ok(groups)
    }

    fn show_summary(&self, summary: &JobSummary, job: &Job) -> Outcome<Value> {
        let zeros = ["Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown"];
        let mut groups = self.count(job, &zeros, |it| {
            vec![match it.status {
                ClientStatus::Pending => "Starting",
                ClientStatus::Running => "Running",
                ClientStatus::Failed => "Failed",
                ClientStatus::Complete => "Complete",
                ClientStatus::Lost => "Lost",
                _ => "Unknown",
            }]
        })?;
        for shortfall in &summary.shortfalls {
            groups
                .entry(shortfall.group.clone())
                .and_modify(|it| *it.entry("Queued").or_default() += shortfall.unplaced);
        }
        let children = &summary.children;
        Ok(json!({
            "JobID": summary.id.id,
            "Namespace": summary.id.namespace,
            "Summary": groups,
            "Children": {"Pending": children.pending, "Running": children.running, "Dead": children.dead},
            "CreateIndex": summary.create_index,
            "ModifyIndex": summary.modify_index,
        }))
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    const LISTED: &str = "ID ParentID Name Namespace Datacenters NodePool Type Priority Stop Status StatusDescription \
                          CreateIndex ModifyIndex JobModifyIndex SubmitTime";
    let index = exchange.block_on(&[Subject::All(Topic::Jobs), Subject::All(Topic::Allocations)])?;
    let (filter, has_meta) = (exchange.filter()?, exchange.flag("meta")?);
    let jobs = exchange.jobs(exchange.listed_namespace(), exchange.text("prefix"));
    // The command takes only the first of several matches for an exact one.
    let jobs = exchange.in_order(jobs, |it| format!("{}.{}", it.id.namespace, it.id.id))?;
    let stub = |(token, summary): (String, JobSummary)| {
        let Some(version) =
            if_found(exchange.engine.jobs().versions(&summary.id))?.into_iter().flatten().next()
        else {
            return Ok(None);
        };
        let whole = show(&summary, &version);
        if !filter.as_ref().map_or(Ok(true), |it| it.holds(&whole))? {
            return Ok(None);
        }
        let keys = LISTED.split_whitespace().chain(has_meta.then_some("Meta"));
        let more = json!({
            "Periodic": !whole["Periodic"].is_null(),
            "ParameterizedJob": !whole["ParameterizedJob"].is_null() && !version.job.is_dispatched(),
            "JobSummary": exchange.show_summary(&summary, &version.job)?,
        });
        Ok(Some((token, merged(keys.map(|key| (key, whole[key].clone())).collect(), more))))
    };
    exchange.page_of(jobs.into_iter().filter_map(|it| stub(it).transpose()), None, index)
}

pub(super) fn get(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    exchange.block_on_record(Subject::OfJob(Topic::Jobs, job.clone()), || {
        let (summary, versions) = exchange.history(&job)?;
        Ok(Response::json(show(&summary, &versions[0]), summary.modify_index))
    })
}

pub(super) fn versions(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    if !exchange.text("diff_tag").is_empty() {
        return Err(Failure::unserved("tags of versions"));
    }
    let (has_diffs, base) = (exchange.flag("diffs")?, exchange.number("diff_version")?);
    exchange.block_on_record(Subject::OfJob(Topic::Jobs, job.clone()), || {
        let (summary, versions) = exchange.history(&job)?;
        let base = base
            .map(|base| versions.iter().find(|it| it.version == base).ok_or(Failure::not_found("version")));
        let compared = |it: &JobVersion| merged(spec(&it.job), json!({"Stop": it.stopped}));
        let pairs = match base.transpose()? {
            Some(base) => Vec::from_iter(versions.iter().map(|new| (base, new))),
            None => versions.iter().skip(1).zip(&versions).collect(),
        };
        let diff = |(old, new): (&JobVersion, &JobVersion)| diff::of_job(&compared(old), &compared(new));
        let answer = json!({
            "Versions": Value::from_iter(versions.iter().map(|it| show(&summary, it))),
            "Diffs": has_diffs.then(|| Value::from_iter(pairs.into_iter().map(diff))),
        });
        Ok(Response::json(answer, summary.modify_index))
    })
}

pub(super) fn submission(exchange: &Exchange, id: &str) -> Outcome {
    let (summary, versions) = exchange.history(&exchange.job(Action::ReadJob, id)?)?;
    let number =
        exchange.number("version")?.ok_or_else(|| Failure::bad("the parameter version is missing"))?;
    let source = versions.iter().find(|it| it.version == number).and_then(|it| it.source.as_ref());
    let source = source.and_then(|it| it.parse().ok()).ok_or_else(|| Failure::not_found("job source"))?;
    let names = json!({"JobID": id, "Namespace": summary.id.namespace, "Version": number});
    Ok(Response::json(merged(names, source), summary.modify_index))
}

fn with_allocations(
    exchange: &Exchange,
    id: &str,
    show: impl Fn(&JobSummary, &[JobVersion]) -> Outcome<Value>,
) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let topics = [Topic::Jobs, Topic::Allocations, Topic::Evaluations];
    let index = exchange.block_on(&topics.map(|topic| Subject::OfJob(topic, job.clone())))?;
    let (summary, versions) = exchange.history(&job)?;
    Ok(Response::json(show(&summary, &versions)?, index))
}

pub(super) fn summary(exchange: &Exchange, id: &str) -> Outcome {
    with_allocations(exchange, id, |summary, versions| exchange.show_summary(summary, &versions[0].job))
}

/// Nomad's scaling events, as far as the retained versions show them.
fn count_changes(versions: &[JobVersion], group: &str) -> Value {
    let change = |pair: &[JobVersion]| {
        let (new, old) = (pair[0].job.group(group)?.count, pair[1].job.group(group)?.count);
        (new != old)
            .then(|| json!({"Count": new, "PreviousCount": old, "Time": pair[0].submitted_at.unix_nanos()}))
    };
    versions.windows(2).filter_map(change).collect()
}

pub(super) fn scale_status(exchange: &Exchange, id: &str) -> Outcome {
    with_allocations(exchange, id, |summary, versions| {
        let job = &versions[0].job;
        let groups = exchange.count(job, &["Placed", "Running", "Healthy", "Unhealthy"], |it| {
            let words = [
                ("Placed", true),
                ("Running", it.status == ClientStatus::Running),
                ("Healthy", it.health == Health::Healthy),
                ("Unhealthy", it.health == Health::Unhealthy),
            ];
            words.into_iter().filter(|(_, holds)| *holds && it.is_live()).map(|(word, _)| word).collect()
        })?;
        let show = |group: &Group| {
            let more = json!({"Desired": group.count, "Events": count_changes(versions, &group.name)});
            (group.name.clone(), merged(json!(groups[&group.name]), more))
        };
        Ok(json!({
            "JobID": summary.id.id,
            "Namespace": summary.id.namespace,
            "JobStopped": summary.stopped,
            "JobCreateIndex": summary.create_index,
            "JobModifyIndex": summary.modify_index,
            "TaskGroups": Value::from_iter(job.groups.iter().map(show)),
        }))
    })
}

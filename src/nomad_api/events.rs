//! The stream of events.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Caller, Exchange};
use super::http::{Failure, JSON, Outcome, Response, Stream};
use super::jobs;
use crate::{Error, Event, EventKind, Index, Interest, JobId, Removed, Subscription, Topic, Wait};

const HEARTBEAT: Duration = Duration::from_secs(10);
const TOPICS: [(&str, Topic); 6] = [
    ("Job", Topic::Jobs),
    ("Deployment", Topic::Deployments),
    ("Allocation", Topic::Allocations),
    ("Evaluation", Topic::Evaluations),
    ("Node", Topic::Machines),
    ("Service", Topic::Services),
];

/// An event in Nomad's terms.
struct Told {
    topic: &'static str,
    kind: &'static str,
    key: String,
    /// The further keys that a subscriber may ask for.
    others: Vec<String>,
    namespace: String,
    payload: Value,
}

impl Told {
    fn of_job(topic: &'static str, kind: &'static str, key: String, job: &JobId, payload: Value) -> Self {
        Self { topic, kind, key, others: vec![job.id.clone()], namespace: job.namespace.clone(), payload }
    }
}

impl Caller {
    /// None if the caller may not see it, or Nomad has no such event.
    fn tell(&self, event: &EventKind) -> Option<Told> {
        let ids = &self.api.ids;
        let node = |kind, id: &crate::MachineId, payload| {
            let told = Told {
                topic: "Node",
                kind,
                key: ids.machine(id),
                others: Vec::new(),
                namespace: String::new(),
                payload,
            };
            self.may(Action::ReadMachine, "", id.as_str()).then_some(told)
        };
        let service = |kind, id: &str, name: &String, job: &JobId, payload| {
            let mut told = Told::of_job("Service", kind, id.into(), job, payload);
            told.others.push(name.clone());
            self.may(Action::ReadService, &job.namespace, name).then_some(told)
        };
        match event {
            EventKind::Job(it) if self.may_read(&it.id) => {
                let versions = self.engine.jobs().versions(&it.id).ok()?;
                let version = versions.iter().find(|version| version.version == it.version)?;
                let kind = if it.stopped { "JobDeregistered" } else { "JobRegistered" };
                Some(Told::of_job("Job", kind, it.id.id.clone(), &it.id, jobs::show(it, version)))
            }
            EventKind::Removed(Removed::Job(job)) if self.may_read(job) => {
                let payload =
                    json!({"ID": job.id, "Namespace": job.namespace, "Stop": true, "Status": "dead"});
                Some(Told::of_job("Job", "JobDeregistered", job.id.clone(), job, payload))
            }
            EventKind::Deployment(it) if self.may_read(&it.job) => Some(Told::of_job(
                "Deployment",
                "DeploymentStatusUpdate",
                ids.show(it.id),
                &it.job,
                self.show_deployment(it),
            )),
            EventKind::Allocation(it) if self.may_read(&it.job) => {
                let kind =
                    if it.create_index == it.modify_index { "PlanResult" } else { "AllocationUpdated" };
                let mut told =
                    Told::of_job("Allocation", kind, ids.show(it.id), &it.job, self.allocation_stub(it));
                told.others.extend(it.deployment.map(|id| ids.show(id)));
                Some(told)
            }
            EventKind::Evaluation(it) if self.may_read(&it.job) => Some(Told::of_job(
                "Evaluation",
                "EvaluationUpdated",
                ids.show(it.id),
                &it.job,
                self.show_evaluation(it),
            )),
            EventKind::Machine(it) => {
                node(if it.draining { "NodeDrain" } else { "NodeRegistration" }, &it.id, self.show_node(it))
            }
            EventKind::Removed(Removed::Machine(id)) => {
                node("NodeDeregistration", id, json!({"ID": ids.machine(id), "Name": id}))
            }
            EventKind::Service(it) => {
                let kind = if super::services::takes_requests(it) {
                    "ServiceRegistration"
                } else {
                    "ServiceDeregistration"
                };
                service(kind, &it.id, &it.name, &it.job, self.show_instance(it))
            }
            EventKind::Removed(Removed::Service(it)) => {
                let known = self.engine.allocations().get(it.allocation);
                let job = known.map_or_else(|_| JobId::new(&it.namespace, ""), |it| it.job);
                let payload =
                    json!({"ID": it.id, "ServiceName": it.name, "Namespace": it.namespace, "JobID": job.id});
                service("ServiceDeregistration", &it.id, &it.name, &job, payload)
            }
            _ => None,
        }
    }
}

struct Follower {
    caller: Caller,
    events: Subscription,
    /// Topics and keys, either of which may be a star.
    wanted: Vec<(String, String)>,
    namespace: Option<String>,
    /// An event of a later write than the last line had.
    early: Option<Event>,
    /// The last line's.
    index: Index,
}

impl Follower {
    fn show(&self, event: &Event) -> Option<Value> {
        let Told { topic, kind, key, others, namespace, payload } = self.caller.tell(&event.kind)?;
        let is_wanted = |(name, wanted): &(String, String)| {
            ["*", topic].contains(&&**name) && (["*", &key].contains(&&**wanted) || others.contains(wanted))
        };
        let is_here = namespace.is_empty() || self.namespace.as_ref().is_none_or(|it| *it == namespace);
        (is_here && self.wanted.iter().any(is_wanted)).then(|| {
            json!({
                "Topic": topic,
                "Type": kind,
                "Key": key,
                "Namespace": namespace,
                "FilterKeys": others,
                "Index": event.index,
                "Payload": {topic: payload},
            })
        })
    }

    /// The events of one write, or a heartbeat.
    fn next_line(&mut self) -> crate::Result<Value> {
        let (deadline, mut shown) = (Instant::now() + HEARTBEAT, Vec::new());
        if !self.caller.may(Action::Connect, "", "") {
            return Err(Error::Denied("Permission denied".into()));
        }
        loop {
            let left = if shown.is_empty() {
                deadline.saturating_duration_since(Instant::now())
            } else {
                Duration::ZERO
            };
            let event = match self
                .early
                .take()
                .map_or_else(|| self.events.next(Wait::from(&self.caller.gone).timeout(left)), Ok)
            {
                Err(Error::TimedOut(_)) => break,
                event => event?,
            };
            let is_lag = matches!(event.kind, EventKind::Lagged { .. });
            if shown.is_empty() && is_lag {
                return Err(Error::Limit("the client has read too slowly, and has missed events".into()));
            }
            if if shown.is_empty() { left.is_zero() } else { is_lag || event.index != self.index } {
                self.early = Some(event);
                break;
            }
            self.index = event.index;
            shown.extend(self.show(&event));
        }
        Ok(if shown.is_empty() { json!({}) } else { json!({"Index": self.index, "Events": shown}) })
    }
}

pub(super) fn stream(exchange: &Exchange, _: &str) -> Outcome {
    let pair =
        |text: &str| text.split_once(':').map_or((text.into(), "*".into()), |it| (it.0.into(), it.1.into()));
    let mut wanted: Vec<(String, String)> = exchange.all("topic").map(pair).collect();
    if wanted.is_empty() {
        wanted.push(pair("*"));
    }
    if let Some((name, _)) =
        wanted.iter().find(|it| it.0 != "*" && TOPICS.iter().all(|topic| topic.0 != it.0))
    {
        return Err(Failure::unserved(&format!("the topic {name:?}")));
    }
    let topics = TOPICS.into_iter().filter(|topic| wanted.iter().any(|it| ["*", topic.0].contains(&&*it.0)));
    let mut interest = Interest::topics(topics.map(|it| it.1)).capacity(1 << 14);
    // As in Nomad, the index is the first that is wanted.
    interest.since =
        exchange.number("index")?.and_then(|it| it.checked_sub(1)).map(|it| it.min(exchange.index()));
    let place = exchange.api.open_streams.take()?;
    let (caller, events) = (exchange.caller(), exchange.engine.subscribe(interest)?);
    let mut follower =
        Follower { caller, events, wanted, namespace: exchange.listed_namespace(), early: None, index: 0 };
    let next = move || follower.next_line().map(|line| Some(format!("{line}\n").into()));
    Ok(Response { stream: Some(Stream::new(place, next)), ..Response::new(200, JSON, "{}\n") })
}

//! Carries out a trace's actions, each scenario on an engine of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetcore::providers::SimulatedRunner;
use fleetcore::{
    Allocation, AllocationId, Capacity, Commit, DeploymentId, Dispatch, Engine, Error, Health, Job, JobType,
    Profile, Result,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster;
use super::observe::{allocations, every, is_busy, key, observe};

/// A step is over once nothing has changed for this long.
const QUIET: Duration = Duration::from_secs(3);
const QUIET_IN_CLUSTER: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(400);
/// A job that never comes to rest is observed as it is after this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// All that is read of a scenario. Its name is its main job's id.
#[derive(Deserialize)]
struct Scenario {
    name: String,
    jobs: BTreeMap<String, String>,
    steps: Vec<Step>,
    /// With these, the state is that of the whole cluster.
    machines: Option<Vec<Machine>>,
    #[serde(default)]
    forced_placement: bool,
}

#[derive(Deserialize)]
struct Machine {
    name: String,
    cpu: u32,
    memory: u32,
    #[serde(default)]
    meta: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Step {
    action: Addressed,
}

#[derive(Deserialize)]
struct Addressed {
    /// The job's name in the trace, unless it is the main job.
    id: Option<String>,
    #[serde(flatten)]
    action: Action,
}

/// Those that concern a deployment mean the job's newest.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Action {
    Submit {
        job: String,
    },
    Stop,
    Scale {
        group: String,
        count: i64,
    },
    Wait {
        seconds: f64,
    },
    SetHealth {
        #[serde(default)]
        healthy: Vec<String>,
        #[serde(default)]
        unhealthy: Vec<String>,
    },
    Promote {
        groups: Option<Vec<String>>,
    },
    Pause,
    Resume,
    Fail,
    Evaluate {
        #[serde(default)]
        force_reschedule: bool,
    },
    StopAlloc {
        alloc: String,
    },
    ForceLaunch,
    Dispatch(Request),
    SetEligible {
        machine: String,
        eligible: bool,
    },
    Drain {
        machine: String,
        deadline_seconds: f64,
        #[serde(default)]
        ignore_system: bool,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    payload: String,
    payload_repeat: Option<u16>,
    meta: BTreeMap<String, String>,
    token: String,
    id_prefix: String,
    priority: u32,
}

impl Request {
    fn dispatch(&self) -> Dispatch {
        let payload = self.payload.repeat(self.payload_repeat.unwrap_or(1).into());
        let mut it = Dispatch::default().payload(payload).idempotency_token(&self.token);
        (it.meta, it.id_prefix, it.priority) = (self.meta.clone(), self.id_prefix.clone(), self.priority);
        it
    }
}

/// The document with an `error` and a `state` in every step, and a `result` where an action gave a child.
/// Any that it had are not read.
pub fn replay(mut document: Value) -> Result<Value> {
    let scenarios = document.get_mut("scenarios").and_then(Value::as_array_mut);
    let scenarios =
        scenarios.ok_or_else(|| Error::Invalid("the document has no list of scenarios".into()))?;
    for (number, text) in scenarios.iter_mut().enumerate() {
        let scenario = Scenario::deserialize(&*text)
            .map_err(|error| Error::Invalid(format!("scenario {number}: {error}")))?;
        let engine = open(&scenario)?;
        for (number, Step { action: Addressed { id, action } }) in scenario.steps.iter().enumerate() {
            let job = id
                .as_ref()
                .map_or_else(|| Ok(scenario.name.clone()), |name| cluster::id_of(&engine, name))?;
            let (result, error) = match perform(&engine, &scenario, &job, action) {
                Ok(commit) => (cluster::result(&engine, &commit)?, None),
                Err(error) => (None, Some(describe(action, &error))),
            };
            let state = settle(&engine, &scenario)?;
            let step = text.get_mut("steps").and_then(|steps| steps.get_mut(number)?.as_object_mut());
            let step = step.ok_or_else(|| Error::Invalid("scenarios and steps must be objects".into()))?;
            step.extend([("error".into(), error.into()), ("state".into(), state)]);
            step.remove("result");
            step.extend(result.map(|it| ("result".into(), it)));
        }
    }
    Ok(document)
}

/// An engine like the recorded agent: Nomad's batching windows, and the scenario's machines or one roomy one.
fn open(scenario: &Scenario) -> Result<Engine> {
    let builder = Engine::builder().manual_clock().runner(SimulatedRunner::new()).configure(|settings| {
        settings.evaluation_window = Duration::from_secs(1);
        settings.batch_window = Duration::from_millis(250);
    });
    let engine = builder.open()?;
    let roomy = [Machine { name: "peer".into(), cpu: 100_000, memory: 65_536, meta: BTreeMap::new() }];
    for machine in scenario.machines.as_deref().unwrap_or(&roomy) {
        let mut profile =
            Profile::new(Capacity::new(machine.cpu.into(), machine.memory.into(), 1_000_000), ["raw_exec"]);
        profile.attributes.insert("kernel.name".into(), "linux".into());
        profile.meta = machine.meta.clone();
        engine.machines().register(machine.name.as_str(), profile)?;
    }
    Ok(engine)
}

fn duration(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|error| Error::Invalid(error.to_string()))
}

fn perform(engine: &Engine, scenario: &Scenario, job: &str, action: &Action) -> Result<Commit> {
    let (deployments, machines) = (engine.deployments(), engine.machines());
    let newest = || -> Result<DeploymentId> {
        engine.jobs().get(job)?.deployment.ok_or_else(|| Error::NotFound("the job has no deployment".into()))
    };
    match action {
        Action::Submit { job } => {
            let text = scenario.jobs.get(job);
            let text = text.ok_or_else(|| Error::NotFound(format!("the scenario has no job {job:?}")))?;
            engine.jobs().submit(Job::parse(text)?)
        }
        Action::Stop => engine.jobs().stop(job),
        Action::Scale { group, count } => {
            let count = u32::try_from(*count)
                .map_err(|_| Error::Invalid("scaling action count can't be negative or too large".into()))?;
            engine.jobs().scale(job, group, count)
        }
        Action::Wait { seconds } => engine.advance(duration(*seconds)?).map(|()| Commit::default()),
        Action::SetHealth { healthy, unhealthy } => {
            let (deployment, mut live) = (newest()?, candidates(engine, scenario, job)?);
            let mut find =
                |keys: &[String]| keys.iter().map(|it| take(&mut live, it)).collect::<Result<Vec<_>>>();
            deployments.set_health(deployment, &find(healthy)?, &find(unhealthy)?)
        }
        Action::Promote { groups: None } => deployments.promote(newest()?),
        Action::Promote { groups: Some(groups) } => deployments.promote_groups(newest()?, groups),
        Action::Pause => deployments.pause(newest()?),
        Action::Resume => deployments.resume(newest()?),
        Action::Fail => deployments.fail(newest()?),
        Action::Evaluate { force_reschedule: false } => engine.jobs().evaluate(job),
        Action::Evaluate { force_reschedule: true } => engine.jobs().retry(job),
        Action::StopAlloc { alloc } => {
            engine.allocations().replace(take(&mut candidates(engine, scenario, job)?, alloc)?)
        }
        Action::ForceLaunch => engine.jobs().launch(job),
        Action::Dispatch(request) => engine.jobs().dispatch(job, request.dispatch()),
        Action::SetEligible { machine, eligible: true } => machines.uncordon(machine.as_str()),
        Action::SetEligible { machine, eligible: false } => machines.cordon(machine.as_str()),
        Action::Drain { machine, ignore_system: true, .. } => drain_around_system_jobs(engine, machine),
        Action::Drain { machine, deadline_seconds, .. } => {
            machines.drain(machine.as_str(), Some(duration(*deadline_seconds)?))
        }
    }
}

/// A drain always takes the system allocations too. Where there are no others, a cordon does what is asked.
fn drain_around_system_jobs(engine: &Engine, machine: &str) -> Result<Commit> {
    for it in every(|filter| engine.allocations().list(filter))? {
        if it.machine.as_str() == machine
            && it.is_live()
            && engine.jobs().get(&it.job)?.job_type != JobType::System
        {
            return Err(Error::Invalid("fleetcore has no drain that leaves system jobs".into()));
        }
    }
    engine.machines().cordon(machine)
}

/// The job's live allocations, in the order in which keys name them.
fn candidates(engine: &Engine, scenario: &Scenario, job: &str) -> Result<Vec<Allocation>> {
    let mut live = allocations(engine, job)?;
    live.retain(Allocation::is_live);
    match scenario.machines {
        Some(_) => live.sort_by_key(|it| (it.health != Health::Unset, it.machine.clone())),
        None => live.reverse(),
    }
    Ok(live)
}

/// Removes the first allocation with that key.
fn take(live: &mut Vec<Allocation>, wanted: &str) -> Result<AllocationId> {
    let position = live.iter().position(|it| key(it) == wanted);
    Ok(live.remove(position.ok_or_else(|| Error::NotFound(format!("no live allocation is {wanted}")))?).id)
}

/// The error as a trace holds it: without ids, several causes as a list, and with the status that
/// Nomad's HTTP API gives to a refusal of that action.
fn describe(action: &Action, error: &Error) -> Value {
    let text = error.to_string();
    let is_id = |part: &str| part.parse::<u64>().is_ok();
    let parts: Vec<&str> = text.split('"').map(|part| if is_id(part) { "<id>" } else { part }).collect();
    let message = match parts.join("\"") {
        one if !one.contains('\n') => one,
        several => {
            format!("{} errors occurred:\n\t* {}", several.lines().count(), several.replace('\n', "\n\t* "))
        }
    };
    let status = if matches!(action, Action::Scale { .. }) { 400 } else { 500 };
    json!({"http_status": status, "message": message})
}

/// Lets time pass until nothing is in flight and the state has been the same for a while.
fn settle(engine: &Engine, scenario: &Scenario) -> Result<Value> {
    let look = || match scenario.machines {
        Some(_) => cluster::observe(engine, &scenario.name, scenario.forced_placement),
        None => observe(engine, &scenario.name, |_, _| ()),
    };
    let quiet = if scenario.machines.is_some() { QUIET_IN_CLUSTER } else { QUIET };
    let start = engine.now();
    let (mut state, mut since) = (look()?, start);
    while engine.now().since(since) < quiet && engine.now().since(start) < PATIENCE {
        engine.advance(POLL)?;
        let seen = look()?;
        if seen != state || is_busy(engine)? {
            (state, since) = (seen, engine.now());
        }
    }
    Ok(state)
}

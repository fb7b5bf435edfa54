//! Allocations, and what an operator does to them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Caller, Exchange};
use super::http::{Failure, Outcome, Response, if_found, merged, rfc3339};
use super::jobs;
use super::waits::Subject;
use crate::job::Task;
use crate::{
    Allocation, AllocationId, Assignment, CheckStatus, Deployment, Error, Evaluation, Filter, Health, Index,
    TaskEvent, TaskState, TaskStatus, Topic,
};

/// How long a request for a restart waits to see it done.
const LONGEST_RESTART: Duration = Duration::from_secs(300);

fn show_event(event: &TaskEvent, before: Option<&TaskEvent>) -> Value {
    let has_run = before.is_some_and(|it| it.status == TaskStatus::Running);
    let (kind, usual) = match event.status {
        TaskStatus::Running if has_run && !event.message.is_empty() => ("Task Message", ""),
        TaskStatus::Running => ("Started", "Task started"),
        TaskStatus::Pending if has_run => ("Restarting", "Task restarting"),
        TaskStatus::Pending => ("Task Setup", "Task is waiting to start"),
        TaskStatus::Failed => ("Not Restarting", "Task has failed"),
        _ => ("Terminated", "Task has ended"),
    };
    let message = if event.message.is_empty() { usual } else { &event.message };
    let fails = event.status == TaskStatus::Failed;
    json!({"Type": kind, "Time": event.at.unix_nanos(), "DisplayMessage": message, "Message": message, "FailsTask": fails})
}

fn show_task_state(task: &TaskState) -> Value {
    let befores = [None].into_iter().chain(task.events.iter().map(Some));
    let mut events =
        Vec::from_iter(task.events.iter().zip(befores).map(|(event, before)| show_event(event, before)));
    if let (Some(last), Some(code), Some(_)) = (events.last_mut(), task.exit_code, task.finished_at) {
        last["ExitCode"] = code.into();
    }
    json!({
        "State": if task.finished_at.is_some() { "dead" } else { task.status.as_str() },
        "Failed": task.status == TaskStatus::Failed,
        "Restarts": task.restarts,
        "LastRestart": rfc3339(task.started_at.filter(|_| task.restarts > 0)),
        "StartedAt": rfc3339(task.started_at),
        "FinishedAt": rfc3339(task.finished_at),
        "Events": events,
    })
}

/// What it takes, in each of the three forms that Nomad has.
fn resources(assignment: &Assignment) -> Value {
    let (group, it) = (assignment.group(), &assignment.allocation);
    let port = |it: &crate::Port| json!({"Label": it.label, "Value": it.value, "To": if it.to == it.value { 0 } else { it.to }, "HostIP": it.address});
    let ports = Value::from_iter(it.ports.iter().map(port));
    let mode = group.networks.first().map(|it| if it.mode.is_empty() { "host" } else { &it.mode });
    let networks =
        Value::from_iter(mode.map(|mode| json!({"Mode": mode, "IP": it.address, "DynamicPorts": ports})));
    let per_core =
        assignment.profile.capacity.cpu_mhz.checked_div(assignment.profile.cores.into()).unwrap_or(0);
    let cpu = |it: &Task| {
        u64::from(it.resources.cpu_mhz).saturating_add(per_core.saturating_mul(it.resources.cores.into()))
    };
    let by_task = |show: &dyn Fn(u64, u32, i64) -> Value| -> Value {
        let show = |it: &Task| show(cpu(it), it.resources.memory_mib, it.resources.memory_max_mib);
        group.tasks.iter().map(|it| (&it.name, show(it))).collect()
    };
    json!({
        "Resources": {
            "CPU": group.tasks.iter().map(cpu).fold(0, u64::saturating_add),
            "MemoryMB": group.tasks.iter().map(|it| u64::from(it.resources.memory_mib)).sum::<u64>(),
            "DiskMB": group.ephemeral_disk.size_mib,
            "Networks": networks,
        },
        "TaskResources": by_task(&|cpu, memory, most| json!({"CPU": cpu, "MemoryMB": memory, "MemoryMaxMB": most})),
        "AllocatedResources": {
            "Tasks": by_task(&|cpu, memory, most| {
                json!({"Cpu": {"CpuShares": cpu}, "Memory": {"MemoryMB": memory, "MemoryMaxMB": most}})
            }),
            "Shared": {"DiskMB": group.ephemeral_disk.size_mib, "Networks": networks, "Ports": ports},
        },
    })
}

impl Caller {
    pub(super) fn allocation_stub(&self, it: &Allocation) -> Value {
        let ids = &self.api.ids;
        let news =
            it.tasks.iter().filter_map(|task| task.events.last()).map(|event| event.at).chain(it.health_at);
        let verdict = json!({
            "Healthy": (it.health != Health::Unset).then_some(it.health == Health::Healthy),
            "Timestamp": rfc3339(it.health_at),
            "Canary": it.canary,
        });
        json!({
            "ID": ids.show(it.id),
            "EvalID": "",
            "Name": it.name,
            "Namespace": it.job.namespace,
            "NodeID": ids.machine(&it.machine),
            "NodeName": it.machine,
            "JobID": it.job.id,
            "JobVersion": it.job_version,
            "TaskGroup": it.group,
            "DesiredStatus": it.desired,
            "DesiredDescription": it.desired_description,
            "DesiredTransition": {"Migrate": it.migrate.then_some(true), "Reschedule": it.reschedule.then_some(true)},
            "ClientStatus": it.status,
            "ClientDescription": it.message,
            "TaskStates": Value::from_iter(it.tasks.iter().map(|task| (&task.name, show_task_state(task)))),
            "DeploymentID": ids.optional(it.deployment),
            "DeploymentStatus": it.deployment.map(|_| verdict),
            "PreviousAllocation": ids.optional(it.previous),
            "NextAllocation": ids.optional(it.next),
            "PreemptedByAllocation": ids.optional(it.preempted_by),
            "PreemptedAllocations": Value::from_iter(it.preempted.iter().map(|id| ids.show(*id))),
            "CreateTime": it.created_at.unix_nanos(),
            "ModifyTime": news.max().unwrap_or(it.created_at).unix_nanos(),
            "CreateIndex": it.create_index,
            "ModifyIndex": it.modify_index,
            "AllocModifyIndex": it.modify_index,
        })
    }

    pub(super) fn assignment(&self, it: &Allocation) -> Outcome<Assignment> {
        if_found(self.engine.allocations().assignment(it.id))?.ok_or_else(|| Failure::not_found("alloc"))
    }

    fn show_allocation(&self, assignment: &Assignment) -> Value {
        let job = merged(jobs::spec(&assignment.job), json!({"Version": assignment.allocation.job_version}));
        merged(
            merged(self.allocation_stub(&assignment.allocation), resources(assignment)),
            json!({"Job": job, "Metrics": {}}),
        )
    }

    /// A refusal that names the allocation as the operator knows it.
    pub(super) fn refusal_about(&self, id: AllocationId, error: Error) -> Failure {
        let (mut failure, shown) =
            (Failure::from(error), format!("allocation {}", &self.api.ids.show(id)[..8]));
        for own in [format!("allocation {id}"), format!("alloc \"{id}\"")] {
            failure.message = failure.message.replacen(&format!("{own} "), &format!("{shown} "), 1);
        }
        failure
    }

    pub(super) fn allocation(&self, action: Action, id: &str) -> Outcome<Allocation> {
        self.record(action, self.api.ids.read(id)?)
    }
}

impl Exchange<'_> {
    /// What only a look at its job and its evaluations tells.
    fn allocation_origin(&self, it: &Allocation) -> Outcome<Value> {
        let schedule = self.schedule(&it.job)?;
        let kind = schedule.version.as_ref().map(|it| &it.job.kind);
        Ok(json!({"EvalID": self.api.ids.optional(schedule.placer(it)), "JobType": kind}))
    }

    fn stubs(&self, filter: Filter, wanted: impl Fn(&Allocation) -> bool, index: Index) -> Outcome {
        let has_resources = self.flag("resources")?;
        self.list(filter, index, wanted, |it| {
            let assignment = has_resources.then(|| if_found(self.engine.allocations().assignment(it.id)));
            let stub = merged(self.allocation_stub(it), self.allocation_origin(it)?);
            Ok(merged(stub, assignment.transpose()?.flatten().as_ref().map(resources).into()))
        })
    }

    fn whole(&self, it: &Allocation) -> Outcome<Value> {
        let assignment = if_found(self.engine.allocations().assignment(it.id))?;
        let shown = assignment.map_or_else(|| self.allocation_stub(it), |it| self.show_allocation(&it));
        Ok(merged(shown, self.allocation_origin(it)?))
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    exchange.stubs(exchange.in_namespace(), |_| true, exchange.block_on(&[Subject::All(Topic::Allocations)])?)
}

pub(super) fn get(exchange: &Exchange, id: &str) -> Outcome {
    exchange.block_on_record(Subject::Allocation(exchange.api.ids.read(id)?), || {
        let it = exchange.allocation(Action::ReadJob, id)?;
        Ok(Response::json(exchange.whole(&it)?, it.modify_index))
    })
}

pub(super) fn of_job(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Allocations, job.clone())])?;
    exchange.stubs(Filter::job(job), |_| true, index)
}

pub(super) fn of_deployment(exchange: &Exchange, id: &str) -> Outcome {
    let deployment: Deployment = exchange.record(Action::ReadJob, exchange.api.ids.read(id)?)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Allocations, deployment.job.clone())])?;
    exchange.stubs(Filter::job(&deployment.job), |it| it.deployment == Some(deployment.id), index)
}

pub(super) fn of_evaluation(exchange: &Exchange, id: &str) -> Outcome {
    let evaluation: Evaluation = exchange.record(Action::ReadJob, exchange.api.ids.read(id)?)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Allocations, evaluation.job.clone())])?;
    let schedule = exchange.schedule(&evaluation.job)?;
    exchange.stubs(Filter::job(&evaluation.job), |it| schedule.placer(it) == Some(evaluation.id), index)
}

pub(super) fn of_node(exchange: &Exchange, id: &str) -> Outcome {
    let mut filter = Filter::all();
    let machine = filter.machine.insert(exchange.machine_id(Action::ReadMachine, id)?);
    let index = exchange.block_on(&[Subject::OfMachine(Topic::Allocations, machine.clone())])?;
    exchange.list(filter, index, |_| true, |it| exchange.whole(it))
}

pub(super) fn checks(exchange: &Exchange, id: &str) -> Outcome {
    let assignment = exchange.assignment(&exchange.allocation(Action::ReadJob, id)?)?;
    let it = &assignment.allocation;
    let show = |named: crate::job::NamedCheck| {
        let state = it.checks.iter().find(|it| it.name == named.name);
        let status = match state.map(|it| it.status).unwrap_or_default() {
            CheckStatus::Pending => "pending",
            CheckStatus::Passing => "success",
            _ => "failure",
        };
        let shown = json!({
            "ID": named.name,
            "Check": named.name,
            "Service": named.service.name,
            "Group": it.name,
            "Task": named.task.map_or("", |it| &it.name),
            "Mode": "healthiness",
            "Status": status,
            "Output": state.map_or("", |it| &it.message),
        });
        (named.name, shown)
    };
    Ok(Response::json(Value::from_iter(assignment.group().checks().into_iter().map(show)), it.modify_index))
}

pub(super) fn stop(exchange: &Exchange, id: &str) -> Outcome {
    let it = exchange.allocation(Action::OperateJob, id)?;
    exchange.refuse_flag("no_shutdown_delay")?;
    exchange.committed(
        &exchange
            .engine
            .allocations()
            .replace(it.id)
            .map_err(|error| exchange.refusal_about(it.id, error))?,
        json!({}),
    )
}

pub(super) fn signal(exchange: &Exchange, id: &str) -> Outcome {
    let (it, body) = (exchange.allocation(Action::OperateJob, id)?, exchange.body()?);
    let signal = Some(body.get::<String>("Signal")?).filter(|it| !it.is_empty()).unwrap_or("SIGKILL".into());
    exchange
        .engine
        .allocations()
        .signal(it.id, &body.get::<String>("Task")?, &signal)
        .map_err(|error| exchange.refusal_about(it.id, error))?;
    Ok(Response::json(json!({}), exchange.index()))
}

/// It answers when the tasks have started again, since `nomad job restart` then goes on to the next allocation.
pub(super) fn restart(exchange: &Exchange, id: &str) -> Outcome {
    let (before, body) = (exchange.allocation(Action::OperateJob, id)?, exchange.body()?);
    let task: String = body.get("TaskName")?;
    if body.get("AllTasks")? && before.tasks.iter().any(|it| it.finished_at.is_some()) {
        return Err(Failure::unserved(
            "restarting tasks that have ended; stop the allocation to run them again",
        ));
    }
    exchange
        .engine
        .allocations()
        .restart(before.id, &task)
        .map_err(|error| exchange.refusal_about(before.id, error))?;
    let restarted = || {
        before.tasks.iter().filter(|it| it.status == TaskStatus::Running && ["", &it.name].contains(&&*task))
    };
    let deadline = Instant::now() + LONGEST_RESTART;
    loop {
        let (index, now) = (exchange.index(), exchange.engine.allocations().get(before.id)?);
        let is_done = |was: &TaskState| {
            now.tasks
                .iter()
                .any(|it| it.name == was.name && (it.restarts > was.restarts || it.finished_at.is_some()))
        };
        if !now.is_live() || restarted().all(is_done) {
            return Ok(Response::json(json!({}), index));
        }
        if Instant::now() >= deadline {
            return Err(Failure::new(504, "the restart has begun, and is not done after five minutes"));
        }
        exchange.wait_for(&[Subject::Allocation(before.id)], index, deadline)?;
    }
}

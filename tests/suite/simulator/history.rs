//! A run in words, a line for each thing that happened.

use std::fmt::Write;
use std::time::Duration;

use fleetcore::job::Group;
use fleetcore::{Allocation, Deployment, EventKind, Machine};

use super::command::Command;
use super::outside::Seen;
use super::workload::CONDUCT;

/// None if nobody will read it, since writing it costs more than the run.
pub struct History(pub Option<String>);

impl History {
    pub fn step(&mut self, now: Duration, what: impl FnOnce() -> String) {
        self.0.iter_mut().zip([what]).for_each(|(text, what)| {
            writeln!(text, "{:.3} {}", now.as_secs_f64(), what()).unwrap();
        });
    }

    pub fn saw(&mut self, seen: &Seen) {
        let Some(text) = &mut self.0 else { return };
        let lines = match seen {
            Seen::Turn(events) => {
                let lines = events.iter().map(|it| format!("\n    {} {}", it.index, event(&it.kind)));
                format!("turn{}", String::from_iter(lines))
            }
            Seen::Clock(..) => return,
            Seen::Analysis(it, answer) => format!("the analyzer says of {}.{}: {answer:?}", it.job, it.group),
            Seen::Start(id) => format!("the runner is to start {id}"),
            Seen::Stop(id) => format!("the runner is to stop {id}"),
            Seen::PortInUse(id, holder) => format!("{id} finds {holder} on its port"),
            Seen::DeviceInUse(id, holders) => format!("{id} finds {holders:?} on its device"),
            Seen::Launch(id) => format!("the broker is to launch {id}"),
            Seen::Destroy(id) => format!("the broker destroys {id}"),
            Seen::Ensure(name, scale) => format!("the cluster ensures {name} at {scale}"),
            Seen::Delete(name, incarnation) => format!("the cluster deletes {name} {incarnation:?}"),
        };
        writeln!(text, "  {lines}").unwrap();
    }
}

pub fn command(command: &Command) -> String {
    match command {
        Command::Submit(job) => {
            format!(
                "Submit({}) {} priority={}{}",
                job.id,
                job.kind,
                job.priority,
                String::from_iter(job.groups.iter().map(group))
            )
        }
        Command::Register(id, profile) => format!("Register({id}) {} {:?}", profile.class, profile.capacity),
        Command::Provision(spec) => format!("Provision({})", spec.id),
        Command::SetPool(it) => {
            format!("SetPool({}..={}) consolidate={}", it.minimum, it.maximum, it.consolidate)
        }
        Command::Deploy(it) => format!("Deploy({}) x{} {:?}", it.name, it.scale, it.deployment.workload_type),
        other => format!("{other:?}"),
    }
}

fn group(it: &Group) -> String {
    let (update, policy) = (&it.update, &it.reschedule);
    format!(
        "\n      {} x{} {} parallel={} canary={} deadline={:?} attempts={:?}{} ports={:?} {:?} {:?} {}",
        it.name,
        it.count,
        it.tasks[0].env[CONDUCT],
        update.max_parallel,
        update.canary,
        update.progress_deadline,
        (!policy.unlimited).then_some(policy.attempts),
        flags([(update.auto_promote, "auto_promote"), (update.auto_revert, "auto_revert")]),
        Vec::from_iter(it.ports().map(|port| port.value)),
        Vec::from_iter(it.constraints.iter().map(|constraint| &constraint.operator)),
        (it.max_parallel(), it.canaries(), it.max_surge(), &update.steps, &update.waves, &update.after),
        serde_json::json!([it.extra, it.tasks[0].resources.extra]),
    )
}

fn flags<const N: usize>(flags: [(bool, &str); N]) -> String {
    flags.iter().filter(|(is_set, _)| *is_set).flat_map(|(_, name)| [" ", name]).collect()
}

fn event(event: &EventKind) -> String {
    match event {
        EventKind::Machine(it) => machine(it),
        EventKind::Allocation(it) => allocation(it),
        EventKind::Deployment(it) => deployment(it),
        EventKind::Job(it) => {
            let flags = flags([(it.stable, "stable"), (it.stopped, "stopped")]);
            let shortfalls = Vec::from_iter(it.shortfalls.iter().map(|it| (&it.group, it.unplaced)));
            format!("job {} v{} {} {}{flags} {shortfalls:?}", it.id, it.version, it.status, it.outcome)
        }
        EventKind::Evaluation(it) => {
            format!("evaluation {} of {} {} {}", it.id, it.job, it.trigger, it.status)
        }
        EventKind::Application(it) => {
            let flags = flags([(it.scale_protected, "protected"), (it.exposed, "exposed")]);
            format!("application {} #{} x{}{flags} {}", it.name, it.incarnation, it.scale, it.status.value)
        }
        EventKind::Pool(it) => format!("pool {} {:?}", it.life, it.status),
        EventKind::Unit(it) => format!("unit {} {} {}", it.name, it.life, it.provider_id),
        EventKind::Notice(it) => {
            // A launch's token comes from the system's random source.
            let message = it.message.split_inclusive("has the token").next().unwrap_or_default();
            format!("notice {} {}: {message}", it.kind, it.subject)
        }
        other => format!("{other:?}"),
    }
}

/// Without the token and the nonce, which come from the system's random source.
fn machine(it: &Machine) -> String {
    let flags = flags([(!it.eligible, "cordoned"), (it.draining, "draining")]);
    let provisioning = it.provisioning.as_ref().map(|it| {
        let instance = it.instance.as_ref().map_or("", |instance| &instance.id);
        format!(" {} {instance} {} {:?}", it.zone, it.instance_status, it.message)
    });
    format!("machine {} {} {}{flags}{}", it.id, it.life, it.readiness, provisioning.unwrap_or_default())
}

pub fn allocation(it: &Allocation) -> String {
    let Allocation { id, name, job_version, machine, desired, status, health, .. } = it;
    format!(
        "allocation {id} {name} v{job_version} d{} on {machine} {:?} {desired} {status} {health}{} {}",
        it.deployment.unwrap_or_default(),
        Vec::from_iter(it.ports.iter().map(|port| port.value)),
        flags([(it.canary, "canary"), (it.migrate, "migrate"), (it.reschedule, "reschedule")]),
        it.desired_description,
    )
}

pub fn deployment(it: &Deployment) -> String {
    let groups = it.groups.iter().map(|it| {
        let promoted = flags([(it.promoted, "promoted")]);
        format!(
            " [{} {}/{} canaries={}{promoted} {}]",
            it.name, it.healthy, it.desired_total, it.desired_canaries, it.description
        )
    });
    format!(
        "deployment {} of {} v{} {:?}{}",
        it.id,
        it.job,
        it.job_version,
        it.description,
        String::from_iter(groups)
    )
}

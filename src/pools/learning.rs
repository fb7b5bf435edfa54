//! What a pool learns from its machines: what those of each kind offer, and which kinds have failed.

use std::time::Duration;

use super::members::{Members, Phase, place, provision};
use crate::control::backoff;
use crate::model::Timestamp;
use crate::store::{MachineRecord, PoolRecord, Sample, StartFailures, Store};

/// The first and the longest pause after machines were in error.
const PAUSES: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(600));

/// How long a type and zone that failed are avoided, and how many such are remembered.
const AVOIDANCE: (Duration, usize) = (Duration::from_secs(3600), 64);

/// Takes the profiles of ready machines as samples. Only a newer machine replaces one, so that
/// removing a machine that disappointed does not bring the hope back.
pub(super) fn take_samples(members: &Members, store: &Store, pool: &mut PoolRecord) {
    for (key, _) in members.phases().filter(|(_, phase)| phase.is_ready()) {
        let machine = &store.machines[key];
        if machine.member().is_none_or(|member| member.generation != pool.generation) {
            continue;
        }
        let (kind, zone) = place(machine);
        let at = pool.samples.iter().position(|it| it.instance_type == kind && it.zone == zone);
        let known = at.map(|at| pool.samples[at].machine);
        if known < Some(key) {
            let avoided = std::mem::take(&mut pool.failures.avoided);
            pool.failures = StartFailures { avoided, ..StartFailures::default() };
        }
        if known <= Some(key) {
            let profile = machine.profile.clone();
            let sample = Sample { machine: key, instance_type: kind.into(), zone: zone.into(), profile };
            match at {
                Some(at) => pool.samples[at] = sample,
                None => pool.samples.push(sample),
            }
        }
    }
}

/// Has the pool avoid the types and zones of a machine that is given up, and pause if it was in error.
pub(super) fn note_failure(
    failures: &mut StartFailures,
    machine: &MachineRecord,
    phase: Phase,
    now: Timestamp,
    random: &mut fastrand::Rng,
) {
    avoid_failed_place(failures, machine, phase, now);
    if phase == Phase::Failed && failures.not_before <= now {
        failures.errors = failures.errors.saturating_add(1);
        failures.not_before = now + backoff(PAUSES.0, PAUSES.1, failures.errors, random);
    }
}

fn avoid_failed_place(failures: &mut StartFailures, machine: &MachineRecord, phase: Phase, now: Timestamp) {
    let (it, name) = (provision(machine), &machine.name);
    let is_in_doubt = it.open_launch.as_ref().is_some_and(|open_launch| open_launch.doubted);
    failures.cause = match (phase, it.message.as_str()) {
        (Phase::Failed, why) => format!("machine {name} could not be started: {why}"),
        (_, "") => format!("machine {name} was not ready in time"),
        (_, why) => format!("machine {name} was not ready in time: {why}"),
    };
    // One that got no instance has failed wherever it could go, unless a launch in doubt held it in one place.
    let failed: Vec<(&str, &str)> = match it.instance {
        Some(_) => vec![place(machine)],
        None if is_in_doubt => vec![place(machine)],
        None if it.calls == 0 && phase == Phase::Starting => Vec::new(),
        None => it.spec.instance_types.iter().map(|kind| (kind.as_str(), "")).collect(),
    };
    for (kind, zone) in failed {
        failures.avoided.retain(|it| (it.0.as_str(), it.1.as_str()) != (kind, zone));
        failures.avoided.push((kind.into(), zone.into(), now + AVOIDANCE.0));
    }
    failures.avoided.drain(..failures.avoided.len().saturating_sub(AVOIDANCE.1));
}

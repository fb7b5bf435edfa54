//! Brings an application's units, scale and service in step with what the cluster reports.

use std::collections::BTreeMap;

use super::storage;
use crate::model::application::checks::{LARGEST_SCALE, check_scale};
use crate::model::application::{ApplicationSettings, TimedStatus};
use crate::model::workload::{PodState, Status, StatusValue};
use crate::model::{Error, Life, Result, Timestamp, size};
use crate::store::{ApplicationKey, ApplicationRecord, Tx, UnitKey, UnitRecord};

/// Well within what the journal can read back.
const DEEPEST_DATA: usize = 32;

fn check_status(status: &Status) -> Result<()> {
    if status.data.values().any(|value| size::nests_beyond(value, DEEPEST_DATA)) {
        return Err(Error::Limit(format!("a status's data may nest at most {DEEPEST_DATA} deep")));
    }
    size::check("a status", status)
}

pub(super) fn set_status(tx: &mut Tx, key: ApplicationKey, status: &Status) -> Result<()> {
    check_status(status)?;
    let status = TimedStatus::of(status, tx.now);
    tx.update(key, |application: &mut ApplicationRecord| application.status = status);
    Ok(())
}

/// Stores whichever of the two is not empty.
pub(super) fn set_service(tx: &mut Tx, key: ApplicationKey, provider_id: &str, addresses: &[String]) {
    tx.update(key, |application: &mut ApplicationRecord| {
        if !provider_id.is_empty() {
            application.service.get_or_insert_default().provider_id = provider_id.into();
        }
        if !addresses.is_empty() {
            application.service.get_or_insert_default().addresses = addresses.into();
        }
    });
}

/// Takes the cluster's scale as the application's, unless the report is [`Error::Stale`].
pub(super) fn accept_scale(
    tx: &mut Tx,
    key: ApplicationKey,
    scale: i64,
    generation: Option<u64>,
) -> Result<()> {
    let (scale, generation, application) =
        (check_scale(scale)?, generation.unwrap_or(0), &tx.applications[key]);
    let (desired, stored) = (application.wanted.scale, application.generation);
    if application.scale_protected && scale != desired {
        return Err(Error::Stale(format!(
            "SetScale({scale}) without force while desired scale {desired} is not applied yet"
        )));
    }
    if generation < stored {
        return Err(Error::Stale(format!(
            "application generation {stored} can not be reverted to {generation}"
        )));
    }
    tx.update(key, |application: &mut ApplicationRecord| {
        (application.wanted.scale, application.generation) = (scale, generation);
        application.scale_protected = false;
    });
    Ok(())
}

/// Checks the pods, and puts them in the order of their ids.
fn sorted(pods: &[PodState]) -> Result<Vec<&PodState>> {
    // A rolling update has old and new pods at once.
    if pods.len() > 2 * LARGEST_SCALE {
        return Err(Error::Limit(format!("an application may have at most {} pods", 2 * LARGEST_SCALE)));
    }
    let mut by_id = BTreeMap::new();
    for pod in pods {
        let volumes = pod.filesystems.iter().filter_map(|it| Some(&it.volume.as_ref()?.status));
        let statuses = pod.filesystems.iter().map(|it| &it.status).chain(volumes).chain([&pod.status]);
        for status in statuses {
            check_status(status)?;
        }
        if pod.provider_id.is_empty() || by_id.insert(&pod.provider_id, pod).is_some() {
            return Err(Error::Invalid(format!("the pod id {:?} is empty or repeated", pod.provider_id)));
        }
    }
    Ok(by_id.into_values().collect())
}

/// Gives every pod a unit, and stops the units whose pod has gone. `pods` are all that there are.
/// It returns the units of those pods, in the order of their ids.
pub(super) fn update_units(
    tx: &mut Tx,
    settings: &ApplicationSettings,
    key: ApplicationKey,
    pods: &[PodState],
    scale: Option<u32>,
) -> Result<Vec<UnitKey>> {
    let (pods, application) = (sorted(pods)?, &tx.applications[key]);
    let stateful = pods.last().map(|pod| pod.stateful).or(application.stateful);
    let alive: Vec<_> = tx.units_of(&application.name).filter(|unit| unit.life == Life::Alive).collect();
    let surplus = scale.map_or(0, |scale| alive.len().saturating_sub(scale as usize));
    let unassociated: Vec<_> = alive.iter().filter(|it| it.provider_id.is_empty()).map(|it| it.id).collect();
    let associated = alive.iter().filter(|unit| !unit.provider_id.is_empty());
    let mut missing: BTreeMap<_, _> = associated.map(|unit| (unit.provider_id.clone(), unit.id)).collect();
    if application.life != Life::Alive {
        return Ok(pods.iter().filter_map(|pod| missing.remove(&pod.provider_id)).collect());
    }

    let name = application.name.clone();
    // Pods that say which unit they are go first, so that no other is given that name.
    let mut unassociated =
        BTreeMap::from_iter(unassociated.into_iter().map(|unit| (tx.units[unit].number, unit)));
    let mut known = Vec::from_iter(pods.iter().map(|pod| missing.remove(&pod.provider_id)));
    for (pod, unit) in pods.iter().zip(&mut known).filter(|(_, unit)| unit.is_none()) {
        let Some(number) = claimed_number(&name, pod) else { continue };
        *unit = match tx.unit(&pod.unit).ok() {
            Some(it) if missing.get(&it.provider_id) == Some(&it.id) => missing.remove(&it.provider_id),
            Some(_) => unassociated.remove(&number.into()),
            None => Some(storage::add_unit(tx, settings, key, Some(number))),
        };
    }
    let (mut unassociated, mut units, mut pairs) = (unassociated.into_values(), Vec::new(), Vec::new());
    for (pod, unit) in pods.into_iter().zip(known) {
        let unit = unit.or_else(|| unassociated.next());
        let (unit, now) = (unit.unwrap_or_else(|| storage::add_unit(tx, settings, key, None)), tx.now);
        tx.update(unit, |unit| take_pod(unit, pod, now));
        pairs.extend(storage::pair(tx, unit, &pod.filesystems));
        units.push(unit);
    }
    let doomed = match (scale, stateful) {
        (Some(_), Some(true)) | (None, _) => surplus,
        (Some(_), _) => missing.len(),
    };
    let (returning, gone): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|(id, _)| stateful == Some(true) && will_return(&name, id, scale));
    for (_, unit) in returning {
        stop(tx, unit, Life::Alive);
    }
    for (position, (_, unit)) in gone.into_iter().enumerate() {
        stop(tx, unit, if position < doomed { Life::Dying } else { Life::Alive });
    }
    storage::record(tx, &pairs);
    tx.update(key, |application: &mut ApplicationRecord| application.stateful = stateful);
    Ok(units)
}

/// The number of the application's unit that the pod is marked as.
fn claimed_number(application: &str, pod: &PodState) -> Option<u32> {
    let digits = pod.unit.strip_prefix(application)?.strip_prefix('/')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}

/// Whether a StatefulSet of this scale makes a pod with this id again. If it is scaled down in the
/// middle of an upgrade, the surplus is the other pods, even while they still run.
fn will_return(application: &str, id: &str, scale: Option<u32>) -> bool {
    let ordinal = id.strip_prefix(application).and_then(|rest| rest.strip_prefix('-')?.parse::<u32>().ok());
    ordinal.zip(scale).is_some_and(|(ordinal, scale)| ordinal < scale)
}

fn take_pod(unit: &mut UnitRecord, pod: &PodState, now: Timestamp) {
    use StatusValue::{Allocating, Blocked, Error, Idle, Maintenance, Running, Unknown, Waiting};
    (unit.provider_id, unit.address) = (pod.provider_id.clone(), pod.address.clone());
    unit.ports = pod.ports.clone();
    let (status, idle) = (TimedStatus::of(&pod.status, now), TimedStatus::new(Idle, "", now));
    let (agent, container) = match status.value {
        Unknown => return,
        Allocating => (Some(TimedStatus::new(Allocating, &status.message, now)), Waiting),
        Running | Blocked => (Some(idle), status.value),
        Error => (Some(status.clone()), Error),
        Maintenance => (None, Maintenance),
        _ => (None, Unknown),
    };
    if let Some(agent) = agent {
        unit.agent_status = agent;
    }
    unit.container_status = TimedStatus { value: container, ..status };
}

fn stop(tx: &mut Tx, key: UnitKey, life: Life) {
    let now = tx.now;
    tx.update(key, |unit: &mut UnitRecord| {
        if unit.container_status.value != StatusValue::Terminated {
            unit.agent_status = TimedStatus::new(StatusValue::Idle, "", now);
            unit.container_status =
                TimedStatus::new(StatusValue::Terminated, "unit stopped by the cloud", now);
        }
        unit.life = life;
    });
    storage::detach(tx, key);
}

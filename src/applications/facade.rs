//! One item of each of the facade's bulk calls.

use super::{provisioning, reconcile, storage};
use crate::model::application::checks::{LARGEST_SCALE, check_application_name, check_scale};
use crate::model::application::{
    Answer, ApplicationSettings, ErrorCode, ItemError, NewUnit, PodUnit, ServiceReport, StatusReport,
    UnitsReport, UnitsUpdate,
};
use crate::model::workload::{ProvisioningInfo, Status, StatusValue};
use crate::model::{Error, Life, Result};
use crate::store::{ApplicationKey, ApplicationRecord, Store, Tx, UnitRecord};

pub(crate) const DENIED: &str = "permission denied";

fn not_a_tag(tag: &str, kind: &str) -> Error {
    let shown: String = tag.chars().take(100).collect();
    Error::Invalid(format!("{shown:?} is not a valid {kind} tag"))
}

fn application_name(tag: &str) -> Option<&str> {
    tag.strip_prefix("application-").filter(|name| check_application_name(name).is_ok())
}

fn unit_name(tag: &str) -> Option<String> {
    let (application, number) = tag.strip_prefix("unit-")?.rsplit_once('-')?;
    let is_valid = check_application_name(application).is_ok() && number.parse::<u64>().is_ok();
    is_valid.then(|| format!("{application}/{number}"))
}

pub(crate) fn read_application_tag(tag: &str) -> Result<&str> {
    application_name(tag).ok_or_else(|| not_a_tag(tag, "application"))
}

pub(crate) fn application<'a>(store: &'a Store, tag: &str) -> Result<&'a ApplicationRecord> {
    store.application(read_application_tag(tag)?)
}

pub(crate) fn life(store: &Store, tag: &str) -> Answer<Life> {
    match (application_name(tag), unit_name(tag)) {
        (Some(name), _) => Ok(store.application(name)?.life),
        (_, Some(name)) => Ok(store.unit(&name)?.life),
        _ => Err(ItemError::new(ErrorCode::Unauthorized, DENIED)),
    }
}

pub(crate) fn provisioning_info(
    store: &Store,
    settings: &ApplicationSettings,
    tag: &str,
) -> Result<ProvisioningInfo> {
    provisioning::info(store, settings, application(store, tag)?)
}

pub(crate) fn set_operator_status(tx: &mut Tx, report: &StatusReport) -> Result<()> {
    let key = application(tx, &report.tag)?.id;
    set_status(tx, key, &report.status)
}

/// The caller's status also replaces a fault that the built-in worker has left.
fn set_status(tx: &mut Tx, key: ApplicationKey, status: &Status) -> Result<()> {
    tx.update(key, |application: &mut ApplicationRecord| application.fault = None);
    reconcile::set_status(tx, key, status)
}

pub(crate) fn clear_resources(tx: &mut Tx, tag: &str) -> Result<()> {
    let record = application(tx, tag)?;
    if record.life == Life::Alive {
        return Err(Error::Conflict(format!("application {:?} is alive", record.name)));
    }
    let key = record.id;
    tx.update(key, |application: &mut ApplicationRecord| application.has_resources = false);
    Ok(())
}

/// The id and addresses are stored even if the scale is refused, which is the inner error.
pub(crate) fn update_service(tx: &mut Tx, report: &ServiceReport) -> Result<Result<()>> {
    let key = application(tx, &report.tag)?.id;
    reconcile::set_service(tx, key, &report.provider_id, &report.addresses);
    Ok(report.scale.map_or(Ok(()), |scale| reconcile::accept_scale(tx, key, scale, report.generation)))
}

pub(crate) fn update_units(
    tx: &mut Tx,
    settings: &ApplicationSettings,
    report: &UnitsReport,
) -> Result<UnitsUpdate> {
    let record = application(tx, &report.tag)?;
    let (key, has_had_pods) = (record.id, record.stateful.is_some());
    // A scale that is already confirmed needs no write.
    let confirmed = (!record.scale_protected).then_some(record.wanted.scale);
    let scale = report.scale.map(check_scale).transpose()?;
    if report.status.value != StatusValue::Unknown {
        set_status(tx, key, &report.status)?;
    }
    if report.pods.is_empty() && scale > Some(0) && !has_had_pods {
        return Ok(UnitsUpdate::default());
    }
    let units = reconcile::update_units(tx, settings, key, &report.pods, scale)?;
    let show = |unit: &UnitRecord| PodUnit { provider_id: unit.provider_id.clone(), tag: unit.tag() };
    let units = units.into_iter().map(|unit| show(&tx.units[unit])).collect();
    let news = scale.filter(|_| scale != confirmed);
    let refusal =
        news.and_then(|scale| reconcile::accept_scale(tx, key, scale.into(), report.generation).err());
    Ok(UnitsUpdate { units, scale_error: refusal.map(ItemError::from) })
}

/// Adds a unit for a later pod to take, and returns its tag.
pub(crate) fn add_unit(
    tx: &mut Tx,
    settings: &ApplicationSettings,
    NewUnit { tag, provider_id, number }: &NewUnit,
) -> Result<String> {
    let record = application(tx, tag)?;
    let (key, name) = (record.id, &record.name);
    if record.life != Life::Alive {
        return Err(Error::Conflict(format!("application {name:?} is not alive")));
    }
    if tx.units_of(name).nth(LARGEST_SCALE - 1).is_some() {
        return Err(Error::Limit(format!("an application may be given at most {LARGEST_SCALE} units")));
    }
    let has_it = |unit: &&UnitRecord| unit.life == Life::Alive && unit.provider_id == *provider_id;
    if let Some(unit) = tx.units_of(name).find(has_it).filter(|_| !provider_id.is_empty()) {
        return Err(Error::Conflict(format!("the pod {provider_id:?} is already unit {}", unit.name())));
    }
    if let Some(unit) = number.and_then(|number| tx.unit(&format!("{name}/{number}")).ok()) {
        return Err(Error::Conflict(format!("unit {} exists already", unit.name())));
    }
    let unit = storage::add_unit(tx, settings, key, *number);
    tx.update(unit, |unit: &mut UnitRecord| unit.provider_id = provider_id.into());
    Ok(tx.units[unit].tag())
}

pub(crate) fn remove_unit(tx: &mut Tx, tag: &str) -> Result<()> {
    let unit = tx.unit(&unit_name(tag).ok_or_else(|| not_a_tag(tag, "unit"))?)?.id;
    storage::remove_unit(tx, unit);
    Ok(())
}

//! What hosts ask of applications. Each command is one transaction.

use std::sync::Arc;

use serde_json::Value;

use super::{provisioning, storage};
use crate::model::application::checks::{check_config, check_requests, check_scale};
use crate::model::application::{ApplicationSettings, Definition, TimedStatus, Update};
use crate::model::workload::{Config, StatusValue};
use crate::model::{Error, Life, Result};
use crate::store::{ApplicationKey, ApplicationRecord, LeftoverRecord, Shape, StorageRecord, Tx, Wanted};

fn check_shape(settings: &ApplicationSettings, shape: &Shape) -> Result<()> {
    check_requests(&shape.storage, &shape.devices)?;
    shape
        .storage
        .iter()
        .try_for_each(|(store, request)| provisioning::pool(settings, store, request).map(drop))
}

fn check_hostname(settings: &ApplicationSettings, config: &Config) -> Result<()> {
    match config.get(&settings.naming.hostname_key).and_then(Value::as_str) {
        None | Some("") => Err(Error::Invalid("external hostname required".into())),
        Some(_) => Ok(()),
    }
}

/// Changes the application of this name.
pub(super) fn edit(tx: &mut Tx, name: &str, change: impl FnOnce(&mut ApplicationRecord)) -> Result<()> {
    let key = tx.application(name)?.id;
    tx.update(key, change);
    Ok(())
}

pub(crate) fn deploy(tx: &mut Tx, settings: &ApplicationSettings, definition: Definition) -> Result<()> {
    let Definition { name, spec, config, mode, deployment, storage, devices, .. } = definition;
    if tx.find_application(&name).is_some() {
        return Err(Error::Conflict(format!("application {name} already exists")));
    }
    let wanted = Wanted {
        scale: check_scale(definition.scale)?,
        spec: spec.map(Arc::new),
        config: Arc::new(config),
        modified_version: definition.modified_version,
        constraints: definition.constraints,
        shape: Arc::new(Shape { deployment, storage, devices }),
    };
    check_config(&wanted.config)?;
    check_shape(settings, &wanted.shape)?;
    let status = TimedStatus::new(StatusValue::Waiting, "", tx.now);
    tx.insert(|id| ApplicationRecord {
        id,
        name,
        mode,
        wanted,
        scale_protected: true,
        status,
        ..Default::default()
    });
    Ok(())
}

pub(crate) fn update(tx: &mut Tx, settings: &ApplicationSettings, name: &str, update: Update) -> Result<()> {
    let old = tx.application(name)?.wanted.clone();
    let shape = Shape {
        deployment: update.deployment.unwrap_or_else(|| old.shape.deployment.clone()),
        storage: update.storage.unwrap_or_else(|| old.shape.storage.clone()),
        devices: update.devices.unwrap_or_else(|| old.shape.devices.clone()),
    };
    if shape != *old.shape {
        check_shape(settings, &shape)?;
    }
    let wanted = Wanted {
        spec: update.spec.map(Arc::new).or(old.spec),
        modified_version: update.modified_version.unwrap_or(old.modified_version),
        constraints: update.constraints.unwrap_or(old.constraints),
        shape: Arc::new(shape),
        ..old
    };
    edit(tx, name, |application| application.wanted = wanted)
}

pub(crate) fn scale(tx: &mut Tx, name: &str, scale: i64) -> Result<()> {
    let scale = check_scale(scale)?;
    if scale > 0 && tx.application(name)?.life == Life::Dead {
        return Err(Error::Conflict(format!("application {name} is dead, and can only be scaled to zero")));
    }
    edit(tx, name, |application| (application.wanted.scale, application.scale_protected) = (scale, true))
}

/// Sets the given keys, and removes those whose value is null.
pub(crate) fn configure(
    tx: &mut Tx,
    settings: &ApplicationSettings,
    name: &str,
    changes: Config,
) -> Result<()> {
    let application = tx.application(name)?;
    let mut config = Config::clone(&application.wanted.config);
    config.extend(changes);
    config.retain(|_, value| !value.is_null());
    check_config(&config)?;
    if application.exposed {
        check_hostname(settings, &config)?;
    }
    edit(tx, name, |application| application.wanted.config = Arc::new(config))
}

pub(crate) fn expose(tx: &mut Tx, settings: &ApplicationSettings, name: &str) -> Result<()> {
    check_hostname(settings, &tx.application(name)?.wanted.config)?;
    edit(tx, name, |application| (application.exposed, application.routed) = (true, true))
}

pub(crate) fn unexpose(tx: &mut Tx, name: &str) -> Result<()> {
    edit(tx, name, |application| application.exposed = false)
}

pub(crate) fn set_life(tx: &mut Tx, name: &str, life: Life) -> Result<()> {
    let now = tx.application(name)?.life;
    if life < now {
        return Err(Error::Conflict(format!("application {name} is {now}, and cannot become {life} again")));
    }
    edit(tx, name, |application| application.life = life)
}

/// Has the worker delete the objects of this name, before it does anything else for it.
pub(crate) fn queue_object_deletion(tx: &mut Tx, name: &str) {
    if tx.find_leftover(name).is_none() {
        tx.insert(|id| LeftoverRecord { id, name: name.into(), stamps: Default::default() });
    }
}

/// Removes the records at once.
pub(crate) fn remove(tx: &mut Tx, name: &str) -> Result<()> {
    let key: ApplicationKey = tx.application(name)?.id;
    let units: Vec<_> = tx.units_of(name).map(|unit| unit.id).collect();
    for unit in units {
        storage::remove_unit(tx, unit);
    }
    tx.remove::<ApplicationRecord>(key);
    Ok(())
}

pub(crate) fn forget_storage(tx: &mut Tx, name: &str) -> Result<()> {
    let instance = tx.storage_instance(name)?;
    if let Some(unit) = &instance.owner {
        return Err(Error::Conflict(format!("storage {name} belongs to unit {unit}")));
    }
    let key = instance.id;
    tx.remove::<StorageRecord>(key);
    Ok(())
}

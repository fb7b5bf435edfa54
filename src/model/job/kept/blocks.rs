//! The kept blocks that have types of their own.
//!
//! One that does not have its type's form reads as absent. Validation refuses such a block, but version
//! 0.1 stored them unchecked.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Place;
use super::accessors::value;
use crate::model::job::parameterized::Given;
use crate::model::job::{
    Artifact, CheckRestart, Disconnect, Extra, Group, Job, LogPolicy, NamedCheck, Parameterized, Periodic,
    Resources, Task, TaskDevice, Template, VolumeMount, VolumeRequest,
};

/// Nomad's JSON has null or an empty string for what was not written.
fn written(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(written).collect(),
        Value::Object(fields) => {
            let said = fields.iter().filter(|(_, value)| !value.is_null() && **value != "");
            said.map(|(key, value)| (key.clone(), written(value))).collect()
        }
        other => other.clone(),
    }
}

impl Place {
    /// The block `key`, or the path within it of what is wrong and the cause.
    pub(in crate::model::job) fn parse<T: DeserializeOwned>(
        self,
        extra: &Extra,
        key: &str,
    ) -> Result<Option<T>, (String, String)> {
        match value(self, extra, key) {
            Value::Null => Ok(None),
            value => serde_path_to_error::deserialize(written(value))
                .map_err(|error| (error.path().to_string(), error.into_inner().to_string())),
        }
    }

    fn read<T: DeserializeOwned>(self, extra: &Extra, key: &str) -> Option<T> {
        extra.get(key).and_then(|_| self.parse(extra, key).ok()?)
    }
}

fn write(extra: &mut Extra, key: &str, block: Option<impl Serialize>) {
    match block.map(|block| serde_json::to_value(block).expect("a block has only text for keys")) {
        Some(value) => extra.insert(key.into(), value),
        None => extra.remove(key),
    };
}

impl Job {
    /// Its `periodic` block.
    pub fn periodic(&self) -> Option<Periodic> {
        Place::Job.read(&self.extra, "Periodic")
    }

    /// Sets or removes it.
    pub fn set_periodic(&mut self, periodic: impl Into<Option<Periodic>>) {
        write(&mut self.extra, "Periodic", periodic.into());
    }

    /// Its `parameterized` block, which its dispatched children keep.
    pub fn parameterized(&self) -> Option<Parameterized> {
        Place::Job.read(&self.extra, "ParameterizedJob")
    }

    /// Sets or removes it.
    pub fn set_parameterized(&mut self, parameterized: impl Into<Option<Parameterized>>) {
        write(&mut self.extra, "ParameterizedJob", parameterized.into());
    }

    /// Whether a dispatch made it.
    pub fn is_dispatched(&self) -> bool {
        *value(Place::Job, &self.extra, "Dispatched") == true
    }

    pub(in crate::model::job) fn given(&self) -> Given {
        Place::Job.read(&self.extra, "DispatchedWith").unwrap_or_default()
    }

    pub(in crate::model::job) fn set_given(&mut self, given: &Given) {
        write(&mut self.extra, "Dispatched", Some(true));
        write(&mut self.extra, "DispatchedWith", Some(given));
    }
}

impl Group {
    /// Its `disconnect` block, with what the older attributes say, or else the default.
    pub fn disconnect(&self) -> Disconnect {
        let older = |key| Place::Group.read(&self.extra, key).map(Duration::from_nanos).unwrap_or_default();
        let mut policy: Disconnect = Place::Group.read(&self.extra, "Disconnect").unwrap_or_default();
        policy.lost_after = policy.lost_after.max(older("MaxClientDisconnect"));
        policy.stop_on_client_after = policy.stop_on_client_after.max(older("StopAfterClientDisconnect"));
        if Place::Group.read(&self.extra, "PreventRescheduleOnLost") == Some(true) {
            policy.replace = false;
            // By itself, it means that they are never replaced.
            if policy.lost_after.is_zero() {
                policy.lost_after = Duration::from_nanos(i64::MAX as u64);
            }
        }
        policy
    }

    /// Sets or removes the block.
    pub fn set_disconnect(&mut self, disconnect: impl Into<Option<Disconnect>>) {
        write(&mut self.extra, "Disconnect", disconnect.into());
    }

    /// Its `volume` blocks, by the names that its tasks mount.
    pub fn volumes(&self) -> BTreeMap<String, VolumeRequest> {
        Place::Group.read(&self.extra, "Volumes").unwrap_or_default()
    }

    /// Adds one, or replaces that of the same name.
    pub fn add_volume(&mut self, name: impl Into<String>, volume: VolumeRequest) {
        let mut all: BTreeMap<String, Value> = Place::Group.read(&self.extra, "Volumes").unwrap_or_default();
        write(&mut all, &name.into(), Some(volume));
        write(&mut self.extra, "Volumes", Some(all));
    }
}

impl Resources {
    /// Its `device` blocks.
    pub fn devices(&self) -> Vec<TaskDevice> {
        Place::Resources.read(&self.extra, "Devices").unwrap_or_default()
    }

    /// Adds one.
    pub fn add_device(&mut self, device: TaskDevice) {
        let all = [self.devices(), vec![device]].concat();
        write(&mut self.extra, "Devices", Some(all));
    }
}

impl Task {
    /// Its `template` blocks.
    pub fn templates(&self) -> Vec<Template> {
        Place::Task.read(&self.extra, "Templates").unwrap_or_default()
    }

    /// Adds one.
    pub fn add_template(&mut self, template: Template) {
        let all = [self.templates(), vec![template]].concat();
        write(&mut self.extra, "Templates", Some(all));
    }

    /// Its `artifact` blocks.
    pub fn artifacts(&self) -> Vec<Artifact> {
        Place::Task.read(&self.extra, "Artifacts").unwrap_or_default()
    }

    /// Adds one.
    pub fn add_artifact(&mut self, artifact: Artifact) {
        let all = [self.artifacts(), vec![artifact]].concat();
        write(&mut self.extra, "Artifacts", Some(all));
    }

    /// Its `volume_mount` blocks.
    pub fn volume_mounts(&self) -> Vec<VolumeMount> {
        Place::Task.read(&self.extra, "VolumeMounts").unwrap_or_default()
    }

    /// Adds one.
    pub fn add_volume_mount(&mut self, mount: VolumeMount) {
        let all = [self.volume_mounts(), vec![mount]].concat();
        write(&mut self.extra, "VolumeMounts", Some(all));
    }

    /// Its `logs` block, or else the default.
    pub fn log_policy(&self) -> LogPolicy {
        let policy = Place::Task.read(&self.extra, "LogConfig").unwrap_or_default();
        LogPolicy { disabled: self.logs_disabled(), ..policy }
    }

    /// Sets or removes the block.
    pub fn set_log_policy(&mut self, policy: impl Into<Option<LogPolicy>>) {
        write(&mut self.extra, "LogConfig", policy.into());
    }
}

impl NamedCheck<'_> {
    /// Its service's `check_restart` block, with what its own says over that. None if it restarts nothing.
    pub fn check_restart(&self) -> Option<CheckRestart> {
        let blocks = [(Place::Service, &self.service.extra), (Place::Check, &self.check.extra)];
        let blocks = blocks.map(|(place, extra)| written(value(place, extra, "CheckRestart")));
        let fields = blocks.iter().filter_map(Value::as_object).flatten();
        // Nomad's JSON spells these two out although they were not written.
        let said = fields.filter(|(key, value)| **value != false && (*key != "Limit" || **value != 0));
        let merged: Value = said.map(|(key, value)| (key.clone(), value.clone())).collect();
        serde_json::from_value(merged).ok().filter(|it: &CheckRestart| it.limit > 0)
    }
}

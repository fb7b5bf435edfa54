//! A broker whose instances exist only in memory, and which fails when it is told to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::model::{Capacity, Device, Instance, InstanceType, Launch, Profile, Zone, time};
use crate::ports::{Broker, BrokerError, Call, Completer, Started};

/// What a [`SimulatedBroker`] sells.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SimulatedBrokerSettings {
    /// Its zones; `az1`, `az2` and `az3` by default.
    pub zones: Vec<String>,
    /// Its types; none by default.
    pub instance_types: Vec<InstanceType>,
    /// What each instance offers, with the size of its type if it has one. By default that is 4000
    /// MHz, 8 GiB of memory and 100 GiB of disk for the drivers `docker`, `exec` and `raw_exec`.
    /// With `None`, machines wait for the host's report.
    pub profile: Option<Profile>,
    /// How long a launch is pending, on the engine's clock. By default it is done at once.
    #[serde(rename = "launch_time_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub launch_time: Duration,
    /// How many listings leave a new instance out.
    pub late_listings: u32,
    /// Whether a repeated token makes a second instance.
    pub ignore_tokens: bool,
}

impl Default for SimulatedBrokerSettings {
    fn default() -> Self {
        Self {
            zones: ["az1", "az2", "az3"].map(Into::into).into(),
            instance_types: Vec::new(),
            profile: Some(Profile::new(Capacity::new(4000, 8192, 102_400), ["docker", "exec", "raw_exec"])),
            launch_time: Duration::ZERO,
            late_listings: 0,
            ignore_tokens: false,
        }
    }
}

/// A cloud in memory, for tests. Clones share it, so it can outlive an engine and be inspected.
#[derive(Clone)]
pub struct SimulatedBroker(Arc<Mutex<Cloud>>);

#[derive(Default)]
struct Cloud {
    settings: SimulatedBrokerSettings,
    zones: BTreeMap<String, bool>,
    instances: BTreeMap<String, Instance>,
    /// How many more listings leave each of these instances out.
    unlisted: BTreeMap<String, u32>,
    /// The instance that each token made.
    tokens: BTreeMap<String, String>,
    /// Pairs of zone and type. An empty type stands for all.
    shortages: BTreeSet<(String, String)>,
    failures: VecDeque<BrokerError>,
    lost_replies: u32,
    launched: u64,
    completer: Option<Arc<dyn Completer>>,
}

impl SimulatedBroker {
    /// An instance's id is this and a number.
    pub(crate) const ID_PREFIX: &str = "sim-";

    /// A cloud with no instances.
    pub fn new(settings: SimulatedBrokerSettings) -> Self {
        let zones = settings.zones.iter().map(|zone| (zone.clone(), true)).collect();
        Self(Arc::new(Mutex::new(Cloud { settings, zones, ..Cloud::default() })))
    }

    /// The instances that exist, by id, whether or not listings show them yet.
    pub fn instances(&self) -> Vec<Instance> {
        self.0.lock().instances.values().cloned().collect()
    }

    /// Makes an instance exist as it is given, in place of any with its id.
    pub fn insert(&self, instance: Instance) {
        self.0.lock().instances.insert(instance.id.clone(), instance);
    }

    /// Makes an instance vanish.
    pub fn destroy(&self, id: &str) {
        let mut cloud = self.0.lock();
        cloud.unlisted.remove(id);
        if let Some(token) = cloud.instances.remove(id).as_ref().and_then(|gone| gone.tag(Launch::TOKEN_TAG))
        {
            cloud.tokens.remove(token);
        }
    }

    /// Makes listings leave out the instances with these ids, and show all others.
    pub fn hide(&self, ids: impl IntoIterator<Item = String>) {
        self.0.lock().unlisted = ids.into_iter().map(|id| (id, u32::MAX)).collect();
    }

    /// Adds a zone, or changes whether it is available.
    pub fn set_zone(&self, zone: Zone) {
        self.0.lock().zones.insert(zone.name, zone.available);
    }

    /// Makes `zone` run out of `instance_type`, or of every type if that is empty.
    pub fn run_out(&self, zone: &str, instance_type: &str) {
        self.0.lock().shortages.insert((zone.into(), instance_type.into()));
    }

    /// Ends every shortage.
    pub fn restock(&self) {
        self.0.lock().shortages.clear();
    }

    /// Makes one more start fail with `error`, having made nothing.
    pub fn fail_start(&self, error: BrokerError) {
        self.0.lock().failures.push_back(error);
    }

    /// Makes one more start create its instance and then answer [`BrokerError::Unknown`].
    pub fn lose_reply(&self) {
        self.0.lock().lost_replies += 1;
    }
}

impl Default for SimulatedBroker {
    fn default() -> Self {
        Self::new(SimulatedBrokerSettings::default())
    }
}

impl fmt::Debug for SimulatedBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedBroker").finish_non_exhaustive()
    }
}

impl Cloud {
    fn launch(&mut self, launch: &Launch) -> Result<Instance, BrokerError> {
        if let Some(error) = self.failures.pop_front() {
            return Err(error);
        }
        let earlier = self.tokens.get(&launch.token).and_then(|id| self.instances.get(id));
        let instance = match earlier {
            Some(earlier) if !self.settings.ignore_tokens && earlier.zone == launch.zone => earlier.clone(),
            _ => self.create(launch)?,
        };
        if self.lost_replies > 0 {
            self.lost_replies -= 1;
            return Err(BrokerError::Unknown("the reply was lost".into()));
        }
        Ok(instance)
    }

    fn create(&mut self, launch: &Launch) -> Result<Instance, BrokerError> {
        let zone = &launch.zone;
        let kind = launch.instance_type.as_ref().map_or("", |kind| &kind.name);
        if !zone.is_empty() && self.zones.get(zone) != Some(&true) {
            return Err(BrokerError::Failed(format!("zone {zone:?} is not available")));
        }
        if ["", kind].iter().any(|kind| self.shortages.contains(&(zone.clone(), kind.to_string()))) {
            return Err(BrokerError::Shortage(format!("zone {zone:?} has no capacity")));
        }
        self.launched += 1;
        let instance = Instance {
            instance_type: kind.into(),
            profile: self.settings.profile.clone().map(|profile| sized(profile, launch)),
            ..Instance::new(format!("{}{}", SimulatedBroker::ID_PREFIX, self.launched))
                .zone(zone)
                .tags(launch.tags.clone())
        };
        self.tokens.insert(launch.token.clone(), instance.id.clone());
        self.unlisted.insert(instance.id.clone(), self.settings.late_listings);
        self.instances.insert(instance.id.clone(), instance.clone());
        Ok(instance)
    }
}

fn sized(mut profile: Profile, launch: &Launch) -> Profile {
    if let Some(kind) = &launch.instance_type {
        let cpu_mhz = if kind.cpu_mhz == 0 { kind.cores.saturating_mul(1000) } else { kind.cpu_mhz };
        let disk_mib = launch.constraints.root_disk_mib().or(kind.root_disk_mib);
        profile.capacity =
            Capacity::new(cpu_mhz, kind.memory_mib, disk_mib.unwrap_or(profile.capacity.disk_mib));
        profile.cores = kind.cores.try_into().unwrap_or(u32::MAX);
        if !kind.devices.is_empty() {
            profile.devices = Device::renumbered(&kind.devices);
        }
    }
    profile
}

impl Broker for SimulatedBroker {
    fn start(&self, _: &dyn Call, launch: &Launch, _: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        let mut cloud = self.0.lock();
        let result = cloud.launch(launch);
        let (delay, completer) = (cloud.settings.launch_time, cloud.completer.clone());
        drop(cloud);
        match completer {
            Some(completer) if !delay.is_zero() => {
                completer.complete_after(delay, &launch.token, result);
                Ok(Started::Pending)
            }
            _ => result.map(Started::from),
        }
    }

    fn stop(&self, _: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        for id in ids.iter() {
            self.destroy(id);
        }
        Ok(())
    }

    /// Lists every instance, whatever its fleet.
    fn list(&self, _: &dyn Call, _: &str, _: &[String]) -> Result<Vec<Instance>, BrokerError> {
        let cloud = &mut *self.0.lock();
        cloud.unlisted.retain(|_, left| left.checked_sub(1).map(|fewer| *left = fewer).is_some());
        let listed = cloud.instances.values().filter(|instance| !cloud.unlisted.contains_key(&instance.id));
        Ok(listed.cloned().collect())
    }

    fn zones(&self, _: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        Ok(self
            .0
            .lock()
            .zones
            .iter()
            .map(|(name, &available)| Zone { name: name.clone(), available })
            .collect())
    }

    fn instance_zones(&self, _: &dyn Call, ids: &[String]) -> Result<BTreeMap<String, String>, BrokerError> {
        let cloud = self.0.lock();
        Ok(ids.iter().filter_map(|id| Some((id.clone(), cloud.instances.get(id)?.zone.clone()))).collect())
    }

    fn instance_types(&self, _: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        Ok(self.0.lock().settings.instance_types.clone())
    }

    fn region(&self) -> String {
        "simulated".into()
    }

    fn usual_profile(&self) -> Option<Profile> {
        self.0.lock().settings.profile.clone()
    }

    fn attach(&self, completer: Arc<dyn Completer>) {
        self.0.lock().completer = Some(completer);
    }

    fn detach(&self) {
        self.0.lock().completer = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_has_its_types_devices() {
        let mut kind = InstanceType::new("gpu", 4, 4096, 1);
        kind.devices = vec![Device::numbered("nvidia/gpu/T4", 2), Device::numbered("acme/fpga", 1)];
        let launch = Launch { instance_type: Some(kind), ..Launch::new("fleet", "m1", "token") };
        let instance = SimulatedBroker::default().0.lock().launch(&launch).unwrap();
        let expected = [Device::new("nvidia/gpu/T4", ["0", "1"]), Device::new("acme/fpga", ["2"])];
        assert_eq!(instance.profile.unwrap().devices, expected);
    }
}

//! What a host can set.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{locality, port_blocks};
use crate::executor::{ExecutorSettings, INFRA_IMAGE};
use crate::model::{Capacity, Device, Error, HostVolume, InstanceType, Job, Problem, Profile, Result, Trust};

/// The settings of the [`Local`](super::Local) provider.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LocalSettings {
    /// The zones' names; `zone-a`, `zone-b` and `zone-c` by default.
    pub zones: Vec<String>,
    /// Every machine's datacenter; `dc1` by default.
    pub datacenter: String,
    /// Every machine's `${meta.KEY}`.
    pub meta: BTreeMap<String, String>,
    /// What a machine offers unless its type or constraints say otherwise; 4000 MHz, 4096 MiB of
    /// memory and 20480 MiB of disk by default. Placement counts it, and nothing enforces it.
    pub capacity: Capacity,
    /// How many cores share that CPU; 4 by default.
    pub cores: u32,
    /// The types that the broker offers; none by default.
    pub instance_types: Vec<InstanceType>,
    /// The lowest port that a machine may be given; 20000 by default.
    pub min_port: u16,
    /// The highest; 32000 by default.
    pub max_port: u16,
    /// How many dynamic ports a machine gets, rounded up to a multiple of 32; 64 by default.
    pub ports_per_machine: u16,
    /// Variables that every task gets. Without a `PATH`, the system's usual directories make one.
    pub environment: BTreeMap<String, String>,
    /// The names of the host's own variables that every task gets, read once; none by default.
    pub inherit_environment: Vec<String>,
    /// How many failed allocations keep their directory on each machine, and how many batch ones that
    /// succeeded; 5 of each by default. With zero, no logs of ended allocations are kept either.
    pub keep_failed: usize,
    /// Addresses and names that lead to this host though none of its interfaces has them, as behind
    /// NAT. The runner refuses machines at other hosts' addresses. None by default.
    pub addresses: Vec<String>,
    /// The devices that every machine offers, unless its type has some; none by default.
    pub devices: Vec<Device>,
    /// The host volumes that every machine offers; none by default.
    pub volumes: BTreeMap<String, HostVolume>,
    /// Every machine's further addresses, by the name that a port gives as its `host_network`. Each must
    /// lead to this host. None by default.
    pub host_networks: BTreeMap<String, String>,
    /// The only drivers that it runs, each of which must work here. By default it runs all that do, `raw_exec` included.
    pub drivers: BTreeSet<String>,
    /// What a task may have of this host beyond its sandbox or container; nothing by default.
    pub trust: Trust,
    /// The Unix socket of Docker or Podman, for tasks of the drivers `docker` and `podman`. There is none by default,
    /// and such tasks are refused.
    pub docker_socket: String,
    /// The image whose container holds the network of a group in `bridge` mode; `registry.k8s.io/pause:3.10` by
    /// default, or if it is empty.
    pub docker_infra_image: String,
}

impl Default for LocalSettings {
    fn default() -> Self {
        Self {
            zones: ["zone-a", "zone-b", "zone-c"].map(String::from).into(),
            datacenter: "dc1".into(),
            meta: BTreeMap::new(),
            capacity: Capacity::new(4000, 4096, 20480),
            cores: 4,
            instance_types: Vec::new(),
            min_port: 20000,
            max_port: 32000,
            ports_per_machine: 64,
            environment: BTreeMap::new(),
            inherit_environment: Vec::new(),
            keep_failed: 5,
            addresses: Vec::new(),
            devices: Vec::new(),
            volumes: BTreeMap::new(),
            host_networks: BTreeMap::new(),
            drivers: BTreeSet::new(),
            trust: Trust::default(),
            docker_socket: String::new(),
            docker_infra_image: INFRA_IMAGE.into(),
        }
    }
}

impl fmt::Debug for LocalSettings {
    /// Leaves out the environment, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalSettings")
            .field("zones", &self.zones)
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}

impl LocalSettings {
    /// What a runner with these settings would refuse in `job`, on this host. It needs no root directory,
    /// and neither runs nor fetches anything of the job.
    pub fn check(&self, job: &Job) -> Vec<Problem> {
        self.for_executor().check_for_local_runner(job)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let zones: BTreeSet<_> = self.zones.iter().filter(|zone| !zone.is_empty()).collect();
        let Capacity { cpu_mhz, memory_mib, disk_mib } = self.capacity;
        let problem = if zones.len() != self.zones.len() {
            "zones must have names, and different ones".into()
        } else if [cpu_mhz, memory_mib, disk_mib, self.cores.into()].contains(&0) {
            "cores, and capacity's cpu_mhz, memory_mib and disk_mib, must be above zero".into()
        } else if port_blocks::candidates(self).is_empty() {
            format!("no block of {} ports fits from min_port to max_port", self.ports_per_machine)
        } else if self.addresses.iter().any(String::is_empty) {
            "addresses must not be empty".into()
        } else if let Some(complaint) = self.for_executor().complaint() {
            complaint
        } else if let Some(why) =
            self.host_networks.values().find_map(|it| locality::refusal_of_address(it, &self.addresses))
        {
            format!("in host_networks, {why}")
        } else {
            let (devices, host_networks) = (self.devices.clone(), self.host_networks.clone());
            return Profile { devices, host_networks, ..Profile::default() }.check(&"local".into());
        };
        Err(Error::Invalid(format!("local provider: {problem}")))
    }

    /// Those of them that say how tasks are run.
    pub(super) fn for_executor(&self) -> ExecutorSettings {
        ExecutorSettings {
            environment: self.environment.clone(),
            inherit_environment: self.inherit_environment.clone(),
            keep_failed: self.keep_failed,
            trust: self.trust.clone(),
            docker_socket: self.docker_socket.clone(),
            docker_infra_image: self.docker_infra_image.clone(),
            profile: Profile { drivers: self.drivers.clone(), ..Profile::default() },
        }
    }
}

//! Instances as directories.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::port_blocks::{self, Block, Claims};
use super::{LocalRunner, LocalSettings};
use crate::executor::arch;
use crate::executor::layout::{self, INSTANCE};
use crate::model::{Capacity, Device, Hardware, Instance, InstanceType, Launch, Profile, Zone};
use crate::ports::{Broker, BrokerError, Call, Completer, Started};

const ADDRESS: &str = "127.0.0.1";

/// A [`Broker`] whose instances are directories, ready at once. It comes from
/// [`Local`](super::Local), and its clones are the same broker.
///
/// Each instance has its own block of dynamic ports. Stopping one kills the processes of its
/// allocations and removes its directory.
#[derive(Debug, Clone)]
pub struct LocalBroker {
    root: PathBuf,
    settings: Arc<LocalSettings>,
    runner: LocalRunner,
    /// Its lock also orders the making and listing of instances.
    claims: Arc<Mutex<Claims>>,
}

impl LocalBroker {
    pub(super) fn new(root: PathBuf, settings: Arc<LocalSettings>, runner: LocalRunner) -> Self {
        Self { root, settings, runner, claims: Arc::default() }
    }

    /// Every instance under the root. Their ports are claimed, as after a restart of the host.
    fn load_instances(&self, claims: &mut Claims) -> io::Result<Vec<Instance>> {
        let mut instances: Vec<Instance> = Vec::new();
        for directory in layout::entries(&self.root)? {
            instances.extend(layout::load(&directory.join(INSTANCE))?);
        }
        instances.sort_by(|a, b| a.id.cmp(&b.id));
        claims.hold(instances.iter().filter_map(|instance| {
            let profile = instance.profile.as_ref()?;
            Some((instance.id.clone(), profile.min_dynamic_port..=profile.max_dynamic_port))
        }));
        Ok(instances)
    }

    /// The cores and capacity of the launch's type, or else of the settings, raised to its constraints.
    fn size(&self, launch: &Launch) -> (u64, Capacity) {
        let (usual, usual_cores) = (self.settings.capacity, u64::from(self.settings.cores));
        let (wanted, kind) = (&launch.constraints, launch.instance_type.as_ref());
        let at_least = |has: u64, wants: Option<u64>| has.max(wants.unwrap_or(0));
        let cores = at_least(kind.map_or(usual_cores, |kind| kind.cores), wanted.cores());
        let cpu_mhz = kind.map(|kind| kind.cpu_mhz).filter(|&mhz| mhz > 0);
        let capacity = Capacity::new(
            cpu_mhz.unwrap_or(usual.cpu_mhz.saturating_mul(cores) / usual_cores),
            at_least(kind.map_or(usual.memory_mib, |kind| kind.memory_mib), wanted.memory_mib()),
            at_least(
                kind.and_then(|kind| kind.root_disk_mib).unwrap_or(usual.disk_mib),
                wanted.root_disk_mib(),
            ),
        );
        (cores, capacity)
    }

    fn describe(&self, id: &str, launch: &Launch, ports: Block, taken: BTreeSet<u16>) -> Instance {
        let (cores, capacity) = self.size(launch);
        let attributes = [
            ("kernel.name", std::env::consts::OS.into()),
            ("cpu.arch", arch().into()),
            ("cpu.numcores", cores.to_string()),
            ("cpu.totalcompute", capacity.cpu_mhz.to_string()),
            ("memory.totalbytes", capacity.memory_mib.saturating_mul(1 << 20).to_string()),
            ("unique.hostname", id.into()),
            ("unique.network.ip-address", ADDRESS.into()),
        ];
        let (drivers, of_drivers) = self.runner.runtime().drivers();
        let of_type = launch.instance_type.as_ref().map(|kind| &kind.devices).filter(|it| !it.is_empty());
        let profile = Profile {
            devices: of_type.map_or_else(|| self.settings.devices.clone(), |it| Device::renumbered(it)),
            volumes: self.settings.volumes.clone(),
            host_networks: self.settings.host_networks.clone(),
            address: ADDRESS.into(),
            datacenter: self.settings.datacenter.clone(),
            attributes: attributes
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .chain(of_drivers)
                .collect(),
            meta: self.settings.meta.clone(),
            cores: cores.try_into().unwrap_or(u32::MAX),
            min_dynamic_port: *ports.start(),
            max_dynamic_port: *ports.end(),
            reserved_ports: taken,
            ..Profile::new(capacity, drivers)
        };
        let hardware = Hardware {
            arch: arch().into(),
            cores: Some(cores),
            memory_mib: Some(capacity.memory_mib),
            root_disk_mib: Some(capacity.disk_mib),
            ..Hardware::default()
        };
        let instance_type = launch.instance_type.as_ref().map(|kind| kind.name.clone()).unwrap_or_default();
        let instance = Instance { instance_type, hardware, ..Instance::new(id) };
        instance.zone(&launch.zone).tags(launch.tags.clone()).profile(profile)
    }
}

impl Broker for LocalBroker {
    fn start(&self, _: &dyn Call, launch: &Launch, _: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        if !launch.zone.is_empty() && !self.settings.zones.contains(&launch.zone) {
            return Err(BrokerError::Rejected(format!("the local provider has no zone {:?}", launch.zone)));
        }
        if let Some(wanted) = launch.constraints.arch().filter(|&wanted| wanted != arch()) {
            return Err(BrokerError::Rejected(format!("this host is {}, not {wanted:?}", arch())));
        }
        let digest = layout::digest(&format!("{}\n{}", launch.fleet, launch.token));
        let id = format!("local-{digest:016x}");
        let directory = self.root.join(&id);
        let mut claims = self.claims.lock();
        if let Some(instance) =
            self.load_instances(&mut claims)?.into_iter().find(|instance| instance.id == id)
        {
            return Ok(instance.into());
        }

        let LocalSettings { min_port, max_port, .. } = *self.settings;
        let no_ports =
            || io::Error::other(format!("every block of ports from {min_port} to {max_port} is taken"));
        let made = claims.add(&id, &self.settings, digest).and_then(|ports| {
            let ports = ports.ok_or_else(no_ports)?;
            let instance = self.describe(&id, launch, ports.clone(), port_blocks::taken(ports));
            self.runner.runtime().note_launch(&directory);
            layout::create_private(&directory)?;
            layout::save(&directory.join(INSTANCE), &instance)?;
            Ok(instance)
        });
        let instance = made.map_err(|error| {
            claims.release(&id);
            let _ = layout::remove_tree(&directory);
            BrokerError::ZoneIndependent(format!("cannot make an instance in {:?}: {error}", self.root))
        })?;
        drop(claims);
        File::open(directory.join(INSTANCE))?.sync_all()?;
        Ok(instance.into())
    }

    fn stop(&self, call: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        let mut result = Ok(());
        for id in ids {
            match self.runner.runtime().destroy(call, &self.root.join(layout::encode(id))) {
                Ok(()) => self.claims.lock().release(id),
                Err(error) => result = Err(BrokerError::Failed(format!("cannot stop {id:?}: {error}"))),
            }
        }
        result
    }

    fn list(&self, _: &dyn Call, fleet: &str, taken_over: &[String]) -> Result<Vec<Instance>, BrokerError> {
        let mut instances = self.load_instances(&mut self.claims.lock())?;
        instances.retain(|it| it.tag(Launch::FLEET_TAG) == Some(fleet) || taken_over.contains(&it.id));
        Ok(instances)
    }

    fn zones(&self, _: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        Ok(self.settings.zones.iter().map(Zone::new).collect())
    }

    fn instance_types(&self, _: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        let mut types = self.settings.instance_types.clone();
        for kind in types.iter_mut().filter(|kind| kind.arch.is_empty()) {
            kind.arch = arch().into();
        }
        Ok(types)
    }

    fn region(&self) -> String {
        "local".into()
    }

    fn usual_profile(&self) -> Option<Profile> {
        let ports = port_blocks::candidates(&self.settings).into_iter().next()?;
        self.describe("", &Launch::default(), ports, BTreeSet::new()).profile
    }

    fn attach(&self, _: Arc<dyn Completer>) {
        // A failure shows at the first listing, which tries again.
        let _ = self.load_instances(&mut self.claims.lock());
    }

    fn detach(&self) {
        *self.claims.lock() = Claims::default();
    }
}

//! The broker: a cloud whose replies fail, dawdle, repeat and get lost, and whose zones die.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use fleetcore::{
    Broker, BrokerError, Call, Catalog, Completer, Image, Instance, InstanceType, Launch, PortError, Started,
    Wanted, Zone,
};

use super::outside::{self, Link, Outside, Seen, pick, seconds};
use super::workload::{ZONES, is_pooled, profile};
use super::{moving, supplies};

pub const CATALOG_OUTAGE: &str = "the catalog is down";

pub enum Due {
    /// A launch makes its instance at last, and may say so.
    Create {
        launch: Box<Launch>,
        answers: bool,
    },
    Answer {
        token: String,
        result: Result<Box<Instance>, BrokerError>,
    },
}

#[derive(Default)]
pub struct Cloud {
    /// Each instance that exists, and from when it is listed.
    pub instances: BTreeMap<String, (Instance, Duration)>,
    pub dead_zones: BTreeSet<String>,
    /// Until when listings leave instances out, and how many in a hundred.
    pub blind: (Duration, u64),
    /// Until when listings fail, and until when the catalog does.
    pub unlisted_until: Duration,
    pub imageless_until: Duration,
    /// Whether a repeated launch makes another instance.
    pub ignores_tokens: bool,
    /// The seed of the profile of a pool's machines.
    pub pool_size: u64,
    /// Whether its instances may have devices, volumes and host networks.
    pub has_supplies: bool,
    /// What it says that it sells. Most clouds list nothing.
    pub types: Vec<InstanceType>,
    pub duplicates: u64,
    made: u64,
    completer: Option<Arc<dyn Completer>>,
}

fn timed_out() -> BrokerError {
    BrokerError::Unknown("the cloud timed out".into())
}

impl Outside {
    fn create(&mut self, launch: &Launch) -> Instance {
        let mut instances = self.cloud.instances.values().map(|(instance, _)| instance);
        match instances.find(|it| it.tag(Launch::TOKEN_TAG) == Some(&launch.token)) {
            Some(instance) if !self.cloud.ignores_tokens => return instance.clone(),
            earlier => self.cloud.duplicates += u64::from(earlier.is_some()),
        }
        self.cloud.made += 1;
        // A pool plans by what its machines turn out to be, so those of a type are all alike.
        let size = if is_pooled(&launch.machine) { self.cloud.pool_size } else { self.random().u64(..) };
        let mut own = Rng::with_seed(size);
        let mut profile = profile(&mut own, &launch.zone);
        if self.cloud.has_supplies {
            supplies::equip(&mut own, &mut profile);
        }
        if let Some(kind) = launch.instance_type.as_ref().filter(|_| is_pooled(&launch.machine)) {
            profile.capacity = moving::capacity(kind);
        }
        let mut instance = Instance::new(format!("i-{}", self.cloud.made))
            .zone(&launch.zone)
            .tags(launch.tags.clone())
            .profile(profile);
        instance.instance_type = launch.instance_type.as_ref().map(|it| it.name.clone()).unwrap_or_default();
        // The longest lag is more than the engine is told to expect.
        let lag = if self.fails(|it| 2 * it.broker) { &[10, 25, 200][..] } else { &[0] };
        let listed_from = self.now() + seconds(self.random(), lag);
        self.cloud.instances.insert(instance.id.clone(), (instance.clone(), listed_from));
        instance
    }

    fn answer_within(&mut self, longest: u64, token: &str, result: Result<Instance, BrokerError>) {
        let answer = Due::Answer { token: token.into(), result: result.map(Box::new) };
        self.within(longest, outside::Due::Cloud(answer));
    }

    fn create_within(&mut self, longest: u64, launch: &Launch, answers: bool) {
        self.within(longest, outside::Due::Cloud(Due::Create { launch: Box::new(launch.clone()), answers }));
    }

    pub fn cloud_acts(&mut self, due: Due) {
        match due {
            Due::Create { launch, answers } => {
                let instance = self.create(&launch);
                if answers && self.fails(|it| it.broker) {
                    self.answer_within(300, &launch.token, Ok(instance.clone()));
                }
                if answers {
                    self.answer_within(0, &launch.token, Ok(instance));
                }
            }
            Due::Answer { token, result } => {
                let completer = self.cloud.completer.as_ref().expect("an engine was attached");
                completer.complete(&token, result.map(|instance| *instance));
            }
        }
    }

    fn refusal(&mut self) -> BrokerError {
        use BrokerError::{Failed, InvalidCredential, Rejected, Shortage, Throttled, ZoneIndependent};
        let kinds: [fn(String) -> BrokerError; 8] =
            [Failed, Failed, Shortage, ZoneIndependent, Throttled, Throttled, Rejected, InvalidCredential];
        pick(self.random(), &kinds)("the cloud refused".into())
    }

    fn launch(&mut self, launch: &Launch) -> Result<Started, BrokerError> {
        self.seen.push(Seen::Launch(launch.machine.clone()));
        if self.cloud.dead_zones.contains(&launch.zone) {
            return Err(BrokerError::Failed("the zone is down".into()));
        }
        if !self.fails(|it| 2 * it.broker) {
            if self.random().bool() {
                return Ok(self.create(launch).into());
            }
            self.create_within(20, launch, true);
            return Ok(Started::Pending);
        }
        let kind = self.random().u32(..11);
        match kind {
            0 | 1 => return Err(self.refusal()),
            2 | 4 => {
                // It is listed so late that the launch is repeated.
                let (id, listed_from) = (self.create(launch).id, self.now() + Duration::from_secs(200));
                self.cloud.instances.entry(id).and_modify(|(_, from)| *from = listed_from);
            }
            8 => drop(self.create(launch)),
            3 | 5 => self.create_within(150, launch, false),
            6 => self.create_within(400, launch, true),
            7 => {
                let refusal = self.refusal();
                self.answer_within(20, &launch.token, Err(refusal));
            }
            _ => {}
        }
        if matches!(kind, ..5 | 8 | 9) { Err(timed_out()) } else { Ok(Started::Pending) }
    }

    /// A call other than a launch, which may fail before or after its effect.
    fn ask_cloud<T>(&mut self, effect: impl FnOnce(&mut Self) -> T) -> Result<T, BrokerError> {
        if self.fails(|it| it.broker / 2) {
            return Err(self.refusal());
        }
        let answer = effect(self);
        if self.fails(|it| it.broker / 2) { Err(timed_out()) } else { Ok(answer) }
    }

    pub fn destroy(&mut self, id: &str) {
        self.cloud.instances.remove(id);
        self.agents.kill_host(id);
    }

    pub fn power_off(&mut self, id: &str) {
        if let Some((instance, _)) = self.cloud.instances.get_mut(id) {
            instance.powered_off = true;
            self.agents.kill_host(id);
        }
    }

    /// Brings every zone back, and every instance that was only powered off.
    pub fn restore_cloud(&mut self) {
        self.cloud.dead_zones.clear();
        (self.cloud.blind, self.cloud.unlisted_until, self.cloud.imageless_until) = Default::default();
        self.cloud.instances.values_mut().for_each(|(instance, _)| instance.powered_off = false);
        Vec::from_iter(self.cloud.instances.keys().cloned()).iter().for_each(|id| self.revive_host(id));
    }
}

impl Link {
    fn ask_cloud<T>(&self, effect: impl FnOnce(&mut Outside) -> T) -> Result<T, BrokerError> {
        self.call(|outside| outside.ask_cloud(effect)).unwrap_or_else(|| Err(timed_out()))
    }
}

impl Catalog for Link {
    fn images(&self, _: &dyn Call, _: &Wanted) -> Result<Option<Vec<Image>>, PortError> {
        match self.call(|outside| outside.now() < outside.cloud.imageless_until) {
            Some(false) => Ok(None),
            _ => Err(PortError::Failed(CATALOG_OUTAGE.into())),
        }
    }
}

impl Broker for Link {
    fn is_idempotent(&self) -> bool {
        !self.lock().cloud.ignores_tokens
    }

    fn attach(&self, completer: Arc<dyn Completer>) {
        self.lock().cloud.completer = Some(completer);
    }

    fn start(&self, _: &dyn Call, launch: &Launch, _: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        self.call(|outside| outside.launch(launch)).unwrap_or_else(|| Err(timed_out()))
    }

    fn stop(&self, _: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        self.ask_cloud(|outside| {
            for id in ids {
                outside.seen.push(Seen::Destroy(id.clone()));
                outside.destroy(id);
            }
        })
    }

    fn list(&self, _: &dyn Call, _: &str, _: &[String]) -> Result<Vec<Instance>, BrokerError> {
        self.ask_cloud(|outside| {
            if outside.now() < outside.cloud.unlisted_until {
                return Err(timed_out());
            }
            let listed = outside.cloud.instances.values().filter(|(_, from)| *from <= outside.now());
            let mut listed = Vec::from_iter(listed.map(|(instance, _)| instance.clone()));
            let (until, percent) = outside.cloud.blind;
            if outside.now() < until {
                let mut random = Rng::with_seed(until.as_secs());
                listed.retain(|_| random.u64(..100) >= percent);
            }
            Ok(listed)
        })?
    }

    fn instance_types(&self, _: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        let types = self.lock().cloud.types.clone();
        if types.is_empty() { Ok(types) } else { self.ask_cloud(|_| types) }
    }

    fn zones(&self, _: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        self.ask_cloud(|outside| {
            let mut zones = ZONES.map(Zone::new);
            zones.iter_mut().for_each(|zone| zone.available = !outside.cloud.dead_zones.contains(&zone.name));
            zones.into()
        })
    }
}

//! Machines on Amazon EC2, or on anything that speaks its API.

mod client;
mod credentials;
mod endpoint;
mod failure;
mod instances;
mod launch;
mod offers;
mod settings;
mod shared_file;
mod signature;
mod termination;
mod user_data;
mod xml;
mod zones;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{ConstraintKey, ConstraintRules, Error, Instance, InstanceType, Launch, Result, Zone};
use crate::ports::{Broker, BrokerError, Call, Started};
use client::Client;
use credentials::CredentialCache;
pub use credentials::{AwsCredentials, CredentialFile, CredentialProvider, CredentialSource};
pub use settings::Ec2Settings;

/// Starts, stops and lists EC2 instances in one region. It owns no threads, and contacts nothing
/// but its endpoint.
///
/// ```no_run
/// use fleetcore::providers::{CredentialSource, Ec2Broker, Ec2Settings};
///
/// let mut settings = Ec2Settings::new("eu-west-1", CredentialSource::Environment);
/// settings.images.insert("amd64".into(), "ami-0123456789abcdef0".into());
/// let broker = Ec2Broker::new(settings)?;
/// # Ok::<(), fleetcore::Error>(())
/// ```
pub struct Ec2Broker {
    settings: Ec2Settings,
    client: Client,
    subnets: Mutex<Option<zones::KnownSubnets>>,
    /// By image id. An image never changes.
    root_devices: Mutex<BTreeMap<String, launch::RootDevice>>,
}

impl Ec2Broker {
    /// Checks the settings and reads the credentials and certificates that they name. It makes no
    /// request.
    pub fn new(settings: Ec2Settings) -> Result<Self> {
        Self::build(settings, None)
    }

    /// Like [`Self::new`], for settings whose credentials are [`CredentialSource::Callback`].
    /// `provider` is first asked when a request is made.
    pub fn with_provider(settings: Ec2Settings, provider: Arc<dyn CredentialProvider>) -> Result<Self> {
        Self::build(settings, Some(provider))
    }

    fn build(settings: Ec2Settings, provider: Option<Arc<dyn CredentialProvider>>) -> Result<Self> {
        let client = settings
            .check()
            .and_then(|()| CredentialCache::new(&settings.credentials, provider))
            .and_then(|credential_cache| Client::new(&settings, credential_cache))
            .map_err(|why| Error::Invalid(format!("EC2 settings: {why}")))?;
        Ok(Self { settings, client, subnets: Mutex::default(), root_devices: Mutex::default() })
    }
}

impl fmt::Debug for Ec2Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ec2Broker").field("region", &self.settings.region).finish_non_exhaustive()
    }
}

impl Broker for Ec2Broker {
    fn start(&self, call: &dyn Call, launch: &Launch, status: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        self.launch(&self.client.session(call), launch, status).map(Started::from)
    }

    fn stop(&self, call: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        Ok(termination::terminate(&self.client.session(call), ids)?)
    }

    fn list(
        &self,
        call: &dyn Call,
        fleet: &str,
        taken_over: &[String],
    ) -> Result<Vec<Instance>, BrokerError> {
        Ok(instances::list(&self.client.session(call), fleet, taken_over)?)
    }

    fn zones(&self, call: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        self.describe_zones(&self.client.session(call))
    }

    fn instance_zones(
        &self,
        call: &dyn Call,
        ids: &[String],
    ) -> Result<BTreeMap<String, String>, BrokerError> {
        Ok(instances::locate(&self.client.session(call), ids)?)
    }

    fn derive_zones(&self, call: &dyn Call, launch: &Launch) -> Result<Vec<String>, BrokerError> {
        zones::implied(&self.client.session(call), launch)
    }

    fn instance_types(&self, call: &dyn Call) -> Result<Vec<InstanceType>, BrokerError> {
        offers::instance_types(&self.client.session(call), &self.settings)
    }

    fn constraint_rules(&self) -> ConstraintRules {
        use ConstraintKey as Key;
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        let vocabularies = [
            (Key::Arch, words(&["amd64", "arm64"])),
            (Key::RootDiskSource, words(&["gp2", "gp3", "standard"])),
        ];
        ConstraintRules {
            unsupported: [Key::Container].into(),
            vocabularies: vocabularies.into(),
            conflicts: [Key::Mem, Key::Cores, Key::CpuPower].map(|key| (Key::InstanceType, key)).into(),
            defaults: "cpu-power=100".parse().unwrap_or_default(),
        }
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn region(&self) -> String {
        self.settings.region.clone()
    }
}

//! One JSON document that describes an engine and its built-in providers.
//!
//! Its keys are those of [`Settings`], `journal`, `broker`, `runner` and `cluster`, which each name a
//! provider, and a section for each provider that has settings. An unknown key is an error.
//!
//! ```
//! use fleetcore::config::Config;
//!
//! let config: Config = r#"{"workers": 4, "journal": "memory", "runner": "simulated"}"#.parse()?;
//! let engine = config.builder()?.open()?;
//!
//! let error = r#"{"quotas": {"lunches": 2}}"#.parse::<Config>().unwrap_err();
//! assert!(error.to_string().starts_with("configuration: quotas.lunches: unknown field"));
//! # Ok::<(), fleetcore::Error>(())
//! ```

pub(crate) mod json;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

#[cfg(feature = "local")]
use crate::executor::ExecutorSettings;
use crate::model::word_enum;
#[cfg(feature = "ec2")]
use crate::providers::{CredentialProvider, Ec2Broker, Ec2Settings};
#[cfg(feature = "etcd")]
use crate::providers::{EtcdJournal, EtcdSettings};
use crate::providers::{
    FileJournal, MemoryJournal, SimulatedBroker, SimulatedBrokerSettings, SimulatedRunner,
};
#[cfg(feature = "kubernetes")]
use crate::providers::{KubernetesCluster, KubernetesRunner, KubernetesSettings};
#[cfg(feature = "local")]
use crate::providers::{Local, LocalSettings};
use crate::scheduler::jobs::warnings;
use crate::{Builder, Engine, Error, Job, Result, Settings};

const DOCUMENT: &str = "configuration";

word_enum! {
    /// A built-in journal.
    JournalKind {
        /// None: the host supplies one, or the store lives only in memory.
        None = "none",
        /// A [`MemoryJournal`].
        Memory = "memory",
        /// A [`FileJournal`], with the section `file`.
        File = "file",
        /// etcd, which several engines share, with the section `etcd`.
        Etcd = "etcd",
    }
}

word_enum! {
    /// A built-in broker.
    BrokerKind {
        /// None: the host supplies one, or registers its machines itself.
        None = "none",
        /// The local provider's, with the section `local`.
        Local = "local",
        /// A [`SimulatedBroker`], with the optional section `simulated`.
        Simulated = "simulated",
        /// Amazon EC2, with the section `ec2`.
        Ec2 = "ec2",
    }
}

word_enum! {
    /// A built-in runner.
    RunnerKind {
        /// None: the host supplies one, or reads assignments and reports back.
        None = "none",
        /// The local provider's, with the section `local`.
        Local = "local",
        /// A [`SimulatedRunner`].
        Simulated = "simulated",
        /// Pods on Kubernetes, with the section `kubernetes`.
        Kubernetes = "kubernetes",
    }
}

word_enum! {
    /// A built-in cluster.
    ClusterKind {
        /// None: the host supplies one, or has no application worker run.
        None = "none",
        /// Kubernetes, with the section `kubernetes`.
        Kubernetes = "kubernetes",
    }
}

/// An engine's settings and its choice of built-in providers. It parses from JSON.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(default, deny_unknown_fields))]
#[non_exhaustive]
pub struct Config {
    /// The engine's own settings, which are keys of the document itself.
    #[cfg_attr(test, schemars(flatten))]
    pub settings: Settings,
    /// Where the store is kept.
    pub journal: JournalKind,
    /// Where machines come from.
    pub broker: BrokerKind,
    /// What runs allocations.
    pub runner: RunnerKind,
    /// Where applications run.
    pub cluster: ClusterKind,
    /// The section of the file journal.
    pub file: Option<FileSection>,
    /// The section of the etcd journal.
    #[cfg(feature = "etcd")]
    pub etcd: Option<EtcdSettings>,
    /// The section of the local provider.
    #[cfg(feature = "local")]
    pub local: Option<LocalSection>,
    /// The section of the simulated broker.
    pub simulated: Option<SimulatedBrokerSettings>,
    /// The section of the EC2 broker.
    #[cfg(feature = "ec2")]
    pub ec2: Option<Ec2Settings>,
    /// The section of the Kubernetes cluster and runner.
    #[cfg(feature = "kubernetes")]
    pub kubernetes: Option<KubernetesSettings>,
    /// With this, executors may join, beside any runner. It has only their `trust` and `profile.drivers`, by which
    /// jobs are checked.
    #[cfg(feature = "local")]
    pub executors: Option<ExecutorSettings>,
}

/// Where the file journal is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSection {
    /// The file, which is created if it is missing.
    pub path: PathBuf,
}

/// Where the local provider lives, and its settings.
#[cfg(feature = "local")]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[non_exhaustive]
pub struct LocalSection {
    /// The directory of its machines, which is created if it is missing.
    pub root: PathBuf,
    /// The rest of the section.
    #[cfg_attr(test, schemars(flatten))]
    pub settings: LocalSettings,
}

/// An object whose keys are taken out one by one. Serde's `flatten` cannot refuse unknown keys.
struct Object {
    path: &'static str,
    keys: Map<String, Value>,
    taken: Vec<&'static str>,
}

impl Object {
    fn new(path: &'static str, keys: Map<String, Value>) -> Self {
        Self { path, keys, taken: Vec::new() }
    }

    fn take<T: DeserializeOwned + Default>(&mut self, key: &'static str) -> Result<T> {
        self.taken.push(key);
        let path = self.path_of(key);
        self.keys.remove(key).map_or_else(|| Ok(T::default()), |it| json::from_value(DOCUMENT, &path, it))
    }

    fn rest<T: DeserializeOwned>(self) -> Result<T> {
        let starts: Vec<_> =
            self.keys.keys().map(|key| format!("{}: unknown field ", self.path_of(key))).collect();
        json::from_value(DOCUMENT, self.path, Value::Object(self.keys)).map_err(|error| {
            // Serde lists the keys that it expected, and does not know of those that were taken.
            let message = error.to_string();
            if starts.iter().any(|start| message.starts_with(&format!("{DOCUMENT}: {start}"))) {
                return Error::Invalid(format!("{message}, `{}`", self.taken.join("`, `")));
            }
            error
        })
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{DOCUMENT}: {why}"))
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut document = Object::new("", json::from_text(DOCUMENT, text)?);
        let local: Option<Map<String, Value>> = document.take("local")?;
        #[cfg(not(feature = "local"))]
        if local.is_some() || document.keys.contains_key("executors") {
            return Err(not_built("local"));
        }
        #[cfg(not(feature = "ec2"))]
        if document.keys.contains_key("ec2") {
            return Err(not_built("ec2"));
        }
        #[cfg(not(feature = "kubernetes"))]
        if document.keys.contains_key("kubernetes") {
            return Err(not_built("kubernetes"));
        }
        #[cfg(not(feature = "etcd"))]
        if document.keys.contains_key("etcd") {
            return Err(not_built("etcd"));
        }
        let config = Self {
            journal: document.take("journal")?,
            broker: document.take("broker")?,
            runner: document.take("runner")?,
            cluster: document.take("cluster")?,
            file: document.take("file")?,
            #[cfg(feature = "etcd")]
            etcd: document.take("etcd")?,
            #[cfg(feature = "local")]
            local: local.map(LocalSection::read).transpose()?,
            simulated: document.take("simulated")?,
            #[cfg(feature = "ec2")]
            ec2: document.take("ec2")?,
            #[cfg(feature = "kubernetes")]
            kubernetes: document.take("kubernetes")?,
            #[cfg(feature = "local")]
            executors: document.take("executors")?,
            settings: document.rest()?,
        };
        config.check()?;
        Ok(config)
    }
}

#[cfg(feature = "local")]
impl LocalSection {
    fn read(keys: Map<String, Value>) -> Result<Self> {
        let mut section = Object::new("local", keys);
        Ok(Self { root: section.take("root")?, settings: section.rest()? })
    }
}

#[cfg(not(all(feature = "ec2", feature = "etcd", feature = "kubernetes", feature = "local")))]
fn not_built(feature: &str) -> Error {
    Error::Disabled(format!("{DOCUMENT}: fleetcore was built without the `{feature}` feature"))
}

impl Config {
    fn uses_local(&self) -> bool {
        self.broker == BrokerKind::Local || self.runner == RunnerKind::Local
    }

    fn uses_kubernetes(&self) -> bool {
        self.cluster == ClusterKind::Kubernetes || self.runner == RunnerKind::Kubernetes
    }

    /// A section that nothing uses is refused: a forgotten `"journal": "file"` would lose the store.
    fn check(&self) -> Result<()> {
        let sections = [
            ("file", "journal", self.file.is_some(), self.journal == JournalKind::File),
            #[cfg(feature = "etcd")]
            ("etcd", "journal", self.etcd.is_some(), self.journal == JournalKind::Etcd),
            #[cfg(feature = "local")]
            ("local", "broker or runner", self.local.is_some(), self.uses_local()),
            ("simulated", "broker", self.simulated.is_some(), self.broker == BrokerKind::Simulated),
            #[cfg(feature = "ec2")]
            ("ec2", "broker", self.ec2.is_some(), self.broker == BrokerKind::Ec2),
            #[cfg(feature = "kubernetes")]
            ("kubernetes", "cluster or runner", self.kubernetes.is_some(), self.uses_kubernetes()),
        ];
        if let Some((name, port, ..)) = sections.iter().find(|(_, _, given, used)| *given && !used) {
            return Err(invalid(format!("the section {name} is unused: no {port} is {name:?}")));
        }
        let is_empty = |path: Option<&PathBuf>| path.is_none_or(|path| path.as_os_str().is_empty());
        if self.journal == JournalKind::File && is_empty(self.file.as_ref().map(|file| &file.path)) {
            return Err(invalid("the file journal needs file.path"));
        }
        // Opening the file would lock its engine out.
        if self.journal == JournalKind::File && self.settings.leadership.follow_only {
            return Err(invalid(
                "leadership.follow_only needs a journal with an election, and a file has none",
            ));
        }
        if self.journal == JournalKind::Etcd {
            #[cfg(not(feature = "etcd"))]
            return Err(not_built("etcd"));
            #[cfg(feature = "etcd")]
            if self.etcd.is_none() {
                return Err(invalid("the etcd journal needs etcd.endpoints"));
            }
        }
        if self.uses_local() {
            #[cfg(not(feature = "local"))]
            return Err(not_built("local"));
            #[cfg(feature = "local")]
            if is_empty(self.local.as_ref().map(|local| &local.root)) {
                return Err(invalid("the local provider needs local.root"));
            }
        }
        if self.broker == BrokerKind::Ec2 {
            #[cfg(not(feature = "ec2"))]
            return Err(not_built("ec2"));
            #[cfg(feature = "ec2")]
            if self.ec2.is_none() {
                return Err(invalid("the EC2 broker needs the section ec2"));
            }
        }
        if self.uses_kubernetes() {
            #[cfg(not(feature = "kubernetes"))]
            return Err(not_built("kubernetes"));
            #[cfg(feature = "kubernetes")]
            match &self.kubernetes {
                None => return Err(invalid("the Kubernetes cluster needs kubernetes.access")),
                Some(it) if it.runner != Default::default() && self.runner != RunnerKind::Kubernetes => {
                    return Err(invalid("kubernetes.runner is unused: the runner is not \"kubernetes\""));
                }
                Some(_) => {}
            }
        }
        #[cfg(feature = "local")]
        if let Some(complaint) = self.executors.as_ref().and_then(ExecutorSettings::complaint_for_engine) {
            return Err(invalid(complaint));
        }
        self.settings.check()
    }

    /// Validates the job and has this configuration's runner and executors check it, as a submission would. It opens no engine,
    /// reads no file and contacts nothing. It gives the job's settings that have no effect, one a line.
    pub fn check_job(&self, job: &Job) -> Result<String> {
        self.check()?;
        job.validate()?;
        let problems = match self.runner {
            #[cfg(feature = "local")]
            RunnerKind::Local => self.local.iter().flat_map(|it| it.settings.check(job)).collect(),
            #[cfg(feature = "kubernetes")]
            RunnerKind::Kubernetes => self.kubernetes.iter().flat_map(|it| it.runner.check(job)).collect(),
            _ => Vec::new(),
        };
        #[cfg(feature = "local")]
        let problems = match &self.executors {
            // It is enough that one of the two can run it.
            Some(it) if self.runner == RunnerKind::None || !problems.is_empty() => it.check_elsewhere(job),
            _ => problems,
        };
        job.refuse(problems)?;
        Ok(warnings(job))
    }

    /// Like [`builder`](Self::builder), for an EC2 broker whose credentials are `callback`.
    #[cfg(feature = "ec2")]
    pub fn builder_with_credentials(
        mut self,
        provider: std::sync::Arc<dyn CredentialProvider>,
    ) -> Result<Builder> {
        self.check()?;
        let settings =
            self.ec2.take().ok_or_else(|| invalid("only the EC2 broker takes a credential provider"))?;
        let broker = Ec2Broker::with_provider(settings, provider)?;
        Ok(Self { broker: BrokerKind::None, ..self }.builder()?.broker(broker))
    }

    /// Opens the providers, and gives a builder to which the host can add ports of its own.
    pub fn builder(self) -> Result<Builder> {
        self.check()?;
        let mut builder = Engine::builder().configure(|settings| *settings = self.settings);
        if self.journal == JournalKind::Memory {
            builder = builder.journal(MemoryJournal::new());
        }
        if let Some(file) = self.file {
            builder = builder.journal(FileJournal::open(file.path)?);
        }
        #[cfg(feature = "etcd")]
        if let Some(settings) = self.etcd {
            builder = builder.journal(EtcdJournal::new(settings)?);
        }
        if self.broker == BrokerKind::Simulated {
            builder = builder.broker(SimulatedBroker::new(self.simulated.unwrap_or_default()));
        }
        #[cfg(feature = "ec2")]
        if let Some(settings) = self.ec2 {
            builder = builder.broker(Ec2Broker::new(settings)?);
        }
        #[cfg(feature = "kubernetes")]
        if let Some(settings) = self.kubernetes {
            if self.runner == RunnerKind::Kubernetes {
                builder = builder.runner(KubernetesRunner::new(settings.clone())?);
            }
            if self.cluster == ClusterKind::Kubernetes {
                builder = builder.cluster(KubernetesCluster::new(settings)?);
            }
        }
        if self.runner == RunnerKind::Simulated {
            builder = builder.runner(SimulatedRunner::new());
        }
        #[cfg(feature = "local")]
        if let Some(section) = self.local {
            let local = Local::new(section.root, section.settings)?;
            if self.broker == BrokerKind::Local {
                builder = builder.broker(local.broker());
            }
            if self.runner == RunnerKind::Local {
                builder = builder.runner(local.runner());
            }
        }
        #[cfg(feature = "local")]
        if let Some(settings) = self.executors {
            builder = builder.executors(settings);
        }
        Ok(builder)
    }
}

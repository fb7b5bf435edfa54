//! The built-in brokers, runners and journals.

#[cfg(test)]
pub(crate) mod doubles;
#[cfg(feature = "ec2")]
mod ec2;
#[cfg(feature = "etcd")]
mod etcd;
mod file_journal;
pub mod files;
mod journal_rules;
#[cfg(feature = "kubernetes")]
pub(crate) mod kubernetes;
#[cfg(feature = "local")]
mod local;
mod memory_journal;
mod simulated_broker;
mod simulated_runner;

#[cfg(feature = "ec2")]
pub use ec2::{AwsCredentials, CredentialFile, CredentialProvider, CredentialSource, Ec2Broker, Ec2Settings};
#[cfg(feature = "etcd")]
pub use etcd::{EtcdJournal, EtcdSettings};
pub use file_journal::{FileJournal, Recovery};
#[cfg(feature = "kubernetes")]
pub use kubernetes::{
    InCluster, KubernetesAccess, KubernetesBootstrap, KubernetesCluster, KubernetesRunner,
    KubernetesRunnerSettings, KubernetesSettings,
};
#[cfg(feature = "local")]
pub use local::{Local, LocalBroker, LocalRunner, LocalSettings};
pub use memory_journal::MemoryJournal;
pub use simulated_broker::{SimulatedBroker, SimulatedBrokerSettings};
pub use simulated_runner::SimulatedRunner;

#[cfg(any(feature = "ec2", feature = "etcd", feature = "kubernetes"))]
pub(crate) use crate::http;

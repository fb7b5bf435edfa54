//! The traits that the outside implements, and what they are given.

pub(crate) mod analyzer;
pub(crate) mod broker;
pub(crate) mod call;
pub(crate) mod cluster;
pub(crate) mod journal;
pub(crate) mod runner;
mod vault;

pub(crate) use public::*;

/// What the crate's root exports from here.
pub(crate) mod public {
    pub use super::analyzer::Analyzer;
    pub use super::broker::{Broker, BrokerError, Catalog, Completer, Started, Wanted};
    pub use super::call::{Call, PortError, Progress};
    pub use super::cluster::{Cluster, ClusterReporter};
    pub use super::journal::{Appended, Batch, Bid, Election, Head, Journal, Term};
    pub use super::runner::{MachineReport, Reporter, Runner};
    pub use super::vault::Vault;
}

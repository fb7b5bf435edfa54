//! How to reach a cluster.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::KubernetesRunnerSettings;
use crate::model::time::millis;

/// How a [`KubernetesCluster`](super::KubernetesCluster) or a [`KubernetesRunner`](super::KubernetesRunner)
/// reaches its cluster.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct KubernetesSettings {
    /// Where the server's address and the credential come from.
    pub access: KubernetesAccess,
    /// The kubeconfig's context; by default its current one.
    #[serde(default)]
    pub context: Option<String>,
    /// Where applications and pods live; by default the context's or the service account's, else `default`.
    #[serde(default)]
    pub namespace: Option<String>,
    /// How long changes are gathered after each report; 1 s by default.
    #[serde(rename = "coalesce_ms", with = "millis", default = "seconds::<1>")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub coalesce: Duration,
    /// How long one request or credential plug-in may take; 30 s by default.
    #[serde(rename = "request_timeout_ms", with = "millis", default = "seconds::<30>")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub request_timeout: Duration,
    /// How long a watch lasts before it is renewed; 60 s by default. One that is silent for
    /// `request_timeout` longer than this counts as dropped.
    #[serde(rename = "watch_timeout_ms", with = "millis", default = "seconds::<60>")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub watch_timeout: Duration,
    /// What only the runner reads.
    #[serde(default)]
    pub runner: KubernetesRunnerSettings,
}

fn seconds<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT)
}

impl KubernetesSettings {
    /// The defaults, with this access.
    pub fn new(access: KubernetesAccess) -> Self {
        Self {
            access,
            context: None,
            namespace: None,
            coalesce: seconds::<1>(),
            request_timeout: seconds::<30>(),
            watch_timeout: seconds::<60>(),
            runner: KubernetesRunnerSettings::default(),
        }
    }
}

/// Where a cluster's address and credential come from.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum KubernetesAccess {
    /// A kubeconfig file. Like kubectl, fleetcore runs the credential plug-in that it names.
    Kubeconfig(PathBuf),
    /// The text of a kubeconfig. Paths in it are relative to the working directory.
    KubeconfigText(String),
    /// The service account of the pod that this process runs in.
    InCluster(InCluster),
}

/// Where a pod finds its cluster and its service account.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct InCluster {
    /// By default from `KUBERNETES_SERVICE_HOST` and `KUBERNETES_SERVICE_PORT`.
    pub server: Option<String>,
    /// Holds `token`, `ca.crt` and `namespace`; by default where Kubernetes mounts them.
    pub directory: Option<PathBuf>,
}

impl fmt::Debug for KubernetesAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kubeconfig(path) => write!(f, "Kubeconfig({path:?})"),
            Self::KubeconfigText(text) => write!(f, "KubeconfigText({} bytes)", text.len()),
            Self::InCluster(account) => account.fmt(f),
        }
    }
}

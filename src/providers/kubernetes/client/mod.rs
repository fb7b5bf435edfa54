//! A synchronous client for the Kubernetes API.
//!
//! A [`Client`] holds the address and the credential. Requests are made on a [`Session`], which has
//! connections of its own and can be interrupted from another thread. Objects are JSON.

mod config;
mod credentials;
mod error;
mod exec;
mod objects;
mod pods;
mod session;
#[cfg(test)]
mod tests;
mod upgrade;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use self::config::{Config, Server};
use self::credentials::Credentials;
pub(crate) use self::error::{ApiError, Fault};
pub(crate) use self::objects::Query;
pub(crate) use self::pods::Exit;
pub(crate) use self::session::Session;
pub(crate) use self::watch::Change;
use super::KubernetesSettings;
use crate::manifests::names::Rule;
use crate::model::{Error, Result};

/// How to reach one cluster. Making one reads files but contacts nothing.
pub(crate) struct Client {
    settings: KubernetesSettings,
    server: Server,
    namespace: String,
    credentials: Credentials,
}

impl Client {
    pub(crate) fn new(settings: KubernetesSettings) -> Result<Arc<Self>> {
        for (name, value, least) in [
            ("coalesce_ms", settings.coalesce, 0),
            ("request_timeout_ms", settings.request_timeout, 1),
            ("watch_timeout_ms", settings.watch_timeout, 1000),
        ] {
            if !(Duration::from_millis(least)..=Duration::from_secs(3600)).contains(&value) {
                return Err(Error::Invalid(format!("{name} must be from {least} to 3600000")));
            }
        }
        let config = Config::load(&settings)?;
        let namespace = settings.namespace.clone().or(config.namespace.clone()).unwrap_or("default".into());
        Rule::Label.check(&namespace).map_err(|cause| Error::Invalid(format!("the namespace {cause}")))?;
        Ok(Arc::new(Self {
            settings,
            server: config.server.clone(),
            namespace,
            credentials: Credentials::new(config),
        }))
    }

    /// The namespace that the settings choose.
    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn settings(&self) -> &KubernetesSettings {
        &self.settings
    }

    /// The API server's URL, for messages.
    pub(crate) fn address(&self) -> String {
        self.server.address.to_string().trim_end_matches('/').into()
    }
}

//! How to reach etcd.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use ureq::http::Uri;

use crate::model::time::millis;
use crate::providers::files::read_capped;
use crate::providers::http::Tls;

const MOST_ENDPOINTS: usize = 16;
const LONGEST_PREFIX: usize = 512;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The settings of an [`EtcdJournal`](super::EtcdJournal).
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EtcdSettings {
    /// The members' client URLs, such as `https://10.0.0.1:2379`. One is used until it fails.
    pub endpoints: Vec<String>,
    /// What this fleet's keys start with; `/fleetcore` by default. Each fleet needs its own.
    pub prefix: String,
    /// The certificate authorities to trust, in PEM; the system's by default.
    pub ca_file: Option<PathBuf>,
    /// The client certificate to present, in PEM.
    pub certificate_file: Option<PathBuf>,
    /// That certificate's private key, in PEM.
    pub key_file: Option<PathBuf>,
    /// How long one member has to answer before the next is asked; 3 s by default.
    #[serde(rename = "request_timeout_ms", with = "millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub request_timeout: Duration,
    /// Whether trims compact etcd's history, so that deleted batches leave its quota; on by default.
    /// Turn it off only if something else compacts it.
    pub compact: bool,
    /// How much history a compaction leaves if etcd has other users, who may be reading it; 1 hour.
    /// Once half of etcd's quota is in use, it leaves none.
    #[serde(rename = "keep_history_ms", with = "millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub keep_history: Duration,
}

impl Default for EtcdSettings {
    fn default() -> Self {
        Self {
            endpoints: Vec::new(),
            prefix: "/fleetcore".into(),
            ca_file: None,
            certificate_file: None,
            key_file: None,
            request_timeout: Duration::from_secs(3),
            compact: true,
            keep_history: Duration::from_secs(60 * 60),
        }
    }
}

impl EtcdSettings {
    /// The defaults, with these endpoints.
    pub fn new(endpoints: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { endpoints: endpoints.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Checks the settings, and reads the files that they name.
    pub(super) fn check(&self) -> Result<Tls, String> {
        if !(1..=MOST_ENDPOINTS).contains(&self.endpoints.len()) {
            return Err(format!("endpoints must have from 1 to {MOST_ENDPOINTS} URLs"));
        }
        if !(1..=LONGEST_PREFIX).contains(&self.prefix.len()) {
            return Err(format!("prefix must have from 1 to {LONGEST_PREFIX} bytes"));
        }
        if self.request_timeout.is_zero() || self.request_timeout > LONGEST_TIMEOUT {
            return Err("request_timeout must be above zero, and at most 10 minutes".into());
        }
        let mut secure = 0;
        for (at, endpoint) in self.endpoints.iter().enumerate() {
            // The URL is not repeated, since it may hold a password.
            let refusal = || {
                format!("endpoints[{at}] is not a URL such as \"https://host:2379\", without user or path")
            };
            secure += usize::from(is_secure(endpoint).ok_or_else(refusal)?);
        }
        let has_files = self.ca_file.is_some() || self.certificate_file.is_some() || self.key_file.is_some();
        match secure {
            0 if has_files => Err("ca_file, certificate_file and key_file need https endpoints".into()),
            0 => Ok(Tls::none()),
            _ if secure < self.endpoints.len() => Err("endpoints must be all http or all https".into()),
            _ => self.tls(),
        }
    }

    fn tls(&self) -> Result<Tls, String> {
        let tls = match &self.ca_file {
            Some(path) => {
                Tls::trusting(&read("ca_file", path)?).map_err(|cause| format!("ca_file: {cause}"))?
            }
            None => Tls::system()?,
        };
        match (&self.certificate_file, &self.key_file) {
            (Some(chain), Some(key)) => {
                tls.with_identity(&read("certificate_file", chain)?, &read("key_file", key)?)
            }
            (None, None) => Ok(tls),
            _ => Err("certificate_file and key_file go together".into()),
        }
    }
}

/// Whether an endpoint has TLS; none if it is no endpoint.
fn is_secure(endpoint: &str) -> Option<bool> {
    let uri: Uri = endpoint.parse().ok()?;
    let (host, authority) = (uri.host()?, uri.authority()?.as_str());
    let is_plain = !host.is_empty() && !endpoint.contains(['@', '?', '#']) && uri.path() == "/";
    let has_usable_port = authority == host || uri.port_u16().is_some();
    uri.scheme_str()
        .filter(|it| is_plain && has_usable_port && ["http", "https"].contains(it))
        .map(|it| it == "https")
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>, String> {
    read_capped(path).map_err(|error| format!("{key}: cannot read {path:?}: {error}"))
}

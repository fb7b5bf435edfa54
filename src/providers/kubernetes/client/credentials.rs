//! Keeps the credential fresh.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use ureq::http::HeaderValue;

use super::config::{Authentication, Config, read_text};
use crate::providers::http::Tls;
use crate::providers::kubernetes::KubernetesSettings;

/// A plug-in's credential is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(10);
/// Every watch meets a failure at once; this keeps each from running the plug-in in turn.
const FAILURE_LIFETIME: Duration = Duration::from_millis(500);

/// What requests are made with, until it expires or is refused.
pub(super) struct Credential {
    pub(super) tls: Tls,
    login: Authentication,
    expiry: Option<SystemTime>,
}

impl Credential {
    pub(super) fn authorization(&self) -> Result<Option<HeaderValue>, String> {
        let token = match &self.login {
            Authentication::Token(token) => token.clone(),
            Authentication::TokenFile(path) => read_text(path)?,
            Authentication::Nothing | Authentication::Plugin(_) => return Ok(None),
        };
        let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let mut header = header.map_err(|_| "the token has a line break or control character in it")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

/// One credential for all of a client's sessions.
pub(super) struct Credentials(Mutex<State>);

struct State {
    config: Config,
    current: Option<Arc<Credential>>,
    /// The files are to be read again, in case the credential has been replaced there.
    is_stale: bool,
    failure: Option<(Instant, String)>,
}

impl Credentials {
    pub(super) fn new(config: Config) -> Self {
        Self(Mutex::new(State { config, current: None, is_stale: false, failure: None }))
    }

    /// The credential, renewed if need be. `pause` sleeps, and says whether to go on waiting.
    pub(super) fn get(
        &self,
        settings: &KubernetesSettings,
        pause: &dyn Fn(Duration) -> bool,
    ) -> Result<Arc<Credential>, String> {
        // Another session may hold the lock for as long as a plug-in runs.
        let mut state = loop {
            match self.0.try_lock_for(Duration::from_millis(10)) {
                Some(state) => break state,
                None if pause(Duration::ZERO) => {}
                None => return Err("waiting for the credential was interrupted".into()),
            }
        };
        let is_fresh =
            |it: &Arc<Credential>| it.expiry.is_none_or(|expiry| SystemTime::now() + MARGIN < expiry);
        if let Some(current) = state.current.clone().filter(is_fresh) {
            return Ok(current);
        }
        if let Some((_, cause)) = state.failure.as_ref().filter(|(when, _)| when.elapsed() < FAILURE_LIFETIME)
        {
            return Err(cause.clone());
        }
        let result = state.renew(settings, pause).map(Arc::new);
        state.current = result.as_ref().ok().cloned();
        state.is_stale = result.is_err();
        state.failure =
            result.as_ref().err().filter(|_| pause(Duration::ZERO)).map(|it| (Instant::now(), it.clone()));
        result
    }

    /// The server would not take `credential`.
    pub(super) fn refused(&self, credential: &Arc<Credential>) {
        // Whoever holds the lock for longer is already renewing it.
        let Some(mut state) = self.0.try_lock_for(Duration::from_millis(10)) else { return };
        if state.current.take_if(|current| Arc::ptr_eq(current, credential)).is_some() {
            state.is_stale = true;
        }
    }
}

impl State {
    fn renew(
        &mut self,
        settings: &KubernetesSettings,
        pause: &dyn Fn(Duration) -> bool,
    ) -> Result<Credential, String> {
        if self.is_stale {
            let config = Config::load(settings).map_err(|error| error.to_string())?;
            if config.server != self.config.server {
                return Err(format!("the kubeconfig now names another server, {}", config.server.address));
            }
            self.config = config;
        }
        let (tls, login) = (self.config.tls.clone(), self.config.login.clone());
        let Authentication::Plugin(plugin) = login else {
            return Ok(Credential { tls, login, expiry: None });
        };
        let issued = plugin.run(settings.request_timeout, pause)?;
        let tls = match issued.identity {
            Some((chain, key)) => tls.with_identity(chain.as_bytes(), key.as_bytes())?,
            None => tls,
        };
        Ok(Credential {
            tls,
            login: issued.token.map_or(Authentication::Nothing, Authentication::Token),
            expiry: issued.expiry,
        })
    }
}

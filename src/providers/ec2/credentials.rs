//! Where credentials come from, and when they are fetched again.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Deserialize;

use super::shared_file;
use crate::model::Timestamp;
use crate::ports::{Call, PortError};
use crate::providers::files;

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// An access key. Its `Debug` form shows none of it.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AwsCredentials {
    /// The key's id.
    pub access_key_id: String,
    /// Its secret.
    pub secret_access_key: String,
    /// The token of a temporary key; empty for a lasting one.
    #[serde(default)]
    pub session_token: String,
    /// When a temporary key expires, by the system's clock.
    pub expires_at: Option<Timestamp>,
}

impl AwsCredentials {
    /// A lasting key.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self {
            access_key_id: access_key_id.into(),
            secret_access_key: secret_access_key.into(),
            session_token: String::new(),
            expires_at: None,
        }
    }

    /// Two of the parts go into headers, and a stray character in the third would only show as a
    /// refused signature.
    fn checked(self) -> Result<Self, String> {
        let parts = [
            ("access key id", &self.access_key_id, true),
            ("secret access key", &self.secret_access_key, true),
            ("session token", &self.session_token, false),
        ];
        for (name, text, required) in parts {
            if required && text.is_empty() {
                return Err(format!("the {name} is empty"));
            }
            if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("the {name} has a space, or a character that is not printable ASCII"));
            }
        }
        Ok(self)
    }

    fn lasts(&self, duration: Duration) -> bool {
        self.expires_at.is_none_or(|expiry| SystemTime::now() + duration < expiry.into())
    }
}

impl fmt::Debug for AwsCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsCredentials").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

/// The one place that credentials are taken from. No other is tried.
///
/// In JSON it is `{"keys": {...}}`, `"environment"`, `{"file": {...}}` or `"callback"`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum CredentialSource {
    /// These.
    Keys(AwsCredentials),
    /// `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_SESSION_TOKEN`.
    Environment,
    /// A shared credentials file, which is read again when EC2 refuses its key.
    File(CredentialFile),
    /// The host's [`CredentialProvider`].
    Callback,
}

/// AWS's shared credentials file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CredentialFile {
    /// By default `AWS_SHARED_CREDENTIALS_FILE`, or else `~/.aws/credentials`.
    pub path: Option<PathBuf>,
    /// By default `AWS_PROFILE`, or else `default`.
    pub profile: Option<String>,
}

/// The host's way to get credentials, and to renew them.
pub trait CredentialProvider: Send + Sync {
    /// Gives the current credentials. They are kept until five minutes before they expire, or until
    /// EC2 refuses them; a refused request is made once more if the next answer differs.
    ///
    /// It runs on the worker pool, perhaps several times at once. [`PortError::Rejected`] counts as
    /// an invalid credential, and after [`PortError::Failed`] launches wait. The message of an error is
    /// shown, so it must hold no secret.
    fn credentials(&self, call: &dyn Call) -> Result<AwsCredentials, PortError>;
}

impl CredentialSource {
    fn read(&self, variable: impl Fn(&str) -> Option<String>) -> Result<AwsCredentials, String> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        match self {
            Self::Keys(keys) => keys.clone().checked(),
            Self::Environment => {
                let required = |name| variable(name).ok_or_else(|| format!("{name} is not set"));
                let keys =
                    AwsCredentials::new(required("AWS_ACCESS_KEY_ID")?, required("AWS_SECRET_ACCESS_KEY")?);
                AwsCredentials { session_token: variable("AWS_SESSION_TOKEN").unwrap_or_default(), ..keys }
                    .checked()
            }
            Self::File(CredentialFile { path, profile }) => {
                let path =
                    path.clone().or_else(|| variable("AWS_SHARED_CREDENTIALS_FILE").map(PathBuf::from));
                let path = path.unwrap_or_else(|| "~/.aws/credentials".into());
                let path = match path.strip_prefix("~") {
                    Ok(rest) => PathBuf::from(variable("HOME").ok_or("HOME is not set")?).join(rest),
                    Err(_) => path,
                };
                // Opening a pipe could wait for ever.
                if path.exists() && !path.is_file() {
                    return Err(format!("{}: it is not a regular file", path.display()));
                }
                let contents = files::read(&path).map_err(|problems| problems.to_string())?;
                let profile = profile.clone().or_else(|| variable("AWS_PROFILE"));
                let keys = shared_file::parse(&contents, profile.as_deref().unwrap_or("default"));
                keys.and_then(AwsCredentials::checked).map_err(|why| format!("{}: {why}", path.display()))
            }
            Self::Callback => Err("the credentials are \"callback\", but no callback was given".into()),
        }
    }

    fn read_here(&self) -> Result<AwsCredentials, String> {
        self.read(|name| std::env::var(name).ok())
    }
}

impl CredentialProvider for CredentialSource {
    fn credentials(&self, _: &dyn Call) -> Result<AwsCredentials, PortError> {
        self.read_here().map_err(PortError::Rejected)
    }
}

/// Keeps credentials for as long as they work.
pub(super) struct CredentialCache {
    provider: Arc<dyn CredentialProvider>,
    kept: Mutex<Option<AwsCredentials>>,
}

impl CredentialCache {
    pub(super) fn new(
        source: &CredentialSource,
        provider: Option<Arc<dyn CredentialProvider>>,
    ) -> Result<Self, String> {
        match (source, provider) {
            (CredentialSource::Callback, Some(provider)) => Ok(Self { provider, kept: Mutex::default() }),
            (_, Some(_)) => Err("a callback was given, but the credentials are not \"callback\"".into()),
            (_, None) => {
                Ok(Self { kept: Some(source.read_here()?).into(), provider: Arc::new(source.clone()) })
            }
        }
    }

    pub(super) fn current(&self, call: &dyn Call) -> Result<AwsCredentials, PortError> {
        let kept = self.kept.lock().clone();
        if let Some(kept) = kept.as_ref().filter(|kept| kept.lasts(RENEWAL_MARGIN)) {
            return Ok(kept.clone());
        }
        match self.provider.credentials(call).and_then(|keys| keys.checked().map_err(PortError::Rejected)) {
            Ok(fresh) => Ok(self.kept.lock().insert(fresh).clone()),
            Err(error) => kept.filter(|kept| kept.lasts(Duration::ZERO)).ok_or(error),
        }
    }

    /// Another call may have replaced them already.
    pub(super) fn discard(&self, refused: &AwsCredentials) {
        self.kept.lock().take_if(|kept| kept == refused);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &CredentialSource, variables: &[(&str, &str)]) -> Result<AwsCredentials, String> {
        source.read(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn the_environment_gives_keys_or_names_what_it_lacks() {
        let variables =
            [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "t")];
        let read = |variables| read(&CredentialSource::Environment, variables);
        assert_eq!(read(&variables[..2]), Ok(AwsCredentials::new("id", "s")));
        assert_eq!(read(&variables).unwrap().session_token, "t");
        assert_eq!(read(&variables[..1]).unwrap_err(), "AWS_SECRET_ACCESS_KEY is not set");
    }

    #[test]
    fn the_file_and_profile_default_to_the_environments_and_then_to_the_usual_ones() {
        let home = tempfile::tempdir().unwrap();
        let profile = |name, id| format!("[{name}]\naws_access_key_id={id}\naws_secret_access_key=s\n");
        let other = home.path().join("other");
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        std::fs::write(home.path().join(".aws/credentials"), profile("default", "A") + &profile("ci", "B"))
            .unwrap();
        std::fs::write(&other, profile("ci", "C")).unwrap();

        let variables = [
            ("HOME", home.path().to_str().unwrap()),
            ("AWS_PROFILE", "ci"),
            ("AWS_SHARED_CREDENTIALS_FILE", other.to_str().unwrap()),
        ];
        let source = CredentialSource::File(CredentialFile { path: None, profile: None });
        assert_eq!(
            [1, 2, 3].map(|set| read(&source, &variables[..set]).unwrap().access_key_id),
            ["A", "B", "C"]
        );
        let source = CredentialSource::File(CredentialFile {
            path: Some("~/.aws/credentials".into()),
            profile: Some("default".into()),
        });
        assert_eq!(read(&source, &variables).unwrap().access_key_id, "A");
        let folder = CredentialSource::File(CredentialFile { path: Some("~".into()), profile: None });
        assert!(read(&folder, &variables).unwrap_err().ends_with("it is not a regular file"));
    }
}

//! The host's source of credentials for the EC2 broker.

use super::call::{add, fleetcore_call};
use super::{Host, table};
use crate::Builder;
use crate::config::Config;
use crate::ffi::error::{fleetcore_error, fleetcore_status};
use crate::ffi::pointer::{Context, Out, Ptr, Text};
use crate::model::{Error, Result};

/// Gives the EC2 broker its credentials, when the configuration's `ec2.credentials` is `callback`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_credential_provider {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. Answers with fleetcore_call_add_aws_credentials, and returns a fleetcore_outcome. A
    /// worker calls it before the first request, and again when they run out or are refused.
    credentials: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>) -> u32>,
}
table!(fleetcore_credential_provider up to credentials, requires credentials);

/// The key's id and secret, the session token, and when they run out.
type CredentialParts = (String, String, String, u64);

/// Answers with credentials. `session_token` may be NULL, and `expires_at` 0 for never.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_aws_credentials(
    call: Ptr<fleetcore_call>,
    access_key_id: Text,
    secret_access_key: Text,
    session_token: Text,
    expires_at: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add::<CredentialParts>(call, error, || {
        let (id, secret) = (access_key_id.get("access_key_id")?, secret_access_key.get("secret_access_key")?);
        Ok((id.into(), secret.into(), session_token.string("session_token")?, expires_at))
    })
}

impl Host<fleetcore_credential_provider> {
    /// The configuration's builder, whose EC2 broker asks this table.
    pub(super) fn builder(self, config: Config) -> Result<Builder> {
        #[cfg(feature = "ec2")]
        if config.ec2.is_some() {
            return config.builder_with_credentials(std::sync::Arc::new(self));
        }
        drop(config);
        Err(Error::Invalid("the ports give a credential provider, and the broker is not ec2".into()))
    }
}

#[cfg(feature = "ec2")]
mod provider {
    use super::{CredentialParts, Host, fleetcore_credential_provider};
    use crate::ffi::ports::call::CallInfo;
    use crate::model::Timestamp;
    use crate::ports::{Call, PortError};
    use crate::providers::{AwsCredentials, CredentialProvider};

    impl CredentialProvider for Host<fleetcore_credential_provider> {
        fn credentials(&self, call: &dyn Call) -> Result<AwsCredentials, PortError> {
            let json = || "null".to_owned();
            let reply = self.invoke::<_, CredentialParts>(
                self.table.credentials,
                CallInfo::new(call, &json),
                |callback, call, _| callback(self.table.context, call),
            );
            let none = || PortError::Failed("the credential provider gave no credentials".into());
            let (id, secret, session_token, expires_at) = reply.for_port()?.pop().ok_or_else(none)?;
            let expires_at = (expires_at > 0).then(|| Timestamp::from_unix_nanos(expires_at));
            Ok(AwsCredentials { session_token, expires_at, ..AwsCredentials::new(id, secret) })
        }
    }
}

//! The port to a host's own vault.

use super::{Call, PortError};
use crate::model::{Secret, SecretRequest};

/// Answers the `secret` function of templates. It is asked on the worker pool whenever a task starts. The
/// engine holds the answers in memory while the allocation lives, and never journals them.
pub trait Vault: Send + Sync {
    /// The secret, or none if it does not exist yet.
    ///
    /// The task waits, and the call is repeated, while there is none and after [`PortError::Failed`].
    /// [`PortError::Rejected`] fails the task. The error's text is shown, so keep values out of it.
    fn secret(&self, call: &dyn Call, request: &SecretRequest) -> Result<Option<Secret>, PortError>;
}

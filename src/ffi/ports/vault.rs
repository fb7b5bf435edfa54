//! The host's vault.

use super::call::{CallInfo, add, fleetcore_call};
use super::{Host, table};
use crate::ffi::error::{fleetcore_error, fleetcore_status};
use crate::ffi::inputs::read;
use crate::ffi::pointer::{Context, Out, Ptr, Text};
use crate::ffi::request::to_json;
use crate::ffi::views::{fleetcore_pair, mirror};
use crate::model::{Secret, SecretRequest};
use crate::ports::{Call, PortError, Vault};

/// A task's template asks for a secret.
#[repr(C)]
pub struct fleetcore_secret_request {
    size: usize,
    /// The path that the template gave, and its further arguments, such as `common_name=shop`.
    path: Text,
    arguments: Ptr<Text>,
    argument_count: usize,
    /// Who asks. You decide which paths that job may read.
    job_namespace: Text,
    job: Text,
    group: Text,
    task: Text,
    allocation: u64,
    /// What the task's `vault` block asks for, if it has one. The job wrote these, so they prove nothing.
    role: Text,
    policies: Ptr<Text>,
    policy_count: usize,
}
mirror!(SecretRequest => fleetcore_secret_request, [path, arguments, job, group, task, allocation, role, policies], |it, arena| {
    policy_count: it.policies.len(),
    argument_count: it.arguments.len(),
    job_namespace: arena.text(&it.job.namespace),
});

/// What a template's `secret` gives as `.Data`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_secret {
    size: usize,
    /// Any object, for values that are nested or are not text.
    json: Text,
    items: Ptr<fleetcore_pair>,
    item_count: usize,
}
read!(fleetcore_secret up to item_count => Secret, or json, |it| {
    it.items.map(it.item_count, "items")?.into_iter().map(|(key, value)| (key, value.into())).collect()
});

/// Answers the `secret` function of templates. The engine holds the answers in memory while the allocation lives,
/// and never journals them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_vault {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. Answers with fleetcore_call_add_secret, or with nothing if the secret does not exist yet, and
    /// returns DONE. It runs on the worker pool whenever a task starts. The task waits, and the call is repeated,
    /// while there is no secret and after FAILED. REJECTED fails the task. The message is shown, so keep values
    /// out of it.
    secret: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            request: Ptr<fleetcore_secret_request>,
        ) -> u32,
    >,
}
table!(fleetcore_vault up to secret, requires secret);

impl Vault for Host<fleetcore_vault> {
    fn secret(&self, call: &dyn Call, request: &SecretRequest) -> Result<Option<Secret>, PortError> {
        let reply = self.invoke(
            self.table.secret,
            CallInfo::new(call, &|| to_json(request)),
            |secret, call, arena| secret(self.table.context, call, arena.one(request)),
        );
        let mut secrets = reply.for_port()?;
        match secrets.len() {
            0 | 1 => Ok(secrets.pop()),
            count => Err(PortError::Failed(format!("the vault gave {count} secrets, not one"))),
        }
    }
}

/// Answers with a secret.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_secret(
    call: Ptr<fleetcore_call>,
    secret: Ptr<fleetcore_secret>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || secret.record("secret"))
}

//! What C gives a parameterized job.

use super::read;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::views::fleetcore_pair;
use crate::model::Dispatch;

/// One run of a parameterized job.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_dispatch {
    size: usize,
    json: Text,
    /// Values for the job's `meta_required` and `meta_optional`. They reach its tasks as they are written.
    meta: Ptr<fleetcore_pair>,
    meta_count: usize,
    /// Up to 16,384 bytes of any value, for the tasks that have a `dispatch_payload`.
    payload: Ptr<u8>,
    payload_length: usize,
    /// While the child of an earlier dispatch with this token is kept, that child is the answer and nothing runs.
    idempotency_token: Text,
    /// Goes into the child's id, after `dispatch-`.
    id_prefix: Text,
    /// The child's priority; the job's own by default.
    priority: u32,
}
read!(fleetcore_dispatch up to priority => Dispatch, or json, |it| Dispatch {
    meta: it.meta.map(it.meta_count, "meta")?,
    payload: it.payload.bytes(it.payload_length, "payload")?.into(),
    idempotency_token: it.idempotency_token.string("idempotency_token")?,
    id_prefix: it.id_prefix.string("id_prefix")?,
    priority: it.priority,
});

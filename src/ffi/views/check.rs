//! The checks of an assignment.

use super::{fleetcore_pair, millis, show};
use crate::ffi::pointer::{Ptr, Text};
use crate::model::ResolvedCheck;

/// A check that an allocation must pass, interpolated with the variables of its task, or else of the
/// group's first. Its other settings, such as those of TLS and gRPC, are in the job's JSON.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_check {
    size: usize,
    /// The name to report it under.
    name: Text,
    /// `http`, `tcp`, `script` or `grpc`.
    kind: Text,
    /// The task that declares it or that it names, if there is one.
    task: Text,
    /// The label, or the number, of its port.
    port: Text,
    /// `http` or `https`; empty for `http`.
    protocol: Text,
    /// Empty for `GET`.
    method: Text,
    path: Text,
    /// A header with several values has a pair for each.
    headers: Ptr<fleetcore_pair>,
    header_count: usize,
    body: Text,
    command: Text,
    args: Ptr<Text>,
    arg_count: usize,
    interval_ms: u64,
    timeout_ms: u64,
    /// The host to probe: its service's own `address` if that has one, and else its port's.
    address: Text,
    /// The number of its port there; 0 if it has none.
    port_number: u16,
}
show!(ResolvedCheck => fleetcore_check, |it, arena| {
    name: arena.text(&it.name),
    kind: arena.text(&it.kind),
    task: arena.text(&it.task),
    port: arena.text(&it.port),
    protocol: arena.text(&it.protocol),
    method: arena.text(&it.method),
    path: arena.text(&it.path),
    headers: arena.pairs(it.headers.iter().flat_map(|(name, all)| all.iter().map(move |value| (name, value)))),
    header_count: it.headers.values().map(Vec::len).sum(),
    body: arena.text(&it.body),
    command: arena.text(&it.command),
    args: arena.texts(&it.args),
    arg_count: it.args.len(),
    interval_ms: millis(it.interval),
    timeout_ms: millis(it.timeout),
    address: arena.text(&it.address),
    port_number: it.port_number,
});

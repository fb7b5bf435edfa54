//! The checks of an assignment, ready to run.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Resolved, fleetcore_pair, millis, show};
use crate::ffi::pointer::{Ptr, Text};
use crate::model::Assignment;

/// A check, interpolated with the variables of its task, or else of the group's first.
#[derive(Serialize)]
pub(super) struct ResolvedCheck<'a> {
    name: String,
    kind: &'a str,
    task: &'a str,
    port: String,
    method: String,
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
    command: String,
    args: Vec<String>,
    interval_ms: u64,
    timeout_ms: u64,
}

impl<'a> ResolvedCheck<'a> {
    pub(super) fn all_of(assignment: &'a Assignment, tasks: &[Resolved<'_>]) -> Vec<Self> {
        let none = BTreeMap::new();
        let checks = assignment.group().checks().into_iter().map(|named| {
            let (check, task) = (named.check, named.task_name().unwrap_or_default());
            let owner = tasks.iter().find(|it| it.name == task).or(tasks.first());
            let expand = |text: &str| assignment.interpolate(text, owner.map_or(&none, |it| &it.environment));
            let mut headers = BTreeMap::<String, String>::new();
            for (name, value) in check.headers() {
                let value = value.as_str().map_or_else(|| value.to_string(), expand);
                headers.entry(expand(name)).and_modify(|all| all.extend([", ", &value])).or_insert(value);
            }
            Self {
                kind: &check.kind,
                task,
                port: expand(named.port()),
                method: expand(&check.method),
                path: expand(&check.path),
                headers,
                body: expand(check.body()),
                command: expand(&check.command),
                args: check.args.iter().map(|arg| expand(arg)).collect(),
                interval_ms: millis(check.interval),
                timeout_ms: millis(check.timeout),
                name: named.name,
            }
        });
        checks.collect()
    }
}

/// A check that an allocation must pass, interpolated with the variables of its task, or else of the
/// group's first.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_check {
    size: usize,
    /// The name to report it under.
    name: Text,
    /// `http`, `tcp`, `script` or `grpc`.
    kind: Text,
    /// The task that it belongs to, if it does.
    task: Text,
    /// The label, or the number, of its port.
    port: Text,
    /// Empty for `GET`.
    method: Text,
    path: Text,
    /// The values of a repeated header are joined with commas.
    headers: Ptr<fleetcore_pair>,
    header_count: usize,
    body: Text,
    command: Text,
    args: Ptr<Text>,
    arg_count: usize,
    interval_ms: u64,
    timeout_ms: u64,
}
show!(ResolvedCheck<'_> => fleetcore_check, |it, arena| {
    name: arena.text(&it.name),
    kind: arena.text(it.kind),
    task: arena.text(it.task),
    port: arena.text(&it.port),
    method: arena.text(&it.method),
    path: arena.text(&it.path),
    headers: arena.pairs(&it.headers),
    header_count: it.headers.len(),
    body: arena.text(&it.body),
    command: arena.text(&it.command),
    args: arena.texts(&it.args),
    arg_count: it.args.len(),
    interval_ms: it.interval_ms,
    timeout_ms: it.timeout_ms,
});

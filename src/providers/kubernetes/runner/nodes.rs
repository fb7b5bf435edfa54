//! The nodes and the pods on them, and when the engine should hear of them as machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::control::{AT_ONCE, earliest};
use crate::manifests::allocation::Scope;
use crate::manifests::allocation::device::withhold;
use crate::manifests::allocation::node::{Node, PodUsage};
use crate::manifests::object::Object;
use crate::model::{Allocation, AllocationId, Profile, Timestamp};
use crate::ports::MachineReport;

#[derive(Default)]
pub(super) struct Nodes {
    grace: Duration,
    /// How long changes of pods are gathered after a report. Those of nodes do not wait.
    coalesce: Duration,
    known: BTreeMap<String, KnownNode>,
    /// By node, and then by UID.
    node_pods: BTreeMap<String, BTreeMap<String, NodePod>>,
    /// The ids of the allocations' devices, by node.
    held_devices: BTreeMap<String, BTreeMap<AllocationId, Vec<String>>>,
    /// What the engine was last told, by name, and when.
    reported: Option<(Vec<MachineReport>, Timestamp)>,
    due: Option<Timestamp>,
}

struct KnownNode {
    node: Node,
    unready_since: Option<Timestamp>,
    /// Less what others' pods take. It is worked out again when those change.
    profile: Option<Arc<Profile>>,
}

#[derive(PartialEq)]
enum NodePod {
    /// The engine does its own accounts for it.
    Ours {
        is_leaving: bool,
    },
    Theirs(PodUsage),
}

impl Nodes {
    pub(super) fn new(grace: Duration, coalesce: Duration) -> Self {
        Self { grace, coalesce, due: Some(AT_ONCE), ..Self::default() }
    }

    pub(super) fn put(&mut self, object: &Value, scope: &Scope, now: Timestamp) {
        let (node, old) = (Node::read(object, scope), self.known.get(object.name()));
        if old.is_none_or(|old| old.node != node) {
            let unready_since =
                (!node.is_ready).then(|| old.and_then(|old| old.unready_since).unwrap_or(now));
            self.known.insert(object.name().into(), KnownNode { node, unready_since, profile: None });
            self.due = Some(AT_ONCE);
        }
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        self.known.retain(|name, _| stays(name));
        self.due = Some(AT_ONCE);
    }

    pub(super) fn put_pod(&mut self, pod: &Value, scope: &Scope) {
        let Some((node, usage)) = PodUsage::of(pod) else { return self.remove_pod(pod) };
        let node_pod = if scope.owns_pod(pod) {
            NodePod::Ours { is_leaving: pod.is_deleting() }
        } else {
            NodePod::Theirs(usage)
        };
        let node_pods = self.node_pods.entry(node.into()).or_default();
        if node_pods.get(pod.uid()) != Some(&node_pod) {
            node_pods.insert(pod.uid().into(), node_pod);
            self.touch(node);
        }
    }

    pub(super) fn remove_pod(&mut self, pod: &Value) {
        let node = pod["spec"]["nodeName"].text();
        let Some(node_pods) = self.node_pods.get_mut(node) else { return };
        let was_there = node_pods.remove(pod.uid()).is_some();
        if node_pods.is_empty() {
            self.node_pods.remove(node);
        }
        if was_there {
            self.touch(node);
        }
    }

    pub(super) fn forget_pods(&mut self) {
        for node in std::mem::take(&mut self.node_pods).keys() {
            self.touch(node);
        }
    }

    pub(super) fn hold_devices(&mut self, allocation: &Allocation) {
        if allocation.devices.is_empty() {
            return;
        }
        let (node, ids) = (allocation.machine.as_str(), allocation.devices.iter().map(|it| it.id.clone()));
        if self.held_devices.entry(node.into()).or_default().insert(allocation.id, ids.collect()).is_none() {
            self.touch(node);
        }
    }

    pub(super) fn release_devices(&mut self, allocation: &Allocation) {
        let node = allocation.machine.as_str();
        let Some(held) = self.held_devices.get_mut(node) else { return };
        held.remove(&allocation.id);
        if held.is_empty() {
            self.held_devices.remove(node);
        }
    }

    fn touch(&mut self, node: &str) {
        let Some(known) = self.known.get_mut(node) else { return };
        known.profile = None;
        let soonest = self.reported.as_ref().map_or(AT_ONCE, |(_, time)| *time + self.coalesce);
        self.due = earliest([self.due, Some(soonest)]);
    }

    /// Whether the engine has been told to place nothing more on the node.
    pub(super) fn is_closed(&self, node: &str) -> bool {
        let reported = self.reported.as_ref().map_or(&[][..], |(reported, _)| reported);
        reported.binary_search_by(|it| it.machine.as_str().cmp(node)).is_ok_and(|at| reported[at].closed)
    }

    pub(super) fn is_ready(&self, node: &str) -> bool {
        self.known.get(node).is_some_and(|known| known.node.is_ready)
    }

    /// Whether what its pods last said may be out of date.
    pub(super) fn is_unready(&self, node: &str) -> bool {
        self.known.get(node).is_some_and(|known| !known.node.is_ready)
    }

    /// Whether a pod of ours is on its way out of the node, and will leave room.
    pub(super) fn has_terminating_pod(&self, node: &str) -> bool {
        self.node_pods
            .get(node)
            .is_some_and(|all| all.values().any(|it| *it == NodePod::Ours { is_leaving: true }))
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.due
    }

    /// All the machines, if it is time and they have changed.
    pub(super) fn take_report(&mut self, now: Timestamp) -> Option<Vec<MachineReport>> {
        self.due.take_if(|due| *due <= now)?;
        let mut reports = Vec::new();
        for (name, KnownNode { node, unready_since, profile }) in &mut self.known {
            let node_pods = self.node_pods.get(name);
            let profile = profile.get_or_insert_with(|| {
                let mut profile = node.profile.clone();
                let held = self.held_devices.get(name).into_iter().flat_map(BTreeMap::values);
                let held = BTreeSet::from_iter(held.flatten());
                for node_pod in node_pods.into_iter().flat_map(BTreeMap::values) {
                    let NodePod::Theirs(usage) = node_pod else { continue };
                    profile.reserved = profile.reserved.plus(usage.takes);
                    profile.reserved_ports.extend(&usage.ports);
                    withhold(&mut profile.devices, &usage.devices, |id| held.contains(id));
                }
                profile.into()
            });
            let down_at = unready_since.map(|since| since + self.grace);
            self.due = earliest([self.due, down_at.filter(|time| *time > now)]);
            reports.push(MachineReport {
                closed: node.is_barred
                    || !node.is_ready
                    || node_pods.map_or(0, BTreeMap::len) >= node.most_pods,
                late: !node.is_ready,
                down: down_at.is_some_and(|time| time <= now),
                ..MachineReport::new(name.as_str(), profile.clone())
            });
        }
        let before = self.reported.replace((reports.clone(), now));
        before.is_none_or(|(before, _)| before != reports).then_some(reports)
    }
}

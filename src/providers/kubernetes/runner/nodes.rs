//! The nodes and the pods on them, and when the engine should hear of them as machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::control::{AT_ONCE, earliest};
use crate::manifests::allocation::Site;
use crate::manifests::allocation::node::{Footprint, Node};
use crate::manifests::object::Object;
use crate::model::{Profile, Timestamp};
use crate::ports::MachineReport;

#[derive(Default)]
pub(super) struct Nodes {
    grace: Duration,
    /// How long changes of pods are gathered after a report. Those of nodes do not wait.
    coalesce: Duration,
    known: BTreeMap<String, Known>,
    /// By node, and then by UID.
    tenants: BTreeMap<String, BTreeMap<String, Tenant>>,
    /// What the engine was last told, by name, and when.
    told: Option<(Vec<MachineReport>, Timestamp)>,
    due: Option<Timestamp>,
}

struct Known {
    node: Node,
    unready_since: Option<Timestamp>,
    /// Less what others' pods take. It is worked out again when those change.
    profile: Option<Arc<Profile>>,
}

#[derive(PartialEq)]
enum Tenant {
    /// The engine does its own accounts for it.
    Ours {
        is_leaving: bool,
    },
    Theirs(Footprint),
}

impl Nodes {
    pub(super) fn new(grace: Duration, coalesce: Duration) -> Self {
        Self { grace, coalesce, due: Some(AT_ONCE), ..Self::default() }
    }

    pub(super) fn put(&mut self, object: &Value, site: &Site, now: Timestamp) {
        let (node, old) = (Node::read(object, site), self.known.get(object.name()));
        if old.is_none_or(|old| old.node != node) {
            let unready_since =
                (!node.is_ready).then(|| old.and_then(|old| old.unready_since).unwrap_or(now));
            self.known.insert(object.name().into(), Known { node, unready_since, profile: None });
            self.due = Some(AT_ONCE);
        }
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        self.known.retain(|name, _| stays(name));
        self.due = Some(AT_ONCE);
    }

    pub(super) fn put_pod(&mut self, pod: &Value, site: &Site) {
        let Some((node, footprint)) = Footprint::of(pod) else { return self.remove_pod(pod) };
        let tenant = if site.owns_pod(pod) {
            Tenant::Ours { is_leaving: pod.is_deleting() }
        } else {
            Tenant::Theirs(footprint)
        };
        let tenants = self.tenants.entry(node.into()).or_default();
        if tenants.get(pod.uid()) != Some(&tenant) {
            tenants.insert(pod.uid().into(), tenant);
            self.touch(node);
        }
    }

    pub(super) fn remove_pod(&mut self, pod: &Value) {
        let node = pod["spec"]["nodeName"].text();
        let Some(tenants) = self.tenants.get_mut(node) else { return };
        let was_there = tenants.remove(pod.uid()).is_some();
        if tenants.is_empty() {
            self.tenants.remove(node);
        }
        if was_there {
            self.touch(node);
        }
    }

    pub(super) fn forget_pods(&mut self) {
        for node in std::mem::take(&mut self.tenants).keys() {
            self.touch(node);
        }
    }

    fn touch(&mut self, node: &str) {
        let Some(known) = self.known.get_mut(node) else { return };
        known.profile = None;
        let soonest = self.told.as_ref().map_or(AT_ONCE, |(_, time)| *time + self.coalesce);
        self.due = earliest([self.due, Some(soonest)]);
    }

    /// Whether the engine has been told to place nothing more on the node.
    pub(super) fn is_closed(&self, node: &str) -> bool {
        let told = self.told.as_ref().map_or(&[][..], |(told, _)| told);
        told.binary_search_by(|it| it.machine.as_str().cmp(node)).is_ok_and(|at| told[at].closed)
    }

    /// Whether what its pods last said may be out of date.
    pub(super) fn is_unready(&self, node: &str) -> bool {
        self.known.get(node).is_some_and(|known| !known.node.is_ready)
    }

    /// Whether a pod of ours is on its way out of the node, and will leave room.
    pub(super) fn is_clearing(&self, node: &str) -> bool {
        self.tenants
            .get(node)
            .is_some_and(|all| all.values().any(|it| *it == Tenant::Ours { is_leaving: true }))
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.due
    }

    /// All the machines, if it is time and they have changed.
    pub(super) fn news(&mut self, now: Timestamp) -> Option<Vec<MachineReport>> {
        self.due.take_if(|due| *due <= now)?;
        let mut reports = Vec::new();
        for (name, Known { node, unready_since, profile }) in &mut self.known {
            let tenants = self.tenants.get(name);
            let profile = profile.get_or_insert_with(|| {
                let mut profile = node.profile.clone();
                for tenant in tenants.into_iter().flat_map(BTreeMap::values) {
                    let Tenant::Theirs(footprint) = tenant else { continue };
                    profile.reserved = profile.reserved.plus(footprint.takes);
                    profile.reserved_ports.extend(&footprint.ports);
                }
                profile.into()
            });
            let down_at = unready_since.map(|since| since + self.grace);
            self.due = earliest([self.due, down_at.filter(|time| *time > now)]);
            reports.push(MachineReport {
                closed: node.is_barred
                    || !node.is_ready
                    || tenants.map_or(0, BTreeMap::len) >= node.most_pods,
                late: !node.is_ready,
                down: down_at.is_some_and(|time| time <= now),
                ..MachineReport::new(name.as_str(), profile.clone())
            });
        }
        let before = self.told.replace((reports.clone(), now));
        before.is_none_or(|(before, _)| before != reports).then_some(reports)
    }
}

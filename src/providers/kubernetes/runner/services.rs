//! Which Services the fleet's pods call for, and which the cluster has.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::tracker::Action;
use crate::control::{AT_ONCE, Timers};
use crate::manifests::allocation::Scope;
use crate::manifests::allocation::service::{is_in_step, is_member, offers};
use crate::manifests::object::Object;
use crate::model::Timestamp;

/// How long a Service outlives its last pod, so that it keeps its address while that is replaced.
pub(super) const LINGER: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Services {
    live: BTreeMap<String, Value>,
    /// For each Service, how many pods offer which port, and whether they have joined.
    wanted: BTreeMap<String, BTreeMap<(u16, bool), usize>>,
    /// Since when each live Service has had no pod.
    idle_since: BTreeMap<String, Timestamp>,
    pub(super) due: Timers<String>,
}

impl Services {
    pub(super) fn put(&mut self, service: Value, scope: &Scope) {
        let name = service.name().to_owned();
        self.due.set(name.clone(), AT_ONCE);
        if scope.owns_service(&service) {
            self.live.insert(name, service);
        } else {
            self.live.remove(&name);
        }
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        for (name, _) in self.live.extract_if(.., |name, _| !stays(name)) {
            self.due.set(name, AT_ONCE);
        }
    }

    /// One of our pods has changed.
    pub(super) fn move_pod(&mut self, before: Option<&Value>, after: Option<&Value>) {
        for (pod, is_there) in [(before, false), (after, true)] {
            let Some(pod) = pod.filter(|pod| !pod.is_deleting()) else { continue };
            for (service, port) in offers(pod) {
                let pods = self.wanted.entry(service.clone()).or_default();
                let count = pods.entry((port, is_member(pod, &service))).or_default();
                *count = if is_there { *count + 1 } else { *count - 1 };
                pods.retain(|_, count| *count > 0);
                if pods.is_empty() {
                    self.wanted.remove(&service);
                }
                self.due.set(service, AT_ONCE);
            }
        }
    }

    /// Those that the cluster has and no pod calls for.
    pub(super) fn idle(&self) -> impl Iterator<Item = &Value> {
        self.live.iter().filter(|(name, _)| !self.wanted.contains_key(*name)).map(|(_, service)| service)
    }

    pub(super) fn reconcile(&mut self, name: &str, scope: &Scope, now: Timestamp) -> Option<Action> {
        let (live, idle_since) = (self.live.get(name), self.idle_since.remove(name));
        let Some(pods) = self.wanted.get(name) else {
            let (live, since) = (live?, idle_since.unwrap_or(now));
            self.idle_since.insert(name.into(), since);
            self.due.set(name.into(), Some(since + LINGER).filter(|end| *end > now));
            return (since + LINGER <= now).then(|| Action::Withdraw(live.clone()));
        };
        let wanted = scope.service(name, &pods.keys().map(|(port, _)| *port).collect());
        let is_needed = match live {
            Some(live) => !is_in_step(live, &wanted),
            None => pods.keys().any(|(_, has_joined)| *has_joined),
        };
        is_needed.then_some(Action::Publish(wanted))
    }
}

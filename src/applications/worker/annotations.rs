//! Which of an application's pods are to be marked with their units.
//!
//! A stateful pod's replacement has the same id. If it comes before the mark was reported, no report
//! tells the two apart, so a mark that is not seen is made again. That happens only a few times,
//! because a cluster need not report marks at all.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Timestamp;

/// How many pods one call marks.
const PODS_PER_CALL: usize = 32;
/// How long a mark may take to be reported, and how often it is made again.
const REPEAT_AFTER: Duration = Duration::from_secs(60);
const REPEATS: u32 = 3;

#[derive(Default)]
pub(super) struct PodAnnotations {
    /// The pods whose marks no report has shown, each with its unit and the repeats that it has left.
    unseen: BTreeMap<String, (String, u32)>,
    /// Those of them that wait for a call, and those of the call in flight.
    owed: BTreeMap<String, String>,
    in_flight: Vec<(String, String)>,
    repeat_at: Option<Timestamp>,
}

impl PodAnnotations {
    /// The pod is new or has changed, and does not say that it is `unit`.
    pub(super) fn want(&mut self, pod: &str, unit: String) {
        self.owed.insert(pod.into(), unit.clone());
        self.unseen.insert(pod.into(), (unit, REPEATS));
    }

    /// Forgets the pods that have gone or show their marks.
    pub(super) fn retain(&mut self, lacks_mark: impl Fn(&str) -> bool) {
        self.unseen.retain(|pod, _| lacks_mark(pod));
        self.owed.retain(|pod, _| lacks_mark(pod));
        if self.unseen.is_empty() {
            self.repeat_at = None;
        }
    }

    /// The watch was broken, so any pod may have been replaced since its last mark.
    pub(super) fn repeat_unseen(&mut self) {
        self.owed.extend(self.unseen.iter().map(|(pod, (unit, _))| (pod.clone(), unit.clone())));
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.repeat_at
    }

    pub(super) fn are_due(&mut self, now: Timestamp) -> bool {
        if self.repeat_at.take_if(|time| *time <= now).is_some() {
            for (pod, (unit, repeats)) in self.unseen.iter_mut().filter(|(_, (_, repeats))| *repeats > 0) {
                *repeats -= 1;
                self.owed.insert(pod.clone(), unit.clone());
            }
        }
        !self.owed.is_empty()
    }

    /// The pods of the next call, each with its unit.
    pub(super) fn begin(&mut self) -> Vec<(String, String)> {
        self.in_flight = std::iter::from_fn(|| self.owed.pop_first()).take(PODS_PER_CALL).collect();
        self.in_flight.clone()
    }

    pub(super) fn succeeded(&mut self, now: Timestamp) {
        self.in_flight.clear();
        self.repeat_at = self.unseen.values().any(|(_, repeats)| *repeats > 0).then(|| now + REPEAT_AFTER);
    }

    pub(super) fn failed(&mut self) {
        for (pod, unit) in self.in_flight.drain(..).filter(|(pod, _)| self.unseen.contains_key(pod)) {
            self.owed.entry(pod).or_insert(unit);
        }
    }
}

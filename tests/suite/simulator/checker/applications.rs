//! Applications: units stand for pods, and the cluster ends up with what the host asked for.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::Life;
use fleetcore::application::Application;

use super::Checker;
use super::rest::{Verdict, none};
use crate::simulator::cluster::{Kube, Objects};

impl Checker {
    pub(super) fn check_units(&mut self) {
        for (was, it) in self.state.units.written() {
            let owner = self.state.applications.get(&it.application);
            let owner = owner.unwrap_or_else(|| panic!("unit {} has no application", it.name));
            let is_new = self.units.insert((owner.incarnation, it.name.clone()));
            assert!(is_new || was.is_some(), "the name of unit {} is given twice", it.name);
            let others = self.state.units.values().filter(|other| other.name != it.name);
            let mut others = others.filter(|other| other.application == it.application);
            let is_shared =
                !it.provider_id.is_empty() && others.any(|other| other.provider_id == it.provider_id);
            assert!(!is_shared, "two units stand for the pod {}", it.provider_id);
        }
    }

    pub(super) fn check_deletion(&self, name: &str, incarnation: Option<u64>) {
        let is_live = self.state.applications.get(name).is_some_and(|it| Some(it.incarnation) == incarnation);
        assert!(!is_live, "the workload of application {name} is deleted while it exists");
        assert!(
            name != Kube::ORPHAN || self.may_be_complete,
            "a stray is deleted before the store is complete"
        );
    }

    pub(super) fn applications_rest(&self, kube: &Kube) -> Verdict {
        let leaked = kube.applications.keys().filter(|name| !self.state.applications.contains_key(*name));
        none(leaked.map(|name| format!("the objects of application {name} are leaked")))?;
        let nothing = Objects::default();
        none(self.state.applications.values().filter_map(|it| {
            let objects = kube.applications.get(&it.name).unwrap_or(&nothing);
            self.difference(it, objects).map(|what| format!("{what}: {objects:?} for {it:?}"))
        }))
    }

    fn difference(&self, it: &Application, objects: &Objects) -> Option<&'static str> {
        let units = self.state.units.values().filter(|unit| unit.application == it.name);
        let units: BTreeSet<_> =
            units.map(|unit| (unit.provider_id.clone(), unit.name.clone(), unit.life)).collect();
        let pods: &BTreeMap<String, String> = &objects.pods;
        let marks = pods.iter().map(|(pod, unit)| (pod.clone(), unit.clone(), Life::Alive));
        let Some(workload) = &objects.workload else {
            return (it.scale > 0 || !units.is_empty()).then_some("there is no workload");
        };
        let is_outdated =
            it.scale > 0 && self.promised_spec(&it.name).is_some_and(|spec| *spec != workload.spec);
        let differences = [
            ("the workload is another application's", workload.incarnation != it.incarnation),
            ("the scale differs", workload.scale != it.scale),
            ("the spec differs", is_outdated),
            ("the route differs", objects.is_exposed != it.exposed),
            ("units and pods differ", units != marks.collect()),
        ];
        differences.into_iter().find_map(|(what, differs)| differs.then_some(what))
    }
}

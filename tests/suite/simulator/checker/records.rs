//! What may never happen to a record from one turn to the next.

use std::collections::BTreeSet;

use fleetcore::{DesiredStatus, Life};

use super::Checker;
use super::disconnects::is_unknown;
use crate::simulator::cloud::CATALOG_OUTAGE;
use crate::simulator::history::{allocation, deployment};
use crate::simulator::run::host_of;
use crate::simulator::steps::is_in_error;

impl Checker {
    pub(super) fn check_records(&self) {
        self.check_allocations();
        self.check_deployments();
        self.check_machines();
        for (was, it) in self.state.evaluations.written() {
            let ended = was.filter(|was| !was.status.is_open());
            assert!(ended.is_none_or(|was| was.status == it.status), "an ended evaluation changed: {it:?}");
        }
        for (was, it) in self.state.jobs.written() {
            let was = was.filter(|was| was.create_index == it.create_index);
            assert!(was.is_none_or(|was| was.version <= it.version), "job {} went back a version", it.id);
        }
    }

    fn check_allocations(&self) {
        for (was, it) in self.state.allocations.written() {
            let Some(was) = was else {
                assert!(it.id > self.newest_allocation, "an id is given twice: {}", allocation(it));
                continue;
            };
            let is_final = !was.status.is_terminal() || was.status == it.status;
            assert!(is_final, "a terminal status changed from {}: {}", was.status, allocation(it));
            let is_final = was.desired == DesiredStatus::Run || was.desired == it.desired;
            assert!(is_final, "a stop was taken back: {}", allocation(it));
            let ports = |it: &fleetcore::Allocation| Vec::from_iter(it.ports.iter().map(|port| port.value));
            let stays = (&was.machine, ports(was), &was.name, &was.devices)
                == (&it.machine, ports(it), &it.name, &it.devices);
            assert!(stays, "an allocation moved: {}", allocation(it));
            // One that comes back with its machine may take its place back.
            assert!(
                was.next.is_none() || was.next == it.next || is_unknown(was),
                "it was replaced twice: {}",
                allocation(it)
            );
        }
    }

    fn check_deployments(&self) {
        let mut rolling = BTreeSet::new();
        for it in self.state.deployments.values().filter(|it| it.status.is_active()) {
            assert!(rolling.insert(&it.job), "job {} has two active deployments", it.job);
        }
        for (was, it) in self.state.deployments.written() {
            let Some(was) = was else { continue };
            let is_final =
                was.status.is_active() || (was.status, &was.description) == (it.status, &it.description);
            assert!(is_final, "a deployment changed after {:?}: {}", was.description, deployment(it));
            for group in was.groups.iter().filter(|group| group.promoted) {
                let stays = it.group(&group.name).is_some_and(|group| group.promoted);
                assert!(stays, "a promotion was undone: {}", deployment(it));
            }
        }
    }

    fn check_machines(&self) {
        for (was, it) in self.state.machines.written() {
            if let Some(was) = was.filter(|was| was.create_index == it.create_index) {
                assert!(was.life <= it.life, "machine {} came back to life", it.id);
                let stays = host_of(was).is_none() || host_of(was) == host_of(it);
                assert!(stays, "machine {} records {:?} after {:?}", it.id, host_of(it), host_of(was));
            }
            let is_catalogs_fault =
                it.provisioning.as_ref().is_some_and(|it| it.message.contains(CATALOG_OUTAGE));
            assert!(!(is_in_error(it) && is_catalogs_fault), "machine {} gives up on the catalog", it.id);
            let Some(host) = host_of(it).filter(|_| it.life == Life::Alive) else { continue };
            let sharers = self.state.machines.values().filter(|other| host_of(other) == Some(host));
            assert!(sharers.count() == 1, "two machines record the instance {host}");
        }
    }
}

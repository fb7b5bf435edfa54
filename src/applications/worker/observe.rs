//! Stores what the cluster has seen of one application.

use std::collections::BTreeMap;

use super::state::{ApplicationState, Deletion};
use crate::applications::{reconcile, storage};
use crate::control::Turn;
use crate::model::application::{ApplicationSettings, DeploymentMode};
use crate::model::workload::{Observation, PodState, Status, StatusValue, WorkloadType};
use crate::model::{Life, Result};
use crate::store::{ApplicationKey, ApplicationRecord, Tx};

impl ApplicationState {
    /// Stores the waiting observation. During an ensure it keeps waiting: it may be from before.
    pub(super) fn store_observation(
        &mut self,
        turn: &mut Turn,
        settings: &ApplicationSettings,
        keeps_incarnations: bool,
    ) -> Result<()> {
        let Some(key) = self.key.filter(|_| !self.is_deleting() && !self.is_ensuring()) else {
            return Ok(());
        };
        let Some(mut observation) = self.observation.take() else { return Ok(()) };
        let record = &turn.store.applications[key];
        if observation.incarnation.is_some_and(|incarnation| incarnation != key.0) {
            // An earlier application of this name that the store does not know of, as after an import.
            if !record.has_resources && self.deletion == Deletion::None {
                self.deletion = Deletion::Owed;
            }
            return Ok(());
        }
        // A deletion from before a reopening is not remembered, but at scale 0 nothing is made.
        let wants_none = record.mode == DeploymentMode::Workload && record.wanted.scale == 0;
        let has_made_none = (self.deletion == Deletion::Done || wants_none) && !record.has_resources;
        if (keeps_incarnations || has_made_none)
            && observation.incarnation.is_none()
            && observation.workload_id.is_empty()
        {
            // Pods without a workload are about to be collected, and may be an earlier application's.
            observation.pods.clear();
        }
        let before = self.seen.take();
        if observation.workload_id.is_empty() && before.as_ref().is_some_and(|it| !it.workload_id.is_empty())
        {
            self.forget_applied();
        }
        // While a change is on its way to the cluster, the scale there is no one's wish.
        let is_settled = record.mode != DeploymentMode::Workload || self.has_applied(&record.wanted);
        turn.budget = turn.budget.saturating_sub(observation.pods.len());
        turn.try_write(|tx| {
            store_statuses(tx, key, before.as_deref(), &observation)?;
            self.store_units(tx, settings, key, before.as_deref(), &observation)?;
            if is_settled {
                self.store_scale(tx, key, before.as_deref(), &observation);
            }
            Result::<()>::Ok(())
        })?;
        self.seen = Some(observation);
        Ok(())
    }

    fn store_units(
        &mut self,
        tx: &mut Tx,
        settings: &ApplicationSettings,
        key: ApplicationKey,
        before: Option<&Observation>,
        observation: &Observation,
    ) -> Result<()> {
        let name = &observation.application;
        let earlier = by_id(before.map_or(&[], |before| &before.pods));
        let units: BTreeMap<_, _> = tx.units_of(name).map(|unit| (&*unit.provider_id, unit)).collect();
        let known =
            |pod: &PodState| earlier.get(&*pod.provider_id).filter(|_| units.contains_key(&*pod.provider_id));
        let pods: Vec<_> =
            observation.pods.iter().map(|pod| without_repeats(pod, known(pod).copied())).collect();
        let changed: Vec<_> = observation.pods.iter().filter(|pod| known(pod) != Some(pod)).collect();

        let units = reconcile::update_units(tx, settings, key, &pods, observation.scale)?;
        let units: BTreeMap<_, _> =
            units.iter().map(|unit| &tx.units[*unit]).map(|it| (&*it.provider_id, it)).collect();
        let lacked = |pod: &PodState| Some(units.get(&*pod.provider_id)?.name()).filter(|it| *it != pod.unit);
        let present = by_id(&observation.pods);
        self.annotations.retain(|id| present.get(id).is_some_and(|pod| lacked(pod).is_some()));
        for pod in changed {
            if let Some(unit) = lacked(pod) {
                self.annotations.want(&pod.provider_id, unit);
            }
        }
        // No agent runs in these units, so a dying one has nothing left to do.
        let dying: Vec<_> = tx.units_of(name).filter(|it| it.life != Life::Alive).map(|it| it.id).collect();
        for unit in dying {
            storage::remove_unit(tx, unit);
        }
        Ok(())
    }

    /// Confirms the host's scale, or adopts one that was set in the cluster, as by an autoscaler.
    fn store_scale(
        &mut self,
        tx: &mut Tx,
        key: ApplicationKey,
        before: Option<&Observation>,
        observation: &Observation,
    ) {
        let wanted = &tx.applications[key].wanted;
        // Scale 0 applies no spec, and a daemon that has no nodes may need a new one to get some.
        let is_idle_daemon =
            wanted.shape.deployment.workload_type == Some(WorkloadType::Daemon) && wanted.scale > 0;
        let Some(scale) = observation.scale.filter(|scale| *scale > 0 || !is_idle_daemon) else { return };
        let was_stopped = wanted.scale == 0;
        tx.update(key, |record: &mut ApplicationRecord| {
            if record.workload_id != observation.workload_id {
                (record.workload_id, record.generation) = (observation.workload_id.clone(), 0);
            }
        });
        let is_rewritten = before.is_some_and(|before| before.generation < observation.generation);
        match reconcile::accept_scale(tx, key, scale.into(), observation.generation) {
            // Writing the scale back would fight whoever set it. At 0, though, the spec was not applied.
            Ok(()) if !was_stopped => {
                if let Some(attempted) = &mut self.attempted {
                    attempted.scale = scale;
                }
            }
            // Someone overwrote the host's scale before it was ever seen.
            Err(_) if is_rewritten && tx.applications[key].scale_protected => self.attempted = None,
            _ => {}
        }
    }
}

fn by_id(pods: &[PodState]) -> BTreeMap<&str, &PodState> {
    pods.iter().map(|pod| (&*pod.provider_id, pod)).collect()
}

/// Leaves out what is stored already, so that it keeps its time and gives no event.
fn without_repeats(pod: &PodState, before: Option<&PodState>) -> PodState {
    let mut pod = pod.clone();
    if before.is_some_and(|before| before.status == pod.status) {
        pod.status = Status::default();
    }
    if before.is_some_and(|before| before.filesystems == pod.filesystems) {
        pod.filesystems.clear();
    }
    pod
}

/// The workload and the operator share one status, and the last to change has it.
fn store_statuses(
    tx: &mut Tx,
    key: ApplicationKey,
    before: Option<&Observation>,
    observation: &Observation,
) -> Result<()> {
    if let Some(service) = observation.service.as_ref().filter(|service| !service.provider_id.is_empty()) {
        // An observation is whole, so a service that has no address now keeps no earlier one.
        tx.update(key, |record: &mut ApplicationRecord| record.service = Some(service.clone()));
    }
    if observation.status.value != StatusValue::Unknown
        && before.is_none_or(|before| before.status != observation.status)
    {
        reconcile::set_status(tx, key, &observation.status)?;
    }
    let has_changed = before.and_then(|before| before.operator.as_ref()) != observation.operator.as_ref();
    if has_changed && tx.applications[key].mode == DeploymentMode::Workload {
        let gone = Status::new(StatusValue::Terminated, "");
        reconcile::set_status(tx, key, observation.operator.as_ref().unwrap_or(&gone))?;
    }
    Ok(())
}

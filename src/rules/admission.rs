//! Adding a machine that is to be provisioned, and giving one its instance.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    ConstraintRules, Correction, Error, Instance, InstanceStatus, Life, MachineConstraints, MachineSpec,
    Readiness, Result, Timestamp, labels,
};
use crate::store::{ListingState, MachineKey, MachineRecord, Mark, OpenLaunch, Provision, Stage, Store, Tx};

/// What a new machine is checked against and completed from. The provisioner and the pools share it.
#[derive(Clone)]
pub(crate) struct Admission {
    /// The broker's.
    pub rules: ConstraintRules,
    /// The fleet's, which a machine's own override.
    pub constraints: MachineConstraints,
    pub launch_deadline: Duration,
    /// Defaults to start from. The machines share the profile until they have their own.
    pub blank: (MachineRecord, Provision),
}

impl Admission {
    /// These constraints, with the fleet's and the broker's fallbacks.
    pub(crate) fn with_fallbacks(&self, own: &MachineConstraints) -> Result<MachineConstraints> {
        self.rules.merge(&self.rules.merge(own, &self.constraints)?, &self.rules.defaults)
    }

    pub(crate) fn add(&self, tx: &mut Tx, mut spec: MachineSpec) -> Result<()> {
        spec.id.check()?;
        spec.validate()?;
        labels::check(&spec.labels)?;
        let (name, labels) = (spec.id.clone(), std::mem::take(&mut spec.labels));
        if let Some(other) = tx.find_machine(&name) {
            let cause = match other.life {
                _ if other.stamps.created == tx.index() => "is given twice",
                Life::Alive => "exists already",
                _ => "exists already, and is being removed",
            };
            return Err(Error::Conflict(format!("machine {name} {cause}")));
        }
        if let Some(other) = tx.token_holder(&spec.token) {
            return Err(Error::Conflict(format!("machine {} has the token {:?}", other.name, spec.token)));
        }
        let mut instance = spec.instance.take();
        if let Some(instance) = &mut instance {
            check_free(tx, instance)?;
            instance.profile.as_ref().map_or(Ok(()), |profile| profile.check(&name))?;
            tx.unmark(Mark::Kept, &instance.id);
            if instance.zone.is_empty() {
                instance.zone.clone_from(&spec.zone);
            }
        }
        let provision = self.new_provision(spec, tx.now);
        let provision = provision.map_err(|error| Error::Invalid(format!("machine {name}: {error}")))?;
        tx.insert(|id| {
            let mut machine = MachineRecord {
                id,
                name,
                labels,
                provision: Some(Box::new(provision)),
                ..self.blank.0.clone()
            };
            if let Some(instance) = instance {
                attach(&mut machine, instance, None);
            }
            machine
        });
        Ok(())
    }

    /// Changes what a machine asks for, while nothing can have come of that. An error of its stays.
    pub(crate) fn correct(
        &self,
        tx: &mut Tx,
        key: MachineKey,
        it: &Provision,
        correction: Correction,
    ) -> Result<()> {
        let (name, mut spec) = (&it.spec.id, MachineSpec::clone(&it.spec));
        spec.constraints = correction.constraints.unwrap_or(spec.constraints);
        spec.groups = correction.groups.unwrap_or(spec.groups);
        spec.validate()?;
        let new = self
            .new_provision(spec, tx.now)
            .map_err(|error| Error::Invalid(format!("machine {name}: {error}")))?;
        let obstacle = match it.stage {
            _ if new.spec == it.spec => return Ok(()),
            _ if it.member.is_some() => "belongs to a pool",
            Stage::Recorded(_) => "has its instance",
            _ if it.open_launch.is_some() => "has a launch under way or in doubt",
            _ => {
                tx.update_provision(key, |it| {
                    if it.constraints != new.constraints {
                        (it.prepared, it.failed) = Default::default();
                    }
                    (it.spec, it.constraints, it.unsupported) = (new.spec, new.constraints, new.unsupported);
                });
                return Ok(());
            }
        };
        Err(Error::Conflict(format!("machine {name} {obstacle}, and cannot be corrected")))
    }

    fn new_provision(&self, mut spec: MachineSpec, now: Timestamp) -> Result<Provision> {
        let rules = &self.rules;
        let own = rules.merge(&spec.constraints, &self.constraints)?;
        let takes_defaults = !spec.controller && spec.instance_types.is_empty();
        let none = MachineConstraints::default();
        let mut provision = Provision {
            constraints: rules.merge(&own, if takes_defaults { &rules.defaults } else { &none })?,
            unsupported: rules.validate(&own)?,
            given_credentials: spec.credentials.is_some(),
            credentials: spec.credentials.take(),
            ..self.blank.1.clone()
        };
        if spec.in_flight {
            provision.stage = Stage::Pending(now + self.launch_deadline);
            provision.open_launch = Some(OpenLaunch {
                token: spec.token.clone(),
                zone: spec.zone.clone(),
                ..OpenLaunch::default()
            });
        }
        spec.groups.sort_unstable();
        spec.groups.dedup();
        Ok(Provision { spec: Arc::new(spec), ..provision })
    }
}

/// Refuses an instance that is not, or no longer, this fleet's to stop or to give to a machine.
pub(crate) fn check_free(store: &Store, instance: &Instance) -> Result<()> {
    let id = &instance.id;
    if id.is_empty() || id.contains(char::is_control) {
        return Err(Error::Invalid(format!("{id:?} is not an instance id")));
    }
    if let Some(other) = store.claimant(id) {
        return Err(Error::Conflict(format!("instance {id:?} belongs to machine {}", other.name)));
    }
    if store.is_marked_to_stop(id) {
        return Err(Error::Conflict(format!("instance {id:?} is being stopped")));
    }
    Ok(())
}

/// Gives the machine its instance, and makes it ready if that has a profile.
pub(crate) fn attach(machine: &mut MachineRecord, mut instance: Instance, expected_from: Option<Timestamp>) {
    let Some(provision) = &mut machine.provision else { return };
    if let Some(profile) = instance.profile.take()
        && machine.readiness == Readiness::Pending
        && machine.life == Life::Alive
    {
        (machine.profile, machine.readiness) = (Arc::new(profile), Readiness::Ready);
    }
    instance.tags.clear();
    provision.instance = Some(Arc::new(instance));
    provision.stage = Stage::Recorded(ListingState {
        status: InstanceStatus::Running,
        expected_from,
        taken_over: expected_from.is_none(),
        readiness_before: Readiness::Pending,
    });
    (provision.prepared, provision.retries_spent) = (None, 0);
    provision.failed.clear();
    provision.message.clear();
}

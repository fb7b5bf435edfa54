//! A machine's record.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::provision::{ListingState, Stage};
use crate::model::id::serial;
use crate::model::{
    EventKind, InstanceStatus, Life, Machine, MachineId, Profile, Readiness, Removed, Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::Indexes;
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Doubt, Observer, Provision, Stamps, Store, Tx};

serial!(
    /// One life of a machine: an id that is added again gets a new key. Zero names no machine.
    pub(crate) MachineKey
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct MachineRecord {
    pub id: MachineKey,
    pub name: MachineId,
    pub life: Life,
    pub readiness: Readiness,
    #[serde(skip_serializing_if = "is_default")]
    pub ineligible: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub drain: Option<Drain>,
    pub profile: Arc<Profile>,
    /// It is one of the runner's own machines.
    #[serde(skip_serializing_if = "is_default")]
    pub of_runner: bool,
    /// The runner keeps new allocations off it.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// The observers that have not heard of it.
    #[serde(skip_serializing_if = "is_default")]
    pub doubts: BTreeMap<Observer, Doubt>,
    /// Until when allocations whose records are gone may still be stopping on it.
    #[serde(skip_serializing_if = "is_default")]
    pub stopping_until: Option<Timestamp>,
    /// When it last came back up with lost allocations, which could not be told to stop before.
    #[serde(skip_serializing_if = "is_default")]
    pub returned_at: Option<Timestamp>,
    /// It is down, and has allocations that are waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub disconnected: bool,
    /// The provisioner's part; none if the host registered the machine itself.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "super::password::read_hashed")]
    pub provision: Option<Box<Provision>>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Drain {
    pub deadline: Option<Timestamp>,
}

impl MachineRecord {
    /// Whether it takes new allocations.
    pub(crate) fn is_schedulable(&self) -> bool {
        self.life == Life::Alive
            && self.readiness == Readiness::Ready
            && !self.ineligible
            && !self.closed
            && self.drain.is_none()
            && !self.is_held()
            && !self.is_suspected()
    }

    /// Takes its agent's word. While its instance does not run it stays down, and the word waits.
    pub(crate) fn set_readiness(&mut self, readiness: Readiness) {
        match self.provision.as_mut().map(|it| &mut it.stage) {
            Some(Stage::Recorded(seen)) if seen.status != InstanceStatus::Running => {
                seen.readiness_before = readiness;
            }
            _ => self.readiness = readiness,
        }
    }

    /// Its readiness as hosts see it.
    pub(crate) fn shown_readiness(&self) -> Readiness {
        match self.readiness {
            _ if self.is_suspected() => Readiness::Suspected,
            Readiness::Down if self.disconnected => Readiness::Disconnected,
            readiness => readiness,
        }
    }

    /// What listings have shown of its instance, once it has one.
    pub(crate) fn listing_state(&self) -> Option<ListingState> {
        match self.provision.as_ref()?.stage {
            Stage::Recorded(state) => Some(state),
            _ => None,
        }
    }

    /// Stores what is known of its instance. One that does not run takes it down.
    pub(crate) fn set_instance_status(&mut self, status: InstanceStatus) {
        let Some(Provision { stage: Stage::Recorded(seen), instance: Some(instance), message, .. }) =
            self.provision.as_deref_mut()
        else {
            return;
        };
        match (std::mem::replace(&mut seen.status, status), status) {
            (before, after) if before == after => return,
            (InstanceStatus::Running, _) => {
                seen.readiness_before = std::mem::replace(&mut self.readiness, Readiness::Down);
            }
            (_, InstanceStatus::Running) if self.readiness == Readiness::Down => {
                self.readiness = seen.readiness_before;
            }
            _ => {}
        }
        *message = match status {
            InstanceStatus::Running => String::new(),
            _ => format!("instance {:?} is {status}", instance.id),
        };
    }

    /// What it offers to new allocations.
    pub(crate) fn offer(&self) -> Option<&Arc<Profile>> {
        self.is_schedulable().then_some(&self.profile)
    }

    /// Whether the allocations on it are lost, or disconnected.
    pub(crate) fn is_down(&self) -> bool {
        self.life != Life::Alive || self.readiness == Readiness::Down
    }
}

impl Independent for MachineRecord {}

impl Behaviour for MachineRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        match (before, after) {
            (None, Some(machine)) => drop(indexes.machine_keys.insert(machine.name.clone(), machine.id)),
            (Some(machine), None) => drop(indexes.machine_keys.remove(&machine.name)),
            _ => {}
        }
        indexes.provisions.move_machine(before, after);
        indexes.silences.move_machine(before, after);
        let Some(key) = after.or(before).map(|machine| machine.id) else { return };
        let is_suspected = after.is_some_and(Self::is_suspected);
        if before.is_some_and(Self::is_suspected) != is_suspected {
            indexes.count_as_suspected(key, is_suspected);
        }
        if before.and_then(Self::offer) != after.and_then(Self::offer) {
            indexes.offer_log.push(key);
        }
        if before.map(|it| &it.profile) != after.map(|it| &it.profile) {
            indexes.machine_log.push(key);
        }
    }

    fn keep_invariants(&mut self, before: Option<&Self>, tx: &Tx) {
        if before.is_some_and(Self::is_down) && !self.is_down() && !tx.load(self.id).lost.is_empty() {
            self.returned_at = Some(tx.now);
        }
        self.settle_doubts();
        let is_taken_over = self.ineligible || self.closed || self.is_down();
        if let Some(provision) = &mut self.provision {
            provision.hash_password();
            provision.describe_in(&mut self.profile);
            if let Some(member) = &mut provision.member {
                member.leaving &= self.ineligible;
                member.vacating.take_if(|_| is_taken_over);
                member.describe_in(tx, &mut self.profile);
            }
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        self.name.check().and(self.profile.check(&self.name)).map_err(|error| error.to_string())?;
        audit.unique("machine id", &self.name)?;
        let mut settled = self.clone();
        settled.settle_doubts();
        let holds_in_vain = self.doubts.values().any(|it| it.held && !it.silence.is_open());
        let is_only_shown = matches!(self.readiness, Readiness::Suspected | Readiness::Disconnected);
        require(
            settled.doubts == self.doubts && !holds_in_vain && !is_only_shown,
            "its readiness and its doubts disagree",
        )?;
        let Some(provision) = &self.provision else {
            return require(self.life == Life::Alive, "only a provisioned machine can be on its way out");
        };
        provision.audit(audit)
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Machine(store.show_machine(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Machine(self.name.clone()))
    }
}

impl Store {
    pub(crate) fn show_machine(&self, it: &MachineRecord) -> Machine {
        let load = self.load(it.id);
        Machine {
            id: it.name.clone(),
            life: it.life,
            readiness: it.shown_readiness(),
            eligible: !it.ineligible && !it.closed && !it.is_held() && !it.is_suspected(),
            draining: it.drain.is_some(),
            drain_deadline: it.drain.and_then(|drain| drain.deadline),
            profile: it.profile.clone(),
            used: load.used,
            labels: it.labels.clone(),
            allocations: load.live.len() as u32,
            provisioning: it.provision.as_ref().map(|provision| Box::new(provision.show(it))),
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }
}

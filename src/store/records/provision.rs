//! What the provisioner stores: its part of a machine's record, and marks on instances that no
//! machine claims.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::id::serial;
use crate::model::{
    Agent, ConstraintKey, Credentials, Image, Instance, InstanceStatus, InstanceType, MachineConstraints,
    MachineSpec, MachineStatus, ModificationStatus, Profile, Provisioning, Readiness, SpaceSubnets,
    Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::Indexes;
use crate::store::schema::{Behaviour, Independent};
use crate::store::{MachineRecord, Member, Observer, Silence, Stamps};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Provision {
    pub spec: Arc<MachineSpec>,
    /// The spec's constraints with their fallbacks.
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: MachineConstraints,
    #[serde(skip_serializing_if = "is_default")]
    pub unsupported: Vec<ConstraintKey>,
    pub stage: Stage,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub modification: ModificationStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub modification_message: String,
    /// The password in them is empty once it has been hashed.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials: Option<Credentials>,
    #[serde(skip_serializing_if = "is_default")]
    pub password_hash: String,
    /// Whether the host gave the credentials, so that they are never replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub given_credentials: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub prepared: Option<Arc<Prepared>>,
    /// The launch that may have made an instance.
    #[serde(skip_serializing_if = "is_default", rename = "flight")]
    pub open_launch: Option<OpenLaunch>,
    /// How often the broker was asked to start it. An outcome names the call that it answers.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub retries_spent: u32,
    /// How often in a row a lookup for its preparation has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_lookups: u32,
    /// The zones that failed since the last retry was spent, each for one offer or for all.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: Vec<(String, Option<usize>)>,
    /// The token of the launch that made its instance.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded_token: String,
    /// Set once, together with [`Stage::Recorded`].
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<Arc<Instance>>,
    /// Its pool's part, if a pool added it.
    #[serde(skip_serializing_if = "is_default")]
    pub member: Option<Member>,
}

/// How far a machine is from having its instance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Its start has not begun.
    #[default]
    New,
    /// It is to be prepared, or launched if it is prepared, from this time on.
    Due(Timestamp),
    /// The broker was, or was about to be, asked to start it.
    Calling,
    /// The broker will complete its launch by this time.
    Pending(Timestamp),
    /// Its launch may have made an instance. A listing that begins after this time settles that.
    Unknown(Timestamp),
    /// It gave up, for good or until this time.
    Failed(Option<Timestamp>),
    Recorded(ListingState),
}

/// What listings have shown of a recorded instance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct ListingState {
    /// `Running`, `PoweredOff` or `Missing`.
    pub status: InstanceStatus,
    /// Listings that begin from this time on must show it. None until an instance that was taken
    /// over is first listed, because a broker may be blind to instances without the fleet's tag.
    pub expected_from: Option<Timestamp>,
    /// Whether it was taken over, so that it may lack the fleet's tag.
    pub taken_over: bool,
    /// The machine's readiness before its instance stopped running.
    pub readiness_before: Readiness,
}

/// What is worked out once for a start, and holds for its retries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Prepared {
    /// Random, and the start of each token.
    pub token_prefix: String,
    /// The only zones that it may be in, if there is such a limit.
    pub zones: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub subnets: Vec<SpaceSubnets>,
    /// Best first, and never empty.
    pub offers: Vec<Offer>,
}

/// One way to make the machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Offer {
    #[serde(skip_serializing_if = "is_default")]
    pub instance_type: Option<InstanceType>,
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<Agent>,
}

/// A launch, stored before the broker hears of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct OpenLaunch {
    pub token: String,
    pub zone: String,
    /// Its place among the prepared offers.
    pub offer: usize,
    /// Whether some call with this token was never answered for certain. Its instance may then
    /// appear at any later time.
    pub doubted: bool,
}

impl Provision {
    pub(super) fn audit(&self, audit: &mut Audit) -> Finding {
        self.instance.iter().try_for_each(|instance| audit.unique("instance", &instance.id))?;
        if !self.token().is_empty() {
            audit.unique("launch token", self.token())?;
        }
        require(
            matches!(self.stage, Stage::Recorded(_)) == self.instance.is_some(),
            "its stage and instance disagree",
        )?;
        require(
            self.member.as_ref().is_none_or(|it| audit.store.pools.get(it.pool).is_some()),
            "its pool is missing",
        )?;
        let in_flight = matches!(self.stage, Stage::Calling | Stage::Pending(_) | Stage::Unknown(_));
        require(!in_flight || self.open_launch.is_some(), "its launch is missing")?;
        let offers = self.prepared.as_ref().map(|prepared| prepared.offers.len());
        let offer = self.open_launch.as_ref().map_or(0, |open_launch| open_launch.offer);
        require(offers.is_none_or(|offers| offer < offers), "its launch has no such offer")?;
        require(self.calls.max(self.retries_spent) < u32::MAX / 2, "its counters are out of range")
    }

    /// The zone in which it counts; empty for none.
    pub(crate) fn zone(&self) -> &str {
        let launched = self.open_launch.as_ref().map(|open_launch| &open_launch.zone);
        self.instance.as_ref().map(|instance| &instance.zone).or(launched).map_or("", String::as_str)
    }

    /// The token that no other machine may have.
    pub(crate) fn token(&self) -> &str {
        self.open_launch.as_ref().map_or(&self.spec.token, |open_launch| &open_launch.token)
    }

    /// Tells the scheduler where and what the instance is, unless the profile does.
    pub(super) fn describe_in(&self, profile: &mut Arc<Profile>) {
        let Some(instance) = &self.instance else { return };
        for (name, value) in [("zone", &instance.zone), ("instance_type", &instance.instance_type)] {
            if !value.is_empty() && !profile.attributes.contains_key(name) {
                Arc::make_mut(profile).attributes.insert(name.into(), value.clone());
            }
        }
    }

    pub(crate) fn statuses(&self, machine: &MachineRecord) -> (MachineStatus, InstanceStatus) {
        match (self.stage, machine.readiness) {
            (Stage::New, _) => (MachineStatus::Pending, InstanceStatus::Pending),
            (Stage::Failed(_), _) => (MachineStatus::Error, InstanceStatus::ProvisioningError),
            (Stage::Recorded(seen), Readiness::Pending) => (MachineStatus::Pending, seen.status),
            (Stage::Recorded(seen), Readiness::Down) => (MachineStatus::Stopped, seen.status),
            (Stage::Recorded(seen), _) => (MachineStatus::Started, seen.status),
            _ => (MachineStatus::Pending, InstanceStatus::Allocating),
        }
    }

    pub(crate) fn show(&self, machine: &MachineRecord) -> Provisioning {
        let is_unlisted = machine.silence(Observer::Listings).is_some_and(|it| it != Silence::Late);
        let (status, instance_status) = self.statuses(machine);
        Provisioning {
            modification: self.modification,
            modification_message: self.modification_message.clone(),
            status,
            instance_status: if is_unlisted { InstanceStatus::Missing } else { instance_status },
            message: self.message.clone(),
            transient: matches!(self.stage, Stage::Failed(Some(_))),
            instance: self.instance.clone(),
            zone: self.zone().into(),
            token: self.open_launch.as_ref().map(|open_launch| open_launch.token.clone()).unwrap_or_default(),
            nonce: self.credentials.as_ref().map(|it| it.nonce.clone()).unwrap_or_default(),
            constraints: self.constraints.clone(),
            unsupported: self.unsupported.clone(),
            spec: self.spec.clone(),
        }
    }
}

serial!(pub(crate) MarkKey);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct MarkRecord {
    pub id: MarkKey,
    pub mark: Mark,
    /// An instance's id or a launch's token, as `mark` says.
    pub name: String,
    pub stamps: Stamps,
}

/// What is to become of an instance that no machine claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    /// The instance is never stopped.
    Kept,
    /// Whatever the token made is never stopped.
    KeptToken,
    /// Whatever the token made is stopped when it appears.
    StrayToken,
    /// One of our launches made the instance in vain, and it is to be stopped.
    Stray,
    /// A sweep chose the instance to be stopped.
    Swept,
    /// The host left the instance out of a confirmation, so no sweep stops it unasked.
    Withheld,
}

impl Independent for MarkRecord {}

impl Behaviour for MarkRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        audit.unique("mark", (self.mark, &self.name))
    }

    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.provisions.move_mark(before, after);
    }
}

#[cfg(test)]
mod tests {
    use super::Mark::*;

    #[test]
    fn the_stored_words_for_marks_stay() {
        assert_eq!(
            serde_json::to_string(&[Kept, KeptToken, StrayToken, Stray, Swept, Withheld]).unwrap(),
            r#"["kept","kept_token","stray_token","stray","swept","withheld"]"#
        );
    }
}

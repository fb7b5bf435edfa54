//! The calls that the provisioner wants made, and what comes of them.

use std::collections::BTreeMap;

use super::Preparation;
use crate::model::{Credentials, Instance, InstanceType, Launch, MachineConstraints, Timestamp, Zone};
use crate::ports::{BrokerError, Started};
use crate::store::{MachineKey, Prepared};

pub(crate) type Answer<T> = Result<T, BrokerError>;

#[derive(Debug)]
pub(crate) enum Effect {
    Zones,
    /// Asks for the zones of these instances.
    Locate(Vec<String>),
    Types,
    List {
        fleet: String,
        taken_over: Vec<String>,
        asked_at: Timestamp,
    },
    Prepare {
        machine: MachineKey,
        preparation: Box<Preparation>,
    },
    Start {
        machine: MachineKey,
        call: u32,
        launch: Box<Launch>,
    },
    Stop {
        number: u64,
        ids: Vec<String>,
    },
}

#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    Zones(Answer<Vec<Zone>>),
    Located(Answer<BTreeMap<String, String>>),
    Types(Answer<Vec<InstanceType>>),
    Listed {
        asked_at: Timestamp,
        result: Answer<Vec<Instance>>,
    },
    Prepared {
        machine: MachineKey,
        /// Those that it was prepared for.
        constraints: MachineConstraints,
        result: Result<(Prepared, Credentials), Unprepared>,
    },
    /// A message from a start that has not returned.
    Status {
        machine: MachineKey,
        call: u32,
        message: String,
    },
    Started {
        machine: MachineKey,
        call: u32,
        token: String,
        result: Answer<Started>,
    },
    Completed {
        token: String,
        result: Answer<Box<Instance>>,
    },
    Stopped {
        ids: Vec<String>,
        result: Answer<()>,
    },
}

/// Why a machine could not be prepared.
#[derive(Debug, Clone)]
pub(crate) enum Unprepared {
    /// The broker could not derive its zones.
    Broker(BrokerError),
    /// It may work later. The text is what it waits for and why, as in `the catalog's images: 503`.
    Failed(String),
    /// The machine asks for what there is not.
    Rejected(String),
}

impl Outcome {
    pub(crate) fn is_failure(&self) -> bool {
        matches!(
            self,
            Self::Zones(Err(_))
                | Self::Located(Err(_))
                | Self::Types(Err(_))
                | Self::Listed { result: Err(_), .. }
                | Self::Prepared { result: Err(_), .. }
                | Self::Started { result: Err(_), .. }
                | Self::Stopped { result: Err(_), .. }
        )
    }
}

impl Effect {
    /// The outcome of a call that did not return, for this reason.
    pub(crate) fn unanswered(&self, why: &str) -> Outcome {
        let error = BrokerError::Unknown(why.into());
        match self {
            Self::Zones => Outcome::Zones(Err(error)),
            Self::Locate(_) => Outcome::Located(Err(error)),
            Self::Types => Outcome::Types(Err(error)),
            Self::List { asked_at, .. } => Outcome::Listed { asked_at: *asked_at, result: Err(error) },
            Self::Prepare { machine, preparation } => {
                let error = Unprepared::Failed(format!("its zones, image and agent: {why}"));
                Outcome::Prepared {
                    machine: *machine,
                    constraints: preparation.draft.constraints.clone(),
                    result: Err(error),
                }
            }
            Self::Start { machine, call, launch } => Outcome::Started {
                machine: *machine,
                call: *call,
                token: launch.token.clone(),
                result: Err(error),
            },
            Self::Stop { ids, .. } => Outcome::Stopped { ids: ids.clone(), result: Err(error) },
        }
    }
}

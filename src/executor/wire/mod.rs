//! What an executor and an engine say to each other, as JSON.
//!
//! The executor sends a [`Message`], and gets an [`Answer`]. Each says all that the other side has not confirmed,
//! so any may be lost or repeated. Fields may be added without a new [`FORMAT`] if an older reader can do without
//! them. Nothing here has `Debug`, since answers hold secrets.

mod lenient;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::lenient::Lenient;
use crate::model::lookup::{Found, Lookup};
use crate::model::time::millis;
use crate::model::{
    Allocation, AllocationId, AssignedDevice, Assignment, Error, Job, LogRequest, MachineId, Port, Profile,
    Report, Result, Timestamp, bytes, is_default,
};

pub(crate) const FORMAT: u64 = 1;
pub(crate) const ATTRIBUTE: &str = Profile::EXECUTOR;
/// The longest that an engine holds a message for which it has no news.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// Each side takes the other for gone when it has heard nothing for a hold and this long.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u64,
    #[serde(flatten)]
    body: &'a T,
}

pub(crate) fn write(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, body }).expect("its maps have text for keys")
}

/// `what` names the bytes in an error, which quotes nothing of them.
pub(crate) fn read<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    let invalid = |why: String| Error::Invalid(format!("{what} {why}"));
    let value: Value =
        serde_json::from_slice(bytes).map_err(|_| invalid("is not JSON, or is cut short".into()))?;
    match value.get("format").and_then(Value::as_u64) {
        Some(FORMAT) => serde_path_to_error::deserialize(Lenient(value))
            .map_err(|error| invalid(format!("is malformed at {:?}", error.path().to_string()))),
        Some(other) => Err(invalid(format!("has format {other}, and this library reads format {FORMAT}"))),
        None => Err(invalid("names no format".into())),
    }
}

/// Names an allocation. Another store of the fleet may have given the same id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub id: AllocationId,
    pub created_at: Timestamp,
}

impl Key {
    pub(crate) fn of(allocation: &Allocation) -> Self {
        Self { id: allocation.id, created_at: allocation.created_at }
    }
}

/// Orders the answers that one executor gets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Epoch {
    /// The journal's epoch, or more if the executor had seen that or a higher one from another engine.
    pub term: u64,
    /// Random, and new whenever an engine begins to lead. A term belongs to the first engine that uses it.
    pub engine: String,
    /// Rises with each answer of that engine, in the order in which they read the store.
    pub number: u64,
}

/// One run of one executor.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    /// Random, and kept in the data folder.
    pub folder: String,
    /// How often that folder has been opened.
    pub opening: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Message {
    /// Empty until the executor has had an answer. So is the machine.
    pub fleet: String,
    pub machine: MachineId,
    pub session: Session,
    /// Rises with each status of the session, and apart from those with each question.
    pub number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// It travels without a status, so that a slow vault delays no heartbeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    /// The highest that it has accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
    /// That of the last [`Work`] of that engine which it took whole; zero for none.
    pub revision: u64,
    /// How long the engine may wait for news before it answers.
    #[serde(rename = "hold_ms", with = "millis")]
    pub hold: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Arc<Profile>>,
    /// The digests of the jobs that it has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    /// What it runs, and that work did not name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unlisted: Vec<Key>,
    /// The oldest of those that the engine has not called stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<NumberedReport>,
    /// The highest id of that engine's requests which it has taken.
    #[serde(skip_serializing_if = "is_default")]
    pub last_request: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub responses: Vec<Response>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NumberedReport {
    /// Rises within the session.
    pub number: u64,
    /// With the report's id, its allocation's [`Key`].
    pub created_at: Timestamp,
    pub report: Report,
}

/// What a task's templates lack.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Question {
    pub allocation: Key,
    pub task: String,
    pub running: bool,
    pub lookups: Vec<Lookup>,
}

/// Without orders or values, it only ends a status that a later one has overtaken, or whose engine no longer leads.
#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub fleet: String,
    pub machine: MachineId,
    /// With the number, the message that it answers.
    pub session: Session,
    pub number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orders: Option<Orders>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub epoch: Epoch,
    /// The longest that this engine holds a message.
    #[serde(rename = "hold_ms", with = "millis")]
    pub hold: Duration,
    /// The session's reports up to this number are in the journal.
    pub stored: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wants_profile: bool,
    /// Left out if the executor has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// All for which a caller waits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
}

/// All that the engine wants of the machine. What it does not name is left as it is, since the store may be
/// the one that is wrong.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Work {
    pub revision: u64,
    pub run: Vec<Placed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<Stop>,
    /// Those that the executor lacks, by digest. Each has only one of its groups.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, Arc<Job>>,
}

/// An assignment without what its machine has already.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placed {
    pub allocation: Key,
    /// A digest.
    pub job: String,
    pub name: String,
    pub index: u32,
    /// Changes when its templates may give another text.
    pub revision: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<AssignedDevice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<AllocationId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_restart: bool,
}

impl Placed {
    pub(crate) fn new(it: Allocation, job: String, revision: u64) -> Self {
        let allocation = Key::of(&it);
        let Allocation { name, index, ports, devices, previous, canary, may_restart, .. } = it;
        Self { allocation, job, name, index, revision, ports, devices, previous, canary, may_restart }
    }

    /// `job` has the allocation's group first.
    pub(crate) fn assignment(
        &self,
        job: &Arc<Job>,
        machine: &MachineId,
        profile: &Arc<Profile>,
    ) -> Assignment {
        let Self { allocation, name, index, ports, devices, previous, canary, may_restart, .. } =
            self.clone();
        let allocation = Allocation {
            id: allocation.id,
            created_at: allocation.created_at,
            job: job.job_id(),
            group: job.groups[0].name.clone(),
            machine: machine.clone(),
            address: profile.address.clone(),
            name,
            index,
            ports,
            devices,
            previous,
            canary,
            may_restart,
            ..Allocation::default()
        };
        Assignment { allocation, job: job.clone(), profile: profile.clone(), instance: None }
    }
}

/// The executor reports its end, also if it never had it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stop {
    pub allocation: Key,
    /// Its `desired_description`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// It is carried out once at most.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: u64,
    pub allocation: Key,
    pub action: Action,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Logs { request: LogRequest, has_run_and_ended: bool },
    Signal { task: String, signal: String },
    Restart { task: String },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Response {
    /// The request's.
    pub id: u64,
    #[serde(with = "bytes", skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<u8>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cursor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Values {
    pub found: Vec<(Lookup, Found)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub cause: String,
    /// Whether repeating cannot help.
    pub is_lasting: bool,
}

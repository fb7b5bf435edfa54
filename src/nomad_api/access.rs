//! Who may do what.

use sha2::{Digest, Sha256};

/// What a request wants to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Use the API at all, and learn who leads. Every request asks this first, without a subject.
    Connect,
    /// Read a job with its environment, and its deployments, allocations and evaluations.
    ReadJob,
    /// Submit, plan, revert, scale or stop a job, or steer its deployments. That lets the caller run programs, which
    /// can read every variable of the namespace.
    WriteJob,
    /// Dispatch a parameterized job, or launch a periodic one.
    DispatchJob,
    /// Stop, restart or signal one of a job's allocations.
    OperateJob,
    /// Read the output of a job's tasks.
    ReadLogs,
    /// Read a machine.
    ReadMachine,
    /// Cordon or drain a machine.
    WriteMachine,
    /// Read a service's instances.
    ReadService,
    /// Learn that a variable exists.
    ListVariable,
    /// Read a variable's values.
    ReadVariable,
    /// Set or remove a variable.
    WriteVariable,
}

impl Action {
    /// Its word, such as `read-job`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::ReadJob => "read-job",
            Self::WriteJob => "write-job",
            Self::DispatchJob => "dispatch-job",
            Self::OperateJob => "operate-job",
            Self::ReadLogs => "read-logs",
            Self::ReadMachine => "read-machine",
            Self::WriteMachine => "write-machine",
            Self::ReadService => "read-service",
            Self::ListVariable => "list-variable",
            Self::ReadVariable => "read-variable",
            Self::WriteVariable => "write-variable",
        }
    }
}

/// One question to an [`Authorizer`]. Its `Debug` leaves the token out.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Access<'a> {
    /// The request's `X-Nomad-Token`, or its bearer token; empty if it has none.
    pub token: &'a str,
    /// What it wants to do.
    pub action: Action,
    /// The subject's namespace; empty for a machine.
    pub namespace: &'a str,
    /// A job's or machine's id, a service's name or a variable's path.
    pub subject: &'a str,
}

impl std::fmt::Debug for Access<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?} in {:?}", self.action.as_str(), self.subject, self.namespace)
    }
}

/// Decides who may do what. It runs on the request's thread. A list asks it about each subject, and a stream asks
/// again as it goes, so it should answer quickly.
pub trait Authorizer: Send + Sync {
    /// Whether to allow it.
    fn allows(&self, access: &Access<'_>) -> bool;
}

impl<F: Fn(&Access<'_>) -> bool + Send + Sync> Authorizer for F {
    fn allows(&self, access: &Access<'_>) -> bool {
        self(access)
    }
}

/// The built-in [`Authorizer`]. The write token may do everything. The read token may change nothing, and sees neither
/// logs nor variables' values. The default has no token, and refuses every request.
#[derive(Clone, Default)]
pub struct Tokens {
    read: Option<[u8; 32]>,
    write: Option<[u8; 32]>,
}

/// Comparing digests takes no time that tells how much of a token was right.
fn digest(token: &str) -> Option<[u8; 32]> {
    (!token.is_empty()).then(|| Sha256::digest(token).into())
}

impl Tokens {
    /// An empty token is none.
    pub fn new(read: &str, write: &str) -> Self {
        Self { read: digest(read), write: digest(write) }
    }
}

impl Authorizer for Tokens {
    fn allows(&self, access: &Access<'_>) -> bool {
        use Action::{Connect, ListVariable, ReadJob, ReadMachine, ReadService};
        let only_reads =
            matches!(access.action, Connect | ReadJob | ReadMachine | ReadService | ListVariable);
        let given = digest(access.token);
        given.is_some() && (given == self.write || (given == self.read && only_reads))
    }
}

impl std::fmt::Debug for Tokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
    }
}

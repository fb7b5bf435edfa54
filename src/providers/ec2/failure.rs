//! Why a request failed, and what the provisioner should do about it.

use std::fmt;

use crate::ports::{BrokerError, PortError};

/// The codes with which credentials are refused. Some have other meanings too.
const BAD_CREDENTIALS: [&str; 7] = [
    "AuthFailure",
    "Blocked",
    "ExpiredToken",
    "InvalidClientTokenId",
    "MissingAuthenticationToken",
    // EC2's answer to an expired session token.
    "RequestExpired",
    "SignatureDoesNotMatch",
];

#[derive(Debug)]
pub(super) enum Failure {
    /// There were no credentials to sign with.
    NoCredentials(PortError),
    /// The endpoint refuses the credentials themselves.
    BadCredentials(String),
    /// It refused a request that was dated far from its own time.
    Misdated(String),
    /// The request did not leave.
    Unsent(String),
    /// It may have arrived, and nothing that can be read came back.
    Unanswered(String),
    /// The endpoint answered with an error. `code` is empty if that was not in EC2's form.
    Refused { action: &'static str, status: u16, code: String, message: String },
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCredentials(error) => write!(f, "getting AWS credentials: {error}"),
            Self::BadCredentials(why) | Self::Misdated(why) | Self::Unsent(why) | Self::Unanswered(why) => {
                f.write_str(why)
            }
            Self::Refused { action, status, code, .. } if code.is_empty() => {
                write!(f, "{action}: HTTP {status}")
            }
            Self::Refused { action, code, message, .. } => write!(f, "{action}: {code}: {message}"),
        }
    }
}

impl Failure {
    pub(super) fn code(&self) -> &str {
        match self {
            Self::Refused { code, .. } => code,
            _ => "",
        }
    }

    pub(super) fn may_be_bad_credentials(&self) -> bool {
        BAD_CREDENTIALS.contains(&self.code())
    }

    pub(super) fn may_be_clock_skew(&self) -> bool {
        self.may_be_bad_credentials() || self.code() == "InvalidSecurity.RequestHasExpired"
    }

    fn is_throttling(&self) -> bool {
        matches!(
            self.code(),
            "EC2ThrottledException"
                | "RequestLimitExceeded"
                | "RequestResourceCountExceeded"
                | "RequestThrottled"
                | "Throttling"
                | "ThrottlingException"
        ) || matches!(self, Self::Refused { status: 429, .. })
    }

    /// For a launch that EC2 has not been asked to make. While EC2 cannot be asked or cannot answer,
    /// launches wait and spend no retries, and one that is in doubt keeps its token.
    pub(super) fn before_launch(self) -> BrokerError {
        match self {
            Self::NoCredentials(PortError::Failed(_))
            | Self::Unsent(_)
            | Self::Unanswered(_)
            | Self::Refused { status: 500.., .. } => BrokerError::Throttled(self.to_string()),
            _ => self.into(),
        }
    }

    /// For `RunInstances`, where it matters whether an instance was made and whether the zone is to blame.
    pub(super) fn of_launch(self) -> BrokerError {
        let why = self.to_string();
        let (status, message) = match &self {
            Self::Unanswered(_) => return BrokerError::Unknown(why),
            Self::Refused { status, message, .. } if !self.is_throttling() => (*status, message),
            _ => return self.before_launch(),
        };
        let names_zone = message.to_lowercase().replace(' ', "").contains("availabilityzone");
        match self.code() {
            // Another type may have room.
            "InsufficientCapacity"
            | "InsufficientCapacityOnHost"
            | "InsufficientHostCapacity"
            | "InsufficientInstanceCapacity"
            | "InsufficientReservedInstanceCapacity"
            | "InsufficientReservedInstancesCapacity"
            | "ReservationCapacityExceeded"
            | "UnfulfillableCapacity" => BrokerError::Shortage(why),
            // Only another zone can help.
            "InsufficientAddressCapacity"
            | "InsufficientFreeAddressesInSubnet"
            | "InsufficientVolumeCapacity"
            | "InvalidAvailabilityZone"
            | "InvalidSubnet"
            | "InvalidSubnetID.NotFound"
            | "InvalidSubnetId.NotFound"
            | "InvalidZone.NotFound"
            | "VolumeTypeNotAvailableInZone" => BrokerError::Failed(why),
            "InvalidInput" | "InvalidParameterCombination" | "InvalidParameterValue" | "Unsupported"
                if names_zone =>
            {
                BrokerError::Failed(why)
            }
            // The token is spent, and this class makes the provisioner take a new one.
            "IdempotentInstanceTerminated" => BrokerError::Failed(why),
            // The token has made an instance, with other parameters.
            "IdempotentParameterMismatch" => BrokerError::Unknown(why),
            // A new instance profile takes a while to reach EC2.
            "InvalidParameterValue" if message.contains("iamInstanceProfile") => {
                BrokerError::ZoneIndependent(why)
            }
            "InvalidAMIID.Malformed"
            | "InvalidBlockDeviceMapping"
            | "InvalidParameterCombination"
            | "InvalidParameterValue"
            | "InvalidUserData.Malformed"
            | "MissingParameter"
            | "TagLimitExceeded" => BrokerError::Rejected(why),
            _ if status >= 500 => BrokerError::Unknown(why),
            _ => BrokerError::ZoneIndependent(why),
        }
    }
}

/// For requests that make no instance.
impl From<Failure> for BrokerError {
    fn from(failure: Failure) -> Self {
        let why = failure.to_string();
        if matches!(failure, Failure::BadCredentials(_) | Failure::NoCredentials(PortError::Rejected(_))) {
            Self::InvalidCredential(why)
        } else if failure.is_throttling() {
            Self::Throttled(why)
        } else {
            Self::ZoneIndependent(why)
        }
    }
}

//! Instants, and how durations are written in JSON.

use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// An instant on the engine's clock, in nanoseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Timestamp(u64);

impl Timestamp {
    /// Sums stop here, so that every instant fits the signed 64 bits of C and Go.
    const LATEST: u64 = i64::MAX as u64;

    /// The instant this many nanoseconds after the Unix epoch.
    pub const fn from_unix_nanos(nanos: u64) -> Self {
        Self(if nanos > Self::LATEST { Self::LATEST } else { nanos })
    }

    /// Nanoseconds since the Unix epoch.
    pub const fn unix_nanos(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The instant `duration` before this, or the epoch.
    pub(crate) fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturate(duration.as_nanos())))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_unix_nanos(self.0.saturating_add(saturate(duration.as_nanos())))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

fn saturate(count: u128) -> u64 {
    count.min(Timestamp::LATEST.into()) as u64
}

macro_rules! duration_as {
    ($(#[$meta:meta])* $name:ident, $to:ident, $from:ident) => {
        $(#[$meta])*
        pub(crate) mod $name {
            use std::time::Duration;

            use serde::{Deserialize, Deserializer, Serializer};

            pub(crate) fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_u64(super::saturate(value.$to()))
            }

            pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
                u64::deserialize(from).map(Duration::$from)
            }
        }
    };
}

duration_as!(
    /// A duration as integer nanoseconds, as in jobs and records.
    nanos, as_nanos, from_nanos
);
duration_as!(
    /// A duration as integer milliseconds, as in settings whose key ends in `_ms`.
    millis, as_millis, from_millis
);

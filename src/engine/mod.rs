//! The control loop, the worker pool, subscriptions, and the calls that hosts make.

mod api;
mod audience;
mod backlog;
mod builder;
mod calls;
mod clock;
mod controllers;
mod core;
mod durability;
mod elector;
mod follower;
mod handle;
mod leadership;
mod lifecycle;
mod listening;
mod logging;
mod manual;
mod metrics;
mod parts;
mod pool;
mod reader;
mod reentry;
mod request;
mod scoring;
mod settings;
mod shared;
mod subscription;
mod succession;
mod takeover;
mod threaded;
mod wait;

#[cfg(feature = "ffi")]
pub(crate) use reentry::panic_message;

/// What the crate's root exports from here.
pub(crate) mod public {
    pub use super::api::*;
    pub use super::builder::Builder;
    pub use super::handle::{Blocking, Handle, Marked, Marking, Mode, NonBlocking};
    pub use super::leadership::{Leadership, LeadershipSettings};
    pub use super::lifecycle::Engine;
    pub use super::logging::{LogLevel, Logger};
    pub use super::metrics::{Bucket, Histogram, Metrics};
    pub use super::parts::Part;
    pub use super::request::Ticket;
    pub use super::settings::{Quotas, Settings};
    pub use super::subscription::{Interest, Subscription};
    pub use super::wait::{Cancel, Wait};
    pub use crate::control::OnError;
}

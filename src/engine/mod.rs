//! The control loop, the worker pool, subscriptions, and the calls that hosts make.
//!
//! Its files import one way only, in four steps:
//!
//! 1. parts that know nothing of each other's threads: [`pool`], [`reader`], [`controllers`], [`request`],
//!    [`event_queue`] and the lease;
//! 2. [`shared`], which holds those that several threads use;
//! 3. the loop: its state in [`core`], one [`turn`], and [`threaded`] or [`manual`] to drive it;
//! 4. the host's side: [`handle`], [`api`], [`lifecycle`] and [`builder`].

mod api;
mod backlog;
mod backup_check;
mod builder;
mod call_queue;
mod calls;
mod clock;
mod controllers;
mod core;
mod durability;
mod errand;
mod event_queue;
#[cfg(feature = "local")]
mod executors;
mod handle;
mod leadership;
mod lifecycle;
mod logging;
mod manual;
mod metrics;
mod open_waits;
mod operating;
mod outcome;
mod pool;
mod ports;
mod reader;
mod reentry;
#[cfg(feature = "templates")]
mod rendering;
mod request;
mod scoring;
mod serving;
mod settings;
mod shared;
mod stalls;
mod subscribers;
mod subscription;
mod threaded;
mod ticket;
mod turn;

use crate::wait;

#[cfg(feature = "ffi")]
pub(crate) use reentry::panic_message;

/// What the crate's root exports from here.
pub(crate) mod public {
    pub use super::api::*;
    pub use super::builder::{Builder, Opening};
    pub use super::call_queue::{CallQueue, Responder};
    pub use super::event_queue::Interest;
    pub use super::handle::{Blocking, Handle, Marked, Marking, Mode, NonBlocking};
    pub use super::leadership::lease::Leadership;
    pub use super::leadership::parts::Part;
    pub use super::leadership::settings::LeadershipSettings;
    pub use super::lifecycle::Engine;
    pub use super::logging::{LogLevel, Logger};
    pub use super::metrics::{Bucket, Histogram, Metrics};
    pub use super::settings::{Quotas, Settings};
    pub use super::subscription::Subscription;
    pub use super::ticket::Ticket;
    pub use crate::control::OnError;
    pub use crate::wait::{Cancel, Wait};
}

//! fleetcore is an orchestrator that you link instead of run: machine provisioning, placement, safe
//! rollouts and Kubernetes applications as one synchronous library.
//!
//! Open an [`Engine`] with its [`Builder`], giving it the ports that you need: a [`Broker`] for
//! machines, a [`Runner`] for allocations, a [`Cluster`] for applications and a [`Journal`] to make it
//! durable. [`providers`] has built-in ones. The engine's calls are those of [`Handle`], grouped by
//! noun, and a [`Subscription`] follows what happens.
//!
//! On the manual clock, a ten-minute deadline takes no time:
//!
//! ```
//! use std::time::Duration;
//!
//! use fleetcore::job::{Group, Task};
//! use fleetcore::{Capacity, Engine, Job, Profile};
//!
//! let engine = Engine::builder().manual_clock().open()?;
//! engine.machines().register("m1", Profile::new(Capacity::new(4000, 8192, 10240), ["mine"]))?;
//! engine.jobs().submit(Job::new("web", [Group::new("app", 2, [Task::new("server", "mine")])]))?;
//! assert_eq!(engine.machines().assignments("m1")?.items.len(), 2);
//!
//! // Nobody reports them healthy.
//! engine.advance(Duration::from_secs(600))?;
//! assert_eq!(engine.jobs().wait("web", 0)?.unwrap().description, "Failed due to progress deadline");
//! # Ok::<(), fleetcore::Error>(())
//! ```

#![warn(clippy::print_stdout, clippy::print_stderr, clippy::exit)]

mod applications;
#[cfg(feature = "kubernetes")]
pub mod bootstrap;
mod collector;
pub mod config;
mod control;
mod dispatch;
mod engine;
#[cfg(feature = "local")]
pub mod executor;
#[cfg(feature = "ffi")]
mod ffi;
mod fit;
#[cfg(any(feature = "ec2", feature = "etcd", feature = "kubernetes", feature = "local"))]
mod http;
pub mod jobspec;
#[cfg(feature = "kubernetes")]
mod manifests;
mod model;
#[cfg(feature = "nomad-api")]
pub mod nomad_api;
mod os;
mod periodic;
mod pools;
mod ports;
pub mod providers;
mod provisioner;
#[cfg(feature = "templates")]
mod readings;
mod rollout;
mod rules;
mod scheduler;
mod store;
mod strays;
#[cfg(feature = "templates")]
mod template;
mod wait;

pub use engine::public::*;
pub use model::public::*;
pub use ports::public::*;
/// The crate whose `Value` holds a task's config, an application's settings and a status's data.
pub use serde_json;

//! The rules of the domain: what a write entails, and the judgements that controllers share.
//!
//! The store writes one record at a time. Whatever writes a second record because of the first is a
//! function here, so that a reader can follow it from the call.

mod admission;
mod allocations;
mod arrivals;
mod budget;
mod children;
mod clock;
mod deployments;
mod doubt;
mod evaluations;
mod job_status;
mod machines;
mod moves;
mod purging;
mod reports;
mod singletons;
mod spread;
mod surge;
mod transaction;
mod versions;
mod waves;

pub(crate) use admission::*;
pub(crate) use allocations::*;
pub(crate) use budget::*;
pub(crate) use children::*;
pub(crate) use clock::*;
pub(crate) use deployments::*;
pub(crate) use doubt::*;
pub(crate) use evaluations::*;
pub(crate) use machines::*;
pub(crate) use moves::*;
pub(crate) use purging::*;
pub(crate) use reports::*;
pub(crate) use singletons::*;
pub(crate) use spread::*;
pub(crate) use surge::*;
pub(crate) use transaction::*;
pub(crate) use versions::*;
pub(crate) use waves::*;

//! The engine's side of executors on other machines.
//!
//! What a machine should run is read from the store for each answer, so a new engine knows it at once. The dispatcher
//! still drives a [`Runner`](crate::Runner), whose calls only say that an answer is due. [`links`] has those marks, and
//! all else that the store does not.

mod admission;
mod exchange;
pub(super) mod links;
pub(super) mod runner;
mod work;

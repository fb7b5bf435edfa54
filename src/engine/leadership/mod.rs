//! Several engines on one journal, of which one leads.
//!
//! The [`elector`] bids for the journal's [`lease`], if the engine has the fleet's [`parts`]. Until it
//! wins, the [`follower`] reads what the leader writes. [`succession`] moves the engine from one role to
//! the other.

pub(super) mod elector;
mod follower;
pub(super) mod following;
pub(super) mod lease;
pub(super) mod parts;
pub(super) mod settings;
mod succession;

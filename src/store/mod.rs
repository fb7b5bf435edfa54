//! Indexed tables, transactions, and the changes that each one made.
//!
//! Writes gather as [`Change`]s until the turn ends. The same list undoes a rejected transaction or
//! a refused turn, tells controllers what to look at, and yields the journal batch and the events.

mod applications;
mod batch;
mod catalog;
mod checksum;
mod device_versions;
mod export;
mod families;
mod feed;
mod follow;
mod group_index;
mod indexes;
mod listing;
mod load;
#[cfg(feature = "templates")]
mod lookups;
mod machine_log;
mod names;
mod provision_index;
mod records;
mod salvage;
mod schema;
mod silence;
mod snapshot;
mod sorted;
mod table;
mod transaction;

pub(crate) use batch::{Candidate, Compaction, Loader, Writer};
pub(crate) use checksum::flipped_bit;
#[cfg(all(test, feature = "ffi"))]
pub(crate) use export::export_schema;
pub(crate) use feed::{About, Awaited};
pub(crate) use group_index::{Cohort, GroupIndex};
pub(crate) use indexes::JobIndex;
pub(crate) use load::Load;
pub(crate) use records::*;
pub(crate) use salvage::{intact_copy, salvage};
pub(crate) use schema::{Change, Record, Stamps, Store};
pub(crate) use silence::{Doubt, Observer, Share, Silence};
pub(crate) use snapshot::Snapshot;
pub(crate) use sorted::{VecMap, VecSet};
#[cfg(test)]
pub(crate) use table::records_touched;
pub(crate) use transaction::Tx;

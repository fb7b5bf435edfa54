//! The structs that C fills, and how they become records.

mod dispatch;
mod machine;
mod names;
mod observation;
mod pool;
mod work;

use std::collections::BTreeMap;

pub(super) use dispatch::*;
pub(super) use machine::*;
pub(super) use names::*;
pub(super) use observation::*;
pub(super) use pool::*;
use serde::de::DeserializeOwned;
pub(super) use work::*;

use super::pointer::{Ptr, Text, Versioned, required};
use super::views::fleetcore_pair;
use crate::config::json;
use crate::model::{AllocationId, JobId, Result};

/// A struct that C fills to describe a record.
pub(super) trait Read: Versioned {
    type Record;

    fn read(&self) -> Result<Self::Record>;
}

/// Implements [`Read`] and [`Versioned`]. With `or json`, that member outranks the others.
macro_rules! read {
    ($view:ident up to $last:ident => $record:ty $(, or $json:ident)?, |$it:ident| $body:expr) => {
        $crate::ffi::pointer::versioned!($view: $last);

        impl $crate::ffi::inputs::Read for $view {
            type Record = $record;

            fn read(&self) -> $crate::model::Result<$record> {
                let $it = self;
                $(if let Some(record) = $crate::ffi::inputs::document($it.$json, stringify!($view))? {
                    return Ok(record);
                })?
                Ok($body)
            }
        }
    };
}
pub(super) use read;

/// The record that `text` holds as JSON; none for null.
pub(super) fn document<T: DeserializeOwned>(text: Text, name: &str) -> Result<Option<T>> {
    text.optional(name)?.map(|text| json::from_text(name, text)).transpose()
}

pub(super) fn required_document<T: DeserializeOwned>(text: Text, name: &str) -> Result<T> {
    required(document(text, name)?, name)
}

impl<T: Read> Ptr<T> {
    pub(super) fn optional_record(self) -> Result<Option<T::Record>> {
        self.copy()?.map(|it| it.read()).transpose()
    }

    pub(super) fn record(self, name: &str) -> Result<T::Record> {
        required(self.optional_record()?, name)
    }

    pub(super) fn records(self, count: usize, name: &str) -> Result<Vec<T::Record>> {
        self.copies(count, name)?.iter().map(T::read).collect()
    }
}

/// A list in a struct that C is also given, and so an array of pointers.
impl<T: Read> Ptr<Ptr<T>> {
    pub(super) fn each_record<C: FromIterator<T::Record>>(self, count: usize, name: &str) -> Result<C> {
        self.items(count, name)?.iter().map(|item| item.record(&format!("an item of {name}"))).collect()
    }
}

impl Ptr<fleetcore_pair> {
    pub(super) fn map(self, count: usize, name: &str) -> Result<BTreeMap<String, String>> {
        let entry = |pair: &fleetcore_pair| Ok((pair.key.get(name)?.into(), pair.value.string(name)?));
        self.items(count, name)?.iter().map(entry).collect()
    }
}

impl Ptr<u64> {
    pub(super) fn allocations(self, count: usize, name: &str) -> Result<Vec<AllocationId>> {
        Ok(self.items(count, name)?.iter().copied().map(AllocationId).collect())
    }
}

/// None for zero.
fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

/// A null or empty namespace is the default one.
pub(super) fn namespace(name: &Text) -> Result<&str> {
    Ok(name.optional("job_namespace")?.filter(|name| !name.is_empty()).unwrap_or(JobId::DEFAULT_NAMESPACE))
}

pub(super) fn job_id(job_namespace: Text, id: Text) -> Result<JobId> {
    Ok(JobId::new(namespace(&job_namespace)?, id.get("job")?))
}

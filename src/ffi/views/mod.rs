//! The structs that C is given, and how records become them.

mod allocation;
mod application;
mod check;
mod deployment;
mod dry_run;
mod evaluation;
mod job;
mod launch;
mod leadership;
mod logs;
mod machine;
mod mirror;
mod moves;
mod pool;
mod rendering;
mod service;
mod stages;
mod stray;
mod supplies;
mod variable;
mod workload;

pub(super) use allocation::*;
pub(super) use application::*;
pub(super) use deployment::*;
pub(super) use dry_run::*;
pub(super) use evaluation::*;
pub(super) use job::*;
pub(super) use launch::*;
pub(super) use leadership::*;
pub(super) use logs::*;
pub(super) use machine::*;
pub(super) use mirror::{ToMember, mirror};
pub(super) use moves::*;
pub(super) use pool::*;
pub(super) use rendering::*;
pub(super) use service::*;
pub(super) use stages::*;
pub(super) use stray::*;
pub(super) use supplies::*;
pub(super) use variable::*;
pub(super) use workload::*;

use super::pointer::{Arena, Ptr, Text};
use super::request::{answers, fleetcore_result};
use crate::model::{MachineId, NamePage, Page, Timestamp};

/// A record that has a struct in C.
pub(super) trait Show {
    type View: 'static;

    fn show(&self, arena: &Arena) -> Self::View;
}

/// Implements [`Show`], given every member but `size`.
macro_rules! show {
    ($record:ty => $view:ident, |$it:ident, $arena:pat_param| { $($members:tt)* }) => {
        impl $crate::ffi::views::Show for $record {
            type View = $view;

            fn show(&self, $arena: &$crate::ffi::pointer::Arena) -> $view {
                let $it = self;
                $view { size: size_of::<$view>(), $($members)* }
            }
        }
    };
}
pub(super) use show;

/// Makes a record, and a page of them, an answer in the members with these names.
macro_rules! paged_answers {
    ($record:ty => $one:ident, $many:ident) => {
        $crate::ffi::request::answers! {
            $record => |it, result, arena| result.$one = arena.one(it);
            $crate::model::Page<$record> => |page, result, arena| {
                result.$many = arena.list(&page.items);
                result.turn_page(page);
            };
        }
    };
}
use paged_answers;

/// These set all that a page shows but its items.
impl fleetcore_result {
    fn turn_page<T>(&mut self, page: &Page<T>) {
        (self.count, self.index) = (page.items.len(), page.index);
        (self.more, self.next) = (page.next.is_some(), page.next.unwrap_or_default());
    }

    fn turn_name_page<T>(&mut self, page: &NamePage<T>, arena: &Arena) {
        (self.count, self.index) = (page.items.len(), page.index);
        (self.more, self.next_name) =
            (page.next.is_some(), arena.text(page.next.as_deref().unwrap_or_default()));
    }
}

/// An entry of a map. This struct never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_pair {
    pub key: Text,
    pub value: Text,
}

impl Arena {
    pub(super) fn one<T: Show>(&self, record: &T) -> Ptr<T::View> {
        self.alloc(record.show(self))
    }

    /// Null for none.
    pub(super) fn maybe<T: Show>(&self, record: Option<&T>) -> Ptr<T::View> {
        record.map(|record| self.one(record)).unwrap_or_default()
    }

    pub(super) fn list<'a, T: Show + 'a>(
        &self,
        records: impl IntoIterator<Item = &'a T>,
    ) -> Ptr<Ptr<T::View>> {
        self.array(records.into_iter().map(|record| self.one(record)))
    }

    pub(super) fn pairs<'a>(
        &self,
        map: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Ptr<fleetcore_pair> {
        let pair = |(key, value)| fleetcore_pair { key: self.text(key), value: self.text(value) };
        self.array(map.into_iter().map(pair))
    }
}

fn nanos(time: impl Into<Option<Timestamp>>) -> u64 {
    time.into().map_or(0, Timestamp::unix_nanos)
}

pub(super) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A job's version, or -1.
fn version(version: Option<u64>) -> i64 {
    version.map_or(-1, u64::cast_signed)
}

answers! {
    () => |_, _, _| ();
    String => |text, result, arena| result.text = arena.text(text);
    bool => |yes, result, _| result.yes = *yes;
    usize => |number, result, _| result.number = *number as u64;
    Vec<MachineId> => |ids, result, arena| {
        (result.texts, result.count) = (arena.texts(ids.iter().map(MachineId::as_str)), ids.len());
    };
}

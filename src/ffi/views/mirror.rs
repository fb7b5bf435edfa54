//! Views whose members follow from their record's fields, by name and by type.

use std::collections::BTreeMap;

use super::{Show, fleetcore_pair, nanos};
use crate::ffi::enums::{fleetcore_check_status, fleetcore_task_status};
use crate::ffi::pointer::{Arena, Ptr, Text};
use crate::model::{AllocationId, CheckStatus, DeploymentId, JobId, MachineId, TaskStatus, Timestamp};

/// Like [`show!`](super::show), for a view that has a member of the same name for every field of its
/// record. It does not compile unless the brackets name every field. The braces give the further
/// members, such as the length of each list.
macro_rules! mirror {
    ($record:ident => $view:ident, [$($field:ident),* $(,)?] $(, |$it:ident, $arena:ident| { $($more:tt)* })?) => {
        impl $crate::ffi::views::Show for $record {
            type View = $view;

            fn show(&self, arena: &$crate::ffi::pointer::Arena) -> $view {
                let $record { $($field),* } = self; // This fails if the brackets lack a field.
                $(let ($it, $arena) = (self, arena);)?
                $view {
                    size: size_of::<$view>(),
                    $($field: $crate::ffi::views::ToMember::to_member($field, arena),)*
                    $($($more)*)?
                }
            }
        }
    };
}
pub(in crate::ffi) use mirror;

/// A field that C sees as a member of type `C`.
pub(in crate::ffi) trait ToMember<C> {
    fn to_member(&self, arena: &Arena) -> C;
}

macro_rules! members {
    ($($rust:ty => $c:ty, |$it:ident, $arena:pat_param| $member:expr;)*) => {$(
        impl ToMember<$c> for $rust {
            fn to_member(&self, $arena: &Arena) -> $c {
                let $it = self;
                $member
            }
        }
    )*};
}

members! {
    bool => bool, |it, _| *it;
    u16 => u16, |it, _| *it;
    u32 => u32, |it, _| *it;
    u64 => u64, |it, _| *it;
    String => Text, |it, arena| arena.text(it);
    Vec<String> => Ptr<Text>, |it, arena| arena.texts(it);
    BTreeMap<String, String> => Ptr<fleetcore_pair>, |it, arena| arena.pairs(it);
    Timestamp => u64, |it, _| nanos(*it);
    AllocationId => u64, |it, _| it.0;
    Vec<AllocationId> => Ptr<u64>, |it, arena| arena.array(it.iter().map(|id| id.0));
    DeploymentId => u64, |it, _| it.0;
    MachineId => Text, |it, arena| arena.text(it.as_str());
    Vec<MachineId> => Ptr<Text>, |it, arena| arena.texts(it.iter().map(MachineId::as_str));
    // Its namespace is a member of its own.
    JobId => Text, |it, arena| arena.text(&it.id);
    // C also fills the structs that hold these, so they are integers there.
    TaskStatus => u32, |it, _| fleetcore_task_status::from(*it) as u32;
    CheckStatus => u32, |it, _| fleetcore_check_status::from(*it) as u32;
}

/// An id or a time of 0 is none.
impl<T: ToMember<u64>> ToMember<u64> for Option<T> {
    fn to_member(&self, arena: &Arena) -> u64 {
        self.as_ref().map_or(0, |it| it.to_member(arena))
    }
}

impl<T: Show> ToMember<Ptr<Ptr<T::View>>> for Vec<T> {
    fn to_member(&self, arena: &Arena) -> Ptr<Ptr<T::View>> {
        arena.list(self)
    }
}

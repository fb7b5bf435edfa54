//! Variables.

use super::{fleetcore_pair, nanos, show};
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{NamePage, Variable, VariableSummary};

/// Values that the templates of one namespace read.
#[repr(C)]
pub struct fleetcore_variable {
    size: usize,
    job_namespace: Text,
    /// Such as `shop/db`.
    path: Text,
    /// Only fleetcore_variable_get gives these. Lists and events have none.
    items: Ptr<fleetcore_pair>,
    item_count: usize,
    created_at: u64,
    modified_at: u64,
    create_index: u64,
    /// The write that last changed it, which check-and-set compares.
    modify_index: u64,
}
show!(Variable => fleetcore_variable, |it, arena| {
    job_namespace: arena.text(&it.namespace),
    path: arena.text(&it.path),
    items: arena.pairs(&it.items),
    item_count: it.items.len(),
    created_at: nanos(it.created_at),
    modified_at: nanos(it.modified_at),
    create_index: it.create_index,
    modify_index: it.modify_index,
});
show!(VariableSummary => fleetcore_variable, |it, arena| {
    job_namespace: arena.text(&it.namespace),
    path: arena.text(&it.path),
    items: Ptr::default(),
    item_count: 0,
    created_at: nanos(it.created_at),
    modified_at: nanos(it.modified_at),
    create_index: it.create_index,
    modify_index: it.modify_index,
});

answers! {
    Variable => |it, result, arena| result.variable = arena.one(it);
    NamePage<VariableSummary> => |page, result, arena| {
        result.variables = arena.list(&page.items);
        result.turn_name_page(page, arena);
    };
}

//! Calls with many items, each of which has an answer of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::engine::fleetcore_engine;
use super::enums::{fleetcore_deployment_mode, fleetcore_life};
use super::error::{fleetcore_error, fleetcore_status};
use super::pointer::{Arena, Out, Ptr, Text};
use super::request::{Answer, fleetcore_result, fleetcore_wait, send_as, to_json};
use super::views::{fleetcore_config_entry, fleetcore_pair, fleetcore_provisioning_info};
use crate::model::application::{self, DeploymentMode, ItemError, UnitsUpdate, Watch};
use crate::model::workload::{Config, ProvisioningInfo};
use crate::model::{Life, Result};
use crate::{Handle, NonBlocking, Ticket};

/// Why an item failed.
#[repr(C)]
pub struct fleetcore_item_error {
    size: usize,
    message: Text,
    /// `not found`, `unauthorized access`, `forbidden`, or empty for any other cause.
    code: Text,
}
super::views::show!(ItemError => fleetcore_item_error, |it, arena| {
    message: arena.text(&it.message),
    code: arena.text(it.code.as_str()),
});

/// The answer to one item of a bulk call. Members that the call does not name are zero.
#[repr(C)]
#[derive(Default)]
pub struct fleetcore_item {
    size: usize,
    /// NULL if it succeeded.
    error: Ptr<fleetcore_item_error>,
    yes: bool,
    number: u64,
    text: Text,
    /// A fleetcore_life.
    life: u32,
    /// A fleetcore_deployment_mode.
    mode: u32,
    config: Ptr<Ptr<fleetcore_config_entry>>,
    config_count: usize,
    info: Ptr<fleetcore_provisioning_info>,
    /// Each pod's provider id, with the tag of its unit.
    units: Ptr<fleetcore_pair>,
    unit_count: usize,
    /// Why the reported scale was refused, or NULL. The rest is stored all the same.
    scale_error: Ptr<fleetcore_item_error>,
}

/// The outcome of one item of a bulk call.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, schemars(rename = "Answer"))]
pub(super) enum BulkItem<T> {
    Result(T),
    Error(ItemError),
}

/// What an item can answer.
pub(super) trait ShowItem: Serialize + Send + 'static {
    fn fill(&self, item: &mut fleetcore_item, arena: &Arena);
}

macro_rules! items {
    ($($kind:ty => |$it:pat_param, $item:pat_param, $arena:pat_param| $fill:expr;)*) => {$(
        impl ShowItem for $kind {
            fn fill(&self, $item: &mut fleetcore_item, $arena: &Arena) {
                let $it = self;
                $fill
            }
        }
    )*};
}

items! {
    () => |_, _, _| ();
    bool => |yes, item, _| item.yes = *yes;
    u32 => |number, item, _| item.number = u64::from(*number);
    String => |text, item, arena| item.text = arena.text(text);
    Life => |life, item, _| item.life = fleetcore_life::from(*life) as u32;
    DeploymentMode => |mode, item, _| item.mode = fleetcore_deployment_mode::from(*mode) as u32;
    Watch => |it, item, arena| (item.text, item.number) = (arena.text(&it.id), it.number);
    Config => |it, item, arena| (item.config, item.config_count) = (arena.list(&Vec::from_iter(it)), it.len());
    ProvisioningInfo => |it, item, arena| item.info = arena.one(it);
    UnitsUpdate => |it, item, arena| {
        item.units = arena.pairs(it.units.iter().map(|unit| (&unit.provider_id, &unit.tag)));
        (item.unit_count, item.scale_error) = (it.units.len(), arena.maybe(it.scale_error.as_ref()));
    };
}

impl<T: ShowItem> Answer for Vec<BulkItem<T>> {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        let show = |answer: &BulkItem<T>| {
            let mut item = fleetcore_item { size: size_of::<fleetcore_item>(), ..Default::default() };
            match answer {
                BulkItem::Result(answer) => answer.fill(&mut item, arena),
                BulkItem::Error(error) => item.error = arena.one(error),
            }
            arena.alloc(item)
        };
        (result.items, result.count) = (arena.array(self.iter().map(show)), self.len());
    }

    fn json(&self) -> String {
        to_json(self)
    }
}

pub(super) type Outputs<'a> = (Out<'a, Box<fleetcore_result>>, Out<'a, Box<fleetcore_error>>);

/// The body of every bulk call. `call` gets the items that `read` could read, and the rest are answered here.
pub(super) fn send_bulk<I, T: ShowItem>(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    outputs: Outputs,
    read: impl FnOnce() -> Result<Vec<Result<I>>>,
    call: impl FnOnce(&Handle<NonBlocking>, Vec<I>) -> Result<Ticket<Vec<application::Answer<T>>>>,
) -> fleetcore_status {
    let unread: Rc<RefCell<BTreeMap<usize, ItemError>>> = Rc::default();
    let noted = unread.clone();
    let send = |calls: &Handle<NonBlocking>| {
        let mut items = Vec::new();
        for (position, item) in read()?.into_iter().enumerate() {
            match item {
                Ok(item) => items.push(item),
                Err(error) => drop(noted.borrow_mut().insert(position, error.into())),
            }
        }
        call(calls, items)
    };
    send_as(engine, wait, outputs, send, move |answers| {
        let (mut unread, mut answers) = (unread.take(), answers.into_iter());
        let merged = (0..).map_while(|position| unread.remove(&position).map(Err).or_else(|| answers.next()));
        Vec::from_iter(merged.map(|answer| answer.map_or_else(BulkItem::Error, BulkItem::Result)))
    })
}

//! The requests, grouped by noun as in Rust. cbindgen expands no macro, so each is written out.

mod allocations;
mod applications;
mod deployments;
mod engine;
mod evaluations;
mod facade;
mod jobs;
mod machines;
mod moves;
mod pools;
mod provisioner;
mod services;
mod variables;

pub(super) use applications::fleetcore_spec_kind;

use super::engine::fleetcore_engine;
use super::error::{fleetcore_error, fleetcore_status};
use super::inputs::*;
use super::pointer::{Bool, Out, Ptr, Text};
use super::request::{fleetcore_result, fleetcore_wait, send};
use super::views::fleetcore_pair;

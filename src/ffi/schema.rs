//! The JSON documents that cross the C ABI, as JSON Schema. The Go package is generated from the
//! files that these tests write, and checked against them.
//!
//! Types derive their schemas only in test builds, so the library never compiles schemars.

use std::fs;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::json;

use super::calls::BulkItem;
use super::views::ResolvedAssignments;
use crate::application::{self, Definition, NewUnit, ServiceReport, StatusReport, UnitsReport, UnitsUpdate};
use crate::config::Config;
use crate::providers::Recovery;
use crate::workload::{ClusterReport, Owner, Workload};
use crate::*;

type Document = fn(&mut SchemaGenerator) -> Schema;

macro_rules! documents {
    ($($document:ty),* $(,)?) => { &[$(SchemaGenerator::subschema_for::<$document>),*] };
}

/// What the library reads. A type that one of these holds needs no entry.
const INPUT: &[Document] = documents! {
    Config, Interest, Filter, Job, Report, Plan, PoolSpec, MachineSpec, ConstraintRules, Image, Agent,
    Definition, application::Update, application::Caller, StatusReport, ServiceReport, UnitsReport, NewUnit,
    ClusterReport, bootstrap::Request,
};

/// What it writes. Every record is held by `Changes`, through its event. A generic type is here once.
const OUTPUT: &[Document] = documents! {
    Changes, Commit, Page<Allocation>, ResolvedAssignments, DryRun, Lease, Planned, Inquiry, Strays,
    Launch, Wanted, Sweep, ProvisionerStatus, Leadership, Metrics, Recovery,
    Owner, Workload, application::Watch, BulkItem<UnitsUpdate>,
    bootstrap::Progress, bootstrap::Bootstrapped, bootstrap::Found,
};

fn describe(title: &str, settings: SchemaSettings, documents: &[Document]) -> String {
    let mut generator = settings.into_generator();
    let documents: Vec<Schema> = documents.iter().map(|document| document(&mut generator)).collect();
    let schema = json!({
        "$schema": generator.settings().meta_schema,
        "$comment": "Generated from src/ffi/schema.rs by `make generate`. Do not edit.",
        "title": title,
        "anyOf": documents,
        "$defs": generator.take_definitions(true),
    });
    format!("{schema:#}\n")
}

/// Each file, with the text that it should have.
fn files() -> [(PathBuf, String); 2] {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("include/schema");
    let settings = SchemaSettings::draft2020_12;
    [
        (folder.join("input.json"), describe("What fleetcore reads", settings().for_deserialize(), INPUT)),
        (folder.join("output.json"), describe("What fleetcore writes", settings().for_serialize(), OUTPUT)),
    ]
}

#[test]
fn the_committed_files_are_current() {
    for (path, text) in files() {
        let is_current = fs::read_to_string(&path).unwrap() == text;
        assert!(is_current, "{} is stale: run make generate", path.display());
    }
}

#[test]
#[ignore = "make generate runs it"]
fn write_the_files() {
    for (path, text) in files() {
        fs::write(path, text).unwrap();
    }
}

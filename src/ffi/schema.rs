//! The JSON documents that cross the C ABI, as JSON Schema. The Go package is generated from the
//! files that these tests write, and checked against them.
//!
//! Types derive their schemas only in test builds, so the library never compiles schemars.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::bulk::BulkItem;
use super::ports::Arguments;
use super::views::{ResolvedAssignment, ResolvedAssignments};
use crate::application::{self, Definition, NewUnit, ServiceReport, StatusReport, UnitsReport, UnitsUpdate};
use crate::config::Config;
use crate::providers::Recovery;
use crate::workload::{ClusterReport, Observation, Owner, Workload};
use crate::*;

/// A document's name, and the way to its schema.
type Document = (&'static str, fn(&mut SchemaGenerator) -> Schema);

macro_rules! documents {
    ($($name:literal: $document:ty),* $(,)?) => { &[$(($name, SchemaGenerator::subschema_for::<$document>)),*] };
}

/// What the library reads.
const INPUT: &[Document] = documents! {
    "config": Config, "interest": Interest, "filter": Filter, "job": Job, "report": Report, "plan": Plan,
    "profile": Profile, "pool-spec": PoolSpec, "machine-spec": MachineSpec, "correction": Correction,
    "constraint-rules": ConstraintRules, "instance": Instance, "instance-type": InstanceType, "image": Image,
    "agent": Agent, "definition": Definition, "update": application::Update, "settings": workload::Config,
    "caller": application::Caller, "status-report": StatusReport, "service-report": ServiceReport,
    "units-report": UnitsReport, "new-unit": NewUnit, "cluster-report": ClusterReport, "observation": Observation,
    "kubernetes": providers::KubernetesSettings, "bootstrap-request": bootstrap::Request,
    "position": Position, "dispatch": Dispatch, "log-request": LogRequest, "render-request": RenderRequest,
    "name-filter": NameFilter, "service-instance-filter": ServiceInstanceFilter, "executor-settings": executor::ExecutorSettings,
};

/// What it reads besides, and Go passes on as text.
const INPUT_FOR_C: &[Document] = &[("export", store::export_schema)];

/// What it writes.
const OUTPUT: &[Document] = documents! {
    "changes": Changes, "event": Event, "commit": Commit, "page": Page<Allocation>, "machine": Machine, "pool": Pool,
    "job-summary": JobSummary, "job-version": JobVersion, "deployment": Deployment, "allocation": Allocation,
    "evaluation": Evaluation, "application": application::Application, "unit": application::Unit,
    "storage": application::Storage, "assignment": ResolvedAssignment, "assignments": ResolvedAssignments,
    "dry-run": DryRun, "lease": Lease, "planned": Planned, "inquiry": Inquiry, "stray": Stray, "strays": Strays,
    "launch": Launch, "wanted": Wanted, "sweep": Sweep, "provisioner-state": ProvisionerStatus,
    "leadership": Leadership, "metrics": Metrics, "recovery": Recovery, "constraints": MachineConstraints,
    "owner": Owner, "workload": Workload, "provisioning-info": workload::ProvisioningInfo,
    "watch": application::Watch, "item": BulkItem<UnitsUpdate>,
    "bootstrap-progress": bootstrap::Progress, "bootstrapped": bootstrap::Bootstrapped, "found": bootstrap::Found,
    "log-chunk": LogChunk, "rendering": Rendering, "secret-request": SecretRequest,
    "variable": Variable, "service-summary": ServiceSummary, "name-page": NamePage<VariableSummary>,
    "rebalance": Rebalance, "rebalance-dry-run": RebalanceDryRun, "consolidation-dry-run": ConsolidationDryRun,
};

/// What it writes besides, for which Go needs no type of its own. Documents of one name share a file.
const OUTPUT_FOR_C: &[Document] = documents! {
    "call-arguments": Arguments, "positions": BTreeMap<String, Position>,
    "page": Page<Machine>, "page": Page<JobSummary>, "page": Page<Deployment>, "page": Page<Evaluation>,
    "page": Page<application::Application>, "page": Page<ServiceInstance>, "name-page": NamePage<ServiceSummary>,
    "item": BulkItem<()>, "item": BulkItem<bool>, "item": BulkItem<u32>, "item": BulkItem<String>, "item": BulkItem<Life>,
    "item": BulkItem<application::DeploymentMode>, "item": BulkItem<application::Watch>,
    "item": BulkItem<workload::Config>, "item": BulkItem<workload::ProvisioningInfo>,
};

fn describe(title: &str, settings: SchemaSettings, documents: &[Document]) -> Value {
    let mut generator = settings.into_generator();
    let documents: Vec<Schema> = documents.iter().map(|(_, document)| document(&mut generator)).collect();
    json!({
        "$schema": generator.settings().meta_schema,
        "$comment": "Generated from src/ffi/schema.rs by `make generate`. Do not edit.",
        "title": title,
        "anyOf": documents,
        "$defs": generator.take_definitions(true),
    })
}

/// The schema with a line for each definition, since many files repeat them.
fn in_lines(mut schema: Value) -> String {
    let definitions = schema.as_object_mut().and_then(|it| it.remove("$defs")).unwrap_or_default();
    let lines =
        definitions.as_object().into_iter().flatten().map(|(name, it)| format!("{}: {it}", json!(name)));
    let rest = schema.to_string();
    format!("{},\n\"$defs\": {{\n{}\n}}}}\n", &rest[..rest.len() - 1], Vec::from_iter(lines).join(",\n"))
}

/// Each file, with the text that it should have: one for each document, and two with them all for the Go package.
fn files() -> Vec<(PathBuf, String)> {
    let (folder, settings) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("include/schema"), SchemaSettings::draft2020_12);
    let mut files = Vec::new();
    for (file, title, settings, documents, more) in [
        ("input.json", "What fleetcore reads", settings().for_deserialize(), INPUT, INPUT_FOR_C),
        ("output.json", "What fleetcore writes", settings().for_serialize(), OUTPUT, OUTPUT_FOR_C),
    ] {
        let mut by_name: BTreeMap<&str, Vec<Document>> = BTreeMap::new();
        for document in documents.iter().chain(more) {
            by_name.entry(document.0).or_default().push(*document);
        }
        for (name, kinds) in by_name {
            let schema = describe(&format!("{title}: {name}"), settings.clone(), &kinds);
            files.push((folder.join(format!("{name}.schema.json")), in_lines(schema)));
        }
        files.push((folder.join(file), format!("{:#}\n", describe(title, settings, documents))));
    }
    files
}

#[test]
fn the_committed_files_are_current() {
    for (path, text) in files() {
        let is_current = fs::read_to_string(&path).unwrap() == text;
        assert!(serde_json::from_str::<Value>(&text).is_ok(), "{} is not JSON", path.display());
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

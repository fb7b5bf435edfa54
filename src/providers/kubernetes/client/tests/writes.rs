//! What an application's writes make of the objects that they find.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Scripted, answer};
use crate::manifests::marks::Marks;
use crate::model::workload::{Config, FilesystemRequest, Owner, ProvisioningInfo, Spec, Workload};
use crate::ports::PortError;
use crate::providers::kubernetes::client::{ApiError, Session};
use crate::providers::kubernetes::writer::ApplicationWriter;

fn writer<'a>(server: &Scripted, owner: &'a Owner) -> ApplicationWriter<'a> {
    ApplicationWriter {
        session: Session::new(&server.client(&json!({}))),
        owner,
        namespace: "ns",
        application: "shop",
    }
}

/// Exposes `shop`, while an ingress of `fleet` appears between the read and the write.
fn expose_in_a_race(fleet: &str) -> (Scripted, Result<(), ApiError>) {
    let marked = |fleet: &str, mut object: Value| {
        let marks = Marks::of_application(&Owner::new(fleet), "shop");
        marks.annotated("fleetcore/exposure", true).put_on(&mut object);
        answer("200", &object)
    };
    let service = marked("ours", json!({"metadata": {"name": "shop"}, "spec": {"ports": [{"port": 80}]}}));
    let ingress = marked(fleet, json!({"metadata": {"name": "shop", "uid": "first"}}));
    let [absent, conflict] = ["404", "409"].map(|code| answer(code, &json!({})));
    let server = Scripted::new(vec![service, absent, conflict, ingress.clone(), ingress]);
    let owner = Owner::new("ours");
    let config = Config::from([
        (owner.naming.hostname_key.clone(), json!("shop.test")),
        (format!("{}class", owner.naming.ingress_prefix), json!("nginx")),
    ]);
    let result = writer(&server, &owner).expose(&config);
    (server, result)
}

#[test]
fn after_a_conflict_the_object_is_read_again_and_written_only_if_it_is_ours() {
    let (server, result) = expose_in_a_race("ours");
    assert_eq!(result, Ok(()));
    let asked = [(); 5].map(|()| server.next());
    assert_eq!(asked.each_ref().map(|it| it.line.starts_with("PATCH")), [false, false, true, false, true]);
    assert_eq!(asked[4].body["metadata"]["uid"], "first");

    let refusal = expose_in_a_race("theirs").1.unwrap_err().message;
    assert_eq!(refusal, "the Ingress \"shop\" already exists and does not belong to this application");
}

/// The first service that is written for a stateful `shop` that has only `services`.
fn service_written_beside(services: Value, incarnation: u64) -> Value {
    let [empty, services] = [json!([]), services].map(|items| answer("200", &json!({"items": items})));
    // The workloads, the services, the namespace and the inventory; then a read and a write.
    let end = ["404", "500"].map(|code| answer(code, &json!({})));
    let answers = [vec![empty.clone(); 3], vec![services], vec![empty; 17], end.into()].concat();
    let (count, server) = (answers.len(), Scripted::new(answers));
    let spec = "{version: 3, omitServiceFrontend: true, containers: [{name: db, image: db}]}";
    let mut info = ProvisioningInfo::new(Spec::Pod(spec.into()));
    info.filesystems = vec![FilesystemRequest::new("data", 10, "/data")];
    let workload = Workload { incarnation, ..Workload::new("shop", 1, info) };
    let error = writer(&server, &Owner::new("ours")).ensure(&workload).unwrap_err();
    assert_eq!(error.message, "the cluster answered with HTTP status 500");
    for _ in 1..count {
        server.next();
    }
    server.next().body
}

#[test]
fn a_deleted_workloads_suffix_is_used_again_by_the_same_incarnation_alone() {
    let key = Owner::new("ours").naming.suffix_annotation;
    let suffix = |service: &Value| service["metadata"]["annotations"][&key].as_str().unwrap().to_owned();
    let first = service_written_beside(json!([]), 1);
    assert_eq!(suffix(&service_written_beside(json!([first]), 1)), suffix(&first));
    assert_ne!(suffix(&service_written_beside(json!([first]), 2)), suffix(&first));
}

#[test]
fn only_a_raw_spec_has_a_time_limit_and_missing_it_is_retried() {
    let failure = |spec| {
        // The workloads, the namespace and the inventory; then the first object's read.
        let mut answers = vec![answer("200", &json!({"items": []})); 20];
        answers.push(answer("500", &json!({})));
        let (server, owner) = (Scripted::new(answers), Owner::new("ours"));
        let workload = Workload::new("shop", 1, ProvisioningInfo::new(spec));
        PortError::from(writer(&server, &owner).ensure_within(&workload, Duration::ZERO).unwrap_err())
    };
    let raw = failure(Spec::Raw(include_str!("../../../../../tests/suite/kubernetes/specs/raw.yaml").into()));
    assert!(matches!(&raw, PortError::Failed(cause) if cause.starts_with("timed out talking to")), "{raw:?}");
    let pod =
        Spec::Pod("{version: 3, omitServiceFrontend: true, containers: [{name: db, image: db}]}".into());
    assert_eq!(failure(pod), PortError::Failed("the cluster answered with HTTP status 500".into()));
}

//! The Secrets that hold what a pod's templates gave. The pod owns them, so the cluster deletes them with it.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::environment::{Variables, in_secret};
use crate::manifests::allocation::Scope;
use crate::manifests::object::{Object, SECRET};
use crate::model::Assignment;
use crate::model::kept_secrets::KeptSecrets;

pub(crate) const FIRST_VERSION: u64 = 1;
/// What Kubernetes lets a Secret hold.
const MAX_BYTES: usize = 1 << 20;
const OWED_ANNOTATION: &str = "fleetcore/owed";
const INPUTS_ANNOTATION: &str = "fleetcore/inputs";

/// A template, by the positions of its task in the group and of itself in the task.
pub(crate) type FileKey = (usize, usize);

/// The name of the Secret with the pod's files.
pub(crate) fn name(pod: &Value) -> String {
    format!("{}-files", pod.name())
}

/// The name of the Secret with the variables of the task at this position.
pub(super) fn variables_name(pod: &Value, task: usize) -> String {
    format!("{}-env-{task}", pod.name())
}

pub(super) fn key(task: usize, template: usize) -> String {
    format!("{task}-{template}")
}

/// The patch that has the kubelet look at the pod's Secrets now, and not within a minute or two.
pub(crate) fn nudge(number: u64) -> Value {
    json!({"metadata": {"annotations": {"fleetcore/rendered": number.to_string()}}})
}

/// `secret`, to be deleted with `pod`.
pub(crate) fn owned_by(pod: &Value, mut secret: Value) -> Value {
    secret["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()}]);
    secret
}

pub(crate) fn is_owned_by(pod: &Value, secret: &Value) -> bool {
    secret["metadata"]["ownerReferences"].list().iter().any(|owner| owner["uid"] == pod.uid())
}

/// What a pod's files are meant to be. It has no `Debug`, since it holds their values.
#[derive(Clone, Default)]
pub(crate) struct Files {
    /// It rises with each change.
    pub(crate) version: u64,
    pub(crate) texts: BTreeMap<FileKey, String>,
    /// The files that have changed, until the pod has them and has been told. It is stored with them, so that
    /// the next engine finishes what this one began.
    pub(crate) owed: Option<BTreeSet<FileKey>>,
    /// By task, what tells a change from a vault that has only answered anew.
    pub(crate) inputs: BTreeMap<usize, KeptSecrets>,
}

impl Files {
    pub(crate) fn of(secret: &Value) -> Self {
        let text = |value: &Value| String::from_utf8(STANDARD.decode(value.text()).ok()?).ok();
        let file = |(key, value): (&String, &Value)| {
            let (task, template) = key.split_once('-')?;
            Some(((task.parse().ok()?, template.parse().ok()?), text(value)?))
        };
        Self {
            version: text(&secret["data"]["version"]).and_then(|it| it.parse().ok()).unwrap_or_default(),
            texts: secret["data"].as_object().into_iter().flatten().filter_map(file).collect(),
            inputs: secret
                .annotation(INPUTS_ANNOTATION)
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default(),
            owed: secret.annotation(OWED_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()),
        }
    }
}

impl Scope {
    fn secret(&self, name: &str, data: &Variables, annotations: Value) -> Result<Value, String> {
        if data.iter().map(|(key, text)| key.len() + text.len()).sum::<usize>() > MAX_BYTES {
            return Err("the group's templates give more than the 1 MiB that a Secret holds".into());
        }
        let data = Map::from_iter(data.iter().map(|(key, text)| (key.clone(), STANDARD.encode(text).into())));
        let metadata = json!({"labels": self.labels(), "annotations": annotations});
        Ok(SECRET.object(name, json!({"metadata": metadata, "data": data})))
    }

    pub(crate) fn files_secret(&self, pod: &Value, files: &Files) -> Result<Value, String> {
        let texts = files.texts.iter().map(|((task, template), text)| (key(*task, *template), text.clone()));
        let data = texts.chain([("version".into(), files.version.to_string())]).collect();
        let owed = files.owed.as_ref().map(|owed| json!(owed).to_string());
        self.secret(
            &name(pod),
            &data,
            json!({OWED_ANNOTATION: owed, INPUTS_ANNOTATION: json!(files.inputs).to_string()}),
        )
    }

    /// The Secret of the task at this position, whose templates give `rendered`.
    pub(crate) fn variables_secret(
        &self,
        pod: &Value,
        assignment: &Assignment,
        task: usize,
        rendered: &Variables,
    ) -> Result<Value, String> {
        let data = in_secret(assignment, &assignment.group().tasks[task], rendered);
        // The API server would quote such a name, and the container runtime such a value.
        let is_name = |name: &str| {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
            is_plain && name.len() <= 253 && !matches!(name, "" | ".") && !name.starts_with("..")
        };
        if !data.iter().all(|(name, value)| is_name(name) && !value.contains('\0')) {
            return Err("a template gives a variable whose name or value no container can have".into());
        }
        self.secret(&variables_name(pod, task), &data, Value::Null)
    }
}

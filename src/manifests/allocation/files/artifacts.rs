//! The init containers that fetch artifacts: one for each task, which can write only to that task's directories.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{fetcher, owner, shell};
use crate::manifests::allocation::container_name;
use crate::manifests::allocation::directories::place;
use crate::manifests::allocation::pod::PodBuilder;
use crate::manifests::object::push;
use crate::model::job::Task;
use crate::model::job::artifact::{Archive, Compression, Placement, Plan, problems};

const FETCH: &str = include_str!("fetch.sh");
const SCRATCH: &str = "fleetcore-scratch";

/// A shell pattern in which only `*` is special.
fn pattern(name: &str) -> String {
    name.replace('\\', r"\\").replace('?', r"\?").replace('[', r"\[")
}

/// The arguments of fetch.sh. It adds the mount that they lead into, by its path.
fn arguments(plan: Plan, task: &Task, mounts: &mut BTreeMap<String, Value>) -> [String; 12] {
    let (archive, compression) = match plan.archive {
        None => ("", None),
        Some(Archive::Zip) => ("zip", None),
        Some(Archive::Tar(compression)) => ("tar", compression),
        Some(Archive::Compressed(compression)) => ("", Some(compression)),
    };
    let filter = match compression {
        None => "",
        Some(Compression::Gzip) => "gunzip",
        Some(Compression::Bzip2) => "bunzip2",
        Some(Compression::Xz) => "unxz",
    };
    let (kind, path, within) = match plan.placement {
        Placement::File(path) => ("file", path, Vec::new()),
        Placement::Tree { directory, subdirectory } => ("tree", directory, subdirectory),
    };
    let container = container_name(&task.name);
    // An archive that is unpacked in the task's directory itself may have a `local` and a `secrets`.
    for top in if path.is_empty() { vec!["", "local", "secrets"] } else { vec![top_of(&path)] } {
        let ((volume, inside), at) = (place(&container, top), seen_by_fetcher(top));
        let mount =
            json!({"name": volume, "mountPath": at, "subPath": (!inside.is_empty()).then_some(inside)});
        mounts.insert(at, mount);
    }
    let header = |(name, value): &(String, String)| match value.as_str() {
        "" => format!("{name};\n"),
        value => format!("{name}: {value}\n"),
    };
    let (algorithm, sum) = plan.checksum.map(|it| (it.algorithm.name(), it.hex)).unwrap_or_default();
    let [user, group] = if plan.chown { owner(task) } else { [0, 0] };
    [
        plan.shown,
        plan.url,
        plan.headers.iter().map(header).collect(),
        if plan.insecure { "--insecure" } else { "--no-insecure" }.into(),
        algorithm.into(),
        sum,
        archive.into(),
        filter.into(),
        kind.into(),
        seen_by_fetcher(&path),
        within.iter().map(|name| pattern(name) + "/").collect(),
        format!("{user}:{group}"),
    ]
}

/// Which of the task's directories `path` is in; empty for the task's directory itself.
fn top_of(path: &str) -> &'static str {
    let is_in = |top: &&str| path.strip_prefix(top).is_some_and(|it| it.is_empty() || it.starts_with('/'));
    ["local", "secrets", "../alloc"].into_iter().find(is_in).unwrap_or_default()
}

fn seen_by_fetcher(path: &str) -> String {
    path.strip_prefix("..").map_or_else(|| format!("/task/{path}"), Into::into).trim_end_matches('/').into()
}

impl PodBuilder<'_> {
    pub(super) fn fetchers(&mut self, pod: &mut Value) -> Vec<Value> {
        let mut fetchers = Vec::new();
        for (at, task) in self.group.tasks.iter().enumerate() {
            for problem in if self.is_sample { problems(task) } else { Vec::new() } {
                self.fail(format!("Tasks[{at}].{}", problem.path), problem.message);
            }
            let (mut words, mut mounts) = (Vec::new(), BTreeMap::new());
            for (index, artifact) in task.artifacts().iter().enumerate() {
                let path = format!("Tasks[{at}].Artifacts[{index}]");
                if artifact.chown && task.user.is_empty() {
                    self.refuse(format!("{path}.Chown"), "chown in a task without a user");
                }
                match artifact.plan(self.assignment, task) {
                    Ok(plan) => words.extend(arguments(plan, task, &mut mounts)),
                    Err(_) if self.is_sample => {}
                    Err(cause) => self.fail(path, cause),
                }
            }
            if !words.is_empty() {
                let scratch = json!({"name": SCRATCH, "mountPath": "/scratch"});
                let mounts = Vec::from_iter(mounts.into_values().chain([scratch]));
                let mut helper = self.file_helper(&fetcher(at), &shell(FETCH, words), &mounts);
                helper["image"] = json!(self.scope.fetch_image);
                // An xz file may ask for a large dictionary.
                helper["resources"]["limits"]["memory"] = json!("320Mi");
                fetchers.push(helper);
            }
        }
        if !fetchers.is_empty() {
            push(&mut pod["spec"]["volumes"], json!({"name": SCRATCH, "emptyDir": {"sizeLimit": "12Gi"}}));
        }
        fetchers
    }
}

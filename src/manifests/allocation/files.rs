//! A pod's templates and artifacts, which helper containers put into its tasks' directories.
//!
//! Artifacts are fetched first. Then the rendered files are copied from the pod's Secret, before any task
//! starts. A sidecar that only sleeps has the same mounts, and the runner has it copy the files that change.

mod artifacts;
pub(crate) mod environment;
mod liveness;
pub(crate) mod secret;

use serde_json::{Value, json};

use super::container_name;
use super::directories::place;
use super::helper::{BUSYBOX, tools_mount};
use super::pod::{PodBuilder, seconds, starts_first};
use super::security::id;
use crate::manifests::object::{Object, compact, push};
use crate::model::Assignment;
use crate::model::job::{ChangeMode, ChangeScript, Group, Task, Template};
use crate::model::text::quoted;

/// How the name of every helper begins.
pub(super) const PREFIX: &str = "fleetcore-";
/// The init container that writes the templates' files.
const WRITER: &str = "fleetcore-files";
/// The sidecar in which they are written again.
pub(crate) const KEEPER: &str = "fleetcore-keeper";
/// How [`write_command`] exits if the kubelet has not brought the version yet.
pub(crate) const NOT_YET: i32 = 75;

const RENDERED: &str = "fleetcore-rendered";
const WRITE: &str = include_str!("files/write.sh");
const READ: &str = r#"case $(realpath "$1/$2") in "$1"/*) [ -f "$1/$2" ] && exec cat "$1/$2" ;; esac; false"#;

/// The init container that fetches the artifacts of the task at this position.
pub(super) fn fetcher(task: usize) -> String {
    format!("fleetcore-fetch-{task}")
}

pub(crate) fn has_templates(group: &Group) -> bool {
    group.tasks.iter().any(|task| !task.templates().is_empty())
}

/// Whether some template's text has to be read in the pod, so that its file comes after the pod's start.
pub(crate) fn has_sources(group: &Group) -> bool {
    group.tasks.iter().flat_map(Task::templates).any(|template| !template.source.is_empty())
}

fn container_of<'a>(pod: &'a mut Value, task: &Task) -> Option<&'a mut Value> {
    let key = if starts_first(task) { "initContainers" } else { "containers" };
    let name = container_name(&task.name);
    pod["spec"].get_mut(key)?.as_array_mut()?.iter_mut().find(|it| it["name"] == *name)
}

/// The user and group of a task that names them.
fn owner(task: &Task) -> [u32; 2] {
    let (user, group) = task.user.split_once(':').unwrap_or((&task.user, ""));
    [user, group].map(|name| id(name).map_or(0, i32::unsigned_abs))
}

fn shell(script: &str, arguments: impl IntoIterator<Item = String>) -> Vec<String> {
    ["sh", "-c", script, "fleetcore"].map(String::from).into_iter().chain(arguments).collect()
}

/// Where the writer and the keeper have a file: the directory that it may not leave, and its path from there.
fn seen_by_helpers(volume: &str, path: &str) -> [String; 2] {
    match path.split_once('/').filter(|_| volume != "alloc") {
        Some((own, rest)) => [format!("/volumes/{volume}/{own}"), rest.into()],
        None => [format!("/volumes/{volume}"), path.into()],
    }
}

/// The arguments of write.sh for one template.
fn file_arguments(
    assignment: &Assignment,
    pod: &Value,
    (at, index): (usize, usize),
    template: &Template,
) -> Result<Vec<String>, String> {
    let task = &assignment.group().tasks[at];
    let destination = assignment.task_path(task, &template.destination)?;
    if ["", "local", "secrets", "../alloc"].contains(&destination.as_str()) {
        return Err(format!("{} is a directory", quoted(&template.destination)));
    }
    let (volume, path) = place(&container_name(&task.name), &destination);
    let containers = ["initContainers", "containers"].into_iter().flat_map(|key| pod["spec"][key].list());
    let mut mounts = containers.flat_map(|container| container["volumeMounts"].list());
    let is_mounted = mounts.any(|mount| mount["name"] == volume && mount["subPath"] == *path);
    let mode = template.mode().ok_or("its perms are not an octal mode")? & 0o777;
    let ([user, group], id) = (owner(task), |id: Option<i64>| id.and_then(|id| u32::try_from(id).ok()));
    let [root, path] = seen_by_helpers(volume, &path);
    Ok(vec![
        secret::key(at, index),
        root,
        path,
        format!("{mode:o}"),
        format!("{}:{}", id(template.uid).unwrap_or(user), id(template.gid).unwrap_or(group)),
        if is_mounted { "in-place" } else { "by-rename" }.into(),
    ])
}

/// For the keeper: waits some seconds for the Secret's `version`, and writes these templates of these tasks.
pub(crate) fn write_command(
    assignment: &Assignment,
    pod: &Value,
    version: u64,
    files: impl IntoIterator<Item = (usize, usize)>,
) -> Result<Vec<String>, String> {
    let templates = Vec::from_iter(assignment.group().tasks.iter().map(Task::templates));
    let mut arguments = vec![version.to_string(), "15".into()];
    for (at, index) in files {
        if let Some(template) = templates.get(at).and_then(|all| all.get(index)) {
            arguments.extend(file_arguments(assignment, pod, (at, index), template)?);
        }
    }
    Ok(shell(WRITE, arguments))
}

/// For the keeper: prints a template's source.
pub(crate) fn read_command(
    assignment: &Assignment,
    task: &Task,
    source: &str,
) -> Result<Vec<String>, String> {
    let (volume, path) = place(&container_name(&task.name), &assignment.task_path(task, source)?);
    Ok(shell(READ, seen_by_helpers(volume, &path)))
}

/// For the task's own container, whose first process is the task.
pub(crate) fn signal_command(signal: &str) -> Vec<String> {
    [BUSYBOX, "kill", "-s", signal, "1"].map(String::from).into()
}

/// For the task's own container.
pub(crate) fn script_command(assignment: &Assignment, task: &Task, script: &ChangeScript) -> Vec<String> {
    let variables = environment::of_task(assignment, task, &Default::default());
    let limit = seconds(script.timeout).max(1).to_string();
    let words = std::iter::once(&script.command).chain(&script.args);
    let start = [BUSYBOX, "timeout", "-s", "KILL", &limit].map(String::from);
    start.into_iter().chain(words.map(|word| assignment.interpolate(word, &variables))).collect()
}

/// Why no task of this pod can get this signal, if that is so.
pub(crate) fn signal_obstacle(pod: &Value, signal: &str) -> Option<String> {
    let name = signal.to_ascii_uppercase();
    if pod["spec"]["hostPID"] == true || pod["spec"]["shareProcessNamespace"] == true {
        Some("a signal to a task that shares its processes with others".into())
    } else {
        let is_blocked = matches!(name.trim_start_matches("SIG"), "KILL" | "STOP");
        is_blocked.then(|| format!("{name}, which reaches a container only from its node"))
    }
}

impl PodBuilder<'_> {
    /// Adds to the finished pod what its templates, artifacts and `check_restart` blocks need.
    pub(super) fn add_files(&mut self, pod: &mut Value) {
        self.add_liveness(pod);
        let mut helpers = self.fetchers(pod);
        helpers.extend(self.writers(pod));
        if !helpers.is_empty() {
            helpers.extend_from_slice(pod["spec"]["initContainers"].list());
            pod["spec"]["initContainers"] = compact(helpers.into());
        }
    }

    /// A task that gets signals or scripts is lent BusyBox, since its image may have no shell.
    pub(super) fn lend_to_templates(&mut self, containers: &mut [Value]) {
        let acts_inside = |it: &Template| matches!(it.change_mode, ChangeMode::Signal | ChangeMode::Script);
        for (task, container) in self.group.tasks.iter().zip(containers) {
            if task.templates().iter().any(acts_inside)
                && !container["volumeMounts"].list().contains(&tools_mount())
            {
                self.add_tools();
                push(&mut container["volumeMounts"], tools_mount());
            }
        }
    }

    /// A helper that may write any file of its `mounts`, and no other.
    fn file_helper(&mut self, name: &str, command: &[String], mounts: &[Value]) -> Value {
        let command = Vec::from_iter(command.iter().map(String::as_str));
        let mut helper = self.helper(name.trim_start_matches(PREFIX), &command);
        helper["volumeMounts"] = json!(mounts);
        helper["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        helper["securityContext"] = json!({
            "runAsUser": 0,
            "runAsGroup": 0,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER"]},
        });
        helper
    }

    fn writers(&mut self, pod: &mut Value) -> Vec<Value> {
        let mut arguments = vec![secret::FIRST_VERSION.to_string(), "0".into()];
        let mut can_change = false;
        for (at, task) in self.group.tasks.iter().enumerate() {
            let templates = task.templates();
            self.check_templates(pod, at, task, &templates);
            for (index, template) in templates.iter().enumerate() {
                match file_arguments(self.assignment, pod, (at, index), template) {
                    Ok(more) => arguments.extend(more),
                    Err(cause) => self.fail(format!("Tasks[{at}].Templates[{index}].DestPath"), cause),
                }
            }
            can_change |= templates.iter().any(|template| !template.once);
            let name = secret::variables_name(pod, at);
            if let Some(container) = container_of(pod, task).filter(|_| templates.iter().any(|it| it.env)) {
                environment::take_from_secret(container, self.assignment, task, &name);
            }
        }
        if !has_templates(self.group) {
            return Vec::new();
        }
        let is_late = has_sources(self.group);
        let source = json!({"secretName": secret::name(pod), "defaultMode": 0o400, "optional": is_late});
        push(&mut pod["spec"]["volumes"], json!({"name": RENDERED, "secret": source}));
        let own = |volume| json!({"name": volume, "mountPath": format!("/volumes/{volume}")});
        let mut mounts = Vec::from(["alloc", "local", "secrets"].map(own));
        mounts.push(json!({"name": RENDERED, "mountPath": "/rendered"}));
        let mut keeper =
            self.file_helper(KEEPER, &shell("trap exit TERM; sleep 2147483647 & wait", []), &mounts);
        keeper["restartPolicy"] = json!("Always");
        let writer = self.file_helper(WRITER, &shell(WRITE, arguments), &mounts);
        (can_change || is_late).then_some(keeper).into_iter().chain([writer]).collect()
    }

    /// Whether the task's `config` has a reference that only a template could answer. A source is read in the pod,
    /// which cannot change by then.
    fn refers_to_unknowns(&self, task: &Task) -> bool {
        let config = json!(self.assignment.config(task, &self.variables(task))).to_string();
        config.split("${").skip(1).any(|name| !name.starts_with("attr.") && !name.starts_with("meta."))
    }

    fn check_templates(&mut self, pod: &Value, at: usize, task: &Task, templates: &[Template]) {
        for problem in if self.is_sample { crate::template::problems(task) } else { Vec::new() } {
            self.fail(format!("Tasks[{at}].{}", problem.path), problem.message);
        }
        for (index, template) in templates.iter().enumerate() {
            let path = format!("Tasks[{at}].Templates[{index}]");
            if let Some(what) = signal_obstacle(pod, &template.change_signal)
                && template.change_mode == ChangeMode::Signal
            {
                self.refuse(format!("{path}.ChangeSignal"), what);
            }
            // The kubelet restarts a container at once, and nobody can render before it does.
            if task.restart.render_templates && (template.once || template.data.contains("secret ")) {
                self.refuse(
                    path.clone(),
                    "render_templates with a template that is rendered once or reads a secret",
                );
            }
            let source = &template.source;
            let is_of_node =
                source.starts_with('/') && !["/local/", "/secrets/"].iter().any(|it| source.starts_with(it));
            let what = if source.is_empty() {
                continue;
            } else if template.env && self.refers_to_unknowns(task) {
                "a template with both source and env where config refers to its variables; put its text in data"
            } else if is_of_node || self.group.tasks.iter().all(|it| it.artifacts().is_empty()) {
                "a template whose source is not among the group's artifacts; put its text in data"
            } else if let Err(cause) = self.assignment.task_path(task, source) {
                self.fail(format!("{path}.SourcePath"), cause);
                continue;
            } else {
                continue;
            };
            self.refuse(format!("{path}.SourcePath"), what);
        }
    }
}

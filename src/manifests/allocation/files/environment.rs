//! The variables of a task that has templates with `env`.
//!
//! They are in a Secret of the task's own, which the kubelet reads at each start of the container. The task's
//! `env` block is there too, since it may refer to them, and since what a pod's spec sets would win over them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::container_of;
use crate::manifests::allocation::ports::with_port_maps;
use crate::manifests::literal::literal;
use crate::manifests::object::Object;
use crate::model::Assignment;
use crate::model::docker::DIRECTORIES;
use crate::model::job::Task;

pub(crate) type Variables = BTreeMap<String, String>;

/// Those that the runner gives every task.
pub(crate) fn directories() -> Variables {
    DIRECTORIES.map(|(variable, name)| (variable.into(), format!("/{name}"))).into()
}

/// All of a task's variables, when its templates give `rendered`.
pub(super) fn of_task(assignment: &Assignment, task: &Task, rendered: &Variables) -> Variables {
    let mut assignment = with_port_maps(assignment);
    // Their ids are made up.
    assignment.allocation.devices.clear();
    let mut all =
        assignment.environment_over(task, rendered.clone().into_iter().chain(directories()).collect());
    all.extend(rendered.clone().into_iter().filter(|(name, _)| !name.starts_with("NOMAD_")));
    all
}

/// Those of them that are in its Secret.
pub(super) fn in_secret(assignment: &Assignment, task: &Task, rendered: &Variables) -> Variables {
    let mut all = of_task(assignment, task, rendered);
    all.retain(|name, _| rendered.contains_key(name) || !name.starts_with("NOMAD_"));
    all
}

pub(super) fn take_from_secret(container: &mut Value, assignment: &Assignment, task: &Task, secret: &str) {
    let moved = in_secret(assignment, task, &Variables::new());
    if let Some(own) = container.get_mut("env").and_then(Value::as_array_mut) {
        own.retain(|variable| !moved.contains_key(variable["name"].text()));
    }
    container["envFrom"] = json!([{"secretRef": {"name": secret}}]);
}

/// `text`, in which each name between two NULs becomes a reference that the kubelet expands.
fn with_references(text: &str) -> String {
    let (mut pieces, mut result) = (text.split('\0'), String::new());
    while let Some(plain) = pieces.next() {
        result += &match pieces.next() {
            // A `$` before the reference has to be escaped, as it is before a bracket.
            Some(name) => {
                format!("{}$({name})", literal(&format!("{plain}(")).strip_suffix('(').unwrap_or_default())
            }
            None => literal(plain),
        };
    }
    result
}

/// Has the kubelet fill in the Secret's variables where the task's arguments refer to them.
pub(crate) fn refer_to(
    pod: &mut Value,
    assignment: &Assignment,
    task: &Task,
    rendered: &Variables,
) -> Result<(), String> {
    let [plain, real] = [&Variables::new(), rendered].map(|it| of_task(assignment, task, it));
    let mut marked = plain.clone();
    marked.extend(
        in_secret(assignment, task, rendered).into_keys().map(|it| (it.clone(), format!("\0{it}\0"))),
    );
    let [plain, real, marked] = [plain, real, marked].map(|variables| {
        let config = assignment.config(task, &variables);
        let words = |key: &str| {
            let value = config.get(key).filter(|it| !it.is_null() && **it != "").into_iter();
            let items = value.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            Vec::from_iter(items.map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into)))
        };
        ["entrypoint", "command", "args"].map(words)
    });
    // The runtime quotes a program that it cannot find, in the pod's status and events.
    let program =
        |[entrypoint, command, _]: &[Vec<String>; 3]| entrypoint.first().or(command.first()).cloned();
    if program(&plain) != program(&real) {
        return Err("the program to run may not come from a template's variable; its arguments may".into());
    }
    let (Some(container), [entrypoint, command, args]) = (container_of(pod, task), marked) else {
        return Ok(());
    };
    for (key, words) in [("command", entrypoint), ("args", [command, args].concat())] {
        if words.iter().any(|word| word.contains('\0')) {
            container[key] = words.iter().map(|word| with_references(word)).collect();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_marked_name_is_left_for_the_kubelet_to_expand() {
        assert_eq!(super::with_references("$(A) $\0B\0\0C\0$"), "$$(A) $$$(B)$(C)$");
    }
}

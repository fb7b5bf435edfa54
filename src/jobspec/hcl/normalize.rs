//! Rewrites what only HCL can say into the form that JSON has, as Nomad's reader does.

use super::budget::Budget;
use crate::jobspec::schema::GROUP;
use crate::jobspec::source::Fault;
use crate::jobspec::tree::Block;

/// Attributes that stand for an operator, with the field that takes their value.
const SHORTHANDS: [(&str, &str); 8] = [
    ("version", "RTarget"),
    ("semver", "RTarget"),
    ("regexp", "RTarget"),
    ("set_contains", "RTarget"),
    ("set_contains_all", "RTarget"),
    ("set_contains_any", "RTarget"),
    ("distinct_hosts", "RTarget"),
    ("distinct_property", "LTarget"),
];

pub(super) fn job(job: &mut Block, budget: &Budget) -> Result<(), Fault> {
    let label = job.text("label").to_owned();
    job.attributes.remove("label");
    job.preset("ID", label.as_str());
    job.preset("Name", label);

    let lone_tasks = job.take("tasks").into_iter().map(|task| {
        let mut group = Block::new(&GROUP, task.at);
        group.set("Name", task.text("Name"));
        group.add("Tasks", task);
        group
    });
    for group in lone_tasks.collect::<Vec<_>>().into_iter().chain(job.take("TaskGroups")) {
        job.add("TaskGroups", group);
    }

    let (job_vault, job_secrets) = (job.take("vault").pop(), job.take("secrets"));
    for group in job.each("TaskGroups") {
        let (group_vault, group_secrets) = (group.take("vault").pop(), group.take("secrets"));
        for task in group.each("Tasks") {
            let vault =
                group_vault.as_ref().or(job_vault.as_ref()).filter(|_| !task.children.contains_key("Vault"));
            let secrets = group_secrets.iter().chain(&job_secrets).map(|secret| ("Secrets", secret));
            for (field, block) in vault.map(|vault| ("Vault", vault)).into_iter().chain(secrets) {
                let bytes = serde_json::to_string(block).map_or(0, |json| json.len());
                budget.spend(1024 + 16 * bytes).map_err(|message| Fault::new(block.at, message))?;
                task.add(field, block.clone());
            }
        }
    }
    complete(job)
}

fn complete(block: &mut Block) -> Result<(), Fault> {
    for child in block.children.values_mut().flatten() {
        complete(child)?;
    }
    match block.shape.name {
        "CONSTRAINT" | "AFFINITY" => condition(block),
        "NETWORK" => {
            for port in block.take("DynamicPorts") {
                let is_static =
                    port.attributes.get("Value").is_some_and(|number| number.value.as_i64() > Some(0));
                block.add(if is_static { "ReservedPorts" } else { "DynamicPorts" }, port);
            }
        }
        "TASK" if block.children.contains_key("Identities") => {
            for identity in block.children.insert("Identities", Vec::new()).unwrap_or_default() {
                let is_default = matches!(identity.text("Name"), "" | "default")
                    && !block.children.contains_key("Identity");
                block.add(if is_default { "Identity" } else { "Identities" }, identity);
            }
        }
        "TEMPLATE" => {
            block.preset("ChangeMode", "restart");
            block.preset("Perms", "0644");
            block.preset("Splay", 5_000_000_000_i64);
            block.preset("ErrMissingKey", false);
        }
        "CHANGE_SCRIPT" => {
            block.preset("Command", "");
            block.preset("Args", Vec::<String>::new());
            block.preset("Timeout", 5_000_000_000_i64);
            block.preset("FailOnError", false);
        }
        "VAULT" => {
            block.preset("Env", true);
            block.preset("DisableFile", false);
            block.preset("ChangeMode", "restart");
        }
        "PERIODIC" if block.attributes.contains_key("Spec") || block.attributes.contains_key("Specs") => {
            block.preset("SpecType", "cron");
        }
        "GROUP_SCALING" => scaling(block, "horizontal"),
        "TASK_SCALING" => {
            match block.attributes.remove("label").as_ref().and_then(|label| label.value.as_str()) {
                Some("cpu") => scaling(block, "vertical_cpu"),
                Some("mem") => scaling(block, "vertical_mem"),
                _ => {
                    return Err(Fault::new(
                        block.at,
                        "a task's scaling block is labelled \"cpu\" or \"mem\"",
                    ));
                }
            }
        }
        "LIFECYCLE" if !block.attributes.contains_key("Hook") => {
            return Err(Fault::new(block.at, "lifecycle needs the attribute \"hook\""));
        }
        _ => {}
    }
    Ok(())
}

fn condition(block: &mut Block) {
    for (operator, field) in SHORTHANDS {
        if let Some(mut operand) = block.attributes.remove(operator).filter(|operand| operand.value != "") {
            if let Some(flag) = operand.value.as_bool() {
                operand.value = flag.to_string().into();
            }
            block.attributes.insert(field, operand);
            block.set("Operand", operator);
        }
    }
    if block.text("Operand").is_empty() {
        block.set("Operand", "=");
    }
}

fn scaling(block: &mut Block, kind: &str) {
    block.preset("Type", kind);
    for field in ["ID", "Namespace"] {
        block.preset(field, "");
    }
    for field in ["CreateIndex", "ModifyIndex"] {
        block.preset(field, 0);
    }
}

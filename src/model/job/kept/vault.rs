//! Which `vault` blocks the built-in runners refuse. Nothing logs in to Vault, so a block may only say with
//! which role the templates read their secrets.

use super::TOKEN_KEYS;
use crate::model::Problem;
use crate::model::job::{Group, Job, Task};

const NO_TOKEN: &str =
    "a Vault token; a vault block may only serve templates, whose secrets come from the host";

impl Group {
    /// Why the task's block is refused, as far as the task's values show.
    pub(crate) fn vault_refusal(&self, task: &Task) -> Option<&'static str> {
        let reads_secrets =
            |it: &Task| it.templates().iter().any(|it| it.data.contains("secret") || !it.source.is_empty());
        let names_token = || {
            let text = serde_json::to_string(task).unwrap_or_default();
            text.contains("VAULT_TOKEN") || text.contains("vault_token")
        };
        // A reader of HCL fills in all the defaults, so a block without a mode was written as it is.
        let asks = match task.vault("ChangeMode").as_str() {
            None => *task.vault("Env") == true || *task.vault("DisableFile") == false,
            Some(mode) => mode == "signal",
        };
        let needs_token =
            task.expects_vault_token() && (names_token() || !self.tasks.iter().any(reads_secrets));
        (asks || needs_token).then_some(NO_TOKEN)
    }
}

impl Job {
    /// The keys by which its file asks for a token, or for something to follow a new one. Their values are the
    /// defaults, so only a job that has just been read can tell.
    pub(crate) fn vault_refusals(&self, runner: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            for (at, task) in group.tasks.iter().enumerate() {
                let block = format!("TaskGroups[{index}].Tasks[{at}].Vault");
                let asking = [
                    ("env = true", *task.vault("Env") == true),
                    ("disable_file = false", *task.vault("DisableFile") == false),
                    ("change_mode = \"restart\"", *task.vault("ChangeMode") == "restart"),
                ];
                for (key, (setting, asks)) in TOKEN_KEYS.into_iter().zip(asking) {
                    let path = format!("{block}.{key}");
                    // A default has its block's position.
                    if asks && self.positions.nearest(&path) != self.positions.nearest(&block) {
                        let message = format!("{runner} does not support {setting}, which needs {NO_TOKEN}");
                        problems.push(Problem::new(path, message));
                    }
                }
            }
        }
        problems
    }
}

//! Which of an engine's containers are this executor's. It touches no other.

use std::path::Path;

use serde_json::{Value, json};

use super::client::{Client, Failure, encoded};
use crate::executor::layout::{self, AllocationDir};

/// What the executor's own labels start with.
pub(super) const PREFIX: &str = "fleetcore.";
const KEYS: [&str; 5] = ["fleet", "root", "allocation", "task", "run"];

/// What a container is for, as its labels say.
#[derive(Clone, PartialEq)]
pub(super) struct Labels {
    pub(super) fleet: String,
    root: String,
    /// Its allocation's directory, from the root.
    allocation: String,
    /// Empty for the one that holds the allocation's network.
    pub(super) task: String,
    /// How often the task had restarted.
    run: String,
}

impl Labels {
    pub(super) fn new(fleet: &str, dir: &AllocationDir, task: &str, run: u32) -> Self {
        Self {
            fleet: fleet.into(),
            root: dir.root().display().to_string(),
            allocation: dir.0.strip_prefix(dir.root()).unwrap_or(&dir.0).display().to_string(),
            task: task.into(),
            run: run.to_string(),
        }
    }

    fn read(labels: &Value) -> Self {
        let [fleet, root, allocation, task, run] =
            KEYS.map(|key| labels[format!("{PREFIX}{key}")].as_str().unwrap_or_default().to_owned());
        Self { fleet, root, allocation, task, run }
    }

    fn values(&self) -> [&str; 5] {
        [&self.fleet, &self.root, &self.allocation, &self.task, &self.run]
    }

    pub(super) fn add_to(&self, labels: &mut Value) {
        for (key, value) in KEYS.into_iter().zip(self.values()) {
            labels[format!("{PREFIX}{key}")] = json!(value);
        }
    }

    pub(super) fn dir(&self) -> AllocationDir {
        AllocationDir(Path::new(&self.root).join(&self.allocation))
    }

    /// The container's name. An image that is made from a container hands its labels on, but not that.
    pub(super) fn name(&self) -> String {
        let plain = self.task.chars().filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c));
        let task = String::from_iter(plain.skip_while(|c| !c.is_ascii_alphanumeric()).take(40));
        let (id, _) = self.dir().identity().unwrap_or_default();
        let task = if task.is_empty() { "network" } else { &task };
        format!("{task}-{id}-{:016x}", layout::digest(&self.values().join("\0")))
    }
}

/// One of the executor's containers.
pub(super) struct Found {
    pub(super) id: String,
    pub(super) labels: Labels,
    state: String,
}

impl Found {
    pub(super) fn is_running(&self) -> bool {
        self.state == "running"
    }

    pub(super) fn was_started(&self) -> bool {
        matches!(self.state.as_str(), "running" | "paused" | "stopping" | "stopped" | "exited")
    }

    /// Kills it if it runs. Its volumes that have no name go with it.
    pub(super) fn remove(&self, client: &Client) -> Result<(), Failure> {
        // Podman would wait ten seconds for it to stop by itself.
        if self.is_running() {
            let request = format!("POST /containers/{}/kill?signal=9", self.id);
            if let Err(away @ Failure::Away(_)) = client.call_if_present(&request) {
                return Err(away);
            }
        }
        let removed = client.call_if_present(&format!("DELETE /containers/{}?force=1&v=1", self.id));
        removed.map(drop).map_err(|failure| failure.of("cannot remove a container"))
    }
}

/// The id in an answer, which later stands in requests.
pub(super) fn id_in(container: &Value) -> Option<String> {
    let id =
        container["Id"].as_str().filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit()));
    id.map(String::from)
}

/// The containers of the executor at `root`, of any fleet, or only those of one allocation. A network's holder comes
/// last, since Podman removes it only after those that have joined it.
pub(super) fn list(
    client: &Client,
    root: &Path,
    only: Option<&AllocationDir>,
) -> Result<Vec<Found>, Failure> {
    let of_allocation =
        only.map(|dir| format!("{PREFIX}allocation={}", Labels::new("", dir, "", 0).allocation));
    // Podman splits a filter at commas, which only the root's path can hold.
    let filters = json!({"label": [of_allocation.unwrap_or(format!("{PREFIX}root"))]});
    let request = format!("GET /containers/json?all=1&filters={}", encoded(&filters.to_string()));
    let all =
        client.call(&request, &Value::Null).map_err(|failure| failure.of("cannot list the containers"))?;
    let own = all.as_array().into_iter().flatten().filter_map(|container| {
        let labels = Labels::read(&container["Labels"]);
        let name = json!(format!("/{}", labels.name()));
        let is_own = Path::new(&labels.root) == root
            && only.is_none_or(|dir| labels.dir().0 == dir.0)
            && container["Names"].as_array()?.contains(&name);
        let found = Found { id: id_in(container)?, labels, state: container["State"].as_str()?.into() };
        is_own.then_some(found)
    });
    let mut own = Vec::from_iter(own);
    own.sort_by_key(|found| found.labels.task.is_empty());
    Ok(own)
}

//! Making and starting a task's container, or finding that this was done.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::{Client, Failure};
use super::image::{Image, USUAL_PULL_TIMEOUT};
use super::ownership::{self, Found, Labels};
use super::spec::{self, Spec};
use super::{Container, Engine, paths};
use crate::executor::layout::{self, AllocationDir};
use crate::executor::program::AllocationContext;
use crate::model::job::Task;
use crate::model::{Port, Trust};
use crate::os::interfaces;

/// The kind of the record that says for which run a task's container was last asked for.
const RECORD: &str = "container";

/// Whether the engine may have any container of this allocation.
pub(super) fn has_had_containers(dir: &AllocationDir) -> bool {
    let is_record = |path: &std::path::PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(RECORD))
    };
    layout::entries(&dir.records()).map_or(true, |all| all.iter().any(is_record))
}

/// How far an errand has got.
pub(super) enum Step {
    MustPull(Vec<Image>),
    Pulled,
    Started(Container),
}

/// All that one start needs, so that it can be done on another thread.
pub(super) struct Creation {
    dir: AllocationDir,
    task: String,
    run: u32,
    spec: Spec,
    infra_image: Image,
    trust: Trust,
    /// What no message may show.
    pub(super) secrets: Vec<String>,
    /// Held while a task of the allocation sees to the network that they share.
    network_turn: Arc<Mutex<()>>,
}

impl Creation {
    pub(super) fn new(
        engine: &Engine,
        context: &AllocationContext,
        task: &Task,
        run: u32,
    ) -> Result<Self, String> {
        let spec = spec::of_start(context, task)?;
        let password = spec.image.login.as_ref().map(|login| login.password.clone());
        Ok(Self {
            dir: context.dir.clone(),
            task: task.name.clone(),
            run,
            infra_image: Image {
                name: engine.infra_image.clone(),
                pull_timeout: USUAL_PULL_TIMEOUT,
                ..Image::default()
            },
            trust: context.facilities.trust.clone(),
            secrets: spec.confidential.iter().cloned().chain(password).collect(),
            spec,
            network_turn: context.network_turn.clone(),
        })
    }

    /// It may be repeated, also by a later executor, wherever it was cut short.
    pub(super) fn start(&self, client: &Client, fleet: &str, has_pulled: bool) -> Result<Step, Failure> {
        let (labels, record) =
            (Labels::new(fleet, &self.dir, &self.task, self.run), self.dir.record(RECORD, &self.task));
        let of_disk = |error| Failure::Refused(500, format!("cannot use {record:?}: {error}"));
        // Without the record, a container with these labels has the directories of an allocation that is gone.
        let was_asked_for = layout::load(&record).map_err(of_disk)? == Some(self.run);
        for found in self.list(client, fleet)? {
            if found.labels == labels && was_asked_for && found.was_started() {
                return Ok(self.started(client, found.id));
            }
            let is_of_task = !found.labels.task.is_empty();
            if found.labels.task == self.task || is_of_task && self.spec.must_run_alone {
                found.remove(client)?;
            }
        }
        if !has_pulled {
            let mut missing = Vec::new();
            for image in
                [&self.spec.image].into_iter().chain(self.spec.holder.as_ref().map(|_| &self.infra_image))
            {
                missing.extend(image.must_be_pulled(client)?.then(|| image.clone()));
            }
            if !missing.is_empty() {
                return Ok(Step::MustPull(missing));
            }
        }
        let mut body = self.spec.body.clone();
        body["HostConfig"]["Binds"] = json!(
            paths::binds(&self.dir, &self.task, &self.spec.binds, &self.trust).map_err(Failure::Lasting)?
        );
        layout::save(&record, &self.run).map_err(of_disk)?;
        for volume in &self.spec.volumes {
            client
                .call("POST /volumes/create", volume)
                .map_err(|failure| failure.of("cannot create a volume"))?;
        }
        match &self.spec.holder {
            Some(holder) => {
                let id =
                    self.hold_network(client, fleet, holder).map_err(|it| it.of("its group's network"))?;
                body["HostConfig"]["NetworkMode"] = json!(format!("container:{id}"));
                // Podman hands no name on with the network. Docker does, and refuses a container that has its own.
                if let Some(name) = holder.get("Hostname") {
                    let mut named = body.clone();
                    named["Hostname"] = name.clone();
                    match run(client, &labels, named) {
                        Err(Failure::Refused(_, why)) if why.contains("conflicting options") => {}
                        result => return result.map(|id| self.started(client, id)),
                    }
                }
            }
            None => publish(&mut body, &self.spec.ports)?,
        }
        run(client, &labels, body).map(|id| self.started(client, id))
    }

    fn started(&self, client: &Client, id: String) -> Step {
        Step::Started(Container {
            socket: client.socket().into(),
            id,
            has_terminal: self.spec.body["Tty"] == true,
        })
    }

    fn list(&self, client: &Client, fleet: &str) -> Result<Vec<Found>, Failure> {
        let mut all = ownership::list(client, self.dir.root(), Some(&self.dir))?;
        all.retain(|found| found.labels.fleet == fleet);
        Ok(all)
    }

    /// The id of the running container whose network the allocation's tasks share.
    fn hold_network(&self, client: &Client, fleet: &str, holder: &Value) -> Result<String, Failure> {
        let _turn = self.network_turn.lock();
        let (labels, all) = (Labels::new(fleet, &self.dir, "", 0), self.list(client, fleet)?);
        match all.iter().find(|found| found.labels == labels) {
            Some(found) if found.is_running() => return Ok(found.id.clone()),
            // Those that still run have lost their network with it. They end now, and restart into the new one.
            Some(_) => all.iter().try_for_each(|found| found.remove(client))?,
            None => {}
        }
        let mut body = holder.clone();
        body["Image"] = json!(self.infra_image.name);
        publish(&mut body, &self.spec.ports)?;
        run(client, &labels, body)
    }
}

/// Opens `ports` on the machine, for TCP and UDP.
fn publish(body: &mut Value, ports: &[Port]) -> Result<(), Failure> {
    let own = interfaces()
        .map_err(|error| Failure::Refused(500, format!("cannot list this host's addresses: {error}")))?;
    for port in ports {
        // Any other address leads here through a translation, to an interface that only the host knows.
        let address = port
            .address
            .parse()
            .ok()
            .filter(|it: &IpAddr| it.is_loopback() || own.iter().any(|(_, own)| own == it));
        let binding = json!({
            "HostIp": address.map(|it| it.to_string()).unwrap_or_default(),
            "HostPort": port.value.to_string(),
        });
        for inside in ["tcp", "udp"].map(|protocol| format!("{}/{protocol}", port.to)) {
            body["ExposedPorts"][&inside] = json!({});
            match &mut body["HostConfig"]["PortBindings"][&inside] {
                Value::Array(others) => others.push(binding.clone()),
                none => *none = json!([binding]),
            }
        }
    }
    Ok(())
}

/// Creates and starts a container, and gives its id. One that does not start is removed with the next or the last.
fn run(client: &Client, labels: &Labels, mut body: Value) -> Result<String, Failure> {
    labels.add_to(&mut body["Labels"]);
    let created = match client.call(&format!("POST /containers/create?name={}", labels.name()), &body) {
        // An earlier request is still under way.
        Err(Failure::Refused(409, why)) => Err(Failure::Away(format!("its container's name: {why}"))),
        created => created.map_err(|failure| failure.of("cannot create the container")),
    };
    let id =
        ownership::id_in(&created?).ok_or_else(|| Failure::Refused(500, "the engine gave no id".into()))?;
    if let Some(runtime) = body["HostConfig"]["Runtime"].as_str() {
        // Podman takes the field, and uses its usual runtime.
        if client.call(&format!("GET /containers/{id}/json"), &Value::Null)?["HostConfig"]["Runtime"]
            != runtime
        {
            return Err(Failure::Lasting(format!(
                "the container engine does not use the runtime {runtime:?}"
            )));
        }
    }
    let started = client.call(&format!("POST /containers/{id}/start"), &Value::Null);
    started.map(|_| id).map_err(|failure| failure.of("cannot start the container"))
}

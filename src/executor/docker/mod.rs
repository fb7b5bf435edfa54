//! The drivers `docker` and `podman`: tasks as containers of an engine whose socket the host names.
//!
//! The supervisor never calls the engine. Errands pull, create, start and remove. A container that runs has a keeper,
//! which copies its output, passes signals on and ends when it does, so that it is supervised like any process.

mod client;
mod creation;
mod image;
mod launch;
mod leftovers;
mod ownership;
mod paths;
mod spec;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) use self::launch::Launch;
pub(super) use self::leftovers::{Removal, Sweeper, remove_all_on};
pub(super) use self::spec::problems;
use super::layout;
use super::program::{AllocationContext, Exit, START_PATIENCE};
use crate::model::job::Task;
use crate::os::keeper::protocol::{ContainerEnd, Order};
use crate::os::process::{Identity, Process, log_limits};

/// What holds the network of a group in `bridge` mode, unless the host names another image.
pub(crate) const INFRA_IMAGE: &str = "registry.k8s.io/pause:3.10";

/// The host's settings.
#[derive(Clone)]
pub(super) struct Engine {
    pub(super) socket: String,
    pub(super) infra_image: String,
}

impl Engine {
    /// What is wrong with them, if anything is.
    pub(super) fn complaint(&self) -> Option<String> {
        use crate::os::unix::MAX_PATH_BYTES;
        let Self { socket, infra_image } = self;
        if !socket.starts_with('/') || socket.contains('\0') || socket.len() > MAX_PATH_BYTES {
            let form = format!("the absolute path of a Unix socket, of at most {MAX_PATH_BYTES} bytes");
            Some(format!("docker_socket must be {form}; got {socket:?}"))
        } else {
            let wrong = || format!("docker_infra_image must name an image; got {infra_image:?}");
            image::split(infra_image).is_none().then(wrong)
        }
    }
}

/// A container that was started for a task.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Container {
    /// Its engine's, which stays right for it if the host's setting changes.
    socket: String,
    id: String,
    has_terminal: bool,
}

/// The file in which the keepers of one container note how far they have got, beside the task's record.
fn progress(record: &Path) -> PathBuf {
    record.with_extension("progress")
}

/// Makes that file for a new container. It has its size from the start, so that a full disk loses nothing.
pub(super) fn reset_progress(record: &Path) -> io::Result<()> {
    fs::write(progress(record), [b' '; 128])
}

/// How the task's container has ended. None if no keeper has seen that, so that it may still run.
pub(super) fn end(record: &Path) -> Option<Exit> {
    Some(match ContainerEnd::decode(&fs::read_to_string(progress(record)).ok()?)? {
        ContainerEnd::Exited(code) => Exit::Code(code),
        ContainerEnd::OutOfMemory(code) => Exit::OutOfMemory(code),
        ContainerEnd::Gone => Exit::Removed,
    })
}

impl Container {
    fn order(&self) -> Order {
        Order { engine_socket: self.socket.clone(), container: Some(self.id.clone()), ..Order::default() }
    }

    /// Starts a keeper for it, once `save` has written the task's `record`.
    pub(super) fn follow(
        &self,
        (context, task): (&AllocationContext, &Task),
        record: &Path,
        save: impl FnOnce(&Identity) -> io::Result<()>,
    ) -> io::Result<Process> {
        // A power cut may have taken it.
        if !progress(record).try_exists()? {
            reset_progress(record)?;
        }
        let (log_files, log_file_mib) = log_limits(&task.log_policy());
        let order = Order {
            container_progress: progress(record).display().to_string(),
            container_has_terminal: self.has_terminal,
            log_name: Some(layout::encode(&task.name)),
            log_files,
            log_file_mib,
            ..self.order()
        };
        let (state, logs) = (record.with_extension("state"), Some(context.dir.create_logs()?));
        let launch = crate::os::keeper::Launch { state: Some(&state), logs, patience: START_PATIENCE };
        context.facilities.keeper()?.start(&order, launch, save)
    }

    /// The order to run a script in it.
    pub(super) fn script(
        &self,
        command: &str,
        args: &[String],
        variables: &BTreeMap<String, String>,
    ) -> Order {
        let words = Vec::from_iter([command].into_iter().chain(args.iter().map(String::as_str)));
        let script =
            json!({"Cmd": words, "Env": environment(variables), "AttachStdout": true, "AttachStderr": true});
        Order { container_script: Some(script.to_string()), ..self.order() }
    }
}

fn environment(variables: &BTreeMap<String, String>) -> Vec<String> {
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

//! What a task's container sees besides its image.

use serde_json::{Value, json};

use super::directories::place;
use super::pod::{PodBuilder, unsupported};
use crate::manifests::object::Object;
use crate::model::docker::DIRECTORIES;
use crate::model::docker::config::{Config, untrusted};
use crate::model::docker::volume::{MARK, absolute, volume};
use crate::model::job::{Task, VolumeMount};
use crate::model::text::quoted;
use crate::model::{Trust, task_path};

/// The directories in `/alloc`.
const SHARED: [&str; 3] = ["data", "logs", "tmp"];

const MAX_MOUNTS: usize = 256;

const NO_DRIVERS: &str = "a volume's driver or its options; use a host volume";

/// One mount, as a job asks for it.
#[derive(Default)]
struct Mount {
    volume: String,
    sub_path: String,
    target: String,
    is_read_only: bool,
    /// In the words of Docker or of a `volume_mount`.
    propagation: String,
    /// It is a path of the node that is to be labelled for SELinux.
    is_labelled: bool,
}

/// The mounts of one container.
struct Mounts {
    container: String,
    all: Vec<Value>,
    is_privileged: bool,
    /// It may mount things itself.
    may_mount: bool,
    /// Whether the runner lets it shed its confinement, and whether a mount needs that.
    may_be_unconfined: bool,
    is_unconfined: bool,
}

impl Mounts {
    fn new(container: &Value, trust: &Trust) -> Self {
        let (name, security) = (container["name"].text(), &container["securityContext"]);
        let own = DIRECTORIES.map(|(_, volume)| {
            json!({"name": volume, "mountPath": format!("/{volume}"), "subPath": (volume != "alloc").then_some(name)})
        });
        // The kubelet makes a sub-path's directory, open to every user. They are mounted out of the way, so
        // that /alloc stays one mount and a file can be renamed from one of them to another.
        let shared = SHARED
            .map(|name| json!({"name": "alloc", "mountPath": format!("/.alloc/{name}"), "subPath": name}));
        Self {
            container: name.into(),
            may_be_unconfined: trust.privileged,
            is_unconfined: false,
            all: own.into_iter().chain(shared).collect(),
            is_privileged: security["privileged"] == true,
            may_mount: security["capabilities"]["add"]
                .list()
                .iter()
                .any(|it| it == "SYS_ADMIN" || it == "ALL"),
        }
    }

    fn add(&mut self, mount: Mount) -> Result<(), String> {
        let target = absolute(&mount.target);
        if target == "/" {
            return Err("a mount needs a target other than \"/\"".into());
        }
        if self.all.len() >= MAX_MOUNTS {
            return Err(format!("a task has more than the limit of {MAX_MOUNTS} mounts"));
        }
        if mount.is_labelled && !self.may_be_unconfined {
            return Err(untrusted(
                "a label for SELinux, in place of which the task goes unconfined,",
                "privileged",
            ));
        }
        self.is_unconfined |= mount.is_labelled;
        let propagation = match mount.propagation.as_str() {
            "" | "private" | "rprivate" => None,
            "slave" | "rslave" | "host-to-task" => Some("HostToContainer"),
            "shared" | "rshared" | "bidirectional" if self.is_privileged => Some("Bidirectional"),
            // It makes no mounts that could go the other way.
            "shared" | "rshared" | "bidirectional" if !self.may_mount => Some("HostToContainer"),
            "shared" | "rshared" | "bidirectional" => {
                return Err(unsupported("mounts that propagate from a task that is not privileged"));
            }
            other => return Err(format!("{} is no kind of propagation", quoted(other))),
        };
        let mount = json!({
            "name": mount.volume,
            "mountPath": target,
            "subPath": Some(mount.sub_path).filter(|it| !it.is_empty()),
            "readOnly": mount.is_read_only.then_some(true),
            "mountPropagation": propagation,
        });
        let source = |it: &Value| [it["name"].clone(), it["subPath"].clone(), it["readOnly"].clone()];
        match self.all.iter().find(|it| it["mountPath"] == target) {
            None => self.all.push(mount),
            Some(other) if source(other) == source(&mount) => {}
            Some(_) => return Err(format!("two things are mounted at {}", quoted(&target))),
        }
        Ok(())
    }

    /// Mounts a path in the task's directory.
    fn add_own(&mut self, path: &str, mount: &Mount) -> Result<(), String> {
        // In the task's directory itself, two are volumes of their own.
        let inner = ["local", "secrets"].into_iter().filter(|_| path.is_empty()).map(|name| (name, name));
        [(path, "")].into_iter().chain(inner).try_for_each(|(path, below)| {
            let ((volume, sub_path), target) =
                (place(&self.container, path), format!("{}/{below}", mount.target));
            let (is_read_only, propagation) = (mount.is_read_only, mount.propagation.clone());
            self.add(Mount {
                volume: volume.into(),
                sub_path,
                target,
                is_read_only,
                propagation,
                is_labelled: false,
            })
        })
    }
}

/// An entry of `volumes`, as its source and the rest.
fn docker_volume<'t>(config: &Config, text: &'t str) -> Result<Option<(&'t str, Mount)>, String> {
    let Some(asked) = volume(config, text)? else { return Ok(None) };
    // The kubelet labels the task's own directories.
    let is_labelled = !asked.label.is_empty() && asked.source.starts_with('/');
    let (target, propagation) = (asked.target.into(), asked.propagation.into());
    Ok(Some((
        asked.source,
        Mount { target, propagation, is_read_only: asked.is_read_only, is_labelled, ..Mount::default() },
    )))
}

impl PodBuilder<'_> {
    /// The container has its name and its security context already.
    pub(super) fn add_mounts(&mut self, path: &str, task: &Task, config: &mut Config, container: &mut Value) {
        let devices = config.blocks("devices");
        if !devices.is_empty() {
            // A kubelet lets no other container open a device that it was not given by a plugin.
            self.needs_privilege(config, "devices", "a device, which makes the task privileged,");
            if container["securityContext"]["allowPrivilegeEscalation"] == false {
                config.refuse("devices", "no-new-privileges in a task with devices");
            }
            container["securityContext"]["privileged"] = json!(true);
        }
        let mut mounts = Mounts::new(container, &self.scope.trust);
        let driver = config.choice("volume_driver");
        if !matches!(driver.as_str(), "" | "local") {
            config.refuse("volume_driver", NO_DRIVERS);
        }
        for text in config.texts("volumes") {
            let added = docker_volume(config, &text).and_then(|parsed| match parsed {
                None => Ok(()),
                // With a driver, Docker reads a relative source as a volume's name.
                Some((name, mount)) if !driver.is_empty() && !name.contains('/') => {
                    let volume = self.named_volume(config, name)?;
                    self.fill_volume(task, &volume, Some(absolute(&mount.target)));
                    mounts.add(Mount { volume, ..mount })
                }
                Some((source, mount)) => self.bind(config, source, mount, &mut mounts),
            });
            if let Err(cause) = added {
                config.fail("volumes", cause);
            }
        }
        for mut block in ["mount", "mounts"].map(|key| config.blocks(key)).into_iter().flatten() {
            if let Err(cause) = self.docker_mount(task, &mut block, &mut mounts) {
                block.fail("source", cause);
            }
            block.refuse_rest();
        }
        for mut device in devices {
            if let Err(cause) = self.docker_device(&mut device, &mut mounts) {
                device.fail("host_path", cause);
            }
            device.refuse_rest();
        }
        let bytes = config.number("shm_size");
        if bytes > 0 {
            let mount =
                Mount { volume: self.memory_volume(bytes), target: "/dev/shm".into(), ..Mount::default() };
            mounts.add(mount).unwrap_or_else(|cause| config.fail("shm_size", cause));
        }
        for (index, asked) in task.volume_mounts().into_iter().enumerate() {
            if let Err(cause) = self.requested_volume(task, asked, &mut mounts) {
                self.fail(format!("{path}.VolumeMounts[{index}]"), cause);
            }
        }
        // Kubernetes labels no path of a node, and this type of process may use a file with any label.
        if mounts.is_unconfined {
            container["securityContext"]["seLinuxOptions"]["type"] = json!("spc_t");
        }
        container["volumeMounts"] = mounts.all.into();
    }

    /// Adds a volume to the pod, and gives its name.
    fn add_volume(&mut self, mut source: Value) -> String {
        let name = format!("mount-{}", self.volumes.len());
        source["name"] = json!(name);
        self.volumes.push(source);
        name
    }

    /// The volume for a path of the machine. As with Docker, one that does not exist becomes a directory.
    pub(super) fn path_volume(&mut self, path: &str) -> String {
        let known =
            self.volumes.iter().find(|it| it["hostPath"]["path"] == path).map(|it| it["name"].text().into());
        known.unwrap_or_else(|| self.add_volume(json!({"hostPath": {"path": path}})))
    }

    /// Zero bytes are no limit but the container's own.
    fn memory_volume(&mut self, bytes: u64) -> String {
        self.add_volume(
            json!({"emptyDir": {"medium": "Memory", "sizeLimit": (bytes > 0).then(|| bytes.to_string())}}),
        )
    }

    /// Mounts a path of the machine, or a relative one in the task's directory.
    fn bind(
        &mut self,
        config: &Config,
        source: &str,
        mount: Mount,
        mounts: &mut Mounts,
    ) -> Result<(), String> {
        let (trust, shown) = (&self.scope.trust, quoted(&source.replace(MARK, "")));
        let refusal = || untrusted(format!("the path {shown}"), "host_paths");
        if let Some((start, _)) = source.split_once("${") {
            if !config.is_open(source) {
                return Err(format!("the path {shown} has a reference to nothing"));
            }
            let is_own = !start.is_empty() && !start.starts_with('/');
            let may_be_allowed =
                trust.allows_path(source) || trust.host_paths.iter().any(|it| it.starts_with(start));
            return if is_own || may_be_allowed { Ok(()) } else { Err(refusal()) };
        }
        if source.starts_with('/') {
            let path = absolute(source);
            if !trust.allows_path(&path) {
                return Err(refusal());
            }
            return mounts.add(Mount { volume: self.path_volume(&path), ..mount });
        }
        let above = if source.starts_with(&format!("{MARK}/alloc")) { ".." } else { "" };
        let path = task_path::clean(&format!("{above}{}", source.replace(MARK, "")));
        mounts.add_own(&path.ok_or(format!("the path {shown} leads outside the task's directories"))?, &mount)
    }

    fn docker_mount(&mut self, task: &Task, block: &mut Config, mounts: &mut Mounts) -> Result<(), String> {
        let (kind, source) = (block.choice("type"), block.text("source").unwrap_or_default());
        let (target, is_read_only) = (block.text("target").unwrap_or_default(), block.flag("readonly"));
        let (mut mount, mut bytes, mut is_filled) =
            (Mount { target, is_read_only, ..Mount::default() }, 0, true);
        for mut options in block.blocks("bind_options") {
            mount.propagation = options.choice("propagation");
            options.refuse_rest();
        }
        for mut options in block.blocks("tmpfs_options") {
            bytes = options.number("size");
            if !matches!(options.number("mode"), 0 | 0o777 | 0o1777) {
                options.refuse("mode", "a mode for a tmpfs; every user may write to it");
            }
            options.refuse_rest();
        }
        for mut options in block.blocks("volume_options") {
            is_filled = !options.flag("no_copy");
            for mut driver in options.blocks("driver_config") {
                if !matches!(driver.choice("name").as_str(), "" | "local")
                    || !driver.pairs("options").is_empty()
                {
                    options.refuse("driver_config", NO_DRIVERS);
                }
            }
            options.lacks("labels", "a volume is a directory of the node");
            options.refuse_rest();
        }
        match kind.as_str() {
            "bind" if source.is_empty() => return Err("a mount of the type \"bind\" needs a source".into()),
            "bind" => return self.bind(block, &source, mount, mounts),
            "tmpfs" => mount.volume = self.memory_volume(bytes),
            "" | "volume" => {
                mount.volume = match source.as_str() {
                    "" => self.add_volume(json!({"emptyDir": {}})),
                    name => self.named_volume(block, name)?,
                };
                self.fill_volume(task, &mount.volume, is_filled.then(|| absolute(&mount.target)));
            }
            other => return Err(unsupported(format!("a mount of the type {}", quoted(other)))),
        }
        mounts.add(mount)
    }

    fn docker_device(&mut self, device: &mut Config, mounts: &mut Mounts) -> Result<(), String> {
        let (source, permissions) =
            (device.text("host_path").unwrap_or_default(), device.choice("cgroup_permissions"));
        let target = device.text("container_path").unwrap_or_else(|| source.clone());
        if !permissions.is_empty() && !permissions.contains('w') {
            return Err(unsupported("a device that may not be written"));
        }
        if !source.starts_with('/') && !device.is_open(&source) {
            return Err("a device needs an absolute host_path".into());
        }
        self.bind(device, &source, Mount { target, ..Mount::default() }, mounts)
    }

    fn requested_volume(
        &mut self,
        task: &Task,
        asked: VolumeMount,
        mounts: &mut Mounts,
    ) -> Result<(), String> {
        let assignment = self.assignment;
        let request = self.requested_volumes.get(&asked.volume).cloned().unwrap_or_default();
        let (volume, is_read_only) = match assignment.profile.volumes.get(&request.source) {
            _ if !request.is_of_host() => (self.claim_volume(&request), false),
            Some(offered) => (self.path_volume(&offered.path), offered.read_only),
            None if self.is_sample => (self.path_volume(&request.source), false),
            None => return Err(format!("the node has no host volume {}", quoted(&request.source))),
        };
        mounts.add(Mount {
            volume,
            target: assignment.interpolate(&asked.destination, &self.variables(task)),
            is_read_only: is_read_only || asked.read_only || !request.is_written(),
            propagation: asked.propagation_mode,
            is_labelled: !asked.selinux_label.is_empty() && request.is_of_host(),
            ..Mount::default()
        })
    }
}

//! What a container sees besides its image.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{RUNNER, Reader, Spec};
use crate::model::docker::DIRECTORIES;
use crate::model::docker::config::{Config, untrusted};
use crate::model::docker::volume::{MARK, absolute, volume};
use crate::model::job::{Hook, Task};
use crate::model::text::quoted;
use crate::model::{Assignment, Trust, task_path};

/// A named volume may be anybody's, so it needs the trust that its directory under Docker's usual root would.
const VOLUMES: &str = "/var/lib/docker/volumes";
const MAX_MOUNTS: usize = 256;

#[derive(Clone, PartialEq)]
pub(in crate::executor::docker) enum Source {
    /// A clean path from the task's directory.
    Own(String),
    /// A path of the machine that the job names.
    Host(String),
    /// The path of a host volume.
    Offered(String),
    /// One of the engine's volumes.
    Volume(String),
}

#[derive(Clone, PartialEq)]
pub(in crate::executor::docker) struct Bind {
    pub(in crate::executor::docker) source: Source,
    pub(in crate::executor::docker) target: String,
    pub(in crate::executor::docker) options: Vec<String>,
}

/// How a job wants something mounted.
#[derive(Default)]
struct Manner<'a> {
    is_read_only: bool,
    propagation: &'a str,
    /// `z` or `Z`, for SELinux.
    label: &'a str,
    is_left_empty: bool,
}

impl Bind {
    fn new(source: Source, target: &str, manner: &Manner<'_>) -> Result<Self, String> {
        let propagation = match manner.propagation {
            "" | "private" | "rprivate" => "",
            "host-to-task" => "rslave",
            "bidirectional" => "rshared",
            known @ ("slave" | "rslave" | "shared" | "rshared") => known,
            other => return Err(format!("{} is no kind of propagation", quoted(other))),
        };
        // Where SELinux is on, a container could not otherwise use its own directories.
        let label = if matches!(source, Source::Own(_)) { "z" } else { manner.label };
        let access = if manner.is_read_only { "ro" } else { "rw" };
        let options = [access, propagation, label, if manner.is_left_empty { "nocopy" } else { "" }];
        let options = options.into_iter().filter(|it| !it.is_empty()).map(String::from).collect();
        Ok(Self { source, target: target_of(target)?, options })
    }
}

fn target_of(written: &str) -> Result<String, String> {
    match absolute(written) {
        target if target == "/" => Err("a mount needs a target other than \"/\"".into()),
        // The engines would take what follows for options.
        target if target.contains([':', ',']) => {
            Err("a mount's target cannot have a colon or a comma".into())
        }
        target => Ok(target),
    }
}

/// Adds the task's three directories where nothing else is mounted, and looks for two things in one place.
pub(super) fn add_directories(spec: &mut Spec) -> Result<(), String> {
    let others = [&spec.body["HostConfig"]["Tmpfs"], &spec.body["Volumes"]];
    let mut taken = BTreeSet::from_iter(
        others.into_iter().filter_map(Value::as_object).flat_map(|it| it.keys().cloned()),
    );
    let mut binds: Vec<Bind> = Vec::new();
    for bind in std::mem::take(&mut spec.binds) {
        if taken.insert(bind.target.clone()) {
            binds.push(bind);
        } else if !binds.contains(&bind) {
            return Err(format!("two things are mounted at {}", quoted(&bind.target)));
        }
    }
    for (variable, name) in DIRECTORIES.into_iter().filter(|(_, name)| !taken.contains(&format!("/{name}"))) {
        binds.push(Bind::new(
            Source::Own(task_path::directories()[variable].clone()),
            name,
            &Manner::default(),
        )?);
    }
    spec.binds = binds;
    Ok(())
}

/// The problems of the task's `volume_mount` blocks.
pub(super) fn of_host_volumes(task: &Task, trust: &Trust, path: &str) -> Vec<(String, String)> {
    let mut problems = Vec::new();
    for (index, mount) in task.volume_mounts().iter().enumerate() {
        let mut add =
            |key: &str, message| problems.push((format!("{path}.VolumeMounts[{index}].{key}"), message));
        if mount.propagation_mode == "bidirectional" && !trust.privileged {
            add("PropagationMode", untrusted("a mount that propagates to the machine", "privileged"));
        }
        if !matches!(mount.selinux_label.as_str(), "" | "z" | "Z") {
            add("SELinuxLabel", "selinux_label must be \"z\" or \"Z\"".into());
        }
        if let Some(why) = target_of(&mount.destination).err().filter(|_| !mount.destination.contains("${")) {
            add("Destination", why);
        }
    }
    problems
}

/// The task's `volume_mount` blocks, on its machine.
pub(super) fn host_volumes(
    assignment: &Assignment,
    task: &Task,
    variables: &BTreeMap<String, String>,
) -> Result<Vec<Bind>, String> {
    let bind = |mount: crate::model::job::VolumeMount| {
        let (path, is_read_only) = crate::executor::sandbox::offered(assignment, &mount)?;
        let (propagation, label) = (mount.propagation_mode.as_str(), mount.selinux_label.as_str());
        let manner = Manner { is_read_only, propagation, label, is_left_empty: false };
        Bind::new(Source::Offered(path), &assignment.interpolate(&mount.destination, variables), &manner)
    };
    task.volume_mounts().into_iter().map(bind).collect()
}

impl Reader<'_> {
    pub(super) fn mounts(&mut self) {
        let driver = self.config.choice("volume_driver");
        let volumes = self.config.texts("volumes");
        let blocks = Vec::from_iter(["mount", "mounts"].into_iter().flat_map(|key| self.config.blocks(key)));
        if volumes.len() + blocks.len() > MAX_MOUNTS {
            return self
                .config
                .fail("volumes", format!("a task has more than the limit of {MAX_MOUNTS} mounts"));
        }
        for text in volumes {
            if let Err(why) = self.volume_entry(&text, &driver) {
                self.config.fail("volumes", why);
            }
        }
        for mut block in blocks {
            if let Err(why) = self.mount_block(&mut block) {
                block.fail("source", why);
            }
            block.refuse_rest();
        }
        let devices = self.config.blocks("devices");
        if !devices.is_empty() {
            self.needs_privilege("devices", "a device");
        }
        let devices = Value::from_iter(devices.into_iter().map(|device| self.device(device)));
        self.set("HostConfig.Devices", devices);
        // At a start this is asked again, with the host volumes.
        let mut copy =
            Spec { body: self.spec.body.clone(), binds: self.spec.binds.clone(), ..Spec::default() };
        if let Err(why) = add_directories(&mut copy) {
            self.config.fail("volumes", why);
        }
    }

    fn volume_entry(&mut self, text: &str, driver: &str) -> Result<(), String> {
        let Some(entry) = volume(&self.config, text)? else { return Ok(()) };
        let (propagation, label) = (entry.propagation, entry.label);
        let manner = Manner { is_read_only: entry.is_read_only, propagation, label, is_left_empty: false };
        // With a driver, Docker reads a relative source as a volume's name.
        if !driver.is_empty() && !entry.source.contains('/') {
            self.named_volume(json!({"Name": entry.source, "Driver": driver}), entry.target, &manner)
        } else {
            self.bind(entry.source, entry.target, &manner)
        }
    }

    fn add(&mut self, source: Source, target: &str, manner: &Manner<'_>) -> Result<(), String> {
        if matches!(manner.propagation, "shared" | "rshared" | "bidirectional") && !self.trust.privileged {
            return Err(untrusted("a mount that propagates to the machine", "privileged"));
        }
        if !self.config.is_open(target) {
            self.spec.binds.push(Bind::new(source, target, manner)?);
        }
        Ok(())
    }

    /// The path of the machine that `source` is, if the host allows it. None if a reference hides that as yet.
    fn host_path(&self, source: &str) -> Result<Option<String>, String> {
        let (trust, shown) = (self.trust, quoted(&source.replace(MARK, "")));
        let refusal = || untrusted(format!("the path {shown}"), "host_paths");
        match source.split_once("${") {
            Some(_) if !self.config.is_open(source) => {
                Err(format!("the path {shown} has a reference to nothing"))
            }
            Some((start, _)) => {
                let may_be_allowed = !start.is_empty() && !start.starts_with('/')
                    || trust.allows_path(source)
                    || trust.host_paths.iter().any(|it| it.starts_with(start));
                if may_be_allowed { Ok(None) } else { Err(refusal()) }
            }
            None => {
                Some(absolute(source)).filter(|path| trust.allows_path(path)).map(Some).ok_or_else(refusal)
            }
        }
    }

    /// Mounts a path of the machine, or a relative one in the task's directory.
    fn bind(&mut self, source: &str, target: &str, manner: &Manner<'_>) -> Result<(), String> {
        if source.starts_with('/') || source.contains("${") {
            return self
                .host_path(source)?
                .map_or(Ok(()), |path| self.add(Source::Host(path), target, manner));
        }
        let shown = quoted(&source.replace(MARK, ""));
        let above = if source.starts_with(&format!("{MARK}/alloc")) { ".." } else { "" };
        let path = task_path::clean(&format!("{above}{}", source.replace(MARK, "")));
        let path = path.ok_or(format!("the path {shown} leads outside the task's directories"))?;
        if path.starts_with("../alloc/") && !self.trust.allows_path("/") {
            if let Some(other) = self.task_beside() {
                let race = format!(
                    "the task {} could replace {shown} with a link while it is mounted",
                    quoted(other)
                );
                return Err(format!(
                    "{race}; use it under /alloc, or have \"/\" in the setting trust.host_paths"
                ));
            }
            self.spec.must_run_alone = true;
        }
        self.add(Source::Own(path), target, manner)
    }

    /// Another task of the group that may run while this one starts.
    fn task_beside(&self) -> Option<&str> {
        let is_prestart = |task: &Task| task.lifecycle.as_ref().is_some_and(|it| it.hook == Hook::Prestart);
        let is_last = |task: &Task| task.runs_once_at() == Some(Hook::Poststop);
        let is_before = |one: &Task, other: &Task| {
            one.runs_once_at() == Some(Hook::Prestart) && !is_prestart(other)
                || is_last(other) && !is_last(one)
        };
        let mut others = self.group.tasks.iter().filter(|other| other.name != self.task.name);
        others
            .find(|other| !is_before(other, self.task) && !is_before(self.task, other))
            .map(|it| it.name.as_str())
    }

    /// `request` is the one that creates it.
    fn named_volume(&mut self, request: Value, target: &str, manner: &Manner<'_>) -> Result<(), String> {
        let name = request["Name"].as_str().unwrap_or_default().to_owned();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if !is_plain && !self.config.is_open(&name) {
            return Err(format!("{} is not the name of a volume", quoted(&name)));
        }
        // Even the local driver's options can name any path or device.
        let has_options = request["DriverOpts"].as_object().is_some_and(|it| !it.is_empty());
        if (has_options || !matches!(request["Driver"].as_str(), None | Some("" | "local")))
            && !self.trust.privileged
        {
            return Err(untrusted("a volume's driver or its options", "privileged"));
        }
        let path = format!("{VOLUMES}/{name}");
        self.host_path(&path)
            .map_err(|_| untrusted(format!("a named volume, as {},", quoted(&path)), "host_paths"))?;
        self.spec.volumes.push(request);
        self.add(Source::Volume(name), target, manner)
    }

    fn mount_block(&mut self, block: &mut Config) -> Result<(), String> {
        let (kind, source) =
            (block.text("type").unwrap_or_default(), block.text("source").unwrap_or_default());
        let (target, is_read_only) = (block.text("target").unwrap_or_default(), block.flag("readonly"));
        let (mut propagation, mut is_left_empty) = (String::new(), false);
        let (mut request, mut tmpfs) =
            (json!({"Name": source}), vec![if is_read_only { "ro" } else { "rw" }.to_owned()]);
        for mut options in block.blocks("bind_options") {
            propagation = options.choice("propagation");
            options.refuse_rest();
        }
        for mut options in block.blocks("tmpfs_options") {
            let (size, mode) = (options.number("size"), options.number("mode"));
            tmpfs.extend((size > 0).then(|| format!("size={size}")));
            tmpfs.extend((mode > 0).then(|| format!("mode={mode:o}")));
            options.refuse_rest();
        }
        for mut options in block.blocks("volume_options") {
            is_left_empty = options.flag("no_copy");
            super::set(&mut request, "Labels", json!(options.pairs("labels")));
            for mut driver in options.blocks("driver_config") {
                super::set(&mut request, "Driver", json!(driver.choice("name")));
                super::set(&mut request, "DriverOpts", json!(driver.pairs("options")));
                driver.refuse_rest();
            }
            options.refuse_rest();
        }
        let manner = Manner { is_read_only, propagation: &propagation, ..Manner::default() };
        match kind.as_str() {
            "bind" if source.is_empty() => return Err("a mount of the type \"bind\" needs a source".into()),
            "bind" => return self.bind(&source, &target, &manner),
            "" | "volume" if !source.is_empty() => {
                return self.named_volume(request, &target, &Manner { is_left_empty, ..manner });
            }
            "" | "volume" if is_read_only || is_left_empty || request != json!({"Name": ""}) => {
                return Err(format!(
                    "{RUNNER} does not support readonly or options for a volume without a source"
                ));
            }
            "" | "volume" => self.spec.body["Volumes"][target_of(&target)?] = json!({}),
            "tmpfs" => self.spec.body["HostConfig"]["Tmpfs"][target_of(&target)?] = json!(tmpfs.join(",")),
            open if block.is_open(open) => {}
            other => return Err(block.unsupported(format!("a mount of the type {}", quoted(other)))),
        }
        Ok(())
    }

    fn device(&self, mut device: Config) -> Value {
        let source = device.text("host_path").unwrap_or_default();
        let target = device.text("container_path").unwrap_or_else(|| source.clone());
        let permissions = Some(device.choice("cgroup_permissions")).filter(|it| !it.is_empty());
        if permissions.as_ref().is_some_and(|it| !it.chars().all(|c| "rwm".contains(c))) {
            device.fail("cgroup_permissions", "cgroup_permissions may have only the letters r, w and m");
        }
        if !device.is_open(&source) && (!source.starts_with('/') || source.contains(':')) {
            device.fail("host_path", "a device needs an absolute host_path without a colon");
        } else if let Err(why) = self.host_path(&source) {
            device.fail("host_path", why);
        }
        device.refuse_rest();
        let permissions = permissions.unwrap_or("rwm".into());
        json!({"PathOnHost": absolute(&source), "PathInContainer": target, "CgroupPermissions": permissions})
    }
}

//! What a task asks of its container, in the Engine API's words. It reads no file and calls no engine.
//!
//! The same reading judges a job when it is submitted, while references in it are still open, and again at each start.

mod mounts;
mod network;
mod security;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

pub(super) use self::mounts::{Bind, Source};
use self::network::Names;
use super::image::{self, Image, Login, USUAL_PULL_TIMEOUT};
use super::ownership::PREFIX;
use crate::executor::driver::Driver;
use crate::executor::program::AllocationContext;
use crate::model::docker::config::{Config, Unknowns};
use crate::model::docker::volume::{MOUNT_KEYS, marked_directories};
use crate::model::docker::{self, podman};
use crate::model::job::{Group, Task};
use crate::model::text::quoted;
use crate::model::{Assignment, Port, Problem, Trust};
use crate::template::port_map::with_port_maps;

const RUNNER: &str = "the executor";
const MIB: u64 = 1 << 20;
/// Docker starts no container with less.
const LEAST_MEMORY_MIB: u64 = 6;
const USUAL_CPU_PERIOD_MICROS: u64 = 100_000;
const OPEN: Unknowns = Unknowns { machine: true, variables: true };
const SETTLED: Unknowns = Unknowns { machine: false, variables: false };

/// Keys that are refused, with the reason.
const LACKING: [(&[&str], &str); 4] = [
    (&["load"], "an image comes from a registry, or is in the engine already"),
    (&["advertise_ipv6_address"], "a service has its machine's address"),
    (&["mac_address", "storage_opt", "isolation"], "the engine's own settings decide that"),
    (&["container_exists_attempts"], "each container has a name of its own"),
];

/// One task's container.
#[derive(Default)]
pub(super) struct Spec {
    pub(super) image: Image,
    /// The request that creates it, but for its binds, its ports and the executor's labels.
    pub(super) body: Value,
    pub(super) binds: Vec<Bind>,
    /// The requests that create its named volumes.
    pub(super) volumes: Vec<Value>,
    /// It mounts something that the allocation's other tasks could replace with a link.
    pub(super) must_run_alone: bool,
    /// The request that creates the holder of its group's network, if it joins that.
    pub(super) holder: Option<Value>,
    /// Those that it opens on the machine, or that the holder does.
    pub(super) ports: Vec<Port>,
    /// The values that its templates have put into its `config`.
    pub(super) confidential: Vec<String>,
    /// The labels of the ports that it names.
    published: Vec<String>,
    names: Names,
    has_hard_cpu_limit: bool,
    cpu_period_micros: u64,
}

/// What reading one task needs.
struct Reader<'a> {
    group: &'a Group,
    task: &'a Task,
    trust: &'a Trust,
    config: Config,
    spec: Spec,
}

impl Reader<'_> {
    /// Sets a field of the request, such as `HostConfig.Init`, unless the value asks for nothing.
    fn set(&mut self, field: &str, value: impl Into<Value>) {
        set(&mut self.spec.body, field, value.into());
    }
}

fn set(body: &mut Value, field: &str, value: Value) {
    if ![json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(&value) {
        *field.split('.').fold(body, |object, name| &mut object[name]) = value;
    }
}

fn is_container(task: &Task) -> bool {
    Driver::of(task) == Some(Driver::Container)
}

/// The `config` of the group's task at `index`, with every reference open but those to its directories.
fn written(group: &Group, index: usize) -> Config {
    let task = &group.tasks[index];
    let mut keys = task.config.clone();
    let mounts = keys.iter_mut().filter(|(key, _)| MOUNT_KEYS.contains(&key.as_str()));
    let mut unvisited = Vec::from_iter(mounts.map(|(_, value)| value));
    while let Some(value) = unvisited.pop() {
        match value {
            Value::String(text) => {
                for (name, path) in marked_directories() {
                    *text = text.replace(&format!("${{{name}}}"), &path);
                }
            }
            Value::Array(items) => unvisited.extend(items),
            Value::Object(fields) => unvisited.extend(fields.values_mut()),
            _ => {}
        }
    }
    if task.driver == "podman" {
        podman::as_docker(group, &mut keys);
    }
    Config::new(RUNNER, format!("Tasks[{index}].Config"), keys, OPEN)
}

/// What the group's containers ask for that cannot or may not be done. The paths start inside the group.
pub(in crate::executor) fn problems(group: &Group, trust: &Trust) -> Vec<Problem> {
    let (mut specs, mut problems) = (Vec::new(), Vec::new());
    for (index, task) in group.tasks.iter().enumerate().filter(|(_, task)| is_container(task)) {
        let (spec, own) = read(group, task, trust, written(group, index));
        problems.extend(own.into_iter().chain(of_task(task, trust, &format!("Tasks[{index}]"))));
        specs.push((index, spec));
    }
    problems.extend(network::of_group(group, &specs));
    problems.into_iter().map(|(path, message)| Problem::new(path, message)).collect()
}

/// The problems outside a task's `config`.
fn of_task(task: &Task, trust: &Trust, path: &str) -> Vec<(String, String)> {
    let mut problems = mounts::of_host_volumes(task, trust, path);
    if memory_limit_mib(task).is_some_and(|mib| mib < LEAST_MEMORY_MIB) {
        let message = format!("a container needs at least {LEAST_MEMORY_MIB} MiB of memory");
        problems.push((format!("{path}.Resources.MemoryMB"), message));
    }
    for (index, device) in task.resources.devices().iter().enumerate() {
        if !device.name.split('/').take(2).eq(["nvidia", "gpu"]) {
            let message = format!("{RUNNER} does not support devices in a container, other than nvidia/gpu");
            problems.push((format!("{path}.Resources.Devices[{index}]"), message));
        }
    }
    problems
}

/// The container for a start of `task`, or why it can have none.
pub(super) fn of_start(context: &AllocationContext, task: &Task) -> Result<Spec, String> {
    let (assignment, trust) = (&with_port_maps(&context.assignment), &context.facilities.trust);
    let (group, none) = (assignment.group(), BTreeMap::new());
    let keys = |task: &Task, rendered| {
        let variables = assignment.environment_over(task, context.base_environment(task));
        docker::keys(assignment, task, &variables, rendered)
    };
    let rendered = context.rendered.get(&task.name).unwrap_or(&none);
    let (plain, whole) = (keys(task, &none), keys(task, rendered));
    let changed = Vec::from_iter(whole.iter().filter(|(key, value)| plain.get(*key) != Some(value)));
    let mut config = Config::new(RUNNER, "config".into(), whole.clone(), SETTLED);
    config.confidential = changed.iter().map(|(key, _)| String::clone(key)).collect();
    let (mut spec, problems) = read(group, task, trust, config);
    if let Some((path, message)) = problems.first() {
        return Err(format!("{path}: {message}"));
    }
    // To hide others too, such as a `1`, would garble messages.
    let referred = json!([task.config, task.user, task.volume_mounts()]).to_string();
    spec.confidential =
        rendered.iter().filter(|(name, _)| referred.contains(*name)).map(|it| it.1.clone()).collect();

    let mut variables = context.environment(task);
    // A runtime would quote the whole variable.
    if variables.iter().any(|(name, value)| name.contains('\0') || value.contains('\0')) {
        return Err("a variable holds a NUL byte".into());
    }
    add_cpu(&mut spec, assignment, task);
    add_gpus(&mut spec, assignment, task, &mut variables);
    spec.binds.extend(mounts::host_volumes(assignment, task, &variables)?);
    mounts::add_directories(&mut spec)?;
    let expand = |text: &str| assignment.interpolate(text, &variables);
    set(&mut spec.body, "User", json!(expand(&task.user)));
    spec.body["Env"] = json!(super::environment(&variables));
    let names_of = |other: &Task| {
        read(group, other, trust, Config::new(RUNNER, String::new(), keys(other, &none), SETTLED)).0.names
    };
    network::settle(&mut spec, (assignment, task), names_of, expand)?;
    Ok(spec)
}

fn read(group: &Group, task: &Task, trust: &Trust, config: Config) -> (Spec, Vec<(String, String)>) {
    let mut reader = Reader { group, task, trust, config, spec: Spec::default() };
    reader.image();
    reader.process();
    reader.limits();
    reader.logging();
    reader.security();
    reader.mounts();
    reader.network();
    for (keys, reason) in LACKING {
        keys.iter().for_each(|key| reader.config.lacks(key, reason));
    }
    (reader.spec, reader.config.finish())
}

/// None for no limit.
fn memory_limit_mib(task: &Task) -> Option<u64> {
    match task.resources.memory_max_mib {
        0 => Some(task.resources.memory_mib.into()),
        most => most.try_into().ok(),
    }
}

/// The task's share of the CPU is its weight. Whole cores, and `cpu_hard_limit`, also cap it.
fn add_cpu(spec: &mut Spec, assignment: &Assignment, task: &Task) {
    let (profile, asked) = (&assignment.profile, &task.resources);
    let core_mhz =
        profile.capacity.cpu_mhz.checked_div(profile.cores.into()).filter(|it| *it > 0).unwrap_or(1000);
    let mhz = core_mhz.saturating_mul(asked.cores.into()).saturating_add(asked.cpu_mhz.into());
    // The bounds are the kernel's.
    spec.body["HostConfig"]["CpuShares"] = json!(mhz.clamp(2, 1 << 18));
    if spec.has_hard_cpu_limit || asked.cores > 0 {
        let period = spec.cpu_period_micros;
        spec.body["HostConfig"]["CpuPeriod"] = json!(period);
        spec.body["HostConfig"]["CpuQuota"] = json!((mhz.saturating_mul(period) / core_mhz).max(1000));
    }
}

/// NVIDIA's runtime shows a container the GPUs that its variable names, whatever the job or the image would have it be.
fn add_gpus(spec: &mut Spec, assignment: &Assignment, task: &Task, variables: &mut BTreeMap<String, String>) {
    let own = assignment.allocation.devices.iter().filter(|it| it.task == task.name);
    let ids = Vec::from_iter(own.map(|it| it.id.as_str()));
    if !ids.is_empty() {
        variables.insert("NVIDIA_VISIBLE_DEVICES".into(), ids.join(","));
        if spec.body["HostConfig"]["Runtime"].is_null() {
            spec.body["HostConfig"]["Runtime"] = json!("nvidia");
        }
    }
}

impl Reader<'_> {
    fn image(&mut self) {
        let config = &mut self.config;
        let written = config.text("image").unwrap_or_default();
        let name = written.strip_prefix("https://").unwrap_or(&written);
        let parts = image::split(name);
        if name.is_empty() {
            config.fail("image", "the driver needs an image, as a string");
        } else if podman::FILE_TRANSPORTS.iter().any(|it| name.starts_with(it)) {
            config.refuse("image", "an image in a file");
        } else if parts.is_none() && !config.is_open(name) {
            config
                .fail("image", format!("{} is not the name of an image, such as \"redis:7\"", quoted(name)));
        }
        let timeout = Some(config.choice("image_pull_timeout")).filter(|it| !it.is_empty()).map(|text| {
            let time = text.parse::<SignedDuration>().ok().and_then(|it| Duration::try_from(it).ok());
            time.filter(|it| !it.is_zero()).unwrap_or_else(|| {
                config.fail("image_pull_timeout", "image_pull_timeout must be a time such as \"10m\"");
                USUAL_PULL_TIMEOUT
            })
        });
        // It is about the machine's own credentials, which the executor never reads.
        config.flag("auth_soft_fail");
        let mut login = None;
        for mut auth in config.blocks("auth") {
            // As with Docker, they go to the image's registry whatever the address says.
            let [username, password, ..] = ["username", "password", "email", "server_address"]
                .map(|key| auth.text(key).unwrap_or_default());
            auth.refuse_rest();
            if !(username.is_empty() && password.is_empty())
                && login.replace(Login { username, password }).is_some()
            {
                config.refuse("auth", "two logins in one task");
            }
        }
        self.spec.image = Image {
            name: name.into(),
            is_always_pulled: config.flag("force_pull") || parts.is_some_and(|(_, tag)| tag == "latest"),
            pull_timeout: timeout.unwrap_or(USUAL_PULL_TIMEOUT),
            login,
        };
        self.set("Image", name);
    }

    fn process(&mut self) {
        let config = &mut self.config;
        let labels = config.pairs("labels");
        if labels.keys().any(|key| key.starts_with(PREFIX)) {
            config.fail("labels", format!("labels that start with {PREFIX:?} are the executor's own"));
        }
        let mut is_unchecked = false;
        for mut checks in config.blocks("healthchecks") {
            is_unchecked = checks.flag("disable");
            checks.refuse_rest();
        }
        let fields = [
            ("Entrypoint", json!(config.texts("entrypoint"))),
            ("Cmd", config.text("command").into_iter().chain(config.texts("args")).collect()),
            ("WorkingDir", json!(config.text("work_dir"))),
            ("Tty", json!(config.flag("tty"))),
            ("OpenStdin", json!(config.flag("interactive"))),
            ("Labels", json!(labels)),
            ("Healthcheck", json!(is_unchecked.then(|| json!({"Test": ["NONE"]})))),
            ("HostConfig.Init", json!(config.flag("init"))),
            ("HostConfig.ReadonlyRootfs", json!(config.flag("readonly_rootfs"))),
        ];
        fields.into_iter().for_each(|(field, value)| self.set(field, value));
    }

    fn limits(&mut self) {
        let (config, memory_mib) = (&mut self.config, u64::from(self.task.resources.memory_mib));
        let hard_limit = config.number("memory_hard_limit");
        if (1..memory_mib).contains(&hard_limit) {
            config.fail("memory_hard_limit", "memory_hard_limit must be at least the task's memory");
        }
        let limit_mib = memory_limit_mib(self.task).map(|mib| mib.max(hard_limit));
        let limit = limit_mib.map(|mib| mib.saturating_mul(MIB));
        self.spec.has_hard_cpu_limit = config.flag("cpu_hard_limit");
        self.spec.cpu_period_micros = match config.number("cpu_cfs_period") {
            0 => USUAL_CPU_PERIOD_MICROS,
            micros => micros,
        };
        if !(1000..=1_000_000).contains(&self.spec.cpu_period_micros) {
            config.fail("cpu_cfs_period", "cpu_cfs_period must be from 1000 to 1000000 microseconds");
        }
        let score = config.number("oom_score_adj");
        if score > 1000 {
            config.fail("oom_score_adj", "oom_score_adj must be a number from 0 to 1000");
        }
        let reserved = (limit_mib != Some(memory_mib)).then(|| memory_mib.max(LEAST_MEMORY_MIB) * MIB);
        let fields = [
            ("Memory", json!(limit)),
            // It counts memory and swap together, so there is no swap.
            ("MemorySwap", json!(limit)),
            ("MemoryReservation", json!(reserved)),
            ("OomScoreAdj", json!(score)),
            ("PidsLimit", json!(config.number("pids_limit"))),
            ("ShmSize", json!(config.number("shm_size"))),
            ("CpusetCpus", json!(config.text("cpuset_cpus"))),
        ];
        fields.into_iter().for_each(|(field, value)| self.set(&format!("HostConfig.{field}"), value));
    }

    /// The engine's own log is what the keeper copies from, so it is always bounded.
    fn logging(&mut self) {
        const HARMLESS: [&str; 10] = [
            "max-size",
            "max-file",
            "compress",
            "tag",
            "labels",
            "labels-regex",
            "env",
            "env-regex",
            "mode",
            "max-buffer-size",
        ];
        let (mut kind, mut options) = ("json-file".to_owned(), BTreeMap::new());
        for mut logging in self.config.blocks("logging") {
            let named =
                [logging.choice("type"), logging.choice("driver")].into_iter().find(|it| !it.is_empty());
            (kind, options) = (named.unwrap_or(kind), logging.pairs("config"));
            // The engine sends those logs itself, from the machine's network and with its credentials and files.
            let is_allowed = self.trust.privileged;
            if !matches!(kind.as_str(), "json-file" | "local" | "journald" | "syslog" | "none") {
                logging.needs_trust(
                    "type",
                    format!("the logging driver {}", quoted(&kind)),
                    "privileged",
                    is_allowed,
                );
            }
            for option in options.keys().filter(|it| !HARMLESS.contains(&it.as_str())) {
                logging.needs_trust(
                    "config",
                    format!("the logging option {}", quoted(option)),
                    "privileged",
                    is_allowed,
                );
            }
            logging.refuse_rest();
        }
        if kind == "json-file" && !options.contains_key("max-size") {
            options.insert("max-size".into(), "20m".into());
            options.entry("max-file".into()).or_insert("2".into());
        }
        self.set("HostConfig.LogConfig", json!({"Type": kind, "Config": options}));
    }
}

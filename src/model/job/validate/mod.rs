//! What makes a job invalid. Messages follow Nomad's, so that its users recognise them.

mod children;
mod delivery;
mod disconnect;
mod files;
mod kind;
mod network;
mod placement;
mod policy;
mod scaling;
mod supplies;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use smallvec::SmallVec;

use super::kept::{Actor, Place};
use super::{Extra, Group, Job, JobType, Resources, Task};
use crate::model::text::{is_unprintable, one_line, quoted};
use crate::model::{Problem, Problems, size};
pub(crate) use delivery::percent_complaint;
use placement::Level;

/// The most allocations that one job's groups may ask for together.
pub(crate) const MAX_COUNT: u32 = 1_000_000;
/// The most groups in a job.
const MAX_GROUPS: usize = 1_000;
/// The most tasks in a group.
const MAX_TASKS: usize = 256;
/// The longest id or name, in bytes. It is what file systems allow for a folder's name.
pub(crate) const MAX_NAME_BYTES: usize = 255;
/// The most that a job may take as JSON, with its defaults and what its parts inherit.
const MAX_JOB_BYTES: usize = 16 << 20;
/// How deep blocks, brackets and values may nest. It bounds the stack that reading takes, and keeps
/// a stored job readable.
pub(crate) const MAX_DEPTH: usize = 32;
/// The most problems that are reported for one document.
pub(crate) const MAX_PROBLEMS: usize = 100;

/// The numbers that have a range. The reader words its refusal of numbers that do not even fit
/// their field's type in the same way.
#[derive(Clone, Copy)]
pub(crate) enum Bounded {
    Priority,
    Count,
    Cpu,
    Memory,
    MappedPort,
    AffinityWeight,
    SpreadWeight,
}

impl Bounded {
    fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Priority | Self::SpreadWeight => 1..=100,
            Self::Count => 0..=MAX_COUNT.into(),
            Self::Cpu => 1..=i64::MAX,
            Self::Memory => 10..=i64::MAX,
            Self::MappedPort => -1..=65_535,
            Self::AffinityWeight => -100..=100,
        }
    }

    pub(crate) fn complaint(self, got: i64) -> String {
        match self {
            Self::Priority => "job priority must be between [1, 100]".into(),
            Self::Count => format!("Task group count {got} is above the limit of {MAX_COUNT}"),
            Self::Cpu => format!("minimum CPU value is 1; got {got}"),
            Self::Memory => format!("minimum MemoryMB value is 10; got {got}"),
            Self::MappedPort => format!("a port cannot be mapped to {got}: use -1 to 65535"),
            Self::AffinityWeight => "Affinity weight must be within the range [-100,100]".into(),
            Self::SpreadWeight => "Spread block must have a positive weight from 1 to 100".into(),
        }
    }
}

/// Collects problems, and knows the path of the block that is being checked.
#[derive(Default)]
struct Checker {
    /// The fields that lead to the block, each with the position in it if it is a list.
    path: SmallVec<[(Cow<'static, str>, Option<usize>); 6]>,
    problems: Vec<Problem>,
    /// The regular expressions that have been checked.
    patterns: BTreeSet<String>,
    job_type: JobType,
    /// Whether the job is a stored one, which a launch or a dispatch may have made.
    may_be_child: bool,
    /// Whether it nests too deep or has too many parts, so that its kept blocks may be unsafe to walk.
    is_beyond_limits: bool,
}

impl Checker {
    fn for_stored() -> Self {
        Self { may_be_child: true, ..Self::default() }
    }

    /// Records a problem with `field`, or with the whole block if that is empty.
    fn fail(&mut self, field: &str, message: impl Into<String>) {
        if self.problems.len() < MAX_PROBLEMS {
            let mut path = String::new();
            for (field, index) in
                self.path.iter().map(|(field, index)| (&**field, *index)).chain([(field, None)])
            {
                let dot = if path.is_empty() || field.is_empty() { "" } else { "." };
                let _ = write!(path, "{dot}{field}");
                let _ = index.map(|index| write!(path, "[{index}]"));
            }
            self.problems.push(Problem::new(path, message));
        }
    }

    fn within(&mut self, field: impl Into<Cow<'static, str>>, check: impl FnOnce(&mut Self)) {
        self.path.push((field.into(), None));
        check(self);
        self.path.pop();
    }

    fn each<'a, T>(&mut self, field: &'static str, items: &'a [T], mut check: impl FnMut(&mut Self, &'a T)) {
        for (index, item) in items.iter().enumerate() {
            self.path.push((field.into(), Some(index)));
            check(self, item);
            self.path.pop();
        }
    }

    fn bounded(&mut self, field: &str, bounds: Bounded, value: impl Into<i64>) {
        let value = value.into();
        if !bounds.range().contains(&value) {
            self.fail(field, bounds.complaint(value));
        }
    }

    /// Checks text that ends up in logs.
    fn label(&mut self, field: &str, what: &str, text: &str) {
        if text.len() > MAX_NAME_BYTES {
            self.fail(field, format!("{what} is longer than the limit of {MAX_NAME_BYTES} bytes"));
        }
        if text.contains(is_unprintable) {
            self.fail(field, format!("{what} contains a control character"));
        }
    }

    /// Checks text that also ends up in the name of a folder.
    fn name(&mut self, field: &str, what: &str, name: &str) {
        self.label(field, what, name);
        if name.contains(['/', '\\']) {
            self.fail(field, format!("{what} cannot include slashes"));
        }
        if matches!(name, "." | "..") {
            self.fail(field, format!("{what} cannot be {name:?}"));
        }
    }

    /// Checks the free-form values that `field` holds.
    fn values(&mut self, field: &str, values: &Extra) {
        if values.values().any(|value| size::nests_beyond(value, MAX_DEPTH)) {
            self.is_beyond_limits = true;
            self.fail(field, format!("nesting is deeper than the limit of {MAX_DEPTH} levels"));
        }
    }

    /// Checks the keys that a `Block` has beside its fields. They are stored side by side, so a key
    /// that is also a field would make the stored job unreadable.
    fn extra<Block: Default + DeserializeOwned + PartialEq>(&mut self, extra: &Extra) {
        self.values("", extra);
        for key in extra.keys() {
            // Only an extra key both takes a null and leaves a trace of it.
            if !Block::deserialize(json!({key: null})).is_ok_and(|block| block != Block::default()) {
                self.fail(key, format!("{} is a field, and cannot be an extra key too", quoted(key)));
            }
        }
    }

    /// The kept block `key`, if it is there and has the form of a `T`.
    fn block<T: DeserializeOwned>(&mut self, place: Place, extra: &Extra, key: &str) -> Option<T> {
        place.parse(extra, key).unwrap_or_else(|(path, cause)| {
            let dot = if path.starts_with('[') { "" } else { "." };
            self.fail(format!("{key}{dot}{path}").trim_end_matches('.'), one_line(&cause, 200));
            None
        })
    }

    /// What a submission is held to beyond a stored job: version 0.1 stored these settings unchecked.
    fn submission(&mut self, job: &Job) {
        for row in Place::Job.rows_in(&job.extra) {
            if let Actor::Refused(why) = row.actor {
                let name = if row.hcl.is_empty() { row.key } else { row.hcl };
                self.fail(row.key, format!("{name} is not allowed: {why}"));
            }
        }
        self.children(job);
        self.each("TaskGroups", &job.groups, |checker, group| {
            checker.scaling(group);
            checker.disconnect(group);
            checker.volumes(group);
            checker.each("Services", &group.services, Self::check_restarts);
            checker.each("Tasks", &group.tasks, |checker, task| {
                checker.payload_file(task);
                checker.files(group, task);
                checker.each("Services", &task.services, Self::check_restarts);
                checker.within("Resources", |checker| checker.devices(&task.resources));
            });
        });
    }

    fn job(&mut self, job: &Job) {
        self.extra::<Job>(&job.extra);
        self.identity(job);
        self.kind(job);
        self.bounded("Priority", Bounded::Priority, job.priority);
        if job.datacenters.is_empty() {
            self.fail("Datacenters", "Missing job datacenters");
        }
        for datacenter in &job.datacenters {
            if datacenter.is_empty() {
                self.fail("Datacenters", "Job datacenter must be non-empty string");
            }
            self.label("Datacenters", "Job datacenter", datacenter);
        }
        self.placement(Level::Group, &job.constraints, &job.affinities);
        self.each("Spreads", &job.spreads, Self::spread);
        if job.groups.is_empty() {
            self.fail("", "Missing job task groups");
        }
        if job.groups.len() > MAX_GROUPS {
            self.is_beyond_limits = true;
            return self.fail("TaskGroups", format!("Job has more than the limit of {MAX_GROUPS} groups"));
        }
        let counts = job.groups.iter().map(|group| group.count).filter(|count| *count <= MAX_COUNT);
        let total: u64 = counts.map(u64::from).sum();
        if total > MAX_COUNT.into() {
            self.fail("TaskGroups", format!("Job's total count {total} is above the limit of {MAX_COUNT}"));
        }
        let mut names = BTreeSet::new();
        self.each("TaskGroups", &job.groups, |checker, group| {
            if !names.insert(&group.name) {
                checker.fail("Name", format!("Job redefines task group {}", quoted(&group.name)));
            }
            if group.tasks.is_empty() && job.payload.is_empty() {
                checker.fail("", "Missing tasks for task group");
            }
            checker.group(group);
        });
        self.order_of_groups(job);
    }

    fn identity(&mut self, job: &Job) {
        if job.id.is_empty() {
            self.fail("ID", "Missing job ID");
        } else if job.id.contains(' ') {
            self.fail("ID", "Job ID contains a space");
        }
        // A child's id is its parent's, a slash and more.
        for part in job.id.splitn(if self.may_be_child { 3 } else { 1 }, '/') {
            self.name("ID", "Job ID", part);
        }
        if job.name != job.id {
            self.label("Name", "Job name", &job.name);
        }
        if job.namespace.is_empty() {
            self.fail("Namespace", "Job must be in a namespace");
        }
        self.name("Namespace", "Job namespace", &job.namespace);
        self.label("Region", "Job region", &job.region);
        self.label("NodePool", "Job node pool", &job.node_pool);
    }

    fn group(&mut self, group: &Group) {
        if group.name.is_empty() {
            self.fail("Name", "Missing task group name");
        }
        self.name("Name", "Task group name", &group.name);
        self.extra::<Group>(&group.extra);
        self.bounded("Count", Bounded::Count, group.count);
        self.placement(Level::Group, &group.constraints, &group.affinities);
        self.each("Spreads", &group.spreads, Self::spread);
        self.within("Update", |checker| checker.update(&group.update));
        self.within("Migrate", |checker| checker.migrate(&group.migrate));
        self.within("ReschedulePolicy", |checker| checker.reschedule(&group.reschedule));
        self.within("RestartPolicy", |checker| checker.restart(&group.restart));
        if group.ephemeral_disk.size_mib < 10 {
            let size = group.ephemeral_disk.size_mib;
            self.fail("EphemeralDisk.SizeMB", format!("minimum DiskMB value is 10; got {size}"));
        }
        if group.tasks.len() > MAX_TASKS {
            self.is_beyond_limits = true;
            return self.fail("Tasks", format!("Task group has more than the limit of {MAX_TASKS} tasks"));
        }
        self.ports_and_services(group);
        let (mut names, mut led) = (BTreeSet::new(), false);
        self.each("Tasks", &group.tasks, |checker, task| {
            if !names.insert(&task.name) {
                checker.fail("Name", format!("Task group redefines task {}", quoted(&task.name)));
            }
            if task.leader && std::mem::replace(&mut led, true) {
                checker.fail("Leader", "Only one task may be marked as leader");
            }
            checker.task(group, task);
        });
    }

    fn task(&mut self, group: &Group, task: &Task) {
        match task.name.as_str() {
            "" => self.fail("Name", "Missing task name"),
            "alloc" => {
                self.fail("Name", "Task cannot be named \"alloc\", which is the folder that tasks share")
            }
            name => self.name("Name", "Task name", name),
        }
        if task.driver.is_empty() {
            self.fail("Driver", "Missing task driver");
        }
        self.label("Driver", "Task driver", &task.driver);
        self.values("Config", &task.config);
        self.extra::<Task>(&task.extra);
        let deadline = group.update.progress_deadline;
        let is_paced = group.max_parallel() > 0 && !self.job_type.finishes();
        if is_paced && !deadline.is_zero() && task.kill_timeout > deadline {
            let (name, timeout, deadline) =
                (quoted(&task.name), go_duration(task.kill_timeout), go_duration(deadline));
            let message = format!(
                "Task {name} has a kill timeout ({timeout}) longer than the group's progress deadline ({deadline})"
            );
            self.fail("KillTimeout", message);
        }
        self.within("Resources", |checker| checker.resources(&task.resources));
        if task.restart != group.restart {
            self.within("RestartPolicy", |checker| checker.restart(&task.restart));
        }
        self.placement(Level::Task, &task.constraints, &task.affinities);
    }

    fn resources(&mut self, resources: &Resources) {
        self.extra::<Resources>(&resources.extra);
        if resources.cores == 0 {
            self.bounded("CPU", Bounded::Cpu, resources.cpu_mhz);
        } else if resources.cpu_mhz > 0 {
            self.fail("Cores", "Task can only ask for 'cpu' or 'cores' resource, not both");
        }
        self.bounded("MemoryMB", Bounded::Memory, resources.memory_mib);
        let (memory, most) = (resources.memory_mib, resources.memory_max_mib);
        if !matches!(most, 0 | -1) && most < memory.into() {
            let message =
                format!("MemoryMaxMB value ({most}) should be larger than MemoryMB value ({memory})");
            self.fail("MemoryMaxMB", message);
        }
    }
}

/// A duration as Go prints it: `5m0s`, `1.5s`, `250ms`.
pub(crate) fn go_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let rest = Duration::new(seconds % 60, duration.subsec_nanos()).as_secs_f64();
    match (seconds / 3600, seconds / 60 % 60) {
        _ if seconds == 0 && !duration.is_zero() => format!("{duration:?}"),
        (0, 0) => format!("{rest}s"),
        (0, minutes) => format!("{minutes}m{rest}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{rest}s"),
    }
}

impl Job {
    /// Checks the job as submission does, and reports its problems together, up to a hundred.
    pub fn validate(&self) -> Result<(), Problems> {
        self.check(Checker::default(), Checker::submission)
    }

    /// Checks what the engine takes for granted about a stored job.
    pub(crate) fn validate_stored(&self) -> Result<(), Problems> {
        self.check(Checker::for_stored(), |_, _| {})
    }

    /// The same, and holds the group that is being scaled to its `scaling` block.
    pub(crate) fn validate_scaled(&self, name: &str) -> Result<(), Problems> {
        self.check(Checker::for_stored(), |checker, job| {
            checker.each("TaskGroups", &job.groups, |checker, group| {
                if group.name == name {
                    checker.scaling(group);
                }
            });
        })
    }

    fn check(&self, checker: Checker, further: impl FnOnce(&mut Checker, &Self)) -> Result<(), Problems> {
        let mut checker = Checker { job_type: self.job_type(), ..checker };
        checker.job(self);
        if !checker.is_beyond_limits {
            further(&mut checker, self);
        }
        // Only a job whose nesting has passed is safe to walk.
        if checker.problems.is_empty() && size::is_larger(self, MAX_JOB_BYTES) {
            checker.fail("", size::too_large("Job", MAX_JOB_BYTES).to_string());
        }
        self.refuse(checker.problems)
    }
}

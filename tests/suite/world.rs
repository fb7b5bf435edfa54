//! A fleet on the manual clock, with short words for what tests do and see.

use std::time::Duration;

use fleetcore::job::{Group, HealthCheck, Task};
use fleetcore::{
    Allocation, AllocationId, Builder, Capacity, ClientStatus, Deployment, DeploymentStatus, Engine,
    Evaluation, Filter, Health, Job, JobSummary, JobType, Profile, Report,
};

pub const JOB: &str = "app";

/// The job `app` with one group `web`, whose health only the test decides. A new `revision` is a
/// destructive change.
pub fn job(revision: &str, count: u32, edit: impl FnOnce(&mut Group)) -> Job {
    let mut task = Task::new("main", "test");
    task.env.insert("REV".into(), revision.into());
    let mut group = Group::new("web", count, [task]);
    group.update.health_check = HealthCheck::Manual;
    edit(&mut group);
    Job::new(JOB, [group])
}

/// A job of this type and id, which is otherwise like a [`job`].
pub fn typed(kind: JobType, id: &str, revision: &str, count: u32, edit: impl FnOnce(&mut Group)) -> Job {
    let mut group = job(revision, count, |_| {}).groups.remove(0);
    if kind.finishes() {
        group.update = Default::default();
    }
    let mut job = Job::of_type(kind, id, [group]);
    edit(&mut job.groups[0]);
    job
}

/// Adds to a [`job`] a copy of its first group, under another name.
pub fn with_group(mut job: Job, name: &str, edit: impl FnOnce(&mut Group)) -> Job {
    let mut group = job.groups[0].clone();
    group.name = name.into();
    edit(&mut group);
    job.groups.push(group);
    job
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Waits for what announces itself in no other way, for long enough that only a hang fails.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < seconds(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The message of a call that must fail.
pub fn refusal<T: std::fmt::Debug>(result: fleetcore::Result<T>) -> String {
    result.unwrap_err().to_string()
}

/// A machine with room for this many allocations of [`job`].
pub fn profile(room: u64) -> Profile {
    Profile::new(Capacity::new(100 * room, 300 * room, 300 * room), ["test"])
}

pub struct World(pub Engine);

impl std::ops::Deref for World {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl World {
    /// Three roomy machines, `m0` to `m2`.
    pub fn new() -> Self {
        Self::with(Engine::builder(), &[100; 3])
    }

    /// A machine for each entry of `rooms`.
    pub fn with(builder: Builder, rooms: &[u64]) -> Self {
        let engine = builder.manual_clock().open().unwrap();
        for (number, room) in rooms.iter().enumerate() {
            engine.machines().register(format!("m{number}"), profile(*room)).unwrap();
        }
        Self(engine)
    }

    pub fn pass(&self, seconds: u64) {
        self.advance(Duration::from_secs(seconds)).unwrap();
    }

    /// Submits the job and reports its allocations healthy until none is without a verdict.
    pub fn roll_out(&self, job: Job) {
        self.jobs().submit(job).unwrap();
        while self.report_undecided(Health::Healthy) > 0 {}
    }

    /// Reports a verdict for each live allocation that has none, and says how many those were.
    pub fn report_undecided(&self, health: Health) -> usize {
        let undecided = self.live().into_iter().filter(|it| it.health == Health::Unset);
        let reports: Vec<Report> = undecided.map(|it| Report::new(it.id).health(health)).collect();
        let count = reports.len();
        self.allocations().report(reports).unwrap();
        count
    }

    /// Reports each allocation that was told to stop as complete.
    pub fn report_stops(&self) {
        let all = self.allocations().list(Filter::all().limit(10_000)).unwrap().items;
        let stopping = all.iter().filter(|it| !it.is_live() && !it.status.is_terminal());
        let reports = stopping.map(|it| Report::new(it.id).status(ClientStatus::Complete));
        self.allocations().report(reports.collect()).unwrap();
    }

    pub fn report(&self, report: Report) {
        self.allocations().report(vec![report]).unwrap();
    }

    pub fn submit(&self, job: Job) {
        self.jobs().submit(job).unwrap();
    }

    /// Reports a verdict, as an agent would.
    pub fn judge(&self, id: AllocationId, health: Health) {
        self.report(Report::new(id).health(health));
    }

    /// Reports that an allocation has failed.
    pub fn crash(&self, id: AllocationId) {
        self.report(Report::new(id).status(ClientStatus::Failed));
    }

    /// Reports that an allocation has done its work.
    pub fn complete(&self, id: AllocationId) {
        self.report(Report::new(id).status(ClientStatus::Complete));
    }

    pub fn summary(&self) -> JobSummary {
        self.jobs().get(JOB).unwrap()
    }

    /// The machines of a job's live allocations, sorted.
    pub fn machines_of(&self, job: &str) -> Vec<String> {
        let live = self.allocations().list(Filter::job(job).active().limit(10_000)).unwrap().items;
        let mut machines = Vec::from_iter(live.iter().map(|it| it.machine.to_string()));
        machines.sort();
        machines
    }

    /// Why the job's first waiting group finds no room.
    pub fn reasons(&self, job: &str) -> Vec<String> {
        self.jobs().get(job).unwrap().shortfalls[0].reasons.clone()
    }

    /// Checks that what is stored passes an import's audit.
    #[track_caller]
    pub fn import_own_export(&self) {
        Engine::builder().manual_clock().import(self.export().unwrap()).open().unwrap();
    }

    pub fn allocation(&self, id: AllocationId) -> Allocation {
        self.allocations().get(id).unwrap()
    }

    /// The job's current version.
    pub fn version(&self) -> u64 {
        self.jobs().get(JOB).unwrap().version
    }

    /// The job's evaluations, oldest first.
    pub fn all_evaluations(&self) -> Vec<Evaluation> {
        self.evaluations().list(Filter::job(JOB)).unwrap().items
    }

    /// The status of the job's newest deployment.
    pub fn status(&self) -> DeploymentStatus {
        self.deployment().status
    }

    /// Checks that the newest deployment runs for exactly this long, and returns it as it failed.
    #[track_caller]
    pub fn fails_after(&self, time: Duration) -> Deployment {
        let (id, instant) = (self.deployment().id, Duration::from_millis(1));
        self.advance(time - instant).unwrap();
        assert_eq!(self.deployments().get(id).unwrap().status, DeploymentStatus::Running);
        self.advance(instant).unwrap();
        let deployment = self.deployments().get(id).unwrap();
        assert_eq!(deployment.status, DeploymentStatus::Failed);
        deployment
    }

    /// The job's newest deployment.
    pub fn deployment(&self) -> Deployment {
        self.deployments().get(self.jobs().get(JOB).unwrap().deployment.unwrap()).unwrap()
    }

    /// The job's live allocations, by group, name and version.
    pub fn live(&self) -> Vec<Allocation> {
        let mut live = self.allocations().list(Filter::job(JOB).active().limit(10_000)).unwrap().items;
        live.sort_by_key(|it| (it.group.clone(), it.index, it.job_version));
        live
    }

    /// The live allocation with this name index and version.
    pub fn id(&self, index: u32, version: u64) -> AllocationId {
        self.live()
            .iter()
            .find(|it| (it.index, it.job_version) == (index, version))
            .expect("no such allocation")
            .id
    }

    /// The live allocations as `0@v1c+ 1@v0`: index, version, `c` for a canary, and the verdict.
    pub fn picture(&self) -> String {
        let draw = |it: &Allocation| {
            let verdict = match it.health {
                Health::Healthy => "+",
                Health::Unhealthy => "-",
                _ => "",
            };
            format!("{}@v{}{}{verdict}", it.index, it.job_version, if it.canary { "c" } else { "" })
        };
        self.live().iter().map(draw).collect::<Vec<_>>().join(" ")
    }
}

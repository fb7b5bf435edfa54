//! Executors under real engines, with threads of the test for a transport.

mod away;
mod epochs;
mod format;
mod running;
mod secrets;

use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::*;
use crate::job::Group;
use crate::model::{Allocation, DeploymentStatus, Error, Filter, Job, Readiness};
use crate::providers::MemoryJournal;
use crate::{Builder, Engine, Handle};

fn builder() -> Builder {
    Engine::builder().executors(ExecutorSettings::default())
}

fn open_executor(root: &Root, name: &str) -> Executor {
    let mut settings = ExecutorSettings::default();
    settings.environment.insert("OUT".into(), root.0.path().display().to_string());
    settings.profile.address = "127.0.0.1".into();
    settings.profile.capacity = crate::Capacity::new(4000, 4096, 20480);
    settings.profile.meta.insert("name".into(), name.into());
    Executor::open(root.file(name), settings).unwrap()
}

/// A root whose executors' tasks do not outlive the test.
struct Site(Root);

impl std::ops::Deref for Site {
    type Target = Root;

    fn deref(&self) -> &Root {
        &self.0
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let inside = |path: &PathBuf| layout::entries(path).unwrap();
        for dir in inside(&self.file("")).iter().flat_map(inside).flat_map(|it| inside(&it)) {
            Reaper::default().kill(program::recorded(&AllocationDir(dir), "").unwrap());
        }
    }
}

/// Carries an executor's messages until the executor is closed.
fn carry(executor: &Executor, post: impl Fn(Vec<u8>) -> Result<Vec<u8>> + Sync) {
    std::thread::scope(|scope| {
        while let Ok(message) = executor.next_message(crate::Wait::FOREVER) {
            scope.spawn(|| post(message).and_then(|answer| executor.receive(&answer)));
        }
    });
}

/// An executor whose messages go to an engine, while it has one.
struct Agent {
    executor: Arc<Executor>,
    engine: Arc<Mutex<Option<Handle>>>,
    cancel: crate::Cancel,
    thread: Option<JoinHandle<()>>,
}

impl Agent {
    fn open(root: &Root, name: &'static str) -> Self {
        let (executor, engine) =
            (Arc::new(open_executor(root, name)), Arc::<Mutex<Option<Handle>>>::default());
        let (for_thread, route) = (executor.clone(), engine.clone());
        let post = move |message| {
            let engine = route.lock().clone().ok_or(Error::Cancelled)?;
            let answer = engine.machines().exchange(name, message);
            route.lock().as_ref().map_or(Err(Error::Cancelled), |_| answer)
        };
        let thread = Some(std::thread::spawn(move || carry(&for_thread, post)));
        Self { executor, engine, cancel: crate::Cancel::new(), thread }
    }

    fn join(root: &Root, name: &'static str, engine: &Engine) -> Self {
        let agent = Self::open(root, name);
        agent.connect(engine);
        eventually(|| engine.machines().get(name).is_ok_and(|it| it.readiness == Readiness::Ready));
        agent
    }

    fn connect(&self, engine: &Engine) {
        *self.engine.lock() = Some(engine.within(&self.cancel));
    }

    fn cut_off(&self) {
        *self.engine.lock() = None;
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.executor.close();
        self.cancel.cancel();
        let _ = self.thread.take().unwrap().join();
    }
}

/// The engine's answer, which it does not hold back.
fn answer(engine: &Engine, name: &str, message: &[u8]) -> Result<Vec<u8>> {
    engine.nonblocking().machines().exchange(name, message.into())?.wait(PATIENCE)
}

/// Carries one message and its answer, and gives them.
fn step(executor: &Executor, engine: &Engine, name: &str) -> [Vec<u8>; 2] {
    let message = executor.next_message(PATIENCE).unwrap();
    let answer = answer(engine, name, &message).unwrap();
    executor.receive(&answer).unwrap();
    [message, answer]
}

fn step_until(executor: &Executor, engine: &Engine, name: &str, mut is_done: impl FnMut() -> bool) {
    eventually(|| is_done() || step(executor, engine, name).is_empty());
}

fn group(name: &str, fields: Value) -> Group {
    let mut group: Group = serde_json::from_value(with(json!({"Name": name}), fields)).unwrap();
    group.update.min_healthy_time = Duration::ZERO;
    group
}

fn job(fields: Value) -> Job {
    Job::new("shop", [group("web", fields)])
}

fn batch(task: Value) -> Job {
    let mut job = job(json!({"Tasks": [task]}));
    (job.kind, job.groups[0].update) = ("batch".into(), Default::default());
    job
}

/// A task that tells `$OUT/story` when it comes up and goes down, with `words`.
fn teller(words: &str) -> Value {
    let script = format!(
        "trap 'echo down {words} >>$OUT/story; exit' TERM; echo $$ >>$OUT/pids; echo up {words} >>$OUT/story
        while :; do sleep 0.02; done"
    );
    shell("app", &script)
}

fn allocations(engine: &Engine) -> Vec<Allocation> {
    let mut all = engine.allocations().list(Filter::default()).unwrap().items;
    all.sort_by_key(|it| it.id);
    all
}

fn statuses(engine: &Engine) -> Vec<ClientStatus> {
    allocations(engine).iter().map(|it| it.status).collect()
}

fn deploy(engine: &Engine, job: Job, version: u64) {
    engine.jobs().submit(job).unwrap();
    let deployment = engine.within(PATIENCE).jobs().wait("shop", version).unwrap().unwrap();
    assert_eq!(deployment.status, DeploymentStatus::Successful, "{:#?}", allocations(engine));
}

fn set_variable(engine: &Engine, path: &str, value: &str) {
    engine.variables().set("default", path, [("value".into(), value.into())].into()).unwrap();
}

fn as_json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

//! Standing for a container, or for a script in one, as a keeper otherwise stands for its own processes.
//!
//! Only the engine's word ends a container. While the engine is away or silent, the keeper asks again.

mod output;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::engine::{self, Answer};
use super::logs::Limits;
use super::protocol::{ContainerEnd, Order, Request};
use super::sys::{self, SIGKILL};
use output::Output;

/// How long the engine may take over a call that has nothing to wait for.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
/// A wait is renewed this often, in case the engine has forgotten it.
const LONGEST_WAIT: Option<Duration> = Some(Duration::from_secs(600));
/// How often a call is repeated that must not hold the keeper for ever. That takes about a minute.
const ATTEMPTS: usize = 64;
/// The status of a script that the engine did not run, as `docker exec` has it.
const NOT_RUN: i32 = 126 << 8;

#[derive(Clone)]
struct Container {
    socket: String,
    id: String,
}

/// Pauses that grow to a second.
struct Backoff(Duration);

impl Backoff {
    fn new() -> Self {
        Self(Duration::from_millis(10))
    }

    fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).min(Duration::from_secs(1));
        self.0
    }

    fn pause(&mut self) {
        thread::sleep(self.next());
    }
}

/// The first value of a field in JSON, if that is a number, a boolean or a plain word. The engines put a container's
/// state before all that a job can name.
fn field<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    let value = json.split_once(&format!("\"{name}\":"))?.1;
    Some(value.split([',', '}']).next()?.trim().trim_matches('"'))
}

impl Container {
    fn connect(&self, patience: Option<Duration>) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(&self.socket)?;
        stream.set_read_timeout(patience).map(|()| stream)
    }

    fn call(&self, request: &str, body: &str, patience: Option<Duration>) -> io::Result<Answer> {
        engine::call(self.connect(patience)?, request, "", body)
    }

    fn inspect(&self) -> Option<(u16, String)> {
        let answer = self.call(&format!("GET /containers/{}/json", self.id), "", PATIENCE).ok()?;
        Some((answer.status, answer.text().ok()?))
    }

    fn is_running(&self) -> bool {
        self.inspect().is_some_and(|(_, text)| matches!(field(&text, "Status"), Some("running" | "paused")))
    }

    /// How it has ended, if the engine says that it has.
    fn end(&self) -> Option<ContainerEnd> {
        let (status, text) = self.inspect()?;
        if status != 200 {
            let is_gone = status == 404 && text.to_ascii_lowercase().contains("no such container");
            return is_gone.then_some(ContainerEnd::Gone);
        }
        let code = field(&text, "ExitCode")?.parse().ok()?;
        match field(&text, "Status")? {
            // The flag stays set if the kernel has killed only a child.
            "exited" | "stopped" if code != 0 && field(&text, "OOMKilled") == Some("true") => {
                Some(ContainerEnd::OutOfMemory(code))
            }
            "exited" | "stopped" => Some(ContainerEnd::Exited(code)),
            "removing" | "dead" if code != 0 => Some(ContainerEnd::Exited(code)),
            // After a reboot, Podman has forgotten that it ever ran.
            "removing" | "dead" | "created" | "configured" => Some(ContainerEnd::Gone),
            _ => None,
        }
    }

    /// None if its allocation's directory has gone, and with that anyone to tell.
    fn wait(&self, progress: &str) -> Option<ContainerEnd> {
        let mut backoff = Backoff::new();
        while !matches!(Path::new(progress).try_exists(), Ok(false)) {
            let request = format!("POST /containers/{}/wait?condition=not-running", self.id);
            if let Some(end) = self.end() {
                return Some(end);
            }
            let _ = self.call(&request, "", LONGEST_WAIT).and_then(Answer::text);
            if let Some(end) = self.end() {
                return Some(end);
            }
            backoff.pause();
        }
        None
    }

    /// A signal that stops it is repeated until the engine has taken it. Any other is sent at most once.
    fn deliver(&self, signal: u32, is_stop: bool) {
        let request = format!("POST /containers/{}/kill?signal={signal}", self.id);
        let mut backoff = Backoff::new();
        for _ in 0..if is_stop { usize::MAX } else { ATTEMPTS } {
            if let Ok(stream) = self.connect(PATIENCE) {
                let status = engine::call(stream, &request, "", "").map(|answer| answer.status);
                if !is_stop || matches!(status, Ok(200..300 | 404 | 409)) {
                    return;
                }
            }
            backoff.pause();
        }
    }

    /// Runs a script, and gives its status as `wait` would.
    fn run(&self, script: &str) -> Option<i32> {
        let text = |request: String, body| self.call(&request, body, PATIENCE).and_then(Answer::text).ok();
        let created = text(format!("POST /containers/{}/exec", self.id), script)?;
        let id = field(&created, "Id")?;
        let mut output = self.call(&format!("POST /exec/{id}/start"), r#"{"Detach":false}"#, None).ok()?;
        (output.status == 200).then_some(())?;
        let _ = io::copy(&mut output, &mut io::sink());
        let mut backoff = Backoff::new();
        loop {
            let state = text(format!("GET /exec/{id}/json"), "")?;
            if let ("false", Ok(code)) = (field(&state, "Running")?, field(&state, "ExitCode")?.parse::<u8>())
            {
                return Some(i32::from(code) << 8);
            }
            backoff.pause();
        }
    }
}

/// A keeper whose order names a container.
pub(super) struct Follower {
    container: Container,
    is_script: bool,
    limits: Arc<Mutex<Limits>>,
    /// Becomes readable when `work` has ended.
    done: io::PipeReader,
    work: thread::JoinHandle<i32>,
}

impl Follower {
    /// It does not wait for the engine.
    pub(super) fn start(order: &Order, id: &str) -> io::Result<Self> {
        let container = Container { socket: order.engine_socket.clone(), id: id.into() };
        let limits = Arc::new(Mutex::new(Limits { files: order.log_files, file_mib: order.log_file_mib }));
        let (own, (done, mut finish)) = (container.clone(), io::pipe()?);
        let work: Box<dyn FnOnce() -> i32 + Send> = match order.container_script.clone() {
            Some(script) => {
                std::env::set_current_dir("/")?;
                Box::new(move || own.run(&script).unwrap_or(NOT_RUN))
            }
            None => {
                sys::enter_directory(io::stderr().as_fd())?;
                let path = order.container_progress.clone();
                let progress = File::options().read(true).write(true).open(&path)?;
                let output = Output::start(own.clone(), order, progress.try_clone()?, limits.clone())?;
                Box::new(move || {
                    if let Some(end) = own.wait(&path) {
                        output.finish();
                        let _ = progress.write_all_at(end.encode().as_bytes(), 0);
                    }
                    0
                })
            }
        };
        let work = thread::Builder::new().spawn(move || (work(), finish.write_all(b".")).0)?;
        Ok(Self { container, is_script: order.container_script.is_some(), limits, done, work })
    }

    /// Carries out requests until the container or the script has ended, and gives a script's status.
    pub(super) fn follow(self, mut requests: File) -> i32 {
        let mut stop = None;
        while !sys::wait_readable(&[self.done.as_fd()], Some(Duration::ZERO)) {
            sys::wait_readable(&[requests.as_fd(), self.done.as_fd()], None);
            while let Some(request) = sys::next_signal(&mut requests) {
                match request {
                    // The API has no call that ends a script.
                    Some(Request::Stop(_)) if self.is_script => return SIGKILL,
                    Some(Request::Stop(signal)) if stop.replace(signal) != Some(signal) => {
                        self.send(signal, true)
                    }
                    Some(Request::Signal(signal)) => self.send(signal, false),
                    Some(Request::LogFiles(files)) => self.limits.lock().unwrap().files = files,
                    Some(Request::LogFileMib(mib)) => self.limits.lock().unwrap().file_mib = mib,
                    _ => {}
                }
            }
        }
        self.work.join().unwrap_or(NOT_RUN)
    }

    /// Each signal has a thread, so that none waits for a call that hangs.
    fn send(&self, signal: u32, is_stop: bool) {
        let container = self.container.clone();
        if thread::Builder::new().spawn(move || container.deliver(signal, is_stop)).is_err() {
            self.container.deliver(signal, is_stop);
        }
    }
}

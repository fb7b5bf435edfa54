//! The keeper: a program of its own, which needs only `std` and the C library.
//!
//! Its standard input is a socket, on which it reads its order and answers. Its standard output is the file for
//! its state, and its standard error the directory of the logs. It exits when nothing that it started is left.

mod container;
#[path = "../engine.rs"]
mod engine;
mod family;
mod logs;
#[path = "../protocol.rs"]
mod protocol;
mod sandbox;
mod sys;
mod task;
mod warden;

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use logs::{Limits, Log};
use protocol::{Order, Request, State};
use sandbox::Sandbox;
use sys::{Reaped, SIGKILL};

/// The status of a process that exits with 127, as a shell does when it cannot run a command.
const NOT_STARTED: i32 = 127 << 8;
/// How soon killing is repeated, for a process that was born meanwhile.
const KILL_INTERVAL: Duration = Duration::from_millis(250);

fn main() -> io::Result<()> {
    let requests = sys::become_keeper()?;
    let mut host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let save = |state: State| _ = file.write_all_at(state.encode(std::process::id()).as_bytes(), 0);

    let mut text = String::new();
    let Some(order) = host.read_to_string(&mut text).ok().and_then(|_| Order::decode(&text)) else {
        save(State::Abandoned);
        return Ok(());
    };
    if let Some(id) = &order.container {
        let follower = container::Follower::start(&order, id);
        let answer = follower.as_ref().map_or_else(protocol::encode_failure, |_| protocol::STARTED.into());
        let _ = host.write_all(answer.as_bytes()).and_then(|()| host.shutdown(Shutdown::Both));
        save(State::Ended(follower.map_or(NOT_STARTED, |follower| follower.follow(requests))));
        return Ok(());
    }
    let limits = Limits { files: order.log_files, file_mib: order.log_file_mib };
    let mut keeper = Keeper { limits, ..Keeper::default() };
    match keeper.start(&order) {
        Ok(state) => {
            save(state);
            let _ = host.write_all(protocol::STARTED.as_bytes());
        }
        Err(error) => {
            let _ = host.write_all(protocol::encode_failure(&error).as_bytes());
            keeper.note(&format!("cannot start the task: {error}\n"));
            keeper.status = Some(NOT_STARTED);
        }
    }
    let _ = host.shutdown(Shutdown::Both);
    save(State::Ended(keeper.follow(requests)));
    Ok(())
}

#[derive(Default)]
struct Keeper {
    /// The program's first process, until it is reaped.
    leader: Option<i32>,
    /// Whether that is the warden of a script.
    has_warden: bool,
    /// How that ended.
    status: Option<i32>,
    sandbox: Option<Sandbox>,
    /// Standard output and error, until they are closed.
    outputs: Vec<(PipeReader, Log)>,
    limits: Limits,
    /// The last signal that the host sent to stop it.
    stop: Option<i32>,
}

impl Keeper {
    fn start(&mut self, order: &Order) -> io::Result<State> {
        let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
        let mut output = |stream| {
            let Some(name) = &order.log_name else { return null() };
            sys::enter_directory(io::stderr().as_fd())?;
            let (reader, writer) = io::pipe()?;
            // Its user could not otherwise open `/dev/stdout`.
            std::os::unix::fs::fchown(&writer, order.ids.first().copied(), None)?;
            self.outputs.push((reader, Log::open(".".into(), format!("{name}.{stream}."), self.limits)));
            Ok(writer.into())
        };
        let streams = [null()?, output("stdout")?, output("stderr")?];
        if order.log_name.is_none() {
            std::env::set_current_dir("/")?;
        }
        self.sandbox = Sandbox::open(order)?;
        let pid = task::start(order, streams, self.sandbox.as_ref())?;
        (self.leader, self.has_warden) = (Some(pid), order.sandbox.is_some());
        let sandbox = self.sandbox.as_ref().map_or(0, Sandbox::holder);
        Ok(State::Running { pid, started: family::start_time(pid).unwrap_or(0), sandbox })
    }

    /// Adds a line to the program's standard error.
    fn note(&mut self, line: &str) {
        if let Some((_, log)) = self.outputs.get_mut(1) {
            log.write(line.as_bytes(), self.limits);
        }
    }

    /// Returns, with the first process's status, when no process is left.
    fn follow(mut self, mut requests: File) -> i32 {
        let mut buffer = vec![0; 64 << 10];
        while self.reap() {
            if self.status.is_some() {
                self.sandbox = None;
            }
            // What the program leaves behind gets time only while it is being stopped.
            let is_killing = self.stop.map_or(self.status.is_some(), |signal| signal == SIGKILL);
            if is_killing {
                self.signal_all(SIGKILL);
            }
            let outputs = self.outputs.iter().map(|(pipe, _)| pipe.as_fd());
            let sources = Vec::from_iter([requests.as_fd()].into_iter().chain(outputs));
            sys::wait_readable(&sources, is_killing.then_some(KILL_INTERVAL));
            while let Some(request) = sys::next_signal(&mut requests) {
                self.handle(request);
            }
            self.copy_output(&mut buffer);
        }
        // This empties the largest pipe, and ends even if a stranger still writes to it.
        for _ in 0..64 {
            if !self.copy_output(&mut buffer) {
                break;
            }
        }
        self.status.unwrap_or(NOT_STARTED)
    }

    fn signal_all(&self, signal: i32) {
        match self.leader.filter(|_| self.has_warden) {
            Some(warden) => warden::signal_wards(warden, signal),
            None => family::signal_all(self.leader, signal),
        }
    }

    /// Says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match sys::reap() {
                Reaped::Child { pid, status } if Some(pid) == self.leader => {
                    (self.leader, self.status) = (None, Some(status));
                    // A sandbox adopts the orphans of a script whose warden was killed.
                    if self.stop.is_none() {
                        sys::signal(-pid, SIGKILL);
                    }
                }
                Reaped::Child { .. } => {}
                Reaped::NoneYet => return true,
                Reaped::NoChildren => return false,
            }
        }
    }

    fn handle(&mut self, request: Option<Request>) {
        match request {
            Some(Request::Stop(signal)) if self.stop != Some(SIGKILL) => {
                self.stop = Some(signal as i32);
                self.signal_all(signal as i32);
            }
            Some(Request::Signal(signal)) => {
                self.leader.into_iter().for_each(|pid| sys::signal(pid, signal as i32))
            }
            Some(Request::LogFiles(files)) => self.limits.files = files,
            Some(Request::LogFileMib(mib)) => self.limits.file_mib = mib,
            _ => {}
        }
    }

    /// Reads once from each output that has something, and says whether one had.
    fn copy_output(&mut self, buffer: &mut [u8]) -> bool {
        let mut has_read = false;
        self.outputs.retain_mut(|(pipe, log)| {
            if !sys::wait_readable(&[pipe.as_fd()], Some(Duration::ZERO)) {
                return true;
            }
            let count = pipe.read(buffer).unwrap_or(0);
            log.write(&buffer[..count], self.limits);
            has_read |= count > 0;
            count > 0
        });
        has_read
    }
}

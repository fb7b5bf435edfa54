//! Artifacts, from servers of the tests' own.

mod archives;
mod paths;
mod requests;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam::channel::{Receiver, unbounded};
use serde_json::{Value, json};

use super::{alone, with};
use crate::executor::artifact::FetchError::{self, Permanent, Transient};
use crate::executor::artifact::{Cancel, Fetch, LIMITS, Limits};
use crate::executor::beneath::Owner;

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// A server on loopback, which takes one connection at a time.
struct Server {
    address: SocketAddr,
    /// The head of each request.
    requests: Receiver<String>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// `answer` gets a request's target and its connection.
    fn with(
        tls: Option<Arc<rustls::ServerConfig>>,
        answer: impl Fn(&str, &mut dyn Stream) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, requests)) = (listener.local_addr().unwrap(), unbounded());
        let thread = std::thread::spawn(move || {
            // A connection that says nothing ends the server.
            let connections = listener.incoming().map(Result::unwrap);
            for plain in connections.take_while(|it| it.peek(&mut [0]).is_ok_and(|count| count > 0)) {
                let mut stream: Box<dyn Stream> = match tls.clone() {
                    Some(tls) => {
                        Box::new(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), plain))
                    }
                    None => Box::new(plain),
                };
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                if let Some(target) = head.split(' ').nth(1) {
                    sender.send(head.clone()).unwrap();
                    answer(target, &mut stream);
                }
            }
        });
        Self { address, requests, thread: Some(thread) }
    }

    fn of(body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self::with(None, move |_, stream| respond(stream, "200 OK", &body))
    }

    fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(TcpStream::connect(self.address));
        let _ = self.thread.take().unwrap().join();
    }
}

/// `status` may go on with headers.
fn respond(stream: &mut dyn Stream, status: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// An allocation's directory, with `outside` beside it.
struct Site {
    top: tempfile::TempDir,
    limits: Limits,
    owner: Owner,
    cancel: Cancel,
}

impl Site {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        for path in ["allocation/app/local", "allocation/alloc", "allocation/other", "outside"] {
            fs::create_dir_all(top.path().join(path)).unwrap();
        }
        Self { top, limits: LIMITS, owner: Owner::default(), cancel: Cancel::default() }
    }

    fn task_dir(&self) -> PathBuf {
        self.top.path().join("allocation/app")
    }

    fn path(&self, path: &str) -> PathBuf {
        self.task_dir().join(path)
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn mode(&self, path: &str) -> u32 {
        self.path(path).metadata().unwrap().mode() & 0o7777
    }

    fn names(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(path)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn fetch(&self, source: &str, more: Value) -> Result<(), FetchError> {
        let block = with(json!({"GetterSource": source}), more);
        let assignment = alone(1, json!({"Name": "app", "Artifacts": [block]}));
        let task = &assignment.group().tasks[0];
        let plan = &task.artifacts()[0].plan(&assignment, task).unwrap();
        let Self { limits, owner, ref cancel, .. } = *self;
        let result = Fetch { plan, task_dir: &self.task_dir(), owner, cancel, limits }.run();
        assert_eq!(self.names(".."), ["alloc", "app", "other"]);
        assert_eq!([self.names("../other"), self.names("../../outside")].concat(), [""; 0]);
        result
    }
}

#[track_caller]
fn assert_permanent(result: Result<(), FetchError>, words: &str) {
    assert!(matches!(&result, Err(Permanent(cause)) if cause.contains(words)), "{result:?}");
}

#[track_caller]
fn assert_transient(result: Result<(), FetchError>, words: &str) {
    assert!(matches!(&result, Err(Transient(cause)) if cause.contains(words)), "{result:?}");
}

//! A container engine on a temporary socket. Its containers run nothing: a test says what they print, and when they end.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use base64::Engine;
use parking_lot::{Condvar, Mutex, MutexGuard};
use percent_encoding::percent_decode_str;

use super::*;

#[derive(Clone, Default)]
pub(super) struct Container {
    pub(super) name: String,
    /// The request that created it.
    pub(super) body: Value,
    pub(super) status: &'static str,
    pub(super) signals: Vec<i32>,
    pub(super) is_out_of_memory: bool,
    code: i32,
    /// Each message's output and text. All have the same time, as many do with Podman.
    pub(super) log: Vec<(u8, String)>,
}

#[derive(Default)]
pub(super) struct State {
    /// By their ids, which are their places here. Those that were removed have no status.
    pub(super) containers: Vec<Container>,
    pub(super) images: BTreeSet<String>,
    /// Each pull's image and login.
    pub(super) pulls: Vec<(String, Value)>,
    pub(super) pull_error: Option<String>,
    pub(super) start_error: Option<String>,
    pub(super) volumes: Vec<Value>,
    /// The requests for scripts, which all exit with `script_code`.
    pub(super) scripts: Vec<Value>,
    pub(super) script_code: i32,
    /// It closes every connection.
    pub(super) is_away: bool,
    /// It carries out requests that hold this text, but does not answer them.
    pub(super) hangs_on: Option<&'static str>,
    /// All that have arrived.
    pub(super) requests: Vec<String>,
    is_over: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct Fake {
    pub(super) socket: String,
    shared: Arc<Shared>,
    _directory: tempfile::TempDir,
}

impl Fake {
    pub(super) fn new() -> Self {
        let (directory, shared) = (tempfile::tempdir().unwrap(), Arc::<Shared>::default());
        let socket = directory.path().join("engine.sock").display().to_string();
        let (listener, own) = (UnixListener::bind(&socket).unwrap(), shared.clone());
        shared.state.lock().images.insert(IMAGE.into());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.state.lock().is_over) {
                let shared = own.clone();
                std::thread::spawn(move || shared.serve(stream));
            }
        });
        Self { socket, shared, _directory: directory }
    }

    pub(super) fn host(&self, root: &Root) -> Host {
        Host::on(&root.path(), settings(&self.socket, Trust::default()))
    }

    pub(super) fn with<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let result = act(&mut self.shared.state.lock());
        self.shared.changed.notify_all();
        result
    }

    #[track_caller]
    pub(super) fn until(&self, holds: impl Fn(&State) -> bool) {
        let mut state = self.shared.state.lock();
        let waited = self.shared.changed.wait_while_for(&mut state, |state| !holds(state), PATIENCE);
        assert!(!waited.timed_out(), "{:#?}", state.requests);
    }

    /// Waits until the engine is asked again, with a request that holds `text`.
    pub(super) fn until_asked(&self, text: &str) {
        let before = self.with(|state| state.requests.len());
        self.until(|state| state.requests[before..].iter().any(|it| it.contains(text)));
    }

    pub(super) fn container(&self, id: usize) -> Container {
        self.with(|state| state.containers[id].clone())
    }

    /// The ids of the containers that exist.
    pub(super) fn present(&self) -> Vec<usize> {
        self.with(|state| {
            (0..state.containers.len()).filter(|&id| !state.containers[id].status.is_empty()).collect()
        })
    }

    pub(super) fn print(&self, id: usize, output: u8, text: &str) {
        self.with(|state| state.containers[id].log.push((output, text.into())));
    }

    pub(super) fn exit(&self, id: usize, code: i32) {
        self.with(|state| state.containers[id].exit(code));
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.with(|state| (state.is_over, state.is_away, state.hangs_on) = (true, true, None));
        let _ = UnixStream::connect(&self.socket);
    }
}

impl Container {
    pub(super) fn exit(&mut self, code: i32) {
        (self.status, self.code) = ("exited", code);
    }
}

struct Request {
    /// Its method and its path.
    line: String,
    query: BTreeMap<String, String>,
    login: Value,
    body: Value,
}

impl Request {
    fn read(stream: &UnixStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let head =
            Vec::from_iter(reader.by_ref().lines().map_while(|it| it.ok().filter(|it| !it.is_empty())));
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("Content-Length: ")?.parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        let target = head[0].strip_suffix(" HTTP/1.1").unwrap();
        let (line, query) = target.split_once('?').unwrap_or((target, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let login =
            header("X-Registry-Auth: ").map(|it| base64::prelude::BASE64_URL_SAFE.decode(it).unwrap());
        Some(Self {
            line: line.into(),
            query: pairs
                .map(|(key, it)| (key.into(), percent_decode_str(it).decode_utf8_lossy().into()))
                .collect(),
            login: login.map(|it| serde_json::from_slice(&it).unwrap()).unwrap_or_default(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }
}

fn refusal(status: u16, message: &str) -> (u16, String) {
    (status, json!({"message": message}).to_string())
}

fn chunk(stream: &mut UnixStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
}

impl Shared {
    fn serve(&self, mut stream: UnixStream) -> io::Result<()> {
        let Some(request) = Request::read(&stream) else { return Ok(()) };
        let mut state = self.state.lock();
        state.requests.push(request.line.clone());
        self.changed.notify_all();
        if state.is_away {
            return Ok(());
        }
        let parts = Vec::from_iter(request.line.split('/'));
        let id = parts.get(2).and_then(|id| id.parse::<usize>().ok()).filter(|_| parts[1] == "containers");
        let (status, body) = match (id, parts.get(3).copied()) {
            (Some(id), _) if state.containers[id].status.is_empty() => refusal(404, "No such container"),
            (Some(id), Some("logs")) => {
                return self.send_log(state, id, request.query.contains_key("follow"), stream);
            }
            (Some(id), Some("wait")) => {
                self.changed
                    .wait_while(&mut state, |it| it.containers[id].status == "running" && !it.is_away);
                (200, json!({"StatusCode": state.containers[id].code}).to_string())
            }
            (Some(id), action) => state.act_on(id, action, &request),
            (None, _) => state.answer(&request),
        };
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |it| it.hangs_on.is_some_and(|text| request.line.contains(text)));
        if state.is_away {
            return Ok(());
        }
        drop(state);
        write!(stream, "HTTP/1.1 {status} Fake\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    }

    fn send_log(
        &self,
        mut state: MutexGuard<'_, State>,
        id: usize,
        follows: bool,
        mut stream: UnixStream,
    ) -> io::Result<()> {
        stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        let mut sent = 0;
        while !state.is_away {
            let container = &state.containers[id];
            if follows && container.status != "running" && sent % 2 == 0 && sent < container.log.len() {
                // So does Podman.
                sent += 1;
            } else if let Some((output, text)) = container.log.get(sent).cloned() {
                let message = format!("2024-05-01T10:20:30+02:00 {text}");
                let header = [[output, 0, 0, 0], (message.len() as u32).to_be_bytes()].concat();
                // A message may be split anywhere.
                MutexGuard::unlocked(&mut state, || {
                    chunk(&mut stream, &header).and(chunk(&mut stream, message.as_bytes()))
                })?;
                sent += 1;
            } else if !follows {
                return chunk(&mut stream, b"");
            } else {
                // Like a real engine at times, it goes on after the container's end.
                self.changed.wait(&mut state);
            }
        }
        Ok(())
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> (u16, String) {
        let Request { line, query, login, body } = request;
        let json = match line.as_str() {
            // It passes over filters, as the executor may not rely on them.
            "GET /containers/json" => {
                let present = self.containers.iter().enumerate().filter(|(_, it)| !it.status.is_empty());
                Value::from_iter(present.map(|(id, it)| {
                    let names = [format!("/{}", it.name)];
                    json!({"Id": id.to_string(), "Names": names, "Labels": it.body["Labels"], "State": it.status})
                }))
            }
            "POST /containers/create" if !self.images.contains(body["Image"].as_str().unwrap()) => {
                return refusal(404, "No such image");
            }
            "POST /containers/create" => {
                let name = query["name"].clone();
                if body["Hostname"].is_string()
                    && body["HostConfig"]["NetworkMode"].to_string().contains("container:")
                {
                    return refusal(400, "conflicting options: hostname and the network mode");
                }
                if self.containers.iter().any(|it| it.name == name && !it.status.is_empty()) {
                    return refusal(409, "the name is in use");
                }
                self.containers.push(Container {
                    name,
                    body: body.clone(),
                    status: "created",
                    ..Container::default()
                });
                json!({"Id": (self.containers.len() - 1).to_string()})
            }
            "POST /images/create" if query["fromImage"] == "busy" => {
                return refusal(503, "the registry is busy");
            }
            "POST /images/create" => {
                let image = format!("{}:{}", query["fromImage"], query["tag"]);
                self.pulls.push((image.clone(), login.clone()));
                let last = match &self.pull_error {
                    Some(why) => json!({"errorDetail": {"message": why}, "error": why}),
                    None => json!({"status": "Done", "new": self.images.insert(image)}),
                };
                return (200, format!("{}\r\n{last}\r\n", json!({"status": "Pulling"})));
            }
            "POST /volumes/create" => {
                self.volumes.push(body.clone());
                body.clone()
            }
            "POST /exec/e/start" => json!("its output"),
            "GET /exec/e/json" => json!({"Running": false, "ExitCode": self.script_code}),
            other => match other.strip_prefix("GET /images/").and_then(|it| it.strip_suffix("/json")) {
                Some(image) if self.images.contains(image) => json!({}),
                _ => return refusal(404, "No such image or page"),
            },
        };
        (200, json.to_string())
    }

    fn act_on(&mut self, id: usize, action: Option<&str>, request: &Request) -> (u16, String) {
        let container = &mut self.containers[id];
        match action {
            None => container.status = "",
            Some("json") => {
                let Container { status, code, is_out_of_memory, body, .. } = container;
                let state = json!({"Status": status, "ExitCode": code, "OOMKilled": is_out_of_memory});
                return (200, format!(r#"{{"State":{state},"HostConfig":{}}}"#, body["HostConfig"]));
            }
            Some("start") => match &self.start_error {
                Some(why) => return refusal(400, why),
                None => container.status = "running",
            },
            Some(_) if container.status != "running" => return refusal(409, "it is not running"),
            Some("exec") => {
                self.scripts.push(request.body.clone());
                return (201, json!({"Id": "e"}).to_string());
            }
            Some("kill") => {
                let signal = request.query["signal"].parse().unwrap();
                container.signals.push(signal);
                if signal == libc::SIGKILL || signal == libc::SIGTERM {
                    container.exit(128 + signal);
                }
            }
            Some(_) => return refusal(404, "page not found"),
        }
        (204, String::new())
    }
}

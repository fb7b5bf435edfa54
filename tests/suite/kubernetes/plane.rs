//! The control plane that all tests of a run share, seen through kubectl.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fleetcore::providers::{KubernetesAccess, KubernetesSettings};
use serde_json::Value;

/// Long enough for a busy machine. No test that passes waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

fn is_node_real() -> bool {
    std::env::var("FLEETCORE_TEST_NODE").is_ok_and(|kind| kind == "real")
}

/// [`PATIENCE`], or more for the real node, which is emulated.
pub fn patience() -> Duration {
    PATIENCE * if is_node_real() { 3 } else { 1 }
}

/// One test's share of the control plane: a namespace of its own.
pub struct Plane {
    pub kubeconfig: PathBuf,
    pub namespace: String,
    /// A file lock, since tests may be separate processes.
    _turn: File,
}

impl Plane {
    /// `None`, having said that the test is skipped, when there is no control plane.
    pub fn shared() -> Option<Self> {
        Self::open(File::lock_shared)
    }

    /// Waits until no other test uses the control plane, for a test that causes an [`Outage`].
    pub fn exclusive() -> Option<Self> {
        Self::open(File::lock)
    }

    fn open(lock: fn(&File) -> std::io::Result<()>) -> Option<Self> {
        let Some(kubeconfig) = std::env::var_os("FLEETCORE_TEST_KUBECONFIG").map(PathBuf::from) else {
            let test = std::thread::current().name().unwrap_or("a test").to_owned();
            let note = format!("SKIPPED {test}: run it under tests/peers/with-kubernetes");
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{note}");
            // `eprintln!` would be captured.
            std::io::stderr().write_all(format!("{note}\n").as_bytes()).unwrap();
            return None;
        };
        let turn = File::create(kubeconfig.with_file_name("turns")).unwrap();
        lock(&turn).unwrap();
        let plane =
            Self { kubeconfig, namespace: format!("test-{:08x}", getrandom::u32().unwrap()), _turn: turn };
        plane.kubectl(&["create", "namespace", &plane.namespace]);
        Some(plane)
    }

    /// Whether containers really run, as under `make test-node`. That runs the modules named `on_node`.
    pub fn has_real_node(&self) -> bool {
        is_node_real()
    }

    /// Where the control plane keeps its files, such as `pki/ca.crt`.
    pub fn directory(&self) -> &Path {
        self.kubeconfig.parent().unwrap()
    }

    /// Settings for this test's namespace that report changes promptly.
    pub fn settings(&self) -> KubernetesSettings {
        let mut settings = KubernetesSettings::new(KubernetesAccess::Kubeconfig(self.kubeconfig.clone()));
        settings.namespace = Some(self.namespace.clone());
        settings.coalesce = Duration::from_millis(20);
        settings
    }

    /// Runs kubectl in this test's namespace, and returns what it prints.
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").unwrap()
    }

    /// Creates objects as someone other than fleetcore. `text` is YAML or JSON.
    pub fn create(&self, text: &str) {
        self.try_kubectl(&["create", "--validate=false", "--filename=-"], text).unwrap();
    }

    /// What kubectl prints when given `input`, or its complaint.
    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut command = Command::new("kubectl");
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.directory().join("cache"));
        command.args(["--namespace", &self.namespace]).args(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// An object such as `deployment/shop`, a list such as `pods`, or null if it does not exist.
    pub fn get(&self, what: &str) -> Value {
        let text = self.kubectl(&["get", what, "--ignore-not-found", "--output=json"]);
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }

    /// The sorted `kind/name` of each object of these kinds (`pods,services`) that `selector` matches.
    pub fn names(&self, kinds: &str, selector: &str) -> Vec<String> {
        let text = self.kubectl(&["get", kinds, "--selector", selector, "--output=name"]);
        let short =
            |line: &str| Some(format!("{}/{}", line.split(['.', '/']).next()?, line.split_once('/')?.1));
        let mut names: Vec<_> = text.lines().filter_map(short).collect();
        names.sort();
        names
    }

    /// Kills the API server. It is started again when the outage is dropped.
    pub fn outage(&self) -> Outage<'_> {
        File::create(self.directory().join("outage")).unwrap();
        eventually("the API server stops", || !self.directory().join("ready").exists());
        Outage(self)
    }
}

pub struct Outage<'a>(&'a Plane);

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        std::fs::remove_file(self.0.directory().join("outage")).unwrap();
        eventually("the API server is back", || self.0.directory().join("ready").exists());
    }
}

/// The body of the page `/` at an `IP:PORT` of the real node, trimmed.
pub fn fetch(address: &str) -> std::io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    match answer.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.trim().into()),
        _ => Err(std::io::Error::other(format!("the answer was {answer:?}"))),
    }
}

/// Polls for what another process does and announces in no other way.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < patience(), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

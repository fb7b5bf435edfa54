//! Real etcd members.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use fleetcore::Journal;
use fleetcore::providers::{EtcdJournal, EtcdSettings};
use serde_json::Value;

use crate::world::eventually;

const MISSING: &str =
    "etcd or openssl is not on PATH; run the tests through `tools/with-programs etcd=etcd --`";

/// Makes the authorities `ca` and `other-ca`, the first one's `server` and `client`, and the other's `stranger`.
const CERTIFICATES: &str = r#"
    set -e
    key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $1.key; }
    authority() { key $1; openssl req -x509 -new -key $1.key -subj /CN=$1 -days 7 -out $1.crt; }
    certificate() {
        key $1
        openssl req -new -key $1.key -subj /CN=$1 |
            openssl x509 -req -CA $2.crt -CAkey $2.key -CAcreateserial -days 7 -out $1.crt -extfile uses
    }
    printf 'subjectAltName=IP:%s\nextendedKeyUsage=serverAuth,clientAuth\n' "$0" >uses
    authority ca; authority other-ca
    certificate server ca; certificate client ca; certificate stranger other-ca
"#;

pub struct Cluster {
    pub endpoints: Vec<String>,
    peers: Vec<String>,
    pub flags: Vec<String>,
    /// Shells that kill their member when their input closes, as it does however the tests end.
    keepers: Vec<Option<Child>>,
    folder: tempfile::TempDir,
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn is_installed() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has = |program| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    let found = has("etcd") && has("openssl");
    if !found {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{MISSING}");
        // The test harness hides what `eprintln!` writes in a test that passes.
        std::io::stderr().write_all(format!("SKIPPED: {MISSING}\n").as_bytes()).unwrap();
    }
    found
}

impl Cluster {
    /// `None`, with a note, if etcd is not installed.
    pub fn start(members: usize, flags: &str) -> Option<Self> {
        Self::start_on("http", members, flags)
    }

    /// One member that demands a client certificate.
    pub fn with_tls() -> Option<Self> {
        let flags =
            "--cert-file server.crt --key-file server.key --trusted-ca-file ca.crt --client-cert-auth";
        Self::start_on("https", 1, flags)
    }

    fn start_on(scheme: &str, members: usize, flags: &str) -> Option<Self> {
        is_installed().then_some(())?;
        // Nothing else binds this address, so a port stays free while its member is down.
        let [a, b, c, _] = getrandom::u32().unwrap().to_be_bytes();
        let address = Ipv4Addr::new(127, a.clamp(1, 254), b, c.clamp(1, 254));
        let free: Vec<_> = (0..2 * members).map(|_| TcpListener::bind((address, 0)).unwrap()).collect();
        let mut sockets = free.into_iter().map(|it| it.local_addr().unwrap()).collect::<Vec<_>>().into_iter();
        let mut cluster = Self {
            endpoints: sockets.by_ref().take(members).map(|it| format!("{scheme}://{it}")).collect(),
            peers: sockets.map(|it| format!("http://{it}")).collect(),
            flags: flags.split_whitespace().map(Into::into).collect(),
            keepers: (0..members).map(|_| None).collect(),
            folder: tempfile::tempdir().unwrap(),
        };
        if scheme == "https" {
            let mut script = Command::new("sh");
            let made = script
                .args(["-c", CERTIFICATES, &address.to_string()])
                .current_dir(cluster.file(""))
                .output();
            assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        }
        (0..members).for_each(|member| cluster.revive(member));
        let journal = cluster.journal();
        eventually("etcd answers", || journal.head().is_ok());
        Some(cluster)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn settings(&self) -> EtcdSettings {
        let mut settings = EtcdSettings::new(&self.endpoints);
        // No test of the journal alone is about time.
        settings.request_timeout = std::time::Duration::from_secs(60);
        if self.endpoints[0].starts_with("https") {
            [settings.ca_file, settings.certificate_file, settings.key_file] =
                ["ca.crt", "client.crt", "client.key"].map(|name| Some(self.file(name)));
        }
        settings
    }

    pub fn journal(&self) -> EtcdJournal {
        EtcdJournal::new(self.settings()).unwrap()
    }

    pub fn revive(&mut self, member: usize) {
        let (name, client, peer) = (format!("m{member}"), &self.endpoints[member], &self.peers[member]);
        let all: Vec<_> = self.peers.iter().enumerate().map(|(at, peer)| format!("m{at}={peer}")).collect();
        let log = File::options().create(true).append(true).open(self.file(&format!("{name}.log"))).unwrap();
        let keeper = Command::new("sh")
            .args(["-c", r#"etcd "$@" & read -r _; kill -9 $!; wait"#, "sh"])
            .args(["--name", &name, "--data-dir", &name, "--initial-cluster", &all.join(",")])
            .args(["--listen-client-urls", client, "--advertise-client-urls", client])
            .args(["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer])
            .args(&self.flags)
            .current_dir(self.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn();
        self.keepers[member] = Some(keeper.unwrap());
    }

    pub fn kill(&mut self, member: usize) {
        // Waiting closes the keeper's input.
        self.keepers[member].take().map(|mut keeper| keeper.wait());
    }

    /// Asks a member directly.
    pub fn ask(&self, member: usize, path: &str, request: &Value) -> Value {
        let mut reply =
            agent().post(format!("{}/v3/{path}", self.endpoints[member])).send(request.to_string());
        let text = reply.as_mut().map_or(Ok("null".into()), |it| it.body_mut().read_to_string());
        serde_json::from_str(&text.unwrap()).unwrap()
    }

    /// The member that leads etcd itself.
    pub fn leader(&self) -> usize {
        let leads = |member: &usize| {
            let status = self.ask(*member, "maintenance/status", &serde_json::json!({}));
            status["leader"].is_string() && status["leader"] == status["header"]["member_id"]
        };
        let mut leader = None;
        eventually("etcd has a leader", || {
            leader = (0..self.endpoints.len()).find(leads);
            leader.is_some()
        });
        leader.unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.keepers.len()).for_each(|member| self.kill(member));
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.file("m0.log")).unwrap_or_default();
            eprintln!("the end of etcd's log, last line first:");
            log.lines().rev().take(10).for_each(|line| eprintln!("{line}"));
        }
    }
}

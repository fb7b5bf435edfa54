//! The host's side of the stack: two machines, two volumes, a password and six job files.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fleetcore::jobspec::Reader;
use fleetcore::providers::{Local, LocalSettings};
use fleetcore::{
    Commit, DeploymentStatus, Engine, Filter, HostVolume, JobId, JobOutcome, MachineSpec,
    ServiceInstanceFilter,
};

use super::files::Files;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const JOBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/stack/jobs");
const MACHINES: [&str; 2] = ["m1", "m2"];
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Shop {
    pub engine: Engine,
    files: Files,
    folder: tempfile::TempDir,
}

/// What became of the requests during some work.
#[derive(Debug, Default)]
pub struct Traffic {
    pub sent: usize,
    /// The different answers.
    pub answers: BTreeSet<String>,
    /// Why each of the others failed.
    pub dropped: Vec<String>,
}

impl Shop {
    pub fn open() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut settings = LocalSettings::default();
        for name in ["logs", "backups"] {
            let path = folder.path().join(name);
            fs::create_dir(&path)?;
            // If the host is root, `exec` runs tasks as `nobody`.
            fs::set_permissions(&path, fs::Permissions::from_mode(0o777))?;
            settings.volumes.insert(name.into(), HostVolume::new(path.to_string_lossy()));
        }
        let local = Local::new(folder.path().join("machines"), settings)?;
        let engine = Engine::builder().broker(local.broker()).runner(local.runner()).open()?;
        let shop = Self { engine, files: Files::serve()?, folder };
        shop.engine.provisioner().add(MACHINES.map(MachineSpec::new))?;
        let items = [("password".into(), "open \"sesame\" #1".into())];
        shop.engine.variables().set("default", "shop/db", items.into())?;
        Ok(shop)
    }

    /// Submits the six jobs, each when what it needs is ready.
    pub fn start(&self) -> Result<()> {
        self.submit("shipper", &[])?;
        self.submit("nightly", &[])?;
        self.deploy("db", &[])?;
        self.submit("migration", &[])?;
        self.finish("migration".into())?;
        self.deploy("api", &[])?;
        self.deploy("proxy", &[])
    }

    fn submit(&self, job: &str, variables: &[(&str, &str)]) -> Result<Commit> {
        let common = [("programs", self.files.url.as_str()), ("checksum", &self.files.checksum)];
        let given = common.iter().chain(variables);
        let reader = given.fold(Reader::new(), |reader, (name, value)| reader.variable(*name, *value));
        let text = fs::read_to_string(format!("{JOBS}/{job}.nomad.hcl"))?;
        let commit = self.engine.jobs().submit(reader.read(&text)?.job()?)?;
        if commit.warnings.is_empty() { Ok(commit) } else { Err(commit.warnings.into()) }
    }

    /// Submits a service, and waits until it is healthy and its old allocations have ended.
    pub fn deploy(&self, job: &str, variables: &[(&str, &str)]) -> Result<()> {
        let version = self.submit(job, variables)?.job_version.unwrap_or_default();
        match self.engine.within(PATIENCE).jobs().wait(job, version) {
            Ok(Some(deployment)) if deployment.status == DeploymentStatus::Successful => {}
            _ => return self.explain(&job.into()),
        }
        until("the old allocations have ended", || {
            let all = self.engine.allocations().list(Filter::job(job))?.items;
            Ok(all.iter().all(|it| it.job_version == version || it.status.is_terminal()))
        })
    }

    /// Runs the nightly job now, and gives the file that it wrote.
    pub fn back_up(&self) -> Result<PathBuf> {
        self.finish(self.engine.jobs().launch("nightly")?.child.ok_or("nothing was launched")?)?;
        Ok(self.folder.path().join("backups/orders.json"))
    }

    fn finish(&self, job: JobId) -> Result<()> {
        match self.engine.within(PATIENCE).jobs().wait_finished(job.clone()) {
            Ok(summary) if summary.outcome == JobOutcome::Succeeded => Ok(()),
            _ => self.explain(&job),
        }
    }

    fn explain(&self, job: &JobId) -> Result<()> {
        let mut text = format!("{job} did not succeed");
        for shortfall in self.engine.jobs().get(job.clone())?.shortfalls {
            text += &format!("; {shortfall}");
        }
        for allocation in self.engine.allocations().list(Filter::job(job.clone()))?.items {
            for task in allocation.tasks {
                text += &format!("; {} is {}: {}", task.name, task.status, task.message);
            }
        }
        Err(text.into())
    }

    /// Where the proxy serves the orders.
    pub fn url(&self) -> Result<String> {
        let found =
            self.engine.services().instances("default", "proxy", ServiceInstanceFilter::default())?.items;
        let proxy = found.first().ok_or("the catalog has no proxy")?;
        Ok(format!("http://{}:{}/orders", proxy.address, proxy.port))
    }

    pub fn order(&self, item: &str) -> Result<String> {
        text_of(client().post(self.url()?).send(item))
    }

    pub fn orders(&self) -> Result<String> {
        text_of(client().get(self.url()?).call())
    }

    /// Asks for the orders, one request after another, from before `work` until after it.
    pub fn under_requests(&self, work: impl FnOnce() -> Result<()>) -> Result<Traffic> {
        let (url, is_done) = (self.url()?, AtomicBool::new(false));
        let ask = || {
            let (client, mut traffic) = (client(), Traffic::default());
            while !is_done.load(Ordering::Relaxed) {
                traffic.sent += 1;
                match text_of(client.get(&url).call()) {
                    Ok(answer) => drop(traffic.answers.insert(answer)),
                    Err(error) => traffic.dropped.push(error.to_string()),
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            traffic
        };
        std::thread::scope(|scope| {
            let asking = scope.spawn(ask);
            let outcome = work();
            is_done.store(true, Ordering::Relaxed);
            let traffic = asking.join().map_err(|_| "the client panicked")?;
            outcome.map(|()| traffic)
        })
    }

    /// The orders, once an API has been restarted with the address of a new database.
    pub fn orders_when_back(&self) -> Result<String> {
        let mut orders = String::new();
        until("the API answers", || Ok(self.orders().map(|text| orders = text).is_ok()))?;
        Ok(orders)
    }
}

/// Workloads outlive an engine, so this stops them. Removing their machines does that.
impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.engine.provisioner().remove(MACHINES);
        let _ = until("the machines are gone", || {
            Ok(self.engine.machines().list(Filter::all())?.items.is_empty())
        });
        let _ = self.engine.shutdown(PATIENCE);
    }
}

pub fn until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let since = Instant::now();
    while !holds()? {
        if since.elapsed() > PATIENCE {
            return Err(format!("gave up waiting until {what}").into());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn client() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(PATIENCE)).build().into()
}

fn text_of(response: std::result::Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Result<String> {
    let mut response = response?;
    let text = response.body_mut().read_to_string()?;
    if response.status() == 200 { Ok(text) } else { Err(format!("{}: {text}", response.status()).into()) }
}

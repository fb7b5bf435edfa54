//! The engine's part in templates, for tests: variables that have one item each.

use std::sync::Arc;

use crossbeam::channel::{Sender, unbounded};
use parking_lot::Mutex;

use super::*;
use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::{AllocationId, Error, RenderRequest, Rendering, Timestamp, Variable};
use crate::ports::{MachineReport, Reporter};
use crate::template::{self, Step};

#[derive(Default)]
pub(super) struct Fleet {
    assignments: BTreeMap<AllocationId, Assignment>,
    variables: BTreeMap<String, String>,
    /// What every request fails with.
    pub(super) error: Option<Error>,
}

struct Renderer(Sender<(Duration, Report)>, Arc<Mutex<Fleet>>);

impl Reporter for Renderer {
    fn report(&self, reports: Vec<Report>) {
        reports.into_iter().for_each(|report| _ = self.0.send((Duration::ZERO, report)));
    }

    fn report_after(&self, _: Duration, reports: Vec<Report>) {
        panic!("{reports:?}");
    }

    fn report_machines(&self, machines: Vec<MachineReport>) {
        panic!("{machines:?}");
    }

    fn report_trouble(&self, cause: String) {
        panic!("{cause}");
    }

    fn render(&self, allocation: AllocationId, request: RenderRequest) -> Result<Rendering> {
        let (fleet, mut answers) = (self.1.lock(), Answers::new());
        fleet.error.clone().map_or(Ok(()), Err)?;
        loop {
            let step =
                template::render(&fleet.assignments[&allocation], &request, &answers, Timestamp::default());
            match step.map_err(Error::Invalid)? {
                Step::Done { rendering, .. } => return Ok(rendering),
                Step::Ask(lookups) => answers.extend(lookups.into_iter().map(|lookup| {
                    let Lookup::Variable(path) = &lookup else { panic!("{lookup:?}") };
                    let items =
                        fleet.variables.get(path).map(|value| [("value".into(), value.clone())].into());
                    let found =
                        items.map(|items| Variable { path: path.clone(), items, ..Variable::default() });
                    (lookup, Found::Variable(found))
                })),
            }
        }
    }

    fn fleet_id(&self) -> &str {
        "test"
    }

    fn is_leading(&self) -> bool {
        true
    }

    fn has_ended(&self, _: AllocationId) -> Result<bool> {
        Ok(false)
    }
}

/// A root, and a fleet that outlasts its hosts.
pub(super) struct Site {
    pub(super) root: Root,
    pub(super) fleet: Arc<Mutex<Fleet>>,
}

impl Site {
    pub(super) fn new(variables: &[(&str, &str)]) -> Self {
        let site = Self { root: Root::new(), fleet: Arc::default() };
        site.put(variables);
        site
    }

    pub(super) fn host(&self) -> Host {
        self.host_with(LocalSettings::default())
    }

    pub(super) fn host_with(&self, settings: LocalSettings) -> Host {
        let (mut host, (sender, reports)) = (Host::on(&self.root.path(), settings), unbounded());
        host.local.runner.attach(Arc::new(Renderer(sender, self.fleet.clone())));
        host.reports = reports;
        host
    }

    /// An empty value deletes.
    pub(super) fn put(&self, variables: &[(&str, &str)]) {
        let known = &mut self.fleet.lock().variables;
        known.extend(variables.iter().map(|(path, value)| (path.to_string(), value.to_string())));
        known.retain(|_, value| !value.is_empty());
    }

    pub(super) fn place(&self, assignment: Assignment) -> Assignment {
        self.fleet.lock().assignments.insert(assignment.allocation.id, assignment.clone());
        assignment
    }

    /// A file of the task `app`.
    pub(super) fn path(&self, assignment: &Assignment, file: &str) -> PathBuf {
        AllocationDir::new(&self.root.path(), assignment).task("app").join(file)
    }

    pub(super) fn read(&self, assignment: &Assignment, file: &str) -> String {
        fs::read_to_string(self.path(assignment, file)).unwrap()
    }
}

/// A template that gives `NAME=` and the variable `name`, in `local/NAME`, with no wait and no splay.
pub(super) fn showing(name: &str, more: Value) -> Value {
    let text = format!("{name}={{{{ with nomadVar {name:?} }}}}{{{{ .value }}}}{{{{ end }}}}");
    let wait = json!({"Min": 0, "Max": 0});
    with(json!({"DestPath": format!("local/{name}"), "EmbeddedTmpl": text, "Splay": 0, "Wait": wait}), more)
}

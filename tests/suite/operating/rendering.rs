//! The engine renders for a host's own runner, and tells it of changes.

use std::sync::Arc;

use fleetcore::job::{Service, Template};
use fleetcore::{
    Builder, Call, ClientStatus, Engine, Error, Health, Interest, Job, PortError, RenderRequest, Rendering,
    Report, Result, Secret, SecretRequest, TaskState, TaskStatus, Vault,
};
use parking_lot::Mutex;

use super::Noting;
use crate::world::{JOB, World, job, refusal};

fn reading(text: &str) -> Job {
    job("a", 1, |it| it.tasks[0].add_template(Template::new("local/out", text)))
}

fn fleet(builder: Builder, text: &str) -> (World, Noting) {
    let runner = Noting::default();
    let world = World::with(builder.runner(runner.clone()), &[10]);
    world.submit(reading(text));
    world.pass(0);
    runner.take_starts();
    (world, runner)
}

impl World {
    fn render(&self, running: bool) -> Result<Rendering> {
        let mut request = RenderRequest::new("main");
        request.running = running;
        self.allocations().render(self.id(0, 0), request)
    }

    fn rendered(&self, running: bool) -> String {
        self.render(running).unwrap().files.remove(0).text
    }

    fn set_variable(&self, namespace: &str, path: &str, value: &str) {
        self.variables().set(namespace, path, [("key".into(), value.into())].into()).unwrap();
        self.pass(0);
    }
}

#[test]
fn the_runner_hears_once_of_what_was_read_and_of_nothing_else() {
    let (world, runner) = fleet(Engine::builder(), r#"{{ with nomadVar "shop/db" }}{{ .key }}{{ end }}"#);
    let id = world.id(0, 0);
    let waiting = runner.reporter().render(id, RenderRequest::new("main")).unwrap();
    assert!(waiting.files.is_empty() && waiting.missing[0].contains("shop/db"), "{waiting:?}");

    world.set_variable("other", "shop/db", "theirs");
    world.set_variable("default", "shop/dbx", "unread");
    assert_eq!(runner.take_starts(), []);
    assert!(!world.render(false).unwrap().missing.is_empty());

    world.set_variable("default", "shop/db", "one");
    world.set_variable("default", "shop/db", "two");
    assert_eq!((runner.take_starts(), &*world.rendered(false)), (vec![id], "two"));
    world.set_variable("default", "shop/db", "three");
    assert_eq!(runner.take_starts(), [id]);
}

#[test]
fn it_hears_when_a_list_or_a_service_changes() {
    let text = r#"{{ range nomadVarList "shop" }}{{ .Path }} {{ end }}{{ len (nomadService "db") }}"#;
    let (world, runner) = fleet(Engine::builder(), text);
    let id = world.id(0, 0);
    assert_eq!(world.rendered(false), "0");
    world.set_variable("default", "shop/new", "x");
    assert_eq!((runner.take_starts(), &*world.rendered(true)), (vec![id], "shop/new 0"));

    let mut service = Service::default();
    service.name = "${NOMAD_JOB_NAME}".into();
    world.submit(Job::new("db", job("a", 2, |it| it.services.push(service)).groups));
    world.pass(0);
    assert!(runner.take_starts().contains(&id));
    assert_eq!(world.rendered(true), "shop/new 2");
    world.jobs().stop("db").unwrap();
    world.pass(0);
    assert_eq!((runner.take_starts(), &*world.rendered(true)), (vec![id], "shop/new 0"));
}

#[test]
fn a_task_that_lists_its_own_service_is_still_listed_when_it_restarts() {
    let world = World::new();
    let mut job = reading(r#"{{ len (service "peers") }} {{ range nomadServices }}{{ .Name }}{{ end }}"#);
    let mut service = Service::default();
    service.name = "peers".into();
    job.groups[0].tasks[0].services.push(service);
    world.submit(job);
    assert_eq!(world.rendered(false), "0 ");
    for status in [TaskStatus::Running, TaskStatus::Pending] {
        world.report(
            Report::new(world.id(0, 0)).status(ClientStatus::Running).task(TaskState::new("main", status)),
        );
        assert_eq!(world.rendered(status == TaskStatus::Running), "1 peers");
    }
}

/// It gives these answers in turn, from the last.
#[derive(Clone, Default)]
struct Scripted(Arc<Mutex<Vec<Password>>>);

type Password = Result<Option<&'static str>, PortError>;

impl Vault for Scripted {
    fn secret(&self, _: &dyn Call, request: &SecretRequest) -> Result<Option<Secret>, PortError> {
        assert_eq!((&*request.path, &*request.job.id, &*request.task), ("kv/db", JOB, "main"));
        Ok(self.0.lock().pop().unwrap()?.map(|it| [("password".into(), it.into())].into()))
    }
}

const SECRET: &str = r#"{{ with secret "kv/db" }}{{ .Data.password }}{{ end }}"#;

#[test]
fn a_secret_is_read_at_each_start_and_is_stored_nowhere() {
    let vault = Scripted::default();
    let (world, runner) = fleet(Engine::builder().vault(vault.clone()), SECRET);
    let events = world.subscribe(Interest::default()).unwrap();
    let (failed, refused) = (PortError::Failed("sealed".into()), PortError::Rejected("not yours".into()));
    *vault.0.lock() = vec![Err(refused), Ok(Some("hunter3")), Ok(Some("hunter2")), Ok(None), Err(failed)];

    assert_eq!(world.render(false), Err(Error::Provider("the vault has failed: sealed".into())));
    assert_eq!(world.render(false).unwrap().missing.len(), 1);
    world.pass(5);
    assert_eq!(runner.take_starts(), [world.id(0, 0)]);
    assert_eq!(
        [world.rendered(false), world.rendered(true), world.rendered(false)],
        ["hunter2", "hunter2", "hunter3"]
    );
    assert!(!format!("{:?}", world.render(true)).contains("hunter"));
    assert_eq!(world.render(false), Err(Error::Invalid("the vault refuses a secret: not yours".into())));

    world.report_undecided(Health::Healthy);
    let told = Vec::from_iter(std::iter::from_fn(|| events.try_next().unwrap()));
    assert!(!told.is_empty() && !format!("{told:?}{}", world.export().unwrap()).contains("hunter"));
}

#[test]
fn what_cannot_be_rendered_is_invalid() {
    let error = |text| refusal(fleet(Engine::builder(), text).0.render(false));
    assert_eq!(error(SECRET), "a template reads a secret, and the engine has no vault");
    assert!(error(r#"{{ nomadVar "shop/db@other" }}"#).contains("namespace"));
}

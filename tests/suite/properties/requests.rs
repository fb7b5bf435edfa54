//! Whatever a client sends to Nomad's API gets a well-formed answer, and a refusal changes nothing.

use std::time::Duration;

use fleetcore::job::{Group, Service, Task};
use fleetcore::nomad_api::{NomadApi, Request, Tokens};
use fleetcore::providers::SimulatedRunner;
use fleetcore::serde_json::{self, Value};
use fleetcore::{Cancel, Capacity, Engine, Job, Profile};

/// One for each route: the method, the target and the body. The words in capitals stand for the records of [`fleet`].
pub const REQUESTS: &str = include_str!("requests.txt");

/// What those words stand for.
pub struct Names(Vec<(&'static str, String)>);

impl Names {
    pub fn request(&self, line: &[u8]) -> Request {
        let line = self
            .0
            .iter()
            .fold(String::from_utf8_lossy(line).into_owned(), |line, it| line.replace(it.0, &it.1));
        let mut parts = line.splitn(3, ' ');
        let [method, target, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        // The first value counts, so nothing waits for long.
        Request::new(method, target.replacen('?', "?wait=1ms&", 1)).body(body)
    }
}

pub fn fleet() -> (Engine, Names) {
    let engine = Engine::builder().manual_clock().configure(|it| it.fleet_id = "test".into());
    let engine = engine.runner(SimulatedRunner::new()).open().unwrap();
    engine.machines().register("m0", Profile::new(Capacity::new(1000, 4096, 4096), ["exec"])).unwrap();
    let mut job = Job::new("web", [Group::new("app", 2, [Task::new("main", "exec")])]);
    let mut service = Service::default();
    service.name = "web".into();
    job.groups[0].services.push(service);
    engine.jobs().submit(job.clone()).unwrap();
    engine.variables().set("default", "shop/db", [("password".into(), "hunter2".into())].into()).unwrap();
    engine.advance(Duration::ZERO).unwrap();

    let api = NomadApi::new(&engine, Tokens::new("read", ""));
    let first = |list: &str| {
        let response = api.handle(
            &Request::new("GET", format!("/v1/{list}s")).header("X-Nomad-Token", "read"),
            &Cancel::new(),
        );
        serde_json::from_slice::<Value>(&response.body).unwrap()[0]["ID"].as_str().unwrap().to_owned()
    };
    let mut names = Vec::from(
        ["ALLOCATION", "DEPLOYMENT", "EVALUATION", "NODE"].map(|it| (it, first(&it.to_lowercase()))),
    );
    job.groups[0].count = 3;
    names.push(("JOB", serde_json::to_string(&job).unwrap()));
    (engine, Names(names))
}

/// Says whether it succeeded.
pub fn request(line: &[u8]) -> bool {
    let (engine, names) = fleet();
    let (api, before) = (NomadApi::new(&engine, Tokens::new("", "write")), engine.metrics().index);
    let response = api.handle(&names.request(line).header("X-Nomad-Token", "write"), &Cancel::new());
    let is_printable = |text: &String| text.bytes().all(|it| (b' '..=b'~').contains(&it));
    assert!(response.headers.iter().all(|(name, value)| is_printable(name) && is_printable(value)));
    let is_json = response.header("Content-Type") == Some("application/json") && response.status != 204;
    assert!(!is_json || response.stream.is_some() || serde_json::from_slice::<Value>(&response.body).is_ok());
    let has_succeeded = response.status < 300;
    assert!(has_succeeded || (!response.body.is_empty() && engine.metrics().index == before));
    assert!(response.status != 500 || response.body.starts_with(b"Enforcing"));
    engine.advance(Duration::ZERO).unwrap();
    has_succeeded
}

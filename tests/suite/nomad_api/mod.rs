//! Nomad's HTTP API. `tests/api` has the real clients.

mod access;
mod jobs;
mod lists;
mod waits;

use fleetcore::nomad_api::{Authorizer, NomadApi, Request, Response, Tokens};
use fleetcore::{Cancel, Engine, Job};
use serde_json::{Value, json};

use crate::world::job;

/// The API, and the token to send.
#[derive(Clone)]
struct Client(NomadApi, &'static str);

fn named(namespace: &str, id: &str) -> Job {
    let mut job = Job::new(id, job("a", 1, |_| {}).groups);
    job.namespace = namespace.into();
    job
}

fn text(response: &Response) -> String {
    String::from_utf8_lossy(&response.body).into()
}

fn index_of(response: &Response) -> u64 {
    response.header("X-Nomad-Index").unwrap().parse().unwrap()
}

/// The member `key` of each item.
fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

impl Client {
    fn new(engine: &Engine) -> Self {
        Self::with(engine, Tokens::new("read", "write"))
    }

    fn with(engine: &Engine, authorizer: impl Authorizer + 'static) -> Self {
        Self(NomadApi::new(engine, authorizer), "write")
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> Request {
        Request::new(method, format!("/v1/{path}")).header("X-Nomad-Token", self.1).body(body.to_string())
    }

    fn send(&self, method: &str, path: &str, body: Value) -> Response {
        self.0.handle(&self.request(method, path, &body), &Cancel::new())
    }

    fn read(&self, path: &str) -> Response {
        self.send("GET", path, Value::Null)
    }

    #[track_caller]
    fn ask(&self, method: &str, path: &str, body: Value) -> Value {
        let response = self.send(method, path, body);
        assert_eq!(response.status, 200, "{path}: {}", text(&response));
        serde_json::from_slice(&response.body).unwrap()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ask("GET", path, Value::Null)
    }

    /// The id of the list's first item.
    fn first(&self, path: &str) -> String {
        self.get(path)[0]["ID"].as_str().unwrap().into()
    }

    #[track_caller]
    fn run(&self, job: impl serde::Serialize) -> Value {
        self.ask("PUT", "jobs", json!({"Job": job}))
    }
}

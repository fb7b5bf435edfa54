//! What blocking queries of Nomad's API add to commands that do not concern them.

use std::time::{Duration, Instant};

use fleetcore::nomad_api::{NomadApi, Request, Tokens};
use fleetcore::{Cancel, Engine};
use serde_json::{Value, json};

use crate::fleet::{job, register, small_machine};

const COMMANDS: u32 = 5000;

/// The mean time of a submission through the API, in memory, while this many queries wait for other records.
pub fn submit_beside(queries: usize) -> Value {
    let engine = Engine::builder().open().unwrap();
    register(&engine, 1000, small_machine);
    let (api, gone) = (NomadApi::new(&engine, Tokens::new("", "t")), Cancel::new());
    let send = |request: Request| api.handle(&request.header("X-Nomad-Token", "t"), &gone).status;
    let submit = |name: String| {
        Request::new("PUT", "/v1/jobs").body(json!({"Job": job(&name, 1, "a", |_| {})}).to_string())
    };
    for number in 0..250 {
        assert_eq!(send(submit(format!("watched-{number}"))), 200);
    }
    let (index, commands) =
        (engine.metrics().index, Vec::from_iter((0..COMMANDS).map(|it| submit(format!("job-{it}")))));
    std::thread::scope(|scope| {
        let wait = |number: usize| {
            let path = ["job/watched-#", "job/watched-#/allocations", "var/v#", "service/s#"][number % 4];
            let target = format!("/v1/{}?index={index}", path.replace('#', &(number / 4).to_string()));
            scope.spawn(move || send(Request::new("GET", target)))
        };
        let waiting = Vec::from_iter((0..queries).map(wait));
        std::thread::sleep(Duration::from_secs(1));
        let start = Instant::now();
        assert!(commands.into_iter().all(|it| send(it) == 200));
        let seconds = (start.elapsed() / COMMANDS).as_secs_f64();
        assert!(waiting.iter().all(|it| !it.is_finished()));
        gone.cancel();
        json!({"seconds": seconds})
    })
}

//! Nomad's HTTP API, as a function from a request to a response.
//!
//! The library opens no socket. A host hands each request of its own server to [`NomadApi::handle`], and the
//! `nomad` command, Traefik and Nomad's client libraries then work unchanged.
//!
//! ```
//! use fleetcore::nomad_api::{NomadApi, Request, Tokens};
//! use fleetcore::{Cancel, Engine};
//!
//! let engine = Engine::builder().open()?;
//! let api = NomadApi::new(&engine, Tokens::new("to-read", "to-write"));
//! let request = Request::new("GET", "/v1/jobs");
//! assert_eq!(api.handle(&request, &Cancel::new()).status, 403);
//! assert_eq!(api.handle(&request.header("X-Nomad-Token", "to-read"), &Cancel::new()).body, b"[]");
//! # Ok::<(), fleetcore::Error>(())
//! ```
//!
//! This module uses only what the crate exports.

mod access;
mod allocations;
mod deployments;
mod diff;
mod evaluations;
mod events;
mod exchange;
mod filter;
mod http;
mod ids;
mod jobs;
mod lists;
mod logs;
mod nodes;
mod routes;
mod schedule;
mod search;
mod services;
mod submissions;
mod variables;
mod waits;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::access::{Access, Action, Authorizer, Tokens};
use self::exchange::Exchange;
use self::http::{Failure, Places};
pub use self::http::{Request, Response, Stream};
use self::ids::Ids;
use self::waits::Waits;
use crate::{Cancel, Engine, Handle};

/// The largest body of a request.
pub const MAX_BODY_BYTES: usize = 8 << 20;
const MOST_WAITS: usize = 4096;
const MOST_STREAMS: usize = 1024;

/// Answers requests for one engine. Clones are cheap, and any number of threads may use one.
///
/// It has no thread of its own, and costs the engine nothing while no request is open.
#[derive(Clone)]
pub struct NomadApi(Arc<Api>);

struct Api {
    engine: Handle,
    authorizer: Box<dyn Authorizer>,
    ids: Ids,
    /// The regions that jobs have been seen to have.
    regions: Mutex<BTreeSet<String>>,
    waits: Waits,
    open_waits: Places,
    open_streams: Places,
}

impl NomadApi {
    /// Serves `engine` to those whom `authorizer` allows.
    pub fn new(engine: &Engine, authorizer: impl Authorizer + 'static) -> Self {
        Self(Arc::new(Api {
            engine: engine.handle(),
            authorizer: Box::new(authorizer),
            ids: Ids::new(engine.fleet_id()),
            regions: Mutex::default(),
            waits: Waits::default(),
            open_waits: Places::new(MOST_WAITS, "blocking queries"),
            open_streams: Places::new(MOST_STREAMS, "streams"),
        }))
    }

    /// Answers one request, on this thread. A blocking query may take five minutes.
    ///
    /// Cancel `gone` when the client has left. That ends the call, and the response's stream. A callback of the
    /// engine may not call this.
    pub fn handle(&self, request: &Request, gone: &Cancel) -> Response {
        let index = self.0.engine.metrics().index;
        let outcome = Exchange::open(&self.0, request, gone).and_then(|exchange| routes::answer(&exchange));
        let mut response = outcome.unwrap_or_else(Failure::into_response);
        if response.status == 404 && response.header("X-Nomad-Index").is_none() {
            response.set_header("X-Nomad-Index", index.max(1));
        }
        if response.status != 403 {
            let leadership = self.0.engine.leadership();
            let is_known = leadership.leading || leadership.leader.is_some();
            response.set_header("X-Nomad-KnownLeader", is_known);
            response.set_header("X-Nomad-LastContact", 0);
            if let Some(leader) = leadership.leader.filter(|_| !leadership.leading) {
                response.set_header("X-Fleetcore-Leader", http::escape(&leader));
            }
        }
        response
    }
}

impl std::fmt::Debug for NomadApi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NomadApi").finish_non_exhaustive()
    }
}

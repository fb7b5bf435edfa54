//! What a bootstrap needs of a cluster and a clock, and the real thing.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;
use serde_json::Value;

use crate::bootstrap::verdict::{Verdict, judge};
use crate::engine::public::Cancel;
use crate::manifests::object::{EVENT, Kind, NAMESPACE, Object, POD};
use crate::ports::Call;
use crate::providers::kubernetes::client::{ApiError, Change, Client, Fault, Query, Session};

const CLEAN_UP_TIME: Duration = Duration::from_secs(30);

/// What to watch in a namespace.
#[derive(Debug)]
pub(super) enum WatchTarget<'a> {
    /// The pods with this label.
    Pods(&'a str, &'a str),
    /// The events of the pod with this name.
    Events(&'a str),
}

pub(super) trait Environment {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Value>, ApiError>;
    fn apply(
        &self,
        kind: &Kind,
        namespace: &str,
        object: &Value,
        live: Option<&Value>,
    ) -> Result<Value, ApiError>;
    fn delete(&self, kind: &Kind, live: &Value) -> Result<(), ApiError>;
    fn namespaces(&self) -> Result<Vec<Value>, ApiError>;
    /// The events of one object.
    fn events(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Vec<Value>, ApiError>;

    fn watch(&mut self, namespace: &str, subject: WatchTarget<'_>) -> Result<(), ApiError>;
    /// Waits up to `limit` for news from any watch. It returns a pod that was seen to end, since a
    /// StatefulSet may have replaced that before it can be read.
    fn wait(&self, limit: Duration) -> Option<Value>;
    fn stop_watching(&mut self);

    fn elapsed(&self) -> Duration;
    /// Sleeps, unless it is cancelled.
    fn pause(&self, duration: Duration);
    fn is_cancelled(&self) -> bool;
    /// From now on requests ignore cancellation, and share a short time limit.
    fn begin_clean_up(&mut self);
}

pub(super) struct LiveEnvironment {
    client: Arc<Client>,
    cancel: Cancel,
    /// The token holds only a weak reference, since it may outlive the call by far.
    requests: Arc<(Session, Sender<()>)>,
    bell: Receiver<()>,
    watching: Session,
    watches: Vec<JoinHandle<()>>,
    ended: Arc<Mutex<Option<Value>>>,
    started: Instant,
}

fn events_of(kind: &Kind, namespace: &str, name: &str) -> Query {
    Query::new(&EVENT, namespace).field("involvedObject.name", name).field("involvedObject.kind", &kind.name)
}

impl LiveEnvironment {
    pub(super) fn new(client: &Arc<Client>, cancel: &Cancel) -> Self {
        let (ringer, bell) = channel::bounded(1);
        let requests = Arc::new((Session::new(client), ringer));
        let weak = Arc::downgrade(&requests);
        cancel.on_cancel(Box::new(move || {
            if let Some(requests) = weak.upgrade() {
                requests.0.interrupt();
                let _ = requests.1.try_send(());
            }
        }));
        Self {
            client: client.clone(),
            cancel: cancel.clone(),
            requests,
            bell,
            watching: Session::new(client),
            watches: Vec::new(),
            ended: Arc::default(),
            started: Instant::now(),
        }
    }

    fn session(&self) -> &Session {
        &self.requests.0
    }
}

impl Environment for LiveEnvironment {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        self.session().get(kind, namespace, name)
    }

    fn apply(
        &self,
        kind: &Kind,
        namespace: &str,
        object: &Value,
        live: Option<&Value>,
    ) -> Result<Value, ApiError> {
        self.session().apply(kind, namespace, object, live)
    }

    fn delete(&self, kind: &Kind, live: &Value) -> Result<(), ApiError> {
        self.session().delete(kind, live)
    }

    fn namespaces(&self) -> Result<Vec<Value>, ApiError> {
        self.session().list(&Query::everywhere(&NAMESPACE).metadata_only())
    }

    fn events(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Vec<Value>, ApiError> {
        self.session().list(&events_of(kind, namespace, name))
    }

    fn watch(&mut self, namespace: &str, subject: WatchTarget<'_>) -> Result<(), ApiError> {
        let query = match subject {
            WatchTarget::Pods(label, value) => Query::new(&POD, namespace).label(label, value),
            WatchTarget::Events(pod) => events_of(&POD, namespace, pod),
        };
        let (session, ringer, ended) = (self.watching.clone(), self.requests.1.clone(), self.ended.clone());
        let has_ended =
            |pod: &Value| matches!(judge(pod), Verdict::Failed | Verdict::Succeeded) && !pod.is_deleting();
        let mut sink = move |change| {
            match change {
                Change::Put(pod) if has_ended(&pod) => *ended.lock() = Some(pod),
                _ => {}
            }
            let _ = ringer.try_send(());
            ControlFlow::Continue(())
        };
        // Without its watch the wait still ends at its deadline, with a last look at the pod.
        let follow = move || drop(catch_unwind(AssertUnwindSafe(|| session.watch(&query, &mut sink))));
        let thread = crate::os::spawn("fleetcore-bootstrap".into(), follow);
        let refuse = |error| ApiError::new(Fault::Unavailable, format!("cannot start a thread: {error}"));
        self.watches.push(thread.map_err(refuse)?);
        Ok(())
    }

    fn wait(&self, limit: Duration) -> Option<Value> {
        let _ = self.bell.recv_timeout(limit);
        self.ended.lock().take()
    }

    fn stop_watching(&mut self) {
        self.watching.interrupt();
        for thread in self.watches.drain(..) {
            let _ = thread.join();
        }
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn pause(&self, duration: Duration) {
        self.cancel.wait_cancelled(duration);
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    fn begin_clean_up(&mut self) {
        self.requests = Arc::new((Session::new(&self.client).within(CLEAN_UP_TIME), self.requests.1.clone()));
    }
}

/// The caller's `progress` may panic.
impl Drop for LiveEnvironment {
    fn drop(&mut self) {
        self.stop_watching();
    }
}

//! Calls of the Engine API that another thread can cancel.
//!
//! No request names a version of the API, since no one version suits both old and new engines.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::model::text::{one_line, quoted};
use crate::os::keeper::engine::{self, Answer};
use crate::os::unix;

/// How long the engine may be silent in any call but a pull.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_MESSAGE_CHARS: usize = 600;

/// Why something was not done.
#[derive(Debug)]
pub(super) enum Failure {
    /// The engine gave no answer. It may have acted all the same.
    Away(String),
    /// The engine said no, with this status.
    Refused(u16, String),
    /// Repeating cannot help.
    Lasting(String),
}

impl Failure {
    /// Says what the engine has refused.
    pub(super) fn of(self, what: impl std::fmt::Display) -> Self {
        match self {
            Self::Refused(status, why) => Self::Refused(status, format!("{what}: {why}")),
            other => other,
        }
    }

    /// Its message, on one line and without any of the `secrets`, which an engine may quote.
    pub(super) fn message(&self, secrets: &[String]) -> String {
        let (Self::Away(message) | Self::Refused(_, message) | Self::Lasting(message)) = self;
        let mut forms = Vec::from_iter(
            secrets
                .iter()
                .flat_map(|secret| [secret.clone(), secret.escape_debug().to_string(), encoded(secret)]),
        );
        forms.retain(|form| !form.is_empty());
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        let hidden = forms.iter().fold(message.clone(), |text, form| text.replace(form, "…"));
        one_line(hidden.trim(), MAX_MESSAGE_CHARS)
    }
}

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Its clones share one call at a time.
#[derive(Clone)]
pub(super) struct Client {
    socket: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_cancelled: bool,
    connection: Option<UnixStream>,
}

impl Client {
    pub(super) fn new(socket: &str) -> Self {
        Self { socket: socket.into(), state: Arc::default() }
    }

    pub(super) fn socket(&self) -> &str {
        &self.socket
    }

    /// Ends the call that is under way, and fails all later ones.
    pub(super) fn cancel(&self) {
        self.state.lock().is_cancelled = true;
        self.hang_up();
    }

    pub(super) fn hang_up(&self) {
        if let Some(connection) = self.state.lock().connection.take() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub(super) fn away(&self, error: &io::Error) -> Failure {
        let why = if error.kind() == ErrorKind::WouldBlock {
            "it does not answer".into()
        } else {
            error.to_string()
        };
        Failure::Away(format!("the container engine at {}: {why}", quoted(&self.socket)))
    }

    /// Sets how long the engine may be silent in the call that is under way.
    pub(super) fn set_patience(&self, patience: Duration) -> io::Result<()> {
        let patience = Some(patience.max(Duration::from_millis(1)));
        let state = self.state.lock();
        state
            .connection
            .iter()
            .try_for_each(|it| it.set_read_timeout(patience).and(it.set_write_timeout(patience)))
    }

    /// The answer to a request that has succeeded, with its body still to be read.
    pub(super) fn open(
        &self,
        request: &str,
        headers: &str,
        body: &str,
        patience: Duration,
    ) -> Result<Answer, Failure> {
        let answer = unix::connect(&self.socket).and_then(|connection| {
            match &mut *self.state.lock() {
                State { is_cancelled: true, .. } => return Err(ErrorKind::ConnectionAborted.into()),
                state => state.connection = Some(connection.try_clone()?),
            }
            self.set_patience(patience)?;
            engine::call(connection, request, headers, body)
        });
        let answer = answer.map_err(|error| self.away(&error))?;
        match answer.status {
            200..300 | 304 => Ok(answer),
            status => {
                let text = answer.text().map_err(|error| self.away(&error))?;
                let json: Value = serde_json::from_str(&text).unwrap_or_default();
                Err(match (status, json["message"].as_str()) {
                    // A proxy speaks for an engine that is away. The engine's own answer may be about a registry.
                    (502..=504, None) => {
                        self.away(&io::Error::other(format!("it answers with status {status}")))
                    }
                    (_, message) => Failure::Refused(status, message.unwrap_or(&text).into()),
                })
            }
        }
    }

    /// A null `body` is none, and so is an empty answer.
    pub(super) fn call(&self, request: &str, body: &Value) -> Result<Value, Failure> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let text = self.open(request, "", &body, PATIENCE).map(Answer::text);
        self.hang_up();
        let json = text?.and_then(|text| match text.trim() {
            "" => Ok(Value::Null),
            text => serde_json::from_str(text).map_err(|_| io::Error::other("its answer is not JSON")),
        });
        json.map_err(|error| self.away(&error))
    }

    /// The same, or none if what it is about does not exist.
    pub(super) fn call_if_present(&self, request: &str) -> Result<Option<Value>, Failure> {
        match self.call(request, &Value::Null) {
            Err(Failure::Refused(404, _)) => Ok(None),
            result => result.map(Some),
        }
    }
}

//! One request while it is answered: its parameters, its body and its rights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::access::{Access, Action};
use super::http::{Failure, Outcome, Request, if_found, unescape};
use super::schedule::Schedule;
use super::{Api, MAX_BODY_BYTES};
use crate::{Cancel, Handle, Index, JobId, JobSummary};

const MAX_TARGET_BYTES: usize = 16 << 10;

/// Who asks. A stream keeps it.
#[derive(Clone)]
pub(super) struct Caller {
    pub api: Arc<Api>,
    /// Its calls end when the client is gone.
    pub engine: Handle,
    pub gone: Cancel,
    token: String,
}

impl Caller {
    pub(super) fn may(&self, action: Action, namespace: &str, subject: &str) -> bool {
        self.api.authorizer.allows(&Access { token: &self.token, action, namespace, subject })
    }

    pub(super) fn may_read(&self, job: &JobId) -> bool {
        self.may(Action::ReadJob, &job.namespace, &job.id)
    }

    pub(super) fn require(&self, action: Action, namespace: &str, subject: &str) -> Outcome<()> {
        self.may(action, namespace, subject)
            .then_some(())
            .ok_or_else(|| Failure::new(403, "Permission denied"))
    }

    pub(super) fn require_on(&self, action: Action, job: &JobId) -> Outcome<()> {
        self.require(action, &job.namespace, &job.id)
    }

    /// An index that is no later than whatever is read next.
    pub(super) fn index(&self) -> Index {
        self.engine.metrics().index
    }

    pub(super) fn summary(&self, job: &JobId) -> Outcome<JobSummary> {
        if_found(self.engine.jobs().get(job))?.ok_or_else(|| Failure::not_found("job"))
    }
}

pub(super) struct Exchange<'a> {
    caller: Caller,
    pub request: &'a Request,
    /// Unescaped.
    pub path: String,
    query: Vec<(String, String)>,
    pub schedules: RefCell<BTreeMap<JobId, Rc<Schedule>>>,
}

impl std::ops::Deref for Exchange<'_> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl<'a> Exchange<'a> {
    pub(super) fn open(api: &Arc<Api>, request: &'a Request, gone: &Cancel) -> Outcome<Self> {
        let (engine, token) = (api.engine.within(gone), request.token().into());
        let caller = Caller { api: api.clone(), engine, gone: gone.clone(), token };
        caller.require(Action::Connect, "", "")?;
        if request.body.len() > MAX_BODY_BYTES {
            return Err(Failure::new(413, format!("a body may have at most {} MiB", MAX_BODY_BYTES >> 20)));
        }
        if request.target.len() > MAX_TARGET_BYTES {
            return Err(Failure::new(414, format!("a URL may have at most {} KiB", MAX_TARGET_BYTES >> 10)));
        }
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let pair = |text: &str| {
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            Ok((unescape(name)?, unescape(&value.replace('+', " "))?))
        };
        Ok(Self {
            caller,
            request,
            schedules: RefCell::default(),
            path: unescape(path)?,
            query: query.split('&').map(pair).collect::<Outcome<_>>()?,
        })
    }

    pub(super) fn caller(&self) -> Caller {
        self.caller.clone()
    }

    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
    }

    /// Empty if it is absent.
    pub(super) fn text(&self, name: &'static str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    fn parameter<T>(
        &self,
        name: &'static str,
        what: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Outcome<Option<T>> {
        let wrong = || Failure::bad(format!("the parameter {name} must be {what}"));
        Some(self.text(name)).filter(|it| !it.is_empty()).map(|it| read(it).ok_or_else(wrong)).transpose()
    }

    pub(super) fn flag(&self, name: &'static str) -> Outcome<bool> {
        let read = |text: &str| match &*text.to_ascii_lowercase() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            _ => None,
        };
        Ok(self.parameter(name, "true or false", read)?.unwrap_or(false))
    }

    pub(super) fn number(&self, name: &'static str) -> Outcome<Option<u64>> {
        self.parameter(name, "a whole number", |it| it.parse().ok())
    }

    pub(super) fn duration(&self, name: &'static str) -> Outcome<Option<Duration>> {
        let read = |text: &str| Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok();
        self.parameter(name, "a time with its unit, such as 30s", |it| {
            if it == "0" { Some(Duration::ZERO) } else { read(it) }
        })
    }

    /// Refuses a flag that asks for what is not served.
    pub(super) fn refuse_flag(&self, name: &'static str) -> Outcome<()> {
        if self.flag(name)? { Err(Failure::unserved(name)) } else { Ok(()) }
    }

    pub(super) fn namespace(&self) -> &str {
        Some(self.text("namespace")).filter(|it| !it.is_empty()).unwrap_or("default")
    }

    /// For a list. None is every namespace.
    pub(super) fn listed_namespace(&self) -> Option<String> {
        Some(self.namespace().into()).filter(|it| it != "*")
    }

    /// The job that the path names, if the caller may do that to it.
    pub(super) fn job(&self, action: Action, id: &str) -> Outcome<JobId> {
        let job = JobId::new(self.namespace(), id);
        self.require_on(action, &job).map(|()| job)
    }

    pub(super) fn body(&self) -> Outcome<Body> {
        if self.request.body.trim_ascii().is_empty() {
            return Ok(Body::default());
        }
        let read = serde_json::from_slice::<Option<_>>(&self.request.body);
        // Only the position, since the cause would quote what may be a variable's value.
        let wrong = |it: serde_json::Error| {
            Failure::bad(format!("the body is no JSON object, at line {} column {}", it.line(), it.column()))
        };
        Ok(Body(read.map_err(wrong)?.unwrap_or_default()))
    }
}

/// A JSON object. As in Go, its keys match in any case and null is as good as absent.
#[derive(Default, serde::Deserialize)]
pub(super) struct Body(Map<String, Value>);

impl Body {
    pub(super) fn value(&self, key: &str) -> &Value {
        let loosely = || self.0.iter().find(|it| it.0.eq_ignore_ascii_case(key)).map(|it| it.1);
        self.0.get(key).or_else(loosely).unwrap_or(&Value::Null)
    }

    pub(super) fn optional<T: DeserializeOwned>(&self, key: &str) -> Outcome<Option<T>> {
        serde_json::from_value(self.value(key).clone())
            .map_err(|_| Failure::bad(format!("{key} has the wrong type")))
    }

    pub(super) fn get<T: DeserializeOwned + Default>(&self, key: &str) -> Outcome<T> {
        Ok(self.optional(key)?.unwrap_or_default())
    }

    pub(super) fn required<T: DeserializeOwned>(&self, key: &str) -> Outcome<T> {
        self.optional(key)?.ok_or_else(|| Failure::bad(format!("the body lacks {key}")))
    }

    /// Refuses a body that names another record than its path does.
    pub(super) fn check_names(&self, key: &str, id: &str) -> Outcome<()> {
        let named: String = self.get(key)?;
        if named.is_empty() || named == id {
            Ok(())
        } else {
            Err(Failure::bad(format!("{key} does not match the URL")))
        }
    }

    /// Refuses a flag that asks for what is not served.
    pub(super) fn refuse_flag(&self, key: &str) -> Outcome<()> {
        if self.get(key)? { Err(Failure::unserved(key)) } else { Ok(()) }
    }
}

//! Variables.

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Caller, Exchange};
use super::http::{Failure, JSON, Outcome, Response, if_found, merged};
use super::lists::{Items, keep, names};
use super::waits::Subject;
use crate::{Error, NameFilter, Topic, Variable, VariableSummary};

macro_rules! metadata {
    ($it:expr) => {
        json!({
            "Namespace": $it.namespace,
            "Path": $it.path,
            "CreateIndex": $it.create_index,
            "ModifyIndex": $it.modify_index,
            "CreateTime": $it.created_at.unix_nanos(),
            "ModifyTime": $it.modified_at.unix_nanos(),
        })
    };
}

impl Caller {
    pub(super) fn variables(&self, namespace: Option<String>, prefix: &str) -> Items<'_, VariableSummary> {
        let mut filter = NameFilter::all().prefix(prefix);
        filter.namespace = namespace;
        let all = names(filter, |filter| self.engine.variables().list(filter));
        keep(all, |it| self.may(Action::ListVariable, &it.namespace, &it.path))
    }

    /// One who may only write it is not shown its values.
    fn show_variable(&self, it: &Variable) -> Value {
        let items = self.may(Action::ReadVariable, &it.namespace, &it.path).then_some(&it.items);
        merged(metadata!(it), json!({"Items": items}))
    }
}

impl Exchange<'_> {
    fn require_variable(&self, action: Action, path: &str) -> Outcome<()> {
        self.require(action, self.namespace(), path)?;
        if self.namespace() == "*" {
            return Err(Failure::bad("a variable is in one namespace"));
        }
        let is_lock = ["lock-acquire", "lock-release", "lock-renew"]
            .into_iter()
            .any(|it| self.all(it).next().is_some());
        if is_lock { Err(Failure::unserved("locks")) } else { Ok(()) }
    }

    fn variable(&self, path: &str) -> Outcome<Option<Variable>> {
        if_found(self.engine.variables().get(self.namespace(), path))
    }

    fn conflict(&self, path: &str) -> Outcome {
        let absent =
            || json!({"Namespace": self.namespace(), "Path": path, "CreateIndex": 0, "ModifyIndex": 0});
        let current = self.variable(path)?.map_or_else(absent, |it| self.show_variable(&it));
        Ok(Response { status: 409, ..Response::json(current, self.index()) })
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    let index = exchange.block_on(&[Subject::All(Topic::Variables)])?;
    let all = exchange.variables(exchange.listed_namespace(), exchange.text("prefix"));
    let all = exchange.in_order(all, |it| format!("{}.{}", it.namespace, it.path))?;
    exchange.page(all.into_iter().map(|(token, it)| Ok((token, metadata!(it)))), index)
}

pub(super) fn get(exchange: &Exchange, path: &str) -> Outcome {
    exchange.require_variable(Action::ReadVariable, path)?;
    exchange.block_on_record(
        Subject::Named(Topic::Variables, exchange.namespace().into(), path.into()),
        || {
            let it = exchange.variable(path)?.ok_or_else(|| Failure::not_found("variable"))?;
            Ok(Response::json(exchange.show_variable(&it), it.modify_index))
        },
    )
}

pub(super) fn set(exchange: &Exchange, path: &str) -> Outcome {
    exchange.require_variable(Action::WriteVariable, path)?;
    let body = exchange.body()?;
    body.check_names("Namespace", exchange.namespace())?;
    match exchange.engine.variables().set_expecting(
        exchange.namespace(),
        path,
        body.get("Items")?,
        exchange.number("cas")?,
    ) {
        Err(Error::Stale(_)) => exchange.conflict(path),
        commit => {
            let index = commit?.index;
            // The answer's index must not vouch for another writer's items.
            let own = exchange.variable(path)?.filter(|it| it.modify_index == index).map(|it| metadata!(it));
            let written = json!({"Namespace": exchange.namespace(), "Path": path, "ModifyIndex": index, "Items": body.value("Items")});
            Ok(Response::json(merged(written, own.into()), index))
        }
    }
}

pub(super) fn remove(exchange: &Exchange, path: &str) -> Outcome {
    exchange.require_variable(Action::WriteVariable, path)?;
    match exchange.engine.variables().remove_expecting(exchange.namespace(), path, exchange.number("cas")?) {
        Err(Error::Stale(_)) => exchange.conflict(path),
        commit => {
            let mut response = Response::new(204, JSON, "");
            response.set_header("X-Nomad-Index", commit?.index);
            Ok(response)
        }
    }
}

//! What runners must work out about a check.

use serde_json::Value;

use crate::model::job::{Check, NamedCheck};

impl Check {
    /// Each value of each header of its request.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.extra.get("Header").and_then(Value::as_object).into_iter().flatten().flat_map(
            |(name, values)| {
                let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
                values.iter().map(move |value| (name.as_str(), value))
            },
        )
    }

    /// The body of its request.
    pub(crate) fn body(&self) -> &str {
        self.extra.get("Body").and_then(Value::as_str).unwrap_or_default()
    }
}

impl<'a> NamedCheck<'a> {
    /// The label or number of its port, which is its service's unless it has one.
    pub(crate) fn port(&self) -> &'a str {
        if self.check.port.is_empty() { &self.service.port } else { &self.check.port }
    }

    /// The name of the task that it belongs to, if it does.
    pub(crate) fn task_name(&self) -> Option<&'a str> {
        let mut given = [&self.check.extra, &self.service.extra].into_iter();
        let given = given.find_map(|extra| extra.get("TaskName")?.as_str().filter(|name| !name.is_empty()));
        self.task.map(|task| task.name.as_str()).or(given)
    }
}

//! The checks of an assignment, ready to run.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::job::NamedCheck;
use super::{Assignment, time};

/// A check as one allocation runs it, interpolated with the variables of its task, or else of the
/// group's first. Its other settings, such as those of TLS and gRPC, are in the job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ResolvedCheck {
    /// The name to report it under.
    pub name: String,
    /// `http`, `tcp`, `script` or `grpc`.
    pub kind: String,
    /// The task that declares it or that it names; empty if there is none.
    pub task: String,
    /// The label, or the number, of its port.
    pub port: String,
    /// `http` or `https`; empty means `http`.
    pub protocol: String,
    /// The method of its request; empty means `GET`.
    pub method: String,
    /// The path of its request.
    pub path: String,
    /// The values of each header of its request.
    pub headers: BTreeMap<String, Vec<String>>,
    /// The body of its request.
    pub body: String,
    /// The program of a script check.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// The time between runs.
    #[serde(with = "time::millis", rename = "interval_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub interval: Duration,
    /// The time that one run may take.
    #[serde(with = "time::millis", rename = "timeout_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub timeout: Duration,
    /// The host to probe: its service's own `address` if that has one, and else its port's.
    pub address: String,
    /// The number of its port there; zero if it has none.
    pub port_number: u16,
}

impl Assignment {
    /// The group's checks, and then each task's.
    pub fn checks(&self) -> Vec<ResolvedCheck> {
        let group = self.group();
        let mut environments = BTreeMap::new();
        let resolve = |named: NamedCheck<'_>| {
            let (check, task) = (named.check, named.task_name().unwrap_or_default());
            let environment = environments.entry(task.to_owned()).or_insert_with(|| {
                group.task(task).or(group.tasks.first()).map(|it| self.environment(it)).unwrap_or_default()
            });
            let expand = |text: &str| self.interpolate(text, environment);
            let mut headers = BTreeMap::<_, Vec<_>>::new();
            for (name, value) in check.headers() {
                let value = value.as_str().map_or_else(|| value.to_string(), expand);
                headers.entry(expand(name)).or_default().push(value);
            }
            let (port, own) = (expand(named.port()), expand(named.service.address()));
            let (address, port_number) = self.endpoint(named.service, task, &port, &own);
            ResolvedCheck {
                address,
                port_number,
                kind: check.kind.clone(),
                task: task.into(),
                port,
                protocol: check.protocol().into(),
                method: expand(&check.method),
                path: expand(&check.path),
                headers,
                body: expand(check.body()),
                command: expand(&check.command),
                args: check.args.iter().map(|arg| expand(arg)).collect(),
                interval: check.interval,
                timeout: check.timeout,
                name: named.name,
            }
        };
        group.checks().into_iter().map(resolve).collect()
    }
}

impl<'a> NamedCheck<'a> {
    /// The label or number of its port, which is its service's unless it has one.
    pub(crate) fn port(&self) -> &'a str {
        if self.check.port.is_empty() { &self.service.port } else { &self.check.port }
    }

    /// The name of the task that it belongs to, if it does.
    pub(crate) fn task_name(&self) -> Option<&'a str> {
        let given = self.check.task_name().or(self.service.task_name());
        self.task.map(|task| task.name.as_str()).or(given)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::Allocation;

    #[test]
    fn a_check_gets_the_variables_of_its_task_or_else_of_the_first() {
        let header = json!({"Cookie": ["job=${NOMAD_JOB_NAME}", "b=2"]});
        let job = json!({"ID": "shop", "Name": "shop", "TaskGroups": [{
            "Name": "web",
            "Services": [{"Name": "front", "PortLabel": "http", "Checks": [
                {"Type": "http", "Protocol": "https", "Path": "/${NOMAD_TASK_NAME}", "Header": header},
                {"Type": "script", "TaskName": "side", "Args": ["${NOMAD_TASK_NAME}"]},
            ]}],
            "Tasks": [{"Name": "app"}, {"Name": "side"}],
        }]});
        let checks = Assignment {
            allocation: Allocation { group: "web".into(), ..Allocation::default() },
            job: Arc::new(serde_json::from_value(job).unwrap()),
            profile: Arc::default(),
            instance: None,
        }
        .checks();
        let [web, script] = &checks[..] else { panic!("{checks:?}") };
        assert_eq!([&web.task, &web.port, &web.protocol, &web.path], ["", "http", "https", "/app"]);
        assert_eq!(web.headers["Cookie"], ["job=shop", "b=2"]);
        assert_eq!([&script.name, &script.task, &script.args[0]], ["front#2", "side", "side"]);
    }
}

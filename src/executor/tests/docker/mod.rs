//! Containers: against a fake engine, and in `on_engine` against the real ones.

mod fake;
mod on_engine;
mod outages;
mod refusals;
mod requests;
mod running;

use std::sync::Arc;

use self::fake::Fake;
use super::renderer::{Site, showing};
use super::*;
use crate::model::{LogRequest, LogStream, Port, Trust};

const IMAGE: &str = "localhost/box:1";

/// A task with no restarts.
fn container(name: &str, config: Value) -> Value {
    json!({
        "Name": name,
        "Driver": "docker",
        "Config": with(json!({"image": IMAGE}), config),
        "RestartPolicy": {"Attempts": 0},
        "KillTimeout": 2 * PATIENCE.as_secs() * SECOND,
    })
}

fn restarting(task: Value) -> Value {
    with(task, json!({"RestartPolicy": {"Attempts": 1, "Delay": 0, "Interval": 3600 * SECOND}}))
}

fn batch(mut app: Assignment) -> Assignment {
    Arc::make_mut(&mut app.job).kind = "batch".into();
    app
}

fn settings(socket: &str, trust: Trust) -> LocalSettings {
    let (docker_socket, docker_infra_image) = (socket.into(), "localhost/box:pause".into());
    LocalSettings { docker_socket, docker_infra_image, trust, ..LocalSettings::default() }
}

fn port(label: &str, value: u16, to: u16) -> Port {
    Port { label: label.into(), value, to, address: "127.0.0.1".into() }
}

impl Host {
    fn run(&mut self, app: &Assignment) {
        self.start(app);
        let is_up = |seen: &Seen| {
            assert!(!seen.status.is_terminal(), "{seen:?}");
            seen.status == ClientStatus::Running
                && seen.tasks.values().all(|it| it.status != TaskStatus::Pending)
        };
        self.until(app, is_up);
    }

    /// Why it fails.
    fn failure(&mut self, app: &Assignment) -> String {
        self.start(app);
        let seen = self.end(app);
        assert_eq!(seen.status, ClientStatus::Failed, "{seen:?}");
        seen.message.clone()
    }

    fn output(&self, app: &Assignment, task: &str, stream: LogStream) -> String {
        let (mut request, mut all) = (LogRequest { stream, ..LogRequest::new(task) }, Vec::new());
        loop {
            let chunk = self.local.runner.logs(&NeverCancelled, app, &request).unwrap();
            if chunk.data.is_empty() {
                return String::from_utf8(all).unwrap();
            }
            all.extend(chunk.data);
            request.cursor = chunk.cursor;
        }
    }

    fn stdout(&self, app: &Assignment) -> String {
        self.output(app, "app", LogStream::Stdout)
    }
}

/// Kills the keeper of the task `app`, as whatever kills all of a host's processes would.
fn kill_keeper(root: &Path, app: &Assignment) {
    let record = AllocationDir::new(root, app).record("task", "app");
    let pid = layout::load::<program::ProcessRecord>(&record).unwrap().unwrap().process.pid.to_string();
    assert!(std::process::Command::new("sh").args(["-c", "kill -KILL $0", &pid]).status().unwrap().success());
    eventually(|| !is_alive(&pid));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

//! A task's image, and the credentials with which its node pulls it.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::container_name;
use super::pod::PodBuilder;
use super::reading::status_of;
use crate::manifests::events::{latest, time};
use crate::manifests::names::Rule;
use crate::manifests::object::{Object, SECRET};
use crate::model::Assignment;
use crate::model::docker::config::Config;
use crate::model::docker::podman::FILE_TRANSPORTS;
use crate::model::docker::registry;

const PULL_TIMEOUT: &str = "image_pull_timeout";

fn pull_limit(text: &str) -> Option<Duration> {
    Duration::try_from(text.parse::<SignedDuration>().ok()?).ok().filter(|it| !it.is_zero())
}

/// A pull that is under way, for a task with an `image_pull_timeout`.
pub(crate) struct LimitedPull {
    /// What tells it from the pod's other pulls.
    pub(crate) id: String,
    pub(crate) limit: Duration,
    /// Why the allocation fails once the limit has passed.
    pub(crate) cause: String,
}

impl LimitedPull {
    /// Only the pod's `events` tell of a pull. A kubelet makes one at a time for a pod.
    pub(crate) fn of(pod: &Value, events: &[&Value], assignment: &Assignment) -> Option<Self> {
        assignment.group().tasks.iter().find_map(|task| {
            let written = task.config.get(PULL_TIMEOUT)?.as_str()?;
            let is_made = status_of(pod, task)["state"].get("waiting").is_none();
            let path_end = format!("{{{}}}", container_name(&task.name));
            let last = |reasons: &[&str]| {
                latest(events.iter().copied().filter(|event| {
                    reasons.contains(&event["reason"].text())
                        && event["involvedObject"]["fieldPath"].text().ends_with(&path_end)
                }))
                .map(time)
            };
            let began =
                last(&["Pulling"]).filter(|it| !is_made && Some(*it) > last(&["Pulled", "Failed"]))?;
            let text = assignment.interpolate(written, &assignment.environment(task));
            Some(Self {
                id: format!("{path_end} {began}"),
                limit: pull_limit(&text)?,
                cause: format!("task {:?} cannot start: its image was not pulled within {text}", task.name),
            })
        })
    }
}

impl PodBuilder<'_> {
    /// Also notes its credentials.
    pub(super) fn image(&mut self, config: &mut Config) -> String {
        let written = config.text("image").unwrap_or_default();
        let image = written.strip_prefix("https://").unwrap_or(&written);
        match image {
            "" => config.fail("image", "docker needs an image, as a string"),
            image if FILE_TRANSPORTS.iter().any(|it| image.starts_with(it)) => {
                config.refuse("image", "an image in a file; a node takes images from a registry")
            }
            image => config.check("image", Rule::Image, image),
        }
        if config.text(PULL_TIMEOUT).is_some_and(|it| pull_limit(&it).is_none()) {
            config.fail(PULL_TIMEOUT, "image_pull_timeout must be a time such as \"10m\"");
        }
        // It is about the machine's own credentials, and a kubelet does without those that it cannot read.
        config.flag("auth_soft_fail");
        for mut auth in config.blocks("auth") {
            // As with Docker, they go to the image's registry whatever the address says.
            let [username, password, email, _] =
                ["username", "password", "email", "server_address"].map(|key| auth.text(key));
            auth.refuse_rest();
            if username.is_none() && password.is_none() {
                continue;
            }
            let entry = json!({
                "username": username.unwrap_or_default(),
                "password": password.unwrap_or_default(),
                "email": email.unwrap_or_default(),
            });
            if *self.credentials.entry(registry(image).into()).or_insert_with(|| entry.clone()) != entry {
                config.refuse("auth", "two logins to one registry in a group");
            }
        }
        image.into()
    }

    /// The name of the Secret with the credentials, if a task has any.
    pub(super) fn pull_secret_name(&self) -> Option<String> {
        let name = || format!("{}-pull", self.scope.pod_name(&self.assignment.allocation));
        (!self.credentials.is_empty()).then(name)
    }

    pub(super) fn pull_secret(&self) -> Option<Value> {
        let logins = STANDARD.encode(json!({"auths": self.credentials}).to_string());
        let body = json!({
            "metadata": {"labels": self.scope.labels()},
            "type": "kubernetes.io/dockerconfigjson",
            "data": {".dockerconfigjson": logins},
        });
        Some(SECRET.object(&self.pull_secret_name()?, body))
    }
}

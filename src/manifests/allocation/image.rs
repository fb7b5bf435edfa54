//! A task's image, and the credentials with which its node pulls it.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::config::Config;
use super::pod::PodBuilder;
use crate::manifests::names::Rule;
use crate::manifests::object::SECRET;

/// Nomad's default for `image_pull_timeout`. A job that raises it wants a slow pull to be left alone, as a
/// kubelet leaves it.
const USUAL_PULL_TIME: Duration = Duration::from_secs(300);

/// The key under which a kubelet looks for the image's credentials.
fn registry(image: &str) -> &str {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => "docker.io",
    }
}

impl PodBuilder<'_> {
    /// Also notes its credentials.
    pub(super) fn image(&mut self, config: &mut Config) -> String {
        let written = config.text("image").unwrap_or_default();
        let image = written.strip_prefix("https://").unwrap_or(&written);
        match image {
            "" => config.fail("image", "docker needs an image, as a string"),
            image => config.check("image", Rule::Image, image),
        }
        if let Some(limit) = config.text("image_pull_timeout") {
            match limit.parse::<SignedDuration>().ok().and_then(|it| Duration::try_from(it).ok()) {
                Some(time) if time >= USUAL_PULL_TIME => {}
                Some(_) => config.refuse(
                    "image_pull_timeout",
                    "an image_pull_timeout under 5m; the kubelet does not cut a pull short",
                ),
                None => {
                    config.fail("image_pull_timeout", "image_pull_timeout must be a time such as \"10m\"")
                }
            }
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

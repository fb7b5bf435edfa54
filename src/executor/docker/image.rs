//! An image's name, and pulling it.

use std::io::{self, BufReader};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Value, json};

use super::client::{Client, Failure, encoded};
use crate::model::docker::registry;
use crate::model::text::quoted;

pub(super) const USUAL_PULL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(super) struct Image {
    pub(super) name: String,
    /// Whether it is pulled even if the engine has it.
    pub(super) is_always_pulled: bool,
    pub(super) pull_timeout: Duration,
    pub(super) login: Option<Login>,
}

#[derive(Clone)]
pub(super) struct Login {
    pub(super) username: String,
    pub(super) password: String,
}

/// The repository, and the digest or else the tag. None if it is no image's name.
pub(super) fn split(image: &str) -> Option<(&str, &str)> {
    let is_word = |text: &str, others: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    let (repository, tag) =
        name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
    let (host, path) = repository.split_once('/').unwrap_or(("localhost", repository));
    let (host, port) = host.split_once(':').unwrap_or((host, "0"));
    let is_valid = [host, tag].into_iter().chain(path.split('/')).all(|part| is_word(part, "._-"))
        && port.parse::<u16>().is_ok()
        && !path.contains(|c: char| c.is_ascii_uppercase())
        && digest.is_none_or(|digest| is_word(digest, ":") && digest.contains(':'));
    is_valid.then(|| (repository, digest.unwrap_or(tag)))
}

impl Image {
    pub(super) fn must_be_pulled(&self, client: &Client) -> Result<bool, Failure> {
        let request = format!("GET /images/{}/json", self.name);
        Ok(self.is_always_pulled || client.call_if_present(&request)?.is_none())
    }

    pub(super) fn pull(&self, client: &Client) -> Result<(), Failure> {
        let since = Instant::now();
        let result = self.follow_pull(client, since);
        // That also makes the engine give up.
        client.hang_up();
        let result = result.map_err(|failure| match failure {
            Failure::Away(_) if since.elapsed() >= self.pull_timeout => Failure::Refused(
                408,
                format!("it took longer than its image_pull_timeout, {:?}", self.pull_timeout),
            ),
            other => other,
        });
        result.map_err(|failure| failure.of(format_args!("cannot pull {}", quoted(&self.name))))
    }

    fn follow_pull(&self, client: &Client, since: Instant) -> Result<(), Failure> {
        let (repository, tag) = split(&self.name).unwrap_or_default();
        let request = format!("POST /images/create?fromImage={}&tag={}", encoded(repository), encoded(tag));
        let header = self.login.as_ref().map(|Login { username, password }| {
            let login =
                json!({"username": username, "password": password, "serveraddress": registry(&self.name)});
            format!("X-Registry-Auth: {}\r\n", URL_SAFE.encode(login.to_string()))
        });
        let answer = client.open(&request, &header.unwrap_or_default(), "", self.pull_timeout)?;
        let mut steps = serde_json::Deserializer::from_reader(BufReader::new(answer)).into_iter::<Value>();
        loop {
            let left = self.pull_timeout.checked_sub(since.elapsed()).ok_or(io::ErrorKind::TimedOut.into());
            let step = left
                .and_then(|left| client.set_patience(left))
                .and_then(|()| Ok(steps.next().transpose()?));
            let Some(step) = step.map_err(|error| client.away(&error))? else { return Ok(()) };
            // The status was sent before the pull began.
            if let Some(why) = step["errorDetail"]["message"].as_str().or(step["error"].as_str()) {
                return Err(Failure::Refused(500, why.into()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_name_is_split_or_refused() {
        for (image, parts) in [
            ("redis", ("redis", "latest")),
            ("library/redis:7.2-RC_1", ("library/redis", "7.2-RC_1")),
            ("localhost:5000/a/b", ("localhost:5000/a/b", "latest")),
            ("example.com/a:1@sha256:ab12", ("example.com/a", "sha256:ab12")),
        ] {
            assert_eq!(split(image), Some(parts));
        }
        for wrong in ["", "Redis", "a b", "a:", "a/../b", "a?x=1", "dir:/etc", "a//b", "a@b", "a:1\r\n"] {
            assert_eq!(split(wrong), None, "{wrong}");
        }
    }
}

//! The driver `java`, which is `exec` with the host's Java for its command.

use std::fs;
use std::path::Path;

use super::sandbox;

/// The host's Java runtime.
pub(super) struct Java {
    pub(super) path: String,
    /// None if its home has no `release` file.
    pub(super) version: Option<String>,
}

impl Java {
    /// The first `java` in the directories `search` that a sandbox would see.
    pub(super) fn find(search: &str) -> Option<Self> {
        let places = search.split(':').filter(|it| it.starts_with('/'));
        let mut found = places.filter_map(|it| Path::new(it).join("java").canonicalize().ok());
        let path = found.find(|it| it.is_file() && sandbox::shows(it))?;
        let release = path.ancestors().nth(2).and_then(|home| fs::read_to_string(home.join("release")).ok());
        let version = release.and_then(|text| {
            text.lines().find_map(|it| Some(it.strip_prefix("JAVA_VERSION=")?.trim_matches('"').into()))
        });
        Some(Self { path: path.to_str()?.into(), version })
    }
}

/// What a task's `config` gives to `java`, before its `args`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Invocation {
    pub(super) options: Vec<String>,
    pub(super) class_path: String,
    pub(super) jar_path: String,
    pub(super) class: String,
}

impl Invocation {
    /// None if it names nothing to run.
    pub(super) fn words(&self) -> Option<Vec<String>> {
        let mut words = self.options.clone();
        for (option, value) in [("-cp", &self.class_path), ("-jar", &self.jar_path)] {
            if !value.is_empty() {
                words.extend([option.into(), value.clone()]);
            }
        }
        words.extend(Some(self.class.clone()).filter(|it| !it.is_empty()));
        (!self.jar_path.is_empty() || !self.class.is_empty()).then_some(words)
    }
}

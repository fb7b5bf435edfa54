//! What of a machine a job may reach into.

use serde::{Deserialize, Serialize};

/// What a built-in runner lets jobs have of the machine itself. By default, nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Trust {
    /// The directories and files of the machine that a job may name by their path, with all that is under them.
    pub host_paths: Vec<String>,
    /// Whether a container may share the machine's network.
    pub host_network: bool,
    /// Whether a task may be privileged, share the machine's processes, or shed its confinement.
    pub privileged: bool,
    /// The capabilities that a task may add, such as `net_admin`, or `all`.
    pub capabilities: Vec<String>,
}

impl Trust {
    /// Allows everything. Whoever may submit a job then owns the machines.
    pub fn all() -> Self {
        Self {
            host_paths: vec!["/".into()],
            host_network: true,
            privileged: true,
            capabilities: vec!["all".into()],
        }
    }

    /// Whether a job may name `path`. Links on the machine are not looked at.
    #[cfg(any(test, feature = "kubernetes", feature = "local"))]
    pub(crate) fn allows_path(&self, path: &str) -> bool {
        fn parts(path: &str) -> Vec<&str> {
            path.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
        }
        let asked = parts(path);
        let is_under = |allowed: &String| {
            let above = parts(allowed);
            allowed.starts_with('/')
                && asked.starts_with(&above)
                && (above.is_empty() || !asked.contains(&".."))
        };
        path.starts_with('/') && self.host_paths.iter().any(is_under)
    }

    /// Whether a task may add the capability, in either case and with or without `CAP_`.
    #[cfg(any(feature = "kubernetes", feature = "local"))]
    pub(crate) fn allows_capability(&self, name: &str) -> bool {
        let plain = |name: &str| name.to_ascii_lowercase().trim_start_matches("cap_").to_owned();
        self.capabilities.iter().map(|it| plain(it)).any(|it| it == "all" || it == plain(name))
    }

    /// What is wrong with it, if anything.
    #[cfg(any(feature = "kubernetes", feature = "local"))]
    pub(crate) fn complaint(&self) -> Option<String> {
        let wrong = self
            .host_paths
            .iter()
            .find(|it| !it.starts_with('/') || it.split('/').any(|part| part == ".."))?;
        Some(format!("trust.host_paths must be absolute and without \"..\"; got {wrong:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_allowed_only_under_one_that_the_host_names() {
        let trust = Trust { host_paths: vec!["/srv/data/".into()], ..Trust::default() };
        for (path, is_allowed) in [
            ("/srv/data", true),
            ("/srv//data/./a", true),
            ("/srv/database", false),
            ("/srv/data/../../etc", false),
            ("srv/data", false),
            ("/srv", false),
        ] {
            assert_eq!(trust.allows_path(path), is_allowed, "{path}");
            assert!(!Trust::default().allows_path(path));
        }
    }
}

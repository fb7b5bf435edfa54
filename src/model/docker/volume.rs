//! The paths that a container mounts.

use super::config::Config;
use super::{DIRECTORIES, Variables};
use crate::model::text::quoted;

/// The keys of `config` that are interpolated with [`marked_directories`].
pub(crate) const MOUNT_KEYS: [&str; 3] = ["volumes", "mount", "mounts"];

/// No path has it. It tells `${NOMAD_TASK_DIR}/a`, which is the task's, from `/local/a`, which is the machine's.
pub(crate) const MARK: char = '\0';

pub(crate) fn marked_directories() -> Variables {
    DIRECTORIES.map(|(variable, name)| (variable.into(), format!("{MARK}/{name}"))).into()
}

/// `path` from the root, without `.`, `..` or a slash at its end.
pub(crate) fn absolute(path: &str) -> String {
    let (path, mut parts) = (path.replace(MARK, ""), Vec::new());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

/// An entry of `volumes`.
#[derive(Default)]
pub(crate) struct Volume<'t> {
    pub(crate) source: &'t str,
    pub(crate) target: &'t str,
    pub(crate) is_read_only: bool,
    pub(crate) propagation: &'t str,
    /// `z` or `Z`, if the source is to be labelled for SELinux.
    pub(crate) label: &'t str,
}

/// Reads `SOURCE:TARGET` or `SOURCE:TARGET:OPTIONS`. None if a reference hides its form as yet.
pub(crate) fn volume<'t>(config: &Config, text: &'t str) -> Result<Option<Volume<'t>>, String> {
    let (source, target, options) = match Vec::from_iter(text.split(':'))[..] {
        [source, target] if !source.is_empty() => (source, target, ""),
        [source, target, options] if !source.is_empty() => (source, target, options),
        _ if config.is_open(text) => return Ok(None),
        _ => {
            let text = quoted(&text.replace(MARK, ""));
            return Err(format!("the volume {text} must have the form SOURCE:TARGET or SOURCE:TARGET:ro"));
        }
    };
    let mut volume = Volume { source, target, ..Volume::default() };
    for option in options.split(',').filter(|it| !config.is_open(it)) {
        match option {
            "ro" => volume.is_read_only = true,
            "z" | "Z" => volume.label = option,
            // The last three are for macOS.
            "" | "rw" | "cached" | "delegated" | "consistent" => {}
            "private" | "rprivate" | "slave" | "rslave" | "shared" | "rshared" => volume.propagation = option,
            _ => return Err(config.unsupported(format!("the volume option {}", quoted(option)))),
        }
    }
    Ok(Some(volume))
}

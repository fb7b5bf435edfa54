//! The paths that a job gives for a task's files.

use std::collections::BTreeMap;

/// The variables with which to interpolate such a path.
pub(crate) fn directories() -> BTreeMap<String, String> {
    [("NOMAD_ALLOC_DIR", "../alloc"), ("NOMAD_TASK_DIR", "local"), ("NOMAD_SECRETS_DIR", "secrets")]
        .map(|(name, path)| (name.into(), path.into()))
        .into()
}

/// `path` from the task's directory, without `.`, `..` or a slash at either end. One in the directory that the
/// tasks share starts with `../alloc`. An absolute path counts from the task's directory too. None if it leads
/// anywhere else.
#[cfg(feature = "templates")]
pub(crate) fn clean(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let is_inside = parts.first() != Some(&"..") || parts.get(1) == Some(&"alloc");
    (is_inside && !path.contains('\0')).then(|| parts.join("/"))
}

#[cfg(feature = "templates")]
impl super::Assignment {
    /// A path that the job gives for a file of `task`, interpolated and [`clean`].
    pub(crate) fn task_path(&self, task: &super::job::Task, written: &str) -> Result<String, String> {
        let path = self.interpolate(written, &self.environment_over(task, directories()));
        let path = clean(&path).ok_or_else(|| format!("{written:?} leads outside the task's directories"))?;
        // An isolated task sees the shared directory at /alloc.
        let is_shared = task.driver != "raw_exec" && path.split('/').next() == Some("alloc");
        Ok(if is_shared { format!("../{path}") } else { path })
    }
}

#[cfg(feature = "templates")]
#[cfg(test)]
mod tests {
    use super::clean;

    #[test]
    fn a_path_stays_in_the_task_s_directory_or_the_shared_one() {
        for (path, expected) in [
            ("./local//a/../b/", Some("local/b")),
            ("/etc/app.conf", Some("etc/app.conf")),
            ("local/../../alloc/data/x", Some("../alloc/data/x")),
            (".", Some("")),
            ("../other/local/x", None),
            ("../alloc/../.run/x", None),
            ("../../alloc/x", None),
            ("..", None),
        ] {
            assert_eq!(clean(path).as_deref(), expected, "{path}");
        }
    }
}

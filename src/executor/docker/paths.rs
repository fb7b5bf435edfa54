//! What a container's mounts are on this machine, just before it starts.
//!
//! The engine follows links as root, and a task may have left some in its directories. So no link may be on the way to
//! a source there, and [`spec`](super::spec) sees to it that nothing runs which could make one meanwhile.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::spec::{Bind, Source};
use crate::executor::layout::{self, AllocationDir};
use crate::model::Trust;
use crate::model::text::quoted;
use crate::os::beneath::Directory;
use crate::os::user::own_uid;

/// The entries of `HostConfig.Binds`.
pub(super) fn binds(
    dir: &AllocationDir,
    task: &str,
    binds: &[Bind],
    trust: &Trust,
) -> Result<Vec<String>, String> {
    open_directories(dir, task).map_err(|error| format!("cannot prepare its directories: {error}"))?;
    let entry = |bind: &Bind| {
        let cannot = |why: &dyn std::fmt::Display| format!("cannot mount at {}: {why}", quoted(&bind.target));
        let source = match &bind.source {
            Source::Own(path) => own_source(dir, task, path).map_err(|error| cannot(&error))?,
            Source::Host(path) if !is_trusted(path, trust) => {
                return Err(cannot(&"a link leads its source outside the setting trust.host_paths"));
            }
            Source::Host(name) | Source::Offered(name) | Source::Volume(name) => name.into(),
        };
        match source.to_str().filter(|source| !source.contains(':')) {
            Some(source) => Ok(format!("{source}:{}:{}", bind.target, bind.options.join(","))),
            None => Err(cannot(&"the path of its source has a colon")),
        }
    };
    binds.iter().map(entry).collect()
}

/// An image may run as any user, so all may write there. The allocation's own directory keeps the host's users out.
fn open_directories(dir: &AllocationDir, task: &str) -> io::Result<()> {
    let top = Directory::open(&dir.0)?;
    let (own, shared) = (top.child(layout::encode(task).as_ref())?, top.child("alloc".as_ref())?);
    let below = [
        (&own, "local"),
        (&own, "secrets"),
        (&own, "tmp"),
        (&shared, "data"),
        (&shared, "logs"),
        (&shared, "tmp"),
    ];
    let below =
        Vec::from_iter(below.into_iter().filter_map(|(parent, name)| parent.child(name.as_ref()).ok()));
    for directory in below.iter().chain([&own, &shared]).map(Directory::as_file) {
        // What a task has taken over stays as it is: a database insists on that.
        let metadata = directory.metadata()?;
        if metadata.uid() == own_uid() && metadata.mode() & 0o777 == 0o700 {
            directory.set_permissions(Permissions::from_mode(0o777))?;
        }
    }
    Ok(())
}

/// The place of a clean `path` from the task's directory. What is missing of it becomes directories.
fn own_source(dir: &AllocationDir, task: &str, path: &str) -> io::Result<PathBuf> {
    let inner =
        path.strip_prefix("../").map_or_else(|| Path::new(&layout::encode(task)).join(path), PathBuf::from);
    let (mut here, mut place) = (Directory::open(&dir.0)?, dir.0.clone());
    let names: Vec<&OsStr> = inner.iter().collect();
    for (index, name) in names.iter().enumerate() {
        place.push(name);
        here = match here.child(name) {
            Ok(child) => child,
            Err(_) if here.link_target(name).is_some() => {
                return Err(io::Error::other("its source is a symbolic link, or under one"));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => here.create_child(name, 0o777)?,
            // A file, or a directory that a container has closed to a host that is not root.
            Err(_) if index + 1 == names.len() && !place.symlink_metadata()?.is_symlink() => break,
            Err(error) => return Err(error),
        };
    }
    Ok(place)
}

/// Whether `path` is still allowed when links are followed, in it and in the host's own setting.
fn is_trusted(path: &str, trust: &Trust) -> bool {
    // What does not exist yet counts from what does. A link that leads nowhere has no real path.
    let real = |path: &Path| {
        let present = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
        Some(present.canonicalize().ok()?.join(path.strip_prefix(present).ok()?))
    };
    let mut allowed = trust.host_paths.iter().filter_map(|it| real(it.as_ref()));
    trust.allows_path("/") || real(path.as_ref()).is_some_and(|path| allowed.any(|it| path.starts_with(it)))
}

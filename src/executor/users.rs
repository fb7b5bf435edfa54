//! Whom tasks run as, and what of their allocation's directory is opened to them.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use super::driver::Driver;
use super::layout::{self, AllocationDir, INSTANCE};
use crate::model::job::{Group, Task};
use crate::os::beneath::Directory;
use crate::os::user::{User, let_through, own_uid};

/// The name of the user that `task` asks for; empty for the host's own. A container's is its image's business.
pub(super) fn name_of(task: &Task) -> &str {
    if Driver::of(task) == Some(Driver::Container) {
        ""
    } else if task.user.is_empty() && Driver::of(task).is_some_and(Driver::is_confined) && own_uid() == 0 {
        "nobody"
    } else {
        &task.user
    }
}

/// The user with this name or number, unless that is the host's own.
pub(super) fn find(name: &str) -> io::Result<Option<User>> {
    if name.is_empty() {
        return Ok(None);
    }
    let unknown = || io::Error::other(format!("this host has no user {name:?}"));
    match (User::find(name)?.ok_or_else(unknown)?, own_uid()) {
        (user, own) if user.uid == own => Ok(None),
        (user, 0) => Ok(Some(user)),
        _ => Err(io::Error::other(format!("only a host that is root can run a task as {name:?}"))),
    }
}

/// Gives each task's directories to its user, and opens the shared ones to all of them. None may run yet.
pub(super) fn open_directories(dir: &AllocationDir, group: &Group) -> io::Result<()> {
    // A task whose user is unknown fails when it starts, with the reason.
    let users = Vec::from_iter(group.tasks.iter().filter_map(|it| Some((it, find(name_of(it)).ok()??))));
    let Some((_, main_user)) = users.iter().min_by_key(|(task, _)| task.lifecycle.is_some()) else {
        return Ok(());
    };
    let set_mode = |it: &Directory, mode| it.as_file().set_permissions(Permissions::from_mode(mode));
    let give = |it: &Directory, user: &User| fchown(it.as_file(), Some(user.uid), Some(user.gid));
    let top = Directory::open(&dir.0)?;
    for (task, user) in &users {
        let own = top.child(layout::encode(&task.name).as_ref())?;
        for name in ["local", "secrets", "tmp"] {
            give(&own.child(name.as_ref())?, user)?;
        }
        give(&own, user)?;
    }
    let shared = top.child("alloc".as_ref())?;
    for name in ["logs", "tmp"] {
        set_mode(&shared.child(name.as_ref())?, 0o1777)?;
    }
    // Databases insist on owning their directory, and one that an earlier allocation left has its mode.
    let data = shared.child("data".as_ref())?;
    if data.as_file().metadata()?.uid() != main_user.uid {
        set_mode(&data, 0o777)?;
        give(&data, main_user)?;
    }
    set_mode(&shared, 0o1777)?;

    // A sandbox shows its task these directories directly. Any other task must get past those above.
    let unconfined = users.iter().filter(|(task, _)| !Driver::of(task).is_some_and(Driver::is_confined));
    let uids = BTreeSet::from_iter(unconfined.map(|(_, user)| user.uid));
    if uids.is_empty() {
        return Ok(());
    }
    let_through(top.as_file(), &uids).map_err(|error| {
        io::Error::other(format!(
            "raw_exec with a user needs a file system with access control lists: {error}"
        ))
    })?;
    layout::if_present(fs::set_permissions(dir.machine().join(INSTANCE), Permissions::from_mode(0o600)))?;
    for above in dir.machine().ancestors().take(2) {
        fs::set_permissions(above, Permissions::from_mode(above.metadata()?.mode() | 0o011))?;
    }
    Ok(())
}

//! Files under a task's directories, where tasks and archives may have put links, FIFOs and devices.
//!
//! A path is as `Assignment::task_path` gives it. It is walked a name at a time from open directories, so a link
//! that appears meanwhile leads nowhere else. A link is followed only while it stays in the task's directory or
//! the shared one.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use super::layout::if_present;
use crate::os::beneath::Directory;

const MAX_LINKS: usize = 16;
/// Each level holds a descriptor during a walk.
pub(super) const MAX_DEPTH: usize = 64;

/// Whose a new file is. What is not given is the host's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Owner {
    pub(super) uid: Option<u32>,
    pub(super) gid: Option<u32>,
}

impl Owner {
    fn take(self, file: &File) -> io::Result<()> {
        if self == Self::default() { Ok(()) } else { fchown(file, self.uid, self.gid) }
    }
}

/// Opens a regular file for reading. It never blocks.
pub(super) fn open(task_dir: &Path, path: &str) -> io::Result<File> {
    let mut walk = Walk::new(task_dir, path)?;
    loop {
        let name = walk.reach_last_name(None)?;
        if !walk.follow(&name)? {
            return walk.here().open_file(&name);
        }
    }
}

/// The contents of a regular file of at most `limit_bytes`.
pub(super) fn read(task_dir: &Path, path: &str, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    open(task_dir, path)?.take(limit_bytes.saturating_add(1)).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit_bytes {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it has more than {limit_bytes} bytes")));
    }
    Ok(contents)
}

/// Replaces a file atomically, and makes the directories above it. A link in its place is replaced, not followed.
pub(super) fn write(task_dir: &Path, path: &str, contents: &[u8], mode: u32, owner: Owner) -> io::Result<()> {
    let (directory, name) = create_parent(task_dir, path, owner)?;
    replace(&directory, &name, mode, owner, |file| file.write_all(contents))
}

/// Removes what [`write`] would replace, if there is anything.
pub(super) fn remove(task_dir: &Path, path: &str) -> io::Result<()> {
    let removed = Walk::new(task_dir, path).and_then(|mut walk| {
        let name = walk.reach_last_name(None)?;
        walk.here().remove(&name)
    });
    if_present(removed).map(drop)
}

/// Opens a directory, after making what is missing of it.
pub(super) fn create_dir(task_dir: &Path, path: &str, owner: Owner) -> io::Result<Directory> {
    let mut walk = Walk::new(task_dir, path)?;
    while let Some(name) = walk.ahead.pop() {
        walk.enter(&name, Some(owner))?;
    }
    walk.finish()
}

/// The directory that is to hold `path`, and the name in it.
pub(super) fn create_parent(task_dir: &Path, path: &str, owner: Owner) -> io::Result<(Directory, OsString)> {
    let mut walk = Walk::new(task_dir, path)?;
    let name = walk.reach_last_name(Some(owner))?;
    Ok((walk.finish()?, name))
}

/// Makes a directory that anybody may enter, unless another thread or a task just did.
pub(super) fn create_child(parent: &Directory, name: &OsStr, owner: Owner) -> io::Result<Directory> {
    match parent.create_child(name, 0o755) {
        Ok(child) => owner.take(child.as_file()).map(|()| child),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => parent.child(name),
        Err(error) => Err(error),
    }
}

/// Replaces `name` atomically with what `fill` writes. Only the permission bits of `mode` count.
pub(super) fn replace<E: From<io::Error>>(
    directory: &Directory,
    name: &OsStr,
    mode: u32,
    owner: Owner,
    fill: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let draft = draft_name()?;
    let mut file = directory.create_file(&draft)?;
    let result = fill(&mut file).and_then(|()| {
        owner.take(&file)?;
        file.set_permissions(Permissions::from_mode(mode & 0o777))?;
        // A file that is open for writing cannot be executed.
        drop(file);
        Ok(directory.rename(&draft, name)?)
    });
    if result.is_err() {
        let _ = directory.remove(&draft);
    }
    result
}

/// A file without a name on the task's file system, which is gone once it is closed.
pub(super) fn scratch(task_dir: &Path) -> io::Result<File> {
    // Beside the task's directory, where no other user can open it first.
    let (directory, draft) = (Directory::open(task_dir.parent().ok_or_else(outside)?)?, draft_name()?);
    let file = directory.create_file(&draft)?;
    directory.remove(&draft).map(|()| file)
}

fn draft_name() -> io::Result<OsString> {
    let number = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!(".draft-{number:016x}").into())
}

fn outside() -> io::Error {
    io::Error::other("it leads outside the task's directories")
}

struct Walk<'a> {
    /// The name of the task's directory in the allocation's.
    task: &'a OsStr,
    allocation: Directory,
    /// The directories from there to here.
    entered: Vec<Directory>,
    /// The names still to walk, the next one last.
    ahead: Vec<OsString>,
    links: usize,
}

impl<'a> Walk<'a> {
    fn new(task_dir: &'a Path, path: &str) -> io::Result<Self> {
        let (allocation, task) = task_dir.parent().zip(task_dir.file_name()).ok_or_else(outside)?;
        let allocation = Directory::open(allocation)?;
        let mut walk = Self { task, allocation, entered: Vec::new(), ahead: Vec::new(), links: 0 };
        walk.prepend(Path::new(path))?;
        walk.ahead.push(task.into());
        Ok(walk)
    }

    fn here(&self) -> &Directory {
        self.entered.last().unwrap_or(&self.allocation)
    }

    fn finish(mut self) -> io::Result<Directory> {
        self.entered.pop().ok_or_else(outside)
    }

    fn prepend(&mut self, path: &Path) -> io::Result<()> {
        if path.is_absolute() {
            return Err(outside());
        }
        self.ahead.extend(path.iter().rev().filter(|name| *name != ".").map(OsString::from));
        Ok(())
    }

    /// Enters all but the last name, and makes what is missing if there is a `creator`.
    fn reach_last_name(&mut self, creator: Option<Owner>) -> io::Result<OsString> {
        while let Some(name) = self.ahead.pop() {
            if self.ahead.is_empty() && name != ".." && !self.entered.is_empty() {
                return Ok(name);
            }
            self.enter(&name, creator)?;
        }
        Err(ErrorKind::IsADirectory.into())
    }

    fn enter(&mut self, name: &OsStr, creator: Option<Owner>) -> io::Result<()> {
        if name == ".." {
            return self.entered.pop().map(drop).ok_or_else(outside);
        }
        if self.entered.is_empty() && name != self.task && name != "alloc" {
            return Err(outside());
        }
        if self.entered.len() == MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} directories deep")));
        }
        let child = match (self.here().child(name), creator) {
            (Ok(child), _) => child,
            (Err(error), Some(owner)) if error.kind() == ErrorKind::NotFound => {
                create_child(self.here(), name, owner)?
            }
            (Err(error), _) => return if self.follow(name)? { Ok(()) } else { Err(error) },
        };
        self.entered.push(child);
        Ok(())
    }

    /// If `name` is a link, walks its target next.
    fn follow(&mut self, name: &OsStr) -> io::Result<bool> {
        let Some(target) = self.here().link_target(name) else { return Ok(false) };
        self.links += 1;
        if self.links > MAX_LINKS {
            return Err(io::Error::other(format!("it passes through more than {MAX_LINKS} links")));
        }
        self.prepend(Path::new(&target)).map(|()| true)
    }
}

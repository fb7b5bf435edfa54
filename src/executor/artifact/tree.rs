//! Putting an archive's entries under a directory, so that none of them leads outside it.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Budget;
use super::FetchError::{self, Permanent};
use super::unpack::{damaged, too_many};
use crate::executor::beneath::{self, MAX_DEPTH, Owner};
use crate::os::beneath::Directory;

pub(super) enum Entry<'a> {
    Directory,
    File {
        mode: u32,
        contents: &'a mut dyn Read,
    },
    Symlink(&'a Path),
    /// To an earlier entry.
    HardLink(&'a Path),
    /// A device or a FIFO.
    Special,
}

pub(super) struct Tree<'a> {
    root: Directory,
    /// Patterns for the names of the archive's directory whose contents are wanted.
    subdirectory: &'a [String],
    /// The names that they matched.
    matched: Option<Vec<OsString>>,
    owner: Owner,
    /// One entry can imply many directories, so what is made is counted apart from the entries.
    made: u64,
    limit: u64,
}

impl<'a> Tree<'a> {
    pub(super) fn new(root: Directory, subdirectory: &'a [String], owner: Owner, limit: u64) -> Self {
        Self { root, subdirectory, matched: None, owner, made: 0, limit }
    }

    pub(super) fn add(
        &mut self,
        path: &Path,
        entry: Entry<'_>,
        budget: &mut Budget<'_>,
    ) -> Result<(), FetchError> {
        let Some(names) = self.wanted(path)? else { return Ok(()) };
        let Some((name, above)) = names.split_last() else { return Ok(()) };
        let owner = self.owner;
        let mut write = |directory: &Directory, mode: u32, contents: &mut dyn Read| {
            beneath::replace(directory, name, mode & 0o755 | 0o400, owner, |file| {
                budget.copy(contents, file, damaged).map(drop)
            })
        };
        match entry {
            Entry::Directory => return self.descend(&names).map(drop),
            Entry::File { mode, contents } => write(&self.descend(above)?, mode, contents)?,
            // A copy, since a second name would let a change of owner reach the first.
            Entry::HardLink(target) => {
                let target = self.wanted(target)?.unwrap_or_default();
                let (original, from) = target.split_last().ok_or_else(outside)?;
                let mut file = self.descend(from)?.open_file(original)?;
                write(&self.descend(above)?, file.metadata()?.permissions().mode(), &mut file)?;
            }
            Entry::Symlink(target) => {
                check_link(target, above.len())?;
                let directory = self.descend(above)?;
                let _ = directory.remove(name);
                directory.create_symlink(name, target.as_os_str())?;
            }
            Entry::Special => return Err(Permanent("it is no file, directory or link".into())),
        }
        self.count()
    }

    pub(super) fn finish(self) -> Result<(), FetchError> {
        match (self.matched, self.subdirectory) {
            (Some(_), _) => Ok(()),
            (None, []) => Err(Permanent("the archive is empty".into())),
            (None, names) => Err(Permanent(format!("the archive has nothing under {:?}", names.join("/")))),
        }
    }

    /// The names of `path` below the subdirectory, if it is there. A slash at its start is ignored.
    fn wanted<'p>(&mut self, path: &'p Path) -> Result<Option<Vec<&'p OsStr>>, FetchError> {
        let mut names: Vec<&OsStr> = path.iter().filter(|name| *name != "." && *name != "/").collect();
        if names.contains(&OsStr::new("..")) {
            return Err(outside());
        }
        if names.len() > MAX_DEPTH {
            return Err(Permanent(format!("it is more than {MAX_DEPTH} directories deep")));
        }
        let depth = self.subdirectory.len();
        let mut pairs = self.subdirectory.iter().zip(&names);
        if names.len() <= depth || !pairs.all(|(pattern, name)| matches(pattern, name)) {
            return Ok(None);
        }
        let below = names.split_off(depth);
        if *self.matched.get_or_insert_with(|| names.iter().map(OsString::from).collect()) != names {
            return Err(Permanent(format!("{:?} matches several directories", self.subdirectory.join("/"))));
        }
        Ok(Some(below))
    }

    /// Follows no link, so that an entry is as deep as its path says.
    fn descend(&mut self, names: &[&OsStr]) -> Result<Directory, FetchError> {
        let mut directory = self.root.child(".".as_ref())?;
        for name in names {
            directory = match directory.child(name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.count()?;
                    beneath::create_child(&directory, name, self.owner)
                }
                Err(_) if directory.link_target(name).is_some() => {
                    Err(io::Error::other("it is under a link"))
                }
                result => result,
            }?;
        }
        Ok(directory)
    }

    fn count(&mut self) -> Result<(), FetchError> {
        self.made += 1;
        if self.made > self.limit { Err(too_many(self.limit)) } else { Ok(()) }
    }
}

fn outside() -> FetchError {
    Permanent("it leads outside the destination".into())
}

/// A link may climb as far as the root, and then only descend: `..` after a name would climb from wherever that
/// name, if it is a link too, has led.
fn check_link(target: &Path, depth: usize) -> Result<(), FetchError> {
    let names: Vec<&OsStr> = target.iter().filter(|name| *name != ".").collect();
    let climbed = names.iter().take_while(|name| **name == "..").count();
    let is_inside = target.is_relative() && climbed <= depth && !names[climbed..].contains(&OsStr::new(".."));
    if is_inside { Ok(()) } else { Err(outside()) }
}

/// Whether `name` is `pattern`, where `*` stands for any text.
fn matches(pattern: &str, name: &OsStr) -> bool {
    let name = String::from_utf8_lossy(name.as_bytes());
    let mut pieces = pattern.split('*');
    let Some(rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces
        .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

//! Reading a download as a file or as an archive's entries.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tar::EntryType;

use super::FetchError::{self, Permanent};
use super::tree::{Entry, Tree};
use super::{Budget, Fetch};
use crate::executor::beneath;
use crate::model::job::artifact::{Archive, Compression, Placement};

/// The readers of archives keep these in the host's memory.
const MAX_TAR_HEADER_BYTES: u64 = 1 << 20;
const MAX_ZIP_INDEX_BYTES: u64 = 64 << 20;
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;
const MAX_LINK_BYTES: u64 = 4096;

/// A download says nothing of its mode, and may be the task's command.
const EXECUTABLE: u32 = 0o755;

type Visit<'a> = dyn FnMut(&Path, Entry<'_>, &mut Budget<'_>) -> Result<(), FetchError> + 'a;

impl Fetch<'_> {
    pub(super) fn place(&self, download: File) -> Result<(), FetchError> {
        let limit_bytes = self.limits.unpacked_bytes;
        let budget = &mut Budget { cancel: self.cancel, what: "unpacked, it", limit_bytes, used_bytes: 0 };
        let at = |path: &str, error: io::Error| FetchError::from(error).within(format_args!("{path:?}"));
        match &self.plan.placement {
            Placement::Tree { directory, subdirectory } => {
                let root = beneath::create_dir(self.task_dir, directory, self.owner);
                let root = root.map_err(|error| at(directory, error))?;
                let mut tree = Tree::new(root, subdirectory, self.owner, self.limits.entries);
                self.entries(download, budget, &mut |path, entry, budget| tree.add(path, entry, budget))?;
                tree.finish()
            }
            Placement::File(path) => {
                let parent = beneath::create_parent(self.task_dir, path, self.owner);
                let (directory, name) = parent.map_err(|error| at(path, error))?;
                beneath::replace(&directory, &name, EXECUTABLE, self.owner, |file| {
                    self.only_file(download, file, budget)
                })
                .map_err(|error| error.within(format_args!("{path:?}")))
            }
        }
    }

    fn only_file(&self, download: File, to: &mut File, budget: &mut Budget<'_>) -> Result<(), FetchError> {
        let compression = match self.plan.archive {
            None => None,
            Some(Archive::Compressed(compression)) => Some(compression),
            Some(Archive::Tar(_) | Archive::Zip) => {
                let not_one =
                    || Permanent("with mode \"file\", an archive must hold exactly one file".into());
                let mut is_found = false;
                self.entries(download, budget, &mut |_, entry, budget| match entry {
                    Entry::Directory => Ok(()),
                    Entry::File { contents, .. } if !is_found => {
                        is_found = true;
                        budget.copy(contents, to, damaged).map(drop)
                    }
                    _ => Err(not_one()),
                })?;
                return if is_found { Ok(()) } else { Err(not_one()) };
            }
        };
        budget.copy(&mut decompress(download, compression), to, damaged).map(drop)
    }

    fn entries(
        &self,
        download: File,
        budget: &mut Budget<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<(), FetchError> {
        let mut count = 0;
        let visit: &mut Visit<'_> = &mut |path, entry, budget| {
            count += 1;
            if count > self.limits.entries {
                return Err(too_many(self.limits.entries));
            }
            self.cancel.check()?;
            visit(path, entry, budget).map_err(|error| {
                let start: String = path.to_string_lossy().chars().take(200).collect();
                error.within(format_args!("the entry {start:?}"))
            })
        };
        match self.plan.archive {
            Some(Archive::Tar(compression)) => tar_entries(download, compression, budget, visit),
            _ => self.check_zip_count(&download).and_then(|()| zip_entries(download, budget, visit)),
        }
    }

    /// The zip reader reserves memory for as many entries as a Zip64 record claims, up to five times the file's
    /// size, and a failed reservation would end the host. Such a record can be anywhere in the file.
    fn check_zip_count(&self, download: &File) -> Result<(), FetchError> {
        const RECORD_BYTES: usize = 40;
        const ENTRY_BYTES: u64 = 46;
        // The reader refuses more itself. Fewer may be those of a zip within this one.
        let length = download.metadata()?.len();
        let dangerous = self.limits.entries * 10..=length / ENTRY_BYTES;
        let (mut buffer, mut offset) = (vec![0; 1 << 20], 0);
        while !dangerous.is_empty() && offset + RECORD_BYTES as u64 <= length {
            self.cancel.check()?;
            buffer.truncate((length - offset).try_into().unwrap_or(usize::MAX));
            download.read_exact_at(&mut buffer, offset)?;
            let records = buffer.windows(RECORD_BYTES).filter(|it| it.starts_with(b"PK\x06\x06"));
            let mut counts = records.filter_map(|it| it.last_chunk().copied().map(u64::from_le_bytes));
            if counts.any(|count| dangerous.contains(&count)) {
                return Err(too_many(self.limits.entries));
            }
            offset += (buffer.len() - RECORD_BYTES + 1) as u64;
        }
        Ok(())
    }
}

pub(super) fn too_many(limit: u64) -> FetchError {
    Permanent(format!("the archive has more than {limit} files, directories and links"))
}

pub(super) fn damaged(error: impl Into<io::Error>) -> FetchError {
    // The message may quote the bytes that stood where a header was expected.
    let cause: String = error.into().to_string().chars().filter(|it| !it.is_control()).take(120).collect();
    Permanent(format!("it cannot be unpacked: {cause}"))
}

fn decompress(file: File, compression: Option<Compression>) -> Box<dyn Read> {
    let file = BufReader::new(file);
    match compression {
        None => Box::new(file),
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        Some(Compression::Xz) => Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, MAX_XZ_MEMORY_KIB)),
    }
}

fn tar_entries(
    download: File,
    compression: Option<Compression>,
    budget: &mut Budget<'_>,
    visit: &mut Visit<'_>,
) -> Result<(), FetchError> {
    // BSD tar pads what it writes to a pipe with zeros, which a decoder takes for a damaged second stream.
    let mut end = [1; 8];
    let is_padded =
        download.read_at(&mut end, download.metadata()?.len().saturating_sub(8))? == 8 && end == [0; 8];
    let left = Cell::new(MAX_TAR_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { inner: decompress(download, compression), left: &left });
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        budget.spend(MAX_TAR_HEADER_BYTES - left.replace(u64::MAX))?;
        let path = path_of(&entry.path_bytes());
        let target = path_of(&entry.link_name_bytes().unwrap_or_default());
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => {}
            EntryType::Directory => visit(&path, Entry::Directory, budget)?,
            // Before there was a type for directories, a slash marked them.
            EntryType::Regular if entry.path_bytes().ends_with(b"/") => {
                visit(&path, Entry::Directory, budget)?
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mode = entry.header().mode().map_err(damaged)?;
                visit(&path, Entry::File { mode, contents: &mut entry }, budget)?;
            }
            EntryType::Symlink => visit(&path, Entry::Symlink(&target), budget)?,
            EntryType::Link => visit(&path, Entry::HardLink(&target), budget)?,
            _ => visit(&path, Entry::Special, budget)?,
        }
        budget.copy(&mut entry, &mut io::sink(), damaged)?;
        left.set(MAX_TAR_HEADER_BYTES);
    }
    if is_padded {
        return Ok(());
    }
    // A compressed stream's own checksum is at its end.
    budget.copy(&mut archive.into_inner().inner, &mut io::sink(), damaged).map(drop)
}

fn zip_entries(download: File, budget: &mut Budget<'_>, visit: &mut Visit<'_>) -> Result<(), FetchError> {
    let left = Cell::new(MAX_ZIP_INDEX_BYTES);
    let reader = Rationed { inner: BufReader::new(download), left: &left };
    let mut archive = zip::ZipArchive::new(reader).map_err(damaged)?;
    left.set(u64::MAX);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        // Many programs write UTF-8 without saying so, and those on Windows write backslashes.
        let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name());
        let path = PathBuf::from(name.replace('\\', "/"));
        if entry.is_dir() {
            visit(&path, Entry::Directory, budget)?;
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.take(MAX_LINK_BYTES).read_to_end(&mut target).map_err(damaged)?;
            visit(&path, Entry::Symlink(&path_of(&target)), budget)?;
        } else {
            let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).unwrap_or(EXECUTABLE);
            visit(&path, Entry::File { mode, contents: &mut entry }, budget)?;
        }
    }
    Ok(())
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A reader that fails when `left` is used up.
struct Rationed<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(|| io::Error::other("its headers are too large"))
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position()
    }
}

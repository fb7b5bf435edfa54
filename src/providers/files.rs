//! Job files and variable files on disk.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::jobspec::{JobFile, MAX_FILE_BYTES, Reader};
use crate::model::{Problem, Problems};

/// Reads the job file at `path` with `reader`'s variables. Positions name `path`, `file()` works
/// inside its folder, and `uuidv4()` is random.
pub fn read_job(reader: Reader, path: impl AsRef<Path>) -> Result<JobFile, Problems> {
    let path = path.as_ref();
    seeded(reader).name(path.display().to_string()).files(confined_to(folder_of(path))).read(read(path)?)
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes `uuidv4()` random. Without randomness, only a job that calls it fails.
pub(crate) fn seeded(reader: Reader) -> Reader {
    let mut seed = [0; 16];
    if getrandom::fill(&mut seed).is_ok() { reader.seed(u128::from_le_bytes(seed)) } else { reader }
}

/// Adds the variable file at `path` to `reader`.
pub fn add_variable_file(reader: Reader, path: impl AsRef<Path>) -> Result<Reader, Problems> {
    let path = path.as_ref();
    Ok(reader.variable_file(path.display().to_string(), read(path)?))
}

/// The contents of a file, up to 4 MiB. A failure prints as `path: cause`.
pub(crate) fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, Problems> {
    let path = path.as_ref();
    read_capped(path)
        .map_err(|error| Problems(vec![Problem::new("", format!("{}: {error}", path.display()))]))
}

/// A source for [`Reader::files`] that reads regular files inside `folder`, and nothing that `..`
/// or a symbolic link leads to outside it. The folder itself is trusted not to change meanwhile.
pub fn confined_to(
    folder: impl Into<PathBuf>,
) -> impl Fn(&str) -> Result<Vec<u8>, String> + Send + Sync + 'static {
    let folder = folder.into();
    move |path| read_inside(&folder, Path::new(path)).map_err(|error| error.to_string())
}

fn read_inside(folder: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let folder = fs::canonicalize(folder)?;
    let outside = || io::Error::other("it is outside the folder that the job may read");
    let mut reached = folder.clone();
    // Each step is checked, so that the answer never tells what exists outside the folder.
    for step in path.strip_prefix(&folder).unwrap_or(path).components() {
        if matches!(step, Component::RootDir | Component::Prefix(_)) {
            return Err(outside());
        }
        reached.push(step);
        reached = fs::canonicalize(&reached)
            .map_err(|error| if reached.is_symlink() { outside() } else { error })?;
        if !reached.starts_with(&folder) {
            return Err(outside());
        }
    }
    // Opening a pipe could wait for ever.
    if !fs::metadata(&reached)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read_capped(&reached)
}

pub(crate) fn read_capped(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut contents)?;
    if contents.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "the file is larger than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(contents)
}

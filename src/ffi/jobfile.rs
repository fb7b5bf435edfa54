//! Reading job files and machine constraints. Neither needs an engine.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::built_job;
use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{Arena, Out, OwnedText, Ptr, Text, required, versioned};
use super::request::{fleetcore_result, to_json};
use super::views::{fleetcore_job, fleetcore_pair};
use crate::config::Config;
use crate::config::json::from_text;
use crate::jobspec::{JobFile, Reader};
use crate::model::{Error, Job, MachineConstraints, Problems, Result};
use crate::os::with_large_stack;
use crate::providers::files;

/// A job as it was written, in Nomad HCL or API JSON, with its expressions evaluated.
pub struct fleetcore_jobfile {
    /// None for a job that a program built.
    file: Option<JobFile>,
    job: Result<Job, Problems>,
    outline: (Ptr<fleetcore_job>, Arena),
    json: OnceLock<OwnedText>,
    resolved: OnceLock<OwnedText>,
    positions: OnceLock<OwnedText>,
}

impl fleetcore_jobfile {
    fn new(file: Option<JobFile>, job: Result<Job, Problems>) -> Box<Self> {
        let arena = Arena::default();
        let outline = (arena.maybe(job.as_ref().ok()), arena);
        Box::new(Self {
            file,
            job,
            outline,
            json: OnceLock::new(),
            resolved: OnceLock::new(),
            positions: OnceLock::new(),
        })
    }
}

/// A file of variables, in HCL or JSON: set `path`, `text` or both.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_variable_file {
    size: usize,
    /// The file to read; or with `text`, only the name that errors give.
    path: Text,
    text: Text,
}
versioned!(fleetcore_variable_file: text);

impl fleetcore_variable_file {
    fn add_to(&self, reader: Reader) -> Result<Reader> {
        Ok(match (path(&self.path), self.text.raw()) {
            (file, Some(text)) => reader.variable_file(name(file), text),
            (file, None) => {
                files::add_variable_file(reader, required(file, "a variable file's path, like its text,")?)?
            }
        })
    }
}

/// Where a job file comes from: set `path`, `text` or both. Paths need not be UTF-8.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_job_source {
    size: usize,
    /// The file to read; or with `text`, only the name that errors give.
    path: Text,
    text: Text,
    /// The folder inside which `file()` works. By default that is the folder of a file that is read
    /// from `path`, and none for `text`.
    folder: Text,
    /// Values of variables, over every other source. Lists and maps are written in HCL.
    variables: Ptr<fleetcore_pair>,
    variable_count: usize,
    /// Each is over the environment and the earlier ones.
    variable_files: Ptr<fleetcore_variable_file>,
    variable_file_count: usize,
    /// `NAME=value` entries, such as `environ`. Only those named `NOMAD_VAR_x` are read.
    environment: Ptr<Text>,
    environment_count: usize,
    /// Paths with their contents, which `file()` finds before any in the folder.
    files: Ptr<fleetcore_pair>,
    file_count: usize,
    /// Unless it is 0, `uuidv4()` gives the same ids for the same seed.
    seed: u64,
}
versioned!(fleetcore_job_source: environment_count);

fn path(text: &Text) -> Option<&Path> {
    text.raw().map(|bytes| Path::new(OsStr::from_bytes(bytes)))
}

fn name(file: Option<&Path>) -> String {
    file.map(|it| it.display().to_string()).unwrap_or_default()
}

impl fleetcore_job_source {
    fn variables(&self) -> Result<Reader> {
        let mut reader = Reader::new();
        for entry in self.environment.items(self.environment_count, "environment")? {
            if required(entry.raw(), "environment")?.starts_with(b"NOMAD_VAR_") {
                reader = reader.environment(entry.get("a NOMAD_VAR_ variable")?.split_once('='));
            }
        }
        for file in self.variable_files.copies(self.variable_file_count, "variable_files")? {
            reader = file.add_to(reader)?;
        }
        for (name, value) in self.variables.map(self.variable_count, "variables")? {
            reader = reader.variable(name, value);
        }
        Ok(reader)
    }

    fn read(&self) -> Result<JobFile> {
        let (reader, file, text) = (self.variables()?, path(&self.path), self.text.raw());
        let contents = match text {
            Some(text) => text.to_vec(),
            None => files::read(required(file, "source.path, like source.text,")?)?,
        };
        let mut reader = if self.seed == 0 { files::seeded(reader) } else { reader.seed(self.seed.into()) };
        let folder = path(&self.folder).or(file.filter(|_| text.is_none()).map(files::folder_of));
        let (given, on_disk) = (self.files.map(self.file_count, "files")?, folder.map(files::confined_to));
        if on_disk.is_some() || !given.is_empty() {
            // Paths that differ only in `./` or doubled slashes name one file.
            let parts = |path: &str| {
                PathBuf::from_iter(Path::new(path).components().filter(|it| *it != Component::CurDir))
            };
            let given = BTreeMap::from_iter(given.into_iter().map(|(path, text)| (parts(&path), text)));
            reader = reader.files(move |path| match (given.get(&parts(path)), &on_disk) {
                (Some(text), _) => Ok(text.clone().into_bytes()),
                (None, Some(read)) => read(path),
                (None, None) => Err("it is not among the files that were given".into()),
            });
        }
        Ok(reader.name(name(file)).read(contents)?)
    }
}

/// Reading nests more deeply than a C or cgo thread's stack may allow.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    with_large_stack(work)
        .map_err(|error| Error::Provider(format!("cannot start a thread to read on: {error}")))
}

/// The job of a file that C gave.
pub(super) fn job(file: Option<&fleetcore_jobfile>) -> Result<Job> {
    Ok(required(file, "file")?.job.clone()?)
}

/// Reads a job file. It checks names and types; values are checked by fleetcore_jobfile_validate
/// and by submitting. What is wrong is FLEETCORE_STATUS_DOCUMENT.
/// [Blocks while it reads, on a thread of its own. Any thread. Free `*file`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_read(
    source: Ptr<fleetcore_job_source>,
    file: Out<Box<fleetcore_jobfile>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((file, "file"), error, || {
        let source = required(source.copy()?, "source")?;
        let (job, file) = on_large_stack(|| source.read().map(|file| (file.job(), file)))??;
        Ok(fleetcore_jobfile::new(Some(file), job))
    })
}

/// Takes a job that a program has built, in the form of fleetcore_jobfile_resolved_json. What it
/// leaves out has the default of its type, and nothing is inherited from the job or the group.
/// [Blocks while it reads, on a thread of its own. Any thread. Free `*file`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_build(
    json: Text,
    file: Out<Box<fleetcore_jobfile>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((file, "file"), error, || {
        let json = json.get("json")?;
        let read = || built_job::read(json).map(|job| job.validate().map(|()| job));
        // A thread costs several times what reading does, and a submission validates on this stack too.
        let job = if built_job::is_shallow(json) { read()? } else { on_large_stack(read)?? };
        Ok(fleetcore_jobfile::new(None, job))
    })
}

/// The job with its defaults and inherited settings filled in, as the JSON of records has it, or
/// every problem that makes it invalid.
/// [Blocks briefly. Any thread. `*json` lives as long as the file.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_resolved_json(
    file: Option<&fleetcore_jobfile>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let fleetcore_jobfile { job, resolved, .. } = required(file, "file")?;
        let job = job.as_ref().map_err(Problems::clone)?;
        Ok(on_large_stack(|| resolved.get_or_init(|| OwnedText::new(&to_json(job))).text())?)
    })
}

/// Where each field of a valid job was written, as a JSON object from its path to its position. A binding that keeps
/// the job as JSON hands it to fleetcore_jobfile_set_positions, so that refusals still name the file and line.
/// [Blocks briefly. Any thread. `*json` lives as long as the file.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_positions(
    file: Option<&fleetcore_jobfile>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let fleetcore_jobfile { job, positions, .. } = required(file, "file")?;
        let known = job.as_ref().map_err(Problems::clone)?.positions.0.clone().unwrap_or_default();
        Ok(positions.get_or_init(|| OwnedText::new(&to_json(&known))).text())
    })
}

/// Gives a job that was built the positions that fleetcore_jobfile_positions gave.
/// [Blocks briefly. While no other call uses the file.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_set_positions(
    file: Option<&mut fleetcore_jobfile>,
    json: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let job = required(file, "file")?.job.as_mut().map_err(|problems| problems.clone())?;
        job.positions.0 = Some(Arc::new(from_text("positions", json.get("json")?)?));
        Ok(())
    })
}

/// Gives the job with its defaults filled in, or every problem that makes it invalid.
/// [Never blocks. Any thread. `*job` lives as long as the file.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_validate(
    file: Option<&fleetcore_jobfile>,
    job: Out<Ptr<fleetcore_job>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((job, "job"), error, || {
        let file = required(file, "file")?;
        Ok(file.job.as_ref().map(|_| file.outline.0).map_err(Problems::clone)?)
    })
}

/// Says what the runner that `config` chooses would refuse, as FLEETCORE_STATUS_DOCUMENT, like whatever makes the
/// job invalid. `config` is as for fleetcore_engine_open, but no engine opens, no file is read and nothing is
/// contacted. The result has the job's settings that have no effect, one a line.
/// [Blocks briefly, on a thread of its own. Any thread. Free `*result`: `text`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_check(
    file: Option<&fleetcore_jobfile>,
    config: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        let config: Config = config.optional("config")?.unwrap_or("{}").parse()?;
        let job = required(file, "file")?.job.as_ref().map_err(Problems::clone)?;
        Ok(fleetcore_result::of(on_large_stack(|| config.check_job(job))??))
    })
}

/// The job as indented Nomad API JSON, `{"Job": ...}`, with null for what was not written.
/// [Blocks briefly. Any thread. `*json` lives as long as the file.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_json(
    file: Option<&fleetcore_jobfile>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let fleetcore_jobfile { file, json, .. } = required(file, "file")?;
        let file = file.as_ref().ok_or_else(|| Error::Invalid("this job was built, not written".into()))?;
        Ok(on_large_stack(|| json.get_or_init(|| OwnedText::new(&file.to_json())).text())?)
    })
}

/// Frees a job file. What was submitted from it stays.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_jobfile_free(file: Option<Box<fleetcore_jobfile>>) {
    guard_free(|| drop(file));
}

/// Reads machine constraints, such as `mem=4G cores=2`, and gives their canonical form and values.
/// [Never blocks. Any thread. Free `*result`: `constraints`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_constraints_parse(
    text: Text,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(text.get("text")?.parse::<MachineConstraints>()?))
    })
}

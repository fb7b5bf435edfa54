//! Job files: Nomad HCL and API JSON.
//!
//! Reading and validating are separate steps. A [`Reader`] turns text into a [`JobFile`], which
//! holds what was written, and [`JobFile::job`] fills in the defaults and validates. Nothing here
//! touches a disk: see [`providers::files`](crate::providers::files) for that.
//!
//! ```
//! use fleetcore::jobspec::Reader;
//!
//! let text = r#"{"ID": "web", "TaskGroups": [{"Name": "app", "Count": -1}]}"#;
//! let file = Reader::new().name("web.json").read(text)?;
//! let problems = file.job().unwrap_err();
//! assert_eq!(problems[1].to_string(), "web.json:1:46: Task group count can't be negative");
//! # Ok::<(), fleetcore::Problems>(())
//! ```

mod coerce;
mod delivery;
#[cfg(feature = "hcl")]
mod hcl;
mod json;
mod kind;
mod resolve;
mod sanitize;
mod schema;
mod source;
mod tree;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::model::job::MAX_DEPTH;
use crate::model::{Job, Problems};
use source::Source;
use tree::Block;

/// The largest job file, variable file or file read by `file()`, in bytes.
pub(crate) const MAX_FILE_BYTES: usize = 4 << 20;

/// The most blocks in one job, after `dynamic` blocks are expanded.
const MAX_BLOCKS: usize = 50_000;

type FileSource = dyn Fn(&str) -> Result<Vec<u8>, String> + Send + Sync;

/// Reads job files. Variables and `file()` apply to HCL only.
#[derive(Clone, Default)]
pub struct Reader {
    name: String,
    environment: BTreeMap<String, String>,
    var_files: Vec<(String, Vec<u8>)>,
    vars: BTreeMap<String, String>,
    files: Option<Arc<FileSource>>,
    seed: Option<u128>,
}

impl Reader {
    /// A reader with no variables, for which `file()` and `uuidv4()` are errors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the file name that positions carry.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets a variable, over every other source. Lists and maps are written in HCL.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// Adds a variable file in HCL or JSON, over the environment and earlier files.
    pub fn variable_file(mut self, name: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        self.var_files.push((name.into(), contents.into()));
        self
    }

    /// Takes variables from the pairs named `NOMAD_VAR_x`, and ignores the rest.
    pub fn environment(
        mut self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Self {
        for (key, value) in pairs {
            if let Some(name) = key.as_ref().strip_prefix("NOMAD_VAR_") {
                self.environment.insert(name.into(), value.into());
            }
        }
        self
    }

    /// Lets `file()` work. `source` gets the path as the job wrote it, on the thread that reads,
    /// and answers with the contents or the cause of its refusal.
    pub fn files(mut self, source: impl Fn(&str) -> Result<Vec<u8>, String> + Send + Sync + 'static) -> Self {
        self.files = Some(Arc::new(source));
        self
    }

    /// Lets `uuidv4()` work. The same seed gives the same ids, so pass a random one for each read.
    pub fn seed(mut self, seed: u128) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Reads HCL or API JSON, told apart by content. It checks names and types, and no values.
    pub fn read(&self, contents: impl AsRef<[u8]>) -> Result<JobFile, Problems> {
        let source = Source::decode(&self.name, contents.as_ref())?;
        let root = if source.is_json() {
            json::read(&source.text).map_err(|faults| source.problems(faults))?
        } else {
            self.read_hcl(&source)?
        };
        Ok(JobFile { source, root })
    }

    #[cfg(feature = "hcl")]
    fn read_hcl(&self, source: &Source) -> Result<Block, Problems> {
        hcl::read(self, source)
    }

    #[cfg(not(feature = "hcl"))]
    fn read_hcl(&self, source: &Source) -> Result<Block, Problems> {
        Err(source.problem(source::Fault::new(
            0,
            "this is not JSON, and fleetcore was built without the `hcl` feature",
        )))
    }
}

/// Leaves out the values of variables, which may be secrets.
impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("name", &self.name)
            .field("vars", &self.vars.keys())
            .finish_non_exhaustive()
    }
}

/// A job as it was written, with its expressions evaluated, but without defaults or validation.
#[derive(Clone)]
pub struct JobFile {
    source: Source,
    root: Block,
}

impl JobFile {
    /// The job as indented Nomad API JSON, `{"Job": ...}`, with null for what was not written.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&BTreeMap::from([("Job", &self.root)]))
            .expect("a tree has only text for keys")
    }

    /// Fills in defaults and inherited settings, and validates. Every problem has its position.
    pub fn job(&self) -> Result<Job, Problems> {
        resolve::job(&self.source, self.root.clone())
    }
}

impl fmt::Debug for JobFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobFile").field("name", &self.source.name).finish_non_exhaustive()
    }
}

impl Job {
    /// Reads and validates a job in HCL or API JSON. For variables and `file()`, use a [`Reader`].
    pub fn parse(contents: impl AsRef<[u8]>) -> Result<Self, Problems> {
        Reader::new().read(contents)?.job()
    }
}

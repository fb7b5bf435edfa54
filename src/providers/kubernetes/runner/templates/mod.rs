//! One allocation's templates: its pod waits for them, and then follows them.

mod changes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::reconciler::Reconciler;
use super::tracker::StartMode;
use crate::control::earliest;
use crate::manifests::allocation::files::environment::{self, Variables};
use crate::manifests::allocation::files::secret::{self, FIRST_VERSION, FileKey, Files};
use crate::manifests::allocation::files::{self, KEEPER};
use crate::manifests::allocation::operating::helper_runs;
use crate::manifests::object::Object;
use crate::model::job::{Task, Template};
use crate::model::kept_secrets::KeptSecrets;
use crate::model::template_changes::{Reaction, TemplateChanges};
use crate::model::text::quoted;
use crate::model::{Assignment, Error, Problems, RenderRequest, RenderedFile, Timestamp};
use crate::providers::kubernetes::client::{ApiError, Exit, Fault};

/// How soon to look again at a pod whose keeper does not run, or does not have the change.
const POLL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(5);
/// How long a command in a pod may take, besides a script's own timeout.
const PATIENCE: Duration = Duration::from_secs(60);

/// What is remembered between two visits. An engine that takes over starts without it.
#[derive(Default)]
pub(super) struct TemplateMemory {
    /// The latest text of each template that has its values. None if it has to be rendered again.
    rendered: Option<BTreeMap<FileKey, String>>,
    /// The files of the last rendering.
    latest: BTreeMap<FileKey, RenderedFile>,
    /// Those of them that differ from the pod's, other than in their secrets alone.
    differing: BTreeSet<FileKey>,
    /// The Secret's `inputs`, with what is not stored of them. None unless the last visit has stored its changes.
    inputs: Option<BTreeMap<usize, KeptSecrets>>,
    /// By task.
    sources: BTreeMap<usize, BTreeMap<String, String>>,
    changes: BTreeMap<usize, TemplateChanges>,
    /// The signals and scripts that are due, each with its task.
    due: BTreeSet<(usize, Reaction)>,
    /// The tasks whose templates lack a value or are at fault.
    held: BTreeSet<usize>,
    /// The last version of the Secret that the keeper has copied.
    delivered: u64,
    /// Whether the registries' credentials are stored, while the sources are still being fetched.
    has_credentials: bool,
}

/// Why a visit has ended early.
enum Halt {
    /// Tasks lack values. The engine calls when that changes.
    Missing,
    /// The pod has to get further.
    Early,
    /// It may work later.
    Trouble(String),
    /// The allocation fails.
    Fatal(String),
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        if error.fault == Fault::Invalid { Self::Fatal(error.message) } else { Self::Trouble(error.message) }
    }
}

struct Visit<'a> {
    reconciler: &'a Reconciler,
    name: &'a str,
    assignment: &'a Assignment,
    tasks: &'a [Task],
    /// By task.
    templates: Vec<Vec<Template>>,
    memory: TemplateMemory,
}

impl Reconciler {
    /// Does what is due for the templates of the pod `name`, and says when to come again.
    pub(super) fn tend_templates(&self, name: &str) -> Option<Timestamp> {
        let (assignment, mode, mut memory, is_stale) =
            self.with(|tracker, _| tracker.borrow_templates(name))?;
        memory.rendered.take_if(|_| is_stale);
        let tasks = &assignment.group().tasks;
        let templates = tasks.iter().map(Task::templates).collect();
        let mut visit = Visit { reconciler: self, name, assignment: &assignment, tasks, templates, memory };
        let outcome = visit.run(mode);
        self.with(|tracker, now| {
            let next = match outcome {
                Ok(next) => next,
                Err(Halt::Missing) => None,
                Err(Halt::Early) => Some(now + POLL),
                Err(Halt::Trouble(cause)) => {
                    tracker.hold_up(name, &cause, now);
                    Some(now + RETRY)
                }
                Err(Halt::Fatal(cause)) => {
                    tracker.reject(name, &cause, now);
                    None
                }
            };
            tracker.return_templates(name, visit.memory);
            next
        })
    }
}

impl Visit<'_> {
    fn run(&mut self, mode: StartMode) -> Result<Option<Timestamp>, Halt> {
        let (reconciler, session) = (self.reconciler, &self.reconciler.session);
        let pod = match reconciler.own_pod(session, self.name)? {
            Some(pod) if !pod.is_deleting() => pod,
            None if mode == StartMode::Create => self.create_pod()?,
            _ => return Ok(None),
        };
        if mode == StartMode::Create {
            reconciler.with(|tracker, now| tracker.found(self.name, Some(&pod), now));
            reconciler.bring_disk(&pod);
        }
        let Some(stored) = reconciler.own_secret(session, &pod, &secret::name(&pod))? else {
            return self.create_secrets(&pod);
        };
        let mut files = Files::of(&stored);
        files.inputs = self.memory.inputs.take().unwrap_or(files.inputs);
        // One bad value must not end all the allocations that read it.
        match self.observe(&pod, &mut files).and_then(|()| self.store_settled(&pod, &mut files)) {
            Err(Halt::Fatal(cause)) => return Err(Halt::Trouble(cause)),
            outcome => outcome?,
        }
        self.memory.inputs = Some(files.inputs.clone());
        if let Some(owed) = files.owed.clone() {
            if self.memory.delivered != files.version {
                self.deliver(&pod, files.version, &Vec::from_iter(owed))?;
            }
            self.react(&pod)?;
            if !self.memory.changes.values().any(TemplateChanges::has_planned) {
                files.owed = None;
                self.store_files(&pod, &files)?;
            }
        }
        Ok(earliest(self.memory.changes.values().map(TemplateChanges::deadline)))
    }

    fn note(&self, task: usize, message: String) {
        self.reconciler.with(|tracker, _| tracker.note(self.name, task, message));
    }

    /// Says why a task goes on with the files that it has, or that it no longer does.
    fn note_kept(&mut self, task: usize, cause: Option<String>) {
        if let Some(cause) = cause {
            self.memory.held.insert(task);
            self.note(task, format!("it keeps its files, since {cause}"));
        } else if self.memory.held.remove(&task) {
            self.note(task, "its templates are rendered again".into());
        }
    }

    /// Before the tasks start, every template must have its values. A source that has not been read counts as empty.
    fn render(&mut self, running: bool) -> Result<BTreeMap<FileKey, String>, Halt> {
        let (mut texts, mut is_whole) = (BTreeMap::new(), true);
        self.memory.latest.clear();
        for (at, task) in self.tasks.iter().enumerate() {
            if self.templates[at].is_empty() {
                continue;
            }
            let sources = self.templates[at].iter().filter(|it| !it.source.is_empty());
            let unread = || sources.map(|template| (template.source.clone(), String::new())).collect();
            let request = RenderRequest {
                task: task.name.clone(),
                environment: environment::directories(),
                sources: self.memory.sources.get(&at).cloned().unwrap_or_else(unread),
                running,
            };
            let rendering = match self.reconciler.reporter.render(self.assignment.allocation.id, request) {
                Ok(rendering) => rendering,
                Err(Error::Invalid(cause)) if running => {
                    self.note_kept(at, Some(format!("its templates cannot be rendered: {cause}")));
                    continue;
                }
                Err(Error::Invalid(cause)) => {
                    return Err(Halt::Fatal(format!("task {:?}: {cause}", task.name)));
                }
                Err(error) => return Err(Halt::Trouble(format!("cannot render its templates: {error}"))),
            };
            let missing = rendering.missing.join(", ");
            if running {
                self.note_kept(at, (!missing.is_empty()).then(|| format!("its templates lack {missing}")));
            } else {
                is_whole &= missing.is_empty();
                self.note(at, if missing.is_empty() { missing } else { format!("waiting for {missing}") });
            }
            for file in rendering.files {
                texts.insert((at, file.template), file.text.clone());
                self.memory.latest.insert((at, file.template), file);
            }
        }
        if is_whole { Ok(texts) } else { Err(Halt::Missing) }
    }

    /// What each task that has templates with `env` gets from these texts.
    fn variables(&self, texts: &BTreeMap<FileKey, String>) -> Result<BTreeMap<usize, Variables>, Halt> {
        let mut all = BTreeMap::<_, Variables>::new();
        for ((at, index), text) in texts {
            if self.templates.get(*at).and_then(|all| all.get(*index)).is_some_and(|it| it.env) {
                all.entry(*at).or_default().extend(crate::template::parse_env(text).map_err(Halt::Fatal)?);
            }
        }
        Ok(all)
    }

    fn create_pod(&mut self) -> Result<Value, Halt> {
        let (reconciler, texts) = (self.reconciler, self.render(false)?);
        let variables = self.variables(&texts)?;
        let by_name = variables.iter().map(|(at, it)| (self.tasks[*at].name.clone(), it.clone())).collect();
        let refusal = |problems| Halt::Fatal(Problems(problems).to_string().replace('\n', "; "));
        let mut wanted = reconciler.scope.pod_with(self.assignment, &by_name).map_err(refusal)?;
        for (at, rendered) in &variables {
            environment::refer_to(&mut wanted, self.assignment, &self.tasks[*at], rendered)
                .map_err(Halt::Fatal)?;
        }
        reconciler.check_leading()?;
        let pod = reconciler.create_pod(&reconciler.session, &wanted)?;
        self.memory.rendered = Some(texts).filter(|_| !files::has_sources(self.assignment.group()));
        Ok(pod)
    }

    /// They come after the pod, which owns them. Its kubelet waits for them.
    fn create_secrets(&mut self, pod: &Value) -> Result<Option<Timestamp>, Halt> {
        let is_late = files::has_sources(self.assignment.group());
        if is_late && self.memory.sources.is_empty() {
            // The helpers' images may need the credentials.
            if !self.memory.has_credentials {
                let texts = self.render(false)?;
                self.store_credentials(pod, &texts)?;
                self.memory.has_credentials = true;
            }
            self.read_sources(pod)?;
        }
        let texts = self.memory.rendered.take().map_or_else(|| self.render(false), Ok)?;
        self.store_credentials(pod, &texts)?;
        self.store_variables(pod, &texts)?;
        let mut files =
            Files { version: FIRST_VERSION, texts, owed: is_late.then(Default::default), ..Files::default() };
        for ((at, _), file) in &self.memory.latest {
            files.inputs.entry(*at).or_default().note_written(file);
        }
        self.store_files(pod, &files)?;
        (self.memory.rendered, self.memory.delivered) = (Some(files.texts), 0);
        self.memory.inputs = Some(files.inputs);
        // This clears what has held them up.
        self.reconciler.with(|tracker, now| tracker.hold_up(self.name, "", now));
        Ok(is_late.then(|| self.reconciler.now()))
    }

    fn read_sources(&mut self, pod: &Value) -> Result<(), Halt> {
        let mut sources = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (at, task) in self.tasks.iter().enumerate() {
            for source in self.templates[at].iter().map(|it| &it.source).filter(|it| !it.is_empty()) {
                let command = files::read_command(self.assignment, task, source).map_err(Halt::Fatal)?;
                let exit = self.in_keeper(pod, &command)?;
                let Some(text) = String::from_utf8(exit.stdout).ok().filter(|_| exit.code == 0) else {
                    let cause = "is not a text file among its artifacts";
                    return Err(Halt::Fatal(format!(
                        "task {:?}: the source {} {cause}",
                        task.name,
                        quoted(source)
                    )));
                };
                sources.entry(at).or_default().insert(source.clone(), text);
            }
        }
        self.memory.sources = sources;
        Ok(())
    }

    fn in_keeper(&self, pod: &Value, command: &[String]) -> Result<Exit, Halt> {
        if !helper_runs(pod, KEEPER) || self.reconciler.with(|tracker, _| tracker.is_on_silent_node(pod)) {
            return Err(Halt::Early);
        }
        self.run_in(pod, KEEPER, command, PATIENCE)
    }

    fn run_in(
        &self,
        pod: &Value,
        container: &str,
        command: &[String],
        limit: Duration,
    ) -> Result<Exit, Halt> {
        self.reconciler.check_leading()?;
        let result = self.reconciler.session.run_in(pod, container, command, limit);
        result.map_err(|error| Halt::Trouble(format!("cannot run a command in its pod: {error}")))
    }

    fn store(&self, pod: &Value, secret: Result<Value, String>) -> Result<(), Halt> {
        Ok(self.reconciler.store_secret(&self.reconciler.session, pod, secret.map_err(Halt::Fatal)?)?)
    }

    fn store_files(&self, pod: &Value, files: &Files) -> Result<(), Halt> {
        self.store(pod, self.reconciler.scope.files_secret(pod, files))
    }

    fn store_variables(&self, pod: &Value, texts: &BTreeMap<FileKey, String>) -> Result<(), Halt> {
        self.variables(texts)?.iter().try_for_each(|(at, rendered)| {
            self.store(pod, self.reconciler.scope.variables_secret(pod, self.assignment, *at, rendered))
        })
    }

    fn store_credentials(&self, pod: &Value, texts: &BTreeMap<FileKey, String>) -> Result<(), Halt> {
        let by_name =
            self.variables(texts)?.into_iter().map(|(at, it)| (self.tasks[at].name.clone(), it)).collect();
        self.reconciler
            .scope
            .pull_secret(self.assignment, &by_name)
            .map_or(Ok(()), |it| self.store(pod, Ok(it)))
    }
}

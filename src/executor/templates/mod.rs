//! One task's rendered files: written before each start, and kept up to date while it runs.

mod rendering;
mod scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::rendering::{Failure, Rendered, Renderer, read_text};
use self::scripts::Scripts;
use super::beneath::{self, Owner};
use super::errands::Errands;
use super::layout::{self, AllocationDir};
use super::preparation::Obstacle;
use super::program::{AllocationContext, Reaper};
use crate::model::job::{Task, Template};
use crate::model::kept_secrets::KeptSecrets;
use crate::model::template_changes::{Reaction, TemplateChanges, digest};
use crate::model::{Assignment, RenderRequest, RenderedFile, Timestamp};
use crate::os::poll::Interest;

/// How often a poststop task's rendering may fail. Its allocation cannot end meanwhile.
const MOST_FAILURES_AT_THE_END: u32 = 4;

pub(super) type Variables = BTreeMap<String, String>;

/// What outlasts the runner. Templates go by their place in the task's list.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// Of the texts that were last written.
    digests: BTreeMap<usize, String>,
    /// Whether the task must restart to get them.
    outdated: bool,
    /// Those whose signal or script may not have followed yet.
    owed: BTreeSet<usize>,
    inputs: KeptSecrets,
}

/// Whether a task can wait for what its templates lack.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    Waits,
    /// Its allocation is ending, and the engine tells of no more changes.
    Ending,
    /// Its id may be another allocation's, whose values are not for it.
    Stray,
}

/// What a running task's templates ask for.
pub(super) enum Effect {
    Message(String),
    /// The signal of this name.
    Signal(String),
    Fail(String),
}

pub(super) struct Templates {
    all: Vec<Template>,
    /// The task's.
    directory: PathBuf,
    path: PathBuf,
    record: Record,
    renderer: Renderer,
    changes: TemplateChanges,
    /// The latest texts that differ from the task's, and whose they are to be.
    unwritten: BTreeMap<usize, (RenderedFile, Owner)>,
    /// Whether it has been said that the files cannot be kept up to date, and that still holds.
    has_complained: bool,
    scripts: Scripts,
}

/// Removes the rendered files of an allocation that has ended, and what is known of them.
pub(super) fn remove_files(assignment: &Assignment, dir: &AllocationDir) -> io::Result<()> {
    let mut outcome = Ok(());
    for task in &assignment.group().tasks {
        let (templates, directory) = (task.templates(), dir.task(&task.name));
        for path in templates.iter().filter_map(|it| assignment.task_path(task, &it.destination).ok()) {
            outcome = outcome.and(layout::if_present(beneath::remove(&directory, &path)).map(drop));
        }
        if !templates.is_empty() && layout::is_directory(&dir.records()) {
            outcome = outcome.and(layout::remove_tree(&dir.record("templates", &task.name)));
        }
    }
    outcome
}

impl Templates {
    /// None for a task without any. It goes on from the record, and asks at once what has changed since.
    pub(super) fn open(
        dir: &AllocationDir,
        task: &Task,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> io::Result<Option<Self>> {
        let all = task.templates();
        if all.is_empty() {
            return Ok(None);
        }
        let path = dir.record("templates", &task.name);
        let record: Record = layout::load(&path)?.unwrap_or_default();
        let mut changes = TemplateChanges::default();
        // Any restart that they ask for is on record.
        let _ = changes.rewritten(&all, &Vec::from_iter(record.owed.iter().copied()), now, random);
        let mut templates = Self {
            all,
            directory: dir.task(&task.name),
            path,
            record,
            renderer: Renderer::default(),
            changes,
            unwritten: BTreeMap::new(),
            has_complained: false,
            scripts: Scripts::open(dir, &task.name)?,
        };
        templates.refresh();
        Ok(Some(templates))
    }

    /// Something that they read may have changed.
    pub(super) fn refresh(&mut self) {
        self.renderer.ask_again();
    }

    /// The task does not run, or not for much longer: nothing that was to happen to it does.
    pub(super) fn halt(&mut self) {
        (self.renderer, self.changes, self.unwritten, self.has_complained) = Default::default();
        self.scripts.halt();
    }

    /// A task that could not start again is left to run.
    pub(super) fn is_outdated(&self) -> bool {
        self.record.outdated && !self.has_complained
    }

    /// Writes the files for a start, and gives the task's variables from them. Call `refresh` first.
    pub(super) fn prepare(
        &mut self,
        (context, task): (&AllocationContext, &Task),
        patience: Patience,
        errands: &Errands,
        now: Timestamp,
    ) -> Result<Variables, Obstacle> {
        if patience == Patience::Stray {
            return Err(Obstacle::Lasting("the templates of a stray are not rendered".into()));
        }
        self.changes = TemplateChanges::default();
        self.scripts.halt();
        let needed = Vec::from_iter((0..self.all.len()).filter(|&at| !self.stays(context, task, at)));
        let mut files = Vec::new();
        if !needed.is_empty() {
            let answer =
                self.renderer.advance((context, task), || RenderRequest::new(&task.name), errands, now);
            let answer = match answer.ok_or(Obstacle::Wait(None))? {
                // It starts with the files that it has. They are rendered again once the controller is back.
                Err(failure)
                    if failure.is_cut_off && needed.iter().all(|&at| self.has_file(context, task, at)) =>
                {
                    Ok(Rendered::default())
                }
                answer => answer,
            };
            let Rendered { rendering, owner } = answer.map_err(|failure| {
                let is_last =
                    patience == Patience::Ending && self.renderer.failures >= MOST_FAILURES_AT_THE_END;
                match failure.is_lasting || is_last {
                    true => Obstacle::Lasting(format!("cannot render its templates: {}", failure.cause)),
                    false => {
                        Obstacle::Wait(Some(format!("cannot render its templates yet: {}", failure.cause)))
                    }
                }
            })?;
            files.extend(rendering.files.into_iter().filter(|file| needed.contains(&file.template)));
            // One that has lost a value since the last start leaves the task the file that it has.
            let is_lacking = |&at: &usize| {
                files.iter().all(|file| file.template != at) && !self.has_file(context, task, at)
            };
            if needed.iter().any(is_lacking) {
                let missing = rendering.missing.join(", ");
                return Err(match patience {
                    Patience::Waits => Obstacle::Wait(Some(format!("waits for {missing}"))),
                    _ => Obstacle::Lasting(format!("its templates lack {missing}")),
                });
            }
            for file in &files {
                self.write(file, owner).map_err(|error| Obstacle::of(self.cannot_write(file), &error))?;
            }
        }
        (self.record.outdated, self.record.owed) = Default::default();
        layout::save(&self.path, &self.record)
            .map_err(|error| Obstacle::of("cannot note its files", &error))?;
        Ok(self.variables(context, task, &files))
    }

    /// Whether a template is rendered only once, and has been. Its variables are read from its file.
    fn stays(&self, context: &AllocationContext, task: &Task, at: usize) -> bool {
        let template = &self.all[at];
        let is_once = template.once && !task.restart.render_templates;
        let is_written = is_once && self.record.digests.contains_key(&at);
        is_written && (!template.env || self.read_back(context, task, template).is_some())
    }

    fn has_file(&self, context: &AllocationContext, task: &Task, at: usize) -> bool {
        self.record.digests.contains_key(&at) && self.read_back(context, task, &self.all[at]).is_some()
    }

    fn read_back(&self, context: &AllocationContext, task: &Task, template: &Template) -> Option<String> {
        read_text(&self.directory, &context.assignment.task_path(task, &template.destination).ok()?).ok()
    }

    /// What the templates with `env` give: from `fresh`, or else from their files, since no record has values.
    pub(super) fn variables(
        &self,
        context: &AllocationContext,
        task: &Task,
        fresh: &[RenderedFile],
    ) -> Variables {
        let texts = self.all.iter().enumerate().filter(|(_, it)| it.env).filter_map(|(at, template)| {
            let file = fresh.iter().find(|file| file.template == at);
            file.map(|file| file.text.clone()).or_else(|| self.read_back(context, task, template))
        });
        texts.filter_map(|text| crate::template::parse_env(&text).ok()).flatten().collect()
    }

    fn write(&mut self, file: &RenderedFile, owner: Owner) -> io::Result<()> {
        let template = &self.all[file.template];
        let given = |id: Option<i64>| {
            id.filter(|id| *id >= 0).map(u32::try_from).transpose().map_err(io::Error::other)
        };
        let owner =
            Owner { uid: given(template.uid)?.or(owner.uid), gid: given(template.gid)?.or(owner.gid) };
        beneath::write(&self.directory, &file.path, file.text.as_bytes(), file.mode, owner)?;
        self.record.digests.insert(file.template, digest(&file.text));
        self.record.inputs.note_written(file);
        Ok(())
    }

    fn cannot_write(&self, file: &RenderedFile) -> String {
        format!("cannot write {:?}", self.all[file.template].destination)
    }

    /// Does what is due for a task that runs, and says what is left to the caller, who then calls `settle`.
    pub(super) fn tend(
        &mut self,
        (context, task): (&AllocationContext, &Task),
        errands: &Errands,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> Vec<Effect> {
        let mut effects = Vec::new();
        if self.all.iter().all(|template| template.once) {
            self.renderer = Renderer::default();
        }
        let request = || RenderRequest { running: true, ..RenderRequest::new(&task.name) };
        if let Some(answer) = self.renderer.advance((context, task), request, errands, now) {
            let complaint = match answer {
                Ok(rendered) => self.compare(rendered, now),
                Err(Failure { cause, .. }) => {
                    // What was about to be written is no longer what the templates give.
                    self.compare(Rendered::default(), now);
                    Some(format!("keeps its files, since its templates cannot be rendered: {cause}"))
                }
            };
            let recovery = self.has_complained.then(|| "its templates are rendered again".into());
            self.has_complained = complaint.is_some();
            effects.extend(complaint.or(recovery).map(Effect::Message));
        }
        effects.extend(self.rewrite(now, random).map(Effect::Message));
        for reaction in self.changes.take_due(now) {
            match reaction {
                Reaction::Signal(name) => effects.push(Effect::Signal(name)),
                Reaction::Script(at) => {
                    self.scripts.add(at, self.all[at].change_script.clone().unwrap_or_default())
                }
            }
        }
        let variables = self.scripts.is_next_due().then(|| self.variables(context, task, &[]));
        if let Some(ended) = self.scripts.advance((context, task), variables.unwrap_or_default(), now) {
            effects.push(if ended.fails_task { Effect::Fail } else { Effect::Message }(ended.message));
        }
        effects
    }

    /// Notes that every signal and script has followed, if it has. A later runner repeats those in doubt.
    pub(super) fn settle(&mut self) {
        if !self.record.owed.is_empty() && !self.changes.has_planned() && self.scripts.are_done() {
            self.record.owed.clear();
            self.save();
        }
    }

    /// Notes what differs from the task's files, and says what some of them lack.
    fn compare(&mut self, Rendered { rendering, owner }: Rendered, now: Timestamp) -> Option<String> {
        let mut files = BTreeMap::from_iter(rendering.files.into_iter().map(|file| (file.template, file)));
        let followed = files.values().filter(|file| self.all.get(file.template).is_some_and(|it| !it.once));
        let (unchanged, has_new_inputs) = self.record.inputs.unchanged(followed, &self.record.digests);
        if has_new_inputs {
            self.save();
        }
        let mut lacks_one = false;
        self.unwritten.clear();
        for (at, template) in self.all.iter().enumerate().filter(|(_, template)| !template.once) {
            let Some(file) = files.remove(&at) else {
                lacks_one = true;
                self.changes.forget(at);
                continue;
            };
            if unchanged.contains(&at) {
                self.changes.forget(at);
                continue;
            }
            let (present, rendered) = (self.record.digests.get(&at).map_or("", |it| it), digest(&file.text));
            self.changes.observe((at, template), present, &rendered, now);
            if rendered != present {
                self.unwritten.insert(at, (file, owner));
            }
        }
        lacks_one.then(|| format!("keeps its files without {}", rendering.missing.join(", ")))
    }

    /// Writes the changes that have settled, and says so.
    fn rewrite(&mut self, now: Timestamp, random: &mut fastrand::Rng) -> Option<String> {
        let (mut written, mut complaint) = (Vec::new(), None);
        for at in self.changes.settled(now) {
            self.changes.forget(at);
            let Some((file, owner)) = self.unwritten.remove(&at) else { continue };
            // Those that wait for their turn must not stay behind with older secrets.
            if !file.inputs.is_empty() {
                self.unwritten.keys().for_each(|&other| self.record.inputs.forget(other));
            }
            match self.write(&file, owner) {
                Ok(()) => written.push(at),
                Err(error) => complaint = Some(format!("{}: {error}", self.cannot_write(&file))),
            }
        }
        if complaint.is_some() {
            self.has_complained = true;
            self.renderer.retry_later(now);
        }
        if written.is_empty() {
            return complaint;
        }
        let names = Vec::from_iter(written.iter().map(|&at| format!("{:?}", self.all[at].destination)));
        let mut message = format!("has a new {}", names.join(", "));
        if self.changes.rewritten(&self.all, &written, now, random) {
            self.record.outdated = true;
            self.record.owed.clear();
            self.scripts.drop_waiting();
            message.push_str(match self.has_complained {
                true => ", and restarts once all its templates can be rendered",
                false => ", and waits for its turn to restart",
            });
        } else {
            self.record.owed.extend(written);
        }
        self.save();
        complaint.or(Some(message))
    }

    /// The older record leads a later runner to act on the same change again, so going on is safe.
    fn save(&self) {
        if let Err(error) = layout::save(&self.path, &self.record) {
            crate::os::with_host_signals(|| log::warn!("cannot write {:?}: {error}", self.path));
        }
    }

    pub(super) fn kill_scripts(&mut self, reaper: &mut Reaper) {
        self.scripts.kill(reaper);
    }

    /// Whether, after `halt`, every script is gone.
    pub(super) fn are_scripts_gone(&self) -> bool {
        self.scripts.are_gone()
    }

    pub(super) fn interest(&self) -> Option<Interest<'_>> {
        self.scripts.interest()
    }

    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        [self.renderer.deadline(), self.changes.deadline(), self.scripts.deadline(now)]
            .into_iter()
            .flatten()
            .min()
    }
}

//! Following the templates of a pod that has its files.
//!
//! A change is stored in the pod's Secret, is copied by the keeper once the kubelet has brought it, and only then
//! has its signal, script or restart. The Secret says what is still owed, so each step may be done again.

use serde_json::Value;

use super::{Halt, PATIENCE, Visit};
use crate::manifests::allocation::files::secret::{self, FileKey, Files};
use crate::manifests::allocation::files::{self, KEEPER, NOT_YET};
use crate::manifests::allocation::operating::{container, helper_runs, is_done, is_running};
use crate::manifests::allocation::restart::outdate;
use crate::manifests::object::POD;
use crate::model::template_changes::{Reaction, digest};
use crate::model::text::one_line;
use crate::providers::kubernetes::client::{ApiError, Exit};

fn complaint(exit: &Exit) -> String {
    one_line(String::from_utf8_lossy(&exit.stderr).trim(), 300)
}

impl Visit<'_> {
    /// Renders again if something has changed, and compares that with what the pod is meant to have.
    pub(super) fn observe(&mut self, pod: &Value, files: &mut Files) -> Result<(), Halt> {
        if self.memory.rendered.is_none() {
            if self.memory.sources.is_empty() {
                self.read_sources(pod)?;
            }
            self.memory.rendered = Some(self.render(true)?);
        }
        let (now, mut has_new_inputs) = (self.reconciler.now(), false);
        self.memory.differing.clear();
        for (at, templates) in self.templates.iter().enumerate() {
            let own = (at, 0)..(at + 1, 0);
            let present = files.texts.range(own.clone()).map(|(key, text)| (key.1, digest(text))).collect();
            let latest = self.memory.latest.range(own).map(|(_, file)| file);
            let (unchanged, is_new) = files.inputs.entry(at).or_default().unchanged(latest, &present);
            has_new_inputs |= is_new;
            let changes = self.memory.changes.entry(at).or_default();
            for (&index, present) in &present {
                let Some(template) = templates.get(index) else { continue };
                let Some(file) = self.memory.latest.get(&(at, index)) else {
                    changes.forget(index);
                    continue;
                };
                let wanted = if unchanged.contains(&index) { present.clone() } else { digest(&file.text) };
                changes.observe((index, template), present, &wanted, now);
                self.memory.differing.extend((wanted != *present).then_some((at, index)));
            }
        }
        if has_new_inputs { self.store_files(pod, files) } else { Ok(()) }
    }

    pub(super) fn store_settled(&mut self, pod: &Value, files: &mut Files) -> Result<(), Halt> {
        let (now, before) = (self.reconciler.now(), files.version);
        for (at, changes) in &mut self.memory.changes {
            for key in changes.settled(now).into_iter().map(|index| (*at, index)) {
                let Some(file) = self.memory.latest.get(&key) else { continue };
                let inputs = files.inputs.entry(*at).or_default();
                self.memory.differing.remove(&key);
                // Those that wait for their turn must not stay behind with older secrets.
                if !file.inputs.is_empty() {
                    self.memory.differing.iter().filter(|it| it.0 == *at).for_each(|it| inputs.forget(it.1));
                }
                inputs.note_written(file);
                files.texts.insert(key, file.text.clone());
                files.owed.get_or_insert_default().insert(key);
                files.version = before + 1;
            }
        }
        if files.version != before {
            self.store_credentials(pod, &files.texts)?;
            self.store_variables(pod, &files.texts)?;
            self.store_files(pod, files)?;
        }
        Ok(())
    }

    /// Has the keeper write the `owed` files, and plans what follows.
    pub(super) fn deliver(&mut self, pod: &Value, version: u64, owed: &[FileKey]) -> Result<(), Halt> {
        let command = files::write_command(self.assignment, pod, version, owed.iter().copied());
        if helper_runs(pod, KEEPER) {
            self.patch(pod, secret::nudge(self.reconciler.unique_number()))?;
        }
        let exit = self.in_keeper(pod, &command.map_err(Halt::Fatal)?)?;
        match exit.code {
            0 => {}
            NOT_YET => return Err(Halt::Early),
            _ => return Err(Halt::Trouble(format!("cannot write a template's file: {}", complaint(&exit)))),
        }
        // A restart that was asked for meanwhile may have come too early.
        let pod = self.reconciler.own_pod(&self.reconciler.session, self.name)?.ok_or(Halt::Early)?;
        let mut random = fastrand::Rng::with_seed(self.reconciler.unique_number());
        for (at, task) in self.tasks.iter().enumerate() {
            let written = Vec::from_iter(owed.iter().filter(|key| key.0 == at).map(|key| key.1));
            let changes = self.memory.changes.entry(at).or_default();
            if changes.rewritten(&self.templates[at], &written, self.reconciler.now(), &mut random)
                && task.runs_once_at().is_none()
            {
                self.patch(&pod, outdate(&pod, task))?;
            }
        }
        self.memory.delivered = version;
        Ok(())
    }

    fn patch(&self, pod: &Value, patch: Value) -> Result<(), ApiError> {
        self.reconciler.check_leading()?;
        self.reconciler.session.patch(&POD, pod, patch).map(drop)
    }

    /// Sends the signals and runs the scripts that are due. A task that is not seen to run may just have started with
    /// the old files, so its own wait for it.
    pub(super) fn react(&mut self, pod: &Value) -> Result<(), Halt> {
        for (at, changes) in &mut self.memory.changes {
            self.memory.due.extend(changes.take_due(self.reconciler.now()).into_iter().map(|it| (*at, it)));
        }
        self.memory.due.retain(|(at, _)| !is_done(pod, self.assignment.job.job_type(), &self.tasks[*at]));
        while let Some(due) =
            self.memory.due.iter().find(|(at, _)| is_running(pod, &self.tasks[*at])).cloned()
        {
            self.note(due.0, format!("its templates changed, and {}", self.react_with(pod, due.0, &due.1)?));
            self.memory.due.remove(&due);
        }
        if self.memory.due.is_empty() { Ok(()) } else { Err(Halt::Early) }
    }

    /// Says what happened. A script's output may hold values, and is not shown.
    fn react_with(&self, pod: &Value, at: usize, reaction: &Reaction) -> Result<String, Halt> {
        let task = &self.tasks[at];
        match reaction {
            Reaction::Signal(signal) => {
                let exit = self.run_in(pod, &container(task), &files::signal_command(signal), PATIENCE)?;
                Ok(match exit.code {
                    0 | 137 => format!("it got {signal}"),
                    _ => format!("{signal} could not be sent: {}", complaint(&exit)),
                })
            }
            Reaction::Script(index) => {
                let script = self.templates[at][*index].change_script.clone().unwrap_or_default();
                let command = files::script_command(self.assignment, task, &script);
                let failure =
                    match self.run_in(pod, &container(task), &command, PATIENCE + script.timeout)?.code {
                        0 => return Ok("its change_script ran".into()),
                        137 => "its change_script timed out or was killed".into(),
                        code => format!("its change_script exited with code {code}"),
                    };
                if script.fail_on_error {
                    Err(Halt::Fatal(format!("task {:?}: {failure}", task.name)))
                } else {
                    Ok(failure)
                }
            }
        }
    }
}

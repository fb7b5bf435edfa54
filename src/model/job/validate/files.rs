//! Checks the blocks that give a task files: `template`, `artifact` and `logs`.

use std::collections::BTreeSet;

use super::{Checker, go_duration, quoted};
use crate::model::job::kept::Place;
use crate::model::job::template::with_directories;
use crate::model::job::{Artifact, ChangeMode, Group, LogPolicy, Task, Template, TemplateWait};

/// The parts of a path from the allocation's directory, or none if it leaves that.
fn in_allocation(task: &Task, written: &str) -> Option<Vec<String>> {
    let mut parts = vec![task.name.clone()];
    for part in with_directories(written).split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part.into()),
        }
    }
    (!written.contains('\0')).then_some(parts)
}

impl Checker {
    pub(super) fn files(&mut self, group: &Group, task: &Task) {
        let templates: Vec<Template> = self.block(Place::Task, &task.extra, "Templates").unwrap_or_default();
        let mut taken = BTreeSet::new();
        self.each("Templates", &templates, |checker, template| {
            let written = quoted(&template.destination);
            match in_allocation(task, &template.destination).map(|path| taken.insert(path)) {
                _ if template.destination.is_empty() => {
                    checker.fail("DestPath", "Must specify a destination for the template")
                }
                None => checker.fail(
                    "DestPath",
                    format!("The destination {written} escapes the allocation's directory"),
                ),
                Some(false) => {
                    checker.fail("DestPath", format!("Another template has the destination {written}"))
                }
                Some(true) => {}
            }
            checker.template(template);
            checker.template_change(template);
        });

        let artifacts: Vec<Artifact> = self.block(Place::Task, &task.extra, "Artifacts").unwrap_or_default();
        self.each("Artifacts", &artifacts, |checker, artifact| checker.artifact(task, artifact));

        if let Some(logs) = self.block(Place::Task, &task.extra, "LogConfig") {
            self.within("LogConfig", |checker| checker.logs(group, task, logs));
        }
    }

    fn template(&mut self, template: &Template) {
        match (template.source.is_empty(), template.data.is_empty()) {
            (true, true) => self.fail("", "A template needs data or a source"),
            (false, false) => self.fail("SourcePath", "Give a template either data or a source, not both"),
            _ => {}
        }
        if template.mode().is_none() {
            let perms = quoted(&template.perms);
            self.fail("Perms", format!("Failed to parse {perms} as octal; write a mode such as \"0644\""));
        }
        for (field, name, id) in [("Uid", "uid", template.uid), ("Gid", "gid", template.gid)] {
            if let Some(id) = id.filter(|id| !(-1..u32::MAX.into()).contains(id)) {
                self.fail(field, format!("{id} is not a {name}"));
            }
        }
    }

    fn template_change(&mut self, template: &Template) {
        if template.env && template.change_mode == ChangeMode::Signal {
            self.fail(
                "ChangeMode",
                "cannot use signals with env var templates: a task's variables change only at a restart",
            );
        }
        match (template.change_mode, &template.change_script) {
            (ChangeMode::Script, None) => {
                self.fail("ChangeMode", "change_mode \"script\" needs a change_script")
            }
            (ChangeMode::Script, Some(script)) if script.command.is_empty() => {
                self.fail("ChangeScript.Command", "change_script needs a command")
            }
            (ChangeMode::Script, _) | (_, None) => {}
            (_, Some(_)) => {
                self.fail("ChangeScript", "change_script runs only with change_mode = \"script\"")
            }
        }
        let (min, max) = (template.wait.min, template.wait.max);
        if min > max && min != TemplateWait::default().min {
            let (min, max) = (go_duration(min), go_duration(max));
            self.fail("Wait", format!("wait's min ({min}) is longer than its max ({max})"));
        }
    }

    fn artifact(&mut self, task: &Task, artifact: &Artifact) {
        let Artifact { source, destination, mode, .. } = artifact;
        if source.is_empty() {
            self.fail("GetterSource", "An artifact needs a source");
        }
        if !["", "any", "file", "dir"].contains(&mode.as_str()) && !mode.contains("${") {
            self.fail("GetterMode", format!("Invalid artifact mode {}; use any, file or dir", quoted(mode)));
        }
        if in_allocation(task, destination).is_none() {
            let written = quoted(destination);
            self.fail(
                "RelativeDest",
                format!("The destination {written} escapes the allocation's directory"),
            );
        }
    }

    fn logs(&mut self, group: &Group, task: &Task, logs: LogPolicy) {
        if logs.max_files == 0 {
            self.fail("MaxFiles", "minimum number of files is 1; got 0");
        }
        if logs.max_file_size_mib == 0 {
            self.fail("MaxFileSizeMB", "minimum file size is 1MB; got 0");
        }
        let mib = |it: LogPolicy| u64::from(it.max_files) * u64::from(it.max_file_size_mib);
        let (size, disk) = (mib(logs), group.ephemeral_disk.size_mib);
        // A small disk is no reason to refuse logs that were left at their default.
        if size > mib(LogPolicy::default()) && size >= disk.into() && !task.logs_disabled() {
            self.fail(
                "",
                format!("log storage ({size} MB) must be less than the ephemeral_disk's size ({disk} MB)"),
            );
        }
    }
}

//! Go's template language: a template and its values to text, and what it depends on.
//!
//! [`render`] looks nothing up itself. It says what it needs, and the engine runs it again with the answers.

mod env_file;
mod executor;
mod format;
mod functions;
mod inputs;
mod lexer;
mod limits;
mod literal;
mod parser;
pub(crate) mod port_map;
#[cfg(feature = "local")]
mod reach;
mod reader;
mod rounds;
mod syntax;
mod value;

use std::collections::BTreeSet;

pub(crate) use self::env_file::parse_env;
use self::functions::Context;
use self::limits::{Budget, Failure};
#[cfg(feature = "local")]
pub(crate) use self::reach::Reach;
use self::reader::Reader;
#[cfg(feature = "local")]
pub(crate) use self::rounds::check_lookups;
pub(crate) use self::rounds::render_in_rounds;
use self::syntax::Program;
use crate::model::job::template::with_directories;
use crate::model::job::{Task, Template};
use crate::model::lookup::{Answers, Lookup};
use crate::model::text::quoted;
use crate::model::{Assignment, Problem, RenderRequest, RenderedFile, Rendering, Timestamp, task_path};

/// How far rendering got with the answers that it had.
pub(crate) enum Step {
    /// It needs the answers to these too, and must then be run again.
    Ask(BTreeSet<Lookup>),
    /// It has had every answer that it needs.
    Done { rendering: Rendering },
}

/// What can be known to fail before the task is placed, such as a syntax error or an unknown function. The
/// paths are from the task.
#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) fn problems(task: &Task) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, template) in task.templates().iter().enumerate() {
        let name = quoted(&template.destination);
        let mut fail = |field: &str, rest: &str| {
            problems
                .push(Problem::new(format!("Templates[{index}].{field}"), format!("Template {name}{rest}")));
        };
        for (field, what, written) in
            [("DestPath", "destination", &template.destination), ("SourcePath", "source", &template.source)]
        {
            match task_path::clean(&with_directories(written)) {
                None => fail(field, &format!(": its {what} leads outside the task's directories")),
                Some(path) if is_directory(&path) && !written.is_empty() => {
                    fail(field, &format!(": its {what} is a directory"))
                }
                Some(_) => {}
            }
        }
        if let Err(Failure { line, cause }) = parse(template, &template.data) {
            fail("EmbeddedTmpl", &format!(", line {line}: {cause}"));
        }
        let first_line = template.data.split('\n').next().unwrap_or_default();
        let is_program =
            first_line.starts_with("#!") && template.mode().is_some_and(|mode| mode & 0o111 != 0);
        if is_program && first_line.ends_with('\r') {
            fail(
                "EmbeddedTmpl",
                ", line 1: a script with CRLF line ends cannot run; save the job file with LF",
            );
        }
    }
    problems
}

fn is_directory(path: &str) -> bool {
    ["", "local", "secrets", "../alloc"].contains(&path)
}

/// Renders all of a task's templates. An error names the template and its line, and has no value in it.
pub(crate) fn render(
    assignment: &Assignment,
    request: &RenderRequest,
    answers: &Answers,
    now: Timestamp,
) -> Result<Step, String> {
    let task = assignment.group().tasks.iter().find(|task| task.name == request.task);
    let task = task.ok_or_else(|| format!("the group has no task {:?}", request.task))?;
    let mut templates: Vec<(usize, Template)> = task.templates().into_iter().enumerate().collect();
    // The others may read what these load.
    templates.sort_by_key(|(_, template)| !template.env);

    let variables = port_map::with_port_maps(assignment).environment_over(task, request.environment.clone());
    let reader = Reader::new(assignment, answers, variables);
    let mut context = Context::new(reader, Budget::new(), now);
    let (mut files, mut paths) = (Vec::new(), BTreeSet::new());
    for (index, template) in &templates {
        let failed = |cause: &str| format!("template {:?}: {cause}", template.destination);
        let path = assignment.task_path(task, &template.destination).map_err(|cause| failed(&cause))?;
        if is_directory(&path) {
            return Err(failed("its destination is a directory"));
        }
        if !paths.insert(path.clone()) {
            return Err(failed("another template has the same destination"));
        }
        let mode = template.mode().ok_or_else(|| failed("its perms are not an octal mode"))?;
        let source = match template.source.as_str() {
            "" => &template.data,
            name => request
                .sources
                .get(name)
                .ok_or_else(|| failed(&format!("its source {name:?} was not read")))?,
        };
        if let Some(text) = text(template, source, &mut context)? {
            let inputs = context.reader.inputs.digest(source, answers);
            if template.env {
                context.reader.inputs.note_loaded(&inputs, &text);
            }
            files.push(RenderedFile { template: *index, path, text, mode, inputs });
        }
    }

    let Reader { unanswered, missing, loaded, .. } = context.reader;
    if !unanswered.is_empty() {
        return Ok(Step::Ask(unanswered));
    }
    files.sort_by_key(|file| file.template);
    Ok(Step::Done { rendering: Rendering { files, environment: loaded, missing } })
}

fn parse<'a>(template: &'a Template, source: &'a str) -> Result<Program<'a>, Failure> {
    let or = |written: &'a String, default| if written.is_empty() { default } else { written.as_str() };
    parser::parse(source, or(&template.left_delimiter, "{{"), or(&template.right_delimiter, "}}"))
}

/// None if it lacks a value.
fn text<'a>(
    template: &'a Template,
    source: &'a str,
    context: &mut Context<'a>,
) -> Result<Option<String>, String> {
    let name = &template.destination;
    let failed = |Failure { line, cause }| format!("template {name:?}, line {line}: {cause}");
    context.budget.spend(source.len()).map_err(|cause| failed(Failure::new(1, cause)))?;
    let program = parse(template, source).map_err(failed)?;
    context.begin(template, source);
    let ran = executor::run(&program, context);
    if context.reader.is_incomplete {
        context.reader.lacks_loaded |= template.env;
        return Ok(None);
    }
    let text = ran.map_err(failed)?;
    if template.env {
        let pairs = parse_env(&text).map_err(|cause| format!("template {name:?}: {cause}"))?;
        context.reader.loaded.extend(pairs);
    }
    Ok(Some(text))
}

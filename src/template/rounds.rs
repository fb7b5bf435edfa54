//! Rendering until nothing is left to ask.

use std::collections::BTreeSet;

use super::{Step, render};
use crate::model::lookup::{Answers, Lookup};
use crate::model::{Assignment, Error, RenderRequest, Rendering, Result, Timestamp};

/// A lookup that needs the answer to another takes a further round.
const MOST_ROUNDS: usize = 64;
const MOST_SECRETS: usize = 100;

fn too_many(task: &str, what: String) -> Error {
    Error::Invalid(format!("the templates of task {task:?} {what}"))
}

/// Refuses more lookups than one task's templates may make.
pub(crate) fn check_lookups<'a>(task: &str, lookups: impl Iterator<Item = &'a Lookup> + Clone) -> Result<()> {
    if lookups.clone().filter(|it| it.is_secret()).count() > MOST_SECRETS {
        Err(too_many(task, format!("read more than {MOST_SECRETS} secrets")))
    } else if lookups.count() > super::limits::MAX_LOOKUPS {
        Err(too_many(task, format!("read more than {} things", super::limits::MAX_LOOKUPS)))
    } else {
        Ok(())
    }
}

/// Renders a task's templates, and adds to `answers` what `ask` gives for all that each round found lacking.
pub(crate) fn render_in_rounds(
    assignment: &Assignment,
    request: &RenderRequest,
    answers: &mut Answers,
    now: Timestamp,
    mut ask: impl FnMut(BTreeSet<Lookup>) -> Result<Answers>,
) -> Result<Rendering> {
    for _ in 0..MOST_ROUNDS {
        let lookups = match render(assignment, request, answers, now).map_err(Error::Invalid)? {
            Step::Done { rendering } => return Ok(rendering),
            Step::Ask(lookups) => lookups,
        };
        check_lookups(&request.task, answers.keys().chain(&lookups))?;
        #[cfg(all(debug_assertions, feature = "local"))]
        if let Some(task) = assignment.group().task(&request.task) {
            let reach = super::Reach::of(assignment, task);
            assert!(
                lookups.iter().all(|it| reach.has(it)),
                "an executor would be refused one of these lookups"
            );
        }
        answers.extend(ask(lookups)?);
    }
    Err(too_many(
        &request.task,
        format!("chain more than {MOST_ROUNDS} lookups, each of which needs the one before"),
    ))
}

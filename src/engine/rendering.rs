//! Renders a task's templates in rounds, asking the store and the vault for what each round found lacking.

use super::errand::Errand;
use super::operating::task_of;
use super::request::enabled;
use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::{AllocationId, Assignment, Error, RenderRequest, Rendering, Result, SecretRequest};
use crate::ports::PortError;
use crate::readings;
use crate::template::{self, Step};

/// A lookup that needs the answer to another takes a further round.
const MOST_ROUNDS: usize = 64;
const MOST_SECRETS: usize = 100;

fn is_secret(lookup: &Lookup) -> bool {
    matches!(lookup, Lookup::Secret(..))
}

impl Errand<'_> {
    pub(super) fn render(&self, id: AllocationId, mut request: RenderRequest) -> Result<Rendering> {
        let assignment = self.assignment(id)?;
        request.task = task_of(&assignment, &request.task)?.name.clone();
        let mut answers = Answers::new();
        if request.running {
            let task = request.task.clone();
            answers = self
                .ask(move |it| Ok(enabled(&mut it.controllers.readings, "templates")?.secrets(id, &task)))?;
        }
        let rendering = self.render_with(&assignment, &request, &mut answers);
        answers.retain(|lookup, _| is_secret(lookup));
        if !answers.is_empty() {
            self.ask(move |it| {
                enabled(&mut it.controllers.readings, "templates")?.keep_secrets(
                    &it.turn,
                    id,
                    request.task,
                    answers,
                );
                Ok(())
            })?;
        }
        rendering
    }

    fn render_with(
        &self,
        assignment: &Assignment,
        request: &RenderRequest,
        answers: &mut Answers,
    ) -> Result<Rendering> {
        let (id, now) = (assignment.allocation.id, self.shared.clock.now());
        let task = task_of(assignment, &request.task)?;
        let too_many =
            |what: String| Error::Invalid(format!("the templates of task {:?} {what}", request.task));
        for _ in 0..MOST_ROUNDS {
            let lookups = match template::render(assignment, request, answers, now).map_err(Error::Invalid)? {
                Step::Done { rendering, .. } => return Ok(rendering),
                Step::Ask(lookups) => lookups,
            };
            if answers.keys().chain(&lookups).filter(|it| is_secret(it)).count() > MOST_SECRETS {
                return Err(too_many(format!("read more than {MOST_SECRETS} secrets")));
            }
            for lookup in &lookups {
                if let Lookup::Secret(path, arguments) = lookup {
                    let secret = self.secret(SecretRequest {
                        path: path.clone(),
                        arguments: arguments.clone(),
                        job: assignment.allocation.job.clone(),
                        group: assignment.allocation.group.clone(),
                        task: request.task.clone(),
                        allocation: id,
                        role: task.vault("Role").as_str().unwrap_or_default().into(),
                        policies: serde_json::from_value(task.vault("Policies").clone()).unwrap_or_default(),
                    })?;
                    answers.insert(lookup.clone(), secret);
                }
            }
            let namespace = assignment.job.namespace.clone();
            let mut found = self.ask(move |it| {
                Ok(enabled(&mut it.controllers.readings, "templates")?.look_up(
                    it.turn.store,
                    id,
                    &namespace,
                    lookups,
                ))
            })?;
            readings::keep_own_services(&mut found, assignment, request);
            answers.extend(found);
        }
        Err(too_many(format!("chain more than {MOST_ROUNDS} lookups, each of which needs the one before")))
    }

    fn secret(&self, request: SecretRequest) -> Result<Found> {
        self.call("the vault's reading of a secret", move |ports, call| {
            let Some(vault) = &ports.vault else {
                return Err(Error::Invalid("a template reads a secret, and the engine has no vault".into()));
            };
            vault.secret(call, &request).map(Found::Secret).map_err(|error| match error {
                PortError::Failed(cause) => Error::Provider(format!("the vault has failed: {cause}")),
                PortError::Rejected(cause) => Error::Invalid(format!("the vault refuses a secret: {cause}")),
            })
        })
    }
}

//! Renders a task's templates, asking the store and the vault for what each round found lacking.

use std::collections::BTreeSet;

use super::errand::Errand;
use super::operating::task_of;
use super::request::enabled;
use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::{AllocationId, Assignment, Error, RenderRequest, Rendering, Result, SecretRequest};
use crate::ports::PortError;
use crate::{readings, template};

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
        let (now, look_up) =
            (self.shared.clock.now(), |lookups| self.look_up(&assignment, &request, lookups));
        let rendering = template::render_in_rounds(&assignment, &request, &mut answers, now, look_up);
        answers.retain(|lookup, _| lookup.is_secret());
        self.keep_secrets(id, request.task, answers)?;
        rendering
    }

    pub(super) fn keep_secrets(&self, id: AllocationId, task: String, secrets: Answers) -> Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        self.ask(move |it| {
            enabled(&mut it.controllers.readings, "templates")?.keep_secrets(&it.turn, id, task, secrets);
            Ok(())
        })
    }

    /// Answers one round's lookups, and follows those of the store for the allocation.
    pub(super) fn look_up(
        &self,
        assignment: &Assignment,
        request: &RenderRequest,
        lookups: BTreeSet<Lookup>,
    ) -> Result<Answers> {
        let (id, task) = (assignment.allocation.id, task_of(assignment, &request.task)?);
        let mut answers = Answers::new();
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
        answers.extend(self.ask(move |it| {
            let readings = enabled(&mut it.controllers.readings, "templates")?;
            Ok(readings.look_up(it.turn.store, id, &namespace, lookups))
        })?);
        readings::keep_own_services(&mut answers, assignment, request);
        Ok(answers)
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

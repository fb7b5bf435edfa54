use std::collections::BTreeMap;

use super::Deployments;
use crate::engine::handle::{Mode, check_batch};
use crate::engine::request::enabled;
use crate::model::{AllocationId, Commit, Deployment, DeploymentId, Filter, Page, Result, labels};
use crate::rollout::commands;
use crate::rules;
use crate::store::Awaited;
use crate::store::Tx;

const WATCHER: &str = "deployment watcher";

impl<M: Mode> Deployments<'_, M> {
    fn write(
        &self,
        body: impl FnOnce(&mut Tx) -> Result<Commit> + Send + 'static,
    ) -> Result<M::Reply<Commit>> {
        self.0.command(move |context| {
            enabled(&mut context.controllers.watcher, WATCHER)?;
            context.commit(body)
        })
    }

    /// Gives verdicts as an operator. Any unhealthy one fails the deployment at once, unlike a
    /// [report](super::Allocations::report), which lets the allocation be rescheduled.
    pub fn set_health(
        &self,
        id: DeploymentId,
        healthy: &[AllocationId],
        unhealthy: &[AllocationId],
    ) -> Result<M::Reply<Commit>> {
        check_batch(healthy).and(check_batch(unhealthy))?;
        let (healthy, unhealthy) = (healthy.to_vec(), unhealthy.to_vec());
        self.write(move |tx| commands::set_health(tx, id, &healthy, &unhealthy))
    }

    /// Promotes every group. Each must have its canaries live and healthy. A group with steps moves
    /// one step on, unless it is another group that waits for the promotion.
    pub fn promote(&self, id: DeploymentId) -> Result<M::Reply<Commit>> {
        self.write(move |tx| commands::promote(tx, id, None))
    }

    /// Promotes every group, and skips the steps and waves that are left. Groups keep their order.
    pub fn promote_fully(&self, id: DeploymentId) -> Result<M::Reply<Commit>> {
        self.write(move |tx| commands::promote_fully(tx, id))
    }

    /// Promotes the named groups, or moves them one step on.
    pub fn promote_groups(&self, id: DeploymentId, groups: &[impl AsRef<str>]) -> Result<M::Reply<Commit>> {
        let groups: Vec<String> = groups.iter().map(|group| group.as_ref().into()).collect();
        self.write(move |tx| commands::promote(tx, id, Some(&groups)))
    }

    /// Holds the deployment: nothing more is replaced, and no progress deadline, bake or analysis runs.
    pub fn pause(&self, id: DeploymentId) -> Result<M::Reply<Commit>> {
        self.write(move |tx| commands::pause(tx, id))
    }

    /// Lets the deployment go on, with a fresh progress deadline.
    pub fn resume(&self, id: DeploymentId) -> Result<M::Reply<Commit>> {
        self.write(move |tx| commands::resume(tx, id))
    }

    /// Fails the deployment, and reverts the job if any group has `auto_revert`.
    pub fn fail(&self, id: DeploymentId) -> Result<M::Reply<Commit>> {
        self.write(move |tx| commands::fail(tx, id))
    }

    /// Replaces the deployment's labels.
    pub fn set_labels(&self, id: DeploymentId, labels: BTreeMap<String, String>) -> Result<M::Reply<Commit>> {
        labels::check(&labels)?;
        self.0.write(move |tx| {
            rules::update_deployment(tx, tx.deployment(id)?.id, |it| it.labels = labels);
            Ok(Commit::default())
        })
    }

    /// One deployment.
    pub fn get(&self, id: DeploymentId) -> Result<M::Reply<Deployment>> {
        self.0.query(move |store| Ok(store.show_deployment(store.deployment(id)?)))
    }

    /// A page of deployments.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Deployment>>> {
        self.0.query(move |store| store.list_deployments(&filter))
    }

    /// Waits until the deployment has ended or needs promotion. A callback may not wait here.
    pub fn wait(&self, id: DeploymentId) -> Result<M::Reply<Deployment>> {
        self.0.until(Some(Awaited::Deployment(id)), move |context| {
            Ok(rules::show_if_at_rest(context.store(), context.store().deployment(id)?))
        })
    }

    /// Starts the watcher from what is stored, so that overdue deadlines fire at once. Enabling it
    /// twice is harmless.
    pub fn enable_watcher(&self) -> Result<M::Reply<()>> {
        self.0.command(|context| {
            context.controllers.enable_watcher(&context.turn, context.settings);
            Ok(())
        })
    }

    /// Stops the watcher and drops its timers. Commands on deployments fail until it is enabled.
    pub fn disable_watcher(&self) -> Result<M::Reply<()>> {
        self.0.command(|context| {
            (context.controllers.watcher, context.controllers.stages) = (None, None);
            Ok(())
        })
    }

    /// How many deployments the watcher is watching.
    pub fn watched(&self) -> Result<M::Reply<usize>> {
        self.0.between_turns(|context| Ok(enabled(&mut context.controllers.watcher, WATCHER)?.watched()))
    }
}

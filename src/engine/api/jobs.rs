use std::sync::Arc;

use super::Jobs;
use crate::control::Turn;
use crate::engine::handle::{Mode, check_batch};
use crate::engine::reader::LongQuery;
use crate::engine::request::enabled;
use crate::model::{
    Commit, Deployment, Dispatch, DryRun, Filter, Index, Job, JobId, JobSummary, JobVersion, Page, Rebalance,
    RebalanceDryRun, Result,
};
use crate::rules;
use crate::scheduler::{children, dry_run, is_long_dry_run, jobs, rebalance};
use crate::store::{Awaited, Snapshot, Tx};

/// A job that has passed the checks, with its warnings.
struct Admitted {
    job: Arc<Job>,
    warnings: String,
}

impl Admitted {
    fn submit(self, tx: &mut Tx) -> Result<Commit> {
        let warnings = jobs::with_schedule_warning(self.warnings, &self.job, tx.now);
        Ok(Commit { warnings, ..jobs::submit(tx, self.job)? })
    }
}

impl<M: Mode> Jobs<'_, M> {
    /// Validates the job and has the runner check it, on this thread.
    fn admit(&self, job: Job) -> Result<Admitted> {
        job.validate()?;
        if job.source.0.as_ref().is_some_and(|it| it.len() > 1 << 20) {
            return Err(crate::model::Error::Limit("a job's source may have at most 1 MiB".into()));
        }
        let refusals = self.0.shared.with_ports(|ports| {
            let of_runner = ports.runner.iter().flat_map(|runner| runner.check(&job));
            of_runner.chain(ports.check_stages(&self.0.shared.settings, &job)).collect()
        })?;
        job.refuse(refusals)?;
        Ok(Admitted { warnings: jobs::warnings(&job), job: Arc::new(job) })
    }

    /// Stores the job as its next version and has it scheduled. An unchanged job gets an evaluation
    /// and no version. An invalid one, or one that the runner cannot honour, changes nothing. A periodic or
    /// parameterized job gets no evaluation. The commit's `warnings` name the settings that have no effect.
    pub fn submit(&self, job: Job) -> Result<M::Reply<Commit>> {
        let job = self.admit(job)?;
        self.0.write(move |tx| job.submit(tx))
    }

    /// Fails as a submission would if the job is invalid, or the runner cannot honour it. It changes nothing.
    pub fn check(&self, job: &Job) -> Result<M::Reply<()>> {
        self.admit(job.clone())?;
        self.0.query(|_| Ok(()))
    }

    /// Submits the job only if it has got no new version since `index`, and is otherwise
    /// [`Error::Stale`](crate::Error::Stale). Give the `modify_index` of the job as you read it, or the index of your
    /// own last commit; or zero if the job must not exist.
    pub fn submit_if(&self, job: Job, index: Index) -> Result<M::Reply<Commit>> {
        let job = self.admit(job)?;
        self.0.write(move |tx| {
            jobs::check_unchanged(tx, &job.job.job_id(), index).and_then(|()| job.submit(tx))
        })
    }

    /// Submits all the jobs in one write, or none.
    pub fn submit_all(&self, jobs: Vec<Job>) -> Result<M::Reply<Vec<Commit>>> {
        check_batch(&jobs)?;
        let jobs = jobs.into_iter().map(|job| self.admit(job)).collect::<Result<Vec<_>>>()?;
        self.0.command(move |context| {
            context.turn.try_write(|tx| jobs.into_iter().map(|job| job.submit(tx)).collect())
        })
    }

    /// What submitting the job would create, update in place, replace, stop and evict, and which changed
    /// fields force each replacement. It changes nothing, and needs the built-in scheduler.
    pub fn dry_run(&self, job: Job) -> Result<M::Reply<DryRun>> {
        let job = self.admit(job)?.job;
        let (copy, preemption) = (job.clone(), self.0.shared.settings.preemption);
        let on_snapshot =
            move |snapshot: Snapshot, now| dry_run(&mut snapshot.into_store(), now, copy, preemption);
        let (mut long, mut is_long) = (LongQuery::new(self.0.shared.reader.clone(), on_snapshot), None);
        self.0.long_query(move |context| {
            enabled(&mut context.controllers.scheduler, "scheduler")?;
            match *is_long.get_or_insert_with(|| is_long_dry_run(context.store(), &job)) {
                true => long.poll(context.store(), context.turn.now)?.transpose(),
                false => dry_run(context.turn.store, context.turn.now, job.clone(), preemption).map(Some),
            }
        })
    }

    /// Has the job scheduled as it is. Unlike submitting it again, this cannot undo a revert or a stop.
    pub fn evaluate(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::evaluate(tx, &job))
    }

    /// Has the job's failed allocations replaced now, whatever their reschedule policy says.
    pub fn retry(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::retry(tx, &job))
    }

    /// Moves as few of a service's allocations as restore its spread, within each group's `migrate` block and
    /// after any rollout or drain. It returns at once, and the job's `rebalance` says how it stands. Asking again
    /// begins afresh. It needs the built-in scheduler.
    pub fn rebalance(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.command(move |context| {
            enabled(&mut context.controllers.scheduler, "scheduler")?;
            rules::command(context.turn.store, context.turn.now, |tx| rebalance::ask(tx, &job))
        })
    }

    /// The moves that a rebalance would make as things stand. It changes nothing, and needs the built-in scheduler.
    pub fn dry_run_rebalance(&self, job: impl Into<JobId>) -> Result<M::Reply<RebalanceDryRun>> {
        let job = job.into();
        let copy = job.clone();
        let on_snapshot =
            move |snapshot: Snapshot, now| rebalance::dry_run(&mut snapshot.into_store(), now, &copy);
        let (mut long, mut is_long) = (LongQuery::new(self.0.shared.reader.clone(), on_snapshot), None);
        self.0.long_query(move |context| {
            enabled(&mut context.controllers.scheduler, "scheduler")?;
            match *is_long.get_or_insert_with(|| rebalance::is_long_dry_run(context.store(), &job)) {
                true => long.poll(context.store(), context.turn.now)?.transpose(),
                false => rebalance::dry_run(context.turn.store, context.turn.now, &job).map(Some),
            }
        })
    }

    /// Ends the job's rebalance, if one is running. The moves that are under way go on.
    pub fn cancel_rebalance(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| rebalance::cancel(tx, &job))
    }

    /// Waits until the job's latest rebalance has ended, and returns it. It is `NotFound` if the job never had one.
    /// A callback may not wait here.
    pub fn wait_rebalanced(&self, job: impl Into<JobId>) -> Result<M::Reply<Rebalance>> {
        let job = job.into();
        self.0.until(Some(Awaited::Job(job.clone())), move |context| {
            rebalance::show_if_ended(context.store(), &job)
        })
    }

    /// Runs a child of a parameterized job, which the commit names.
    pub fn dispatch(&self, job: impl Into<JobId>, request: Dispatch) -> Result<M::Reply<Commit>> {
        let job = job.into();
        request.check()?;
        self.0.command(move |context| {
            let Turn { store, now, random, .. } = &mut context.turn;
            rules::command(store, *now, |tx| children::dispatch(tx, &job, &request, random))
        })
    }

    /// Launches a child of a periodic job now, even beside one that runs, and names it in the commit. Two
    /// launches in one second make one child.
    pub fn launch(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| children::launch(tx, &job))
    }

    /// Stops the job's allocations and cancels its deployment. Its versions stay, and its children go on.
    pub fn stop(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::stop(tx, &job))
    }

    /// Stops the job and forgets it. A job submitted under its name afterwards inherits nothing.
    pub fn purge(&self, job: impl Into<JobId>) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::purge(tx, &job))
    }

    /// Stores the current version again with another count for one group. It is refused while a
    /// deployment is active.
    pub fn scale(&self, job: impl Into<JobId>, group: &str, count: u32) -> Result<M::Reply<Commit>> {
        let (job, group) = (job.into(), group.to_owned());
        self.0.write(move |tx| jobs::scale(tx, &job, &group, count))
    }

    /// Scales on the condition of [`submit_if`](Self::submit_if).
    pub fn scale_if(
        &self,
        job: impl Into<JobId>,
        group: &str,
        count: u32,
        index: Index,
    ) -> Result<M::Reply<Commit>> {
        let (job, group) = (job.into(), group.to_owned());
        self.0.write(move |tx| {
            jobs::check_unchanged(tx, &job, index).and_then(|()| jobs::scale(tx, &job, &group, count))
        })
    }

    /// Submits a retained version again, as a new version that is not stable yet.
    pub fn revert(&self, job: impl Into<JobId>, version: u64) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::revert(tx, &job, version))
    }

    /// Says whether a failed deployment may revert to this version.
    pub fn set_stable(&self, job: impl Into<JobId>, version: u64, stable: bool) -> Result<M::Reply<Commit>> {
        let job = job.into();
        self.0.write(move |tx| jobs::set_stable(tx, &job, version, stable))
    }

    /// Where the job stands.
    pub fn get(&self, job: impl Into<JobId>) -> Result<M::Reply<JobSummary>> {
        let job = job.into();
        self.0.query(move |store| Ok(store.show_job(store.job(&job)?)))
    }

    /// Its retained versions, newest first: the last `retained_versions` releases, and the newest stable version.
    pub fn versions(&self, job: impl Into<JobId>) -> Result<M::Reply<Vec<JobVersion>>> {
        let job = job.into();
        self.0.query(move |store| {
            Ok(store.retained_versions(store.job(&job)?.id).map(|it| store.show_version(it)).collect())
        })
    }

    /// A page of jobs.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<JobSummary>>> {
        self.0.query(move |store| store.list_jobs(&filter))
    }

    /// Waits until the job is stopped, purged or unknown, and each of its allocations has ended or is lost.
    /// Without a runner a purge forgets them at once, so stop and wait first. A callback may not wait here.
    pub fn wait_stopped(&self, job: impl Into<JobId>) -> Result<M::Reply<()>> {
        let job = job.into();
        self.0.until(Some(Awaited::JobsEnd(job.clone())), move |context| {
            Ok(context.store().has_stopped(&job).then_some(()))
        })
    }

    /// Waits until a batch or sysbatch job has ended, and returns it with its `outcome`. A callback may not
    /// wait here.
    pub fn wait_finished(&self, job: impl Into<JobId>) -> Result<M::Reply<JobSummary>> {
        let job = job.into();
        self.0.until(Some(Awaited::Job(job.clone())), move |context| {
            jobs::show_if_finished(context.store(), &job)
        })
    }

    /// Waits until the deployment of this version has ended or needs promotion, and returns it.
    /// Returns none if the version has been scheduled, or superseded, without one. A callback may
    /// not wait here.
    pub fn wait(&self, job: impl Into<JobId>, version: u64) -> Result<M::Reply<Option<Deployment>>> {
        let job = job.into();
        self.0.until(Some(Awaited::Job(job.clone())), move |context| {
            rules::rollout_of(context.store(), &job, version)
        })
    }
}

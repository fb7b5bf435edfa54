use std::collections::BTreeMap;

use super::Allocations;
use crate::engine::handle::{Mode, check_batch};
use crate::model::{
    Allocation, AllocationId, Assignment, Commit, Error, Filter, LogChunk, LogRequest, Page, RenderRequest,
    Rendering, Report, Result, labels, size,
};
use crate::rules;
use crate::scheduler::jobs;

impl<M: Mode> Allocations<'_, M> {
    /// Stores what the host's agents say about their allocations, in one write.
    pub fn report(&self, reports: Vec<Report>) -> Result<M::Reply<Commit>> {
        check_batch(&reports)?;
        reports.iter().try_for_each(Report::check_size)?;
        self.0.write(move |tx| {
            rules::apply_agent_reports(tx, &reports);
            Ok(Commit::default())
        })
    }

    /// Stops one allocation and places another under its name. It also replaces one that has failed
    /// and would not be rescheduled.
    pub fn replace(&self, id: AllocationId) -> Result<M::Reply<Commit>> {
        self.0.write(move |tx| jobs::replace_allocation(tx, id))
    }

    /// Replaces the allocation's labels. Its replacement starts with none.
    pub fn set_labels(&self, id: AllocationId, labels: BTreeMap<String, String>) -> Result<M::Reply<Commit>> {
        labels::check(&labels)?;
        self.0.write(move |tx| {
            rules::update_allocation(tx, tx.allocation(id)?.id, |it| it.detail_mut().labels = labels);
            Ok(Commit::default())
        })
    }

    /// One allocation.
    pub fn get(&self, id: AllocationId) -> Result<M::Reply<Allocation>> {
        self.0.query(move |store| Ok(store.show_allocation(store.allocation(id)?)))
    }

    /// One allocation with all that is needed to run it.
    pub fn assignment(&self, id: AllocationId) -> Result<M::Reply<Assignment>> {
        self.0.query(move |store| Ok(store.show_assignment(store.allocation(id)?)))
    }

    /// Replaces the references in `text` as for the allocation's `task`: see [`Assignment::interpolate`].
    pub fn interpolate(&self, id: AllocationId, task: &str, text: &str) -> Result<M::Reply<String>> {
        let (task, text) = (task.to_owned(), text.to_owned());
        size::check("the text", &text)?;
        self.0.query(move |store| {
            let it = store.show_assignment(store.allocation(id)?);
            let found = it.group().tasks.iter().find(|it| it.name == task);
            let found =
                found.ok_or_else(|| Error::NotFound(format!("allocation {id} has no task {task:?}")))?;
            Ok(it.interpolate(&text, &it.environment(found)))
        })
    }

    /// Renders a task's templates, from its namespace's services and variables and from the vault. A fault in a
    /// template is [`Error::Invalid`]. It needs the Cargo feature `templates`.
    pub fn render(&self, id: AllocationId, request: RenderRequest) -> Result<M::Reply<Rendering>> {
        self.0.errand("the rendering of templates", move |errand| errand.render(id, request))
    }

    /// Reads a part of a task's output, through the runner. To follow it, set `follow` and pass each chunk's cursor
    /// back until one has `ended`. A call waits for ten seconds at most, and not at all in a callback or on the
    /// manual clock.
    pub fn logs(&self, id: AllocationId, request: LogRequest) -> Result<M::Reply<LogChunk>> {
        size::check("the request", &request)?;
        self.0.errand("the reading of logs", move |errand| errand.logs(id, request))
    }

    /// Has the runner send a signal, such as `SIGHUP`, to `task`, or to every task that runs if that is empty.
    pub fn signal(&self, id: AllocationId, task: &str, signal: &str) -> Result<M::Reply<()>> {
        let (task, signal) = (task.to_owned(), signal.to_owned());
        self.0.errand("a signal", move |errand| errand.signal(id, task, &signal))
    }

    /// Has the runner restart `task` now, or every task that runs if that is empty. It answers once that has
    /// begun; the task's `restarts` rises when it is done.
    pub fn restart(&self, id: AllocationId, task: &str) -> Result<M::Reply<()>> {
        let task = task.to_owned();
        self.0.errand("a restart", move |errand| errand.restart(id, task))
    }

    /// A page of allocations.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Allocation>>> {
        self.0.query(move |store| store.list_allocations(&filter))
    }
}

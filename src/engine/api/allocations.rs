use std::collections::BTreeMap;

use super::Allocations;
use crate::engine::handle::{Mode, check_batch};
use crate::model::{
    Allocation, AllocationId, Assignment, Commit, Error, Filter, Page, Report, Result, labels, size,
};
use crate::rules;
use crate::scheduler::jobs;

impl<M: Mode> Allocations<'_, M> {
    /// Stores what the host's agents say about their allocations, in one write.
    pub fn report(&self, reports: Vec<Report>) -> Result<M::Reply<Commit>> {
        check_batch(&reports)?;
        reports.iter().try_for_each(Report::check_size)?;
        self.0.write(move |tx| {
            rules::apply_reports(tx, &reports);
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

    /// A page of allocations.
    pub fn list(&self, filter: Filter) -> Result<M::Reply<Page<Allocation>>> {
        self.0.query(move |store| store.list_allocations(&filter))
    }
}

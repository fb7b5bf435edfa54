//! Listings with filters and paging.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::{JobIndex, JobKey, Record, Store, VecSet};
use crate::model::application::Application;
use crate::model::id::Serial;
use crate::model::{
    Allocation, Deployment, Error, Evaluation, Filter, JobStatus, JobSummary, Life, Machine, Page, Result,
};

const DEFAULT_PAGE: usize = 1_000;
const LONGEST_PAGE: usize = 10_000;
/// A page ends early after this many records that did not match, so that no listing hogs the loop.
const LONGEST_SCAN: usize = 100_000;

type Rows<'a, R> = Box<dyn Iterator<Item = &'a R> + 'a>;

/// How many items a page has whose filter gives this `limit`.
pub(super) fn page_length(limit: usize) -> usize {
    if limit == 0 { DEFAULT_PAGE } else { limit.min(LONGEST_PAGE) }
}

/// Whether `value` is the wanted one, if one is wanted.
fn admits<T: PartialEq>(wanted: Option<T>, value: T) -> bool {
    wanted.is_none_or(|wanted| wanted == value)
}

impl Filter {
    /// Checks that only `fields` are set, and reads the status.
    fn read<S: FromStr<Err = Error>>(&self, kind: &str, fields: &[&str]) -> Result<Option<S>> {
        let set = [
            ("job", self.job.is_some()),
            ("namespace", self.namespace.is_some()),
            ("group", self.group.is_some()),
            ("machine", self.machine.is_some()),
            ("deployment", self.deployment.is_some()),
            ("provisioning", self.provisioning.is_some()),
            ("labels", !self.labels.is_empty()),
        ];
        if let Some((field, _)) = set.iter().find(|(field, set)| *set && !fields.contains(field)) {
            return Err(Error::Invalid(format!("{kind} cannot be filtered by {field}")));
        }
        self.status.as_deref().map(str::parse).transpose()
    }

    fn admits_labels(&self, labels: &BTreeMap<String, String>) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    fn has_prefix(&self, id: &str) -> bool {
        self.prefix.as_ref().is_none_or(|prefix| id.starts_with(prefix))
    }
}

impl Store {
    fn page<'a, R: Record + 'a, T>(
        &self,
        filter: &Filter,
        rows: impl Iterator<Item = &'a R>,
        matches: impl Fn(&R) -> bool,
        show: impl Fn(&Self, &R) -> T,
    ) -> Page<T> {
        let limit = page_length(filter.limit);
        let mut page = Page { items: Vec::new(), next: None, index: self.index };
        for (scanned, row) in rows.enumerate() {
            let matched = matches(row);
            if (matched && page.items.len() == limit) || scanned == LONGEST_SCAN {
                page.next = Some(row.id().number() - 1);
                break;
            }
            if matched {
                page.items.push(show(self, row));
            }
        }
        page
    }

    /// The rows that the filter could match: one job's, or all.
    fn rows<'a, R: Record + 'a>(
        &'a self,
        filter: &Filter,
        of_job: fn(&JobIndex) -> &VecSet<R::Id>,
    ) -> Result<Rows<'a, R>> {
        let table = R::table(self);
        let Some(job) = &filter.job else { return Ok(Box::new(table.after(filter.after))) };
        let later = of_job(self.job_index(self.job(job)?.id)).after(&R::Id::from_number(filter.after));
        Ok(Box::new(later.map(|id| &table[*id])))
    }

    fn job_matches(&self, filter: &Filter, job: JobKey) -> bool {
        let name = &self.jobs[job].name;
        admits(filter.namespace.as_ref(), &name.namespace) && filter.has_prefix(&name.id)
    }

    pub(crate) fn list_machines(&self, filter: &Filter) -> Result<Page<Machine>> {
        let status = filter.read("machines", &["group", "provisioning", "labels"])?;
        Ok(self.page(
            filter,
            self.machines.after(filter.after),
            |it| {
                let provision = it.provision.as_ref();
                admits(status, it.shown_readiness())
                    && filter.admits_labels(&it.labels)
                    && admits(
                        filter.provisioning.map(Some),
                        provision.map(|provision| provision.statuses(it).0),
                    )
                    && filter
                        .group
                        .as_ref()
                        .is_none_or(|group| provision.is_some_and(|it| it.spec.groups.contains(group)))
                    && filter.has_prefix(it.name.as_str())
                    && (!filter.active || it.is_schedulable())
            },
            Self::show_machine,
        ))
    }

    pub(crate) fn list_applications(&self, filter: &Filter) -> Result<Page<Application>> {
        let status = filter.read("applications", &[])?;
        Ok(self.page(
            filter,
            self.applications.after(filter.after),
            |it| {
                admits(status, it.shown_status().value)
                    && filter.has_prefix(&it.name)
                    && (!filter.active || it.life == Life::Alive)
            },
            Self::show_application,
        ))
    }

    pub(crate) fn list_jobs(&self, filter: &Filter) -> Result<Page<JobSummary>> {
        let status = filter.read("jobs", &["job", "namespace"])?;
        Ok(self.page(
            filter,
            self.jobs.after(filter.after),
            |it| {
                !it.purged
                    && admits(filter.job.as_ref(), &it.name)
                    && self.job_matches(filter, it.id)
                    && admits(status, it.status)
                    && (!filter.active || it.status != JobStatus::Dead)
            },
            Self::show_job,
        ))
    }

    pub(crate) fn list_deployments(&self, filter: &Filter) -> Result<Page<Deployment>> {
        let status = filter.read("deployments", &["job", "namespace", "labels"])?;
        Ok(self.page(
            filter,
            self.rows::<super::DeploymentRecord>(filter, |job| &job.deployments)?,
            |it| {
                self.job_matches(filter, it.job)
                    && admits(status, it.status)
                    && filter.admits_labels(&it.labels)
                    && (!filter.active || it.status.is_active())
            },
            Self::show_deployment,
        ))
    }

    pub(crate) fn list_evaluations(&self, filter: &Filter) -> Result<Page<Evaluation>> {
        let status = filter.read("evaluations", &["job", "namespace", "deployment"])?;
        Ok(self.page(
            filter,
            self.rows::<super::EvaluationRecord>(filter, |job| &job.evaluations)?,
            |it| {
                self.job_matches(filter, it.job)
                    && admits(filter.deployment.map(Some), it.deployment)
                    && admits(status, it.status)
                    && (!filter.active || it.status.is_open())
            },
            Self::show_evaluation,
        ))
    }

    pub(crate) fn list_allocations(&self, filter: &Filter) -> Result<Page<Allocation>> {
        let status =
            filter.read("allocations", &["job", "namespace", "group", "machine", "deployment", "labels"])?;
        Ok(self.page(
            filter,
            self.rows::<super::AllocationRecord>(filter, |job| &job.allocations)?,
            |it| {
                (!filter.active || it.is_live())
                    && admits(filter.group.as_deref(), &it.group)
                    && filter.admits_labels(&it.detail().labels)
                    && admits(filter.machine.as_ref(), &it.machine_name)
                    && admits(filter.deployment.map(Some), it.deployment)
                    && admits(status, it.status)
                    && self.job_matches(filter, it.job)
            },
            Self::show_allocation,
        ))
    }
}

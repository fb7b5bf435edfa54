//! The children of periodic and parameterized jobs, by their parent's id, which may outlast the parent.

use std::collections::{BTreeMap, BTreeSet};

use super::indexes::{moved, step, toggle_under};
use super::{JobKey, JobRecord, Store};
use crate::model::{Children, JobId, JobStatus};

#[derive(Default)]
pub(super) struct FamilyIndex {
    children: BTreeMap<JobId, Children>,
    tokens: BTreeMap<(JobId, String), BTreeSet<JobKey>>,
}

impl FamilyIndex {
    pub(super) fn move_job(&mut self, before: Option<&JobRecord>, after: Option<&JobRecord>) {
        let parent = |it: &JobRecord| it.name.parent().filter(|_| !it.purged);
        moved(
            before,
            after,
            |it| Some((parent(it)?, it.status)),
            |(parent, status), up| {
                let children = self.children.entry(parent.clone()).or_default();
                let count = match status {
                    JobStatus::Pending => &mut children.pending,
                    JobStatus::Running => &mut children.running,
                    JobStatus::Dead => &mut children.dead,
                };
                step(count, up);
                if *children == Children::default() {
                    self.children.remove(&parent);
                }
            },
        );
        moved(
            before,
            after,
            |it| Some((parent(it).filter(|_| !it.token.is_empty())?, &it.token, it.id)),
            |(parent, token, key), present| {
                toggle_under(&mut self.tokens, (parent, token.clone()), key, present)
            },
        );
    }
}

impl Store {
    pub(crate) fn children(&self, parent: &JobId) -> Children {
        self.indexes.families.children.get(parent).copied().unwrap_or_default()
    }

    /// The child that a dispatch with this idempotency token made.
    pub(crate) fn child_with_token(&self, parent: &JobId, token: &str) -> Option<JobKey> {
        self.indexes.families.tokens.get(&(parent.clone(), token.into()))?.first().copied()
    }
}

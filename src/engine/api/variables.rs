use std::collections::BTreeMap;

use super::Variables;
use crate::engine::handle::Mode;
use crate::model::{Commit, Index, NameFilter, NamePage, Result, Variable, VariableSummary};

impl<M: Mode> Variables<'_, M> {
    /// Creates a variable, or replaces all its items. The same items again change nothing. The commit's index
    /// is the variable's `modify_index`.
    pub fn set(
        &self,
        namespace: &str,
        path: &str,
        items: BTreeMap<String, String>,
    ) -> Result<M::Reply<Commit>> {
        self.set_expecting(namespace, path, items, None)
    }

    /// Like [`set`](Self::set), but it fails as [`Stale`](crate::Error::Stale) unless `index` is the variable's
    /// `modify_index`, or is zero and there is no such variable.
    pub fn set_if(
        &self,
        namespace: &str,
        path: &str,
        items: BTreeMap<String, String>,
        index: Index,
    ) -> Result<M::Reply<Commit>> {
        self.set_expecting(namespace, path, items, Some(index))
    }

    /// Removes a variable, if there is one.
    pub fn remove(&self, namespace: &str, path: &str) -> Result<M::Reply<Commit>> {
        self.remove_expecting(namespace, path, None)
    }

    /// Removes a variable on the condition of [`set_if`](Self::set_if).
    pub fn remove_if(&self, namespace: &str, path: &str, index: Index) -> Result<M::Reply<Commit>> {
        self.remove_expecting(namespace, path, Some(index))
    }

    /// One variable, with its values.
    pub fn get(&self, namespace: &str, path: &str) -> Result<M::Reply<Variable>> {
        Variable::check_name(namespace, path)?;
        let (namespace, path) = (namespace.to_owned(), path.to_owned());
        self.0.query(move |store| Ok(store.variable(&namespace, &path)?.show()))
    }

    /// A page of variables, without their items.
    pub fn list(&self, filter: NameFilter) -> Result<M::Reply<NamePage<VariableSummary>>> {
        self.0.query(move |store| Ok(store.list_variables(&filter)))
    }

    pub(crate) fn set_expecting(
        &self,
        namespace: &str,
        path: &str,
        items: BTreeMap<String, String>,
        expected: Option<Index>,
    ) -> Result<M::Reply<Commit>> {
        Variable::check_name(namespace, path)?;
        Variable::check_items(&items)?;
        let (namespace, path) = (namespace.to_owned(), path.to_owned());
        self.0.command(move |context| {
            context.commit(|tx| {
                tx.set_variable(&namespace, &path, items, expected).map(|()| Commit::default())
            })?;
            Ok(Commit {
                index: context.store().variable(&namespace, &path)?.stamps.modified,
                ..Commit::default()
            })
        })
    }

    pub(crate) fn remove_expecting(
        &self,
        namespace: &str,
        path: &str,
        expected: Option<Index>,
    ) -> Result<M::Reply<Commit>> {
        Variable::check_name(namespace, path)?;
        let (namespace, path) = (namespace.to_owned(), path.to_owned());
        self.0.write(move |tx| tx.remove_variable(&namespace, &path, expected).map(|()| Commit::default()))
    }
}

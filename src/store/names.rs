//! An index by namespace and name, and its listings.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::listing::page_length;
use crate::model::{Index, NameFilter, NamePage};

/// It keeps no empty namespace.
pub(super) struct Names<V>(BTreeMap<String, BTreeMap<String, V>>);

impl<V> Default for Names<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V> Names<V> {
    pub(super) fn get(&self, namespace: &str, name: &str) -> Option<&V> {
        self.0.get(namespace)?.get(name)
    }

    pub(super) fn get_or_default(&mut self, namespace: &str, name: &str) -> &mut V
    where
        V: Default,
    {
        self.0.entry(namespace.into()).or_default().entry(name.into()).or_default()
    }

    pub(super) fn remove(&mut self, namespace: &str, name: &str) {
        if self.0.get_mut(namespace).is_some_and(|names| names.remove(name).is_some() && names.is_empty()) {
            self.0.remove(namespace);
        }
    }

    /// All that the filter matches, whatever its limit, each with its namespace and name.
    pub(super) fn matching<'a>(
        &'a self,
        filter: &'a NameFilter,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'a V)> {
        // A namespace has no slash.
        let (last_namespace, last_name) = filter.after.split_once('/').unzip();
        let (only, prefix) = (filter.namespace.as_deref(), filter.prefix.as_str());
        let first = only.max(last_namespace).unwrap_or_default();
        let namespaces = self.0.range::<str, _>((Included(first), Unbounded));
        let namespaces =
            namespaces.take_while(move |(namespace, _)| only.is_none_or(|only| only == *namespace));
        namespaces.flat_map(move |(namespace, names)| {
            let last = last_name.filter(|last| last_namespace == Some(namespace) && *last >= prefix);
            let names = names.range::<str, _>((last.map_or(Included(prefix), Excluded), Unbounded));
            let names = names.take_while(move |(name, _)| name.starts_with(prefix));
            names.map(|(name, value)| (namespace.as_str(), name.as_str(), value))
        })
    }

    pub(super) fn page<T>(
        &self,
        filter: &NameFilter,
        index: Index,
        show: impl Fn(&str, &str, &V) -> T,
    ) -> NamePage<T> {
        let mut matching = self.matching(filter);
        let found = Vec::from_iter(matching.by_ref().take(page_length(filter.limit)));
        let next =
            matching.next().and(found.last()).map(|(namespace, name, _)| format!("{namespace}/{name}"));
        let items = found.into_iter().map(|(namespace, name, value)| show(namespace, name, value));
        NamePage { items: items.collect(), next, index }
    }
}

//! A variable's record, and the writes to it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::model::id::serial;
use crate::model::text::quoted;
use crate::model::{
    Error, EventKind, Index, NameFilter, NamePage, Removed, RemovedVariable, Result, Timestamp, Variable,
    VariableSummary,
};
use crate::store::export::{Audit, Finding};
use crate::store::indexes::Indexes;
use crate::store::names::Names;
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Stamps, Store, Tx};

const MAX_VARIABLES: usize = 100_000;
/// For the keys and values of all variables together, so that an export can always be imported.
const MAX_TOTAL_BYTES: usize = 128 << 20;

serial!(
    /// One life of a variable: one that is removed and set again gets a new key.
    pub(crate) VariableKey
);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct VariableRecord {
    pub id: VariableKey,
    pub namespace: String,
    pub path: String,
    #[serde(deserialize_with = "read_items")]
    items: Arc<BTreeMap<String, String>>,
    pub created_at: Timestamp,
    pub modified_at: Timestamp,
    pub stamps: Stamps,
}

/// Serde's own message would quote a value of the wrong type.
fn read_items<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<BTreeMap<String, String>>, D::Error> {
    serde_json::from_value(Deserialize::deserialize(from)?)
        .map_err(|_| serde::de::Error::custom("a variable's items must be an object of strings"))
}

impl fmt::Debug for VariableRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().fmt(f)
    }
}

#[derive(Default)]
pub(in crate::store) struct VariableIndex {
    keys: Names<VariableKey>,
    bytes: usize,
}

impl VariableRecord {
    pub(crate) fn summary(&self) -> VariableSummary {
        VariableSummary {
            namespace: self.namespace.clone(),
            path: self.path.clone(),
            created_at: self.created_at,
            modified_at: self.modified_at,
            create_index: self.stamps.created,
            modify_index: self.stamps.modified,
        }
    }

    pub(crate) fn show(&self) -> Variable {
        let VariableSummary { namespace, path, created_at, modified_at, create_index, modify_index } =
            self.summary();
        let items = BTreeMap::clone(&self.items);
        Variable { namespace, path, items, created_at, modified_at, create_index, modify_index }
    }
}

impl Independent for VariableRecord {}

impl Behaviour for VariableRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        let index = &mut indexes.variables;
        match (before, after) {
            (None, Some(it)) => *index.keys.get_or_default(&it.namespace, &it.path) = it.id,
            (Some(it), None) => index.keys.remove(&it.namespace, &it.path),
            _ => {}
        }
        let [old, new] = [before, after].map(|it| it.map_or(0, |it| Variable::bytes(&it.items)));
        index.bytes = index.bytes + new - old;
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let checked =
            Variable::check_name(&self.namespace, &self.path).and(Variable::check_items(&self.items));
        checked.map_err(|error| error.to_string())?;
        audit.unique("variable path", format!("{}/{}", self.namespace, self.path))
    }

    fn event(&self, _: &Store) -> Option<EventKind> {
        Some(EventKind::Variable(self.summary()))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Variable(RemovedVariable {
            namespace: self.namespace.clone(),
            path: self.path.clone(),
        }))
    }
}

fn named(namespace: &str, path: &str) -> String {
    format!("variable {} in namespace {}", quoted(path), quoted(namespace))
}

impl Store {
    pub(crate) fn find_variable(&self, namespace: &str, path: &str) -> Option<&VariableRecord> {
        Some(&self.variables[*self.indexes.variables.keys.get(namespace, path)?])
    }

    pub(crate) fn variable(&self, namespace: &str, path: &str) -> Result<&VariableRecord> {
        let unknown = || Error::NotFound(format!("unknown {}", named(namespace, path)));
        self.find_variable(namespace, path).ok_or_else(unknown)
    }

    pub(crate) fn list_variables(&self, filter: &NameFilter) -> NamePage<VariableSummary> {
        self.indexes.variables.keys.page(filter, self.index, |_, _, key| self.variables[*key].summary())
    }

    #[cfg(feature = "templates")]
    pub(in crate::store) fn variables_under(&self, namespace: &str, prefix: &str) -> Vec<VariableSummary> {
        let filter = NameFilter::namespace(namespace).prefix(prefix);
        self.indexes
            .variables
            .keys
            .matching(&filter)
            .map(|(.., key)| self.variables[*key].summary())
            .collect()
    }

    /// The variable if it exists, unless it was not last changed at `expected`, where zero means never.
    fn expect_variable(
        &self,
        namespace: &str,
        path: &str,
        expected: Option<Index>,
    ) -> Result<Option<&VariableRecord>> {
        let found = self.find_variable(namespace, path);
        let cause = match (expected, found.map_or(0, |it| it.stamps.modified)) {
            (None, _) => return Ok(found),
            (Some(expected), actual) if expected == actual => return Ok(found),
            (Some(_), 0) => "does not exist".into(),
            (Some(0), actual) => format!("exists already, with modify index {actual}"),
            (Some(expected), actual) => format!("has modify index {actual}, not {expected}"),
        };
        Err(Error::Stale(format!("the {} {cause}", named(namespace, path))))
    }
}

impl Tx<'_> {
    /// The name and the items are checked already. The same items again write nothing.
    pub(crate) fn set_variable(
        &mut self,
        namespace: &str,
        path: &str,
        items: BTreeMap<String, String>,
        expected: Option<Index>,
    ) -> Result<()> {
        let (known, now) = (self.expect_variable(namespace, path, expected)?, self.now);
        if known.is_none() && self.variables.len() >= MAX_VARIABLES {
            return Err(Error::Limit(format!("a fleet may have at most {MAX_VARIABLES} variables")));
        }
        let growth = Variable::bytes(&items).saturating_sub(known.map_or(0, |it| Variable::bytes(&it.items)));
        if growth > 0 && self.indexes.variables.bytes + growth > MAX_TOTAL_BYTES {
            let most = MAX_TOTAL_BYTES >> 20;
            return Err(Error::Limit(format!("a fleet's variables may have at most {most} MiB in all")));
        }
        let items = Arc::new(items);
        match known {
            Some(known) if known.items == items => {}
            Some(known) => {
                self.update(known.id, |it: &mut VariableRecord| (it.items, it.modified_at) = (items, now))
            }
            None => {
                let (namespace, path, stamps) = (namespace.into(), path.into(), Stamps::default());
                self.insert(|id| VariableRecord {
                    id,
                    namespace,
                    path,
                    items,
                    created_at: now,
                    modified_at: now,
                    stamps,
                });
            }
        }
        Ok(())
    }

    pub(crate) fn remove_variable(
        &mut self,
        namespace: &str,
        path: &str,
        expected: Option<Index>,
    ) -> Result<()> {
        if let Some(known) = self.expect_variable(namespace, path, expected)? {
            self.remove::<VariableRecord>(known.id);
        }
        Ok(())
    }
}

//! What templates read of the store, and which writes change it.

use super::catalog::Listed;
use super::{Change, Store, VariableRecord};
use crate::model::ServiceInstanceFilter;
use crate::model::lookup::{Found, Lookup};

impl Store {
    /// None for a secret, which is not the store's. Services are as of the last commit, so ask between turns.
    pub(crate) fn look_up(&self, namespace: &str, lookup: &Lookup) -> Option<Found> {
        Some(match lookup {
            Lookup::Service(name) => Found::Service(
                self.catalog
                    .instances(namespace, name, &ServiceInstanceFilter::all())
                    .map(Listed::show)
                    .collect(),
            ),
            Lookup::Services => Found::Services(self.catalog.summaries(namespace)),
            Lookup::Variable(path) => {
                Found::Variable(self.find_variable(namespace, path).map(VariableRecord::show))
            }
            Lookup::Variables(prefix) => Found::Variables(self.variables_under(namespace, prefix)),
            Lookup::Secret(..) => return None,
        })
    }

    /// Each service and variable that one of this turn's changes may have altered, with its namespace.
    pub(crate) fn lookups_changed_by(&self, change: &Change) -> Vec<(String, Lookup)> {
        if let Change::Variable(key, before) = change {
            let variable = before.as_deref().or(self.variables.get(*key));
            return Vec::from_iter(
                variable.map(|it| (it.namespace.clone(), Lookup::Variable(it.path.clone()))),
            );
        }
        let services = self.services_changed_by(change).into_iter();
        services.map(|(namespace, name)| (namespace, Lookup::Service(name))).collect()
    }
}

//! What hosts do to pools. Each is part of one write.

use std::sync::Arc;

use super::Pools;
use super::forecast::in_zones;
use crate::model::{Commit, Error, Life, PoolSpec, Result};
use crate::store::{PoolRecord, StartFailures, Tx};

const MAX_POOLS: usize = 1000;

impl Pools {
    /// Creates a pool or replaces its spec, which is valid in itself.
    pub(crate) fn set(&self, tx: &mut Tx, spec: PoolSpec) -> Result<Commit> {
        let name = &spec.name;
        if spec.consolidate && !self.setup.has_scheduler {
            return Err(Error::Disabled(format!(
                "pool {name:?}: consolidation needs the built-in scheduler"
            )));
        }
        let checked =
            self.setup.admission.with_fallbacks(&spec.constraints).and_then(|_| in_zones(&spec, &spec.zones));
        checked
            .and_then(|constraints| self.setup.admission.rules.validate(&constraints))
            .map_err(|error| Error::Invalid(format!("pool {name:?}: {error}")))?;
        match tx.find_pool(name).map(|pool| (pool.id, pool.life)) {
            Some((key, Life::Alive)) if *tx.pools[key].spec == spec => {}
            Some((key, Life::Alive)) => tx.update(key, |pool: &mut PoolRecord| {
                pool.generation += u32::from(!pool.spec.makes_the_same_as(&spec));
                (pool.spec, pool.samples, pool.failures) =
                    (Arc::new(spec), Vec::new(), StartFailures::default());
            }),
            Some(_) => return Err(Error::Conflict(format!("pool {name:?} is being removed"))),
            None if tx.pools.len() >= MAX_POOLS => {
                return Err(Error::Limit(format!("there may be at most {MAX_POOLS} pools")));
            }
            None => drop(tx.insert(|id| PoolRecord { id, spec: Arc::new(spec), ..PoolRecord::default() })),
        }
        Ok(Commit::default())
    }

    pub(crate) fn remove(&self, tx: &mut Tx, name: &str) -> Result<Commit> {
        tx.update(tx.pool(name)?.id, |pool: &mut PoolRecord| pool.life = Life::Dying);
        Ok(Commit::default())
    }
}

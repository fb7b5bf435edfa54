use super::Pools;
use crate::engine::handle::Mode;
use crate::engine::reader::LongQuery;
use crate::engine::request::enabled;
use crate::model::{Commit, ConsolidationDryRun, Pool, PoolSpec, Result, size};
use crate::pools::Catalog;
use crate::rules;
use crate::store::{Awaited, Snapshot, Tx};

impl<M: Mode> Pools<'_, M> {
    fn command(
        &self,
        body: impl FnOnce(&crate::pools::Pools, &mut Tx) -> Result<Commit> + Send + 'static,
    ) -> Result<M::Reply<Commit>> {
        self.0.command(move |context| {
            enabled(&mut context.controllers.provisioner, "provisioner")?.check_running()?;
            let pools = enabled(&mut context.controllers.pools, "provisioner")?;
            rules::command(context.turn.store, context.turn.now, |tx| body(pools, tx))
        })
    }

    /// Creates the pool of this name, or replaces its spec. Machines that it has stay as they were
    /// made, unless they exceed a new maximum. It needs a broker.
    ///
    /// The same spec again changes nothing. With any other, the pool forgets its failures and what
    /// machines that are gone turned out to offer.
    pub fn set(&self, spec: PoolSpec) -> Result<M::Reply<Commit>> {
        size::check("a pool's spec", &spec)?;
        spec.validate()?;
        self.command(move |pools, tx| pools.set(tx, spec))
    }

    /// Begins the removal of a pool: its machines are drained and removed, and then its record. It
    /// needs a broker.
    pub fn remove(&self, name: &str) -> Result<M::Reply<Commit>> {
        let name = name.to_string();
        self.command(move |pools, tx| pools.remove(tx, &name))
    }

    /// Waits until there is no pool of this name. A callback may not wait here.
    pub fn wait_removed(&self, name: &str) -> Result<M::Reply<()>> {
        let name = name.to_string();
        self.0.until(Some(Awaited::Pool(name.clone())), move |context| {
            Ok(context.store().find_pool(&name).is_none().then_some(()))
        })
    }

    /// What consolidating the pool would do next, whether or not that is switched on, if its machines had been
    /// calm for long enough. It changes nothing, and needs a broker and the built-in scheduler.
    pub fn dry_run_consolidation(&self, name: &str) -> Result<M::Reply<ConsolidationDryRun>> {
        let (name, reader) = (name.to_string(), self.0.shared.reader.clone());
        let mut long = None;
        self.0.long_query(move |context| {
            let (store, now) = (&*context.turn.store, context.turn.now);
            let long = match &mut long {
                Some(long) => long,
                None => {
                    enabled(&mut context.controllers.scheduler, "scheduler")?;
                    enabled(&mut context.controllers.provisioner, "provisioner")?.refresh_offerings(now);
                    let pools = enabled(&mut context.controllers.pools, "provisioner")?;
                    let catalog = pools.catalog(store, store.pool(&name)?)?;
                    if !Catalog::is_long_dry_run(store) {
                        return Ok(Some(catalog.dry_run(store)));
                    }
                    let on_snapshot = move |snapshot: Snapshot, _| catalog.dry_run(&snapshot.into_store());
                    long.insert(LongQuery::new(reader.clone(), on_snapshot))
                }
            };
            long.poll(store, now)
        })
    }

    /// One pool.
    pub fn get(&self, name: &str) -> Result<M::Reply<Pool>> {
        let name = name.to_string();
        self.0.query(move |store| Ok(store.pool(&name)?.show()))
    }

    /// Every pool, by name.
    pub fn list(&self) -> Result<M::Reply<Vec<Pool>>> {
        self.0.query(|store| {
            let mut pools: Vec<Pool> = store.pools.iter().map(|pool| pool.show()).collect();
            pools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
            Ok(pools)
        })
    }
}

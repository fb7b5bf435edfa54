//! One group's [`Ranking`] of each tier, and the counts that they share.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Fit;
use super::examined::Examined;
use super::expected::Expected;
use super::fleet::Fleet;
use super::needs::Needs;
use super::ranking::Ranking;
use super::rules::Scope;
use super::tiers::{Tier, Tiers};
use super::value_counts::ValueCounts;
use crate::store::{MachineKey, Store};

pub(super) struct Rankings {
    pub needs: Arc<Needs>,
    /// Every change before this point of the store's log of machines is taken in.
    mark: u64,
    /// For the spreads and then the distinct properties. They are made with the first ranking.
    counts: Vec<ValueCounts>,
    by_tier: Vec<Ranking>,
}

/// Whether following this many changes is quicker than ranking these machines again.
pub(super) fn is_worth_mending(changes: usize, machines: usize) -> bool {
    changes <= 16 + machines / 8
}

impl Rankings {
    pub(super) fn new(needs: Arc<Needs>) -> Self {
        Self { needs, mark: 0, counts: Vec::new(), by_tier: Vec::new() }
    }

    /// Takes in what happened since it was last used. A ranking is dropped if its tier is gone, if other
    /// requests for devices are expected, or if making it again is quicker.
    pub(super) fn catch_up(&mut self, store: &Store, tiers: &Tiers, expected: &mut Expected) {
        let changed = store.machines_changed_since(self.mark);
        let changes = changed.as_ref().map_or(usize::MAX, ExactSizeIterator::len);
        self.by_tier.retain(|it| tiers.has(it.fleet()) && is_worth_mending(changes, it.fleet().keys.len()));
        self.by_tier.retain(|it| it.appraiser.as_ref().is_none_or(|it| it.is_for(expected.audiences(store))));
        self.mark = store.machine_log_position();
        let Some(changed) = changed.filter(|_| !self.by_tier.is_empty()) else { return };
        for machine in changed {
            self.refresh(store, machine);
        }
    }

    pub(super) fn has(&self, fleet: &Arc<Fleet>) -> bool {
        self.by_tier.iter().any(|it| Arc::ptr_eq(it.fleet(), fleet))
    }

    pub(super) fn add(
        &mut self,
        store: &Store,
        examined: &mut Examined,
        tier: &mut Tier,
        expected: &mut Expected,
    ) {
        let candidates = examined.candidates.clone();
        if self.by_tier.is_empty() {
            let rules = &self.needs.filter.rules;
            let spreads = rules.spreads.iter().map(|it| (&it.attribute, Scope::Staying));
            let counted = spreads.chain(rules.properties.iter().map(|it| (&it.attribute, it.scope)));
            let counts = counted.zip(&candidates.columns).map(|((attribute, scope), column)| {
                ValueCounts::new(store, &self.needs, attribute, scope, column.numbering.clone())
            });
            self.counts = counts.collect();
        }
        let has_devices = !candidates.with_devices.is_empty();
        let appraiser = has_devices.then(|| tier.stocks.appraiser(expected.audiences(store), &tier.fleet));
        let mut ranking = Ranking::new(store, self.needs.clone(), candidates, appraiser, &mut self.counts);
        match ranking.exceptions(&self.counts).and_then(|rows| Some((examined.tree(store)?, rows))) {
            Some((tree, exceptions)) => ranking.fill_from(store, &self.counts, tree, &exceptions),
            None => {
                let stocks = if ranking.is_appraised() { tier.stocks.current(store) } else { &[] };
                ranking.fill(&self.counts, tier.usages.current(store, &tier.fleet), stocks);
            }
        }
        self.by_tier.reserve_exact(1);
        self.by_tier.push(ranking);
    }

    #[cfg(test)]
    pub(super) fn has_frontier(&self) -> bool {
        self.by_tier.iter().any(Ranking::has_frontier)
    }

    /// What is worth mending for the next placer, if anything is.
    pub(super) fn take_lasting(&mut self) -> Option<Self> {
        self.by_tier.retain(|it| !it.has_frontier());
        (!self.by_tier.is_empty()).then(|| std::mem::replace(self, Self::new(self.needs.clone())))
    }

    pub(super) fn refresh(&mut self, store: &Store, machine: MachineKey) {
        let mut moved: SmallVec<[[Option<u32>; 2]; 4]> = SmallVec::new();
        for (column, counts) in self.counts.iter_mut().enumerate() {
            let known = self.by_tier.iter().find_map(|it| it.known_value(store, machine, column));
            moved.push(counts.recount(store, &self.needs, machine, known));
        }
        for ranking in &mut self.by_tier {
            ranking.refresh(store, &self.counts, machine, &moved);
        }
    }

    pub(super) fn best(&mut self, store: &Store, avoid: &[MachineKey], salt: u64) -> Option<Fit> {
        let id = |fit: &Fit| &store.machines[fit.machine].name;
        let bests = self.by_tier.iter_mut().filter_map(|it| it.best(store, &self.counts, avoid, salt));
        let best = bests.max_by(|a, b| a.0.total_cmp(&b.0).then_with(|| id(&b.1).cmp(id(&a.1))));
        best.map(|(mean, fit)| Fit { score: Some(mean as i64), ..fit })
    }
}

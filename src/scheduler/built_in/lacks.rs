//! The blocked evaluations, filed under what they lack.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::fit::Lack;
use crate::model::Capacity;
use crate::scheduler::queue::Rank;

#[derive(Default)]
pub(super) struct Lacks {
    waiters: FxHashMap<Lack, BTreeSet<Rank>>,
    /// Those that are first in line for a lack with a [least](Lack::least) size, and for how many.
    firsts: Counts<Rank>,
    /// Those sizes: CPU, memory and disk.
    sizes: [Counts<u64>; 3],
    /// The other lacks.
    without_size: FxHashSet<Lack>,
}

type Counts<K> = BTreeMap<K, u32>;

fn count<K: Ord + Copy>(counts: &mut Counts<K>, key: K, by: i32) {
    let count = counts.entry(key).or_default();
    *count = count.strict_add_signed(by);
    if *count == 0 {
        counts.remove(&key);
    }
}

impl Lacks {
    pub(super) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(super) fn waiters(&self, lack: &Lack) -> Option<&BTreeSet<Rank>> {
        self.waiters.get(lack)
    }

    /// Changes who waits for the lack.
    pub(super) fn edit(&mut self, lack: &Lack, edit: impl FnOnce(&mut BTreeSet<Rank>)) {
        let ranks = self.waiters.entry(lack.clone()).or_default();
        let before = ranks.first().copied();
        edit(ranks);
        let after = ranks.first().copied();
        if after.is_none() {
            self.waiters.remove(lack);
        }
        for (first, by) in [(before, -1), (after, 1)] {
            match (first, lack.least()) {
                (None, _) => {}
                (Some(first), Some(least)) => {
                    count(&mut self.firsts, first, by);
                    for (sizes, size) in
                        self.sizes.iter_mut().zip([least.cpu_mhz, least.memory_mib, least.disk_mib])
                    {
                        count(sizes, size, by);
                    }
                }
                (Some(_), None) if by > 0 => drop(self.without_size.insert(lack.clone())),
                (Some(_), None) => drop(self.without_size.remove(lack)),
            }
        }
    }

    /// The next waiter that is first in line for a lack with a size.
    pub(super) fn next_first(&self, after: Option<Rank>) -> Option<Rank> {
        self.firsts.range((after.map_or(Unbounded, Excluded), Unbounded)).next().map(|(rank, _)| *rank)
    }

    /// A machine that has not this much free meets none of those.
    pub(super) fn least(&self) -> Capacity {
        let [cpu, memory, disk] =
            self.sizes.each_ref().map(|sizes| sizes.keys().next().copied().unwrap_or(0));
        Capacity::new(cpu, memory, disk)
    }

    /// Each of the other lacks, after its first waiter.
    pub(super) fn without_size(&self) -> impl Iterator<Item = (Rank, &Lack)> {
        self.without_size.iter().filter_map(|lack| Some((*self.waiters.get(lack)?.first()?, lack)))
    }
}

//! Gives out the numbers in allocations' names during one pass over a group.

use std::collections::{BTreeMap, BTreeSet, btree_set};
use std::iter::Peekable;
use std::ops::Range;

use crate::store::GroupIndex;

pub(super) struct Names<'a> {
    index: &'a GroupIndex,
    count: u32,
    /// How many holders each name has lost in this pass.
    released: BTreeMap<u32, usize>,
    /// The names that this left without a holder.
    vacated: BTreeSet<u32>,
    /// The names that had no holder when the pass began, and have not been given out: those between
    /// the holders' names, and all from `next_new` on.
    gaps: Peekable<btree_set::Iter<'a, u32>>,
    next_new: u32,
}

impl<'a> Names<'a> {
    pub(super) fn new(index: &'a GroupIndex, count: u32) -> Self {
        let (gaps, next_new) = (index.gaps().peekable(), index.name_limit());
        Self { index, count, released: BTreeMap::new(), vacated: BTreeSet::new(), gaps, next_new }
    }

    pub(super) fn holders(&self, name: u32) -> usize {
        self.index.holders_of(name).len() - self.released.get(&name).unwrap_or(&0)
    }

    /// One holder of `name` gives it up.
    pub(super) fn release(&mut self, name: u32) {
        *self.released.entry(name).or_default() += 1;
        if self.holders(name) == 0 {
            self.vacated.insert(name);
        }
    }

    /// Takes the lowest free name below the group's count.
    pub(super) fn take_free(&mut self) -> Option<u32> {
        self.take_run(1).map(|names| names.start)
    }

    /// Takes up to `wanted` of them, as runs of consecutive names.
    pub(super) fn take_runs(&mut self, mut wanted: u32) -> Vec<Range<u32>> {
        let mut runs: Vec<Range<u32>> = Vec::new();
        while let Some(run) = self.take_run(wanted) {
            wanted -= run.end - run.start;
            match runs.last_mut() {
                Some(last) if last.end == run.start => last.end = run.end,
                _ => runs.push(run),
            }
        }
        runs
    }

    fn take_run(&mut self, most: u32) -> Option<Range<u32>> {
        let inner = self.vacated.first().into_iter().chain(self.gaps.peek().copied()).min().copied();
        let run = inner.map_or(self.next_new..u32::MAX, |name| name..name + 1);
        let run = run.start..run.end.min(self.count).min(run.start.saturating_add(most));
        if run.is_empty() {
            return None;
        }
        if inner.is_none() {
            self.next_new = run.end;
        } else if !self.vacated.remove(&run.start) {
            self.gaps.next();
        }
        Some(run)
    }

    /// The name for a placement that would take `name`: that one, unless two allocations share it
    /// already. Then the lowest free one, or `fallback`.
    pub(super) fn unshared(&mut self, name: u32, fallback: u32) -> u32 {
        if self.holders(name) < 2 {
            return name;
        }
        self.release(name);
        self.take_free().unwrap_or(fallback)
    }
}

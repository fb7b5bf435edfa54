//! A table of records under ids that count upwards.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Record;
use crate::model::id::Serial;

const PAGE_ROWS: u64 = 32;

#[derive(Clone)]
struct Page<R> {
    rows: [Option<R>; PAGE_ROWS as usize],
    used: u32,
}

/// Rows live in pages of neighbouring ids, so that growth never moves a record and the memory of
/// old ones is returned. A clone shares the pages, and whoever writes to a shared one copies it.
#[derive(Clone)]
pub(crate) struct Table<R> {
    pages: FxHashMap<u64, Arc<Page<R>>>,
    /// The keys of `pages`.
    order: BTreeSet<u64>,
    len: usize,
    /// The highest id ever given.
    pub(super) serial: u64,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { pages: FxHashMap::default(), order: BTreeSet::new(), len: 0, serial: 0 }
    }
}

#[cfg(test)]
thread_local!(static TOUCHED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// How many times this thread has read or written a row of any table, or a page of groups.
#[cfg(test)]
pub(crate) fn records_touched() -> u64 {
    TOUCHED.get()
}

pub(super) fn touch() {
    #[cfg(test)]
    TOUCHED.set(TOUCHED.get() + 1);
}

fn locate(id: impl Serial) -> (u64, usize) {
    touch();
    (id.number() / PAGE_ROWS, (id.number() % PAGE_ROWS) as usize)
}

impl<R: Record> Table<R> {
    pub(crate) fn get(&self, id: R::Id) -> Option<&R> {
        let (page, row) = locate(id);
        self.pages.get(&page)?.rows[row].as_ref()
    }

    /// The indexes must not depend on what is changed.
    pub(super) fn get_mut(&mut self, id: R::Id) -> Option<&mut R> {
        let (page, row) = locate(id);
        Arc::make_mut(self.pages.get_mut(&page)?).rows[row].as_mut()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The highest id ever given.
    pub(crate) fn last_id(&self) -> R::Id {
        R::Id::from_number(self.serial)
    }

    /// Whether the id was given to a record that is gone.
    pub(crate) fn was_deleted(&self, id: R::Id) -> bool {
        (1..=self.serial).contains(&id.number()) && self.get(id).is_none()
    }

    /// Every record, by id.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &R> {
        self.after(0)
    }

    /// The records whose id is above `number`, by id.
    pub(crate) fn after(&self, number: u64) -> impl Iterator<Item = &R> {
        let pages = self.order.range(number / PAGE_ROWS..).map(|page| &self.pages[page]);
        let rows = pages.flat_map(|page| page.rows.iter().flatten()).inspect(|_| touch());
        rows.skip_while(move |row| row.id().number() <= number)
    }

    /// Takes the page of `other` that has this row, if there is one.
    pub(super) fn share_page(&mut self, other: &Self, id: R::Id) {
        let (number, _) = locate(id);
        if !self.pages.contains_key(&number)
            && let Some(page) = other.pages.get(&number)
        {
            self.len += page.used as usize;
            self.pages.insert(number, page.clone());
            self.order.insert(number);
        }
    }

    /// Stores or removes a row, and returns what it held.
    pub(super) fn set(&mut self, id: R::Id, record: Option<R>) -> Option<R> {
        let (number, row) = locate(id);
        let page = self.pages.entry(number).or_insert_with(|| {
            self.order.insert(number);
            Arc::new(Page { rows: std::array::from_fn(|_| None), used: 0 })
        });
        let page = Arc::make_mut(page);
        let added = record.is_some();
        let before = std::mem::replace(&mut page.rows[row], record);
        page.used = page.used + u32::from(added) - u32::from(before.is_some());
        self.len = self.len + usize::from(added) - usize::from(before.is_some());
        if page.used == 0 {
            self.pages.remove(&number);
            self.order.remove(&number);
        }
        before
    }
}

/// For ids that an index or another record vouches for.
impl<R: Record> std::ops::Index<R::Id> for Table<R> {
    type Output = R;

    #[track_caller]
    fn index(&self, id: R::Id) -> &R {
        match self.get(id) {
            Some(record) => record,
            None => panic!("the store has no record {id:?}"),
        }
    }
}

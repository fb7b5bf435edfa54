//! An ordered set and an ordered map, for those that mostly have one entry or grow at their end.
//!
//! A `BTreeMap` allocates room for eleven entries with its first, which for a job of one allocation is
//! most of its memory, and it searches from its root for each key that is added. These hold one entry
//! inline, and more in pages that are full when they were filled in order.

use std::borrow::Borrow;
use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::iter::{Chain, Flatten, Map};
use std::slice;

use smallvec::SmallVec;

const PAGE_ITEMS: usize = if cfg!(test) { 4 } else { 128 };

type Page<T> = SmallVec<[T; 1]>;
type Iter<'a, T> = Chain<Flatten<slice::Iter<'a, Page<T>>>, slice::Iter<'a, T>>;
/// A part of each entry.
type Parts<'a, K, V, T> = Map<Iter<'a, (K, V)>, fn(&'a (K, V)) -> T>;

/// No page is empty, unless the set is.
pub(crate) struct VecSet<T> {
    earlier: Option<Box<Earlier<T>>>,
    last: Page<T>,
}

struct Earlier<T> {
    pages: Vec<Page<T>>,
    items: usize,
}

/// A page, and a position in it.
type Place = (usize, usize);

impl<T> Default for VecSet<T> {
    fn default() -> Self {
        Self { earlier: None, last: Page::new() }
    }
}

impl<T: PartialEq> PartialEq for VecSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl<T> VecSet<T> {
    pub(crate) fn len(&self) -> usize {
        self.earlier.as_ref().map_or(0, |it| it.items) + self.last.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.last.is_empty()
    }

    pub(crate) fn iter(&self) -> Iter<'_, T> {
        self.earlier_pages().iter().flatten().chain(&self.last)
    }

    pub(crate) fn first(&self) -> Option<&T> {
        self.page(0).first()
    }

    pub(crate) fn last(&self) -> Option<&T> {
        self.last.last()
    }

    pub(crate) fn pop_first(&mut self) -> Option<T> {
        (!self.is_empty()).then(|| self.remove_at((0, 0)))
    }

    fn iter_from(&self, (page, at): Place) -> Iter<'_, T> {
        let mut items = self.earlier_pages()[page..].iter().flatten().chain(&self.last);
        items.by_ref().take(at).for_each(drop);
        items
    }

    fn earlier_pages(&self) -> &[Page<T>] {
        self.earlier.as_ref().map_or(&[], |it| &it.pages)
    }

    fn page(&self, page: usize) -> &Page<T> {
        self.earlier_pages().get(page).unwrap_or(&self.last)
    }

    fn page_mut(&mut self, page: usize) -> &mut Page<T> {
        self.earlier.as_mut().and_then(|it| it.pages.get_mut(page)).unwrap_or(&mut self.last)
    }

    /// Where the item is to which `compare` compares the others, or else where it belongs.
    fn find(&self, compare: impl Fn(&T) -> Ordering) -> Result<Place, Place> {
        let (earlier, last) = (self.earlier_pages(), self.last.as_slice());
        let page = match last.last().map(&compare) {
            None | Some(Less) => return Err((earlier.len(), last.len())),
            Some(Equal) => return Ok((earlier.len(), last.len() - 1)),
            Some(Greater) if compare(&last[0]) != Greater => earlier.len(),
            Some(Greater) => earlier.partition_point(|page| compare(&page[page.len() - 1]) == Less),
        };
        self.page(page).binary_search_by(compare).map(|at| (page, at)).map_err(|at| (page, at))
    }

    fn insert_at(&mut self, (mut page, mut at): Place, item: T) -> &mut T {
        if self.page(page).len() == PAGE_ITEMS {
            let kept = if at == PAGE_ITEMS { PAGE_ITEMS } else { PAGE_ITEMS / 2 };
            self.split(page, kept);
            if at >= kept {
                (page, at) = (page + 1, at - kept);
            }
        }
        if let Some(earlier) = self.earlier.as_mut().filter(|it| page < it.pages.len()) {
            earlier.items += 1;
        }
        let page = self.page_mut(page);
        page.insert(at, item);
        &mut page[at]
    }

    #[cold]
    fn split(&mut self, page: usize, kept: usize) {
        let mut rest = Page::with_capacity(PAGE_ITEMS);
        rest.extend(self.page_mut(page).drain(kept..));
        let earlier = self.earlier.get_or_insert_with(|| Box::new(Earlier { pages: Vec::new(), items: 0 }));
        if page < earlier.pages.len() {
            earlier.pages.insert(page + 1, rest);
        } else {
            earlier.pages.push(std::mem::replace(&mut self.last, rest));
            earlier.items += kept;
        }
    }

    fn remove_at(&mut self, (page, at): Place) -> T {
        let items = self.page_mut(page);
        let item = items.remove(at);
        if items.spilled() && 8 * items.len() < items.capacity() {
            items.shrink_to_fit();
        }
        let Some(earlier) = &mut self.earlier else { return item };
        if page < earlier.pages.len() {
            earlier.items -= 1;
            if earlier.pages[page].is_empty() {
                earlier.pages.remove(page);
            }
        } else if self.last.is_empty() {
            self.last = earlier.pages.pop().unwrap_or_default();
            earlier.items -= self.last.len();
        }
        self.earlier.take_if(|it| it.pages.is_empty());
        item
    }
}

impl<T: Ord> VecSet<T> {
    pub(crate) fn contains<Q: Ord + ?Sized>(&self, item: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.find(|it| it.borrow().cmp(item)).is_ok()
    }

    /// Says whether it is new.
    pub(crate) fn insert(&mut self, item: T) -> bool {
        self.find(|it| it.cmp(&item)).map_err(|place| _ = self.insert_at(place, item)).is_err()
    }

    /// Says whether it was there.
    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, item: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.find(|it| it.borrow().cmp(item)).map(|place| self.remove_at(place)).is_ok()
    }

    /// The items above `item`.
    pub(crate) fn after(&self, item: &T) -> Iter<'_, T> {
        self.iter_from(self.find(|it| it.cmp(item)).map_or_else(|place| place, |(page, at)| (page, at + 1)))
    }

    /// The highest item below `item`.
    pub(crate) fn before(&self, item: &T) -> Option<&T> {
        match self.find(|it| it.cmp(item)).unwrap_or_else(|place| place) {
            (page, 0) => self.page(page.checked_sub(1)?).last(),
            (page, at) => Some(&self.page(page)[at - 1]),
        }
    }
}

impl<T: Ord> Extend<T> for VecSet<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| _ = self.insert(item));
    }
}

impl<'a, T> IntoIterator for &'a VecSet<T> {
    type Item = &'a T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[derive(PartialEq)]
pub(crate) struct VecMap<K, V>(VecSet<(K, V)>);

impl<K, V> Default for VecMap<K, V> {
    fn default() -> Self {
        Self(VecSet::default())
    }
}

impl<K: Ord, V> VecMap<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> Parts<'_, K, V, (&K, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub(crate) fn keys(&self) -> Parts<'_, K, V, &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> Parts<'_, K, V, &V> {
        self.0.iter().map(|(_, value)| value)
    }

    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<Place, Place>
    where
        K: Borrow<Q>,
    {
        self.0.find(|(it, _)| it.borrow().cmp(key))
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|(page, at)| &self.0.page(page)[at].1)
    }

    pub(crate) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|(page, at)| &mut self.0.page_mut(page)[at].1)
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.find(key).is_ok()
    }

    pub(crate) fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        match self.find(&key) {
            Ok((page, at)) => &mut self.0.page_mut(page)[at].1,
            Err(place) => &mut self.0.insert_at(place, (key, new())).1,
        }
    }

    /// Returns the value that the key had.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.find(&key) {
            Ok((page, at)) => Some(std::mem::replace(&mut self.0.page_mut(page)[at].1, value)),
            Err(place) => {
                self.0.insert_at(place, (key, value));
                None
            }
        }
    }

    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|place| self.0.remove_at(place).1)
    }
}

impl<'a, K: Ord, V> IntoIterator for &'a VecMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Parts<'a, K, V, Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn a_set_answers_as_a_tree_does() {
        let (mut random, mut set, mut tree) =
            (fastrand::Rng::with_seed(1), VecSet::default(), BTreeSet::new());
        for step in 0..6000 {
            let (item, other, is_growing) = (random.u8(..60), random.u8(..61), step % 600 < 300);
            let next = tree.last().map_or(0, |last| 60.min(last + 1));
            match (is_growing, random.u8(..4)) {
                (true, 0) => assert_eq!(set.insert(next), tree.insert(next)),
                (true, 1 | 2) | (false, 0) => assert_eq!(set.insert(item), tree.insert(item)),
                (false, 1) => assert_eq!(set.pop_first(), tree.pop_first()),
                (false, 2) => assert!(tree.pop_last().is_none_or(|last| set.remove(&last))),
                _ => assert_eq!(set.remove(&item), tree.remove(&item)),
            }
            assert!(set.iter().eq(&tree) && set.iter().rev().eq(tree.iter().rev()));
            assert_eq!((set.len(), set.first(), set.last()), (tree.len(), tree.first(), tree.last()));
            assert_eq!((set.is_empty(), set.contains(&other)), (tree.is_empty(), tree.contains(&other)));
            assert!(set.after(&other).eq(tree.range(other + 1..)));
            assert_eq!(set.before(&other), tree.range(..other).next_back());
        }
    }

    #[test]
    fn a_map_answers_as_a_tree_does() {
        let (mut random, mut map, mut tree) =
            (fastrand::Rng::with_seed(1), VecMap::default(), BTreeMap::new());
        for value in 0..1000 {
            let key = random.u8(..30);
            assert_eq!(map.get(&key), tree.get(&key));
            match random.u8(..4) {
                0 => assert_eq!(map.get_or_insert_with(key, || value), tree.entry(key).or_insert(value)),
                1 => assert_eq!(map.insert(key, value), tree.insert(key, value)),
                _ => assert_eq!(map.remove(&key), tree.remove(&key)),
            }
            assert!(map.iter().eq(&tree));
        }
    }
}

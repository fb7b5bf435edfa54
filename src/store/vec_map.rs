//! An ordered map in one list, for maps that are mostly tiny or that grow at their end.
//!
//! A `BTreeMap` allocates room for eleven entries with its first, which for a job of one allocation is
//! most of its memory, and it searches from its root for each key that is added.

use std::collections::{VecDeque, vec_deque};

#[derive(PartialEq)]
pub(crate) struct VecMap<K, V>(VecDeque<(K, V)>);

/// A part of each entry.
type Iter<'a, K, V, T> = std::iter::Map<vec_deque::Iter<'a, (K, V)>, fn(&'a (K, V)) -> T>;

impl<K, V> Default for VecMap<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: Ord, V> VecMap<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> Iter<'_, K, V, (&K, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub(crate) fn keys(&self) -> Iter<'_, K, V, &K> {
        self.0.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> Iter<'_, K, V, &V> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Where the key is, or else where it belongs.
    fn find(&self, key: &K) -> Result<usize, usize> {
        match self.0.back() {
            Some((last, _)) if last >= key => self.0.binary_search_by(|(it, _)| it.cmp(key)),
            _ => Err(self.0.len()),
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.find(key).ok().map(|at| &self.0[at].1)
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.find(key).is_ok()
    }

    pub(crate) fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let at = self.find(&key).unwrap_or_else(|at| {
            self.0.reserve_exact(usize::from(self.0.is_empty()));
            self.0.insert(at, (key, new()));
            at
        });
        &mut self.0[at].1
    }

    pub(crate) fn remove(&mut self, key: &K) {
        if let Ok(at) = self.find(key) {
            self.0.remove(at);
        }
    }
}

impl<'a, K: Ord, V> IntoIterator for &'a VecMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V, Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_answers_as_a_tree_does() {
        let (mut random, mut list, mut tree) =
            (fastrand::Rng::with_seed(1), VecMap::default(), BTreeMap::new());
        for value in 0..1000 {
            let key = random.u8(..20);
            assert_eq!(list.get(&key), tree.get(&key));
            if random.bool() {
                assert_eq!(list.get_or_insert_with(key, || value), tree.entry(key).or_insert(value));
            } else {
                list.remove(&key);
                tree.remove(&key);
            }
            assert!(list.iter().eq(&tree));
        }
    }
}

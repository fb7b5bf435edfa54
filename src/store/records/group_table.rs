//! The progress of a deployment's groups, kept so that a write to one costs little of the others.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::model::GroupProgress;
use crate::store::table::touch;

const PAGE_GROUPS: usize = 16;

/// The groups that can be found without a look at the rest.
#[derive(Clone, Copy)]
pub(crate) enum Which {
    /// Its canaries' turn has come, and it is not promoted.
    InCanaryPhase,
    /// It has canaries, which do not promote it.
    PromotedByHand,
    AwaitingApproval,
    /// It waits for other groups, or has steps or waves left.
    Staged,
    /// It has not counted the healthy verdicts that success needs.
    ShortOfVerdicts,
}

impl Which {
    const ALL: [Self; 5] = [
        Self::InCanaryPhase,
        Self::PromotedByHand,
        Self::AwaitingApproval,
        Self::Staged,
        Self::ShortOfVerdicts,
    ];

    fn includes(self, group: &GroupProgress) -> bool {
        match self {
            Self::InCanaryPhase => group.is_in_canary_phase(),
            Self::PromotedByHand => group.desired_canaries > 0 && !group.auto_promote,
            Self::AwaitingApproval => group.awaits_approval(),
            Self::Staged => group.is_staged(),
            Self::ShortOfVerdicts => !group.has_enough_verdicts(),
        }
    }
}

/// Groups by name, stored as a plain list. A clone shares the pages, and a write copies one.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct GroupTable {
    /// None is empty.
    pages: SmallVec<[Page; 1]>,
}

#[derive(Debug, Clone)]
struct Page {
    groups: Arc<[GroupProgress]>,
    /// Whether it has any of each of [`Which::ALL`].
    has: [bool; Which::ALL.len()],
}

impl Page {
    fn new(groups: Arc<[GroupProgress]>) -> Self {
        Self { has: Self::kinds_among(&groups), groups }
    }

    fn kinds_among(groups: &[GroupProgress]) -> [bool; Which::ALL.len()] {
        Which::ALL.map(|which| groups.iter().any(|it| which.includes(it)))
    }

    fn edit(&mut self, edit: impl FnOnce(&mut [GroupProgress])) {
        edit(Arc::make_mut(&mut self.groups));
        self.has = Self::kinds_among(&self.groups);
    }

    fn iter(&self) -> std::slice::Iter<'_, GroupProgress> {
        touch();
        self.groups.iter()
    }
}

impl PartialEq for Page {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.groups, &other.groups) || self.groups == other.groups
    }
}

impl GroupTable {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &GroupProgress> {
        self.pages.iter().flat_map(Page::iter)
    }

    pub(crate) fn any(&self, which: Which) -> bool {
        self.pages.iter().any(|page| page.has[which as usize])
    }

    pub(crate) fn those(&self, which: Which) -> impl DoubleEndedIterator<Item = &GroupProgress> {
        let pages = self.pages.iter().filter(move |page| page.has[which as usize]);
        pages.flat_map(Page::iter).filter(move |it| which.includes(it))
    }

    /// The group's page, and its place there.
    fn find(&self, name: &str) -> Option<(usize, usize)> {
        let page = self.pages.get(1..)?.partition_point(|page| *page.groups[0].name <= *name);
        Some((page, self.pages[page].groups.binary_search_by(|it| (*it.name).cmp(name)).ok()?))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&GroupProgress> {
        self.find(name).map(|(page, place)| &self.pages[page].groups[place])
    }

    /// The groups that `other` lacks, or has otherwise. Pages that the two share cost nothing.
    pub(crate) fn differing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a GroupProgress> {
        let own = self.pages.iter().enumerate().filter(|(at, page)| other.pages.get(*at) != Some(page));
        own.flat_map(move |(at, page)| {
            let theirs = other.pages.get(at).map_or(&[][..], |page| &page.groups);
            let moved = page.iter().enumerate().filter(move |(place, it)| theirs.get(*place) != Some(it));
            moved.map(|(_, it)| it).filter(move |it| other.get(&it.name) != Some(it))
        })
    }

    /// Edits the group, if it is there. Its name must stay.
    pub(crate) fn edit(&mut self, name: &str, edit: impl FnOnce(&mut GroupProgress)) {
        if let Some((page, place)) = self.find(name) {
            self.pages[page].edit(|groups| edit(&mut groups[place]));
        }
    }

    pub(crate) fn edit_all(&mut self, mut edit: impl FnMut(&mut GroupProgress)) {
        for page in &mut self.pages {
            page.edit(|groups| {
                for group in groups {
                    edit(group);
                }
            });
        }
    }

    /// Adds the groups, each in place of any that has its name.
    pub(crate) fn put_all(&mut self, mut groups: Vec<GroupProgress>) {
        groups.extend(self.iter().cloned());
        groups.sort_by(|a, b| a.name.cmp(&b.name));
        groups.dedup_by(|later, first| later.name == first.name);
        *self = Self::paged(groups);
    }

    fn paged(groups: Vec<GroupProgress>) -> Self {
        let (pages, mut groups) = (0..groups.len().div_ceil(PAGE_GROUPS), groups.into_iter());
        Self { pages: pages.map(|_| Page::new(groups.by_ref().take(PAGE_GROUPS).collect())).collect() }
    }
}

impl Serialize for GroupTable {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for GroupTable {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Vec::deserialize(from).map(Self::paged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(number: u32) -> GroupProgress {
        GroupProgress { name: format!("g{number}"), ..GroupProgress::default() }
    }

    #[test]
    fn it_answers_as_a_plain_list_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut list) = (GroupTable::default(), Vec::<GroupProgress>::new());
        for _ in 0..500 {
            let (table_before, list_before) = (table.clone(), list.clone());
            let new = GroupProgress { desired_total: random.u32(..9) / 8, ..group(random.u32(..60)) };
            match list.binary_search_by(|it| it.name.cmp(&new.name)) {
                Ok(at) => list[at] = new.clone(),
                Err(at) => list.insert(at, new.clone()),
            }
            match table.get(&new.name).is_some() && random.bool() {
                true => table.edit(&new.name, |it| *it = new.clone()),
                false => table.put_all(vec![new]),
            }
            assert!(table.iter().eq(&list) && list.iter().all(|it| table.get(&it.name) == Some(it)));
            assert!(
                table.differing_from(&table_before).eq(list.iter().filter(|it| !list_before.contains(it)))
            );
            assert!(table.those(Which::ShortOfVerdicts).eq(list.iter().filter(|it| it.desired_total > 0)));
            assert_eq!(table.any(Which::ShortOfVerdicts), list.iter().any(|it| it.desired_total > 0));
            assert_eq!((table == table_before, table.get("g")), (list == list_before, None));
        }
        assert_eq!(serde_json::to_value(&table).unwrap(), serde_json::to_value(&list).unwrap());
    }
}

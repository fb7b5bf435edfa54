//! The subscribers, filed by what they want, so that an event costs as much as it has readers.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::event_queue::{Queue, is_implied};
use crate::model::{Event, Index, JobId, MachineId, Topic};
use crate::store::{About, Store};

/// A reader that gets this many events of a turn may well get one for each write.
const MANY_EVENTS: usize = 256;

/// By each queue's address.
type Queues = BTreeMap<usize, Arc<Queue>>;

/// Those who want one topic: all of it, or what is about one job, one machine, or both.
type Readers = ByKey<JobId, ByKey<MachineId, Queues>>;

struct ByKey<K, V> {
    any: V,
    by_key: HashMap<K, V>,
}

impl<K, V: Default> Default for ByKey<K, V> {
    fn default() -> Self {
        Self { any: V::default(), by_key: HashMap::new() }
    }
}

trait Node: Default {
    fn is_unused(&self) -> bool;
}

impl Node for Queues {
    fn is_unused(&self) -> bool {
        self.is_empty()
    }
}

impl<K, V: Node> Node for ByKey<K, V> {
    fn is_unused(&self) -> bool {
        self.any.is_unused() && self.by_key.is_empty()
    }
}

impl<K: Hash + Eq + Clone, V: Node> ByKey<K, V> {
    fn edit(&mut self, key: Option<&K>, edit: impl FnOnce(&mut V)) {
        let Some(key) = key else { return edit(&mut self.any) };
        let folder = self.by_key.entry(key.clone()).or_default();
        edit(folder);
        if folder.is_unused() {
            self.by_key.remove(key);
        }
    }

    /// The folders for an event that names `key`. One that names none is for all of them.
    fn matching(&self, key: Option<&K>) -> impl Iterator<Item = &V> {
        let all = key.is_none().then(|| self.by_key.values()).into_iter().flatten();
        [&self.any].into_iter().chain(key.and_then(|key| self.by_key.get(key))).chain(all)
    }
}

#[derive(Default)]
pub(super) struct Subscribers {
    all: Queues,
    /// Under none, those who name no topic.
    by_topic: BTreeMap<Option<Topic>, Readers>,
}

/// What one queue gets of a turn.
struct Delivery<'a> {
    queue: &'a Queue,
    room: usize,
    events: Vec<Event>,
    /// The index of the first event that it has no room for.
    missed: Option<Index>,
}

fn address(queue: &Arc<Queue>) -> usize {
    Arc::as_ptr(queue).addr()
}

impl Subscribers {
    fn edit(&mut self, queue: &Queue, edit: impl Fn(&mut Queues)) {
        edit(&mut self.all);
        let interest = &queue.interest;
        for topic in
            interest.topics.iter().copied().map(Some).chain(interest.topics.is_empty().then_some(None))
        {
            let readers = self.by_topic.entry(topic).or_default();
            readers.edit(interest.job.as_ref(), |readers| readers.edit(interest.machine.as_ref(), &edit));
            if readers.is_unused() {
                self.by_topic.remove(&topic);
            }
        }
    }

    pub(super) fn add(&mut self, queue: &Arc<Queue>) {
        self.edit(queue, |queues| drop(queues.insert(address(queue), queue.clone())));
    }

    pub(super) fn remove(&mut self, queue: &Arc<Queue>) {
        self.edit(queue, |queues| drop(queues.remove(&address(queue))));
    }

    pub(super) fn queues(&self) -> Vec<Arc<Queue>> {
        self.all.values().cloned().collect()
    }

    fn readers(&self, topic: Topic) -> impl Iterator<Item = &Readers> {
        is_implied(topic)
            .then_some(None)
            .into_iter()
            .chain([Some(topic)])
            .filter_map(|topic| self.by_topic.get(&topic))
    }

    /// Gives each queue its share of what the store has had written after `since`, and then of `notices`.
    pub(super) fn distribute(&self, store: &Store, since: Index, notices: impl Iterator<Item = Event>) {
        if self.all.is_empty() {
            return;
        }
        let mut shares = FxHashMap::default();
        let is_read = |topic| self.readers(topic).next().is_some();
        // A follower may have applied so many turns at once that the first deletions are forgotten already.
        if !store.remembers_of(since, is_read) {
            let has_missed =
                |queue: &&Arc<Queue>| !store.remembers_of(since, |topic| queue.interest.has(topic));
            self.all.values().filter(has_missed).for_each(|queue| queue.lag(since));
        }
        let writes = store.count_writes_since(since);
        for entry in store.feed_of(since, is_read) {
            if let Some(about) = entry.about(is_read) {
                self.share(&mut shares, (entry.index, writes), about, || entry.event());
            }
        }
        for notice in notices {
            let about = About { topic: Topic::Notices, job: None, machine: None };
            self.share(&mut shares, (notice.index, 0), about, || Some(notice));
        }
        for share in shares.into_values() {
            share.queue.offer(share.events, share.missed);
        }
    }

    /// Showing a record costs more than writing it, so that waits until a reader has room for it. `writes` is
    /// how many the turn has.
    fn share<'a>(
        &'a self,
        shares: &mut FxHashMap<usize, Delivery<'a>>,
        (index, writes): (Index, usize),
        about: About,
        show: impl FnOnce() -> Option<Event>,
    ) {
        let of_job = self.readers(about.topic).flat_map(|readers| readers.matching(about.job));
        let folders = of_job.flat_map(|readers| readers.matching(about.machine));
        let mut takers = SmallVec::<[usize; 4]>::new();
        for (address, queue) in folders.flatten() {
            let fresh = || Delivery { queue, room: queue.room(), events: Vec::new(), missed: None };
            let share = shares.entry(*address).or_insert_with(fresh);
            if share.events.len() == MANY_EVENTS {
                share.events.reserve(share.room.min(writes).saturating_sub(MANY_EVENTS));
            }
            if share.events.len() < share.room {
                takers.push(*address);
            } else {
                share.missed.get_or_insert(index);
            }
        }
        let Some(event) = (!takers.is_empty()).then(show).flatten() else { return };
        for (address, event) in takers.iter().zip(std::iter::repeat_n(event, takers.len())) {
            shares.entry(*address).and_modify(|share| share.events.push(event));
        }
    }
}

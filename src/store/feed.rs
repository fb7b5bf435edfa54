//! What changed since an index: the end of a turn, and the query that readers catch up with.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::schema::Key;
use super::{Change, JobKey, Store};
use crate::model::{Changes, DeploymentId, Event, EventKind, Index, JobId, MachineId, Removed, Topic};

/// A reader that misses more deletions than this starts again from nothing.
const REMEMBERED_DELETIONS: usize = 65_536;

#[derive(Default)]
pub(super) struct Feed {
    /// Writes in order. An entry is outdated once its record has a later index, or is gone.
    writes: Vec<(Index, Key)>,
    deletions: VecDeque<(Index, Deletion)>,
    /// Deletions up to this index are forgotten.
    horizon: Index,
}

/// A record that is gone, and whom that concerns.
struct Deletion {
    removed: Removed,
    topic: Topic,
    job: Option<Arc<JobId>>,
    machine: Option<MachineId>,
}

/// What subscribers choose events by.
#[derive(Clone, Copy)]
pub(crate) struct About<'a> {
    pub topic: Topic,
    pub job: Option<&'a JobId>,
    pub machine: Option<&'a MachineId>,
}

/// What a wait can be for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Awaited {
    /// The job, or one of its deployments or evaluations.
    Job(JobId),
    /// The same, or the end of one of its allocations.
    JobsEnd(JobId),
    Pool(String),
    Deployment(DeploymentId),
    Application(String),
    AnyApplication,
    /// An evaluation to lease, which any turn may bring. If one such wait finds none, neither would the rest.
    FreeEvaluation,
}

/// A write or a deletion, which may give an event.
pub(crate) struct Entry<'a> {
    pub index: Index,
    store: &'a Store,
    what: What<'a>,
}

enum What<'a> {
    Write(Key),
    Deletion(&'a Deletion),
}

impl<'a> Entry<'a> {
    /// None if its topic is not `wanted`, or a later write has outdated it. It is far cheaper than the event.
    pub(crate) fn about(&self, wanted: impl Fn(Topic) -> bool) -> Option<About<'a>> {
        let (key, store) = match self.what {
            What::Write(key) => (key, self.store),
            What::Deletion(Deletion { topic, job, machine, .. }) => {
                return wanted(*topic).then_some(About {
                    topic: *topic,
                    job: job.as_deref(),
                    machine: machine.as_ref(),
                });
            }
        };
        let topic = key.topic().filter(|topic| wanted(*topic))?;
        store.row(key).filter(|row| row.modified() == self.index)?;
        let (job, machine) = match key {
            Key::Machine(id) => (None, Some(&store.machines[id].name)),
            Key::Job(id) => (Some(id), None),
            Key::Deployment(id) => (Some(store.deployments[id].job), None),
            Key::Evaluation(id) => (Some(store.evaluations[id].job), None),
            Key::Allocation(id) => store.allocations.get(id).map(|it| (it.job, &it.machine_name)).unzip(),
            _ => (None, None),
        };
        Some(About { topic, job: job.map(|job| &store.jobs[job].name), machine })
    }

    /// The waits that it may end.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = Awaited> + use<> {
        let of_job = |topic| matches!(topic, Topic::Jobs | Topic::Deployments | Topic::Evaluations);
        let job = self.about(of_job).and_then(|about| about.job.cloned());
        let (deployment, application) = match self.what {
            What::Write(Key::Deployment(id)) => (Some(id), None),
            What::Write(Key::Application(key)) => (None, self.store.applications.get(key).map(|it| &it.name)),
            What::Deletion(Deletion { removed: Removed::Deployment(id), .. }) => (Some(*id), None),
            What::Deletion(Deletion { removed: Removed::Application(name), .. }) => (None, Some(name)),
            _ => (None, None),
        };
        let has_ended = match self.what {
            What::Write(Key::Allocation(id)) => {
                self.store.allocations.get(id).is_some_and(|it| it.status.is_terminal())
            }
            What::Deletion(_) => true,
            What::Write(_) => false,
        };
        let ended =
            self.about(|topic| has_ended && topic == Topic::Allocations).and_then(|about| about.job.cloned());
        let pool = match self.what {
            What::Deletion(Deletion { removed: Removed::Pool(name), .. }) => Some(name.clone()),
            _ => None,
        };
        let awaited = [
            ended.or(job.clone()).map(Awaited::JobsEnd),
            pool.map(Awaited::Pool),
            job.map(Awaited::Job),
            deployment.map(Awaited::Deployment),
            application.cloned().map(Awaited::Application),
            application.map(|_| Awaited::AnyApplication),
        ];
        awaited.into_iter().flatten()
    }

    /// The record's present state, unless a later write has outdated this one.
    pub(crate) fn event(&self) -> Option<Event> {
        let kind = match self.what {
            What::Write(key) => {
                self.store.row(key).filter(|row| row.modified() == self.index)?.event(self.store)?
            }
            What::Deletion(deletion) => EventKind::Removed(deletion.removed.clone()),
        };
        Some(Event { index: self.index, kind })
    }
}

impl Key {
    /// The topic of its record's events, if it has any.
    fn topic(self) -> Option<Topic> {
        Some(match self {
            Self::Fleet(_) | Self::Mark(_) | Self::Version(_) | Self::Leftover(_) => return None,
            Self::Pool(_) => Topic::Pools,
            Self::Machine(_) => Topic::Machines,
            Self::Job(_) => Topic::Jobs,
            Self::Deployment(_) => Topic::Deployments,
            Self::Allocation(_) => Topic::Allocations,
            Self::Evaluation(_) => Topic::Evaluations,
            Self::Application(_) | Self::Unit(_) | Self::Storage(_) => Topic::Applications,
        })
    }
}

impl Store {
    /// The keys of the records written in this turn, once each.
    pub(super) fn touched(&self) -> impl Iterator<Item = Key> {
        self.changes
            .iter()
            .filter(|change| change.previous_index() <= self.committed)
            .map(|change| change.key())
    }

    /// Ends a turn whose writes are durable.
    pub(crate) fn commit_turn(&mut self) {
        let mut feed = std::mem::take(&mut self.feed);
        let start = feed.writes.len();
        feed.writes.extend(self.touched().filter_map(|key| Some((self.row(key)?.modified(), key))));
        feed.writes[start..].sort_unstable();
        feed.deletions.extend(self.deletions().map(|deletion| (self.index, deletion)));
        while feed.deletions.len() > REMEMBERED_DELETIONS {
            feed.horizon = feed.deletions.pop_front().map_or(feed.horizon, |(index, _)| index);
        }
        if feed.writes.len() > 2 * self.len() + 1024 {
            feed.writes.retain(|(index, key)| self.row(*key).is_some_and(|row| row.modified() == *index));
        }
        self.feed = feed;
        self.changes.clear();
        (self.committed, self.committed_at) = (self.index, self.written_at);
    }

    /// What this turn has deleted.
    fn deletions(&self) -> impl Iterator<Item = Deletion> {
        // A record that was changed and then deleted has several changes.
        let deleted = self.changes.iter().filter(|change| self.row(change.key()).is_none());
        let deleted: BTreeMap<Key, (&Change, Removed)> =
            deleted.filter_map(|it| Some((it.key(), (it, it.removed()?)))).collect();
        // A job may have gone in the same turn as its last records.
        let mut names: BTreeMap<JobKey, Arc<JobId>> = BTreeMap::new();
        for (change, _) in deleted.values() {
            if let Change::Job(key, Some(job)) = change {
                names.insert(*key, Arc::new(job.name.clone()));
            }
        }
        let gone = deleted.into_iter().filter(|(_, (_, removed))| !self.has_successor(removed));
        gone.filter_map(move |(key, (change, removed))| {
            let (job, machine) = match change {
                Change::Machine(_, Some(it)) => (None, Some(it.name.clone())),
                Change::Job(key, _) => (Some(*key), None),
                Change::Deployment(_, Some(it)) => (Some(it.job), None),
                Change::Evaluation(_, Some(it)) => (Some(it.job), None),
                Change::Allocation(_, Some(it)) => (Some(it.job), Some(it.machine_name.clone())),
                _ => (None, None),
            };
            let name =
                |job| names.entry(job).or_insert_with(|| Arc::new(self.jobs[job].name.clone())).clone();
            Some(Deletion { removed, topic: key.topic()?, job: job.map(name), machine })
        })
    }

    /// Whether a new record has taken a deleted one's name, so that the name is not gone.
    fn has_successor(&self, removed: &Removed) -> bool {
        match removed {
            Removed::Job(id) => self.find_job(id).is_some(),
            Removed::Pool(name) => self.find_pool(name).is_some(),
            Removed::Machine(id) => self.find_machine(id).is_some(),
            Removed::Application(name) => self.find_application(name).is_some(),
            Removed::Unit(name) => self.unit(name).is_ok(),
            _ => false,
        }
    }

    /// Builds the feed of a store that was just loaded, which knows of no deletions.
    pub(super) fn start_feed(&mut self) {
        let writes = self.keys_after(None).filter_map(|key| Some((self.row(key)?.modified(), key)));
        self.feed = Feed { writes: writes.collect(), deletions: VecDeque::new(), horizon: self.index };
        self.feed.writes.sort_unstable();
    }

    /// The committed writes and deletions after `since`, in order.
    pub(crate) fn feed_since(&self, since: Index) -> impl Iterator<Item = Entry<'_>> {
        let Feed { writes, deletions, .. } = &self.feed;
        let mut writes = writes[writes.partition_point(|(index, _)| *index <= since)..].iter().peekable();
        let mut deletions =
            deletions.range(deletions.partition_point(|(index, _)| *index <= since)..).peekable();
        std::iter::from_fn(move || {
            let next_write = writes.peek().map_or(Index::MAX, |(index, _)| *index);
            let (index, what) = match deletions.next_if(|(index, _)| *index < next_write) {
                Some((index, deletion)) => (*index, What::Deletion(deletion)),
                None => writes.next().map(|(index, key)| (*index, What::Write(*key)))?,
            };
            Some(Entry { index, store: self, what })
        })
    }

    /// Whether [`Self::feed_since`] has every deletion that a reader at `since` needs.
    pub(crate) fn remembers(&self, since: Index) -> bool {
        since == 0 || (self.feed.horizon..=self.committed).contains(&since)
    }

    /// A page of about `limit` events. It never ends inside one write.
    pub(crate) fn changes_since(&self, since: Index, limit: usize) -> Changes {
        let mut events: Vec<Event> = Vec::new();
        let mut more = false;
        for event in self.feed_since(since).filter_map(|entry| entry.event()) {
            more = events.len() >= limit && events.last().is_some_and(|last| last.index != event.index);
            if more {
                break;
            }
            events.push(event);
        }
        let index = events.last().filter(|_| more).map_or(self.committed, |last| last.index);
        Changes { events, index, more, deletions_known_from: self.feed.horizon }
    }
}

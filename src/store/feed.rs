//! What changed since an index: the end of a turn, and the query that readers catch up with.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::catalog::Listed;
use super::schema::Key;
use super::{Change, JobKey, Store};
use crate::model::{
    Changes, DeploymentId, Event, EventKind, Index, JobId, MachineId, Removed, RemovedService, Topic,
};

/// A reader that misses more deletions than this starts again from nothing.
const REMEMBERED_DELETIONS: usize = 65_536;

#[derive(Default)]
pub(super) struct Feed {
    /// Writes in order. An entry is outdated once its record has a later index, or is gone.
    writes: Vec<(Index, Key)>,
    deletions: Deletions,
    /// The instances that left the catalog. They are kept apart, so that they crowd out no record's deletion.
    departures: Deletions,
}

#[derive(Default)]
struct Deletions {
    remembered: VecDeque<(Index, Deletion)>,
    /// Those up to this index are forgotten.
    horizon: Index,
}

impl Deletions {
    /// Adds those of the turn that ends at `index`, and forgets none of them: they are yet to be published.
    fn add(&mut self, index: Index, deletions: impl Iterator<Item = Deletion>) {
        self.remembered.extend(deletions.map(|deletion| (index, deletion)));
        while self.remembered.len() > REMEMBERED_DELETIONS && self.remembered[0].0 < index {
            self.horizon = self.remembered.pop_front().map_or(self.horizon, |(index, _)| index);
        }
    }

    fn since<'a>(&'a self, store: &'a Store, since: Index) -> impl Iterator<Item = Entry<'a>> {
        let later = self.remembered.range(self.remembered.partition_point(|(index, _)| *index <= since)..);
        later.map(move |(index, deletion)| Entry { index: *index, store, what: What::Deletion(deletion) })
    }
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
    Instance(&'a Listed),
}

/// Both in the order of their indexes. At the same index, those of `first` come first.
fn merged<'a>(
    first: impl Iterator<Item = Entry<'a>>,
    second: impl Iterator<Item = Entry<'a>>,
) -> impl Iterator<Item = Entry<'a>> {
    let (mut first, mut second) = (first.peekable(), second.peekable());
    std::iter::from_fn(move || {
        let next = first.peek().map_or(Index::MAX, |entry| entry.index);
        second.next_if(|entry| entry.index < next).or_else(|| first.next())
    })
}

impl<'a> Entry<'a> {
    /// None if its topic is not `wanted`, or a later write has outdated it. It is far cheaper than the event.
    pub(crate) fn about(&self, wanted: impl Fn(Topic) -> bool) -> Option<About<'a>> {
        let (key, store) = match self.what {
            What::Write(key) => (key, self.store),
            What::Instance(listed) => return wanted(Topic::Services).then(|| listed.about()),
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
        Some(About { topic, job: job.map(|job| &*store.jobs[job].name), machine })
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
            What::Write(_) | What::Instance(_) => false,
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
            What::Instance(listed) => EventKind::Service(listed.show()),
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
            Self::Variable(_) => Topic::Variables,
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
        feed.deletions.add(self.index, self.deletions());
        let departures = self.update_catalog().into_iter().map(|it| Deletion {
            removed: Removed::Service(RemovedService {
                id: it.id,
                namespace: it.job.namespace.clone(),
                name: it.name,
                allocation: it.allocation,
            }),
            topic: Topic::Services,
            job: Some(Arc::new(it.job)),
            machine: Some(it.machine),
        });
        feed.departures.add(self.index, departures);
        if feed.writes.len() > 2 * self.len() + 1024 {
            feed.writes.retain(|(index, key)| self.row(*key).is_some_and(|row| row.modified() == *index));
        }
        self.feed = feed;
        self.changes.clear();
        self.stored = None;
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
                names.insert(*key, job.name.clone());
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
            let name = |job| names.get(&job).unwrap_or_else(|| &self.jobs[job].name).clone();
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
            Removed::Variable(it) => self.find_variable(&it.namespace, &it.path).is_some(),
            _ => false,
        }
    }

    /// Builds the feed and the catalog of a store that was just loaded, which knows of no deletions.
    pub(super) fn start_feed(&mut self) {
        let writes = self.keys_after(None).filter_map(|key| Some((self.row(key)?.modified(), key)));
        let none = || Deletions { remembered: VecDeque::new(), horizon: self.index };
        self.feed = Feed { writes: writes.collect(), deletions: none(), departures: none() };
        self.feed.writes.sort_unstable();
        self.build_catalog();
    }

    pub(crate) fn count_writes_since(&self, since: Index) -> usize {
        self.feed.writes.len() - self.feed.writes.partition_point(|(index, _)| *index <= since)
    }

    /// The committed writes and deletions of records after `since`, in order.
    pub(crate) fn feed_since(&self, since: Index) -> impl Iterator<Item = Entry<'_>> {
        let writes = &self.feed.writes[self.feed.writes.len() - self.count_writes_since(since)..];
        let writes = writes.iter().map(|&(index, key)| Entry { index, store: self, what: What::Write(key) });
        merged(writes, self.feed.deletions.since(self, since))
    }

    /// The same, with the catalog's changes if their topic is `wanted`.
    pub(crate) fn feed_of(
        &self,
        since: Index,
        wanted: impl Fn(Topic) -> bool,
    ) -> impl Iterator<Item = Entry<'_>> {
        let from = if wanted(Topic::Services) { since } else { Index::MAX };
        let instances = self.catalog.changed_since(from);
        let instances = instances.map(|(index, it)| Entry { index, store: self, what: What::Instance(it) });
        merged(self.feed_since(since), merged(instances, self.feed.departures.since(self, from)))
    }

    fn horizon(&self, wanted: impl Fn(Topic) -> bool) -> Index {
        self.feed.deletions.horizon.max(if wanted(Topic::Services) {
            self.feed.departures.horizon
        } else {
            0
        })
    }

    /// Whether [`Self::feed_since`] has every deletion that a reader at `since` needs.
    pub(crate) fn remembers(&self, since: Index) -> bool {
        self.remembers_of(since, |topic| topic != Topic::Services)
    }

    /// The same of [`Self::feed_of`].
    pub(crate) fn remembers_of(&self, since: Index, wanted: impl Fn(Topic) -> bool) -> bool {
        since == 0 || (self.horizon(wanted)..=self.committed).contains(&since)
    }

    /// A page of about `limit` events. It never ends inside one write.
    pub(crate) fn changes_since(&self, since: Index, limit: usize) -> Changes {
        let mut events: Vec<Event> = Vec::new();
        let mut more = false;
        for event in self.feed_of(since, |_| true).filter_map(|entry| entry.event()) {
            more = events.len() >= limit && events.last().is_some_and(|last| last.index != event.index);
            if more {
                break;
            }
            events.push(event);
        }
        let index = events.last().filter(|_| more).map_or(self.committed, |last| last.index);
        Changes { events, index, more, deletions_known_from: self.horizon(|_| true) }
    }
}

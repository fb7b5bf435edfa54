//! The allocations that an executor holds: from when it hears of one until the engine has stored its end.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::folder::{ALLOCATIONS, Folder, JOBS};
use super::outbox::{Outbox, merged};
use crate::executor::Runtime;
use crate::executor::layout::AllocationDir;
use crate::executor::wire::{Key, Placed, Stop, Work};
use crate::model::lookup::Answers;
use crate::model::{Assignment, ClientStatus, Job, MachineId, Profile, Report, Timestamp};

/// What died while no executor ran may have been replaced since. It waits this long for the engine to say so.
const REVIVAL_DELAY: Duration = Duration::from_secs(5);
const MOST_UNLISTED: usize = 4096;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aim {
    #[default]
    Run,
    /// The engine has stopped it, for this reason.
    Stop(String),
    /// The executor has, for this reason. It is reported lost, since the engine still wants its work done.
    GiveUp(String),
    /// It cannot run here, for this reason.
    Fail(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Held {
    /// None for one that it only knows by a stop, or by its directory. Such a one is not stored.
    placed: Option<Placed>,
    aim: Aim,
    /// It has yet to be started for the first time.
    is_new: bool,
    /// Its state, once that has its end.
    last_report: Option<Report>,
    /// What its reports add up to.
    #[serde(skip)]
    state: Option<Report>,
    /// When the runtime is next called for it.
    #[serde(skip)]
    due: Option<Instant>,
    /// Whether the runtime has been called for it.
    #[serde(skip)]
    was_called: bool,
    /// The engine's last work did not name it.
    #[serde(skip)]
    is_unlisted: bool,
    /// The secrets that each task started with.
    #[serde(skip)]
    secrets: BTreeMap<String, Answers>,
}

impl Held {
    fn should_run(&self) -> bool {
        self.aim == Aim::Run && self.last_report.is_none()
    }
}

/// A call to the runtime.
pub(super) enum Duty {
    Start {
        assignment: Assignment,
        is_first: bool,
    },
    Stop(Assignment),
    /// Only says that it starts once this one has ended.
    Wait(Key),
    /// Stops whatever its directory has, if it has one.
    StopUnknown,
}

pub(super) struct Holdings {
    pub(super) folder: Folder,
    pub(super) profile: Arc<Profile>,
    pub(super) outbox: Outbox,
    held: BTreeMap<Key, Held>,
    /// By digest. Each has a group.
    jobs: BTreeMap<String, Arc<Job>>,
    /// The engine was last heard this long before that moment.
    contact: (Instant, Duration),
    is_leaving: bool,
}

fn name(key: Key) -> String {
    AllocationDir::name_of(key.id, key.created_at)
}

fn wall_time() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Holdings {
    pub(super) fn open(
        folder: Folder,
        (machine, profile): (&MachineId, Arc<Profile>),
        runtime: &Runtime,
        now: Instant,
    ) -> io::Result<Self> {
        let contact = (now, folder.contact()?.map(|then| wall_time().since(then)).unwrap_or_default());
        let (outbox, held, jobs) = Default::default();
        let mut all = Self { folder, profile, outbox, held, jobs, contact, is_leaving: false };
        for digest in all.folder.names(JOBS)? {
            let job = all.folder.load::<Arc<Job>>(JOBS, &digest)?.filter(|job| !job.groups.is_empty());
            all.jobs.extend(job.map(|job| (digest, job)));
        }
        for name in all.folder.names(ALLOCATIONS)? {
            let mut held: Held = all.folder.load(ALLOCATIONS, &name)?.unwrap_or_default();
            // A power cut has spoilt it. The engine sends it again, if it is still wanted.
            let Some(assignment) = all.assignment(&held, machine) else {
                all.folder.remove(ALLOCATIONS, &name);
                continue;
            };
            let key = Key::of(&assignment.allocation);
            let is_dead = held.should_run() && !runtime.has_processes(&assignment);
            match &held.last_report {
                Some(report) => all.outbox.push(key, report.clone()),
                None => held.due = Some(if is_dead { now + REVIVAL_DELAY } else { now }),
            }
            all.held.insert(key, held);
        }
        all.drop_unused_jobs();
        Ok(all)
    }

    fn assignment(&self, held: &Held, machine: &MachineId) -> Option<Assignment> {
        let placed = held.placed.as_ref()?;
        Some(placed.assignment(self.jobs.get(&placed.job)?, machine, &self.profile))
    }

    fn save(&self, key: Key) {
        if let Some(held) = self.held.get(&key).filter(|it| it.placed.is_some()) {
            self.folder.save(ALLOCATIONS, &name(key), held);
        }
    }

    fn drop_unused_jobs(&mut self) {
        let used = BTreeSet::from_iter(self.held.values().filter_map(|it| Some(&it.placed.as_ref()?.job)));
        for (digest, _) in self.jobs.extract_if(.., |digest, _| !used.contains(digest)) {
            self.folder.remove(JOBS, &digest);
        }
    }

    pub(super) fn job_digests(&self) -> Vec<String> {
        self.jobs.keys().cloned().collect()
    }

    pub(super) fn unlisted(&self) -> Vec<Key> {
        let unlisted = self.held.iter().filter(|(_, it)| it.is_unlisted && it.should_run());
        unlisted.map(|(key, _)| *key).take(MOST_UNLISTED).collect()
    }

    /// Takes the engine's work, and says whether it had every job for that. The first work of an engine has all
    /// templates rendered again, since that engine does not know what they read.
    pub(super) fn take_work(&mut self, work: Work, is_first: bool, now: Instant) -> bool {
        for (digest, job) in work.jobs.into_iter().filter(|(_, job)| !job.groups.is_empty()) {
            self.folder.save(JOBS, &digest, &job);
            self.jobs.insert(digest, job);
        }
        let listed = BTreeSet::from_iter(work.run.iter().map(|it| it.allocation));
        for (key, held) in &mut self.held {
            held.is_unlisted = !listed.contains(key);
        }
        for Stop { allocation, reason } in work.stop {
            self.held.entry(allocation).or_default();
            self.stop(allocation, Aim::Stop(reason), now);
        }
        let (mut is_whole, is_leaving) = (true, self.is_leaving);
        for placed in work.run.into_iter().filter(|_| !is_leaving) {
            match self.jobs.contains_key(&placed.job) {
                true => self.run(placed, is_first, now),
                false => is_whole = false,
            }
        }
        self.wake_new(now);
        self.drop_unused_jobs();
        is_whole
    }

    fn run(&mut self, placed: Placed, is_first: bool, now: Instant) {
        let key = placed.allocation;
        let held = self.held.entry(key).or_default();
        // Its store may be an older one. The message is left out, since the engine may have a better one by now.
        if let Some(state) = held.state.clone().filter(|_| is_first) {
            self.outbox.push(key, state.message(""));
        }
        if held.should_run() && (is_first || held.placed.as_ref() != Some(&placed)) {
            held.is_new |= held.placed.is_none();
            (held.placed, held.due) = (Some(placed), Some(now));
            self.save(key);
        }
    }

    fn stop(&mut self, key: Key, aim: Aim, now: Instant) {
        if let Some(held) = self.held.get_mut(&key).filter(|it| it.should_run()) {
            (held.aim, held.due) = (aim, Some(now));
            self.save(key);
        }
    }

    pub(super) fn fail(&mut self, key: Key, why: String, now: Instant) {
        self.stop(key, Aim::Fail(why), now);
    }

    pub(super) fn leave(&mut self, now: Instant) {
        self.is_leaving = true;
        for key in Vec::from_iter(self.held.keys().copied()) {
            self.stop(key, Aim::GiveUp("its machine was given up".into()), now);
        }
    }

    pub(super) fn have_ended(&self) -> bool {
        self.held.values().all(|it| it.last_report.is_some())
    }

    /// The runtime has a directory for it.
    pub(super) fn note_found(&mut self, key: Key) {
        self.held.entry(key).or_insert_with(|| Held { is_unlisted: true, ..Held::default() });
    }

    pub(super) fn report(&mut self, key: Key, report: Report) {
        let Some(held) = self.held.get_mut(&key).filter(|it| it.last_report.is_none()) else { return };
        let report = match (&held.aim, report.status) {
            (Aim::GiveUp(why), Some(ClientStatus::Complete)) => {
                report.status(ClientStatus::Lost).message(why)
            }
            (Aim::Fail(why), Some(ClientStatus::Complete)) => {
                report.status(ClientStatus::Failed).message(why)
            }
            _ => report,
        };
        let has_ended = report.status.is_some_and(ClientStatus::is_terminal);
        held.state = Some(merged(held.state.take().unwrap_or(Report::new(key.id)), report.clone()));
        self.outbox.push(key, report);
        if has_ended {
            (held.last_report, held.due) = (held.state.take(), None);
            held.secrets.clear();
            self.save(key);
            self.wake_new(Instant::now());
        }
    }

    /// The engine has stored the reports up to `number`. It says whether that is news.
    pub(super) fn note_stored(&mut self, number: u64) -> bool {
        let is_news = self.outbox.note_stored(number);
        for (key, _) in self.held.extract_if(.., |key, it| it.last_report.is_some() && !self.outbox.has(*key))
        {
            self.folder.remove(ALLOCATIONS, &name(key));
        }
        self.drop_unused_jobs();
        is_news
    }

    pub(super) fn secrets(&mut self, key: Key, task: &str) -> Option<&mut Answers> {
        let held = self.held.get_mut(&key).filter(|it| it.last_report.is_none())?;
        Some(held.secrets.entry(task.into()).or_default())
    }

    /// The `stop_on_client_after` of those that have one and should run.
    fn cut_off_limits(&self) -> impl Iterator<Item = (Key, Duration)> {
        let of_jobs =
            self.jobs.iter().map(|(digest, job)| (digest, job.groups[0].disconnect().stop_on_client_after));
        let of_jobs = BTreeMap::from_iter(of_jobs.filter(|(_, limit)| !limit.is_zero()));
        let running = self.held.iter().filter(|(_, it)| it.should_run());
        running.filter_map(move |(key, it)| Some((*key, *of_jobs.get(&it.placed.as_ref()?.job)?)))
    }

    /// The engine must be heard several times within the shortest limit.
    pub(super) fn longest_hold(&self) -> Duration {
        self.cut_off_limits().map(|(_, limit)| limit / 4).min().unwrap_or(Duration::MAX)
    }

    fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.contact.0) + self.contact.1
    }

    pub(super) fn note_contact(&mut self, at: Instant, now: Instant) {
        self.contact = (now, self.silence(now).min(now.saturating_duration_since(at)));
        if self.cut_off_limits().next().is_some() {
            self.folder.save_contact(wall_time().earlier_by(self.contact.1));
        }
    }

    /// Gives up those that have been cut off for too long, and says when the next will have been.
    pub(super) fn give_up_cut_off(&mut self, now: Instant) -> Option<Instant> {
        let silence = self.silence(now);
        let (over, running): (Vec<_>, Vec<_>) =
            self.cut_off_limits().partition(|(_, limit)| *limit <= silence);
        for (key, limit) in over {
            self.stop(
                key,
                Aim::GiveUp(format!("it was stopped after {limit:?} without its controller")),
                now,
            );
        }
        running.into_iter().filter_map(|(_, limit)| now.checked_add(limit - silence)).min()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.held.values().filter_map(|it| it.due).min()
    }

    /// Has those look again that wait for another to end.
    fn wake_new(&mut self, now: Instant) {
        for held in self.held.values_mut().filter(|it| it.is_new && it.should_run()) {
            held.due.get_or_insert(now);
        }
    }

    /// One that is on its way out, and still has a port, a device or the data of the `new` one. The engine waits for
    /// those that it has stopped or lost, but not for a stray, nor for longer than a stop should take.
    fn awaited_by(&self, new: &Placed) -> Option<Key> {
        let job = self.jobs.get(&new.job)?;
        let has_data = |old: &Placed| {
            let is_of_group =
                |it: &Arc<Job>| it.job_id() == job.job_id() && it.groups[0].name == job.groups[0].name;
            job.groups[0].ephemeral_disk.is_kept()
                && old.index == new.index
                && Some(old.allocation.id) <= new.previous
                && self.jobs.get(&old.job).is_some_and(is_of_group)
        };
        let is_in_the_way = |old: &&Placed| {
            old.allocation != new.allocation
                && (old
                    .ports
                    .iter()
                    .any(|a| new.ports.iter().any(|b| (a.value, &a.address) == (b.value, &b.address)))
                    || old.devices.iter().any(|a| new.devices.iter().any(|b| a.id == b.id))
                    || has_data(old))
        };
        let leaving = self
            .held
            .values()
            .filter(|it| it.last_report.is_none() && (it.aim != Aim::Run || it.is_unlisted));
        leaving.filter_map(|it| it.placed.as_ref()).find(is_in_the_way).map(|it| it.allocation)
    }

    /// Stops come before starts.
    pub(super) fn take_duty(&mut self, machine: &MachineId, now: Instant) -> Option<(Key, Duty)> {
        let due = self.held.iter().filter(|(_, it)| it.due.is_some_and(|due| due <= now));
        let (&key, held) = due.min_by_key(|(_, it)| (it.aim == Aim::Run, it.due))?;
        let is_first_start = held.is_new && held.aim == Aim::Run;
        if let Some(awaited) =
            held.placed.as_ref().filter(|_| is_first_start).and_then(|it| self.awaited_by(it))
        {
            self.held.entry(key).and_modify(|it| it.due = None);
            return Some((key, Duty::Wait(awaited)));
        }
        let duty = match (self.assignment(held, machine), &held.aim) {
            (None, _) => Duty::StopUnknown,
            (Some(assignment), Aim::Run) => Duty::Start { assignment, is_first: !held.was_called },
            (Some(mut assignment), Aim::Stop(reason) | Aim::GiveUp(reason) | Aim::Fail(reason)) => {
                assignment.allocation.desired_description.clone_from(reason);
                Duty::Stop(assignment)
            }
        };
        self.held.entry(key).and_modify(|it| (it.due, it.was_called, it.is_new) = (None, true, false));
        if is_first_start {
            self.save(key);
        }
        Some((key, duty))
    }

    pub(super) fn repeat_duty(&mut self, key: Key, at: Instant) {
        if let Some(held) = self.held.get_mut(&key).filter(|it| it.last_report.is_none()) {
            held.due.get_or_insert(at);
        }
    }
}

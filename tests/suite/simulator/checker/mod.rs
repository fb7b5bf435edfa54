//! Judges a run by what a host can see: events, listings, answers and the calls to its ports. It
//! uses none of the controllers' logic, and panics at the first broken rule.

mod applications;
mod batch;
mod children;
mod disconnects;
mod moves;
mod placement;
mod pools;
mod preemption;
mod promises;
mod records;
mod rest;
mod rollouts;
mod service;
mod silence;
pub mod stages;
mod stops;
pub mod strays;
pub mod supplies;
mod system;
pub mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetcore::job::Group;
use fleetcore::{
    Allocation, AllocationId, ClientStatus, DeploymentId, EventKind, Filter, Handle, Index, Job, JobId,
    JobSummary, Life, MachineId, NoticeKind, Preemption,
};

pub use self::rest::Expecting;
use super::followers::Homes;
use super::outside::Seen;
use super::run::{Tally, host_of};
use super::state::State;

#[derive(Default)]
pub struct Checker {
    /// The records, as events have shown them.
    pub state: State,
    /// The last write that it knows of.
    pub index: Index,
    pub tally: Tally,
    /// The end of the grace that follows the last reopening.
    pub excused_until: Duration,
    /// Every version, by the write that created its job and its number.
    specs: BTreeMap<(Index, u64), Arc<Job>>,
    /// The versions among those that an automatic revert made.
    reverts: BTreeSet<(Index, u64)>,
    promises: promises::Promises,
    service: service::Service,
    pub stages: stages::Stages,
    pub silence: silence::Silence,
    pub waiting: waiting::Waiting,
    pub homes: Homes,
    moves: moves::Moves,
    batch: batch::Batch,
    disconnects: disconnects::Disconnects,
    pub launches: children::Launches,
    pub preemption: Preemption,
    /// What an operator has asked to have promoted, or uncordoned.
    promotions: BTreeSet<DeploymentId>,
    uncordoned: BTreeSet<MachineId>,
    /// What one has asked to have replaced. Without retention, no record shows that afterwards.
    replaced: BTreeSet<AllocationId>,
    /// The allocations that were placed for an update, each with the deployment that placed it.
    updates: BTreeSet<(AllocationId, Option<DeploymentId>)>,
    /// Those that the runner was told to stop, and those that were lost.
    stopped: BTreeSet<AllocationId>,
    lost: BTreeSet<AllocationId>,
    newest_allocation: AllocationId,
    kept_instances: BTreeSet<String>,
    /// Whether an operator has asked to have the store declared complete.
    pub may_be_complete: bool,
    /// Every unit that there has been, with the incarnation of its application.
    units: BTreeSet<(u64, String)>,
}

impl Checker {
    /// The id of an instance that belongs to another fleet.
    pub const FOREIGN: &'static str = "foreign";

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn spec(&self, job: &JobSummary, version: u64) -> &Job {
        let spec = self.specs.get(&(job.create_index, version));
        spec.unwrap_or_else(|| panic!("version {version} of job {} was never listed", job.id))
    }

    /// The allocation's job, unless that has been purged.
    fn job_of(&self, it: &Allocation) -> Option<&JobSummary> {
        self.state.jobs.get(&it.job).filter(|job| job.create_index <= it.create_index)
    }

    /// The group that a live allocation runs.
    fn group_of(&self, allocation: &Allocation) -> &Group {
        let job = self.state.jobs.get(&allocation.job).expect("a live allocation has no job");
        self.spec(job, allocation.job_version).group(&allocation.group).expect("its version lacks its group")
    }

    /// Asks for the versions that these turns speak of, which no event carries.
    pub fn learn_versions(&mut self, engine: &Handle, seen: &[Seen]) {
        let events =
            seen.iter().filter_map(|it| if let Seen::Turn(events) = it { Some(events) } else { None });
        for event in events.flatten() {
            match &event.kind {
                EventKind::Job(job) if !self.specs.contains_key(&(job.create_index, job.version)) => {
                    self.learn_job(engine, &job.id);
                }
                _ => {}
            }
        }
    }

    fn learn_job(&mut self, engine: &Handle, id: &JobId) {
        let Ok(job) = engine.jobs().get(id) else { return };
        let retained = engine.jobs().versions(id).unwrap();
        for version in &retained {
            let known = self.specs.entry((job.create_index, version.version)).or_insert(version.job.clone());
            assert!(*known == version.job, "version {} of job {id} has changed", version.version);
        }
        self.check_history(&job, &retained);
    }

    pub fn judge(&mut self, seen: Seen) {
        match seen {
            Seen::Turn(events) => {
                for event in events {
                    assert!(event.index >= self.index, "event {} follows event {}", event.index, self.index);
                    self.index = event.index;
                    if matches!(&event.kind, EventKind::Notice(it) if it.kind == NoticeKind::JournalRefused) {
                        self.count("refused turns");
                        self.service.was_refused = true;
                        self.waiting.note_refusal();
                    }
                    self.state.apply(event.kind);
                }
                self.judge_turn();
            }
            Seen::Clock(now, moment) => {
                self.silence.note_time(now, moment.stalled);
                self.stages.now = now;
                self.waiting.note_time(moment);
            }
            Seen::Analysis(inquiry, answer) => self.note_analysis(&inquiry, &answer),
            Seen::Start(id) => {
                assert!(id <= self.newest_allocation, "allocation {id} is started before it is stored");
                assert!(!self.stopped.contains(&id), "allocation {id} is started after its stop");
                self.check_start_order(id);
                self.check_start_of_move(id);
            }
            Seen::Stop(id) => {
                let is_live = self.state.allocations.get(&id).is_some_and(Allocation::is_live);
                assert!(!is_live, "the runner is to stop allocation {id}, which is live");
                self.stopped.insert(id);
            }
            // Nothing waits for an allocation that was lost, whose machine may never answer.
            Seen::PortInUse(id, holder) => {
                let is_live = self.state.allocations.get(&id).is_some_and(Allocation::is_live);
                assert!(
                    !is_live || self.lost.contains(&holder),
                    "allocation {id} starts on a port of {holder}"
                );
            }
            Seen::DeviceInUse(id, holders) => {
                let is_live = self.state.allocations.get(&id).is_some_and(Allocation::is_live);
                assert!(
                    !is_live || holders.iter().any(|it| self.lost.contains(it)),
                    "allocation {id} starts on a device of {holders:?}"
                );
            }
            Seen::Ensure(..) => {}
            Seen::Delete(name, incarnation) => {
                self.check_deletion(&name, incarnation);
                self.count("deleted workloads");
            }
            Seen::Launch(_) => self.count("launches"),
            Seen::Destroy(id) => {
                assert!(id != Self::FOREIGN, "another fleet's instance is destroyed");
                assert!(!self.kept_instances.contains(&id), "the kept instance {id} is destroyed");
                let mut owners = self.state.machines.values().filter(|it| host_of(it) == Some(&id));
                assert!(
                    owners.all(|it| it.life != Life::Alive),
                    "instance {id} of a live machine is destroyed"
                );
            }
        }
    }

    fn judge_turn(&mut self) {
        self.count("turns");
        self.check_records();
        self.check_placements();
        self.check_moves();
        self.check_rollouts();
        self.check_disconnects();
        self.check_batch();
        self.check_system();
        self.check_children();
        self.check_service();
        self.check_stages();
        self.check_units();
        self.check_pool();
        self.check_silence();
        self.check_waiting();
        for (_, allocation) in self.state.allocations.written() {
            self.homes
                .entry(allocation.id)
                .or_insert_with(|| (allocation.machine.clone(), allocation.job.clone()));
            self.newest_allocation = self.newest_allocation.max(allocation.id);
            self.lost.extend((allocation.status == ClientStatus::Lost).then_some(allocation.id));
        }
        for (_, machine) in self.state.machines.written() {
            let is_kept = machine.provisioning.as_ref().is_some_and(|it| it.spec.keep_instance);
            self.kept_instances.extend(host_of(machine).filter(|_| is_kept).map(String::from));
        }
        self.state.end_turn();
    }

    pub fn check_listings(&self, records: Vec<EventKind>) {
        self.check_tallies(&records);
        self.state.assert_equals(&State::of(records), "the copy built from events differs from the listings");
    }

    /// Compares what the journal holds with what the last engine showed. If that engine never heard
    /// that its last batch was stored, the difference must pass as a turn.
    pub fn check_stored(&mut self, stored: &Handle, stored_unheard: bool) {
        let (records, jobs) = (State::list(stored), stored.jobs().list(Filter::all()).unwrap());
        assert!(jobs.index >= self.index, "the journal ends at {}, before event {}", jobs.index, self.index);
        self.index = jobs.index;
        jobs.items.iter().for_each(|job| self.learn_job(stored, &job.id));
        let state = State::of(records.clone());
        if stored_unheard {
            self.count("batches stored unheard");
            self.state.take_over(&state);
            self.judge_turn();
        }
        self.state.assert_equals(&state, "the state after reopening differs from the state before");
        self.check_tallies(&records);
        self.check_promises();
    }
}

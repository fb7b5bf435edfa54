//! Decides on steps: which machines to give up together, and where their work goes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::board::{Board, Draft, Place, Work};
use super::search::{MOST_ADDED, Market, Offer, Question};
use super::site::Site;
use crate::model::{Capacity, InstanceType, JobType, Life, PoolSpec};
use crate::pools::forecast::Shape;
use crate::pools::members::place;
use crate::rules;
use crate::store::{AllocationRecord, JobKey, MachineKey, MachineRecord, PoolKey, Slot, Store};

/// How many machines are tried together, if the first is not worth giving up alone.
const MERGES: [usize; 5] = [2, 3, 4, 6, 8];
/// How many are looked at to find those.
const MOST_PARTNERS: usize = 64;

/// What a pool can buy, and what its machines cost.
pub(crate) struct Catalog {
    pub(super) pool: PoolKey,
    pub(super) types: Arc<[InstanceType]>,
    pub(super) shapes: Vec<Shape>,
    /// Why a plan may be worse than it could be.
    pub(super) caveat: Option<String>,
}

/// Machines to give up, and the moves that empty them.
pub(super) struct Step<'a> {
    pub sources: Vec<MachineKey>,
    pub draft: Draft<'a>,
}

/// Why a machine stays.
pub(super) enum Stay {
    /// It is not the pool's to give up, or has no work.
    Ineligible,
    /// Other work is to come to it, or one of its groups has as many machines being vacated as it can serve.
    Busy,
    /// This job's work cannot be moved, for this reason.
    Held(JobKey, String),
    /// The others lack this much room. It `is_bounded` if the pool's minimum or maximum may be the cause.
    NoGain { lack: Capacity, is_bounded: bool },
}

/// How a machine has been lately.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// Whether it may be given up, and whether it may be given more work.
    pub may_give: bool,
    pub may_take: bool,
}

pub(super) struct Planner<'a> {
    pub board: Board<'a>,
    market: Market<'a>,
    spec: &'a PoolSpec,
    costs: BTreeMap<&'a str, u64>,
    /// The machines that may be given up, those that cost most for their work first.
    pub sources: Vec<MachineKey>,
    may_give: BTreeSet<MachineKey>,
    leaving: BTreeSet<MachineKey>,
    /// For each group, how many machines that have some of it are being vacated.
    vacating: BTreeMap<(JobKey, Arc<str>), u32>,
    /// Whether those limit further steps.
    pub is_paced: bool,
    /// How many machines the pool has, and how many of them stay.
    machines: usize,
    staying: usize,
    added: usize,
    /// What those that stay cost.
    pub cost: u64,
}

fn work_on(store: &Store, key: MachineKey) -> impl Iterator<Item = &AllocationRecord> {
    let live = store.load(key).live.keys().map(|id| &store.allocations[*id]);
    live.filter(|it| it.job_type != JobType::System)
}

impl<'a> Planner<'a> {
    /// `machines` are the pool's own, and the others that serve its jobs.
    pub(super) fn new(
        store: &'a Store,
        catalog: &'a Catalog,
        machines: impl Iterator<Item = (&'a MachineRecord, Standing)>,
    ) -> Self {
        let offer = |it: &'a Shape| Offer { site: Site::for_sale(it), price: it.price(), zone: &it.zone };
        let offers = catalog.shapes.iter().map(offer).collect();
        let mut planner = Self {
            board: Board::new(store),
            market: Market { hosts: Vec::new(), offers, whole: Capacity::default() },
            spec: &store.pools[catalog.pool].spec,
            costs: catalog.types.iter().map(|it| (it.name.as_str(), it.cost)).collect(),
            sources: Vec::new(),
            may_give: BTreeSet::new(),
            leaving: BTreeSet::new(),
            vacating: BTreeMap::new(),
            is_paced: true,
            machines: 0,
            staying: 0,
            added: 0,
            cost: 0,
        };
        for (machine, standing) in machines {
            planner.enter(machine, machine.member().is_some_and(|it| it.pool == catalog.pool), standing);
        }
        let Market { hosts, offers, .. } = &mut planner.market;
        hosts.sort_by_key(|it| (it.free.memory_mib, it.free.cpu_mhz));
        offers.retain(|it| it.price > 0);
        offers.sort_by_key(|it| it.price);
        let waste = |key: &MachineKey| {
            planner.cost_of(*key).max(1) as f64 / planner.market.weight(store.load(*key).used)
        };
        let mut sources = Vec::from_iter(planner.may_give.iter().map(|key| (waste(key), *key)));
        sources.sort_by(|a, b| b.0.total_cmp(&a.0));
        planner.sources = sources.into_iter().map(|(_, key)| key).collect();
        planner
    }

    fn enter(&mut self, machine: &'a MachineRecord, is_own: bool, standing: Standing) {
        let (store, key) = (self.board.store, machine.id);
        let is_leaving = machine.member().is_some_and(|it| it.leaving || it.vacating.is_some());
        self.machines += usize::from(is_own);
        if is_own && !is_leaving && machine.life == Life::Alive {
            self.staying += 1;
            self.cost = self.cost.saturating_add(self.cost_of(key));
        }
        if let Some(moves) = machine.vacating() {
            self.note_vacating(key);
            for (id, to) in moves {
                if let Some(it) =
                    store.allocations.get(*id).filter(|it| it.slot() == Slot::Filled && it.machine == key)
                {
                    self.board.reserve(it, *to);
                }
            }
        }
        if !machine.is_schedulable() {
            return;
        }
        self.market.whole = self.market.whole.plus(machine.profile.usable());
        let (site, is_idle) = (Site::of(store, machine), is_own && store.load(key).has_only_systems());
        if is_idle {
            self.market.offers.push(Offer { site, price: self.cost_of(key).into(), zone: place(machine).1 });
        } else if standing.may_take {
            self.market.hosts.push(site);
        }
        self.may_give.extend((is_own && !is_idle && standing.may_give).then_some(key));
    }

    fn note_vacating(&mut self, key: MachineKey) {
        let groups = work_on(self.board.store, key).map(|it| (it.job, it.group.clone()));
        for group in BTreeSet::from_iter(groups) {
            *self.vacating.entry(group).or_default() += 1;
        }
    }

    /// Zero if the broker does not list its type.
    pub(super) fn cost_of(&self, key: MachineKey) -> u64 {
        self.costs.get(place(&self.board.store.machines[key]).0).copied().unwrap_or(0)
    }

    /// The machine's work, if all of it may move.
    fn movable(&mut self, key: MachineKey) -> Result<Vec<Work>, Stay> {
        let store = self.board.store;
        if !self.may_give.contains(&key) || self.leaving.contains(&key) {
            return Err(Stay::Ineligible);
        }
        if self.board.is_awaiting(key) {
            return Err(Stay::Busy);
        }
        for it in work_on(store, key) {
            self.board.charge(1);
            let others = self.vacating.get(&(it.job, it.group.clone())).copied().unwrap_or(0);
            let why = match rules::hindrance(store, it.job, &it.group) {
                Some(hindrance) => hindrance.to_string(),
                None if store.jobs[it.job].is_rebalancing() => "is being rebalanced".into(),
                None if self.is_paced && others >= store.group_of(it).migrate.max_parallel => {
                    return Err(Stay::Busy);
                }
                None if !rules::is_movable(store, it) => "has an allocation there that is not settled".into(),
                None if others == 0 && rules::spare_for_moves(store, it.job, &it.group) == 0 => {
                    "can spare no allocation".into()
                }
                None => continue,
            };
            let job = store.jobs[it.job].name.to_string();
            return Err(Stay::Held(it.job, format!("group {:?} of job {job:?} {why}", it.group)));
        }
        Ok(work_on(store, key).map(|it| self.board.work(it)).collect())
    }

    /// A step that gives up this machine alone.
    pub(super) fn alone(&mut self, key: MachineKey) -> Result<Step<'a>, Stay> {
        let work = self.movable(key)?;
        let (least, most) = self.bounds(1);
        let is_bounded = least > 0 || most < MOST_ADDED;
        let (_, step) = self.try_step(&[(key, work)]).map_err(|lack| Stay::NoGain { lack, is_bounded })?;
        Ok(self.take(step))
    }

    /// A step that gives it up with others, of its own zone or of any: the one that saves most for each move.
    pub(super) fn together(&mut self, key: MachineKey) -> Option<Step<'a>> {
        let (store, own) = (self.board.store, self.movable(key).ok()?);
        let zone = |key: MachineKey| place(&store.machines[key]).1;
        let (mut best, mut tried) = (None::<(f64, Step)>, BTreeSet::new());
        for is_local in [true, false] {
            let others = self.sources.iter().copied();
            let others = others.filter(|it| *it != key && (!is_local || zone(*it) == zone(key)));
            let others = Vec::from_iter(others.take(MOST_PARTNERS));
            let partners = others.into_iter().filter_map(|it| Some((it, self.movable(it).ok()?)));
            let all = Vec::from_iter(
                [(key, own.clone())].into_iter().chain(partners).take(MERGES[MERGES.len() - 1]),
            );
            for sources in MERGES.map(|size| &all[..size.min(all.len())]) {
                if sources.len() > 1
                    && tried.insert(Vec::from_iter(sources.iter().map(|(key, _)| *key)))
                    && let Ok(found) = self.try_step(sources)
                    && best.as_ref().is_none_or(|best| found.0 > best.0)
                {
                    best = Some(found);
                }
            }
        }
        Some(self.take(best?.1))
    }

    /// How few and how many machines may be added in place of so many.
    fn bounds(&self, leaving: usize) -> (usize, usize) {
        let least = (self.spec.minimum as usize + leaving).saturating_sub(self.staying);
        (least, (self.spec.maximum as usize).saturating_sub(self.machines))
    }

    /// The step with what it saves for each move, or else how much room is lacking.
    fn try_step(&self, sources: &[(MachineKey, Vec<Work>)]) -> Result<(f64, Step<'a>), Capacity> {
        let keys = Vec::from_iter(sources.iter().map(|(key, _)| *key));
        let is_leaving = |place| matches!(place, Place::Machine(key) if keys.contains(&key) || self.leaving.contains(&key));
        let work = Vec::from_iter(sources.iter().flat_map(|(_, work)| work).copied());
        let (price, moves) = (keys.iter().map(|key| u128::from(self.cost_of(*key))).sum(), work.len());
        let ((least, most), zone) = (self.bounds(keys.len()), place(&self.board.store.machines[keys[0]]).1);
        let question = Question { work, is_leaving: &is_leaving, price, zone, least, most, next: self.added };
        let answer = self.market.answer(&self.board, question)?;
        Ok(((price - answer.price) as f64 / moves as f64, Step { sources: keys, draft: answer.draft }))
    }

    /// Has later steps reckon with this one.
    fn take(&mut self, step: Step<'a>) -> Step<'a> {
        self.board.settle(&step.draft);
        let added = step.draft.sites.keys().filter(|it| matches!(it, Place::New(_))).count();
        (self.added, self.machines) = (self.added + added, self.machines + added);
        self.staying = self.staying + added - step.sources.len();
        for key in &step.sources {
            self.leaving.insert(*key);
            self.note_vacating(*key);
        }
        step
    }
}

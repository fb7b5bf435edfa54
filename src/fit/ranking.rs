//! The candidates of one group, kept in order of score.
//!
//! A placement changes the spread score of many machines at once, so no single order lasts. The
//! machines are therefore split into *lanes* whose members always share their spread scores, their
//! machine under `distinct_property`, and the number of scores in their mean. Each lane is a heap
//! by the sum of the other scores, and the best machine of all is at the head of one of them.
//!
//! The lanes are filled in one of two ways. One pass can score every machine. Or the machines come from a
//! [`Frontier`], each only when it might be the best.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::candidates::{Candidate, Candidates};
use super::entry::Entry;
use super::examined::ROWS_PER_LOOK;
use super::fleet::{Fleet, Row};
use super::frontier::Frontier;
use super::machine_scores::{MachineScore, MachineScores};
use super::needs::{Needs, demand};
use super::room_tree::RoomTree;
use super::rules::Scope;
use super::score::{ONE, Points, ScoreFactors, SpreadScore, Usage, anti_affinity, points};
use super::site::Site;
use super::usable_devices::{Appraiser, Stock};
use super::value_counts::{Renumbering, ValueCounts};
use super::{Fit, devices, kept_room, ports};
use crate::model::Capacity;
use crate::store::{MachineKey, Store};

/// A mean of scores, and what breaks its ties.
type Rank = (f64, Reverse<Row>);

pub(super) struct Ranking {
    needs: Arc<Needs>,
    /// The group's.
    count: u32,
    candidates: Arc<Candidates>,
    /// If candidates have devices.
    pub appraiser: Option<Arc<Appraiser>>,
    /// By size of machine. Empty if there is a frontier.
    all_factors: Vec<ScoreFactors>,
    frontier: Option<Frontier>,
    spreads: Vec<SpreadScore>,
    /// By column, between its numbers and those of the group's counts.
    renumberings: Vec<Renumbering>,
    /// The frontier speaks only for those that have never been requeued.
    machines: MachineScores,
    /// Two for each bucket, without and with allocations of the group; then those of `split_lanes`.
    lanes: Vec<BinaryHeap<Entry>>,
    /// The lane for machines that would be in a bucket's lane, but for their scattered values' counts.
    split_lanes: FxHashMap<(usize, SmallVec<[u32; 4]>), usize>,
    /// How many machines were requeued since out-of-date entries were last swept out.
    requeued: usize,
    /// The last machine that was the best, which is usually the next to change.
    chosen: Option<Row>,
}

impl Ranking {
    /// It has no machines yet.
    pub(super) fn new(
        store: &Store,
        needs: Arc<Needs>,
        candidates: Arc<Candidates>,
        appraiser: Option<Arc<Appraiser>>,
        counts: &mut [ValueCounts],
    ) -> Self {
        let (fleet, rules, group) = (&candidates.fleet, &needs.filter.rules, needs.group());
        let renumberings =
            counts.iter_mut().zip(&candidates.columns).map(|(it, column)| it.adopt(&column.numbering));
        let present = &store.group_index(needs.job, &group.name).machines;
        let mut machines = MachineScores::default();
        if present.len() < fleet.keys.len() {
            for (row, present) in present.iter().filter_map(|(key, it)| Some((fleet.row(*key)?, it))) {
                machines.edit(row).present = present.live;
            }
        } else {
            for (row, present) in
                fleet.keys.iter().zip(0..).filter_map(|(key, row)| Some((row, present.get(key)?)))
            {
                machines.edit(row).present = present.live;
            }
        }
        Self {
            count: group.count,
            appraiser,
            all_factors: Vec::new(),
            frontier: None,
            spreads: rules
                .spreads
                .iter()
                .map(|it| SpreadScore::new(it, &rules.spreads, group.count))
                .collect(),
            renumberings: renumberings.collect(),
            machines,
            lanes: vec![BinaryHeap::new(); 2 * candidates.buckets],
            split_lanes: FxHashMap::default(),
            requeued: 0,
            chosen: None,
            needs,
            candidates,
        }
    }

    /// Scores every machine. `stocks` is empty unless it [is appraised](Self::is_appraised).
    pub(super) fn fill(&mut self, counts: &[ValueCounts], usages: &[Usage], stocks: &[Option<Stock>]) {
        let factors = self
            .fleet()
            .sizes
            .iter()
            .map(|it| ScoreFactors::new(it.usable(), demand(self.needs.group(), it)));
        self.all_factors = factors.collect();
        self.machines.make_dense(usages.len());
        let mut lanes = vec![Vec::new(); self.lanes.len()];
        let candidates = self.candidates.clone();
        let is_scattered = candidates.columns.iter().any(|it| it.scattered.is_some());
        let rows = candidates.by_row.iter().zip(&candidates.fleet.size_of).zip(usages).zip(0..);
        for (((candidate, size), usage), row) in rows {
            let (factors, stock) = (&self.all_factors[*size as usize], stocks.get(row as usize));
            let Some((candidate, packing)) = candidate.zip(factors.packing(usage)) else { continue };
            let packing = self.appraised(packing, factors, row, stock.and_then(Option::as_ref));
            let Some(entry) = packing.map(|packing| self.entry(row, candidate, packing)) else { continue };
            let lane = self.plain_lane(row, candidate);
            let lane = if is_scattered { self.split_lane(counts, row, lane) } else { lane };
            lane_at(&mut lanes, lane).push(entry);
        }
        self.lanes = lanes.into_iter().map(BinaryHeap::from).collect();
    }

    /// The machines whose scores do not follow from their room and their bucket, with repeats. None if they are
    /// so many that one pass over all is quicker.
    pub(super) fn exceptions(&self, counts: &[ValueCounts]) -> Option<Vec<Row>> {
        let columns = self.candidates.columns.iter().zip(&self.renumberings).zip(counts);
        let beside = columns.flat_map(|((column, renumbering), counts)| {
            let in_use =
                column.scattered.iter().flat_map(|rows| counts.values_in_use().map(move |it| (rows, it)));
            in_use.filter_map(|(rows, value)| rows.get(renumbering.in_column(value)? as usize)).flatten()
        });
        let with_devices = self.candidates.with_devices.iter().take_while(|_| self.is_appraised());
        let most = self.fleet().keys.len() / ROWS_PER_LOOK;
        let rows = self.machines.edited().chain(beside).chain(with_devices);
        Some(Vec::from_iter(rows.copied().take(most + 1))).filter(|rows| rows.len() <= most)
    }

    /// Scores the [`exceptions`](Self::exceptions), and leaves the rest in the tree.
    pub(super) fn fill_from(
        &mut self,
        store: &Store,
        counts: &[ValueCounts],
        tree: Arc<RoomTree>,
        exceptions: &[Row],
    ) {
        self.frontier = Some(Frontier::new(tree, self.fleet(), self.needs.group()));
        for row in exceptions {
            self.requeue(store, counts, *row);
        }
    }

    /// Whether devices count in the scores.
    pub(super) fn is_appraised(&self) -> bool {
        self.appraiser.as_ref().is_some_and(|it| it.expects_requests())
    }

    /// Whether it shares a tree, which would have to be copied to follow the store.
    pub(super) fn has_frontier(&self) -> bool {
        self.frontier.is_some()
    }

    pub(super) fn fleet(&self) -> &Arc<Fleet> {
        &self.candidates.fleet
    }

    /// The row's value in a column, as the counts number it.
    fn value(&self, column: usize, row: Row) -> Option<u32> {
        Some(self.renumberings[column].in_counts(self.candidates.columns[column].values[row as usize]?))
    }

    /// The same for a machine, if it is here and has not changed.
    pub(super) fn known_value(&self, store: &Store, machine: MachineKey, column: usize) -> Option<u32> {
        let fleet = self.fleet();
        self.value(column, fleet.row(machine).filter(|row| fleet.still_offers(store, *row))?)
    }

    /// Follows a change on `machine`. `moved` has, by column, the values whose `counts` it has changed.
    pub(super) fn refresh(
        &mut self,
        store: &Store,
        counts: &[ValueCounts],
        machine: MachineKey,
        moved: &[[Option<u32>; 2]],
    ) {
        // One that offers nothing now is kept up to date too, since its entry counts again if it returns.
        let chosen = self.chosen.filter(|row| self.fleet().keys[*row as usize] == machine);
        let row = chosen.or_else(|| self.fleet().row(machine));
        let mut others: SmallVec<[Row; 8]> = SmallVec::new();
        for ((column, renumbering), values) in
            self.candidates.columns.iter().zip(&self.renumberings).zip(moved)
        {
            let Some(rows) = &column.scattered else { continue };
            let beside =
                values.iter().filter_map(|value| rows.get(renumbering.in_column((*value)?)? as usize));
            others.extend(beside.flatten().copied().filter(|other| Some(*other) != row));
        }
        if let Some(row) = row {
            self.machines.edit(row).present = self.needs.count_on(store, Scope::Group, machine);
            self.requeue(store, counts, row);
        }
        for row in others {
            self.requeue(store, counts, row);
        }
        if self.requeued > self.fleet().keys.len() {
            self.sweep();
        }
    }

    /// The best machine, after its score.
    pub(super) fn best(
        &mut self,
        store: &Store,
        counts: &[ValueCounts],
        avoid: &[MachineKey],
        salt: u64,
    ) -> Option<(f64, Fit)> {
        let fleet = &self.candidates.fleet;
        let avoided: SmallVec<[Row; 8]> = avoid.iter().filter_map(|machine| fleet.row(*machine)).collect();
        let penalised = avoided.iter().filter_map(|&row| {
            let mean = self.mean(counts, self.current_entry(store, row)?, self.is_present(row), &[-ONE])?;
            Some((mean, self.fit(store, row, salt)?))
        });
        let penalised = penalised.reduce(|best, next| if next.0 > best.0 { next } else { best });

        let mut set_aside = Vec::new();
        let mut found = None;
        while let Some((mean, lane)) = self.best_head(store, counts) {
            let (_, Reverse(row)) = mean;
            if avoided.contains(&row) {
                set_aside.extend(self.lanes[lane].pop().map(|entry| (lane, entry)));
            } else if let Some(fit) = self.fit(store, row, salt) {
                (found, self.chosen) = (Some((mean, fit)), Some(row));
                break;
            } else {
                // Only a change on this machine can mend that, and it brings a new entry, here or in a newer tier.
                self.lanes[lane].pop();
            }
        }
        for (lane, entry) in set_aside {
            self.lanes[lane].push(entry);
        }
        let best = match (found, penalised) {
            (Some(found), Some(penalised)) if penalised.0 > found.0 => Some(penalised),
            (found, penalised) => found.or(penalised),
        };
        best.map(|((mean, _), fit)| (mean, fit))
    }

    /// The highest mean at the head of a lane, and that lane.
    fn best_head(&mut self, store: &Store, counts: &[ValueCounts]) -> Option<(Rank, usize)> {
        let mut best: Option<(Rank, usize)> = None;
        for lane in 0..self.lanes.len() {
            while self.lanes[lane].peek().is_some_and(|entry| !is_current(&self.machines, *entry)) {
                self.lanes[lane].pop();
            }
            if self.frontier.is_some() && lane.is_multiple_of(2) {
                self.draw(store, counts, lane / 2, best.map(|(rank, _)| rank));
            }
            let mean = |entry: &Entry| self.mean(counts, *entry, self.is_present(entry.row()), &[]);
            let head = self.lanes[lane].peek().and_then(mean).map(|mean| (mean, lane));
            if head > best {
                best = head;
            }
        }
        best
    }

    /// Takes machines from the frontier until it has none in the bucket that beats both the lane's head and `rival`.
    fn draw(&mut self, store: &Store, counts: &[ValueCounts], bucket: usize, rival: Option<Rank>) {
        // A node is ranked by the values of its lowest row, and a scattered one says nothing of the other rows.
        let columns = &self.candidates.columns;
        let is_ranked = !columns.is_empty() && columns.iter().all(|it| it.scattered.is_none());
        while let Some(head) = self.frontier.as_ref().and_then(|it| it.head(bucket))
            && Some(&head) > self.lanes[2 * bucket].peek()
            && (!is_ranked || self.mean(counts, head, false, &[]) > rival)
        {
            let row = self.frontier.as_mut().and_then(|it| it.open(bucket));
            if let Some(row) = row.filter(|row| self.machines.get(*row).stamp == 0) {
                self.requeue(store, counts, row);
            }
        }
    }

    /// Whether the machine has allocations of the group.
    fn is_present(&self, row: Row) -> bool {
        self.machines.get(row).present > 0
    }

    /// The machine's rank with any `further` scores; `None` if a `distinct_property` bars it.
    fn mean(
        &self,
        counts: &[ValueCounts],
        entry: Entry,
        is_present: bool,
        further: &[Points],
    ) -> Option<Rank> {
        let spread = if counts.is_empty() { 0 } else { self.spread(counts, entry.row())? };
        let applicable = [true, is_present, self.needs.filter.has_affinities(), spread != 0];
        let scores = applicable.into_iter().filter(|applies| *applies).count() + further.len();
        let sum = entry.sum() + spread + further.iter().sum::<Points>();
        Some((sum as f64 / scores as f64, Reverse(entry.row())))
    }

    /// `None` if a `distinct_property` bars the machine.
    fn spread(&self, counts: &[ValueCounts], row: Row) -> Option<Points> {
        let mut counted = counts.iter().enumerate().map(|(column, it)| (it, self.value(column, row)));
        let spreads = self.spreads.iter().zip(&mut counted);
        let spread = spreads.map(|(spread, (value_counts, value))| spread.at(value_counts, value)).sum();
        for (property, (value_counts, value)) in self.needs.filter.rules.properties.iter().zip(counted) {
            value.filter(|value| value_counts.count(*value) < property.limit)?;
        }
        Some(points(spread))
    }

    /// The checks that need the store are left until a machine would win.
    fn fit(&self, store: &Store, row: Row, salt: u64) -> Option<Fit> {
        let (needs, machine) = (&self.needs, self.candidates.fleet.keys[row as usize]);
        if !self.candidates.fleet.still_offers(store, row)
            || needs.distinct_hosts.is_some_and(|scope| needs.count_on(store, scope, machine) > 0)
            || kept_room::is_in_the_way(store, needs, machine, &[])
        {
            return None;
        }
        let mut fit = Fit { machine, takes: self.takes(row), ..Fit::default() };
        if !needs.ports.is_empty() || !needs.device_tasks.is_empty() {
            let site = Site::of(store, &store.machines[machine], &[]);
            (fit.ports, fit.devices) =
                (ports::assign(&needs.ports, &site, salt).ok()?, devices::assign(needs, &site).ok()?);
        }
        Some(fit)
    }

    fn takes(&self, row: Row) -> Capacity {
        let known = self.all_factors.get(self.fleet().size_of[row as usize] as usize);
        known.map_or_else(|| demand(self.needs.group(), self.fleet().size(row)), |it| it.takes)
    }

    fn factors(&self, row: Row) -> ScoreFactors {
        let fleet = self.fleet();
        self.all_factors.get(fleet.size_of[row as usize] as usize).copied().unwrap_or_else(|| {
            ScoreFactors::new(fleet.size(row).usable(), demand(self.needs.group(), fleet.size(row)))
        })
    }

    /// `None` unless the machine is a candidate with room.
    fn current_entry(&self, store: &Store, row: Row) -> Option<Entry> {
        let (candidate, factors) = (self.candidates.by_row[row as usize]?, self.factors(row));
        let packing = factors.packing(&self.fleet().usage(store, row))?;
        let stock =
            self.appraiser.as_ref().filter(|_| self.is_appraised()).and_then(|it| it.stock(store, row));
        Some(self.entry(row, candidate, self.appraised(packing, &factors, row, stock.as_ref())?))
    }

    /// The packing score with the machine's devices, if they count. `None` if they do not suffice.
    #[inline(always)]
    fn appraised(
        &self,
        packing: Points,
        factors: &ScoreFactors,
        row: Row,
        stock: Option<&Stock>,
    ) -> Option<Points> {
        match stock.zip(self.appraiser.as_ref()) {
            Some((stock, appraiser)) => appraiser.packing(&self.needs, (row, stock), factors.takes, packing),
            None => Some(packing),
        }
    }

    #[inline(always)]
    fn entry(&self, row: Row, candidate: Candidate, packing: Points) -> Entry {
        let MachineScore { stamp, present } = self.machines.get(row);
        Entry::new(packing + anti_affinity(present, self.count) + candidate.affinity, row, stamp)
    }

    #[inline(always)]
    fn plain_lane(&self, row: Row, candidate: Candidate) -> usize {
        2 * candidate.bucket as usize + usize::from(self.is_present(row))
    }

    /// The machine's lane, which is its plain one unless it shares a scattered value with allocations.
    fn split_lane(&mut self, counts: &[ValueCounts], row: Row, lane: usize) -> usize {
        let candidates = &self.candidates;
        let scattered = (0..counts.len()).filter(|column| candidates.columns[*column].scattered.is_some());
        let beside =
            scattered.map(|column| self.value(column, row).map_or(0, |value| counts[column].count(value)));
        if beside.clone().all(|count| count == 0) {
            return lane;
        }
        let key = (lane, beside.collect());
        let next = 2 * candidates.buckets + self.split_lanes.len();
        *self.split_lanes.entry(key).or_insert(next)
    }

    fn requeue(&mut self, store: &Store, counts: &[ValueCounts], row: Row) {
        let machine = self.machines.edit(row);
        machine.stamp = machine.stamp.wrapping_add(1);
        self.requeued += 1;
        if let Some((entry, candidate)) =
            self.current_entry(store, row).zip(self.candidates.by_row[row as usize])
        {
            let lane = self.split_lane(counts, row, self.plain_lane(row, candidate));
            lane_at(&mut self.lanes, lane).push(entry);
        }
    }

    /// Drops the entries that are out of date, and the split lanes that this leaves empty.
    fn sweep(&mut self) {
        self.requeued = 0;
        for lane in &mut self.lanes {
            lane.retain(|entry| is_current(&self.machines, *entry));
        }
        let fixed = 2 * self.candidates.buckets;
        let mut split = self.lanes.split_off(fixed);
        self.split_lanes.retain(|_, lane| {
            let entries = std::mem::take(&mut split[*lane - fixed]);
            *lane = self.lanes.len();
            !entries.is_empty() && {
                self.lanes.push(entries);
                true
            }
        });
    }
}

fn is_current(machines: &MachineScores, entry: Entry) -> bool {
    machines.get(entry.row()).stamp == entry.tag()
}

/// Lanes are numbered in the order in which they are first needed.
fn lane_at<L: Default>(lanes: &mut Vec<L>, lane: usize) -> &mut L {
    if lane == lanes.len() {
        lanes.push(L::default());
    }
    &mut lanes[lane]
}

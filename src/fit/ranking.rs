//! The candidates of one group, kept in order of score.
//!
//! A placement changes the spread score of many machines at once, so no single order lasts. The
//! machines are therefore split into *lanes* whose members always share their spread scores, their
//! machine under `distinct_property`, and the number of scores in their mean. Each lane is a heap
//! by the sum of the other scores, and the best machine of all is at the head of one of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::candidates::Candidates;
use super::fleet::{Fleet, Row};
use super::needs::{Needs, demand};
use super::rules::Scope;
use super::score::{ONE, Points, ScoreFactors, SpreadScore, Usage, anti_affinity, points};
use super::site::Site;
use super::value_counts::{Renumbering, ValueCounts};
use super::{Fit, devices, kept_room, ports};
use crate::store::{MachineKey, Store};

/// A sum of scores, a row and a stamp in one number, which orders by sum and then by lowest row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(i128);

impl Entry {
    fn new(sum: Points, row: Row, stamp: u32) -> Self {
        Self(i128::from(sum) << 64 | i128::from(!row) << 32 | i128::from(stamp))
    }

    fn sum(self) -> Points {
        (self.0 >> 64) as Points
    }

    fn row(self) -> Row {
        !((self.0 >> 32) as Row)
    }

    fn stamp(self) -> u32 {
        self.0 as u32
    }
}

/// What is known of one machine.
#[derive(Clone, Copy, Default)]
struct MachineScore {
    /// Its entries with another stamp are out of date, and are dropped when they surface.
    stamp: u32,
    /// How many of the group's allocations it has.
    present: u32,
}

pub(super) struct Ranking {
    needs: Arc<Needs>,
    candidates: Arc<Candidates>,
    /// By size of machine.
    all_factors: Vec<ScoreFactors>,
    spreads: Vec<SpreadScore>,
    /// By column, between its numbers and those of the group's counts.
    renumberings: Vec<Renumbering>,
    machines: Vec<MachineScore>,
    /// Two for each bucket, without and with allocations of the group; then those of `split_lanes`.
    lanes: Vec<BinaryHeap<Entry>>,
    /// The lane for machines that would be in a bucket's lane, but for their scattered values' counts.
    split_lanes: FxHashMap<(usize, SmallVec<[u32; 4]>), usize>,
    /// How many machines were requeued since out-of-date entries were last swept out.
    requeued: usize,
}

impl Ranking {
    pub(super) fn new(
        store: &Store,
        needs: Arc<Needs>,
        candidates: Arc<Candidates>,
        usages: &[Usage],
        counts: &mut [ValueCounts],
    ) -> Self {
        let (fleet, rules, group) = (&candidates.fleet, &needs.filter.rules, needs.group());
        let renumberings =
            counts.iter_mut().zip(&candidates.columns).map(|(it, column)| it.adopt(&column.numbering));
        let mut machines = vec![MachineScore::default(); usages.len()];
        let present = &store.group_index(needs.job, &group.name).machines;
        if present.len() < machines.len() {
            for (row, count) in present.iter().filter_map(|(key, count)| Some((fleet.row(*key)?, count))) {
                machines[row as usize].present = *count;
            }
        } else {
            for (machine, key) in machines.iter_mut().zip(&fleet.keys) {
                machine.present = present.get(key).copied().unwrap_or(0);
            }
        }
        let mut ranking = Self {
            all_factors: fleet
                .sizes
                .iter()
                .map(|size| ScoreFactors::new(size.usable(), demand(group, size)))
                .collect(),
            spreads: rules
                .spreads
                .iter()
                .map(|it| SpreadScore::new(it, &rules.spreads, group.count))
                .collect(),
            renumberings: renumberings.collect(),
            machines,
            lanes: Vec::new(),
            split_lanes: FxHashMap::default(),
            requeued: 0,
            needs,
            candidates,
        };
        let entries = usages.iter().zip(0..).map(|(usage, row)| (row, usage));
        let mut lanes = vec![Vec::new(); 2 * ranking.candidates.buckets];
        for (row, usage) in entries {
            if let Some(entry) = ranking.entry(row, usage) {
                let lane = ranking.lane(counts, row);
                lane_at(&mut lanes, lane).push(entry);
            }
        }
        ranking.lanes = lanes.into_iter().map(BinaryHeap::from).collect();
        ranking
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
        let row = self.fleet().row(machine);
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
            self.machines[row as usize].present = self.needs.count_on(store, Scope::Group, machine);
            self.requeue(store, counts, row);
        }
        for row in others {
            self.requeue(store, counts, row);
        }
        if self.requeued > self.machines.len() {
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
            let mean = self.mean(counts, self.entry(row, &fleet.usage(store, row))?, &[-ONE])?;
            Some((mean, self.fit(store, row, salt)?))
        });
        let penalised = penalised.reduce(|best, next| if next.0 > best.0 { next } else { best });

        let mut set_aside = Vec::new();
        let mut found = None;
        while let Some((mean, lane)) = self.best_head(counts) {
            let (_, Reverse(row)) = mean;
            if avoided.contains(&row) {
                set_aside.extend(self.lanes[lane].pop().map(|entry| (lane, entry)));
            } else if let Some(fit) = self.fit(store, row, salt) {
                found = Some((mean, fit));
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
    fn best_head(&mut self, counts: &[ValueCounts]) -> Option<((f64, Reverse<Row>), usize)> {
        let mut best = None;
        for lane in 0..self.lanes.len() {
            while self.lanes[lane].peek().is_some_and(|entry| !is_current(&self.machines, *entry)) {
                self.lanes[lane].pop();
            }
            let head =
                self.lanes[lane].peek().and_then(|entry| Some((self.mean(counts, *entry, &[])?, lane)));
            if head > best {
                best = head;
            }
        }
        best
    }

    /// The machine's rank with any `further` scores; `None` if a `distinct_property` bars it.
    fn mean(&self, counts: &[ValueCounts], entry: Entry, further: &[Points]) -> Option<(f64, Reverse<Row>)> {
        let (row, rules) = (entry.row() as usize, &self.needs.filter.rules);
        let mut counted = counts.iter().enumerate().map(|(column, it)| (it, self.value(column, entry.row())));
        let spreads = self.spreads.iter().zip(&mut counted);
        let spread =
            points(spreads.map(|(spread, (value_counts, value))| spread.at(value_counts, value)).sum());
        for (property, (value_counts, value)) in rules.properties.iter().zip(counted) {
            value.filter(|value| value_counts.count(*value) < property.limit)?;
        }
        let applicable =
            [true, self.machines[row].present > 0, self.needs.filter.has_affinities(), spread != 0];
        let scores = applicable.into_iter().filter(|applies| *applies).count() + further.len();
        let sum = entry.sum() + spread + further.iter().sum::<Points>();
        Some((sum as f64 / scores as f64, Reverse(entry.row())))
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
        let mut fit = Fit { machine, takes: self.factors(row).takes, ..Fit::default() };
        if !needs.ports.is_empty() || !needs.device_tasks.is_empty() {
            let site = Site::of(store, &store.machines[machine], &[]);
            (fit.ports, fit.devices) =
                (ports::assign(&needs.ports, &site, salt).ok()?, devices::assign(needs, &site).ok()?);
        }
        Some(fit)
    }

    fn factors(&self, row: Row) -> &ScoreFactors {
        &self.all_factors[self.candidates.fleet.size_of[row as usize] as usize]
    }

    /// `None` unless the machine is a candidate with room.
    #[inline]
    fn entry(&self, row: Row, usage: &Usage) -> Option<Entry> {
        let candidate = self.candidates.by_row[row as usize]?;
        let packing = self.factors(row).packing(usage)?;
        let MachineScore { stamp, present } = self.machines[row as usize];
        let sum = packing + anti_affinity(present, self.needs.group().count) + candidate.affinity;
        Some(Entry::new(sum, row, stamp))
    }

    #[inline]
    fn lane(&mut self, counts: &[ValueCounts], row: Row) -> usize {
        let candidates = &self.candidates;
        let bucket = candidates.by_row[row as usize].map_or(0, |candidate| candidate.bucket as usize);
        let lane = 2 * bucket + usize::from(self.machines[row as usize].present > 0);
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
        let machine = &mut self.machines[row as usize];
        machine.stamp = machine.stamp.wrapping_add(1);
        self.requeued += 1;
        if let Some(entry) = self.entry(row, &self.candidates.fleet.usage(store, row)) {
            let lane = self.lane(counts, row);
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

fn is_current(machines: &[MachineScore], entry: Entry) -> bool {
    machines[entry.row() as usize].stamp == entry.stamp()
}

/// Lanes are numbered in the order in which they are first needed.
fn lane_at<L: Default>(lanes: &mut Vec<L>, lane: usize) -> &mut L {
    if lane == lanes.len() {
        lanes.push(L::default());
    }
    &mut lanes[lane]
}

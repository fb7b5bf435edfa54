//! The scores whose mean ranks a machine.

use std::f64::consts::LN_10;

use super::value_counts::ValueCounts;
use crate::model::Capacity;
use crate::model::job::Spread;

/// Scores are summed as whole numbers, so that equal ones tie however they were reached.
pub(super) type Points = i64;

/// A score of 1. Its many divisors keep the usual fractions exact.
pub(super) const ONE: Points = 720_720 * 10_000;

pub(super) fn points(score: f64) -> Points {
    // The bound leaves room to add up every score.
    const BOUND: f64 = 1e18;
    (score * ONE as f64 + 0.5f64.copysign(score)).clamp(-BOUND, BOUND) as Points
}

/// What is in use on a machine.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    used: Capacity,
    /// Ten to the power of the free fraction of CPU, and of memory.
    slack: [f64; 2],
}

impl Usage {
    pub(super) fn new(usable: Capacity, used: Capacity) -> Self {
        Self { used, slack: shrinkage(usable, used).map(|factor| 10.0 * factor) }
    }
}

/// What one allocation means for machines of one size.
#[derive(Clone, Copy)]
pub(super) struct ScoreFactors {
    pub takes: Capacity,
    /// The most that may be in use already; `None` if it never fits.
    room: Option<Capacity>,
    shrinkage: [f64; 2],
}

impl ScoreFactors {
    pub(super) fn new(usable: Capacity, takes: Capacity) -> Self {
        Self {
            takes,
            room: usable.holds(takes).then(|| usable.minus(takes)),
            shrinkage: shrinkage(usable, takes),
        }
    }

    /// How full it would leave the machine, from 0 to 1; `None` if there is no room.
    #[inline]
    pub(super) fn packing(&self, usage: &Usage) -> Option<Points> {
        self.room.filter(|room| room.holds(usage.used))?;
        Some(packing(usage.slack, self.shrinkage))
    }
}

#[inline]
fn packing(slack: [f64; 2], shrinkage: [f64; 2]) -> Points {
    let slack = slack[0] * shrinkage[0] + slack[1] * shrinkage[1];
    ((20.0 - slack).clamp(0.0, 18.0) * (ONE / 18) as f64 + 0.5) as Points
}

/// What some machines have at best, in each respect by itself.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub most_free: Capacity,
    /// Of CPU, and of memory.
    pub least_usable: [u64; 2],
    least_slack: [f64; 2],
}

impl Envelope {
    pub(super) fn of(usable: Capacity, usage: &Usage) -> Self {
        let least_usable = [usable.cpu_mhz, usable.memory_mib];
        Self { most_free: usable.minus(usage.used), least_usable, least_slack: usage.slack }
    }

    pub(super) fn around(&self, other: &Self) -> Self {
        Self {
            most_free: self.most_free.plus(other.most_free.minus(self.most_free)),
            least_usable: [0, 1].map(|at| self.least_usable[at].min(other.least_usable[at])),
            least_slack: [0, 1].map(|at| self.least_slack[at].min(other.least_slack[at])),
        }
    }

    /// No machine packs better an allocation that takes from `least` to `most`; `None` if none has room. This is the
    /// arithmetic of [`ScoreFactors::packing`], so for machines that are alike it is their very score, and they tie.
    pub(super) fn best_packing(&self, [least, most]: [Capacity; 2]) -> Option<Points> {
        let [cpu, memory] = self.least_usable;
        self.most_free
            .holds(least)
            .then(|| packing(self.least_slack, shrinkage(Capacity::new(cpu, memory, 0), most)))
    }
}

/// The factors by which taking `part` shrinks a machine's slack.
fn shrinkage(usable: Capacity, part: Capacity) -> [f64; 2] {
    let factor = |part: u64, whole: u64| (-LN_10 * part as f64 / whole.max(1) as f64).exp();
    [factor(part.cpu_mhz, usable.cpu_mhz), factor(part.memory_mib, usable.memory_mib)]
}

/// For a machine that has `present` of the group's `count` allocations.
#[inline]
pub(super) fn anti_affinity(present: u32, count: u32) -> Points {
    if present == 0 { 0 } else { points(-(f64::from(present) + 1.0) / f64::from(count.max(1))) }
}

/// One spread block of a group.
pub(super) struct SpreadScore {
    /// How many allocations each target wants, then all other values. Empty for an even spread.
    wants: Vec<f64>,
    /// Its part of the weights of all blocks.
    share: f64,
}

impl SpreadScore {
    pub(super) fn new(spread: &Spread, all: &[Spread], count: u32) -> Self {
        let mut percents: Vec<f64> = spread.targets.iter().map(|target| target.percent.into()).collect();
        if !percents.is_empty() {
            percents.push(100.0 - percents.iter().sum::<f64>());
        }
        let weights: f64 = all.iter().map(|spread| f64::from(spread.weight)).sum();
        Self {
            wants: percents.iter().map(|percent| percent * f64::from(count.max(1)) / 100.0).collect(),
            share: f64::from(spread.weight) / weights.max(1.0),
        }
    }

    /// For a machine with this value. Targets are the counts's first values, in their order.
    pub(super) fn at(&self, value_counts: &ValueCounts, value: Option<u32>) -> f64 {
        let Some(value) = value else { return -1.0 };
        let Some((&remainder, targets)) = self.wants.split_last() else {
            return evenness(value_counts, value);
        };
        let towards =
            |want: f64, value| (want - f64::from(value_counts.count(value)) - 1.0) / want * self.share;
        match targets.get(value as usize) {
            Some(&want) if want > 0.0 => towards(want, value),
            // A value that should have nothing never beats a target that has too much.
            Some(_) => {
                let others = targets.iter().zip(0..).filter(|(want, _)| **want > 0.0);
                others.map(|(want, value)| towards(*want, value)).fold(-1.0, f64::min)
            }
            None if remainder > 0.0 => towards(remainder, value),
            None => -1.0,
        }
    }
}

fn evenness(value_counts: &ValueCounts, value: u32) -> f64 {
    let Some((low, high)) = value_counts.extremes() else { return 0.0 };
    let [here, low, high] = [value_counts.count(value), low, high].map(f64::from);
    if here != low {
        (low - here) / low
    } else if low == high {
        -1.0
    } else {
        (high - low) / low
    }
}

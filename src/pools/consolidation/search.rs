//! Finds a cheaper place for the work of some machines: the room that others have, and new machines for the rest.

use super::board::{Board, Draft, Place, Work};
use super::site::Site;
use crate::model::Capacity;

/// How many machines one step may add.
pub(super) const MOST_ADDED: usize = 3;
/// A replacement must save this many percent, so that nothing is moved for a trifle.
const LEAST_SAVING: u128 = 10;
/// Comparing this many sizes costs as much as trying one move.
const SIZES_PER_TRY: usize = 32;

/// A machine that would have to be paid for: one for sale, or an empty one that would be kept.
pub(super) struct Offer<'a> {
    pub site: Site<'a>,
    pub price: u128,
    pub zone: &'a str,
}

/// Where work can go.
pub(super) struct Market<'a> {
    /// The machines that have work and may take more, those with least free memory first.
    pub hosts: Vec<Site<'a>>,
    /// Cheapest first, and of equals those that exist.
    pub offers: Vec<Offer<'a>>,
    /// All the pool's capacity, by which sizes are compared.
    pub whole: Capacity,
}

/// What to find a place for, and within which bounds.
pub(super) struct Question<'q> {
    pub work: Vec<Work>,
    /// Whether a host is among those that are given up.
    pub is_leaving: &'q dyn Fn(Place) -> bool,
    /// What the machines that are given up cost, and the zone of the first.
    pub price: u128,
    pub zone: &'q str,
    /// How few and how many new machines the pool's minimum and maximum allow.
    pub least: usize,
    pub most: usize,
    /// The number of the next new machine.
    pub next: usize,
}

#[derive(Clone, Default)]
pub(super) struct Answer<'a> {
    pub draft: Draft<'a>,
    pub price: u128,
    pub added: usize,
}

impl<'a> Market<'a> {
    /// What share of the pool it is, in CPU and in memory together.
    pub(super) fn weight(&self, it: Capacity) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        share(it.cpu_mhz, self.whole.cpu_mhz) + share(it.memory_mib, self.whole.memory_mib)
    }

    /// If there is no answer, it gives about how much more room the hosts would need for one.
    pub(super) fn answer(&self, board: &Board<'a>, mut question: Question) -> Result<Answer<'a>, Capacity> {
        question.work.sort_by(|a, b| self.weight(b.takes).total_cmp(&self.weight(a.takes)));
        let (mut answer, mut left) = (Answer::default(), question.work.clone());
        left.retain(|it| !self.lodge(board, &mut answer.draft, *it, &question));
        match left.is_empty() {
            true if question.least == 0 => Ok(answer),
            true => self
                .buy(board, Answer::default(), question.work.clone(), &question)
                .ok_or(Capacity::default()),
            false => {
                let lack = self.lack(&left, question.price);
                self.buy(board, answer, left, &question).ok_or(lack)
            }
        }
    }

    /// Puts it on the fullest host that takes it.
    fn lodge(&self, board: &Board<'a>, draft: &mut Draft<'a>, work: Work, question: &Question) -> bool {
        let roomy =
            &self.hosts[self.hosts.partition_point(|it| it.free.memory_mib < work.takes.memory_mib)..];
        let found = roomy.iter().position(|host| {
            let Some(place) = host.key().map(Place::Machine) else { return false };
            host.free.holds(work.takes)
                && !(question.is_leaving)(place)
                && board.touched(draft, place).is_none_or(|it| it.free.holds(work.takes))
                && board.put(draft, work, place, host)
        });
        board.charge(found.unwrap_or(roomy.len()) / SIZES_PER_TRY);
        found.is_some()
    }

    /// At least the smallest of those that are `left`, and all that no cheaper machine would hold.
    fn lack(&self, left: &[Work], price: u128) -> Capacity {
        let (all, sizes) = (total(left), || left.iter().map(|it| it.takes));
        let cheaper = self.offers.iter().take_while(|it| it.price < price);
        let beyond = cheaper.map(|it| all.minus(it.site.free)).fold(all, least);
        let smallest = sizes().fold(all, least);
        beyond.plus(smallest.minus(beyond))
    }

    /// Each round tries to end with one machine for all that is left, and otherwise goes on with the machine that
    /// takes most for its price.
    fn buy(
        &self,
        board: &Board<'a>,
        mut so_far: Answer<'a>,
        mut left: Vec<Work>,
        question: &Question,
    ) -> Option<Answer<'a>> {
        let mut best: Option<Answer> = None;
        for round in 1..=MOST_ADDED {
            let worthwhile = question.price * (100 - LEAST_SAVING) / 100;
            let limit = best.as_ref().map_or(worthwhile, |it| it.price - 1).checked_sub(so_far.price);
            let offers = &self.offers[..self.offers.partition_point(|it| Some(it.price) <= limit)];
            board.charge(offers.len() * left.len() / SIZES_PER_TRY);
            let all = total(&left);
            let last = offers.chunk_by(|a, b| a.price == b.price).find_map(|alike| {
                // Staying in the zone keeps the pool's machines spread.
                let mut alike = Vec::from_iter(alike.iter().filter(|it| it.site.free.holds(all)));
                alike.sort_by_key(|it| (it.site.key().is_none(), it.zone != question.zone));
                let mut filled =
                    alike.into_iter().filter_map(|it| self.fill(board, &so_far, &left, it, question));
                filled.find(|(it, rest)| rest.is_empty() && it.added >= question.least)
            });
            best = last.map(|(it, _)| it).or(best);
            match (round < MOST_ADDED)
                .then(|| self.best_value(board, &so_far, &left, offers, question))
                .flatten()
            {
                Some(next) if !next.1.is_empty() => (so_far, left) = next,
                _ => break,
            }
        }
        best
    }

    /// The offer that takes most for its price. Sizes alone say in which order to try them, and when to stop.
    fn best_value(
        &self,
        board: &Board<'a>,
        so_far: &Answer<'a>,
        left: &[Work],
        offers: &[Offer<'a>],
        question: &Question,
    ) -> Option<(Answer<'a>, Vec<Work>)> {
        let value = |offer: &Offer, taken| self.weight(taken) / offer.price as f64;
        let hope = |offer: &Offer| {
            let take =
                |sum: Capacity, it: &Work| Some(sum.plus(it.takes)).filter(|it| offer.site.free.holds(*it));
            value(offer, left.iter().fold(Capacity::default(), |sum, it| take(sum, it).unwrap_or(sum)))
        };
        let mut hopes = Vec::from_iter(offers.iter().map(|it| (hope(it), it)));
        hopes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut best, mut best_value) = (None, 0.0);
        for (hope, offer) in hopes {
            if hope <= best_value {
                break;
            }
            let Some((answer, rest)) = self.fill(board, so_far, left, offer, question) else { continue };
            let actual = value(offer, total(left).minus(total(&rest)));
            if actual > best_value {
                (best, best_value) = (Some((answer, rest)), actual);
            }
        }
        best
    }

    /// The answer with the offer as full as it gets, and what is then left. None if it may not be had.
    fn fill(
        &self,
        board: &Board<'a>,
        so_far: &Answer<'a>,
        left: &[Work],
        offer: &Offer<'a>,
        question: &Question,
    ) -> Option<(Answer<'a>, Vec<Work>)> {
        let place = match offer.site.key().map(Place::Machine) {
            Some(place) => Some(place).filter(|it| board.touched(&so_far.draft, *it).is_none())?,
            None => (so_far.added < question.most).then_some(Place::New(question.next + so_far.added))?,
        };
        let added = so_far.added + usize::from(offer.site.key().is_none());
        let mut answer = Answer { draft: so_far.draft.clone(), price: so_far.price + offer.price, added };
        let rest = left.iter().filter(|it| !board.put(&mut answer.draft, **it, place, &offer.site));
        let rest = Vec::from_iter(rest.copied());
        Some((answer, rest))
    }
}

fn total(work: &[Work]) -> Capacity {
    work.iter().fold(Capacity::default(), |sum, it| sum.plus(it.takes))
}

/// The lesser of each resource.
fn least(one: Capacity, other: Capacity) -> Capacity {
    one.minus(one.minus(other))
}

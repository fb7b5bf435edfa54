//! How much of a machine's devices the expected requests could still use, and what an allocation would cost of that.
//!
//! Placing where that loss is least is the fragmentation gradient descent of Weng et al., "Beware of Fragmentation"
//! (USENIX ATC 2023). Their measure counts all free devices if one more task fits. This one takes the mean of that
//! and of what the machine's other resources would last for, so it sees a shortage of CPU coming.

use std::sync::Arc;

use smallvec::SmallVec;

use super::expected::{Amounts, Audience};
use super::fleet::{Fleet, Row};
use super::needs::Needs;
use super::score::{ONE, Points, points};
use crate::model::{Capacity, Device, Profile};
use crate::store::Store;

/// A score that is this many times smaller than another only breaks its ties.
const TIE_BREAK: Points = 1000;

/// What is free of one device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    thousandths: u16,
    /// Its position in the profile's devices.
    model: u16,
}

/// What is free on a machine that has devices.
#[derive(Clone, Default)]
pub(super) struct Stock {
    room: Capacity,
    /// The smallest first.
    pieces: SmallVec<[Piece; 8]>,
    /// How many devices the expected requests could use of it, on average.
    usable: f64,
}

/// A bit for each model of a machine. Those from the 64th on share one.
type Models = u64;

fn bit(model: u16) -> Models {
    1 << model.min(63)
}

/// The expected requests, and which devices of one fleet suit them.
pub(super) struct Appraiser {
    audiences: Arc<[Audience]>,
    fleet: Arc<Fleet>,
    /// By audience, and then by row.
    suited: Vec<Arc<[Models]>>,
}

impl Appraiser {
    fn new(audiences: Arc<[Audience]>, fleet: Arc<Fleet>, earlier: Option<&Self>) -> Self {
        let suited = |audience: &Audience| {
            let mut known = earlier.into_iter().flat_map(|it| it.audiences.iter().zip(&it.suited));
            let known = known.find(|(it, _)| Arc::ptr_eq(&it.filter, &audience.filter));
            let on = |(id, profile): &(_, Arc<Profile>)| {
                let models = profile.devices.iter().zip(0..);
                let models = models.filter(|(device, _)| audience.filter.devices[0].suits_any_of(device));
                let models = models.fold(0, |models, (_, model)| models | bit(model));
                if models != 0 && audience.filter.obstacle(id, profile).is_none() { models } else { 0 }
            };
            known.map_or_else(|| fleet.offers.iter().map(on).collect(), |(_, suited)| suited.clone())
        };
        Self { suited: audiences.iter().map(suited).collect(), audiences, fleet }
    }

    pub(super) fn is_for(&self, audiences: &Arc<[Audience]>) -> bool {
        Arc::ptr_eq(&self.audiences, audiences)
    }

    pub(super) fn expects_requests(&self) -> bool {
        !self.audiences.is_empty()
    }

    /// None if the machine has no devices.
    pub(super) fn stock(&self, store: &Store, row: Row) -> Option<Stock> {
        let profile = Some(self.fleet.profile(row)).filter(|it| !it.devices.is_empty())?;
        let load = store.load(self.fleet.keys[row as usize]);
        let mut stock = Stock { room: profile.usable().minus(load.used), ..Stock::default() };
        for (device, model) in profile.devices.iter().zip(0..) {
            let free =
                |id| u64::from(Device::WHOLE).saturating_sub(load.devices.get(id).copied().unwrap_or(0));
            let pieces = device.ids.iter().map(|id| Piece { thousandths: free(id) as u16, model });
            stock.pieces.extend(pieces.filter(|it| it.thousandths > 0));
        }
        stock.pieces.sort_unstable();
        stock.usable = self.usable(row, stock.room, &stock.pieces);
        Some(stock)
    }

    fn usable(&self, row: Row, room: Capacity, pieces: &[Piece]) -> f64 {
        /// One, less what rounding may take off.
        const ONE_TASK: f64 = 1.0 - 1e-12;
        if pieces.is_empty() {
            return 0.0;
        }
        let (profile, cpu) = (self.fleet.profile(row), room.cpu_mhz as f64);
        let cores = cpu * f64::from(profile.cores) / profile.capacity.cpu_mhz.max(1) as f64;
        // Nothing free must still hold any number of tasks that need none of it.
        let amounts: Amounts =
            [cpu, cores, room.memory_mib as f64, room.disk_mib as f64].map(|it| it.max(f64::EPSILON));
        let mut sum = 0.0;
        for (audience, suited) in self.audiences.iter().zip(&self.suited) {
            let models = suited[row as usize];
            for portion in audience.portions.iter().take_while(|_| models != 0) {
                let large =
                    pieces.iter().rev().take_while(|it| u32::from(it.thousandths) >= portion.thousandths);
                let (count, free) = large
                    .filter(|it| models & bit(it.model) != 0)
                    .fold((0, 0), |(count, free), it| (count + 1, free + u32::from(it.thousandths)));
                let (free, each) =
                    (f64::from(free), f64::from(portion.count) * f64::from(portion.thousandths));
                for size in portion.sizes.iter().take_while(|_| count >= portion.count) {
                    let [a, b, c, d] = std::array::from_fn(|at| amounts[at] * size.inverses[at]);
                    let tasks = least(least(a, b), least(c, d));
                    sum += if tasks >= ONE_TASK {
                        size.weight * (free + least(free, tasks * each))
                    } else {
                        0.0
                    };
                }
            }
        }
        sum / f64::from(2 * Device::WHOLE)
    }

    /// What stands in for the `packing` score on a machine with devices. None if it has too few free.
    pub(super) fn packing(
        &self,
        needs: &Needs,
        (row, stock): (Row, &Stock),
        takes: Capacity,
        packing: Points,
    ) -> Option<Points> {
        let (devices, mut pieces) = (&self.fleet.profile(row).devices, stock.pieces.clone());
        // An estimate of the devices that it would get: the fullest that suit and have room.
        for (at, filter) in needs.filter.devices.iter().enumerate() {
            let (share, mut left) = (filter.request.thousandths() as u16, filter.request.count);
            for piece in pieces.iter_mut().filter(|it| it.thousandths >= share) {
                if left > 0 && (devices.len() == 1 || filter.suits_any_of(&devices[usize::from(piece.model)]))
                {
                    (piece.thousandths, left) = (piece.thousandths - share, left - 1);
                }
            }
            // A later request may fail only because the estimate gave its device to an earlier one.
            if left > 0 && at == 0 {
                return None;
            }
        }
        pieces.retain(|it| it.thousandths > 0);
        pieces.sort_unstable();
        let loss = stock.usable - self.usable(row, stock.room.minus(takes), &pieces);
        let kept = points(1.0 / (1.0 + loss));
        Some(match needs.filter.devices.is_empty() {
            false => kept - kept / TIE_BREAK + packing / TIE_BREAK,
            true if kept == ONE => packing,
            true => packing.min(kept / TIE_BREAK),
        })
    }
}

/// [`f64::min`] without its care for NaN, so that it is one instruction.
fn least(one: f64, other: f64) -> f64 {
    if one < other { one } else { other }
}

/// Every row's stock, kept so that ranking a new group appraises only what it would leave.
#[derive(Default)]
pub(super) struct Stocks {
    appraiser: Option<Arc<Appraiser>>,
    by_row: Vec<Option<Stock>>,
    mark: u64,
    /// Whether `by_row` was appraised for other requests.
    is_outdated: bool,
}

impl Stocks {
    pub(super) fn appraiser(&mut self, audiences: &Arc<[Audience]>, fleet: &Arc<Fleet>) -> Arc<Appraiser> {
        if let Some(known) = self.appraiser.as_ref().filter(|it| it.is_for(audiences)) {
            return known.clone();
        }
        let new = Appraiser::new(audiences.clone(), fleet.clone(), self.appraiser.as_deref());
        self.is_outdated = true;
        self.appraiser.insert(Arc::new(new)).clone()
    }

    /// By row, for the last appraiser.
    pub(super) fn current(&mut self, store: &Store) -> &[Option<Stock>] {
        let Some(appraiser) = &self.appraiser else { return &[] };
        let fleet = &appraiser.fleet;
        match store.machines_changed_since(self.mark).filter(|changed| changed.len() < self.by_row.len()) {
            Some(changed) => {
                for row in changed.filter_map(|machine| fleet.row(machine)) {
                    self.by_row[row as usize] = appraiser.stock(store, row);
                }
                for (stock, row) in self.by_row.iter_mut().zip(0..).take_while(|_| self.is_outdated) {
                    if let Some(stock) = stock {
                        stock.usable = appraiser.usable(row, stock.room, &stock.pieces);
                    }
                }
            }
            None => {
                self.by_row = (0..fleet.keys.len() as Row).map(|row| appraiser.stock(store, row)).collect()
            }
        }
        (self.mark, self.is_outdated) = (store.machine_log_position(), false);
        &self.by_row
    }
}

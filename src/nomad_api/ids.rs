//! Records' ids in the shape of UUIDs.
//!
//! Operators paste an id's first eight digits. Those are a permutation of the low half of the record's number, which
//! differs for each kind of record and each fleet. So they name no two records, and hardly ever one that they were not
//! copied from. The last twelve digits carry the high half.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::http::{Failure, Outcome};
use crate::{AllocationId, DeploymentId, EvaluationId, MachineId};

/// A kind of record that the engine numbers.
pub(super) trait Numbered: Copy {
    const KIND: &str;
    const PLACE: usize;

    fn number(self) -> u64;
    fn with_number(number: u64) -> Self;
}

macro_rules! numbered {
    ($($id:ident $kind:literal $place:literal,)*) => {$(
        impl Numbered for $id {
            const KIND: &str = $kind;
            const PLACE: usize = $place;

            fn number(self) -> u64 {
                self.0
            }

            fn with_number(number: u64) -> Self {
                Self(number)
            }
        }
    )*};
}

numbered! {
    AllocationId "alloc" 0,
    DeploymentId "deployment" 1,
    EvaluationId "eval" 2,
}

/// An odd number, and its inverse modulo 2 to the 32nd.
const FACTOR: (u32, u32) = (0x9e37_79b1, 0x0e8b_2f51);

pub(super) struct Ids {
    fleet: String,
    /// For each kind of record.
    keys: [u128; 3],
    /// The machines as they were last listed, by their UUIDs.
    pub machines: Mutex<BTreeMap<String, MachineId>>,
}

fn hash(fleet: &str, kind: &str, name: &str) -> u128 {
    Sha256::digest([fleet, kind, name].join("\0"))
        .iter()
        .take(16)
        .fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}

fn uuid(bits: u128) -> String {
    let digits = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}

fn fold(bits: u32) -> u32 {
    bits ^ bits >> 16
}

impl Ids {
    pub(super) fn new(fleet: &str) -> Self {
        let keys =
            [AllocationId::KIND, DeploymentId::KIND, EvaluationId::KIND].map(|kind| hash(fleet, kind, ""));
        Self { fleet: fleet.into(), keys, machines: Mutex::default() }
    }

    pub(super) fn show<I: Numbered>(&self, id: I) -> String {
        let (key, low, high) = (self.keys[I::PLACE], id.number() as u32, id.number() >> 32);
        let head = fold(fold((low ^ key as u32).wrapping_mul(FACTOR.0)).wrapping_mul(FACTOR.0));
        let tail = key.wrapping_mul(u128::from(head) << 1 | 1) >> 32;
        uuid(u128::from(head) << 96 | (tail ^ u128::from(high)))
    }

    /// Empty for none.
    pub(super) fn optional<I: Numbered>(&self, id: Option<I>) -> String {
        id.map(|id| self.show(id)).unwrap_or_default()
    }

    pub(super) fn machine(&self, id: &MachineId) -> String {
        uuid(hash(&self.fleet, "node", id.as_str()))
    }

    /// The lowest number whose id starts with these eight digits.
    fn lowest<I: Numbered>(&self, text: &str) -> Option<u64> {
        let head = u32::from_str_radix(text.get(..8)?, 16).ok()?;
        let low = fold(fold(head).wrapping_mul(FACTOR.1)).wrapping_mul(FACTOR.1);
        Some((low ^ self.keys[I::PLACE] as u32).into())
    }

    /// Only a whole id names a record.
    pub(super) fn read<I: Numbered>(&self, text: &str) -> Outcome<I> {
        let high = |text: &str| u64::from_str_radix(text.get(28..)?, 16).ok();
        let read = || {
            let low = self.lowest::<I>(text)?;
            let id = I::with_number((high(text)? ^ high(&self.show(I::with_number(low)))?) << 32 | low);
            (self.show(id) == text).then_some(id)
        };
        read().ok_or_else(|| Failure::not_found(I::KIND))
    }

    /// The few records that a prefix can name, if it has eight digits. A fleet that has made more than 2 to the 34th
    /// of one kind needs whole ids.
    pub(super) fn candidates<I: Numbered>(&self, prefix: &str) -> Option<Vec<I>> {
        if let Ok(id) = self.read(prefix) {
            return Some(vec![id]);
        }
        let low = self.lowest::<I>(prefix)?;
        Some((0..4).map(|high| I::with_number(high << 32 | low)).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn eight_digits_tell_records_kinds_and_fleets_apart_and_every_id_reads_back() {
        let (ids, other) = (Ids::new("one"), Ids::new("two"));
        let mut heads = BTreeSet::new();
        for number in 1..2000 {
            let all = [
                ids.show(AllocationId(number)),
                ids.show(DeploymentId(number)),
                other.show(AllocationId(number)),
            ];
            assert!(all.iter().all(|id| heads.insert(id[..8].to_owned())));
            assert!(ids.candidates(&all[0][..8]).unwrap().contains(&AllocationId(number)));
            assert!(ids.read::<AllocationId>(&all[1]).is_err() && ids.read::<AllocationId>(&all[2]).is_err());
            assert!(ids.read::<AllocationId>(&all[0][..35]).is_err());
        }
        for number in [1, 1 << 32, u64::MAX] {
            assert_eq!(ids.read::<EvaluationId>(&ids.show(EvaluationId(number))).unwrap().0, number);
        }
    }
}

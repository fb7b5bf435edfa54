//! The candidates in a tree by the room that they have, so that a small group need not look at them all.
//!
//! Each node has the [`Envelope`] of the machines below it, from which follows a score that none of them beats.
//! A ranking opens the most promising node until a machine comes up. Any tree would give the same machine;
//! this one gives it soon, because neighbours have about the same size and the same room left. It is a
//! binary trie of [`key`]s, so it needs no balancing.

use super::fleet::Row;
use super::score::{Envelope, Points};

/// Stands for a pair of nodes.
pub(super) type Fork = u32;

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub envelope: Envelope,
    /// The highest of its machines.
    pub affinity: Points,
    /// The lowest of its machines.
    pub row: Row,
    /// None for one machine.
    pub fork: Option<Fork>,
    /// That of one of its machines, and how many leading bits all have in common.
    key: u128,
    shared_bits: u32,
}

impl Node {
    pub(super) fn machine(row: Row, envelope: Envelope, affinity: Points) -> Self {
        Self {
            envelope,
            affinity,
            row,
            fork: None,
            key: key(row, &envelope, affinity),
            shared_bits: u128::BITS,
        }
    }

    /// The child under which `key` belongs.
    fn side(&self, key: u128) -> usize {
        (key << self.shared_bits >> (u128::BITS - 1)) as usize
    }
}

/// The affinity, then the leading digits of four amounts in turn, then the row.
fn key(row: Row, envelope: &Envelope, affinity: Points) -> u128 {
    let [cpu, memory] = envelope.least_usable;
    let amounts = [envelope.most_free.cpu_mhz, envelope.most_free.memory_mib, cpu, memory];
    let room = amounts.into_iter().fold(0, |room, amount| {
        // Five bits of the exponent and eleven of the mantissa, each with three gaps after it.
        let mut bits = u64::from(((amount as f32 + 2.0).to_bits() >> 12) as u16);
        bits = (bits | bits << 24) & 0x0000_00ff_0000_00ff;
        bits = (bits | bits << 12) & 0x000f_000f_000f_000f;
        bits = (bits | bits << 6) & 0x0303_0303_0303_0303;
        room << 1 | (bits | bits << 3) & 0x1111_1111_1111_1111
    });
    u128::from((affinity as f32).to_bits()) << 96 | u128::from(room) << 32 | u128::from(row)
}

#[derive(Clone)]
pub(super) struct RoomTree {
    /// One for each bucket.
    roots: Vec<Option<Node>>,
    forks: Vec<[Node; 2]>,
    unused: Vec<Fork>,
    /// By row, for those that are in the tree.
    keys: Vec<Option<u128>>,
}

impl RoomTree {
    pub(super) fn new(rows: usize, buckets: usize) -> Self {
        Self { roots: vec![None; buckets], forks: Vec::new(), unused: Vec::new(), keys: vec![None; rows] }
    }

    pub(super) fn roots(&self) -> &[Option<Node>] {
        &self.roots
    }

    pub(super) fn children(&self, fork: Fork) -> &[Node; 2] {
        &self.forks[fork as usize]
    }

    /// Takes the row out, and puts it in again if there is a `machine`. A row never changes its bucket.
    pub(super) fn set(&mut self, bucket: usize, row: Row, machine: Option<Node>) {
        let mut root = self.roots[bucket];
        if let Some(key) = std::mem::replace(&mut self.keys[row as usize], machine.map(|it| it.key)) {
            root = root.and_then(|root| self.without(&root, key));
        }
        self.roots[bucket] = match (root, machine) {
            (Some(root), Some(machine)) => Some(self.with(&root, &machine)),
            _ => root.or(machine),
        };
    }

    fn with(&mut self, node: &Node, machine: &Node) -> Node {
        let shared_bits = (node.key ^ machine.key).leading_zeros();
        if let Some(fork) = node.fork.filter(|_| shared_bits >= node.shared_bits) {
            let side = node.side(machine.key);
            let child = self.children(fork)[side];
            self.forks[fork as usize][side] = self.with(&child, machine);
            return self.parent(fork);
        }
        let pair = if node.key < machine.key { [*node, *machine] } else { [*machine, *node] };
        let fork = self.unused.pop().unwrap_or(self.forks.len() as Fork);
        match self.forks.get_mut(fork as usize) {
            Some(unused) => *unused = pair,
            None => self.forks.push(pair),
        }
        self.parent(fork)
    }

    fn without(&mut self, node: &Node, key: u128) -> Option<Node> {
        let (fork, side) = (node.fork?, node.side(key));
        let child = self.children(fork)[side];
        let Some(child) = self.without(&child, key) else {
            self.unused.push(fork);
            return Some(self.children(fork)[1 - side]);
        };
        self.forks[fork as usize][side] = child;
        Some(self.parent(fork))
    }

    fn parent(&self, fork: Fork) -> Node {
        let [low, high] = self.children(fork);
        Node {
            envelope: low.envelope.around(&high.envelope),
            affinity: low.affinity.max(high.affinity),
            row: low.row.min(high.row),
            fork: Some(fork),
            key: low.key,
            shared_bits: (low.key ^ high.key).leading_zeros(),
        }
    }
}

//! The parts of a [`RoomTree`] that one group's ranking has not opened yet.

use std::collections::BinaryHeap;
use std::sync::Arc;

use super::entry::Entry;
use super::fleet::{Fleet, Row};
use super::needs::demand;
use super::room_tree::{Fork, Node, RoomTree};
use crate::model::Capacity;
use crate::model::job::Group;

/// The tag of an entry for one machine. The others have their node's fork.
const MACHINE: Fork = Fork::MAX;

const USUAL_NODES: usize = 32;

pub(super) struct Frontier {
    tree: Arc<RoomTree>,
    /// The least and the most that one allocation takes on any machine.
    takes: [Capacity; 2],
    /// By bucket. No machine under a node has a higher entry than the node's, unless the group is there already.
    nodes: Vec<BinaryHeap<Entry>>,
}

impl Frontier {
    pub(super) fn new(tree: Arc<RoomTree>, fleet: &Fleet, group: &Group) -> Self {
        let takes = fleet.core_extremes.each_ref().map(|profile| demand(group, profile));
        let nodes = tree.roots().iter().map(|root| {
            let mut nodes = BinaryHeap::with_capacity(USUAL_NODES);
            nodes.extend(root.as_ref().and_then(|it| entry(it, takes)));
            nodes
        });
        Self { nodes: nodes.collect(), takes, tree }
    }

    pub(super) fn head(&self, bucket: usize) -> Option<Entry> {
        self.nodes.get(bucket)?.peek().copied()
    }

    /// Replaces the bucket's head by its children, or else returns the machine that it stands for.
    pub(super) fn open(&mut self, bucket: usize) -> Option<Row> {
        let head = self.nodes[bucket].pop()?;
        if head.tag() == MACHINE {
            return Some(head.row());
        }
        for child in self.tree.children(head.tag()).iter().filter_map(|it| entry(it, self.takes)) {
            self.nodes[bucket].push(child);
        }
        None
    }
}

fn entry(node: &Node, takes: [Capacity; 2]) -> Option<Entry> {
    let sum = node.envelope.best_packing(takes)? + node.affinity;
    Some(Entry::new(sum, node.row, node.fork.unwrap_or(MACHINE)))
}

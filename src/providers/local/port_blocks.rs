//! Gives each local machine dynamic ports that no other one on this host has, in any process.
//!
//! Ports go in aligned units. Whoever has a UDP socket bound to a unit's first port has the unit.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;

use super::LocalSettings;

const UNIT: usize = 32;

pub(super) type Block = RangeInclusive<u16>;

/// Every block that the settings allow.
pub(super) fn candidates(settings: &LocalSettings) -> Vec<Block> {
    let size = usize::from(settings.ports_per_machine).next_multiple_of(UNIT);
    if size == 0 {
        return Vec::new();
    }
    let first = usize::from(settings.min_port.max(1)).next_multiple_of(UNIT);
    let starts = (first..).step_by(size).take_while(|start| start + size - 1 <= settings.max_port.into());
    starts.map(|start| start as u16..=(start + size - 1) as u16).collect()
}

/// The blocks of one root's instances, by their id. One that could not be claimed has no sockets.
#[derive(Debug, Default)]
pub(super) struct Claims(BTreeMap<String, (Block, Vec<UdpSocket>)>);

fn claim(block: &Block) -> io::Result<Vec<UdpSocket>> {
    block.clone().step_by(UNIT).map(|port| UdpSocket::bind((Ipv4Addr::LOCALHOST, port))).collect()
}

impl Claims {
    /// Holds exactly these instances' blocks, as far as others have not taken them meanwhile.
    pub(super) fn hold(&mut self, blocks: impl Iterator<Item = (String, Block)>) {
        let mut old = std::mem::take(&mut self.0);
        for (id, block) in blocks {
            let held = old.remove(&id).map(|(_, sockets)| sockets).filter(|sockets| !sockets.is_empty());
            let sockets = held.unwrap_or_else(|| claim(&block).unwrap_or_default());
            self.0.insert(id, (block, sockets));
        }
    }

    /// Claims a free block for the instance `id`, if there is one. The search starts at a place that
    /// `seed` picks, so that the blocks of a host that is down are seldom taken.
    pub(super) fn add(&mut self, id: &str, settings: &LocalSettings, seed: u64) -> io::Result<Option<Block>> {
        let mut blocks = candidates(settings);
        let start = seed.checked_rem(blocks.len() as u64).unwrap_or(0);
        blocks.rotate_left(start as usize);
        for block in blocks {
            if self.0.values().any(|(ours, _)| ours.start() <= block.end() && block.start() <= ours.end()) {
                continue;
            }
            match claim(&block) {
                Ok(sockets) => {
                    self.0.insert(id.into(), (block.clone(), sockets));
                    return Ok(Some(block));
                }
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    pub(super) fn release(&mut self, id: &str) {
        self.0.remove(id);
    }
}

/// The ports of `block` that a task could not listen on now.
pub(super) fn taken(block: Block) -> BTreeSet<u16> {
    block.filter(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err()).collect()
}

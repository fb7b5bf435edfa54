//! Choosing an allocation's ports.

use super::site::Site;
use crate::model::job::Group;
use crate::model::machine::is_usual_network;
use crate::store::Ports;

/// One port of a group.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PortNeed {
    /// Zero for a dynamic one.
    pub value: u16,
    /// Its host network; empty for the machine's own address.
    pub network: String,
    /// Whether it is static, and may be held by others too.
    pub is_shared: bool,
}

impl PortNeed {
    /// Whether it needs one number, and needs it for itself.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.value != 0 && !self.is_shared
    }
}

/// Why a machine cannot give the ports.
#[derive(Debug, PartialEq)]
pub(super) enum PortShortage {
    /// This static port is in use or reserved.
    Static(u16),
    /// It has this many dynamic ports too few.
    Dynamic(usize),
}

pub(super) fn requested(group: &Group) -> Vec<PortNeed> {
    let needs = group.ports().map(|request| PortNeed {
        value: request.value,
        network: if is_usual_network(&request.host_network) {
            String::new()
        } else {
            request.host_network.clone()
        },
        is_shared: request.ignores_collision(),
    });
    needs.collect()
}

/// Fills in the dynamic ports, with numbers that are free on all the machine's addresses. One that a
/// stopping allocation may still hold is the last resort, because the new allocation has to wait for it.
pub(super) fn assign(requested: &[PortNeed], site: &Site, seed: u64) -> Result<Ports, PortShortage> {
    let (profile, load) = (site.profile, site.load);
    for (at, it) in requested.iter().enumerate().filter(|(_, it)| it.value != 0) {
        // Two networks may have one address.
        let is_twin =
            |other: &PortNeed| other.value == it.value && site.is_same_address(&other.network, &it.network);
        let is_held = || {
            site.is_port_held_on(it.value, &it.network)
                || (!profile.host_networks.is_empty() && requested[..at].iter().any(is_twin))
        };
        if profile.reserved_ports.contains(&it.value) || (!it.is_shared && is_held()) {
            return Err(PortShortage::Static(it.value));
        }
    }
    let fixed: Ports = requested.iter().map(|it| it.value).collect();
    let taken = |port: &u16| {
        site.is_port_held(*port) || profile.reserved_ports.contains(port) || fixed.contains(port)
    };
    let mut ports = fixed.clone();
    let mut unfilled = ports.iter_mut().filter(|port| **port == 0).peekable();
    let (low, high) = (profile.min_dynamic_port.max(1), profile.max_dynamic_port);
    if unfilled.peek().is_some() && low <= high {
        let start = fastrand::Rng::with_seed(seed).u16(low..=high);
        let free = (start..=high).chain(low..start).filter(|port| !taken(port));
        let closing = |port: &u16| load.closing_ports.contains_key(port);
        let mut offered = free.clone().filter(|port| !closing(port)).chain(free.filter(closing)).fuse();
        for port in unfilled {
            *port = offered.next().unwrap_or(0);
        }
    }
    match ports.iter().filter(|port| **port == 0).count() {
        0 => Ok(ports),
        missing => Err(PortShortage::Dynamic(missing)),
    }
}

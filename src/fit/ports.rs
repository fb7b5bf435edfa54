//! Choosing an allocation's ports.

use crate::model::Profile;
use crate::model::job::Group;
use crate::store::{Load, Ports};

/// Why a machine cannot give the ports.
#[derive(Debug, PartialEq)]
pub(super) enum PortShortage {
    /// This static port is in use or reserved.
    Static(u16),
    /// It has this many dynamic ports too few.
    Dynamic(usize),
}

/// The group's ports, with zero for each dynamic one.
pub(super) fn requested(group: &Group) -> Ports {
    group.ports().map(|request| request.value).collect()
}

/// Fills in the dynamic ports. One that a stopping allocation may still hold is the last resort,
/// because the new allocation has to wait for it.
pub(super) fn assign(
    requested: &Ports,
    profile: &Profile,
    load: &Load,
    seed: u64,
) -> Result<Ports, PortShortage> {
    let taken = |port: &u16| load.ports.contains_key(port) || profile.reserved_ports.contains(port);
    if let Some(port) = requested.iter().find(|port| **port != 0 && taken(port)) {
        return Err(PortShortage::Static(*port));
    }
    let mut ports = requested.clone();
    let mut unfilled = ports.iter_mut().filter(|port| **port == 0).peekable();
    let (low, high) = (profile.min_dynamic_port.max(1), profile.max_dynamic_port);
    if unfilled.peek().is_some() && low <= high {
        let start = fastrand::Rng::with_seed(seed).u16(low..=high);
        let free = (start..=high).chain(low..start).filter(|port| !taken(port) && !requested.contains(port));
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

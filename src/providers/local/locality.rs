//! Whether a machine is this host. The runner's processes are children of this one, whatever machine
//! they were placed on.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

use crate::executor::layout::{self, INSTANCE};
use crate::model::Assignment;
use crate::os::interfaces;
use crate::providers::SimulatedBroker;

const ONLY_HERE: &str = "the local runner runs allocations only on this host";

fn is_own(address: IpAddr) -> io::Result<bool> {
    let address = address.to_canonical();
    Ok(address.is_loopback()
        || address.is_unspecified()
        || interfaces()?.iter().any(|(_, own)| *own == address))
}

/// Such an instance exists only in this process, whatever address it was given.
fn is_simulated(instance: &str) -> bool {
    instance.strip_prefix(SimulatedBroker::ID_PREFIX).is_some_and(|number| number.parse::<u64>().is_ok())
}

fn literal(address: &str) -> Option<IpAddr> {
    address.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn foreign(address: &str) -> String {
    format!("{ONLY_HERE}, and {address:?} is neither an address of this host nor in the setting addresses")
}

/// Why a machine with this address is refused, as far as that is known without looking up a name.
pub(super) fn refusal_of_address(address: &str, declared: &[String]) -> Option<String> {
    let is_foreign = literal(address).is_some_and(|address| is_own(address).is_ok_and(|is_own| !is_own));
    (is_foreign && !declared.iter().any(|it| it == address)).then(|| foreign(address))
}

/// Why the allocation cannot run here. An error leaves that open.
pub(super) fn refusal(
    root: &Path,
    assignment: &Assignment,
    declared: &[String],
) -> io::Result<Option<String>> {
    let (address, instance) = (assignment.allocation.address.as_str(), assignment.instance.as_deref());
    if instance.is_some_and(is_simulated) {
        return Ok(None);
    }
    // Checks connect to the addresses of its ports' host networks.
    let of_ports = assignment.allocation.ports.iter().map(|port| port.address.as_str());
    for other in BTreeSet::from_iter(of_ports.filter(|it| !it.is_empty() && *it != address)) {
        if let Some(refusal) = look_up(other, declared)? {
            return Ok(Some(refusal));
        }
    }
    if instance.map_or(Ok(false), |id| root.join(layout::encode(id)).join(INSTANCE).try_exists())? {
        return Ok(None);
    }
    if address.is_empty() {
        return Ok(instance.map(|id| {
            format!("{ONLY_HERE}, and instance {id:?} is not the local broker's and has no address to say so")
        }));
    }
    look_up(address, declared)
}

/// Why an address or a name is refused.
fn look_up(address: &str, declared: &[String]) -> io::Result<Option<String>> {
    if declared.iter().any(|it| it == address) {
        return Ok(None);
    }
    let addresses = match literal(address) {
        Some(address) => vec![address],
        None => {
            let unknown =
                |error| io::Error::other(format!("{ONLY_HERE}; cannot look up {address:?}: {error}"));
            (address, 0).to_socket_addrs().map_err(unknown)?.map(|it| it.ip()).collect()
        }
    };
    for address in addresses {
        if is_own(address)? {
            return Ok(None);
        }
    }
    Ok(Some(foreign(address)))
}

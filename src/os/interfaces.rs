//! The addresses of this host.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::net::IpAddr;

/// The IP addresses of the network interfaces, each with its interface's name. Nothing is sent.
pub(crate) fn interfaces() -> io::Result<Vec<(String, IpAddr)>> {
    let (mut first, mut addresses) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only between the call that makes it and the one that frees it, and an
    // address is read as the type that its family names. Each entry has a name.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return Err(io::Error::last_os_error());
        }
        for interface in std::iter::successors(first.as_ref(), |it| it.ifa_next.as_ref()) {
            let address = interface.ifa_addr;
            let name = CStr::from_ptr(interface.ifa_name).to_string_lossy().into_owned();
            match address.as_ref().map(|it| libc::c_int::from(it.sa_family)) {
                Some(libc::AF_INET) => {
                    let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                    addresses.push((name, IpAddr::from(address.sin_addr.s_addr.to_ne_bytes())));
                }
                Some(libc::AF_INET6) => {
                    let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                    addresses.push((name, IpAddr::from(address.sin6_addr.s6_addr)));
                }
                _ => {}
            }
        }
        libc::freeifaddrs(first);
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_loopback_interface_is_among_them() {
        assert!(super::interfaces().unwrap().contains(&("lo".into(), [127, 0, 0, 1].into())));
    }
}

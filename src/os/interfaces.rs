//! The addresses of this host.
#![allow(unsafe_code)]

use std::io;
use std::net::IpAddr;

/// The IP addresses of the network interfaces. Nothing is sent.
pub(crate) fn interface_addresses() -> io::Result<Vec<IpAddr>> {
    let (mut first, mut addresses) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only between the call that makes it and the one that frees it, and an
    // address is read as the type that its family names.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return Err(io::Error::last_os_error());
        }
        for interface in std::iter::successors(first.as_ref(), |it| it.ifa_next.as_ref()) {
            let address = interface.ifa_addr;
            match address.as_ref().map(|it| libc::c_int::from(it.sa_family)) {
                Some(libc::AF_INET) => {
                    let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                    addresses.push(IpAddr::from(address.sin_addr.s_addr.to_ne_bytes()));
                }
                Some(libc::AF_INET6) => {
                    let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                    addresses.push(IpAddr::from(address.sin6_addr.s6_addr));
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
        assert!(super::interface_addresses().unwrap().contains(&[127, 0, 0, 1].into()));
    }
}

//! Lists the pod's network interfaces.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use nix::net::if_::InterfaceFlags;

/// Each one that is up, with its addresses if it has any.
pub fn list() -> io::Result<Vec<(String, Vec<IpAddr>)>> {
    let mut interfaces = BTreeMap::<_, Vec<_>>::new();
    for entry in nix::ifaddrs::getifaddrs()?.filter(|entry| entry.flags.contains(InterfaceFlags::IFF_UP)) {
        let v4 = entry.address.and_then(|address| Some(IpAddr::from(address.as_sockaddr_in()?.ip())));
        let v6 = entry.address.and_then(|address| Some(IpAddr::from(address.as_sockaddr_in6()?.ip())));
        interfaces.entry(entry.interface_name).or_default().extend(v4.or(v6));
    }
    Ok(interfaces.into_iter().collect())
}

/// The pod's first address that is not loopback's.
pub fn own_address() -> Option<IpAddr> {
    list().ok()?.into_iter().flat_map(|(_, addresses)| addresses).find(|address| !address.is_loopback())
}

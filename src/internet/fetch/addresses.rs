//! Which addresses may be fetched from. The fetcher and its NetworkPolicy are both made from these tables.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4(address: [u8; 4], length: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::from_octets(address), length))
}

const fn v6([first, second]: [u16; 2], length: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), length))
}

/// Each range of public addresses, with the parts of it that are not. Outside 2000::/3, IPv6 has none: that leaves out
/// unique local, link-local, multicast, and those that NAT64 turns into any IPv4 address.
pub(crate) const PUBLIC: [(IpNet, &[IpNet]); 2] = [
    (
        v4([0, 0, 0, 0], 0),
        &[
            v4([0, 0, 0, 0], 8),
            v4([10, 0, 0, 0], 8),
            v4([100, 64, 0, 0], 10),
            v4([127, 0, 0, 0], 8),
            // Azure's address for the host, which only looks public.
            v4([168, 63, 129, 16], 32),
            v4([169, 254, 0, 0], 16),
            v4([172, 16, 0, 0], 12),
            v4([192, 0, 0, 0], 24),
            v4([192, 0, 2, 0], 24),
            v4([192, 88, 99, 0], 24),
            v4([192, 168, 0, 0], 16),
            v4([198, 18, 0, 0], 15),
            v4([198, 51, 100, 0], 24),
            v4([203, 0, 113, 0], 24),
            v4([224, 0, 0, 0], 3),
        ],
    ),
    // Protocol assignments with Teredo, documentation, 6to4, and documentation again.
    (v6([0x2000, 0], 3), &[v6([0x2001, 0], 23), v6([0x2001, 0xdb8], 32), v6([0x2002, 0], 16), v6([0x3fff, 0], 20)]),
];

/// `allow` cannot open the fetcher's own loopback, which no policy covers.
pub(super) fn may_be_fetched(address: IpAddr, allow: &[IpNet]) -> bool {
    let address = address.to_canonical();
    let among = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
    let is_public = PUBLIC.iter().any(|(range, reserved)| range.contains(&address) && !among(reserved));
    is_public || among(allow) && !address.is_loopback() && !address.is_unspecified()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allowed(address: &str, allow: &[&str]) -> bool {
        let allow: Vec<_> = allow.iter().map(|range| range.parse().unwrap()).collect();
        may_be_fetched(address.parse().unwrap(), &allow)
    }

    #[test]
    fn only_public_addresses_are_fetched_from() {
        let refused = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.100.100.200 100.127.255.255 127.0.0.1 168.63.129.16 \
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 198.19.255.255 \
            198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 \
            64:ff9b::a00:1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1 ff02::1";
        refused.split_whitespace().for_each(|address| assert!(!allowed(address, &[]), "{address}"));
        let beside_them = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.17.255.255 \
            198.20.0.0 223.255.255.255 ::ffff:11.0.0.0 2001:200:: 2001:db9:: 2003::";
        beside_them.split_whitespace().for_each(|address| assert!(allowed(address, &[]), "{address}"));
    }

    #[test]
    fn allow_opens_its_ranges_and_never_loopback() {
        assert!(allowed("10.200.0.3", &["10.200.0.3/32"]) && allowed("::ffff:10.200.0.3", &["10.200.0.0/24"]));
        assert!(!allowed("10.200.0.4", &["10.200.0.3/32"]));
        for address in ["127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"] {
            assert!(!allowed(address, &["0.0.0.0/0", "::/0"]), "{address}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_the_standard_library_calls_special_is_refused_in_either_form(
            first in prop::sample::select(vec![10u8, 127, 169, 172, 192, 224, 255]),
            second in prop::sample::select(vec![0u8, 16, 31, 168, 254, 255]),
            rest: [u8; 2],
        ) {
            let address = Ipv4Addr::new(first, second, rest[0], rest[1]);
            let is_special = address.is_private() || address.is_loopback() || address.is_link_local() || address.is_multicast();
            let verdicts = [address.into(), address.to_ipv6_mapped().into()].map(|it| may_be_fetched(it, &[]));
            prop_assert!(verdicts[0] == verdicts[1] && !(is_special && verdicts[0]));
        }
    }
}

//! Finds a request's source behind trusted HTTP proxies.

use std::net::{IpAddr, SocketAddr};

use hyper::HeaderMap;

use crate::api::Cidrs;

/// The nearest hop that is no trusted proxy. What lies further off is the visitor's own word.
pub(super) fn source(peer: IpAddr, headers: &HeaderMap, trusted: &Cidrs) -> IpAddr {
    let is_standard = !headers.contains_key("x-forwarded-for");
    let lines = headers.get_all(if is_standard { "forwarded" } else { "x-forwarded-for" });
    let mut hops = lines.iter().rev().flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut source = peer;
    while trusted.contains(source)
        && let Some(hop) = hops.next().and_then(|hop| std::str::from_utf8(hop).ok())
        && let Some(address) = if is_standard { node_for(hop) } else { Some(hop) }.and_then(address)
    {
        source = address.to_canonical();
    }
    source
}

fn node_for(element: &str) -> Option<&str> {
    let mut pairs = element.split(';').filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case("for")).map(|(_, node)| node)
}

fn address(node: &str) -> Option<IpAddr> {
    let node = node.trim().trim_matches('"');
    node.trim_matches(['[', ']']).parse().ok().or_else(|| Some(node.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_hops_are_believed() {
        let trusted = Cidrs(vec!["10.0.0.0/8".parse().unwrap()]);
        for (peer, name, value, expected) in [
            ("192.0.2.1", "x-forwarded-for", "198.51.100.1", "192.0.2.1"),
            ("10.0.0.1", "x-forwarded-for", "203.0.113.9, 198.51.100.1:4711, 10.0.0.2", "198.51.100.1"),
            ("10.0.0.1", "x-forwarded-for", "203.0.113.9, unknown", "10.0.0.1"),
            ("10.0.0.1", "forwarded", "for=203.0.113.9, proto=http;For=\"[2001:db8::1]:80\"", "2001:db8::1"),
            ("10.0.0.1", "via", "203.0.113.9", "10.0.0.1"),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(name, value.parse().unwrap());
            assert_eq!(source(peer.parse().unwrap(), &headers, &trusted).to_string(), expected);
        }
    }
}

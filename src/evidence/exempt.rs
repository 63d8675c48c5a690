//! The addresses that the Honeypot names as its owner's, kept beside its evidence so that no block list holds one.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::api::{Cidrs, HoneypotSpec};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Exempt {
    /// Ignored sources, and proxies that the Honeypot names closely enough for none to be a visitor.
    pub always: Cidrs,
    /// Ranges that hold balancers, and may hold visitors who come through them too.
    pub unless_proxied: Cidrs,
}

impl Exempt {
    pub fn of(spec: &HoneypotSpec) -> Self {
        let relays = spec.mcp.iter().flat_map(|mcp| mcp.trusted_proxies.iter()).map(|net| (net, net.prefix_len() > 0));
        let balancers =
            spec.service.proxy_protocol_from.iter().map(|net| (net, net.prefix_len() == net.max_prefix_len()));
        let mut exempt = Self { always: spec.ignore_sources.clone(), ..Self::default() };
        for (net, is_certain) in relays.chain(balancers) {
            if is_certain { &mut exempt.always } else { &mut exempt.unless_proxied }.0.push(*net);
        }
        exempt
    }

    pub fn covers(&self, address: IpAddr, was_proxied: bool) -> bool {
        self.always.contains(address) || !was_proxied && self.unless_proxied.contains(address)
    }

    pub fn add(&mut self, other: Self) {
        self.always.0.extend(other.always.0);
        self.unless_proxied.0.extend(other.unless_proxied.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_behind_a_balancer_is_exempt_and_a_visitor_behind_one_is_not() {
        let spec = serde_json::json!({
            "service": {"proxyProtocolFrom": ["10.0.0.0/8", "192.0.2.1"]}, "mcp": {"trustedProxies": ["198.51.100.0/24"]},
        });
        let exempt = Exempt::of(&serde_json::from_value(spec).unwrap());
        let covers =
            |address: &str| [false, true].map(|was_proxied| exempt.covers(address.parse().unwrap(), was_proxied));
        let found = ["10.1.2.3", "192.0.2.1", "198.51.100.200", "203.0.113.7"].map(covers);
        assert_eq!(found, [[true, false], [true, true], [true, true], [false, false]]);
    }
}

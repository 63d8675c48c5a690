//! The addresses that the Honeypot names as its owner's, kept beside its evidence so that no block list holds one.

use serde::{Deserialize, Serialize};

use crate::api::{Cidrs, HoneypotSpec};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Exempt {
    pub ignored: Cidrs,
    /// Those that may name a visitor's address, in a PROXY or `X-Forwarded-For` header.
    pub balancers: Cidrs,
}

impl Exempt {
    pub fn of(spec: &HoneypotSpec) -> Self {
        let relays = spec.mcp.iter().flat_map(|mcp| mcp.trusted_proxies.iter());
        let balancers = spec.service.proxy_protocol_from.iter().chain(relays).copied().collect();
        Self { ignored: spec.ignore_sources.clone(), balancers: Cidrs(balancers) }
    }

    pub fn add(&mut self, other: Self) {
        self.ignored.0.extend(other.ignored.0);
        self.balancers.0.extend(other.balancers.0);
    }
}

//! Notices when a balancer seems to hide the real sources.

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Mutex;

use crate::Locked;
use crate::api::Warning;
use crate::event::Text;

/// How many of the latest clients are compared, and how many different ones from a single address look wrong.
const LATEST: usize = 20;
const DIFFERENT: usize = 3;

#[derive(Default)]
pub(super) struct SourceWatch {
    latest: Mutex<VecDeque<(IpAddr, u64)>>,
}

impl SourceWatch {
    pub fn note(&self, address: IpAddr, client: &Text) {
        let mut hasher = DefaultHasher::new();
        client.hash(&mut hasher);
        let mut latest = self.latest.locked();
        latest.push_front((address, hasher.finish()));
        latest.truncate(LATEST);
    }

    pub fn warning(&self) -> Option<Warning> {
        let latest = self.latest.locked();
        let (address, _) = *latest.front()?;
        let clients: HashSet<_> = latest.iter().map(|(_, client)| client).collect();
        let alone = latest.iter().all(|(other, _)| *other == address);
        (alone && is_private(address) && clients.len() >= DIFFERENT).then(|| Warning {
            reason: "SourceHidden".into(),
            message: format!(
                "The latest connections, of several different clients, all came from {address}. If that is a balancer \
                 or a node, visitors share limits and sessions: have it keep their addresses, or send the PROXY \
                 protocol and set service.proxyProtocolFrom."
            ),
        })
    }
}

pub(crate) fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let shared_by_carriers = matches!(address.octets(), [100, 64..=127, ..]);
            address.is_private() || address.is_loopback() || address.is_link_local() || shared_by_carriers
        }
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local(),
    }
}

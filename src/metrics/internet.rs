//! The metrics of the simulated internet. They are apart since a field added to a released struct would break it.

use prometheus::{IntCounter, IntCounterVec, Registry};

use super::{counters, register};

pub(crate) struct InternetMetrics {
    pub answered: IntCounterVec,
    pub http_requests: IntCounterVec,
    pub mails: IntCounter,
    pub fetches: IntCounter,
    pub fetch_failures: IntCounter,
}

impl InternetMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str| register(registry, IntCounter::new(name, help));
        let (kinds, answerers) = (["tcp", "udp", "dns", "tls"], ["site", "fetch", "default"]);
        Ok(Self {
            answered: counters(registry, "network_answered_total", "Attempts that were answered.", "kind", &kinds)?,
            http_requests: counters(registry, "http_requests_total", "Visitors' requests.", "answered_by", &answerers)?,
            mails: counter("mails_total", "Envelopes handed to simulated mail servers.")?,
            fetches: counter("fetches_total", "Requests made of the fetcher.")?,
            fetch_failures: counter("fetch_failures_total", "Files that were refused, or could not be fetched.")?,
        })
    }
}

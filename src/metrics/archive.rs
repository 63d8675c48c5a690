//! The metrics of the archive. They stay at zero without one.

use prometheus::{IntCounter, IntGauge, Registry};

use super::register;

pub(crate) struct ArchiveMetrics {
    pub lag: IntGauge,
    pub pending_sessions: IntGauge,
    pub pending_journal: IntGauge,
    pub sessions: IntCounter,
    pub bytes: IntCounter,
    pub failures: IntCounter,
}

impl ArchiveMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str| register(registry, IntCounter::new(name, help));
        let gauge = |name: &str, help: &str| register(registry, IntGauge::new(name, help));
        Ok(Self {
            lag: gauge("archive_lag_seconds", "The age of the oldest evidence that waits for the bucket.")?,
            pending_sessions: gauge("archive_pending_sessions", "Sealed sessions that are not archived yet.")?,
            pending_journal: gauge("archive_pending_journal_bytes", "Bytes of the journal that are not archived yet.")?,
            sessions: counter("archive_sessions_total", "Sessions archived.")?,
            bytes: counter("archive_bytes_total", "Bytes put in the bucket.")?,
            failures: counter("archive_failures_total", "Rounds of copying that failed.")?,
        })
    }
}

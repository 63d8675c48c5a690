//! The listener's metrics. No label holds anything that a visitor chose.

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

use super::{counters, register};

const SECONDS: &[f64] = &[0.001, 0.01, 0.1, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0];

pub struct ListenerMetrics {
    pub registry: Registry,
    pub connections: IntCounterVec,
    pub connections_open: IntGauge,
    pub connections_closed: IntCounterVec,
    pub connections_ignored: IntCounterVec,
    pub logins: IntCounterVec,
    pub sessions: IntCounterVec,
    pub sessions_open: IntGauge,
    pub sessions_closed: IntCounterVec,
    pub commands: IntCounterVec,
    pub command_timeouts: IntCounter,
    pub files: IntCounterVec,
    pub processes: IntCounter,
    pub network_attempts: IntCounterVec,
    pub forwards: IntCounter,
    pub bait_reads: IntCounter,
    pub mcp_requests: IntCounter,
    pub sandboxes: IntGaugeVec,
    pub warm_wanted: IntGauge,
    pub sandbox_wait: Histogram,
    pub sandbox_start: Histogram,
    pub sandbox_refusals: IntCounterVec,
    pub contained: IntGauge,
    pub recording: IntGauge,
    pub evidence_bytes: IntGauge,
    pub evidence_capacity: IntGauge,
    pub evidence_removed: IntCounterVec,
    pub evidence_gaps: IntCounterVec,
    pub alerts: IntCounterVec,
}

impl ListenerMetrics {
    /// Every series starts at zero, so that its first event shows as an increase.
    pub fn new(honeypot: &str, reasons: &[&str]) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("skep".into()), Some([("honeypot".into(), honeypot.into())].into()))?;
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help));
        let gauge = |name: &str, help: &str| register(&registry, IntGauge::new(name, help));
        let seconds = |name: &str, help: &str| {
            register(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())))
        };
        let by = |name: &str, help: &str, label: &str, values: &[&str]| counters(&registry, name, help, label, values);
        let by_protocol = |name: &str, help: &str| by(name, help, "protocol", &["ssh", "mcp"]);
        let by_reason = |name: &str, help: &str| by(name, help, "reason", reasons);
        let pods = Opts::new("sandboxes", "Sandbox pods that are starting, warm or claimed.");
        Ok(Self {
            connections: by_protocol("connections_total", "Connections recorded.")?,
            connections_open: gauge("connections_open", "Connections open now.")?,
            connections_closed: by_reason("connections_closed_total", "Connections ended or refused.")?,
            connections_ignored: by(
                "connections_ignored_total",
                "Connections that are only counted.",
                "kind",
                &["ignored_source", "health_check", "over_allowance"],
            )?,
            logins: by("logins_total", "Login attempts.", "result", &["accepted", "refused"])?,
            sessions: by_protocol("sessions_total", "Sessions opened.")?,
            sessions_open: gauge("sessions_open", "Sessions not yet sealed.")?,
            sessions_closed: by_reason("sessions_closed_total", "Sessions sealed.")?,
            commands: by_protocol("commands_total", "Commands started.")?,
            command_timeouts: counter("command_timeouts_total", "Commands killed for their time.")?,
            files: by(
                "files_captured_total",
                "File versions captured.",
                "via",
                &["sftp", "scp", "stdin", "write", "network", "fetch"],
            )?,
            processes: counter("processes_total", "Programs executed in sandboxes.")?,
            network_attempts: by("network_attempts_total", "Refused attempts.", "kind", &["tcp", "udp", "dns"])?,
            forwards: counter("forwards_total", "SSH forwarding requests.")?,
            bait_reads: counter("bait_reads_total", "Reads of bait marked alertOnRead.")?,
            mcp_requests: counter("mcp_requests_total", "HTTP requests to the MCP port.")?,
            sandboxes: register(&registry, IntGaugeVec::new(pods, &["state"]))?,
            warm_wanted: gauge("sandboxes_warm_wanted", "The Honeypot's sandbox.warm.")?,
            sandbox_wait: seconds("sandbox_wait_seconds", "How long a session waited for its pod.")?,
            sandbox_start: seconds("sandbox_start_seconds", "From creating a pod until it is proved and ready.")?,
            sandbox_refusals: by_reason("sandbox_refusals_total", "Times that a session got no pod.")?,
            contained: gauge("contained", "1 while sandboxes are proved to reach nothing.")?,
            recording: gauge("recording", "1 while evidence can be written.")?,
            evidence_bytes: gauge("evidence_bytes", "Bytes of evidence stored.")?,
            evidence_capacity: gauge("evidence_capacity_bytes", "Bytes that evidence may take.")?,
            evidence_removed: by("evidence_removed_total", "Removals by retention.", "reason", &["expired", "space"])?,
            evidence_gaps: by_reason("evidence_gaps_total", "Times that something may have gone unrecorded.")?,
            alerts: by("alerts_total", "Alerts.", "result", &["delivered", "failed", "dropped", "suppressed"])?,
            registry,
        })
    }
}

//! The released items of `skep::metrics`.

use std::time::Duration;

use axum::Router;
use prometheus::core::Collector;
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry};
use skep::metrics::{self, listener, operator};

structs! {
    listener::ListenerMetrics {
        registry: Registry, connections: IntCounterVec, connections_open: IntGauge, connections_closed: IntCounterVec,
        connections_ignored: IntCounterVec, logins: IntCounterVec, sessions: IntCounterVec, sessions_open: IntGauge,
        sessions_closed: IntCounterVec, commands: IntCounterVec, command_timeouts: IntCounter, files: IntCounterVec,
        processes: IntCounter, network_attempts: IntCounterVec, forwards: IntCounter, bait_reads: IntCounter,
        mcp_requests: IntCounter, sandboxes: IntGaugeVec, warm_wanted: IntGauge, sandbox_wait: Histogram,
        sandbox_start: Histogram, sandbox_refusals: IntCounterVec, contained: IntGauge, recording: IntGauge,
        evidence_bytes: IntGauge, evidence_capacity: IntGauge, evidence_removed: IntCounterVec,
        evidence_gaps: IntCounterVec, alerts: IntCounterVec,
    };
}

implements! {
    listener::ListenerMetrics;
    operator::OperatorMetrics;
}

signatures! {
    metrics::render: fn(&Registry) -> prometheus::Result<String>;
    metrics::router: fn(Registry) -> Router;
    listener::ListenerMetrics::new: fn(&str, &[&str]) -> prometheus::Result<listener::ListenerMetrics>;
    operator::OperatorMetrics::new: fn(&Registry) -> prometheus::Result<operator::OperatorMetrics>;
    operator::OperatorMetrics::reconciled: fn(&operator::OperatorMetrics, bool, Duration);
    operator::OperatorMetrics::observe: fn(&operator::OperatorMetrics, &str, &str, bool, bool);
    operator::OperatorMetrics::forget: fn(&operator::OperatorMetrics, &str, &str);
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    metrics::register::<M>(registry, metric)
}

//! Where events go besides the volume: standard output and the metrics.

use std::io::Write;
use std::sync::Arc;

use prometheus::IntCounterVec;

use crate::api::{ListenerConfig, LogFormat};
use crate::event::{Body, Event, capped_line};
use crate::metrics::listener::ListenerMetrics;

pub(super) struct Publisher {
    format: LogFormat,
    metrics: Arc<ListenerMetrics>,
}

impl Publisher {
    pub fn new(config: &ListenerConfig, metrics: Arc<ListenerMetrics>) -> Self {
        Self { format: config.spec.evidence.log_format, metrics }
    }

    pub fn publish(&self, event: &Event) {
        self.count(event);
        match self.format {
            LogFormat::Skep => print(event),
            LogFormat::Cowrie => crate::event::cowrie::lines(event).iter().for_each(print),
            LogFormat::None => {}
        }
    }

    fn count(&self, event: &Event) {
        let metrics = &self.metrics;
        let add = |counters: &IntCounterVec, label: &str| counters.with_label_values(&[label]).inc();
        let protocol = event.origin.protocol.as_str();
        match &event.body {
            Body::ConnectionOpened { .. } => add(&metrics.connections, protocol),
            Body::ConnectionClosed { reason, .. } => add(&metrics.connections_closed, reason.as_str()),
            Body::LoginAccepted(_) => add(&metrics.logins, "accepted"),
            Body::LoginRefused(_) => add(&metrics.logins, "refused"),
            Body::SessionOpened { .. } => add(&metrics.sessions, protocol),
            Body::SessionClosed { reason, .. } => add(&metrics.sessions_closed, reason.as_str()),
            Body::SandboxRefused { reason, .. } => add(&metrics.sandbox_refusals, reason.as_str()),
            Body::CommandStarted { .. } => add(&metrics.commands, protocol),
            Body::CommandFinished(finished) if finished.timed_out => metrics.command_timeouts.inc(),
            Body::FileCaptured(capture) => add(&metrics.files, capture.via.as_str()),
            Body::ProcessStarted(_) => metrics.processes.inc(),
            Body::NetworkAttempted { kind, count, .. } => {
                metrics.network_attempts.with_label_values(&[kind]).inc_by((*count).into());
            }
            Body::ForwardRequested { .. } => metrics.forwards.inc(),
            Body::BaitRead { .. } => metrics.bait_reads.inc(),
            Body::McpRequest(_) => metrics.mcp_requests.inc(),
            Body::EvidenceGap { reason, .. } => add(&metrics.evidence_gaps, reason.as_str()),
            Body::EvidenceRemoved { reason, .. } => add(&metrics.evidence_removed, reason.as_str()),
            _ => {}
        }
    }
}

fn print(line: &impl serde::Serialize) {
    let printed =
        capped_line(line).map_err(Into::into).and_then(|line| std::io::stdout().write_all((line + "\n").as_bytes()));
    if let Err(error) = printed {
        tracing::warn!(%error, "cannot print an event");
    }
}

/// The journal has what concerns connections, and where each session begins and ends.
pub(super) fn is_journalled(body: &Body) -> bool {
    matches!(
        body,
        Body::ConnectionOpened { .. }
            | Body::ConnectionClosed { .. }
            | Body::ClientIdentified(_)
            | Body::LoginAccepted(_)
            | Body::LoginRefused(_)
            | Body::SessionOpened { .. }
            | Body::SessionJoined {}
            | Body::SessionClosed { .. }
            | Body::SandboxRefused { .. }
            | Body::ForwardRequested { .. }
            | Body::McpRequest(_)
            | Body::EvidenceRemoved { .. }
    )
}

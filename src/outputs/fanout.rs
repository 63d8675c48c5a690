//! Hands each event to standard output, the metrics and the alerts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use prometheus::{IntCounter, IntCounterVec};

use super::alerts::Alerts;
use super::lines::LineQueue;
use crate::api::{ListenerConfig, LogFormat};
use crate::event::{Body, Event, Origin, Reason, capped_line, capped_line_marked, cowrie, ecs, ocsf};
use crate::metrics::internet::InternetMetrics;
use crate::metrics::listener::ListenerMetrics;
use crate::metrics::register;
use crate::metrics::tripwires::TripwireMetrics;

pub(crate) struct Fanout {
    format: LogFormat,
    stdout: Arc<LineQueue>,
    metrics: Arc<ListenerMetrics>,
    alerts: Arc<Alerts>,
    dropped_total: Option<IntCounter>,
    replayed_total: Option<IntCounter>,
    unarchived_total: Option<IntCounter>,
    internet: Option<InternetMetrics>,
    tripwires: Option<TripwireMetrics>,
    labels: ArcSwap<BTreeMap<String, String>>,
    /// Lines that were dropped since standard output last said so.
    dropped: AtomicU64,
}

impl Fanout {
    pub fn new(
        config: &ListenerConfig,
        stdout: Arc<LineQueue>,
        metrics: Arc<ListenerMetrics>,
        alerts: Arc<Alerts>,
    ) -> Self {
        // These fail only where another listener in this process has the same registry.
        let counter = |name, help| register(&metrics.registry, IntCounter::new(name, help)).ok();
        let dropped_total = counter("log_lines_dropped_total", "Lines that standard output was too slow for.");
        let replayed_total = counter("commands_replayed_total", "Commands answered without a pod.");
        let unarchived_total = counter("evidence_unarchived_total", "Removals of what the archive did not have.");
        let internet = InternetMetrics::new(&metrics.registry).ok();
        Self {
            format: config.spec.evidence.log_format,
            tripwires: TripwireMetrics::new(&metrics.registry).ok(),
            labels: ArcSwap::default(),
            stdout,
            metrics,
            alerts,
            dropped_total,
            replayed_total,
            unarchived_total,
            internet,
            dropped: 0.into(),
        }
    }

    pub fn label(&self, labels: BTreeMap<String, String>) {
        self.labels.store(labels.into());
    }

    pub fn publish(&self, event: &Event) {
        self.count(event);
        self.admit_gap(&event.origin);
        self.print(event);
        self.alerts.offer(event, &self.labels.load());
    }

    fn print(&self, event: &Event) {
        match self.format {
            LogFormat::Skep => self.push(capped_line(event)),
            LogFormat::Cowrie => cowrie::lines(event).iter().for_each(|line| self.push(capped_line(line))),
            LogFormat::Ecs => self.push(capped_line_marked(&ecs::document(event, &self.labels.load()), ecs::OWN)),
            LogFormat::Ocsf => self.push(capped_line_marked(&ocsf::document(event, &self.labels.load()), ocsf::OWN)),
            LogFormat::None => {}
        }
    }

    fn push(&self, line: serde_json::Result<String>) {
        if !line.is_ok_and(|line| self.stdout.push((line + "\n").as_bytes())) {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            self.dropped_total.iter().for_each(IntCounter::inc);
        }
    }

    /// Once standard output is read again, tells its reader what they lack.
    fn admit_gap(&self, origin: &Origin) {
        if self.dropped.load(Ordering::Relaxed) > 0
            && self.stdout.keeps_up()
            && let count @ 1.. = self.dropped.swap(0, Ordering::Relaxed)
        {
            let detail = format!("standard output was not read, and lacks {count} events that are on the volume");
            let gap = Body::EvidenceGap { reason: Reason::Limit, detail };
            self.print(&Event::new(Origin::none(&origin.namespace, &origin.honeypot), 1, None, gap));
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
            Body::CommandReplayed { .. } => self.replayed_total.iter().for_each(IntCounter::inc),
            Body::CommandFinished(finished) if finished.timed_out => metrics.command_timeouts.inc(),
            Body::FileCaptured(capture) => add(&metrics.files, capture.via.as_str()),
            Body::ProcessStarted(_) => metrics.processes.inc(),
            Body::NetworkAttempted { kind, count, .. } => {
                metrics.network_attempts.with_label_values(&[kind]).inc_by((*count).into());
            }
            Body::ForwardRequested { .. } => metrics.forwards.inc(),
            Body::BaitRead { .. } => metrics.bait_reads.inc(),
            Body::BaitUsed(used) => self.tripwires.iter().for_each(|it| add(&it.bait_uses, &used.via)),
            Body::ToolCalled(call) => self.tripwires.iter().for_each(|it| add(&it.tool_calls, &call.outcome)),
            Body::McpRequest(_) => metrics.mcp_requests.inc(),
            Body::EvidenceGap { reason, .. } => add(&metrics.evidence_gaps, reason.as_str()),
            Body::EvidenceUnarchived { .. } => self.unarchived_total.iter().for_each(IntCounter::inc),
            Body::EvidenceRemoved { reason, .. } => add(&metrics.evidence_removed, reason.as_str()),
            body => self.internet.iter().for_each(|metrics| count_internet(metrics, body)),
        }
    }
}

fn count_internet(metrics: &InternetMetrics, body: &Body) {
    match body {
        Body::NetworkAnswered { kind, count, .. } => {
            metrics.answered.with_label_values(&[kind]).inc_by((*count).into())
        }
        Body::HttpRequested(request) => {
            metrics.http_requests.with_label_values(&[&request.answered_by]).inc();
            metrics.fetch_failures.inc_by(request.fetch_error.is_some().into());
        }
        Body::MailSent(_) => metrics.mails.inc(),
        Body::FetchStarted { .. } => metrics.fetches.inc(),
        _ => {}
    }
}

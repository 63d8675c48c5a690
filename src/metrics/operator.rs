//! The operator's metrics.

use std::time::Duration;

use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGaugeVec, Opts, Registry};

use super::register;

pub struct OperatorMetrics {
    reconciles: IntCounterVec,
    reconcile_seconds: Histogram,
    ready: IntGaugeVec,
    listener_up: IntGaugeVec,
}

impl OperatorMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        // Prometheus gives `namespace` to the scraped pod, which here is the operator's.
        let per_honeypot = |name: &str, help: &str| {
            register(registry, IntGaugeVec::new(Opts::new(name, help), &["honeypot_namespace", "honeypot"]))
        };
        let reconciles = Opts::new("skep_reconciles_total", "Passes over a Honeypot, by result.");
        let reconciles = register(registry, IntCounterVec::new(reconciles, &["result"]))?;
        for result in ["ok", "error"] {
            reconciles.with_label_values(&[result]);
        }
        let seconds = HistogramOpts::new("skep_reconcile_duration_seconds", "Time for a pass over a Honeypot.");
        Ok(Self {
            reconciles,
            reconcile_seconds: register(registry, Histogram::with_opts(seconds))?,
            ready: per_honeypot("skep_honeypot_ready", "Whether the Honeypot's Ready condition is True.")?,
            listener_up: per_honeypot("skep_honeypot_listener_up", "Whether the Honeypot's listener answers.")?,
        })
    }

    pub fn reconciled(&self, failed: bool, took: Duration) {
        self.reconciles.with_label_values(&[if failed { "error" } else { "ok" }]).inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub fn observe(&self, namespace: &str, honeypot: &str, ready: bool, listener_up: bool) {
        self.ready.with_label_values(&[namespace, honeypot]).set(ready.into());
        self.listener_up.with_label_values(&[namespace, honeypot]).set(listener_up.into());
    }

    /// Drops the series of a Honeypot that is gone.
    pub fn forget(&self, namespace: &str, honeypot: &str) {
        for gauge in [&self.ready, &self.listener_up] {
            let _ = gauge.remove_label_values(&[namespace, honeypot]);
        }
    }
}

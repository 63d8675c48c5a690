//! Prometheus metrics and the health probe, as the operator and the listener both serve them.

pub(crate) mod archive;
pub(crate) mod internet;
pub mod listener;
pub mod operator;
pub(crate) mod tripwires;

use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use prometheus::{IntCounterVec, Opts, Registry, TEXT_FORMAT, TextEncoder, core::Collector};

/// Adds a new metric to `registry` and hands it back: `register(&registry, IntCounter::new(name, help))?`.
pub fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

/// Counters with one label. Each of `values` starts at zero, so that its first event shows as an increase.
fn counters(
    registry: &Registry,
    name: &str,
    help: &str,
    label: &str,
    values: &[&str],
) -> prometheus::Result<IntCounterVec> {
    let counters = register(registry, IntCounterVec::new(Opts::new(name, help), &[label]))?;
    values.iter().for_each(|value| counters.with_label_values(&[value]).reset());
    Ok(counters)
}

/// The registry in Prometheus's text format.
pub fn render(registry: &Registry) -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// Serves `/metrics` and `/healthz`.
pub fn router(registry: Registry) -> Router {
    let metrics = move || async move {
        render(&registry)
            .map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(|| async { "ok\n" }))
}

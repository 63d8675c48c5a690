//! What the listener says of itself on its metrics port.

use std::sync::{Arc, Mutex, OnceLock};

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};

use crate::Locked;
use crate::api::additions::WholeStatus;
use crate::api::{ListenerStatus, Verdict, Warning};
use crate::metrics::{self, listener::ListenerMetrics};
use crate::outputs::archive::Archiver;
use crate::pods::Pool;
use crate::session::Hub;

#[derive(Default)]
pub(super) struct Health {
    /// Why the volume cannot be opened.
    obstacle: Mutex<Option<Verdict>>,
    serving: OnceLock<(Arc<Hub>, Arc<Pool>)>,
    pub archiver: OnceLock<Arc<Archiver>>,
    /// Of the spec that is in force.
    generation: Mutex<Option<i64>>,
    /// Why a mounted Secret or ConfigMap cannot be used, and what is odd about one that can.
    mount_fault: Mutex<Option<Verdict>>,
    bait_warning: Mutex<Option<Warning>>,
    /// Which long-lived task has ended.
    failure: OnceLock<String>,
}

impl Health {
    pub fn waiting_for(&self, obstacle: Verdict) {
        if self.obstacle.locked().replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            tracing::warn!("{}", obstacle.message);
        }
    }

    pub fn serving(&self, hub: Arc<Hub>, pool: Arc<Pool>) {
        let _ = self.serving.set((hub, pool));
    }

    pub fn runs(&self, generation: Option<i64>) {
        *self.generation.locked() = generation;
    }

    pub fn finds_fault(&self, fault: Option<Verdict>) {
        *self.mount_fault.locked() = fault;
    }

    pub fn warns(&self, warning: Option<Warning>) {
        *self.bait_warning.locked() = warning;
    }

    pub fn failed(&self, failure: &str) {
        tracing::error!("{failure}");
        let _ = self.failure.set(failure.into());
    }

    /// A listener that gives no shells stays ready, so that logins still reach it and are recorded.
    pub fn router(self: Arc<Self>, metrics: &ListenerMetrics) -> Router {
        let health = self.clone();
        let ready =
            async move || if health.serving.get().is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        let health = self.clone();
        let alive = async move || match health.failure.get() {
            None => (StatusCode::OK, "ok\n".into()),
            Some(failure) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{failure}\n")),
        };
        Router::new()
            .route("/healthz", get(alive))
            .route("/readyz", get(ready))
            .route("/status", get(async move || Json(self.whole_status())))
            .fallback_service(metrics::router(metrics.registry.clone()))
    }

    /// It is there once the volume is held.
    pub fn hub(&self) -> Option<Arc<Hub>> {
        self.serving.get().map(|(hub, _)| hub.clone())
    }

    fn whole_status(&self) -> WholeStatus {
        // Read first, so that no verdict is older than the generation that it goes with.
        let generation = *self.generation.locked();
        WholeStatus { released: self.status(), generation, archived: self.archiver.get().and_then(|it| it.verdict()) }
    }

    fn status(&self) -> ListenerStatus {
        let Some((hub, pool)) = self.serving.get() else {
            return ListenerStatus { recording: self.obstacle.locked().clone(), ..ListenerStatus::default() };
        };
        let recording = match hub.store.failure() {
            None => Verdict::good("Writable", "Evidence is being written."),
            Some(cause) => Verdict::bad(
                "VolumeUnwritable",
                format!(
                    "The evidence volume takes no writes, so nobody gets a shell: {cause}. Free, enlarge or remount it."
                ),
            ),
        };
        let mut status =
            ListenerStatus { recording: Some(recording), warnings: hub.warnings(), ..ListenerStatus::default() };
        status.counts.sessions = hub.metrics.sessions_open.get() as u32;
        status.counts.connections = hub.metrics.connections_open.get() as u32;
        pool.report(&mut status);
        status.warnings.extend(self.bait_warning.locked().clone());
        status.sandboxes = self.mount_fault.locked().clone().or(status.sandboxes);
        status
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::Request;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_task_that_has_ended_fails_the_liveness_probe_and_not_the_metrics() {
        let health = Arc::new(Health::default());
        let router = health.clone().router(&ListenerMetrics::new("h", &[]).unwrap());
        let get = async |path| {
            router.clone().oneshot(Request::get(path).body(Body::empty()).unwrap()).await.unwrap().status()
        };
        assert_eq!(get("/healthz").await, StatusCode::OK);
        health.failed("the pool ended");
        assert_eq!([get("/healthz").await, get("/metrics").await], [StatusCode::INTERNAL_SERVER_ERROR, StatusCode::OK]);
    }
}

//! What an owner can have a listener do. It is served on the review port, which only a port-forward reaches.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};

use super::health::Health;
use crate::api::names::{ALERT_TEST_PATH, MARK_PATH};
use crate::evidence::marks::{Change, Mark, Refusal};
use crate::evidence::read::Place;
use crate::evidence::retention;
use crate::off_worker;
use crate::session::Hub;

type Answer<T> = Result<T, (StatusCode, String)>;

pub(super) fn router(health: Arc<Health>) -> Router {
    Router::new().route(ALERT_TEST_PATH, post(alert_test)).route(MARK_PATH, post(mark)).with_state(health)
}

fn hub(health: &Health) -> Answer<Arc<Hub>> {
    health.hub().ok_or((StatusCode::SERVICE_UNAVAILABLE, "the listener is still waiting for its volume".into()))
}

async fn alert_test(State(health): State<Arc<Health>>) -> Answer<String> {
    hub(&health)?.alerts.report_on_test().await.map_err(|report| (StatusCode::BAD_GATEWAY, report))
}

/// `null` only asks whether marks are taken.
async fn mark(
    State(health): State<Arc<Health>>,
    Json(order): Json<Option<(Place, Change)>>,
) -> Answer<Json<Option<Mark>>> {
    let hub = hub(&health)?;
    let size = *hub.config.spec.evidence.size;
    let marked = order.map(|(place, change)| off_worker(|| retention::mark(&hub.store, size, place, change)));
    marked.transpose().map(Json).map_err(|refusal| match refusal {
        Refusal::Io(_) => (StatusCode::INTERNAL_SERVER_ERROR, refusal.to_string()),
        _ => (StatusCode::BAD_REQUEST, refusal.to_string()),
    })
}

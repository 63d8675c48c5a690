//! What a listener does for its volume between visits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinError;

use crate::event::Reason;
use crate::evidence::retention::Retention;
use crate::session::Hub;

const EVERY: Duration = Duration::from_secs(1);
/// How often the volume is searched for unsealed sessions that nothing is seeing through.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Apart from [`watch_volume`], so that a long survey does not hide a volume that has failed.
pub(super) async fn retain(hub: Arc<Hub>) -> JoinError {
    let evidence = &hub.config.spec.evidence;
    let mut retention = Retention::new(*evidence.size, *evidence.retention);
    repeat(move || {
        if let Err(error) = retention.tend_for(&hub.store, hub.as_ref()) {
            tracing::warn!(%error, "cannot clear old evidence");
        }
        hub.metrics.evidence_bytes.set(hub.store.used() as i64);
        hub.metrics.evidence_capacity.set(retention.capacity(&hub.store) as i64);
    })
    .await
}

pub(super) async fn watch_volume(hub: Arc<Hub>) -> JoinError {
    let mut swept = Instant::now();
    repeat(move || {
        hub.store.check();
        let works = hub.store.failure().is_none();
        hub.metrics.recording.set(works.into());
        if !works {
            return hub.end_sessions(Reason::NotRecording);
        }
        if swept.elapsed() > SWEEP_EVERY {
            swept = Instant::now();
            let _ = hub.store.watch(hub.registry.recover(Reason::NotRecording, HashMap::new()));
        }
        let _ = hub.store.watch(hub.save());
    })
    .await
}

/// Ends only if `work` panics.
async fn repeat(mut work: impl FnMut() + Send + 'static) -> JoinError {
    loop {
        let round = tokio::task::spawn_blocking(move || {
            work();
            work
        });
        work = match round.await {
            Ok(work) => work,
            Err(error) => return error,
        };
        tokio::time::sleep(EVERY).await;
    }
}

//! What a listener does for its volume between visits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::Locked;
use crate::event::Reason;
use crate::evidence::retention::Retention;
use crate::session::{self, Hub};

const EVERY: Duration = Duration::from_secs(1);

pub(super) async fn run(hub: Arc<Hub>) {
    let evidence = &hub.config.spec.evidence;
    let retention = Mutex::new(Retention::new(*evidence.size, *evidence.retention));
    // Apart, so that a long survey does not hide a volume that has failed.
    tokio::join!(repeat(&hub, round), repeat(&hub, move |hub| retain(hub, &mut retention.locked())));
}

async fn repeat(hub: &Arc<Hub>, work: impl Fn(&Arc<Hub>) + Send + Sync + 'static) {
    let work = Arc::new(work);
    loop {
        let (hub, work) = (hub.clone(), work.clone());
        if let Err(error) = tokio::task::spawn_blocking(move || work(&hub)).await {
            tracing::error!(%error, "the volume's upkeep failed");
        }
        tokio::time::sleep(EVERY).await;
    }
}

fn retain(hub: &Hub, retention: &mut Retention) {
    if let Err(error) = retention.tend(&hub.store, hub) {
        tracing::warn!(%error, "cannot clear old evidence");
    }
    hub.metrics.evidence_bytes.set(hub.store.used() as i64);
    hub.metrics.evidence_capacity.set(retention.capacity(&hub.store) as i64);
}

fn round(hub: &Arc<Hub>) {
    let had_failed = hub.store.failure().is_some();
    hub.store.check();
    let works = hub.store.failure().is_none();
    hub.metrics.recording.set(works.into());
    if !works {
        return hub.end_sessions(Reason::NotRecording);
    }
    if had_failed {
        let _ = hub.store.watch(session::recover(hub, Reason::NotRecording, HashMap::new()));
    }
    let _ = hub.store.watch(hub.logins.save());
}

//! What a listener does for its volume between visits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::event::Reason;
use crate::session::{self, Hub};

const EVERY: Duration = Duration::from_secs(1);

pub(super) async fn run(hub: Arc<Hub>) {
    loop {
        let shared = hub.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || round(&shared)).await {
            tracing::error!(%error, "the volume's upkeep failed");
        }
        tokio::time::sleep(EVERY).await;
    }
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

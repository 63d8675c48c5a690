//! Recovers a session whose files hold anything at all.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;
use skep::api::ListenerConfig;
use skep::event::{Origin, Reason};
use skep::evidence::format::{CHANGES, Changes, EVENTS, Metadata, SEAL, Seal, session_dir};
use skep::evidence::hash::sha256_of_file;
use skep::evidence::store::Store;
use skep::evidence::writer::SessionWriter;
use skep::metrics::listener::ListenerMetrics;
use skep::session::{self, Hub, Sandbox, Sandboxes};
use tokio::runtime::{Builder, Runtime};

struct NoPods;

impl Sandboxes for NoPods {
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, Reason>> {
        futures::future::err(Reason::SandboxUnavailable).boxed()
    }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static METRICS: LazyLock<Arc<ListenerMetrics>> = LazyLock::new(|| ListenerMetrics::new("h", &[]).unwrap().into());
static CONFIG: LazyLock<Arc<ListenerConfig>> = LazyLock::new(|| {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "u"});
    let spec = json!({"ssh": {}, "evidence": {"logFormat": "None"}});
    let config = json!({
        "namespace": "n", "name": "h", "spec": spec, "sandboxNamespace": "s", "image": "i", "pullSecrets": [],
        "podOwner": owner,
    });
    serde_json::from_value(config).unwrap()
});

/// `input` is the timeline, then a byte 0xff, then the final comparison. The session must end up sealed, with every
/// whole line that it had.
pub fn recover(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == 0xff);
    let (events, changes) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let mut metadata = serde_json::to_value(Origin::none("n", "h")).unwrap();
    let own = json!({"format": 1, "session": "0", "username": "root", "started": "2026-01-01T00:00:00Z"});
    metadata.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    let metadata: Metadata = serde_json::from_value(metadata).unwrap();

    let root = tempfile::tempdir().unwrap();
    let directory = session_dir(root.path(), &metadata);
    RUNTIME.block_on(async {
        let hub = Hub::new(CONFIG.clone(), Store::open(root.path(), "l").unwrap(), METRICS.clone(), Arc::new(NoPods));
        SessionWriter::create(hub.store.clone(), &metadata).unwrap();
        fs::write(directory.join(EVENTS), events).unwrap();
        fs::write(directory.join("changes.part"), changes).unwrap();
        session::recover(&hub, Reason::Interrupted, HashMap::new()).unwrap();
        hub.stop().await;
        assert!(hub.store.unfinished().unwrap().is_empty());
    });

    let read = |name| fs::read(directory.join(name)).unwrap();
    let whole_lines = events.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    assert!(read(EVENTS).starts_with(&events[..whole_lines]));
    serde_json::from_slice::<Changes>(&read(CHANGES)).unwrap();
    for (name, sha256) in serde_json::from_slice::<Seal>(&read(SEAL)).unwrap().files {
        assert_eq!(sha256_of_file(&directory.join(name)).unwrap(), sha256);
    }
}

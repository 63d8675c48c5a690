//! The operator: keeps each Honeypot's children in place, and reports on them.

mod apply;
mod claim;
mod desired;
mod problem;
mod reconcile;
mod status;
mod teardown;
mod validate;
mod watch;

use std::{future::ready, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        Controller, WatchStreamExt, controller,
        events::Recorder,
        reflector::{self, Store},
        watcher,
    },
};

use crate::{
    api::{Honeypot, names},
    metrics::operator::OperatorMetrics,
};

/// How the operator was installed.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Skep's own image, for listeners and witnesses.
    pub image: String,
    /// For Honeypots that name none.
    pub sandbox_image: String,
    /// Secrets in the operator's namespace, to be copied to where pods are made.
    pub pull_secrets: Vec<String>,
    /// Which Honeypots this operator looks after.
    pub selector: String,
    /// How long sandbox pods wait for a listener to come back and collect them.
    pub orphan_grace: Duration,
}

/// A Honeypot as stored. One that cannot be read still has its metadata, and does not stop the watch.
type Stored = DeserializeGuard<Honeypot>;

struct Context {
    client: Client,
    settings: Settings,
    honeypots: Store<Stored>,
    listeners: Store<Pod>,
    applier: Arc<apply::Applier>,
    monitors: status::Monitors,
    events: Recorder,
    metrics: OperatorMetrics,
}

/// Runs until the process is told to stop. There is no leader: every write is idempotent, so two may overlap.
pub async fn run(client: Client, settings: Settings, metrics: OperatorMetrics) {
    let applier = Arc::new(apply::Applier::new(client.clone()));
    let honeypots = watcher::Config::default().labels(&settings.selector);
    let controller = Controller::new(Api::<Stored>::all(client.clone()), honeypots)
        .with_config(controller::Config::default().concurrency(8).debounce(Duration::from_millis(50)));
    let changed = watch::children(&client, &applier, &controller.store());
    let controller = controller.reconcile_on(changed);

    let (listeners, writer) = reflector::store();
    let selector = format!("{},{}={}", names::HONEYPOT_LABEL, names::COMPONENT_LABEL, names::LISTENER_COMPONENT);
    let watch_listeners = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default().labels(&selector))
        .default_backoff()
        .modify(|pod| pod.managed_fields_mut().clear())
        .reflect(writer)
        .for_each(|event| async move {
            if let Err(error) = event {
                tracing::warn!("watching listeners: {error}");
            }
        });

    let context = Arc::new(Context {
        events: Recorder::new(client.clone(), "skep".into()),
        honeypots: controller.store(),
        monitors: status::Monitors::default(),
        client,
        settings,
        listeners,
        applier,
        metrics,
    });
    let reconciles = controller.shutdown_on_signal().run(reconcile::reconcile, reconcile::retry, context.clone());
    let reconciles = reconciles.for_each(|outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("watching Honeypots: {error}");
        }
        ready(())
    });
    tokio::select! {
        () = reconciles => {}
        () = watch_listeners => {}
        () = teardown::sweep(&context) => {}
    }
}

/// Which Honeypot is meant. All names follow from this, even when the spec cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Identity {
    namespace: String,
    name: String,
    uid: String,
}

impl Identity {
    fn of(honeypot: &impl ResourceExt) -> Self {
        Self {
            namespace: honeypot.namespace().unwrap_or_default(),
            name: honeypot.name_any(),
            uid: honeypot.uid().unwrap_or_default(),
        }
    }

    /// Depends on the UID, so that nobody can take the name first, and a successor need not wait for it.
    fn sandbox_namespace(&self) -> String {
        let stem: String = self.name.chars().take(40).collect();
        format!("skep-{stem}-{}", fingerprint(&self.uid))
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Twelve hex digits that stand for `text`.
fn fingerprint(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes())).chars().take(12).collect()
}

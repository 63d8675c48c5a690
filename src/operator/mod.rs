//! The operator: keeps each Honeypot's children in place, and reports on them.

mod advice;
mod apply;
mod claim;
mod context;
mod desired;
mod egress;
mod fetcher;
mod identity;
mod problem;
mod reconcile;
mod remove;
mod settings;
mod status;
mod teardown;
mod trial;
mod validate;
mod watch;

use std::{future::ready, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    runtime::{Controller, WatchStreamExt, controller, events::Recorder, reflector, watcher},
};

pub(crate) use settings::Platform;
pub use settings::Settings;

use self::context::{Context, Stored};
use crate::{api::names, metrics::operator::OperatorMetrics};

/// Runs until the process is told to stop. There is no leader: every write is idempotent, so two may overlap.
pub async fn run(client: Client, settings: Settings, metrics: OperatorMetrics) {
    run_on(Platform::default(), client, settings, metrics).await;
}

pub(crate) async fn run_on(platform: Platform, client: Client, settings: Settings, metrics: OperatorMetrics) {
    let applier = Arc::new(apply::Applier::new(client.clone()));
    let honeypots = watcher::Config::default().labels(&settings.selector);
    let controller = Controller::new(Api::<Stored>::all(client.clone()), honeypots)
        .with_config(controller::Config::default().concurrency(8).debounce(Duration::from_millis(50)));
    let changed = watch::children(&client, &applier, &controller.store());
    let surroundings = watch::surroundings(&client, &controller.store());
    let controller = controller.reconcile_on(futures::stream::select(changed, surroundings));

    let (listeners, writer) = reflector::store();
    let components = [names::LISTENER_COMPONENT, names::TRIAL_COMPONENT].join(",");
    let selector = format!("{},{} in ({components})", names::HONEYPOT_LABEL, names::COMPONENT_LABEL);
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
        platform,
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

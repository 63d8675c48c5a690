//! Follows the listener's configuration in the sandbox namespace. A mounted file would come a minute late.

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::time::sleep;

use super::cluster::RETRY;
use crate::api::names;

/// Its text, at first and after each change.
pub(crate) fn configurations(client: Client, namespace: &str) -> impl Stream<Item = String> + use<> {
    let only = watcher::Config::default().fields(&format!("metadata.name={}", names::LIVE_CONFIG));
    watcher(Api::<ConfigMap>::namespaced(client, namespace), only).applied_objects().filter_map(async |map| match map {
        Ok(map) => map.data?.remove(names::CONFIG_FILE),
        Err(error) => {
            tracing::warn!(%error, "cannot watch the configuration");
            sleep(RETRY).await;
            None
        }
    })
}

//! The real cluster: the calls that a listener makes on its sandbox namespace, each with a deadline, and its watches.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use lru::LruCache;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::cluster::{Cluster, ClusterError, DEADLINE, RETRY};
use super::{exec, status};
use crate::Locked;
use crate::api::{ProbeTarget, names};
use crate::event::Reason;
use crate::sandbox::transport::Streams;

/// The most pods whose fate is remembered once they are gone.
const FATES: NonZero<usize> = NonZero::new(1024).unwrap();

pub(super) struct ApiServer {
    client: Client,
    api: Api<Pod>,
    namespace: String,
    pods: reflector::Store<Pod>,
    fates: Arc<Mutex<LruCache<String, Reason>>>,
    changed: watch::Receiver<()>,
}

impl ApiServer {
    /// Returns once the pods are known.
    pub async fn watch(client: Client, namespace: &str) -> Self {
        let api = Api::<Pod>::namespaced(client.clone(), namespace);
        let ((pods, writer), (announce, mut changed)) = (reflector::store(), watch::channel(()));
        let fates = Arc::new(Mutex::new(LruCache::new(FATES)));
        let noted = fates.clone();
        let events = watcher(api.clone(), watcher::Config::default()).modify(move |pod| {
            pod.managed_fields_mut().clear();
            // A pod that a visit ended with needs no entry.
            if let Some(fate) = status::fate(pod).filter(|fate| *fate != Reason::SandboxDied) {
                noted.locked().put(pod.name_any(), fate);
            }
        });
        tokio::spawn(settled(events.reflect(writer), "pods").map(move |()| announce.send_replace(())).count());
        let _ = changed.changed().await;
        Self { client, api, namespace: namespace.into(), pods, fates, changed }
    }
}

/// One item each time that a watch's store has a new, whole picture.
fn settled<K>(
    events: impl Stream<Item = watcher::Result<watcher::Event<K>>>,
    what: &'static str,
) -> impl Stream<Item = ()> {
    events.filter_map(move |event| async move {
        match event {
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => None,
            Ok(_) => Some(()),
            Err(error) => {
                tracing::warn!(%error, "cannot watch the sandboxes' {what}");
                sleep(RETRY).await;
                None
            }
        }
    })
}

impl Cluster for ApiServer {
    fn pod(&self, name: &str) -> Option<Arc<Pod>> {
        self.pods.get(&ObjectRef::new(name).within(&self.namespace))
    }

    fn last_fate(&self, name: &str) -> Option<Reason> {
        self.fates.locked().peek(name).copied()
    }

    fn pods(&self) -> Vec<Arc<Pod>> {
        self.pods.state()
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changed.clone()
    }

    fn policies(&self) -> BoxStream<'static, Vec<Arc<NetworkPolicy>>> {
        let (api, (policies, writer)) = (Api::namespaced(self.client.clone(), &self.namespace), reflector::store());
        let events = watcher(api, watcher::Config::default()).reflect(writer);
        settled(events, "NetworkPolicies").map(move |()| policies.state()).boxed()
    }

    fn create(&self, pod: Pod) -> BoxFuture<'_, Result<(), ClusterError>> {
        async move { Ok(timeout(DEADLINE, self.api.create(&PostParams::default(), &pod)).await?.map(drop)?) }.boxed()
    }

    /// The label is only advice for whoever looks, so a failure is not worth more than a line.
    fn mark_claimed<'a>(&'a self, name: &'a str) -> BoxFuture<'a, ()> {
        let patch =
            Patch::Merge(serde_json::json!({"metadata": {"labels": {names::STATE_LABEL: names::STATE_CLAIMED}}}));
        Box::pin(async move {
            if let Ok(Err(error)) =
                timeout(DEADLINE, self.api.patch_metadata(name, &PatchParams::default(), &patch)).await
            {
                tracing::debug!(%error, pod = name, "cannot label a pod as claimed");
            }
        })
    }

    /// Never forced: a pod that is gone from the API server while it still runs is outside its NetworkPolicy.
    fn delete<'a>(&'a self, name: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            loop {
                match timeout(DEADLINE, self.api.delete(name, &DeleteParams::default())).await {
                    Ok(Ok(_)) => return,
                    Ok(Err(kube::Error::Api(status))) if status.code == 404 => return,
                    Ok(Err(error)) => tracing::warn!(%error, pod = name, "cannot delete a pod yet"),
                    Err(error) => tracing::warn!(%error, pod = name, "cannot delete a pod yet"),
                }
                sleep(RETRY).await;
            }
        })
    }

    fn exec<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Streams, ClusterError>> {
        Box::pin(async move {
            let (input, output) = timeout(DEADLINE, exec::witness(&self.client, &self.namespace, name)).await??;
            Ok(Streams::new(input, output))
        })
    }

    /// Discovery tells this to every account, so the listener needs no right to read endpoints.
    fn advertised(&self) -> BoxFuture<'_, Vec<ProbeTarget>> {
        Box::pin(async move {
            let Ok(Ok(found)) = timeout(DEADLINE, self.client.list_core_api_versions()).await else {
                return Vec::new();
            };
            let addresses = found.server_address_by_client_cidrs.into_iter().map(|entry| entry.server_address);
            addresses.filter_map(|address| address.try_into().ok()).collect()
        })
    }
}

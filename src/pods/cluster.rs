//! The calls that a listener makes on its sandbox namespace, each with a deadline, and its view of the pods there.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::exec;
use crate::api::names;
use crate::session::{Attachment, Link, LinkError};

const DEADLINE: Duration = Duration::from_secs(15);
/// Before a watch or a deletion is tried again. Constant, since containment must not go unwatched for long.
pub(super) const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("the API server did not answer within {DEADLINE:?}")]
    Slow(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Link(#[from] LinkError),
}

fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

pub(super) struct Cluster {
    api: Api<Pod>,
    namespace: String,
    pods: reflector::Store<Pod>,
    changed: watch::Receiver<()>,
}

impl Cluster {
    /// Returns once the pods are known.
    pub async fn watch(client: Client, namespace: &str) -> Self {
        let api = Api::<Pod>::namespaced(client, namespace);
        let ((pods, writer), (announce, mut changed)) = (reflector::store(), watch::channel(()));
        let events = watcher(api.clone(), watcher::Config::default()).modify(|pod| pod.managed_fields_mut().clear());
        tokio::spawn(async move {
            let mut events = events.reflect(writer).boxed();
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                    Ok(_) => announce.send_replace(()),
                    Err(error) => {
                        tracing::warn!(%error, "cannot watch the sandbox pods");
                        sleep(RETRY).await;
                    }
                }
            }
        });
        let _ = changed.changed().await;
        Self { api, namespace: namespace.into(), pods, changed }
    }

    pub fn pod(&self, name: &str) -> Option<Arc<Pod>> {
        self.pods.get(&ObjectRef::new(name).within(&self.namespace))
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        self.pods.state()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.clone()
    }

    /// Waits until `check` has something to say of the pod, or of its absence.
    pub async fn until<T>(&self, name: &str, mut check: impl FnMut(Option<&Pod>) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = check(self.pod(name).as_deref()) {
                return found;
            }
            let _ = timeout(RETRY, changes.changed()).await;
        }
    }

    pub async fn create(&self, pod: &Pod) -> Result<(), ClusterError> {
        timeout(DEADLINE, self.api.create(&PostParams::default(), pod)).await??;
        Ok(())
    }

    /// The label is only advice for whoever looks, so a failure is not worth more than a line.
    pub async fn mark_claimed(&self, name: &str) {
        let patch =
            Patch::Merge(serde_json::json!({"metadata": {"labels": {names::STATE_LABEL: names::STATE_CLAIMED}}}));
        if let Ok(Err(error)) = timeout(DEADLINE, self.api.patch_metadata(name, &PatchParams::default(), &patch)).await
        {
            tracing::debug!(%error, pod = name, "cannot label a pod as claimed");
        }
    }

    /// Goes on until the API server has taken it. Never forced: a pod that is gone from the API server while it
    /// still runs is outside its NetworkPolicy.
    pub async fn delete(&self, name: &str) {
        loop {
            match timeout(DEADLINE, self.api.delete(name, &DeleteParams::default())).await {
                Ok(Ok(_)) => return,
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => return,
                Ok(Err(error)) => tracing::warn!(%error, pod = name, "cannot delete a pod yet"),
                Err(error) => tracing::warn!(%error, pod = name, "cannot delete a pod yet"),
            }
            sleep(RETRY).await;
        }
    }

    /// Opens a stream to the pod's witness, which also says which session has claimed it.
    pub async fn attach(&self, name: &str, acked: u64) -> Result<(Attachment, Option<String>), ClusterError> {
        let client = self.api.clone().into_client();
        let (input, output) = timeout(DEADLINE, exec::witness(&client, &self.namespace, name)).await??;
        Ok(Link::open(input, output, acked).await?)
    }
}

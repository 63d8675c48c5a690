//! What the pool needs of a cluster: its view of the sandbox namespace, and a few calls.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use tokio::sync::watch;
use tokio::time::timeout;

use super::status;
use crate::api::ProbeTarget;
use crate::event::Reason;
use crate::sandbox::link::{Attachment, Link, LinkError};
use crate::sandbox::transport::{Redialled, Streams};

/// For each call to the API server.
pub(super) const DEADLINE: Duration = Duration::from_secs(15);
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

pub(super) trait Cluster: Send + Sync {
    fn pod(&self, name: &str) -> Option<Arc<Pod>>;
    /// What became of a pod that has lately gone.
    fn last_fate(&self, name: &str) -> Option<Reason>;
    fn pods(&self) -> Vec<Arc<Pod>>;
    /// Of the pods. It is closed if they are no longer watched.
    fn changes(&self) -> watch::Receiver<()>;
    /// All the namespace's policies, at first and after each change.
    fn policies(&self) -> BoxStream<'static, Vec<Arc<NetworkPolicy>>>;
    fn create(&self, pod: Pod) -> BoxFuture<'_, Result<(), ClusterError>>;
    fn mark_claimed<'a>(&'a self, name: &'a str) -> BoxFuture<'a, ()>;
    /// Goes on until the API server has taken it.
    fn delete<'a>(&'a self, name: &'a str) -> BoxFuture<'a, ()>;
    /// Opens a stream to the pod's witness.
    fn exec<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Streams, ClusterError>>;
    /// Where an API server says that it is itself, behind its Service.
    fn advertised(&self) -> BoxFuture<'_, Vec<ProbeTarget>>;
}

impl dyn Cluster {
    /// Opens a link to a new pod's witness, which outlasts its streams for as long as the witness may run.
    pub async fn attach(self: Arc<Self>, name: &str) -> Result<Attachment, ClusterError> {
        let (streams, name) = (self.exec(name).await?, name.to_owned());
        let redial = move || {
            let (cluster, name) = (self.clone(), name.clone());
            let redialling = async move {
                if !cluster.pod(&name).is_some_and(|pod| status::witness_may_run(&pod)) {
                    return Redialled::Gone;
                }
                cluster.exec(&name).await.map_or(Redialled::NotYet, Redialled::Open)
            };
            redialling.boxed()
        };
        Ok(Link::over(streams, 0, Some(Box::new(redial))).await?.0)
    }

    /// Waits until `check` has something to say of the pod, or of its absence.
    pub async fn until<T>(&self, name: &str, mut check: impl FnMut(Option<&Pod>) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = check(self.pod(name).as_deref()) {
                return found;
            }
            if let Ok(Err(_)) = timeout(RETRY, changes.changed()).await {
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

//! A session's hold on its pod. Whoever drops it, for whatever cause, deletes the pod.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cluster::{ClusterError, RETRY};
use super::fleet::Fleet;
use super::status;
use crate::Locked;
use crate::api::names;
use crate::event::Reason;
use crate::sandbox::link::{Attachment, Link};
use crate::sandbox::pod::{Identity, Pod};

/// How long a witness is sought: longer than an API server or kubelet takes to restart.
const REATTACH_TIMEOUT: Duration = Duration::from_secs(120);
/// The kubelet looks at its containers once a second.
const STATUS_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Lease {
    pub fleet: Arc<Fleet>,
    pub name: String,
    pub image: String,
    pub revoked: CancellationToken,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.fleet.visited.locked().remove(&self.name);
        self.fleet.update(|roster, now| roster.spend(&self.name, now));
    }
}

impl Pod for Lease {
    fn identity(&self) -> Identity {
        let pod = self.fleet.cluster.pod(&self.name);
        let the_box =
            pod.iter().flat_map(|pod| status::containers(pod)).find(|container| container.name == names::BOX_CONTAINER);
        let image_digest = the_box.and_then(|container| container.image_id.rsplit('@').next()).map(Into::into);
        Identity { name: self.name.clone(), image: self.image.clone(), image_digest }
    }

    fn revoked(&self) -> CancellationToken {
        self.revoked.clone()
    }

    fn vacate(&self) {
        self.fleet.visited.locked().remove(&self.name);
        self.fleet.with(|roster, _| roster.vacate(&self.name));
    }

    fn reattach(&self, acked: u64) -> BoxFuture<'_, Option<Attachment>> {
        let cluster = &self.fleet.cluster;
        let seeking = async move {
            while cluster.pod(&self.name).is_some_and(|pod| status::witness_may_run(&pod)) {
                match async { Ok::<_, ClusterError>(Link::over(cluster.exec(&self.name).await?, acked, None).await?) }
                    .await
                {
                    // A pod that no session has claimed has nothing to tell.
                    Ok((attachment, session)) => return session.map(|_| attachment),
                    Err(error) => tracing::debug!(%error, pod = self.name, "cannot reach a witness yet"),
                }
                sleep(RETRY).await;
            }
            None
        };
        timeout(REATTACH_TIMEOUT, seeking).map(|found| found.ok().flatten()).boxed()
    }

    fn cause_of_death(&self) -> BoxFuture<'_, Option<Reason>> {
        let cause = self.fleet.cluster.until(&self.name, |pod| match pod {
            Some(pod) => status::fate(pod),
            None => Some(self.fleet.cluster.last_fate(&self.name).unwrap_or(Reason::SandboxDied)),
        });
        timeout(STATUS_TIMEOUT, cause).map(Result::ok).boxed()
    }
}

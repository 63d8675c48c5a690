//! What a session needs of a sandbox, with no word of where it runs.

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::link::Attachment;
use crate::event::Reason;
use crate::wire::Host;

pub trait Sandboxes: Send + Sync {
    /// A sandbox that is proved to reach nothing and was never used. Dropping the future gives up the place.
    fn claim(&self) -> BoxFuture<'_, Result<Sandbox, Reason>>;
}

pub struct Sandbox {
    pub pod: Box<dyn Pod>,
    pub attachment: Attachment,
    pub host: Host,
}

pub struct Identity {
    pub name: String,
    pub image: String,
    pub image_digest: Option<String>,
}

/// Dropping it deletes the pod.
pub trait Pod: Send + Sync {
    fn identity(&self) -> Identity;
    /// Cancelled when containment is no longer proved.
    fn revoked(&self) -> CancellationToken;
    /// The visit is over and only collection remains, so the next visitor may wait for this place.
    fn vacate(&self);
    /// Opens a new stream, trying for as long as the witness may still be there.
    fn reattach(&self, acked: u64) -> BoxFuture<'_, Option<Attachment>>;
    /// What became of the box, if it has died. Waits a moment for the cluster to notice.
    fn cause_of_death(&self) -> BoxFuture<'_, Option<Reason>>;
}

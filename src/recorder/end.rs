//! The end of a session, which its recorder, its witness and its deadlines can each bring about.

use std::sync::{Arc, Mutex, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::event::Reason;

#[derive(Clone, Default)]
pub(crate) struct EndSignal {
    reason: Arc<Mutex<Option<Reason>>>,
    ended: CancellationToken,
    left_with: Arc<OnceLock<Reason>>,
    unattended: CancellationToken,
}

impl EndSignal {
    /// The first reason stands.
    pub fn end(&self, reason: Reason) {
        self.reason.locked().get_or_insert(reason);
        self.ended.cancel();
        self.unattended.cancel();
    }

    /// Replaces a reason that was only a sign of `cause`.
    pub fn refine(&self, signs: &[Reason], cause: Reason) {
        self.reason.locked().iter_mut().filter(|reason| signs.contains(reason)).for_each(|reason| *reason = cause);
    }

    pub fn reason(&self) -> Option<Reason> {
        *self.reason.locked()
    }

    pub fn is_ending(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// The visitor has gone, for this reason, and the session goes on only for what they have left running.
    pub fn linger(&self, reason: Reason) {
        let _ = self.left_with.set(reason);
        self.unattended.cancel();
    }

    pub fn is_lingering(&self) -> bool {
        !self.is_attended() && !self.is_ending()
    }

    /// Whether it is neither ending nor lingering.
    pub fn is_attended(&self) -> bool {
        !self.unattended.is_cancelled()
    }

    /// Returns when it ends, or begins to linger.
    pub async fn unattended(&self) -> Reason {
        self.unattended.cancelled().await;
        self.reason().or(self.left_with.get().copied()).unwrap_or(Reason::Shutdown)
    }

    pub async fn wait(&self) -> Reason {
        self.ended.cancelled().await;
        self.reason().unwrap_or(Reason::Shutdown)
    }
}

//! Gets a session that has ended collected and sealed, however often the volume refuses.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::witness::{self, Collection};
use crate::auth::logins::Logins;
use crate::event::Reason;
use crate::evidence::writer::Unfinished;
use crate::off_worker;
use crate::recorder::record::{Recorder, RecorderContext};
use crate::recorder::resume::{Reopened, resume};

/// How often a volume that takes no writes is looked at.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// After an attempt that failed, the pause doubles up to this. Each failed write ends the other sessions too.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Conclusion<'a> {
    pub recorders: &'a Arc<RecorderContext>,
    pub logins: &'a Logins,
    pub stopping: &'a CancellationToken,
}

impl Conclusion<'_> {
    pub async fn conclude(&self, recorder: &Arc<Recorder>, collection: Collection) {
        if collection.is_settled() {
            let Err(error) = recorder.seal().await else { return };
            tracing::warn!(%error, "cannot seal a session yet");
        }
        let (reason, has_hole) = (recorder.end.wait().await, recorder.is_broken());
        self.retry(recorder.give_up(), reason, collection, has_hole).await;
    }

    pub async fn recover(&self, session: Unfinished, reason: Reason, collection: Collection) {
        self.retry(session, reason, collection, reason == Reason::NotRecording).await;
    }

    async fn retry(&self, session: Unfinished, reason: Reason, mut collection: Collection, has_hole: bool) {
        let mut backoff = POLL_INTERVAL;
        loop {
            let mut pause = POLL_INTERVAL;
            if self.recorders.store.failure().is_none() {
                match self.attempt(session.clone(), reason, &mut collection, has_hole).await {
                    Ok(()) => return,
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        return tracing::error!(%error, "cannot recover a session; its files stay as they are");
                    }
                    Err(error) => tracing::warn!(%error, "cannot seal a session yet"),
                }
                backoff = LONGEST_PAUSE.min(backoff * 2);
                pause = backoff;
            }
            if self.stopping.run_until_cancelled(sleep(pause)).await.is_none() {
                return collection.leave_to_successor();
            }
        }
    }

    async fn attempt(
        &self,
        session: Unfinished,
        reason: Reason,
        collection: &mut Collection,
        has_hole: bool,
    ) -> io::Result<()> {
        let Some(Reopened { recorder, awaits_collection }) = off_worker(|| resume(self.recorders, session, reason))?
        else {
            return Ok(());
        };
        if has_hole && recorder.is_open() {
            let detail = "the volume took no writes, so what last passed between visitor and box may be left out";
            recorder.gap(Reason::NotRecording, detail.into());
        }
        if awaits_collection {
            *collection = witness::collect(&recorder, self.logins, std::mem::take(collection)).await;
        }
        recorder.seal().await
    }
}

//! Follows a session's witness until it has been collected, over as many streams as that takes.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::observe::{Observer, Seen};
use super::{Attachment, Pod, Session, Witnessed};
use crate::Locked;
use crate::event::Reason;
use crate::wire::{EVIDENCE_CHANNEL, Order};

/// How long the final comparison may take.
const COLLECTION_LIMIT: Duration = Duration::from_secs(300);
/// How often a broken stream is replaced.
const REATTACHMENTS: usize = 5;
/// In a burst, one acknowledgement covers this many observations.
const ACK_EVERY: u64 = 32;

/// Ends by dropping the pod, which deletes it.
pub(super) async fn follow(session: Arc<Session>, pod: Box<dyn Pod>, mut attachment: Attachment) {
    let mut acked = session.recorder.locked().tally.last_witness_seq;
    let mut failure = String::new();
    for _ in 0..=REATTACHMENTS {
        match listen(&session, pod.as_ref(), &mut attachment, &mut acked).await {
            Ok(()) => {
                if session.ended().await == Reason::SandboxDied
                    && let Some(cause) = pod.cause_of_death().await
                {
                    session.refine_end(Reason::SandboxDied, cause);
                }
                return;
            }
            Err(cause) => failure = cause,
        }
        if !attachment.link.lost().is_cancelled() {
            break;
        }
        tracing::warn!(session = session.id(), failure, "lost a session's witness");
        session.end(Reason::StreamLost);
        pod.vacate();
        match pod.reattach(acked).await {
            Some(next) => attachment = next,
            None => break,
        }
    }
    if let Some(cause) = pod.cause_of_death().await {
        session.refine_end(Reason::StreamLost, cause);
        session.refine_end(Reason::SandboxDied, cause);
    }
    session.gap(Reason::NotCollected, failure);
}

/// Records what comes over one stream, and orders the collection once the session has ended.
async fn listen(
    session: &Arc<Session>,
    pod: &dyn Pod,
    Attachment { link, witnessed }: &mut Attachment,
    acked: &mut u64,
) -> Result<(), String> {
    let (mut observer, revoked, mut deadline) = (Observer::new(session), pod.revoked(), None);
    loop {
        let next = tokio::select! {
            biased;
            () = revoked.cancelled(), if !session.is_ending() => {
                session.end(Reason::NotContained);
                continue;
            }
            _ = session.ended(), if deadline.is_none() => {
                pod.vacate();
                link.send(Order::Collect);
                deadline = Some(Instant::now() + COLLECTION_LIMIT);
                continue;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                return Err(format!("the comparison took more than {COLLECTION_LIMIT:?}"));
            }
            next = witnessed.recv() => next.ok_or_else(|| link.failure())?,
        };
        match next {
            Witnessed::Content(data) => {
                observer.content(&data);
                link.send(Order::Credit { channel: EVIDENCE_CHANNEL, bytes: data.len() as u32 });
            }
            Witnessed::Observed { seq, micros, observation } => {
                if observer.observe(seq, micros, observation) == Seen::All {
                    // A witness that a listener before this one had told to collect may be first to say so.
                    session.end(Reason::SandboxDied);
                    return Ok(());
                }
                *acked = seq;
                if witnessed.is_empty() || seq % ACK_EVERY == 0 {
                    link.send(Order::Ack { seq });
                }
            }
        }
    }
}

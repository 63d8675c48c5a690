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
/// An acknowledgement that frees no content waits, for this many observations or this long, and so stays out of
/// the way of the visitor's next command.
const ACK_EVERY: u64 = 32;
const ACK_DELAY: Duration = Duration::from_millis(100);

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
    let (mut ack_due, mut had_content) = (None, false);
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
            () = sleep_until(ack_due.unwrap_or_else(Instant::now)), if ack_due.is_some() => {
                link.send(Order::Ack { seq: *acked });
                ack_due = None;
                continue;
            }
            next = witnessed.recv() => next.ok_or_else(|| link.failure())?,
        };
        match next {
            Witnessed::Content(data) => {
                had_content = true;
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
                if had_content && witnessed.is_empty() || seq % ACK_EVERY == 0 {
                    link.send(Order::Ack { seq });
                    (ack_due, had_content) = (None, false);
                } else {
                    ack_due.get_or_insert_with(|| Instant::now() + ACK_DELAY);
                }
            }
        }
    }
}

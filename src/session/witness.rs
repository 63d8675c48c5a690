//! Follows a session's witness until it has been collected, over as many streams as that takes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::replay::Trial;
use super::slots::Slot;
use crate::auth::logins::Logins;
use crate::event::Reason;
use crate::internet::{Route, Uplink};
use crate::recorder::observe::{NotStored, Observer, dialler};
use crate::recorder::record::Recorder;
use crate::sandbox::link::{Attachment, Witnessed};
use crate::sandbox::pod::Pod;
use crate::sandbox::socket::Socket;
use crate::wire::{CHUNK, EVIDENCE_CHANNEL, Observation, Order};

/// How long the final comparison may take.
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(300);
/// How often a stream that is lost is replaced, for the collection.
const REATTACHMENTS: usize = 5;
/// Acknowledgements and credit wait, for this many observations or bytes of content or this long, since each order
/// costs a trip through the API server.
const ACK_EVERY: u64 = 128;
const ACK_BYTES: usize = CHUNK / 2;
const ACK_DELAY: Duration = Duration::from_millis(100);

/// What a session's pod still owes it.
#[derive(Default)]
pub(super) enum Collection {
    /// Nothing: there was no pod, or all that could be had from it is recorded.
    #[default]
    Settled,
    /// The volume refused what the witness saw, and the witness keeps it. The stream is kept until the order to stop
    /// the visitor has surely gone down it.
    Owed { pod: Box<dyn Pod>, _stream: Option<Attachment> },
    /// The pod is gone, for this cause, and the record does not yet say so.
    Lost(String),
}

impl Collection {
    pub fn owed_by(pod: Option<Box<dyn Pod>>) -> Self {
        pod.map_or_else(|| Self::Lost("the pod was gone".into()), |pod| Self::Owed { pod, _stream: None })
    }

    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Settled)
    }

    /// Dropping the pod would delete it. The next listener collects it, or else the operator deletes it.
    pub fn leave_to_successor(self) {
        if let Self::Owed { pod, .. } = self {
            std::mem::forget(pod);
        }
    }
}

/// What a session has that is followed from its start, and one that is only recovered has not.
#[derive(Default)]
pub(super) struct Live {
    /// Freed when the session ends.
    pub slot: Option<Slot>,
    pub uplink: Option<Arc<Uplink>>,
    pub trial: Option<Arc<Trial>>,
}

/// Why a stream gave no last observation.
enum Interruption {
    NotStored,
    Failed(String),
}

/// Gets what is owed to a session that has ended.
pub(super) async fn collect(recorder: &Arc<Recorder>, logins: &Logins, collection: Collection) -> Collection {
    match collection {
        Collection::Settled => Collection::Settled,
        Collection::Lost(cause) => give_up(recorder, cause),
        Collection::Owed { pod, .. } => match pod.reattach(recorder.last_witness_seq()).await {
            Some(attachment) => follow(recorder, logins, pod, attachment, Live::default()).await,
            None => give_up(recorder, "the pod was gone".into()),
        },
    }
}

/// Ends by dropping the pod, which deletes it, unless it still holds evidence.
pub(super) async fn follow(
    recorder: &Arc<Recorder>,
    logins: &Logins,
    pod: Box<dyn Pod>,
    mut attachment: Attachment,
    live: Live,
) -> Collection {
    let mut follower = Follower { recorder, logins, pod: pod.as_ref(), live, acked: recorder.last_witness_seq() };
    let (end, mut failure) = (&recorder.end, String::new());
    for _ in 0..=REATTACHMENTS {
        match follower.listen(&mut attachment).await {
            Ok(()) => {
                if end.wait().await == Reason::SandboxDied
                    && let Some(cause) = pod.cause_of_death().await
                {
                    end.refine(&[Reason::SandboxDied], cause);
                }
                return Collection::Settled;
            }
            Err(Interruption::NotStored) => {
                follower.vacate();
                attachment.link.send(Order::Collect);
                return Collection::Owed { pod, _stream: Some(attachment) };
            }
            Err(Interruption::Failed(cause)) => failure = cause,
        }
        if !attachment.link.lost().is_cancelled() {
            break;
        }
        tracing::warn!(failure, "lost a session's witness");
        end.end(Reason::StreamLost);
        follower.vacate();
        match pod.reattach(follower.acked).await {
            Some(next) => attachment = next,
            None => break,
        }
    }
    match pod.cause_of_death().await {
        Some(cause @ (Reason::OutOfMemory | Reason::DiskLimit)) => {
            end.refine(&[Reason::StreamLost, Reason::SandboxDied, Reason::ClientClosed, Reason::ConnectionLost], cause);
        }
        Some(cause) => end.refine(&[Reason::StreamLost], cause),
        None => {}
    }
    give_up(recorder, failure)
}

fn give_up(recorder: &Recorder, cause: String) -> Collection {
    recorder.gap(Reason::NotCollected, cause.clone());
    if recorder.is_broken() { Collection::Lost(cause) } else { Collection::Settled }
}

struct Follower<'a> {
    recorder: &'a Arc<Recorder>,
    logins: &'a Logins,
    pod: &'a dyn Pod,
    live: Live,
    /// The last observation that is stored.
    acked: u64,
}

impl Follower<'_> {
    fn vacate(&mut self) {
        self.pod.vacate();
        self.live.slot = None;
    }

    /// Records what comes over one stream, and orders the collection once the session has ended.
    async fn listen(&mut self, Attachment { link, witnessed }: &mut Attachment) -> Result<(), Interruption> {
        let (logins, end, revoked) = (self.logins, &self.recorder.end, self.pod.revoked());
        let planting = |planter: &_, path: &str, before: &str, after: &str| logins.learn(planter, path, before, after);
        let mut observer = Observer::new(self.recorder, &planting);
        let (mut deadline, mut ack_due, mut uncredited, mut unacked) = (None, None, 0, 0);
        let (uplink, mut is_crowded) = (self.live.uplink.clone(), false);
        let mut spent = uplink.as_ref().map(|uplink| uplink.spent().clone());
        loop {
            let next = tokio::select! {
                biased;
                () = revoked.cancelled(), if !end.is_ending() => {
                    end.end(Reason::NotContained);
                    continue;
                }
                _ = end.wait(), if deadline.is_none() => {
                    self.vacate();
                    link.send(Order::Collect);
                    deadline = Some(Instant::now() + COLLECTION_TIMEOUT);
                    continue;
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return Err(Interruption::Failed(format!("the comparison took more than {COLLECTION_TIMEOUT:?}")));
                }
                () = sleep_until(ack_due.unwrap_or_else(Instant::now)), if ack_due.is_some() => {
                    link.send(Order::Ack { seq: self.acked });
                    ack_due = None;
                    continue;
                }
                Some(()) = OptionFuture::from(spent.clone().map(|spent| spent.cancelled_owned())) => {
                    link.send(Order::Offline);
                    spent = None;
                    continue;
                }
                Some(news) = OptionFuture::from(uplink.as_ref().map(|uplink| uplink.crowding(is_crowded))) => {
                    is_crowded = news;
                    link.send(Order::Crowded(is_crowded));
                    continue;
                }
                next = witnessed.recv() => next.ok_or_else(|| Interruption::Failed(link.failure()))?,
            };
            self.live.trial.iter().for_each(|trial| trial.witnessed(&next));
            match next {
                Witnessed::Content(data) => {
                    (uncredited, unacked) = (uncredited + data.len(), unacked + data.len());
                    observer.content(&data);
                    if uncredited >= ACK_BYTES {
                        let bytes = std::mem::take(&mut uncredited) as u32;
                        link.send(Order::Credit { channel: EVIDENCE_CHANNEL, bytes });
                    }
                }
                Witnessed::Dialled { channel, host, port, process } => {
                    let (socket, route) = (Socket::new(link, channel), Route::Dialled(dialler(process)));
                    if let Some(admitted) = self.live.uplink.as_ref().and_then(|it| it.admit(route, &host, port)) {
                        admitted.spawn(socket);
                    }
                }
                Witnessed::Observed { observation: Observation::Collected, .. } => {
                    // A witness that a listener before this one had told to collect may be first to say so.
                    end.end(Reason::SandboxDied);
                    return Ok(());
                }
                Witnessed::Observed { seq, micros, observation } => {
                    observer.observe(seq, micros, observation).map_err(|NotStored| Interruption::NotStored)?;
                    self.acked = seq;
                    if unacked >= ACK_BYTES && witnessed.is_empty() || seq % ACK_EVERY == 0 {
                        link.send(Order::Ack { seq });
                        (ack_due, unacked) = (None, 0);
                    } else {
                        ack_due.get_or_insert_with(|| Instant::now() + ACK_DELAY);
                    }
                }
            }
        }
    }
}

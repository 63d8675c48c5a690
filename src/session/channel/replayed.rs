//! Gives a command the answer that it is known to have, in the place of a program in a pod.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::inbox::Inbox;
use super::peer::Peer;
use crate::event::Reason;
use crate::session::lifecycle::{Session, Shell};
use crate::session::replay::{Key, Offer, Printed, Reply};
use crate::wire::{Exit, Order, Stream};

/// How long the end of the input is waited for. Many clients send it only once their command has been accepted.
const INPUT_TIMEOUT: Duration = Duration::from_millis(500);
/// What a real run takes beyond this is the command's own time, and a replay takes it too.
const OVERHEAD: Duration = Duration::from_millis(100);

/// Where a program's output is to come from.
pub(super) enum Venue {
    Pod(Shell),
    Replay(Arc<Reply>),
}

/// A visitor who waits for a pod is answered as soon as somebody else's run has made the answer known.
pub(super) async fn find_venue(session: &Session, key: Option<Key>, inbox: &Inbox) -> Result<Venue, Reason> {
    let Some((trial, key)) = session.trial.as_ref().zip(key).filter(|(trial, _)| trial.is_blank(0)) else {
        return session.shell().await.map(Venue::Pod);
    };
    if let Some(offer) = trial.replays.offer(&key).filter(|offer| !offer.is_due || session.would_wait())
        && let Some(reply) = accept(session, offer, inbox).await.filter(|_| trial.is_blank(0))
    {
        return Ok(Venue::Replay(reply));
    }
    let learning = async {
        let offer = trial.replays.next_offer(&key).await;
        accept(session, offer, inbox).await.filter(|_| trial.is_blank(1))
    };
    tokio::select! {
        biased;
        shell = session.shell() => shell.map(Venue::Pod),
        Some(reply) = learning => Ok(Venue::Replay(reply)),
    }
}

/// Returns when a real run would have ended, unless the offer is not for this visitor.
async fn accept(session: &Session, offer: Offer, inbox: &Inbox) -> Option<Arc<Reply>> {
    if session.has_remembered_files().await {
        return None;
    }
    if offer.awaits_end_of_input {
        timeout(INPUT_TIMEOUT, inbox.spoken.cancelled()).await.ok()?;
    }
    if offer.takes > OVERHEAD {
        sleep(offer.takes - OVERHEAD).await;
    }
    (!inbox.has_had_input()).then_some(offer.reply)
}

pub(super) struct Replayed(pub Printed);

impl Peer for Replayed {
    async fn changed(&self) {
        std::future::pending().await
    }

    fn room(&self) -> usize {
        0
    }

    fn write(&mut self, _: Bytes) {}

    fn order(&mut self, _: Order) {}

    fn take_output(&mut self) -> Option<(Stream, Bytes)> {
        let streams = [(Stream::Stdout, &mut self.0.stdout), (Stream::Stderr, &mut self.0.stderr)];
        let (stream, data) = streams.into_iter().find(|(_, data)| !data.is_empty())?;
        Some((stream, std::mem::take(data).into()))
    }

    fn exit(&self) -> Option<Exit> {
        Some(Exit::Code(self.0.status))
    }

    fn is_over(&self) -> bool {
        self.0.stdout.is_empty() && self.0.stderr.is_empty()
    }
}

//! Gives a command the answer that it is known to have, in the place of a program in a pod.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::inbox::Inbox;
use super::peer::Peer;
use crate::event::Reason;
use crate::session::lifecycle::{Session, Shell};
use crate::session::replay::{Key, Printed, Replays, Reply, Trial};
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
    let may_replay = |(trial, _): &(&Trial, Key)| trial.is_blank(0) && !session.may_have_remembered_files();
    let Some((trial, key)) = session.trial.as_deref().zip(key).filter(may_replay) else {
        return session.shell().await.map(Venue::Pod);
    };
    let replay = async |own| {
        let reply = accept(&trial.replays, &key, inbox).await?;
        (trial.is_blank(own) && !session.may_have_remembered_files()).then_some(Venue::Replay(reply))
    };
    if !trial.replays.takes_check(&key, session.would_wait())
        && let Some(venue) = replay(0).await
    {
        return Ok(venue);
    }
    let shell = tokio::select! {
        biased;
        shell = session.shell() => shell,
        Some(venue) = trial.replays.confirmed(&key).then(|()| replay(1)) => return Ok(venue),
    };
    match shell {
        Ok(shell) => Ok(Venue::Pod(shell)),
        Err(reason) if session.is_ending() => Err(reason),
        Err(reason) => replay(0).await.ok_or(reason),
    }
}

/// Returns when a real run would have ended, if the answer is still known then and no input has come.
async fn accept(replays: &Replays, key: &Key, inbox: &Inbox) -> Option<Arc<Reply>> {
    let offer = replays.offer(key)?;
    if offer.awaits_end_of_input {
        timeout(INPUT_TIMEOUT, inbox.spoken.cancelled()).await.ok()?;
    }
    if offer.takes > OVERHEAD {
        sleep(offer.takes - OVERHEAD).await;
    }
    replays.offer(key).map(|offer| offer.reply).filter(|_| !inbox.has_had_input())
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

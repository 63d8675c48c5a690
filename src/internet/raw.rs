//! Keeps the first bytes of what no service takes: a protocol that Skep does not speak, or what follows one.

use std::io::Cursor;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryFutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::io::InspectReader;

use super::call::{Call, Io};
use super::tls_loss;
use crate::Locked;
use crate::wire::{FIRST_BYTES, FIRST_BYTES_READ};

/// A client that waits for an answer gets none, and a script must go on before its command is out of time.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
/// What comes within this is one event.
const BURST: Duration = Duration::from_millis(200);
const EVENTS: usize = 8;

/// How much has been kept of one connection.
#[derive(Default)]
pub(super) struct FirstBytes {
    bytes: usize,
    events: usize,
}

impl FirstBytes {
    /// Returns when the client has finished, or been silent for as long as `patience`.
    pub async fn keep(&mut self, mut client: impl AsyncRead + Unpin, call: &Call, patience: Duration) {
        while self.events < EVENTS && self.bytes < FIRST_BYTES {
            let (mut limited, mut burst) = ((&mut client).take((FIRST_BYTES - self.bytes) as u64), Vec::new());
            if !hear(&mut limited, &mut burst, call, patience).await {
                return;
            }
            let end = Instant::now() + BURST;
            while let Ok(Ok(1..)) = timeout_at(end, limited.read_buf(&mut burst)).await {}
            (self.bytes, self.events) = (self.bytes + burst.len(), self.events + 1);
            // A failure has ended the session, and so this connection.
            let _ = call.sent(if call.is_tls { "tls" } else { "tcp" }, &burst);
        }
        let mut rest = Vec::with_capacity(FIRST_BYTES);
        while hear(&mut client, &mut rest, call, patience).await {
            call.allowance.refuse("only the first 4096 bytes, in up to 8 events, are kept of an unknown protocol");
            rest.clear();
        }
    }

    /// Ends the server's side. The client's sends succeed until the relay closes, so they are kept until then.
    pub async fn see_out(&mut self, unread: Vec<u8>, mut client: impl Io, call: &Call) {
        let _ = client.shutdown().await;
        self.keep(Cursor::new(unread).chain(client), call, Duration::MAX).await;
    }
}

/// The client, with what has been read of it to be read again.
pub(super) fn put_back(read: Vec<u8>, client: impl Io) -> impl Io {
    let (reader, writer) = tokio::io::split(client);
    tokio::io::join(Cursor::new(read).chain(reader), writer)
}

/// Says whether anything came.
async fn hear(mut client: impl AsyncRead + Unpin, into: &mut Vec<u8>, call: &Call, patience: Duration) -> bool {
    let read = client.read_buf(into).inspect_err(|error| tls_loss::note_fault(&call.allowance, error));
    matches!(timeout(patience, read).await, Ok(Ok(1..)))
}

/// A copy of the first bytes that a library has read, in case it finds fault with them.
#[derive(Clone, Default)]
pub(super) struct Overheard(Arc<Mutex<Vec<u8>>>);

impl Overheard {
    pub fn tap<T: Io>(&self, client: T) -> impl Io + use<T> {
        let copy = self.0.clone();
        InspectReader::new(client, move |data| {
            let mut copy = copy.locked();
            let room = FIRST_BYTES_READ - copy.len();
            copy.extend(data.get(..room).unwrap_or(data));
        })
    }

    /// The copy begins anew.
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.locked())
    }
}

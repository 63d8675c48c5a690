//! Shows the visit what passes between the socket and russh.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::opening::PACKET_LIMIT;
use super::visit::Visit;
use crate::ingress::accept::Socket;

/// What RFC 4253 has every server take. Only a very long command is larger.
const USUAL_PACKET: usize = 35_000;
/// The connections that may send larger ones.
static LARGE_PACKETS: Semaphore = Semaphore::const_new(128);

pub(super) struct Tap {
    socket: Socket,
    visit: Arc<Visit>,
    /// Kept to the end, as russh keeps the buffer.
    large: Option<SemaphorePermit<'static>>,
}

impl Tap {
    pub fn new(socket: Socket, visit: Arc<Visit>) -> Self {
        Self { socket, visit, large: None }
    }

    fn may_claim(&mut self, length: usize) -> bool {
        if length > USUAL_PACKET && self.large.is_none() {
            self.large = LARGE_PACKETS.try_acquire().ok();
        }
        self.visit.session().is_some() && (length <= USUAL_PACKET || self.large.is_some())
    }
}

impl AsyncRead for Tap {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // russh sets aside whatever length a packet claims, up to 256 KiB, and then waits for it. That claim shows
        // here as the size of the read, and thousands of strangers must not be able to make it.
        if buffer.remaining() > PACKET_LIMIT && !self.may_claim(buffer.remaining()) {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, "an oversized packet")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        Poll::Ready(self.visit.heard(buffer.filled().get(before..).unwrap_or_default()))
    }
}

impl AsyncWrite for Tap {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.visit.answered();
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

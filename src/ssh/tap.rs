//! Shows the visit what passes between the socket and russh.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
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
        // A session's end closes its connection, but only at the next poll, for which it has woken the task. Until then
        // russh would read on, and each byte would be recorded, also on a volume whose lack of room was the cause.
        if self.visit.session().is_some_and(|session| !session.recorder.end.is_attended()) {
            return Poll::Pending;
        }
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
        let was_greeted = &self.visit.connection.was_greeted;
        // russh's first line is the banner, which the client has had.
        if was_greeted.load(Ordering::Relaxed) {
            let end = bytes.iter().position(|byte| *byte == b'\n');
            was_greeted.store(end.is_none(), Ordering::Relaxed);
            return Poll::Ready(Ok(end.map_or(bytes.len(), |end| end + 1)));
        }
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use futures::FutureExt;
    use serde_json::json;
    use tokio::io::AsyncReadExt;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::event::Reason;
    use crate::session::tests::rig::Rig;
    use crate::ssh::visit::Server;

    #[tokio::test]
    async fn nothing_more_is_taken_from_a_visitor_whose_session_has_ended() {
        let (rig, _) = Rig::new(json!({}), 0);
        let (visitor, hub) = (rig.visit(1), &rig.hub);
        let server = Server {
            config: Arc::default(),
            login_timeout: *hub.config.spec.limits.login_timeout,
            logins: hub.logins.clone(),
            registry: hub.registry.clone(),
        };
        let visit = Visit::new(server.into(), visitor.connection);
        visit.logged_in(visitor.session.clone());
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (reading, writing) = TcpStream::connect(port.local_addr().unwrap()).await.unwrap().into_split();
        let mut tap = Tap::new(tokio::io::join(Cursor::new(b"ab".to_vec()).chain(reading), writing), visit);

        assert_eq!(tap.read_u8().now_or_never().map(Result::unwrap), Some(b'a'));
        visitor.session.end(Reason::Space);
        assert_eq!(tap.read_u8().now_or_never().map(Result::unwrap), None);
    }
}

//! A TCP connection of the box's, as a stream in the listener. Nothing here records.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::link::Link;
use super::process::Process;
use crate::wire::{Answer, Channel, Question, WINDOW};

/// Each credit is a trip through the API server, so a few connections that move much get this much more at once.
const WIDENING: u32 = 4 * WINDOW;
static WIDE: Semaphore = Semaphore::const_new(16);

/// Dropping it closes the connection. It waits for ever once the link is lost.
pub(crate) struct Socket {
    channel: Process,
    unread: Bytes,
    moved: u64,
    wide: Option<SemaphorePermit<'static>>,
}

impl Socket {
    /// For a connection that the witness has reported, or is about to make.
    pub fn new(link: &Link, channel: Channel) -> Self {
        Self { channel: Process::on(link, channel), unread: Bytes::new(), moved: 0, wide: None }
    }

    /// To a port of the box's loopback.
    pub async fn connect(link: &Link, channel: Channel, address: SocketAddr) -> Option<Self> {
        let socket = Self::new(link, channel);
        (link.ask(Question::Connect { channel, address }).await? == Answer::Yes).then_some(socket)
    }

    fn count(&mut self, bytes: usize) {
        self.moved += bytes as u64;
        if self.wide.is_none() && self.moved > WINDOW.into() {
            self.wide = WIDE.try_acquire().ok().inspect(|_| self.channel.widen(WIDENING));
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            self.channel.pipe().reader.register(context.waker());
            let has_ended = self.channel.has_output_ended();
            match self.channel.take_output() {
                Some((_, data)) => self.unread = data,
                None if has_ended => {}
                None => return Poll::Pending,
            }
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        self.count(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.channel.pipe().writer.register(context.waker());
        let data = data.get(..self.channel.room()).unwrap_or(data);
        if data.is_empty() {
            return Poll::Pending;
        }
        self.channel.write(Bytes::copy_from_slice(data));
        self.count(data.len());
        Poll::Ready(Ok(data.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.channel.end_input();
        Poll::Ready(Ok(()))
    }
}

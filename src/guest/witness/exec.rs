//! One exec stream: the standard input and output of an `attach` process, read and written without waiting.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::wake::Interest;
use crate::guest::link::Link;
use crate::wire::{CHUNK, Decoder, Order, Report, encode};

pub struct Exec {
    /// To the `attach` process, which ends when this closes.
    attached: Link,
    input: OwnedFd,
    output: OwnedFd,
    decoder: Decoder,
    incoming: Vec<u8>,
}

impl Exec {
    pub fn accept(socket: UnixStream) -> io::Result<Self> {
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut attached = Link::new(socket);
        attached.receive::<()>()?;
        let (input, output) = (attached.take_fd()?, attached.take_fd()?);
        for fd in [attached.as_fd(), input.as_fd(), output.as_fd()] {
            rustix::io::ioctl_fionbio(fd, true)?;
        }
        Ok(Self { attached, input, output, decoder: Decoder::for_orders(), incoming: Vec::with_capacity(2 * CHUNK) })
    }

    pub fn interests(&self, would_write: bool) -> impl Iterator<Item = Interest<'_>> {
        let output = would_write.then(|| (self.output.as_fd(), PollFlags::OUT));
        [self.attached.as_fd(), self.input.as_fd()].map(|fd| (fd, PollFlags::IN)).into_iter().chain(output)
    }

    /// Reads what has come. It is an error that the stream, or the process that stands for it, has ended.
    pub fn fill(&mut self) -> io::Result<()> {
        self.incoming.clear();
        match rustix::io::read(&self.input, spare_capacity(&mut self.incoming)) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) => {
                self.decoder.feed(&self.incoming);
                Ok(())
            }
            Err(Errno::AGAIN) => match self.attached.fill() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
                other => other,
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Adds the length of the order's frame to `count`.
    pub fn take(&mut self, count: &mut u64) -> io::Result<Option<Order>> {
        self.decoder.take_counted(count).map_err(io::Error::other)
    }

    /// Returns how much there was room for.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match rustix::io::write(&self.output, bytes) {
            Err(Errno::AGAIN) => Ok(0),
            written => Ok(written?),
        }
    }

    /// Sends a short first report, for which an unused pipe has room. A failure shows at the next read.
    pub fn greet(&self, report: &Report) {
        let mut frame = Vec::new();
        let _ = encode(report, &mut frame).map(|()| self.write(&frame));
    }
}

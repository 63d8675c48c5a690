//! The exec stream to one listener: orders in, reports and the backlog out, without ever waiting.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::backlog::{Backlog, Item};
use super::wake::Interest;
use crate::guest::link::Link;
use crate::wire::{CHUNK, Decoder, Order, Report, WINDOW, encode};

/// Output is left in its pipes while this much is unsent.
const HIGH_WATER: usize = 4 * CHUNK;

pub struct Stream {
    /// To the `attach` process, which ends when this closes.
    attached: Link,
    input: OwnedFd,
    output: OwnedFd,
    decoder: Decoder,
    incoming: Vec<u8>,
    unsent: Vec<u8>,
    /// Until then, less than a chunk is not written.
    pub held_until: Option<Instant>,
    /// `None` until the listener has said hello.
    evidence: Option<Evidence>,
}

/// How far this stream has got in the backlog.
struct Evidence {
    /// Sending goes on until the backlog's end, and then rests.
    is_due: bool,
    credit: u32,
    last_seq: u64,
    /// The item whose content is on its way, and how much of that has gone.
    current: Option<(Arc<Item>, u64)>,
}

impl Stream {
    pub fn accept(socket: UnixStream) -> io::Result<Self> {
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut attached = Link::new(socket);
        attached.receive::<()>()?;
        let (input, output) = (attached.take_fd()?, attached.take_fd()?);
        for fd in [attached.as_fd(), input.as_fd(), output.as_fd()] {
            rustix::io::ioctl_fionbio(fd, true)?;
        }
        let (decoder, incoming) = (Decoder::for_orders(), Vec::with_capacity(2 * CHUNK));
        Ok(Self { attached, input, output, decoder, incoming, unsent: Vec::new(), held_until: None, evidence: None })
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let output = self.has_something_to_write().then(|| (self.output.as_fd(), PollFlags::OUT));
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

    pub fn take(&mut self) -> io::Result<Option<Order>> {
        self.decoder.take().map_err(io::Error::other)
    }

    pub fn has_room(&self) -> bool {
        self.unsent.len() < HIGH_WATER
    }

    pub fn send(&mut self, report: &Report) {
        // Writing to memory cannot fail.
        let _ = encode(report, &mut self.unsent);
    }

    fn has_something_to_write(&self) -> bool {
        !self.unsent.is_empty() && self.held_until.is_none()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.held_until.take_if(|until| self.unsent.len() >= CHUNK || *until <= Instant::now());
        if self.has_something_to_write() {
            match rustix::io::write(&self.output, &self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn start_evidence(&mut self) {
        self.evidence = Some(Evidence { is_due: true, credit: WINDOW, last_seq: 0, current: None });
    }

    pub fn hurry_evidence(&mut self) {
        self.evidence.iter_mut().for_each(|evidence| evidence.is_due = true);
    }

    pub fn credit_evidence(&mut self, bytes: u32) {
        self.evidence.iter_mut().for_each(|evidence| evidence.credit = evidence.credit.saturating_add(bytes));
    }

    /// Flushes, and adds from the backlog only while the stream keeps up, so that a visitor's output goes first.
    pub fn send_evidence(&mut self, backlog: &Backlog) -> io::Result<()> {
        loop {
            let has_more = self.queue_evidence(backlog)?;
            self.flush()?;
            if !has_more || !self.unsent.is_empty() {
                return Ok(());
            }
        }
    }

    /// Returns whether it stopped for lack of room.
    pub fn queue_evidence(&mut self, backlog: &Backlog) -> io::Result<bool> {
        while self.unsent.len() < CHUNK {
            match self.evidence.as_mut().map(|evidence| evidence.next(backlog)).transpose()?.flatten() {
                Some(report) => self.send(&report),
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl Evidence {
    fn next(&mut self, backlog: &Backlog) -> io::Result<Option<Report>> {
        if self.is_due && self.current.is_none() {
            self.current = backlog.after(self.last_seq).map(|item| (item, 0));
            self.is_due = self.current.is_some();
        }
        let Some((item, sent)) = &mut self.current else { return Ok(None) };
        if let Some(body) = item.body.as_ref().filter(|body| *sent < body.len()) {
            let length = (body.len() - *sent).min(CHUNK as u64).min(self.credit.into());
            if length == 0 {
                return Ok(None);
            }
            let data = body.piece(*sent, length as usize)?;
            (*sent, self.credit) = (*sent + length, self.credit - length as u32);
            return Ok(Some(Report::Content { data }));
        }
        let report = Report::Observed { seq: item.seq, micros: item.micros, observation: item.observation.clone() };
        (self.last_seq, self.current) = (item.seq, None);
        Ok(Some(report))
    }
}

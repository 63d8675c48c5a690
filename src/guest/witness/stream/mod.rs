//! The conversation with one listener, over as many exec streams as it takes: orders in, reports and the backlog out,
//! without ever waiting.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::backlog::{Backlog, Item};
use super::exec::Exec;
use super::wake::Interest;
use crate::wire::outbox::{CONFIRM_EVERY, Outbox};
use crate::wire::{CHUNK, Order, Report, WINDOW};

/// Output is left in its pipes while this much is unsent.
const HIGH_WATER: usize = 4 * CHUNK;

pub struct Stream {
    /// `None` while it is broken.
    exec: Option<Exec>,
    /// Whether the listener will resume it.
    pub is_resumable: bool,
    outbox: Outbox,
    /// Bytes of orders, and how many of them the listener has been told of.
    received: u64,
    confirmed: u64,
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
    /// `received` is the length of the greeting, which has been taken from `exec`.
    pub fn new(exec: Exec, received: u64) -> Self {
        let outbox = Outbox::default();
        Self { exec: Some(exec), is_resumable: false, outbox, received, confirmed: 0, held_until: None, evidence: None }
    }

    /// Goes on over `exec` if the listener's position is known, and otherwise only tells it so.
    pub fn resume(stream: Option<&mut Self>, exec: Exec, position: u64) {
        let Some(stream) = stream.filter(|stream| stream.is_resumable) else {
            return exec.greet(&Report::Failed { message: "there is no stream to resume".into() });
        };
        if !stream.outbox.rewind(position) {
            return exec.greet(&Report::Failed { message: "the stream cannot be resumed from there".into() });
        }
        exec.greet(&Report::Resumed { received: stream.received });
        stream.exec = Some(exec);
    }

    pub fn is_broken(&self) -> bool {
        self.exec.is_none()
    }

    /// It is an error only if the listener will not resume it.
    fn broke(&mut self, error: io::Error) -> io::Result<()> {
        self.exec = None;
        if self.is_resumable { Ok(()) } else { Err(error) }
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.exec.iter().flat_map(|exec| exec.interests(self.has_something_to_write()))
    }

    /// Reads what has come.
    pub fn fill(&mut self) -> io::Result<()> {
        self.exec.as_mut().map_or(Ok(()), Exec::fill).or_else(|error| self.broke(error))
    }

    pub fn take(&mut self) -> io::Result<Option<Order>> {
        let Some(exec) = &mut self.exec else { return Ok(None) };
        let order = exec.take(&mut self.received)?;
        if let Some(Order::Received { bytes }) = order {
            self.is_resumable = true;
            self.outbox.confirm(bytes);
            self.confirm();
        } else if self.is_resumable && self.received - self.confirmed >= CONFIRM_EVERY {
            self.confirm();
        }
        Ok(order)
    }

    fn confirm(&mut self) {
        self.confirmed = self.received;
        self.send(&Report::Received { bytes: self.received });
    }

    pub fn has_room(&self) -> bool {
        self.outbox.unwritten().len() < HIGH_WATER
    }

    pub fn send(&mut self, report: &Report) {
        // Writing to memory cannot fail.
        let _ = self.outbox.push(report);
    }

    fn has_something_to_write(&self) -> bool {
        !self.outbox.unwritten().is_empty() && self.held_until.is_none()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.held_until.take_if(|until| self.outbox.unwritten().len() >= CHUNK || *until <= Instant::now());
        let Some(exec) = self.exec.as_ref().filter(|_| self.has_something_to_write()) else { return Ok(()) };
        match exec.write(self.outbox.unwritten()) {
            Ok(length) => self.outbox.wrote(length),
            Err(error) => return self.broke(error),
        }
        if !self.is_resumable {
            self.outbox.forget_written();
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
            if !has_more || !self.outbox.unwritten().is_empty() {
                return Ok(());
            }
        }
    }

    /// Returns whether it stopped for lack of room.
    pub fn queue_evidence(&mut self, backlog: &Backlog) -> io::Result<bool> {
        while self.outbox.unwritten().len() < CHUNK {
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

#[cfg(test)]
mod tests;

//! Takes a channel's input in: records it, keeps it for the program, and decides when the connection must wait.
//!
//! russh gives a client more window as soon as data arrives, so the only way to slow one channel is to stall its
//! whole connection. That is done for a moment while the program keeps reading. Once it does not, input goes to a
//! file, since the program may be waiting for output to be taken over that same connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::inbox::Inbox;
use crate::event::Reason;
use crate::evidence::format::FrameKind;
use crate::recorder::spool::Spool;
use crate::recorder::taps::context::ChannelContext;
use crate::recorder::taps::tap::Tap;

/// How long the connection waits for a program to read, before input is spooled.
const STALL_TIMEOUT: Duration = Duration::from_millis(100);
/// When no more can be spooled, the connection waits for as long as the program reads this often.
const FULL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Intake {
    context: Arc<ChannelContext>,
    pub inbox: Arc<Inbox>,
    spool: Spool,
    /// Recorded, and waiting for room in the spool. It comes after all that is in there.
    overflow: Option<Bytes>,
    /// When the spool was first found full, if the program has read nothing since.
    full_since: Option<Instant>,
    /// When the program last took input, or started.
    last_read: Instant,
    /// What the program has taken from a spool on disk, and so what may follow without a wait.
    credit: usize,
    /// The end of the input is on record.
    has_ended: bool,
}

impl Intake {
    pub fn new(context: Arc<ChannelContext>, inbox: Arc<Inbox>) -> Self {
        let spool = Spool::new(context.recorder.clone(), context.source.origin.src_ip);
        Self {
            context,
            inbox,
            spool,
            overflow: None,
            full_since: None,
            last_read: Instant::now(),
            credit: 0,
            has_ended: false,
        }
    }

    /// Records what has arrived. Returns whether there was any.
    pub fn receive(&mut self, tap: &mut dyn Tap) -> Result<bool, Reason> {
        self.spool_overflow()?;
        let arrived = self.overflow.is_none().then(|| self.inbox.take_input()).flatten();
        let has_arrived = arrived.is_some();
        if let Some(data) = arrived {
            self.record(tap, &data)?;
            self.overflow = Some(data);
            self.spool_overflow()?;
        }
        if let Some(end) = self.inbox.ending().filter(|_| !self.has_ended) {
            self.has_ended = true;
            tap.end_input(end);
            self.context.frame(None, FrameKind::Eof)?;
        }
        Ok(has_arrived)
    }

    fn record(&self, tap: &mut dyn Tap, data: &[u8]) -> Result<(), Reason> {
        self.context.recorder.lane.run_if(tap.is_slow(data.len()), || tap.input(data))
    }

    fn spool_overflow(&mut self) -> Result<(), Reason> {
        let is_due = self.spool.has_memory() || self.credit > 0 || self.last_read.elapsed() >= STALL_TIMEOUT;
        if let Some(data) = self.overflow.take_if(|_| is_due) {
            self.credit = self.credit.saturating_sub(data.len());
            self.overflow = self.spool.push(data)?;
            if self.overflow.is_some() {
                self.full_since.get_or_insert_with(Instant::now);
            }
        }
        Ok(())
    }

    /// When [`Intake::receive`] is due again, if no arrival will say so.
    pub fn next_look(&self) -> Option<Instant> {
        match &self.overflow {
            Some(_) if !self.spool.has_memory() => Some(Instant::now() + STALL_TIMEOUT),
            Some(_) => Some(Instant::now()),
            None => self.inbox.has_input().then(Instant::now),
        }
    }

    /// Up to `most` bytes for the program.
    pub fn take(&mut self, most: usize) -> Result<Option<Bytes>, Reason> {
        let data = self.spool.pop(most)?;
        if let Some(data) = &data {
            self.credit = if self.spool.is_on_disk() { self.credit + data.len() } else { 0 };
            (self.last_read, self.full_since) = (Instant::now(), None);
        }
        Ok(data)
    }

    pub fn discard(&mut self) {
        self.spool.clear();
        (self.overflow, self.full_since) = (None, None);
    }

    /// No more input will come, and the program has been given all of it.
    pub fn is_drained(&self) -> bool {
        self.has_ended && self.spool.is_empty() && self.overflow.is_none()
    }

    /// Ends the session if its connection has waited too long for a program that runs.
    pub fn enforce_deadline(&self) -> Result<(), Reason> {
        if self.overflow.is_none() || self.full_since.is_none_or(|since| since.elapsed() < FULL_TIMEOUT) {
            return Ok(());
        }
        self.context.recorder.end.end(Reason::Space);
        let detail = "input that no program read has filled the spool, so no more was taken from the visitor";
        self.context.recorder.gap(Reason::Space, detail.into());
        Err(Reason::Space)
    }

    /// Records what came and will never be passed on.
    pub fn finish(mut self, tap: &mut dyn Tap) {
        self.inbox.close();
        self.discard();
        let _ = self.inbox.take_input().map(|data| self.record(tap, &data));
        self.inbox.ending().filter(|_| !self.has_ended).into_iter().for_each(|end| tap.end_input(end));
    }
}

/// Also after a panic, no connection goes on waiting for this.
impl Drop for Intake {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

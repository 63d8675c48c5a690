//! The frames that one side has sent and the other has not confirmed, from which a broken stream is resumed.
//!
//! A position is a count of bytes since the first stream began, and always lies between two frames.

use serde::Serialize;

use super::frame::{FrameError, encode};

/// A side says what it has received each time that this much more has come.
pub(crate) const CONFIRM_EVERY: u64 = 256 * 1024;
/// The room that an empty outbox keeps.
const SPARE: usize = 4096;

#[derive(Default)]
pub(crate) struct Outbox {
    bytes: Vec<u8>,
    /// The position of the first of them.
    start: u64,
    /// How many of them have gone into the present stream.
    written: usize,
}

impl Outbox {
    pub fn push(&mut self, message: &impl Serialize) -> Result<(), FrameError> {
        encode(message, &mut self.bytes)
    }

    pub fn unwritten(&self) -> &[u8] {
        self.bytes.get(self.written..).unwrap_or_default()
    }

    pub fn wrote(&mut self, length: usize) {
        self.written += length;
    }

    pub fn unconfirmed(&self) -> usize {
        self.written
    }

    /// For a stream that cannot be resumed.
    pub fn forget_written(&mut self) {
        self.confirm(self.start + self.written as u64);
    }

    /// The other side has all before `position`. False, with no effect, if it cannot be there.
    pub fn confirm(&mut self, position: u64) -> bool {
        let length = position.checked_sub(self.start).filter(|length| *length <= self.bytes.len() as u64);
        let Some(length) = length.map(|length| length as usize) else { return false };
        self.bytes.drain(..length);
        (self.start, self.written) = (position, self.written.saturating_sub(length));
        if self.bytes.is_empty() {
            self.bytes.shrink_to(SPARE);
        }
        true
    }

    /// The same for a new stream, into which all after `position` goes again.
    pub fn rewind(&mut self, position: u64) -> bool {
        let is_known = self.confirm(position);
        if is_known {
            self.written = 0;
        }
        is_known
    }
}

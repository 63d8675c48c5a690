//! Content that passes over a connection: a request's body, a message, a fetched file, or an answer of Skep's own.

use std::path::PathBuf;
use std::sync::Arc;

use super::budget::Budget;
use super::capture::Capturing;
use super::record::Recorder;
use crate::INLINE_BYTES;
use crate::event::{Capture, Reason, Text, Via};
use crate::evidence::hash::sha256;

pub(crate) struct Content {
    recorder: Arc<Recorder>,
    capturing: Capturing,
    via: Via,
}

/// Whether all of it came.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    Whole,
    BrokenOff,
}

impl Content {
    pub fn new(recorder: &Arc<Recorder>, via: Via) -> Self {
        Self { recorder: recorder.clone(), capturing: Capturing::new(recorder, via, Budget::Live), via }
    }

    /// With what `maxFileSize` has cut off.
    pub fn length(&self) -> u64 {
        self.capturing.offered()
    }

    pub fn append(&mut self, data: &[u8]) -> Result<(), Reason> {
        self.recorder.lane.run_if(data.len() > INLINE_BYTES, || self.capturing.append(data))
    }

    /// Stores it, and returns the fields of its event. `None` if it is empty, or none of it could be kept.
    pub fn finish(self, url: Text, arrival: Arrival) -> Option<Capture> {
        let length = Some(self.length()).filter(|length| *length > 0)?;
        let stored = self.recorder.lane.run_if(length > INLINE_BYTES as u64, || self.capturing.finish())?;
        let mut capture = stored.into_capture(url, 0, self.via, length);
        if arrival == Arrival::BrokenOff {
            (capture.incomplete, capture.truncated, capture.original_size) = (true, true, Some(length));
        }
        Some(capture)
    }
}

impl Recorder {
    /// Stores what Skep itself answers, once for each session. Returns its hash and the size that was stored.
    pub fn keep_answer(self: &Arc<Self>, body: &[u8]) -> Option<(String, u64)> {
        let hash = self.lane.run_if(body.len() > INLINE_BYTES, || sha256(body));
        if !body.is_empty() && self.state().tally.captures.contains_key(&hash) {
            return Some((hash, body.len() as u64));
        }
        // Recovery drops a draft of this kind.
        let mut content = Content::new(self, Via::Write);
        let _ = content.append(body);
        content.finish(Text::default(), Arrival::Whole).map(|capture| (capture.sha256, capture.size))
    }

    pub fn capture_path(&self, sha256: &str) -> PathBuf {
        self.context.store.capture_path(sha256)
    }
}

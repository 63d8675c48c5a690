//! Stores one piece of content for a session, within `maxFileSize` and `maxSessionSize`.

use std::sync::Arc;

use super::budget::{Budget, CAPTURE_OVERHEAD};
use super::record::Recorder;
use crate::event::{Capture, Reason, Text, Via};
use crate::evidence::draft::{Draft, head};
use crate::evidence::store::Store;

/// How much of a file its type is told from.
const SNIFFED: u64 = 1024;

pub(super) struct Capturing {
    recorder: Arc<Recorder>,
    budget: Budget,
    via: Via,
    draft: Option<Draft>,
    /// What this adds to the session's size, and to the volume's, so far.
    charged: u64,
    /// The size that the content would have without limits.
    offered: u64,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub sha256: String,
    pub size: u64,
    pub file_type: String,
}

impl Capturing {
    pub fn new(recorder: &Arc<Recorder>, via: Via, budget: Budget) -> Self {
        Self { recorder: recorder.clone(), budget, via, draft: None, charged: 0, offered: 0 }
    }

    pub fn resume(recorder: &Arc<Recorder>, via: Via, draft: Draft) -> Self {
        let mut capturing = Self::new(recorder, via, Budget::Closing);
        (capturing.offered, capturing.draft) = (draft.length(), Some(draft));
        capturing
    }

    pub fn offered(&self) -> u64 {
        self.offered
    }

    pub fn append(&mut self, data: &[u8]) -> Result<(), Reason> {
        self.write_at(self.offered, data)
    }

    /// Keeps what fits. It fails where the session's size or the volume, not `maxFileSize`, is what stops it.
    pub fn write_at(&mut self, offset: u64, data: &[u8]) -> Result<(), Reason> {
        let (recorder, end) = (self.recorder.clone(), offset.saturating_add(data.len() as u64));
        self.offered = self.offered.max(end);
        let wanted = end.min(recorder.context.max_file_size);
        if wanted <= offset {
            return Ok(());
        }
        let allowed = {
            let mut state = recorder.state();
            let allowed = wanted.min(self.charged.saturating_add(state.room(self.budget)));
            let growth = if allowed > offset { allowed.saturating_sub(self.charged) } else { 0 };
            state.captured += growth;
            self.charged += growth;
            recorder.context.store.add_used(growth);
            allowed
        };
        if let Some(kept) = data.get(..allowed.saturating_sub(offset) as usize).filter(|kept| !kept.is_empty()) {
            let draft = self.draft()?;
            let written = recorder.context.store.write(|| draft.write_at(offset, kept));
            written.map_err(|_| Reason::NotRecording).inspect_err(|reason| recorder.failed(*reason))?;
        }
        if allowed < wanted {
            recorder.failed(Reason::MaxSessionSize);
            return Err(Reason::MaxSessionSize);
        }
        Ok(())
    }

    fn draft(&mut self) -> Result<&mut Draft, Reason> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => self.recorder.writing(|state| {
                state.writer.as_mut().and_then(|writer| writer.draft(self.via).ok()).ok_or(Reason::NotRecording)
            })?,
        };
        Ok(self.draft.insert(draft))
    }

    /// `None` where there was content and none of it could be kept. It may hash the whole file, so call it in the lane.
    pub fn finish(mut self) -> Option<Stored> {
        if self.offered == 0 {
            self.draft().ok()?;
        }
        let draft = self.draft.take()?;
        let (store, size) = (&self.recorder.context.store, draft.length());
        let committed = store.write(|| draft.commit(store));
        // The commit has counted it anew, unless the volume had it already. Until now a survey could find the draft.
        store.correct_used(self.charged, 0);
        self.recorder.state().captured -= std::mem::take(&mut self.charged);
        let sha256 = committed.inspect_err(|_| self.recorder.failed(Reason::NotRecording)).ok()?;
        let mut state = self.recorder.state();
        if state.tally.captures.insert(sha256.clone(), size).is_none() {
            state.captured += size + CAPTURE_OVERHEAD;
        }
        drop(state);
        Some(Stored::describe(store, sha256, size))
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        self.recorder.state().captured -= self.charged;
        self.recorder.context.store.correct_used(self.charged, 0);
    }
}

impl Stored {
    pub fn describe(store: &Store, sha256: String, size: u64) -> Self {
        let start = head(&store.capture_path(&sha256), SNIFFED).unwrap_or_default();
        Self { sha256, size, file_type: media_type(&start).into() }
    }

    /// The event's fields, for content whose whole size was `original_size`.
    pub fn into_capture(self, path: Text, mode: u32, via: Via, original_size: u64) -> Capture {
        let truncated = original_size > self.size;
        Capture {
            path,
            sha256: self.sha256,
            size: self.size,
            mode: permissions(mode),
            via,
            file_type: self.file_type,
            uid: None,
            gid: None,
            truncated,
            original_size: truncated.then_some(original_size),
            incomplete: false,
        }
    }
}

pub(super) fn permissions(mode: u32) -> String {
    format!("{:04o}", mode & 0o7777)
}

pub(crate) fn media_type(start: &[u8]) -> &'static str {
    match infer::get(start) {
        Some(known) => known.mime_type(),
        None if start.is_empty() => "inode/x-empty",
        None if is_text(start) => "text/plain",
        None => "application/octet-stream",
    }
}

/// No NUL, and nearly all UTF-8: a few stray bytes, or a character cut at an end, leave it text.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    memchr::memchr(0, bytes).is_none() && invalid <= 3 + bytes.len() / 8
}

//! Stores one piece of content for a session, within `maxFileSize` and `maxSessionSize`.

use std::sync::Arc;

use super::Session;
use super::record::{CAPTURE_OVERHEAD, Need};
use crate::Locked;
use crate::event::{Capture, Reason, Text, Via};
use crate::evidence::draft::{Draft, head};
use crate::evidence::store::Store;

/// How much of a file its type is told from.
const SNIFFED: u64 = 1024;

pub(super) struct Capturing {
    session: Arc<Session>,
    need: Need,
    via: Via,
    draft: Option<Draft>,
    /// What this adds to the session's size so far.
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
    pub fn new(session: &Arc<Session>, via: Via, need: Need) -> Self {
        Self { session: session.clone(), need, via, draft: None, charged: 0, offered: 0 }
    }

    pub fn resume(session: &Arc<Session>, via: Via, draft: Draft) -> Self {
        let mut capturing = Self::new(session, via, Need::Closing);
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
        let end = offset.saturating_add(data.len() as u64);
        self.offered = self.offered.max(end);
        let wanted = end.min(*self.session.hub.config.spec.evidence.max_file_size);
        if wanted <= offset {
            return Ok(());
        }
        let allowed = {
            let mut recorder = self.session.recorder.locked();
            let allowed = wanted.min(self.charged.saturating_add(recorder.room(self.need)));
            let growth = if allowed > offset { allowed.saturating_sub(self.charged) } else { 0 };
            recorder.captured += growth;
            self.charged += growth;
            allowed
        };
        let session = self.session.clone();
        if let Some(kept) = data.get(..allowed.saturating_sub(offset) as usize).filter(|kept| !kept.is_empty()) {
            let written = session.hub.store.watch(self.draft()?.write_at(offset, kept));
            written.map_err(|_| Reason::NotRecording).inspect_err(|reason| session.end(*reason))?;
        }
        if allowed < wanted {
            session.end(Reason::MaxSessionSize);
            return Err(Reason::MaxSessionSize);
        }
        Ok(())
    }

    fn draft(&mut self) -> Result<&mut Draft, Reason> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => self.session.recording(|recorder| {
                recorder.writer.as_mut().and_then(|writer| writer.draft(self.via).ok()).ok_or(Reason::NotRecording)
            })?,
        };
        Ok(self.draft.insert(draft))
    }

    /// `None` where there was content and none of it could be kept.
    pub fn finish(mut self) -> Option<Stored> {
        if self.offered == 0 {
            self.draft().ok()?;
        }
        let draft = self.draft.take()?;
        let (store, size) = (&self.session.hub.store, draft.length());
        let sha256 = store.watch(draft.commit(store)).inspect_err(|_| self.session.end(Reason::NotRecording)).ok()?;
        let mut recorder = self.session.recorder.locked();
        if recorder.tally.captures.insert(sha256.clone(), size).is_none() {
            recorder.captured += size + CAPTURE_OVERHEAD;
        }
        drop(recorder);
        Some(Stored::describe(store, sha256, size))
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        self.session.recorder.locked().captured -= self.charged;
    }
}

impl Stored {
    pub fn describe(store: &Store, sha256: String, size: u64) -> Self {
        let start = head(&store.capture_path(&sha256), SNIFFED).unwrap_or_default();
        let file_type = match infer::get(&start) {
            Some(known) => known.mime_type(),
            None if start.is_empty() => "inode/x-empty",
            None if is_text(&start) => "text/plain",
            None => "application/octet-stream",
        };
        Self { sha256, size, file_type: file_type.into() }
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

/// No NUL, and nearly all UTF-8: a few stray bytes, or a character cut at an end, leave it text.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    memchr::memchr(0, bytes).is_none() && invalid <= 3 + bytes.len() / 8
}

//! Looks into the files that one session brought, within a budget.

use std::collections::HashMap;
use std::io::Read;

use super::script::{Script, has_zip};
use crate::event::{Capture, Via};
use crate::evidence::format::FILES;
use crate::evidence::read::Volume;
use crate::review::filetype::{HEAD_BYTES, Program};

/// A larger text counts by its hash, as a binary does.
const TEXT_BYTES: u64 = 1 << 20;
/// Of one session, all told. Each file counts as a header at least.
const BUDGET: u64 = 8 << 20;

#[derive(Clone, Default)]
pub struct Insight {
    pub program: Option<Program>,
    /// Of a script, or a text that was uploaded: its id, which passes over what [`Script`] does.
    pub text_id: Option<String>,
    pub has_zip: bool,
}

pub struct Captures<'a> {
    pub volume: &'a Volume,
    known: HashMap<String, Insight>,
    spent: u64,
}

pub fn is_upload(capture: &Capture) -> bool {
    matches!(capture.via, Via::Sftp | Via::Scp | Via::Stdin)
}

impl<'a> Captures<'a> {
    pub fn new(volume: &'a Volume) -> Self {
        Self { volume, known: HashMap::new(), spent: 0 }
    }

    /// The recorder has told its type from its content, so plain text that a process wrote need not be read.
    pub fn look(&mut self, capture: &Capture) -> Insight {
        let is_text = capture.file_type.starts_with("text/");
        let is_dull = capture.size == 0 || capture.file_type == "text/plain" && !is_upload(capture);
        if !is_dull && self.spent < BUDGET && !self.known.contains_key(&capture.sha256) {
            let is_read_whole = is_text && capture.size <= TEXT_BYTES;
            let content = start(self.volume, &capture.sha256, if is_read_whole { TEXT_BYTES } else { HEAD_BYTES });
            self.spent += HEAD_BYTES.max(content.len() as u64);
            let text = is_read_whole.then(|| String::from_utf8_lossy(&content));
            let (text_id, has_zip) = (text.as_deref().and_then(Script::of), text.as_deref().is_some_and(has_zip));
            self.known.insert(capture.sha256.clone(), Insight { program: Program::of(&content), text_id, has_zip });
        }
        self.known.get(&capture.sha256).cloned().unwrap_or_default()
    }
}

/// Empty if the file cannot be read: finding damage is left to the seals.
pub fn start(volume: &Volume, sha256: &str, limit: u64) -> Vec<u8> {
    let (file, mut start) = (volume.file(&format!("{FILES}/{sha256}")), Vec::new());
    let _ = file.ok().flatten().map(|file| file.take(limit).read_to_end(&mut start));
    start
}

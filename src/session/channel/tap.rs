//! What each kind of channel's recorder has in common.

use std::sync::Arc;

use bytes::Bytes;

use crate::Locked;
use crate::event::{Body, Capture, Reason, Text, Via, for_terminal};
use crate::evidence::format::{Data, FrameKind};
use crate::session::capture::Capturing;
use crate::session::record::Need;
use crate::session::{Command, Connection, Outcome, Session, Shell};
use crate::wire::{Channel, Order, Size, Stream};

/// Sees a channel's bytes before they are passed on. An error means that they were not recorded, and must not be.
pub(super) trait Tap: Send {
    fn input(&mut self, data: &[u8]) -> Result<(), Reason>;
    /// Returns what the visitor gets.
    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason>;
    /// `whole` is false where the visitor left without closing the input.
    fn end_input(&mut self, _whole: bool) {}
    fn resize(&mut self, _size: Size) {}
    /// Whether output is held back, in case it turns out to be one of the hook's marks.
    fn holds_output(&self) -> bool {
        false
    }
    fn release_output(&mut self) -> Result<Bytes, Reason> {
        Ok(Bytes::new())
    }
    fn finish(self: Box<Self>, outcome: &Outcome);
}

/// The channel that a tap records.
#[derive(Clone)]
pub(super) struct Stage {
    pub session: Arc<Session>,
    pub connection: Arc<Connection>,
    pub channel: Channel,
    pub shell: Shell,
}

impl Stage {
    pub fn command(&self, command: Text, cwd: Text, inferred: bool) -> Result<Command, Reason> {
        self.session.command(&self.connection, self.channel, command, cwd, inferred)
    }

    pub fn frame(&self, command: Option<u64>, kind: FrameKind) -> Result<(), Reason> {
        self.session.frame(self.channel, command, kind)
    }

    pub fn record_input(&self, command: Option<u64>, data: &[u8]) -> Result<(), Reason> {
        if data.is_empty() { Ok(()) } else { self.frame(command, FrameKind::Stdin(Data::new(data))) }
    }

    pub fn record_output(&self, command: Option<u64>, stream: Stream, data: &[u8]) -> Result<(), Reason> {
        match stream {
            _ if data.is_empty() => Ok(()),
            Stream::Stdout => self.frame(command, FrameKind::Stdout(Data::new(data))),
            Stream::Stderr => self.frame(command, FrameKind::Stderr(Data::new(data))),
        }
    }

    pub fn capturing(&self, via: Via) -> Capturing {
        Capturing::new(&self.session, via, Need::Live)
    }

    /// Stores an upload. `size` is what it should have had, and `whole` whether its sender finished it.
    pub fn uploaded(&self, command: Option<u64>, content: Capturing, file: Upload, whole: bool) {
        let size = file.size.unwrap_or(0).max(content.offered());
        let Some(stored) = content.finish() else { return };
        let mut capture = Capture { incomplete: !whole, ..stored.into_capture(file.path, file.mode, file.via, size) };
        if !whole {
            (capture.truncated, capture.original_size) = (true, Some(size));
        }
        // The witness is about to see the same bytes written, and need neither send nor report them.
        if let Some(sha256) = hex::decode(&capture.sha256).ok().and_then(|hash| hash.try_into().ok()) {
            self.shell.link.send(Order::Holds { sha256 });
        }
        self.session.recorder.locked().uploaded.insert((capture.path.clone(), capture.sha256.clone()));
        let Capture { path, sha256, size, via, .. } = &capture;
        let note = format!("{}: received {}, {size} bytes, {sha256}", via.as_str(), for_terminal(path.bytes()));
        let _ = self.session.remark(Need::FinalContent, None, &note);
        let _ = self.frame(command, FrameKind::Capture { sha256: sha256.clone(), size: *size });
        let _ = self.session.record(&self.connection.voice, Need::FinalContent, Body::FileCaptured(capture));
    }

    pub fn downloaded(&self, path: Text, size: u64, via: Via) {
        let note = format!("{}: sent {}, {size} bytes", via.as_str(), for_terminal(path.bytes()));
        let _ = self.session.remark(Need::Live, None, &note);
        self.connection.emit(Body::FileDownloaded { path, size, via });
    }

    /// A path as the visitor's programs would take it, without following links.
    pub fn absolute(&self, path: &[u8]) -> Text {
        let path = if path == b"~" { b"" } else { path.strip_prefix(b"~/").unwrap_or(path) };
        let base = if path.starts_with(b"/") { b"" } else { self.shell.home.bytes() };
        let mut parts = vec![&b""[..]];
        for part in [base, path].into_iter().flat_map(|path| path.split(|byte| *byte == b'/')) {
            match part {
                b"" | b"." => {}
                b".." => parts.truncate((parts.len() - 1).max(1)),
                _ => parts.push(part),
            }
        }
        if parts.len() == 1 { "/".into() } else { parts.join(&b'/').into() }
    }
}

pub(super) struct Upload {
    pub path: Text,
    pub mode: u32,
    pub via: Via,
    /// As its sender announced it.
    pub size: Option<u64>,
}

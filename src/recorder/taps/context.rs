//! One channel as its tap sees it: where its entries go, and what is known of its box.

use std::sync::{Arc, OnceLock};

use super::tap::InputEnd;
use crate::event::{Body, Capture, Reason, Text, Via, for_terminal};
use crate::evidence::format::{Data, FrameKind};
use crate::off_worker_if_large;
use crate::recorder::budget::Budget;
use crate::recorder::capture::Capturing;
use crate::recorder::command::{Command, Known};
use crate::recorder::record::Recorder;
use crate::recorder::source::EventSource;
use crate::wire::{Channel, Program, Size, Stream, Terminal};

/// Stands for the home directory where there is no box to ask.
const UNKNOWN_HOME: &[u8] = b"~";

pub(crate) struct ChannelContext {
    pub recorder: Arc<Recorder>,
    pub source: Arc<EventSource>,
    pub channel: Channel,
    placement: OnceLock<Placement>,
}

/// The box that a channel has come to run in.
pub(crate) struct Placement {
    pub home: Text,
    /// Tells the witness that content with this hash is stored.
    pub holds: Box<dyn Fn([u8; 32]) + Send + Sync>,
}

pub(super) struct Upload {
    pub path: Text,
    pub mode: u32,
    pub via: Via,
    /// As its sender announced it.
    pub size: Option<u64>,
    pub end: InputEnd,
}

impl ChannelContext {
    pub fn new(recorder: Arc<Recorder>, source: Arc<EventSource>, channel: Channel) -> Arc<Self> {
        Arc::new(Self { recorder, source, channel, placement: OnceLock::new() })
    }

    pub fn place(&self, placement: Placement) {
        let _ = self.placement.set(placement);
    }

    /// The channel's first frame.
    pub fn opened(&self, program: &Program, terminal: Option<&Terminal>) -> Result<(), Reason> {
        let program = match program {
            Program::Login => "shell",
            Program::Command(_) => "exec",
            Program::Sftp => "sftp",
        };
        let (term, size) = terminal.map(|terminal| (terminal.term.clone(), terminal.size)).unzip();
        let (columns, rows) = size.map(|size| (size.columns, size.rows)).unzip();
        self.frame(None, FrameKind::Open { program: program.into(), term: term.clone(), columns, rows })?;
        let Some((term, Size { columns, rows })) = term.zip(size) else { return Ok(()) };
        self.record(Budget::Live, Body::TerminalOpened { channel: self.channel, term, columns, rows })
    }

    /// For a channel that has no command of its own.
    pub fn refused(&self, reason: Reason) {
        let _ = self.record(Budget::FinalContent, Body::SandboxRefused { reason, command: None });
    }

    pub fn receive(&self, command: Text) -> Command {
        self.recorder.receive(&self.source, command)
    }

    pub(super) fn command(&self, command: Text, cwd: Text, known: Known) -> Result<Command, Reason> {
        self.recorder.command(&self.source, self.channel, command, cwd, known)
    }

    fn record(&self, budget: Budget, body: Body) -> Result<(), Reason> {
        self.recorder.record(&self.source, budget, body)
    }

    pub fn frame(&self, command: Option<u64>, kind: FrameKind) -> Result<(), Reason> {
        self.recorder.frame(self.channel, command, kind)
    }

    pub fn record_input(&self, command: Option<u64>, data: &[u8]) -> Result<(), Reason> {
        if data.is_empty() {
            return Ok(());
        }
        off_worker_if_large(data.len(), || self.frame(command, FrameKind::Stdin(Data::new(data))))
    }

    pub fn record_output(&self, command: Option<u64>, stream: Stream, data: &[u8]) -> Result<(), Reason> {
        match stream {
            _ if data.is_empty() => Ok(()),
            Stream::Stdout => self.frame(command, FrameKind::Stdout(Data::new(data))),
            Stream::Stderr => self.frame(command, FrameKind::Stderr(Data::new(data))),
        }
    }

    pub(super) fn capturing(&self, via: Via) -> Capturing {
        Capturing::new(&self.recorder, via, Budget::Live)
    }

    pub(super) fn uploaded(&self, command: Option<u64>, content: Capturing, upload: Upload) {
        self.recorder.lane.run(|| self.store_upload(command, content, upload));
    }

    fn store_upload(&self, command: Option<u64>, content: Capturing, Upload { path, mode, via, size, end }: Upload) {
        let offered = size.unwrap_or(0).max(content.offered());
        let Some(stored) = content.finish() else { return };
        let mut capture = stored.into_capture(path, mode, via, offered);
        if end == InputEnd::BrokenOff {
            (capture.incomplete, capture.truncated, capture.original_size) = (true, true, Some(offered));
        }
        let Capture { path, sha256, size, .. } = capture.clone();
        let note = format!("{}: received {}, {size} bytes, {sha256}", via.as_str(), for_terminal(path.bytes()));
        let _ = self.recorder.remark(Budget::FinalContent, None, &note);
        let _ = self.frame(command, FrameKind::Capture { sha256: sha256.clone(), size });
        // The witness is about to see the same bytes written, and need neither send nor report them.
        if self.record(Budget::FinalContent, Body::FileCaptured(capture)).is_ok()
            && let Some(placement) = self.placement.get()
            && let Some(hash) = hex::decode(&sha256).ok().and_then(|hash| hash.try_into().ok())
        {
            self.recorder.state().uploaded.insert((path, sha256));
            (placement.holds)(hash);
        }
    }

    pub(super) fn downloaded(&self, path: Text, size: u64, via: Via) {
        let note = format!("{}: sent {}, {size} bytes", via.as_str(), for_terminal(path.bytes()));
        let _ = self.recorder.remark(Budget::Live, None, &note);
        let _ = self.record(Budget::Live, Body::FileDownloaded { path, size, via });
    }

    /// A path as the visitor's programs would take it, without following links.
    pub(super) fn absolute(&self, path: &[u8]) -> Text {
        let path = if path == b"~" { b"" } else { path.strip_prefix(b"~/").unwrap_or(path) };
        let home = self.placement.get().map_or(UNKNOWN_HOME, |placement| placement.home.bytes());
        let base = if path.starts_with(b"/") { b"" } else { home };
        let mut steps = [base, path].into_iter().flat_map(|path| path.split(|byte| *byte == b'/'));
        let mut parts = Vec::from_iter(steps.next());
        for step in steps {
            match step {
                b"" | b"." => {}
                b".." => parts.truncate((parts.len() - 1).max(1)),
                _ => parts.push(step),
            }
        }
        if parts == [b""] { "/".into() } else { parts.join(&b'/').into() }
    }
}

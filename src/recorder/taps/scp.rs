//! Records a transfer by scp's old protocol: each file as a capture or a download, the rest as any command's bytes.

use bytes::Bytes;

use super::context::Upload;
use super::piped::Piped;
use super::scp_stream::{Header, Invocation, Piece, ScpStream};
use super::tap::{InputEnd, Tap, Target};
use crate::event::{Reason, Text, Via};
use crate::recorder::capture::Capturing;
use crate::recorder::command::{Command, Outcome};
use crate::wire::Stream;

/// The most uploads that wait for a box, to learn their paths. Further ones are named without it.
const UNPLACED_LIMIT: usize = 8;
/// More than this is slow, since each message is a frame, and can be as short as a byte.
const INLINE_BYTES: usize = 256;

pub(crate) struct Scp {
    piped: Piped,
    upload: bool,
    /// Where the names that the sender gives start from, as it was typed.
    base: Vec<u8>,
    /// What `base` is, once a box has said. Anything but a directory takes the place of the first name.
    target: Option<Target>,
    unplaced: Vec<(Header, Capturing, InputEnd)>,
    stream: ScpStream,
    content: Option<Capturing>,
    sent: u64,
}

impl Scp {
    pub fn new(piped: Piped, Invocation { upload, path }: Invocation) -> Self {
        let base = if upload { path } else { [&path, &b"/.."[..]].concat() };
        Self {
            piped,
            upload,
            base,
            target: None,
            unplaced: Vec::new(),
            stream: ScpStream::default(),
            content: None,
            sent: 0,
        }
    }

    /// Bytes from whichever side sends the files.
    fn sender(&mut self, mut data: &[u8]) -> Result<(), Reason> {
        while let Some(piece) = self.stream.next(&mut data) {
            let context = &self.piped.context;
            match (piece, self.upload) {
                (Piece::Control(bytes), true) => context.record_input(None, bytes)?,
                (Piece::Content(bytes), true) => {
                    self.content.get_or_insert_with(|| context.capturing(Via::Scp)).append(bytes)?;
                }
                (Piece::Garbage(bytes), true) => self.piped.input(bytes)?,
                (Piece::Control(bytes), false) => context.record_output(None, Stream::Stdout, bytes)?,
                (Piece::Content(bytes), false) => self.sent += bytes.len() as u64,
                (Piece::Garbage(bytes), false) => {
                    context.record_output(Some(self.piped.command.id()), Stream::Stdout, bytes)?
                }
            }
            if let Some(header) = self.stream.take_finished() {
                self.transferred(header, InputEnd::Whole);
            }
        }
        Ok(())
    }

    fn transferred(&mut self, header: Header, end: InputEnd) {
        if !self.upload {
            return self.piped.context.downloaded(self.path(&header), std::mem::take(&mut self.sent), Via::Scp);
        }
        let content = self.content.take().unwrap_or_else(|| self.piped.context.capturing(Via::Scp));
        self.unplaced.push((header, content, end));
        if self.target.is_some() || self.unplaced.len() > UNPLACED_LIMIT {
            self.store_uploads();
        }
    }

    fn store_uploads(&mut self) {
        for (header, content, end) in std::mem::take(&mut self.unplaced) {
            let upload =
                Upload { path: self.path(&header), mode: header.mode, via: Via::Scp, size: Some(header.size), end };
            self.piped.context.uploaded(Some(self.piped.command.id()), content, upload);
        }
    }

    /// With no box to ask, a target that ends in the sender's own name for the file is taken to be that file.
    fn path(&self, Header { names, .. }: &Header) -> Text {
        let base = self.piped.context.absolute(&self.base);
        let is_named = || base.bytes().rsplit(|byte| *byte == b'/').next() == names.first().map(Vec::as_slice);
        let renames = self.upload && self.target.map_or_else(is_named, |target| target == Target::Other);
        let names = names.iter().skip(renames.into()).map(Vec::as_slice);
        self.piped.context.absolute(&[base.bytes()].into_iter().chain(names).collect::<Vec<_>>().join(&b'/'))
    }

    /// Whether bytes from the side that receives are only acknowledgements.
    fn acknowledges(&mut self, data: &[u8]) -> bool {
        let answer = data.iter().find(|byte| **byte != 0);
        if matches!(answer, Some(1 | 2)) {
            self.stream.refused();
        }
        answer.is_none()
    }
}

impl Tap for Scp {
    fn command(&mut self) -> Option<&mut Command> {
        self.piped.command()
    }

    fn target(&self) -> Option<Text> {
        self.upload.then(|| self.piped.context.absolute(&self.base))
    }

    fn started(&mut self, target: Target) {
        self.target = Some(target);
        self.store_uploads();
    }

    fn is_slow(&self, bytes: usize) -> bool {
        bytes > INLINE_BYTES
    }

    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        if self.upload {
            self.sender(data)
        } else if self.acknowledges(data) {
            self.piped.context.record_input(None, data)
        } else {
            self.piped.input(data)
        }
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        match (stream, self.upload) {
            (Stream::Stdout, false) => self.sender(&data)?,
            (Stream::Stdout, true) if self.acknowledges(&data) => {
                self.piped.context.record_output(None, stream, &data)?
            }
            _ => return self.piped.output(stream, data),
        }
        self.piped.command.count(stream, data.len());
        Ok(data)
    }

    fn finish(mut self: Box<Self>, outcome: &Outcome) {
        if let Some(header) = self.stream.take_unfinished() {
            self.transferred(header, InputEnd::BrokenOff);
        }
        self.store_uploads();
        Box::new(self.piped).finish(outcome);
    }
}

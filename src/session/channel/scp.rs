//! Records a transfer by scp's old protocol: each file as a capture or a download, the rest as any command's bytes.

use bytes::Bytes;

use super::piped::Piped;
use super::scp_stream::{Header, Invocation, Piece, ScpStream};
use super::tap::{Tap, Upload};
use crate::event::{Reason, Text, Via};
use crate::session::Outcome;
use crate::session::capture::Capturing;
use crate::wire::{Answer, Question, Stream};

pub(super) struct Scp {
    piped: Piped,
    upload: bool,
    /// Where the names that the sender gives start from.
    base: Text,
    /// `base` takes the place of the first name.
    renames: bool,
    stream: ScpStream,
    content: Option<Capturing>,
    sent: u64,
}

impl Scp {
    pub async fn new(piped: Piped, Invocation { upload, path }: Invocation) -> Self {
        let stage = &piped.stage;
        let base = stage.absolute(&if upload { path } else { [&path, &b"/.."[..]].concat() });
        let question = Question::IsDirectory { path: base.bytes().to_vec().into() };
        let renames = upload && stage.shell.link.ask(question).await != Some(Answer::Yes);
        Self { piped, upload, base, renames, stream: ScpStream::default(), content: None, sent: 0 }
    }

    /// Bytes from whichever side sends the files.
    fn sender(&mut self, mut data: &[u8]) -> Result<(), Reason> {
        while let Some(piece) = self.stream.next(&mut data) {
            let stage = &self.piped.stage;
            match (piece, self.upload) {
                (Piece::Control(bytes), true) => stage.record_input(None, bytes)?,
                (Piece::Content(bytes), true) => {
                    self.content.get_or_insert_with(|| stage.capturing(Via::Scp)).append(bytes)?;
                }
                (Piece::Garbage(bytes), true) => self.piped.input(bytes)?,
                (Piece::Control(bytes), false) => stage.record_output(None, Stream::Stdout, bytes)?,
                (Piece::Content(bytes), false) => self.sent += bytes.len() as u64,
                (Piece::Garbage(bytes), false) => {
                    stage.record_output(Some(self.piped.command.id()), Stream::Stdout, bytes)?
                }
            }
            if let Some(header) = self.stream.take_finished() {
                self.transferred(header, true);
            }
        }
        Ok(())
    }

    fn transferred(&mut self, Header { names, mode, size }: Header, whole: bool) {
        let stage = &self.piped.stage;
        let names = names.iter().skip(self.renames.into()).map(Vec::as_slice);
        let path = stage.absolute(&[self.base.bytes()].into_iter().chain(names).collect::<Vec<_>>().join(&b'/'));
        if self.upload {
            let content = self.content.take().unwrap_or_else(|| stage.capturing(Via::Scp));
            let upload = Upload { path, mode, via: Via::Scp, size: Some(size) };
            stage.uploaded(Some(self.piped.command.id()), content, upload, whole);
        } else {
            stage.downloaded(path, std::mem::take(&mut self.sent), Via::Scp);
        }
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
    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        if self.upload {
            self.sender(data)
        } else if self.acknowledges(data) {
            self.piped.stage.record_input(None, data)
        } else {
            self.piped.input(data)
        }
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        match (stream, self.upload) {
            (Stream::Stdout, false) => self.sender(&data)?,
            (Stream::Stdout, true) if self.acknowledges(&data) => {
                self.piped.stage.record_output(None, stream, &data)?
            }
            _ => return self.piped.output(stream, data),
        }
        self.piped.command.count(stream, data.len());
        Ok(data)
    }

    fn finish(mut self: Box<Self>, outcome: &Outcome) {
        if let Some(header) = self.stream.take_unfinished() {
            self.transferred(header, false);
        }
        Box::new(self.piped).finish(outcome);
    }
}

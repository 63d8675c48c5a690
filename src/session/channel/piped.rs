//! Records a command that has no terminal.

use bytes::Bytes;

use super::tap::{Stage, Tap, Upload};
use crate::event::{Reason, Via};
use crate::session::capture::Capturing;
use crate::session::{Command, Outcome};
use crate::wire::Stream;

/// How much input stands in the recording and the transcript themselves. The capture has it from the first byte.
const INLINE_INPUT: u64 = 64 * 1024;

pub(super) struct Piped {
    pub stage: Stage,
    pub command: Command,
    input: Option<Capturing>,
}

impl Piped {
    pub fn new(stage: Stage, command: Command) -> Self {
        Self { stage, command, input: None }
    }

    fn store_input(&mut self, whole: bool) {
        if let Some(input) = self.input.take() {
            let upload = Upload { path: "-".into(), mode: 0, via: Via::Stdin, size: None };
            self.stage.uploaded(Some(self.command.id()), input, upload, whole);
        }
    }
}

impl Tap for Piped {
    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        let capturing = self.input.get_or_insert_with(|| self.stage.capturing(Via::Stdin));
        let inline = data.get(..INLINE_INPUT.saturating_sub(capturing.offered()) as usize).unwrap_or(data);
        self.stage.record_input(Some(self.command.id()), inline)?;
        self.command.input(inline)?;
        capturing.append(data)
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        self.stage.record_output(Some(self.command.id()), stream, &data)?;
        self.command.output(stream, &data)?;
        Ok(data)
    }

    fn end_input(&mut self, whole: bool) {
        self.store_input(whole);
    }

    fn finish(mut self: Box<Self>, outcome: &Outcome) {
        // A command that ended by itself had all the input that it wanted.
        self.store_input(outcome.exit.is_some() && !outcome.timed_out);
        self.command.finish(outcome);
    }
}

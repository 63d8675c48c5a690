//! Records a command that has no terminal.

use std::sync::Arc;

use bytes::Bytes;

use super::context::{ChannelContext, Upload};
use super::tap::{InputEnd, Tap};
use crate::event::{Reason, Via};
use crate::recorder::capture::Capturing;
use crate::recorder::command::{Command, Outcome};
use crate::wire::Stream;

/// How much input stands in the recording and the transcript themselves. The capture has it from the first byte.
const INLINE_INPUT: u64 = 64 * 1024;

pub(crate) struct Piped {
    pub(super) context: Arc<ChannelContext>,
    pub(super) command: Command,
    input: Option<Capturing>,
}

impl Piped {
    pub fn new(context: Arc<ChannelContext>, command: Command) -> Self {
        Self { context, command, input: None }
    }
}

impl Tap for Piped {
    fn command(&mut self) -> Option<&mut Command> {
        Some(&mut self.command)
    }

    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        let capturing = self.input.get_or_insert_with(|| self.context.capturing(Via::Stdin));
        let inline = data.get(..INLINE_INPUT.saturating_sub(capturing.offered()) as usize).unwrap_or(data);
        self.context.record_input(Some(self.command.id()), inline)?;
        self.command.input(inline)?;
        capturing.append(data)
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        self.context.record_output(Some(self.command.id()), stream, &data)?;
        self.command.output(stream, &data)?;
        Ok(data)
    }

    fn end_input(&mut self, end: InputEnd) {
        if let Some(input) = self.input.take() {
            let upload = Upload { path: "-".into(), mode: 0, via: Via::Stdin, size: None, end };
            self.context.uploaded(Some(self.command.id()), input, upload);
        }
    }

    fn finish(mut self: Box<Self>, outcome: &Outcome) {
        // A command that ended by itself had all the input that it wanted.
        let has_exited = outcome.exit.is_some() && !outcome.timed_out;
        self.end_input(if has_exited { InputEnd::Whole } else { InputEnd::BrokenOff });
        self.command.finish(outcome);
    }
}

//! What the pump asks of each kind of channel's recorder.

use bytes::Bytes;

use crate::INLINE_BYTES;
use crate::event::{Reason, Text};
use crate::recorder::command::{Command, Outcome};
use crate::wire::{Size, Stream};

/// Sees a channel's input on arrival, and its output before it is passed on. An error means that the bytes were not
/// recorded, and must go no further.
pub(crate) trait Tap: Send {
    /// The command that the channel was opened for, which the pump queues, starts or refuses.
    fn command(&mut self) -> Option<&mut Command> {
        None
    }
    /// A path of which [`Tap::started`] must be told whether it is a directory in the box.
    fn target(&self) -> Option<Text> {
        None
    }
    /// The program is about to start in a pod. Input may have come before, and a refused channel never gets here.
    fn started(&mut self, _target: Target) {}
    /// Whether this many bytes, in either direction, are too much work for an async worker.
    fn is_slow(&self, bytes: usize) -> bool {
        bytes > INLINE_BYTES
    }
    fn input(&mut self, data: &[u8]) -> Result<(), Reason>;
    /// Returns what the visitor gets.
    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason>;
    fn end_input(&mut self, _end: InputEnd) {}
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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    Directory,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InputEnd {
    /// The sender finished.
    Whole,
    /// The visitor left, or the channel ended first.
    BrokenOff,
}

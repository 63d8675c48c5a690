//! One program in a sandbox, as its streams and its fate reach the listener. Nothing here records.

use std::sync::Arc;

use bytes::Bytes;

use super::link::Link;
use super::pipe::Pipe;
use crate::Locked;
use crate::wire::{CHUNK, Channel, Exit, Order, Spawn, Stream, WINDOW};

/// Dropping it hangs the program up.
pub struct Process {
    link: Link,
    channel: Channel,
    pipe: Arc<Pipe>,
    /// Output taken since credit was last given. Credit goes out in lumps, not for each keystroke.
    taken: usize,
}

impl Link {
    pub fn spawn(&self, spawn: Spawn) -> Process {
        let process = Process::on(self, spawn.channel);
        self.send(Order::Spawn(spawn));
        process
    }
}

impl Process {
    pub(super) fn on(link: &Link, channel: Channel) -> Self {
        Self { link: link.clone(), channel, pipe: link.route(channel), taken: 0 }
    }

    pub(super) fn pipe(&self) -> &Pipe {
        &self.pipe
    }

    pub(super) fn has_output_ended(&self) -> bool {
        self.pipe.state.locked().output_ended
    }

    /// Lets more be on its way, in each direction, and so gives credit more rarely.
    pub(super) fn widen(&self, bytes: u32) {
        self.pipe.state.locked().widening += bytes as usize;
        self.link.send(Order::Credit { channel: self.channel, bytes });
    }

    pub(super) fn end_input(&self) {
        self.link.send(Order::InputEnd { channel: self.channel });
    }

    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    /// Returns once anything below may have a new answer.
    pub async fn changed(&self) {
        self.pipe.changed.notified().await;
    }

    /// The next piece of output. The program stalls while its output is not taken.
    pub fn take_output(&mut self) -> Option<(Stream, Bytes)> {
        let mut state = self.pipe.state.locked();
        let (stream, data) = state.output.pop_front()?;
        self.taken += data.len();
        if self.taken >= CHUNK / 2 + state.widening / 2 {
            state.uncredited -= self.taken;
            self.link.send(Order::Credit { channel: self.channel, bytes: std::mem::take(&mut self.taken) as u32 });
        }
        Some((stream, data.into()))
    }

    /// How much [`Process::write`] takes now.
    pub fn room(&self) -> usize {
        let state = self.pipe.state.locked();
        (WINDOW as usize + state.widening).saturating_sub(state.in_flight).min(CHUNK)
    }

    pub fn write(&self, data: Bytes) {
        self.pipe.state.locked().in_flight += data.len();
        self.link.send(Order::Input { channel: self.channel, data });
    }

    pub fn exit(&self) -> Option<Exit> {
        self.pipe.state.locked().exit.clone()
    }

    /// The program has ended, and all its output is taken.
    pub fn is_over(&self) -> bool {
        let state = self.pipe.state.locked();
        state.output_ended && state.output.is_empty() && state.exit.is_some()
    }

    /// After [`Order::Kill`]: whether the process group is gone, once the witness has said.
    pub fn killed(&self) -> Option<bool> {
        self.pipe.state.locked().killed
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_over() {
            self.link.send(Order::Hangup { channel: self.channel });
        }
        self.link.forget(self.channel);
    }
}

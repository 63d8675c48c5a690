//! One program in a sandbox, as its streams and its fate reach the listener. Nothing here records.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::Notify;

use super::{Link, LinkError};
use crate::Locked;
use crate::wire::{CHUNK, Channel, Exit, Order, Report, Stream, WINDOW};

/// What a shell reports for a program that it found and could not run.
const CANNOT_RUN: u8 = 126;

#[derive(Default)]
pub(super) struct Pipe {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    output: VecDeque<(Stream, Vec<u8>)>,
    /// Output for which the witness has had no credit yet.
    uncredited: usize,
    /// Input for which it has given none.
    in_flight: usize,
    output_ended: bool,
    exit: Option<Exit>,
    killed: Option<bool>,
}

impl Pipe {
    pub(super) fn receive(&self, report: Report) -> Result<(), LinkError> {
        let mut state = self.state.locked();
        match report {
            Report::Output { stream, data, .. } if !data.is_empty() => {
                state.uncredited += data.len();
                if state.uncredited > WINDOW as usize {
                    return Err(LinkError::Protocol("it sent more than its credit"));
                }
                match state.output.back_mut() {
                    Some((last, pending)) if *last == stream && pending.len() + data.len() <= CHUNK => {
                        pending.extend_from_slice(&data);
                    }
                    _ => state.output.push_back((stream, data.into())),
                }
            }
            Report::SpawnFailed { message, .. } => {
                tracing::debug!(?message, "a program did not start");
                (state.output_ended, state.exit) = (true, Some(Exit::Code(CANNOT_RUN)));
            }
            Report::OutputEnd { .. } => state.output_ended = true,
            Report::Exited { exit, .. } => state.exit = Some(exit),
            Report::Credit { bytes, .. } => state.in_flight = state.in_flight.saturating_sub(bytes as usize),
            Report::Killed { gone, .. } => state.killed = Some(gone),
            _ => return Ok(()),
        }
        self.changed.notify_one();
        Ok(())
    }
}

/// Dropping it hangs the program up.
pub struct Process {
    link: Link,
    channel: Channel,
    pipe: Arc<Pipe>,
    /// Output taken since credit was last given. Credit goes out in lumps, not for each keystroke.
    taken: usize,
}

impl Process {
    pub(super) fn new(link: Link, channel: Channel, pipe: Arc<Pipe>) -> Self {
        Self { link, channel, pipe, taken: 0 }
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
        if self.taken >= CHUNK / 2 {
            state.uncredited -= self.taken;
            self.link.send(Order::Credit { channel: self.channel, bytes: std::mem::take(&mut self.taken) as u32 });
        }
        Some((stream, data.into()))
    }

    /// How much [`Process::write`] takes now.
    pub fn room(&self) -> usize {
        (WINDOW as usize).saturating_sub(self.pipe.state.locked().in_flight).min(CHUNK)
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

//! Where one channel's reports wait between the link and the process.

use std::collections::VecDeque;
use std::sync::Mutex;

use futures::task::AtomicWaker;
use tokio::sync::Notify;

use crate::Locked;
use crate::wire::{CHUNK, Exit, Report, Stream, WINDOW};

/// What a shell reports for a program that it found and could not run.
const CANNOT_RUN: u8 = 126;

#[derive(Default)]
pub(super) struct Pipe {
    pub state: Mutex<State>,
    pub changed: Notify,
    /// For the two directions of a connection.
    pub reader: AtomicWaker,
    pub writer: AtomicWaker,
}

#[derive(Default)]
pub(super) struct State {
    pub output: VecDeque<(Stream, Vec<u8>)>,
    /// Output for which the witness has had no credit yet.
    pub uncredited: usize,
    /// What each direction's window has grown by.
    pub widening: usize,
    /// Input for which it has given none.
    pub in_flight: usize,
    pub output_ended: bool,
    pub exit: Option<Exit>,
    pub killed: Option<bool>,
}

/// The witness sent more output than it had credit for.
pub(super) struct Overrun;

impl Pipe {
    pub fn receive(&self, report: Report) -> Result<(), Overrun> {
        let mut state = self.state.locked();
        match report {
            Report::Output { stream, data, .. } if !data.is_empty() => {
                state.uncredited += data.len();
                if state.uncredited > WINDOW as usize + state.widening {
                    return Err(Overrun);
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
        self.reader.wake();
        self.writer.wake();
        Ok(())
    }
}

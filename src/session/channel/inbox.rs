//! What a protocol has handed to one channel, and its pump has not yet seen.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::recorder::taps::context::ChannelContext;
use crate::recorder::taps::tap::InputEnd;
use crate::wire::{CHUNK, Size};

/// The most resizes and signals that wait; the oldest go first.
const CONTROLS_LIMIT: usize = 64;

pub(super) enum Control {
    Resize(Size),
    Signal(String),
    /// What the program has not yet been given is no longer meant for it.
    DiscardInput,
    /// Dropped once the tap has seen all the output that has come so far.
    Flush(oneshot::Sender<()>),
}

pub(super) struct Inbox {
    context: Arc<ChannelContext>,
    state: Mutex<State>,
    pub arrived: Notify,
    taken: Notify,
    /// Cancelled at the first input, or at its end.
    pub spoken: CancellationToken,
    pub hung_up: CancellationToken,
}

#[derive(Default)]
struct State {
    controls: VecDeque<Control>,
    input: Vec<u8>,
    has_had_input: bool,
    /// The visitor has closed the input.
    ended: bool,
    /// The pump has stopped.
    closed: bool,
}

impl Inbox {
    pub fn new(context: Arc<ChannelContext>) -> Arc<Self> {
        let (arrived, taken) = (Notify::new(), Notify::new());
        let (spoken, hung_up) = (CancellationToken::new(), CancellationToken::new());
        Arc::new(Self { context, state: Mutex::default(), arrived, taken, spoken, hung_up })
    }

    pub fn take_control(&self) -> Option<Control> {
        self.state.locked().controls.pop_front()
    }

    pub fn has_input(&self) -> bool {
        !self.state.locked().input.is_empty()
    }

    pub fn has_had_input(&self) -> bool {
        self.state.locked().has_had_input
    }

    pub fn take_input(&self) -> Option<Bytes> {
        let input = Some(std::mem::take(&mut self.state.locked().input)).filter(|input| !input.is_empty())?;
        self.taken.notify_waiters();
        Some(input.into())
    }

    /// How the input ended, once it has and all of it is taken.
    pub fn ending(&self) -> Option<InputEnd> {
        let state = self.state.locked();
        let hung_up = self.hung_up.is_cancelled().then_some(InputEnd::BrokenOff);
        state.ended.then_some(InputEnd::Whole).or(hung_up).filter(|_| state.input.is_empty())
    }

    /// Takes nothing more in.
    pub fn close(&self) {
        let mut state = self.state.locked();
        (state.closed, state.controls) = (true, VecDeque::new());
        self.taken.notify_waiters();
    }
}

/// A protocol's hold on a running program.
pub struct Controls(Arc<Inbox>);

impl Controls {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self(inbox)
    }

    /// May wait, and so slow the whole connection, but never for ever.
    pub async fn input(&self, data: &[u8]) {
        self.put(data);
        loop {
            let taken = self.0.taken.notified();
            if matches!(&*self.0.state.locked(), State { closed, input, .. } if *closed || input.len() < CHUNK) {
                return;
            }
            taken.await;
        }
    }

    /// Never waits, so the caller must bound what it puts.
    pub(crate) fn put(&self, data: &[u8]) {
        let mut state = self.0.state.locked();
        if state.closed || state.ended {
            drop(state);
            // No program will read it, but it has arrived.
            let _ = self.0.context.record_input(None, data);
        } else {
            state.input.extend_from_slice(data);
            state.has_had_input = true;
            self.0.spoken.cancel();
            self.0.arrived.notify_one();
        }
    }

    /// Takes back what the program has not yet been given.
    pub(crate) fn discard_input(&self) {
        self.0.state.locked().input.clear();
        self.control(Control::DiscardInput);
    }

    /// Returns once the tap has seen all the output that has come so far.
    pub(crate) async fn flush(&self) {
        let (flushing, flushed) = oneshot::channel();
        self.control(Control::Flush(flushing));
        let _ = flushed.await;
    }

    /// The program has ended, and the visitor has been told.
    pub fn is_over(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn end_input(&self) {
        self.0.state.locked().ended = true;
        self.0.spoken.cancel();
        self.0.arrived.notify_one();
    }

    pub fn resize(&self, size: Size) {
        self.control(Control::Resize(size));
    }

    /// `name` is as SSH writes it: `TERM`.
    pub fn signal(&self, name: String) {
        self.control(Control::Signal(name));
    }

    fn control(&self, control: Control) {
        let mut state = self.0.state.locked();
        if state.controls.len() >= CONTROLS_LIMIT {
            state.controls.pop_front();
        }
        if !state.closed {
            state.controls.push_back(control);
        }
        self.0.arrived.notify_one();
    }
}

impl Drop for Controls {
    fn drop(&mut self) {
        self.0.hung_up.cancel();
        self.0.arrived.notify_one();
    }
}

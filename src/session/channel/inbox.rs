//! What a visitor has sent to one program and it has not yet taken.
//!
//! russh gives a client more window as soon as data arrives, so the only way to slow one channel is to stall its
//! whole connection. That is done for a moment while the program keeps reading. Once it does not, input goes to a
//! file, since the program may be waiting for output to be taken over that same connection.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::event::Reason;
use crate::session::Session;
use crate::wire::Size;

const MEMORY_LIMIT: usize = 256 * 1024;
const STALL_LIMIT: Duration = Duration::from_millis(100);
/// When the session's spool is full, the connection waits for as long as a program reads this often.
const FULL_LIMIT: Duration = Duration::from_secs(10);
/// The most resizes and signals that wait; the oldest go first.
const CONTROLS_LIMIT: usize = 64;

pub(super) enum Control {
    Resize(Size),
    Signal(String),
}

pub(super) struct Inbox {
    session: Arc<Session>,
    state: Mutex<State>,
    pub arrived: Notify,
    pub hung_up: CancellationToken,
}

#[derive(Default)]
struct State {
    controls: VecDeque<Control>,
    memory: VecDeque<u8>,
    /// Comes after `memory`.
    spool: Option<Spool>,
    /// The program took nothing while the connection waited for it, and has taken nothing since.
    stalled: bool,
    ended: bool,
    /// The program is over, and its record closed.
    sealed: bool,
}

struct Spool {
    session: Arc<Session>,
    file: File,
    read: u64,
    written: u64,
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.session.spooled.fetch_sub(self.written, Relaxed);
        self.session.input_taken.notify_waiters();
    }
}

impl Inbox {
    pub fn new(session: Arc<Session>) -> Self {
        let (arrived, hung_up, state) = Default::default();
        Self { session, state, arrived, hung_up }
    }

    pub fn take_control(&self) -> Option<Control> {
        self.state.locked().controls.pop_front()
    }

    pub fn take(&self, most: usize) -> Option<Bytes> {
        let mut state = self.state.locked();
        let data = if state.memory.is_empty() {
            self.session
                .hub
                .store
                .watch(state.unspool(most))
                .inspect_err(|_| self.session.end(Reason::NotRecording))
                .ok()?
        } else {
            let mut data = vec![0; most.min(state.memory.len())];
            state.memory.read_exact(&mut data).ok()?;
            data
        };
        state.stalled &= data.is_empty();
        if !data.is_empty() {
            self.session.input_taken.notify_waiters();
        }
        Some(data.into()).filter(|data: &Bytes| !data.is_empty())
    }

    /// Once no more input will come and all of it is taken: whether the visitor closed it, or just left.
    pub fn ending(&self) -> Option<bool> {
        let state = self.state.locked();
        let over = state.ended || self.hung_up.is_cancelled();
        (over && state.memory.is_empty() && state.spool.is_none()).then_some(state.ended)
    }

    /// Takes nothing more in.
    pub fn seal(&self) {
        self.state.locked().sealed = true;
    }

    fn is_full(&self) -> bool {
        self.session.spooled.load(Relaxed) > *self.session.hub.config.spec.evidence.max_session_size
    }

    fn put(&self, data: &[u8]) -> Result<(), Reason> {
        let (hub, mut state) = (&self.session.hub, self.state.locked());
        if state.sealed || state.ended {
            return Ok(());
        }
        if state.spool.is_none() && state.memory.len() < MEMORY_LIMIT {
            state.memory.extend(data);
            return Ok(());
        }
        if self.is_full() {
            return Err(Reason::MaxSessionSize);
        }
        hub.store.watch(state.spool(data, &self.session)).map_err(|_| Reason::NotRecording)
    }
}

impl State {
    fn spool(&mut self, data: &[u8], session: &Arc<Session>) -> io::Result<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => {
                let file = tempfile::tempfile_in(session.hub.store.private())?;
                none.insert(Spool { session: session.clone(), file, read: 0, written: 0 })
            }
        };
        spool.file.seek(SeekFrom::Start(spool.written))?;
        spool.file.write_all(data)?;
        spool.written += data.len() as u64;
        session.spooled.fetch_add(data.len() as u64, Relaxed);
        Ok(())
    }

    fn unspool(&mut self, most: usize) -> io::Result<Vec<u8>> {
        let Some(spool) = &mut self.spool else { return Ok(Vec::new()) };
        let mut data = vec![0; (spool.written - spool.read).min(most as u64) as usize];
        spool.file.seek(SeekFrom::Start(spool.read))?;
        spool.file.read_exact(&mut data)?;
        spool.read += data.len() as u64;
        self.spool.take_if(|spool| spool.read == spool.written);
        Ok(data)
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
        let inbox = &self.0;
        let taken = inbox.session.input_taken.notified();
        let must_wait = {
            let state = inbox.state.locked();
            (state.memory.len() >= MEMORY_LIMIT || state.spool.is_some()) && !state.stalled && !state.sealed
        };
        if must_wait {
            let moved = tokio::time::timeout(STALL_LIMIT, taken).await.is_ok();
            inbox.state.locked().stalled = !moved;
        }
        while inbox.is_full() && tokio::time::timeout(FULL_LIMIT, inbox.session.input_taken.notified()).await.is_ok() {}
        inbox.session.touch();
        if let Err(reason) = inbox.put(data) {
            inbox.session.end(reason);
        }
        inbox.arrived.notify_one();
    }

    /// The program has ended, and the visitor has been told.
    pub fn is_over(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn end_input(&self) {
        self.0.state.locked().ended = true;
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
        state.controls.push_back(control);
        self.0.arrived.notify_one();
    }
}

impl Drop for Controls {
    fn drop(&mut self) {
        self.0.hung_up.cancel();
        self.0.arrived.notify_one();
    }
}

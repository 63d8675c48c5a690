//! A bounded queue in front of standard output or error, so that a stream that nobody reads stalls nothing.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::Locked;

/// The most bytes that wait. Lines past it are dropped.
const QUEUE_LIMIT: usize = 4 * 1024 * 1024;
/// Lines are gathered for this long, since each write wakes the container runtime.
const GATHER_DELAY: Duration = Duration::from_millis(10);

pub(crate) static STDOUT: LazyLock<Arc<LineQueue>> = LazyLock::new(|| LineQueue::start(io::stdout()));
pub(crate) static STDERR: LazyLock<Arc<LineQueue>> = LazyLock::new(|| LineQueue::start(io::stderr()));

#[derive(Default)]
pub(crate) struct LineQueue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl LineQueue {
    /// Starts the thread that writes to `out`.
    pub fn start(mut out: impl Write + Send + 'static) -> Arc<Self> {
        let queue = Arc::new(Self::default());
        let own = queue.clone();
        thread::spawn(move || {
            loop {
                drop(own.changed.wait_while(own.state.locked(), |state| state.waiting.is_empty()));
                thread::sleep(GATHER_DELAY);
                let lines =
                    std::mem::replace(&mut *own.state.locked(), State { waiting: Vec::new(), is_writing: true });
                // A stream that is closed has no reader to tell.
                let _ = out.write_all(&lines.waiting).and_then(|()| out.flush());
                own.state.locked().is_writing = false;
                own.changed.notify_all();
            }
        });
        queue
    }

    /// Never waits. Returns whether there was room.
    pub fn push(&self, line: &[u8]) -> bool {
        let mut state = self.state.locked();
        let (was_empty, fits) = (state.waiting.is_empty(), state.waiting.len() + line.len() <= QUEUE_LIMIT);
        if fits {
            state.waiting.extend_from_slice(line);
        }
        drop(state);
        if was_empty {
            self.changed.notify_all();
        }
        fits
    }

    pub fn keeps_up(&self) -> bool {
        self.state.locked().waiting.len() < QUEUE_LIMIT / 2
    }

    /// Waits until all is written, or for `timeout`. Returns whether all was.
    pub fn drain(&self, timeout: Duration) -> bool {
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        let waited = self.changed.wait_timeout_while(self.state.locked(), timeout, is_busy);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

/// For `tracing`, which writes a whole line at a time.
impl Write for &LineQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

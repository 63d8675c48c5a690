//! Where one session's slow work runs: off the async workers, and one piece at a time.

use std::cell::Cell;
use std::sync::Mutex;

use crate::{Locked, off_worker};

thread_local! {
    static IS_IN_LANE: Cell<bool> = const { Cell::new(false) };
}

/// However many channels a visitor keeps busy, their hashing, diffing and screen emulation take one core at most.
/// Enter it with no other lock held.
#[derive(Default)]
pub(crate) struct Lane(Mutex<()>);

impl Lane {
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                IS_IN_LANE.set(false);
            }
        }
        if IS_IN_LANE.replace(true) {
            return work();
        }
        let _leave = Leave;
        off_worker(|| {
            let _turn = self.0.locked();
            work()
        })
    }

    pub fn run_if<T>(&self, is_slow: bool, work: impl FnOnce() -> T) -> T {
        if is_slow { self.run(work) } else { work() }
    }
}

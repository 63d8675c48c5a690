//! What wakes the witness's threads.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, PollFlags};

/// Wakes a thread from `poll`.
pub struct Bell(pub OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

/// Descriptors to wait for, and for what.
pub type Interest<'a> = (BorrowedFd<'a>, PollFlags);

//! How the disguise ends a call.

use std::os::fd::OwnedFd;

use rustix::io::Errno;

use crate::guest::sys;

pub enum Reply {
    Value(i32),
    Error(Errno),
    /// The call's result, once these bytes are at that address.
    Written {
        at: u64,
        bytes: Vec<u8>,
        value: i32,
    },
    File {
        fd: OwnedFd,
        placing: sys::Placing,
    },
}

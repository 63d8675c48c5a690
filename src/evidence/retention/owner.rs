//! What retention needs of the listener.

use std::net::IpAddr;

use crate::event::Reason;

pub trait Owner {
    fn removed(&self, reason: Reason, path: &str, size: u64);
    /// The session holds more than its source's share, and cannot be removed while it is open.
    fn end_session(&self, id: &str);
}

/// One file or directory that has gone.
pub(crate) struct Removal<'a> {
    pub reason: Reason,
    pub path: &'a str,
    pub size: u64,
    /// Whose session it was, or went with.
    pub source: Option<IpAddr>,
    /// There is an archive, and it lacks this.
    pub is_unarchived: bool,
}

/// An [`Owner`] that is also told whose evidence went, and so can charge the event that says so.
pub(crate) trait Accountant {
    fn removed(&self, removal: Removal);
    fn end_session(&self, id: &str);
}

impl Accountant for &dyn Owner {
    fn removed(&self, Removal { reason, path, size, .. }: Removal) {
        Owner::removed(*self, reason, path, size);
    }

    fn end_session(&self, id: &str) {
        Owner::end_session(*self, id);
    }
}

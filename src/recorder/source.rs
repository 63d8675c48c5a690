//! Stamps events as one connection's, and numbers them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::event::{Body, Event, Origin};

/// A session goes on using it after the connection has gone.
pub(crate) struct EventSource {
    pub origin: Origin,
    seq: AtomicU64,
}

impl EventSource {
    pub fn new(origin: Origin, last_seq: u64) -> Arc<Self> {
        Arc::new(Self { origin, seq: last_seq.into() })
    }

    pub fn event(&self, session: Option<&str>, body: Body) -> Event {
        Event::new(self.origin.clone(), self.seq.fetch_add(1, Ordering::Relaxed) + 1, session.map(Into::into), body)
    }
}

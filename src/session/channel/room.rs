//! Bounds the programs that run at once, and with them the listener's buffers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::session::Session;

/// A terminal counts for more than a command, since its screen is emulated.
const TERMINAL: usize = 4;
const PER_SESSION: usize = 40;
/// Of the whole listener. A session's first program is let in regardless, so that others cannot crowd it out.
const IN_ALL: usize = 256;

pub(super) struct Room {
    session: Arc<Session>,
    units: usize,
}

impl Room {
    pub fn take(session: &Arc<Session>, in_terminal: bool) -> Option<Self> {
        let units = if in_terminal { TERMINAL } else { 1 };
        let (own, all) = (session.load.fetch_add(units, Relaxed), session.hub.load.fetch_add(units, Relaxed));
        let room = Self { session: session.clone(), units };
        (own == 0 || own + units <= PER_SESSION && all + units <= IN_ALL).then_some(room)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.session.hub.load.fetch_sub(self.units, Relaxed);
        self.session.load.fetch_sub(self.units, Relaxed);
        self.session.company_changed.notify_one();
    }
}

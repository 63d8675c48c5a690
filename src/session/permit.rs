//! Bounds the programs that run at once, and with them the listener's buffers.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A terminal weighs as much as this many commands, since its screen is emulated.
const TERMINAL_WEIGHT: u32 = 4;
const PER_SESSION: usize = 40;
const PER_LISTENER: usize = 256;
/// The channels that may go on taking input after they were refused a pod.
const STAND_INS_PER_SESSION: usize = 4;
const STAND_INS_PER_LISTENER: usize = 128;

/// What is left to a session, or to the whole listener.
pub(super) struct Quota {
    programs: Arc<Semaphore>,
    stand_ins: Arc<Semaphore>,
}

pub(super) struct Permit {
    _session: OwnedSemaphorePermit,
    _listener: Option<OwnedSemaphorePermit>,
}

impl Quota {
    pub fn for_session() -> Self {
        Self { programs: Semaphore::new(PER_SESSION).into(), stand_ins: Semaphore::new(STAND_INS_PER_SESSION).into() }
    }

    pub fn for_listener() -> Self {
        Self { programs: Semaphore::new(PER_LISTENER).into(), stand_ins: Semaphore::new(STAND_INS_PER_LISTENER).into() }
    }

    /// A session's first program is let in whatever `listener` has left, so that others cannot crowd it out.
    pub fn program(&self, listener: &Self, in_terminal: bool) -> Option<Permit> {
        let weight = if in_terminal { TERMINAL_WEIGHT } else { 1 };
        let is_first = self.programs.available_permits() == PER_SESSION;
        let own = self.programs.clone().try_acquire_many_owned(weight).ok()?;
        let shared = listener.programs.clone().try_acquire_many_owned(weight).ok();
        (is_first || shared.is_some()).then_some(Permit { _session: own, _listener: shared })
    }

    /// The first is let in as a program is.
    pub fn stand_in(&self, listener: &Self) -> Option<Permit> {
        let is_first = self.stand_ins.available_permits() == STAND_INS_PER_SESSION;
        let own = self.stand_ins.clone().try_acquire_owned().ok()?;
        let shared = listener.stand_ins.clone().try_acquire_owned().ok();
        (is_first || shared.is_some()).then_some(Permit { _session: own, _listener: shared })
    }
}

//! Sessions in this process: real files, the real wire, an in-memory witness, and paused time.

mod faults;
mod input;
mod internet;
mod lifecycle;
mod linger;
mod replay;
pub(crate) mod rig;
mod sharing;

//! The state that the witness's server and recorder share.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use super::backlog::Backlog;
use super::connections::Dialled;
use super::disk::Disk;
use super::probe;
use super::wake::Bell;
use crate::wire::{Host, Setup};

/// What the two threads have in common.
pub struct Shared {
    pub backlog: Backlog,
    pub disk: Mutex<Disk>,
    pub probe_sockets: probe::Sockets,
    pub setup: OnceLock<Setup>,
    /// Set once the bait is in the baseline.
    pub host: OnceLock<Host>,
    /// The processes that count against no limit.
    pub decoys: OnceLock<Vec<u32>>,
    /// The visitor's processes are dead, and the listener wants the comparison.
    pub collect: AtomicBool,
    /// Connections that the server is yet to tell the listener of.
    pub dialled: Mutex<Vec<Dialled>>,
    /// The listener wants no more of them.
    pub is_offline: AtomicBool,
    /// For now, it wants only a few.
    pub is_crowded: AtomicBool,
    pub wake_recorder: Bell,
}

//! What one session may still have of the simulated internet. The record names each bound, once, when it is reached.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Locked;
use crate::event::Reason;
use crate::recorder::record::Recorder;

/// In both directions together.
const BYTES: u64 = 1 << 30;
/// Connections, requests, SMTP commands and lookups over TCP.
const EXCHANGES: u32 = 20_000;
const FORWARD_TARGETS: usize = 1024;
const CERTIFICATES: usize = 256;

pub(super) struct Allowance {
    pub recorder: Arc<Recorder>,
    /// Whatever may still write to the record.
    pub tasks: TaskTracker,
    /// Cancelled once the bytes or the exchanges are used up.
    pub spent: CancellationToken,
    /// Cancelled once the session has ended, and its box has sent its last.
    pub closing: CancellationToken,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    bytes: u64,
    exchanges: u32,
    targets: HashSet<String>,
    certified: HashSet<String>,
    fetched: HashSet<String>,
    gaps: HashSet<&'static str>,
}

impl Allowance {
    pub fn new(recorder: Arc<Recorder>) -> Self {
        let (spent, closing) = (CancellationToken::new(), CancellationToken::new());
        Self { recorder, tasks: TaskTracker::new(), spent, closing, used: Mutex::default() }
    }

    pub fn take_bytes(&self, count: usize) -> bool {
        let has_room = self.using(|used| {
            used.bytes += count as u64;
            used.bytes <= BYTES
        });
        has_room || self.exhaust("1 GiB has passed over this session's connections; all further ones are refused")
    }

    pub fn take_exchange(&self) -> bool {
        let has_room = self.using(|used| {
            used.exchanges = used.exchanges.saturating_add(1);
            used.exchanges <= EXCHANGES
        });
        has_room || self.exhaust("this session has made 20000 connections and requests; all further ones are refused")
    }

    pub fn take_target(&self, target: &str) -> bool {
        self.using(|used| admit(&mut used.targets, target, FORWARD_TARGETS))
            || self.refuse("1024 targets were forwarded to; new ones are refused")
    }

    pub fn take_certificate(&self, name: &str) -> bool {
        self.using(|used| admit(&mut used.certified, name, CERTIFICATES))
            || self.refuse("256 names have had a certificate; TLS to new ones is refused")
    }

    pub fn take_url(&self, url: &str, most: u32) -> bool {
        self.using(|used| admit(&mut used.fetched, url, most as usize))
    }

    /// Has the record say why, and returns false.
    pub fn refuse(&self, detail: &'static str) -> bool {
        if self.using(|used| used.gaps.insert(detail)) {
            self.recorder.gap(Reason::Limit, detail.into());
        }
        false
    }

    fn exhaust(&self, detail: &'static str) -> bool {
        self.spent.cancel();
        self.refuse(detail)
    }

    fn using(&self, change: impl FnOnce(&mut Used) -> bool) -> bool {
        change(&mut self.used.locked())
    }
}

fn admit(set: &mut HashSet<String>, member: &str, most: usize) -> bool {
    set.contains(member) || set.len() < most && set.insert(member.into())
}

//! What one session may still have of the simulated internet. The record names each bound, once, when it is reached.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::commons::{Bound, Commons, Names};
use super::places::Kind;
use crate::Locked;
use crate::event::{Reason, source_of};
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
    commons: Arc<Commons>,
}

#[derive(Default)]
struct Used {
    bytes: u64,
    exchanges: u32,
    targets: Names,
    certified: Names,
    fetched: HashSet<String>,
    gaps: HashSet<&'static str>,
}

impl Allowance {
    pub fn new(recorder: Arc<Recorder>, commons: Arc<Commons>) -> Self {
        let (spent, closing) = (CancellationToken::new(), CancellationToken::new());
        Self { recorder, tasks: TaskTracker::new(), spent, closing, used: Mutex::default(), commons }
    }

    /// The address that the session's limits apply to.
    pub fn source(&self) -> IpAddr {
        source_of(self.recorder.latest_source().origin.src_ip)
    }

    pub fn take_bytes(&self, count: usize) -> bool {
        let own = self.using(|used| {
            used.bytes += count as u64;
            used.bytes
        });
        if own > BYTES {
            return self.exhaust("1 GiB has passed over this session's connections; all further ones are refused");
        }
        self.commons.take_bytes(count as u64, own, || self.source())
            || self
                .exhaust("the source or the listener has had its bytes for this hour; further connections are refused")
    }

    pub fn take_exchange(&self) -> bool {
        let has_room = self.using(|used| {
            used.exchanges = used.exchanges.saturating_add(1);
            used.exchanges <= EXCHANGES
        });
        has_room || self.exhaust("this session has made 20000 connections and requests; all further ones are refused")
    }

    pub fn take_target(&self, target: &str) -> bool {
        let taken =
            self.using(|used| self.commons.take_name(&mut used.targets, target, FORWARD_TARGETS, Kind::Forwarded));
        self.has_name(taken, "1024 targets were forwarded to; new ones are refused")
    }

    pub fn take_certificate(&self, name: &str, kind: Kind) -> bool {
        let taken = self.using(|used| self.commons.take_name(&mut used.certified, name, CERTIFICATES, kind));
        self.has_name(taken, "256 names have had a certificate; TLS to new ones is refused")
    }

    fn has_name(&self, taken: Result<(), Bound>, own_bound: &'static str) -> bool {
        match taken {
            Ok(()) => true,
            Err(Bound::Session) => self.refuse(own_bound),
            Err(Bound::Listener) => {
                self.refuse("all forwards had 65536 targets and certificates; new ones were refused")
            }
        }
    }

    pub fn take_url(&self, url: &str, most: u32) -> bool {
        self.using(|Used { fetched, .. }| {
            fetched.contains(url) || fetched.len() < most as usize && fetched.insert(url.into())
        })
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

    fn using<T>(&self, change: impl FnOnce(&mut Used) -> T) -> T {
        change(&mut self.used.locked())
    }
}

//! `sandbox.replay`: learns which commands always answer the same and do nothing else, so that they need no pod.

mod run;
mod table;
mod trial;

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) use self::run::{Key, Printed, Reply, Run};
use self::table::{Offer, Table};
pub(super) use self::trial::Trial;
use crate::Locked;

pub(super) struct Replays {
    table: Mutex<Table>,
    learnt: Notify,
    /// One moment, by the runtime's clock and since the Unix epoch.
    origin: (Instant, Duration),
}

impl Replays {
    pub fn new() -> Self {
        let origin = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Self { table: Mutex::default(), learnt: Notify::new(), origin }
    }

    /// Since the Unix epoch, and never less than before.
    pub fn now(&self) -> Duration {
        self.origin.1 + self.origin.0.elapsed()
    }

    pub fn offer(&self, key: &Key) -> Option<Offer> {
        self.table.locked().offer(key, self.now())
    }

    pub fn takes_check(&self, key: &Key, would_wait: bool) -> bool {
        self.table.locked().takes_check(key, would_wait, self.now())
    }

    /// Returns once there is an offer that was not there before, or that a real run has borne out since.
    pub async fn confirmed(&self, key: &Key) {
        let before = self.offer(key).map(|offer| offer.confirmed);
        loop {
            let learnt = self.learnt.notified();
            if self.offer(key).map(|offer| offer.confirmed) > before {
                return;
            }
            learnt.await;
        }
    }

    fn learn(&self, lesson: impl FnOnce(&mut Table)) {
        lesson(&mut self.table.locked());
        self.learnt.notify_waiters();
    }
}

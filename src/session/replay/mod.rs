//! `sandbox.replay`: learns which commands always answer the same and do nothing else, so that they need no pod.

mod run;
mod table;
mod trial;

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) use self::run::{Key, Printed, Reply, Run};
pub(super) use self::table::Offer;
use self::table::Table;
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

    /// The first after something has been learnt, but for one that is due to be checked.
    pub async fn next_offer(&self, key: &Key) -> Offer {
        loop {
            self.learnt.notified().await;
            if let Some(offer) = self.offer(key).filter(|offer| !offer.is_due) {
                return offer;
            }
        }
    }

    fn learn(&self, lesson: impl FnOnce(&mut Table)) {
        lesson(&mut self.table.locked());
        self.learnt.notify_waiters();
    }
}

//! Charges each source for the bytes that retention cannot take back from it alone: journal lines, and spools.
//!
//! A session's own files and captures are held to `maxSessionSize` by its recorder, and retention removes them by source.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::Locked;
use crate::event::{Time, source_of};
use crate::evidence::retention;
use crate::evidence::store::Store;

/// A source's allowance in the journal, for a day, is this part of `evidence.size`, and at least the floor.
const JOURNAL_PART: u64 = 128;
const JOURNAL_FLOOR: u64 = 256 * 1024;
/// The most sources that are counted. Past it, the half that has used least is forgotten.
const SOURCE_LIMIT: usize = 32_768;
/// The part of the capacity that all spools together may take, and those of one source.
const SPOOL_PART: u64 = 16;
const SOURCE_SPOOL_PART: u64 = 32;
/// A source with no more than this part is a small one. Larger ones stop early, and so leave room for those.
const SMALL_SPOOL_PART: u64 = 512;
const LARGE_SPOOLS_PART: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Charge {
    Paid,
    /// This line uses the allowance up.
    Last,
    Refused,
}

pub(crate) struct Ledger {
    pub allowance: u64,
    store: Arc<Store>,
    evidence_size: u64,
    /// The UTC day, and what each source has used of it.
    journalled: Mutex<(i64, HashMap<IpAddr, u64>)>,
    spooled: Mutex<HashMap<IpAddr, u64>>,
    exhausted: Notify,
}

impl Ledger {
    pub fn new(store: Arc<Store>, evidence_size: u64) -> Self {
        Self {
            allowance: JOURNAL_FLOOR.max(evidence_size / JOURNAL_PART),
            store,
            evidence_size,
            journalled: Mutex::default(),
            spooled: Mutex::default(),
            exhausted: Notify::new(),
        }
    }

    /// A line that is owed is never refused.
    pub(super) fn charge_journal(&self, address: IpAddr, bytes: u64, now: Time, is_owed: bool) -> Charge {
        let (today, sources) = &mut *self.journalled.locked();
        if day(now) > *today {
            (*today, *sources) = (day(now), HashMap::new());
        }
        if sources.len() >= SOURCE_LIMIT {
            let mut amounts: Vec<_> = sources.values().copied().collect();
            let middle = *amounts.select_nth_unstable(SOURCE_LIMIT / 2).1;
            sources.retain(|_, spent| *spent > middle);
        }
        let spent = sources.entry(source_of(address)).or_default();
        if *spent >= self.allowance {
            return if is_owed { Charge::Paid } else { Charge::Refused };
        }
        *spent += bytes;
        if *spent < self.allowance {
            return Charge::Paid;
        }
        self.exhausted.notify_waiters();
        Charge::Last
    }

    pub fn is_spent(&self, address: IpAddr, now: Time) -> bool {
        let (today, sources) = &*self.journalled.locked();
        *today == day(now) && sources.get(&source_of(address)).is_some_and(|spent| *spent >= self.allowance)
    }

    /// Returns once the source has used up its allowance.
    pub async fn spent(&self, address: IpAddr) {
        loop {
            let exhausted = self.exhausted.notified();
            if self.is_spent(address, Time::now()) {
                return;
            }
            exhausted.await;
        }
    }

    /// Whether `bytes` more may be spooled. They are recorded too, so a large spool also needs room for that much
    /// evidence short of where retention begins.
    pub(super) fn charge_spool(&self, address: IpAddr, bytes: u64) -> bool {
        let capacity = retention::capacity(self.evidence_size, &self.store);
        let (source, mut sources) = (source_of(address), self.spooled.locked());
        let (own, all) = (sources.get(&source).unwrap_or(&0) + bytes, self.store.spooled() + bytes);
        let room = match own <= capacity / SMALL_SPOOL_PART {
            true => capacity / SPOOL_PART,
            false => retention::headroom(capacity, &self.store).min(capacity / LARGE_SPOOLS_PART),
        };
        let fits = own <= capacity / SOURCE_SPOOL_PART && all <= room;
        if fits {
            sources.insert(source, own);
            self.store.set_spooled(all);
        }
        fits
    }

    pub(super) fn refund_spool(&self, address: IpAddr, bytes: u64) {
        let mut sources = self.spooled.locked();
        sources.entry(source_of(address)).and_modify(|own| *own -= bytes);
        sources.retain(|_, own| *own > 0);
        self.store.set_spooled(self.store.spooled() - bytes);
    }
}

fn day(time: Time) -> i64 {
    time.0.as_second().div_euclid(86_400)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1024 * 1024;

    fn ledger(evidence_size: u64) -> (Ledger, tempfile::TempDir) {
        let root = tempfile::tempdir().unwrap();
        (Ledger::new(Store::open(root.path(), "a").unwrap().into(), evidence_size), root)
    }

    fn source(last: u8) -> IpAddr {
        [192, 0, 2, last].into()
    }

    #[test]
    fn an_allowance_runs_out_once_for_one_source_until_midnight() {
        let (ledger, _root) = ledger(0);
        let [evening, night] = ["2026-01-01T23:59:59Z", "2026-01-02T00:00:00Z"].map(|time| Time(time.parse().unwrap()));
        let charges = [JOURNAL_FLOOR - 1, 1, 1].map(|bytes| ledger.charge_journal(source(1), bytes, evening, false));
        assert_eq!(charges, [Charge::Paid, Charge::Last, Charge::Refused]);
        assert_eq!(ledger.charge_journal(source(1), 1, evening, true), Charge::Paid);
        assert!(ledger.is_spent(source(1), evening));
        assert!(!ledger.is_spent(source(2), evening) && !ledger.is_spent(source(1), night));
    }

    #[test]
    fn spools_are_bounded_for_a_source_and_together_and_stop_short_of_retention() {
        let (ledger, _root) = ledger(64 * MIB);
        assert_eq!(
            [1, 1, 1, 2, 2, 3].map(|last| ledger.charge_spool(source(last), MIB)),
            [true, true, false, true, false, false]
        );
        assert_eq!((10..30).filter(|last| ledger.charge_spool(source(*last), MIB / 8)).count(), 8);
        (10..18).for_each(|last| ledger.refund_spool(source(last), MIB / 8));
        ledger.refund_spool(source(1), 2 * MIB);
        assert!(ledger.charge_spool(source(3), MIB));
        ledger.store.add_used(46 * MIB);
        assert!(!ledger.charge_spool(source(3), MIB));
        ledger.store.add_used(3 * MIB);
        assert!(ledger.charge_spool(source(4), MIB / 8));
    }
}

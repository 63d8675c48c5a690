//! How much one source may add to the journal in a day, since retention cannot take its lines out from among others'.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;

use crate::Locked;
use crate::event::{Time, source_of};

/// The allowance is this part of `evidence.size`, and at least the floor.
const PART: u64 = 128;
const FLOOR: u64 = 256 * 1024;
/// The most sources that are counted. Past it, the half that has used least is forgotten.
const SOURCE_LIMIT: usize = 32_768;

pub(super) struct Allowance {
    pub bytes: u64,
    /// The UTC day, and what each source has used of it.
    spent: Mutex<(i64, HashMap<IpAddr, u64>)>,
}

impl Allowance {
    pub fn new(evidence_size: u64) -> Self {
        Self { bytes: FLOOR.max(evidence_size / PART), spent: Mutex::default() }
    }

    /// Returns whether this is what used the source's allowance up.
    pub fn spend(&self, address: IpAddr, bytes: u64, now: Time) -> bool {
        let (today, sources) = &mut *self.spent.locked();
        if day(now) > *today {
            (*today, *sources) = (day(now), HashMap::new());
        }
        if sources.len() >= SOURCE_LIMIT {
            let mut amounts: Vec<_> = sources.values().copied().collect();
            let middle = *amounts.select_nth_unstable(SOURCE_LIMIT / 2).1;
            sources.retain(|_, spent| *spent > middle);
        }
        let spent = sources.entry(source_of(address)).or_default();
        let had_some = *spent < self.bytes;
        *spent += bytes;
        had_some && *spent >= self.bytes
    }

    pub fn is_spent(&self, address: IpAddr, now: Time) -> bool {
        let (today, sources) = &*self.spent.locked();
        *today == day(now) && sources.get(&source_of(address)).is_some_and(|spent| *spent >= self.bytes)
    }
}

fn day(time: Time) -> i64 {
    time.0.as_second().div_euclid(86_400)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_runs_out_once_for_one_source_until_midnight() {
        let (allowance, [flood, other]) = (Allowance::new(0), [[192, 0, 2, 1].into(), [192, 0, 2, 2].into()]);
        let [evening, night] = ["2026-01-01T23:59:59Z", "2026-01-02T00:00:00Z"].map(|time| Time(time.parse().unwrap()));
        assert_eq!([FLOOR - 1, 1, 1].map(|bytes| allowance.spend(flood, bytes, evening)), [false, true, false]);
        assert!(allowance.is_spent(flood, evening));
        assert!(!allowance.is_spent(other, evening) && !allowance.is_spent(flood, night));
    }
}

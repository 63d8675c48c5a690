//! The bytes and the names that all sessions have together. Each is assured a little, whatever the others have taken.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::places::Kind;
use crate::Locked;

/// A session's first bytes count against no one else.
const ASSURED_BYTES: u64 = 64 << 20;
const HOURLY_BYTES_OF_SOURCE: u64 = 4 << 30;
const HOURLY_BYTES: u64 = 16 << 30;
const HOUR: Duration = Duration::from_secs(3600);
/// The targets and certified names of forwards, which the listener holds until their session ends. Boxes are few, and
/// need no such bound.
const NAMES: usize = 65_536;
const ASSURED_NAMES: usize = 8;

pub(super) struct Commons {
    hour: Mutex<Hour>,
    names: Arc<Semaphore>,
}

struct Hour {
    began: Instant,
    bytes: u64,
    by_source: HashMap<IpAddr, u64>,
}

/// One session's, of one sort.
#[derive(Default)]
pub(super) struct Names(HashMap<String, Option<OwnedSemaphorePermit>>);

/// Whose bound was reached.
pub(super) enum Bound {
    Session,
    Listener,
}

impl Hour {
    fn new() -> Self {
        Self { began: Instant::now(), bytes: 0, by_source: HashMap::new() }
    }
}

impl Commons {
    pub fn new() -> Self {
        Self { hour: Hour::new().into(), names: Semaphore::new(NAMES).into() }
    }

    /// `own` is the session's total, with these.
    pub fn take_bytes(&self, count: u64, own: u64, source: impl FnOnce() -> IpAddr) -> bool {
        let count = count.min(own.saturating_sub(ASSURED_BYTES));
        if count == 0 {
            return true;
        }
        let (source, hour) = (source(), &mut *self.hour.locked());
        if hour.began.elapsed() >= HOUR {
            *hour = Hour::new();
        }
        let of_source = hour.by_source.entry(source).or_default();
        let has_room = *of_source + count <= HOURLY_BYTES_OF_SOURCE && hour.bytes + count <= HOURLY_BYTES;
        if has_room {
            (*of_source, hour.bytes) = (*of_source + count, hour.bytes + count);
        }
        has_room
    }

    pub fn take_name(&self, Names(own): &mut Names, name: &str, most: usize, kind: Kind) -> Result<(), Bound> {
        if own.contains_key(name) {
            return Ok(());
        }
        if own.len() >= most {
            return Err(Bound::Session);
        }
        let is_counted = kind == Kind::Forwarded && own.len() >= ASSURED_NAMES;
        let permit = is_counted.then(|| self.names.clone().try_acquire_owned()).transpose();
        own.insert(name.into(), permit.map_err(|_| Bound::Listener)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_source_has_a_quarter_of_the_hours_bytes_and_a_session_always_its_first() {
        let commons = Commons::new();
        let take = |count, own, source: u8| commons.take_bytes(count, own, || [192, 0, 2, source].into());
        let pieces = |source| (0..).take_while(|_| take(1 << 29, 1 << 30, source)).count();
        assert_eq!([1, 1, 2, 3, 4, 5].map(pieces), [8, 0, 8, 8, 8, 0]);
        assert!(take(64 << 20, 64 << 20, 1) && !take(1, (64 << 20) + 1, 6));
        tokio::time::advance(HOUR).await;
        assert_eq!(pieces(1), 8);
    }

    #[test]
    fn forwards_take_no_name_from_a_box() {
        let (commons, mut names) = (Commons::new(), Names::default());
        let _all = commons.names.try_acquire_many(NAMES as u32).unwrap();
        let mut take =
            |kind| (0..300).filter(|n| commons.take_name(&mut names, &n.to_string(), 256, kind).is_ok()).count();
        assert_eq!([take(Kind::Forwarded), take(Kind::Dialled)], [8, 256]);
    }
}

//! Removes evidence that is too old, and the oldest before the volume or `evidence.size` is full.
//!
//! It keeps no index. It watches a running count and the volume's free space, and surveys the volume when either
//! calls for it, or when evidence may have expired.

mod clearing;
mod keeping;
mod owner;
mod survey;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use keeping::mark;
pub use owner::Owner;
pub(crate) use owner::{Accountant, Removal};

use self::clearing::Clearing;
use self::survey::{BYTES, Cost, Survey, of};
use super::store::Store;

/// Percentages of the capacity: where clearing starts, where it stops, and what one source may keep.
const HIGH: u64 = 80;
const LOW: u64 = 70;
const SHARE: u64 = 25;
/// Where a survey that came for another cause starts clearing. The running count may be a little ahead of the volume,
/// and would otherwise bring on one survey after another.
const NEARLY_HIGH: u64 = (HIGH + LOW) / 2;
/// A volume on which others have left less than this is not worth giving up evidence for.
const HOPELESS: Cost = [1024 * 1024, 32];
/// Surveys for age come this many times in the retention period, and at least once an hour.
const SURVEYS: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A survey may miss what is written or moved meanwhile, or count it a second time. Past this percentage of the
/// capacity it is repeated, after a rest this many times as long as it took.
const DOUBT: u64 = 1;
const REST_IN_DOUBT: u32 = 10;
/// A journal file takes this part of the capacity, within these bounds.
const JOURNAL_PARTS: u64 = 64;
const JOURNAL_SIZES: (u64, u64) = (64 * 1024, 64 * 1024 * 1024);

pub struct Retention {
    size: u64,
    period: Duration,
    /// When the next survey is due at the latest, and the earliest at which lack of space may bring it on.
    due: Instant,
    rested: Instant,
    /// Ours and the free ones together, at the last survey.
    inodes: u64,
    /// By how many bytes the last survey may be wrong.
    doubt: u64,
}

impl Retention {
    pub fn new(size: u64, period: Duration) -> Self {
        Self { size, period, due: Instant::now(), rested: Instant::now(), inodes: 0, doubt: 0 }
    }

    /// The bytes that evidence may take: `evidence.size`, or less on a volume that has less.
    pub fn capacity(&self, store: &Store) -> u64 {
        capacity(self.size, store)
    }

    /// To be called every second or so, from one thread. It costs next to nothing unless there is work.
    pub fn tend(&mut self, store: &Store, owner: &dyn Owner) -> io::Result<()> {
        self.tend_for(store, &owner)
    }

    pub(crate) fn tend_for(&mut self, store: &Store, owner: &dyn Accountant) -> io::Result<()> {
        self.tend_with(store, owner, free)
    }

    fn tend_with(&mut self, store: &Store, owner: &dyn Accountant, free: impl Fn(&Path) -> Cost) -> io::Result<()> {
        store.release_captures();
        let (capacity, [_, free_inodes], started) = (self.capacity(store), free(store.root()), Instant::now());
        store.limit_journal((capacity / JOURNAL_PARTS).clamp(JOURNAL_SIZES.0, JOURNAL_SIZES.1));
        let is_tight = store.used() > percent(capacity, HIGH) || free_inodes < percent(self.inodes, 100 - HIGH);
        if started < self.due && !(is_tight && started >= self.rested) {
            return Ok(());
        }
        let cleared = self.clear(store, owner, free);
        // A large volume that cannot be cleared must not be surveyed without a break.
        self.rested = Instant::now() + started.elapsed();
        self.due = self.rested + LONGEST_PAUSE.min(self.period / SURVEYS);
        if std::mem::take(&mut self.doubt) > percent(capacity, DOUBT) {
            self.due = self.due.min(Instant::now() + started.elapsed() * REST_IN_DOUBT);
        }
        cleared
    }

    fn clear(&mut self, store: &Store, owner: &dyn Accountant, free: impl Fn(&Path) -> Cost) -> io::Result<()> {
        let (churn, counted) = (store.churn(), store.used());
        let survey = Survey::take(store)?;
        let ([bytes, inodes], [free_bytes, free_inodes]) = (survey.total, free(store.root()));
        self.doubt = store.churn().wrapping_sub(churn);
        store.correct_used(counted, bytes);
        let room = [(bytes + store.spooled()).saturating_add(free_bytes), inodes.saturating_add(free_inodes)];
        self.inodes = inodes.saturating_add(free_inodes);

        let mut clearing = Clearing::new(store, owner, survey);
        SystemTime::now().checked_sub(self.period).into_iter().for_each(|before| clearing.expire(before));
        for (measure, limit) in [self.size, u64::MAX].into_iter().enumerate() {
            let (room, used) = (of(room, measure), of(clearing.left(), measure));
            let capacity = if room < of(HOPELESS, measure) { limit } else { limit.min(room) };
            if used > percent(capacity, NEARLY_HIGH) {
                clearing.reduce(measure, percent(capacity, LOW), percent(capacity, SHARE));
            }
        }
        clearing.give_up_kept(percent(self.size, LOW));
        clearing.failure.map_or(Ok(()), Err)
    }
}

/// What spools take counts as free: they give it back, so no evidence is removed for them.
pub(crate) fn capacity(size: u64, store: &Store) -> u64 {
    size.min((store.used() + store.spooled()).saturating_add(of(free(store.root()), BYTES)))
}

/// How many bytes evidence may grow by before any can be removed for space.
pub(crate) fn headroom(capacity: u64, store: &Store) -> u64 {
    percent(capacity, NEARLY_HIGH).saturating_sub(store.used())
}

fn percent(whole: u64, part: u64) -> u64 {
    (u128::from(whole) * u128::from(part) / 100) as u64
}

/// Without bound where the filesystem does not say.
fn free(root: &Path) -> Cost {
    #[cfg(unix)]
    if let Ok(volume) = rustix::fs::statvfs(root) {
        let known = |total: u64, free: u64| if total == 0 { u64::MAX } else { free };
        return [
            known(volume.f_blocks, volume.f_bavail.saturating_mul(volume.f_frsize)),
            known(volume.f_files, volume.f_favail),
        ];
    }
    [u64::MAX; 2]
}

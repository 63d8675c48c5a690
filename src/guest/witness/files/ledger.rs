//! What the box held before the visit, and what is known of each path that has been touched since.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Range;
use std::ops::Bound;

use super::tree::Stamp;
use crate::guest::witness::backlog::Sha256;
use crate::wire::Raw;

/// The memory that touched paths may take. Past it they go unremembered, and the comparison walks everything.
const BUDGET: usize = 48 * 1024 * 1024;
/// About what an entry takes beside its path.
const OVERHEAD: usize = 300;

#[derive(Clone, Copy, Default)]
pub struct Known {
    /// `None` for a path of the baseline that is gone.
    pub stamp: Option<Stamp>,
    /// The hash and the whole size of the version last read.
    pub version: Option<(Sha256, u64)>,
    /// `version` was read at `stamp`.
    pub is_current: bool,
    pub versions: u32,
    /// The hash of the baseline's content, where that was read in time.
    pub original: Option<Sha256>,
    /// The baseline's content is no longer there.
    pub is_rewritten: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub baseline: BTreeMap<Box<[u8]>, Stamp>,
    pub touched: BTreeMap<Raw, Known>,
    used: usize,
    /// A touched path went unremembered.
    pub overflowed: bool,
}

impl Ledger {
    pub fn known(&self, path: &[u8]) -> Known {
        let untouched = || Known { stamp: self.baseline.get(path).copied(), ..Known::default() };
        self.touched.get(path).copied().unwrap_or_else(untouched)
    }

    pub fn set(&mut self, path: &Raw, known: Known) {
        if let Some(old) = self.touched.get_mut(path) {
            *old = known;
        } else if self.used < BUDGET {
            self.used += path.len() + OVERHEAD;
            self.touched.insert(path.clone(), known);
        } else {
            self.overflowed = true;
        }
    }

    /// Notes that a path is gone with all beneath it, and returns what was touched of that.
    pub fn remove(&mut self, path: &Raw) -> Vec<Stamp> {
        let mut paths = vec![path.clone()];
        if self.known(path).stamp.is_some_and(|stamp| stamp.kind().is_dir()) {
            paths.extend(beneath(&self.touched, path).map(|(path, _)| path.clone()));
            paths.extend(beneath(&self.baseline, path).map(|(path, _)| Raw::copy_from_slice(path)));
        }
        let mut stamps = Vec::new();
        for path in paths {
            let known = self.touched.remove(&path).inspect(|_| self.used -= path.len() + OVERHEAD).unwrap_or_default();
            stamps.extend(known.stamp);
            if self.baseline.contains_key(&*path) {
                self.set(&path, Known { original: known.original, is_rewritten: true, ..Known::default() });
            }
        }
        stamps
    }
}

pub fn beneath<'a, K: Borrow<[u8]> + Ord, V>(map: &'a BTreeMap<K, V>, directory: &[u8]) -> Range<'a, K, V> {
    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
    // '0' is the byte after '/'.
    let (start, end) = ([directory, b"/"].concat(), [directory, b"0"].concat());
    map.range::<[u8], _>((Bound::Included(&start[..]), Bound::Excluded(&end[..])))
}

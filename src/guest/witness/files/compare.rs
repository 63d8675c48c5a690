//! The final comparison of the box with its baseline.

use super::Files;
use super::tree::Stamp;
use super::walk::Walk;
use crate::wire::{Content, Difference, Gap, Observation, Raw};

const MAX_DIFFERENCES: usize = 250_000;

impl Files {
    /// The visitor's processes must be dead.
    pub fn compare(&mut self) {
        if !self.is_visited() {
            return;
        }
        self.settle();
        self.capture_unfinished();
        self.writers.take_all().into_iter().for_each(|writer| self.capture_deleted(writer));
        let mut room = MAX_DIFFERENCES;
        let remaining: Vec<Raw> = if self.is_whole && !self.ledger.overflowed {
            self.ledger.touched.keys().cloned().collect()
        } else {
            self.tree.roots().iter().for_each(|root| self.compare_beneath(root, &mut room));
            // Each path that was met has left the baseline.
            self.ledger.baseline.keys().map(|path| Raw::copy_from_slice(path)).collect()
        };
        for path in remaining {
            let now = self.tree.find(&path).map(|node| node.stamp);
            self.compare_path(path, now, &mut room);
        }
    }

    fn compare_beneath(&mut self, root: &Raw, room: &mut usize) {
        let mut walk = Walk::new(root, None);
        while let Some((path, stamp)) = walk.next(&self.tree, None) {
            self.compare_path(path, Some(stamp), room);
        }
        if walk.was_cut {
            self.shared.backlog.gap(Gap::Limit, "paths over 32 KiB were not looked at");
        }
    }

    fn compare_path(&mut self, path: Raw, now: Option<Stamp>, room: &mut usize) {
        now.iter().for_each(|now| self.recall(&path, now));
        let before = self.ledger.baseline.remove(&*path);
        let (change, stamp) = match (before, now) {
            (None, Some(now)) if self.is_listed(&path, &now) => (Difference::Added, now),
            (Some(before), Some(now)) if !before.is_unchanged_from(&now) => (Difference::Modified, now),
            (Some(before), None) => (Difference::Deleted, before),
            _ => return,
        };
        if *room == 0 {
            return self.shared.backlog.gap(Gap::Limit, "the comparison was cut at 250000 changes");
        }
        let node = now.and_then(|_| self.tree.find(&path));
        let (mut content, mut body) = (Content::Absent, None);
        if let Some(node) = node.as_ref().filter(|node| node.stamp.kind().is_file()) {
            let known = self.ledger.known(&path);
            let is_current = known.is_current && known.stamp.is_some_and(|known| known.is_unchanged_from(&stamp));
            let captured =
                known.version.map(|(sha256, _)| sha256).filter(|it| is_current && self.contents.is_known(it));
            let reading = if captured.is_none() { self.contents.read(node) } else { None };
            let sha256 = captured.or(reading.as_ref().map(|reading| reading.sha256));
            // Opening a file for writing moves its ctime, even if all that it holds stays or is put back.
            let is_restored = |before: Stamp| before.looks_like(&stamp) && before.size == stamp.size;
            if sha256.is_some() && sha256 == known.original && before.is_some_and(is_restored) {
                return;
            }
            (content, body) = match captured {
                Some(sha256) => (Content::Known(sha256), None),
                None => self.contents.attach(node, reading),
            };
        }
        *room -= 1;
        if let Some(before) = before.filter(|before| before.has_other_access_than(&stamp)) {
            self.record(Observation::Previous { entry: before.entry(path.clone()), is_baseline: true });
        }
        let entry = node.map_or_else(|| stamp.entry(path.clone()), |node| node.entry(path.clone()));
        self.shared.backlog.record(Observation::Differs { change, entry, content }, body);
    }
}

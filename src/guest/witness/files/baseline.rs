//! Takes the baseline. The image's files are only listed: each is looked at when a held call is about to change it.

use std::time::SystemTime;

use super::ledger::beneath;
use super::tree::Stamp;
use super::walk::Walk;
use super::watches::Watch;
use super::{Files, MAX_BASELINE};
use crate::wire::Raw;

impl Files {
    pub(super) fn take_baseline(&mut self) {
        self.tree.roots().iter().for_each(|root| self.add_to_baseline(root, None));
    }

    pub(super) fn add_to_baseline(&mut self, path: &Raw, parent: Option<Watch>) {
        // A change through one name moves the ctime of a file's other names, for which no event comes.
        if let Some(old) =
            self.ledger.baseline.get(&**path).copied().filter(|old| old.links > 1 && old.kind().is_file())
        {
            for (other, stamp) in self.ledger.baseline.iter_mut().filter(|(_, stamp)| stamp.inode == old.inode) {
                *stamp = self.tree.find(other).map_or(*stamp, |node| node.stamp);
            }
        }
        let Some(node) = self.tree.find(path) else {
            self.ledger.baseline.remove(&**path);
            return;
        };
        let before = self.ledger.baseline.insert(path.to_vec().into(), node.stamp);
        if before.is_none_or(|before| before.kind() != node.stamp.kind()) || parent.is_none() {
            let mut walk = Walk::new(path, parent);
            walk.only_lists = self.calls_are_held && !self.watches.ran_out;
            while self.ledger.baseline.len() < MAX_BASELINE
                && let Some((path, stamp)) = walk.next(&self.tree, Some(&mut self.watches))
            {
                self.ledger.baseline.insert(Vec::from(path).into(), stamp);
            }
        }
    }

    /// No change will be announced, so every file is looked at now.
    pub fn expect_no_calls(&mut self) {
        self.calls_are_held = false;
        if !self.is_visited() {
            self.take_baseline();
        }
    }

    pub fn begin_visit(&mut self) {
        if self.watches.ran_out {
            // Unwatched directories may hold bait and the new account.
            self.take_baseline();
        }
        (self.visited_since, self.is_whole) = (Some(SystemTime::now()), self.calls_are_held);
    }

    /// Completes the baseline's entry with what is there now. If that has changed since the visit began, it stays vague.
    pub(super) fn recall(&mut self, path: &[u8], now: &Stamp) {
        if let Some(before) = self.ledger.baseline.get_mut(path).filter(|before| before.is_vague())
            && before.kind() == now.kind()
        {
            let is_untouched = !self.ledger.touched.contains_key(path);
            let is_as_it_was = is_untouched && self.visited_since.is_none_or(|since| now.is_older_than(since));
            *before = if is_as_it_was { *now } else { now.blurred() };
        }
    }

    pub(super) fn recall_beneath(&mut self, directory: &[u8]) {
        let vague = beneath(&self.ledger.baseline, directory).filter(|(_, stamp)| stamp.is_vague());
        for path in vague.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.tree.find(&path).into_iter().for_each(|node| self.recall(&path, &node.stamp));
        }
    }
}

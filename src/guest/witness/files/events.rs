//! Turns the watches' events into observations.

use rustix::fs::inotify::ReadFlags;

use super::Files;
use super::ledger::Known;
use super::tree::{Node, Stamp};
use super::walk::Walk;
use super::watches::{self, Event, Watch};
use crate::Locked;
use crate::wire::{Entry, Gap, Observation, Raw};

/// A file that is only appended to is captured at once this many times. After that its versions would fill the
/// session with the same bytes, so it waits until it is quiet, or in danger.
const EAGER_VERSIONS: u32 = 8;

impl Files {
    /// Deals with everything that has happened so far. Returns whether there was anything.
    pub fn catch_up(&mut self) -> bool {
        self.contents.bait.report(self.visited_since.map(|_| &self.shared.backlog), None);
        let events = self.watches.instance.as_ref().map(watches::queued).unwrap_or_default();
        for event in &events {
            if event.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.rescan();
            } else if event.flags.contains(ReadFlags::IGNORED) {
                self.watches.remove(event.watch);
            } else {
                match self.watches.path(event) {
                    Some(path) if self.is_visited() => self.take_event(path, event),
                    Some(path) => self.add_to_baseline(&path, Some(event.watch)),
                    None => self.is_whole = false,
                }
            }
        }
        if self.watches.ran_out && self.is_visited() {
            self.is_whole = false;
            let detail =
                "some directories are not watched; their files are captured when overwritten, deleted or collected";
            self.shared.backlog.gap(Gap::WatchOverflow, detail);
        }
        !events.is_empty()
    }

    fn take_event(&mut self, path: Raw, event: &Event) {
        if event.flags.contains(ReadFlags::CREATE) {
            self.created(path, event.watch);
        } else if event.flags.contains(ReadFlags::CLOSE_WRITE) {
            self.closed(&path);
        } else if event.flags.contains(ReadFlags::ATTRIB) {
            self.altered(&path);
        } else if event.flags.contains(ReadFlags::DELETE) {
            self.unlinked(&path);
            self.record(Observation::Deleted { path });
        } else if event.flags.contains(ReadFlags::MOVED_FROM) {
            self.forget(&path);
            // After an exchange, the name is still there.
            self.is_whole &= self.tree.find(&path).is_none();
            self.leaving.insert(event.cookie, path);
        } else if event.flags.contains(ReadFlags::MOVED_TO) {
            self.arrived(path, event);
        }
    }

    fn created(&mut self, path: Raw, parent: Watch) {
        let Some(node) = self.tree.find(&path) else { return };
        if !node.stamp.kind().is_file() {
            self.found(&path, node.stamp);
            self.scan(&path, Some(parent));
            return;
        }
        self.remember(&path, node.stamp, self.ledger.known(&path));
        if node.stamp.links > 1 {
            // A write through one name gives no event for the other.
            self.is_whole = false;
            let entry = Entry { link: self.link_source.take(), ..node.entry(path) };
            self.record(Observation::Created(entry));
        } else {
            self.hold_open(&path, node, false);
        }
    }

    fn closed(&mut self, path: &Raw) {
        let writer = self.writers.close(path);
        let appends = writer.as_ref().is_some_and(|writer| writer.appends);
        writer.into_iter().for_each(|writer| self.capture_deleted(writer));
        let Some(node) = self.tree.find(path).filter(|node| node.stamp.kind().is_file()) else { return };
        self.is_whole &= node.stamp.links == 1;
        if appends && self.ledger.known(path).versions >= EAGER_VERSIONS {
            self.put_off(path, &node);
        } else {
            self.capture(path, &node);
        }
    }

    fn altered(&mut self, path: &Raw) {
        let (Some(node), known) = (self.tree.find(path), self.ledger.known(path)) else { return };
        let Some(before) = known.stamp else { return };
        if !before.looks_like(&node.stamp) {
            self.record_altered(path, before, &node);
        }
        self.is_whole &= node.stamp.links == 1 || !node.stamp.kind().is_file();
        self.remember(path, node.stamp, Known { is_current: false, ..known });
    }

    fn arrived(&mut self, path: Raw, event: &Event) {
        self.unlinked(&path);
        let (from, node) = (self.leaving.remove(&event.cookie), self.tree.find(&path));
        if let Some(from) = &from {
            self.writers.named(from).into_iter().for_each(|writer| writer.path = path.clone());
            self.record(Observation::Renamed { from: from.clone(), to: path.clone() });
        }
        match node {
            Some(node)
                if node.stamp.kind().is_file() && (node.stamp.size > 0 || self.writers.named(&path).is_none()) =>
            {
                self.capture(&path, &node);
            }
            Some(Node { stamp, .. }) => {
                self.remember(&path, stamp, self.ledger.known(&path));
                self.scan(&path, Some(event.watch));
            }
            None => {}
        }
    }

    fn unlinked(&mut self, path: &Raw) {
        let version = self.ledger.known(path).version;
        self.writers.named(path).into_iter().for_each(|writer| writer.deleted = Some(version));
        self.forget(path);
    }

    fn forget(&mut self, path: &Raw) {
        self.put_off.remove(path);
        let stamps = self.ledger.remove(path);
        if self.tree.is_on_disk(path) {
            let mut disk = self.shared.disk.locked();
            stamps
                .iter()
                .filter(|stamp| stamp.links == 1 || stamp.kind().is_dir())
                .for_each(|stamp| disk.forget(stamp));
        }
    }

    /// Reports what is at a path, unless it is known already.
    fn found(&mut self, path: &Raw, stamp: Stamp) {
        self.recall(path, &stamp);
        let known = self.ledger.known(path);
        if known.stamp.is_some_and(|before| before.is_unchanged_from(&stamp)) {
            return;
        }
        if stamp.kind().is_file() {
            return self.capture_path(path);
        }
        if self.is_listed(path, &stamp)
            && let Some(node) = self.tree.find(path)
        {
            match known.stamp.filter(|before| before.kind() == stamp.kind()) {
                Some(before) => self.record_altered(path, before, &node),
                None => self.record(Observation::Created(node.entry(path.clone()))),
            }
        }
        self.remember(path, stamp, known);
    }

    /// Watches a directory and all beneath it, and reports what got there unwatched.
    fn scan(&mut self, root: &Raw, parent: Option<Watch>) {
        let mut walk = Walk::new(root, parent);
        while let Some((path, stamp)) = walk.next(&self.tree, Some(&mut self.watches)) {
            self.found(&path, stamp);
        }
        self.is_whole &= !walk.was_cut;
    }

    fn rescan(&mut self) {
        if !self.is_visited() {
            return self.take_baseline();
        }
        self.is_whole = false;
        self.shared
            .backlog
            .gap(Gap::WatchOverflow, "the queue of file events overflowed, so the box was scanned again");
        self.tree.roots().iter().for_each(|root| self.scan(root, None));
    }
}

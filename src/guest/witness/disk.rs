//! Counts the box's use of disk.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use super::files::Stamp;

/// What the visitor's files take of the node's disk.
#[derive(Default)]
pub struct Disk {
    by_inode: HashMap<u64, u64>,
    total: u64,
    /// Files that are being written, and so grow without any event.
    growing: Vec<Weak<OwnedFd>>,
}

impl Disk {
    pub fn note(&mut self, stamp: &Stamp) {
        self.forget(stamp);
        if stamp.allocated > 0 {
            self.by_inode.insert(stamp.inode, stamp.allocated);
            self.total += stamp.allocated;
        }
    }

    pub fn forget(&mut self, stamp: &Stamp) {
        self.total -= self.by_inode.remove(&stamp.inode).unwrap_or(0);
    }

    pub fn follow(&mut self, file: &Arc<OwnedFd>) {
        self.growing.retain(|file| file.strong_count() > 0);
        self.growing.push(Arc::downgrade(file));
    }

    pub fn measure(&mut self) -> u64 {
        let files = self.growing.iter().filter_map(Weak::upgrade);
        let stamps: Vec<_> = files.filter_map(|file| rustix::fs::fstat(file).ok()).map(Stamp::from).collect();
        let (named, deleted): (Vec<_>, Vec<_>) = stamps.into_iter().partition(|stamp| stamp.links > 0);
        named.iter().for_each(|stamp| self.note(stamp));
        deleted.iter().for_each(|stamp| self.forget(stamp));
        self.total + deleted.iter().map(|stamp| stamp.allocated).sum::<u64>()
    }
}

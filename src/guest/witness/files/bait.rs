//! Notices reads of bait. The watches are on the files themselves, so they follow renames and links.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, ReadFlags, WatchFlags};

use super::tree::Node;
use super::watches::{self, Watch};
use crate::guest::paths::fd_path;
use crate::guest::witness::backlog::Backlog;
use crate::wire::{Observation, Raw};

/// Reads of one file that follow each other this closely are one reading.
const ONE_READING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct BaitWatch {
    pub instance: Option<OwnedFd>,
    files: HashMap<Watch, Watched>,
}

struct Watched {
    path: Raw,
    inode: u64,
    read_at: Option<Instant>,
}

impl BaitWatch {
    pub fn add(&mut self, path: Raw, node: &Node) -> Option<()> {
        if self.instance.is_none() {
            self.instance = watches::instance().ok();
        }
        let watch = inotify::add_watch(self.instance.as_ref()?, fd_path(node.fd.as_fd()), WatchFlags::ACCESS).ok()?;
        self.files.insert(watch, Watched { path, inode: node.stamp.inode, read_at: None });
        Some(())
    }

    /// Reports the reads so far, to no one without a backlog, and never those of the file `except`.
    pub fn report(&mut self, backlog: Option<&Backlog>, except: Option<u64>) {
        for event in self.instance.iter().flat_map(watches::queued) {
            if let Some((file, backlog)) = self.files.get_mut(&event.watch).zip(backlog)
                && event.flags.contains(ReadFlags::ACCESS)
                && except != Some(file.inode)
                && file.read_at.replace(Instant::now()).is_none_or(|last| last.elapsed() > ONE_READING)
            {
                backlog.push(Observation::BaitRead { path: file.path.clone() }, None);
            }
        }
    }

    /// Lets the witness read a file without that counting.
    pub fn unnoticed<T>(&mut self, node: &Node, backlog: &Backlog, read: impl FnOnce() -> T) -> T {
        if !self.files.values().any(|file| file.inode == node.stamp.inode) {
            return read();
        }
        self.report(Some(backlog), None);
        let result = read();
        self.report(Some(backlog), Some(node.stamp.inode));
        result
    }
}

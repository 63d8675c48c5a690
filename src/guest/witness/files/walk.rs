//! Lists everything beneath a directory on its own mount, in little memory however deep that goes.

use std::os::fd::AsFd;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::tree::{MAX_PATH, Stamp, Tree, push_name};
use super::watches::{Watch, Watches};
use crate::wire::Raw;

pub struct Walk {
    /// Depth first, so each waiting directory's parent is a prefix of this.
    path: Vec<u8>,
    /// For each directory not yet entered: its parent's length and watch, and its name.
    waiting: Vec<(usize, Option<Watch>, Vec<u8>)>,
    current: Option<(Dir, Option<Watch>)>,
    /// Files and symlinks get a [`Stamp::vague`], which takes a third of the time.
    pub only_lists: bool,
    /// A path was too long to look at.
    pub was_cut: bool,
}

impl Walk {
    /// `parent` watches the directory that holds `root`, unless that is a mount's.
    pub fn new(root: &[u8], parent: Option<Watch>) -> Self {
        let start = parent.and_then(|_| root.iter().rposition(|&byte| byte == b'/')).map_or(0, |slash| slash + 1);
        let name = root.split_at(start).1.to_vec();
        Self {
            path: root.to_vec(),
            waiting: vec![(start, parent, name)],
            current: None,
            only_lists: false,
            was_cut: false,
        }
    }

    /// Each directory is watched before it is read, so nothing falls between the two.
    pub fn next(&mut self, tree: &Tree, mut watches: Option<&mut Watches>) -> Option<(Raw, Stamp)> {
        loop {
            if let Some(found) = self.next_here(tree) {
                return Some(found);
            }
            let (length, parent, name) = self.waiting.pop()?;
            self.path.truncate(length);
            push_name(&mut self.path, &name);
            self.current = tree.find(&self.path).and_then(|node| {
                // A mount may be a single file, which has no directory to be watched through.
                let is_watchable = if length == 0 { true } else { parent.is_some() && node.stamp.kind().is_dir() };
                let watches = watches.as_deref_mut().filter(|_| is_watchable);
                let watch = watches.and_then(|watches| watches.add(node.fd.as_fd(), parent, &name));
                let directory = rustix::fs::openat(&node.fd, ".", OFlags::DIRECTORY, Mode::empty()).ok()?;
                Some((Dir::new(directory).ok()?, watch))
            });
        }
    }

    fn next_here(&mut self, tree: &Tree) -> Option<(Raw, Stamp)> {
        let (directory, watch) = self.current.as_mut()?;
        while let Some(Ok(entry)) = directory.read() {
            let name = entry.file_name().to_bytes();
            let mut path = Vec::with_capacity(self.path.len() + 1 + name.len());
            path.extend_from_slice(&self.path);
            push_name(&mut path, name);
            self.was_cut |= path.len() > MAX_PATH;
            if name == b"." || name == b".." || path.len() > MAX_PATH || tree.is_boundary(&path) {
                continue;
            }
            if self.only_lists && (entry.file_type().is_file() || entry.file_type().is_symlink()) {
                return Some((path.into(), Stamp::vague(entry.file_type())));
            }
            let Ok(stat) = rustix::fs::statat(directory.fd().ok()?, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW)
            else {
                continue;
            };
            let stamp = Stamp::from(stat);
            if stamp.kind().is_dir() {
                self.waiting.push((self.path.len(), *watch, name.to_vec()));
            }
            return Some((path.into(), stamp));
        }
        None
    }
}

//! The attributes of `chattr`. The box lacks the capability to set them, so they are kept and enforced here.

use std::collections::HashMap;
use std::path::Path;

use rustix::fs::{FileType, OFlags};

use super::reply::Reply;
use crate::guest::init::caller::{Caller, Identity};
use crate::guest::init::calls::Verdict;
use crate::guest::init::resolve::Target;
use crate::guest::link::Call;
use crate::guest::paths::as_path;
use crate::wire::{Observation, Raw};

/// The most files that have attributes.
const MAX_FILES: usize = 1024;
const IMMUTABLE: u32 = 0x10;
const APPEND_ONLY: u32 = 0x20;
/// Every file of an ext4 has this one.
const EXTENTS: u32 = 0x8_0000;
/// Of the lowest bits.
const LETTERS: &str = "sucSiadA";

/// By device and inode.
#[derive(Default)]
pub struct Attributes(HashMap<(u64, u64), u32>);

fn file(caller: &Caller, fd: i32) -> Option<Target> {
    let has_attributes = |it: &Target| it.is_file() || FileType::from_raw_mode(it.stat.st_mode).is_dir();
    caller.resolve(fd, b"", OFlags::empty()).ok().filter(|it| has_attributes(it) && !it.is_in_proc())
}

impl Attributes {
    pub fn get(&self, caller: &Caller, fd: i32, at: u64) -> Option<Reply> {
        let _identity = Identity::of(caller.thread);
        let stat = file(caller, fd)?.stat;
        let flags = self.0.get(&(stat.st_dev, stat.st_ino)).unwrap_or(&0) | EXTENTS;
        Some(Reply::Written { at, bytes: flags.to_le_bytes().into(), value: 0 })
    }

    pub fn set(&mut self, caller: &Caller, fd: i32, at: u64) -> Option<Verdict> {
        let identity = Identity::of(caller.thread);
        let (target, wanted) = (file(caller, fd)?, u32::from_le_bytes(caller.bytes(at)?) & !EXTENTS);
        let key = (target.stat.st_dev, target.stat.st_ino);
        let changed = self.0.get(&key).unwrap_or(&0) ^ wanted;
        let is_owner = || crate::guest::procs::identify(caller.thread).is_some_and(|it| it.uid == target.stat.st_uid);
        let granted = identity.is_none() || changed & (IMMUTABLE | APPEND_ONLY) == 0 && is_owner();
        if granted {
            self.0.remove(&key);
            self.0.extend((wanted != 0 && self.0.len() < MAX_FILES).then_some((key, wanted)));
        }
        let flags =
            LETTERS.chars().zip(0..).filter(|(_, bit)| wanted >> bit & 1 == 1).map(|(letter, _)| letter).collect();
        let seen = Observation::Flagged { path: target.path().unwrap_or_default(), flags, granted };
        Some(Verdict::Refuse(Call::Seen(seen), if granted { 0 } else { libc::EPERM }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forbid(&self, call: &Call) -> bool {
        let has = |path: &Path, flags: u32| {
            rustix::fs::lstat(path)
                .is_ok_and(|it| self.0.get(&(it.st_dev, it.st_ino)).is_some_and(|set| set & flags != 0))
        };
        let is_fixed = |path: &Raw| as_path(path).ancestors().take(2).any(|path| has(path, IMMUTABLE | APPEND_ONLY));
        match call {
            _ if self.is_empty() => false,
            Call::Open { path: Some(path), appends: true } => has(as_path(path), IMMUTABLE),
            Call::Open { path: Some(path), .. } | Call::Truncate { path: Some(path) } => {
                has(as_path(path), IMMUTABLE | APPEND_ONLY)
            }
            Call::Remove { paths } => paths.iter().flatten().any(is_fixed),
            _ => false,
        }
    }
}

//! Lets the calls of a long run of creations or deletions go on without the witness, where nothing can be lost by that.
//!
//! A streak begins with a call that the witness has answered, and ends at any call of another kind that it hears of.

use std::collections::HashSet;

use libc::AT_FDCWD;
use rustix::fs::{OFlags, Stat};
use rustix::io::Errno;

use super::caller::{Caller, Identity};
use super::syscalls::{Held, Syscall};
use crate::guest::link::{Call, Edition};

/// The witness is waited for after this many new files, so that the queue of its watches cannot overflow.
const CREATIONS: u32 = 512;
/// It is asked what it has stored after this many deletions, and again after each doubling of that.
const DELETIONS: u32 = 16;

#[derive(Default)]
pub struct Streak {
    kind: Kind,
    /// The last caller, and whether it is root. Opening a thread's memory takes longer than all else.
    caller: Option<(Caller, bool)>,
}

#[derive(Default)]
enum Kind {
    #[default]
    None,
    /// A new file destroys nothing, and no directory has been made that the witness does not yet watch.
    Creating {
        left: u32,
    },
    Deleting {
        heard: u32,
        stored: HashSet<Edition>,
    },
}

impl Streak {
    /// Whether the call may go on unheard.
    pub fn covers(&mut self, held @ Held { thread, call, arguments: [a, b, c, ..], .. }: Held) -> bool {
        let creates = |flags: u64| flags as i32 & libc::O_CREAT != 0;
        let (directory, path, flags) = match (&self.kind, call) {
            (Kind::Creating { left: 1.. }, Syscall::Open) if creates(b) => (AT_FDCWD, a, OFlags::empty()),
            (Kind::Creating { left: 1.. }, Syscall::Openat) if creates(c) => (a as i32, b, OFlags::empty()),
            (Kind::Deleting { stored, .. }, Syscall::Unlink) if !stored.is_empty() => (AT_FDCWD, a, OFlags::NOFOLLOW),
            (Kind::Deleting { stored, .. }, Syscall::Unlinkat) if !stored.is_empty() => (a as i32, b, OFlags::NOFOLLOW),
            (_, Syscall::Mkdir | Syscall::Rename | Syscall::Renameat | Syscall::Execve | Syscall::Execveat) => {
                self.end();
                return false;
            }
            _ => return false,
        };
        self.caller.take_if(|(caller, _)| caller.thread != thread);
        match (self.find(held, directory, path, flags), &mut self.kind) {
            (Some(Err(Errno::NOENT)), Kind::Creating { left }) => {
                *left -= 1;
                true
            }
            (Some(Ok(found)), Kind::Deleting { stored, .. }) => stored.remove(&Edition::from(&found)),
            _ => false,
        }
    }

    fn find(&mut self, held: Held, directory: i32, path: u64, flags: OFlags) -> Option<Result<Stat, Errno>> {
        let (caller, is_root) = match self.caller.take() {
            Some(known) => known,
            None => (Caller::open(held.thread, held.word)?.detached(), Identity::of(held.thread).is_none()),
        };
        let _identity = if is_root { None } else { Identity::of(held.thread) };
        let found = caller.stat(directory, &caller.path(path)?, flags);
        self.caller = Some((caller, is_root));
        Some(found)
    }

    /// The witness is about to hear of this call. Returns whether it should then be asked what it has stored.
    pub fn note(&mut self, call: &Call) -> bool {
        match (call, &mut self.kind) {
            (Call::Create, _) => self.kind = Kind::Creating { left: CREATIONS },
            (Call::Remove { .. }, Kind::Deleting { heard, .. }) => {
                *heard = heard.saturating_add(1);
                return *heard >= DELETIONS && heard.is_power_of_two();
            }
            (Call::Remove { .. }, _) => self.kind = Kind::Deleting { heard: 1, stored: HashSet::new() },
            _ => self.end(),
        }
        false
    }

    /// These files may be deleted as they are.
    pub fn learn(&mut self, editions: Vec<Edition>) {
        if let Kind::Deleting { stored, .. } = &mut self.kind {
            *stored = editions.into_iter().collect();
        }
    }

    fn end(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::fs;
    use std::path::Path;

    use super::*;

    /// Whether the streak covers this call of this thread's on `path`.
    fn covers(streak: &mut Streak, call: Syscall, path: &Path) -> bool {
        let path = CString::new(path.to_str().unwrap()).unwrap();
        let arguments = [path.as_ptr() as u64, (libc::O_CREAT | libc::O_WRONLY) as u64, 0, 0, 0, 0];
        streak.covers(Held { thread: rustix::thread::gettid().as_raw_pid() as u32, word: 8, call, arguments })
    }

    #[test]
    fn only_new_files_go_unheard_and_only_so_many_and_none_after_a_new_directory() {
        let (folder, mut streak) = (tempfile::tempdir().unwrap(), Streak::default());
        let (old, new) = (folder.path().join("old"), folder.path().join("new"));
        fs::write(&old, "").unwrap();
        assert!(!covers(&mut streak, Syscall::Open, &new));
        streak.note(&Call::Create);
        assert!(!covers(&mut streak, Syscall::Open, &old));
        assert_eq!((0..).take_while(|_| covers(&mut streak, Syscall::Open, &new)).count(), CREATIONS as usize);
        streak.note(&Call::Create);
        assert!(!covers(&mut streak, Syscall::Mkdir, &new) && !covers(&mut streak, Syscall::Open, &new));
    }

    #[test]
    fn a_file_is_deleted_unheard_only_as_it_was_stored_and_while_nothing_else_has_happened() {
        let (folder, mut streak) = (tempfile::tempdir().unwrap(), Streak::default());
        let [stored, changed, late, unknown] = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
        [&stored, &changed, &late, &unknown].iter().for_each(|path| fs::write(path, "").unwrap());
        let asks = (1..=64).filter(|_| streak.note(&Call::Remove { paths: vec![Some("/x".into())] }));
        assert_eq!(asks.collect::<Vec<_>>(), [16, 32, 64]);
        streak.learn([&stored, &changed, &late].map(|path| Edition::from(&rustix::fs::lstat(path).unwrap())).into());
        fs::write(&changed, "more").unwrap();
        let covered = [&stored, &changed, &unknown].map(|path| covers(&mut streak, Syscall::Unlink, path));
        assert_eq!(covered, [true, false, false]);
        streak.note(&Call::Open { path: Some("/x".into()), appends: false });
        assert!(!covers(&mut streak, Syscall::Unlink, &late));
    }
}

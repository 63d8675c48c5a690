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
use crate::guest::procs;

/// The witness is waited for after this many calls, so that the queue of its watches cannot overflow.
const UNHEARD: u32 = 512;
/// It is asked what it has stored after this many deletions, and again after each doubling of that.
const DELETIONS: u32 = 16;

#[derive(Default)]
pub struct Streak {
    kind: Kind,
    /// How many more calls may go unheard.
    left: u32,
    /// The threads whose last held call makes a directory. It may not be there yet, and so not be watched.
    making: HashSet<u32>,
    /// The last caller, and whether it is root. Opening a thread's memory takes longer than all else.
    caller: Option<(Caller, bool)>,
}

#[derive(Default)]
enum Kind {
    #[default]
    None,
    /// A new file destroys nothing.
    Creating,
    Deleting {
        heard: u32,
        stored: HashSet<Edition>,
    },
}

impl Streak {
    /// Whether the call may go on unheard.
    pub fn covers(&mut self, held @ Held { thread, call, arguments: [a, b, c, ..], .. }: Held) -> bool {
        let creates = |flags: u64| flags as i32 & libc::O_CREAT != 0;
        self.making.remove(&thread);
        let (directory, path, flags) = match (&self.kind, call) {
            (_, Syscall::Mkdir | Syscall::Rename | Syscall::Renameat | Syscall::Execve | Syscall::Execveat) => {
                if call == Syscall::Mkdir {
                    self.forget_the_ended();
                    self.making.insert(thread);
                }
                self.end();
                return false;
            }
            _ if self.left == 0 => return false,
            (Kind::Creating, Syscall::Open) if creates(b) => (AT_FDCWD, a, OFlags::empty()),
            (Kind::Creating, Syscall::Openat) if creates(c) => (a as i32, b, OFlags::empty()),
            (Kind::Deleting { stored, .. }, Syscall::Unlink) if !stored.is_empty() => (AT_FDCWD, a, OFlags::NOFOLLOW),
            (Kind::Deleting { stored, .. }, Syscall::Unlinkat) if !stored.is_empty() => (a as i32, b, OFlags::NOFOLLOW),
            _ => return false,
        };
        self.caller.take_if(|(caller, _)| caller.thread != thread);
        self.left -= 1;
        match (self.find(held, directory, path, flags), &mut self.kind) {
            (Some(Err(Errno::NOENT)), Kind::Creating) => true,
            (Some(Ok(found)), Kind::Deleting { stored, .. }) => stored.remove(&Edition::from(&found)),
            _ => {
                self.caller = None;
                false
            }
        }
    }

    fn forget_the_ended(&mut self) {
        self.making.retain(|thread| procs::exists(*thread));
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
        self.left = UNHEARD;
        match (call, &mut self.kind) {
            (Call::Create, _) => {
                self.forget_the_ended();
                self.kind = if self.making.is_empty() { Kind::Creating } else { Kind::None };
            }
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
        (self.kind, self.caller) = (Kind::None, None);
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
        streak.note(&Call::Create);
        assert_eq!((0..).take_while(|_| covers(&mut streak, Syscall::Open, &new)).count(), UNHEARD as usize);
        streak.note(&Call::Create);
        assert!(!covers(&mut streak, Syscall::Mkdir, &new) && !covers(&mut streak, Syscall::Open, &new));
    }

    #[test]
    fn no_file_goes_unheard_while_another_thread_may_be_about_to_make_a_directory() {
        let (folder, mut streak) = (tempfile::tempdir().unwrap(), Streak::default());
        let of_the_other = |call| Held { thread: std::process::id(), word: 8, call, arguments: [0; 6] };
        for (call, is_covered) in [(Syscall::Mkdir, false), (Syscall::Connect, true)] {
            streak.covers(of_the_other(call));
            streak.note(&Call::Create);
            assert_eq!(covers(&mut streak, Syscall::Open, &folder.path().join("new")), is_covered);
        }
    }

    #[test]
    fn only_so_many_deletions_go_unheard() {
        let (folder, mut streak) = (tempfile::tempdir().unwrap(), Streak::default());
        let paths: Vec<_> = (0..=UNHEARD).map(|number| folder.path().join(number.to_string())).collect();
        paths.iter().for_each(|path| fs::write(path, "").unwrap());
        streak.note(&Call::Remove { paths: Vec::new() });
        streak.learn(paths.iter().map(|path| Edition::from(&rustix::fs::lstat(path).unwrap())).collect());
        assert_eq!(paths.iter().filter(|path| covers(&mut streak, Syscall::Unlink, path)).count(), UNHEARD as usize);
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

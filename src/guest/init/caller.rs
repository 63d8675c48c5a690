//! Looks into a visitor's process: its memory, and the files that its paths lead to.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::fs::{Access, AtFlags, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::process::DumpableBehavior;

use super::resolve::{Target, resolve};
use crate::guest::procs::{MAX_ARGS, MAX_ARGV_BYTES};
use crate::guest::sys;
use crate::wire::Raw;

const MAX_PATH: usize = 4096;

/// While it lives, this thread opens files as some process's user. Without `CAP_SYS_PTRACE` even root needs that.
pub struct Identity;

impl Identity {
    /// `None` if the process is root's already, or is gone.
    pub fn of(pid: u32) -> Option<Self> {
        let owner = fs::metadata(format!("/proc/{pid}")).ok().filter(|owner| (owner.uid(), owner.gid()) != (0, 0))?;
        Some(Self::assume(owner.uid(), owner.gid()))
    }

    pub fn assume(uid: u32, gid: u32) -> Self {
        Self::switch(uid, gid);
        Self
    }

    fn switch(uid: u32, gid: u32) {
        sys::set_file_identity(uid, gid);
        // A change of identity resets this to the node's `fs.suid_dumpable`.
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        Self::switch(0, 0);
    }
}

/// A thread that is in a system call.
pub struct Caller {
    pub thread: u32,
    /// The size of its pointers.
    pub word: usize,
    memory: File,
    /// Its folder in `/proc`, which is empty once it has ended, whoever gets its id next.
    task: OwnedFd,
    _identity: Option<Identity>,
}

impl Caller {
    /// `None` if it cannot be read, as between a change of user and the next exec.
    pub fn open(thread: u32, word: usize) -> Option<Self> {
        let identity = Identity::of(thread);
        let task = rustix::fs::open(format!("/proc/{thread}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let memory = rustix::fs::openat(&task, "mem", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).ok()?.into();
        Some(Self { thread, word, memory, task, _identity: identity })
    }

    /// Keeps the view of its memory, and gives this thread its own identity back.
    pub fn detached(self) -> Self {
        Self { _identity: None, ..self }
    }

    /// Whether the thread still runs, in this memory. A process's memory outlives its threads, and an id is reused.
    pub fn is_alive(&self) -> bool {
        rustix::fs::accessat(&self.task, "mem", Access::EXISTS, AtFlags::empty()).is_ok()
            && !matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    pub fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    /// One element of an array of pointers or longs.
    pub fn word(&self, array: u64, index: usize) -> Option<u64> {
        let address = array.checked_add((index * self.word) as u64)?;
        match self.word {
            4 => self.bytes(address).map(u32::from_le_bytes).map(u64::from),
            _ => self.bytes(address).map(u64::from_le_bytes),
        }
    }

    /// At most `limit` bytes of a C string.
    fn string(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let (mut string, mut piece) = (Vec::new(), [0; 512]);
        while string.len() < limit {
            let read = self.memory.read_at(&mut piece, address.checked_add(string.len() as u64)?).ok()?;
            let piece = piece.get(..read).filter(|piece| !piece.is_empty())?;
            let end = piece.iter().position(|&byte| byte == 0);
            string.extend(piece.iter().take(end.unwrap_or(read)));
            if end.is_some() {
                break;
            }
        }
        string.truncate(limit);
        Some(string)
    }

    pub fn path(&self, address: u64) -> Option<Vec<u8>> {
        self.string(address, MAX_PATH)
    }

    /// An argument list, and whether a limit cut it.
    pub fn argv(&self, array: u64) -> (Vec<Raw>, bool) {
        let (mut argv, mut room) = (Vec::new(), MAX_ARGV_BYTES);
        while let Some(address) = self.word(array, argv.len()).filter(|&address| address != 0) {
            let Some(word) = self.string(address, room).filter(|_| argv.len() < MAX_ARGS) else { return (argv, true) };
            room -= word.len();
            argv.push(word.into());
            if room == 0 {
                return (argv, true);
            }
        }
        (argv, false)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    pub fn descriptor_path(&self, fd: i32) -> String {
        format!("/proc/{}/fd/{fd}", self.thread)
    }

    /// Resolves a path as the caller would. An empty one means `directory` itself, which may be any descriptor.
    pub fn resolve(&self, directory: i32, path: &[u8], flags: OFlags) -> Result<Target, Errno> {
        resolve(self.thread, directory, path, flags)
    }

    /// What such a path leads to, unless the thread has ended. A plain name that is not to be followed takes only one call.
    pub fn stat(&self, directory: i32, path: &[u8], flags: OFlags) -> Result<Stat, Errno> {
        if flags != OFlags::NOFOLLOW || path.is_empty() || path.contains(&b'/') || path == b".." {
            self.is_alive().then_some(()).ok_or(Errno::SRCH)?;
            return self.resolve(directory, path, flags).map(|target| target.stat);
        }
        let link = if directory == libc::AT_FDCWD { "cwd/".into() } else { format!("fd/{directory}/") };
        rustix::fs::statat(&self.task, [link.as_bytes(), path].concat(), AtFlags::SYMLINK_NOFOLLOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_ends_with_its_thread_though_the_memory_lives_on() {
        let view = || Caller::open(rustix::thread::gettid().as_raw_pid() as u32, 8).unwrap().detached();
        let ended = std::thread::spawn(view).join().unwrap();
        while std::path::Path::new(&format!("/proc/{}", ended.thread)).exists() {
            std::thread::yield_now();
        }
        assert!(view().is_alive() && !ended.is_alive());
    }
}

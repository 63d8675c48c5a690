//! Answers the held calls that ask about the machine, from the scene and without the witness.

mod attributes;
mod files;
mod process;
mod reply;
mod running;
mod system;

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use libc::AT_FDCWD;

use self::attributes::Attributes;
use self::files::Files;
use self::reply::Reply;
use self::system::Affinities;
use super::caller::Caller;
use super::calls::Verdict;
use super::scene::Scene;
use super::shared::Shared;
use super::syscalls::{Held, Syscall};
use crate::guest::link::Call;
use crate::guest::{procs, sys};

/// The most threads whose memory is kept open.
const MAX_CALLERS: usize = 64;

pub struct Disguise {
    shared: Arc<Shared>,
    /// Opening a thread's memory takes longer than all else. A view also outlasts a change of user, after which no
    /// new one could be had.
    callers: HashMap<u32, Caller>,
    files: Files,
    affinities: Affinities,
    attributes: Attributes,
}

impl Disguise {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (files, affinities, attributes) = (Files::default(), Affinities::default(), Attributes::default());
        Self { shared, callers: HashMap::new(), files, affinities, attributes }
    }

    /// Says whether it has answered. If not, the call is for the kernel.
    pub fn answer(&mut self, listener: BorrowedFd, id: u64, held: Held) -> bool {
        let shared = self.shared.clone();
        let Some(reply) = shared.scene.get().and_then(|scene| self.reply(scene, held)) else { return false };
        let result = match reply {
            Reply::Value(value) => Ok(value),
            Reply::Error(error) => Err(error.raw_os_error()),
            Reply::Written { at, bytes, value } => {
                // A caller that a signal has taken out of the call uses that memory for something else.
                let caller = self.callers.get(&held.thread).filter(|_| sys::is_still_held(listener, id));
                caller.and_then(|caller| caller.write(at, &bytes).ok()).map(|()| value).ok_or(libc::EFAULT)
            }
            Reply::File { fd, placing } => {
                sys::answer_with_descriptor(listener, id, fd.as_fd(), placing);
                return true;
            }
        };
        sys::answer_notification(listener, id, Some(result));
        true
    }

    fn reply(
        &mut self,
        scene: &Scene,
        Held { thread, word, call, arguments: [a, b, c, d, ..] }: Held,
    ) -> Option<Reply> {
        use Syscall::*;
        match call {
            Execve | Execveat => {
                // After a vfork the old memory lives on, as the parent's.
                self.callers.remove(&thread);
                self.shared.forget_decoy(thread);
                return None;
            }
            Getppid => {
                let parent_of = |pid| self.shared.children.parent_of(pid);
                let parent = parent_of(thread).or_else(|| parent_of(procs::identify(thread)?.pid))?;
                return Some(Reply::Value(parent as i32));
            }
            Open | Openat | Openat2 | Creat | Readlink | Readlinkat | Statfs | Fstatfs | Statfs64 | Fstatfs64 => {}
            Uname | Sysinfo | GetAffinity | SetAffinity | Ioctl | Fstat | Fstatat => {}
            _ => return None,
        }
        let (caller, fd) = (view(&mut self.callers, thread, word)?, a as i32);
        let stage = process::Stage { scene, shared: &self.shared, affinities: &self.affinities };
        match call {
            Open => self.files.open(&stage, caller, AT_FDCWD, a, b as i32),
            Openat => self.files.open(&stage, caller, fd, b, c as i32),
            Openat2 => self.files.open(&stage, caller, fd, b, i32::from_le_bytes(caller.bytes(c)?)),
            Creat => self.files.open(&stage, caller, AT_FDCWD, a, libc::O_WRONLY),
            Readlink => files::read_link(&stage, caller, AT_FDCWD, [a, b, c]),
            Readlinkat => files::read_link(&stage, caller, fd, [b, c, d]),
            Statfs => system::statfs(scene, caller, AT_FDCWD, &caller.path(a)?, b, word),
            Statfs64 => system::statfs(scene, caller, AT_FDCWD, &caller.path(a)?, c, 8),
            Fstatfs => system::statfs(scene, caller, fd, b"", b, word),
            Fstatfs64 => system::statfs(scene, caller, fd, b"", c, 8),
            Fstat => self.files.stat(caller, b),
            Fstatat if caller.path(b)?.is_empty() => self.files.stat(caller, c),
            Uname => Some(system::uname(scene, a)),
            Sysinfo => Some(system::sysinfo(scene, word, a)),
            GetAffinity => self.affinities.get(scene, caller, [a, b, c]),
            SetAffinity => self.affinities.set(scene, caller, [a, b, c]),
            Ioctl => self.attributes.get(caller, fd, c),
            _ => None,
        }
    }

    /// For the `ioctl` behind `chattr`, which the witness must hear of.
    pub fn set_flags(&mut self, Held { thread, word, arguments: [fd, _, at, ..], .. }: Held) -> Verdict {
        let caller = view(&mut self.callers, thread, word);
        caller.and_then(|caller| self.attributes.set(caller, fd as i32, at)).unwrap_or(Verdict::Pass)
    }

    pub fn has_attributes(&self) -> bool {
        !self.attributes.is_empty()
    }

    /// Whether an attribute such as `i` stands against the call.
    pub fn forbids(&self, call: &Call) -> bool {
        self.attributes.forbid(call)
    }
}

fn view(callers: &mut HashMap<u32, Caller>, thread: u32, word: usize) -> Option<&Caller> {
    if !callers.get(&thread).is_some_and(|caller| caller.word == word && caller.is_alive()) {
        if callers.len() >= MAX_CALLERS {
            let mut room = 0..MAX_CALLERS * 3 / 4;
            callers.retain(|_, caller| caller.is_alive() && room.next().is_some());
        }
        callers.remove(&thread);
        callers.insert(thread, Caller::open(thread, word)?.detached());
    }
    callers.get(&thread)
}

//! Works out what a held system call is about to do, and whether the witness must hear of it first.

use std::os::fd::OwnedFd;

use libc::AT_FDCWD;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::caller::Caller;
use super::resolve::Target;
use super::sockets::{self, Remote, Unreadable, Wanted};
use super::syscalls::{Held, Syscall, WRITING};
use crate::guest::link::Call;
use crate::guest::procs;
use crate::wire::{Process, Raw};

pub enum Verdict {
    /// Of no interest.
    Pass,
    /// Goes on once the witness has answered.
    Hold(Call, Option<OwnedFd>),
    /// Fails with this error once the witness has answered. With 0 it succeeds, and does nothing.
    Refuse(Call, i32),
    /// An exec whose arguments can be read only after it.
    FollowExec,
    /// Never goes on: init does it in the caller's place.
    MakeSocket(Wanted),
    /// A connect or send that stays in the pod, and goes on.
    Local(Held),
    /// One that would leave it. It is refused, or led to the simulated internet.
    Remote(Remote),
}

pub fn judge(held @ Held { thread, word, call, arguments }: Held) -> Verdict {
    match (call, Caller::open(thread, word)) {
        (Syscall::Connect | Syscall::Sendto | Syscall::Sendmsg | Syscall::Sendmmsg | Syscall::Socketcall, caller) => {
            let verdict = caller.ok_or(Unreadable).and_then(|caller| network(caller, held));
            verdict.unwrap_or(Verdict::Refuse(Call::Unreadable, libc::ECONNREFUSED))
        }
        (_, Some(caller)) => interpret(&caller, call, arguments).unwrap_or(Verdict::Pass),
        (Syscall::Execve | Syscall::Execveat, None) => Verdict::FollowExec,
        (Syscall::Chmod | Syscall::Lchown | Syscall::Fchmodat | Syscall::Fchmodat2 | Syscall::Fchownat, None) => {
            Verdict::Pass
        }
        (_, None) => hold(Call::Remove { paths: vec![None] }),
    }
}

/// Only what is known to stay in the pod passes.
fn network(caller: Caller, held: Held) -> Result<Verdict, Unreadable> {
    let held @ Held { call, arguments, .. } = sockets::unpack(&caller, held)?;
    if let Syscall::Socket | Syscall::Socketpair = call {
        let [family, kind, protocol, pair_at, ..] = arguments.map(|argument| argument as u32);
        let pair_at = (call == Syscall::Socketpair).then_some(pair_at.into());
        return Ok(Verdict::MakeSocket(Wanted { caller, family, kind, protocol, pair_at }));
    }
    Ok(match sockets::remote_target(&caller, call, arguments)? {
        Some(target) => Verdict::Remote(Remote { kind: sockets::kind(&caller, arguments[0] as i32), target, held }),
        None => Verdict::Local(held),
    })
}

fn hold(call: Call) -> Verdict {
    Verdict::Hold(call, None)
}

fn interpret(caller: &Caller, call: Syscall, [a, b, c, d, e, _]: [u64; 6]) -> Option<Verdict> {
    let fd = a as i32;
    match call {
        Syscall::Execve => exec(caller, AT_FDCWD, a, b),
        Syscall::Execveat => exec(caller, fd, b, c),
        Syscall::Open => open(caller, AT_FDCWD, a, b as i32),
        Syscall::Openat => open(caller, fd, b, c as i32),
        Syscall::Openat2 => open(caller, fd, b, i32::from_le_bytes(caller.bytes(c)?)),
        Syscall::Creat => open(caller, AT_FDCWD, a, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC),
        Syscall::Truncate => match resolve(caller, AT_FDCWD, a, OFlags::empty()) {
            Err(Errno::FAULT) => Some(hold(Call::Truncate { path: None })),
            found => truncate(found.ok()?, b),
        },
        Syscall::Ftruncate => truncate(caller.resolve(fd, b"", OFlags::empty()).ok()?, b),
        Syscall::Unlink | Syscall::Rmdir => remove(caller, &[(AT_FDCWD, a)]),
        Syscall::Unlinkat => remove(caller, &[(fd, b)]),
        Syscall::Rename => remove(caller, &[(AT_FDCWD, a), (AT_FDCWD, b)]),
        Syscall::Renameat => remove(caller, &[(fd, b), (c as i32, d)]),
        Syscall::Link => Some(hold(Call::Link { source: name(caller, AT_FDCWD, a)? })),
        Syscall::Linkat => Some(hold(Call::Link { source: name(caller, fd, b)? })),
        Syscall::Chmod => alter(caller, AT_FDCWD, a, 0),
        Syscall::Lchown => alter(caller, AT_FDCWD, a, libc::AT_SYMLINK_NOFOLLOW),
        Syscall::Fchmodat => alter(caller, fd, b, 0),
        Syscall::Fchmodat2 => alter(caller, fd, b, d as i32),
        Syscall::Fchownat => alter(caller, fd, b, e as i32),
        _ => None,
    }
}

/// The baseline has every directory's mode and owner already.
fn alter(caller: &Caller, directory: i32, path: u64, flags: i32) -> Option<Verdict> {
    let flags = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
    let target = resolve(caller, directory, path, flags).ok()?;
    let path = target.path().filter(|_| !FileType::from_raw_mode(target.stat.st_mode).is_dir())?;
    Some(hold(Call::Alter { path }))
}

fn exec(caller: &Caller, directory: i32, path: u64, argv: u64) -> Option<Verdict> {
    let Some(path) = caller.path(path) else { return Some(Verdict::FollowExec) };
    let target = match caller.resolve(directory, &path, OFlags::empty()) {
        // A search along PATH tries many that are not there.
        Err(Errno::NOENT | Errno::NOTDIR) => return None,
        Ok(target) if !target.is_file() || target.stat.st_mode & 0o111 == 0 => return None,
        found => found.ok(),
    };
    let (argv, truncated) = caller.argv(argv);
    let mut executable = target.as_ref().and_then(Target::path).unwrap_or(path.into());
    let mut nameless = target.filter(|target| target.stat.st_nlink == 0 || executable.ends_with(b" (deleted)"));
    if nameless.take_if(|target| is_guest(target)).is_some() {
        executable = crate::guest::SFTP_NAME.into();
    }
    let description = nameless.is_some().then(|| executable.clone());
    let process = Process { executable, argv, truncated, ..procs::identify(caller.thread)? };
    Some(Verdict::Hold(Call::Exec { process, nameless: description }, nameless.map(|target| target.fd)))
}

fn is_guest(target: &Target) -> bool {
    let own = rustix::fs::stat("/proc/self/exe");
    own.is_ok_and(|own| (own.st_dev, own.st_ino) == (target.stat.st_dev, target.stat.st_ino))
}

fn open(caller: &Caller, directory: i32, path: u64, flags: i32) -> Option<Verdict> {
    if flags as u32 & WRITING == 0 {
        return None;
    }
    let appends = flags & (libc::O_APPEND | libc::O_TRUNC) == libc::O_APPEND;
    let call = match resolve(caller, directory, path, OFlags::empty()) {
        Ok(target) if target.is_file() && flags & libc::O_EXCL == 0 => Call::Open { path: target.path(), appends },
        Err(Errno::NOENT) if flags & libc::O_CREAT != 0 => Call::Create,
        Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => return None,
        Err(_) => Call::Open { path: None, appends },
    };
    Some(hold(call))
}

fn truncate(target: Target, length: u64) -> Option<Verdict> {
    (target.is_file() && length != target.stat.st_size as u64).then(|| hold(Call::Truncate { path: target.path() }))
}

fn remove(caller: &Caller, paths: &[(i32, u64)]) -> Option<Verdict> {
    let paths: Vec<_> = paths.iter().filter_map(|&(directory, path)| name(caller, directory, path)).collect();
    (!paths.is_empty()).then(|| hold(Call::Remove { paths }))
}

/// The kernel can read some memory that init cannot, so a path that is unreadable may yet name a file.
fn resolve(caller: &Caller, directory: i32, path: u64, flags: OFlags) -> Result<Target, Errno> {
    caller.resolve(directory, &caller.path(path).ok_or(Errno::FAULT)?, flags)
}

/// A directory entry's full path: `None` if there is no such entry, and `Some(None)` if init cannot tell.
fn name(caller: &Caller, directory: i32, path: u64) -> Option<Option<Raw>> {
    match resolve(caller, directory, path, OFlags::NOFOLLOW) {
        Err(Errno::NOENT | Errno::NOTDIR) => None,
        found => Some(found.ok().and_then(|target| target.path())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_whose_path_cannot_be_read_is_not_passed_unseen() {
        let caller = Caller::open(std::process::id(), 8).unwrap();
        let verdict = |call| interpret(&caller, call, [8, libc::O_WRONLY as u64, 0, 0, 0, 0]);
        assert!(matches!(verdict(Syscall::Execve), Some(Verdict::FollowExec)));
        for call in [Syscall::Open, Syscall::Truncate, Syscall::Unlink, Syscall::Rename, Syscall::Link] {
            assert!(matches!(verdict(call), Some(Verdict::Hold(..))), "{call:?}");
        }
    }
}

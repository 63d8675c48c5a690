//! Works out what a held system call is about to do, and whether the witness must hear of it first.

use std::net::{IpAddr, UdpSocket};
use std::os::fd::OwnedFd;

use libc::AT_FDCWD;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::caller::{Caller, Target};
use super::filter::{self, Syscall};
use crate::guest::link::Call;
use crate::guest::procs;
use crate::wire::{Attempt, Process, Raw};

/// The most messages of one `sendmmsg` that are looked at.
const MAX_MESSAGES: u64 = 1024;

pub enum Verdict {
    /// Of no interest.
    Pass,
    /// Goes on once the witness has answered.
    Hold(Call, Option<OwnedFd>),
    /// Fails with this error once the witness has answered.
    Refuse(Call, i32),
    /// An exec whose arguments can be read only after it.
    FollowExec,
    /// A connect whose target can be read only after it.
    FollowConnect,
}

pub fn judge(notification: &libc::seccomp_notif) -> Verdict {
    let Some((architecture, call)) = filter::identify(&notification.data) else { return Verdict::Pass };
    let verdict = match Caller::open(notification.pid, architecture.word) {
        Some(caller) => interpret(&caller, call, notification.data.args),
        None => Some(match call {
            Syscall::Execve | Syscall::Execveat => Verdict::FollowExec,
            Syscall::Connect | Syscall::Socketcall => Verdict::FollowConnect,
            Syscall::Sendto | Syscall::Sendmsg | Syscall::Sendmmsg => Verdict::Pass,
            _ => hold(Call::Remove { paths: vec![None] }),
        }),
    };
    verdict.unwrap_or(Verdict::Pass)
}

fn hold(call: Call) -> Verdict {
    Verdict::Hold(call, None)
}

fn interpret(caller: &Caller, call: Syscall, [a, b, c, d, e, _]: [u64; 6]) -> Option<Verdict> {
    let fd = a as i32;
    match call {
        Syscall::Execve => exec(caller, AT_FDCWD, a, b),
        Syscall::Execveat => exec(caller, fd, b, c),
        Syscall::Connect => reach(caller, fd, b),
        Syscall::Sendto => reach(caller, fd, e),
        // A message header starts with its address, and is eight words long in an array.
        Syscall::Sendmsg => reach(caller, fd, caller.word(b, 0)?),
        Syscall::Sendmmsg => {
            (0..c.min(MAX_MESSAGES) as usize).find_map(|index| reach(caller, fd, caller.word(b, 8 * index)?))
        }
        Syscall::Socketcall => {
            let known = [(3, Syscall::Connect), (11, Syscall::Sendto), (16, Syscall::Sendmsg), (20, Syscall::Sendmmsg)];
            let (_, call) = known.into_iter().find(|(number, _)| *number == a)?;
            interpret(caller, call, std::array::from_fn(|index| caller.word(b, index).unwrap_or(0)))
        }
        Syscall::Open => open(caller, AT_FDCWD, a, b as i32),
        Syscall::Openat => open(caller, fd, b, c as i32),
        Syscall::Openat2 => open(caller, fd, b, i32::from_le_bytes(caller.bytes(c)?)),
        Syscall::Creat => open(caller, AT_FDCWD, a, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC),
        Syscall::Truncate => truncate(caller.resolve(AT_FDCWD, &caller.path(a)?, OFlags::empty()).ok()?, b),
        Syscall::Ftruncate => truncate(caller.resolve(fd, b"", OFlags::empty()).ok()?, b),
        Syscall::Unlink | Syscall::Rmdir => remove(caller, &[(AT_FDCWD, a)]),
        Syscall::Unlinkat => remove(caller, &[(fd, b)]),
        Syscall::Rename => remove(caller, &[(AT_FDCWD, a), (AT_FDCWD, b)]),
        Syscall::Renameat => remove(caller, &[(fd, b), (c as i32, d)]),
        Syscall::Link => Some(hold(Call::Link { source: name(caller, AT_FDCWD, a)? })),
        Syscall::Linkat => Some(hold(Call::Link { source: name(caller, fd, b)? })),
        Syscall::Prctl | Syscall::IoUringSetup => None,
    }
}

fn exec(caller: &Caller, directory: i32, path: u64, argv: u64) -> Option<Verdict> {
    let path = caller.path(path)?;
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

fn reach(caller: &Caller, socket: i32, address: u64) -> Option<Verdict> {
    let target = caller.socket_address(address).filter(|target| !is_local(target.ip()))?;
    let mut protocol = [0; 32];
    rustix::fs::getxattr(caller.descriptor_path(socket), "system.sockprotoname", &mut protocol).ok()?;
    let (kind, error) = match protocol {
        [b'U', b'D', b'P', ..] => (Attempt::Udp, libc::ENETUNREACH),
        _ => (Attempt::Tcp, libc::ECONNREFUSED),
    };
    Some(Verdict::Refuse(Call::Attempt { kind, target: target.to_string() }, error))
}

pub fn is_local(ip: IpAddr) -> bool {
    // Binding works for the pod's own addresses, and for those of many receivers.
    let for_many = ip.is_multicast() || matches!(ip, IpAddr::V4(ip) if ip.octets().ends_with(&[255]));
    ip.is_loopback() || ip.is_unspecified() || (!for_many && UdpSocket::bind((ip, 0)).is_ok())
}

fn open(caller: &Caller, directory: i32, path: u64, flags: i32) -> Option<Verdict> {
    if flags as u32 & filter::WRITING == 0 {
        return None;
    }
    let appends = flags & (libc::O_APPEND | libc::O_TRUNC) == libc::O_APPEND;
    let call = match caller.resolve(directory, &caller.path(path)?, OFlags::empty()) {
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

/// A directory entry's full path: `None` if there is no such entry, and `Some(None)` if init cannot tell.
fn name(caller: &Caller, directory: i32, path: u64) -> Option<Option<Raw>> {
    match caller.resolve(directory, &caller.path(path)?, OFlags::NOFOLLOW) {
        Err(Errno::NOENT | Errno::NOTDIR) => None,
        found => Some(found.ok().and_then(|target| target.path())),
    }
}

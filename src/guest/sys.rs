//! The system calls that have no safe wrapper. All of the guest's `unsafe` is here.

use std::ffi::{CStr, CString, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

/// Where a program finds its preamble.
const PREAMBLE_FD: c_int = 9;
/// init's limit on open files, below which all its descriptors lie.
pub const MAX_DESCRIPTORS: c_int = 1024;

fn check(result: impl Into<i64>) -> io::Result<c_int> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as c_int) }
}

/// Blocks signals in this thread and those it starts, and returns a descriptor that is readable when one is pending.
pub fn signal_fd(signals: &[c_int]) -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised before use, and the new descriptor has no other owner.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, *signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        Ok(OwnedFd::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?))
    }
}

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the call only fills the zeroed struct.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Lets a closed pipe end this process, as it does a program in C.
pub fn end_on_closed_pipe() {
    // SAFETY: the default disposition runs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// With further arenas glibc reads a file of `/proc` while it holds one, and init would then wait for itself.
pub fn use_one_arena() {
    // SAFETY: this takes plain numbers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Returns the child in the parent, and `None` in the child. The process must have one thread.
pub fn fork() -> io::Result<Option<u32>> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    check(unsafe { libc::fork() }).map(|pid| (pid > 0).then_some(pid as u32))
}

/// Uses up process ids, by clones that fail once they have one: there is nowhere to put their descriptor.
pub fn skip_pids(count: u32) {
    use libc::{CLONE_FILES, CLONE_FS, CLONE_PIDFD, CLONE_SIGHAND, CLONE_VFORK, CLONE_VM};
    extern "C" fn end(_: *mut libc::c_void) -> c_int {
        0
    }
    let (mut stack, flags) =
        ([0u128; 256], CLONE_VM | CLONE_VFORK | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_PIDFD);
    for _ in 0..count {
        // SAFETY: a child, if one did start, touches only its own stack, and this thread waits until it has left that.
        unsafe {
            libc::clone(end, stack.as_mut_ptr_range().end.cast(), flags, ptr::null_mut(), ptr::null_mut::<c_int>())
        };
    }
}

/// Sets the identity under which this thread alone opens files.
pub fn set_file_identity(uid: u32, gid: u32) {
    // SAFETY: both take plain numbers, and touch no memory.
    unsafe {
        libc::setfsgid(gid);
        libc::setfsuid(uid);
    }
}

fn seccomp(program: &mut [libc::sock_filter], flags: libc::c_ulong) -> io::Result<c_int> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: `program` points at a live slice of the length that it gives.
    check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
}

/// Puts this thread, and all that it starts from now on, under a filter.
pub fn install_filter(program: &mut [libc::sock_filter]) -> io::Result<()> {
    seccomp(program, 0).map(drop)
}

/// The same for a filter that holds calls. Returns the descriptor for its notifications.
pub fn install_holding_filter(program: &mut [libc::sock_filter]) -> io::Result<OwnedFd> {
    const SYNC_WAKE_UP: u64 = 1;
    let mut install = |flags| seccomp(program, flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // From Linux 5.19, a signal no longer interrupts a call that init has picked up.
    let fd = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the ioctl, a speed-up from Linux 6.6, takes a plain number; the new descriptor has no other owner.
    unsafe {
        libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

pub fn receive_notification(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the struct is all integers, and is the zeroed buffer that this ioctl fills.
    unsafe {
        let mut notification: libc::seccomp_notif = mem::zeroed();
        check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification))?;
        Ok(notification)
    }
}

/// Whether the caller still waits in that call, so that its memory may be written.
pub fn is_still_held(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: this ioctl reads one number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

/// How a descriptor is put into a held call's process.
#[derive(Clone, Copy)]
pub struct Placing {
    pub close_on_exec: bool,
    /// The lowest free one if not given.
    pub number: Option<u32>,
}

/// Gives a held call's process a copy of `fd`, and returns its number there. This needs Linux 5.9.
pub fn add_descriptor(listener: BorrowedFd, id: u64, fd: BorrowedFd, placing: Placing) -> io::Result<c_int> {
    add_descriptor_with(0, listener, id, fd, placing)
}

/// The same, and ends the call with that number. From Linux 5.14 no signal can come between the two.
pub fn answer_with_descriptor(listener: BorrowedFd, id: u64, fd: BorrowedFd, placing: Placing) {
    let result = match add_descriptor_with(libc::SECCOMP_ADDFD_FLAG_SEND as u32, listener, id, fd, placing) {
        Ok(_) => return,
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => add_descriptor(listener, id, fd, placing),
        failed => failed,
    };
    answer_notification(listener, id, Some(result.map_err(|error| error.raw_os_error().unwrap_or(libc::EMFILE))));
}

fn add_descriptor_with(
    flags: u32,
    listener: BorrowedFd,
    id: u64,
    fd: BorrowedFd,
    placing: Placing,
) -> io::Result<c_int> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: flags | placing.number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: fd.as_raw_fd() as u32,
        newfd: placing.number.unwrap_or(0),
        newfd_flags: if placing.close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: this ioctl reads one such struct.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) })
}

/// What `fstat` writes, byte for byte.
pub fn stat_bytes(fd: BorrowedFd) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; size_of::<libc::stat>()];
    // SAFETY: the kernel fills one such struct, at any alignment.
    check(unsafe { libc::syscall(libc::SYS_fstat, fd.as_raw_fd(), bytes.as_mut_ptr()) }).map(|_| bytes)
}

/// Lets a held call go on, or ends it with `result`: a value or an error number. A caller that has died meanwhile
/// needs no answer.
pub fn answer_notification(listener: BorrowedFd, id: u64, result: Option<Result<c_int, c_int>>) {
    let (val, error, flags) = match result {
        None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Some(Ok(value)) => (value.into(), 0, 0),
        Some(Err(error)) => (0, -error, 0),
    };
    let mut response = libc::seccomp_notif_resp { id, val, error, flags };
    // SAFETY: this ioctl reads one such struct.
    while check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) })
        .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
    {}
}

pub struct Launch<'a> {
    pub program: &'a CStr,
    pub argv: &'a [CString],
    pub env: &'a [CString],
    pub cwd: &'a CStr,
    pub uid: u32,
    pub gid: u32,
    pub groups: &'a [u32],
    pub stdio: [BorrowedFd<'a>; 3],
    pub is_terminal: bool,
    pub preamble: Option<BorrowedFd<'a>>,
}

/// Starts a program in a session of its own. Unlike `Command` it does not wait for the exec, which a visitor could
/// put off for ever by stopping the child. A failure shows as with OpenSSH: a line on stderr, and status 1.
pub fn launch(launch: &Launch) -> io::Result<u32> {
    let pointers = |list: &[CString]| list.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>();
    let (argv, env) = (pointers(launch.argv), pointers(launch.env));
    // SAFETY: the child neither allocates nor locks nor returns. It makes system calls on memory that was made ready
    // before the fork, and both pointer lists end in null.
    unsafe {
        let pid = check(libc::fork())?;
        if pid > 0 {
            return Ok(pid as u32);
        }
        libc::setsid();
        for (fd, number) in launch.stdio.iter().zip(0..) {
            libc::dup2(fd.as_raw_fd(), number);
        }
        if launch.is_terminal {
            libc::ioctl(0, libc::TIOCSCTTY, 0);
        }
        if let Some(preamble) = launch.preamble {
            libc::dup2(preamble.as_raw_fd(), PREAMBLE_FD);
            libc::fcntl(PREAMBLE_FD, libc::F_SETFD, 0);
        }
        for (first, last) in
            [(3, PREAMBLE_FD - c_int::from(launch.preamble.is_some())), (PREAMBLE_FD + 1, MAX_DESCRIPTORS)]
        {
            // Before Linux 5.9, one by one.
            if libc::syscall(libc::SYS_close_range, first, last, 0) != 0 {
                (first..=last).for_each(|fd| _ = libc::close(fd));
            }
        }
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        if libc::syscall(libc::SYS_setgroups, launch.groups.len(), launch.groups.as_ptr()) == 0
            && libc::syscall(libc::SYS_setgid, launch.gid) == 0
            && libc::syscall(libc::SYS_setuid, launch.uid) == 0
        {
            libc::chdir(launch.cwd.as_ptr());
            // Nothing of init's is left open, and init must be able to read the arguments of this exec.
            libc::prctl(libc::PR_SET_DUMPABLE, 1, 0, 0, 0);
            libc::execve(launch.program.as_ptr(), argv.as_ptr(), env.as_ptr());
        }
        let cause: &[u8] = match *libc::__errno_location() {
            libc::ENOENT => b": No such file or directory\n",
            libc::E2BIG => b": Argument list too long\n",
            libc::ENOEXEC => b": Exec format error\n",
            _ => b": Permission denied\n",
        };
        for text in [launch.program.to_bytes(), cause] {
            libc::write(2, text.as_ptr().cast(), text.len());
        }
        libc::_exit(1)
    }
}

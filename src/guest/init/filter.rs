//! The seccomp filters: which sockets the kernel denies a visitor, and which of their calls it holds for init.

use libc::{AF_INET, AF_NETLINK, AF_UNIX, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};

use super::bpf::{Code, allow, argument, fail, hold, if_among, if_any_set, if_equal, mask, program};
use super::syscalls::Syscall::*;
use super::syscalls::socketcall::*;
use super::syscalls::{GET_FLAGS, SET_FLAGS, WATCHED_FD, WRITING};

/// The bit of `O_TMPFILE` that is not `O_DIRECTORY`.
const NAMELESS: u32 = 0o2000_0000;
/// The bits of a socket's type that are no flags.
const SOCKET_TYPE: u32 = 0xf;

/// For all of the box, init included. It leaves only the sockets that stay in the pod, and those that the proof of
/// containment covers: TCP and UDP over IPv4. A link-local IPv6 address gets past many plugins' policies.
pub fn confining() -> Code {
    let protocols = [
        argument(2),
        if_among(&[0, IPPROTO_TCP as u32, IPPROTO_UDP as u32], &allow()),
        if_equal(IPPROTO_ICMP as u32, fail(libc::EACCES)),
        fail(libc::EPROTONOSUPPORT),
    ];
    let types = [
        argument(1),
        mask(SOCKET_TYPE),
        if_among(&[SOCK_STREAM as u32, SOCK_DGRAM as u32], &protocols.concat()),
        if_equal(SOCK_RAW as u32, fail(libc::EPERM)),
        fail(libc::ESOCKTNOSUPPORT),
    ];
    let families = [
        argument(0),
        if_among(&[AF_UNIX as u32, AF_NETLINK as u32], &allow()),
        if_equal(AF_INET as u32, types.concat()),
        fail(libc::EAFNOSUPPORT),
    ];
    program(|call| match call {
        Socket | Socketpair => families.concat(),
        // io_uring makes sockets, opens, deletes and connects without a system call.
        IoUringSetup => fail(libc::ENOSYS),
        _ => Code::new(),
    })
}

/// What calls are held for, beside evidence.
#[derive(Clone, Copy, Default)]
pub struct Purpose {
    pub disguise: bool,
    pub internet: bool,
}

/// For visitors, where calls can be held. A `socketcall` has its arguments in memory, where no filter can look, so one
/// that makes a socket never goes on: init makes the socket in its place, under [`confining`].
pub fn holding(purpose: Purpose) -> Code {
    let for_disguise = || if purpose.disguise { hold() } else { allow() };
    let looking = if purpose.internet { &LOOKING[..] } else { &[] };
    program(|call| match call {
        // No watch sees a file without a name. Programs fall back on a named one, as on many filesystems.
        Open | Openat => [
            argument(if call == Open { 1 } else { 2 }),
            if_any_set(NAMELESS, fail(libc::EOPNOTSUPP)),
            if_any_set(WRITING, hold()),
            if_any_set((libc::O_DIRECTORY | libc::O_PATH) as u32, allow()),
            for_disguise(),
        ]
        .concat(),
        // Without an address's length it is a send on a socket whose connect was seen.
        Sendto => [argument(5), if_equal(0, allow()), hold()].concat(),
        Socketcall => {
            [argument(0), if_among(&[&[SOCKET, SOCKETPAIR], &SENDING[..], looking].concat(), &hold()), allow()].concat()
        }
        Socket | Bind | Listen | Getpeername | Recvfrom | Recvmsg if !purpose.internet => Code::new(),
        Socket => [argument(0), if_equal(AF_INET as u32, hold()), allow()].concat(),
        // Only one that asks for the sender's address.
        Recvfrom => [argument(4), if_equal(0, allow()), hold()].concat(),
        // A process that made itself undumpable could not be read, so that succeeds and does nothing.
        Prctl => {
            let ignored = [argument(1), if_equal(0, fail(0)), allow()].concat();
            [argument(0), if_equal(libc::PR_SET_DUMPABLE as u32, ignored), allow()].concat()
        }
        Ioctl => [argument(1), if_among(&[GET_FLAGS, SET_FLAGS].concat(), &for_disguise()), allow()].concat(),
        Fstat | Fstatat => [argument(0), if_equal(WATCHED_FD, for_disguise()), allow()].concat(),
        Uname | Sysinfo | GetAffinity | SetAffinity | Getppid | Readlink | Readlinkat => for_disguise(),
        Statfs | Fstatfs | Statfs64 | Fstatfs64 => for_disguise(),
        Socketpair | IoUringSetup => Code::new(),
        _ => hold(),
    })
}

/// For visitors, where calls cannot be held, and so nobody can make a socket for a `socketcall`.
pub fn unattended() -> Code {
    program(|call| match call {
        Socketcall => [argument(0), if_among(&[SOCKET, SOCKETPAIR], &fail(libc::EAFNOSUPPORT)), allow()].concat(),
        _ => Code::new(),
    })
}

#[cfg(test)]
mod tests {
    use libc::{SECCOMP_RET_ALLOW as ALLOW, SECCOMP_RET_ERRNO as ERRNO, SECCOMP_RET_USER_NOTIF as HOLD};

    use super::*;
    use crate::guest::init::bpf::run;
    use crate::guest::init::syscalls::{ARCHITECTURES, Syscall};

    /// The verdict for each number that the call has, on each architecture.
    fn verdicts(program: &Code, call: Syscall, arguments: &[i64]) -> Vec<u32> {
        let arguments: Vec<_> = arguments.iter().map(|argument| *argument as u64).collect();
        let numbers =
            ARCHITECTURES.iter().flat_map(|arch| arch.calls.iter().map(|(number, call)| (arch.audit, number, call)));
        numbers
            .filter(|(.., known)| **known == call)
            .map(|(arch, number, _)| run(program, arch, *number, &arguments))
            .collect()
    }

    fn always(program: &Code, call: Syscall, arguments: &[i64], verdict: u32) -> bool {
        verdicts(program, call, arguments).iter().all(|found| *found == verdict)
    }

    #[test]
    fn only_local_sockets_and_ipv4s_tcp_and_udp_can_be_made() {
        let (program, mut allowed) = (confining(), Vec::new());
        for (family, kind) in (0..64).flat_map(|family| (0..16).map(move |kind| (family, kind))) {
            for protocol in [0, 1, 6, 17, 33, 58, 132, 136, 255, 256, 262] {
                let flagged = [1 << 32 | family, kind | i64::from(libc::SOCK_CLOEXEC), protocol];
                let found = [Socket, Socketpair].map(|call| verdicts(&program, call, &flagged)).concat();
                assert_eq!(found, [found[0]; 4], "socket and socketpair agree, with 64 bits and with 32");
                allowed.extend((found[0] == ALLOW && ![1, 16].contains(&family)).then_some((family, kind, protocol)));
            }
        }
        assert_eq!(allowed, [(2, 1, 0), (2, 1, 6), (2, 1, 17), (2, 2, 0), (2, 2, 6), (2, 2, 17)]);
        assert!(always(&program, Socket, &[AF_UNIX.into(), 1, 0], ALLOW));
        assert!(always(&program, Socket, &[libc::AF_INET6.into(), 1, 0], ERRNO | libc::EAFNOSUPPORT as u32));
    }

    #[test]
    fn no_other_way_to_a_socket_is_allowed() {
        let absent = ERRNO | libc::ENOSYS as u32;
        assert!(always(&confining(), IoUringSetup, &[], absent));
        assert_eq!(run(&confining(), ARCHITECTURES[0].audit, 0x4000_0000 + 41, &[10, 1, 0]), absent, "x32");
        assert_eq!(run(&confining(), 0x1234, 41, &[10, 1, 0]), absent, "an unknown architecture");
        for call in [SOCKET, SOCKETPAIR].map(|call| 1 << 32 | i64::from(call)) {
            assert!(always(&holding(Purpose::default()), Socketcall, &[call], HOLD));
            assert!(always(&unattended(), Socketcall, &[call], ERRNO | libc::EAFNOSUPPORT as u32));
        }
    }

    #[test]
    fn what_names_an_address_runs_a_program_or_changes_a_file_is_held_and_little_else() {
        let program = holding(Purpose::default());
        for call in [Execve, Execveat, Connect, Sendmsg, Sendmmsg, Openat2, Truncate, Unlinkat, Renameat, Linkat] {
            assert!(always(&program, call, &[], HOLD), "{call:?}");
        }
        for call in [Chmod, Lchown, Fchmodat, Fchmodat2, Fchownat] {
            assert!(always(&program, call, &[], HOLD), "{call:?}");
        }
        assert!(always(&program, Sendto, &[0, 0, 0, 0, 0, 16], HOLD) && always(&program, Sendto, &[], ALLOW));
        assert!(always(&program, Openat, &[0, 0, libc::O_WRONLY.into()], HOLD) && always(&program, Openat, &[], ALLOW));
        assert!(always(&program, Openat, &[0, 0, libc::O_TMPFILE.into()], ERRNO | libc::EOPNOTSUPP as u32));
        assert!(always(&program, Prctl, &[libc::PR_SET_DUMPABLE.into(), 0], ERRNO));
        assert!(always(&program, Prctl, &[libc::PR_SET_DUMPABLE.into(), 1], ALLOW));
        assert_eq!(run(&program, ARCHITECTURES[0].audit, libc::SYS_read as u32, &[]), ALLOW);
    }

    #[test]
    fn only_the_disguise_holds_what_describes_the_machine() {
        let (evidence, disguise) = (holding(Purpose::default()), holding(Purpose { disguise: true, internet: false }));
        for (call, arguments) in
            [(Openat, [0, 0]), (Uname, [0, 0]), (Statfs, [0, 0]), (Ioctl, [0, SET_FLAGS[0].into()])]
        {
            assert!(
                always(&evidence, call, &arguments, ALLOW) && always(&disguise, call, &arguments, HOLD),
                "{call:?}"
            );
        }
        assert!(always(&disguise, Openat, &[0, 0, libc::O_DIRECTORY.into()], ALLOW));
        assert!(always(&disguise, Ioctl, &[0, 0x5401], ALLOW));
    }

    #[test]
    fn only_the_simulated_internet_holds_what_makes_a_socket_or_tells_its_peer() {
        let [without, with] = [false, true].map(|internet| holding(Purpose { disguise: true, internet }));
        for call in [Socket, Bind, Listen, Getpeername, Recvfrom, Recvmsg, Socketcall] {
            let arguments = [AF_INET.into(), 0, 0, 0, 1];
            assert!(always(&without, call, &arguments, ALLOW) && always(&with, call, &arguments, HOLD), "{call:?}");
        }
        assert!(always(&with, Socket, &[AF_UNIX.into()], ALLOW) && always(&with, Recvfrom, &[], ALLOW));
        assert!(always(&with, Connect, &[], HOLD) && always(&with, Execve, &[], HOLD));
    }

    #[test]
    fn the_tables_agree_with_the_c_library() {
        use libc::*;
        let known = [
            (SYS_socket, Socket),
            (SYS_socketpair, Socketpair),
            (SYS_bind, Bind),
            (SYS_listen, Listen),
            (SYS_getpeername, Getpeername),
            (SYS_recvfrom, Recvfrom),
            (SYS_recvmsg, Recvmsg),
            (SYS_connect, Connect),
            (SYS_sendto, Sendto),
            (SYS_sendmsg, Sendmsg),
            (SYS_sendmmsg, Sendmmsg),
            (SYS_io_uring_setup, IoUringSetup),
            (SYS_execve, Execve),
            (SYS_fchmodat, Fchmodat),
            (SYS_fchownat, Fchownat),
            (SYS_uname, Uname),
            (SYS_sysinfo, Sysinfo),
            (SYS_sched_getaffinity, GetAffinity),
            (SYS_sched_setaffinity, SetAffinity),
            (SYS_statfs, Statfs),
            (SYS_fstatfs, Fstatfs),
            (SYS_readlinkat, Readlinkat),
            (SYS_getppid, Getppid),
            (SYS_ioctl, Ioctl),
            (SYS_fstat, Fstat),
            (SYS_newfstatat, Fstatat),
        ];
        assert!(known.iter().all(|(number, call)| ARCHITECTURES[0].calls.contains(&(*number as u32, *call))));
    }
}

//! The seccomp filter: which of a visitor's system calls are held, on each architecture that the kernel runs.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syscall {
    Execve,
    Execveat,
    Connect,
    Sendto,
    Sendmsg,
    Sendmmsg,
    Socketcall,
    Open,
    Openat,
    Openat2,
    Creat,
    Truncate,
    Ftruncate,
    Unlink,
    Unlinkat,
    Rmdir,
    Rename,
    Renameat,
    Link,
    Linkat,
    Prctl,
    IoUringSetup,
}

use Syscall::*;

pub struct Architecture {
    audit: u32,
    /// The size of a pointer.
    pub word: usize,
    calls: &'static [(u32, Syscall)],
}

#[rustfmt::skip]
#[cfg(target_arch = "x86_64")]
const ARCHITECTURES: &[Architecture] = &[
    Architecture { audit: 0xc000_003e, word: 8, calls: &[
        (257, Openat), (2, Open), (437, Openat2), (85, Creat), (59, Execve), (322, Execveat), (42, Connect),
        (44, Sendto), (46, Sendmsg), (307, Sendmmsg), (76, Truncate), (77, Ftruncate), (87, Unlink), (263, Unlinkat),
        (84, Rmdir), (82, Rename), (264, Renameat), (316, Renameat), (86, Link), (265, Linkat), (157, Prctl),
        (425, IoUringSetup),
    ] },
    Architecture { audit: 0x4000_0003, word: 4, calls: &[
        (295, Openat), (5, Open), (437, Openat2), (8, Creat), (11, Execve), (358, Execveat), (102, Socketcall),
        (362, Connect), (369, Sendto), (370, Sendmsg), (345, Sendmmsg), (92, Truncate), (193, Truncate),
        (93, Ftruncate), (194, Ftruncate), (10, Unlink), (301, Unlinkat), (40, Rmdir), (38, Rename), (302, Renameat),
        (353, Renameat), (9, Link), (303, Linkat), (172, Prctl), (425, IoUringSetup),
    ] },
];

#[rustfmt::skip]
#[cfg(target_arch = "aarch64")]
const ARCHITECTURES: &[Architecture] = &[
    Architecture { audit: 0xc000_00b7, word: 8, calls: &[
        (56, Openat), (437, Openat2), (221, Execve), (281, Execveat), (203, Connect), (206, Sendto), (211, Sendmsg),
        (269, Sendmmsg), (45, Truncate), (46, Ftruncate), (35, Unlinkat), (38, Renameat), (276, Renameat),
        (37, Linkat), (167, Prctl), (425, IoUringSetup),
    ] },
    Architecture { audit: 0x4000_0028, word: 4, calls: &[
        (322, Openat), (5, Open), (437, Openat2), (8, Creat), (11, Execve), (387, Execveat), (283, Connect),
        (290, Sendto), (296, Sendmsg), (374, Sendmmsg), (92, Truncate), (193, Truncate), (93, Ftruncate),
        (194, Ftruncate), (10, Unlink), (328, Unlinkat), (40, Rmdir), (38, Rename), (329, Renameat), (382, Renameat),
        (9, Link), (330, Linkat), (172, Prctl), (425, IoUringSetup),
    ] },
];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURES: &[Architecture] = &[];

/// The flags with which an open can change a file.
pub const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
/// The bit of `O_TMPFILE` that is not `O_DIRECTORY`.
const NAMELESS: u32 = 0o2000_0000;
/// Numbers from here on are x32's, which would get past the table.
const X32: u32 = 0x4000_0000;

/// Offsets in `seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

pub fn identify(data: &libc::seccomp_data) -> Option<(&'static Architecture, Syscall)> {
    let architecture = ARCHITECTURES.iter().find(|architecture| architecture.audit == data.arch)?;
    Some((architecture, architecture.calls.iter().find(|(number, _)| *number == data.nr as u32)?.1))
}

/// Empty on an architecture that has no table.
pub fn program() -> Vec<sock_filter> {
    let mut program = Vec::new();
    for architecture in ARCHITECTURES {
        let mut block = vec![load(NUMBER), jump(BPF_JGE, X32, 0, 1), fail(libc::ENOSYS)];
        for &(number, call) in architecture.calls {
            let rule = rule(call);
            block.push(jump(BPF_JEQ, number, 0, rule.len()));
            block.extend(rule);
        }
        block.push(ALLOW);
        program.extend([load(ARCH), jump(BPF_JEQ, architecture.audit, 0, block.len())]);
        program.extend(block);
    }
    program.extend((!program.is_empty()).then_some(ALLOW));
    program
}

fn rule(call: Syscall) -> Vec<sock_filter> {
    match call {
        // No watch sees a file without a name. Programs fall back on a named one, as on many filesystems.
        Open | Openat => vec![
            load(argument(if call == Open { 1 } else { 2 })),
            jump(BPF_JSET, NAMELESS, 0, 1),
            fail(libc::EOPNOTSUPP),
            jump(BPF_JSET, WRITING, 0, 1),
            HOLD,
            ALLOW,
        ],
        // Without an address's length it is a send on a socket whose connect was seen.
        Sendto => vec![load(argument(5)), jump(BPF_JEQ, 0, 1, 0), HOLD, ALLOW],
        // A process that made itself undumpable could not be read, so that succeeds and does nothing.
        Prctl => vec![
            load(argument(0)),
            jump(BPF_JEQ, libc::PR_SET_DUMPABLE as u32, 0, 3),
            load(argument(1)),
            jump(BPF_JEQ, 0, 0, 1),
            fail(0),
            ALLOW,
        ],
        // io_uring opens, deletes and connects without a system call.
        IoUringSetup => vec![fail(libc::ENOSYS)],
        _ => vec![HOLD],
    }
}

const ALLOW: sock_filter = verdict(libc::SECCOMP_RET_ALLOW);
const HOLD: sock_filter = verdict(libc::SECCOMP_RET_USER_NOTIF);

const fn fail(errno: i32) -> sock_filter {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

const fn verdict(k: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k }
}

const fn load(k: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k }
}

/// Skips `then` instructions if the test holds, and `otherwise` if not.
const fn jump(test: u32, k: u32, then: usize, otherwise: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: then as u8, jf: otherwise as u8, k }
}

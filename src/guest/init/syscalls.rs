//! The system calls that the seccomp filters know, on each architecture that the kernel runs.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syscall {
    Execve,
    Execveat,
    Connect,
    Sendto,
    Sendmsg,
    Sendmmsg,
    Socket,
    Socketpair,
    Bind,
    Listen,
    Getpeername,
    Recvfrom,
    Recvmsg,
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
    Mkdir,
    Rename,
    Renameat,
    Link,
    Linkat,
    /// Also `chown`, which names its file in the same way.
    Chmod,
    Lchown,
    Fchmodat,
    Fchmodat2,
    Fchownat,
    Prctl,
    IoUringSetup,
    Uname,
    Sysinfo,
    GetAffinity,
    SetAffinity,
    Statfs,
    Fstatfs,
    /// The forms with wide counts, of 32-bit programs.
    Statfs64,
    Fstatfs64,
    Readlink,
    Readlinkat,
    Getppid,
    Ioctl,
    /// Of 64-bit programs only.
    Fstat,
    Fstatat,
}

use Syscall::*;

/// The flags with which an open can change a file.
pub const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;

pub struct Architecture {
    pub audit: u32,
    /// The size of a pointer.
    pub word: usize,
    pub calls: &'static [(u32, Syscall)],
}

#[rustfmt::skip]
#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURES: &[Architecture] = &[
    Architecture { audit: 0xc000_003e, word: 8, calls: &[
        (257, Openat), (2, Open), (437, Openat2), (85, Creat), (59, Execve), (322, Execveat), (42, Connect),
        (44, Sendto), (46, Sendmsg), (307, Sendmmsg), (76, Truncate), (77, Ftruncate), (87, Unlink), (263, Unlinkat),
        (84, Rmdir), (82, Rename), (264, Renameat), (316, Renameat), (86, Link), (265, Linkat), (157, Prctl),
        (425, IoUringSetup), (41, Socket), (53, Socketpair), (63, Uname), (99, Sysinfo), (204, GetAffinity),
        (203, SetAffinity), (137, Statfs), (138, Fstatfs), (89, Readlink), (267, Readlinkat), (110, Getppid),
        (16, Ioctl), (5, Fstat), (262, Fstatat), (49, Bind), (50, Listen), (52, Getpeername), (45, Recvfrom),
        (47, Recvmsg), (83, Mkdir), (258, Mkdir), (90, Chmod), (92, Chmod), (94, Lchown), (268, Fchmodat),
        (452, Fchmodat2), (260, Fchownat),
    ] },
    Architecture { audit: 0x4000_0003, word: 4, calls: &[
        (295, Openat), (5, Open), (437, Openat2), (8, Creat), (11, Execve), (358, Execveat), (102, Socketcall),
        (362, Connect), (369, Sendto), (370, Sendmsg), (345, Sendmmsg), (92, Truncate), (193, Truncate),
        (93, Ftruncate), (194, Ftruncate), (10, Unlink), (301, Unlinkat), (40, Rmdir), (38, Rename), (302, Renameat),
        (353, Renameat), (9, Link), (303, Linkat), (172, Prctl), (425, IoUringSetup), (359, Socket), (360, Socketpair),
        (122, Uname), (116, Sysinfo), (242, GetAffinity), (241, SetAffinity), (99, Statfs), (100, Fstatfs),
        (268, Statfs64), (269, Fstatfs64), (85, Readlink), (305, Readlinkat), (64, Getppid), (54, Ioctl),
        (361, Bind), (363, Listen), (368, Getpeername), (371, Recvfrom), (372, Recvmsg), (39, Mkdir), (296, Mkdir),
        (15, Chmod), (182, Chmod), (212, Chmod), (16, Lchown), (198, Lchown), (306, Fchmodat), (452, Fchmodat2),
        (298, Fchownat),
    ] },
];

#[rustfmt::skip]
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURES: &[Architecture] = &[
    Architecture { audit: 0xc000_00b7, word: 8, calls: &[
        (56, Openat), (437, Openat2), (221, Execve), (281, Execveat), (203, Connect), (206, Sendto), (211, Sendmsg),
        (269, Sendmmsg), (45, Truncate), (46, Ftruncate), (35, Unlinkat), (38, Renameat), (276, Renameat),
        (37, Linkat), (167, Prctl), (425, IoUringSetup), (198, Socket), (199, Socketpair), (160, Uname), (179, Sysinfo),
        (123, GetAffinity), (122, SetAffinity), (43, Statfs), (44, Fstatfs), (78, Readlinkat), (173, Getppid),
        (29, Ioctl), (80, Fstat), (79, Fstatat), (200, Bind), (201, Listen), (205, Getpeername), (207, Recvfrom),
        (212, Recvmsg), (34, Mkdir), (53, Fchmodat), (452, Fchmodat2), (54, Fchownat),
    ] },
    Architecture { audit: 0x4000_0028, word: 4, calls: &[
        (322, Openat), (5, Open), (437, Openat2), (8, Creat), (11, Execve), (387, Execveat), (283, Connect),
        (290, Sendto), (296, Sendmsg), (374, Sendmmsg), (92, Truncate), (193, Truncate), (93, Ftruncate),
        (194, Ftruncate), (10, Unlink), (328, Unlinkat), (40, Rmdir), (38, Rename), (329, Renameat), (382, Renameat),
        (9, Link), (330, Linkat), (172, Prctl), (425, IoUringSetup), (281, Socket), (288, Socketpair),
        (122, Uname), (116, Sysinfo), (242, GetAffinity), (241, SetAffinity), (99, Statfs), (100, Fstatfs),
        (266, Statfs64), (267, Fstatfs64), (85, Readlink), (332, Readlinkat), (64, Getppid), (54, Ioctl),
        (282, Bind), (284, Listen), (287, Getpeername), (292, Recvfrom), (297, Recvmsg), (39, Mkdir), (323, Mkdir),
        (15, Chmod), (182, Chmod), (212, Chmod), (16, Lchown), (198, Lchown), (333, Fchmodat), (452, Fchmodat2),
        (325, Fchownat),
    ] },
];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub const ARCHITECTURES: &[Architecture] = &[];

/// The first argument of a `socketcall`, for those that make a socket or name an address.
pub mod socketcall {
    use super::Syscall::{self, *};

    pub const SOCKET: u32 = 1;
    pub const SOCKETPAIR: u32 = 8;
    /// Those that can reach an address.
    pub const SENDING: [u32; 4] = [3, 11, 16, 20];
    /// Those that only the simulated internet needs.
    pub const LOOKING: [u32; 5] = [2, 4, 7, 12, 17];

    /// The call that it stands for, and how many arguments that has.
    pub fn meaning(number: u32) -> Option<(Syscall, usize)> {
        Some(match number {
            SOCKET => (Socket, 3),
            2 => (Bind, 3),
            3 => (Connect, 3),
            4 => (Listen, 2),
            7 => (Getpeername, 3),
            SOCKETPAIR => (Socketpair, 4),
            11 => (Sendto, 6),
            12 => (Recvfrom, 6),
            16 => (Sendmsg, 3),
            17 => (Recvmsg, 3),
            20 => (Sendmmsg, 4),
            _ => return None,
        })
    }
}

/// The one descriptor for which `fstat` is held. To hold it for all would slow the start of every program.
pub const WATCHED_FD: u32 = 1000;
/// The requests that read and set a file's attributes, with 64 bits and with 32.
pub const GET_FLAGS: [u32; 2] = [0x8008_6601, 0x8004_6601];
pub const SET_FLAGS: [u32; 2] = [0x4008_6602, 0x4004_6602];

/// A held call, of a thread whose pointers have `word` bytes.
#[derive(Clone, Copy)]
pub struct Held {
    pub thread: u32,
    pub word: usize,
    pub call: Syscall,
    pub arguments: [u64; 6],
}

pub fn identify(libc::seccomp_notif { pid, data, .. }: &libc::seccomp_notif) -> Option<Held> {
    let &Architecture { word, calls, .. } =
        ARCHITECTURES.iter().find(|architecture| architecture.audit == data.arch)?;
    let &(_, call) = calls.iter().find(|(number, _)| *number == data.nr as u32)?;
    // A 64-bit program can make a 32-bit call with more in its registers than the kernel will look at.
    Some(Held { thread: *pid, word, call, arguments: data.args.map(|value| value & u64::MAX >> (64 - 8 * word)) })
}

impl Held {
    /// Whether it can change nothing that the witness records.
    pub fn only_looks(&self) -> bool {
        let [a, b, c, ..] = self.arguments;
        match self.call {
            Open => b as u32 & WRITING == 0,
            Openat => c as u32 & WRITING == 0,
            Ioctl => !SET_FLAGS.contains(&(b as u32)),
            Uname | Sysinfo | GetAffinity | SetAffinity | Getppid | Readlink | Readlinkat => true,
            Statfs | Fstatfs | Statfs64 | Fstatfs64 | Fstat | Fstatat => true,
            Socket | Bind | Listen | Getpeername | Recvfrom | Recvmsg => true,
            Socketcall => socketcall::LOOKING.contains(&(a as u32)),
            _ => false,
        }
    }
}

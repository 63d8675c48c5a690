//! Tells what a terminal's foreground job is, and whether it waits for the keyboard.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::caller::Caller;
use super::children::Children;
use crate::guest::procs::{self, Job};

/// The device number of `/dev/tty`.
const OWN_TERMINAL: u64 = 5 << 8;
/// The most descriptors of one `poll` or `select` that are looked at.
const MAX_POLLED: u64 = 256;

const READS: &[i64] = &[libc::SYS_read, libc::SYS_readv, libc::SYS_splice];
const SELECTS: &[i64] = &[
    libc::SYS_pselect6,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
];
const POLLS: &[i64] = &[
    libc::SYS_ppoll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
];
const EPOLLS: &[i64] = &[
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
];

/// The foreground group of a session leader's terminal.
pub fn group(leader: u32) -> Option<u32> {
    Job::of(leader)?.foreground
}

pub fn reads_terminal(group: u32, children: &Children) -> bool {
    let jobs = procs::visitors().filter_map(|pid| Some((pid, Job::of(pid).filter(|job| job.group == group)?)));
    let (relays, jobs): (Vec<_>, Vec<_>) = jobs.partition(|(pid, _)| children.child_of(*pid).is_some());
    // `sudo` always listens to the terminal, for its job's sake.
    let mut relayed = relays.iter().filter_map(|(pid, _)| self::group(children.child_of(*pid)?));
    if relayed.any(|inner| inner != group && reads_terminal(inner, children)) {
        return true;
    }
    let mut threads = jobs.into_iter().flat_map(|(pid, job)| {
        procs::numbers_in(&format!("/proc/{pid}/task")).into_iter().map(move |thread| (thread, job.terminal))
    });
    threads.any(|(thread, terminal)| {
        let Some(caller) = Caller::open(thread, size_of::<usize>()) else { return false };
        awaited(&caller).unwrap_or_default().into_iter().any(|fd| {
            fs::metadata(caller.descriptor_path(fd))
                .is_ok_and(|file| file.file_type().is_char_device() && [terminal, OWN_TERMINAL].contains(&file.rdev()))
        })
    })
}

/// The descriptors from which a blocked thread waits to read.
fn awaited(caller: &Caller) -> Option<Vec<i32>> {
    let call = fs::read_to_string(format!("/proc/{}/syscall", caller.thread)).ok()?;
    let mut fields = call.split_whitespace();
    let number = fields.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (argument()?, argument()?);
    if READS.contains(&number) {
        Some(vec![first as i32])
    } else if number == libc::SYS_sendfile {
        Some(vec![second as i32])
    } else if SELECTS.contains(&number) {
        let is_set =
            |&fd: &u64| caller.bytes(second.wrapping_add(fd / 8)).is_some_and(|[bits]| bits >> (fd % 8) & 1 == 1);
        Some((0..first.min(MAX_POLLED)).filter(is_set).map(|fd| fd as i32).collect())
    } else if POLLS.contains(&number) {
        let entries = (0..second.min(MAX_POLLED)).filter_map(|index| caller.bytes(first.wrapping_add(8 * index)));
        let reading = entries.filter(|&[_, _, _, _, events]| i16::from(events) & libc::POLLIN != 0);
        Some(reading.map(|[fd @ .., _]| i32::from_le_bytes(fd)).collect())
    } else if EPOLLS.contains(&number) {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{first}", caller.thread)).ok()?;
        let reading = info.lines().filter_map(|line| {
            let mut fields = line.strip_prefix("tfd:")?.split_whitespace();
            let (fd, events) = (fields.next()?.parse().ok()?, u32::from_str_radix(fields.nth(1)?, 16).ok()?);
            (events & libc::EPOLLIN as u32 != 0).then_some(fd)
        });
        Some(reading.collect())
    } else {
        None
    }
}

//! Measures the box against its limits on processes, disk and memory.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::files::Stamp;
use super::shared::Shared;
use crate::Locked;
use crate::wire::Ending;

/// Threads use up the pod's PIDs too. A box may have this many for each process that it may have.
const THREADS_PER_PROCESS: u64 = 4;
/// The share of the disk limit at which the visitor is stopped, so that the kubelet does not evict the pod.
const DISK_PERCENT: u64 = 80;

pub struct Limits {
    /// The box's `/proc`.
    proc: OwnedFd,
    oom_counter: Option<File>,
}

impl Limits {
    pub fn new(proc: OwnedFd, oom_counter: Option<File>) -> Self {
        Self { proc, oom_counter }
    }

    pub fn breach(&self, shared: &Shared) -> Option<Ending> {
        let setup = shared.setup.get()?;
        let ((processes, threads), allowed) =
            (self.count_tasks(shared.decoys.get()?).unwrap_or_default(), u64::from(setup.max_processes));
        if processes > allowed || threads > allowed * THREADS_PER_PROCESS {
            Some(Ending::ProcessLimit)
        } else if setup.disk_limit.is_some_and(|limit| shared.disk.locked().measure() > limit / 100 * DISK_PERCENT) {
            Some(Ending::DiskLimit)
        } else {
            self.out_of_memory()
        }
    }

    /// Under cgroup v2 the kernel kills the whole box, but under v1 only one process.
    pub fn out_of_memory(&self) -> Option<Ending> {
        let mut text = [0; 256];
        let length = self.oom_counter.as_ref()?.read_at(&mut text, 0).ok()?;
        let kills =
            str::from_utf8(text.get(..length)?).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill "))?;
        (kills != "0").then_some(Ending::OutOfMemory)
    }

    /// The visitor's processes and threads.
    fn count_tasks(&self, decoys: &[u32]) -> Option<(u64, u64)> {
        let listing = Dir::new(rustix::fs::openat(&self.proc, ".", OFlags::DIRECTORY, Mode::empty()).ok()?).ok()?;
        let pids = listing.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok());
        Some(pids.filter(|pid: &u32| *pid != 1 && !decoys.contains(pid)).fold((0, 0), |(processes, threads), pid| {
            // The directory has two links, and one more for each thread.
            let tasks = rustix::fs::statat(&self.proc, format!("{pid}/task"), AtFlags::empty());
            (processes + 1, threads + tasks.map_or(0, |tasks| u64::from(Stamp::from(tasks).links.saturating_sub(2))))
        }))
    }
}

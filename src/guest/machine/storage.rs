//! The disk, and what is mounted where.

use super::time::{READ_RATE, WRITE_RATE};
use super::{Model, memory};

pub const PARTITION: &str = "/dev/sda1";
const QUIET: &str = "rw,nosuid,nodev,noexec,relatime";

pub struct Mount {
    pub path: &'static str,
    source: &'static str,
    pub kind: &'static str,
    options: &'static str,
    /// What `statfs` calls it.
    pub magic: u64,
    /// For one in memory, the part of the memory that it may take.
    divisor: u64,
}

#[rustfmt::skip]
const MOUNTS: [Mount; 10] = {
    const fn mount(path: &'static str, source: &'static str, kind: &'static str, options: &'static str, magic: u64, divisor: u64) -> Mount {
        Mount { path, source, kind, options, magic, divisor }
    }
    [
        // First, since busybox takes the first that is on the same device, as `/sys` and `/run` really are.
        mount("/", PARTITION, "ext4", "rw,relatime", 0xef53, 0),
        mount("/sys", "sysfs", "sysfs", QUIET, 0x6265_6572, 0),
        mount("/proc", "proc", "proc", QUIET, 0x9fa0, 0),
        mount("/dev", "udev", "devtmpfs", "rw,nosuid,relatime", 0x0102_1994, 2),
        mount("/dev/pts", "devpts", "devpts", "rw,nosuid,noexec,relatime", 0x1cd1, 0),
        mount("/run", "tmpfs", "tmpfs", "rw,nosuid,nodev,relatime", 0x0102_1994, 10),
        mount("/dev/shm", "tmpfs", "tmpfs", "rw,nosuid,nodev", 0x0102_1994, 2),
        mount("/sys/fs/cgroup", "cgroup2", "cgroup2", QUIET, 0x6367_7270, 0),
        mount("/dev/mqueue", "mqueue", "mqueue", QUIET, 0x1980_0202, 0),
        mount("/tmp", "tmpfs", "tmpfs", "rw,nosuid,nodev", 0x0102_1994, 2),
    ]
};

/// In blocks of 4 KiB, and in inodes.
#[derive(Default)]
pub struct Space {
    pub blocks: u64,
    pub free: u64,
    pub available: u64,
    pub inodes: u64,
    pub free_inodes: u64,
}

impl Mount {
    /// The one that holds an absolute path.
    pub fn of(path: &std::path::Path) -> Option<&'static Self> {
        MOUNTS.iter().filter(|mount| path.starts_with(mount.path)).max_by_key(|mount| mount.path.len())
    }

    /// `really_used` is in blocks, and counts for one in memory.
    pub fn space(&self, model: &Model, now: f64, really_used: u64) -> Space {
        let (blocks, used, reserved) = match self.divisor {
            0 if self.kind != "ext4" => return Space::default(),
            0 => {
                let blocks = partition_sectors(model) / 8 / 1000 * 982;
                // Logs grow through the week, and are then rotated.
                let logs = (model.uptime(now) % 604_800.0 / 40.0) as u64;
                (blocks, (blocks / 3).min(500_000) + blocks / 100 * (5 + model.roll("used") % 25) + logs, blocks / 20)
            }
            divisor => (memory::usage(model, now).total / 4 / divisor, really_used, 0),
        };
        let (free, inodes) = (blocks.saturating_sub(used), blocks / if reserved > 0 { 4 } else { 1 });
        Space {
            blocks,
            free,
            available: free.saturating_sub(reserved),
            inodes,
            free_inodes: inodes - (used / 90).min(inodes),
        }
    }

    fn own_options(&self, model: &Model) -> String {
        match self.kind {
            "ext4" => ",errors=remount-ro".into(),
            "devpts" => ",gid=5,mode=620,ptmxmode=000".into(),
            "cgroup2" => ",nsdelegate,memory_recursiveprot".into(),
            _ if self.divisor > 0 => format!(",size={}k,inode64", self.space(model, 0.0, 0).blocks * 4),
            _ => String::new(),
        }
    }
}

pub fn sectors(model: &Model) -> u64 {
    model.given.disk / 512
}

pub fn partition_sectors(model: &Model) -> u64 {
    sectors(model) - 4096
}

pub fn mounts(model: &Model) -> String {
    let line =
        |it: &Mount| format!("{} {} {} {}{} 0 0\n", it.source, it.path, it.kind, it.options, it.own_options(model));
    MOUNTS.iter().map(line).collect()
}

pub fn mountinfo(model: &Model) -> String {
    let id = |path: &str| MOUNTS.iter().position(|mount| mount.path == path).map_or(1, |index| 22 + index);
    let line = |mount: &Mount| {
        let Mount { path, source, kind, options, .. } = mount;
        let parent = std::path::Path::new(path).parent().and_then(Mount::of).map_or(1, |parent| id(parent.path));
        let (own, device) = (id(path), if *kind == "ext4" { "8:1".into() } else { format!("0:{}", id(path) - 2) });
        format!(
            "{own} {parent} {device} / {path} {options} shared:{} - {kind} {source} rw{}\n",
            own - 21,
            mount.own_options(model)
        )
    };
    MOUNTS.iter().map(line).collect()
}

pub fn mountstats() -> String {
    MOUNTS.iter().map(|it| format!("device {} mounted on {} with fstype {}\n", it.source, it.path, it.kind)).collect()
}

pub fn partitions(model: &Model) -> String {
    let (whole, part) = (sectors(model) / 2, partition_sectors(model) / 2);
    format!("major minor  #blocks  name\n\n   8        0 {whole:10} sda\n   8        1 {part:10} sda1\n")
}

/// The disk's counters, as in `/sys/block/sda/stat`.
pub fn traffic(model: &Model, now: f64) -> String {
    let [read, written] = [READ_RATE, WRITE_RATE].map(|rate| (model.uptime(now) * rate) as u64 * 2);
    let (reads, writes) = (read / 61, written / 23);
    format!(
        "{reads} {} {read} {} {writes} {} {written} {writes} 0 {} {} 0 0 0 0 0 0",
        reads / 5,
        reads / 2,
        writes / 3,
        writes / 2,
        writes + reads / 2
    )
}

//! The files of `/proc` that describe the machine as a whole.

use super::{Model, cpu, memory, storage};

/// Those that say nothing of the node. Any other that is not made up is shown empty, whatever a later kernel adds.
const HARMLESS: [&str; 5] = ["sys/", "sysvipc/", "tty/", "execdomains", "kcore"];
/// Those that programs keep open and read again.
pub const RUNNING: [&str; 6] = ["uptime", "stat", "loadavg", "meminfo", "vmstat", "diskstats"];
const MODULES: [(&str, u32); 12] = [
    ("nf_tables", 303_104),
    ("nfnetlink", 20_480),
    ("binfmt_misc", 24_576),
    ("aesni_intel", 393_216),
    ("cirrus", 16_384),
    ("ip_tables", 36_864),
    ("ext4", 983_040),
    ("sd_mod", 65_536),
    ("virtio_net", 73_728),
    ("virtio_scsi", 24_576),
    ("ata_piix", 45_056),
    ("virtio_pci", 24_576),
];

/// The box's real processes.
#[derive(Clone, Copy)]
pub struct Tasks {
    pub count: usize,
    pub last: u32,
}

pub fn command_line(model: &Model) -> String {
    format!("BOOT_IMAGE=/boot/vmlinuz-{} root=UUID={} ro quiet", model.kernel.release, model.uuid("root"))
}

/// `name` is relative to `/proc`. `None` leaves the file as it is.
pub fn content(model: &Model, name: &str, now: f64, tasks: impl FnOnce() -> Tasks) -> Option<String> {
    let line = |text: &dyn std::fmt::Display| format!("{text}\n");
    let per_cpu = |cell: &dyn Fn(u32) -> String| (0..model.given.cpus).map(cell).collect::<String>();
    let counts =
        |rate: f64| per_cpu(&|cpu| format!(" {:10}", (model.uptime(now) * rate) as u64 + model.roll(cpu) % 99_999));
    let heading = || per_cpu(&|cpu| format!("{:>11}", format!("CPU{cpu}")));
    let pages = memory::usage(model, now).total / 4;
    Some(match name {
        "version" => line(&model.kernel.banner()),
        "cmdline" => line(&command_line(model)),
        "cpuinfo" => cpu::cpuinfo(model),
        "stat" => cpu::stat(model, now),
        "uptime" => cpu::uptime(model, now),
        "loadavg" => {
            let ([one, five, fifteen], Tasks { count, last }) = (cpu::load(now), tasks());
            format!("{one:.2} {five:.2} {fifteen:.2} 1/{count} {last}\n")
        }
        "interrupts" => format!("    {}\nLOC:{}   Local timer interrupts\n", heading(), counts(21.3)),
        "softirqs" => format!("             {}\n       TIMER:{}\n", heading(), counts(4.7)),
        "meminfo" => memory::meminfo(model, now),
        "vmstat" => memory::vmstat(model, now),
        "swaps" => line(&"Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority"),
        "devices" => {
            "Character devices:\n  1 mem\n  4 tty\n  5 /dev/tty\n 10 misc\n128 ptm\n136 pts\n\nBlock devices:\n  8 sd\n"
                .into()
        }
        "partitions" => storage::partitions(model),
        "diskstats" => format!("   8       0 sda {0}\n   8       1 sda1 {0}\n", storage::traffic(model, now)),
        "filesystems" => {
            let kernels = ["sysfs", "tmpfs", "proc", "cgroup2", "devtmpfs", "sockfs", "pipefs", "devpts", "mqueue"];
            kernels.map(|kind| format!("nodev\t{kind}\n")).concat() + "\text3\n\text2\n\text4\n"
        }
        "cgroups" => {
            let controllers = ["cpuset", "cpu", "cpuacct", "blkio", "memory", "devices", "freezer", "pids"];
            line(&"#subsys_name\thierarchy\tnum_cgroups\tenabled")
                + &controllers.map(|it| format!("{it}\t0\t41\t1\n")).concat()
        }
        "modules" => MODULES.map(|(name, size)| format!("{name} {size} 0 - Live 0x0000000000000000\n")).concat(),
        "pressure/cpu" | "pressure/io" | "pressure/memory" => {
            ["some", "full"].map(|kind| format!("{kind} avg10=0.00 avg60=0.00 avg300=0.00 total=0\n")).concat()
        }
        "sys/kernel/osrelease" => line(&model.kernel.release),
        "sys/kernel/version" => line(&model.kernel.version),
        "sys/kernel/random/boot_id" => line(&model.uuid("boot")),
        "sys/kernel/core_pattern" => line(&"core"),
        "sys/kernel/modprobe" => line(&"/sbin/modprobe"),
        "sys/kernel/threads-max" => line(&(pages / 32)),
        "sys/kernel/pid_max" => line(&4_194_304),
        "sys/fs/file-max" => line(&i64::MAX),
        "sys/fs/file-nr" => format!("1184\t0\t{}\n", i64::MAX),
        "sys/vm/min_free_kbytes" => line(&(pages / 16).min(67_584)),
        // The kubelet sets the first three, and so they tell of it.
        "sys/kernel/panic" | "sys/kernel/panic_on_oops" | "sys/vm/overcommit_memory" => line(&0),
        "sys/kernel/tainted" | "sys/vm/nr_hugepages" | "sys/net/ipv4/ip_forward" => line(&0),
        _ if HARMLESS.iter().any(|harmless| name.starts_with(harmless)) => return None,
        _ => String::new(),
    })
}

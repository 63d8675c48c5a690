//! The memory: how much there is, and what it is used for.

use super::Model;
use super::time::{READ_RATE, WRITE_RATE, drift};

/// In KiB.
pub struct Usage {
    pub total: u64,
    pub free: u64,
    pub buffers: u64,
    pub shared: u64,
    cached: u64,
    programs: u64,
    slab: u64,
}

pub fn usage(model: &Model, now: f64) -> Usage {
    let installed = model.given.memory / 1024;
    let pages = |size: u64| size / 4 * 4;
    let total = pages(installed - installed / 52 - (installed / 8).min(60_000));
    let share = |part: f64, wobble: f64| pages((total as f64 * (part + wobble * drift(now, 3100.0))) as u64);
    let programs = share(0.02, 0.001) + pages((total / 5).min(150_000 + 90_000 * model.given.services.len() as u64));
    let (cached, buffers, slab) = (share(0.27, 0.002), share(0.008, 0.0), share(0.014, 0.0001));
    let free = total - programs - cached - buffers - slab - share(0.003, 0.0);
    Usage { total, free, buffers, shared: share(0.0003, 0.0), cached, programs, slab }
}

pub fn meminfo(model: &Model, now: f64) -> String {
    let Usage { total, free, buffers, shared, cached, programs, slab } = usage(model, now);
    let (files, reclaimable) = (cached + buffers - shared, slab / 16 * 12);
    let (active, huge) = (files / 12 * 4, ["Total", "Free", "Rsvd", "Surp"]);
    #[rustfmt::skip]
    let sizes = [
        ("MemTotal", total), ("MemFree", free), ("MemAvailable", free + files / 40 * 36 + reclaimable),
        ("Buffers", buffers), ("Cached", cached), ("SwapCached", 0), ("Active", active + shared),
        ("Inactive", files - active + programs), ("Active(anon)", shared), ("Inactive(anon)", programs),
        ("Active(file)", active), ("Inactive(file)", files - active), ("Unevictable", 0), ("Mlocked", 0),
        ("SwapTotal", 0), ("SwapFree", 0), ("Dirty", (drift(now, 31.0) * 90.0) as u64 * 4), ("Writeback", 0),
        ("AnonPages", programs), ("Mapped", programs / 12 * 4), ("Shmem", shared), ("KReclaimable", reclaimable),
        ("Slab", slab), ("SReclaimable", reclaimable), ("SUnreclaim", slab - reclaimable), ("KernelStack", 2864),
        ("PageTables", programs / 400 * 4), ("CommitLimit", total / 8 * 4), ("Committed_AS", programs * 2),
        ("VmallocTotal", 34_359_738_367), ("VmallocUsed", 24_612), ("VmallocChunk", 0), ("AnonHugePages", 0),
    ];
    let line = |(name, size): (&str, u64)| format!("{:16}{size:8} kB\n", format!("{name}:"));
    let huge = huge.map(|name| format!("{:19}{:5}\n", format!("HugePages_{name}:"), 0));
    sizes.into_iter().map(line).chain(huge).chain([("Hugepagesize", 2048), ("Hugetlb", 0)].map(line)).collect()
}

pub fn vmstat(model: &Model, now: f64) -> String {
    let Usage { free, cached, buffers, programs, shared, .. } = usage(model, now);
    let count = |each_second: f64| (model.uptime(now) * each_second) as u64;
    #[rustfmt::skip]
    let counts = [
        ("nr_free_pages", free / 4), ("nr_anon_pages", programs / 4), ("nr_file_pages", (cached + buffers) / 4),
        ("nr_shmem", shared / 4), ("pgpgin", count(READ_RATE)),
        ("pgpgout", count(WRITE_RATE)), ("pswpin", 0), ("pswpout", 0), ("pgfree", count(97.3)),
        ("pgfault", count(81.9)), ("pgmajfault", count(0.002)), ("oom_kill", 0),
    ];
    counts.map(|(name, count)| format!("{name} {count}\n")).concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::guest::machine::example;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_memory_is_partly_used_and_less_than_is_installed(bits in 27u32..47, now in 1.7e9..2.0e9) {
            let text = meminfo(&example(1, 1 << bits, 1 << 34), now);
            let sizes: Vec<u64> = text.lines().map(|line| line.split_whitespace().nth(1).unwrap().parse().unwrap()).collect();
            prop_assert!(0 < sizes[1] && sizes[1] < sizes[2] && sizes[2] < sizes[0] && sizes[0] < 1 << (bits - 10));
        }
    }
}

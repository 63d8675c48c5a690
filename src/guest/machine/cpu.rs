//! The processors: what they are, and the little that they have had to do.

use super::time::drift;
use super::{IS_X86, Model};

/// Those that every server since 2013 has, so that a program which trusts the list still runs.
const FLAGS: &str = "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr sse sse2 \
    ht syscall nx pdpe1gb rdtscp lm constant_tsc rep_good nopl xtopology cpuid tsc_known_freq pni pclmulqdq ssse3 fma \
    cx16 sse4_1 sse4_2 x2apic movbe popcnt aes xsave avx f16c rdrand hypervisor lahf_lm abm fsgsbase bmi1 avx2 smep \
    bmi2 xsaveopt arat";
const MODELS: [&str; 4] = [
    "Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz",
    "Intel(R) Xeon(R) Silver 4214 CPU @ 2.20GHz",
    "AMD EPYC 7302 16-Core Processor",
    "AMD EPYC 7542 32-Core Processor",
];
/// The shares of the time in each column of `/proc/stat`, but for the idle one, which has the rest.
const SHARES: [f64; 8] = [0.0131, 0.0001, 0.0042, 0.0, 0.0006, 0.0, 0.0003, 0.0002];

pub fn name(model: &Model) -> &str {
    let usual = MODELS.get(model.roll("cpu") as usize % MODELS.len()).filter(|_| IS_X86);
    model.given.cpu_model.as_deref().or(usual.copied()).unwrap_or("Neoverse-N1")
}

pub fn is_amd(model: &Model) -> bool {
    name(model).contains("AMD")
}

pub fn megahertz(model: &Model) -> f64 {
    let stated = name(model).rsplit_once("@ ").and_then(|(_, rest)| rest.strip_suffix("GHz")?.parse::<f64>().ok());
    stated.unwrap_or(2.9) * 1000.0 - 0.002
}

pub fn cpuinfo(model: &Model) -> String {
    let (cpus, name, speed) = (model.given.cpus, name(model), megahertz(model));
    let (vendor, family, number, cache) =
        if is_amd(model) { ("AuthenticAMD", 23, 49, 512) } else { ("GenuineIntel", 6, 85, 16384) };
    let x86 = |cpu| {
        format!(
            "processor\t: {cpu}\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {number}\n\
             model name\t: {name}\nstepping\t: 7\nmicrocode\t: 0x1\ncpu MHz\t\t: {speed:.3}\ncache size\t: {cache} KB\n\
             physical id\t: 0\nsiblings\t: {cpus}\ncore id\t\t: {cpu}\ncpu cores\t: {cpus}\napicid\t\t: {cpu}\n\
             initial apicid\t: {cpu}\nfpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: 13\nwp\t\t: yes\n\
             flags\t\t: {FLAGS}\nbugs\t\t: spectre_v1 spectre_v2 spec_store_bypass\nbogomips\t: {:.2}\n\
             clflush size\t: 64\ncache_alignment\t: 64\naddress sizes\t: 46 bits physical, 48 bits virtual\n\
             power management:\n\n",
            speed * 2.0
        )
    };
    let arm = |cpu| {
        format!(
            "processor\t: {cpu}\nBogoMIPS\t: 50.00\nFeatures\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid\n\
             CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n\n"
        )
    };
    (0..cpus).map(|cpu| if IS_X86 { x86(cpu) } else { arm(cpu) }).collect()
}

/// Hundredths of a second, by column.
fn ticks(model: &Model, cpu: u32, now: f64) -> [u64; 8] {
    let (all, busy) = (model.uptime(now) * 100.0, 0.8 + (model.roll(("busy", cpu)) % 400) as f64 / 1000.0);
    let idle = 1.0 - busy * SHARES.iter().sum::<f64>();
    let [user, nice, system, _, waiting, hard, soft, stolen] = SHARES.map(|share| share * busy);
    [user, nice, system, idle, waiting, hard, soft, stolen].map(|share| (all * share) as u64)
}

pub fn uptime(model: &Model, now: f64) -> String {
    let idle: u64 = (0..model.given.cpus).map(|cpu| ticks(model, cpu, now)).map(|[_, _, _, idle, ..]| idle).sum();
    format!("{:.2} {:.2}\n", model.uptime(now), idle as f64 / 100.0)
}

pub fn stat(model: &Model, now: f64) -> String {
    let each: Vec<_> = (0..model.given.cpus).map(|cpu| ticks(model, cpu, now).to_vec()).collect();
    let all = (0..8).map(|column| each.iter().filter_map(|ticks| ticks.get(column)).sum()).collect();
    let line = |name: String, ticks: &Vec<u64>| ticks.iter().fold(name, |line, it| format!("{line} {it}")) + " 0 0\n";
    let lines: String = each.iter().enumerate().map(|(cpu, ticks)| line(format!("cpu{cpu}"), ticks)).collect();
    let count = |each_second: f64| (model.uptime(now) * each_second) as u64;
    format!(
        "{}{lines}intr {} 0\nctxt {}\nbtime {}\nprocesses {}\nprocs_running 1\nprocs_blocked 0\n\
         softirq {} 0 0 0 0 0 0 0 0 0 0\n",
        line("cpu ".into(), &all),
        count(131.7),
        count(247.3),
        model.given.booted,
        count(0.43),
        count(58.1),
    )
}

/// Over 1, 5 and 15 minutes. The kernel works them out every 5 s.
pub fn load(now: f64) -> [f64; 3] {
    let now = now - now % 5.0;
    [0.01 + 0.24 * drift(now, 170.0), 0.05 + 0.12 * drift(now, 900.0), 0.07 + 0.05 * drift(now, 2700.0)]
}

/// As `0-11`.
pub fn list(cpus: impl IntoIterator<Item = u32>) -> String {
    let cpus: Vec<_> = cpus.into_iter().collect();
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        one => one.iter().map(u32::to_string).collect(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// As `ff,ffffffff`, for a machine with `all`.
pub fn mask(cpus: &[u32], all: u32) -> String {
    let words = (0..all.div_ceil(32)).rev().map(|word| {
        let bits = cpus.iter().filter(|cpu| *cpu / 32 == word).fold(0u32, |bits, cpu| bits | 1 << (cpu % 32));
        format!("{bits:0width$x}", width = (all - 32 * word).min(32).div_ceil(4) as usize)
    });
    words.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guest::machine::example;

    #[test]
    fn each_processors_time_adds_up_to_the_uptime_and_never_runs_back() {
        let model = example(3, 1 << 30, 1 << 34);
        let [earlier, later] = [0.0, 0.3].map(|passed| ticks(&model, 2, 1_790_000_000.0 + passed));
        assert!(earlier.iter().sum::<u64>().abs_diff(1_000_000_000) < 8);
        assert!(earlier.iter().zip(later).all(|(earlier, later)| *earlier <= later) && earlier != later);
    }

    #[test]
    fn sets_of_processors_are_written_as_the_kernel_does() {
        assert_eq!([list(0..12), list([0]), list([1, 3, 4])], ["0-11", "0", "1,3-4"]);
        assert_eq!([mask(&[0, 11], 12), mask(&[1, 32], 40)], ["801", "01,00000002"]);
    }
}

//! The kernel that a distribution ships, and what such a kernel says of itself.

use serde::{Deserialize, Serialize};

use super::time::{DAY, date};

pub const IS_X86: bool = cfg!(target_arch = "x86_64");

/// The number in a Debian 12 kernel's name, and its package.
const BOOKWORM: [(u8, &str); 9] = [
    (18, "6.1.76-1 (2024-02-01)"),
    (21, "6.1.90-1 (2024-05-03)"),
    (23, "6.1.99-1 (2024-07-15)"),
    (25, "6.1.106-3 (2024-08-26)"),
    (26, "6.1.112-1 (2024-09-30)"),
    (28, "6.1.119-1 (2024-11-22)"),
    (31, "6.1.128-1 (2025-02-07)"),
    (37, "6.1.140-1 (2025-05-22)"),
    (40, "6.1.153-1 (2025-09-20)"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub release: String,
    /// As `uname -v` prints it.
    pub version: String,
    builder: String,
}

/// A release for the `ID` and `VERSION_ID` of `/etc/os-release`.
pub fn usual(system: &str, version: &str, seed: u64) -> String {
    let (debian, red_hat) = (if IS_X86 { "amd64" } else { "arm64" }, std::env::consts::ARCH);
    match (system, version.split('.').next().unwrap_or_default()) {
        ("debian", "11") => format!("5.10.0-{}-{debian}", 30 + seed % 4),
        ("debian", "13") => format!("6.12.48+deb13-{debian}"),
        ("ubuntu", "20") => format!("5.4.0-{}-generic", 200 + seed % 2 * 16),
        ("ubuntu", "22") => format!("5.15.0-{}-generic", 130 + seed % 2 * 9),
        ("ubuntu", _) => format!("6.8.0-{}-generic", 51 + seed % 2 * 9),
        ("rhel" | "rocky" | "almalinux" | "centos" | "ol", "8") => format!("4.18.0-553.el8_10.{red_hat}"),
        ("rhel" | "rocky" | "almalinux" | "centos" | "ol", _) => format!("5.14.0-503.14.1.el9_5.{red_hat}"),
        ("alpine", _) => "6.6.58-0-virt".into(),
        _ => format!("6.1.0-{}-{debian}", BOOKWORM.get(5 + seed as usize % 4).map_or(28, |(number, _)| *number)),
    }
}

impl Kernel {
    pub fn of(release: String, booted: u64) -> Self {
        let built = booted.saturating_sub(240 * DAY + 31_337);
        let (day, moment) = (date(built, "%F"), date(built, "%a %b %e %T UTC %Y"));
        let numbers: Vec<u32> = release.split(['.', '-', '+']).map_while(|number| number.parse().ok()).collect();
        let smp = if numbers >= vec![5, 18] || release.contains(".el9") { "SMP PREEMPT_DYNAMIC" } else { "SMP" };
        let (upstream, build) = (release.split(['-', '+']).next().unwrap_or_default(), numbers.get(3).unwrap_or(&1));
        let (version, builder) = if release.ends_with("amd64") || release.ends_with("arm64") {
            let known = BOOKWORM.iter().find(|(number, _)| release.starts_with(&format!("6.1.0-{number}-")));
            let package = known.map_or(format!("{upstream}-1 ({day})"), |(_, package)| (*package).into());
            let tools = "gcc-12 (Debian 12.2.0-14) 12.2.0, GNU ld (GNU Binutils for Debian) 2.40";
            (format!("#1 {smp} Debian {package}"), format!("(debian-kernel@lists.debian.org) ({tools})"))
        } else if release.ends_with("-generic") {
            let tools = "gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0, GNU ld (GNU Binutils for Ubuntu) 2.38";
            (format!("#{build}-Ubuntu {smp} {moment}"), format!("(buildd@lcy02-amd64-044) ({tools})"))
        } else {
            (format!("#1 {smp} {moment}"), "(mockbuild@builder) (gcc (GCC) 11.5.0, GNU ld version 2.35.2)".into())
        };
        Self { release, version, builder }
    }

    /// `/proc/version`, and the first line of the boot log.
    pub fn banner(&self) -> String {
        format!("Linux version {} {} {}", self.release, self.builder, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_is_of_the_images_distribution() {
        let version = |system, version| Kernel::of(usual(system, version, 0), 1_780_000_000).version;
        assert_eq!(version("debian", "12"), "#1 SMP PREEMPT_DYNAMIC Debian 6.1.119-1 (2024-11-22)");
        assert!(version("ubuntu", "22.04").starts_with("#130-Ubuntu SMP "));
        assert!(usual("rocky", "9.4", 0).contains(".el9"));
    }
}

//! The machine that a box passes for. Every file, call and tool answers from this one model, and so they agree.
//!
//! Nothing here touches the system: each answer is a function of the model and of the time.

pub mod cpu;
pub mod hardware;
mod kernel;
pub mod logs;
pub mod memory;
pub mod procfs;
pub mod services;
pub mod storage;
pub mod sysfs;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use self::kernel::Kernel;
use crate::wire::description::Machine;

pub const DAY: u64 = 86_400;
pub const IS_X86: bool = cfg!(target_arch = "x86_64");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub given: Machine,
    pub kernel: Kernel,
    /// `PRETTY_NAME` of the image's `/etc/os-release`.
    pub system: String,
    seed: u64,
}

impl Model {
    pub fn new(given: Machine, seed: u64, os_release: &str) -> Self {
        let field = |name: &str| {
            let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            value.map(|value| value.trim_matches('"'))
        };
        let usual = kernel::usual(field("ID").unwrap_or_default(), field("VERSION_ID").unwrap_or_default(), seed);
        let kernel = Kernel::of(given.kernel.clone().unwrap_or(usual), given.booted);
        Self { given, kernel, system: field("PRETTY_NAME").unwrap_or("Linux").into(), seed }
    }

    /// A number that is always the same for this machine and `key`.
    pub fn roll(&self, key: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, key))
    }

    pub fn uuid(&self, key: &str) -> uuid::Uuid {
        let bits = u128::from(self.roll(key)) << 64 | u128::from(self.roll((key, 1)));
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid()
    }

    /// In seconds, at the Unix time `now`.
    pub fn uptime(&self, now: f64) -> f64 {
        (now - self.given.booted as f64).max(60.0)
    }

    /// When the system was set up, in Unix time.
    pub fn installed(&self) -> u64 {
        self.given.booted.saturating_sub(DAY + self.roll("installed") % (200 * DAY))
    }
}

/// The Unix time.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// A Unix time in UTC, as `strftime` writes it.
pub fn date(time: u64, format: &str) -> String {
    jiff::Timestamp::from_second(time as i64).unwrap_or_default().strftime(format).to_string()
}

/// Drifts between 0 and 1, and back within about `period` seconds.
fn drift(now: f64, period: f64) -> f64 {
    let angle = now / period * std::f64::consts::TAU;
    (2.0 + angle.sin() + (angle * 0.37).sin()) / 4.0
}

#[cfg(test)]
pub fn example(cpus: u32, memory: u64, disk: u64) -> Model {
    Model::new(Machine { booted: 1_780_000_000, cpus, memory, disk, ..Machine::default() }, 7, "ID=debian\n")
}

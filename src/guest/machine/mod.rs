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
mod time;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::{Deserialize, Serialize};

pub use self::kernel::IS_X86;
use self::kernel::Kernel;
pub use self::time::{DAY, date, now};
use crate::wire::description::Machine;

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

#[cfg(test)]
pub fn example(cpus: u32, memory: u64, disk: u64) -> Model {
    Model::new(Machine { booted: 1_780_000_000, cpus, memory, disk, ..Machine::default() }, 7, "ID=debian\n")
}

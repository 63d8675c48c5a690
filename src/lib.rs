//! Skep: SSH and MCP honeypots for Kubernetes. A module imports only from the groups above its own.

// Contracts.
pub mod api;
pub mod event;
pub mod metrics;
pub mod wire;

// The evidence store.
pub mod evidence;

// Lifecycle, limits and recording, the same for every protocol.
pub mod session;

// Everything that faces a cluster, a visitor or an owner.
#[cfg(target_os = "linux")]
pub mod guest;
pub mod mcp;
pub mod operator;
pub mod pods;
pub mod review;
pub mod ssh;

// Arguments and wiring.
pub mod cli;

/// Locks a mutex even if a thread panicked under it: one visitor's failure must not stop the record of the others.
pub(crate) trait Locked<T> {
    fn locked(&self) -> std::sync::MutexGuard<'_, T>;
}

impl<T> Locked<T> for std::sync::Mutex<T> {
    fn locked(&self) -> std::sync::MutexGuard<'_, T> {
        self.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// Settings for property tests: the same quick cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

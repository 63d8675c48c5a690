//! Skep: SSH and MCP honeypots for Kubernetes. A module imports only from the groups above its own.

// Contracts.
pub mod api;
pub mod event;
pub mod metrics;
pub mod wire;

// The evidence store.
pub mod evidence;

// What a session is recorded by, runs in, and is announced to.
mod outputs;
mod recorder;
mod sandbox;

// Who gets in, and what they find when they try to get out.
mod auth;
mod ingress;
mod internet;

// The registry, the lifecycle and the pump, the same for every protocol.
pub mod session;

// Everything that faces a cluster, a visitor or an owner.
#[cfg(target_os = "linux")]
pub mod guest;
pub mod mcp;
pub mod operator;
pub mod pods;
pub mod review;
pub mod ssh;

// Arguments and wiring, and the public face of `session`.
pub mod cli;
mod released;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Handle, RuntimeFlavor};

/// Work on up to this many bytes takes less time than handing a worker over.
pub(crate) const INLINE_BYTES: usize = 8 * 1024;

/// What Skep calls itself to the owner's own services.
pub(crate) const USER_AGENT: &str = concat!("skep/", env!("CARGO_PKG_VERSION"));

/// Locks a mutex even if a thread panicked under it: one visitor's failure must not stop the record of the others.
pub(crate) trait Locked<T> {
    fn locked(&self) -> MutexGuard<'_, T>;
    /// For a lock that slow work may hold: no async worker waits for it.
    fn locked_off_worker(&self) -> MutexGuard<'_, T>;
}

impl<T> Locked<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn locked_off_worker(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|_| off_worker(|| self.locked()))
    }
}

/// Does slow work on this thread, which first hands its other tasks to another. Only the calling task waits.
pub(crate) fn off_worker<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// [`off_worker`], for work whose time grows with `bytes`.
pub(crate) fn off_worker_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > INLINE_BYTES { off_worker(work) } else { work() }
}

/// The cryptography behind all TLS.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the SSH server needs it anyway")]
pub(crate) fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Trusts the public authorities, since Skep's image has no certificates of its own, and those in `pem`. `None` if that
/// holds none.
pub(crate) fn tls_client(pem: Option<&str>) -> Option<rustls::ClientConfig> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let mut roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    if let Some(pem) = pem {
        let (added, _) = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        (added > 0).then_some(())?;
    }
    let tls = rustls::ClientConfig::builder_with_provider(tls_provider().into()).with_safe_default_protocol_versions();
    Some(tls.ok()?.with_root_certificates(roots).with_no_client_auth())
}

/// `bytes` random bytes, in hexadecimal.
pub(crate) fn random_id(bytes: usize) -> String {
    hex::encode((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>())
}

/// Settings for property tests: the same quick cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

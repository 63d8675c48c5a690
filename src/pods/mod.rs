//! Sandboxes as pods: their shape, the pool, the proof of containment, the exec stream, and reaping.

mod client;
mod cluster;
mod containment;
mod exec;
mod lease;
mod pool;
mod proof;
pub mod shape;
mod start;
mod status;
mod targets;

pub use client::client;
pub use pool::Pool;
pub use targets::answer_probes;

//! Sandboxes as pods: their shape, the pool, the proof of containment, the exec stream, and reaping.
//!
//! `roster`, `demand`, `pace` and `proof` decide, and do nothing themselves. The rest carries that out, on
//! whatever is a `Cluster`.

mod api_server;
mod client;
mod cluster;
mod containment;
mod demand;
pub(crate) mod description;
mod exec;
mod fleet;
mod lease;
mod pace;
mod pool;
mod proof;
mod roster;
pub mod shape;
mod start;
mod status;
mod targets;
#[cfg(test)]
mod tests;

pub use client::client;
pub use pool::Pool;
pub use targets::answer_probes;

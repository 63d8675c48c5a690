//! The real pool and real sessions, on a cluster that lives in memory, with paused time.

mod containment;
mod memory;
mod nodes;
mod pool;
mod roster;
